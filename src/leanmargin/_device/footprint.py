"""What a header costs on its chip, worked out without a compiler.

The figures are upper bounds on what GCC links at -Os for a program that calls one predict function,
library routines included, and on what that takes to run. The tests compare them with the linker's
and the emulators' over a sweep of models.
"""

import math
import warnings
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leanmargin._data.notices import counted
from leanmargin._device.adapter import own_code_and_work
from leanmargin._device.chips import PerCore
from leanmargin._device.costs import Cost, Routine
from leanmargin._device.events import answer_work, events_take, trigger_work
from leanmargin._device.packed import usual_group
from leanmargin._device.program import Program
from leanmargin._device.window_layout import SINE_BYTES
from leanmargin._model.head import Output

STACK_FRAME = PerCore(144, 88, 96, 176)  # saved registers, spills and the routines' own frames
FAR_BYTES, FAR_STACK = 2000, 60  # distant addresses take longer instructions


class RealTime(NamedTuple):
    """Bounds on how a stream keeps up with its sensor.

    Attributes:
        buffer_samples: How many arrive during the longest push.
    """

    clock_hz: float
    processor_share: float
    buffer_samples: int

    def describe(self) -> str:
        return (
            f"Real time: at most {math.ceil(1000 * self.processor_share) / 10:g}% of the processor "
            f"at {self.clock_hz / 1e6:g} MHz. Buffer {counted(self.buffer_samples, 'sample')} "
            f"during the longest push."
        )


@dataclass(frozen=True)
class Footprint:
    """Bytes, and work in the chip's `work_unit`.

    Attributes:
        state: What the caller keeps between calls.
        operations: A multiplication and an addition for each turn of a loop.
        work: Of one prediction, and for a stream of the samples that lead to it.
        longest_call: The work of that prediction's last call.
    """

    code: int
    constants: int
    stack: int
    state: int
    operations: int
    work: int
    longest_call: int

    @property
    def flash(self) -> int:
        return self.code + self.constants

    @property
    def ram(self) -> int:
        return self.stack + self.state


def footprint(program: Program, raw: bool | None = None) -> Footprint:
    """Return the cost of `model_predict`, of `model_predict_raw`, or by default of the dearer."""
    if raw is None:
        kinds = [program.fixed] if program.front_end else program.entries
        both = [footprint(program, kind) for kind in kinds]
        most = {key: max(vars(found)[key] for found in both) for key in vars(both[0])}
        largest = max(both, key=lambda found: found.flash)
        return replace(Footprint(**most), code=largest.code, constants=largest.constants)
    chip, constants = program.chip, table_bytes(program, raw)
    cost, earlier = call_cost(program, raw), Cost()
    if program.front_end:
        sample = program.front_end.sample_cost(floats=not raw)
        earlier = program.front_end.layout.earlier_pushes_cost(sample)
    code, work = own_code_and_work(program.adapter, chip) if program.adapter else (0, 0)
    found = Footprint(
        code=cost.code_bytes(chip) + code,
        constants=constants,
        stack=chip.pick(STACK_FRAME) + cost.stack,
        state=cost.state,
        operations=2 * (cost.turns.total() + earlier.turns.total()),
        work=cost.work(chip) + work + earlier.work(chip),
        longest_call=cost.work(chip) + work,
    )
    return _with_events(found, program) if program.predictor.events else found


def _with_events(found: Footprint, program: Program) -> Footprint:
    assert program.front_end is not None
    chip, layout, n_scores = program.chip, program.front_end.layout, program.last.width
    flash, state, stack = events_take(program.adapter.width if program.adapter else 0, chip)
    trigger, answer = trigger_work(len(layout.used), chip), answer_work(n_scores, chip)
    return replace(
        found,
        code=found.code + flash,
        state=found.state + state,
        stack=found.stack + stack,
        work=found.work + layout.hop * trigger + answer,
        longest_call=found.longest_call + trigger + answer,
    )


def work_at_rest(program: Program) -> int:
    """Return the most that a model of events takes for a hop's samples, while it sleeps."""
    assert program.front_end is not None
    chip, layout = program.chip, program.front_end.layout
    sample = program.front_end.sample_cost(floats=not program.fixed, is_asleep=True)
    return layout.hop * (sample.work(chip) + trigger_work(len(layout.used), chip))


def table_bytes(program: Program, raw: bool) -> int:
    """Return the flash of the tables that one predict function reads."""
    entry, front_end = program.entries[raw], program.front_end
    descriptors = [step.descriptor for step in entry.steps]
    sizes = []
    if front_end:
        descriptors += [front_end.descriptor] if raw else [front_end.descriptor, front_end.counts]
        if front_end.spectrogram:
            descriptors.append(front_end.spectrogram)
        if front_end.filters:
            descriptors.append(front_end.filters)
        if front_end.layout.counts["band"]:
            sizes.append(SINE_BYTES)
    tables = {id(table): table for own in descriptors for table in own.tables.values()}
    sizes += [table.nbytes for table in tables.values()]
    alignment = 1 if program.chip.core == "avr" else 4
    return sum(-(-size // alignment) * alignment for size in sizes)


def call_cost(program: Program, raw: bool) -> Cost:
    """Return the cost of a predict function, or of a push that ends a window."""
    entry = program.entries[raw]
    cost = sum((step.cost for step in entry.scoring), _entry_cost(program, raw))
    if any(step.descriptor.kernel.endswith("curved_projection") for step in entry.scoring):
        cost = cost.in_group("curved")  # its encodings vary less, so their prices are tighter
    elif group := usual_group(entry.scoring):
        cost = replace(cost, code=cost.in_group(group).code)
    cost = sum((step.cost for step in entry.steps[len(entry.scoring) :]), cost)
    if program.front_end:
        cost += program.front_end.sample_cost(floats=not raw)
        cost += program.front_end.layout.last_push_cost(floats=not raw)
    return cost


def real_time(program: Program) -> RealTime | None:
    """Return None unless the program is a stream whose rate is known."""
    if program.front_end is None or not (rate := program.front_end.window.rate):
        return None
    chip, costs = program.chip, footprint(program)
    clock = program.predictor.deployment.clock or chip.clock
    share = chip.cycles(costs.work) / program.front_end.layout.hop * rate / clock
    arriving = program.front_end.window.sampling.rate or rate
    return RealTime(clock, share, math.ceil(chip.cycles(costs.longest_call) * arriving / clock))


def warn_of_overruns(program: Program) -> None:
    """Warn if a header may pass its model's budget, or the memory or clock that its chip has."""
    for overrun in overruns(program):
        warnings.warn(overrun, stacklevel=4)


def overruns(program: Program) -> list[str]:
    costs, planned = footprint(program), program.predictor.deployment
    chip, found = program.chip, []
    for memory, taken, budget, own, option in (
        ("flash", costs.flash, planned.max_bytes, chip.flash, "--max-bytes"),
        ("RAM", costs.ram, planned.max_ram, chip.ram, "--max-ram"),
    ):
        start = f"In {program.precision} on {chip.title} the model may take {taken:,} bytes"
        if budget and taken > budget:
            found.append(
                f"{start} of {memory}, over its budget of {budget:,}. To plan for that, train "
                f"with --precision {program.precision} --chip {planned.chip}."
            )
        elif own and taken > own:
            found.append(f"{start} of {memory}, out of {own:,}. Train with {option}.")
    if (timing := real_time(program)) and timing.processor_share > 1:
        found.append(
            f"On {chip.title} at {timing.clock_hz / 1e6:g} MHz the stream may take "
            f"{timing.processor_share:.0%} of the processor. Train with a longer --hop, a "
            f"lower rate or a faster --clock."
        )
    return found


def _entry_cost(program: Program, raw: bool) -> Cost:
    """Return the cost of the arrays between the steps, and of the answer."""
    entry, last, output = program.entries[raw], program.last, program.predictor.head.output
    is_decided = last.decides and output is Output.CLASS
    steps = [*(entry.scoring[:-1] if is_decided else entry.scoring), *entry.guard]
    own = entry.adapting[-1:] if program.shares_embedding else entry.adapting
    stack = sum(-(-step.width * np.dtype(step.dtype).itemsize // 4) * 4 for step in (*steps, *own))
    if is_decided and len(steps) == 1:
        return Cost(stack=stack)
    parts = {
        "several": not last.decides and (last.width > 1 or output is Output.LABELS),
        "guard": bool(entry.guard),
        "far tables": table_bytes(program, raw) > FAR_BYTES,
        "far stack": stack > FAR_STACK,
        "farther stack": stack > 8 * FAR_STACK,
    }
    compares_floats = last.dtype == "float32" and output is not Output.VALUE
    return Cost.of(
        "entry, fixed" if program.fixed else "entry, float",
        parts,
        {"score": last.width},
        [Routine.FLOAT_COMPARE] if compares_floats else [],
        stack,
    )
