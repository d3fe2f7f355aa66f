"""The commands' options. Here are those that several share.

`--help` and a wrong option need no more than this package, so it imports nothing slow.
"""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from leanmargin._data.files import check_writable, is_special
from leanmargin._data.hints import Hints


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


class DateOrder(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


class Precision(StrEnum):
    FLOAT32 = "float32"
    INT8 = "int8"
    FIXED = "fixed"


TABLE_HELP = "CSV or other delimited text, xlsx, Parquet, ARFF or LIBSVM; - is standard input."
TablePath = Annotated[Path, typer.Argument(metavar="TABLE", help=TABLE_HELP)]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
Normal = Annotated[
    str | None, typer.Option(metavar="LABEL", help="For anomalies: the target's normal label.")
]


def _reading(text: str, **settings: Any) -> Any:
    panel = "Reading the table (each is worked out from the file if not given)"
    return typer.Option(help=text, rich_help_panel=panel, **settings)


@dataclass(frozen=True)
class ReadingOptions:
    separator: Annotated[str | None, _reading("One character, tab or space.")] = None
    encoding: Annotated[str | None, _reading("Such as utf-8 or cp1252.")] = None
    header_row: Annotated[int | None, _reading("The row of names; 0 if none.", min=0)] = None
    decimal: Annotated[DecimalMark | None, _reading("The mark in numbers like 1,234.")] = None
    dates: Annotated[DateOrder | None, _reading("The order in dates like 01/02/2024.")] = None
    sheet: Annotated[str | None, _reading("The workbook's sheet.")] = None
    missing: Annotated[
        list[str] | None, _reading("Stands for an empty cell. Repeatable.", metavar="WORD")
    ] = None

    def hints(self, remembered: dict[str, Any] | None = None) -> Hints:
        """`remembered` is a model file's `table`, which says how its training table was read."""
        return Hints(
            self.separator,
            self.encoding,
            self.header_row,
            {DecimalMark.POINT: ".", DecimalMark.COMMA: ",", None: None}[self.decimal],
            None if self.dates is None else self.dates is DateOrder.DAY_FIRST,
            self.sheet,
            tuple(self.missing or ()),
            (remembered or {}).get("reading", {}),
        )


def given_settings(**settings: Any) -> dict[str, Any]:
    """Return the options as parameters, leaving those not given to the estimator's defaults."""
    return {name: _setting_value(value) for name, value in settings.items() if value is not None}


def _setting_value(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return int(value) if value.isdecimal() else float(value)
    except ValueError:
        return None if value.lower() == "none" else value.lower()


def check_outputs(outputs: list[Path | None], inputs: list[Path]) -> None:
    """Refuse, before any work, an output that cannot be written or would destroy another file."""
    taken = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        if path.resolve() in taken and not is_special(path):
            raise ValueError(f"Writing {path} would replace a file in use. Choose another name.")
        check_writable(path)
        taken.add(path.resolve())
