"""A predictor as the steps that its C takes, and their arithmetic repeated in NumPy."""

from dataclasses import dataclass

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._data.blocks import stack_blocks
from leanmargin._device.chips import Chip, chip_named
from leanmargin._device.encoding import (
    MISSING,
    RAW_MISSING,
    in_tensor_units,
    raw_missing,
)
from leanmargin._device.input_scale import count_values
from leanmargin._device.steps import (
    LARGEST_FLOAT,
    LARGEST_INPUT,
    Chain,
    Scaling,
    Step,
)
from leanmargin._device.window import FrontEnd
from leanmargin._model.adapter import UNKNOWN, Adapter
from leanmargin._model.encoding import Feature, Reading
from leanmargin._model.head import Output, decide
from leanmargin._model.predictor import Predictor

PRECISIONS = ("float32", "int8", "fixed")


@dataclass(frozen=True)
class Entry:
    """The steps from one kind of row to the scores, and to any guard's score and adapter."""

    scoring: Chain
    guard: Chain = ()
    adapting: Chain = ()

    @property
    def steps(self) -> Chain:
        """Every step, and one that the chains share only once."""
        every = (*self.scoring, *self.guard, *self.adapting)
        return tuple({id(step): step for step in every}.values())


@dataclass(frozen=True)
class Program:
    """What a header or a loadable file holds.

    Attributes:
        predictor: From its `Encoding` on, with the deployment that was asked for.
        entries: By whether they take raw counts, which only fixed point does.
        features: Those that are read, in the units of the steps that read them.
        front_end: What stands before the `Encoding`.
    """

    predictor: Predictor
    entries: dict[bool, Entry]
    features: tuple[Feature, ...]
    scaling: Scaling
    front_end: FrontEnd | None

    @property
    def precision(self) -> str:
        return self.predictor.deployment.precision

    @property
    def fixed(self) -> bool:
        return self.precision == "fixed"

    @property
    def chip(self) -> Chip:
        return chip_named(self.predictor.deployment.chip)

    @property
    def last(self) -> Step:
        return self.entries[False].scoring[-1]

    @property
    def detecting(self) -> Step | None:
        """The step whose score is above zero for an unknown row."""
        if self.predictor.head.output is Output.NOVELTY:
            return self.last
        return next(reversed(self.entries[False].guard), None)

    @property
    def adapter(self) -> Step | None:
        return next(reversed(self.entries[False].adapting), None)

    @property
    def memory_bytes(self) -> int:
        """What the C keeps of its examples. Zero if it cannot learn."""
        return self.adapter.cost.state if self.adapter else 0

    @property
    def shares_embedding(self) -> bool:
        """Whether the adapter reads the last scoring step's own input."""
        return self.adapter is not None and self.adapter.needs is self.last.needs

    @property
    def score_dtype(self) -> str:
        return "int32" if self.fixed else "float32"

    @property
    def score_unit(self) -> float | Array:
        """What 1 in a score is worth: one number, or one for each of several targets."""
        units = np.unique(self.last.unit if self.fixed else 1.0)
        return float(units[0]) if len(units) == 1 else self.last.unit

    @property
    def cut(self) -> float:
        cut = self.predictor.head.cut
        if self.last.dtype == "float32":
            return cut
        return int(np.clip(cut // np.max(self.last.unit), 1 - 2**31, 2**31 - 1))

    @property
    def takes_missing(self) -> bool:
        """Whether every number that is read may be missing."""
        first = self.entries[False].scoring[0].descriptor.fields
        numbers = [feature for feature in self.features if feature.reading is Reading.NUMBER]
        return not numbers or bool(first["takes_missing"])

    @property
    def stored(self) -> str:
        entry = self.entries[False]
        return ", ".join(step.note for step in (*entry.scoring, *entry.guard) if step.note)

    def inputs(self, rows: Array) -> Array:
        """Return raw rows in the type and units that `model_predict` takes."""
        if not self.fixed:
            return rows.clip(-LARGEST_FLOAT, LARGEST_FLOAT).astype(np.float32)
        scaled = self._scaled(rows).clip(-LARGEST_INPUT, LARGEST_INPUT)
        return np.where(self._missing(rows), MISSING, scaled).astype(np.int16)

    def counts(self, rows: Array) -> Array:
        """Return raw rows as the nearest counts, which `model_predict_raw` takes."""
        source = self.predictor.encoding, self.predictor.deployment
        counts = np.round(rows / count_values(*source)).clip(RAW_MISSING + 1, ~RAW_MISSING)
        return np.where(self._missing(rows), raw_missing(*source), counts).astype(np.int32)

    def saturates(self, rows: Array) -> Array:
        """Mark the rows in which the model reads a value beyond its input's range."""
        beyond = (np.abs(self._scaled(rows)) > LARGEST_INPUT) & ~self._missing(rows)
        numbers = [f.column for f in self.features if f.reading is Reading.NUMBER]
        return np.asarray(beyond[:, numbers].any(axis=1) & self.fixed)

    def scores(self, x: Array, raw: bool = False) -> Array:
        """Return what the C function gives for these inputs."""
        scores = run_chain(self.entries[raw].scoring, x)
        if self.last.dtype != self.score_dtype:
            scores = scores.astype(np.float32) * np.float32(self.last.unit)
        return -scores if self.predictor.head.output is Output.NOVELTY else scores

    def predict(self, x: Array, raw: bool = False) -> Array:
        output, scores = self.predictor.head.output, run_chain(self.entries[raw].scoring, x)
        if output is Output.NOVELTY:
            return np.where(scores[:, 0] > 0, UNKNOWN, 0)
        answers, check = decide(output, scores, self.cut), self.entries[raw].guard
        if check:
            answers = np.where(run_chain(check, x)[:, 0] > 0, UNKNOWN, answers)
        if isinstance(adapter := self.predictor.adapter, Adapter) and adapter.is_taught:
            return adapter.answers(run_chain(self.entries[raw].adapting, x), answers)
        return answers

    def made_up_rows(self, count: int = 200) -> Array:
        """Return raw rows that resemble real ones, and give away no record."""
        encoding, spec = self.predictor.encoding, self.entries[False].scoring[0].needs
        t = spec.probes[:count]
        rows = np.zeros((len(t), len(encoding.inputs)))
        for feature in self.features:
            rows[:, feature.column] = feature.center if feature.reading is Reading.NUMBER else 0.0
        for feature, values in zip(in_tensor_units(encoding, spec), t.T, strict=True):
            readings = values / feature.factor + feature.center
            if feature.reading is Reading.NUMBER:
                rows[:, feature.column] = readings
            elif feature.reading is Reading.CATEGORY:
                rows[readings > 0.5, feature.column] = feature.code
        return rows

    def _scaled(self, rows: Array) -> Array:
        origins, shifts = self.scaling
        return np.asarray(np.floor((rows - origins) * 2.0**shifts + 0.5))

    def _missing(self, rows: Array) -> Array:
        return np.asarray(np.isnan(rows) | self.predictor.encoding.is_missing(rows))


def run_chain(chain: Chain, x: Array) -> Array:
    """Return the last step's output for rows of what the first takes."""

    def run(rows: slice) -> Array:
        t = x[rows] if x.dtype.kind == "f" else x[rows].astype(np.int64)
        with np.errstate(over="ignore", invalid="ignore"):
            for step in chain:
                t = step.run(t)
        return t

    widths = [step.width for step in chain]
    widths += [step.descriptor.fields.get("n_vectors", 1) for step in chain]
    widths += [len(table) for step in chain for table in step.descriptor.tables.values()]
    return stack_blocks(run, len(x), max(x.shape[1], *widths))
