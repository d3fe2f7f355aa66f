"""Probabilities from scores, by a rising map, so that the top score is the most probable class.

A score below zero and a score above it each have a slope of their own. There is no offset: one
would move the point where the probability passes a half away from the decision boundary.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

from leanmargin._data.arrays import Array
from leanmargin._model.scoring import winners

MAX_VALUES = 100_000


def probabilities(scores: Array, slopes: Array) -> Array:
    """Return M x classes probabilities, whose largest always belongs to the top score."""
    result: Array = softmax(np.tensordot(slopes, _sides(scores), 1), axis=1)
    rows, top = np.arange(len(result)), winners(scores)
    tied = result.argmax(axis=1) != top  # scores can differ by less than exp resolves
    result[rows[tied], top[tied]] = np.nextafter(result[tied].max(axis=1), 1)
    return result


def label_probabilities(scores: Array, slopes: Array) -> Array:
    """Return M x labels probabilities, each above a half exactly where its score is positive."""
    chances = expit(np.clip(scores * np.where(scores > 0, slopes[1], slopes[0]), -36, 36))
    return np.asarray(np.maximum(chances, (scores > 0) * np.nextafter(0.5, 1)))


def fit_slopes(scores: Array, labels: Array, weights: Array) -> Array:
    """Return the two slopes that minimise the log loss, kept finite by a weak prior."""
    rows = slice(None, None, 1 + scores.size // MAX_VALUES)
    sides, labels, weights = _sides(scores[rows]), labels[rows], weights[rows]
    sides = np.ascontiguousarray(sides.transpose(0, 2, 1))
    observed = sides[:, labels, np.arange(len(labels))] @ weights
    weights_total = weights.sum()
    strength = 4 * weights.min()

    def loss(logs: Array) -> tuple[float, Array]:
        slopes = np.exp(logs)
        log_chances = log_softmax(np.tensordot(slopes, sides, 1), axis=0)
        expected = np.tensordot(sides, np.exp(log_chances) * weights, 2)
        surprise = -log_chances[labels, np.arange(len(labels))] @ weights
        stray = logs - np.log(1.5)
        value = surprise + strength / 2 * stray @ stray
        gradient = slopes * (expected - observed) + strength * stray
        return value / weights_total, gradient / weights_total

    found = minimize(loss, np.zeros(2), jac=True, method="L-BFGS-B", bounds=[(-7, 5)] * 2, tol=1e-5)
    return np.asarray(np.exp(found.x))


def _sides(scores: Array) -> Array:
    """Return 2 x M x classes: the scores' negative parts, then their positive parts."""
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    return np.stack([np.minimum(scores, 0), np.maximum(scores, 0)])
