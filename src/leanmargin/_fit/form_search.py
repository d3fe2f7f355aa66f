"""Choosing a form by short runs on held-out rows, one of its settings at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._data.blocks import in_parallel
from leanmargin._fit.clock import Clock
from leanmargin._fit.forms import Arena, Form, Wishes

Learned = TypeVar("Learned")

SEARCH_SHARE = 0.45  # of max_time; the rest finishes the best model so far
THREADED_ROWS = 1000  # on fewer the time goes to the interpreter, which threads would fight over


@dataclass(frozen=True)
class Trial(Generic[Learned]):
    """A form, what a run made of it, and its scores and loss on the held-out rows."""

    form: Form
    learner: Learned
    scores: Array
    loss: float
    seconds: float


class FormSearch(ABC, Generic[Learned]):
    """Forms are ranked by their loss, raised by a share for each part that they have.

    Attributes:
        tolerance: That share. Few rows cannot tell small gains from chance, so theirs is larger.
        done: Roughly the share of the whole fit that is behind it.
    """

    tolerance: float

    def __init__(self, arena: Arena, wishes: Wishes, clock: Clock) -> None:
        self.arena, self.wishes, self.clock = arena, wishes, clock
        self.trials: dict[Form, Trial[Learned]] = {}
        self.done = 0.05

    @abstractmethod
    def run(self, form: Form) -> Trial[Learned]: ...

    def rank(self, trial: Trial[Learned]) -> float:
        form = trial.form
        return float(np.log(trial.loss) + self.tolerance * (form.curves + bool(form.dimension)))

    @property
    def best(self) -> Trial[Learned]:
        return min(self.trials.values(), key=self.rank)

    @property
    def has_time(self) -> bool:
        slowest = max((trial.seconds for trial in self.trials.values()), default=0)
        return not self.trials or self.clock.until(SEARCH_SHARE) > slowest

    def attempt(self, forms: Iterable[Form]) -> bool:
        """Run the forms not yet run, while there is time. Return whether one is the new best."""
        fresh = [form for form in dict.fromkeys(forms) if form not in self.trials]

        def run(form: Form) -> Trial[Learned] | None:
            is_due = form is fresh[0] and not self.trials
            return self.run(form) if is_due or self.clock.until(SEARCH_SHARE) > 0 else None

        if not fresh or not self.has_time:
            return False
        is_large = len(self.arena.rows) >= THREADED_ROWS
        for trial in filter(None, in_parallel(run, fresh) if is_large else map(run, fresh)):
            self.trials[trial.form] = trial
            self.done += 0.08 * (0.7 - self.done)
            self.clock.report(self.done, f"{trial.form}: held-out loss {trial.loss:.4g}")
        return self.best.form in fresh

    def input_forms(self, start: Form) -> list[Form]:
        """Return the start with and without its projection and curves, as far as they may be."""
        wishes, arena = self.wishes, self.arena
        dimensions = [start.dimension] if arena.is_wide else [0, start.dimension]
        if wishes.projection is not None:
            dimensions = [start.dimension if wishes.projection else 0]
        elif arena.X.shape[1] == 1:
            dimensions = [0]
        curves = [False, True]
        if wishes.curves is not None:
            curves = [wishes.curves and arena.bends is not None]
        elif arena.is_wide or arena.bends is None:
            curves = [False]
        return [replace(start, dimension=d, curves=c) for c in curves for d in dimensions]

    def first_dimension(self, usual: int) -> int:
        wished = self.wishes.projection
        return int(min(self.arena.X.shape[1], usual if isinstance(wished, bool | None) else wished))
