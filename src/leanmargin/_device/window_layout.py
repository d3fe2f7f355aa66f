"""The running sums that a window's features need on a chip, and what they cost."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from math import prod

from leanmargin._device.chips import Chip, Cost, Op, PerChip
from leanmargin._model.bank import MARKS, Kind
from leanmargin._model.window import Window

NARROW_LENGTH = 512  # of a window whose sums of products fit in 32 bits
TABLES = 60  # bytes of the sine, the edges of parts, and padding
FRAME = 40  # bytes of stack for saved registers
BYTES = {"int8": 1, "int16": 2, "int32": 4, "int64": 8}
CODE = {
    "frame": PerChip(300, 260, 600, 340),
    "overlap": PerChip(30, 30, 60, 30),
    "votes": PerChip(110, 100, 200, 120),
    "ratio": PerChip(70, 60, 200, 80),
    "logarithm": PerChip(40, 40, 60, 40),
    "sum": PerChip(50, 50, 150, 60),
    "square": PerChip(150, 120, 450, 150),
    "mean": PerChip(30, 30, 60, 40),
    "deviation": PerChip(30, 30, 80, 40),
    "extreme": PerChip(110, 100, 200, 120),
    "difference": PerChip(100, 90, 220, 110),
    "crossings": PerChip(90, 80, 220, 100),
    "correlation": PerChip(140, 120, 350, 150),
    "part": PerChip(150, 130, 350, 160),
    "mark": PerChip(200, 170, 600, 200),
    "band": PerChip(220, 200, 600, 250),
    "wide": PerChip(200, 120, 800, 200),
}
"""Bytes of each piece of stream.c.jinja at -Os, fitted to lie above what the linker reports."""
STEPS = {"extreme": 1, "difference": 2, "crossings": 2, "correlation": 2, "part": 2, "band": 6}
"""Steps and additions with which a sample enters a feature's own sums."""


@dataclass(frozen=True)
class Layout:
    window: Window

    @cached_property
    def counts(self) -> Counter[str]:
        """Return the number of features of each kind. The extremes share their code."""
        counts = Counter(feature.kind.value for feature in self.window.features)
        counts["extreme"] = counts["minimum"] + counts["maximum"]
        return counts

    @cached_property
    def marked(self) -> list[int]:
        return sorted({f.channel for f in self.window.features if f.kind is Kind.PART})

    @cached_property
    def used(self) -> list[int]:
        """Return the channels that are read, starting with those that are divided into parts."""
        features = self.window.features
        read = {f.channel for f in features} | {
            f.detail for f in features if f.kind is Kind.CORRELATION
        }
        return self.marked + sorted(read - set(self.marked))

    @property
    def n_open(self) -> int:
        return -(-(self.window.length or 1) // self.window.hop)

    @property
    def is_narrow(self) -> bool:
        return self.window.length is not None and self.window.length <= NARROW_LENGTH

    @property
    def count_type(self) -> str:
        length = self.window.length
        return "int16" if length and length + self.window.hop < 2**15 else "int32"

    @cached_property
    def fields(self) -> dict[str, tuple[str, tuple[int, ...]]]:
        """Return the type and shape of each member of the sums, the widest first."""
        counts, wide = self.counts, "int32" if self.is_narrow else "int64"
        squares = counts["deviation"] + counts["correlation"]
        sums = squares + counts["mean"] + counts["crossings"] + counts["part"]
        marks = len(self.marked) * (self.window.length is None)
        fields = {
            "square": (wide, (len(self.used) * bool(squares),)),
            "product": (wide, (counts["correlation"],)),
            "band": (wide, (counts["band"],)),
            "wave": ("int32", (counts["band"], 2)),
            "sum": ("int32", (len(self.used) * bool(sums),)),
            "travel": ("int32", (counts["difference"],)),
            "part": ("int32", (counts["part"] * (not marks),)),
            "mark": ("int32", (marks, MARKS)),
            "crossings": (self.count_type, (counts["crossings"],)),
            "n": (self.count_type, ()),
            "last": ("int16", (counts["difference"],)),
            "reach": ("int16", (counts["extreme"],)),
            "halvings": ("int16", () if marks else (0,)),
        }
        return {name: field for name, field in fields.items() if prod(field[1])}

    @cached_property
    def pieces(self) -> set[str]:
        """Return the names in `CODE` of what the header holds."""
        counts = self.counts
        optional = {
            "frame": True,
            "overlap": self.n_open > 1,
            "votes": self.window.smooth > 1,
            "ratio": counts["extreme"] < len(self.window.features),
            "logarithm": counts["deviation"] + counts["difference"] + counts["band"],
            "wide": not self.is_narrow,
        }
        present = {name for name, count in (+counts | Counter(optional)).items() if count}
        return (present | set(self.fields)) & set(CODE)

    @property
    def state(self) -> int:
        """Return the size of `model_state`, with the padding that a 32-bit chip adds."""
        align = 4 if self.is_narrow else 8
        sums = sum(BYTES[kind] * prod(shape) for kind, shape in self.fields.values())
        rest = 2 * (self.window.smooth * (self.window.smooth > 1) + 1)
        return align * (self.n_open * -(-sums // align) + -(-rest // align))

    @property
    def cost(self) -> Cost:
        """Return the cost of one answer, with the samples that lead to it."""
        window, counts, n_used = self.window, self.counts, len(self.used)
        samples = window.length or 100  # a gesture's, say
        steps = 2 * n_used + sum(counts[kind] * steps for kind, steps in STEPS.items())
        products = n_used * ("square" in self.fields) + 2 * counts["band"]
        products += counts["crossings"] + counts["correlation"]
        divisions = 3 * n_used + len(window.features) + counts["correlation"]
        entering = (window.hop if window.length else samples) * 6 * n_used
        work = {
            Op.STEP: samples * steps + entering + 35 * divisions,
            Op.ADD: samples * steps + entering + 140 * divisions,
            Op.MULTIPLY: samples * products,
        }
        code = PerChip(*map(sum, zip(*(CODE[piece] for piece in self.pieces), strict=True)))
        return Cost(code, work, 4 * len(window.features) + 6 * n_used, self.state)

    def takes(self, chip: Chip) -> tuple[int, int]:
        """Return the bytes of flash and of RAM that the window adds to a model in integers."""
        cost = self.cost
        tables = 2 * len(self.window.features) + self.counts["band"] + 14 * len(self.used) + TABLES
        return chip.pick(cost.code) + tables, cost.state + cost.stack + FRAME
