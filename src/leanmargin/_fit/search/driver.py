"""The one search: short runs on held-out rows, one move at a time, within time and bytes."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import joblib
import numpy as np

from leanmargin._data.arrays import Array, Matrix
from leanmargin._data.blocks import in_parallel
from leanmargin._data.cluster import on_workers, search_client
from leanmargin._fit.budget import SizeEstimator
from leanmargin._fit.clock import Clock
from leanmargin._fit.fitted import Fitted
from leanmargin._fit.search.context import Architecture, Context
from leanmargin._fit.search.losses import HeldOutLoss
from leanmargin._fit.tuning import TUNING
from leanmargin._learner.learner import Learner
from leanmargin._model.predictor import Stage


@dataclass(frozen=True)
class Trial:
    """An architecture, what a short run made of it, and how that did on the held-out rows.

    Attributes:
        stages: A fold's model as a chip would hold it, if a budget should check it.
        effort: How many ordinary trials it counts as.
    """

    architecture: Architecture
    scores: Array
    loss: float
    learner: Learner | None = None
    stages: tuple[Stage, ...] = ()
    effort: float = 1.0
    seconds: float = 0.0


class Move(NamedTuple):
    """Proposes architectures to try next. One that repeats does so until none is new."""

    propose: Callable[["Search"], list[Architecture]]
    repeats: bool = True


class Space(ABC):
    """A family of architectures: where to start, how to move, and how to train and rank them.

    Attributes:
        size_estimator: Set if the models must fit a budget.
        least_gain: In rank, for the moves to go on from a new trial.
        most_effort: No further trial starts once the efforts add up to this.
        is_stateless: Whether `train` leaves the space as it was, and so may run on a copy.
    """

    size_estimator: SizeEstimator | None = None
    least_gain = 0.0
    most_effort = np.inf
    is_stateless = True

    def __init__(self, context: Context, clock: Clock) -> None:
        self.context, self.config, self.clock = context, context.config, clock

    @abstractmethod
    def starts(self) -> list[Architecture]: ...

    def moves(self) -> list[Move]:
        return []

    @abstractmethod
    def train(self, architecture: Architecture, search: "Search") -> Trial:
        """Train the fold models, by `trial_deadline`, and score the rows that they held out."""

    def rank(self, trial: Trial) -> float:
        """Return the logarithm of the loss, plus what the architecture's parts must earn."""
        return float(np.log(trial.loss))

    @abstractmethod
    def refit(self, trial: Trial | None, search: "Search") -> Fitted:
        """Train on all rows and solve for the weights. Without a choice there is no trial."""

    @property
    def trial_deadline(self) -> float:
        """A trial may end a little after the search's share, but the first one must end too."""
        return self.clock.deadline((TUNING.searching_share + TUNING.training_share) / 2)


class Search:
    """Runs a space's trials, and keeps them."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.trials: dict[Architecture, Trial] = {}
        self._done = 0.05
        self._rows: dict[str, Matrix] = {}

    def run(self) -> "Search":
        self.attempt(self.space.starts())
        for move in self.space.moves():
            while self._has_time and self.attempt(move.propose(self)) and move.repeats:
                pass
        return self

    @property
    def _has_time(self) -> bool:
        """Under a budget, even proposing an architecture takes a while."""
        return not self.trials or self.space.clock.until(TUNING.searching_share) > 0

    def attempt(self, architectures: Iterable[Architecture]) -> bool:
        """Run those not yet run, while there is time and effort left. Return whether any ran."""
        fresh = [one for one in dict.fromkeys(architectures) if one not in self.trials]
        clock, is_first = self.space.clock, not self.trials
        slowest = max((trial.seconds for trial in self.trials.values()), default=0)
        effort = sum(trial.effort for trial in self.trials.values())
        is_spent = clock.until(TUNING.searching_share) < slowest or effort >= self.space.most_effort
        if not fresh or (is_spent and not is_first):
            return False

        def run(search: Search, architecture: Architecture) -> Trial | None:
            is_due = is_first and architecture == fresh[0]
            if is_due or search.space.clock.until(TUNING.searching_share) > 0:
                return search.trial_of(architecture)
            return None

        if self.space.is_stateless and (client := search_client()):
            finished = [self._received(trial) for trial in on_workers(client, run, self, fresh)]
        elif self.space.context.n_rows >= TUNING.threaded_rows:
            finished = in_parallel(partial(run, self), fresh)
        else:
            finished = [run(self, one) for one in fresh]
        for trial in filter(None, finished):
            self.trials[trial.architecture] = trial
            self._done += 0.08 * (0.7 - self._done)
            clock.report(self._done, f"{trial.architecture}: held-out loss {trial.loss:.4g}")
        return any(finished)

    def _received(self, trial: Trial | None) -> Trial | None:
        """Each trial comes back from its worker with a copy of the rows. One copy is kept."""
        if trial is None or trial.learner is None:
            return trial
        examples = trial.learner.examples
        examples = replace(examples, X=self._rows.setdefault(joblib.hash(examples.X), examples.X))
        return replace(trial, learner=replace(trial.learner, examples=examples))

    def trial_of(self, architecture: Architecture) -> Trial:
        """Run one trial. A model that breaks the budget gets an infinite loss."""
        started, sizes = time.monotonic(), self.space.size_estimator
        trial = self.space.train(architecture, self)
        if sizes and trial.stages and sizes.spare(*trial.stages) < 0:
            trial = replace(trial, loss=np.inf)
        return replace(trial, seconds=time.monotonic() - started)

    def ranked(self) -> list[Trial]:
        """Return the trials that keep to the budget, best first."""
        within = (trial for trial in self.trials.values() if np.isfinite(trial.loss))
        return sorted(within, key=self.space.rank)

    @property
    def best(self) -> Trial:
        return min(self.trials.values(), key=self.space.rank)

    @property
    def current(self) -> Trial:
        """The trial that moves start from: the latest that gained enough on the one before."""
        current, *later = self.trials.values()
        for trial in later:
            if self.space.rank(trial) < self.space.rank(current) - self.space.least_gain:
                current = trial
        return current

    def refit_best(self) -> Fitted:
        return self.space.refit(self.best if self.trials else None, self)

    def size_curve(self, loss: HeldOutLoss) -> dict[str, Array]:
        """Return the held-out figure of the best trial at each size, with its standard error."""
        best = {trial.architecture.size: trial for trial in reversed(self.ranked())}
        sizes = sorted(best)
        figures = np.reshape([loss.figure(best[size].scores) for size in sizes], (-1, 2))
        return {
            "n_vectors": np.array(sizes, dtype=np.int64),
            loss.measure: figures[:, 0],
            f"{loss.measure}_error": figures[:, 1],
        }
