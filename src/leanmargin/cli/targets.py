"""Targets other than one class for each row: a quantity, or several labels."""

from enum import StrEnum
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from leanmargin._data import cells
from leanmargin._data.arrays import Array
from leanmargin._data.cells import name_key, quoted
from leanmargin.tables._reading import Table

_OFF, _ON = ("0", "-1", "no", "n", "false"), ("1", "yes", "y", "true")


class Kind(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"
    MULTILABEL = "multilabel"


def label_columns(table: Table, asked: str) -> list[str]:
    """Find columns listed with commas, each a name, a position, FIRST..LAST or a pattern with *."""
    keys, found = [name_key(name) for name in table.names], []
    for part in map(str.strip, asked.split(",")):
        if name_key(part) not in keys and ".." in part:
            first, last = sorted(table.names.index(table.find(end)) for end in part.split("..", 1))
            found += table.names[first : last + 1]
        elif name_key(part) not in keys and "*" in part:
            pattern = name_key(part).replace("[", "[[]")
            matches = [name for name in table.names if fnmatchcase(name_key(name), pattern)]
            found += matches or [table.find(part)]
        else:
            found.append(table.find(part))
    if len(set(found)) < 2:
        raise ValueError(
            "--task multilabel needs a column for each label. List two or more in --target, as "
            "a,b,c or FIRST..LAST or 'label_*'."
        )
    return list(dict.fromkeys(found))


def read_indicators(frame: pd.DataFrame) -> Array:
    columns = []
    for name, column in frame.items():
        keys = cells.category_keys(column)
        if (unclear := ~np.isin(keys, _OFF + _ON)).any():
            raise ValueError(
                f"The label {name!r} must be 0 or 1, no or yes, or false or true in every row, but "
                f"is not in row {quoted(column.index[unclear])}. Correct those rows, or --target."
            )
        columns.append(np.isin(keys, _ON))
    return np.column_stack(columns).astype(np.int64)


def read_quantities(column: pd.Series) -> Array:
    numbers = cells.as_numbers(column)
    if (unclear := ~np.isfinite(numbers)).any():
        raise ValueError(
            f"Regression needs a number in {column.name!r}, but there is none in row "
            f"{quoted(column.index[unclear])}. Correct those rows, or check --target."
        )
    return numbers
