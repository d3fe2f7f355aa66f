"""How far a long fit has come, for whoever is listening."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[float], None] | None] = ContextVar("listener", default=None)


def report_progress(share: float) -> None:
    """Say what share of the running fit's time has probably passed."""
    if listener := _listener.get():
        listener(share)


@contextmanager
def listening(listener: Callable[[float], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def part_of_progress(position: int, count: int) -> Iterator[None]:
    """Report the progress of one of several equal fits as a share of them all."""
    whole = _listener.get()
    with listening(lambda share: whole((position + min(share, 1)) / count) if whole else None):
        yield
