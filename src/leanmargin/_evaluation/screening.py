"""Which columns are worth learning from, and what looks wrong in them."""

import re
from typing import Any

import numpy as np
import pandas as pd

from leanmargin._data import cells
from leanmargin._data.arrays import Array
from leanmargin._data.cells import quoted
from leanmargin._data.columns import MAX_CATEGORIES, CategoryColumn, Column, checked_values
from leanmargin._data.notices import note
from leanmargin._evaluation.feedback import warn
from leanmargin._evaluation.roles import Roles
from leanmargin.tables import TableEncoder
from leanmargin.tables._reading.table import check_size

WILD = 30
"""A number this many times as far out as any other squeezes the rest of its column to nothing."""

_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|index|unnamed)($|[\W_]))|[a-z](Id|ID)$")
GROUP_ADVICE = (
    "If rows that share a value belong to one patient or device, name it with --group, or the "
    "scores will be too good."
)


def note_merged_case(name: str, found: dict[str, Any]) -> None:
    for counts in found.values():
        if len({cells.category_key(text, ignore_case=False) for text in counts}) > 1:
            note(
                f"In {name!r}, {quoted(counts)} count as one. To tell them apart, use --keep-case."
            )
            return


def useful_features(frame: pd.DataFrame, roles: Roles) -> tuple[pd.DataFrame, TableEncoder]:
    """Settle each column's kind on the whole table, so that all splits agree on it."""
    declared = [name for name in roles.categorical if name in frame]
    survey = TableEncoder(declared, not roles.keep_case).fit(frame)
    useful: list[Column] = []
    constant = []
    for column in survey.columns_:
        values = frame[column.name]
        if _is_constant(column, values):
            constant.append(column.name)
        elif not column.feature_names:
            warn(f"Left out {column.name!r}: no value repeats. If it is an identifier, use --id.")
        else:
            _check_column(column, values)
            useful.append(column)
    if constant:
        note(f"Left out {quoted(constant)}: the same in every row.")
    if not useful:
        raise ValueError("No column is left to predict from. Check --drop and --separator.")
    check_size(len(frame) * sum(len(column.feature_names) for column in useful))

    categorical = [column.name for column in useful if column.kind == "category"]
    features = frame[[column.name for column in useful]]
    return features, TableEncoder(categorical, not roles.keep_case)


def _is_constant(column: Column, values: pd.Series) -> bool:
    if isinstance(column, CategoryColumn):
        return len(cells.spellings(values, column.ignore_case)) == 1
    numbers = checked_values(values, column.kind)
    return bool((np.isnan(numbers) | (numbers == column.fill)).all())


def _check_column(column: Column, values: pd.Series) -> None:
    n_distinct = values.nunique()
    if isinstance(column, CategoryColumn):
        note_merged_case(column.name, cells.spellings(values, column.ignore_case))
        scattered = n_distinct > max(20, len(values) / 10)
        if n_distinct > MAX_CATEGORIES:
            note(
                f"{column.name!r} has {n_distinct:,} categories. The model knows the "
                f"{len(column.categories)} commonest, and takes the rest as one."
            )
    else:
        numbers = checked_values(values, column.kind)
        scattered = column.kind == "number" and _counts_rows(numbers)
        _check_for_wild_number(values, np.abs(numbers - column.fill))
    if scattered or (_IDENTIFIER_NAME.search(column.name) and n_distinct > 10):
        advice = GROUP_ADVICE if n_distinct < len(values) else ""
        warn(
            f"{column.name!r} looks like an identifier, yet the model will learn from it. "
            f"If it is one, use --id or --drop. {advice}".strip()
        )


def _check_for_wild_number(column: pd.Series, distances: Array) -> None:
    distinct = np.unique(distances[distances > 0])
    if len(distinct) > 10 and distinct[-1] > WILD * distinct[-2]:
        wild = column[distances == distinct[-1]]
        warn(
            f"{column.name!r} has {cells.tidy(wild.iloc[0])} in row {quoted(wild.index)}, far "
            f"beyond its other values. If that is a mistake or means missing, empty the cell."
        )


def _counts_rows(numbers: Array) -> bool:
    """Tell whether whole numbers are nearly all distinct, and run on or are all long."""
    distinct = np.unique(numbers)
    if len(distinct) < max(20, 0.9 * len(numbers)) or (distinct % 1 != 0).any():
        return False
    return bool(np.ptp(distinct) < 1.2 * len(distinct) or np.quantile(distinct, 0.02) >= 100_000)
