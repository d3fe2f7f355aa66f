"""A model as one C99 header."""

import re
import textwrap
from importlib.metadata import version
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from leanmargin._data.arrays import Array
from leanmargin._device.fixed import HALVING, LARGEST_INPUT, FixedProgram, in_fixed_point
from leanmargin._device.floating import in_float32, in_int8
from leanmargin._device.footprint import footprint
from leanmargin._device.network import Network, warn_if_beyond_float32
from leanmargin._device.program import Program
from leanmargin._device.rounding import round_closely
from leanmargin._model.encoding import Reading
from leanmargin._model.head import Output
from leanmargin.export._spelling import c_float, c_string, identifiers

PRECISIONS = ("float32", "int8", "fixed")
SELF_TEST_ROWS = 8


def to_program(network: Network, precision: str) -> Program:
    if precision not in PRECISIONS:
        raise ValueError(f"precision must be one of {', '.join(PRECISIONS)}; got {precision!r}.")
    if precision == "fixed":
        return in_fixed_point(round_closely(network))
    warn_if_beyond_float32(network)
    return in_float32(network) if precision == "float32" else in_int8(round_closely(network))


def write_header(program: Program, name: str, test_rows: Array | None = None) -> str:
    if not isinstance(name, str) or not re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,39}", name):
        raise ValueError(
            f"The name starts every C identifier, so it must be a letter and then up to 39 "
            f"letters, digits or underscores; got {name!r}."
        )
    environment = Environment(
        loader=PackageLoader("leanmargin.export"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"string": c_string, "real": c_float, "table": _declaration}
    network, source = program.network, program.network.source
    marker = source.encoding.marker
    return environment.get_template("header.h.jinja").render(
        name=name,
        NAME=name.upper(),
        version=version("leanmargin"),
        program=program,
        network=network,
        tables={key: table for key, table in program.tables.items() if table.size},
        fixed=isinstance(program, FixedProgram),
        output=source.head.output.value,
        labels=[] if source.head.classes is None else list(source.head.classes),
        inputs=_inputs(program),
        marker=None if np.isnan(marker) else c_float(marker),
        ends=np.cumsum([len(network.reading(reading)) for reading in Reading]).tolist(),
        halving=HALVING,
        footprint=footprint(program),
        test=None if test_rows is None else _self_test(program, test_rows),
        **program.constants,
    )


def invented_rows(network: Network) -> Array:
    """Return raw rows for a self-test that give away no record."""
    t = network.probes()[:200]
    rows = np.zeros((len(t), len(network.source.encoding.inputs)))
    for feature, values in zip(network.features, t.T, strict=True):
        readings = values / feature.factor + feature.center
        if feature.reading is Reading.NUMBER:
            rows[:, feature.column] = readings
        elif feature.reading is Reading.CATEGORY:
            rows[readings > 0.5, feature.column] = feature.code
    if network.takes_missing:
        rows[0, network.features[0].column] = network.source.encoding.marker
    return rows


def _inputs(program: Program) -> list[dict[str, Any]]:
    entries = program.network.source.encoding.inputs
    used = {feature.column for feature in program.network.features}
    scaled = {feature.column for feature in program.network.reading(Reading.NUMBER)}
    words = identifiers((entry.name.upper() for entry in entries), "COLUMN")
    taken: list[str] = []
    described = []
    for position, (entry, word) in enumerate(zip(entries, words, strict=True)):
        names = (f"{word}_{category.upper()}" for category in entry.codes.values())
        constants = identifiers(names, word, taken)
        taken += constants
        notes = ["in days since 1970"] * entry.is_date + ["not used"] * (position not in used)
        scaling = None
        if isinstance(program, FixedProgram) and position in scaled:
            origin, scale = program.origins[position], 2.0 ** program.shifts[position]
            scaling = {"origin": f"{origin:.15g}", "scale": repr(float(scale))}
            reach = LARGEST_INPUT / scale
            notes.append(f"from {origin - reach:.8g} to {origin + reach:.8g}")
        categories = zip(constants, entry.codes.items(), strict=True)
        described.append(
            {"word": word, "name": entry.name, "notes": notes, "scaling": scaling}
            | {"categories": [(constant, *pair) for constant, pair in categories]}
        )
    return described


def _self_test(program: Program, rows: Array) -> dict[str, Any]:
    """Take a few rows, with as many different answers among them as there are."""
    x = program.inputs(rows[:1000])
    if not np.isfinite(program.scores(x)).all():
        raise ValueError("The self-test's rows have missing values, which this model cannot take.")
    answers = program.predict(x)
    firsts = np.sort(np.unique(answers, axis=0, return_index=True)[1])
    chosen = list(dict.fromkeys([*firsts, *range(len(x))]))[:SELF_TEST_ROWS]
    scores = program.scores(x[chosen])
    is_class = program.network.source.head.output is Output.CLASS
    return {
        "x": x[chosen],
        "scores": scores.astype(program.tables["intercept"].dtype),
        "answers": answers[chosen].astype(np.int16) if is_class else None,
        "tolerance": 1e-3 * max(float(np.abs(scores).max()), 1e-30),
        "has_nan": bool(np.isnan(x[chosen]).any()),
    }


def _declaration(table: Array, name: str) -> str:
    is_float = table.dtype.kind == "f"
    lines = []
    for row in np.atleast_2d(table):
        text = ", ".join(map(c_float if is_float else str, row.tolist()))
        text = f"{{{text}}}," if table.ndim == 2 else text
        lines += textwrap.wrap(text, 96, break_on_hyphens=False)
    kind = "float" if is_float else f"{table.dtype.name}_t"
    shape = "".join(f"[{size}]" for size in table.shape)
    body = textwrap.indent("\n".join(lines), "    ")
    return f"static const {kind} {name}{shape} = {{\n{body}\n}};"
