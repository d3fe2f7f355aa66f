"""`CurvedProjection` on a chip: kernels/curved_projection.h."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._device.costs import FLOAT_ARITHMETIC, SHORT_LOOP, Cost, Routine
from leanmargin._device.curves import SHARE_BITS
from leanmargin._device.projection_tables import (
    TREND_REACH,
    ProjectionTables,
    features_of,
    made_up_inputs,
    to_tables,
)
from leanmargin._device.rounding import RoundedStages, first_close, stored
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
    saturated,
    shift_to_fit,
    stores,
)
from leanmargin._model.adapter import Adapter
from leanmargin._model.curved_projection import CurvedProjection
from leanmargin._model.predictor import Stage

WHOLE_ROW, TREND_SHIFT, GAIN_BITS = 1024, 2, 24  # as in the kernel
SIZING_PROBES = 32


def round_projection(
    stage: CurvedProjection, before: tuple[Stage, ...], bits: int
) -> CurvedProjection:
    return to_tables(stage, features_of(stage, before), bits).restored(stage.weights.shape[1])


def probe_rows(stage: CurvedProjection, before: tuple[Stage, ...], bits: int | None) -> Array:
    """Return made-up inputs. A stand-in, which has `bits`, needs only a few."""
    return made_up_inputs(stage, features_of(stage, before), SIZING_PROBES if bits else None)


@lower.register
def lower_curved_projection(stage: CurvedProjection, context: LoweringContext) -> Chain:
    wanted, before, bits = context.wanted, context.before, context.bits
    assert wanted is not None
    if isinstance(context.after[-1], Adapter):
        bits = 16  # an embedding is no score, by which to judge fewer
    x, found = probe_rows(stage, before, bits), RoundedStages((stage, *context.after), None)

    def rounded(bits: int | None) -> RoundedStages:
        own = round_projection(stage, before, bits) if bits else stage
        return RoundedStages((own, *context.after), bits)

    if context.deployment.precision != "float32":
        # A far knot can crowd the others.
        widths = context.widths if context.fixed else (*context.widths, None)
        found = rounded(bits) if bits else first_close(widths, rounded, found, x, context.head)
    projection = found.stages[0]
    assert isinstance(projection, CurvedProjection)
    tables = to_tables(projection, features_of(stage, before), found.bits)
    terms = _Terms.of(tables, wanted.positions)
    gains = tables.steps[wanted.positions] * wanted.gains
    intercept = (tables.intercept[wanted.positions] - wanted.origins) * wanted.gains
    fields, run = (_fixed if context.fixed else _floating)(terms, gains, intercept)
    fields |= terms.fields()

    width, n_curves = len(gains), len(terms.counts)
    stretches = tables.gains.copy()
    stretches[n_curves:] *= WHOLE_ROW if context.fixed else TREND_REACH
    t = (x[:, tables.positions] - tables.origins) * stretches
    note = f"{len(terms.knots):,} knots and " if n_curves else ""
    step = Step(
        descriptor=Descriptor(context.kernel("curved_projection"), fields),
        cost=_cost(terms, context, fields.get("shift", 0)),
        note=f"{note}a projection in {stores(terms.values)}",
        needs=context.tensor_spec(tables.positions, tables.origins, stretches, t),
        run=run,
        width=width,
        dtype=context.dtype,
        scratch=width if context.fixed else None,
    )
    return (step,)


class _Terms(NamedTuple):
    """The tables as the kernels read them. `trends` has only the last outputs."""

    counts: Array
    knots: Array
    values: Array
    trends: Array

    @classmethod
    def of(cls, tables: ProjectionTables, outputs: Array) -> "_Terms":
        values = np.vstack([*tables.curves, tables.lines])[:, outputs]
        trends = tables.trends[:, outputs]
        trends = trends[:, np.cumsum(trends.any(axis=0)) > 0]
        return cls(
            np.array([len(knots) for knots in tables.knots], np.intp),
            stored(np.concatenate([[], *tables.knots]), 1, 16 if tables.bits else None),
            stored(values, 1, tables.bits),
            stored(trends, 1, tables.bits),
        )

    @property
    def n_features(self) -> int:
        return len(self.counts) + len(self.values) - len(self.knots)

    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"n_in": self.n_features, "n_out": self.values.shape[1]}
        fields |= {"n_curves": len(self.counts), "n_trends": self.trends.shape[1]}
        fields |= {"count": integers(self.counts), "knot": self.knots, "value": self.values}
        if self.trends.size:
            fields["trend"] = self.trends
        return fields

    def segment(self, j: int, x: Array) -> tuple[Array, Array, Array, Array]:
        """Return how far x is along its segment of a curve, the span, and the rows at its ends."""
        own = slice(self.counts[:j].sum(), self.counts[: j + 1].sum())
        knots, values = self.knots[own].astype(x.dtype), self.values[own].astype(x.dtype)
        k = np.searchsorted(knots[1:-1], x, side="right")
        return x - knots[k], knots[k + 1] - knots[k], values[k], values[k + 1]

    def line(self, j: int, x: Array) -> Array:
        return np.outer(x, self.values[j - self.n_features].astype(x.dtype))


Lowered = tuple[dict[str, Any], Callable[[Array], Array]]


def _floating(terms: _Terms, gains: Array, intercept: Array) -> Lowered:
    gains, intercept = floats(gains), floats(intercept)
    trended = slice(len(gains) - terms.trends.shape[1], None)

    def run(t: Array) -> Array:
        sums = np.zeros((len(t), len(gains)), np.float32)
        for j, x in enumerate(t.T):
            if j >= len(terms.counts):
                sums += terms.line(j, x / TREND_REACH)
                continue
            along, span, below, above = terms.segment(j, x)
            shares = (along / span).clip(0, 1)[:, None]
            term = (1 - shares) * below + shares * above
            term[:, trended] += np.outer(x / TREND_REACH, terms.trends[j])
            sums += term
        return np.asarray(sums * gains + intercept)

    return {"gain": gains, "intercept": intercept}, run


def _fixed(terms: _Terms, gains: Array, intercept: Array) -> Lowered:
    trended, n_knots = slice(len(gains) - terms.trends.shape[1], None), len(terms.knots)
    sizes = np.abs(terms.values.astype(np.float64))
    largest = sizes[:n_knots].max(axis=0, initial=0) * len(terms.counts) * WHOLE_ROW
    largest += sizes[n_knots:].sum(axis=0) * LARGEST_FEATURE
    largest[trended] += np.abs(terms.trends * 1.0).sum(axis=0) * (LARGEST_FEATURE >> TREND_SHIFT)
    # The scaled sums must fit 32 bits too, however far they are beyond the output's 16.
    ratios = np.minimum(gains / WHOLE_ROW, ROOM / np.maximum(largest, 1))
    shift = shift_to_fit(float(largest.max()))
    gains = np.round(ratios * 2 ** (shift + GAIN_BITS)).clip(-ROOM, ROOM).astype(np.int32)
    intercept = np.round(intercept + 0.5).clip(-ROOM, ROOM - 1).astype(np.int32)

    def run(t: Array) -> Array:
        sums = np.zeros((len(t), len(gains)), np.int64)
        for j, x in enumerate(t.T):
            if j >= len(terms.counts):
                term = terms.line(j, x)
            else:
                along, span, below, above = terms.segment(j, x)
                shares = ((along << SHARE_BITS) // span).clip(0, 2**SHARE_BITS - 1)[:, None]
                shares = WHOLE_ROW * shares + 2 ** (SHARE_BITS - 1) >> SHARE_BITS
                term = (WHOLE_ROW - shares) * below + shares * above
                term[:, trended] += np.outer(x, terms.trends[j]) >> TREND_SHIFT
            sums += term + 2**shift // 2 >> shift
        return saturated((sums * gains >> GAIN_BITS) + intercept)

    fields = {"n_knots": n_knots, "n_rows": len(terms.values), "shift": shift}
    return fields | {"gain": gains, "intercept": intercept}, run


def _cost(terms: _Terms, context: LoweringContext, shift: int) -> Cost:
    n_curves, width = len(terms.counts), terms.values.shape[1]
    parts = {
        "curves": n_curves > 0,
        "mixed": 0 < n_curves < terms.n_features,
        "trends": terms.trends.size > 0,
        "wide": terms.values.itemsize > 1,
        "shifted": shift > 0,
        "short": min(width, terms.n_features) <= SHORT_LOOP,
    }
    turns = {
        "feature": terms.n_features,
        "curve": n_curves,
        "knot": len(terms.knots) - 2 * n_curves,
        "output": width,
        "product": terms.n_features * width,
        "curved product": n_curves * width,
        "trend": terms.trends.size,
        "shifted bit": terms.n_features * width * shift,
    }
    routines = [Routine.MULTIPLY, Routine.MULTIPLY_64]
    if not context.fixed:
        routines = [*FLOAT_ARITHMETIC]
        if n_curves:
            routines += [Routine.FLOAT_DIVIDE, Routine.FLOAT_COMPARE]
        if terms.values.dtype.kind != "f":
            routines.append(Routine.FLOAT_FROM_INTEGER)
    family = f"curved projection, {context.deployment.precision}"
    return Cost.of(family, parts, turns, routines, stack=4 * width if context.fixed else 0)
