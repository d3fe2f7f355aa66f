"""The running sums that a window's features need on a chip, and what they cost."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from leanmargin._device.chips import Chip
from leanmargin._device.costs import Cost, Routine
from leanmargin._device.filters import FilterLayout
from leanmargin._model.bank import MARKS, Kind
from leanmargin._model.window import Window

NARROW_LENGTH = 512  # of a window whose sums of products fit in 32 bits
LOGARITHMIC = ("deviation", "difference", "band", "filter")
FAR = 64  # bytes of sums, past which their addresses take longer instructions
PADDING = 18  # of the tables
SINE_BYTES = 20
USUAL_GESTURE = 100  # samples, for an estimate of work
OWN_SUMS = ("extreme", "difference", "crossings", "correlation", "part", "band")
WIDE_SUMS = ("square", "correlation", "band")  # which take 64 bits in a long window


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
        marked = sorted({f.channel for f in self.window.features if f.kind is Kind.PART})
        return self.window.read_channels if marked and self.window.filters else marked

    @cached_property
    def filters(self) -> FilterLayout | None:
        return FilterLayout(self.window, self.n_open, self.is_wide) if self.window.filters else None

    @cached_property
    def used(self) -> list[int]:
        """Return the channels that are read, starting with those that are divided into parts."""
        return self.marked + [c for c in self.window.read_channels if c not in self.marked]

    @property
    def n_open(self) -> int:
        return -(-(self.window.length or 1) // self.window.hop)

    @property
    def hop(self) -> int:
        return self.window.hop if self.window.length else USUAL_GESTURE

    @property
    def is_wide(self) -> bool:
        length = self.window.length
        return length is None or length > NARROW_LENGTH or length + self.window.hop >= 2**15

    @property
    def alignment(self) -> int:
        return 8 if self.is_wide else 4

    @cached_property
    def members(self) -> dict[str, int]:
        """Return the bytes of each member of a window's sums, in the order of `lm_window`."""
        counts, n_used = self.counts, len(self.used)
        wide, count = (8, 4) if self.is_wide else (4, 2)
        has_squares = counts["deviation"] or counts["correlation"]
        has_sums = has_squares or counts["mean"] or counts["crossings"] or counts["part"]
        has_marks = self.window.length is None and counts["part"]
        return {
            "square": wide * n_used if has_squares else 0,
            "product": wide * counts["correlation"],
            "band": wide * counts["band"],
            "wave": 8 * counts["band"],
            "sum": 4 * n_used if has_sums else 0,
            "travel": 4 * counts["difference"],
            "part": 4 * (MARKS * len(self.marked) if has_marks else counts["part"]),
            "crossings": count * counts["crossings"],
            "n": count,
            "last": 2 * counts["difference"],
            "reach": 2 * counts["extreme"],
            "halvings": 2 if has_marks else 0,
        }

    @property
    def size(self) -> int:
        """The bytes of one window's sums."""
        return self._padded(sum(self.members.values()))

    @property
    def memory(self) -> int:
        """The bytes of the open windows' sums and of the votes."""
        return self._padded(self.n_open * self.size + 2 * self.window.smooth)

    def _padded(self, size: int) -> int:
        return -(-size // self.alignment) * self.alignment

    def sample_cost(self, floats: bool, is_asleep: bool = False) -> Cost:
        """Return all of the code and memory, and the work of a sample that ends no window.

        While a model of events sleeps, no window takes the sample.
        """
        window, n_used = self.window, len(self.used)
        parts, turns = self._parts(), self._sample_turns(0 if is_asleep else self.n_open)
        # Each channel has a level and, unless filters alone read it, a mean and a deviation.
        stack = n_used * (6 if window.statistics else 2)
        stack += self._spills()
        cost = Cost.of("window", parts, turns, [Routine.MULTIPLY], stack)
        if floats:
            routines = Routine.MULTIPLY_64, Routine.FLOAT_FROM_INTEGER
            stack = 4 * (len(window.channels) + len(window.features))
            cost += Cost.of("counts", {}, {"channel": len(window.channels)}, routines, stack)
        return replace(cost, state=self._padded(self.memory + 4 * len(window.features)))

    def _spills(self) -> int:
        """Return the bytes of stack for what the more involved sums cannot keep in registers."""
        window, counts = self.window, self.counts
        return (
            16 * (counts["correlation"] > 0)
            + 16 * (counts["band"] > 0)
            + 8 * (self.members["halvings"] > 0)
            + 8 * self.is_wide
            + 12 * bool(window.filters and window.statistics)
        )

    def _parts(self) -> dict[str, int]:
        window, counts, members = self.window, self.counts, self.members
        kinds = ("mean", "deviation", *OWN_SUMS)
        parts: dict[str, int] = {name: counts[name] > 0 for name in kinds}
        parts |= {
            "loop": sum(counts[name] > 1 for name in kinds),
            "pair": sum(counts[name] == 2 for name in kinds),  # which the compiler writes out
            "channels": len(self.used) > 1,
            "both extremes": counts["minimum"] > 0 and counts["maximum"] > 0,
            "overlap": self.n_open > 1,
            "votes": window.smooth > 1,
            "ratio": counts["extreme"] < len(window.statistics),
            "logarithm": any(counts[name] for name in LOGARITHMIC),
            "far": self.size > FAR,
            "sum": members["sum"] > 0,
            "square": members["square"] > 0,
            "mark": members["halvings"] > 0,
            "shifts up": any(window.channels[position].shift < 0 for position in self.used),
        }
        if any(feature.kind is Kind.MEAN and feature.detail for feature in window.features):
            parts["mean"] = 3  # a dead zone takes less than twice a mean's own code
        if self.is_wide:
            parts |= {f"wide {name}": parts[name] for name in ("ratio", *WIDE_SUMS)}
        return parts

    def _sample_turns(self, n_open: int) -> dict[str, int]:
        members, n_used = self.members, len(self.used)
        each = {name: self.counts[name] for name in OWN_SUMS} | {"open": 1}
        each |= {name: n_used if members[name] else 0 for name in ("sum", "square")}
        each["mark"] = len(self.marked) if members["halvings"] else 0
        if self.is_wide:
            each["wide"] = sum(each[name] for name in WIDE_SUMS)
        shifts = sum(abs(self.window.channels[position].shift) for position in self.used)
        once = {"channel": len(self.window.channels), "level": n_used, "shifted bit": shifts}
        return {name: n_open * count for name, count in each.items()} | once

    def closing_cost(self, floats: bool) -> Cost:
        """Return the work of a window's features and vote, without that of the model."""
        members, counts, n_used = self.members, self.counts, len(self.used)
        roots = n_used if members["square"] else 0
        ratios = roots + (n_used if members["sum"] else 0) + 2 * counts["correlation"]
        ratios += sum(counts[name] for name in ("difference", "crossings", "part", "band"))
        if members["halvings"]:
            ratios += 2 * counts["part"]
        turns = {
            "wide ratio" if self.is_wide else "ratio": ratios,
            "covariance": roots + counts["correlation"],
            "root": roots,
            "logarithm": counts["deviation"] + counts["difference"] + counts["band"],
            "feature": len(self.window.features),
            "float": len(self.window.features) if floats else 0,
            "byte": self.memory,  # a missing sample clears every window
            "vote": self.window.smooth**2,
        }
        return Cost(turns=Cost.of("closing", {}, turns).turns)

    def last_push_cost(self, floats: bool) -> Cost:
        """Return what a sample that ends a window adds to `sample_cost`, any filters included."""
        cost = self.closing_cost(floats)
        return cost + self.filters.cost() + self.filters.closing_cost() if self.filters else cost

    def earlier_pushes_cost(self, sample: Cost) -> Cost:
        """Return the work of a hop's other samples, given that of one without filters."""
        turns = Counter({name: (self.hop - 1) * count for name, count in sample.turns.items()})
        return Cost(turns=turns + self.filters.cost(self.hop - 1).turns if self.filters else turns)

    def work(self, chip: Chip) -> int:
        """Return the most work, from counts, from one window's features to the next's."""
        sample = self.sample_cost(False)
        return (self.earlier_pushes_cost(sample) + sample + self.last_push_cost(False)).work(chip)

    def takes(self, chip: Chip, floats: bool = False) -> tuple[int, int]:
        """Return the most flash and RAM that the window adds to a model."""
        cost, bands = self.sample_cost(floats) + self.last_push_cost(floats), self.counts["band"]
        tables = 2 * len(self.window.features) + 6 * len(self.used) + PADDING
        if self.filters:
            tables += self.filters.table_bytes
        if bands:
            tables += bands + SINE_BYTES
        if floats:
            tables += 6 * len(self.window.channels) + 4
        # Every model multiplies, so that routine is paid for.
        cost = replace(cost, routines=cost.routines - {Routine.MULTIPLY})
        return cost.code_bytes(chip) + tables, cost.state + cost.stack
