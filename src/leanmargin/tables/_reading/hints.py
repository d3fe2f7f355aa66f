"""What the user can say about a file, to settle what the file itself leaves open."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hints:
    separator: str | None = None
    encoding: str | None = None
    header_row: int | None = None  # 0: the table has no header
    decimal: str | None = None
    day_first: bool | None = None
    sheet: str | None = None
