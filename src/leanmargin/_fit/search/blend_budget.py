"""The automatic regressor's space within a budget, in 8 bits.

A model is trained whole, loses the knots and features that do least until it fits, and is then
trained again on those that are left. Fewer centres and dimensions leave room for more of them.
"""

from bisect import bisect_left
from dataclasses import replace

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._device.prerounding import round_projected
from leanmargin._fit.blend_stages import Front
from leanmargin._fit.budget import SizeEstimator
from leanmargin._fit.fitted import Fitted
from leanmargin._fit.search.blend import BlendSpace
from leanmargin._fit.search.context import Architecture
from leanmargin._fit.search.driver import Move, Search, Trial
from leanmargin._fit.tuning import TUNING
from leanmargin._learner.coordinates import Coordinates
from leanmargin._learner.ramps import Ramps
from leanmargin._model.curved_projection import CurvedProjection
from leanmargin._model.predictor import Stage
from leanmargin._model.softmax_centres import SoftmaxCentres

PRICES = np.geomspace(1e-9, 100, 256)  # of a knot, as a share of the target's variance


class BudgetedBlendSpace(BlendSpace):
    """It starts from the trial that won without a budget."""

    is_stateless = False

    def __init__(self, usual: Search, sizes: SizeEstimator) -> None:
        super().__init__(usual.space.context, replace(usual.space.clock, share=1.0))
        self.usual, self.sizes, self.size_estimator = usual, sizes, sizes
        self.kept: dict[Architecture, Ramps] = {}

    def has_room(self) -> bool:
        """Whether the kernels' code leaves enough for them to beat a linear or radial model."""
        line = np.array([-1.0, 1.0])
        front = CurvedProjection(
            np.zeros((1 + len(self.targets), self.context.n_features)),
            np.zeros(1 + len(self.targets)),
            np.zeros(1, np.intp),
            (line,),
            (np.outer(line, np.ones(1 + len(self.targets))),),
        )
        head = SoftmaxCentres(line[:, None], np.zeros(2), np.tile(line, (len(self.targets), 1)))
        return self.sizes.spare(front, head, bits=self._bits) >= TUNING.least_blend_bytes

    def starts(self) -> list[Architecture]:
        best = self.usual.best.architecture
        if self.config.most_vectors or best.size <= TUNING.first_blend[0]:
            return [best]
        return [self.resized(best, TUNING.first_blend[0])]

    def moves(self) -> list[Move]:
        return [Move(self._smaller), Move(self._larger)]

    def rank(self, trial: Trial) -> float:
        return float(np.log(trial.loss))

    def train(self, architecture: Architecture, search: Search) -> Trial:
        whole = self.usual.trials.get(architecture) or super().train(architecture, search)
        assert whole.learner is not None
        ramps = self.context.ramps(architecture.curves)
        front, head = self.frozen(ramps, whole.learner)
        assert isinstance(front, CurvedProjection)
        front = self.pruned(front, head, TUNING.knot_price * self.error(whole))
        if not front.weights.any() and not len(front.columns):
            return replace(whole, loss=np.inf)
        self.kept[architecture] = kept = ramps.pruned_like(self.sample.X, front)
        learner = self.learner(architecture, kept, self.sample.fold_costs, whole.learner.parameters)
        learner = learner.trained(architecture.steps, self.config.rng(), 1.0, self.trial_deadline)
        return self.scored(architecture, learner)

    def refit(self, trial: Trial | None, search: Search) -> Fitted:
        def quantised(stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
            if self._bits is None:
                return stages
            return (*stages[:-2], *round_projected(self.sizes.holding(*stages[-2:])).stages[-2:])

        return replace(super().refit(trial, search), size_estimator=self.sizes, quantised=quantised)

    def coordinates(self, architecture: Architecture, costs: Array) -> Coordinates:
        return self.kept.get(architecture) or super().coordinates(architecture, costs)

    def pruned(
        self, front: CurvedProjection, head: SoftmaxCentres, price: float
    ) -> CurvedProjection:
        """Raise the price until the model fits, or nothing is left."""
        pruning, prices = self.pruning(front, head), PRICES[price <= PRICES]
        index = bisect_left(prices, True, key=lambda price: self._fits(pruning.at(price), head))
        return pruning.at(prices[min(index, len(prices) - 1)])

    def _fits(self, front: Front, head: SoftmaxCentres) -> bool:
        return self.sizes.spare(front, head, bits=self._bits) >= 0

    @property
    def _bits(self) -> int | None:
        return None if self.sizes.rest.deployment.precision == "float32" else 8

    def _smaller(self, search: Search) -> list[Architecture]:
        """While nothing fits, go on from the latest. Fewer dimensions make every knot cheaper."""
        last = search.best if search.ranked() else [*search.trials.values()][-1]
        best, found = last.architecture, []
        if best.dimension > 1 and not self.config.forced_dimension:
            found.append(replace(best, dimension=round(best.dimension / 1.6)))
        if best.size > 2 and not self.config.most_vectors:
            found.append(replace(best, size=max(2, best.size // 2)))
        return found

    def _larger(self, search: Search) -> list[Architecture]:
        best, usual = search.best.architecture, self.usual.best.architecture
        return [replace(best, size=2 * best.size)] if 2 * best.size <= usual.size else []
