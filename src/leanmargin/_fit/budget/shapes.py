"""The shapes of a packed model, and how many vectors each leaves room for."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._fit.forms import Form
from leanmargin._model.packed import Packed
from leanmargin._vectors.few_bits import MOST_WEIGHT, OFFSET_LEVELS, WholeInputs

MOST_DIMENSIONS = 32  # more gained nothing on images
MOST_WIDTHS = 256  # distances must stay within 31 bits
CROWD = 16  # vectors for a class, from which on finer ones gain more than further ones
MANY_COLUMNS = 20  # from here on, most may be noise
WEIGHTS_SHARE = 0.6  # of the constants, in the first shape of a wide table


@dataclass(frozen=True)
class Shape(Form):
    """A form in few bits. Its `curves` are logarithms, on columns with a long upper tail.

    Attributes:
        n_columns: The best so many are read.
        is_sum: Whether a class's vectors add up, or only its nearest counts.
    """

    n_columns: int
    weight_bits: int = 4
    vector_bits: int = 3
    bias_bits: int = 4
    is_sum: bool = False

    def __str__(self) -> str:
        bits = f"{self.weight_bits} and {self.vector_bits} bits"
        return f"{super().__str__()}, {self.n_columns} columns, {bits}"

    @property
    def vector_cost(self) -> int:
        """The bits of one vector. One of them marks the last of a class."""
        return (self.dimension or self.n_columns) * self.vector_bits + self.bias_bits + 1


@dataclass(frozen=True)
class Planner:
    """Sizes shapes without training them.

    Attributes:
        inputs: The columns that a shape reads.
        spare: The bytes that a stage leaves over. Negative if it breaks any limit.
    """

    n_classes: int
    n_columns: int
    inputs: Callable[[Shape], WholeInputs]
    spare: Callable[[Packed], int]
    takes_missing: bool = False

    def stand_in(self, shape: Shape) -> Packed:
        """Return a stage of as few vectors as need all of the shape's code, with fields as wide."""
        size = min(shape.size, self.n_classes + 1)
        inputs, dimension = self.inputs(shape), shape.dimension or shape.n_columns
        weights = _spanning(2**shape.weight_bits - 1, max(1, shape.dimension), shape.n_columns)
        return Packed(
            *(inputs.columns, inputs.shifts, inputs.origins, inputs.curved),
            weights=2 * (weights if shape.dimension else weights[0]) - weights.max(),
            drop=8,
            offsets=3 * _spanning(OFFSET_LEVELS, dimension) + 1,
            vectors=3 * _spanning(2**shape.vector_bits - 1, size, dimension),
            biases=4099 * _spanning(2**shape.bias_bits - 1, size),
            owners=np.sort(np.arange(size) % self.n_classes),
            softness=int(shape.is_sum and size > self.n_classes),
            unit=1.0,
            takes_missing=self.takes_missing,
        )

    def filled(self, shape: Shape) -> Shape | None:
        """Return the shape with what vectors fit, then sums and finer numbers if bytes allow."""
        room = self._room(shape)
        if room < self.n_classes:
            return None
        shape = replace(shape, size=min(room, shape.size))
        if self._room(summed := replace(shape, is_sum=True)) >= shape.size < room:
            shape = summed
        for finer in ("weight_bits", "vector_bits") * 2:
            wider = replace(shape, **{finer: getattr(shape, finer) + 1})
            if getattr(wider, finer) <= 8 and self._room(wider) >= shape.size < room:
                shape = wider
        return replace(shape, is_sum=shape.is_sum and shape.size > self.n_classes)

    def smallest(self, start: Shape) -> Shape:
        """Return the least that is still of use: it has a dimension for each bit of the answer."""
        dimension = min(self.n_columns, (self.n_classes - 1).bit_length())
        n_columns = min(self.n_columns, 2 * dimension)
        return Shape(self.n_classes, dimension, False, start.noise, start.steps, n_columns)

    def first(self, start: Shape) -> Shape:
        """Return a shape that usually does well: few bytes call for few dimensions and columns."""
        least = self.smallest(start)
        bits = 8 * self.spare(self.stand_in(least)) + self.n_classes * least.vector_cost
        # Two and a half dimensions for each doubling is what tuning by hand gave.
        wanted = min(2.5 * np.log2(max(bits, 1)) - 17, 2 + 2 * self.n_classes, MOST_DIMENSIONS)
        for dimension in range(int(np.clip(wanted, least.dimension, self.n_columns)), 0, -1):
            is_wide = 4 * dimension * self.n_columns > WEIGHTS_SHARE * bits
            weight_bits = 3 if is_wide and self.n_columns > 4 * dimension > 24 else 4
            affordable = WEIGHTS_SHARE * bits / (dimension * weight_bits + 1)
            n_columns = int(np.clip(affordable, dimension, self.n_columns))
            shape = replace(
                start, n_columns=n_columns, dimension=dimension, weight_bits=weight_bits
            )
            if (room := self._room(shape)) >= self.n_classes:
                is_crowded = room > CROWD * self.n_classes
                return replace(shape, vector_bits=max(shape.vector_bits, 3 + is_crowded))
        return least

    def widest(self, shape: Shape, size: int) -> Shape:
        """Return the shape with as many columns as its vectors allow, and then up to `size`."""

        def is_cramped(count: int) -> bool:
            return self._room(replace(shape, n_columns=count)) < shape.size

        least = max(1, shape.dimension)
        more = bisect_left(range(least + 1, self.n_columns + 1), True, key=is_cramped)
        return replace(shape, n_columns=least + more, size=size)

    def _room(self, shape: Shape) -> int:
        is_sound = (
            1 <= shape.n_columns <= self.n_columns
            and shape.dimension <= min(shape.n_columns, MOST_DIMENSIONS)
            and (shape.dimension or shape.n_columns) <= MOST_WIDTHS
            and min(shape.weight_bits, shape.vector_bits) >= 2
            and max(shape.weight_bits, shape.vector_bits) <= 8
            and shape.n_columns * 2**shape.weight_bits <= MOST_WEIGHT
        )
        if not is_sound:
            return 0
        stage = self.stand_in(shape)
        if (spare := self.spare(stage)) >= 0:
            return len(stage.owners) + 8 * spare // shape.vector_cost
        bare = replace(shape, size=self.n_classes)
        return 0 if shape == bare else min(self.n_classes, self._room(bare))


def neighbours(shape: Shape, name: str, planner: Planner) -> Iterator[Shape]:
    """Yield the shape with one field a step lower, and a step higher."""
    value = getattr(shape, name)
    values: list[Any]
    if isinstance(value, bool):
        values = [not value]
    elif name == "noise":
        values = [value * 1.8, value / 1.8]
    elif name == "size":
        values = [max(planner.n_classes, value // 3), value * 3]
    elif name.endswith("bits"):
        values = [value + 1, value - 1]
    else:
        most = planner.n_columns if name == "n_columns" else shape.n_columns
        values = [int(value / 1.3), min(most, int(np.ceil(value * 1.3)))]
        values = [value // 3] * (name == "n_columns" and value >= MANY_COLUMNS) + values
    for other in values:
        if other != value and (other or name == "curves"):
            changed = replace(shape, **{name: other})
            yield replace(changed, dimension=min(changed.dimension, changed.n_columns))


def _spanning(top: int, *size: int) -> Array:
    """Return integers from 0 to `top` that have no common factor, if they are three or more."""
    return np.resize(np.array([0, top, 1]), size)
