"""An `Adapter` or a `Baseline` on a chip: kernels/adapter.h and baseline.h, with memory.h."""

import zlib
from typing import Any

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._device.chips import Chip, PerCore
from leanmargin._device.costs import Cost, Routine
from leanmargin._device.steps import (
    Chain,
    Descriptor,
    LoweringContext,
    Step,
    TensorSpec,
    integers,
    lower,
    saturated,
)
from leanmargin._model.adapter import KEPT_EXAMPLES, LEVELS_IN_DEVIATION, Adapter
from leanmargin._model.baseline import Baseline
from leanmargin._model.guard import OutlierDetector

# The most bytes of code that model_learn, model_forget and the adapted answers add.
LEARNING_CODE = PerCore(640, 660, 1400, 780)
BASELINE_CODE = PerCore(640, 600, 1220, 740)
ANSWERING_CODE = PerCore(300, 320, 560, 400)  # of a model that only holds examples
WORK_FOR_A_BYTE = PerCore(21, 18, 110, 18)  # of memory: its hash and distance. Or for a weight
STACK = 64
MOST_BYTES = 32_000  # an int of 16 bits counts them
NOTHING = np.zeros((1, 1), np.uint8)


def adapter_takes(n_classes: int, room: int, width: int, chip: Chip) -> tuple[int, int]:
    """Return the most flash and RAM that a classifier needs to learn on its chip."""
    tables = (n_classes + 3) * width + width * (width + 1) // 2 + 16
    memory = 8 + (n_classes + room) * _slot_bytes(width)
    return chip.pick(LEARNING_CODE) + tables, memory + STACK + width + 4


def _slot_bytes(width: int) -> int:
    return 1 + KEPT_EXAMPLES * width


@lower.register
def lower_adapter(stage: Adapter, context: LoweringContext) -> Chain:
    """The stages before it write the whole numbers that it whitens."""
    own, rng = stage.whitening, np.random.default_rng(0)
    embeddings = stage.class_means[rng.integers(len(stage.class_means), size=200)]
    embeddings = embeddings + rng.normal(0, LEVELS_IN_DEVIATION, embeddings.shape)
    probes = (embeddings - own.offsets) * 2.0**own.shift @ np.linalg.pinv(own.matrix).T
    spec = TensorSpec(own.columns, own.origins, own.gains, probes, "int16")
    return (adapter_step(stage, spec, np.arange(len(own.columns))),)


def adapter_step(adapter: Adapter, needs: TensorSpec, columns: Array) -> Step:
    """Return the step that embeds these columns of a tensor of whole numbers."""
    (n_classes, width), whitening = adapter.class_means.shape, adapter.whitening
    own = adapter.with_slots(n_classes + (adapter.room or 0))
    slots = np.column_stack([own.counts, own.examples.reshape(len(own.counts), -1)])
    fields = {
        "n_out": width,
        "n_classes": n_classes,
        "n_slots": len(slots),
        "step": slots.shape[1],
        "new_weight": adapter.new_weight,
        "shift": whitening.shift,
        "limit": adapter.reach,
        "column": integers(columns),
        "offset": integers(whitening.offsets),
        "weight": integers(whitening.weights),
        "mean": adapter.class_means.astype(np.uint8),
    }
    return _step(
        fields,
        slots.astype(np.uint8).tobytes(),
        adapter.is_taught,
        adapter.room is not None,
        needs=needs,
        run=lambda t: whitening.embed(t[:, columns]),
    )


def baseline_step(baseline: Baseline, guard: OutlierDetector, detecting: Step) -> Step:
    """Return the step that shares the tensor of a rounded detector."""
    needs, own, steps = detecting.needs, detecting.descriptor.fields, guard.steps
    assert steps is not None
    mean = np.zeros(len(steps), np.int64)
    if baseline.count:
        origins = np.floor(needs.origins / steps + 1e-6).astype(np.int64)
        mean = saturated((baseline.mean >> 8) - origins) << 8 | baseline.mean & 255
    words = np.r_[baseline.count, baseline.rank, baseline.largest, mean].astype("<i4")
    fields = {
        "n_out": 1,
        "step": baseline.rank_step,
        "limit": baseline.least_limit if baseline.count else own["limit"],
        "weight": own["weight"],
        "mean": NOTHING,
    }
    known = guard.vectors.tobytes()
    return _step(fields, words.tobytes(), baseline.count > 0, True, known, needs=needs, run=np.copy)


def _step(
    fields: dict[str, Any],
    start: bytes,
    is_taught: bool,
    learns: bool,
    known: bytes = b"",
    **rest: Any,
) -> Step:
    """The seed stands for the model: for its tables, its first memory and what else is `known`."""
    start += bytes(-len(start) % 4)
    if len(start) > MOST_BYTES:
        raise ValueError(
            f"The examples take {len(start):,} bytes, and the C holds at most {MOST_BYTES:,}. "
            f"Use fewer classes."
        )
    own = b"".join(np.asarray(value, "<i8").tobytes() for value in fields.values())
    fields |= {
        "n_in": len(rest["needs"].positions),
        "size": len(start),
        "is_taught": is_taught,
        "seed": zlib.crc32(own + start + known) >> 1 | 1,  # zero would pass blank memory
        "start": np.frombuffer(start, np.uint8)[None] if is_taught else NOTHING,
    }
    state = 4 + len(start) if learns else 0
    cost = Cost(routines=frozenset([Routine.MULTIPLY]), stack=STACK, state=state)
    descriptor = Descriptor("adapter", fields)
    return Step(descriptor=descriptor, cost=cost, width=fields["n_out"], dtype="uint8", **rest)


def own_code_and_work(step: Step, chip: Chip) -> tuple[int, int]:
    """Return what an adapter's step takes beyond its `Cost`."""
    fields, code = step.descriptor.fields, LEARNING_CODE if step.cost.state else ANSWERING_CODE
    n_weights = step.width * (step.width + 1) // 2
    work = chip.pick(WORK_FOR_A_BYTE) * (fields["size"] + n_weights + 4 * step.width)
    return chip.pick(code if "n_classes" in fields else BASELINE_CODE), work
