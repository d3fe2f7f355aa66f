"""`adapt`: a fitted model, after a few examples from the person or machine that it now serves."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, column_or_1d

from leanmargin._data.arrays import Array, Matrix, MatrixLike
from leanmargin._data.cells import quoted
from leanmargin._estimators.auto import AutoMCMClassifier
from leanmargin._estimators.events import checked_takes
from leanmargin._estimators.inputs import numpy_labels, refuse_dask
from leanmargin._estimators.novelty import MCMNoveltyDetector
from leanmargin._estimators.parameters import MAX_NEW_CLASSES
from leanmargin._estimators.pipelines import threshold_cut
from leanmargin._estimators.wrappers import chosen, final_estimator, unwrapped
from leanmargin._fit.events.hearing import examples_in
from leanmargin._model.adapter import Adapter
from leanmargin._model.baseline import SETTLING, Baseline
from leanmargin._model.guard import OutlierDetector
from leanmargin._model.head import Output
from leanmargin._model.predictor import Predictor
from leanmargin._model.window import Window


def adapt(model: Any, X: MatrixLike, y: ArrayLike | None = None) -> Any:
    """Return a copy of a fitted model that has also learned from these examples, in order.

    Parameters
    ----------
    model : fitted automatic or stream classifier, detector, or a Pipeline that ends in one
        It is not changed. If it has been adapted before, the copy goes on from there.
    X : rows or windows, as `predict` takes them
        About five of each class that matters; for a detector, a minute of normal running. A model
        of events also takes labelled takes, as its `fit` does.
    y : array of shape (n_examples,), optional
        Their labels. Those that the model does not know become new classes, sorted, at the end of
        `classes_`. Leave it out for a detector.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> two = AutoMCMClassifier().fit(X[:100], y[:100])
    >>> adapt(two, X[100:105], y[100:105]).classes_
    array([0, 1, 2])
    """
    check_can_adapt(model)
    refuse_dask(X, "Compute a few rows")
    *steps, last = unwrapped(model)[0]
    for step in steps:
        X = step.transform(X)
    window = last.predictor_.window
    if last.predictor_.events and y is not None and not _are_windows(X, window):
        return adapted(model, *examples_in(last.predictor_, checked_takes(X, y)))
    rows = last._checked_rows(X)
    return adapted(model, window.apply(rows) if window else rows, y)


def _are_windows(X: Any, window: Window) -> bool:
    return isinstance(X, np.ndarray) and X.ndim == 3 and X.shape[2] == window.sampling.length


def check_can_adapt(model: Any) -> None:
    last = final_estimator(model)
    if not isinstance(last, AutoMCMClassifier | MCMNoveltyDetector):
        raise ValueError(
            f"{type(last).__name__} cannot adapt. An AutoMCMClassifier, a StreamClassifier or a "
            f"detector can, as `train` fits them without --kernel and the like."
        )
    check_is_fitted(last)
    if last.predictor_.head.output is Output.LABELS:
        raise ValueError("A multilabel model cannot adapt. Train it again, with the new rows.")
    if last.predictor_.adapter is None:
        raise ValueError(
            "This model was saved by a release that could not adapt, so it lacks what adapting "
            "needs. Train it again."
        )


def adapted(model: Any, rows: Matrix, y: ArrayLike | None, reader: Predictor | None = None) -> Any:
    """`rows` are what the last step takes after any window, or else what `reader` takes."""
    last = deepcopy(final_estimator(model))
    own: Predictor = last.predictor_
    with np.errstate(all="ignore"):
        z = (reader or own).without_window().embedding(rows)
    if isinstance(own.adapter, Baseline):
        if y is not None:
            raise ValueError("A detector adapts to normal rows alone. Leave out y.")
        _teach_detector(last, z)
    elif y is None:
        raise ValueError("A classifier adapts to labelled examples. Give their labels as y.")
    else:
        for threshold in unwrapped(model)[1]:  # it must decide before the examples do
            own = replace(own, head=replace(own.head, cut=threshold_cut(threshold, own)))
        last.predictor_ = _taught_classifier(own, z, y)
        last.classes_ = last.predictor_.head.classes
    return _ending_in(last, model)


def _teach_detector(detector: Any, z: Matrix) -> None:
    own: Predictor = detector.predictor_
    *before, guard = own.stages
    assert isinstance(own.adapter, Baseline)
    assert isinstance(guard, OutlierDetector)
    baseline, guard = own.adapter.taught(guard, z)
    detector.predictor_ = replace(own, stages=(*before, guard), adapter=baseline)
    detector.offset_ = -guard.limit
    if baseline.count > SETTLING:
        point = own.encoding.apply(detector.vectors_[:1])
        point[:, guard.columns] = guard.vectors
        detector.vectors_, detector.n_vectors_ = own.encoding.nearest_rows(point), 1


def _taught_classifier(own: Predictor, z: Matrix, y: ArrayLike) -> Predictor:
    adapter, classes = own.adapter, own.head.classes
    assert isinstance(adapter, Adapter)
    assert classes is not None
    labels = column_or_1d(numpy_labels(y))
    if len(labels) != z.shape[0]:
        raise ValueError(f"There are {z.shape[0]:,} examples and {len(labels):,} labels.")
    classes = _with_new_classes(classes, labels)
    if len(classes) - len(adapter.class_means) > MAX_NEW_CLASSES:
        raise ValueError(
            f"The examples hold more than {MAX_NEW_CLASSES} new classes. Check the labels, or "
            f"train a new model."
        )
    index = {label: position for position, label in enumerate(classes.tolist())}
    positions = np.array([index[label] for label in labels.tolist()])
    taught = adapter.taught(adapter.apply(z), positions)
    return replace(own, head=replace(own.head, classes=classes), adapter=taught)


def _with_new_classes(classes: Array, labels: Array) -> Array:
    if pd.isna(labels).any():
        raise ValueError("An example has no label. Label it, or leave it out.")
    known = classes.tolist()
    new = set(labels.tolist()) - set(known)
    if not new:
        return classes
    are_words = isinstance(known[0], str)
    if classes.dtype == bool or any(
        isinstance(label, str) != are_words or not (are_words or float(label).is_integer())
        for label in new
    ):
        raise ValueError(
            f"The labels {quoted(sorted(new, key=str))} are not of the kind of the model's "
            f"classes, {quoted(known)}. Spell them as in training."
        )
    added = sorted(new if are_words else map(int, new))
    return np.array([*known, *added], object if classes.dtype == object else None)


def _ending_in(last: Any, model: Any) -> Any:
    """Return a copy of the model with another last step, which holds any threshold itself."""
    model = chosen(model)
    if isinstance(model, FixedThresholdClassifier):
        return _ending_in(last, getattr(model, "estimator_", model.estimator))
    if not isinstance(model, Pipeline):
        return last
    *steps, (name, end) = model.steps
    return Pipeline([*deepcopy(steps), (name, _ending_in(last, end))])
