"""leanmargin record"""

import math
import re
import time
from contextlib import closing, suppress
from importlib.resources import files
from itertools import chain
from pathlib import Path

from leanmargin._data.files import atomic_folder, atomic_path
from leanmargin._data.notices import counted, note
from leanmargin.cli.messages import say, warn
from leanmargin.cli.options.commands import RecordOptions
from leanmargin.streams._port import open_port
from leanmargin.streams._serial_log import SerialLog

MOST_LOST = 1 / 3  # a second reader takes about half
_arrival = time.monotonic
_PLAIN_NAME = re.compile(r"\w[\w -]*")


def run(options: RecordOptions) -> None:
    port, label, rate = options.port, options.label, options.rate
    if options.sketch:
        _write_sketch(options.output)
        return
    if port is None or label is None:
        raise ValueError("Give --port and --label. For a sketch that prints samples, add --sketch.")
    names = [name.strip() for name in options.channels.split(",")] if options.channels else []
    if not all(map(_PLAIN_NAME.fullmatch, [label, *names])):
        raise ValueError("A label or a channel's name may have letters, digits, spaces, _ and -.")
    if rate is not None and not 0 < rate < math.inf:
        raise ValueError(f"The rate is in samples a second, and above 0; got {rate}.")
    log = SerialLog(options.output, label, names, options.subject, rate)
    with closing(log), suppress(KeyboardInterrupt):
        _listen(port, options.baud, math.inf if options.seconds is None else options.seconds, log)
    garbled = counted(log.n_garbled, "garbled line")
    if not log.files:
        raise ValueError(
            f"No sample came from {port} ({garbled}). Check --baud, and that the board prints a "
            f"line of numbers for each sample."
        )
    at_rate = f" at {log.rate:g} Hz" if log.rate else ""
    say(
        f"Recorded {counted(log.n_samples, 'sample')} of {', '.join(log.names)}{at_rate} in "
        f"{', '.join(map(str, log.files))}. Left out {garbled}."
    )
    if n_lost := log.n_lost:
        loss = (
            f"Lost {counted(n_lost, 'sample')} on the way. Close any other program that reads "
            f"{port}, such as a serial monitor, or print less or at a higher --baud."
        )
        if n_lost > MOST_LOST * (n_lost + log.n_samples):
            raise ValueError(f"{loss} What was kept is too broken to train on.")
        warn(loss)


def _listen(port: str, baud: int, seconds: float, log: SerialLog) -> None:
    with open_port(port, baud, seconds) as arriving:
        note(f"Recording {log.label!r} from {port}. Ctrl-C stops, and keeps what was recorded.")
        for line in chain.from_iterable(arriving):
            log.add(line, _arrival())


def _write_sketch(folder: Path) -> None:
    path = folder / f"{folder.resolve().name}.ino"  # the Arduino IDE wants the folder's name
    if path.exists():
        raise ValueError(f"{path} exists, and may hold your changes. Choose another folder.")
    folder.resolve().parent.mkdir(parents=True, exist_ok=True)
    with atomic_folder(folder) as new_folder, atomic_path(new_folder / path.name) as draft:
        draft.write_bytes((files("leanmargin.streams") / "logger.ino").read_bytes())
    say(f"Wrote {path}. Make it read your sensor, upload it, then record with --port and --label.")
