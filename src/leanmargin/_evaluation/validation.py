"""Fitting on each split, beside simpler models, and scoring the rows that were held out."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge

from leanmargin._data.arrays import Array
from leanmargin._estimators.pipelines import to_predictor
from leanmargin._evaluation.applying import answer, class_names, class_positions
from leanmargin._evaluation.changes import AcrossChanges
from leanmargin._evaluation.dataset import LabelledData
from leanmargin._evaluation.measures import SHOWN_COVERAGE, UNKNOWN, Predictions
from leanmargin._evaluation.operating_point import Goal
from leanmargin._evaluation.periods import period_scores, tested_periods
from leanmargin._evaluation.request import Request
from leanmargin._evaluation.roles import TaskKind
from leanmargin._evaluation.schedule import Schedule
from leanmargin._evaluation.scores import Scores, score
from leanmargin._evaluation.splits import Plan, Split


@dataclass(frozen=True)
class Validation:
    """The outcome of a plan.

    Attributes:
        baselines: The scores of a "linear" model, and unless there are classes a "constant" one.
        tested: The rows of the first round, in the order of its predictions.
        periods: With a test in time order, each period's ends, rows and score.
    """

    method: str
    scores: Scores
    baselines: dict[str, Scores]
    rounds: list[Predictions]
    tested: Array
    threshold: float | None
    periods: pd.DataFrame | None
    changes: AcrossChanges | None


def validate(
    data: LabelledData, plan: Plan, positive: int | None, schedule: Schedule
) -> Validation:
    hits: dict[int, bool] = {}  # on the windows that span a change of label
    request, method, tests = schedule.request, plan.description, _tests(data, plan, schedule, hits)
    if (done := sum(map(len, tests))) < (planned := sum(map(len, plan.rounds))):
        method += f" ({done} of its {planned} fits, for lack of time)"
    models = {name: [[fold[name] for fold in folds] for folds in tests] for name in tests[0][0]}

    threshold = None
    if request.goal is not None:
        assert positive is not None
        every_fold = [fold for folds in models["ours"] for fold in folds]
        threshold = _threshold(every_fold, request.goal, positive)
        for rounds in models.values():
            rounds[:] = [_thresholded(one, request.goal, positive, plan.ordered) for one in rounds]
    tested = [
        [test for _, test in splits[: len(folds)]]
        for splits, folds in zip(plan.rounds, tests, strict=False)
    ]
    if request.goal is not None and plan.ordered:  # the first period only sets a threshold
        tested = [rows[1:] for rows in tested]
    joined = {
        name: [_smoothed(data, *pair) for pair in zip(rounds, tested, strict=True)]
        for name, rounds in models.items()
    }
    n_classes, task = len(data.classes), data.roles.task
    rows, periods, by_period = np.concatenate(tested[0]), None, None
    if plan.ordered:
        periods = tested_periods(data, tested[0])
        by_period = period_scores(data, rows, joined["ours"][0], periods)
    scores = {
        name: score(rounds, n_classes, positive, task, periods) for name, rounds in joined.items()
    }
    ours = scores.pop("ours")
    changes = None
    if hits:
        accuracy = ours.estimates["accuracy"].value
        changes = AcrossChanges.of([*hits.values()], data.share_across_changes, accuracy)
    return Validation(method, ours, scores, joined["ours"], rows, threshold, by_period, changes)


def _tests(
    data: LabelledData, plan: Plan, schedule: Schedule, hits: dict[int, bool]
) -> list[list[dict[str, Predictions]]]:
    """Run as much of the plan as there is time for: whole rounds, or else part of the first."""
    least = 1 if schedule.request.goal is None else 2
    rounds: list[list[dict[str, Predictions]]] = []
    for splits in plan.rounds:
        folds: list[dict[str, Predictions]] = []
        for split in splits:
            if (rounds or len(folds) >= least) and not schedule.has_time_for_a_test():
                return rounds or [folds]
            with schedule.fitting(len(split[0])) as request:
                folds.append(_test(data, request, split, hits))
        rounds.append(folds)
    return rounds


def predictions_of(estimator: Any, X: Array, data: LabelledData, rows: Array) -> Predictions:
    """Return a fitted estimator's answers for X, which holds these rows of the data, encoded."""
    predictor = to_predictor(estimator)
    answers = answer(predictor, X, data.features.iloc[rows, :0])
    return _predictions(
        data, rows, answers.shown, answers.probabilities, class_names(predictor.head)
    )


def _predictions(
    data: LabelledData, rows: Array, predicted: Array, probabilities: Array, known: Any = None
) -> Predictions:
    """`known` are the classes that `probabilities` cover, since a split can lack a rare one."""
    truth, classes = data.labels[rows], data.classes
    if len(classes):
        truth, predicted = classes.searchsorted(truth), class_positions(classes, predicted)
        probabilities, given = np.zeros((len(rows), len(classes))), probabilities
        probabilities[:, classes.searchsorted(known)] = given
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows]
    units = rows if data.units is None else data.units[rows]
    return Predictions(truth, predicted, probabilities, weights, units)


def _test(
    data: LabelledData, request: Request, split: Split, hits: dict[int, bool]
) -> dict[str, Predictions]:
    train, test = split
    no_probabilities = np.zeros((len(test), 0))
    # The final fit repeats any warning that concerns the model that the user gets.
    with warnings.catch_warnings(action="ignore"):
        if data.roles.task is TaskKind.REGRESSION and not np.ptp(data.labels[train]):
            # No regressor takes a constant, which is all that this split could learn.
            level = _predictions(
                data, test, data.labels[train[:1]].repeat(len(test)), no_probabilities
            )
            return dict.fromkeys(("ours", "linear", "constant"), level)
        model = data.fit(request, train)
        hits |= data.hits_across_changes(model, split)
        X = data.encoded(model, np.arange(len(data.labels)))
        ours = predictions_of(model[-1], X[test], data, test)
        if hasattr(model[-1], "intervals_"):
            rows = X[test] if len(model) > 1 else data.inputs(test)  # a stream's takes windows
            ends = model[-1].predict_interval(rows, SHOWN_COVERAGE)
            ours = replace(ours, ends=np.column_stack(ends))
        simple = _baselines(data, _standardised(X, train), split, request.estimator)
    return {"ours": ours} | {name: _predictions(data, test, *it) for name, it in simple.items()}


def _standardised(X: Array, train: Array) -> Array:
    """Scale every feature but the 0/1 ones, as a linear model's penalty expects."""
    seen = X[train]
    is_kept = ((seen == 0) | (seen == 1)).all(axis=0) | (np.ptp(seen, axis=0) == 0)
    centres, scales = np.where(is_kept, seen.min(axis=0), seen.mean(axis=0)), seen.std(axis=0)
    return np.asarray((X - centres) / np.where(is_kept, 1, scales))


def _baselines(data: LabelledData, X: Array, split: Split, ours: Any) -> dict[str, tuple[Any, ...]]:
    """Return the answers and probabilities of a linear model, and of a constant one."""
    if data.roles.task is TaskKind.ANOMALY:
        return {}
    train, test = split
    seen, unseen, y, no_probabilities = (
        X[train],
        X[test],
        data.labels[train],
        np.zeros((len(test), 0)),
    )
    weights = np.ones(len(train)) if data.weights is None else data.weights[train]
    weights = weights / weights.mean()
    logistic = LogisticRegression(class_weight=getattr(ours, "class_weight", None), max_iter=300)
    if data.roles.task is TaskKind.CLASSIFICATION:
        logistic.fit(seen, y, weights)
        probabilities = logistic.predict_proba(unseen)
        return {"linear": (logistic.predict(unseen), probabilities, logistic.classes_)}
    constant = np.repeat(np.average(y, axis=0, weights=weights)[None], len(test), axis=0)
    if data.roles.task is TaskKind.REGRESSION:
        linear = Ridge().fit(seen, y, weights).predict(unseen)
    else:
        linear, constant = constant > 0.5, constant > 0.5
        for label in np.flatnonzero(np.ptp(y, axis=0)):
            linear[:, label] = logistic.fit(seen, y[:, label], weights).predict(unseen)
    return {"linear": (linear, no_probabilities), "constant": (constant, no_probabilities)}


def _thresholded(
    folds: list[Predictions], goal: Goal, positive: int, ordered: bool
) -> list[Predictions]:
    """Label each fold with a threshold chosen on the other folds; in time, on the earlier ones."""
    relabelled = []
    for i, fold in enumerate(folds):
        if others := folds[:i] + ([] if ordered else folds[i + 1 :]):
            called = fold.probabilities[:, positive] >= _threshold(others, goal, positive)
            labels = np.where(called, positive, 1 - positive)
            labels = np.where(fold.predicted == UNKNOWN, UNKNOWN, labels)
            relabelled.append(replace(fold, predicted=labels))
    if not relabelled:
        raise ValueError(
            "There are too few periods to choose a threshold on some and test it on later ones. "
            "Leave out --metric and --sensitivity, or add rows."
        )
    return relabelled


def _threshold(folds: list[Predictions], goal: Goal, positive: int) -> float:
    pooled = _joined(folds)
    return goal.threshold(
        pooled.truth == positive, pooled.probabilities[:, positive], pooled.weights
    )


def _smoothed(data: LabelledData, folds: list[Predictions], tested: list[Array]) -> Predictions:
    pairs = zip(folds, tested, strict=True)
    return _joined([replace(one, predicted=data.smoothed(at, one.predicted)) for one, at in pairs])


def _joined(folds: list[Predictions]) -> Predictions:
    return Predictions(*map(np.concatenate, zip(*(vars(f).values() for f in folds), strict=True)))
