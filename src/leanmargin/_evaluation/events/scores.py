"""The scores of events, with their intervals, in words, tables and JSON."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betaincinv, gammaincinv, stdtrit

from leanmargin._data.arrays import Array
from leanmargin._data.notices import counted
from leanmargin._evaluation.intervals import Estimate, effective_groups
from leanmargin._fit.events.timeline import NONE, Outcome
from leanmargin._model.events import BACKGROUND

ENDS = np.array([0.025, 0.975])
_TITLES = {
    "found": ("Found and rightly named", "{:.1%}"),
    "missed": ("Missed", "{:.1%}"),
    "misnamed": ("Misnamed", "{:.1%}"),
    "false_events_per_hour": ("False events an hour", "{:,.1f}"),
    "delay_seconds": ("Mean delay after the end", "{:.2f} s"),
    "count_error": ("Error of the count", "{:.1%}"),
}


@dataclass(frozen=True)
class EventScores:
    """`classes` are what the outcome's labels and answers stand for."""

    outcome: Outcome
    classes: list[str]

    @cached_property
    def counts(self) -> dict[str, int]:
        outcome = self.outcome
        n_events, n_found = len(outcome.called), int(outcome.is_found.sum())
        n_missed = int((outcome.called == NONE).sum())
        return {
            "events": n_events,
            "found": n_found,
            "missed": n_missed,
            "misnamed": n_events - n_found - n_missed,
            "false": int(outcome.is_false.sum()),
        }

    @property
    def hours(self) -> float:
        return float(self.outcome.timeline.recorded.sum() / self.outcome.rate / 3600)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """Each interval holds both that of independent events and that of the groups' spread."""
        outcome, line = self.outcome, self.outcome.timeline
        groups = np.unique(line.groups, return_inverse=True)[1]
        sections = line.section_at(line.starts)

        def sums(values: Array, at: Array = sections) -> Array:
            return np.bincount(groups[at], values, groups.max() + 1)

        events, is_missed, found = sums(np.ones(len(sections))), outcome.called == NONE, {}
        if len(sections):
            found["found"] = _share(sums(outcome.is_found), events)
            found["missed"] = _share(sums(is_missed), events)
            found["misnamed"] = _share(sums(~is_missed & ~outcome.is_found), events)
        false = sums(outcome.is_false, line.section_at(outcome.times))
        found["false_events_per_hour"] = _rate(
            false, np.bincount(groups, line.recorded) / outcome.rate / 3600
        )
        if (delays := outcome.delays[outcome.is_found]).size:
            alone = _ratio(delays, np.ones(len(delays)))
            found["delay_seconds"] = _ratio(sums(outcome.delays), sums(outcome.is_found)).including(
                [alone.low, alone.high]
            )
        if len(sections):
            of_takes = np.unique(line.takes, return_index=True)[1]
            found["count_error"] = _rate(sums(self._miscounts(), of_takes), events)
        return found

    def _miscounts(self) -> Array:
        """Return how far each take's answers are from its events in number, over the classes."""
        outcome, line = self.outcome, self.outcome.timeline
        takes = np.unique(line.takes, return_inverse=True)[1]
        times, is_answered = outcome.times.copy(), outcome.answer_of != NONE
        # An answer may come after its event's take has ended.
        times[outcome.answer_of[is_answered]] = line.starts[is_answered]
        table = np.zeros((takes.max() + 1, len(self.classes)))
        np.add.at(table, (takes[line.section_at(times)], outcome.classes), 1)
        np.add.at(table, (takes[line.section_at(line.starts)], line.labels), -1)
        return np.asarray(np.abs(table).sum(axis=1))

    @cached_property
    def confusion(self) -> Array:
        """Truth x answer. The background's column is for misses, and its row for false events."""
        outcome, background = self.outcome, self.classes.index(BACKGROUND)
        table = np.zeros((len(self.classes), len(self.classes)), int)
        called = np.where(outcome.called == NONE, background, outcome.called)
        np.add.at(table, (outcome.timeline.labels, called), 1)
        np.add.at(table[background], outcome.classes[outcome.is_false], 1)
        return table

    def table(self) -> list[list[str]]:
        rows = [["", "MCM (95% interval)"]]
        for name, estimate in self.estimates.items():
            title, style = _TITLES[name]
            rows.append(
                [title, "{} ({} to {})".format(*map(style.format, vars(estimate).values()))]
            )
        return rows

    def confusion_table(self) -> list[list[str]]:
        order = np.argsort(np.equal(self.classes, BACKGROUND), kind="stable")
        names = [self.classes[index] for index in order[:-1]]
        rows = [["", *(f"called {name}" for name in names), "missed"]]
        titles = [*(f"truly {name}" for name in names), "false"]
        for title, counts in zip(titles, self.confusion[np.ix_(order, order)], strict=True):
            rows.append([title, *(f"{count:,}" for count in counts)])
        rows[-1][-1] = ""
        return rows

    def summary(self) -> str:
        counts, minutes = self.counts, 60 * self.hours
        return (
            f"Of {counted(counts['events'], 'event')} in {minutes:,.1f} minutes of recordings, "
            f"{counts['found']:,} were found and rightly named, {counts['misnamed']:,} misnamed "
            f"and {counts['missed']:,} missed, with {counted(counts['false'], 'false event')}."
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "classes": self.classes,
            "counts": self.counts,
            "hours": self.hours,
            "scores": {name: asdict(estimate) for name, estimate in self.estimates.items()},
            "confusion": self.confusion.tolist(),
        }


def _ratio(tops: Array, bottoms: Array) -> Estimate:
    """Return the ratio of two sums over groups, with Student's interval."""
    value = float(tops.sum() / bottoms.sum())
    n_groups = effective_groups(bottoms, np.arange(len(bottoms)))
    if np.count_nonzero(bottoms) < 2:
        return Estimate(value, value, value)
    n_groups = max(n_groups, 2)
    error = np.sqrt(np.square(tops - value * bottoms).sum() * n_groups / (n_groups - 1))
    reach = float(stdtrit(n_groups - 1, ENDS[1]) * error / bottoms.sum())
    return Estimate(value, value - reach, value + reach)


def _share(hits: Array, totals: Array) -> Estimate:
    """Independent events have Jeffreys' interval."""
    count = hits.sum()
    found = _ratio(hits, totals).including(
        betaincinv(count + 0.5, totals.sum() - count + 0.5, ENDS)
    )
    return Estimate(found.value, max(0.0, found.low), min(1.0, found.high))


def _rate(counts: Array, exposures: Array) -> Estimate:
    """Independent events have Poisson's exact interval."""
    ends = gammaincinv(counts.sum() + np.array([0, 1]), ENDS) / exposures.sum()
    found = _ratio(counts, exposures).including(np.nan_to_num(ends))
    return Estimate(found.value, max(0.0, found.low), found.high)
