"""leanmargin predict"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from leanmargin._data.cells import name_key, tidy
from leanmargin._data.notices import note
from leanmargin._estimators.pipelines import to_predictor
from leanmargin._evaluation.applying import Answers, apply_model, read_predictor, task_of
from leanmargin._evaluation.roles import Kind
from leanmargin.cli import options
from leanmargin.cli.writing import destination, write_csv
from leanmargin.tables._reading import Table, open_table


def predict(
    model: options.ModelPath,
    table: options.TablePath,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to a file.")
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add each class's probability.")
    ] = False,
    identifier: Annotated[
        str | None,
        typer.Option(
            "--id", metavar="COLUMN", help="Copy this column; by default, training's --id."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line.")] = False,
    *,
    reading: options.Reading,
) -> None:
    """Predict each row of a table, in order, as CSV. The table may be larger than memory."""
    options.check_outputs([output], [model, table])
    document = read_predictor(model)
    task = task_of(to_predictor(document.model).head)
    if probabilities and task is Kind.REGRESSION:
        raise ValueError("A regressor has no probabilities. Leave out --probabilities.")
    with open_table(table, reading.hints(document.table)) as opened, destination(output) as stream:
        carried = _identifier(opened, identifier, document.table.get("id"))
        classes = document.model.classes_.tolist() if probabilities else []
        header = ["prediction"]
        if task is Kind.MULTILABEL:
            header = [f"prediction_{label}" for label in document.model.classes_]
        header += [f"probability_{label}" for label in classes]
        header = [f"id_{name}" if name in header else name for name in carried] + header
        for number, answers in enumerate(apply_model(document.model, opened, carried)):
            rows = _rows(answers, carried, probabilities)
            if as_json:
                lines = (
                    json.dumps(dict(zip(header, row, strict=True)), default=str) for row in rows
                )
                stream.writelines(f"{line}\n" for line in lines)
            else:
                write_csv(stream, rows if number else [header, *rows])


def _identifier(table: Table, asked: str | None, remembered: str | None) -> list[str]:
    if asked is not None:
        return [table.find(asked)]
    if remembered is None:
        return []
    if name_key(remembered) not in map(name_key, table.names):
        note(f"The table has no column {remembered!r}, so the rows are known by their order only.")
        return []
    return table.match([remembered])


def _rows(answers: Answers, carried: list[str], probabilities: bool) -> list[Any]:
    columns = [[_as_given(cell) for cell in answers.rows[name]] for name in carried]
    columns += answers.labels.reshape(len(answers.rows), -1).T.tolist()
    if probabilities:
        columns += answers.chances.T.tolist()
    return list(zip(*columns, strict=True))


def _as_given(cell: Any) -> str:
    return cell.strip() if isinstance(cell, str) else tidy(cell)
