"""Architectures in few bits, and how many vectors each leaves room for."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._fit.budget import SizeEstimator
from leanmargin._fit.config import Config
from leanmargin._fit.search.context import Architecture
from leanmargin._fit.tuning import TUNING
from leanmargin._learner.quantisation import MOST_WEIGHT, OFFSET_LEVELS, IntegerInputs
from leanmargin._model.packed import QuantisedPrototypes

MOST_WIDTHS = 256  # distances must stay within 31 bits


@dataclass(frozen=True)
class Quantised(Architecture):
    """An architecture in few bits. Its `curves` are logarithms, on columns with a long upper tail.

    Attributes:
        is_sum: Whether a class's vectors add up, or only its nearest counts.
    """

    weight_bits: int = 4
    vector_bits: int = 3
    bias_bits: int = 4
    is_sum: bool = False

    def __str__(self) -> str:
        bits = f"{self.weight_bits} and {self.vector_bits} bits"
        return f"{super().__str__()}, {bits}"

    @property
    def vector_bits_in_all(self) -> int:
        """The bits of one vector. One of them marks the last of a class."""
        return (self.dimension or self.n_columns) * self.vector_bits + self.bias_bits + 1


@dataclass(frozen=True)
class Planner:
    """Sizes architectures without training them.

    Attributes:
        inputs: The columns that an architecture reads.
    """

    config: Config
    n_classes: int
    n_columns: int
    inputs: Callable[[Quantised], IntegerInputs]
    sizes: SizeEstimator

    def stand_in(self, plan: Quantised) -> QuantisedPrototypes:
        """Return a stage of as few vectors as need all of its code, with fields as wide."""
        size = min(plan.size, self.n_classes + 1)
        inputs, dimension = self.inputs(plan), plan.dimension or plan.n_columns
        weights = _spanning(2**plan.weight_bits - 1, max(1, plan.dimension), plan.n_columns)
        return QuantisedPrototypes(
            *(inputs.columns, inputs.shifts, inputs.origins, inputs.curved),
            weights=2 * (weights if plan.dimension else weights[0]) - weights.max(),
            drop=8,
            offsets=3 * _spanning(OFFSET_LEVELS, dimension) + 1,
            vectors=3 * _spanning(2**plan.vector_bits - 1, size, dimension),
            biases=4099 * _spanning(2**plan.bias_bits - 1, size),
            owners=np.sort(np.arange(size) % self.n_classes),
            softness=int(plan.is_sum and size > self.n_classes),
            unit=1.0,
            takes_missing=self.config.windows is None,  # features of windows have no gaps
        )

    def filled(self, plan: Quantised) -> Quantised | None:
        """Return it with what vectors fit, then sums and finer numbers if bytes allow."""
        room = self._room(plan)
        if room < self.n_classes:
            return None
        plan = replace(plan, size=min(room, plan.size))
        if self._room(summed := replace(plan, is_sum=True)) >= plan.size < room:
            plan = summed
        for finer in ("weight_bits", "vector_bits") * 2:
            wider = replace(plan, **{finer: getattr(plan, finer) + 1})
            if getattr(wider, finer) <= 8 and self._room(wider) >= plan.size < room:
                plan = wider
        return replace(plan, is_sum=plan.is_sum and plan.size > self.n_classes)

    def smallest(self, start: Quantised) -> Quantised:
        """Return the least that is of use, with a dimension for each bit of the answer if free."""
        config, needed = self.config, min(self.n_columns, (self.n_classes - 1).bit_length())
        dimension = min(self.n_columns, config.forced_dimension or needed)
        n_columns = min(self.n_columns, max(dimension, 2 * needed))
        if config.projection is False:
            dimension = 0
        curves = bool(config.curves)
        return Quantised(self.n_classes, dimension, curves, start.noise, start.steps, n_columns)

    def first(self, start: Quantised) -> Quantised:
        """Return one that usually does well: few bytes call for few dimensions and columns."""
        usual, config = self._usual(start), self.config
        if config.projection is not False and not config.forced_dimension:
            return usual
        dimension = self.smallest(start).dimension
        least = min(usual.size, 2 * self.n_classes)
        forced = replace(usual, size=least, dimension=dimension, weight_bits=4 if dimension else 6)
        return self.widest(forced, usual.size)

    def traded_for_columns(self, plan: Architecture) -> list[Quantised]:
        """Return one vector a class on more columns, if bytes are so short as to cut both."""
        assert isinstance(plan, Quantised)
        if plan.n_columns == self.n_columns or plan.size > 3 * self.n_classes:
            return []
        dimension = min(plan.dimension + 1, self.n_classes - 1, plan.n_columns)
        linear = replace(plan, size=self.n_classes, dimension=dimension, weight_bits=3)
        return [self.widest(linear, linear.size)]

    def neighbours(self, plan: Quantised, name: str) -> list[Quantised]:
        """Return the architecture with one field a step lower and a step higher, unless forced."""
        config, value = self.config, getattr(plan, name)
        values: list[Any]
        if name == "curves":
            values = [not value] if config.curves is None else []
        elif name == "noise":
            values = [value * 1.8, value / 1.8] if config.noise is None else []
        elif name == "size":
            values = [max(self.n_classes, value // 3), value * 3]
            values = [size for size in values if size <= (config.most_vectors or size)]
        elif name.endswith("bits"):
            values = [value + 1, value - 1]
        elif name == "dimension" and (not value or config.forced_dimension):
            values = []
        else:
            most, least = plan.n_columns, 1
            if name == "n_columns":
                most, least = self.n_columns, plan.dimension if config.forced_dimension else 1
            values = [int(value / 1.3), min(most, int(np.ceil(value * 1.3)))]
            if name == "n_columns" and value >= TUNING.many_columns:
                values.insert(0, value // 3)
            values = [count for count in values if count >= least]
        changed = [replace(plan, **{name: other}) for other in values if other != value]
        return [replace(one, dimension=min(one.dimension, one.n_columns)) for one in changed]

    def _usual(self, start: Quantised) -> Quantised:
        least = replace(self, config=replace(self.config, projection=True)).smallest(start)
        bits = (
            8 * self.sizes.spare(self.stand_in(least)) + self.n_classes * least.vector_bits_in_all
        )
        # Two and a half dimensions for each doubling is what tuning by hand gave.
        wanted = min(
            2.5 * np.log2(max(bits, 1)) - 17, 2 + 2 * self.n_classes, TUNING.most_dimensions
        )
        for dimension in range(int(np.clip(wanted, least.dimension, self.n_columns)), 0, -1):
            is_wide = 4 * dimension * self.n_columns > TUNING.weights_share * bits
            weight_bits = 3 if is_wide and self.n_columns > 4 * dimension > 24 else 4
            affordable = TUNING.weights_share * bits / (dimension * weight_bits + 1)
            n_columns = int(np.clip(affordable, dimension, self.n_columns))
            plan = replace(start, n_columns=n_columns, dimension=dimension, weight_bits=weight_bits)
            if (room := self._room(plan)) > TUNING.crowd * self.n_classes:
                return replace(plan, vector_bits=4)
            if room >= self.n_classes:
                return plan
        return least

    def widest(self, plan: Quantised, size: int) -> Quantised:
        """Return it with as many columns as its vectors allow, and then up to `size`."""

        def is_cramped(count: int) -> bool:
            return self._room(replace(plan, n_columns=count)) < plan.size

        least = max(1, plan.dimension)
        more = bisect_left(range(least + 1, self.n_columns + 1), True, key=is_cramped)
        return replace(plan, n_columns=least + more, size=size)

    def _room(self, plan: Quantised) -> int:
        is_sound = (
            1 <= plan.n_columns <= self.n_columns
            and plan.dimension
            <= min(plan.n_columns, self.config.forced_dimension or TUNING.most_dimensions)
            and (plan.dimension or plan.n_columns) <= MOST_WIDTHS
            and min(plan.weight_bits, plan.vector_bits) >= 2
            and max(plan.weight_bits, plan.vector_bits) <= 8
            and plan.n_columns * 2**plan.weight_bits <= MOST_WEIGHT
        )
        if not is_sound:
            return 0
        stage = self.stand_in(plan)
        if (spare := self.sizes.spare(stage)) >= 0:
            return len(stage.owners) + 8 * spare // plan.vector_bits_in_all
        bare = replace(plan, size=self.n_classes)
        return 0 if plan == bare else min(self.n_classes, self._room(bare))


def _spanning(top: int, *size: int) -> Array:
    """Return integers from 0 to `top` that have no common factor, if they are three or more."""
    return np.resize(np.array([0, top, 1]), size)
