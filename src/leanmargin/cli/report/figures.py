"""The report's figures, each an SVG image inside its own address."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.metrics import roc_curve

from leanmargin._data.arrays import Array
from leanmargin.cli.training import Trained
from leanmargin.plots import literal, plot_margins, plot_size_curve

MAX_CURVES = 10

_STYLE: Any = {
    "svg.fonttype": "none",  # the browser has letters that Matplotlib's font lacks
    "svg.hashsalt": "leanmargin",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.fontsize": 9,
}


def draw_figures(trained: Trained) -> dict[str, str]:
    data, classifier = trained.data, trained.estimator
    rows = trained.encoder.transform(data.features)
    figures = {
        "calibration": _image(partial(_calibration, trained)),
        "margins": _image(lambda ax: plot_margins(classifier, rows, data.labels, ax=ax)),
        "roc": _image(partial(_roc, trained)),
    }
    if hasattr(classifier, "size_curve_"):
        figures["size"] = _image(lambda ax: plot_size_curve(classifier, ax=ax))
    return figures


def _image(draw: Callable[[Axes], object]) -> str:
    svg = io.BytesIO()
    with mpl.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(4.8, 3.5), layout="constrained")
        draw(figure.subplots())
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _held_out(trained: Trained) -> tuple[Array, Array, Array]:
    rounds = trained.validation.rounds
    return (
        np.concatenate([one.truth for one in rounds]),
        np.concatenate([one.chances for one in rounds]),
        np.concatenate([one.weights for one in rounds]),
    )


def _roc(trained: Trained, ax: Axes) -> None:
    truth, chances, weights = _held_out(trained)
    classes = trained.estimator.classes_.tolist()
    binary, named = trained.positive is not None, len(classes) <= MAX_CURVES
    for index in [classes.index(trained.positive)] if binary else np.unique(truth):
        alarms, hits, _ = roc_curve(truth == index, chances[:, index], sample_weight=weights)
        ax.plot(alarms, hits, label=literal(classes[index]) if named and not binary else None)
    estimates = trained.validation.scores.estimates
    if "sensitivity" in estimates and "specificity" in estimates:
        point = 1 - estimates["specificity"].value, estimates["sensitivity"].value
        ax.plot(*point, "o", color="black", label="operating point")
    _unit_square(ax, "guessing", "False alarms (1 - specificity)", "Sensitivity")


def _calibration(trained: Trained, ax: Axes) -> None:
    truth, chances, weights = _held_out(trained)
    if trained.positive is None:
        stated, happened = chances.max(axis=1), chances.argmax(axis=1) == truth
        labels = "Probability given to the predicted class", "Share that were right"
    else:
        index = trained.estimator.classes_.tolist().index(trained.positive)
        stated, happened = chances[:, index], truth == index
        labels = "Probability given to the positive class", "Share that were positive"
    n_bins = int(np.clip(len(trained.validation.rounds[0].truth) // 30, 3, 10))
    # scikit-learn's calibration_curve takes no weights.
    bins = np.searchsorted(np.quantile(stated, np.arange(1, n_bins) / n_bins), stated)
    mass, said, seen = (np.bincount(bins, weights * part) for part in (1, stated, happened))
    filled = mass > 0
    ax.plot(said[filled] / mass[filled], seen[filled] / mass[filled], marker="o", label="model")
    _unit_square(ax, "perfect", *labels)


def _unit_square(ax: Axes, diagonal: str, across: str, up: str) -> None:
    ax.plot([0, 1], [0, 1], color="0.5", linewidth=1, linestyle="dashed", label=diagonal, zorder=1)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=across, ylabel=up)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="lower right")
