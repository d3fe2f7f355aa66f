"""The space of prototypes in few bits, whose losses are those of the integer arithmetic.

An architecture fixes the columns, dimension and bits, and vectors fill the bytes that are left.
The search starts from one that usually does well, and changes one thing at a time.
"""

import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leanmargin._data.arrays import Array, Matrix
from leanmargin._fit.budget import SizeEstimator
from leanmargin._fit.clock import Clock
from leanmargin._fit.fitted import Fitted
from leanmargin._fit.search.context import Architecture, Context, dense_layers
from leanmargin._fit.search.driver import Move, Search, Trial
from leanmargin._fit.search.prototypes import OwnedSpace
from leanmargin._fit.search.quantised_columns import CandidateColumns, Units
from leanmargin._fit.search.quantised_sizes import Planner, Quantised
from leanmargin._fit.tuning import TUNING
from leanmargin._learner.learner import Learner
from leanmargin._learner.quantisation import (
    IntegerInputs,
    Quantiser,
    least_missed,
    rank_columns,
    with_biases,
)
from leanmargin._model.mixture import Mixture
from leanmargin._model.packed import QuantisedPrototypes
from leanmargin._model.predictor import Stage

SLACK = 24  # bytes that the smallest model may need for wide offsets, having no vector to spare
OVERPLANNED = 100  # the most bytes that a plan's caution leaves; the last run fills them
JUDGING_ROWS = 3000  # enough to see which vector is missed least
CHANGES = ("noise", "curves", "dimension", "size", "vector_bits", "weight_bits", "n_columns")


@dataclass(frozen=True)
class Places:
    """The stage from a task's features to where a chip puts them among the vectors."""

    stage: QuantisedPrototypes
    units: Units

    def apply(self, X: Matrix) -> Array:
        return self.stage.places(self.stage.inputs(self.units.values(X, self.stage.columns)))


class QuantisedSpace(OwnedSpace):
    """The model reads its columns in their own units, so that no scaler needs storing.

    Attributes:
        rankings: The columns, best first, for each fold if they differ and lastly for all rows.
        requests: For each architecture tried, the one asked for before it was filled with vectors.
    """

    def __init__(self, context: Context, clock: Clock) -> None:
        super().__init__(context, clock)
        config, budget = self.config, self.config.budget
        self.units = Units.of(context.training)
        self.unscaled = self.units.undone(context.training)
        # The model takes floats apart by their bits, but a detector would compute with them.
        precision = budget.small_precision if config.outlier_rate else budget.precision or "int8"
        self.size_estimator = self.sizes = SizeEstimator.around(self.unscaled, config, precision)
        self.least_gain, self.most_effort = self.tolerance, TUNING.quantised_trials
        self.columns = CandidateColumns(self.sample, self.units, bool(config.curves))
        self.rankings = np.arange(self.columns.count)[None]
        self.requests: dict[Architecture, Quantised] = {}
        self.planner = Planner(config, self.n_classes, self.columns.count, self._inputs, self.sizes)
        self.start = self._start()

    def leaves_room_for_floats(self) -> bool:
        """Say whether a model in float32, half the size of the first to try, would fit."""
        first, budget = self.planner.filled(self.planner.first(self.start)), self.config.budget
        if first is None:
            return False
        numbers = (first.size + first.n_columns) * first.dimension + 2 * self.context.n_features
        return bool(budget.limits[0] >= 2 * numbers + budget.spent[0] + 400)

    def starts(self) -> list[Architecture]:
        self._rank_columns()
        smallest = self.planner.smallest(self.start)
        flash, ram = self.sizes.taken(self.planner.stand_in(smallest))
        self.sizes.require(flash + SLACK, ram)
        return self._filled([self.planner.first(self.start), smallest])[:1]

    def moves(self) -> list[Move]:
        config, [first] = self.config, list(self.requests)[:1]
        is_named = None not in (config.projection, config.curves, config.noise)
        moves = []
        if not is_named or (first.size, first.n_columns) != (
            config.most_vectors,
            self.columns.count,
        ):
            if first.n_columns >= TUNING.many_columns:
                moves.append(Move(partial(self._next_value, "n_columns")))
            moves.append(Move(self._rivals, repeats=False))
            moves += [Move(partial(self._next_value, name)) for name in 2 * CHANGES]
        return [*moves, Move(self._smallest_if_none_fits)]

    def train(self, architecture: Architecture, search: Search) -> Trial:
        assert isinstance(architecture, Quantised)
        sample, deadline = self.sample, self.trial_deadline
        runs = [(sample.fold_costs, -1)]
        if len(self.rankings) > 1 and architecture.n_columns < self.columns.count:
            runs = [(costs[None], fold) for fold, costs in enumerate(sample.fold_costs)]
        models = [model for run in runs for model in self._trained(architecture, deadline, *run)]
        stages = [self._with_biases(architecture, *model) for model in models]
        scores = np.zeros((len(sample.held), self.n_classes))
        for fold, stage in enumerate(stages):
            own = sample.folds.held_by[sample.held] == fold
            values = self.units.values(sample.X[sample.held[own]], stage.columns)
            leads = stage.leads(stage.inputs(values)) * stage.unit
            scores[own, -leads.shape[1] :] = leads  # of two classes, the first scores zero
        effort = max(1, architecture.size / TUNING.vectors_in_a_trial, len(runs) / 3)
        loss = self.context.loss(scores)
        return Trial(architecture, scores, loss, stages=(stages[0],), effort=effort)

    def refit(self, trial: Trial | None, search: Search) -> Fitted:
        assert trial is not None
        architecture, [stage] = trial.architecture, trial.stages
        assert isinstance(architecture, Quantised)
        assert isinstance(stage, QuantisedPrototypes)
        spare = self.sizes.spare(stage)
        if spare < OVERPLANNED and architecture.size > self.n_classes:
            size = len(stage.owners) + 8 * spare // architecture.vector_bits_in_all
            architecture = replace(architecture, size=min(size, self.config.most_vectors or size))
        length = TUNING.last_run
        if self.n_classes > TUNING.few_classes and not self.sample.has_groups:
            length *= 2

        self.clock.report(0.7, f"training {architecture} on all rows")
        mixture, deadline = stage.unpacked()[1], self.clock.deadline(TUNING.training_share)
        if self.clock.until(TUNING.training_share) > trial.seconds:
            longer = replace(architecture, steps=length * architecture.steps)
            [model] = self._trained(longer, deadline, self.sample.costs[None])
            if self.sizes.spare(self._with_biases(architecture, *model)) >= 0:
                stage, mixture = model
        fitted = self.solved([Places(stage, self.units)], mixture, trial, search)
        return replace(
            fitted,
            noise=architecture.noise,
            size_estimator=self.sizes,
            quantised=partial(self._chip_stages, architecture, stage),
        )

    def _chip_stages(
        self, architecture: Quantised, stage: QuantisedPrototypes, calibrated: tuple[Stage, ...]
    ) -> tuple[Stage, ...]:
        assert isinstance(calibrated[-1], Mixture)
        return (*self.unscaled.stages, self._with_biases(architecture, stage, calibrated[-1]))

    def _start(self) -> Quantised:
        config, columns, n_classes = self.config, self.columns, self.n_classes
        noise = min(0.7, 0.025 * columns.count**0.5 * max(1, 4000 / self.n_rows) ** 0.3)
        curves = not columns.share_a_unit if config.curves is None else config.curves
        size = max(n_classes, min(self.n_rows // 12, max(120, 40 * n_classes)))
        is_few = n_classes <= TUNING.few_classes
        return Quantised(
            config.most_vectors or size,
            curves=bool(curves and columns.skewed.any()),
            noise=noise if config.noise is None else config.noise,
            steps=self.steps,
            n_columns=columns.count,
            vector_bits=4 if is_few else 3,
            bias_bits=5 if is_few else 4,
            is_sum=is_few,
        )

    def _rank_columns(self) -> None:
        costs = self.sample.costs[None]
        if self.n_rows < TUNING.rows_for_a_column * self.columns.count:
            costs = np.vstack([self.sample.fold_costs, costs])
        size = min(self.start.size, max(16, 3 * self.n_classes))
        dimension = min(self.columns.count, 2 + 2 * self.n_classes, 16)
        learner = self._started(replace(self.start, size=size, dimension=dimension), costs)
        deadline = time.monotonic() + TUNING.preparing_share * max(0, self.clock.until(1))
        self.rankings = rank_columns(learner, 2 * self.steps, self.config.rng(), deadline)
        if self.config.curves:  # so that even one column has a curve
            for ranking in self.rankings:
                first = self.columns.skewed[ranking].argmax()
                ranking[: first + 1] = np.roll(ranking[: first + 1], 1)

    def _filled(self, requests: list[Quantised]) -> list[Architecture]:
        """Return those that fit, each with as many of its vectors as there is room for."""
        found: list[Architecture] = []
        for request in requests:
            if filled := self.planner.filled(request):
                self.requests.setdefault(filled, request)
                found.append(filled)
        return found

    def _next_value(self, name: str, search: Search) -> list[Architecture]:
        neighbours = self.planner.neighbours(self.requests[search.current.architecture], name)
        if name == "curves" and not self.columns.skewed.any():
            return []
        return [other for other in self._filled(neighbours) if other not in search.trials][:1]

    def _rivals(self, search: Search) -> list[Architecture]:
        """A linear model can be better, and with few classes so can a width on each column."""
        config, current = self.config, self.requests[search.current.architecture]
        if config.projection is False or config.forced_dimension:
            return []
        if self.n_classes > TUNING.few_classes:
            return self._filled(self.planner.traded_for_columns(search.current.architecture))
        dimension = min(self.n_classes - 1, current.dimension)
        linear = replace(current, size=self.n_classes, dimension=dimension, bias_bits=8)
        rivals = [self.planner.widest(linear, linear.size)]
        if config.projection is None:
            rivals.append(replace(current, dimension=0, weight_bits=6))
        return self._filled(rivals)

    def _smallest_if_none_fits(self, search: Search) -> list[Architecture]:
        if search.ranked():
            return []
        search.trials.clear()  # the first trial is always run, however little time is left
        return self._filled([self.planner.smallest(self.start)])

    def _trained(
        self, architecture: Quantised, deadline: float, costs: Array, fold: int = -1
    ) -> list[tuple[QuantisedPrototypes, Mixture]]:
        """Train without rounding and then with it. Return each fold's model, as it is frozen."""
        rng, rate, share = self.config.rng(), TUNING.quantised_rate, TUNING.unrounded_share
        learner = self._started(architecture, costs, fold)
        learner = learner.trained(max(40, int(share * architecture.steps)), rng, rate, deadline)
        quantiser = Quantiser.of(learner, architecture.weight_bits, architecture.vector_bits)
        steps = int((1 - share) * architecture.steps)
        learner = quantiser.applied(learner).trained(steps, rng, rate, deadline)
        inputs = self._inputs(architecture, fold)
        return [quantiser.frozen(learner, own, inputs) for own in range(len(costs))]

    def _with_biases(
        self, architecture: Quantised, stage: QuantisedPrototypes, mixture: Mixture
    ) -> QuantisedPrototypes:
        """Round the weights. If offsets came out wider than planned, idle vectors make room."""
        stage = with_biases(stage, mixture, architecture.bias_bits, architecture.is_sum)
        stage = replace(stage, takes_missing=self.config.windows is None)
        sample, some = self.sample, slice(JUDGING_ROWS)
        while len(stage.owners) > stage.n_classes and self.sizes.spare(stage) < 0:
            rows = Places(stage, self.units).apply(sample.X[some]), sample.task.labels[some]
            idlest = least_missed(stage.unpacked()[1], *rows, sample.costs[some])
            kept = np.arange(len(stage.owners)) != idlest
            vectors, biases, owners = stage.vectors[kept], stage.biases[kept], stage.owners[kept]
            stage = replace(stage, vectors=vectors, biases=biases, owners=owners)
        return stage

    def _started(self, architecture: Quantised, costs: Array, fold: int = -1) -> Learner:
        X = self.columns.centred(architecture.curves).take(self._kept(architecture, fold), axis=1)
        return self.learner(architecture, X, dense_layers(architecture, X.shape[1]), costs)

    def _inputs(self, architecture: Quantised, fold: int = -1) -> IntegerInputs:
        return self.columns.inputs[architecture.curves].take(self._kept(architecture, fold))

    def _kept(self, architecture: Quantised, fold: int) -> Array:
        return np.sort(self.rankings[fold, : architecture.n_columns])
