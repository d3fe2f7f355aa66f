"""From a table to training data: which column plays which part, and what looks wrong in them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from leanmargin import MCMFeatureSelector
from leanmargin._data import cells
from leanmargin._data.arrays import Array
from leanmargin._data.cells import quoted
from leanmargin._data.columns import MAX_CATEGORIES, CategoryColumn, Column, checked_values
from leanmargin._data.notices import counted, note
from leanmargin.cli.messages import warn
from leanmargin.cli.spool import Spool
from leanmargin.cli.targets import Kind, label_columns, read_indicators, read_quantities
from leanmargin.tables import TableEncoder
from leanmargin.tables._reading import Table
from leanmargin.tables._reading.table import check_size

_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|index|unnamed)($|[\W_]))|[a-z](Id|ID)$")
_GROUP_ADVICE = (
    "If rows that share a value belong to one patient or device, name it with --group, or the "
    "scores will be too good."
)


@dataclass(frozen=True)
class Roles:
    """The columns that the user named, by name or position."""

    target: str | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weight: str | None = None
    identifier: str | None = None
    group: str | None = None
    order_by: str | None = None
    keep_case: bool = False
    task: Kind = Kind.CLASSIFICATION
    label_columns: Sequence[str] = ()  # what a multilabel `target` stands for


@dataclass(frozen=True)
class Dataset:
    features: pd.DataFrame  # indexed by row number
    labels: Array  # or quantities, or an indicator matrix
    encoder: TableEncoder  # not fitted; it knows which columns are categories
    roles: Roles  # with each column's name as the table spells it
    weights: Array | None = None
    identifiers: Array | None = None
    groups: Array | None = None
    times: Array | None = None
    selector: MCMFeatureSelector | None = None  # not fitted
    spool: Spool | None = None  # all the rows, if these may be only a sample

    @property
    def n_rows(self) -> int:
        return self.spool.n_rows if self.spool and self.spool.is_sampled else len(self.labels)

    def narrowed(self, rows: Array) -> "Dataset":
        """Keep the columns that the selector chooses from these rows, if there is one."""
        if self.selector is None:
            return self
        encoder = clone(self.encoder)
        X = encoder.fit_transform(self.features.iloc[rows])
        weights = None if self.weights is None else self.weights[rows]
        chosen = clone(self.selector).fit(X, self.labels[rows], weights).get_support()
        if not chosen.any():
            raise ValueError("No column tells the classes apart. Leave out --select.")
        features = self.features.loc[:, [chosen[own].any() for own in encoder.feature_slices()]]
        categorical = [name for name in encoder.categorical if name in features]
        return replace(
            self, features=features, encoder=TableEncoder(categorical, encoder.ignore_case)
        )


def read_dataset(table: Table, asked: Roles, spool: Spool | None = None) -> Dataset:
    roles = _resolved(table, asked)
    assert roles.target is not None
    labelling = [name for name in (roles.identifier, roles.group) if name]
    numeric = [name for name in (roles.weight, roles.order_by) if name]
    is_quantity = roles.task is Kind.REGRESSION
    (numeric if is_quantity else labelling).extend(roles.label_columns or [roles.target])
    taken = {*labelling, *numeric, *roles.drop}
    names = [name for name in table.names if name not in taken]
    codes = set(roles.categorical)
    values = [*(name for name in names if name not in codes), *numeric]
    verbatim = [*labelling, *(name for name in names if name in codes)]
    if spool is None:
        frame = table.read(values, verbatim)
    else:
        frame = spool.read(table.batches(values, verbatim), None if is_quantity else roles.target)
    if roles.label_columns:
        labels = read_indicators(frame[list(roles.label_columns)])
    else:
        frame = labelled_rows(frame, roles.target)
        column = frame[roles.target]
        labels = read_quantities(column) if is_quantity else _labels(column, roles.keep_case)
    features, encoder = _useful_features(frame[names], roles)

    identifiers = None
    if roles.identifier:
        identifiers = cells.each_distinct(frame[roles.identifier], cells.tidy, object)
        if not roles.group and pd.Series(identifiers[identifiers != ""]).duplicated().any():
            warn(f"Values of {roles.identifier!r} repeat. {_GROUP_ADVICE}")
    return Dataset(
        features,
        labels,
        encoder,
        roles,
        weights=read_weights(frame[roles.weight]) if roles.weight else None,
        identifiers=identifiers,
        groups=read_groups(frame[roles.group]) if roles.group else None,
        times=read_times(frame[roles.order_by]) if roles.order_by else None,
        spool=spool if spool and spool.is_used else None,
    )


def labelled_rows(frame: pd.DataFrame, target: str) -> pd.DataFrame:
    blank = cells.category_keys(frame[target]) == ""
    if blank.all():
        raise ValueError(f"Column {target!r} is empty. Name the column of labels with --target.")
    if blank.any():
        warn(
            f"Left out {counted(int(blank.sum()), 'row')} with no {target!r}: "
            f"row {quoted(frame.index[blank])}."
        )
    return frame[~blank]


def checked_weights(column: pd.Series) -> Array:
    weights = checked_values(column, "number")
    _require(column, weights >= 0, "--weight needs a number of zero or more")
    return weights


def read_weights(column: pd.Series) -> Array:
    weights = checked_weights(column)
    if not weights.any():
        raise ValueError(f"Every weight in {column.name!r} is zero. Give some rows a weight.")
    return weights


def group_keys(column: pd.Series) -> Array:
    keys = cells.category_keys(column)
    _require(column, keys != "", "--group needs a value")
    return keys


def read_groups(column: pd.Series) -> Array:
    return np.asarray(pd.factorize(group_keys(column), sort=True)[0])


def read_times(column: pd.Series) -> Array:
    days = cells.as_days(column)
    times = days if np.isfinite(days).any() else cells.as_numbers(column)
    _require(column, np.isfinite(times), "--order-by needs a date or a number")
    return times


def _require(column: pd.Series, valid: Array, need: str) -> None:
    if not valid.all():
        raise ValueError(
            f"{need} in every row, but {column.name!r} has none in row "
            f"{quoted(column.index[~valid])}. Correct or delete those rows."
        )


def _resolved(table: Table, asked: Roles) -> Roles:
    def find(column: str | None) -> str | None:
        return None if column is None else table.find(column)

    if asked.target is None and not table.sparse:
        raise ValueError(
            f"Name the column to predict with --target, by name or position (-1 is the last). "
            f"The columns are {quoted(table.names, 20)}."
        )
    several = label_columns(table, asked.target or "1") if asked.task is Kind.MULTILABEL else []
    roles = Roles(
        target=counted(len(several), "label") if several else table.find(asked.target or "1"),
        drop=table.find_all(asked.drop),
        categorical=[*table.categorical, *table.find_all(asked.categorical)],
        weight=find(asked.weight),
        identifier=find(asked.identifier),
        group=find(asked.group),
        order_by=find(asked.order_by),
        keep_case=asked.keep_case,
        task=asked.task,
        label_columns=several,
    )
    for name in (*roles.drop, roles.weight, roles.identifier, roles.group, roles.order_by):
        if name == roles.target or name in several:
            raise ValueError(f"{name!r} is the target, so no other option can name it.")
    return roles


def _labels(column: pd.Series, keep_case: bool) -> Array:
    """Return whole numbers if every label is one, and otherwise each label's usual spelling."""
    found = cells.spellings(column, not keep_case)
    _note_merged_case(str(column.name), found)
    spelled: dict[str, Any] = {key: counts.most_common(1)[0][0] for key, counts in found.items()}
    if all(re.fullmatch(r"[-+]?(0|[1-9]\d{0,14})(\.0*)?", text) for text in spelled.values()):
        spelled = {key: int(key) for key in spelled}
    if len(found) > 20 and (_has_fractions(found) or len(found) > len(column) / 4):
        raise ValueError(
            f"{column.name!r} has {len(found):,} different values in {len(column):,} rows, so it "
            f"is a quantity or an identifier, not a class. Check --target, or for a quantity add "
            f"--task regression."
        )
    labels = np.array([spelled[key] for key in cells.category_keys(column, not keep_case)])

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


def _note_merged_case(name: str, found: dict[str, Any]) -> None:
    for counts in found.values():
        if len({cells.category_key(text, ignore_case=False) for text in counts}) > 1:
            note(
                f"In {name!r}, {quoted(counts)} count as one. To tell them apart, use --keep-case."
            )
            return


def _useful_features(frame: pd.DataFrame, roles: Roles) -> tuple[pd.DataFrame, TableEncoder]:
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
        _note_merged_case(column.name, cells.spellings(values, column.ignore_case))
        scattered = n_distinct > max(20, len(values) / 10)
        if n_distinct > MAX_CATEGORIES:
            note(
                f"{column.name!r} has {n_distinct:,} categories. The model knows the "
                f"{len(column.categories)} commonest, and takes the rest as one."
            )
    else:
        scattered = column.kind == "number" and _counts_rows(checked_values(values, "number"))
    if scattered or (_IDENTIFIER_NAME.search(column.name) and n_distinct > 10):
        advice = _GROUP_ADVICE if n_distinct < len(values) else ""
        warn(
            f"{column.name!r} looks like an identifier, yet the model will learn from it. "
            f"If it is one, use --id or --drop. {advice}".strip()
        )


def _counts_rows(numbers: Array) -> bool:
    """Tell whether whole numbers are nearly all distinct, and run on or are all long."""
    distinct = np.unique(numbers)
    if len(distinct) < max(20, 0.9 * len(numbers)) or (distinct % 1 != 0).any():
        return False
    return bool(np.ptp(distinct) < 1.2 * len(distinct) or np.quantile(distinct, 0.02) >= 100_000)
