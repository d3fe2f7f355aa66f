"""How one column becomes features. These records are all that a fitted encoder holds."""

import re
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from leanmargin._data import cells
from leanmargin._data.arrays import Array

Kind: TypeAlias = Literal["number", "date", "category"]

MAX_CATEGORIES = 100
"""Only a column's commonest categories get a feature, which bounds the width of the matrix."""

MAX_MAGNITUDE = 1e100
"""A larger number is some program's mark for a missing value, and its square could overflow."""

_IF_CODES = " If it holds codes, name it as categorical (--categorical)."
_MEASUREMENT = re.compile(r"[<>~=]* ?[-+]?\d[\d.,]* ?[^\d\s]{0,8}")


@dataclass(frozen=True)
class NumberColumn:
    """One feature: (value - center) / scale, with `fill` for a missing value."""

    name: str
    kind: Literal["number", "date"]  # a date counts as days since 1970
    fill: float
    center: float
    scale: float

    @classmethod
    def fit(cls, name: str, kind: Literal["number", "date"], column: pd.Series) -> Self:
        values = checked_values(column, kind)
        missing = np.isnan(values)
        fill = 0.0 if missing.all() else float(np.median(values[~missing]))
        values = np.where(missing, fill, values)
        scale = float(values.std()) if np.ptp(values) > 1 / MAX_MAGNITUDE else 1.0
        return cls(name, kind, fill, float(values.mean()), scale)

    @property
    def feature_names(self) -> list[str]:
        return [self.name]

    def encode(self, column: pd.Series, features: Array) -> None:
        values = checked_values(column, self.kind)
        features[:, 0] = (np.where(np.isnan(values), self.fill, values) - self.center) / self.scale

    def decode(self, features: Array) -> Any:
        values = features[:, 0] * self.scale + self.center
        if self.kind == "date":
            return np.round(values * 86_400).astype("datetime64[s]")
        return values


@dataclass(frozen=True)
class CategoryColumn:
    """A 0/1 feature for each of `categories`, where "" is a missing value. Others are all zero."""

    name: str
    categories: tuple[str, ...]
    baseline: str | None  # of just two categories, the commoner one, which needs no feature
    ignore_case: bool
    kind: Literal["category"] = "category"

    @classmethod
    def fit(cls, name: str, column: pd.Series, ignore_case: bool) -> Self:
        found = cells.spellings(column, ignore_case)
        ranked = sorted(found, key=lambda key: (-found[key].total(), key))

        def spelled(key: str) -> str:
            return found[key].most_common(1)[0][0]

        if len(ranked) == 2:
            return cls(name, (spelled(ranked[1]),), spelled(ranked[0]), ignore_case)
        # A category seen once can only help to memorise its row.
        kept = [key for key in ranked[:MAX_CATEGORIES] if found[key].total() > 1]
        return cls(name, tuple(spelled(key) for key in sorted(kept)), None, ignore_case)

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}={category or '(missing)'}" for category in self.categories]

    def encode(self, column: pd.Series, features: Array) -> None:
        positions = self.positions(column)
        rows = np.flatnonzero((positions >= 0) & (positions < len(self.categories)))
        features[rows, positions[rows]] = 1

    def decode(self, features: Array) -> Any:
        """Return the nearest category, since a learned vector can lie between several."""
        if self.baseline is not None:
            return np.where(features[:, 0] > 0.5, self.categories[0], self.baseline)
        if not self.categories:
            return np.full(len(features), "")
        return np.array(self.categories)[features.argmax(axis=1)]

    def is_unknown(self, column: pd.Series) -> Array:
        """Mark the filled cells whose category the model knows nothing about."""
        return np.asarray((self.positions(column) < 0) & (cells.category_keys(column) != ""))

    def positions(self, column: pd.Series) -> Array:
        known = self.categories if self.baseline is None else (*self.categories, self.baseline)
        positions = {
            cells.category_key(value, self.ignore_case): i for i, value in enumerate(known)
        }
        return cells.each_distinct(
            column, lambda cell: positions.get(cells.category_key(cell, self.ignore_case), -1), int
        )


Column: TypeAlias = NumberColumn | CategoryColumn


def infer_kind(column: pd.Series) -> Kind:
    """Tell what a column holds. Numbers with text among them are refused, not made categories."""
    if column.dtype.kind in "iuf":
        return "number"
    if pd.api.types.is_bool_dtype(column) or isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if pd.api.types.is_datetime64_any_dtype(column):
        return "date"
    kinds: tuple[Literal["number", "date"], ...] = ("number", "date")
    for kind in kinds:
        values = cells.as_numbers(column) if kind == "number" else cells.as_days(column)
        unreadable = np.isinf(values)
        if np.isfinite(values).sum() >= max(1, unreadable.sum()):
            _refuse_unreadable(column, unreadable, kind, _IF_CODES)
            return kind
    # Numbers can also hide behind units, or among many cells that say "not measured".
    distinct = [cells.tidy(cell) for cell in column.dropna().unique()]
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
            f"{cells.quoted([str(column.iloc[first])])}{others}. Write a plain {kind}, or nothing."
            + remedy
        )
