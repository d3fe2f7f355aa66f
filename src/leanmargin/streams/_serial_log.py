"""A board's printed lines, kept as recordings that `train` reads."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import TextIO

from leanmargin._data.cells import PLAIN_NUMBER, quoted
from leanmargin._model.encoding import unnamed
from leanmargin.streams._clock import is_time_name

FEWEST_ROWS, MOST_ROWS = 5, 200  # to settle the columns, with and without a line of names
_NAME = re.compile(r"[^\W\d][\w ()\[\]/^.%-]*")
_NAMED_NUMBER = re.compile(r"([^\W\d]\w*): ?")  # as for Arduino's serial plotter


class SerialLog:
    """Writes each sound line at once, so that nothing recorded is lost however it ends.

    Attributes:
        names: Of the columns: as given, or as the board printed them.
        files: A new one starts if the board's clock does.
        n_garbled: Lines that were neither a whole sample nor the names.
    """

    def __init__(self, folder: Path, label: str, names: Sequence[str] = ()) -> None:
        self.folder, self.label, self.names = folder / label, label, list(names)
        self.files: list[Path] = []
        self.n_samples = self.n_garbled = 0
        self._early: list[list[str]] | None = []
        self._printed_names: list[list[str]] = []
        self._file: TextIO | None = None
        self._time = -float("inf")
        self._doubtful: list[str] | None = None

    def add(self, line: bytes) -> None:
        text = line.decode(errors="replace").strip()
        if not text:
            return
        if labels := _NAMED_NUMBER.findall(text):
            self._printed_names[:] = [*self._printed_names[-FEWEST_ROWS:], labels]
            text = _NAMED_NUMBER.sub("", text)
        cells = re.split(r"\s*[,;\t]\s*" if re.search("[,;\t]", text) else " +", text.rstrip(",;"))
        if self._early is None:
            self._take(cells)
            return
        self._early.append(cells)
        if all(map(_NAME.fullmatch, cells)):
            self._printed_names.append(cells)
        if len(self._early) >= (FEWEST_ROWS if self.names or self._own_names() else MOST_ROWS):
            self._settle()

    def close(self) -> None:
        try:
            self._settle(is_last=True)
        finally:
            self.n_garbled += len(self._early or ()) + (self._doubtful is not None)
            if self._file:
                self._file.close()

    def _widths(self) -> list[tuple[int, int]]:
        return Counter(map(len, filter(_is_sample, self._early or ()))).most_common(1)

    def _own_names(self) -> list[str]:
        widths = [width for width, _ in self._widths()]
        fitting = (names for names in reversed(self._printed_names) if [len(set(names))] == widths)
        return next(fitting, [])

    def _settle(self, is_last: bool = False) -> None:
        """Take the commonest number of values as the right one, once there are enough lines."""
        [(width, seen)] = self._widths() or [(0, 0)]
        if self._early is None or seen < (1 if is_last else FEWEST_ROWS):
            if not is_last and len(self._early or ()) >= MOST_ROWS:
                raise ValueError("The board prints no lines of numbers. Check --baud.")
            return
        self._printed_names = [self._own_names()]
        self.names = self.names or self._printed_names[0] or unnamed(width)
        early, self._early = self._early, None
        if len(self.names) != width:
            raise ValueError(f"The board prints {width} values a line, not {quoted(self.names)}.")
        for cells in early:
            self._take(cells)

    def _take(self, cells: list[str]) -> None:
        if not _is_sample(cells) or len(cells) != len(self.names):
            self.n_garbled += cells not in self._printed_names
            return
        clock = next((i for i, name in enumerate(self.names) if is_time_name(name)), None)
        time = 0.0 if clock is None else float(cells[clock])
        doubtful, self._doubtful = self._doubtful, None
        if time >= self._time:
            self.n_garbled += doubtful is not None  # it had lost a digit
        elif doubtful is None:
            self._doubtful = cells
            return
        else:  # the board has started again
            self._start_file()
            self._write(doubtful)
        self._time = time
        self._write(cells)

    def _write(self, cells: list[str]) -> None:
        (self._file or self._start_file()).write(",".join(cells) + "\n")
        self.n_samples += 1

    def _start_file(self) -> TextIO:
        if self._file:
            self._file.close()
        self.folder.mkdir(parents=True, exist_ok=True)
        paths = (self.folder / f"{self.label}_{number:03}.csv" for number in count(1))
        self.files.append(next(path for path in paths if not path.exists()))
        self._file = self.files[-1].open("x", buffering=1, encoding="utf-8")
        self._file.write(",".join(self.names) + "\n")
        return self._file


def _is_sample(cells: list[str]) -> bool:
    return all(map(PLAIN_NUMBER.fullmatch, cells))
