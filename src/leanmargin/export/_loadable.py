"""A program as a file for the runtime, as docs/loadable-format.md specifies it."""

import zlib
from dataclasses import dataclass, field, replace

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._device.bit_stream import Field
from leanmargin._device.encoding import lower_counts, raw_missing
from leanmargin._device.events import lower_events
from leanmargin._device.input_scale import count_values
from leanmargin._device.lowering import to_program
from leanmargin._device.program import Program, run_chain
from leanmargin._device.softmax import lower_softmax, wide_copy
from leanmargin._device.steps import Chain, Descriptor, integers
from leanmargin._model.head import Output
from leanmargin._model.packed import QuantisedPrototypes
from leanmargin._model.predictor import Predictor
from leanmargin.export._kernels import (
    StoredTable,
    TableType,
    declared_fields,
    field_values,
    stored_table,
)

MAGIC, VERSION = b"LMCM", 1
OUTPUTS = (Output.CLASS, Output.LABELS, Output.VALUE, Output.NOVELTY)
ROWS, SAMPLES, SOUND = range(3)  # a file's `is_stream`
KERNELS = {
    "int16": {
        "encoding": 1,
        "curves": 2,
        "linear": 3,
        "unit_length": 4,
        "embedding": 5,
        "curved_projection": 6,
    },
    "int32": {
        "linear": 64,
        "mixture": 65,
        "kernel_sum": 66,
        "prototypes": 67,
        "exponential": 68,
        "detector": 69,
        "centres": 70,
    },
    "uint8": {"adapter": 71},
}
"""Each kernel's number in a file, by the type that it writes."""
PER_FEATURE: dict[str, tuple[str, ...]] = {
    "encoding": (
        "column",
        "place",
        "blank",
        "down",
        "up",
        "center",
        "factor",
        "low",
        "high",
        "height",
    ),
    "detector": ("weight",),
}
"""The tables that are stored as int16 whatever they hold, since the runtime reads that quickly."""
ALWAYS_SET = {"embedding": ("is_long", "shifts_up"), "prototypes": ("is_long",)}
"""Flags that only spare a header some code, and that the loader's checks rely on."""
MOST, MOST_STEPS = 32767, 15
TEST_ROWS, TEST_STRIDE = 8, 2654435761
ARENA_ALIGNMENT, STEP_BYTES = 8, 24
FIELD_BYTES = {"lm_table": 12, "lm_field": 16}  # on a 32-bit chip, where any other takes four


def loadable_program(
    predictor: Predictor, chip: str | None = None, input_scale: tuple[float, ...] | None = None
) -> Program:
    """Return the program in integers. No budget binds a file, so it takes missing values."""
    *before, last = predictor.stages
    if isinstance(last, QuantisedPrototypes):
        predictor = replace(predictor, stages=(*before, replace(last, takes_missing=True)))
    return to_program(predictor, "fixed", chip, input_scale, is_loadable=True)


def write_loadable(program: Program) -> bytes:
    predictor, front_end, entry = program.predictor, program.front_end, program.entries[True]
    encoding, deployment, file = predictor.encoding, predictor.deployment, _File()
    wide = wide_copy(program)
    softmax = lower_softmax(wide or program) or Descriptor("softmax", {})
    if front_end:
        channels, _, _, rate = front_end.window.sampling
        names, scales = [one.name for one in channels], np.array([one.scale for one in channels])
        events = lower_events(predictor.events)
        own = front_end.spectrogram, front_end.descriptor, events, front_end.filters
        parts = [front_end.counts, softmax, *filter(None, own)]
    else:
        names, rate = [one.name for one in encoding.inputs], None
        scales = count_values(encoding, deployment)
        parts = [lower_counts(scales, raw_missing(encoding, deployment)), softmax]
    labels = [] if predictor.head.classes is None else list(predictor.head.classes)
    categories = [
        (position, code, name)
        for position, one in enumerate(encoding.inputs)
        for code, name in one.codes.items()
    ]
    counts = len(names), len(encoding.inputs), program.last.width, len(labels), len(categories)
    source = (SOUND if front_end.spectrogram else SAMPLES) if front_end else ROWS
    file.add(OUTPUTS.index(predictor.head.output), *map(_count, counts), source)
    file.add(program.memory_bytes, predictor.is_taught)
    anomaly_unit = program.detecting.unit if program.detecting else 0
    file.add(program.cut, _bits(anomaly_unit)[0], round(1e6 / rate) if rate else 0)
    file.add(_bits(rate or 0)[0], _test_hash(program))
    texts = (*labels, *names, *(name for *_, name in categories))
    text = b"".join(str(one).replace("\0", " ").encode(errors="replace") + b"\0" for one in texts)
    for table in (
        _bits(np.broadcast_to(program.last.unit, program.last.width)),
        _bits(scales),
        integers(np.array([position for position, *_ in categories])),
        integers(np.array([code for _, code, _ in categories])),
        np.frombuffer(text, np.uint8)[None],
    ):
        file.add_table(stored_table(table))
    for descriptor in parts:
        file.add_descriptor(descriptor)
    file.add_chain(entry.scoring)
    file.add_chain(wide.entries[True].scoring if wide else ())
    file.add_chain(entry.guard)
    file.add_chain(entry.adapting)
    return file.to_bytes()


def arena_bytes(program: Program) -> int:
    """Return the arena that is enough on any chip of 32 bits or fewer."""
    entry, front_end = program.entries[True], program.front_end
    sizes = [4 * len(program.predictor.encoding.inputs), program.memory_bytes]
    wide = copy.entries[True].scoring if (copy := wide_copy(program)) else ()
    steps = (*entry.scoring, *wide, *entry.guard, *entry.adapting)
    descriptors = [step.descriptor for step in steps]
    for step in steps:
        sizes += [STEP_BYTES, step.width * (2 if step.dtype == "int16" else 4)]
        if step.scratch is not None:
            sizes.append(4 * step.width)
    if front_end:
        layout, n_channels = front_end.layout, len(front_end.window.channels)
        sizes += [layout.memory, 10 * n_channels]
        descriptors.append(front_end.descriptor)
        if front_end.spectrogram:
            sizes.append(4 * front_end.spectrogram.fields["size"] + 2)
            descriptors.append(front_end.spectrogram)
        if layout.filters:
            sizes.append(layout.filters.memory)
            descriptors.append(layout.filters.descriptor)
    for descriptor in descriptors:
        sizes.append(
            sum(FIELD_BYTES.get(kind, 4) for kind, _ in declared_fields(descriptor.kernel))
        )
    padded = (-(-size // ARENA_ALIGNMENT) * ARENA_ALIGNMENT for size in sizes)
    return sum(padded) + ARENA_ALIGNMENT - 1


@dataclass
class _File:
    """Words that describe the model, and the entries of its tables, which follow them."""

    words: list[int] = field(default_factory=list)
    entries: bytearray = field(default_factory=bytearray)
    starts: dict[bytes, int] = field(default_factory=dict)  # of what `entries` holds already
    offsets: list[int] = field(default_factory=list)  # the words that point into `entries`

    def add(self, *words: float) -> None:
        self.words += map(int, words)

    def add_table(self, table: StoredTable) -> None:
        if table.kind in (TableType.CONSTANT, TableType.INDEX):
            self.add(table.kind, table.constant, 0)
            return
        self.add(table.kind, table.values.size)
        content = table.values.astype(table.values.dtype.newbyteorder("<")).tobytes()
        if content not in self.starts:
            self.starts[content] = len(self.entries)
            self.entries += content + bytes(-len(content) % 4)
        self.offsets.append(len(self.words))
        self.add(self.starts[content])

    def add_descriptor(self, descriptor: Descriptor) -> None:
        quick = PER_FEATURE.get(descriptor.kernel, ())
        for name, value in field_values(descriptor):
            if name in ALWAYS_SET.get(descriptor.kernel, ()):
                self.add(True)
            elif name in quick:
                self.add_table(StoredTable(TableType.INT16, value.values.astype(np.int16)))
            elif isinstance(value, StoredTable):
                self.add_table(value)
            elif isinstance(value, Field):
                self.add(value.at, value.bits, value.base, value.step)
            else:
                self.add(_count(value) if name.startswith("n_") and name != "n_at" else value)

    def add_chain(self, steps: Chain) -> None:
        if len(steps) > MOST_STEPS:
            raise ValueError(f"A loadable model has at most {MOST_STEPS} layers. Export it as C.")
        self.add(len(steps))
        for step in steps:
            self.add(KERNELS[step.dtype][step.descriptor.kernel])
            self.add_descriptor(step.descriptor)

    def to_bytes(self) -> bytes:
        start = len(MAGIC) + 4 * (2 + len(self.words))
        words = np.array(self.words, np.int64)
        words[self.offsets] += start
        words = np.r_[VERSION, start + len(self.entries) + 4, words]
        content = MAGIC + words.astype("<u4").tobytes() + self.entries
        return bytes(content + zlib.crc32(content).to_bytes(4, "little"))


def _count(count: int) -> int:
    if count > MOST:
        raise ValueError(
            f"A loadable model has at most {MOST:,} columns, vectors, knots or open windows, and "
            f"this one has {count:,}. Export it as C."
        )
    return count


def _bits(values: float | Array) -> Array:
    return np.array(values, np.float32, ndmin=1).view(np.int32)


def _test_hash(program: Program) -> int:
    """Repeat `lm_self_test`."""
    entry, front_end = program.entries[True], program.front_end
    width = len(program.predictor.encoding.inputs)

    def made_up(first: int, rows: int, columns: int) -> Array:
        turns = np.arange(first + 1, first + 1 + rows * columns, dtype=np.uint32)
        return np.asarray((turns * np.uint32(TEST_STRIDE)).view(np.int32).reshape(rows, columns))

    x = made_up(0, TEST_ROWS, width) >> 8 + 3 * np.arange(TEST_ROWS)[:, None]
    outputs = [run_chain(entry.scoring, x)]
    if program.detecting:
        outputs.append(run_chain(entry.guard or entry.scoring, x))
    values = np.hstack(outputs).ravel().tolist()
    if front_end:
        samples = (
            made_up(x.size, front_end.test_length, len(front_end.window.sampling.channels)) >> 20
        )
        values += front_end.features(samples)[0].tolist()
    total = 0
    for value in values:
        total = (31 * total + int(value)) % 2**32
    return total
