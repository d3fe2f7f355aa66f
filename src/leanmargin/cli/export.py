"""leanmargin export"""

import sys
from collections import Counter
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from leanmargin._data.arrays import Array
from leanmargin._data.files import atomic_path
from leanmargin._data.notices import counted
from leanmargin._device.fixed import FixedProgram
from leanmargin._device.footprint import footprint
from leanmargin._device.network import to_network
from leanmargin._device.program import Program
from leanmargin._estimators.pipelines import to_predictor
from leanmargin._model.encoding import unnamed
from leanmargin._model.head import Output
from leanmargin._model.predictor import Predictor
from leanmargin.cli import options
from leanmargin.cli.applying import apply_model, read_predictor
from leanmargin.cli.messages import say, say_json, warn, warnings_shown
from leanmargin.export import to_formula, to_onnx
from leanmargin.export._c_header import invented_rows, to_program, write_header
from leanmargin.storage._document import Document
from leanmargin.tables._reading import Table, open_table

LEAST_AGREEMENT = 0.99
VALUE_TOLERANCE = 0.02  # of the predictions' deviation: a closer value counts as agreeing


class Format(StrEnum):
    C = "c"
    ONNX = "onnx"
    FORMULA = "formula"


_BY_SUFFIX = {".onnx": Format.ONNX, ".txt": Format.FORMULA, ".py": Format.FORMULA}


def _for_c(text: str, *flags: str) -> Any:
    return typer.Option(*flags, help=text, rich_help_panel="C")


def export(
    model: options.ModelPath,
    table: Annotated[
        Path | None,
        typer.Argument(metavar="[TABLE]", help="Rows on which to compare the export with Python."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Else standard output.")
    ] = None,
    kind: Annotated[
        Format | None, typer.Option("--format", help="By default, from the file's suffix, or c.")
    ] = None,
    as_json: options.AsJson = False,
    precision: Annotated[
        options.Precision | None, _for_c("By default, what --max-bytes chose, or float32.")
    ] = None,
    name: Annotated[str, _for_c("Starts every identifier.")] = "model",
    self_test: Annotated[
        bool, _for_c("Add made-up inputs with their expected outputs.", "--self-test")
    ] = False,
    digits: Annotated[int, typer.Option(min=1, max=17, help="Significant, in a formula.")] = 6,
    separator: options.Separator = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
    decimal: options.Decimal = None,
    dates: options.Dates = None,
    sheet: options.Sheet = None,
) -> None:
    """Write a model as a C header, as ONNX or as a formula, with its preprocessing inside."""
    options.check_outputs([output], [model, *filter(None, [table])])
    kind = kind or _BY_SUFFIX.get(output.suffix.lower() if output else "", Format.C)
    if kind is not Format.C and (precision or self_test or name != "model"):
        raise ValueError("--precision, --name and --self-test are for C. Leave them out.")
    if output is None and (as_json or kind is Format.ONNX):
        raise ValueError("ONNX and --json need a file for the export. Add -o FILE.")
    if table and kind is Format.FORMULA:
        raise ValueError("A table checks C or ONNX. Leave it out; --digits sets a formula's error.")
    document = read_predictor(model)
    try:
        predictor = to_predictor(document.model)
    except TypeError as error:
        raise ValueError(str(error)) from error

    summary: dict[str, Any] = {"format": kind.value}
    program = None
    if kind is Format.C:
        program = _program(document, predictor, precision)
        test_rows = invented_rows(program.network) if self_test else None
        content = write_header(program, name, test_rows).encode()
        summary |= _costs(program)
    elif kind is Format.ONNX:
        content = _onnx(document)
    else:
        content = to_formula(document.model, digits=digits).encode()
    if table:
        run = _c_runner(program) if program else _onnx_runner(content)
        hints = options.hints_from(separator, encoding, header_row, decimal, dates, sheet)
        with open_table(table, hints) as opened:
            summary |= _compare(document, predictor, opened, run, program)

    if output is None:
        sys.stdout.write(content.decode())
    else:
        with atomic_path(output) as draft:
            draft.write_bytes(content)
    if as_json:
        say_json(summary | {"warnings": warnings_shown})
    else:
        _print(summary, output)


def _program(document: Document, predictor: Predictor, asked: options.Precision | None) -> Program:
    planned = document.table.get("export", {})
    precision = asked.value if asked else planned.get("precision", "float32")
    program = to_program(to_network(predictor), precision)
    if footprint(program).flash > planned.get("max_bytes", np.inf):
        warn(
            f"In {precision} the model may pass its budget of {planned['max_bytes']:,} bytes. "
            f"To plan for that precision, train with --precision {precision}."
        )
    return program


def _costs(program: Program) -> dict[str, Any]:
    costs = footprint(program)
    return {
        "precision": program.precision,
        "flash_bytes": costs.flash,
        "code_bytes": costs.code,
        "constant_bytes": costs.constants,
        "ram_bytes": costs.ram,
        "operations": costs.operations,
    }


def _onnx(document: Document) -> bytes:
    try:
        return bytes(to_onnx(document.model).SerializeToString())
    except ModuleNotFoundError as error:
        raise ValueError(str(error)) from error


def _c_runner(program: Program) -> Callable[[Array], Array]:
    source = program.network.source

    def run(rows: Array) -> Array:
        answers = program.predict(program.inputs(rows))
        if source.head.output is Output.VALUE and isinstance(program, FixedProgram):
            return answers * program.score_unit
        is_index = source.head.output is Output.CLASS and source.head.classes is not None
        return np.asarray(source.head.classes)[answers] if is_index else answers

    return run


def _onnx_runner(content: bytes) -> Callable[[Array], Array]:
    from onnx.reference import ReferenceEvaluator  # optional, and slow to import

    evaluator: Any = ReferenceEvaluator(content)
    return lambda rows: np.asarray(evaluator.run(None, {"X": rows.astype(np.float32)})[0])


def _compare(
    document: Document,
    predictor: Predictor,
    table: Table,
    run: Callable[[Array], Array],
    program: Program | None,
) -> dict[str, Any]:
    counts: Counter[str] = Counter()
    names = [entry.name for entry in predictor.encoding.inputs]
    is_named = names != unnamed(len(names)) or set(names) <= set(table.names)
    for answers in apply_model(document.model, table):
        rows = predictor.encoding.raw_rows(answers.rows if is_named else answers.rows[table.names])
        given, wanted = run(rows), answers.labels
        if predictor.head.output is Output.VALUE:
            same = np.isclose(given, wanted, rtol=1e-5, atol=VALUE_TOLERANCE * wanted.std())
        else:
            same = (given == wanted).reshape(len(rows), -1).all(axis=1)
        counts.update(rows=len(rows), agreeing=int(same.sum()))
        if isinstance(program, FixedProgram):
            counts.update(saturated=int(program.saturates(rows).sum()))
    if not counts["rows"]:
        raise ValueError("The table has no rows to compare on.")
    if counts["saturated"]:
        warn(
            f"In {counted(counts['saturated'], 'row')}, a value is beyond its 16-bit input's range."
        )
    agreement = counts["agreeing"] / counts["rows"]
    if agreement < LEAST_AGREEMENT:
        remedy = "Try --precision float32." if program and program.precision != "float32" else ""
        warn(f"The export agrees with Python on only {agreement:.1%} of the rows. {remedy}".strip())
    return {"rows": counts["rows"], "agreeing_rows": counts["agreeing"], "agreement": agreement}


def _print(summary: dict[str, Any], output: Path | None) -> None:
    lines = [f"Wrote {output}."] if output else []
    if "precision" in summary:
        lines += [
            "Flash: at most {flash_bytes:,} bytes in {precision} on a Cortex-M4F "
            "({code_bytes:,} of code, {constant_bytes:,} of constants).".format_map(summary),
            "RAM: at most {ram_bytes:,} bytes, all on the stack.".format_map(summary),
            "Operations: about {operations:,} for a prediction.".format_map(summary),
        ]
    if "agreement" in summary:
        text = "Agrees with Python on {agreeing_rows:,} of {rows:,} rows ({agreement:.2%})."
        lines.append(text.format_map(summary))
    for line in lines:
        if output:
            say(line)
        else:
            print(line, file=sys.stderr)  # standard output holds the export
