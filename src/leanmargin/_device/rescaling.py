"""`UnitLength` and `Exponential` on a chip: kernels/unit_length.h and exponential.h."""

import math
import warnings
from typing import Any

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._device.costs import FLOAT_ARITHMETIC, Cost, Routine
from leanmargin._device.input_scale import count_values
from leanmargin._device.kernel_sum import half_power
from leanmargin._device.layout import inputs_after
from leanmargin._device.linear import SPREAD
from leanmargin._device.steps import (
    ROOM,
    SURE_RANGE,
    Chain,
    Descriptor,
    LoweringContext,
    Step,
    TensorSpec,
    floats,
    integers,
    lower,
    saturated,
)
from leanmargin._model.encoding import Encoding, gathered
from leanmargin._model.rescaling import Exponential, UnitLength

HEADROOM = 64  # times the largest prediction on made-up rows, where fixed point saturates
LAST_HALVING = (32 << 16) - 1  # of those that `lm_half_power` takes
NORMS = {"max": 0, "l1": 1, "l2": 2}


@lower.register
def lower_unit_length(stage: UnitLength, context: LoweringContext) -> Chain:
    wanted = context.wanted
    assert wanted is not None
    rows: Array = np.zeros((1, len(context.encoding.inputs)))
    for earlier in context.before:
        rows = earlier.apply(rows)
    count, width = rows.shape[1], len(wanted.positions)
    probes = np.zeros((len(wanted.probes), count))
    probes[:, wanted.positions] = wanted.probes / wanted.gains + wanted.origins
    fields: dict[str, Any] = {"n_in": count, "n_out": width, "norm": NORMS[stage.norm]}
    fields["position"] = integers(wanted.positions)
    if context.fixed:
        gain = _gain(context, count)
        fields["gain"] = np.round(2 * wanted.gains).clip(0, ROOM).astype(np.int32)
        offsets = np.round(wanted.origins * wanted.gains)
        fields["offset"] = offsets.clip(-ROOM, ROOM).astype(np.int32)
        routines = [Routine.MULTIPLY, Routine.MULTIPLY_64]
    else:
        gain = 1.0
        fields |= {"gain": floats(wanted.gains), "origin": floats(wanted.origins)}
        fields["guess"] = count**0.25
        routines = [*FLOAT_ARITHMETIC, Routine.FLOAT_DIVIDE, Routine.FLOAT_COMPARE]

    def run(t: Array) -> Array:
        if not context.fixed:
            shares = stage.apply(np.nan_to_num(t))[:, wanted.positions]
            return np.asarray((shares - fields["origin"]) * fields["gain"], dtype=np.float32)
        t = t << (15 - np.frexp(np.abs(t).max(axis=1, keepdims=True))[1]).clip(0)
        roots = [math.isqrt(total) for total in np.square(t).sum(axis=1).tolist()]
        lengths = {"l1": np.abs(t).sum(axis=1), "max": np.abs(t).max(axis=1), "l2": roots}
        t = t[:, wanted.positions]
        shares = np.sign(t) * ((np.abs(t) << 15) // np.maximum(lengths[stage.norm], 1)[:, None])
        return saturated((shares * fields["gain"] >> 16) - fields["offset"])

    if context.fixed:
        probes = probes * SPREAD
    kernel, is_euclidean = context.kernel("unit_length"), stage.norm == "l2"
    turns = {"input": count, "output": width, "root": is_euclidean, "square": is_euclidean * count}
    step = Step(
        descriptor=Descriptor(kernel, fields),
        cost=Cost.of(kernel, {"root": is_euclidean}, turns, routines),
        needs=context.tensor_spec(np.arange(count), np.zeros(count), np.full(count, gain), probes),
        run=run,
        width=width,
        dtype=context.dtype,
    )
    return (step,)


def _gain(context: LoweringContext, count: int) -> float:
    """A row's length is forgotten, so nothing that follows hints at the range of its values."""
    spreads = inputs_after(context.before, count, context.deployment).spreads
    if not np.isnan(spreads).any():
        return SPREAD / float(spreads.max())
    step = float(count_values(context.encoding, context.deployment).min())
    if isinstance(context.before[-1], Encoding):
        step *= float(np.abs(gathered(context.before[-1].features, "factor")).min())
    warnings.warn(
        f"Fixed point takes the values before a Normalizer in steps of {step:g}, up to "
        f"{SURE_RANGE * step:g} at least. If that does not suit them, set the input scale.",
        stacklevel=2,
    )
    return 1 / step


def lower_exponential(stage: Exponential, logarithms: Step, context: LoweringContext) -> Step:
    """This one follows the scores, so it takes them in whatever unit they come."""
    width, spec = logarithms.width, logarithms.needs
    units = np.broadcast_to(logarithms.unit, width)
    probes = logarithms.run(
        saturated(np.round(spec.probes)).astype(np.int64) if context.fixed else floats(spec.probes)
    )
    fields: dict[str, Any] = {"n_out": width, "offset": stage.offset}
    unit, shift, routines = np.ones(1), 0, [*FLOAT_ARITHMETIC, Routine.FLOAT_COMPARE]
    if context.fixed:  # (top - logarithm) * gain >> shift counts halvings, times 2**16
        tops = np.maximum(probes.max(axis=0), 0 if stage.offset else -ROOM)
        tops = (tops + np.ceil(np.log(HEADROOM) / units)).clip(-ROOM, ROOM)
        unit = np.exp(np.minimum(tops * units, 700)) / ROOM
        shift = int(np.clip(14 - np.ceil(np.log2(units.max() / np.log(2))), 0, 62))
        gains, offsets = units / np.log(2) * 2.0 ** (16 + shift), stage.offset / unit
        tables = {"top": tops, "gain": gains.clip(0, ROOM), "offset": offsets.clip(-ROOM, ROOM)}
        fields |= {key: np.round(table).astype(np.int32) for key, table in tables.items()}
        reaches = (LAST_HALVING << shift) // np.maximum(fields["gain"], 1).astype(object)
        fields["reach"] = np.minimum(reaches, 2**31 - 1).astype(np.int32)
        fields["shift"], routines = shift, [Routine.MULTIPLY, Routine.MULTIPLY_64]

    def run(t: Array) -> Array:
        if not context.fixed:
            return stage.apply(t).astype(np.float32)
        halvings = (fields["top"] - t).clip(0, fields["reach"]) * fields["gain"] >> shift
        return np.asarray(
            (half_power(halvings & 0xFFFF) << 14 >> (halvings >> 16)) - fields["offset"]
        )

    kernel = context.kernel("exponential")
    return Step(
        descriptor=Descriptor(kernel, fields),
        cost=Cost.of(kernel, {"several": width > 1}, {"output": width}, routines),
        needs=TensorSpec(np.arange(width), np.zeros(width), 1 / units, probes, context.dtype),
        run=run,
        width=width,
        dtype=context.dtype,
        unit=unit,
    )
