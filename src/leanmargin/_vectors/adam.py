"""Adam, with a step that ramps up and then falls to zero, so that a run ends at rest."""

from collections.abc import Callable

import numpy as np

from leanmargin._data.arrays import Array

MOMENTUM, MEMORY = 0.9, 0.99  # runs last a hundred steps or so, too few for the usual 0.999
WARM_UP_STEPS = 8  # Adam's first steps are all full-sized, and would shake a warm start


def descend(
    start: list[Array],
    rates: list[Array],
    gradients: Callable[[list[Array]], list[Array]],
    steps: int,
) -> list[Array]:
    """Return the parameters after `steps` steps, each of about `rates` at most."""
    flat = _joined(start)
    ends = np.cumsum([values.size for values in start])
    views = [
        part.reshape(old.shape) for part, old in zip(np.split(flat, ends), start, strict=False)
    ]
    rate = _joined([np.broadcast_to(r, old.shape) for r, old in zip(rates, start, strict=True)])
    mean, square = np.zeros_like(flat), np.zeros_like(flat)
    for step in range(1, steps + 1):
        gradient = _joined(gradients(views))
        mean += (1 - MOMENTUM) * (gradient - mean)
        square += (1 - MEMORY) * (gradient * gradient - square)
        schedule = min(1, step / WARM_UP_STEPS, 2 * (steps + 1 - step) / steps)
        unbiased = (1 - MEMORY**step) ** 0.5 / (1 - MOMENTUM**step)
        flat -= schedule * unbiased * rate * mean / (np.sqrt(square) + 1e-6)
    return views


def _joined(arrays: list[Array]) -> Array:
    return np.concatenate(arrays, axis=None, dtype=np.float32)
