"""Scores for a quantity or for several labels, beside a linear model's and a constant answer's."""

import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import cycle, islice
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from leanmargin._data.arrays import Array
from leanmargin.cli.budget import Budget
from leanmargin.cli.dataset import Dataset
from leanmargin.cli.evaluation.scores import DRAWS, MANY_ROWS, Estimate
from leanmargin.cli.evaluation.splits import Plan
from leanmargin.cli.evaluation.validation import encoded_split, fit_estimator

Figures = dict[str, Estimate]

_TITLES = {
    "r2": ("R²", ".3f"),
    "mean_absolute_error": ("Mean absolute error", ".4g"),
    "root_mean_squared_error": ("Root mean squared error", ".4g"),
    "micro_f1": ("Micro F1", ".1%"),
    "label_accuracy": ("Labels right", ".1%"),
    "exact_match": ("Rows wholly right", ".1%"),
}


@dataclass(frozen=True)
class Comparison:
    method: str
    scores: Figures
    linear_scores: Figures
    constant_scores: Figures


def compare(
    data: Dataset, estimator: Any, plan: Plan, budget: Budget | None, on_fit: Callable[[], None]
) -> Comparison:
    weights = np.ones(len(data.labels)) if data.weights is None else data.weights
    rounds = []
    for splits in plan.rounds:
        answers = []
        for train, test in splits:
            encoder, seen, unseen = encoded_split(data, (train, test))
            # The final fit repeats any warning that concerns the model that the user gets.
            with warnings.catch_warnings(action="ignore"):
                ours = fit_estimator(estimator, encoder, seen, data, train, budget).predict(unseen)
                simple = _simple_answers(seen, data.labels[train], weights[train], unseen)
            answers.append([ours, *simple])
            on_fit()
        order = np.argsort(tested := np.concatenate([test for _, test in splits]))
        rounds.append(np.concatenate(answers, axis=1)[:, order])
    rows = tested[order]  # every round tests the same rows
    units = rows if data.groups is None else data.groups[rows]
    ours, linear, constant = (
        figures(data.labels[rows], list(answers), weights[rows], units)
        for answers in np.swapaxes(rounds, 0, 1)
    )
    return Comparison(plan.description, ours, linear, constant)


def figures(truth: Array, rounds: list[Array], weights: Array, units: Array) -> Figures:
    """Return the scores averaged over rounds, with intervals from a Bayesian bootstrap of units."""
    if not weights.any():
        raise ValueError("Every row held out for testing has zero weight. Check --weight.")
    terms = [_terms(truth, predicted) for predicted in rounds]
    rng, units = np.random.default_rng(0), np.unique(units, return_inverse=True)[1]
    draws = []
    for one in islice(cycle(terms), DRAWS // 5 if len(truth) > MANY_ROWS else DRAWS):
        shares = weights * rng.standard_exponential(units.max() + 1)[units]
        draws.append(one @ shares / shares.sum())
    scores = _value_scores if truth.ndim == 1 else _label_scores
    with np.errstate(invalid="ignore", divide="ignore"):
        values = scores(*np.mean(terms, axis=0) @ weights / weights.sum())
        spreads = scores(*np.transpose(draws))
    return {
        name: Estimate(float(value), *np.quantile(spreads[name], [0.025, 0.975]).tolist())
        for name, value in values.items()
        if np.isfinite(value) and np.isfinite(spreads[name]).all()
    }


def figure_table(ours: Figures, **others: Figures) -> list[list[str]]:
    """Return a header, then a row for each score."""
    rows = [["", "MCM (95% interval)", *(name.capitalize() for name in others)]]
    for name, found in ours.items():
        title, form = _TITLES[name]
        interval = f"{found.value:{form}} ({found.low:{form}} to {found.high:{form}})"
        beside = (
            f"{other[name].value:{form}}" if name in other else "" for other in others.values()
        )
        rows.append([title, interval, *beside])
    return rows


def figures_json(scores: Figures) -> dict[str, Any]:
    return {name: asdict(estimate) for name, estimate in scores.items()}


def _simple_answers(X: Array, y: Array, weights: Array, unseen: Array) -> tuple[Array, Array]:
    """Return a linear model's answers, and those that ignore the features."""
    weights = weights / weights.mean()
    means = np.average(y, axis=0, weights=weights)
    if y.ndim == 1:
        return Ridge().fit(X, y, weights).predict(unseen), np.full(len(unseen), means)
    constant = np.tile(means > 0.5, (len(unseen), 1))
    linear = constant.copy()
    for label in np.flatnonzero(np.ptp(y, axis=0)):
        model = LogisticRegression(max_iter=300).fit(X, y[:, label], weights)
        linear[:, label] = model.predict(unseen)
    return linear, constant


def _terms(truth: Array, predicted: Array) -> Array:
    """Return, for each row, the terms whose weighted means make the scores."""
    errors = np.abs(truth - predicted)
    if truth.ndim == 1:
        centred = truth - np.median(truth)
        return np.stack([errors, errors**2, centred, centred**2])
    hits = (truth * predicted).mean(axis=1)
    return np.stack([hits, errors.mean(axis=1), ~errors.any(axis=1)])


def _value_scores(*means: Array) -> dict[str, Array]:
    absolute, squared, centre, spread = means
    return {
        "r2": 1 - squared / (spread - centre**2),
        "mean_absolute_error": absolute,
        "root_mean_squared_error": np.sqrt(squared),
    }


def _label_scores(*means: Array) -> dict[str, Array]:
    hits, wrong, exact = means
    return {
        "micro_f1": 2 * hits / (2 * hits + wrong),
        "label_accuracy": 1 - wrong,
        "exact_match": exact,
    }
