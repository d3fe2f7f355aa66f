"""What a cell holds: nothing, a number, a date or a category."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from leanmargin._data.arrays import Array

MISSING = frozenset(
    ["", "?", "na", "n/a", "n.a.", "nan", "null", "#n/a", "#div/0!", "#value!", "#ref!", "#num!"]
)
MISSING_NUMBER = MISSING | {"-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "none"}
"""Among numbers these mean nothing, but "-" or "none" can be a category."""

PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T].+)?")
EPOCH = pd.Timestamp(0, unit="s", tz="UTC")


def from_polars(table: Any) -> Any:
    """Return a polars frame as a pandas one, without needing pyarrow, and all else as it is."""
    if not (type(table).__module__.startswith("polars") and hasattr(table, "get_columns")):
        return table
    columns = {}
    for column in table.get_columns():
        is_coded = str(column.dtype).startswith(("Categorical", "Enum"))
        columns[column.name] = pd.Series(column.to_numpy(), dtype="category" if is_coded else None)
    return pd.DataFrame(columns)


def tidy(cell: Any) -> str:
    """Return a cell as text, without stray spaces or a second way to write the same letter."""
    if not isinstance(cell, str):
        if pd.isna(cell):
            return ""
        return str(cell).removesuffix(".0")
    return " ".join(unicodedata.normalize("NFKC", cell).replace("\0", "").split())


def name_key(name: Any) -> str:
    return tidy(name).casefold()


def category_key(cell: Any, ignore_case: bool = True) -> str:
    """Return the same text for every spelling of a category, and "" for a missing one."""
    text = tidy(cell)
    folded = text.casefold()
    if folded in MISSING:
        return ""
    # A spreadsheet turns the code 07 into 7, and a data frame turns it into 7.0.
    if len(text) < 16 and re.fullmatch(r"[-+]?\d+(\.0*)?", text):
        return str(int(float(text)))
    return folded if ignore_case or folded in ("true", "false") else text


def category_keys(column: pd.Series, ignore_case: bool = True) -> Array:
    return each_distinct(column, lambda cell: category_key(cell, ignore_case), object)


def spellings(column: pd.Series, ignore_case: bool = True) -> dict[str, Counter[str]]:
    """Count the spellings of each category, by its key."""
    found: dict[str, Counter[str]] = {}
    for cell, count in column.value_counts(dropna=False, sort=False).items():
        if count:
            key = category_key(cell, ignore_case)
            found.setdefault(key, Counter())[tidy(cell) if key else ""] += count
    return found


def each_distinct(column: pd.Series, convert: Callable[[Any], Any], dtype: type) -> Array:
    """Convert every cell, calling `convert` once for each distinct one."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    converted: Array = np.array([convert(cell) for cell in distinct], dtype=dtype)
    return np.asarray(converted[codes])


def as_numbers(column: pd.Series) -> Array:
    """Return floats: NaN for a missing cell, and infinity for one that is not a number."""
    if pd.api.types.is_numeric_dtype(column):
        return np.asarray(column.to_numpy(dtype=np.float64, na_value=np.nan))
    return each_distinct(column, _number, np.float64)


def as_days(column: pd.Series) -> Array:
    """Return days since 1970: NaN for a missing cell, and infinity for one that is not a date."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return _days(pd.to_datetime(column, utc=True))
    text = pd.Series(each_distinct(column, tidy, object))
    dated = each_distinct(text, lambda cell: bool(ISO_DATE.fullmatch(cell)), bool)
    days = _days(pd.to_datetime(text.where(dated), format="ISO8601", utc=True, errors="coerce"))
    missing = each_distinct(text, lambda cell: cell.casefold() in MISSING_NUMBER, bool)
    return np.where(np.isnan(days) & ~missing, np.inf, days)


def quoted(values: Iterable[Any], most: int = 8) -> str:
    """List values for a message, cutting a long list or a long value short."""
    shown = [repr(value[:60]) if isinstance(value, str) else str(value) for value in values]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def _number(cell: Any) -> float:
    text = tidy(cell)
    if text.casefold() in MISSING_NUMBER:
        return np.nan
    return float(text) if PLAIN_NUMBER.fullmatch(text) else np.inf


def _days(dates: pd.Series) -> Array:
    days = (dates - EPOCH).dt.total_seconds() / 86_400
    return np.asarray(days.to_numpy(dtype=np.float64, na_value=np.nan))


def match_columns(wanted: Iterable[Any], present: Iterable[Any]) -> list[int]:
    """Return the position of each wanted name. Case matters only where it tells two apart."""
    names = [str(name) for name in present]
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        exact.setdefault(name, []).append(position)
        loose.setdefault(name_key(name), []).append(position)
    found = [(str(name), exact.get(str(name)) or loose.get(name_key(name), [])) for name in wanted]
    if absent := [name for name, positions in found if not positions]:
        raise ValueError(
            f"The table has no column {quoted(absent)}. Its columns are {quoted(names, 20)}."
        )
    if doubled := [name for name, positions in found if len(positions) > 1]:
        raise ValueError(f"More than one column is named {quoted(doubled)}. Rename all but one.")
    return [positions[0] for _, positions in found]
