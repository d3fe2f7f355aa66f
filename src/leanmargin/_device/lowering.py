"""From a predictor to a `Program`: each stage is lowered, and the steps are chained."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from leanmargin._data.arrays import Array

# Importing a stage's module registers it with `steps.lower`.
from leanmargin._device import (  # noqa: F401
    centres,
    curved_projection,
    curves,
    guard,
    kernel_sum,
    linear,
    mixture,
    packed,
)
from leanmargin._device.adapter import adapter_step, baseline_step
from leanmargin._device.chips import chip_named
from leanmargin._device.costs import Cost, Routine
from leanmargin._device.encoding import (
    choose_scaling,
    in_tensor_units,
    lower_encoding,
)
from leanmargin._device.input_scale import count_values
from leanmargin._device.input_warnings import warn_if_inputs_need_more_digits
from leanmargin._device.program import PRECISIONS, Entry, Program
from leanmargin._device.rescaling import lower_exponential
from leanmargin._device.steps import (
    LARGEST_INPUT,
    Chain,
    Descriptor,
    LoweringContext,
    Step,
    TensorSpec,
    lower,
)
from leanmargin._device.window import lower_window
from leanmargin._model.adapter import Adapter
from leanmargin._model.baseline import Baseline
from leanmargin._model.curved_projection import CurvedProjection
from leanmargin._model.encoding import gathered
from leanmargin._model.guard import OutlierDetector
from leanmargin._model.head import Output
from leanmargin._model.packed import QuantisedPrototypes
from leanmargin._model.predictor import Predictor
from leanmargin._model.rescaling import Exponential
from leanmargin._model.scoring import Affine
from leanmargin._model.softmax_centres import SoftmaxCentres


def to_program(
    predictor: Predictor,
    precision: str | None = None,
    chip: str | None = None,
    input_scale: tuple[float, ...] | None = None,
    bits: int | None = None,
    is_loadable: bool = False,
) -> Program:
    """Lower a predictor for its own deployment, or for what is given in its place.

    With `bits` of 8 or 16 it is a stand-in, which is rounded carelessly so as to be sized quickly.
    """
    planned = predictor.deployment
    deployment = replace(
        planned,
        precision=planned.precision if precision is None else precision,
        chip=planned.chip if chip is None else chip,
        input_scale=planned.input_scale if input_scale is None else input_scale,
    )
    if deployment.precision not in PRECISIONS:
        raise ValueError(f"precision must be one of {', '.join(PRECISIONS)}; got {precision!r}.")
    deployment = replace(deployment, chip=chip_named(deployment.chip).name)
    if deployment.chip != planned.chip:
        deployment = replace(deployment, clock=None)  # that was the other chip's
    stages, front_end = predictor.stages, None
    if predictor.window:
        output, row = predictor.head.output, np.zeros((1, len(predictor.window.features)))
        has_several = output is Output.VALUE and predictor.without_window().scores(row).size > 1
        if output is Output.LABELS or has_several:
            raise ValueError("A stream in C gives one answer a window. Export this model as ONNX.")
        if input_scale is not None:
            raise ValueError("A window's features depend on the input scale. Set it in training.")
        front_end, stages = lower_window(predictor.window, deployment), stages[1:]
        deployment = replace(deployment, input_scale=(1.0,))
    predictor = replace(predictor, stages=stages, deployment=deployment)
    encoding = predictor.encoding
    count_values(encoding, deployment)

    detector = predictor.detector if predictor.guard else None
    parts = {"scoring": predictor, "guard": detector, "adapting": _embedder(predictor)}
    lower_stages = partial(_lower_stages, bits=bits, is_loadable=is_loadable)
    lowered = {name: (part, lower_stages(part)) for name, part in parts.items() if part}
    chains = [chain for _, chain in lowered.values()]
    features = tuple(f for chain in chains for f in in_tensor_units(encoding, chain[0].needs))
    scaling = choose_scaling(encoding, features)
    for step in (chain[0] for chain in chains if chain[0].scaling):
        read = gathered(in_tensor_units(encoding, step.needs), "column")
        for table, own in zip(scaling, step.scaling or (), strict=True):
            table[read] = own[read]

    def from_row(part: Predictor, chain: Chain, raw: bool) -> Chain:
        if chain[0].reads_row:
            return lower_stages(part, raw) if raw else chain
        context = LoweringContext((encoding,), chain[0].needs, part.head, deployment, raw)
        return (lower_encoding(context, scaling), *chain)

    entries = {
        raw: Entry(**{name: from_row(*pair, raw) for name, pair in lowered.items()})
        for raw in {False, deployment.precision == "fixed"}
    }
    if shared := _shared_adapter(predictor, chains[0][-1]):
        for raw, entry in entries.items():
            entries[raw] = replace(entry, adapting=(*entry.scoring[:-1], shared))
    program = Program(predictor, entries, features, scaling, front_end)
    if not program.fixed and not bits:
        warn_if_inputs_need_more_digits(program)
    return program


def in_16_bits(program: Program) -> Program:
    """Return the program's scores alone, from the same rows but with tables of 16 bits."""
    predictor = program.predictor
    with warnings.catch_warnings(action="ignore"):  # the program itself has given them
        chain = _lower_stages(predictor, is_wide=True)
    entries = {}
    for raw in program.entries:
        context = LoweringContext(
            (predictor.encoding,), chain[0].needs, predictor.head, predictor.deployment, raw
        )
        entries[raw] = Entry((lower_encoding(context, program.scaling), *chain))
    return replace(program, entries=entries)


def _adapter_in_c(predictor: Predictor) -> Adapter | Baseline | None:
    adapter = predictor.adapter
    return adapter if adapter and (predictor.is_taught or adapter.room is not None) else None


def _embedder(predictor: Predictor) -> Predictor | None:
    """Return the predictor that ends in the adapter, if that needs steps of its own."""
    *before, last = predictor.stages
    adapter = _adapter_in_c(predictor)
    if not isinstance(adapter, Adapter) or isinstance(last, QuantisedPrototypes):
        return None
    return replace(predictor, stages=(*before, adapter))


def _shared_adapter(predictor: Predictor, scoring: Step) -> Step | None:
    """Return the step of an adapter that reads the last step's own whole numbers."""
    adapter, last = _adapter_in_c(predictor), predictor.stages[-1]
    if isinstance(adapter, Baseline) and isinstance(last, OutlierDetector):
        return baseline_step(adapter, last, scoring)
    if isinstance(adapter, Adapter) and isinstance(last, QuantisedPrototypes):
        return adapter_step(adapter, scoring.needs, adapter.whitening.columns)
    return None


def _lower_stages(predictor: Predictor, raw: bool = False, **options: Any) -> Chain:
    """Return the steps that follow the `Encoding`. The options are a `LoweringContext`'s."""
    *before, stage = predictor.stages
    if isinstance(stage, SoftmaxCentres) and isinstance(before[-1], Affine):
        before[-1] = CurvedProjection.straight(before[-1])  # it has a step for each output
    head, deployment = predictor.head, predictor.deployment
    context = LoweringContext(tuple(before), None, head, deployment, raw, **options)
    if isinstance(stage, Exponential):
        steps = _lower_stages(replace(predictor, stages=context.before), raw, **options)
        return (*steps, lower_exponential(stage, steps[-1], context))
    steps = lower(stage, context)
    if not context.fixed and steps[0].needs.dtype == "int16" and not steps[0].reads_row:
        steps = (_rounding(steps[0].needs), *steps)
    while len(before) > 1:
        after, stage = predictor.stages[len(before) :], before.pop()
        context = replace(context, before=tuple(before), wanted=steps[0].needs, after=after)
        steps = lower(stage, context) + steps
    return steps


def _rounding(wanted: TensorSpec) -> Step:
    """Return the step from floats to a kernel that takes integers."""

    def run(t: Array) -> Array:
        t = np.fmin(np.fmax(t, -LARGEST_INPUT), LARGEST_INPUT)
        return np.asarray(t + np.copysign(np.float32(0.5), t), dtype=np.int64)

    width = len(wanted.positions)
    routines = Routine.FLOAT_ADD, Routine.FLOAT_COMPARE, Routine.FLOAT_TO_INTEGER
    return Step(
        descriptor=Descriptor("float_rounding", {"n_out": width}),
        cost=Cost.of("float_rounding", {}, {"feature": width}, routines),
        needs=replace(wanted, dtype="float32"),
        run=run,
        width=width,
        dtype="int16",
    )
