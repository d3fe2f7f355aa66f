"""A window's filters on a chip, and what they cost: kernels/filters.h."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._device.costs import Cost, Routine
from leanmargin._device.steps import Descriptor
from leanmargin._model.filters import FLOOR, FilterShape, Timing, timings
from leanmargin._model.window import Window

SPILLED_BYTES = 60  # of stack, for the loops' variables that no register holds
FAR_CHANNELS = 8  # past these, an AVR needs longer instructions to reach its stack
MANY_FILTERS, HELPER_STACK = 80, 40  # from which on a Cortex-M4 takes eight products at a time


@dataclass(frozen=True)
class FilterLayout:
    """The state and the tables of a window's filters.

    Attributes:
        n_open, is_wide: As in the window's own layout.
    """

    window: Window
    n_open: int
    is_wide: bool

    @cached_property
    def layers(self) -> list[tuple[FilterShape, Timing, int]]:
        """Each layer's shape, its timing, and how many inputs it has."""
        shapes = [layer.shape for layer in self.window.filters]
        widths = [len(self.window.channels), *(shape.n_filters for shape in shapes[:-1])]
        return list(zip(shapes, timings(shapes, self.window.length or 0), widths, strict=True))

    @property
    def n_features(self) -> int:
        return sum(shape.n_filters * shape.parts for shape, *_ in self.layers)

    @property
    def memory(self) -> int:
        size = self.n_open * self.n_features * (4 if self.is_wide else 2)
        for depth, (shape, _, n_inputs) in enumerate(self.layers):
            taps = shape.taps * n_inputs * (1 if depth else 2)
            size += 2 + taps + taps % 2 + (2 * shape.n_filters if shape.pool > 1 else 0)
        size += 2 + self.layers[-1][0].n_filters
        return size + -size % (8 if self.is_wide else 4)

    @cached_property
    def descriptor(self) -> Descriptor:
        rows, layers = [], self.window.filters
        for layer, (shape, timing, _) in zip(layers, self.layers, strict=True):
            unread = timing.n_outputs - shape.parts * timing.part_size if shape.parts else 0
            rows.append(
                [
                    *(shape.n_filters, shape.taps, shape.stride, shape.is_depthwise, layer.shift),
                    *(shape.pool.bit_length() - 1, shape.parts),
                    timing.reach - 1 + unread * timing.period,
                    timing.part_size * timing.period,
                    FLOOR * timing.part_size,
                ]
            )
        fields = {
            "n_layers": len(layers),
            "n_columns": len(rows[0]),
            "n_gains": sum(len(layer.gains) for layer in layers),
            "has_depthwise": self._has_depthwise,
            "size": self.memory,
            "shapes": np.array(rows, np.int32 if self.is_wide else np.int16),
            "weights": np.concatenate([_paired(layer.weights) for layer in layers])[None],
            "gain": np.concatenate([layer.gains for layer in layers]).astype(np.uint8)[None],
            "bias": np.concatenate([layer.biases for layer in layers]).astype(np.int16)[None],
        }
        return Descriptor("filters", fields)

    @property
    def table_bytes(self) -> int:
        return sum(table.nbytes + -table.nbytes % 4 for table in self.descriptor.tables.values())

    def cost(self, n_samples: int = 1) -> Cost:
        """Return the code and the memory, and the most work of so many samples in a row."""
        turns: Counter[str] = Counter()
        period, has_many = 1, sum(shape.n_filters for shape, *_ in self.layers) >= MANY_FILTERS
        for depth, (shape, timing, n_inputs) in enumerate(self.layers):
            runs = -(-n_samples // (period * shape.stride))
            n_sums, n_products = (
                runs * shape.n_filters,
                math.prod(shape.weights_shape(n_inputs)[1:]),
            )
            if has_many and not shape.is_depthwise:
                turns["filter by eights"] += n_sums
                turns["eight products"] += n_sums * (n_products // 8)
                n_products %= 8
            turns["layer"] += runs
            turns["filter"] += n_sums
            turns["product"] += n_sums * n_products
            if shape.pool > 1:
                turns["pooled output"] += n_sums
            kept = (shape.taps - shape.stride) * n_inputs
            turns["moved byte"] += runs * kept * (1 if depth else 2)
            if shape.parts:
                outputs = -(-n_samples // timing.period) * self.n_open
                turns["added output"] += outputs * shape.n_filters
                turns["passed part"] += outputs * shape.parts
            period = timing.period
        turns["channel"] = n_samples * len(self.window.channels)
        turns["window"] = n_samples * self.n_open
        turns["sample"] = n_samples
        parts = {
            "depthwise": self._has_depthwise,
            "wide": self.is_wide,
            "overlap": self.n_open > 1,
            "many": has_many,
            "several layers": len(self.layers) > 1,
            "far stack": len(self.window.channels) > FAR_CHANNELS,
        }
        stack = SPILLED_BYTES + (HELPER_STACK if has_many else 0)
        own = Cost.of("filters", parts, turns, [Routine.MULTIPLY], stack)
        return own + Cost(state=self.memory)

    def closing_cost(self) -> Cost:
        cleared = self.memory if self.n_open == 1 else self.n_features * (4 if self.is_wide else 2)
        turns = {"feature": self.n_features, "byte": cleared}
        return Cost(turns=Cost.of("closing filters", {}, turns).turns)

    @property
    def _has_depthwise(self) -> bool:
        return any(shape.is_depthwise for shape, *_ in self.layers)


def _paired(weights: Array) -> Array:
    """Return bytes of two weights each. Every filter starts a new byte."""
    rows = weights.reshape(len(weights), -1)
    halves = np.pad(rows, [(0, 0), (0, rows.shape[1] % 2)]).ravel() & 15
    return np.asarray(halves[::2] | halves[1::2] << 4, np.uint8)
