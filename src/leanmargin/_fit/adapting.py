"""What a fit measures so that its model can later learn from a few examples."""

from dataclasses import replace

import numpy as np

from leanmargin._data.arrays import Array, dense
from leanmargin._data.sources import Block
from leanmargin._device.adapter import adapter_takes
from leanmargin._device.chips import chip_named
from leanmargin._fit.config import Config, Objective
from leanmargin._fit.dataset import Dataset
from leanmargin._fit.outliers import most_separating
from leanmargin._fit.training_set import TrainingSet
from leanmargin._model.adapter import LEVELS_IN_DEVIATION, MAX_COORDINATES, Adapter, Whitening
from leanmargin._model.baseline import Baseline
from leanmargin._model.head import Output
from leanmargin._model.packed import QuantisedPrototypes
from leanmargin._model.predictor import Predictor

ROWS_A_CLASS, MOST_ROWS = 400, 8000  # the first places a mean within a 20th of a deviation
LEAST_SPREAD = 0.01  # of the means' variance, so that a byte spans classes that have none
RIDGE = 0.1  # of the mean variance within classes
INPUT_LEVELS = 96  # in a deviation, of the whole numbers that stand for real coordinates
CHIP_COORDINATES = 12  # on eight sets of wearers, as good as all of their 30 to 92 features
UNGROUPED_NEW_WEIGHT, GROUPED_NEW_WEIGHT = 2, 3
"""All of one wearer's rows lie near one another, so there a new class must be nearer to win."""
MEMORY_SHARE = 0.5  # of the RAM; examples that would take more get fewer coordinates


def with_room(dataset: Dataset, config: Config) -> Config:
    """Set aside what learning takes on the chip, and keep the embedding narrow."""
    budget = config.budget
    if budget.adaptable is None:
        return config
    rows, chip = dataset.rows, chip_named(budget.chip)
    assert isinstance(rows, Block)
    if budget.precision == "float32":
        raise ValueError("A chip learns in integers. Leave out the precision, or else adaptable.")
    if config.objective is Objective.NOVELTY:
        return config  # what it takes depends on its features, so its own search counts that
    if config.owned is False:
        raise ValueError("A chip learns among owned vectors. Leave out owned, or else adaptable.")
    if np.ndim(rows.y) != 1:
        raise ValueError("adaptable needs one class for each row. Leave it out for multilabel.")
    n_classes = len(np.unique(rows.y))
    for width in range(CHIP_COORDINATES, 1, -1):
        flash, ram = adapter_takes(n_classes, budget.adaptable, width, chip)
        if ram <= MEMORY_SHARE * budget.limits[1]:
            break
    spent = budget.spent[0] + flash, budget.spent[1] + ram
    is_wide = config.windows is not None or np.shape(rows.X)[1] > width
    projection = width if is_wide and config.projection is None else config.projection
    return replace(
        config, budget=replace(budget, spent=spent), projection=projection, coordinates=width
    )


def fit_adapter(
    predictor: Predictor, training: TrainingSet, config: Config
) -> Adapter | Baseline | None:
    """Return the classes' means, whitened by the spread within them; or a detector's baseline."""
    room = config.budget.adaptable
    if predictor.head.output is Output.NOVELTY:
        assert config.outlier_rate is not None
        return Baseline(config.outlier_rate, None if room is None else 0)
    if not config.is_automatic or predictor.head.output is not Output.CLASS:
        return None
    task, n_classes = training.task, len(training.classes)
    rows = _some_of_each(task.labels, max(20, min(ROWS_A_CLASS, MOST_ROWS // n_classes)))
    labels, weights = task.labels[rows], task.weights[rows]
    z = predictor.embedding(training.raw_rows[rows])
    columns = most_separating(z, labels, weights, config.coordinates or MAX_COORDINATES)
    z = dense(z[:, columns]).astype(np.float64)

    shares = np.equal.outer(np.arange(n_classes), labels) * weights
    means = shares @ z / shares.sum(axis=1, keepdims=True).clip(1e-300)
    within = (z - means[labels]) * np.sqrt(weights / weights.sum())[:, None]
    between = (means - means.mean(axis=0)) * np.sqrt(LEAST_SPREAD / n_classes)
    deviations = np.vstack([within, between])
    origins, gains = np.zeros(len(columns)), np.ones(len(columns))
    if not isinstance(predictor.stages[-1], QuantisedPrototypes):  # whose z is whole already
        origins, spread = means.mean(axis=0), np.linalg.norm(deviations, axis=0)
        gains = INPUT_LEVELS / np.where(spread > 1e-9 * np.abs(origins), spread, 1.0)
    matrix, shift = _whitening_matrix(deviations * gains)
    t = np.floor((means - origins) * gains)
    levels = (t @ matrix.T).astype(np.int64) >> shift
    offsets = 128 - (levels.min(axis=0) + levels.max(axis=0)) // 2
    triangle = matrix[np.tril_indices(len(matrix))].astype(np.int8)
    whitening = Whitening(columns, origins, gains, triangle, shift, offsets)
    is_grouped = task.groups is not None or config.windows is not None
    new_weight = GROUPED_NEW_WEIGHT if is_grouped else UNGROUPED_NEW_WEIGHT
    return Adapter.untaught(whitening, whitening.embed(t), new_weight, room)


def _whitening_matrix(deviations: Array) -> tuple[Array, int]:
    """Return the inverse of the covariance's Cholesky factor, in bytes, and their shift."""
    n_rows, width = deviations.shape
    covariance = deviations.T @ deviations
    # Few rows leave the narrow directions too narrow. Whole numbers have a variance of a twelfth.
    ridge = (RIDGE + width / n_rows) * covariance.diagonal().mean() + 1 / 12
    factor = np.linalg.cholesky(covariance + ridge * np.eye(width))
    matrix = LEVELS_IN_DEVIATION * np.linalg.inv(factor)
    shift = int(np.log2(127 / np.abs(matrix).max()))
    return np.rint(np.tril(matrix) * 2**shift), shift


def _some_of_each(labels: Array, most: int) -> Array:
    """Return evenly spaced rows of each class."""
    order = np.argsort(labels, kind="stable")
    classes = np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    return np.sort(np.concatenate([own[:: -(-len(own) // most)] for own in classes]))
