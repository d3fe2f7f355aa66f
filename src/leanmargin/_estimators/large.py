"""Tables too long to keep anything for each row: in memory, mapped from a file, or on a cluster.

Two passes count the rows and draw a bounded sample. The estimator places its vectors on that
sample as it would on any table, and the `Whole` then solves for the weights on every row.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import assert_all_finite, check_array, check_consistent_length
from sklearn.utils.validation import validate_data

from leanmargin._data.arrays import Array, dense
from leanmargin._data.cluster import DaskRows, is_dask
from leanmargin._data.sources import Block, Rows, Whole, scattered
from leanmargin._estimators.inputs import check_parameters, class_weights, forget_fit, refuse_dask
from leanmargin._estimators.training import MAX_CLASSES, Training, check_class_count
from leanmargin._fit.membership import RADIUS_SLACK
from leanmargin._fit.placement import RARE_ROWS, SAMPLE_ROWS, SAMPLE_VALUES
from leanmargin._lp.problem import MAX_FACTORED_COLUMNS

MANY_ROWS = 200_000
LINEAR_SAMPLE_ROWS = 20_000  # it only serves probabilities, importances and a regressor's units


def is_long(X: Any) -> bool:
    shape: Any = getattr(X, "shape", ())
    return len(shape) == 2 and shape[0] > MANY_ROWS and not sparse.issparse(X)


def is_streamed(estimator: Any, X: Any, y: Any) -> bool:
    """Say whether to read X in passes. A Dask array is, or is refused: it is never gathered."""
    if not is_dask(X) and not is_long(X):
        return False
    check_parameters(estimator.get_params(deep=False))
    remedy = streaming_remedy(estimator, X.shape[-1], y)
    if remedy:
        refuse_dask(X, remedy)
    return not remedy


def streaming_remedy(estimator: Any, n_features: int = 0, y: Any = None) -> str:
    """Return the change that would let the estimator read rows in passes, if it needs one."""
    linear = estimator.kernel == "linear"
    if estimator.kernel == "precomputed":
        return 'Use kernel="rbf"'
    if estimator.n_vectors is None and not linear:
        return 'Set n_vectors to "auto" or a number'
    if estimator.solver not in ("auto", "ipm"):
        return 'Use solver="auto"'
    if estimator.membership not in (None, "center"):
        return 'Use membership="center", or put the memberships in sample_weight'
    if np.isinf(estimator.C):
        return "Use a finite C"
    if len(getattr(y, "shape", ())) > 1:
        return "Fit one column of y at a time"
    if linear and n_features > MAX_FACTORED_COLUMNS:
        return f"Keep at most {MAX_FACTORED_COLUMNS:,} columns"
    return ""


def prepare_streamed(
    estimator: Any,
    prepare: Callable[..., Training],
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
) -> Training:
    """Return what `prepare` makes of a sample, with a task that solves on all the rows."""
    forget_fit(estimator)
    validate_data(estimator, X, skip_check_array=True)
    rows, classify = _as_rows(X, y, sample_weight, groups), is_classifier(estimator)
    census = rows.fold(partial(_Census.of, classify, bool(estimator.membership)), _Census.combined)
    if not len(census.classes):
        raise ValueError("sample_weight is zero for every row. Give some rows a positive weight.")
    indices = np.arange(len(census.classes))
    factors = np.ones(1)
    if classify:
        factors = class_weights(estimator.class_weight, census.classes, indices, census.weights)
    weigher = _Weigher(census.classes if classify else None, factors)
    if estimator.membership:
        weigher = replace(weigher, centers=census.sums / census.weights[:, None])
        radii = rows.fold(weigher.radii_of, partial(np.max, axis=0))
        weigher = replace(weigher, radii=radii)

    most = max(4096, min(SAMPLE_ROWS, SAMPLE_VALUES // estimator.n_features_in_))
    most = min(most, LINEAR_SAMPLE_ROWS) if estimator.kernel == "linear" else most
    chances = np.clip(RARE_ROWS / census.counts, min(1, most / census.counts.sum()), 1)
    offset = int(estimator._rng().integers(2**31))
    sample, positions = rows.fold(partial(_drawn, weigher, chances, offset), _joined)
    training = prepare(
        estimator,
        dense(sample.X),
        sample.y if classify else dense(sample.y),
        sample.weights,
        sample.groups,
    )

    whole = Whole(rows, weigher.counted).rescaled(estimator.C)
    return replace(
        training,
        task=replace(training.task, whole=whole),
        positions=positions[training.positions],
        membership=None if is_dask(X) else rows.fold(weigher.memberships, np.concatenate),
    )


def _as_rows(X: Any, y: Any, weights: Any, groups: Any) -> Rows:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    if is_dask(X):
        return DaskRows(X, y, weights, groups)
    X = check_array(X, dtype="numeric", ensure_all_finite=False)
    columns = [None if values is None else np.asarray(values) for values in (weights, groups)]
    check_consistent_length(X, y, *columns)
    return Block(X, np.asarray(y), columns[0], columns[1])


def _weights(block: Block) -> Array:
    return np.ones(block.n_rows) if block.weights is None else dense(block.weights)


@dataclass(frozen=True)
class _Census:
    """For each class with any weight: its rows, their weight, and their weighted sum."""

    classes: Array
    counts: Array
    weights: Array
    sums: Array

    @classmethod
    def of(cls, classify: bool, with_sums: bool, block: Block) -> "_Census":
        weights = _weights(block)
        for name, values in ("X", block.X), ("y", block.y), ("sample_weight", weights):
            assert_all_finite(values, input_name=name)
        if weights.min() < 0:
            raise ValueError("sample_weight must not be negative. Use zero to leave a row out.")
        used = np.flatnonzero(weights)
        kinds = block.y[used] if classify else np.zeros(len(used))
        sums = block.X[used] * weights[used, None] if with_sums else np.zeros((len(used), 0))
        return cls(kinds, np.ones(len(used)), weights[used], sums).merged()

    @classmethod
    def combined(cls, parts: list["_Census"]) -> "_Census":
        columns = zip(*((p.classes, p.counts, p.weights, p.sums) for p in parts), strict=True)
        return cls(*map(np.concatenate, columns)).merged()

    def merged(self) -> "_Census":
        classes, index = np.unique(self.classes, return_inverse=True)
        if len(classes) > MAX_CLASSES:
            check_class_count(len(classes))
        entries = (np.ones(len(index)), (index, np.arange(len(index))))
        member = sparse.csr_array(entries, shape=(len(classes), len(index)))
        return _Census(classes, member @ self.counts, member @ self.weights, member @ self.sums)


@dataclass(frozen=True)
class _Weigher:
    """What each row of a block counts for. Without classes, all rows are of one kind."""

    classes: Array | None
    factors: Array
    centers: Array | None = None
    radii: Array | None = None

    def kinds(self, block: Block) -> tuple[Array, Array]:
        """Return each row's class index and sample weight. Without weight, any index will do."""
        if self.classes is None:
            return np.zeros(block.n_rows, dtype=np.intp), _weights(block)
        index = np.searchsorted(self.classes, block.y).clip(0, len(self.classes) - 1)
        return index, _weights(block)

    def radii_of(self, block: Block) -> Array:
        index, weights = self.kinds(block)
        radii = np.zeros(len(self.factors))
        np.maximum.at(radii, index, self._distances(block, index) * (weights > 0))
        return radii

    def memberships(self, block: Block) -> Array:
        index, weights = self.kinds(block)
        return self._memberships(block, index) * (weights * self.factors[index] > 0)

    def counted(self, block: Block) -> Block:
        """Return the rows that count, with class indices for labels and costs at C = 1."""
        index, weights = self.kinds(block)
        costs = weights * self.factors[index] * self._memberships(block, index)
        rows = slice(None) if costs.all() else np.flatnonzero(costs)
        among_kept = np.cumsum(self.factors > 0) - 1
        labels = dense(block.y) if self.classes is None else among_kept[index]
        return Block(block.X[rows], labels[rows], costs[rows])

    def _memberships(self, block: Block, index: Array) -> Array:
        if self.radii is None:
            return np.ones(block.n_rows)
        reach = (1 + RADIUS_SLACK) * np.where(self.radii > 0, self.radii, np.inf)
        return np.asarray(np.maximum(0, 1 - self._distances(block, index) / reach[index]))

    def _distances(self, block: Block, index: Array) -> Array:
        assert self.centers is not None
        return np.asarray(np.linalg.norm(block.X - self.centers[index], axis=1))


def _drawn(weigher: _Weigher, chances: Array, offset: int, block: Block) -> tuple[Block, Array]:
    """Draw by row number, so that the sample does not depend on how the table is cut up."""
    index, weights = weigher.kinds(block)
    numbers = block.start + np.arange(block.n_rows)
    rows = np.flatnonzero((scattered(numbers + offset) < chances[index]) & (weights > 0))
    groups = None if block.groups is None else block.groups[rows]
    sample = Block(block.X[rows], block.y[rows], weights[rows] / chances[index[rows]], groups)
    return sample, numbers[rows]


def _joined(parts: list[tuple[Block, Array]]) -> tuple[Block, Array]:
    def join(name: str) -> Any:
        columns = [getattr(block, name) for block, _ in parts]
        return None if columns[0] is None else np.concatenate(columns)

    sample = Block(join("X"), join("y"), join("weights"), join("groups"))
    return sample, np.concatenate([numbers for _, numbers in parts])
