"""What a stage becomes on a chip: kernels with their descriptors, twins in NumPy and costs.

Stages are lowered from the last to the first. Each asks the one before it for a `TensorSpec`, and
that one folds its origins and gains into its own tables, so scaling between stages is free.
docs/quantisation.md states the rule that the integers follow.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, singledispatch
from typing import Any, NamedTuple

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._device.costs import Cost
from leanmargin._model.deployment import Deployment
from leanmargin._model.encoding import Encoding
from leanmargin._model.head import Head
from leanmargin._model.predictor import Stage

LARGEST_FLOAT = 3e38
LARGEST_INPUT, LARGEST_CENTER = 32767, 8192
LARGEST_FEATURE = 32768  # in size, of an int16
SURE_RANGE = (LARGEST_INPUT - LARGEST_CENTER) // 2
"""An input's step is over half a tensor's, so its 16 bits reach this far at least."""
ROOM = 2**30  # for a sum in 32 bits, and as much again for what is added to it


@dataclass(frozen=True)
class TensorSpec:
    """The array t[k] = (x[positions[k]] - origins[k]) * gains[k], for a stage's input x.

    Attributes:
        probes: Made-up rows of t that resemble real ones, which a saved model no longer has.
        dtype: Integers are rounded, and saturate. Keep real rows within `SURE_RANGE`.
    """

    positions: Array
    origins: Array
    gains: Array
    probes: Array
    dtype: str = "float32"


class Scaling(NamedTuple):
    """In fixed point, each input goes in as round((value - origin) * 2**shift)."""

    origins: Array
    shifts: Array


@dataclass(frozen=True)
class LoweringContext:
    """What lowering a stage needs to know of the rest of the model.

    Attributes:
        before: The stages that feed it, from the `Encoding` on.
        wanted: What the next step needs of its output. None if it gives the scores.
        raw: Whether the caller's row holds a sensor's counts.
        bits: If set, the stage is a stand-in that is only sized, with numbers of this width.
        after: The stages from it to the scores.
        is_wide: Whether tables take 16 bits, even where 8 would keep the answers.
        is_loadable: Whether it is for the runtime, which leaves out a header's ways to save bytes.
    """

    before: tuple[Stage, ...]
    wanted: TensorSpec | None
    head: Head
    deployment: Deployment
    raw: bool = False
    bits: int | None = None
    after: tuple[Stage, ...] = ()
    is_wide: bool = False
    is_loadable: bool = False

    @property
    def widths(self) -> tuple[int, ...]:
        """The bits that a table may take, in the order tried."""
        return (16,) if self.is_wide else (8, 16)

    @property
    def encoding(self) -> Encoding:
        first = self.before[0]
        assert isinstance(first, Encoding)
        return first

    @property
    def fixed(self) -> bool:
        return self.deployment.precision == "fixed"

    @property
    def dtype(self) -> str:
        """The type that the step writes."""
        if not self.fixed:
            return "float32"
        return "int16" if self.wanted else "int32"

    def kernel(self, name: str) -> str:
        return name if self.fixed else f"float_{name}"

    def tensor_spec(
        self, positions: Array, origins: Array, gains: Array, probes: Array
    ) -> TensorSpec:
        """Return a tensor of the precision's own type."""
        return TensorSpec(positions, origins, gains, probes, "int16" if self.fixed else "float32")


@dataclass(frozen=True)
class Descriptor:
    """The value of the struct `lm_<kernel>`, which export/kernels declares.

    Attributes:
        fields: Numbers, arrays for its tables, and bit fields. Those left out are zero.
    """

    kernel: str
    fields: dict[str, Any]

    @cached_property
    def tables(self) -> dict[str, Array]:
        """The arrays that take flash."""
        arrays = {key: a for key, a in self.fields.items() if isinstance(a, np.ndarray)}
        return {key: values for key, values in arrays.items() if takes_flash(values)}


@dataclass(frozen=True, kw_only=True)
class Step:
    """One call of a kernel, from the tensor that `needs` describes to its output.

    Attributes:
        run: The same arithmetic on rows of the tensor. Integers arrive and leave as int64.
        width, dtype: Of the output. Scores are "float32" or "int32".
        note: What the header's first comment and the export's summary say is stored.
        unit: What 1 in the output is worth, if it holds the scores: one number, or one for each.
        decides: Whether the kernel also has a function `_decide`, which gives the class without
            the scores, or for a detector the most unusual input.
        scratch: How many int32 the kernel takes as room to work in.
        reads_row: Whether it takes the caller's own row, and so does the Encoding's work. It is
            then lowered a second time, for raw counts.
        scaling: How such a step takes the inputs that it reads, in fixed point.
    """

    descriptor: Descriptor
    cost: Cost
    needs: TensorSpec
    run: Callable[[Array], Array]
    width: int
    dtype: str
    note: str = ""
    unit: float | Array = 1.0
    decides: bool = False
    scratch: int | None = None
    reads_row: bool = False
    scaling: Scaling | None = None


Chain = tuple[Step, ...]


@singledispatch
def lower(stage: object, context: LoweringContext) -> Chain:
    """Return a stage's steps. Each kind of stage registers its own function."""
    raise TypeError(f"C cannot hold a {type(stage).__name__} stage.")


def is_uniform(table: Array) -> bool:
    return bool((table == table[:1]).all())


def takes_flash(table: Array) -> bool:
    """A constant and a plain index need no entries, but a kernel reads a matrix directly."""
    if table.ndim == 2:
        return True
    is_index = table.dtype.kind != "f" and (table == np.arange(len(table))).all()
    return not (is_index or is_uniform(table))


def saturated(values: Array) -> Array:
    """Return whole numbers held within 16 bits, as `lm_requantize` does."""
    return np.asarray(values.clip(-LARGEST_FEATURE, LARGEST_INPUT))


def floats(values: Array) -> Array:
    if np.abs(values).max(initial=0) > LARGEST_FLOAT:
        raise ValueError("The model holds numbers too large for float32. Rescale its columns.")
    return np.where(np.abs(values) < 1.2e-38, 0, values).astype(np.float32)


def integers(values: Array) -> Array:
    """Return whole numbers in the least type of table that holds them."""
    low, high = values.min(initial=0), values.max(initial=0)
    for kind in "uint8", "int8", "uint16", "int16":
        if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max:
            return values.astype(kind)
    return values.astype(np.int32)


def shift_to_fit(largest: float, room: int = ROOM) -> int:
    return int(np.ceil(np.log2(max(1.0, largest / room))))


def stores(table: Array) -> str:
    return "float32" if table.dtype.kind == "f" else f"{8 * table.itemsize} bits"
