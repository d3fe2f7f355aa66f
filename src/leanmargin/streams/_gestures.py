"""Simulated gestures, as an accelerometer on a wrist would feel them. No real one was measured."""

from collections.abc import Sequence

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._model.events import BACKGROUND

GESTURE_RATE = 50
GESTURES = ("circle", "punch", "shake")
NOISE = 6  # in thousandths of gravity, as the samples are


def performance(
    labels: Sequence[str], person: int, seed: int, pauses: tuple[float, float] = (1.0, 2.5)
) -> tuple[Array, list[tuple[int, int, str]]]:
    """Return 3 x samples of these movements, with so many seconds between, and where each lies."""
    own, rng = np.random.default_rng(person), np.random.default_rng([person, seed])
    gravity, pace = np.array([0, 0, 1000]) + own.normal(0, 80, 3), own.uniform(0.85, 1.15)
    parts, position = [], 0
    marks: list[tuple[int, int, str]] = []
    for label in labels:
        pause = round(GESTURE_RATE * (rng.uniform(*pauses) if marks else 2))
        turns = np.linspace(0, 1, round(GESTURE_RATE * pace * rng.uniform(0.9, 1.1)))
        movement = _movement(label, turns, rng) * np.sqrt(np.sin(np.pi * turns).clip(0))
        parts += [np.zeros((3, pause)), rng.uniform(500, 800) * movement]
        marks.append((position + pause, position := position + pause + len(turns), label))
    samples = gravity[:, None] + np.hstack([*parts, np.zeros((3, 2 * GESTURE_RATE))])
    return np.round(samples + rng.normal(0, NOISE, samples.shape)).astype(int), marks


def _movement(label: str, turns: Array, rng: np.random.Generator) -> Array:
    angles, still = 2 * np.pi * turns, np.zeros(len(turns))
    if label == BACKGROUND:  # reaching for something, in any direction
        return np.asarray(rng.normal(0, 0.4, (3, 3)) @ np.sin(np.outer([0.5, 1.5, 2], angles)))
    shapes = {
        "circle": [np.cos(angles), np.sin(angles), still],
        "punch": [np.sin(angles), still, 0.4 * np.sin(2 * angles)],
        "shake": [still, np.sin(3 * angles), 0.3 * np.cos(3 * angles)],
    }
    return np.asarray((np.eye(3) + rng.normal(0, 0.08, (3, 3))) @ shapes[label])
