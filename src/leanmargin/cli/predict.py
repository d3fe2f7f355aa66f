"""leanmargin predict"""

import json
import math
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, Self, TextIO

import numpy as np
import pandas as pd

from leanmargin._data.arrays import Array
from leanmargin._data.cells import tidy
from leanmargin._data.notices import note
from leanmargin._estimators.base import interval_predictor
from leanmargin._estimators.pipelines import runnable, to_predictor
from leanmargin._estimators.wrappers import final_estimator
from leanmargin._evaluation.applying import (
    Answers,
    answer,
    apply_model,
    class_names,
    open_input,
    read_predictor,
    stream_of,
)
from leanmargin._evaluation.live import live_answers
from leanmargin._evaluation.reasons import Reasons
from leanmargin._model.head import Head, Output
from leanmargin._model.predictor import Predictor
from leanmargin.cli.options import check_outputs
from leanmargin.cli.options.commands import PredictOptions
from leanmargin.cli.writing import destination, write_csv
from leanmargin.storage._document import Document
from leanmargin.streams._port import open_port
from leanmargin.tables._reading import Table, as_typed


def run(options: PredictOptions) -> None:
    check_outputs([options.output], [options.model, *filter(None, [options.table])])
    if (options.table is None) == (options.port is None):
        raise ValueError("Give either a TABLE or, for a board's samples as they arrive, --port.")
    document = read_predictor(options.model)
    printer = _Printer.of(document, options)
    if options.table is None:
        _predict_live(runnable(document.model), printer, options)
        return
    if options.seconds is not None:
        raise ValueError("--seconds is for --port. Leave it out.")
    hints = options.reading.hints(document.table)
    with open_input(document, options.table, hints) as opened, destination(options.output) as file:
        stream = stream_of(document, opened, **vars(options.samples))
        carried = _identifier(opened, options.identifier, document.table.get("id"))
        batches = apply_model(document.model, opened, carried, (), stream)
        printer.write(file, batches, carried, stream.leading if stream else [])


def _predict_live(predictor: Predictor, printer: "_Printer", options: PredictOptions) -> None:
    if predictor.window is None:
        raise ValueError("--port is for a model that was trained with --window or --events.")
    if options.identifier or any(vars(options.samples).values()):
        raise ValueError("--id, --recording, --time and --rate are for a table. Leave them out.")
    assert options.port is not None
    seconds, rate = options.seconds, predictor.window.sampling.rate
    with (
        open_port(options.port, options.baud, math.inf if seconds is None else seconds) as arriving,
        destination(options.output) as file,
        suppress(KeyboardInterrupt),
        closing(live_answers(predictor, arriving)) as batches,
    ):
        expected = f" for {rate:g} samples a second" if rate else ""
        note(f"Listening to {options.port}{expected}. Ctrl-C stops.")
        printer.write(file, batches, [], ["first_row", "last_row"])


@dataclass(frozen=True)
class _Printer:
    """Writes answers with the columns that were asked for. `ends` are those of an interval."""

    predictor: Predictor
    options: PredictOptions
    ends: dict[str, Predictor]
    reasons: Reasons | None

    @classmethod
    def of(cls, document: Document, options: PredictOptions) -> Self:
        predictor = runnable(document.model)
        head = predictor.head
        if options.probabilities and head.slopes is None:
            kind = "regressor" if head.output is Output.VALUE else "detector of anomalies"
            raise ValueError(f"A {kind} has no probabilities. Leave out --probabilities.")
        ends = _interval_ends(document.model, head, options.interval)
        if reasons := Reasons(to_predictor(document.model)) if options.explain else None:
            note(reasons.describe_baseline())
        return cls(predictor, options, ends, reasons)

    def write(
        self, file: TextIO, batches: Iterable[Answers], carried: list[str], leading: list[str]
    ) -> None:
        needs_header = not self.options.as_json
        if needs_header and self.predictor.events:  # there may never be a row
            assert self.predictor.window is not None
            X, names = np.zeros((1, len(self.predictor.window.features))), {*carried, *leading}
            made_up = answer(self.predictor, X, pd.DataFrame(dict.fromkeys(names, ("",))))
            write_csv(file, [self._columns(made_up, carried, leading)])
            file.flush()
            needs_header = False
        for answers in batches:
            columns = self._columns(answers, carried, leading)
            rows = zip(*columns.values(), strict=True)
            if self.options.as_json:
                records = (dict(zip(columns, row, strict=True)) for row in rows)
                file.writelines(f"{json.dumps(record, default=str)}\n" for record in records)
            else:
                write_csv(file, [columns, *rows] if needs_header else rows)
            file.flush()
            needs_header = False

    def _columns(self, answers: Answers, carried: list[str], leading: list[str]) -> dict[str, Any]:
        own = {name: answers.rows[name].to_numpy() for name in leading}
        own |= _predictions(answers, self.predictor.head, self.options.probabilities)
        for name, end in self.ends.items():
            own |= _for_each_target(name, end.answers(answers.X))
        own |= self.reasons.columns(answers.X) if self.reasons else {}
        copied = {
            f"id_{name}" if name in own else name: _as_typed(answers.rows, name) for name in carried
        }
        return copied | {name: values.tolist() for name, values in own.items()}


def _identifier(table: Table, asked: str | None, remembered: str | None) -> list[str]:
    if asked is not None:
        return [table.find(asked)]
    if remembered is None:
        return []
    if not table.has(remembered):
        note(f"The table has no column {remembered!r}, so the rows are known by their order only.")
        return []
    return table.match([remembered])


def _interval_ends(model: Any, head: Head, coverage: float | None) -> dict[str, Predictor]:
    if coverage is None:
        return {}
    if head.output is not Output.VALUE:
        raise ValueError("Only a regressor has intervals. Leave out --interval.")
    last = final_estimator(model)
    return {
        name: runnable(model, interval_predictor(last, coverage, name == "high")).without_window()
        for name in ("low", "high")
    }


def _for_each_target(name: str, values: Array) -> dict[str, Array]:
    if values.ndim == 1:
        return {name: values}
    return {f"{name}_{number}": own for number, own in enumerate(values.T, 1)}


def _predictions(answers: Answers, head: Head, probabilities: bool) -> dict[str, Array]:
    def for_each_class(prefix: str, values: Array) -> dict[str, Array]:
        return dict(zip((f"{prefix}_{name}" for name in class_names(head)), values.T, strict=True))

    if head.output is Output.LABELS:
        columns = for_each_class("prediction", answers.shown)
    else:
        columns = _for_each_target("prediction", answers.shown)
    if answers.unusual is not None:
        columns |= {"score": answers.probabilities[:, 0], "most_unusual": answers.unusual}
    return columns | (for_each_class("probability", answers.probabilities) if probabilities else {})


def _as_typed(rows: pd.DataFrame, name: str) -> list[str]:
    cells = rows.get(as_typed(name), rows[name])
    return [cell.strip() if isinstance(cell, str) else tidy(cell) for cell in cells]
