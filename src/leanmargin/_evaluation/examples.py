"""Adapting a saved model to a table of examples, and what that has changed."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from leanmargin._data.arrays import Array
from leanmargin._data.cells import loose_key, tidy
from leanmargin._data.notices import counted, note
from leanmargin._estimators.adapting import adapted, check_can_adapt
from leanmargin._estimators.events import checked_takes
from leanmargin._estimators.pipelines import to_predictor
from leanmargin._evaluation import anomalies
from leanmargin._evaluation.applying import apply_model, class_names, task_of
from leanmargin._evaluation.events.reading import LabelledTakes
from leanmargin._evaluation.held_out import labelled, target_columns
from leanmargin._evaluation.raw_samples import Stream
from leanmargin._evaluation.roles import TaskKind
from leanmargin._evaluation.targets import class_indices
from leanmargin._fit.events.hearing import examples_in
from leanmargin._model.baseline import SETTLING
from leanmargin.storage._document import Document
from leanmargin.tables._reading import Table


@dataclass(frozen=True)
class Change:
    """How many of one class's examples the model answers rightly, before and after."""

    label: Any
    is_new: bool
    examples: int
    right_before: int
    right_after: int


def adapt_to_table(
    document: Document, table: Table, target: str | None, normal: str | None, stream: Stream | None
) -> tuple[Document, list[Change]]:
    check_can_adapt(document.model)
    before = to_predictor(document.model).without_window()
    task, known = task_of(before.head), class_names(before.head)
    targets = target_columns(table, target, document.table.get("target"), task)
    if stream is not None:
        stream.columns = replace(stream.columns, target=next(iter(targets), None))
    batches = list(apply_model(document.model, table, targets, (), stream))
    if not batches:
        raise ValueError("The table holds no examples.")
    rows = pd.concat(batch.rows for batch in batches)
    kept = labelled(rows, targets, known, stream is not None)
    X, rows = np.vstack([batch.X for batch in batches])[kept], rows[kept]

    if task is TaskKind.ANOMALY:
        if targets:
            marks = anomalies.read_anomalies(
                rows[targets[0]], normal or document.table.get("normal")
            )
            if left_out := int((marks != anomalies.NORMAL).sum()):
                note(f"Left out {counted(left_out, 'example')} that the labels call anomalous.")
            X = X[marks == anomalies.NORMAL]
        if len(X) <= SETTLING:
            raise ValueError(
                f"A detector needs at least {SETTLING + 1} normal examples, and got {len(X)}. "
                f"Record about a minute of normal running."
            )
        model = adapted(document.model, X, None, before)
        after = to_predictor(model).without_window()
        passed = (int((one.answers(X) > 0).sum()) for one in (before, after))
        return replace(document, model=model), [Change(anomalies.NORMAL, False, len(X), *passed)]

    return _taught(document, X, rows[targets[0]])


def adapt_to_takes(document: Document, takes: LabelledTakes) -> tuple[Document, list[Change]]:
    """Teach a model of events the events in these takes."""
    check_can_adapt(document.model)
    X, labels = examples_in(
        to_predictor(document.model), checked_takes(takes.samples, takes.labels)
    )
    return _taught(document, X, pd.Series(labels))


def _taught(document: Document, X: Array, labels: pd.Series) -> tuple[Document, list[Change]]:
    before = to_predictor(document.model).without_window()
    known = class_names(before.head)
    y = _labels(labels, known)
    model = adapted(document.model, X, y, before)
    after = to_predictor(model).without_window()
    was_right, is_right = before.answers(X) == y, after.answers(X) == y
    changes = []
    for label in class_names(after.head).tolist():
        own = y == label
        counts = (int(marks.sum()) for marks in (own, was_right[own], is_right[own]))
        changes.append(Change(label, label not in known.tolist(), *counts))
    return replace(document, model=model), changes


def _labels(column: pd.Series, known: Array) -> Array:
    """Return the labels as the model spells them. New ones are numbers if its own are."""
    codes, distinct = pd.factorize(column)
    classes, labels = known.tolist(), []
    spellings: dict[str, Any] = {}
    for cell, index in zip(distinct, class_indices(known, distinct), strict=True):
        word = tidy(cell)
        is_number = not isinstance(classes[0], str) and re.fullmatch(r"-?\d+(\.0)?", word)
        new = spellings.setdefault(loose_key(word), int(float(word)) if is_number else word)
        labels.append(new if index < 0 else classes[index])
    return np.asarray(np.array(labels, object)[codes])
