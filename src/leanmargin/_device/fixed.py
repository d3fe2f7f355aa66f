"""The tables and arithmetic of templates/fixed.c.jinja, which uses integers alone.

Every shift is chosen from the worst case, so that no int16 input can overflow a sum.
"""

from dataclasses import dataclass

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._device.network import Network, with_intercept_order
from leanmargin._device.program import Program, routing_tables
from leanmargin._device.rounding import Rounded, fine_step
from leanmargin._model.encoding import Reading, gathered

MISSING, LARGEST_INPUT = -32768, 32767
LARGEST_CENTER = 8192
LARGEST_FEATURE = LARGEST_INPUT + LARGEST_CENTER
LINEAR_SPREAD = 1024  # a linear model's widest feature strays by this many units
ROOM = 2**30  # for a sum, and as much again for what is added to it
HALVING = (45421, 15699, 3500, 455)
"""2**-f is 1 - f (a - f (b - f (c - f d))) within 2e-5, for f from 0 to 1, all times 2**16."""


@dataclass(frozen=True)
class FixedProgram(Program):
    """An input is round((value - origin) * 2**shift), and a score counts `score_unit`s."""

    origins: Array
    shifts: Array
    score_unit: float

    def inputs(self, rows: Array) -> Array:
        scaled = self._scaled(rows).clip(-LARGEST_INPUT, LARGEST_INPUT)
        missing = np.isnan(rows) | self.network.source.encoding.is_missing(rows)
        return np.where(missing, MISSING, scaled).astype(np.int16)

    def saturates(self, rows: Array) -> Array:
        """Mark the rows in which the model reads a value beyond its input's range."""
        beyond = (np.abs(self._scaled(rows)) > LARGEST_INPUT) & (self.inputs(rows) != MISSING)
        return np.asarray(self._columns(beyond, Reading.NUMBER).any(axis=1))

    def _scaled(self, rows: Array) -> Array:
        return np.asarray(np.floor((rows - self.origins) * 2.0**self.shifts + 0.5))

    def _scores(self, x: Array) -> Array:
        t = self._features(x.astype(np.int64))
        kind = self.network.kind
        units = t if kind == "linear" else self._power(t) if kind == "poly" else self._decay(t)
        scores = np.tile(self.tables["intercept"].astype(np.int64), (len(x), 1))
        for unit, weights in zip(units.T, self.tables["weight"], strict=True):
            scores += unit[:, None] * weights >> int(self.constants["term_shift"])
        return scores

    def _features(self, x: Array) -> Array:
        numbers = self._columns(x, Reading.NUMBER)
        factors, heights = np.split(self.tables["factor"], [numbers.shape[1]])
        scaled = (numbers - self.tables["center"]) * factors + 16384 >> 15
        if "bound" in self.tables:
            scaled = scaled.clip(*self.tables["bound"].T)
        if self.network.takes_missing:
            scaled[numbers == MISSING] = 0
        matches = self._columns(x, Reading.CATEGORY) == self.tables["code"]
        absences = self._columns(x, Reading.ABSENCE) == MISSING
        return np.hstack([scaled, np.hstack([matches, absences]) * heights])

    def _decay(self, t: Array) -> Array:
        spacing, far, gain = (int(self.constants[name]) for name in ("spacing", "far", "gain"))
        vectors = self.tables["vector"].astype(np.int64) * spacing
        distance = np.zeros((len(t), len(vectors)), np.int64)
        for feature, coordinates in zip(t.T[:, :, None], vectors.T, strict=True):
            distance += (np.square if self.network.kind == "rbf" else np.abs)(feature - coordinates)
        halvings = np.minimum(distance, far) * gain >> int(self.constants["gain_shift"])
        fraction, series = halvings & 0xFFFF, np.zeros_like(halvings)
        for coefficient in reversed(HALVING):
            series = fraction * (coefficient - series) >> 16
        return np.asarray(65536 - series >> (halvings >> 16))

    def _power(self, t: Array) -> Array:
        base = np.tile(self.tables["offset"].astype(np.int64), (len(t), 1))
        for feature, coordinates in zip(t.T[:, :, None], self.tables["vector"].T, strict=True):
            base += feature * coordinates >> int(self.constants["dot_shift"])
        bits = int(self.constants["base_bits"])
        base, power = base.clip(-(2**bits), 2**bits), np.full_like(base, ROOM)
        for _ in range(self.network.degree):
            power = power * base >> bits
        return power


def in_fixed_point(rounded: Rounded) -> FixedProgram:
    network = rounded.network
    if network.kind == "linear":
        least = (
            0 if network.source.head.classes is None else 1
        )  # a value has no margin to set a scale
        unit = float(network.spreads().max(initial=least)) / LINEAR_SPREAD
    else:
        unit = fine_step(network)
    tables, origins, shifts = _input_tables(network, unit)
    constants: dict[str, float] = {}
    if network.kind == "linear":
        value_unit, largest = unit, LARGEST_FEATURE
    elif network.kind == "poly":
        tables["offset"], constants, value_unit = _power_constants(rounded, unit)
        largest = ROOM
    else:
        constants, value_unit, largest = _decay_constants(rounded, unit), 2.0**-16, 2**16

    term_unit = value_unit * rounded.scale
    sums = np.abs(rounded.weights.astype(np.int64)).sum(axis=1) * float(largest)
    shift = _shift_to_fit(float((sums + np.abs(network.intercept) / term_unit).max()))
    score_unit = term_unit * 2**shift
    intercept = np.round(network.intercept / score_unit).astype(np.int32)
    tables |= {
        "intercept": with_intercept_order(intercept, network.intercept),
        "vector": rounded.vectors,
        "weight": rounded.weights.T,
    }
    cut = int(np.clip(np.floor(network.source.head.cut / score_unit), 1 - 2**31, 2**31 - 1))
    constants |= {"term_shift": shift, "cut": cut}
    return FixedProgram(network, "fixed", tables, constants, origins, shifts, score_unit)


def _input_tables(network: Network, unit: float) -> tuple[dict[str, Array], Array, Array]:
    """Give each input the power of two that makes its step between a half and one `unit`."""
    numbers = network.reading(Reading.NUMBER)
    columns = gathered(numbers, "column").astype(np.intp)
    centers, factors = gathered(numbers, "center"), gathered(network.features, "factor") / unit
    count = len(network.source.encoding.inputs)
    origins, shifts = np.zeros(count), np.zeros(count, dtype=int)
    shifts[columns] = np.ceil(np.log2(factors[: len(numbers)])).clip(-100, 100)
    scales = 2.0 ** shifts[columns]
    # An origin is a round number, and zero wherever that leaves the input enough range.
    coarse = 10 ** np.floor(np.log10(LARGEST_CENTER / scales))
    is_far = np.abs(centers) * scales > LARGEST_CENTER
    origins[columns] = is_far * np.round(centers / coarse) * coarse + 0.0
    factors[: len(numbers)] *= 2**15 / scales
    tables = routing_tables(network) | {
        "center": np.round((centers - origins[columns]) * scales).astype(np.int16),
        "factor": np.round(factors).clip(0, LARGEST_INPUT).astype(np.int16),
    }
    if (bounds := network.bounds()) is not None:
        tables["bound"] = np.round(bounds / unit).clip(MISSING, LARGEST_INPUT).astype(np.int16)
    return tables, origins, shifts


def _decay_constants(rounded: Rounded, unit: float) -> dict[str, float]:
    """distance * gain >> gain_shift counts the kernel's halvings, times 2**16."""
    halvings = unit ** (2 if rounded.network.kind == "rbf" else 1) / np.log(2)
    halvings = min(halvings, 8.0)  # a step can be no coarser, or the final shift would pass 31
    gain_shift = 14 - int(np.ceil(np.log2(halvings)))
    return {
        "spacing": round(rounded.step / unit),
        "far": int(np.ceil(17 / halvings)),
        "gain": round(halvings * 2 ** (16 + gain_shift)),
        "gain_shift": gain_shift,
    }


def _power_constants(rounded: Rounded, unit: float) -> tuple[Array, dict[str, float], float]:
    """The base saturates at 2**base_bits, and its power is held as a share of that limit's."""
    network = rounded.network
    product_unit = unit * rounded.step
    sums = np.abs(rounded.vectors.astype(np.int64)).sum(axis=1) * float(LARGEST_FEATURE)
    dot_shift = _shift_to_fit(float((sums + np.abs(network.offsets) / product_unit).max()))
    base_unit = product_unit * 2**dot_shift
    usual = np.abs(network.probes() @ network.vectors.T + network.offsets).max()
    # Headroom costs the power `degree` times as many bits.
    bits = int(np.clip(np.ceil(np.log2(usual / base_unit) + 4 / network.degree), 1, 30))
    offsets = np.round(network.offsets / base_unit).astype(np.int32)
    value_unit = (base_unit * 2**bits) ** network.degree / ROOM
    return offsets, {"dot_shift": dot_shift, "base_bits": bits}, value_unit


def _shift_to_fit(largest: float) -> int:
    return int(np.ceil(np.log2(max(1.0, largest / ROOM))))
