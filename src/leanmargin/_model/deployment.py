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


def parse_input_scale(text: str) -> tuple[float, ...]:
    """Read numbers or fractions, such as 9.81/4096, between commas."""
    try:
        parts = (part.partition("/") for part in text.split(","))
        scales = tuple(float(top) / float(bottom if slash else 1) for top, slash, bottom in parts)
    except (ValueError, ZeroDivisionError):
        scales = (0.0,)
    if not all(0 < scale < float("inf") for scale in scales):
        raise ValueError(
            f"--input-scale takes positive numbers between commas, such as 0.01 or 9.81/4096; "
            f"got {text!r}."
        )
    return scales
