"""The forms that an automatic fit chooses among, and the rows that they are tried on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances_argmin_min

from leanmargin._data.arrays import Array, Matrix, dense, row_width
from leanmargin._data.blocks import stack_blocks
from leanmargin._fit.placement import RARE_ROWS
from leanmargin._fit.sizing import FOLDS, assign_folds
from leanmargin._fit.task import Task
from leanmargin._model.scoring import Affine
from leanmargin._vectors.basis import AXES, principal_basis, with_targets
from leanmargin._vectors.bends import Bends
from leanmargin._vectors.input_map import Features, InputMap

SAMPLE_ROWS = 2**17
SAMPLE_VALUES = 2**26  # a quarter of a gigabyte in float32
ENOUGH_HELD_OUT = 1000  # rows outside the commonest class
FEW_ROWS, REPLICA_FEATURES = 1500, 160  # on more rows, wide replicas cost more than they tell
GROUP_ROWS = 5  # the rows of one group are alike, and tell no more than this many others
WIDE_COLUMNS = 200
"""Beyond this many, a step on widths or curves costs several on a projection, and rarely pays."""
MAX_CURVED_COLUMNS = 4096
AXES_FOR_A_CLASS = 10  # as many as served ten digits
SPACING_ROWS = 3000


@dataclass(frozen=True)
class Form:
    """The shape of a model, and the noise and the steps that it is trained with.

    Attributes:
        dimension: Of the projection; 0 for a width on each feature.
    """

    size: int
    dimension: int
    curves: bool
    noise: float
    steps: int

    def __str__(self) -> str:
        inputs = f"{self.dimension} dimensions" if self.dimension else "widths"
        return f"{self.size} vectors, {inputs}{', curves' * self.curves}, noise {self.noise:.2g}"


@dataclass(frozen=True)
class Wishes:
    """What the user has fixed. None leaves a choice to the fit.

    Attributes:
        projection: Its dimension, True for any, or False for none.
    """

    size: int | None = None
    owned: bool | None = None
    projection: bool | int | None = None
    curves: bool | None = None
    noise: float | None = None


class Arena:
    """A shuffled, bounded sample of a task, dealt into folds.

    Attributes:
        rows: The sample's positions in the task.
        costs: Each row's, about one on average.
        fold_costs: F x M: the same, but zero on the rows that each replica holds out.
        held: The rows that some replica holds out. `folds` says which.
        telling: About how many of them are independent and outside the commonest class.
    """

    def __init__(self, task: Task, seed: int) -> None:
        self.seed, rng = seed, np.random.default_rng(seed)
        most = min(SAMPLE_ROWS, max(4096, SAMPLE_VALUES // row_width(task.X)))
        strata = task.strata
        share = min(1, most / len(strata))
        chances = np.clip(RARE_ROWS / np.bincount(strata).clip(1), share, 1)[strata]
        self.rows = rng.permutation(np.flatnonzero(rng.random(len(strata)) < chances))
        self.task = replace(task, X=np.zeros((len(strata), 0))).subset(self.rows)
        self.X = _in_float32(task.X, self.rows)
        self.weights = self.task.weights / chances[self.rows]
        self.costs = self.task.costs / chances[self.rows]
        self.costs /= self.costs.mean()

        strata, groups = strata[self.rows], self.task.groups
        self.folds = assign_folds(strata, groups if np.ptp(groups) else self.rows, rng)[0]
        counts, n_groups = np.bincount(strata), len(np.unique(groups)) if np.ptp(groups) else np.inf
        self.has_groups = n_groups < len(strata) / 2
        telling = min(len(strata) - counts.max() or len(strata), GROUP_ROWS * n_groups)
        n_replicas = int(min(self.folds.max() + 1, np.ceil(FOLDS * ENOUGH_HELD_OUT / telling)))
        if len(strata) > FEW_ROWS and n_groups * GROUP_ROWS > telling:
            n_replicas = min(n_replicas, max(2, REPLICA_FEATURES // self.X.shape[1]))
        self.basis, self.is_flat = None, False
        n_axes = int(np.clip(AXES_FOR_A_CLASS * task.n_classes, AXES, 2 * AXES))
        if self.X.shape[1] > n_axes or sparse.issparse(self.X):
            self.basis, is_enough = principal_basis(self.X, rng, n_axes)
            self.is_flat = not is_enough and self.is_wide
        # A basis that has seen the targets can serve only one replica.
        n_replicas = 1 if self.is_flat else n_replicas
        self.fold_costs = self.costs * (self.folds != np.arange(n_replicas)[:, None])
        self.held = np.flatnonzero(self.folds < n_replicas)
        self.telling = telling * len(self.held) / len(strata)
        self._projected: dict[bool, Features] = {}

    @property
    def is_wide(self) -> bool:
        return bool(self.X.shape[1] > WIDE_COLUMNS)

    @cached_property
    def bends(self) -> Bends | None:
        if sparse.issparse(self.X) or self.X.shape[1] > MAX_CURVED_COLUMNS:
            return None
        return Bends.of(self.X)

    @cached_property
    def spacing(self) -> float:
        """Return the usual distance to a row's nearest neighbour, for each feature."""
        points = self.X[:SPACING_ROWS]
        if sparse.issparse(points):
            points = sparse.csr_matrix((points.data, points.indices, points.indptr), points.shape)
        count = max(1, min(200, points.shape[0] // 4))
        distances = pairwise_distances_argmin_min(points[:count], points[count:])[1]
        return float(np.median(distances) / self.X.shape[1] ** 0.5)

    def held_out(self, scores: Array) -> Array:
        """From F x P x held rows, take each row's scores by the replica that held it out."""
        return dense(scores[self.folds[self.held], :, np.arange(len(self.held))])

    def input_map(self, form: Form, costs: Array) -> InputMap:
        """Return a fresh map. All start from one seed, so that forms differ less by chance."""
        if form.dimension and not form.curves and self.basis is not None:
            features = self._reduced(self.basis, costs[0])
        else:
            X = self.X.toarray() if sparse.issparse(self.X) else self.X
            features = Features(X, self.bends if form.curves else None)
        dimension = min(form.dimension, features.X.shape[1])
        return InputMap(
            features, dimension, form.noise, len(costs), np.random.default_rng(self.seed)
        )

    def _reduced(self, basis: Affine, costs: Array) -> Features:
        sees_all = self.is_flat and bool(costs.all())
        if sees_all not in self._projected:
            if self.is_flat:
                basis = with_targets(basis, self.X, self.task.targets.T, costs)
            narrow = Affine(basis.weights.astype(np.float32), basis.intercept.astype(np.float32))
            self._projected[sees_all] = Features(narrow.apply(self.X), basis=basis)
        return self._projected[sees_all]


def _in_float32(X: Matrix, rows: Array) -> Matrix:
    if sparse.issparse(X):
        return X[rows].astype(np.float32)
    return stack_blocks(lambda block: X[rows[block]].astype(np.float32), len(rows), X.shape[1])
