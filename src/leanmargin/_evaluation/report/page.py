"""The report's tables, and the page that holds them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from sklearn.metrics import multilabel_confusion_matrix

from leanmargin._data.arrays import Array
from leanmargin._data.files import atomic_path
from leanmargin._data.notices import printable
from leanmargin._data.numbers import written, written_cell
from leanmargin._evaluation.report.figures import as_address, pictures
from leanmargin._evaluation.roles import TaskKind
from leanmargin._evaluation.training import Trained
from leanmargin._model.importance import importances
from leanmargin._model.landmarks import vector_rows
from leanmargin._model.predictor import Predictor
from leanmargin._model.window_units import in_user_units

MAX_CLASSES = 30
MAX_COLUMNS = 15
LEAST_SHARE = 0.0005  # a smaller importance would be shown as 0.0%
MAX_VECTORS = 24
MAX_MISTAKEN = 20
VECTORS_ACROSS = 8
MAX_DOUBTFUL = 12
MAX_GROUPS = 30
WHOLE_FROM = 10  # a column of whole numbers with this spread, such as years, is shown in them
ROUNDING = 1e-6  # of a column's range


def write_page(template: str, path: Path, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("leanmargin._evaluation", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    page = environment.get_template(template).render(values)
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8")


def write_report(trained: Trained, table_name: str, warnings: list[str], path: Path) -> None:
    predictor = trained.predictor
    shares = _importances(trained)
    leading = shares.head(MAX_COLUMNS)
    write_page(
        "page.html",
        path,
        trained=trained,
        table_name=table_name,
        classes=trained.data.classes.tolist(),
        warnings=warnings,
        groups=trained.findings.group_table(MAX_GROUPS),
        confusion=_confusion(trained),
        per_class=_per_class(trained),
        pictures=[(picture, as_address(picture)) for picture in pictures(trained)],
        importances=[(name, share) for name, share in leading.items() if share >= LEAST_SHARE],
        vectors=_vectors(trained, predictor, list(leading.index)),
        is_stream=predictor.window is not None,
        most_vectors=MAX_VECTORS,
        mistaken=_mistaken_recordings(trained),
        doubtful=_doubtful_rows(trained),
    )


def _confusion(trained: Trained) -> list[list[tuple[str, float]]]:
    """Return each cell's count, and its share of the true class."""
    counts = trained.validation.scores.confusion
    if len(counts) > MAX_CLASSES:
        return []
    return [[(f"{n:,.1f}".removesuffix(".0"), n / (row.sum() or 1)) for n in row] for row in counts]


def _per_class(trained: Trained) -> list[list[str]]:
    """Return a header, then each class's scores against the rest."""
    data = trained.data
    classes = data.roles.label_columns or data.classes
    if trained.positive is not None or not len(classes):
        return []
    tables = sum(
        multilabel_confusion_matrix(
            one.truth, one.predicted, sample_weight=one.weights, labels=np.arange(len(classes))
        )
        for one in trained.validation.rounds
    )
    cleared, alarms, missed, hits = np.reshape(tables, (-1, 4)).T
    ratios = {
        "Sensitivity": (hits, missed),
        "Specificity": (cleared, alarms),
        "Precision": (hits, alarms),
    }
    columns = [
        (name, [f"{a / (a + b):.1%}" if a + b > 0 else "-" for a, b in zip(*parts, strict=True)])
        for name, parts in ratios.items()
    ]
    return _as_rows([("Label" if data.roles.label_columns else "Class", classes), *columns])


def _importances(trained: Trained) -> pd.Series:
    """Return each column's importance, the largest first."""
    data, predictor = trained.data, trained.predictor
    rows = predictor.encoding.raw_rows(data.columns_of(predictor))
    weights = np.ones(len(data.labels)) if data.weights is None else data.weights
    shares = importances(predictor.without_window(), rows, weights)
    ranked = pd.Series(shares, list(trained.column_kinds))
    return ranked.sort_values(ascending=False, kind="stable")


def _vectors(trained: Trained, predictor: Predictor, names: list[str]) -> list[list[list[str]]]:
    """Return the weightiest vectors in the table's own units, side by side in page-wide tables."""
    model, classes = trained.estimator, getattr(trained.estimator, "classes_", ())
    if not model.n_vectors_:
        return []
    order = np.arange(model.n_vectors_)[:MAX_VECTORS]
    table: dict[str, Any] = {}
    if hasattr(model, "vector_weights_"):
        weights = np.atleast_2d(model.vector_weights_)
        order = np.argsort(-np.abs(weights).max(axis=0), kind="stable")[:MAX_VECTORS]
        strongest = np.abs(weights).argmax(axis=0)[order]
        table["Weight"] = own = weights[strongest, order]
        if len(weights) == 1 and len(classes):
            table = {"Weight": np.abs(own), "On": np.asarray(classes)[(own > 0).astype(int)]}
        elif len(classes):
            table["On"] = np.asarray(classes)[strongest]
    if trained.holds_records:
        table = _row_names(trained, model.support_[order]) | table
    values = in_user_units(predictor, vector_rows(predictor)[order])
    seen = in_user_units(predictor, predictor.encoding.raw_rows(trained.data.columns_of(predictor)))
    marked = [(name, _marked(values[name], seen[name])) for name in names]
    header, *rows = _as_rows([("Vector", order), *table.items(), *marked])
    parts = (rows[start : start + VECTORS_ACROSS] for start in range(0, len(rows), VECTORS_ACROSS))
    return [[list(line) for line in zip(header, *part, strict=True)] for part in parts]


def _marked(values: pd.Series, seen: pd.Series) -> list[Any]:
    """In place of a value beyond every row, such as a negative age, name the end that it passes."""
    seen = seen.dropna()
    if values.dtype.kind not in "fM" or seen.empty:
        return list(values)
    low, high = seen.min(), seen.max()
    slack, write = ROUNDING * (high - low), _writer(seen)
    cells = []
    for value in values:
        if pd.isna(value):
            cells.append(value)
        elif value < low - slack:
            cells.append(f"< {write(low)}")
        elif value > high + slack:
            cells.append(f"> {write(high)}")
        else:
            cells.append(write(value))
    return cells


def _writer(seen: pd.Series) -> Callable[[Any], str]:
    """Return what writes a value as precisely as this column of dates or numbers calls for."""
    if seen.dtype.kind == "M":
        step = "D" if (seen == seen.dt.normalize()).all() else "s"
        return lambda date: written_cell(date.round(step))
    spread = seen.quantile(0.9) - seen.quantile(0.1) or seen.max() - seen.min()
    if spread >= WHOLE_FROM and (seen % 1 == 0).all():
        return lambda number: written(round(number))
    return partial(written, spread=spread)


def _mistaken_recordings(trained: Trained) -> list[list[str]]:
    """Return a header, then the recordings most often wrong, and among equals most surely so."""
    data, first = trained.data, trained.validation.rounds[0]
    names = data.recording_names()
    if names is None or not len(data.classes):
        return []
    labels = np.append(data.classes.astype(object), "unknown")
    windows = pd.DataFrame(
        {
            "name": names[trained.validation.tested],
            "truth": labels[first.truth],
            "called": labels[first.predicted],
            "is_wrong": first.truth != first.predicted,
            "trust": first.probabilities[np.arange(len(first.truth)), first.truth],
        }
    )
    ranks = windows.groupby(["name", "truth"], sort=False)[["is_wrong", "trust"]].mean()
    ranks = ranks[ranks["is_wrong"] > 0].sort_values(["is_wrong", "trust"], ascending=[False, True])
    rows = []
    for name, truth in ranks.index[:MAX_MISTAKEN]:
        own = windows[(windows["name"] == name) & (windows["truth"] == truth)]
        called = own["called"][own["is_wrong"]]
        share = f"{len(called):,} of {len(own):,}"
        rows.append([*map(written_cell, (name, truth, called.value_counts().idxmax())), share])
    return [["Recording", "Label", "Mostly called", "Windows wrong"], *rows] if rows else []


def _doubtful_rows(trained: Trained) -> list[list[str]]:
    """Return a header, then each class's rows of lowest membership."""
    model, data = trained.estimator, trained.data
    if getattr(model, "membership", None) is None or data.spool is not None:
        return []
    counted = np.ones(len(data.labels), bool) if data.weights is None else data.weights > 0
    ranked = np.argsort(model.membership_, kind="stable")
    ranked = ranked[counted[ranked]]
    if data.roles.task is TaskKind.CLASSIFICATION:
        each = max(1, MAX_DOUBTFUL // len(data.classes))
        rows = np.concatenate([ranked[data.labels[ranked] == one][:each] for one in data.classes])
    else:
        rows = ranked[:MAX_DOUBTFUL]
    table = {} if data.roles.label_columns else {"Label": data.labels[rows]}
    table["Membership"] = model.membership_[rows].round(3)
    return _as_rows([*_row_names(trained, rows).items(), *table.items()])


def _row_names(trained: Trained, rows: Array) -> dict[str, Any]:
    data = trained.data
    names = {"Row in the file": data.features.index[rows]}
    if data.identifiers is not None:
        names[str(data.roles.identifier)] = data.identifiers[rows]
    return names


def _as_rows(columns: list[tuple[str, Any]]) -> list[list[str]]:
    shown = [[name, *map(written_cell, values)] for name, values in columns]
    return [list(row) for row in zip(*shown, strict=True)]
