"""Audacity's label files: a line for each mark, with its start and end in seconds and its text."""

import re
from pathlib import Path
from typing import NamedTuple

ENDINGS = (".txt", ".labels.txt", "_labels.txt", "-labels.txt", " labels.txt")
_SECONDS = r"(\d+(?:[.,]\d+)?)"
_MARK = re.compile(rf"{_SECONDS}\t{_SECONDS}(?:\t(.*))?")
_FREQUENCIES = "\\"  # starts the line after a mark that also selects a band


class Mark(NamedTuple):
    start: float
    end: float
    label: str


def label_file_of(recording: Path) -> Path | None:
    """Return the file beside a recording that has its name and starts with a mark."""
    stem = recording.name.removesuffix(".gz").rpartition(".")[0]
    for path in (recording.with_name(stem + ending) for ending in ENDINGS):
        if path != recording and path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as text:
                if _MARK.fullmatch(text.readline(1000).strip()):
                    return path
    return None


def read_marks(path: Path) -> list[Mark]:
    marks = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not line.strip() or line.startswith(_FREQUENCIES):
            continue
        if not (found := _MARK.fullmatch(line.strip())):
            raise ValueError(
                f"Line {number} of {path} is no label. Each has its start and end in seconds and "
                f"its text, between tabs. Correct it, or export the labels again."
            )
        start, end = sorted(float(cell.replace(",", ".")) for cell in found.groups()[:2])
        marks.append(Mark(start, end, (found[3] or "").strip()))
    return sorted(marks)
