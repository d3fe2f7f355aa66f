"""The report's tables, and the page that holds them."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from sklearn.metrics import multilabel_confusion_matrix

from leanmargin._data.arrays import Array
from leanmargin._data.files import atomic_path
from leanmargin._data.notices import printable
from leanmargin.cli.evaluation.wording import score_table, verdict
from leanmargin.cli.messages import warnings_shown
from leanmargin.cli.report.figures import draw_figures
from leanmargin.cli.training import Trained

MAX_CLASSES = 30
MAX_COLUMNS = 15
MAX_VECTORS = 24
VECTORS_ACROSS = 8
MAX_DOUBTFUL = 12


def write_report(trained: Trained, table_name: str, path: Path) -> None:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    validation, classifier = trained.validation, trained.estimator
    importances = _importances(trained)
    page = environment.from_string(template).render(
        trained=trained,
        table_name=table_name,
        classes=classifier.classes_.tolist(),
        verdict=verdict(validation.scores),
        warnings=warnings_shown,
        scores=score_table(validation.scores, validation.linear_scores),
        confusion=_confusion(trained),
        per_class=_per_class(trained),
        figures=draw_figures(trained),
        importances=list(importances[importances > 0].head(MAX_COLUMNS).items()),
        vectors=_vectors(trained, list(importances.index[:MAX_COLUMNS])),
        most_vectors=MAX_VECTORS,
        doubtful=_doubtful_rows(trained),
    )
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _confusion(trained: Trained) -> list[list[tuple[str, float]]]:
    """Return each cell's count, and its share of the true class."""
    counts = trained.validation.scores.confusion
    if len(counts) > MAX_CLASSES:
        return []
    return [[(f"{n:,.1f}".removesuffix(".0"), n / (row.sum() or 1)) for n in row] for row in counts]


def _per_class(trained: Trained) -> list[list[str]]:
    """Return a header, then each class's scores against the rest."""
    rounds, classes = trained.validation.rounds, trained.estimator.classes_
    if len(classes) == 2:
        return []
    indices = np.arange(len(classes))
    tables = sum(
        multilabel_confusion_matrix(
            one.truth, one.predicted, sample_weight=one.weights, labels=indices
        )
        for one in rounds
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
    return _as_rows([("Class", classes), *columns])


def _importances(trained: Trained) -> pd.Series:
    """Return each column's importance, the largest first."""
    encoder, shares = trained.encoder, trained.estimator.feature_importances_
    totals = [shares[own].sum() for own in encoder.feature_slices()]
    return pd.Series(totals, encoder.feature_names_in_).sort_values(ascending=False, kind="stable")


def _vectors(trained: Trained, columns: list[str]) -> list[list[list[str]]]:
    """Return the weightiest vectors in the table's own units, side by side in page-wide tables."""
    model = trained.estimator
    if not model.n_vectors_:
        return []
    weights = model.vector_weights_
    if len(weights) == 1:
        weights = np.vstack([-weights, weights])
    order = np.argsort(-np.abs(weights).max(axis=0), kind="stable")[:MAX_VECTORS]
    strongest = (weights if len(model.classes_) == 2 else np.abs(weights)).argmax(axis=0)[order]
    table = {"Weight": weights[strongest, order], "On the class": model.classes_[strongest]}
    if trained.holds_records:
        table = _row_names(trained, model.support_[order]) | table
    values = trained.encoder.inverse_transform(model.vectors_[order])
    numbers = ("Vector", range(1, len(order) + 1))
    header, *rows = _as_rows([numbers, *table.items(), *values[columns].items()])
    parts = (rows[start : start + VECTORS_ACROSS] for start in range(0, len(rows), VECTORS_ACROSS))
    return [[list(line) for line in zip(header, *part, strict=True)] for part in parts]


def _doubtful_rows(trained: Trained) -> list[list[str]]:
    """Return a header, then each class's rows of lowest membership."""
    model, data = trained.estimator, trained.data
    if model.membership is None:
        return []
    counted = np.ones(len(data.labels), bool) if data.weights is None else data.weights > 0
    ranked = np.argsort(model.membership_, kind="stable")
    ranked = ranked[counted[ranked]]
    each = max(1, MAX_DOUBTFUL // len(model.classes_))
    rows = np.concatenate([ranked[data.labels[ranked] == label][:each] for label in model.classes_])
    table = {"Label": data.labels[rows], "Membership": model.membership_[rows].round(3)}
    return _as_rows([*_row_names(trained, rows).items(), *table.items()])


def _row_names(trained: Trained, rows: Array) -> dict[str, Any]:
    data = trained.data
    names = {"Row in the file": data.features.index[rows]}
    if data.identifiers is not None:
        names[str(data.roles.identifier)] = data.identifiers[rows]
    return names


def _as_rows(columns: list[tuple[str, Any]]) -> list[list[str]]:
    shown = [[name, *map(_shown, values)] for name, values in columns]
    return [list(row) for row in zip(*shown, strict=True)]


def _shown(value: Any) -> str:
    if isinstance(value, pd.Timestamp):
        return str(value.date())
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1_000 else f"{round(value, 10) + 0.0:.4g}"
    return str(value) or "(missing)"
