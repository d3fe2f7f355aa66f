"""From scores on held-out rows to probabilities that can be believed.

The log odds are (score + offset) times a slope: one slope below zero, one above. The offset goes
into the model's intercept, so that label, top score and top probability still agree.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

from leanmargin._data.arrays import Array

MAX_VALUES = 100_000  # of scores: enough for a few numbers, and a pass takes milliseconds
HINGE_SLOPE = 1.5  # what a hinge's scores usually need
SLOPE_PRIOR = 4.0  # in rows, on a slope's logarithm: it stays finite when no row is wrong
OFFSET_PRIOR = 0.1  # in rows: only so that a class that no held-out row has stays possible


@dataclass(frozen=True)
class Calibration:
    """How to turn scores into log odds.

    Attributes:
        slopes: The factors on negative and positive scores.
        offsets: What to add to each score first.
        loss: The log loss that is left, summed over the rows. The lightest counts as one.
    """

    slopes: Array
    offsets: Array
    loss: float


def calibrate(
    scores: Array,
    labels: Array,
    weights: Array,
    with_offsets: bool = True,
    usual_slope: float = HINGE_SLOPE,
) -> Calibration:
    """Minimise the weighted log loss of M x P scores, for M class indices or M x P truth values."""
    lightest = max(weights.min(), 1e-6 * weights.mean())  # or one tiny weight would undo the priors
    rows, weights = _thinned(labels, weights / lightest, MAX_VALUES // scores.shape[1])
    scores, labels = np.ascontiguousarray(scores[rows].T), labels[rows]
    exclusive = labels.ndim == 1 and len(scores) > 1
    truth = labels == np.arange(len(scores))[:, None] if exclusive else np.atleast_2d(labels.T)

    def loss(point: Array) -> tuple[float, Array]:
        offsets = point[2:] if with_offsets else np.zeros(len(scores))
        shifted = scores + offsets[:, None]
        above = shifted > 0
        slopes = np.where(above, np.exp(point[1]), np.exp(point[0]))
        logits = slopes * shifted
        if exclusive:
            logs = log_softmax(logits, axis=0)
            surprises, errors = -logs * truth, np.exp(logs) - truth
        else:
            surprises, errors = np.logaddexp(0, logits) - truth * logits, expit(logits) - truth
        errors *= weights
        pulls, stray = errors * logits, point[:2] - np.log(usual_slope)
        by_slopes = np.bincount(above.ravel(), pulls.ravel(), minlength=2) + SLOPE_PRIOR * stray
        by_offsets = (errors * slopes).sum(axis=1) + OFFSET_PRIOR * offsets
        priors = SLOPE_PRIOR * stray @ stray + OFFSET_PRIOR * offsets @ offsets
        value = surprises.sum(axis=0) @ weights + priors / 2
        return value / total, np.append(by_slopes, by_offsets)[: len(point)] / total

    total, count = weights.sum(), len(scores) * with_offsets
    bounds = [(-7, 5)] * 2 + [(None, None)] * count
    found = minimize(
        loss, np.zeros(2 + count), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7
    )
    offsets = found.x[2:] if with_offsets else np.zeros(len(scores))
    return Calibration(np.exp(found.x[:2]), offsets, float(found.fun * total))


def _thinned(labels: Array, weights: Array, most: int) -> tuple[Array, Array]:
    """Return about `most` rows and the weights that they stand for. Rare classes stay whole."""
    kinds = labels if labels.ndim == 1 else np.zeros(len(labels), dtype=np.intp)
    counts = np.bincount(kinds)
    strides = 1 + counts * np.count_nonzero(counts) // most * (len(kinds) > most)
    order = np.argsort(kinds, kind="stable")
    ranks = np.arange(len(kinds)) - (np.cumsum(counts) - counts)[kinds[order]]
    rows = order[ranks % strides[kinds[order]] == 0]
    return rows, weights[rows] * strides[kinds[rows]]
