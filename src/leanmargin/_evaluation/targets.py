"""Reading what is to be predicted: a class, a quantity or several labels."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from leanmargin._data import cells
from leanmargin._data.arrays import Array
from leanmargin._data.cells import quoted, tidy
from leanmargin._data.notices import counted
from leanmargin._evaluation.feedback import warn
from leanmargin._evaluation.screening import note_spellings

_WHOLE = re.compile(r"[-+]?(0|[1-9]\d{0,14})(\.0)?")  # the .0 that a data frame adds
_OFF, _ON = ("0", "-1", "no", "n", "false"), ("1", "yes", "y", "true")
_NO_AND_YES = ("0 1", "-1 1", "no yes", "n y", "false true", "negative positive", "absent present")


def has_label(column: pd.Series, not_missing: Iterable[Any] = ()) -> Array:
    """`not_missing` holds labels, such as a model's classes, that may look like missing words."""
    return np.asarray(cells.category_keys(column, not_missing={*map(tidy, not_missing)}) != "")


def labelled_rows(
    frame: pd.DataFrame, target: str, not_missing: Iterable[Any] = ()
) -> pd.DataFrame:
    blank = ~has_label(frame[target], not_missing)
    if blank.all():
        raise ValueError(f"Column {target!r} is empty. Name the column of labels with --target.")
    if blank.any():
        words = sorted({*map(tidy, frame[target][blank].unique())} - {""})
        remedy = words and f" If {quoted(words)} is a label, train with --not-missing {words[0]!r}."
        warn(
            f"Left out {counted(int(blank.sum()), 'row')} with no {target!r}: "
            f"row {quoted(frame.index[blank])}.{remedy or ''}"
        )
    return frame[~blank]


def read_labels(column: pd.Series, keep_case: bool) -> Array:
    """Return whole numbers if every label is one of its own, and otherwise the usual spellings."""
    found = cells.spellings(column, not keep_case, cells.MISSING)
    note_spellings(str(column.name), found)
    spelled: dict[str, Any] = {key: counts.most_common(1)[0][0] for key, counts in found.items()}
    if all(map(_WHOLE.fullmatch, spelled)) and len({*map(float, spelled)}) == len(spelled):
        spelled = {key: int(float(key)) for key in spelled}
    if len(found) > 20 and (_has_fractions(found) or len(found) > len(column) / 4):
        raise ValueError(
            f"{column.name!r} has {len(found):,} different values in {len(column):,} rows, so it "
            f"is a quantity or an identifier, not a class. Check --target, or for a quantity add "
            f"--task regression."
        )
    keys = cells.category_keys(column, not keep_case, cells.MISSING)
    labels = np.array([spelled[key] for key in keys])

    classes, first_rows, counts = np.unique(labels, return_index=True, return_counts=True)
    if len(classes) < 2:
        raise ValueError(
            f"Every row has the same {column.name!r}, {quoted(classes.tolist())}. "
            f"A classifier needs two classes or more; check --target."
        )
    if (counts == 1).any():
        warn(
            f"Only one row has the label {quoted(classes[counts == 1].tolist())} (row "
            f"{quoted(column.index[first_rows[counts == 1]])}). Check it for a typing error."
        )
    return labels


def _has_fractions(keys: Iterable[str]) -> bool:
    return sum(bool(re.fullmatch(r"[-+]?\d*[.,]\d+", key)) for key in keys) > 10


def read_indicators(frame: pd.DataFrame) -> Array:
    columns = []
    for name, column in frame.items():
        keys = cells.each_distinct(column, cells.loose_key, object)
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


def positive_index(classes: Array, positive: Any, counts: Array) -> int | None:
    """Return the class that sensitivity is about: the one named, the "yes", or the rarer one."""
    if len(classes) != 2:
        return None
    if positive is None:
        affirmative = " ".join(map(cells.loose_key, classes.tolist())) in _NO_AND_YES
        return int(affirmative or counts[1] <= counts[0])
    [index] = class_indices(classes, [positive])
    if index < 0:
        raise ValueError(f"--positive must be one of {quoted(classes.tolist())}, not {positive!r}.")
    return int(index)


def class_indices(classes: Array, labels: Any) -> Array:
    """Return each label's position among the classes, however it is spelled; -1 if it has none."""
    return np.array([*map(cells.finder(classes.tolist()), labels)], dtype=np.intp)


def true_classes(column: pd.Series, classes: Array) -> tuple[Array, list[str]]:
    """Return class indices. Labels that the model lacks come after its own, and are all errors."""
    codes, distinct = pd.factorize(column)
    indices = class_indices(classes, distinct)
    unknown = [tidy(label) for label in distinct[indices < 0]]
    if len(unknown) == len(distinct) or len(unknown) > 100:
        raise ValueError(
            f"{column.name!r} holds {quoted(unknown)}, but the model's labels are "
            f"{quoted(classes.tolist())}. Check --target."
        )
    if unknown:
        warn(f"The model never saw the label {quoted(unknown)}, so those rows count as errors.")
    indices[indices < 0] = len(classes) + np.arange(len(unknown))
    return indices[codes], unknown
