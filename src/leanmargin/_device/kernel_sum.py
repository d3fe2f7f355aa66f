"""`KernelSum` on a chip: kernels/kernel_sum.h.

In fixed point every shift is chosen from the worst case, so that no input can overflow a sum.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from leanmargin._data.arrays import Array, dense
from leanmargin._device.costs import SHORT_LOOP, Cost, Routine
from leanmargin._device.layout import LEVELS, finer, grid, inputs_after, probes_among
from leanmargin._device.linear import dot_cost, lower_affine
from leanmargin._device.rounding import WeightedSum, in_order, stored
from leanmargin._device.steps import (
    LARGEST_FEATURE,
    ROOM,
    Chain,
    Descriptor,
    LoweringContext,
    Step,
    floats,
    lower,
    shift_to_fit,
    stores,
)
from leanmargin._model.kernels import Polynomial, Radial
from leanmargin._model.predictor import Stage
from leanmargin._model.scoring import Affine, KernelSum, Scoring

HALVING = (45421, 15699, 3500, 455)
"""2**-f is 1 - f (a - f (b - f (c - f d))) within 2e-5, for f from 0 to 1, all times 2**16."""


@dataclass(frozen=True)
class KernelCode:
    """The C that gives a kernel's values, each of which counts `unit`s and is at most `largest`."""

    run: Callable[[Array], Array]
    fields: dict[str, Any]
    routines: tuple[Routine, ...] = ()
    unit: float = 1.0
    largest: int = 1


@dataclass(frozen=True)
class KernelVectors(WeightedSum):
    """Features are stretched until the kernel's widths are one, and centred among the vectors.

    Attributes:
        step: The spacing of an 8-bit grid that holds the vectors.
        vector_bits: Set once they are rounded.
        power: Of a distance's terms, or a polynomial's degree.
    """

    vectors: Array
    step: float
    vector_bits: int | None
    power: int
    family: ClassVar[str]

    @property
    @abstractmethod
    def fine_step(self) -> float: ...

    @abstractmethod
    def in_floats(self) -> KernelCode: ...

    @abstractmethod
    def in_integers(self) -> KernelCode:
        """Return the kernel on features that count `fine_step`s."""

    @property
    def spacing(self) -> float:
        """What 1 in the stored vectors is worth."""
        return {None: 1.0, 8: self.step, 16: self.fine_step}[self.vector_bits]

    @property
    def stored_vectors(self) -> Array:
        return stored(self.vectors, self.spacing, self.vector_bits)

    def with_vectors_in(self, bits: int) -> Self:
        marked = replace(self, vector_bits=bits)
        return replace(marked, vectors=marked.stored_vectors * marked.spacing)

    def total(self, term: Callable[[Array, Array], Array], t: Array) -> Array:
        """Add a term over the features in the order that the C does."""
        sums = np.zeros((len(t), len(self.vectors)), t.dtype)
        for feature, coordinates in zip(t.T[:, :, None], self.stored_vectors.T, strict=True):
            sums += term(feature, coordinates.astype(t.dtype))
        return sums

    def restored(self, stage: Scoring) -> KernelSum:
        assert isinstance(stage, KernelSum)
        vectors = np.array(dense(stage.vectors))
        vectors[:, self.positions] = self.vectors / self.stretches + self.vector_origins
        return KernelSum(self.weights, self.intercept, stage.kernel, vectors)

    @property
    def vector_origins(self) -> Array:
        return self.origins


@dataclass(frozen=True)
class RadialVectors(KernelVectors):
    """exp(-sum(|t - vector|**power))"""

    kernel: Radial
    finest: float
    family = "radial"

    @property
    def fine_step(self) -> float:
        return finer(self.step, self.finest)

    def units(self, t: Array) -> Array:
        return self.kernel(t, self.vectors)

    def probes(self) -> Array:
        return probes_among(self.vectors, self.power)

    def in_floats(self) -> KernelCode:
        gain = self.spacing**self.power / 16  # the exponential is the 16th power of a short series

        def run(t: Array) -> Array:
            u = self.total(lambda x, z: np.abs(x - z) ** self.power, t) * gain
            return np.asarray((24 / (24 + u * (24 + u * (12 + u * (4 + u))))) ** 16)

        compares = [Routine.FLOAT_COMPARE] if self.power == 1 else []
        return KernelCode(run, {"gain": gain}, (Routine.FLOAT_DIVIDE, *compares))

    def in_integers(self) -> KernelCode:
        """distance * gain >> gain_shift counts the kernel's halvings, times 2**16."""
        # A step can be no coarser than 8 halvings, or the final shift would pass 31.
        halvings = min(self.fine_step**self.power / np.log(2), 8.0)
        gain_shift = 14 - int(np.ceil(np.log2(halvings)))
        gain, far = round(halvings * 2 ** (16 + gain_shift)), int(np.ceil(17 / halvings))
        spacing = round(self.spacing / self.fine_step)

        def run(t: Array) -> Array:
            distance = self.total(lambda x, z: np.abs(x - z * spacing) ** self.power, t)
            scaled = np.minimum(distance, far) * gain >> gain_shift
            return np.asarray(half_power(scaled & 0xFFFF) >> (scaled >> 16))

        fields = {"spacing": spacing, "reach": far, "gain": gain, "gain_shift": gain_shift}
        return KernelCode(run, fields, (Routine.MULTIPLY_64,), unit=2.0**-16, largest=2**16)


@dataclass(frozen=True)
class PolynomialVectors(KernelVectors):
    """(t @ vector + offset)**power"""

    offsets: Array
    family = "polynomial"
    FINEST_STEP = 2.0**-20

    @property
    def fine_step(self) -> float:
        return finer(self.step, self.FINEST_STEP, 4)

    @property
    def vector_origins(self) -> Array:
        return np.zeros_like(self.origins)

    def units(self, t: Array) -> Array:
        return np.asarray((t @ self.vectors.T + self.offsets) ** self.power)

    def probes(self) -> Array:
        return probes_among(self.vectors - self.origins * self.stretches)

    def in_floats(self) -> KernelCode:
        gain, offsets = self.spacing**2, floats(self.offsets)
        return KernelCode(
            lambda t: (self.total(np.multiply, t) * gain + offsets) ** self.power,
            {"gain": gain, "offset": offsets},
        )

    def in_integers(self) -> KernelCode:
        """The base saturates at 2**bits, and its power is held as a share of that limit's."""
        product_unit = self.fine_step * self.spacing
        sums = np.abs(self.stored_vectors.astype(np.int64)).sum(axis=1) * float(LARGEST_FEATURE)
        shift = shift_to_fit(float((sums + np.abs(self.offsets) / product_unit).max()))
        base_unit = product_unit * 2**shift
        usual = np.abs(self.probes() @ self.vectors.T + self.offsets).max()
        # Headroom costs the power `degree` times as many bits.
        bits = int(np.clip(np.ceil(np.log2(usual / base_unit) + 4 / self.power), 1, 30))
        offsets = np.round(self.offsets / base_unit).astype(np.int32)

        def run(t: Array) -> Array:
            base = (self.total(lambda x, z: x * z >> shift, t) + offsets).clip(-(2**bits), 2**bits)
            power = np.full_like(base, ROOM)
            for _ in range(self.power):
                power = power * base >> bits
            return np.asarray(power)

        fields = {"dot_shift": shift, "base_bits": bits, "offset": offsets}
        unit = (base_unit * 2**bits) ** self.power / ROOM
        return KernelCode(run, fields, (Routine.MULTIPLY_64,), unit, ROOM)


def finest_radial(power: int) -> float:
    """Finer grids would leave 16-bit inputs too short a range to reach the kernel's tail."""
    return float(2.0 ** -(9 + power))


def half_power(fractions: Array) -> Array:
    """Return 2**-f, both times 2**16."""
    series = np.zeros_like(fractions)
    for coefficient in reversed(HALVING):
        series = fractions * (coefficient - series) >> 16
    return np.asarray(65536 - series)


def to_vectors(stage: KernelSum, before: tuple[Stage, ...], is_wide: bool = False) -> KernelVectors:
    kernel, inputs = stage.kernel, inputs_after(before, stage.vectors.shape[1])
    positions, stretches = inputs.used(kernel.stretches)
    vectors, anchors = dense(stage.vectors)[:, positions] * stretches, inputs.anchors[positions]
    finest = (
        finest_radial(kernel.power) if isinstance(kernel, Radial) else PolynomialVectors.FINEST_STEP
    )
    centers, step = grid(vectors, anchors * stretches, finest)
    shared = positions, centers / stretches, stretches, stage.weights, stage.intercept, 1.0, None
    if isinstance(kernel, Radial):
        plain = replace(kernel, gamma=np.ones(len(positions)))
        if is_wide:  # large weights magnify a vector's rounding, but not the kernel's far tail
            finest /= 2
        return RadialVectors(*shared, vectors - centers, step, None, kernel.power, plain, finest)
    assert isinstance(kernel, Polynomial)
    step = max(finest, float(np.abs(vectors).max()) / LEVELS)
    return PolynomialVectors(
        *shared, vectors, step, None, kernel.degree, kernel.coef0 + vectors @ centers
    )


@lower.register
def lower_kernel_sum(stage: KernelSum, context: LoweringContext) -> Chain:
    if not stage.weights.any():
        nothing = np.zeros((len(stage.intercept), stage.vectors.shape[1]))
        return lower_affine(Affine(nothing, stage.intercept), context)
    exact = to_vectors(stage, context.before, context.is_wide)
    t = exact.probes()
    model, sizes = exact.prepared(context, t)
    units = model.in_integers() if context.fixed else model.in_floats()
    weights, vectors = model.stored_weights, model.stored_vectors
    (width, count), fields = weights.shape, dict(units.fields)
    if context.fixed:
        gain, term_unit = 1 / model.fine_step, units.unit * model.scale
        sums = np.abs(weights.astype(np.int64)).sum(axis=1) * float(units.largest)
        shift = shift_to_fit(float((sums + np.abs(model.intercept) / term_unit).max()))
        intercept = np.round(model.intercept / (term_unit * 2**shift)).astype(np.int32)
        unit, fields["shift"] = term_unit * 2**shift * sizes, shift
    else:  # Features come in the stored vectors' units, so that the inner loop converts no more.
        gain, shift, intercept, unit = 1 / model.spacing, 0, floats(model.intercept), np.ones(1)
        fields |= {"scale": model.scale, "size": floats(sizes)}
    fields |= {"n_in": vectors.shape[1], "n_out": width, "n_vectors": count}
    fields |= {"is_polynomial": isinstance(model, PolynomialVectors), "power": model.power}
    fields |= {"vector": vectors, "weight": weights.T}
    fields["intercept"] = in_order(intercept, model.intercept)

    def run(t: Array) -> Array:
        sums = np.tile(fields["intercept"].astype(t.dtype), (len(t), 1))
        values = units.run(t) if context.fixed else units.run(t) * model.scale
        for value, column in zip(values.T[:, :, None], weights.T, strict=True):
            sums += value * column >> shift if context.fixed else value * column
        return np.asarray(sums * fields.get("size", 1))

    descriptor = Descriptor(context.kernel("kernel_sum"), fields)
    step = Step(
        descriptor=descriptor,
        cost=_cost(model, units, descriptor, context),
        note=f"{count:,} vectors in {stores(vectors)}, weights in {stores(weights)}",
        needs=context.tensor_spec(model.positions, model.origins, model.stretches * gain, t * gain),
        run=run,
        width=width,
        dtype=context.dtype,
        unit=unit,
    )
    return (step,)


def _cost(
    model: KernelVectors, units: KernelCode, descriptor: Descriptor, context: LoweringContext
) -> Cost:
    fields, (width, count) = descriptor.fields, model.weights.shape
    vectors, shift = fields["vector"], fields.get("shift", 0)
    parts = {
        "several": width > 1,
        "absolute": model.power == 1,
        "wide": 16 in (model.bits, model.vector_bits),
        "sized": "size" in descriptor.tables,
        "short": min(*vectors.shape, width if width > 1 else count) <= SHORT_LOOP,
        "long": shift > 31,
    }
    turns = {"vector": count, "coordinate": vectors.size, "weight": model.weights.size}
    turns["shifted bit"] = shift * model.weights.size
    dots = dot_cost(context, vectors, fields.get("dot_shift", 0))
    if isinstance(model, PolynomialVectors):
        turns["degree"] = count * model.power
    else:
        dots = Cost(routines=dots.routines)
    family = f"{model.family}, {context.deployment.precision}"
    return Cost.of(family, parts, turns, units.routines) + dots
