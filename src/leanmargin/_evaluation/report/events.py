"""The report on a model of events: its timeline, and what other thresholds would do."""

from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from leanmargin._data.arrays import Array
from leanmargin._drawing import literal
from leanmargin._evaluation.dataset import Picture
from leanmargin._evaluation.events.scores import EventScores
from leanmargin._evaluation.events.training import TrainedEvents
from leanmargin._evaluation.filter_picture import filter_picture
from leanmargin._evaluation.report.figures import as_address
from leanmargin._evaluation.report.page import MAX_CLASSES, write_page

SHOWN_EVENTS, MOST_POINTS, MOST_CHANNELS = 12, 1500, 6
SIGNAL_HEIGHT, TRUTH_AT, ANSWER_AT = 0.64, 0.72, 0.85  # of the timeline's height
LINE_HEIGHT = 0.055
RIGHT, WRONG = "#2b7a4b", "#b3261e"


def write_event_report(trained: TrainedEvents, name: str, warnings: list[str], path: Path) -> None:
    pictures = [
        Picture(
            "A held-out stream",
            partial(_timeline, trained),
            "Events from takes that the model had not seen, joined with pauses and background. A "
            "band without a mark above it was missed.",
            is_wide=True,
        ),
        Picture(
            "Found against false",
            partial(_thresholds, trained),
            "Each point is one threshold, on the same streams. Toward the top left is better. "
            "--false-events moves the choice to the left.",
        ),
    ]
    if (window := trained.model.predictor_.window).filters:
        pictures.append(filter_picture(window))
    write_page(
        "events.html",
        path,
        trained=trained,
        table_name=name,
        warnings=warnings,
        has_confusion=len(trained.scores.classes) <= MAX_CLASSES,
        pictures=[(picture, as_address(picture)) for picture in pictures],
    )


def _timeline(trained: TrainedEvents, ax: Axes) -> None:
    held_out, classes = trained.model.held_out_, trained.scores.classes
    outcome, line, rate = held_out.outcome, held_out.outcome.timeline, held_out.outcome.rate
    end = min([held_out.samples.shape[1], *line.starts[SHOWN_EVENTS : SHOWN_EVENTS + 1]])
    _signal(ax, held_out.samples[:MOST_CHANNELS, :end], rate)
    written = partial(ax.text, ha="center", va="center", fontsize=8)
    for index in np.flatnonzero(line.starts < end):  # neighbours' names take turns in height
        start, stop = line.starts[index] / rate, line.ends[index] / rate
        ax.axvspan(start, stop, 0, TRUTH_AT + 0.06, color="0.9", zorder=0)
        height = TRUTH_AT + LINE_HEIGHT * (index % 2 - 0.5)
        written((start + stop) / 2, height, literal(classes[line.labels[index]]))
    for index in np.flatnonzero(outcome.times < end):
        colour = RIGHT if index in outcome.answer_of[outcome.is_found] else WRONG
        time = outcome.times[index] / rate
        ax.plot(time, ANSWER_AT, "v" if colour == RIGHT else "X", color=colour)
        height = ANSWER_AT + LINE_HEIGHT * (1 + index % 2)
        written(time, height, literal(classes[outcome.classes[index]]), color=colour)
    ax.set(xlim=(0, end / rate), ylim=(0, 1), xlabel="seconds")
    ax.set_yticks([SIGNAL_HEIGHT / 2, TRUTH_AT, ANSWER_AT], ["signal", "truth", "answers"])
    keys = [
        Patch(color="0.9", label="event"),
        Line2D([], [], marker="v", color=RIGHT, linestyle="none", label="right"),
        Line2D([], [], marker="X", color=WRONG, linestyle="none", label="misnamed or false"),
    ]
    ax.legend(handles=keys, loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)


def _signal(ax: Axes, samples: Array, rate: float) -> None:
    """Draw each channel in a lane of its own, by the least and the most of each few samples."""
    starts = np.arange(0, samples.shape[1], samples.shape[1] // MOST_POINTS + 1)
    for lane, values in enumerate(samples[::-1].astype(float)):
        heights = (
            (lane + (values - values.min()) / (np.ptp(values) or 1)) * SIGNAL_HEIGHT / len(samples)
        )
        ends = [extreme.reduceat(heights, starts) for extreme in (np.minimum, np.maximum)]
        ax.plot(starts.repeat(2) / rate, np.ravel(ends, "F"), color="C0", linewidth=0.6)


def _thresholds(trained: TrainedEvents, ax: Axes) -> None:
    held_out, points = trained.model.held_out_, {}
    for threshold, outcome in held_out.curve.items():
        scores = EventScores(outcome, trained.scores.classes)
        points[threshold] = scores.counts["false"] / scores.hours, outcome.is_found.mean()
    ax.plot(*np.transpose(list(points.values())), marker=".", clip_on=False)
    chosen = held_out.rule.threshold
    ax.plot(
        *points[chosen], "o", color="C1", label=f"the model's threshold, {chosen:g}", clip_on=False
    )
    most = max(1.0, *(false for false, _ in points.values()))
    ax.set(xlim=(0, 1.05 * most), ylim=(0, 1), xlabel="false events an hour")
    ax.set_ylabel("found and rightly named")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="lower right")
