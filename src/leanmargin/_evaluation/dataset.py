"""From a table to training data."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from leanmargin import MCMFeatureSelector
from leanmargin._data import cells
from leanmargin._data.arrays import Array
from leanmargin._data.cells import quoted
from leanmargin._data.folds import N_FOLDS
from leanmargin._data.notices import note
from leanmargin._data.numbers import written
from leanmargin._evaluation import anomalies
from leanmargin._evaluation.feedback import warn
from leanmargin._evaluation.request import Request
from leanmargin._evaluation.roles import (
    Roles,
    TaskKind,
    read_groups,
    read_times,
    read_weights,
    resolve_roles,
)
from leanmargin._evaluation.screening import GROUP_ADVICE, useful_features
from leanmargin._evaluation.splits import (
    LabelledRows,
    Plan,
    Split,
    Ties,
    copies_of,
    cross_validation,
    forward_plan,
    internal_groups,
)
from leanmargin._evaluation.spool import Spool
from leanmargin._evaluation.targets import (
    labelled_rows,
    read_indicators,
    read_labels,
    read_quantities,
)
from leanmargin._model.predictor import Predictor
from leanmargin.streams._columns import LABEL
from leanmargin.streams._folder import Folder
from leanmargin.streams._names import is_time_name
from leanmargin.tables import TableEncoder
from leanmargin.tables._reading import Table


class Picture(NamedTuple):
    """A section of the report. `draw` takes a Matplotlib axis."""

    title: str
    draw: Callable[[Any], object]
    caption: str
    is_wide: bool = False


@dataclass(frozen=True)
class LabelledData:
    """A table's rows, ready to be split and fitted. Other kinds of data override the methods.

    Attributes:
        features: Indexed by row number.
        labels: Or quantities, or an indicator matrix.
        encoder: Not fitted. It knows which columns are categories.
        groups: Positions in `group_names`.
        time_cells: The `times` as the table has them.
        units: What the intervals resample, once the splits are planned.
        selector: Not fitted.
        spool: All the rows, if these may be only a sample.
        reading: How the file was read, which the model remembers.
    """

    features: pd.DataFrame
    labels: Array
    encoder: TableEncoder
    roles: Roles
    weights: Array | None = None
    identifiers: Array | None = None
    groups: Array | None = None
    group_names: Array | None = None
    times: Array | None = None
    units: Array | None = None
    time_cells: pd.Series | None = None
    selector: MCMFeatureSelector | None = None
    spool: Spool | None = None
    reading: dict[str, Any] = field(default_factory=dict)

    noun: ClassVar[str] = "row"

    @property
    def n_rows(self) -> int:
        return self.spool.n_rows if self.spool and self.spool.is_sampled else len(self.labels)

    @property
    def share_across_changes(self) -> float:
        return 0.0

    @cached_property
    def classes(self) -> Array:
        """The distinct labels; none for a quantity or for several labels to a row."""
        if self.roles.task is TaskKind.ANOMALY:
            return anomalies.CLASSES
        return np.unique(self.labels if self.roles.task is TaskKind.CLASSIFICATION else [])

    def plan(self, seed: int, needs_folds: bool) -> Plan:
        if self.times is not None:
            return forward_plan(
                self.labelled_rows(), self.times, self.groups, self.roles, needs_folds
            )
        ties = Ties(copies_of(self.features), self.groups, self.roles.group or "")
        return cross_validation(self.labelled_rows(), ties, seed, needs_folds)

    def labelled_rows(self) -> LabelledRows:
        return LabelledRows(self.roles.task, self.labels, self.weights, self.features.shape[1])

    def fit(self, request: Request, rows: Array) -> Pipeline:
        """Return a model that has seen only these rows."""
        if self.roles.task is TaskKind.ANOMALY:
            rows = rows[self.labels[rows] == anomalies.NORMAL]
            if not len(rows):
                raise ValueError("There are too few normal rows to learn from. Check --normal.")
        data = self.narrowed(rows)
        estimator = request.estimator_for(list(self.features), list(data.features))
        model = data.pipeline(request, estimator)
        given = {"mcm__groups": internal_groups(self.groups, self.times, rows)}
        if self.roles.label_columns:
            given["mcm__class_names"] = np.array(self.roles.label_columns)
        if self.weights is not None:
            weighted = model.named_steps.keys() - {"table"}
            given |= {f"{step}__sample_weight": self.weights[rows] for step in weighted}
        return model.fit(data.inputs(rows), self.labels[rows], **given)

    def pipeline(self, request: Request, estimator: Any) -> Pipeline:
        """Return the steps to fit. The last is called "mcm"."""
        encoder = request.encoder(self.encoder, self.features)
        return Pipeline([("table", encoder), ("mcm", estimator)])

    def inputs(self, rows: Array) -> Any:
        """Return these rows as the Pipeline takes them."""
        return self.features.iloc[rows]

    def hits_across_changes(self, model: Pipeline, split: Split) -> dict[int, bool]:
        """Return whether a split's model is right on each window that spans a change of label."""
        return {}

    def encoded(self, model: Pipeline, rows: Array) -> Array:
        """Return the features that the last step of a fitted Pipeline scores."""
        return np.asarray(model[:-1].transform(self.inputs(rows)))

    def columns_of(self, predictor: Predictor) -> pd.DataFrame:
        """Return every row, with the columns that a predictor's encoding reads."""
        return self.features

    def smoothed(self, rows: Array, predicted: Array) -> Array:
        """Return the answers for these rising rows as the saved model would give them in turn."""
        return predicted

    def describe(self, predictor: Predictor) -> list[str]:
        """Return further lines on the data, for the terminal and the report."""
        return []

    def recording_names(self) -> Array | None:
        """Return the file or recording that each row was cut from, if rows are windows."""
        return None

    def facts(self) -> dict[str, Any]:
        """Return what the model file should remember of this data, beside its roles."""
        return {}

    def pictures(
        self, predictor: Predictor, rows: Array, truth: Array, predicted: Array
    ) -> list[Picture]:
        """Return further sections for the report, given the held-out rows' labels."""
        return []

    def narrowed(self, rows: Array) -> Self:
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
        encoder = clone(self.encoder).set_params(categorical=categorical)
        return replace(self, features=features, encoder=encoder)


def read_dataset(table: Table, asked: Roles, spool: Spool | None = None) -> LabelledData:
    if isinstance(table, Folder):
        asked = _with_folders_labels(table, asked)
    roles = resolve_roles(table, asked)
    labelling = [name for name in (roles.identifier, roles.group) if name]
    numeric = [name for name in (roles.weight, roles.order_by) if name]
    is_quantity = roles.task is TaskKind.REGRESSION
    (numeric if is_quantity else labelling).extend(
        roles.label_columns or filter(None, [roles.target])
    )
    taken = {*labelling, *numeric, *roles.drop}
    names = [name for name in table.names if name not in taken]
    codes = set(roles.categorical)
    values = [*(name for name in names if name not in codes), *numeric]
    verbatim = [*labelling, *(name for name in names if name in codes)]
    if unused := [name for name in table.index if name not in taken]:
        note(f"Left out {quoted(unused)}: an index or row names, not a feature.")
    table.check_size(len(values) + len(verbatim), can_spill=spool is not None)
    if spool is None:
        frame = table.read(values, verbatim)
    else:
        frame = spool.read(table.batches(values, verbatim), None if is_quantity else roles.target)
    frame, labels = read_target(frame, roles)
    features, encoder = useful_features(frame[names], roles)

    identifiers = None
    if roles.identifier:
        identifiers = cells.each_distinct(frame[roles.identifier], cells.tidy, object)
        if not roles.group and pd.Series(identifiers[identifiers != ""]).duplicated().any():
            roles = _grouped_by_identifier(roles, identifiers)
    groups, group_names = read_groups(frame[roles.group]) if roles.group else (None, None)
    return LabelledData(
        features,
        labels,
        encoder,
        roles,
        weights=read_weights(frame[roles.weight]) if roles.weight else None,
        identifiers=identifiers,
        groups=groups,
        group_names=group_names,
        times=read_times(frame[roles.order_by]) if roles.order_by else None,
        time_cells=frame[roles.order_by] if roles.order_by else None,
        spool=spool if spool and spool.is_used else None,
        reading=table.settled(),
    )


def _grouped_by_identifier(roles: Roles, identifiers: Array) -> Roles:
    """Keep the rows of one identifier on one side of every split, where splits allow it."""
    repeat = f"Values of {roles.identifier!r} repeat"
    if roles.order_by or "" in identifiers or len(set(identifiers)) < 2 * N_FOLDS:
        warn(f"{repeat}. {GROUP_ADVICE}")
        return roles
    note(f"{repeat}, so it also serves as --group.")
    return replace(roles, group=roles.identifier)


def _with_folders_labels(folder: Folder, asked: Roles) -> Roles:
    """Take a folder as one table, whose files' places give labels and are no features."""
    if any(map(is_time_name, [*folder.names, *folder.index])) and not (asked.target or asked.drop):
        raise ValueError(
            "The folder's files have a time column, so they seem to be recordings. Add --window, "
            "or --drop that column to train on single rows."
        )
    if asked.target is None and asked.task is TaskKind.CLASSIFICATION:
        asked = replace(asked, target=LABEL)
    roles = (asked.target, asked.group, asked.identifier)
    named = {folder.find(role) for role in roles if role and asked.task is not TaskKind.MULTILABEL}
    return replace(asked, drop=[*asked.drop, *(name for name in folder.added if name not in named)])


def read_target(frame: pd.DataFrame, roles: Roles) -> tuple[pd.DataFrame, Array]:
    """Return the rows that have a target, and those targets."""
    if roles.label_columns:
        return frame, read_indicators(frame[list(roles.label_columns)])
    if roles.target is None:
        return frame, np.full(len(frame), anomalies.NORMAL)
    frame = labelled_rows(frame, roles.target, roles.not_missing)
    column = frame[roles.target]
    if roles.task is TaskKind.ANOMALY:
        return frame, anomalies.read_anomalies(column, roles.normal)
    if roles.task is TaskKind.REGRESSION:
        if not np.ptp(quantities := read_quantities(column)):
            raise ValueError(
                f"Every row has the same {column.name!r}, {written(quantities[0])}, so there is "
                f"nothing to predict. Check --target."
            )
        return frame, quantities
    return frame, read_labels(column, roles.keep_case)
