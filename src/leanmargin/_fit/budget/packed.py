"""A classifier in few bits: choose its shape, train it, and solve the program for its biases."""

from dataclasses import dataclass, replace

import numpy as np

from leanmargin._data.arrays import Array, Matrix
from leanmargin._fit import owned_program
from leanmargin._fit.automatic import DOUBT
from leanmargin._fit.budget.columns import Columns, Units
from leanmargin._fit.budget.limits import Budget, Frame
from leanmargin._fit.budget.packed_search import PackedSearch
from leanmargin._fit.budget.shapes import Shape
from leanmargin._fit.clock import Clock
from leanmargin._fit.forms import Arena, Wishes
from leanmargin._fit.recipe import Recipe
from leanmargin._fit.route import Outcome
from leanmargin._fit.task import Fit
from leanmargin._fit.training import Training
from leanmargin._model.encoding import Encoding
from leanmargin._model.packed import Packed
from leanmargin._model.predictor import Predictor

SLACK = 24  # bytes that the smallest shape may need for wide offsets, having no vector to spare


@dataclass(frozen=True)
class Places:
    """Where a task's rows lie among a packed model's vectors."""

    stage: Packed
    units: Units

    def apply(self, X: Matrix) -> Array:
        return self.stage.places(self.stage.inputs(self.units.values(X, self.stage.columns)))


class PackedFit:
    """The model reads its columns in their own units, so that no scaler needs storing."""

    def __init__(
        self,
        training: Training,
        recipe: Recipe,
        wishes: Wishes,
        clock: Clock,
        budget: Budget,
        unknown: float | None,
    ) -> None:
        self.training, self.recipe, task = training, recipe, training.sample
        self.units = Units(np.zeros(task.X.shape[1]), np.ones(task.X.shape[1]))
        unscaled = training
        for encoding in training.stages:
            assert isinstance(encoding, Encoding)
            self.units = Units(encoding.arrays["center"], encoding.arrays["factor"])
            features = (replace(f, center=0.0, factor=1.0) for f in encoding.features)
            unscaled = replace(training, stages=(replace(encoding, features=tuple(features)),))
            unscaled = unscaled.changed(X=self.units.values(task.X, slice(None)))
        self.unscaled = replace(unscaled, whole=None)
        # The model takes floats apart by their bits, but a guard would compute with them.
        precision = budget.small_precision if unknown else budget.precision or "int8"
        self.frame = Frame.around(unscaled, budget, precision, unknown)
        arena = Arena(task, recipe.seed)
        doubt = DOUBT if recipe.scheme == "auto" else 1e-6
        self.search = PackedSearch(
            arena, wishes, clock, doubt, Columns(arena, self.units), self.frame
        )

    @property
    def leaves_room_for_floats(self) -> bool:
        """Whether a model in float32, half the size of the first shape to try, would fit."""
        planner = self.search.planner
        shape = planner.filled(planner.first(self.search.start))
        if shape is None:
            return False
        numbers = (shape.size + shape.n_columns) * shape.dimension + 2 * len(self.units.centers)
        return self.frame.budget.limits[0] >= 2 * numbers + self.frame.budget.spent[0] + 400

    def outcome(self) -> Outcome:
        search, arena = self.search, self.search.arena
        search.rank_columns()
        flash, ram = self.frame.taken(
            search.planner.stand_in(search.planner.smallest(search.start))
        )
        self.frame.require(flash + SLACK, ram)
        chosen = search.choose()
        assert isinstance(chosen.form, Shape)
        stage, mixture = search.trained(chosen)

        search.clock.report(0.9, "solving the linear program")
        placed = self.training.through(Places(stage, self.units))
        mixture, solution = owned_program.solved(placed, mixture, self.recipe.settings)
        held = chosen.scores, search.labels, arena.weights[arena.held]
        mixture, slopes = owned_program.calibrated(mixture, *held)
        stage = search.fitted(chosen.form, stage, mixture)
        fit = Fit(
            stage,
            [solution] * (1 if stage.n_classes == 2 else stage.n_classes),
            size_curve=search.size_curve(),
            held_out=(arena.rows[arena.held], chosen.scores[:, stage.n_classes == 2 :]),
            chosen={"noise": chosen.form.noise, "alpha": owned_program.ALPHA},
        )
        predictor = Predictor(
            (*self.unscaled.stages, stage), replace(self.frame.rest.head, slopes=slopes)
        )
        return self.frame.finished(Outcome(predictor, self.unscaled, fit))
