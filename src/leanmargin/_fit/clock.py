"""The time that a fit has used and has left."""

import time
from collections.abc import Callable

from leanmargin._data.progress import report_progress


class Clock:
    """Started with the fit. Without a limit it never changes what the fit does."""

    def __init__(self, limit: float | None, progress: Callable[[str], None]) -> None:
        self.started, self.limit, self.progress = time.monotonic(), limit, progress

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def until(self, share: float) -> float:
        """Return the seconds until this share of the limit is used up."""
        return float("inf") if self.limit is None else share * self.limit - self.elapsed

    def report(self, done: float, message: str) -> None:
        """Say what is going on, with about this share of the work done."""
        report_progress(done)
        left = min(self.elapsed * (1 - done) / done, max(0.0, self.until(1)))
        self.progress(f"{message}; about {left:.0f} s left")
