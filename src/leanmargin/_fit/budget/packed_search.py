"""The packed model that does best on held-out rows within a budget.

A shape fixes the columns, dimension and bits, and vectors fill the bytes that are left. The search
starts from shapes that usually do well, and changes one thing at a time while short runs gain.
"""

import time
from dataclasses import replace

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._fit.budget.columns import Columns
from leanmargin._fit.budget.limits import Frame
from leanmargin._fit.budget.shapes import MANY_COLUMNS, Planner, Shape, neighbours
from leanmargin._fit.clock import Clock
from leanmargin._fit.form_search import Trial
from leanmargin._fit.forms import Arena, Form, Wishes
from leanmargin._fit.owned_search import TRAINING_SHARE, OwnedSearch
from leanmargin._model.mixture import Mixture
from leanmargin._model.packed import Packed
from leanmargin._vectors.few_bits import Grid, WholeInputs, least_missed, rank_columns, weighted
from leanmargin._vectors.input_map import Features, InputMap
from leanmargin._vectors.owned import OwnedLearner

LAST_STEPS = 7
"""Times a trial's. Many classes gain from twice that, unless it learns their groups by heart."""
UNROUNDED_SHARE = 0.15  # of a run's steps; rounding only from 30% on cost half a point on letter
PACE = 1.8  # on the learner's rates: a value must move half a step to move at all
EFFORT = 9  # trials in all, of which one with many vectors counts as several
VECTORS_IN_A_TRIAL = 200
OVERPLANNED = 100  # the most bytes that a plan's caution leaves; the last run fills them
JUDGING_ROWS = 3000  # enough to see which vector is missed least
ROWS_FOR_A_COLUMN = 20
FEW_CLASSES = 4  # classes overlap more when they are few, and then the nearest vector is not enough
CHANGES = ("noise", "curves", "dimension", "size", "vector_bits", "weight_bits", "n_columns")
BYTES_TO_FILL = 32  # for each column; with fewer to spare, only gaps in training earn a fill value


class PackedSearch(OwnedSearch):
    """Its forms are `Shape`s, and their losses those of the integer arithmetic."""

    def __init__(
        self,
        arena: Arena,
        wishes: Wishes,
        clock: Clock,
        doubt: float,
        columns: Columns,
        frame: Frame,
    ) -> None:
        super().__init__(arena, wishes, clock, doubt)
        self.columns, self.spare = columns, frame.spare
        self.rankings = np.arange(columns.count)[None]
        self.planner = Planner(self.n_classes, columns.count, self._inputs, frame.spare)
        self.stages: dict[Form, Packed] = {}
        self.effort = 0.0
        n_rows, is_few = len(arena.rows), self.n_classes <= FEW_CLASSES
        noise = min(0.7, 0.025 * columns.count**0.5 * max(1, 4000 / n_rows) ** 0.3)
        curves = not columns.share_a_unit if wishes.curves is None else wishes.curves
        self.start = Shape(
            wishes.size or max(self.n_classes, min(n_rows // 12, max(120, 40 * self.n_classes))),
            dimension=0,
            curves=bool(curves and columns.skewed.any()),
            noise=noise if wishes.noise is None else wishes.noise,
            steps=self.steps,
            n_columns=columns.count,
            vector_bits=3 + is_few,
            bias_bits=4 + is_few,
            is_sum=is_few,
        )
        spare = frame.spare(self.planner.stand_in(self.planner.smallest(self.start)))
        if frame.budget.has_gaps or spare >= BYTES_TO_FILL * (columns.count + 16):
            self.planner = replace(self.planner, takes_missing=True)

    def rank(self, trial: Trial[OwnedLearner]) -> float:
        return float(np.log(trial.loss))

    def rank_columns(self) -> None:
        """Among few rows some columns look good by chance, so each fold then ranks its own."""
        costs = self.arena.costs[None]
        if len(self.arena.rows) < ROWS_FOR_A_COLUMN * self.columns.count:
            costs = np.vstack([self.arena.fold_costs, costs])
        size = min(self.start.size, max(16, 3 * self.n_classes))
        dimension = min(self.columns.count, 2 + 2 * self.n_classes, 16)
        shape = replace(self.start, size=size, dimension=dimension)
        steps = 2 * self.start.steps if self.clock.until(0.1) > 0 else 0
        self.rankings = rank_columns(self._started(shape, costs), max(20, int(steps)))

    def choose(self) -> Trial[OwnedLearner]:
        first = self._first()
        if self._is_given(first) and self._rank(first) < np.inf:
            return self.best
        if first.n_columns >= MANY_COLUMNS:
            first = self._climbed(first, "n_columns")
        shape = min([first, *self._rivals(first)], key=self._rank)
        for name in CHANGES * 2:
            if self._may_change(shape, name):
                shape = self._climbed(shape, name)
        if not self.stages:
            self.trials, self.effort = {}, 0
            self._rank(self.planner.smallest(self.start))
        return self.best

    def run(self, form: Form) -> Trial[OwnedLearner]:
        assert isinstance(form, Shape)
        arena, started = self.arena, time.monotonic()
        runs = [(arena.fold_costs, -1)]
        if len(self.rankings) > 1 and form.n_columns < self.columns.count:
            runs = [(costs[None], fold) for fold, costs in enumerate(arena.fold_costs)]
        self.effort += max(1, form.size / VECTORS_IN_A_TRIAL, len(runs) / 3)
        rounded = [self._rounded(form, form.steps, *run) for run in runs]
        stages = [self.fitted(form, *model) for _, models in rounded for model in models]
        scores = np.zeros((len(arena.held), self.n_classes))
        for fold, stage in enumerate(stages):
            own = arena.folds[arena.held] == fold
            values = self.columns.units.values(arena.X[arena.held[own]], stage.columns)
            scores[own, self.n_classes == 2 :] = stage.leads(stage.inputs(values)) * stage.unit
        if fits := self.spare(stages[0]) >= 0:
            self.stages[form] = stages[0]
        loss = self.loss(scores) if fits else np.inf
        return Trial(form, rounded[0][0], scores, loss, time.monotonic() - started)

    def trained(self, chosen: Trial[OwnedLearner]) -> tuple[Packed, Mixture]:
        """Train the chosen shape on every row of the sample, for as long as there is time."""
        assert isinstance(chosen.form, Shape)
        shape, short = chosen.form, self.stages[chosen.form]
        if (spare := self.spare(short)) < OVERPLANNED and shape.size > self.n_classes:
            size = len(short.owners) + 8 * spare // shape.vector_cost
            shape = replace(shape, size=min(size, self.wishes.size or size))
        is_patient = self.n_classes > FEW_CLASSES and not self.arena.has_groups
        most = LAST_STEPS * (1 + is_patient)
        times = min(most, self.clock.until(TRAINING_SHARE) / chosen.seconds)
        self.clock.report(0.7, f"training {shape} on all rows")
        if times > 1:
            costs = self.arena.costs[None]
            _, [(stage, mixture)] = self._rounded(shape, int(times * shape.steps), costs)
            if self.spare(self.fitted(shape, stage, mixture)) >= 0:
                return stage, mixture
        return short, short.unpacked()[1]

    def fitted(self, shape: Shape, stage: Packed, mixture: Mixture) -> Packed:
        """Round the weights. If offsets came out wider than planned, idle vectors make room."""
        stage = weighted(stage, mixture, shape.bias_bits, shape.is_sum)
        stage, some = replace(stage, takes_missing=self.planner.takes_missing), slice(JUDGING_ROWS)
        while len(stage.owners) > stage.n_classes and self.spare(stage) < 0:
            values = self.columns.units.values(self.arena.X[some], stage.columns)
            rows = stage.places(stage.inputs(values)), self.arena.task.labels[some]
            idlest = least_missed(stage.unpacked()[1], *rows, self.arena.costs[some])
            kept = np.arange(len(stage.owners)) != idlest
            vectors, biases, owners = stage.vectors[kept], stage.biases[kept], stage.owners[kept]
            stage = replace(stage, vectors=vectors, biases=biases, owners=owners)
        return stage

    def _first(self) -> Shape:
        first, wished = self.planner.first(self.start), self.wishes.projection
        if wished is None or wished is True:
            return first
        dimension, least = min(wished, self.columns.count), min(first.size, 2 * self.n_classes)
        shape = replace(first, size=least, dimension=dimension, weight_bits=4 if wished else 6)
        return self.planner.widest(shape, first.size)

    def _is_given(self, first: Shape) -> bool:
        """Whether the user named the whole form, and it fits with every column."""
        wishes, filled = self.wishes, self.planner.filled(first)
        is_named = None not in (wishes.projection, wishes.curves, wishes.noise)
        asked = wishes.size, self.columns.count
        return is_named and filled is not None and (filled.size, filled.n_columns) == asked

    def _rivals(self, first: Shape) -> list[Shape]:
        """With few classes, a linear model or a width on each column can be better."""
        wished = self.wishes.projection
        if self.n_classes > FEW_CLASSES or not (wished is None or wished is True):
            return []
        dimension = min(self.n_classes - 1, first.dimension)
        linear = replace(first, size=self.n_classes, dimension=dimension, bias_bits=8)
        widths = replace(first, dimension=0, weight_bits=6)
        return [self.planner.widest(linear, linear.size)] + [widths] * (wished is None)

    def _may_change(self, shape: Shape, name: str) -> bool:
        wishes = self.wishes
        return {
            "noise": wishes.noise is None,
            "curves": wishes.curves is None and bool(self.columns.skewed.any()),
            "dimension": shape.dimension > 0 and isinstance(wishes.projection, bool | None),
        }.get(name, True)

    def _climbed(self, shape: Shape, name: str) -> Shape:
        rank = self._rank(shape)
        for other in neighbours(shape, name, self.planner):
            is_allowed = other.size <= (self.wishes.size or other.size)
            if is_allowed and self._rank(other) < rank - self.tolerance:
                return self._climbed(other, name)
        return shape

    def _rank(self, asked: Shape) -> float:
        """Try the shape with as many of its vectors as fit."""
        shape = self.planner.filled(asked)
        if shape and self.effort < EFFORT:
            self.attempt([shape])
        return self.rank(self.trials[shape]) if shape and shape in self.trials else np.inf

    def _rounded(
        self, shape: Shape, steps: int, costs: Array, fold: int = -1
    ) -> tuple[OwnedLearner, list[tuple[Packed, Mixture]]]:
        """Train a learner, and return each of its replicas as `Grid.pack` does."""
        learner = self._started(shape, costs, fold)
        learner.train(max(40, int(UNROUNDED_SHARE * steps)), pace=PACE)
        grid = Grid(learner, shape.weight_bits, shape.vector_bits)
        learner.train(int((1 - UNROUNDED_SHARE) * steps), grid, PACE)
        inputs = self._inputs(shape, fold)
        return learner, [grid.pack(learner, replica, inputs) for replica in range(len(costs))]

    def _started(self, shape: Shape, costs: Array, fold: int = -1) -> OwnedLearner:
        """All start from one seed, so that shapes differ less by chance."""
        rng = np.random.default_rng(self.arena.seed)
        X = self.columns.centred(shape.curves).take(self._kept(shape, fold), axis=1)
        inputs = InputMap(Features(X), shape.dimension, shape.noise, len(costs), rng)
        learner = OwnedLearner(inputs, self.arena.task.labels, costs, rng, self.doubt)
        learner.seed(shape.size)
        return learner

    def _inputs(self, shape: Shape, fold: int = -1) -> WholeInputs:
        return self.columns.inputs[shape.curves].take(self._kept(shape, fold))

    def _kept(self, shape: Shape, fold: int) -> Array:
        return np.sort(self.rankings[fold, : shape.n_columns])
