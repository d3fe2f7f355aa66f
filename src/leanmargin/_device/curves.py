"""`Curves` on a chip: kernels/curves.h."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._device.costs import FLOAT_ARITHMETIC, Cost, Routine
from leanmargin._device.encoding import in_tensor_units
from leanmargin._device.steps import (
    LARGEST_INPUT,
    SURE_RANGE,
    Chain,
    Descriptor,
    LoweringContext,
    Step,
    floats,
    integers,
    lower,
    stores,
)
from leanmargin._model.curves import Curves
from leanmargin._model.encoding import Encoding, Feature, gathered

SHARE_BITS = 14  # of the position between two knots; more would overflow
JUST_UNDER_ONE = 1 - 1e-12  # keeps a power of two from being rounded up to the next
TOLERANCE = 0.02  # for a curve's mean error on a grid, as a share of the widest feature's spread


class Curve(NamedTuple):
    """Knots in the units of (x - origin) * gain, and how far rounding them moves the values."""

    origin: float
    gain: float
    knots: Array
    values: Array
    error: float = 0.0


@lower.register
def lower_curves(stage: Curves, context: LoweringContext) -> Chain:
    wanted = context.wanted
    assert wanted is not None
    origins, gains, probes = wanted.origins.copy(), wanted.gains.copy(), wanted.probes.copy()
    which, exact = {column: i for i, column in enumerate(stage.columns.tolist())}, {}
    for j, position in enumerate(wanted.positions.tolist()):
        if (i := which.get(position)) is not None:
            exact[j] = Curve(0.0, 1.0, stage.knots[i], (stage.values[i] - origins[j]) * gains[j])
    curves, is_whole = exact, context.deployment.precision != "float32"
    is_whole &= context.fixed or not context.is_wide
    if is_whole:
        last = context.before[-1]
        features = last.features if isinstance(last, Encoding) else None
        curves = {
            j: _on_grid(curve, features[wanted.positions[j]] if features else None)
            for j, curve in exact.items()
        }
        error = max((curve.error for curve in curves.values()), default=0)
        if error > TOLERANCE * wanted.probes.std(axis=0).max():
            if context.fixed:
                warnings.warn(
                    "A column's values span too many orders of magnitude for 16 bits to follow its "
                    "curve. Train on its logarithm, or export as int8.",
                    stacklevel=2,
                )
            else:
                is_whole = False
    if not is_whole:
        curves = {j: _in_floats(curve) for j, curve in exact.items()}
    counts = np.zeros(len(origins), np.intp)
    for j, curve in curves.items():
        origins[j], gains[j], counts[j] = curve.origin, curve.gain, len(curve.knots)
        probes[:, j] = _leading_to(probes[:, j], curve)

    knots, values = (
        np.concatenate([[], *(getattr(curve, part) for curve in curves.values())])
        for part in ("knots", "values")
    )
    scale = (
        1.0 if context.fixed or not is_whole else np.abs(values).max(initial=1e-30) / LARGEST_INPUT
    )
    if is_whole:
        values = np.round(values / scale).clip(-LARGEST_INPUT, LARGEST_INPUT)
    knots, values = (
        part.astype(np.int16) if is_whole else floats(part) for part in (knots, values)
    )
    firsts = np.cumsum(counts) - counts

    def run(t: Array) -> Array:
        out = t.copy()
        for j in curves:
            xs, ys = (part[firsts[j] :][: counts[j]].astype(t.dtype) for part in (knots, values))
            k = np.searchsorted(xs[1:-1], t[:, j], side="right")
            rest, span, rise = t[:, j] - xs[k], xs[k + 1] - xs[k], ys[k + 1] - ys[k]
            if context.fixed:
                share = ((rest << SHARE_BITS) // span).clip(0, 2**SHARE_BITS - 1)
                out[:, j] = ys[k] + (rise * share + 2 ** (SHARE_BITS - 1) >> SHARE_BITS)
            else:
                out[:, j] = (ys[k] + rise * (rest / span).clip(0, 1)) * float(scale)
        return out

    fields: dict[str, Any] = {"n_out": len(counts), "count": integers(counts)}
    fields |= {"knot": knots, "value": values}
    routines = []
    if context.fixed:
        fields["n_knots"] = len(knots)
    else:
        fields["scale"] = scale
        routines = [*FLOAT_ARITHMETIC, Routine.FLOAT_DIVIDE, Routine.FLOAT_COMPARE]
        if is_whole:
            routines.append(Routine.FLOAT_FROM_INTEGER)
    turns = {"feature": len(counts), "curve": len(curves), "knot": len(knots) - 2 * len(curves)}
    step = Step(
        descriptor=Descriptor(context.kernel("curves"), fields),
        cost=Cost.of(f"curves, {context.deployment.precision}", {}, turns, routines),
        note=f"{len(knots):,} knots in {stores(knots)}" if curves else "",
        needs=context.tensor_spec(wanted.positions, origins, gains, probes),
        run=run,
        width=len(counts),
        dtype=context.dtype,
    )
    return (step,)


@lower.register
def lower_scaler(stage: Encoding, context: LoweringContext) -> Chain:
    """A later `Encoding` scales, as the tensor can, and clips, as a straight curve can."""
    assert context.wanted is not None
    features = in_tensor_units(stage, context.wanted)
    columns, centers, factors = (gathered(features, key) for key in ("column", "center", "factor"))
    wanted = replace(context.wanted, positions=columns, origins=centers, gains=factors)
    bounds = {f.column: np.array([f.low, f.high]) for f in features if np.isfinite(f.high - f.low)}
    ends = tuple(bounds.values())
    return lower_curves(Curves(np.array([*bounds]), ends, ends), replace(context, wanted=wanted))


def _in_floats(curve: Curve) -> Curve:
    knots, firsts = np.unique(floats(curve.knots), return_index=True)
    if len(knots) < 2:
        knots, firsts = np.append(knots, np.nextafter(knots, np.float32(np.inf))), np.array([0, -1])
    return curve._replace(knots=knots, values=curve.values[firsts])


def _on_grid(curve: Curve, feature: Feature | None) -> Curve:
    """Round the knots. An outlying one would crowd the rest, so shorter ranges are tried too."""
    middle, candidates = np.median(curve.knots), []
    for reach in np.abs(curve.knots - middle).max() / 4.0 ** np.arange(12):
        kept = curve.knots.clip(middle - reach, middle + reach)
        origin, gain = _grid(kept[0], kept[-1], feature)
        knots, firsts = np.unique(np.round((kept - origin) * gain), return_index=True)
        values = np.interp(kept[firsts], curve.knots, curve.values)
        inputs = (curve.knots - origin) * gain + [[-1], [1]]  # scaling rounds them, twice
        error = float(np.abs(np.interp(inputs, knots, values) - curve.values).mean())
        candidates.append(Curve(origin, gain, knots, values, error))
        if error <= TOLERANCE / 4 * curve.values.std():
            break
    return min(candidates, key=lambda candidate: candidate.error)


def _grid(low: float, high: float, feature: Feature | None) -> tuple[float, float]:
    """Return the origin and gain that spread a range over 16 bits.

    A column's step is a power of two in its own units. Its input is then not rounded a second
    time, so it reaches twice as far, and whole numbers lie on the grid.
    """
    middle, gain = (low + high) / 2, 2 * SURE_RANGE / (high - low)
    if feature is None:
        return middle, gain
    size = abs(feature.factor)
    step = 2.0 ** -np.floor(np.log2(2 * gain * size))
    origin = np.round((middle / feature.factor + feature.center) / step) * step
    return (origin - feature.center) * feature.factor, JUST_UNDER_ONE / step / size


def _leading_to(outputs: Array, curve: Curve) -> Array:
    """Return inputs at which the curve, which need not rise, has about these values."""
    places = np.linspace(0, len(curve.knots) - 1, 8 * len(curve.knots))
    xs, ys = (np.interp(places, range(len(curve.knots)), part) for part in curve[2:4])
    order = np.argsort(ys)
    return np.asarray(xs[order[np.searchsorted(ys[order[:-1]], outputs)]])
