"""Fitting on each split, beside a linear model, and scoring the rows that were held out."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from leanmargin._data.arrays import Array
from leanmargin.cli.budget import Budget, fit_within
from leanmargin.cli.dataset import Dataset
from leanmargin.cli.evaluation.operating_point import Goal
from leanmargin.cli.evaluation.scores import Predictions, Scores, score
from leanmargin.cli.evaluation.splits import Plan, Split, internal_groups
from leanmargin.export._budget import Rows
from leanmargin.tables import TableEncoder


@dataclass(frozen=True)
class Validation:
    method: str
    scores: Scores
    linear_scores: Scores
    rounds: list[Predictions]
    threshold: float | None


def fit_estimator(
    estimator: Any,
    encoder: TableEncoder,
    X: Array,
    data: Dataset,
    rows: Array,
    budget: Budget | None,
) -> Any:
    """Fit a copy of the estimator on X, which holds these rows of the data, encoded."""
    weights = None if data.weights is None else data.weights[rows]
    training = Rows(X, data.labels[rows], weights, internal_groups(data, rows))
    if budget is None:
        return clone(estimator).fit(*training)
    return fit_within(budget, encoder, estimator, training)


def encoded_split(data: Dataset, split: Split) -> tuple[TableEncoder, Array, Array]:
    """Choose and encode the columns by the training rows alone. Return both sides too."""
    train, test = split
    data = data.narrowed(train)
    encoder = clone(data.encoder).fit(data.features.iloc[train])
    encoded = encoder.transform(data.features)
    return encoder, encoded[train], encoded[test]


def validate(
    data: Dataset,
    classifier: Any,
    plan: Plan,
    positive: int | None,
    goal: Goal | None,
    budget: Budget | None,
    on_fit: Callable[[], None],
) -> Validation:
    ours: list[list[Predictions]] = []
    linear: list[list[Predictions]] = []
    for splits in plan.rounds:
        tested = []
        for split in splits:
            tested.append(_test(data, classifier, split, budget))
            on_fit()
        ours.append([fold for fold, _ in tested])
        linear.append([fold for _, fold in tested])

    threshold = None
    if goal is not None:
        assert positive is not None
        threshold = _threshold([fold for folds in ours for fold in folds], goal, positive)
        ours = [_at_operating_point(folds, goal, positive, plan.ordered) for folds in ours]
        linear = [_at_operating_point(folds, goal, positive, plan.ordered) for folds in linear]
    rounds, n_classes = [_joined(folds) for folds in ours], len(np.unique(data.labels))
    return Validation(
        plan.description,
        score(rounds, n_classes, positive),
        score([_joined(folds) for folds in linear], n_classes, positive),
        rounds,
        threshold,
    )


def _test(
    data: Dataset, classifier: Any, split: Split, budget: Budget | None
) -> tuple[Predictions, Predictions]:
    train, test = split
    weights = np.ones(len(data.labels)) if data.weights is None else data.weights
    classes = np.unique(data.labels)
    encoder, seen, rows = encoded_split(data, split)
    # The final fit repeats any warning that concerns the model that the user gets.
    with warnings.catch_warnings(action="ignore"):
        fitted = fit_estimator(classifier, encoder, seen, data, train, budget)
        linear = LogisticRegression(class_weight=classifier.class_weight, max_iter=300).fit(
            seen, data.labels[train], sample_weight=weights[train] / weights[train].mean()
        )

    def predictions(model: Any) -> Predictions:
        chances = np.zeros((len(test), len(classes)))
        chances[:, np.searchsorted(classes, model.classes_)] = model.predict_proba(rows)
        truth = np.searchsorted(classes, data.labels[test])
        units = test if data.groups is None else data.groups[test]
        return Predictions(truth, chances.argmax(axis=1), chances, weights[test], units)

    return predictions(fitted), predictions(linear)


def _at_operating_point(
    folds: list[Predictions], goal: Goal, positive: int, ordered: bool
) -> list[Predictions]:
    """Label each fold with a threshold chosen on the other folds; in time, on the earlier ones."""
    relabelled = []
    for i, fold in enumerate(folds):
        if others := folds[:i] + ([] if ordered else folds[i + 1 :]):
            called = fold.chances[:, positive] >= _threshold(others, goal, positive)
            relabelled.append(replace(fold, predicted=np.where(called, positive, 1 - positive)))
    if not relabelled:
        raise ValueError(
            "There are too few periods to choose a threshold on some and test it on later ones. "
            "Leave out --metric and --sensitivity, or add rows."
        )
    return relabelled


def _threshold(folds: list[Predictions], goal: Goal, positive: int) -> float:
    pooled = _joined(folds)
    return goal.threshold(pooled.truth == positive, pooled.chances[:, positive], pooled.weights)


def _joined(folds: list[Predictions]) -> Predictions:
    fields = {name: np.concatenate([vars(fold)[name] for fold in folds]) for name in vars(folds[0])}
    fields["units"] = np.unique(fields["units"], return_inverse=True)[1]
    return Predictions(**fields)
