"""Sharing a run's time among its fits, and showing how much is left."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from sklearn.base import clone

from leanmargin._data.progress import listening
from leanmargin._evaluation.request import Request

TESTING_SHARE = 0.5  # of the time; the model that is kept gets the rest
FITTING_SHARE = 0.8  # of a fit's time; encoding, baselines, scores and files take the rest
LEAST_SECONDS = 0.01


@dataclass
class Schedule:
    """Hands out each fit's request.

    Attributes:
        advance: Moves a bar on by so many rows fitted.
        n_folds: In one round. Further rounds get only the time that the first leaves.
    """

    request: Request
    advance: Callable[[float], None]
    n_folds: int

    def __post_init__(self) -> None:
        self._testing_seconds = TESTING_SHARE * self._left()
        self._longest = 0.0

    def has_time_for_a_test(self) -> bool:
        return math.isinf(self._left()) or self._left() - self._longest > self._testing_seconds

    @contextmanager
    def fitting(self, n_rows: int, is_final: bool = False) -> Iterator[Request]:
        request, start, done = self.request, time.monotonic(), 0.0
        if math.isfinite(self._left()) and "max_time" in request.estimator.get_params():
            seconds = self._left() if is_final else self._testing_seconds / self.n_folds
            limit = max(FITTING_SHARE * seconds, LEAST_SECONDS)
            request = replace(
                request, estimator=clone(request.estimator).set_params(max_time=limit)
            )

        def reach(share: float) -> None:
            nonlocal done
            if (share := min(share, 1)) > done:  # a budget's search runs several fits
                self.advance((share - done) * n_rows)
                done = share

        with listening(reach):
            yield request
        reach(1)
        self._longest = max(self._longest, time.monotonic() - start)

    def _left(self) -> float:
        return self.request.deadline - time.monotonic()
