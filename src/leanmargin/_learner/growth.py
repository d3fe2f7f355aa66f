"""Adding shared centres at the rows that best explain what a model still gets wrong."""

from dataclasses import replace

import numpy as np

from leanmargin._data.arrays import Array, Matrix, dense
from leanmargin._learner.centres import SharedCentres
from leanmargin._learner.learner import Learner
from leanmargin._learner.network import Parameters

HEAVY_COST = 50.0  # times the mean: at most one row in fifty can have it
SEEDING_ROWS = 2000  # enough to rank the candidates


def grown(learner: Learner, size: int, rng: np.random.Generator) -> Learner:
    """Return the learner with `size` vectors. Each fold starts its new ones at its own rows."""
    head, parameters, examples = learner.network.head, learner.parameters, learner.examples
    assert isinstance(head, SharedCentres)
    count, n_rows = size - parameters["vectors"].shape[1], examples.costs.shape[1]
    slopes = learner.network.loss.gradient(learner.scores(np.arange(n_rows)), examples.targets)
    residuals = examples.costs[:, None] * slopes
    rows = np.sort(rng.permutation(n_rows)[: max(SEEDING_ROWS, 8 * size)])
    # A tiny class of great weight is seldom in that sample, and would never get a vector.
    share, is_heavy = len(rows) / n_rows, examples.costs.max(axis=0) > HEAVY_COST
    rows = np.union1d(rows, np.flatnonzero(is_heavy))
    sampled = residuals[:, :, rows] * np.where(is_heavy[rows], np.float32(share), np.float32(1))

    # Draw candidates in proportion to their errors, and never a row that is held out.
    probabilities = np.abs(residuals).sum(axis=1) + 0.01 * examples.costs
    wanted = max(3 * count, min(128, 16 * count, 32 + n_rows // 8))
    wanted = min(wanted, np.count_nonzero(probabilities, axis=1).min())
    draws = np.argsort(-probabilities / rng.exponential(size=probabilities.shape))[:, :wanted]
    z = learner.inputs(rows)
    candidates = [_of_fold(learner.inputs(draw), fold) for fold, draw in enumerate(draws)]
    offered = [
        head.values_of(own, learner.of_fold(fold), _of_fold(z, fold))
        for fold, own in enumerate(candidates)
    ]
    picked = pick_columns(head.values(parameters, z), np.stack(offered), sampled, count)
    added = [dense(own[best]) for own, best in zip(candidates, picked, strict=True)]
    parameters = head.with_vectors(parameters, np.stack(added))
    parameters["weights"] = np.pad(parameters["weights"], [(0, 0), (0, 0), (0, count)])
    if count == size:  # vectors without weight would have no gradient
        values = head.values(parameters, z)
        costs, targets = examples.costs[:, rows], examples.targets[:, rows]
        parameters |= _ridge(values, targets, costs, head.alpha, parameters["intercept"])
    return replace(learner, parameters=parameters)


def _of_fold(z: Matrix, fold: int) -> Matrix:
    return z[fold] if z.ndim == 3 else z


def _ridge(values: Array, targets: Array, costs: Array, alpha: float, mean: Array) -> Parameters:
    """Return each fold's ridge regression of the targets, which have this mean, on the values."""
    costs = costs[:, None] + 1e-30
    means = (dense(values) * costs).sum(axis=2, keepdims=True) / costs.sum(axis=2, keepdims=True)
    centred = values - means
    gram = (centred * costs) @ centred.mT
    ridge = 1e-3 * gram.diagonal(axis1=1, axis2=2).mean() + 0.3 * alpha + 1e-9
    right = (centred * costs) @ targets.T
    weights = np.linalg.solve(gram + ridge * np.eye(gram.shape[1]), right).mT
    intercept = mean - weights @ means
    return {"weights": weights.astype(np.float32), "intercept": intercept.astype(np.float32)}


def pick_columns(held: Array, candidates: Array, residuals: Array, count: int) -> Array:
    """Return for each fold the `count` candidates that best explain the residuals.

    All three arrays are F x (vectors, candidates or problems) x training rows. This is orthogonal
    least squares beyond what is held, run on the candidates' Gram matrix.
    """
    candidates, folds = candidates.astype(np.float64), np.arange(len(candidates))
    held = np.concatenate([np.ones_like(candidates[:, :1]), held], axis=1)
    gram, identity = held @ held.mT, np.eye(held.shape[1])
    gram += identity * (1e-8 * gram + 1e-12)
    # A column that is nearly spanned already would need a large weight, which the L1 term forbids.
    damping = 1e-3 * np.vecdot(candidates, candidates).mean(axis=1, keepdims=True) + 1e-30
    candidates -= np.linalg.solve(gram, held @ candidates.mT).mT @ held
    left, products = np.vecdot(candidates, candidates), residuals @ candidates.mT
    count = min(count, candidates.shape[1])
    factors = np.zeros((len(folds), count, candidates.shape[1]))
    chosen = np.zeros((len(folds), count), np.intp)
    overlaps = candidates @ candidates.mT
    for done in range(count):
        gains = np.square(products).sum(axis=1) / (np.abs(left) + damping)
        gains[folds[:, None], chosen[:, :done]] = -1
        best = chosen[:, done] = gains.argmax(axis=1)
        length = np.sqrt(np.abs(left[folds, best, None]) + 1e-6 * damping)
        spanned = factors[folds, :done, best][:, None] @ factors[:, :done]
        factor = factors[:, done] = (overlaps[folds, best] - spanned[:, 0]) / length
        products -= (products[folds, :, best] / length)[:, :, None] * factor[:, None]
        left -= factor**2
    return chosen
