"""Running a saved model over a table, a batch of rows at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from leanmargin import MCMForecaster
from leanmargin._data.arrays import Array
from leanmargin._data.columns import CategoryColumn, checked_values
from leanmargin._data.notices import counted
from leanmargin.cli.messages import warn
from leanmargin.cli.targets import Kind
from leanmargin.storage._document import Document, read
from leanmargin.tables import TableEncoder
from leanmargin.tables._reading import Table

ENCODED_CELLS = 4_000_000


@dataclass(frozen=True)
class Answers:
    rows: pd.DataFrame
    labels: Array
    chances: Array


def read_predictor(path: Path) -> Document:
    """Read a model file, unless it holds something that does not predict from rows."""
    document = read(path)
    if isinstance(document.model, MCMForecaster):
        raise ValueError(f"{path} is a forecaster. Use `leanmargin forecast TABLE --model MODEL`.")
    if not hasattr(document.model, "predict"):
        raise ValueError(f"{path} only selects columns. Save a Pipeline that ends in a classifier.")
    return document


def task_of(model: Any) -> Kind:
    last = model[-1] if isinstance(model, Pipeline) else model
    if getattr(last, "multilabel_", False):
        return Kind.MULTILABEL
    return Kind.REGRESSION if is_regressor(last) else Kind.CLASSIFICATION


def apply_model(
    model: Any, table: Table, verbatim: Sequence[str] = (), values: Sequence[str] = ()
) -> Iterator[Answers]:
    """Yield answers in row order. `verbatim` and `values` name further columns to carry along."""
    if isinstance(model, Pipeline) and isinstance(model[0], TableEncoder):
        return _through_encoder(model, table, verbatim, values)
    return _on_numbers(model, table, verbatim, values)


def _answers(model: Any, rows: pd.DataFrame, features: Any) -> Answers:
    chances = np.zeros((len(rows), 0)) if is_regressor(model) else model.predict_proba(features)
    return Answers(rows, model.predict(features), chances)


def _through_encoder(
    model: Pipeline, table: Table, verbatim: Sequence[str], values: Sequence[str]
) -> Iterator[Answers]:
    encoder, rest = model[0], model[1:]
    columns = dict(zip(table.match(encoder.feature_names_in_), encoder.columns_, strict=True))
    step = max(1, ENCODED_CELLS // encoder.feature_slices()[-1].stop)
    unknown: Counter[str] = Counter()
    categories = {name: col for name, col in columns.items() if isinstance(col, CategoryColumn)}
    measured = [name for name in columns if name not in categories]
    for batch in table.batches([*measured, *values], [*categories, *verbatim]):
        for name, column in categories.items():
            unknown[name] += int(column.is_unknown(batch[name]).sum())
        for start in range(0, len(batch), step):
            rows = batch.iloc[start : start + step]
            features = encoder.transform(rows)
            yield _answers(rest, rows, features)
    for name, count in (+unknown).items():
        warn(
            f"In {counted(count, 'row')}, {name!r} has a category that was rare or absent in "
            f"training. Those rows were still predicted."
        )


def _on_numbers(
    model: Any, table: Table, verbatim: Sequence[str], values: Sequence[str]
) -> Iterator[Answers]:
    """A model saved from Python takes numbers, by name if it was fitted on a data frame."""
    first = model[0] if isinstance(model, Pipeline) else model
    first = getattr(first, "estimator_", first)
    known = getattr(first, "feature_names_in_", None)
    if known is not None:
        names = table.match(known)
    else:
        names = [name for name in table.names if name not in (*verbatim, *values)]
        if len(names) != first.n_features_in_:
            raise ValueError(
                f"The model was fitted on {first.n_features_in_} unnamed columns, and the table "
                f"has {len(names)}. Give it just those columns, in their order."
            )
    for rows in table.batches([*names, *values], verbatim):
        features: Any = np.column_stack([checked_values(rows[name], "number") for name in names])
        if known is not None:
            features = pd.DataFrame(features, columns=known)
        yield _answers(model, rows, features)
