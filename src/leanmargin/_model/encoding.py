"""The stage that turns a raw row, with its gaps and categories, into features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from leanmargin._data.arrays import Array, Matrix, dense
from leanmargin._data.cells import match_columns
from leanmargin._data.columns import CategoryColumn, checked_values

Number = TypeVar("Number", float, Array)


class Reading(IntEnum):
    """What a feature reads from its column."""

    NUMBER = 0
    CATEGORY = 1  # 1 if the column holds the feature's code, else 0
    ABSENCE = 2  # 1 if the column is missing, else 0


@dataclass(frozen=True)
class Input:
    """One entry of the raw row. A category arrives as its position in `categories.known`."""

    name: str
    is_date: bool = False
    categories: CategoryColumn | None = None

    @property
    def codes(self) -> dict[int, str]:
        """Return the categories that have a code. The missing one is written as missing."""
        if self.categories is None:
            return {}
        known = (*self.categories.categories, self.categories.baseline)
        return {code: category for code, category in enumerate(known) if category}

    def encode(self, cells: pd.Series) -> Array:
        if self.categories is None:
            return checked_values(cells, "date" if self.is_date else "number")
        codes = self.categories.positions(cells)
        known = np.isin(codes, list(self.codes)) | self.categories.is_unknown(cells)
        return np.where(known, codes, np.nan)


@dataclass(frozen=True)
class Feature:
    """(reading - center) * factor, with the reading clipped, or `fill` if it is missing.

    Attributes:
        fill: None if the model takes no missing value here.
        is_scaled: Whether a scaler has made its spread about one.
    """

    column: int
    reading: Reading = Reading.NUMBER
    code: int = 0
    center: float = 0.0
    factor: float = 1.0
    fill: float | None = None
    low: float = -np.inf
    high: float = np.inf
    is_scaled: bool = False

    def value_at(self, reading: Number) -> Number:
        return (reading - self.center) * self.factor

    def reading_at(self, value: float) -> float:
        return value / self.factor + self.center

    def rescaled(self, origin: float, factor: float) -> "Feature":
        """Return the feature (this one - origin) * factor."""
        return replace(self, center=self.reading_at(origin), factor=self.factor * factor)


@dataclass(frozen=True)
class Encoding:
    """From a raw row to features.

    Attributes:
        marker: The number that stands for a missing value.
    """

    inputs: tuple[Input, ...]
    features: tuple[Feature, ...]
    marker: float = np.nan

    def raw_rows(self, table: Any) -> Array:
        """Return a data frame or a matrix as the numbers that an export takes."""
        if isinstance(table, pd.DataFrame):
            names = [entry.name for entry in self.inputs]
            if names != unnamed(len(names)) or set(names) <= set(table.columns):
                table = table.iloc[:, match_columns(names, table.columns)]
            if table.shape[1] == len(names):
                columns = zip(self.inputs, table.items(), strict=True)
                table = np.column_stack([entry.encode(cells) for entry, (_, cells) in columns])
        rows = dense(table)
        if rows.ndim != 2 or rows.shape[1] != len(self.inputs) or not len(rows):
            raise ValueError(f"Give rows of {len(self.inputs)} columns, not shape {rows.shape}.")
        return rows

    def apply(self, X: Matrix) -> Array:
        """Return the features of `raw_rows`."""
        rows = dense(X)
        features = np.empty((len(rows), len(self.features)), order="F")
        for position, feature in enumerate(self.features):
            features[:, position] = feature.value_at(self._read(feature, rows[:, feature.column]))
        return features

    def _read(self, feature: Feature, cells: Array) -> Array:
        if feature.reading is Reading.CATEGORY:
            return np.asarray(cells == feature.code)
        if feature.reading is Reading.ABSENCE:
            return self.is_missing(cells)
        clipped = cells.clip(feature.low, feature.high)
        if feature.fill is None:
            return clipped
        return np.where(self.is_missing(cells), feature.fill, clipped)

    def is_missing(self, values: Array) -> Array:
        return np.asarray(np.isnan(values) if np.isnan(self.marker) else values == self.marker)


def unnamed(count: int) -> list[str]:
    return [f"x{position}" for position in range(count)]


def gathered(features: Sequence[Feature], field: str) -> Array:
    return np.array([getattr(feature, field) for feature in features])
