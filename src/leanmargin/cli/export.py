"""leanmargin export"""

import sys
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from leanmargin._data.files import atomic_path
from leanmargin._device.chips import CHIPS
from leanmargin._device.footprint import footprint, warn_of_overruns
from leanmargin._device.program import Program, to_program
from leanmargin._estimators.pipelines import exportable
from leanmargin._evaluation.agreement import LEAST_AGREEMENT, compare
from leanmargin._evaluation.applying import read_predictor
from leanmargin._model.deployment import parse_input_scale
from leanmargin.cli import options
from leanmargin.cli.messages import say, say_json, warnings_shown
from leanmargin.export import to_formula, to_onnx
from leanmargin.export._arduino import check_folder, write_library
from leanmargin.export._c_header import write_header
from leanmargin.storage._document import Document
from leanmargin.streams._folder import open_recordings


class Format(StrEnum):
    C = "c"
    ARDUINO = "arduino"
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
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Else standard output. Or a folder."),
    ] = None,
    kind: Annotated[
        Format | None, typer.Option("--format", help="By default, from the file's suffix, or c.")
    ] = None,
    as_json: options.AsJson = False,
    precision: Annotated[
        options.Precision | None, _for_c("By default, what `train` planned for, or float32.")
    ] = None,
    chip: Annotated[
        str | None, _for_c("Whose flash, RAM and work to print: " + ", ".join(CHIPS) + ".")
    ] = None,
    max_ram: Annotated[int | None, _for_c("Refuse an export that takes more bytes.")] = None,
    input_scale: Annotated[
        str | None, _for_c("What a raw count is worth: one number, or one for each column.")
    ] = None,
    name: Annotated[str, _for_c("Starts every identifier.")] = "model",
    self_test: Annotated[
        bool, _for_c("Add made-up inputs with their expected outputs.", "--self-test")
    ] = False,
    digits: Annotated[int, typer.Option(min=1, max=17, help="Significant, in a formula.")] = 6,
    *,
    reading: options.Reading,
) -> None:
    """Write a model as a C header, an Arduino library, ONNX or a formula, preprocessing and all."""
    kind = kind or _BY_SUFFIX.get(output.suffix.lower() if output else "", Format.C)
    is_c = kind in (Format.C, Format.ARDUINO)
    if not is_c and (precision or chip or max_ram or input_scale or self_test or name != "model"):
        raise ValueError(
            "--precision, --chip, --max-ram, --input-scale, --name and --self-test are for C. "
            "Leave them out."
        )
    if kind is Format.ARDUINO:
        if output is None:
            raise ValueError("An Arduino library is a folder. Add -o FOLDER.")
        check_folder(output)
    else:
        options.check_outputs([output], [model, *filter(None, [table])])
    if output is None and (as_json or kind is Format.ONNX):
        raise ValueError("ONNX and --json need a file for the export. Add -o FILE.")
    if table and kind is Format.FORMULA:
        raise ValueError("A table checks C or ONNX. Leave it out; --digits sets a formula's error.")
    document = read_predictor(model)

    summary: dict[str, Any] = {"format": kind.value}
    program = None
    try:
        if is_c:
            program = _program(document, precision and precision.value, chip, input_scale)
            summary |= _costs(program, max_ram)
            content = write_header(program, name, self_test).encode()
        elif kind is Format.ONNX:
            content = to_onnx(document.model).SerializeToString()
        else:
            content = to_formula(document.model, digits=digits).encode()
    except (TypeError, ModuleNotFoundError) as error:
        raise ValueError(str(error)) from error
    if table:
        with open_recordings(table, reading.hints(document.table)) as opened:
            summary |= compare(document, opened, program or content)

    if output is None:
        sys.stdout.write(content.decode())
    elif program and kind is Format.ARDUINO:
        write_library(program, name, output)
    else:
        with atomic_path(output) as draft:
            draft.write_bytes(content)
    if as_json:
        say_json(summary | {"warnings": warnings_shown})
    else:
        _print(summary, output)


def _program(
    document: Document, precision: str | None, chip: str | None, input_scale: str | None
) -> Program:
    # Format 1 notes a budget only beside the model.
    predictor, noted = exportable(document.model), document.table.get("export") or {}
    planned = {key: noted[key] for key in ("precision", "max_bytes") if key in noted}
    predictor = replace(predictor, deployment=replace(predictor.deployment, **planned))
    scales = None if input_scale is None else parse_input_scale(input_scale)
    program = to_program(predictor, precision, chip, scales)
    if scales and not program.fixed:
        raise ValueError("Only integer exports take raw counts. Add --precision fixed.")
    return program


def _costs(program: Program, max_ram: int | None) -> dict[str, Any]:
    costs, chip, deployment = footprint(program), program.chip, program.predictor.deployment
    if max_ram is not None and costs.ram > max_ram:
        raise ValueError(
            f"The export may take {costs.ram:,} bytes of RAM on {chip.title}, over --max-ram. "
            f"Train with --max-ram {max_ram} --chip {deployment.chip} for a model that fits."
        )
    warn_of_overruns(program)
    return {
        "precision": program.precision,
        "chip": deployment.chip,
        "stored": program.stored,
        "flash_bytes": costs.flash,
        "code_bytes": costs.code,
        "constant_bytes": costs.constants,
        "ram_bytes": costs.ram,
        "stack_bytes": costs.stack,
        "operations": costs.operations,
        "work": costs.work,
        "work_unit": chip.work_unit,
    }


def _print(summary: dict[str, Any], output: Path | None) -> None:
    lines = []
    if "precision" in summary:
        is_stack = summary["ram_bytes"] == summary["stack_bytes"]
        lines += [
            "Stored: {stored}.",
            "Flash: at most {flash_bytes:,} bytes in {precision} on "
            + CHIPS[summary["chip"]].title
            + " ({code_bytes:,} of code, {constant_bytes:,} of constants).",
            "RAM: at most {ram_bytes:,} bytes, "
            + ("all on the stack." if is_stack else "{stack_bytes:,} of them on the stack."),
            "Operations: about {operations:,} for a prediction, in about {work:,} {work_unit}.",
        ]
    if "agreement" in summary:
        lines.append("Agrees with Python on {agreeing_rows:,} of {rows:,} rows ({agreement:.2%}).")
    if "raw_agreement" in summary:
        advice = ": set --input-scale." if summary["raw_agreement"] < LEAST_AGREEMENT else "."
        lines.append("From the nearest counts, predict_raw agrees on {raw_agreement:.2%}" + advice)
    lines = [line.format_map(summary) for line in lines]
    if output:
        say("\n".join([f"Wrote {output}.", *lines]))
    elif lines:
        print("\n".join(lines), file=sys.stderr)  # standard output holds the export
