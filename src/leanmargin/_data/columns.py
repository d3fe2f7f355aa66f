"""How one column becomes features. These records are all that a fitted encoder holds."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from leanmargin._data import cells
from leanmargin._data.arrays import Array
from leanmargin._data.gaps import informative_gaps

Kind: TypeAlias = Literal["number", "date", "category"]

MAX_CATEGORIES, LONG_TABLE_CATEGORIES, CATEGORY_VALUES = 1000, 100, 2**25
"""Only a column's commonest categories get a feature. As rows grow, fewer do, to bound memory."""

MAX_MAGNITUDE = 1e100
"""A larger number is some program's mark for a missing value, and its square could overflow."""

FAR_FILL = 100
"""How many of its column's ranges below the least value a detector puts an unexpected gap."""

_IF_CODES = " If the column holds codes, name it as categorical (--categorical)."
_MEASUREMENT = re.compile(
    r"[<>~=≤≥(]* ?[-+]?(?:(?:[A-Z]{0,2}[$€£¥₹]|USD|EUR|GBP|CHF) ?)?[-+]?\d[\d.,]* ?[^\d\s]{0,8}"
)


@dataclass(frozen=True)
class NumberColumn:
    """One feature: (value - center) / scale, with `fill` for a missing value."""

    name: str
    kind: Literal["number", "date"]  # a date counts as days since 1970
    fill: float
    center: float
    scale: float
    flags_gaps: bool = False  # whether a second feature is 1 where the value is missing

    @property
    def feature_names(self) -> list[str]:
        return [self.name, f"{self.name}=(missing)"] if self.flags_gaps else [self.name]


@dataclass(frozen=True)
class CategoryColumn:
    """A 0/1 feature for each of `categories`, where "" is a missing value. Others are all zero."""

    name: str
    categories: tuple[str, ...]
    baseline: str | None  # of just two categories, the commoner one, which needs no feature
    ignore_case: bool
    kind: Literal["category"] = "category"
    commonest: str | None = None  # what a typical row holds
    flags_unseen: bool = False  # whether a last feature is 1 for every other category

    @classmethod
    def fit(
        cls, name: str, column: pd.Series, ignore_case: bool, not_missing: Collection[str] = ()
    ) -> Self:
        if isinstance(column.dtype, pd.CategoricalDtype):
            ignore_case = ignore_case and not cells.differ_by_case(column.dtype.categories)
        found = cells.spellings(column, ignore_case, not_missing)
        ranked = sorted(found, key=lambda key: (-found[key].total(), key))

        def spelled(key: str) -> str:
            return found[key].most_common(1)[0][0]

        commonest = spelled(ranked[0]) if ranked else None
        if len(ranked) == 2:
            return cls(name, (spelled(ranked[1]),), commonest, ignore_case, commonest=commonest)
        # A category seen once can only help to memorise its row.
        most = np.clip(CATEGORY_VALUES // (len(column) or 1), LONG_TABLE_CATEGORIES, MAX_CATEGORIES)
        kept = [key for key in ranked[:most] if found[key].total() > 1]
        categories = tuple(spelled(key) for key in sorted(kept))
        return cls(name, categories, None, ignore_case, commonest=commonest)

    @property
    def feature_names(self) -> list[str]:
        categories = (*self.categories, "(other)") if self.flags_unseen else self.categories
        return [f"{self.name}={category or '(missing)'}" for category in categories]

    def is_unknown(self, column: pd.Series) -> Array:
        """Mark the filled cells whose category the model knows nothing about."""
        return np.asarray((self.positions(column) < 0) & (cells.category_keys(column) != ""))

    def positions(self, column: pd.Series) -> Array:
        known = self.categories if self.baseline is None else (*self.categories, self.baseline)
        return cells.each_distinct(column, cells.finder(known, self.ignore_case), int)


Column: TypeAlias = NumberColumn | CategoryColumn


def fit_columns(
    table: pd.DataFrame,
    categorical: Collection[int],
    ignore_case: bool,
    standardize: bool,
    not_missing: Collection[str] = (),
    flag_unseen: bool = False,
    y: ArrayLike | None = None,
) -> list[Column]:
    """Return a record for each column. Those that already hold numbers are done in one piece.

    With `flag_unseen`, a new category and a gap in a column that had none stand out as outliers.
    With `y`, a column of numbers whose gaps say something about it gets a flag for them.
    """
    names = [str(name) for name in table.columns]
    is_plain = np.array([dtype.kind in "iuf" for dtype in table.dtypes], dtype=bool)
    is_plain[list(categorical)] = False
    values = np.zeros(table.shape, order="F")
    values[:, is_plain] = table.iloc[:, is_plain].to_numpy(np.float64, na_value=np.nan)
    is_plain &= ~(np.abs(values) > MAX_MAGNITUDE).any(axis=0)
    found: dict[int, Column] = {}
    dates = set()
    for position in np.flatnonzero(~is_plain).tolist():
        column = table.iloc[:, position]
        kind = "category" if position in categorical else infer_kind(column)
        if kind == "category":
            fitted = CategoryColumn.fit(names[position], column, ignore_case, not_missing)
            found[position] = replace(fitted, flags_unseen=flag_unseen and bool(fitted.categories))
        else:
            values[:, position] = checked_values(column, kind)
            if kind == "date":
                dates.add(position)

    gaps = np.isnan(values)
    fills = np.median(values, axis=0)
    for position in np.flatnonzero(gaps.any(axis=0)).tolist():
        given = values[~gaps[:, position], position]
        fills[position] = np.median(given) if len(given) else 0.0
    np.copyto(values, fills, where=gaps)
    if flag_unseen:
        fills = outlying_fills(values, gaps, fills)
    centers, scales = np.zeros(len(names)), np.ones(len(names))
    if standardize:
        varies = np.ptp(values, axis=0) > 1 / MAX_MAGNITUDE
        centers, scales = values.mean(axis=0), np.where(varies, values.std(axis=0), 1.0)
    flags = np.zeros(len(names), bool) if y is None else informative_gaps(gaps, y)
    numbers = zip(names, *(v.tolist() for v in (fills, centers, scales, flags)), strict=True)
    return [
        found.get(position) or NumberColumn(name, "date" if position in dates else "number", *rest)
        for position, (name, *rest) in enumerate(numbers)
    ]


def outlying_fills(values: Array, gaps: Array, medians: Array) -> Array:
    """Return a value far below each column that has no gap, and the median of the others."""
    counts = gaps.sum(axis=0)
    # Many columns with just one gap show that normal rows will have gaps in new columns too.
    if (counts == 1).sum() > max(1, len(values) / 50):
        return medians
    lows, ranges = values.min(axis=0), np.ptp(values, axis=0)
    ranges = np.where(ranges > 0, ranges, np.maximum(np.abs(lows), 1))
    return np.where(counts == 0, lows - FAR_FILL * ranges, medians)


def infer_kind(column: pd.Series) -> Kind:
    """Tell what a column holds. Numbers with text among them are refused, not made categories."""
    if column.dtype.kind in "iufm":
        return "number"
    if pd.api.types.is_bool_dtype(column) or isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if pd.api.types.is_datetime64_any_dtype(column) or isinstance(column.dtype, pd.PeriodDtype):
        return "date"
    distinct = {cells.tidy(cell) for cell in column.unique()} - cells.MISSING
    if cells.are_codes(distinct):
        return "category"
    kinds: list[Literal["number", "date"]] = ["number"]
    if any(map(cells.ISO_DATE.fullmatch, distinct)):
        kinds.append("date")
    for kind in kinds:
        values = cells.as_numbers(column) if kind == "number" else cells.as_days(column)
        unreadable = np.isinf(values)
        if np.isfinite(values).sum() >= max(1, unreadable.sum()):
            _refuse_unreadable(column, unreadable, kind, _IF_CODES)
            return kind
    # Numbers can also hide behind units, or among many cells that say "not measured".
    measured = [text for text in distinct if _MEASUREMENT.fullmatch(text)]
    if len(measured) > max(5, len(distinct) / 2):
        _refuse_unreadable(column, np.isinf(cells.as_numbers(column)), "number", _IF_CODES)
    return "category"


def checked_values(column: pd.Series, kind: Literal["number", "date"]) -> Array:
    values = cells.as_numbers(column) if kind == "number" else cells.as_days(column)
    _refuse_unreadable(column, np.abs(values) > MAX_MAGNITUDE, kind)
    return values


def _refuse_unreadable(column: pd.Series, unreadable: Array, kind: str, remedy: str = "") -> None:
    if unreadable.any():
        first, count = int(unreadable.argmax()), int(unreadable.sum())
        others = f" ({count:,} such cells in all)" if count > 1 else ""
        raise ValueError(
            f"Column {column.name!r} holds {kind}s, but row {column.index[first]} has "
            f"{cells.quoted([str(column.iloc[first])])}{others}. Write a plain {kind}, or nothing; "
            f"if that text means missing, give it to --missing.{remedy}"
        )
