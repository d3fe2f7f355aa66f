"""Which features a model's scores respond to."""

import numpy as np

from leanmargin._data.arrays import Array, Matrix, dense
from leanmargin._model.kernels import Gaussian, column_moments
from leanmargin._model.scoring import Affine, KernelSum, Scoring

SAMPLE_ROWS = 256
SAMPLE_WORK = 2e7


def feature_importances(model: Scoring, X: Matrix, weights: Array) -> Array:
    """Return each feature's share of: its deviation times the scores' mean slope along it."""
    deviations = np.sqrt(column_moments(X, weights)[1])
    if isinstance(model, Affine):
        effects = deviations * np.abs(model.weights).sum(axis=0)
    else:
        count = int(np.clip(SAMPLE_WORK / max(1, model.vectors.size), 8, SAMPLE_ROWS))
        sample = dense(X[:: -(-X.shape[0] // count)])
        slopes = _rbf_slopes if isinstance(model.kernel, Gaussian) else _measured_slopes
        effects = deviations * slopes(model, sample, deviations)
    total = effects.sum()
    return np.asarray(effects / total if total > 0 else effects)


def _rbf_slopes(model: KernelSum, sample: Array, deviations: Array) -> Array:
    values = model.kernel(sample, model.vectors)
    slopes = np.zeros(sample.shape[1])
    for weights in model.weights:
        terms = values * weights
        slopes += np.abs(terms @ model.vectors - terms.sum(axis=1)[:, None] * sample).sum(axis=0)
    return np.asarray(slopes * model.kernel.gamma)


def _measured_slopes(model: KernelSum, sample: Array, deviations: Array) -> Array:
    """For any kernel: move one feature by its deviation and see how far the scores go."""
    sample = sample[: max(2, len(sample) * 16 // sample.shape[1])]
    before = model.apply(sample)
    slopes = np.zeros(sample.shape[1])
    for column in np.flatnonzero(deviations):
        moved = sample.copy()
        moved[:, column] += deviations[column]
        slopes[column] = np.abs(model.apply(moved) - before).sum() / deviations[column]
    return slopes
