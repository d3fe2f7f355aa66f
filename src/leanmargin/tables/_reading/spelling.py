"""Numbers and dates as different countries write them."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from leanmargin._data.arrays import Array
from leanmargin._data.cells import MISSING_NUMBER, tidy
from leanmargin.tables._reading.hints import Hints


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"
    return re.compile(rf"[-+\u2212]?(?:[$€£¥] ?)?{digits}(?: ?[%$€£¥])?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_ORNAMENTS = dict.fromkeys(" '\u2019%$€£¥") | {"\u2212": "-"}
_TO_PLAIN = {
    ".": str.maketrans(_ORNAMENTS | {",": None}),
    ",": str.maketrans(_ORNAMENTS | {".": None, ",": "."}),
}

_TIME = r"(?:,?[ T]\d{1,2}:\d\d.*)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(?:\d{{4}}|\d\d){_TIME}")
_MONTH_NAMED = rf"(?:\d\d?[-. ]+{_MONTH}|{_MONTH} \d\d?,?)[- ]\d{{2,4}}"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}-(?:0[1-9]|1[0-2])"
_CLEAR_DATE = re.compile(rf"(?:{_YEAR_FIRST}|{_MONTH_NAMED}){_TIME}", re.IGNORECASE)


class Spelling:
    """Reads cells as numbers and dates, learning the file's habits from those that are clear.

    A cell that is neither stays text, for the encoder to refuse or to take as a category.
    """

    def __init__(self, hints: Hints, semicolons: bool) -> None:
        self._hints = hints
        self._semicolons = semicolons
        self._decimals_seen: set[str] = set()
        self._day_first_seen: set[bool] = set()

    def read(self, columns: dict[str, Any]) -> dict[str, Any]:
        """Return the columns, with those that are mostly numbers or dates converted."""
        written = {
            name: _Written(name, cells)
            for name, cells in columns.items()
            if not isinstance(cells, np.ndarray) or cells.dtype == object
        }
        for column in written.values():
            if len(column.decimals) == 1:
                self._decimals_seen |= column.decimals
            self._day_first_seen |= column.day_first
        return columns | {name: self._convert(column) for name, column in written.items()}

    def _convert(self, column: "_Written") -> Array:
        if column.decimals:
            decimal = self._decimal(column)
            return column.converted({text: _number(text, decimal) for text in column.texts})
        if column.dates:
            return column.converted(self._dates(column))
        return column.converted({})

    def _decimal(self, column: "_Written") -> str:
        if self._hints.decimal:
            return self._hints.decimal
        for decimals in (column.decimals, self._decimals_seen):
            if len(decimals) == 1:
                return next(iter(decimals))
        for text in column.texts:
            if _NUMBER["."].fullmatch(text) and ("," in text or ("." in text and self._semicolons)):
                raise ValueError(
                    f"In column {column.name!r}, {text!r} could have decimals or thousands. "
                    f"Name the decimal mark: --decimal point or --decimal comma."
                )
        return "."

    def _dates(self, column: "_Written") -> dict[str, Any]:
        year_last = [text for text in column.dates if _YEAR_LAST.fullmatch(text)]
        day_first = self._hints.day_first
        if year_last and day_first is None:
            orders = column.day_first or self._day_first_seen
            if len(orders) != 1:
                raise ValueError(
                    f"In column {column.name!r}, dates such as {year_last[0]!r} could have the "
                    f"day or the month first. Say which: --dates day-first or --dates month-first."
                )
            day_first = next(iter(orders))
        clear = [text for text in column.dates if not _YEAR_LAST.fullmatch(text)]
        return _iso_dates(clear, False) | _iso_dates(year_last, bool(day_first))


class _Written:
    """A column's distinct cells, and the ways of reading them that fit."""

    def __init__(self, name: str, cells: Any) -> None:
        self.name = name
        self._codes, distinct = pd.factorize(
            np.fromiter(cells, dtype=object, count=len(cells)), use_na_sentinel=False
        )
        # A workbook's true numbers are already read, whatever the text around them looks like.
        self._cells = [cell if type(cell) is float else tidy(cell) for cell in distinct]
        texts = [cell for cell in self._cells if isinstance(cell, str)]
        self.texts = [text for text in texts if text.casefold() not in MISSING_NUMBER]

        fits = {mark: sum(map(bool, map(_NUMBER[mark].fullmatch, self.texts))) for mark in ".,"}
        best = max(fits.values())
        mostly_numbers = 2 * best >= len(self.texts) or len(texts) < len(self._cells) / 2
        self.decimals = {mark for mark in fits if mostly_numbers and fits[mark] == best}

        dates = [] if mostly_numbers else list(filter(_is_date, self.texts))
        self.dates = dates if 2 * len(dates) >= len(self.texts) else []
        self.day_first: set[bool] = set()
        for match in filter(None, map(_YEAR_LAST.fullmatch, self.dates)):
            if int(match[1]) > 12 or match[2] == ".":
                self.day_first.add(True)
            if int(match[3]) > 12:
                self.day_first.add(False)

    def converted(self, readings: dict[str, Any]) -> Array:
        values = [
            readings.get(cell, cell) if isinstance(cell, str) else cell for cell in self._cells
        ]
        left = [value for value in values if isinstance(value, str)]
        if len(left) < len(values) and all(text.casefold() in MISSING_NUMBER for text in left):
            numbers = [np.nan if isinstance(value, str) else value for value in values]
            return np.asarray(np.array(numbers, dtype=np.float64)[self._codes])
        return np.asarray(np.array(values, dtype=object)[self._codes])


def _number(text: str, decimal: str) -> float | str:
    if not _NUMBER[decimal].fullmatch(text):
        return text
    value = float(text.translate(_TO_PLAIN[decimal]))
    return value / 100 if text.endswith("%") else value


def _is_date(text: str) -> bool:
    return bool(_CLEAR_DATE.fullmatch(text) or _YEAR_LAST.fullmatch(text))


def _iso_dates(texts: list[str], day_first: bool) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):  # pandas comments on each unusual spelling
        dates = pd.to_datetime(texts, format="mixed", dayfirst=day_first, utc=True, errors="coerce")
    written = dates.strftime("%Y-%m-%d %H:%M:%S.%f").str.removesuffix(" 00:00:00.000000")
    return {text: iso for text, iso in zip(texts, written, strict=True) if isinstance(iso, str)}
