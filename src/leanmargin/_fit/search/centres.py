"""Learners of shared centres: building one for an architecture, growing it, and freezing it."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from leanmargin._data.arrays import Array, Matrix
from leanmargin._fit.programs.signed import Centres
from leanmargin._fit.regression import RegressionTask
from leanmargin._fit.search.context import Architecture, Context
from leanmargin._fit.tuning import TUNING
from leanmargin._learner.centres import PRIOR_ROWS, RadialCentres, RowCentres
from leanmargin._learner.coordinates import Coordinates, KernelUnits, Span
from leanmargin._learner.growth import grown
from leanmargin._learner.layers import TOTAL_VARIANCE, GaussianNoise
from leanmargin._learner.learner import Learner
from leanmargin._learner.losses import RelativeHuber, SmoothHinge
from leanmargin._learner.network import Examples, HeadLayer, Layer, Loss, Network, Parameters
from leanmargin._model.kernels import Gaussian
from leanmargin._model.predictor import Stage
from leanmargin._model.scoring import KernelSum


class CentreLearners:
    """The RBF kernel's vectors move. Those of any other kernel stay at training rows.

    Attributes:
        is_hurried: Whether trials are brief. An automatic classifier has other families to try,
            and its loss tells sizes apart long before the vectors have settled.
    """

    def __init__(self, context: Context) -> None:
        self.context, self.config = context, context.config
        self.is_hurried = self.config.is_automatic and not self.config.is_regression

    def most(self, size: int, in_folds: bool = True) -> int:
        """Return the size, or as many as there are rows for the vectors to start at."""
        sample = self.context.sample
        return min(
            size, int(sample.folds.trains.sum(axis=1).min()) if in_folds else len(sample.rows)
        )

    def steps(self, size: int) -> int:
        """Return the length of a last run."""
        n_rows = len(self.context.sample.rows)
        least = TUNING.least_regression_steps if self.config.is_regression else TUNING.least_steps
        steps = np.clip(n_rows / 4, least, 1000) * max(1, size / 32) ** 0.25
        return int(steps * max(1, n_rows / PRIOR_ROWS))

    def learner(
        self, architecture: Architecture, costs: Array, parameters: Parameters | None = None
    ) -> Learner:
        """Return a learner with no vectors yet or, given parameters, one that resumes them."""
        coordinates, layers = self._front(architecture, costs)
        if architecture.n_parts:
            # Widths would only repeat the map's work, until a frozen map has left them some.
            width_rate = 0.0 if parameters is None else self._width_rate
            head: HeadLayer = RadialCentres(self._alpha, 1 / TOTAL_VARIANCE, width_rate)
        elif isinstance(kernel := self.context.training.kernel, Gaussian):
            head = RadialCentres(self._alpha, 1.0, self._width_rate, isinstance(coordinates, Span))
        else:
            assert kernel is not None
            head = RowCentres(self._alpha, kernel, self._exact_rows())
        batch_rows = TUNING.trial_batch_rows if self.is_hurried and len(costs) > 1 else None
        network = Network(layers, head, self._loss, batch_rows=batch_rows)
        examples = Examples(coordinates.X, self._targets, costs.astype(np.float32))
        if parameters is None:
            return Learner.started(network, examples)
        return Learner(network, parameters, examples)

    def behind(self, mapped: Learner) -> Learner:
        """Return a learner with no vectors yet, behind each fold's own input map."""
        frozen = mapped.with_frozen_layers()
        head = RadialCentres(self._alpha, 1 / TOTAL_VARIANCE, self._width_rate)
        fresh = Learner.started(replace(frozen.network, head=head), frozen.examples)
        return replace(fresh, parameters=mapped.parameters | fresh.parameters)

    def grown(self, learner: Learner, size: int, n_steps: int, deadline: float) -> Learner:
        """Add vectors up to this size, and train."""
        rng = np.random.default_rng([self.config.seed, size])
        if size > learner.parameters["vectors"].shape[1]:
            learner = grown(learner, size, rng)

        def report(parameters: Parameters, done: float) -> Parameters:
            self.config.settings.progress(f"moving {size} vectors, {done:.0%} done")
            return parameters

        return learner.trained(n_steps, rng, deadline=deadline, after_step=report)

    def frozen(self, architecture: Architecture, learner: Learner) -> tuple[list[Stage], Centres]:
        """Return the stages of the input map, and the vectors behind them."""
        coordinates, rows = (
            self._front(architecture, learner.examples.costs)[0],
            self.context.sample.rows,
        )
        *front, estimate = coordinates.undone(learner.stages())
        assert isinstance(estimate, KernelSum)
        support = None
        if isinstance(learner.network.head, RowCentres):
            support = rows[learner.parameters["vectors"][0, :, 0]]
        return front, Centres(estimate, rows, support)

    def _front(self, architecture: Architecture, costs: Array) -> tuple[Coordinates, list[Layer]]:
        if architecture.n_parts:
            return self.context.front(architecture, costs, TUNING.map_anchoring, TUNING.map_rate)
        if not isinstance(self.context.training.kernel, Gaussian):
            return Coordinates(np.arange(costs.shape[1])[:, None]), []
        if not architecture.noise:
            return self._span or self._units, []
        units = self._units
        if sparse.issparse(units.X):
            raise ValueError("Noise would make so wide a sparse X dense. Add projection=True.")
        return units, [GaussianNoise(architecture.noise * units.stretch, units.X.shape[1])]

    def _exact_rows(self) -> Matrix:
        return self.context.training.task.X[self.context.sample.rows]

    @cached_property
    def _units(self) -> KernelUnits:
        kernel = self.context.training.kernel
        assert kernel is not None
        return KernelUnits.of(self._exact_rows(), float(kernel.gamma[0]))

    @cached_property
    def _span(self) -> Span | None:
        return Span.of(self._units)

    @property
    def _alpha(self) -> float:
        return float(self.context.training.task.alpha / self.context.sample.cost_unit)

    @property
    def _width_rate(self) -> float:
        """Beside many rows, a quick width shuts before the vectors have found its feature's use."""
        if self.config.gamma != "learn":
            return 0.0
        return float(min(1.0, PRIOR_ROWS / len(self.context.sample.rows)) ** 2.5)

    @cached_property
    def _targets(self) -> Array:
        targets = self.context.sample.task.targets
        return targets.clip(-TUNING.farthest_target, TUNING.farthest_target).astype(np.float32)

    @property
    def _loss(self) -> Loss:
        task = self.context.training.task
        if isinstance(task, RegressionTask):
            return RelativeHuber()
        return SmoothHinge(task.emphasis.astype(np.float32) if np.any(task.emphasis != 1) else None)
