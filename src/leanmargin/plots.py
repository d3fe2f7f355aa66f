"""The plots that scikit-learn lacks.

Each takes a fitted MCMClassifier, or a Pipeline that ends in one, draws on `ax` (by default,
pyplot's current axis) and returns the axis. `plot_size_curve` also takes an MCMRegressor.
"""

from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from leanmargin._data.arrays import Array

__all__ = ["plot_boundary", "plot_margins", "plot_size_curve"]

GRID = 300
MAX_POINTS = 3_000
MAX_NAMED_CLASSES = 10


def plot_boundary(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw two features' rows, the region of each class, and the vectors, all in X's units."""
    points, labels = np.asarray(X, dtype=np.float64), np.asarray(y)
    if points.ndim != 2 or points.shape[1] != 2:
        raise ValueError(f"A boundary is drawn for two features, and X has shape {points.shape}.")
    classifier, ax = _single_label(model), _axis(ax)
    vectors = _vectors_in_input_units(model, classifier)
    across, up = np.meshgrid(*(_span(values) for values in np.vstack([points, vectors]).T))
    grid: Any = np.column_stack([across.ravel(), up.ravel()])
    if isinstance(X, pd.DataFrame):
        grid = pd.DataFrame(grid, columns=X.columns)
        ax.set_xlabel(literal(X.columns[0]))
        ax.set_ylabel(literal(X.columns[1]))

    classes = classifier.classes_
    colors = _colors(len(classes))
    regions = np.searchsorted(classes, model.predict(grid)).reshape(across.shape)
    palette = ListedColormap(colors)
    extent = (across.min(), across.max(), up.min(), up.max())
    shading: dict[str, Any] = {"vmin": -0.5, "vmax": len(classes) - 0.5, "alpha": 0.15}
    ax.imshow(regions, palette, extent=extent, origin="lower", aspect="auto", **shading)
    if len(classes) == 2 and np.ptp(regions):
        scores = model.decision_function(grid).reshape(across.shape)
        styles = ["dotted", "solid", "dotted"]
        ax.contour(across, up, scores, [-1, 0, 1], colors="0.25", linewidths=1, linestyles=styles)

    shown = np.random.default_rng(0).permutation(len(points))[:MAX_POINTS]
    for label, color in zip(classes, colors, strict=True):
        own = points[shown[labels[shown] == label]]
        name = literal(label) if len(classes) <= MAX_NAMED_CLASSES else None
        ax.scatter(own[:, 0], own[:, 1], s=12, color=color, alpha=0.7, linewidths=0, label=name)
    if len(vectors):
        star: dict[str, Any] = {"marker": "*", "s": 220, "color": "gold", "edgecolors": "black"}
        ax.scatter(vectors[:, 0], vectors[:, 1], zorder=3, label="vectors", **star)
    ax.legend()
    return ax


def plot_margins(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of the margins, with the band from 1 to h that the fit presses them into.

    A row's margin is its score for its own class.
    """
    classifier, ax = _single_label(model), _axis(ax)
    classes, labels = classifier.classes_, np.asarray(y)
    if not np.isin(labels, classes).all():
        raise ValueError(f"y holds labels that the model lacks. It knows {classes.tolist()}.")
    truth, scores = np.searchsorted(classes, labels), model.decision_function(X)
    margins = (2 * truth - 1) * scores if scores.ndim == 1 else scores[np.arange(len(truth)), truth]
    h = float(np.max(getattr(classifier, "h_", max(1, margins.max()))))
    edges = np.linspace(min(margins.min(), 0) - 0.05, max(margins.max(), h) + 0.05, 41).tolist()

    ax.axvspan(1, h, color="0.92", zorder=0)
    if len(classes) <= MAX_NAMED_CLASSES:
        parts = [margins[truth == index] for index in range(len(classes))]
        names = [literal(label) for label in classes]
        ax.hist(parts, edges, stacked=True, color=_colors(len(classes)), label=names)
    else:
        ax.hist(margins, edges)
    ax.axvline(0, color="0.25", linewidth=1)
    ax.axvline(1, color="0.25", linewidth=1, linestyle="dotted", label="margin 1")
    ax.axvline(h, color="0.25", linewidth=1, linestyle="dashed", label=f"h = {h:.3g}")
    ax.set(xlabel="Margin (negative is the wrong side)", ylabel="Rows")
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend()
    return ax


def plot_size_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw held-out accuracy or R², with one standard error, at each size that "auto" tried."""
    classifier = _classifier(model)
    if not hasattr(classifier, "size_curve_"):
        raise ValueError('This model tried no sizes. Fit a kernel model with n_vectors="auto".')
    ax, curve = _axis(ax), classifier.size_curve_
    measure, title = ("r2", "R²") if "r2" in curve else ("accuracy", "accuracy")
    sizes, figure, error = curve["n_vectors"], curve[measure], curve[f"{measure}_error"]
    ax.fill_between(sizes, figure - error, np.minimum(figure + error, 1), alpha=0.2, lw=0)
    ax.plot(sizes, figure, marker="o", markersize=4, label=f"held-out {title}")
    kept = classifier.n_vectors_
    ax.axvline(max(kept, 1), color="0.25", linewidth=1, linestyle="dashed", label=f"kept: {kept}")
    ax.set(xscale="log", xlabel="Vectors", ylabel=title.capitalize())
    ax.xaxis.set_major_locator(LogLocator(base=2))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=1))
    ax.legend()
    return ax


def _classifier(model: Any) -> Any:
    check_is_fitted(model)
    last = model[-1] if isinstance(model, Pipeline) else model
    return getattr(last, "best_estimator_", getattr(last, "estimator_", last))


def _single_label(model: Any) -> Any:
    classifier = _classifier(model)
    if not hasattr(classifier, "classes_") or getattr(classifier, "multilabel_", False):
        raise ValueError("This plot needs a classifier with one class for each row.")
    return classifier


def _vectors_in_input_units(model: Any, classifier: Any) -> Array:
    if not hasattr(classifier, "vectors_") or not classifier.n_vectors_:
        return np.zeros((0, 2))
    vectors = classifier.vectors_
    for _, step in reversed(model.steps[:-1] if isinstance(model, Pipeline) else []):
        if step not in (None, "passthrough") and not isinstance(step, SimpleImputer):
            vectors = step.inverse_transform(vectors)
    return np.asarray(vectors, dtype=np.float64)


def _axis(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # importing it picks a backend, which a given axis does not need

    return pyplot.gca()


def _span(values: Array) -> Array:
    low, high = np.nanmin(values), np.nanmax(values)
    padding = 0.06 * (high - low) or 1.0
    return np.asarray(np.linspace(low - padding, high + padding, GRID))


def _colors(count: int) -> list[Any]:
    palette = mpl.colormaps["tab10" if count <= 10 else "tab20"]
    return [palette(index % palette.N) for index in range(count)]


def literal(text: Any) -> str:
    """Matplotlib reads $...$ as mathematics, and hides a label that starts with an underscore."""
    shown = "".join(c if c.isprintable() else " " for c in str(text)[:40]).replace("$", r"\$")
    return f" {shown}" if shown.startswith("_") else shown
