"""The report's pictures, each an SVG image inside its own address."""

import base64
import io
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter
from scipy.special import betaincinv
from sklearn.metrics import precision_recall_curve, roc_curve

from leanmargin._data.arrays import Array
from leanmargin._drawing import literal, plain_ticks
from leanmargin._evaluation.dataset import Picture
from leanmargin._evaluation.filter_picture import filter_picture
from leanmargin._evaluation.form import form_of
from leanmargin._evaluation.measures import SHOWN_COVERAGE
from leanmargin._evaluation.roles import TaskKind
from leanmargin._evaluation.training import Trained
from leanmargin._model.curved_projection import CurvedProjection
from leanmargin.plots import plot_curves, plot_margins, plot_size_curve

MAX_CURVES = 10
MAX_POINTS = 1_500  # each is an element of the page
MAX_MARGINS = 20_000
MAX_BINS = 10
MAX_INTERVALS = 150
RARE = 0.15  # below this rate, even axes crowd most probabilities into a corner

_STYLE: Any = {
    "svg.fonttype": "none",  # the browser has letters that Matplotlib's font lacks
    "svg.hashsalt": "leanmargin",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.fontsize": 9,
}
_GUIDE: Any = {"color": "0.5", "linewidth": 1, "linestyle": "dashed", "zorder": 1}


def pictures(trained: Trained) -> Iterator[Picture]:
    data, estimator, first = trained.data, trained.estimator, trained.validation.rounds[0]
    if len(data.classes):
        labels = np.append(data.classes.astype(object), "unknown")
        yield from data.pictures(
            trained.predictor,
            trained.validation.tested,
            labels[first.truth],
            labels[first.predicted],
        )
    if (window := trained.predictor.window) and window.filters:
        yield filter_picture(window)
    if data.roles.task is TaskKind.REGRESSION:
        yield Picture(
            "Predicted against true",
            partial(_against_truth, trained),
            "Held-out rows. A perfect model puts them all on the dashed line.",
        )
        yield Picture(
            "Residuals",
            partial(_residuals, trained),
            "An even band is good. A bend is a pattern that the model missed, and a fan means "
            "that some predictions are less sure than others.",
        )
        if len(first.ends) == len(first.truth):
            yield _interval_picture(trained)
    elif data.roles.task is not TaskKind.ANOMALY or "auc" in trained.findings.scores.estimates:
        yield from _ranking_pictures(trained)
    if data.roles.task is TaskKind.ANOMALY:
        yield Picture(
            "Scores of held-out rows",
            partial(_anomaly_scores, trained),
            "A row above zero raises an alarm. --false-alarms moves that line.",
        )
    elif data.roles.task is not TaskKind.REGRESSION:
        yield Picture(
            "Can the probabilities be believed?",
            partial(_calibration, trained),
            "Near the diagonal, a stated 7% comes true about 7% of the time. The bars are 95% "
            "intervals, taking the rows as independent.",
        )
    if hasattr(estimator, "size_curve_") and len(estimator.size_curve_["n_vectors"]) > 1:
        yield Picture(
            "Score against size",
            lambda ax: plot_size_curve(estimator, ax=ax),
            "The sizes that the final fit tried. These rows chose the size, so quote the scores "
            "above, not this curve.",
        )
    if form_of(trained.predictor)["curves"]:
        caption = (
            "Each column passes through its own curve first. Where one is steep the model tells "
            "values apart, and where it is flat it does not. A curve's height is no score."
        )
        if any(isinstance(stage, CurvedProjection) for stage in trained.predictor.stages):
            caption = (
                "What each column does while the others keep their typical values. Columns work "
                "together, so in another row the same column may do more or less."
            )
        yield Picture(
            "The curves", lambda ax: plot_curves(trained.model, ax=ax), caption, is_wide=True
        )
    if data.roles.task is TaskKind.CLASSIFICATION:
        rows = np.arange(0, len(data.labels), 1 + len(data.labels) // MAX_MARGINS)
        X = data.inputs(rows) if len(trained.model) == 1 else data.encoded(trained.model, rows)
        yield Picture(
            "Margins",
            lambda ax: plot_margins(estimator, X, data.labels[rows], ax=ax),
            "How far each training row lies on its own side. Where a band is drawn, the fit "
            "presses the margins into it; a small h means a simple model, not an accurate one.",
        )


def as_address(picture: Picture) -> str:
    svg = io.BytesIO()
    with mpl.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(9.9 if picture.is_wide else 4.8, 3.5), layout="constrained")
        picture.draw(figure.subplots())
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _ranking_pictures(trained: Trained) -> Iterator[Picture]:
    each = "" if trained.positive is not None else " Each class is set against the rest."
    yield Picture(
        "Finding against false alarms (ROC)",
        partial(_roc, trained),
        f"Each point on a curve is one threshold. Toward the top left is better.{each}",
    )
    yield Picture(
        "Precision against recall",
        partial(_precision_recall, trained),
        "Toward the top right is better. For a rare class, this shows the cost of finding more "
        f"where the ROC curve hides it.{each}",
    )


def _held_out(trained: Trained) -> tuple[Array, Array, Array]:
    """Return whether each row has each class or label, its chance of it, and the row's weight."""
    truth, probabilities, weights = (
        np.concatenate([getattr(one, field) for one in trained.validation.rounds])
        for field in ("truth", "probabilities", "weights")
    )
    has = truth > 0 if truth.ndim == 2 else truth[:, None] == np.arange(probabilities.shape[1])
    return has, probabilities, weights


def _curves(trained: Trained) -> Iterator[tuple[str | None, Array, Array, Array]]:
    has, probabilities, weights = _held_out(trained)
    names = list(trained.data.roles.label_columns or trained.data.classes.tolist())
    if trained.positive is not None:
        index = names.index(trained.positive)
        yield None, has[:, index], probabilities[:, index], weights
        return
    for index in np.flatnonzero(has.any(axis=0)).tolist():
        name = literal(names[index]) if len(names) <= MAX_CURVES else None
        yield name, has[:, index], probabilities[:, index], weights


def _roc(trained: Trained, ax: Axes) -> None:
    for name, has, probabilities, weights in _curves(trained):
        ax.plot(*roc_curve(has, probabilities, sample_weight=weights)[:2], label=name)
    found = trained.findings.scores.estimates
    if "sensitivity" in found and "specificity" in found:
        point = 1 - found["specificity"].value, found["sensitivity"].value
        ax.plot(*point, "o", color="black", label="operating point")
    ax.plot([0, 1], [0, 1], label="guessing", **_GUIDE)
    _shares(ax, "False alarms (1 - specificity)", "Sensitivity")


def _precision_recall(trained: Trained, ax: Axes) -> None:
    for name, has, probabilities, weights in _curves(trained):
        precision, recall, _ = precision_recall_curve(has, probabilities, sample_weight=weights)
        ax.plot(recall, precision, drawstyle="steps-post", label=name)
    scores = trained.findings.scores
    if "sensitivity" in scores.estimates and "precision" in scores.estimates:
        point = scores.estimates["sensitivity"].value, scores.estimates["precision"].value
        ax.plot(*point, "o", color="black", label="operating point")
    if "average_precision" in scores.guesses:
        ax.axhline(scores.guesses["average_precision"], label="guessing", **_GUIDE)
    _shares(ax, "Sensitivity (recall)", "Precision")


def _calibration(trained: Trained, ax: Axes) -> None:
    has, probabilities, weights = _held_out(trained)
    if trained.positive is not None:
        _, happened, stated, _ = next(_curves(trained))
        titles = "Probability given to the positive class", "Share that were positive"
    elif trained.data.roles.task is TaskKind.MULTILABEL:
        happened, stated, weights = has.ravel(), probabilities.ravel(), weights.repeat(has.shape[1])
        titles = "Probability given to a label", "Share that had it"
    else:
        happened, stated = (
            has[np.arange(len(has)), probabilities.argmax(axis=1)],
            probabilities.max(axis=1),
        )
        titles = "Probability given to the predicted class", "Share that were right"
    weights = weights / weights.mean() / len(trained.validation.rounds)
    said, hits, rows = calibration_bins(stated, happened, weights)
    low, high = (betaincinv(hits + 0.5, rows - hits + 0.5, end) for end in (0.025, 0.975))
    is_rare = hits.sum() < RARE * rows.sum()
    least = max(min(said.min(), (hits / rows)[hits > 0].min(initial=1)) / 3, 1e-6) if is_rare else 0
    ax.vlines(said, np.maximum(np.where(hits > 0, low, 0), least), high, linewidth=1, alpha=0.6)
    on_axis = (hits > 0) | (not is_rare)
    ax.plot(said[on_axis], (hits / rows)[on_axis], marker="o", label="model")
    if not on_axis.all():
        floor = np.full((~on_axis).sum(), least)
        ax.plot(said[~on_axis], floor, "vC0", label="never happened", clip_on=False)
    ax.plot([least, 1], [least, 1], label="perfect", **_GUIDE)
    if is_rare:
        ax.set(xscale="log", yscale="log")
    _shares(ax, *titles, (least, 1.1) if is_rare else (-0.02, 1.02))


def calibration_bins(stated: Array, happened: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return the mean probability, the events and the rows of each bin.

    Bins of equal rows would put all of a rare class in the last one. These have equal sums of
    the probability's deviation, which is what makes a bin's rate worth reading.
    """
    order = np.argsort(stated)
    spread = np.cumsum((weights * np.sqrt(stated * (1 - stated)))[order])
    events = min(weights @ happened, weights @ ~happened)
    count = int(np.clip(events // 6, 3, MAX_BINS))
    edges = stated[order][spread.searchsorted(spread[-1] * np.arange(1, count) / count)]
    bins = edges.searchsorted(stated)
    rows, said, hits = (np.bincount(bins, weights * part) for part in (1, stated, happened))
    return said[rows > 0] / rows[rows > 0], hits[rows > 0], rows[rows > 0]


def _shares(ax: Axes, across: str, up: str, limits: tuple[float, float] = (-0.02, 1.02)) -> None:
    ax.set(xlim=limits, ylim=limits, xlabel=across, ylabel=up)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
        axis.set_minor_formatter(NullFormatter())
    ax.legend(loc="best")


def _anomaly_scores(trained: Trained, ax: Axes) -> None:
    one = trained.validation.rounds[0]
    scores = one.probabilities[:, 0]
    reach = 4 * abs(scores.min())  # a few rows lie a thousand times further out
    edges = np.linspace(scores.min(), max(0, min(scores.max(), reach)), 41).tolist()
    for index in np.unique(one.truth)[::-1]:
        own = scores[one.truth == index].clip(max=edges[-1])
        shares = np.full(len(own), 1 / len(own))
        ax.hist(own, edges, weights=shares, alpha=0.6, label=str(trained.data.classes[index]))
    ax.axvline(0, **_GUIDE)
    ax.set(xlabel="Score (the last bar holds all beyond it)", ylabel="Share of the rows")
    ax.legend()


def _values(trained: Trained) -> tuple[Array, Array, str]:
    one = trained.validation.rounds[0]
    rows = np.random.default_rng(0).permutation(np.flatnonzero(one.weights))[:MAX_POINTS]
    return one.truth[rows], one.predicted[rows], literal(trained.data.roles.target)


def _against_truth(trained: Trained, ax: Axes) -> None:
    truth, predicted, name = _values(trained)
    ax.scatter(truth, predicted, s=12, alpha=0.5, linewidths=0)
    ax.axline((truth[0], truth[0]), slope=1, **_GUIDE)
    ax.set(xlabel=f"True {name}", ylabel=f"Predicted {name}")
    plain_ticks(ax.xaxis, ax.yaxis)


def _residuals(trained: Trained, ax: Axes) -> None:
    truth, predicted, name = _values(trained)
    ax.scatter(predicted, truth - predicted, s=12, alpha=0.5, linewidths=0)
    ax.axhline(0, **_GUIDE)
    ax.set(xlabel=f"Predicted {name}", ylabel="True less predicted")
    plain_ticks(ax.xaxis, ax.yaxis)


def _interval_picture(trained: Trained) -> Picture:
    one = trained.validation.rounds[0]
    rows = np.flatnonzero(one.weights)
    rows = rows[np.argsort(one.predicted[rows])]
    is_inside = (one.ends[:, 0] <= one.truth) & (one.truth <= one.ends[:, 1])
    overall, top = (
        np.average(is_inside[part], weights=one.weights[part])
        for part in (rows, rows[4 * len(rows) // 5 :])
    )

    def draw(ax: Axes) -> None:
        shown = rows[np.unique(np.linspace(0, len(rows) - 1, MAX_INTERVALS).astype(int))]
        places, truth, inside = np.linspace(0, 100, len(shown)), one.truth[shown], is_inside[shown]
        ax.vlines(places, *one.ends[shown].T, alpha=0.3, linewidth=3, label="low to high")
        ax.plot(places, one.predicted[shown], linewidth=1, label="prediction")
        ax.plot(places[inside], truth[inside], ".", color="0.2", markersize=4, label="true value")
        ax.plot(places[~inside], truth[~inside], "xC3", markersize=5, label="true value, outside")
        ax.set(xlabel="Percentile of the prediction", ylabel=literal(trained.data.roles.target))
        ax.legend(loc="upper left", ncols=2)
        plain_ticks(ax.yaxis)

    return Picture(
        "Prediction intervals",
        draw,
        f"Held-out rows, with what predict --interval {SHOWN_COVERAGE} gives. These intervals "
        f"held {overall:.0%} of the true values, and {top:.0%} in the top fifth of predictions.",
        is_wide=True,
    )
