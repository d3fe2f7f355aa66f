"""A program as one C99 header: the kernels that it needs, its descriptors, and its functions."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from itertools import count
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from leanmargin._data.arrays import Array
from leanmargin._device.bit_stream import Field
from leanmargin._device.chips import AVR_ARRAY_BYTES, AVR_TABLE_BYTES
from leanmargin._device.encoding import raw_missing
from leanmargin._device.events import lower_events
from leanmargin._device.footprint import footprint
from leanmargin._device.input_scale import count_values
from leanmargin._device.program import Program
from leanmargin._device.softmax import FLOAT_SCORE_UNIT, lower_softmax, wide_copy
from leanmargin._device.steps import LARGEST_INPUT, Chain, Descriptor, Step
from leanmargin._model.encoding import Reading
from leanmargin.export._kernels import LOUD, QUIET, StoredTable, TableType, field_values, joined
from leanmargin.export._self_test import self_test_tables
from leanmargin.export._spelling import (
    c_declaration,
    c_entries,
    c_float,
    c_number,
    c_string,
    c_type,
    identifiers,
)


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("leanmargin.export"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "string": c_string,
        "real": c_float,
        "c_type": c_type,
        "identifiers": identifiers,
        "declared": c_declaration,
        "entries": c_entries,
    }
    return environment


def write_header(program: Program, name: str, self_test: Array | bool = False) -> str:
    """Return the header. A self-test copies raw rows, or with True makes them up."""
    if not isinstance(name, str) or not re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,39}", name):
        raise ValueError(
            f"The name starts every C identifier, so it must be a letter and then up to 39 "
            f"letters, digits or underscores; got {name!r}."
        )
    if name.lower() == "lm":
        raise ValueError("The kernels' own identifiers start with lm_. Choose another name.")
    predictor, front_end, writer = program.predictor, program.front_end, _Writer(name)
    entries: list[dict[str, Any]] = []
    for raw, entry in sorted(program.entries.items()):
        row_type = "int32_t" if raw else "int16_t" if program.fixed else "float"
        chains = {key: writer.chain(chain, row_type) for key, chain in vars(entry).items()}
        entries.append({"type": row_type, "suffix": "_raw" * raw, "confidence": None} | chains)
    layers = {
        "softmax": lower_softmax(program),
        "window_layer": front_end and front_end.descriptor,
        "spectrogram_layer": front_end and front_end.spectrogram,
        "filters_layer": front_end and front_end.filters,
        "events_layer": predictor.events and lower_events(predictor.events),
        "counts_layer": front_end and front_end.counts,
    }
    named = {key: layer and writer.descriptor(layer, layer.kernel) for key, layer in layers.items()}
    test = self_test_tables(program, self_test)
    test_names = {key: writer.table(f"test_{key}", values) for key, values in test.items()}
    own = writer.copy()
    if wide := wide_copy(program):
        for described, (_, entry) in zip(entries, sorted(wide.entries.items()), strict=True):
            described["confidence"] = writer.chain(entry.scoring, described["type"])
        if softmax := lower_softmax(wide):
            named["wide_softmax"] = writer.descriptor(softmax, "softmax")
    sizes = [table.nbytes for table in writer.tables.values()]
    avr_holds_wide = sum(sizes) <= AVR_TABLE_BYTES and max(sizes, default=0) < AVR_ARRAY_BYTES
    rest = writer.without(own)
    if wide and avr_holds_wide:
        del own.descriptors[str(named["softmax"])]

    def read(key: str, index: str) -> str:
        kind = test[key].dtype
        macro = "LM_READ_FLOAT" if kind.kind == "f" else f"LM_READ_{8 * kind.itemsize}"
        return f"({c_type(kind.name)}){macro}(&{test_names[key]}[{index}])"

    kernels = [kernel for kernel, _ in writer.descriptors.values()]
    if program.last.dtype == "int32" and not program.last.decides:
        kernels.append("softmax")  # for its argmax
    if program.adapter and program.last is program.detecting:
        kernels.append("baseline")
    labels = [] if predictor.head.classes is None else list(predictor.head.classes)
    n_slots = program.adapter.descriptor.fields.get("n_slots", 0) if program.adapter else 0
    marker = predictor.encoding.shared_marker
    missing = raw_missing(predictor.encoding, predictor.deployment)
    header = (
        templates()
        .get_template("header.h.jinja")
        .render(
            named,
            name=name,
            NAME=name.upper(),
            program=program,
            fixed=program.fixed,
            version=version("leanmargin"),
            digest="{digest}",
            footprint=footprint(program),
            output=predictor.head.output.value,
            labels=labels,
            new_labels=[f"new {number}" for number in range(1, n_slots - len(labels) + 1)],
            memory_words=program.memory_bytes // 4,
            inputs=describe_inputs(program),
            marker=None if np.isnan(marker) else c_float(marker),
            raw_missing=c_number(missing),
            kernels=QUIET + joined(f"kernels/{kernel}.h" for kernel in kernels),
            ending=LOUD,
            own=own,
            wide=rest,
            avr_holds_wide=avr_holds_wide,
            has_nan=any(np.isnan(table).any() for table in writer.tables.values()),
            table_bytes=sum(table.nbytes for table in own.tables.values()),
            avr_table_bytes=AVR_TABLE_BYTES,
            entries=entries,
            float_score_gain=1 / FLOAT_SCORE_UNIT,
            front_end=front_end,
            test=test,
            read=read,
        )
    )
    # The guard lets the same header in twice, and another model of its name reach the #error.
    return header.replace("{digest}", hashlib.sha256(header.encode()).hexdigest()[:8], 2)


@dataclass
class _Writer:
    """Names the tables, descriptors and steps, and holds what two chains share only once."""

    name: str
    tables: dict[str, Array] = field(default_factory=dict)
    descriptors: dict[str, tuple[str, list[tuple[str, str]]]] = field(default_factory=dict)
    calls: dict[int, dict[str, Any]] = field(default_factory=dict)

    def copy(self) -> "_Writer":
        return self.without(_Writer(self.name))

    def without(self, other: "_Writer") -> "_Writer":
        def rest(own: dict[Any, Any], known: dict[Any, Any]) -> dict[Any, Any]:
            return {key: value for key, value in own.items() if key not in known}

        tables, calls = rest(self.tables, other.tables), rest(self.calls, other.calls)
        return _Writer(self.name, tables, rest(self.descriptors, other.descriptors), calls)

    def chain(self, steps: Chain, in_type: str) -> list[dict[str, Any]]:
        calls, source = [], "x"
        for position, step in enumerate(steps, 1):
            if id(step) not in self.calls:
                self.calls[id(step)] = self._call(step, in_type)
            calls.append(self.calls[id(step)] | {"source": source, "target": f"t{position}"})
            source, in_type = f"t{position}", c_type(step.dtype)
        return calls

    def _call(self, step: Step, in_type: str) -> dict[str, Any]:
        kernel = step.descriptor.kernel
        stem = kernel.removeprefix("float_")
        if step.reads_row and in_type == "int32_t":
            stem += "_raw"
        layer = self.descriptor(step.descriptor, stem)
        return {
            "layer": layer,
            "function": f"{layer}_run",
            "stem": kernel,
            "kernel": f"lm_{kernel}_{'score' if step.dtype == 'int32' else 'run'}",
            "in_type": in_type,
            "type": c_type(step.dtype),
            "width": step.width,
            "room": step.width + step.width % 2 if kernel == "embedding" else step.width,
            "unit": step.unit,
            "scratch": step.scratch,
        }

    def descriptor(self, descriptor: Descriptor, stem: str) -> str:
        identifier = next(own for own in self._names(stem) if own not in self.descriptors)
        fields = [(key, self._literal(key, value)) for key, value in field_values(descriptor)]
        self.descriptors[identifier] = descriptor.kernel, fields
        return identifier

    def table(self, key: str, values: Array) -> str:
        for identifier in self._names(f"{key}_table"):
            known = self.tables.setdefault(identifier, values)
            if known.dtype == values.dtype and np.array_equal(known, values, equal_nan=True):
                break
        return identifier

    def _names(self, stem: str) -> Iterator[str]:
        yield f"{self.name}_{stem}"
        yield from (f"{self.name}_{stem}_{number}" for number in count(2))

    def _literal(self, key: str, value: StoredTable | Field | float) -> str:
        if isinstance(value, Field):
            return f"{{{value.at}, {value.bits}, {value.base}, {value.step}}}"
        if not isinstance(value, StoredTable):
            return c_number(value)
        is_stored = value.kind not in (TableType.CONSTANT, TableType.INDEX)
        data = self.table(key, value.values) if is_stored else 0
        return f"{{LM_{value.kind.name}, {data}, {c_number(value.constant)}}}"


def describe_inputs(program: Program) -> list[dict[str, Any]]:
    encoding = program.predictor.encoding
    used = {feature.column for feature in program.features}
    scaled = {f.column for f in program.features if f.reading is Reading.NUMBER and program.fixed}
    words = identifiers((entry.name.upper() for entry in encoding.inputs), "COLUMN")
    counts = count_values(encoding, program.predictor.deployment)
    taken: list[str] = []
    described = []
    for position, (entry, word) in enumerate(zip(encoding.inputs, words, strict=True)):
        names = (f"{word}_{category.upper()}" for category in entry.codes.values())
        constants = identifiers(names, word, taken)
        taken += constants
        notes = []
        if entry.is_date:
            notes.append("in days since 1970")
        if position not in used:
            notes.append("not used")
        if encoding.own_markers is not None and not np.isnan(encoding.own_markers[position]):
            meaning = "must be given as missing" if program.fixed else "means missing"
            notes.append(f"{encoding.own_markers[position]:.7g} {meaning}")
        scaling = None
        if position in scaled:
            origin, scale = (
                program.scaling.origins[position],
                2.0 ** program.scaling.shifts[position],
            )
            scaling = {"origin": f"{origin:.15g}", "scale": repr(float(scale))}
            scaling["count"] = repr(float(counts[position]))
            reach = LARGEST_INPUT / scale
            notes.append(f"from {origin - reach:.8g} to {origin + reach:.8g}")
            notes.append(f"a raw count is {counts[position]:.8g}")
        categories = zip(constants, entry.codes.items(), strict=True)
        described.append(
            {"word": word, "name": entry.name, "notes": notes, "scaling": scaling}
            | {"categories": [(constant, *pair) for constant, pair in categories]}
        )
    return described
