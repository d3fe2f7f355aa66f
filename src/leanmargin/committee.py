"""A second opinion on every row's target, from quick models that never saw that row.

The members are kernel ridge regressions of several widths and strengths. Their leave-one-out
predictions have a closed form, and each has a say according to how good those are.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.special import softmax

from leanmargin.arrays import Array, Matrix
from leanmargin.blocks import transposed_product
from leanmargin.kernels import Kernel, column_moments
from leanmargin.model import Model

SAMPLE_ROWS = 6000
LANDMARKS = 400
"""The members learn from at most this many rows, through kernel values against this many."""
WIDTHS = (0.25, 1.0, 4.0)  # times "scale"
RIDGES = np.geomspace(0.01, 300, 10)  # times the features' total variance
TEMPERATURE = 4.0  # above one, members somewhat worse than the best still count
GROUP_FOLDS = 5


def held_out_predictions(X: Matrix, targets: Array, weights: Array, groups: Array | None) -> Array:
    """Predict M x P targets, each row without its own target or any other of its group."""
    order = np.random.default_rng(0).permutation(len(targets))
    folds, predictions = group_folds(groups), np.empty(targets.shape)
    if folds is None:
        seen, rest = order[:SAMPLE_ROWS], order[SAMPLE_ROWS:]
        predictions[seen], predict = _convene(X[seen], targets[seen], weights[seen])
        if len(rest):
            predictions[rest] = predict(X)[rest]
        return predictions
    for fold in np.unique(folds):
        seen = order[folds[order] != fold][:SAMPLE_ROWS]
        predict = _convene(X[seen], targets[seen], weights[seen])[1]
        predictions[folds == fold] = predict(X[folds == fold])
    return predictions


def group_folds(groups: Array | None) -> Array | None:
    """Deal whole groups into folds. None if each row is alone, or no other group could judge."""
    if groups is None:
        return None
    names, group_of = np.unique(groups, return_inverse=True)
    if len(names) in (1, len(groups)):
        return None
    return np.asarray(np.random.default_rng(0).permutation(len(names))[group_of] % GROUP_FOLDS)


@dataclass(frozen=True)
class _Path:
    """One kernel's members, a ridge each: R x M x P held-out predictions and R x B x P weights."""

    kernel: Kernel
    means: Array
    held_out: Array
    weights: Array


def _convene(X: Matrix, targets: Array, weights: Array) -> tuple[Array, Callable[[Matrix], Array]]:
    """Return leave-one-out predictions for these rows, and a function that predicts others."""
    shares, landmarks = weights / weights.sum(), X[:LANDMARKS]
    center = shares @ targets
    centred = targets - center
    paths = [_path(k, k(X, landmarks), centred, shares) for k in _kernels(X, centred, shares)]
    # A score beyond every target is not an error: it is a confident answer.
    bounds = centred.min(axis=0), centred.max(axis=0)
    errors = np.array([((p.held_out.clip(*bounds) - centred) ** 2).sum(2) @ shares for p in paths])
    says = softmax(-np.log(errors + 1e-12) / (TEMPERATURE * shares @ shares))
    blends = [np.tensordot(say, path.weights, 1) for say, path in zip(says, paths, strict=True)]

    def predict(rows: Matrix) -> Array:
        total = np.tile(center, (rows.shape[0], 1))
        for path, blend, say in zip(paths, blends, says, strict=True):
            if say.sum() > 1e-6:
                total += Model(blend.T, -path.means @ blend, path.kernel, landmarks).scores(rows)
        return total

    parts = (np.tensordot(say, path.held_out, 1) for say, path in zip(says, paths, strict=True))
    return center + sum(parts), predict


def _kernels(X: Matrix, centred: Array, shares: Array) -> Iterator[Kernel]:
    """Yield kernels on the columns as they are, then weighted by their correlation with targets."""
    variances = column_moments(X, shares)[1]
    covariances = transposed_product(X, centred * shares[:, None])
    relevance = (covariances**2).sum(axis=1) / np.where(variances > 0, variances, np.inf)
    for emphasis in np.ones(len(variances)), relevance:
        gamma = emphasis / (emphasis @ variances or 1.0)
        # So wide a kernel is as good as linear, and needs no centred columns.
        for width in (0.01, *WIDTHS):
            yield Kernel("rbf", width * gamma)


def _path(kernel: Kernel, values: Array, centred: Array, shares: Array) -> _Path:
    """Solve for every ridge at once. The landmarks are the first rows."""
    strengths, axes = linalg.eigh(values[: values.shape[1]], driver="evd")
    usable = strengths > 1e-10 * strengths[-1]
    whitening = axes[:, usable] / np.sqrt(strengths[usable])
    means = shares @ values
    features = (values - means) @ whitening
    variances, axes = linalg.eigh((features.T * shares) @ features, driver="evd")
    features, variances = features @ axes, variances.clip(0)
    ridges = RIDGES[:, None] * (variances.sum() + 1e-12) * (shares @ shares)
    inverses = 1 / (variances + ridges)
    weights = inverses[:, :, None] * (features.T @ (centred * shares[:, None]))
    leverages = (shares * (1 + inverses @ (features**2).T)).clip(0, 1 - 1e-9)[:, :, None]
    held_out = (features @ weights - leverages * centred) / (1 - leverages)
    return _Path(kernel, means, held_out.astype(np.float32), whitening @ (axes @ weights))
