"""Running a saved model over a table, a batch of rows at a time."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from leanmargin import MCMForecaster
from leanmargin._data.arrays import Array
from leanmargin._data.cells import quoted
from leanmargin._data.notices import counted
from leanmargin._estimators.pipelines import runnable
from leanmargin._evaluation import anomalies
from leanmargin._evaluation.feedback import warn
from leanmargin._evaluation.ranges import RangeCheck
from leanmargin._evaluation.raw_samples import Stream, Voter
from leanmargin._evaluation.roles import TaskKind
from leanmargin._model.encoding import Encoding, unnamed
from leanmargin._model.head import Head, Output
from leanmargin._model.predictor import Predictor
from leanmargin.storage._document import Document, read
from leanmargin.streams._reader import open_recordings
from leanmargin.tables._reading import Hints, Table

FEATURES_AT_ONCE = 4_000_000
SCORES_AT_ONCE = 500_000  # fewer, since each may become a Python number and then text


@dataclass(frozen=True)
class Answers:
    """What a model says of some rows.

    Attributes:
        X: The rows as the predictor's encoding takes them; of windows, their features.
        shown: As from `predict`, with words in place of its numbers for "unknown" and anomalies.
        probabilities: Of each class or label. A detector has its score, and that score negated.
        unusual: The name of each row's most unusual column, from a detector.
    """

    rows: pd.DataFrame
    X: Array
    shown: Array
    probabilities: Array
    unusual: Array | None = None


def read_predictor(path: Path) -> Document:
    """Read a model file, unless it holds something that does not predict from rows."""
    document = read(path)
    if isinstance(document.model, MCMForecaster):
        raise ValueError(f"{path} is a forecaster. Use `leanmargin forecast TABLE --model MODEL`.")
    if not hasattr(document.model, "predict"):
        raise ValueError(f"{path} only selects columns. Save a Pipeline that ends in a classifier.")
    return document


def task_of(head: Head) -> TaskKind:
    others = {
        Output.LABELS: TaskKind.MULTILABEL,
        Output.VALUE: TaskKind.REGRESSION,
        Output.NOVELTY: TaskKind.ANOMALY,
    }
    return others.get(head.output, TaskKind.CLASSIFICATION)


def open_input(document: Document, path: Path, hints: Hints) -> AbstractContextManager[Table]:
    """Open a file or a folder as the model needs it: as a sensor's samples, or as rows."""
    return open_recordings(path, hints, are_samples=runnable(document.model).window is not None)


def stream_of(document: Document, table: Table, **samples: Any) -> Stream | None:
    """Return the table as the model's windows see it. `samples` are the user's word on it."""
    if window := runnable(document.model).window:
        return Stream.of(window, table, document.table, **samples)
    if given := [name for name, value in samples.items() if value is not None]:
        raise ValueError(f"--{given[0]} is for a model trained with --window. Leave it out.")
    return None


def class_names(head: Head) -> Array:
    if head.output is Output.NOVELTY:
        return anomalies.CLASSES
    return np.zeros(0) if head.classes is None else head.classes


def apply_model(
    model: Any,
    table: Table,
    verbatim: Sequence[str] = (),
    values: Sequence[str] = (),
    stream: Stream | None = None,
) -> Iterator[Answers]:
    """Yield answers in row order. `verbatim` and `values` name further columns to carry along.

    A model of windows answers for each window or event, which `stream` cuts from the table.
    """
    predictor = runnable(model)
    if predictor.window:
        stream = stream or Stream.of(predictor.window, table, {})
        voter = Voter(predictor.window.smooth)
        if predictor.events:
            batches = stream.events(predictor, verbatim)
        else:
            batches = stream.batches(verbatim, values, stream.columns.target)
        for rows, X in batches:
            yield answer(predictor, X, rows, voter)
        return
    names = [entry.name for entry in predictor.encoding.inputs]
    if names != unnamed(len(names)) or hasattr(model, "feature_names_in_"):
        columns = table.match(names)
    elif len(columns := [n for n in table.names if n not in (*verbatim, *values)]) != len(names):
        raise ValueError(
            f"The model was fitted on {len(names)} unnamed columns, and the table has "
            f"{len(columns)}. Give it just those columns, in their order."
        )
    n_scores = len(class_names(predictor.head)) or 1
    n_features = len(predictor.encoding.features)
    step = max(1, min(FEATURES_AT_ONCE // n_features, SCORES_AT_ONCE // n_scores))
    for batch, X in _raw_batches(predictor.encoding, table, columns, verbatim, values):
        for start in range(0, len(batch), step):
            yield answer(predictor, X[start : start + step], batch.iloc[start : start + step])


def answer(
    predictor: Predictor, X: Array, rows: pd.DataFrame, voter: Voter | None = None
) -> Answers:
    """X holds the rows as the predictor's encoding takes them."""
    window, predictor = predictor.window, predictor.without_window()
    with np.errstate(all="ignore"):
        scores, unknown = predictor.scores(X), predictor.unknown(X) if predictor.guard else None
    if (failed := ~np.isfinite(scores).all(axis=1)).any():
        cause = "a number is too large for it. Correct or delete it"
        if np.isnan(X[failed]).any() and all(f.fill is None for f in predictor.encoding.features):
            cause = "a value is missing. Fill it in, or save a Pipeline with an imputer"
        raise ValueError(f"The model cannot score row {quoted(rows.index[failed])}: {cause}.")
    head = predictor.head
    labels = head.answers(scores, unknown)
    labels = shown = labels if voter is None else voter.smoothed(rows, labels)
    if head.output is Output.NOVELTY:
        shown = np.where(labels < 0, anomalies.ANOMALY, anomalies.NORMAL)
        names = [entry.name for entry in predictor.encoding.inputs]
        if window:
            names = [window.channels[feature.channel].name for feature in window.features]
        unusual = np.array(names)[predictor.most_unusual(X)]
        return Answers(rows, X, shown, np.hstack([scores, -scores]), unusual)
    if unknown is not None and not isinstance(head.unknown_label, str):
        shown = np.where(labels == head.unknown_label, "unknown", labels.astype(object))
    probabilities = scores[:, :0] if head.slopes is None else head.probabilities(scores)
    return Answers(rows, X, shown, probabilities)


def class_positions(classes: Array, answers: Array) -> Array:
    """Return each answer's position among the classes, or -1 for "unknown"."""
    return np.asarray(pd.Index(classes).get_indexer(answers))


def _raw_batches(
    encoding: Encoding,
    table: Table,
    columns: list[str],
    verbatim: Sequence[str],
    values: Sequence[str],
) -> Iterator[tuple[pd.DataFrame, Array]]:
    """Yield each batch with the numbers that the model takes, then warn of what looked wrong."""
    names, ranges = [entry.name for entry in encoding.inputs], RangeCheck(encoding)
    is_category = np.array([entry.categories is not None for entry in encoding.inputs])
    categories, measured = ([*compress(columns, mask)] for mask in (is_category, ~is_category))
    unknown, is_empty = np.zeros(len(columns), int), np.ones(len(columns), bool)
    for batch in table.batches([*measured, *values], [*categories, *verbatim]):
        X = encoding.raw_rows(batch[columns].set_axis(names, axis=1))
        unknown[is_category] += (X[:, is_category] == -1).sum(axis=0)
        is_empty &= np.isnan(X).all(axis=0)
        ranges.add(X, batch.index)
        yield batch, X
    ranges.warn()
    for name, count in compress(zip(columns, unknown, strict=True), unknown):
        warn(
            f"In {counted(count, 'row')}, {name!r} has a category that was rare or absent in "
            f"training. Those rows were still predicted."
        )
    if is_empty.any():
        warn(
            f"{quoted(compress(columns, is_empty))} is empty in every row. Check that the table "
            f"was saved in full."
        )
