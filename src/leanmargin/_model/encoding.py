"""The stage that turns a raw row, with its gaps and categories, into features."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from leanmargin._data.arrays import Array, Matrix, dense
from leanmargin._data.blocks import stack_blocks
from leanmargin._data.cells import from_polars, match_columns, tidy
from leanmargin._data.columns import MAX_MAGNITUDE, CategoryColumn, Column, checked_values

Number = TypeVar("Number", float, Array)


class Reading(IntEnum):
    """What a feature reads from its column."""

    NUMBER = 0
    CATEGORY = 1  # 1 if the column holds the feature's code, else 0
    ABSENCE = 2  # 1 if the column is missing, else 0


@dataclass(frozen=True)
class Levels:
    """The categories of a scikit-learn encoder, which match only as they are spelled."""

    cells: tuple[str | int | float, ...]

    @property
    def codes(self) -> dict[int, str | int | float]:
        """Whole numbers that fit 16 bits are their own codes, so a matrix goes in as it is."""
        if all(
            not isinstance(cell, str) and 0 <= cell < 2**15 and not cell % 1 for cell in self.cells
        ):
            return {int(cell): cell for cell in self.cells}
        return dict(enumerate(self.cells))

    def encode(self, cells: pd.Series) -> Array:
        codes = {cell: code for code, cell in self.codes.items()}
        # A file gives numbers as text.
        codes |= {tidy(cell): code for cell, code in codes.items() if not isinstance(cell, str)}
        found = [codes.get(cell, -1) for cell in cells]
        return np.where(cells.isna(), np.nan, found)


@dataclass(frozen=True)
class Input:
    """One entry of the raw row. A category arrives as its code, or as -1 if it has none."""

    name: str
    is_date: bool = False
    categories: CategoryColumn | Levels | None = None

    @property
    def codes(self) -> dict[int, str]:
        """Return the categories that have a code. The missing one is written as missing."""
        if self.categories is None:
            return {}
        if isinstance(self.categories, Levels):
            return {code: str(cell) for code, cell in self.categories.codes.items()}
        known = (*self.categories.categories, self.categories.baseline)
        return {code: category for code, category in enumerate(known) if category}

    def encode(self, cells: pd.Series) -> Array:
        if self.categories is None:
            return checked_values(cells, "date" if self.is_date else "number")
        which, distinct = pd.factorize(cells, use_na_sentinel=False)
        values = pd.Series(distinct, name=cells.name)
        if isinstance(self.categories, Levels):
            return np.asarray(self.categories.encode(values)[which])
        codes = self.categories.positions(values)
        known = np.isin(codes, list(self.codes)) | self.categories.is_unknown(values)
        return np.asarray(np.where(known, codes, np.nan)[which])

    def decode(self, values: Array) -> Any:
        if self.categories is not None:
            names = getattr(self.categories, "codes", self.codes)
            return pd.Series(values).map(names | {-1: "(other)"} if -1 in values else names)
        return np.round(values * 86_400).astype("datetime64[s]") if self.is_date else values


@dataclass(frozen=True)
class Feature:
    """(reading - center) * factor, with the reading clipped, or `fill` if it is missing.

    Attributes:
        fill: None if a number may not be missing. A category's is 1 if it stands in for a gap.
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
        if isinstance(table := from_polars(table), pd.DataFrame):
            names = [entry.name for entry in self.inputs]
            is_named = names != unnamed(len(names)) or set(names) <= set(table.columns)
            if is_named and names != table.columns.tolist():
                table = table.iloc[:, match_columns(names, table.columns)]
        elif (
            any(entry.categories for entry in self.inputs) and np.asarray(table).dtype.kind in "OU"
        ):
            table = pd.DataFrame(table)
        if isinstance(table, pd.DataFrame) and table.shape[1] == len(self.inputs):
            table = self._encoded(table)
        rows = dense(table)
        if rows.ndim != 2 or rows.shape[1] != len(self.inputs) or not len(rows):
            raise ValueError(f"Give rows of {len(self.inputs)} columns, not shape {rows.shape}.")
        return rows

    def _encoded(self, table: pd.DataFrame) -> Array:
        """Take plain numbers in one piece, and other columns one at a time, if they are read."""
        is_plain = np.array(
            [
                entry.categories is None and not entry.is_date and dtype.kind in "iuf"
                for entry, dtype in zip(self.inputs, table.dtypes, strict=True)
            ]
        )
        rows = np.zeros(table.shape, order="F")
        numbers = table.iloc[:, is_plain].to_numpy(np.float64, na_value=np.nan)
        rows[:, is_plain] = numbers
        is_plain[is_plain] = ~(np.abs(numbers) > MAX_MAGNITUDE).any(axis=0)
        for column in np.intersect1d(np.flatnonzero(~is_plain), self.arrays["column"]):
            rows[:, column] = self.inputs[column].encode(table.iloc[:, column])
        return rows

    @cached_property
    def arrays(self) -> dict[str, Array]:
        """Each field of the features as an array. No fill is NaN."""
        names = ("code", "center", "factor", "fill", "low", "high")
        return {name: gathered(self.features, name).astype(np.float64) for name in names} | {
            name: gathered(self.features, name).astype(np.intp) for name in ("column", "reading")
        }

    def apply(self, X: Matrix) -> Array:
        """Return the features of `raw_rows`."""
        field = self.arrays
        columns, readings = field["column"], field["reading"]
        is_category, absences = readings == Reading.CATEGORY, readings == Reading.ABSENCE
        is_clipped = np.isfinite(field["low"]).any() or np.isfinite(field["high"]).any()
        fills = np.where(absences, 1.0, field["fill"])
        is_filled = ~np.isnan(fills)
        is_scaled = (field["center"] != 0) | (field["factor"] != 1)
        scaled = slice(None) if is_scaled.mean() > 0.5 else np.flatnonzero(is_scaled)

        def features(block: slice) -> Array:
            cells = dense(X[block]).T
            gaps = self.is_missing(cells)
            values = cells[columns]  # a feature's values lie side by side
            if is_clipped:
                values.clip(field["low"][:, None], field["high"][:, None], out=values)
            if is_category.any():
                values[is_category] = values[is_category] == field["code"][is_category, None]
            values[absences] = 0
            if len(gapped := np.flatnonzero(np.asarray(gaps.any(axis=1))[columns] & is_filled)):
                values[gapped] = np.where(
                    gaps[columns[gapped]], fills[gapped, None], values[gapped]
                )
            values[scaled] -= field["center"][scaled, None]
            values[scaled] *= field["factor"][scaled, None]
            return np.asarray(values.T)

        return stack_blocks(features, X.shape[0], len(columns))

    def nearest_rows(self, points: Array) -> Array:
        """Return the raw rows that lie nearest to points among the features.

        A point can lie between categories, and gets the nearest. An unread column is missing.
        """
        field, rows = self.arrays, np.full((len(points), len(self.inputs)), np.nan)
        readings = points / field["factor"] + field["center"]
        numbers = field["reading"] == Reading.NUMBER
        rows[:, field["column"][numbers]] = readings[:, numbers]
        for column in np.setdiff1d(field["column"], field["column"][numbers]):
            own = field["column"] == column
            codes = np.where(field["reading"] == Reading.CATEGORY, field["code"], np.nan)[own]
            closeness = readings[:, own]
            # A category without a feature is the point where all of them are zero.
            if baselines := sorted(set(self.inputs[column].codes) - set(codes)):
                codes = np.append(codes, baselines[0])
                closeness = np.column_stack([closeness, np.full(len(points), 0.5)])
            rows[:, column] = codes[closeness.argmax(axis=1)]
        return rows

    def to_frame(self, rows: Array) -> pd.DataFrame:
        """Undo `raw_rows`: return numbers, dates and categories under the columns' names."""
        pairs = zip(self.inputs, rows.T, strict=True)
        return pd.DataFrame({entry.name: entry.decode(values) for entry, values in pairs})

    def is_missing(self, values: Array) -> Array:
        return np.asarray(np.isnan(values) if np.isnan(self.marker) else values == self.marker)


def table_encoding(columns: Iterable[Column]) -> Encoding:
    """Return the encoding that gives a `TableEncoder`'s features, from its `columns_`."""
    inputs, features = [], []
    for position, column in enumerate(columns):
        if isinstance(column, CategoryColumn):
            inputs.append(Input(column.name, categories=column))
            features += [
                Feature(position, Reading.CATEGORY if name else Reading.ABSENCE, code)
                for code, name in enumerate(column.categories)
            ]
        else:
            inputs.append(Input(column.name, is_date=column.kind == "date"))
            number = Feature(position, fill=column.fill, is_scaled=True)
            features.append(number.rescaled(column.center, 1 / column.scale))
    return Encoding(tuple(inputs), tuple(features))


def unnamed(count: int) -> list[str]:
    return [f"x{position}" for position in range(count)]


def gathered(features: Sequence[Feature], field: str) -> Array:
    return np.array([getattr(feature, field) for feature in features])
