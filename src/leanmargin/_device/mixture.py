"""`Mixture` on a chip: kernels/mixture.h.

Each vector has a logit that is linear in the features, and a class's logits are merged one at a
time by log(exp(a) + exp(b)) = max(a, b) + log(1 + exp(-|a - b|)). Nothing can underflow.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._device.costs import SHORT_LOOP, Cost, Routine
from leanmargin._device.kernel_sum import finest_radial
from leanmargin._device.layout import finer, grid, inputs_after, probes_among
from leanmargin._device.linear import dot_cost
from leanmargin._device.rounding import first_close, stored
from leanmargin._device.steps import (
    LARGEST_FEATURE,
    ROOM,
    Chain,
    Descriptor,
    LoweringContext,
    Step,
    floats,
    integers,
    lower,
    shift_to_fit,
    stores,
)
from leanmargin._model.mixture import Mixture
from leanmargin._model.predictor import Stage

FINEST_UNIT = 2.0**-12  # of a logit, which keeps the table of gains within 16 bits
TABLE_STEP, TABLE_END = 0.25, 8.0  # interpolation errs by 0.004 at most, and the rest is 0.0003


class _Rounded(NamedTuple):
    mixture: Mixture
    bits: int | None

    def scores(self, t: Array) -> Array:
        return self.mixture.apply(t)


def _on_grid(stage: Mixture, before: tuple[Stage, ...]) -> tuple[Array, Array, Array, Array, float]:
    """Return the inputs in use, their stretches, the stretched vectors, and their 8-bit grid."""
    inputs = inputs_after(before, len(stage.gamma))
    positions, stretches = inputs.used(np.sqrt(stage.gamma))
    vectors = stage.vectors[:, positions] * np.sqrt(stage.gamma[positions])
    centers, step = grid(vectors, inputs.anchors[positions] * stretches, finest_radial(2))
    return positions, stretches, vectors, centers, step


@lower.register
def lower_mixture(stage: Mixture, context: LoweringContext) -> Chain:
    positions, stretches, vectors, centers, step = _on_grid(stage, context.before)
    exact = replace(stage, vectors=vectors - centers, gamma=np.ones(len(positions)))
    t, spacings = probes_among(exact.vectors), {8: step, 16: finer(step, finest_radial(2))}

    def rounded(bits: int) -> _Rounded:
        vectors = stored(exact.vectors, spacings[bits], bits) * spacings[bits]
        return _Rounded(replace(exact, vectors=vectors), bits)

    found = _Rounded(exact, None)
    if context.deployment.precision != "float32":
        found = (
            rounded(context.bits)
            if context.bits
            else first_close(context.widths, rounded, found, t, context.head)
        )
    (model, bits), spacing = found, spacings[found.bits] if found.bits else 1.0
    vectors, biases = stored(model.vectors, spacing, bits), model.linear_form()[1]
    ends = np.cumsum(np.bincount(stage.owners))
    count, length = vectors.shape
    fields: dict[str, Any] = {
        "n_in": length,
        "n_classes": len(ends),
        "vector": vectors,
        "last": integers(ends - 1),
    }
    if context.fixed:
        gain, product_unit = 1 / spacings[16], 2 * spacings[16] * spacing
        biases = np.maximum(biases, biases.max() - ROOM * product_unit)
        biases -= biases.max()
        sums = np.abs(vectors.astype(np.int64)).sum(axis=1) * float(LARGEST_FEATURE)
        shift = shift_to_fit(float((sums - biases / product_unit).max()), ROOM // 2)
        drop = shift_to_fit(FINEST_UNIT / (product_unit * 2**shift), 1)
        unit = product_unit * 2 ** (shift + drop)
        table_shift = max(0, round(np.log2(TABLE_STEP / unit)))
        gaps = np.arange(int(TABLE_END / (unit * 2**table_shift)) + 2) * unit * 2**table_shift
        gains = np.round(np.log1p(np.exp(-gaps)) / unit).astype(np.int16)
        fields |= {"shift": shift, "drop": drop, "n_gains": len(gains), "gain_shift": table_shift}
        fields |= {"gain": gains[None], "n_vectors": count}
        fields["bias"] = np.round(biases / (product_unit * 2**shift)).astype(np.int32)
        merge: Callable[[Array, Array], Array] = partial(_merge_integers, gains, table_shift)
    else:
        gain, unit, shift, drop = 2 * spacing, 1.0, 0, 0
        fields["bias"] = floats(np.maximum(biases, -1e30))
        merge = np.logaddexp  # the series in C is within 1e-5 of it

    def run(t: Array) -> Array:
        logits = np.tile(fields["bias"].astype(t.dtype)[:, None], len(t))
        for feature, column in zip(t.T, vectors.T[:, :, None], strict=True):
            logits += feature * column >> shift if context.fixed else feature * column
        parts = np.split(logits >> drop if context.fixed else logits, ends[:-1])
        sums = np.stack([reduce(merge, part) for part in parts])
        return np.asarray((sums[1:] - sums[0] if len(sums) == 2 else sums - reduce(merge, sums)).T)

    cost = Cost.of(
        f"mixture, {context.deployment.precision}",
        {"several": len(ends) > 2, "wide": bits == 16, "short": length <= SHORT_LOOP},
        {"class": len(ends), "vector": count, "product": vectors.size},
        [] if context.fixed else [Routine.FLOAT_DIVIDE, Routine.FLOAT_COMPARE],
    )
    scoring = Step(
        descriptor=Descriptor(context.kernel("mixture"), fields),
        cost=cost + dot_cost(context, vectors, shift),
        note=f"{count:,} vectors in {stores(vectors)}",
        needs=context.tensor_spec(positions, centers / stretches, stretches * gain, t * gain),
        run=run,
        width=1 if len(ends) == 2 else len(ends),
        dtype=context.dtype,
        unit=unit,
    )
    return (scoring,)


def _merge_integers(gains: Array, shift: int, a: Array, b: Array) -> Array:
    gap, last = np.abs(a - b), len(gains) - 1
    entry = np.minimum(gap >> shift, last - 1)
    gain = gains[entry] - ((gains[entry] - gains[entry + 1]) * (gap % 2**shift) >> shift)
    return np.asarray(np.maximum(a, b) + np.where(gap >> shift < last, gain, 0))
