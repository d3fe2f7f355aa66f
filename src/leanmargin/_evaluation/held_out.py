"""Scoring a saved model on a table of labelled rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from leanmargin._data.arrays import Array
from leanmargin._data.notices import counted, note
from leanmargin._estimators.pipelines import runnable
from leanmargin._evaluation import anomalies
from leanmargin._evaluation.applying import apply_model, class_names, class_positions, task_of
from leanmargin._evaluation.changes import AcrossChanges, are_middle_labels
from leanmargin._evaluation.findings import Findings, scores_by_group
from leanmargin._evaluation.measures import Predictions
from leanmargin._evaluation.raw_samples import Stream
from leanmargin._evaluation.roles import Roles, TaskKind, label_columns, read_groups, read_weights
from leanmargin._evaluation.scores import score
from leanmargin._evaluation.targets import (
    labelled_rows,
    positive_index,
    read_indicators,
    read_quantities,
    true_classes,
)
from leanmargin.storage._document import Document
from leanmargin.tables._reading import Table


@dataclass(frozen=True)
class Evaluated:
    n_rows: int
    targets: list[str]
    classes: list[Any]  # the model's, then any that only the table has
    positive: Any
    findings: Findings


def evaluate_model(
    document: Document, table: Table, asked: Roles, stream: Stream | None = None
) -> Evaluated:
    head = runnable(document.model).head
    task = task_of(head)
    targets = target_columns(table, asked.target, document.table.get("target"), task)
    weight, group = (name and table.find(name) for name in (asked.weight, asked.group))
    if stream is not None:
        group = group or stream.columns.group or stream.columns.recording
        stream.columns = replace(stream.columns, target=next(iter(targets), None))
        stream.is_quantity = task is TaskKind.REGRESSION
    verbatim, values = [*filter(None, [group])], [*filter(None, [weight])]
    (values if task is TaskKind.REGRESSION else verbatim).extend(targets)
    carried = [*{*verbatim, *values}, *(["is_labelled", "middle_label"] if stream else [])]
    parts = [
        (answers.rows.filter(carried).copy(), answers.shown, answers.probabilities)
        for answers in apply_model(document.model, table, verbatim, values, stream)
    ]
    rows = pd.concat(part[0] for part in parts)
    kept = labelled(rows, targets, class_names(head), stream is not None)
    predicted, probabilities = (np.concatenate([part[i] for part in parts]) for i in (1, 2))
    hits = np.zeros(0, bool)
    if task is TaskKind.CLASSIFICATION and "middle_label" in rows:
        spans = ~kept & (rows["middle_label"].to_numpy() != "")
        hits = are_middle_labels(predicted[spans], rows[spans], class_names(head))
    predicted, probabilities = predicted[kept], probabilities[kept]
    rows, labels, positive = rows[kept], [], None

    if task is TaskKind.REGRESSION:
        truth = read_quantities(rows[targets[0]])
        if predicted.ndim > 1:
            raise ValueError("The model has several targets. Use its `score` method in Python.")
    elif task is TaskKind.MULTILABEL:
        truth = read_indicators(rows[targets])
        if truth.shape != predicted.shape:
            raise ValueError(
                f"The model has {predicted.shape[1]} labels. Name as many in --target."
            )
    elif task is TaskKind.ANOMALY:
        marks = np.full(len(rows), anomalies.NORMAL)
        if targets:
            marks = anomalies.read_anomalies(
                rows[targets[0]], asked.normal or document.table.get("normal")
            )
        labels, positive = anomalies.CLASSES.tolist(), 0
        truth, predicted = (class_positions(anomalies.CLASSES, one) for one in (marks, predicted))
    else:
        assert head.classes is not None
        truth, others = true_classes(rows[targets[0]], head.classes)
        labels, counts = [*head.classes.tolist(), *others], np.bincount(truth, minlength=2)
        positive = positive_index(np.array(labels), document.table.get("positive"), counts)
        predicted = class_positions(head.classes, predicted)
    weights = read_weights(rows[weight]) if weight else np.ones(len(rows))
    units, names = read_groups(rows[group]) if group else (np.arange(len(rows)), None)
    rounds = [Predictions(truth, predicted, probabilities, weights, units)]
    scores = score(rounds, len(labels), positive, task)
    findings = Findings(scores, {}, scores_by_group(rounds, scores, names), bool(head.cut))
    if len(hits):
        share, accuracy = len(hits) / (len(hits) + len(rows)), scores.estimates["accuracy"].value
        findings = replace(findings, changes=AcrossChanges.of(hits.tolist(), share, accuracy))
    label = None if positive is None else labels[positive]
    return Evaluated(len(rows), targets, labels, label, findings)


def labelled(rows: pd.DataFrame, targets: list[str], classes: Array, are_windows: bool) -> Array:
    if len(targets) != 1:
        return np.ones(len(rows), bool)
    if not are_windows:
        return np.asarray(rows.index.isin(labelled_rows(rows, targets[0], classes).index))
    kept = rows["is_labelled"].to_numpy(bool)
    if not kept.any():
        raise ValueError(f"No window has one {targets[0]!r} throughout. Check --target.")
    if not kept.all():
        note(f"Left out {counted(int((~kept).sum()), 'window')} with no label, or with several.")
    return np.asarray(kept)


def target_columns(table: Table, asked: str | None, trained: Any, task: TaskKind) -> list[str]:
    if task is TaskKind.ANOMALY and not (asked or (trained and table.has(trained))):
        return []  # every row counts as normal
    wanted = asked or trained
    if wanted is None:
        raise ValueError("The model file does not name the column of labels. Give --target.")
    if not isinstance(wanted, str):
        return table.match(wanted)
    return label_columns(table, wanted) if task is TaskKind.MULTILABEL else [table.find(wanted)]
