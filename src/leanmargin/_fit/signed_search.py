"""Choosing and learning the curves and the projection in front of signed vectors."""

import time
from dataclasses import replace

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._fit.clock import Clock
from leanmargin._fit.form_search import FormSearch, Trial
from leanmargin._fit.forms import Arena, Form, Wishes
from leanmargin._fit.placement import FARTHEST_TARGET
from leanmargin._fit.regression import RegressionTask, target_units
from leanmargin._fit.sizing import NEGLIGIBLE_ERROR
from leanmargin._fit.training import Training
from leanmargin._vectors.learner import Learner
from leanmargin._vectors.losses import relative_huber, rounded_hinge
from leanmargin._vectors.mapped_bank import MappedBank

STAGE_STEPS = 100
PROBE_SIZE, PROBE_STEPS = 16, 60
FINAL_STEPS = 600


class SignedSearch(FormSearch[Learner]):
    """Compares input maps at one size. The usual search for a size follows, behind the best."""

    def __init__(self, arena: Arena, wishes: Wishes, clock: Clock) -> None:
        super().__init__(arena, wishes, clock)
        task = arena.task
        self.targets, self.is_regression = task.targets, isinstance(task, RegressionTask)
        if self.is_regression:
            units = np.array([target_units(row, task.costs) for row in task.targets])
            standard = (task.targets - units[:, :1]) / units[:, 1:]
            self.targets = standard.clip(-FARTHEST_TARGET, FARTHEST_TARGET)
        self.tolerance = float(np.clip(0.7 / len(arena.held) ** 0.5, 0.01, 0.08))
        self.size = wishes.size or int(np.clip(len(arena.rows) ** 0.5, 4, 48))

    def probe(self) -> Trial[Learner]:
        """Return a quick run of the plain form."""
        return self.run(Form(min(self.size, PROBE_SIZE), 0, False, 0.0, PROBE_STEPS))

    def mapped(self, training: Training) -> Training:
        """Return the training behind the best map, and with the kernel that was learned there."""
        arena, wishes = self.arena, self.wishes
        dimension = self.first_dimension(int(np.clip(3 * len(self.targets), 8, 32)))
        forms = self.input_forms(
            Form(self.size, dimension, False, wishes.noise or 0.0, STAGE_STEPS)
        )
        if len(forms) > 1:
            self.attempt(forms)
        self.form = self.best.form if self.trials else forms[0]
        if not (self.form.curves or self.form.dimension):
            return training
        if self.trials and not arena.is_flat:
            learner = self.best.learner.replica(0, arena.costs)
        else:
            learner = self._grown(self.form, arena.costs[None])
        if self.clock.until(0.5) > 0:
            learner.train(FINAL_STEPS)
        assert isinstance(learner.bank, MappedBank)
        return replace(training.through(*learner.bank.stages()), kernel=learner.bank.result()[0])

    def run(self, form: Form) -> Trial[Learner]:
        arena, started = self.arena, time.monotonic()
        learner = self._grown(form, arena.fold_costs)
        scores, targets = (
            arena.held_out(learner.scores()[:, :, arena.held]),
            self.targets.T[arena.held],
        )
        misses = scores - targets if self.is_regression else np.maximum(0, 1 - scores * targets)
        error = np.average(np.square(misses).mean(axis=1), weights=arena.costs[arena.held])
        loss = float(error) + NEGLIGIBLE_ERROR / 4
        return Trial(form, learner, scores, loss, time.monotonic() - started)

    def _grown(self, form: Form, costs: Array) -> Learner:
        arena, loss = self.arena, relative_huber if self.is_regression else rounded_hinge
        inputs, alpha = arena.input_map(form, costs), arena.task.alpha / arena.task.costs.mean()
        learner = Learner(
            MappedBank(inputs), self.targets, costs, alpha, inputs.rng, lambda _: None, loss
        )
        size = min(form.size, learner.largest_size)
        for stage in sorted({size // 2, size} - {0}):
            learner.grow(stage)
            learner.train(form.steps * (1 + (stage == size)))
        return learner
