"""An architecture, and what all the trials of a fit share: the sample, the loss and the inputs."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from leanmargin._data.arrays import Array
from leanmargin._fit.config import Config
from leanmargin._fit.sample import Sample
from leanmargin._fit.search.losses import HeldOutLoss, held_out_loss
from leanmargin._fit.training_set import TrainingSet
from leanmargin._fit.tuning import TUNING
from leanmargin._learner.coordinates import Coordinates, PrincipalAxes, Rotation, with_targets
from leanmargin._learner.curves import PiecewiseLinear
from leanmargin._learner.layers import GaussianNoise, Projection, Widths
from leanmargin._learner.network import Layer
from leanmargin._learner.ramps import LINE_SCALE, Ramps, two_valued
from leanmargin._learner.sparse_projection import SparseProjection
from leanmargin._model.kernels import column_moments


@dataclass(frozen=True)
class Architecture:
    """The shape of a model, and the noise and the steps that it is trained with.

    Attributes:
        size: The number of vectors; 0 for a linear model.
        dimension: Of the projection; 0 for a width on each feature.
        n_columns: If not 0, only the best so many features are read.
        decay: The weight of a sparse projection's penalty.
    """

    size: int
    dimension: int = 0
    curves: bool = False
    noise: float = 0.0
    steps: int = 0
    n_columns: int = 0
    decay: float = 0.0

    @property
    def n_parts(self) -> int:
        return int(self.curves) + int(self.dimension > 0)

    def __str__(self) -> str:
        parts = [f"{self.size} vectors"]
        if self.n_columns:
            parts.append(f"{self.n_columns} features")
        if self.dimension:
            parts.append(f"{self.dimension} dimensions")
        if self.curves:
            parts.append("curves")
        if self.noise:
            parts.append(f"noise {self.noise:.2g}")
        if self.decay:
            parts.append(f"decay {self.decay:.2g}")
        return ", ".join(parts)


def dense_layers(
    architecture: Architecture, n_features: int, anchoring: float = 0.0, rate_factor: float = 1.0
) -> list[Layer]:
    """Return the layers that follow any curves: noise, then widths or a projection."""
    layers: list[Layer] = []
    if architecture.noise:
        layers.append(GaussianNoise(architecture.noise, n_features))
    if architecture.dimension:
        dimension = min(architecture.dimension, n_features)
        return [*layers, Projection(dimension, anchoring=anchoring, rate_factor=rate_factor)]
    return [*layers, Widths(anchoring=anchoring, rate_factor=rate_factor)]


def sparse_layers(
    architecture: Architecture, coordinates: Coordinates, first_deviation: float
) -> list[Layer]:
    """Return any noise, and a projection under a group lasso."""
    dimension, decay = architecture.dimension, architecture.decay
    projection = SparseProjection(dimension, coordinates.widths, decay, first_deviation)
    if not architecture.noise:
        return [projection]
    return [GaussianNoise(LINE_SCALE * architecture.noise, coordinates.X.shape[1]), projection]


class Context:
    """Everything here is worked out once, and only if a trial needs it."""

    def __init__(self, training: TrainingSet, config: Config, sample: Sample | None = None) -> None:
        """`sample` is of the same rows. It gives its folds, and the training set the costs."""
        self.training, self.config, self._given_sample = training, config, sample
        self.n_rows, self.n_features = training.task.X.shape
        self.is_wide = self.n_features > TUNING.wide_columns
        self.label_noise_floor = TUNING.label_noise_floor if config.scheme == "auto" else 1e-6
        self._largest_order = TUNING.quick_order * (config.max_time or np.inf) ** (1 / 3)
        most = TUNING.most_ramps if config.curves else min(TUNING.most_ramps, self._largest_order)
        self.is_rotated = sparse.issparse(training.task.X) or self.n_features > most
        self._rotations: dict[bool, Rotation] = {}
        self._ramps: dict[bool, Ramps] = {}

    @cached_property
    def sample(self) -> Sample:
        if self._given_sample is None:
            return Sample.of(self.training.task, self.config)
        return replace(self._given_sample, source=self.training.task)

    @cached_property
    def loss(self) -> HeldOutLoss:
        return held_out_loss(self.sample, self.label_noise_floor)

    @cached_property
    def curves(self) -> PiecewiseLinear | None:
        if sparse.issparse(self.sample.X) or self.n_features > TUNING.most_curved_columns:
            return None
        return PiecewiseLinear.of(self.sample.X)

    @cached_property
    def is_flat(self) -> bool:
        """Whether the variance is spread so thinly, as in text, that the targets must add axes."""
        if not self.is_wide:
            return False
        seen = self._axes.X
        total = column_moments(seen, np.ones(seen.shape[0]))[1].sum()
        return bool(self._axes.variances[: self._n_axes].sum() < TUNING.enough_variance * total)

    @property
    def axes_see_targets(self) -> bool:
        return self.is_rotated and self.is_flat

    def ramp_choices(self) -> list[bool]:
        """Return whether a sparse projection may have curves, may do without, or both."""
        if self.config.curves and not self._n_ramps:
            raise ValueError(
                f"Curves need a dense X of at most {TUNING.most_ramps // TUNING.ramp_range[0]:,} "
                'features, one of which has over two values. Leave curves at "auto".'
            )
        if self.config.curves is not None:
            return [self.config.curves]
        return (
            [True, False] if self._n_ramps and self.n_measured <= TUNING.wide_columns else [False]
        )

    def ramps(self, has_curves: bool) -> Ramps:
        if has_curves not in self._ramps:
            straight = 0 if self.n_measured <= TUNING.wide_columns else None
            n_ramps = self._n_ramps if has_curves else straight
            self._ramps[has_curves] = Ramps.of(self.sample.X, n_ramps)
        return self._ramps[has_curves]

    @cached_property
    def n_measured(self) -> int:
        """How many of the dense features have over two values."""
        return int((~two_valued(self.sample.X)).sum())

    @cached_property
    def _n_ramps(self) -> int:
        """For each feature: as many as memory and time allow, or 0 if those are too few."""
        if self.is_rotated or not self.n_measured:
            return 0
        most = min(TUNING.most_ramps, TUNING.automatic_sample_values // len(self.sample.rows))
        count = min(
            TUNING.ramp_range[1] if self.config.is_regression else TUNING.class_ramps,
            most // self.n_measured,
        )
        return count if count >= TUNING.ramp_range[0] else 0

    def input_maps(self, start: Architecture, usual_dimension: int) -> list[Architecture]:
        """Return the start with and without a projection and curves, as far as each is allowed."""
        config = self.config
        dimension = min(self.n_features, config.forced_dimension or usual_dimension)
        if config.projection is not None:
            dimensions = [dimension if config.projection else 0]
        elif self.n_features == 1:
            dimensions = [0]
        else:
            dimensions = [dimension] if self.is_wide else [0, dimension]

        if config.curves and self.curves is None:
            raise ValueError(
                f"Curves need a dense X of at most {TUNING.most_curved_columns:,} features, one of "
                f'which has over two values. Leave curves at "auto".'
            )
        if config.curves is not None:
            curves = [config.curves]
        else:
            curves = [False] if self.is_wide or self.curves is None else [False, True]
        return [replace(start, dimension=d, curves=c) for c in curves for d in dimensions]

    def front(
        self, architecture: Architecture, costs: Array, anchoring: float = 0.0, rate: float = 1.0
    ) -> tuple[Coordinates, list[Layer]]:
        """Return the rows as this architecture reads them, and its layers before the head."""
        if architecture.decay:
            ramps = self.ramps(architecture.curves)
            return ramps, sparse_layers(architecture, ramps, TUNING.prototype_deviation)
        layers: list[Layer] = []
        X = self.sample.X
        if architecture.curves:
            assert self.curves is not None
            coordinates, layers = self._positions, [replace(self.curves, rate_factor=rate)]
        elif architecture.dimension and (self.n_features > self._n_axes or sparse.issparse(X)):
            coordinates = self.rotation(costs[0])
        else:
            coordinates = Coordinates(X.toarray() if sparse.issparse(X) else X)
        return coordinates, layers + dense_layers(
            architecture, coordinates.X.shape[1], anchoring, rate
        )

    @cached_property
    def _positions(self) -> Coordinates:
        assert self.curves is not None
        return Coordinates(self.curves.positions(self.sample.X))

    @cached_property
    def _axes(self) -> PrincipalAxes:
        if self.n_features > self._largest_order:
            return PrincipalAxes.of(self.sample.X[: int(self._largest_order)])
        return PrincipalAxes.of(self.sample.X)

    @property
    def _n_axes(self) -> int:
        wanted = TUNING.axes_for_a_class * self.training.task.n_classes
        count = int(np.clip(wanted, TUNING.least_axes, 2 * TUNING.least_axes))
        if self.n_rows <= TUNING.spanned_rows:
            count = max(count, min(self.n_rows, self.n_features - 1))
        return max(count, self.config.forced_dimension or 0)

    def rotation(self, costs: Array) -> Coordinates:
        sees_all_rows, X = self.is_flat and bool(costs.all()), self.sample.X
        if sees_all_rows not in self._rotations:
            basis = self._axes.basis(self._n_axes)
            if self.is_flat:
                basis = with_targets(basis, X, self.sample.task.targets.T, costs)
            self._rotations[sees_all_rows] = Rotation.of(X, basis)
        return self._rotations[sees_all_rows]
