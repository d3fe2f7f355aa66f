"""The space of signed models: any input map at a middling size, then a growing set of centres."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leanmargin._data.arrays import dense
from leanmargin._data.folds import N_FOLDS
from leanmargin._fit.clock import Clock
from leanmargin._fit.config import Objective
from leanmargin._fit.fitted import Fitted, HeldOut
from leanmargin._fit.programs import signed as programs
from leanmargin._fit.search.centres import CentreLearners
from leanmargin._fit.search.context import Architecture, Context
from leanmargin._fit.search.driver import Move, Search, Space, Trial
from leanmargin._fit.search.losses import ClassLoss
from leanmargin._fit.tuning import TUNING
from leanmargin._learner.learner import Learner
from leanmargin._lp import NotSeparableError, Status


@dataclass(frozen=True)
class Grown(Architecture):
    """One that adds vectors to the size before it, behind an input map that stays as it is."""


class SignedSpace(Space):
    """Every score has a weight on every vector or, in a linear model, on every feature.

    Its context comes from `programs.posed`, so costs and targets are those of the program.
    """

    def __init__(self, context: Context, clock: Clock) -> None:
        super().__init__(context, clock)
        self.learners = CentreLearners(context)

    @classmethod
    def of(cls, context: Context, clock: Clock, shares_folds: bool = False) -> "SignedSpace":
        training = programs.posed(context.training, context.config)
        return cls(
            Context(training, context.config, context.sample if shares_folds else None), clock
        )

    def starts(self) -> list[Architecture]:
        config, context = self.config, self.context
        if not config.learns_vectors:
            return []
        size = config.most_vectors or int(np.clip(len(context.sample.rows) ** 0.5, 4, 48))
        start = Architecture(
            self.learners.most(size), noise=config.noise or 0.0, steps=TUNING.map_steps
        )
        n_scores = len(context.sample.task.targets)
        maps = context.input_maps(start, int(np.clip(3 * n_scores, 8, 32)))
        if maps != [start]:
            return maps
        if not config.most_vectors:
            return [self._grown(start, TUNING.centre_counts[0])]
        if not config.is_automatic:
            return []
        # There is nothing to choose, but a rival or the intervals need held-out scores.
        return [replace(start, steps=int(TUNING.growth_share * self.learners.steps(start.size)))]

    def moves(self) -> list[Move]:
        return [Move(self._next_size)] if self.config.n_vectors == "auto" else []

    def rank(self, trial: Trial) -> float:
        """Each vector, each doubling and each part of the input map must earn its place."""
        architecture, loss = trial.architecture, self.context.loss
        doublings = np.log2(max(1, architecture.size))
        size = architecture.size / trial.scores.shape[1] ** 0.5
        dues = architecture.n_parts * np.clip(0.7 / len(trial.scores) ** 0.5, 0.01, 0.08)
        if not isinstance(loss, ClassLoss):
            dues += TUNING.regression_price * size + TUNING.regression_doubling * doublings
            return float(np.log(trial.loss) + dues)
        # Few rows cannot tell small differences apart, and a rare class must still count.
        doubling_price = np.clip(0.06 / loss.effective_rows**0.5, 6e-4, 1.8e-3)
        price = TUNING.centre_price * size * min(1, 10 * loss.minority)
        price += min(doubling_price, 0.03 * loss.minority) * doublings
        return float(np.log(trial.loss + TUNING.brier_unit * price) + dues)

    def train(self, architecture: Architecture, search: Search) -> Trial:
        sample, learners = self.context.sample, self.learners
        if not architecture.size:
            scores = programs.held_out_scores(self.context.training, self.config, sample)
            return Trial(architecture, scores, self.context.loss(scores))
        sizes = [architecture.size // 3, architecture.size]
        if not isinstance(architecture, Grown):
            learner = learners.learner(architecture, sample.fold_costs)
        elif path := _path(search):
            learner, sizes = _learner_of(path[-1]), [architecture.size]
        elif architecture.n_parts:
            learner = learners.behind(_learner_of(search.best))
        else:
            learner = learners.learner(architecture, sample.fold_costs)
        for size in sorted(set(sizes) - {0}):
            steps = architecture.steps if size == architecture.size else architecture.steps // 2
            learner = learners.grown(learner, size, steps, self.trial_deadline)
        scores = sample.held_out(learner.scores(sample.held))
        return Trial(architecture, scores, self.context.loss(scores), learner)

    def refit(self, trial: Trial | None, search: Search) -> Fitted:
        fitted = self.solved(trial)
        changed = programs.remedied(fitted, self.config)
        if changed and self.clock.until(TUNING.searching_share) > 0:
            sample = self.context.sample if self.config.learns_vectors else None
            other = Search(SignedSpace(Context(*changed, sample), self.clock)).run()
            assert isinstance(other.space, SignedSpace)
            trial = other.best if other.trials else None
            return other.space.described(other.space.solved(trial), trial, other)
        return self.described(fitted, trial, search)

    def solved(self, trial: Trial | None) -> Fitted:
        """Train on all rows, and solve the program."""
        if not self.config.learns_vectors:
            return programs.solve_signed(self.context.training, self.config, self.config.settings)
        architecture, learner = self.trained_on_all_rows(trial)
        most = self.learners.most(_final_size(TUNING.centre_counts[-1]))
        may_grow = np.isinf(self.config.C) and not self.config.most_vectors
        # The hard margin grows until it separates the classes, and by more than rounding.
        while may_grow and architecture.size < most:
            try:
                fitted = self.solved_on(architecture, learner)
                if all(solution.status is not Status.STALLED for solution in fitted.solutions):
                    return fitted
            except NotSeparableError:
                pass
            architecture = replace(architecture, size=min(most, 2 * architecture.size))
            learner = self._trained_afresh(architecture)
        return self.solved_on(architecture, learner)

    def trained_on_all_rows(self, trial: Trial | None) -> tuple[Architecture, Learner]:
        """Go on from a fold's model, unless only its size was given or its axes saw the targets."""
        config, learners = self.config, self.learners
        if trial is None or (
            config.most_vectors
            and not trial.architecture.n_parts
            and not trial.architecture.n_columns
        ):
            size = learners.most(config.most_vectors or 1, in_folds=False)
            architecture = Architecture(size, noise=config.noise or 0.0)
            return architecture, self._trained_afresh(architecture)
        architecture = trial.architecture
        self.clock.report(0.7, f"training {architecture} on all rows")
        if architecture.dimension and self.context.is_flat:
            return architecture, self._trained_afresh(architecture)
        if isinstance(architecture, Grown):
            architecture = replace(architecture, size=_final_size(architecture.size))
        costs, size = self.context.sample.costs[None], architecture.size
        learner = learners.learner(architecture, costs, _learner_of(trial).of_fold(0))
        return architecture, learners.grown(learner, size, learners.steps(size), self._deadline)

    def solved_on(self, architecture: Architecture, learner: Learner) -> Fitted:
        self.clock.report(0.9, "solving the linear program")
        front, centres = self.learners.frozen(architecture, learner)
        training = self.context.training.through(*front)
        fitted = programs.solve_signed(training, self.config, self.clock.solver_settings, centres)
        return replace(fitted, noise=architecture.noise)

    def described(self, fitted: Fitted, trial: Trial | None, search: Search) -> Fitted:
        """Add the size curve and held-out scores, which get a trial of their own if need be."""
        context = self.context
        if self.config.is_automatic or (trial and self.config.n_vectors == "auto"):
            fitted = replace(fitted, size_curve=search.size_curve(context.loss))
        if trial is None and self._needs_held_out_scores(fitted):
            n_folds = N_FOLDS * TUNING.calibration_rows / context.training.task.effective_rows
            sample = context.sample.in_folds(int(np.ceil(n_folds)))
            context = Context(context.training, self.config, sample)
            size = self.learners.most(self.config.most_vectors or 0) if self._has_kernel else 0
            steps = int(TUNING.growth_share * self.learners.steps(size))
            architecture = Architecture(size, noise=self.config.noise or 0.0, steps=steps)
            trial = Search(SignedSpace(context, self.clock)).trial_of(architecture)
        if trial is None:
            return fitted
        return replace(fitted, held_out=HeldOut.of(context.sample, trial.scores))

    @property
    def _deadline(self) -> float:
        return self.clock.deadline(TUNING.training_share)

    @cached_property
    def _has_kernel(self) -> bool:
        return self.context.training.kernel is not None

    def _needs_held_out_scores(self, fitted: Fitted) -> bool:
        """Say whether the model has so many free numbers that its own rows would flatter it."""
        config, task = self.config, self.context.training.task
        if config.objective is not Objective.CLASSIFICATION or self.clock.until(1) < 0:
            return False
        if config.learns_vectors:
            coordinates = task.X.shape[1] if fitted.support is None else 0
            n_numbers = (config.most_vectors or 0) * (len(task.signs) + coordinates)
        elif self._has_kernel or np.isinf(config.C):
            return False
        else:
            n_numbers = int(dense(fitted.scoring.weights).any(axis=0).sum())
        return task.effective_rows < TUNING.rows_for_a_number * n_numbers

    def _trained_afresh(self, architecture: Architecture) -> Learner:
        learners, size = self.learners, architecture.size
        learner = learners.learner(architecture, self.context.sample.costs[None])
        for smaller in sorted({size // 8, size // 4, size // 2} - {0, 1}):
            steps = int(TUNING.growth_share * learners.steps(smaller))
            learner = learners.grown(learner, smaller, steps, self.trial_deadline)
        return learners.grown(learner, size, learners.steps(size), self._deadline)

    def _grown(self, behind: Architecture, size: int) -> Grown:
        n_rows = len(self.context.sample.rows)
        size = self.learners.most(min(size, max(12, n_rows // 3)))
        steps = int(TUNING.growth_share * self.learners.steps(size))
        if self.learners.is_hurried:
            size = min(size, max(TUNING.free_centres, n_rows // TUNING.rows_for_a_centre))
            least, most = TUNING.hurried_steps
            least = min(most, round(least * len(self.context.sample.task.targets) ** 0.25))
            steps = int(np.clip(n_rows / 16, least, most))
        return Grown(size, behind.dimension, behind.curves, behind.noise, steps)

    def _next_size(self, search: Search) -> list[Architecture]:
        """Small models can sit on a plateau, so they get longer to leave it."""
        if not search.trials:
            return []
        if not (path := _path(search)):
            return [self._grown(search.best.architecture, TUNING.centre_counts[0])]
        last, chosen = path[-1].architecture, min(path, key=self.rank).architecture.size
        effective_rows = self.context.loss.effective_rows
        if self.learners.is_hurried and self.context.n_rows <= TUNING.small_rows:
            has_waited = last.size >= max(8, 2 * chosen)
        else:
            has_waited = last.size >= max(16, 3 * chosen)
        # Where a few heavy rows decide, they cannot tell large models apart.
        is_past_best = last.size >= 50 and last.size > min(chosen, effective_rows)
        counts = TUNING.hurried_counts if self.learners.is_hurried else TUNING.centre_counts
        larger = [size for size in counts if size > last.size]
        if has_waited or is_past_best or not larger:
            return []
        grown = self._grown(last, larger[0])
        return [grown] if 3 * grown.size >= 4 * last.size else []  # few rows may allow no more


def _path(search: Search) -> list[Trial]:
    return [trial for trial in search.trials.values() if isinstance(trial.architecture, Grown)]


def _learner_of(trial: Trial) -> Learner:
    assert trial.learner is not None
    return trial.learner


def _final_size(chosen: int) -> int:
    """A large model is limited by its rows for each vector, and the final one has more rows."""
    return chosen if chosen < 50 else chosen * N_FOLDS // (N_FOLDS - 1)
