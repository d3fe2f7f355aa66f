"""What the user, or a model's training table, can say to settle what a file leaves open."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Hints:
    """Anything that is None is worked out from the file.

    Attributes:
        header_row: 0 if the table has no header.
        missing: Further words or numbers that stand for an empty cell.
        remembered: What `Table.settled` said of the training table. The file's own signs come
            first, since it may have been saved by another program.
    """

    separator: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    decimal: str | None = None
    day_first: bool | None = None
    sheet: str | None = None
    missing: Sequence[str] = ()
    remembered: Mapping[str, Any] = field(default_factory=dict)
