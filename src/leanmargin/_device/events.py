"""The last stage of a model of events on a chip: kernels/events.h."""

from leanmargin._device.chips import Chip, PerCore
from leanmargin._device.steps import Descriptor
from leanmargin._model.events import Events

CODE = PerCore(250, 270, 420, 230)
LEARNING_CODE = PerCore(60, 60, 100, 70)
STATE_BYTES, PADDING = 12, 8
STACK = 16  # for the background's distance and the lead
SAMPLE_WORK, CHANNEL_WORK = PerCore(40, 30, 120, 40), PerCore(8, 6, 24, 8)
ANSWER_WORK, CLASS_WORK = PerCore(60, 50, 160, 60), PerCore(10, 8, 30, 10)


def lower_events(events: Events | None) -> Descriptor:
    """Without any, every field is zero."""
    return Descriptor("events", dict(vars(events)) if events else {})


def events_take(embedding_width: int, chip: Chip) -> tuple[int, int, int]:
    """Return the most flash, state and stack that the stage adds. A width of 0 is no adapter."""
    flash, state = chip.pick(CODE), STATE_BYTES
    if embedding_width:
        flash, state = flash + chip.pick(LEARNING_CODE), state + embedding_width + PADDING
    return flash, state, STACK


def trigger_work(n_channels: int, chip: Chip) -> int:
    """Return the most that the trigger adds to each sample."""
    return chip.pick(SAMPLE_WORK) + n_channels * chip.pick(CHANNEL_WORK)


def answer_work(n_classes: int, chip: Chip) -> int:
    """Return the most that the rule adds to each window."""
    return chip.pick(ANSWER_WORK) + n_classes * chip.pick(CLASS_WORK)
