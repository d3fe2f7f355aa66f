"""leanmargin export"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from leanmargin._data.files import atomic_path
from leanmargin._device.chips import chip_named, parse_clock
from leanmargin._device.footprint import (
    RealTime,
    footprint,
    real_time,
    warn_of_overruns,
    work_at_rest,
)
from leanmargin._device.input_scale import count_values
from leanmargin._device.input_warnings import warn_if_counts_are_coarse
from leanmargin._device.lowering import to_program
from leanmargin._device.program import Program
from leanmargin._estimators.pipelines import exportable
from leanmargin._evaluation.agreement import LEAST_AGREEMENT, compare
from leanmargin._evaluation.applying import open_input, read_predictor
from leanmargin._model.deployment import parse_input_scale
from leanmargin._model.predictor import Predictor
from leanmargin.cli.messages import say, say_json, warnings_shown
from leanmargin.cli.options import Precision, check_outputs
from leanmargin.cli.options.commands import ExportOptions, Format
from leanmargin.export import runtime_header, to_formula, to_onnx
from leanmargin.export._c_header import write_header
from leanmargin.export._libraries import check_folder, write_library
from leanmargin.export._loadable import arena_bytes, loadable_program, write_loadable
from leanmargin.storage._document import Document

_SUFFIXES = {
    Format.C: ("", ".h", ".hh", ".hpp", ".hxx", ".c", ".cc", ".cpp", ".cxx", ".inc"),
    Format.BYTES: (".bin",),
    Format.ONNX: (".onnx",),
    Format.FORMULA: (".txt", ".py"),
}
LISTED_SCALES = 8
_FOLDERS = (Format.ARDUINO, Format.CMAKE)
_C_OPTIONS = ("precision", "chip", "clock", "max_ram", "input_scale", "name", "self_test")
_ALLOWED = {
    **dict.fromkeys((Format.C, *_FOLDERS), _C_OPTIONS),
    Format.BYTES: ("precision", "chip", "max_ram", "input_scale", "self_test"),
}


def run(options: ExportOptions) -> None:
    output, table = options.output, options.table
    kind = _checked_format(options)
    summary: dict[str, Any] = {"format": kind.value}
    if kind is Format.RUNTIME:
        _deliver(runtime_header().encode(), output)
        _report(summary, options)
        return
    assert options.model is not None
    document, program = read_predictor(options.model), None
    try:
        if kind is Format.BYTES:
            program = loadable_program(_planned(document, options), options.chip, _scales(options))
            content = write_loadable(program)
            summary |= _file_costs(program, len(content), options.max_ram)
        elif kind is Format.ONNX:
            content = to_onnx(document.model).SerializeToString()
        elif kind is Format.FORMULA:
            content = to_formula(document.model, digits=options.digits).encode()
        else:
            program = _program(document, options)
            summary |= _costs(program, options.max_ram)
            content = write_header(program, options.name, options.self_test).encode()
    except (TypeError, ModuleNotFoundError) as error:
        raise ValueError(str(error)) from error
    if table:
        with open_input(document, table, options.reading.hints(document.table)) as opened:
            summary |= compare(document, opened, program or content)

    if program and output and kind in _FOLDERS:
        summary["kept"] = write_library(program, options.name, output, kind.value)
    else:
        _deliver(content, output)
    _report(summary, options)


def _checked_format(options: ExportOptions) -> Format:
    """Return the format, once the options are known to suit it."""
    output, inputs = options.output, [path for path in (options.model, options.table) if path]
    if options.kind not in _FOLDERS:
        check_outputs([output], inputs)
    elif output is None:
        raise ValueError("A library is a folder. Add -o FOLDER.")
    else:
        check_folder(output)
    kind = options.kind or _format_of(output)
    if kind is not Format.RUNTIME and not inputs:
        raise ValueError("Name the model to export, or give --format runtime.")
    for name in _C_OPTIONS:
        is_given = getattr(options, name) != getattr(ExportOptions, name)
        if is_given and name not in _ALLOWED.get(kind, ()):
            raise ValueError(f"--{name.replace('_', '-')} is for C headers. Leave it out.")
    if kind is Format.BYTES and options.precision not in (None, Precision.FIXED):
        raise ValueError("A loadable model computes in integers. Leave --precision out.")
    if output is None and (options.as_json or kind in (Format.ONNX, Format.BYTES)):
        raise ValueError("ONNX, bytes and --json need a file for the export. Add -o FILE.")
    if options.table and kind is Format.FORMULA:
        raise ValueError("A table checks C or ONNX. Leave it out; --digits sets a formula's error.")
    return kind


def _deliver(content: bytes, output: Path | None) -> None:
    if output is None:
        sys.stdout.write(content.decode())
        return
    with atomic_path(output) as draft:
        draft.write_bytes(content)


def _format_of(output: Path | None) -> Format:
    suffix = output.suffix.lower() if output else ""
    for kind, suffixes in _SUFFIXES.items():
        if suffix in suffixes:
            return kind
    raise ValueError(
        f"leanmargin does not write {suffix} files. Its formats are C (-o model.h), a loadable "
        f"model (-o model.bin), ONNX (-o model.onnx), a formula (-o model.txt or model.py) and "
        f"libraries (--format arduino or cmake, -o FOLDER). To give one of them this name, add "
        f"--format."
    )


def _scales(options: ExportOptions) -> tuple[float, ...] | None:
    return None if options.input_scale is None else parse_input_scale(options.input_scale)


def _planned(document: Document, options: ExportOptions) -> Predictor:
    predictor = exportable(document.model)
    if options.clock is None:
        return predictor
    deployment = replace(predictor.deployment, clock=parse_clock(options.clock))
    chip = chip_named(options.chip or deployment.chip).name
    return replace(predictor, deployment=replace(deployment, chip=chip))


def _program(document: Document, options: ExportOptions) -> Program:
    precision = options.precision.value if options.precision else None
    program = to_program(_planned(document, options), precision, options.chip, _scales(options))
    if options.input_scale and not program.fixed:
        raise ValueError("Only integer exports take raw counts. Add --precision fixed.")
    if options.clock and not real_time(program):
        raise ValueError("--clock is for a stream whose rate is known. Train with --rate.")
    return program


def _file_costs(program: Program, size: int, max_ram: int | None) -> dict[str, Any]:
    arena = arena_bytes(program)
    if max_ram is not None and arena > max_ram:
        raise ValueError(f"The model needs an arena of {arena:,} bytes, over --max-ram.")
    return {"stored": program.stored, "file_bytes": size, "arena_bytes": arena} | _counts(program)


def _counts(program: Program) -> dict[str, Any]:
    if not program.fixed or program.front_end:
        return {}
    warn_if_counts_are_coarse(program)
    scales = count_values(program.predictor.encoding, program.predictor.deployment)
    return {"input_scale": scales.tolist()}


def _costs(program: Program, max_ram: int | None) -> dict[str, Any]:
    costs, chip, deployment = footprint(program), program.chip, program.predictor.deployment
    if max_ram is not None and costs.ram > max_ram:
        raise ValueError(
            f"The export may take {costs.ram:,} bytes of RAM on {chip.title}, over --max-ram. "
            f"Train with --max-ram {max_ram} --chip {deployment.chip} for a model that fits."
        )
    warn_of_overruns(program)
    timing = real_time(program)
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
        **(timing._asdict() if timing else {}),
        **({"work_at_rest": work_at_rest(program)} if program.predictor.events else {}),
        **_counts(program),
    }


def _report(summary: dict[str, Any], options: ExportOptions) -> None:
    if options.as_json:
        say_json(summary | {"warnings": warnings_shown})
        return
    lines, output = [], options.output
    if "file_bytes" in summary:
        lines += [
            "Stored: {stored}.",
            "The file has {file_bytes:,} bytes, and needs an arena of {arena_bytes:,}. "
            "`leanmargin export --format runtime -o leanmargin.h` writes the code that runs it.",
        ]
    if "precision" in summary:
        chip = chip_named(summary["chip"])
        is_stack = summary["ram_bytes"] == summary["stack_bytes"]
        lines += [
            "Stored: {stored}.",
            "Flash: at most {flash_bytes:,} bytes in {precision} on "
            + chip.title
            + " ({code_bytes:,} of code, {constant_bytes:,} of constants).",
            "RAM: at most {ram_bytes:,} bytes, "
            + ("all on the stack." if is_stack else "{stack_bytes:,} of them on the stack."),
            "Operations: about {operations:,} for a prediction, in at most {work:,} {work_unit}.",
        ]
        if "processor_share" in summary:
            lines.append(RealTime(*(summary[key] for key in RealTime._fields)).describe())
        if "work_at_rest" in summary:
            lines.append(
                "From one window to the next: at most {work:,} {work_unit} at the peak, and "
                "{work_at_rest:,} at rest, when the model sleeps."
            )
        if chip.caveat:
            lines.append(chip.caveat)
    if set(summary.get("input_scale", [1])) != {1}:
        lines.append(f"A raw count is worth {_listed(summary['input_scale'])}.")
    if "agreement" in summary:
        lines.append("Agrees with Python on {agreeing_rows:,} of {rows:,} rows ({agreement:.2%}).")
    if "raw_agreement" in summary:
        advice = ": set --input-scale." if summary["raw_agreement"] < LEAST_AGREEMENT else "."
        lines.append("From the nearest counts, predict_raw agrees on {raw_agreement:.2%}" + advice)
    lines = [line.format_map(summary) for line in lines]
    if kept := summary.get("kept"):
        lines.append(f"Kept, as edited: {', '.join(kept)}. To renew one, delete it and export.")
    if output:
        say("\n".join([f"Wrote {output}.", *lines]))
    elif lines:
        print("\n".join(lines), file=sys.stderr)  # standard output holds the export


def _listed(scales: list[float]) -> str:
    if len(set(scales)) == 1:
        return f"{scales[0]:.10g}"
    if len(scales) > LISTED_SCALES:
        return f"from {min(scales):.10g} to {max(scales):.10g}, as the export states"
    return ", ".join(f"{scale:.10g}" for scale in scales) + ", column by column"
