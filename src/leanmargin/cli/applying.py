"""Running a saved model over a table, a batch of rows at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from leanmargin.arrays import Array
from leanmargin.cli.messages import counted, warn
from leanmargin.cli.reading import Table
from leanmargin.tables import TableEncoder
from leanmargin.tables.columns import CategoryColumn, checked_values

ENCODED_CELLS = 4_000_000


@dataclass(frozen=True)
class Answers:
    rows: pd.DataFrame
    labels: Array
    chances: Array


def apply_model(
    model: Any, table: Table, verbatim: Sequence[str] = (), values: Sequence[str] = ()
) -> Iterator[Answers]:
    """Yield answers in row order. `verbatim` and `values` name further columns to carry along."""
    if isinstance(model, Pipeline) and isinstance(model[0], TableEncoder):
        return _through_encoder(model, table, verbatim, values)
    return _on_numbers(model, table, verbatim, values)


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
            yield Answers(rows, rest.predict(features), rest.predict_proba(features))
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
        yield Answers(rows, model.predict(features), model.predict_proba(features))
