"""A board's serial port, as the lines that it prints."""

import re
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

LONGEST_LINE = 8192
_LINE_END = re.compile(rb"\r*\n|\r(?=[^\r\n])")


@contextmanager
def open_port(port: str, baud: int, seconds: float) -> Iterator[Iterator[list[bytes]]]:
    """Yield the lines in batches as they arrive, until the time is up or the board is gone."""
    try:
        import serial
    except ModuleNotFoundError as error:
        raise ValueError("A port needs pyserial. Install leanmargin's record extra.") from error
    try:
        board = serial.Serial(port, baud, timeout=0.1, exclusive=True)
    except serial.SerialException as error:
        raise ValueError(
            f"Cannot open {port}: {error}. Check its name, and close any serial monitor."
        ) from error
    with board, _held_alone(board):
        yield _lines(board, time.monotonic() + seconds)


def _lines(board: Any, end: float) -> Iterator[list[bytes]]:
    rest = b""
    while time.monotonic() < end:
        try:
            arrived = board.read(board.in_waiting or 1)
        except OSError:
            message = f"{board.port} was disconnected, or another program is reading it."
            warnings.warn(message, stacklevel=2)
            return
        *lines, rest = _LINE_END.split(rest[-LONGEST_LINE:] + arrived)
        yield lines


@contextmanager
def _held_alone(board: Any) -> Iterator[None]:
    """Have the system refuse other programs the port. pyserial's own lock only asks them."""
    if sys.platform == "win32":  # where every port is exclusive
        yield
        return
    import fcntl
    import termios

    fcntl.ioctl(board.fileno(), termios.TIOCEXCL)
    try:
        yield
    finally:
        with suppress(OSError):  # the board may be gone
            fcntl.ioctl(board.fileno(), termios.TIOCNXCL)
