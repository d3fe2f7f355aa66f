"""Where a model is meant to run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Deployment:
    """What an export assumes unless it is told otherwise.

    Attributes:
        input_scale: A table's value is a sensor's count times this: one number, or one for each
            input.
        max_bytes, max_ram: The budgets that the model was fitted to.
    """

    chip: str = "cortex-m4f"
    precision: str = "float32"
    input_scale: tuple[float, ...] = (1.0,)
    max_bytes: int | None = None
    max_ram: int | None = None
