"""How kernels/embedding.h gets its whole inputs, from floats, counts or an earlier stage."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from typing import Any

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._device.encoding import MISSING, RAW_MISSING
from leanmargin._device.input_scale import count_values
from leanmargin._device.steps import LoweringContext, Scaling
from leanmargin._model.encoding import Encoding, Reading, gathered
from leanmargin._model.packed import LARGEST_INPUT, QuantisedPrototypes, whole_numbers

COUNT_BITS, GAIN_BITS = 29, 30  # LM_COUNT_BITS and LM_COUNT_GAIN_BITS
FLOAT_SHIFT = 155  # less a float's exponent, it shifts 30 bits of its digits to twice its value


class RowKind(IntEnum):
    """What the kernel is given. The numbers are those of `LM_FROM_INT16` and the rest."""

    INT16 = 0
    SHIFTED_COUNTS = 1
    MULTIPLIED_COUNTS = 2
    FLOATS = 3


@dataclass(frozen=True)
class Reader:
    """The way from what a function is given to the stage's whole inputs.

    Attributes:
        width: Of what is given.
        positions: Where each of the stage's columns lies in that.
        settings: The descriptor's fields for it.
        fields: What each column's record must hold for it. Both entries of fixed point share them.
        run: The same way in NumPy.
        reads_row: Whether it is given the caller's row, and does the encoding's work too.
    """

    width: int
    positions: Array
    run: Callable[[Array], Array]
    settings: dict[str, Any]
    fields: dict[str, Array] = field(default_factory=dict)
    reads_row: bool = False
    scaling: Scaling | None = None


def reader_for(stage: QuantisedPrototypes, context: LoweringContext) -> Reader:
    encoding = context.before[-1]
    if not isinstance(encoding, Encoding) or not _is_plain(encoding, stage.columns):
        return Reader(
            len(stage.columns), np.arange(len(stage.columns)), _held, {"source": RowKind.INT16}
        )
    features = [encoding.features[j] for j in stage.columns]
    positions, readings = gathered(features, "column"), gathered(features, "reading")
    is_number = readings == Reading.NUMBER
    shifts, origins = stage.shifts * is_number, stage.origins
    fields = {"origin": 2 * origins}
    if stage.takes_missing and any(feature.fill is not None for feature in features):
        fills = np.array([feature.fill or 0.0 for feature in features])
        fields["fill"] = whole_numbers(fills, shifts, origins)
    if not is_number.all():
        fields["height"] = whole_numbers(1.0 - is_number, stage.shifts, np.zeros(1))
        fields["code"] = np.where(readings == Reading.ABSENCE, -1, gathered(features, "code"))

    scaling = None
    scaled: Callable[[Array], Array]
    settings: dict[str, Any]
    if context.fixed:
        scales = np.where(is_number, count_values(encoding, context.deployment)[positions], 1)
        settings, own, scaled = _from_counts(scales, shifts, origins)
        fields |= own
    else:
        settings, fields["down"] = {"source": RowKind.FLOATS}, FLOAT_SHIFT - shifts
        scaled = partial(_from_floats, shifts, origins)
    if context.fixed and not context.raw:
        settings, scaled = {"source": RowKind.INT16}, _held
        scaling = Scaling(np.zeros(len(encoding.inputs)), np.zeros(len(encoding.inputs), int))
        scaling.origins[positions[is_number]] = (origins / 2.0**shifts)[is_number]
        scaling.shifts[positions[is_number]] = shifts[is_number]

    def run(x: Array) -> Array:
        cells = x[:, positions]
        t = scaled(cells)
        missing = (
            cells == (RAW_MISSING if context.raw else MISSING) if context.fixed else np.isnan(cells)
        )
        if "code" in fields:
            matches = np.where(fields["code"] < 0, missing, (t == fields["code"]) & ~missing)
            t = np.where(is_number, t, matches * fields["height"])
        return np.where(missing & is_number, fields["fill"], t) if "fill" in fields else t

    return Reader(len(encoding.inputs), positions, run, settings, fields, True, scaling)


def _held(t: Array) -> Array:
    return np.asarray(t.clip(-LARGEST_INPUT, LARGEST_INPUT))


def _is_plain(encoding: Encoding, columns: Array) -> bool:
    """Whether these features are unscaled, and no two of them read one number."""
    features = [encoding.features[j] for j in columns]
    numbers = [feature.column for feature in features if feature.reading is Reading.NUMBER]
    return (
        bool(np.isnan(encoding.marker).all())
        and not any(f.fill and f.reading is Reading.CATEGORY for f in features)
        and len(set(numbers)) == len(numbers)
        and all((f.center, f.factor, f.low, f.high) == (0, 1, -np.inf, np.inf) for f in features)
    )


def _from_floats(shifts: Array, origins: Array, cells: Array) -> Array:
    return whole_numbers(np.where(np.isnan(cells), np.inf, cells), shifts, origins)


def _from_counts(
    scales: Array, shifts: Array, origins: Array
) -> tuple[dict[str, Any], dict[str, Array], Callable[[Array], Array]]:
    """Return the settings, the records' fields and the twin.

    Counts that are worth powers of two are only shifted. Others also take a 64-bit product.
    """
    fractions, exponents = np.frexp(scales)
    is_multiplied = bool((fractions != 0.5).any())
    gains = np.floor(fractions * 2**GAIN_BITS).astype(np.int64)
    downs = (-shifts - exponents - is_multiplied).clip(-COUNT_BITS, 31)
    ups = np.maximum(-downs, 0)
    limits = np.where(downs <= 0, 2**COUNT_BITS >> ups, 2**31)

    def scaled(counts: Array) -> Array:
        twice = counts.astype(np.int64).clip(-limits, limits) << ups
        if is_multiplied:
            twice = twice * (gains + (twice > 0)) >> GAIN_BITS
        return _held(((twice >> downs + ups) + 1 >> 1) - origins)

    source = RowKind.MULTIPLIED_COUNTS if is_multiplied else RowKind.SHIFTED_COUNTS
    fields = {"down": downs, "gain": gains} if is_multiplied else {"down": downs}
    return {"source": source, "shifts_up": downs.min() <= 0}, fields, scaled
