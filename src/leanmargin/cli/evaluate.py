"""leanmargin evaluate"""

from typing import Annotated

import numpy as np
import pandas as pd
import typer

from leanmargin._data.arrays import Array
from leanmargin._data.cells import quoted, tidy
from leanmargin._data.notices import counted
from leanmargin.cli import options
from leanmargin.cli.applying import apply_model, read_predictor, task_of
from leanmargin.cli.dataset import labelled_rows, read_groups, read_weights
from leanmargin.cli.evaluation.other_tasks import figure_table, figures, figures_json
from leanmargin.cli.evaluation.scores import Predictions, score
from leanmargin.cli.evaluation.wording import score_table, scores_json, verdict
from leanmargin.cli.messages import say, say_json, say_table, warn, warnings_shown
from leanmargin.cli.targets import Kind, label_columns, read_indicators, read_quantities
from leanmargin.cli.training import class_indices, positive_index
from leanmargin.tables._reading import Table, open_table


def evaluate(
    model: options.ModelPath,
    table: options.TablePath,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The true labels; by default, as trained.")
    ] = None,
    weight: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="How much each row counts.")
    ] = None,
    group: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Rows that share it are not independent.")
    ] = None,
    as_json: options.AsJson = False,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    sheet: options.Sheet = None,
) -> None:
    """Score a saved model on a table of labelled rows that it was not trained on."""
    document = read_predictor(model)
    task = task_of(document.model)
    wanted = target or document.table.get("target")
    if wanted is None:
        raise ValueError("The model file does not name the column of labels. Give --target.")
    hints = options.hints_from(separator, encoding, header_row, decimal, dates, sheet)
    with open_table(table, hints) as opened:
        targets = _target_columns(opened, wanted, task)
        target = targets[0]
        weight, group = weight and opened.find(weight), group and opened.find(group)
        verbatim, values = [*filter(None, [group])], [*filter(None, [weight])]
        (values if task is Kind.REGRESSION else verbatim).extend(targets)
        parts = [
            (answers.rows[list({*verbatim, *values})].copy(), answers.labels, answers.chances)
            for answers in apply_model(document.model, opened, verbatim, values)
        ]
    every_row = pd.concat(part[0] for part in parts)
    rows = every_row if task is Kind.MULTILABEL else labelled_rows(every_row, target)
    kept = every_row.index.isin(rows.index)
    predicted, chances = (np.concatenate([part[i] for part in parts])[kept] for i in (1, 2))
    weights = read_weights(rows[weight]) if weight else np.ones(len(rows))
    units = read_groups(rows[group]) if group else np.arange(len(rows))
    if task is not Kind.CLASSIFICATION:
        _evaluate_other_task(rows[targets], predicted, weights, units, as_json)
        return

    classes = document.model.classes_
    truth, unknown = _true_classes(rows[target], classes)
    labels = [*classes.tolist(), *unknown]
    positive = positive_index(
        np.array(labels), document.table.get("positive"), np.bincount(truth, minlength=2)
    )
    predictions = Predictions(truth, np.searchsorted(classes, predicted), chances, weights, units)
    scores = score([predictions], len(labels), positive)

    positive_label = None if positive is None else labels[positive]
    if as_json:
        result = {
            "rows": len(rows),
            "target": target,
            "classes": labels,
            "positive": positive_label,
        }
        say_json(result | {"scores": scores_json(scores), "warnings": warnings_shown})
        return
    detected = "" if positive is None else f" The positive class is {positive_label!r}."
    say(f"{counted(len(rows), 'row')}, scored against {target}.{detected}\n")
    header, *lines = score_table(scores)
    say_table(header, lines)
    if len(labels) <= 12:
        say()
        counts = zip(labels, scores.confusion, strict=True)
        say_table(
            ["", *(f"called {label}" for label in labels)],
            ([f"truly {label}", *(f"{n:,.0f}" for n in row)] for label, row in counts),
        )
    say(f"\n{verdict(scores)}")


def _target_columns(table: Table, wanted: str | list[str], task: Kind) -> list[str]:
    if not isinstance(wanted, str):
        return table.match(wanted)
    return label_columns(table, wanted) if task is Kind.MULTILABEL else [table.find(wanted)]


def _evaluate_other_task(
    columns: pd.DataFrame, predicted: Array, weights: Array, units: Array, as_json: bool
) -> None:
    names = list(columns)
    truth = read_indicators(columns) if predicted.ndim == 2 else read_quantities(columns[names[0]])
    if truth.shape != predicted.shape:
        raise ValueError(f"The model has {predicted.shape[1]} labels. Name that many in --target.")
    scores = figures(truth, [predicted], weights, units)
    if as_json:
        result = {"rows": len(truth), "target": names if truth.ndim == 2 else names[0]}
        say_json(result | {"scores": figures_json(scores), "warnings": warnings_shown})
        return
    say(f"{counted(len(truth), 'row')}, scored against {quoted(names)}.\n")
    header, *lines = figure_table(scores)
    say_table(header, lines)


def _true_classes(column: pd.Series, classes: Array) -> tuple[Array, list[str]]:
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
