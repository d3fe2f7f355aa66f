"""A simulated motor, as an accelerometer on its housing would feel it. No real one was measured."""

import numpy as np
import pandas as pd

from leanmargin._data.arrays import Array

RATE = 200
STATES = ("healthy", "unbalanced", "loose", "worn_bearing")


def motors(states: tuple[str, ...], count: int, seconds: int, seed: int) -> pd.DataFrame:
    """Return a recording of each motor in each state, in thousandths of gravity."""
    rng, time = np.random.default_rng(seed), np.arange(seconds * RATE) / RATE
    recordings = []
    for motor in range(1, count + 1):
        gravity = np.array([0, 0, 1000]) + rng.normal(0, 30, 3)  # no two are mounted alike
        for state in states:
            samples = np.round(gravity + _vibration(state, time, rng)).astype(int)
            about = {"take": f"{motor}-{state}", "motor": motor, "time": time, "state": state}
            recordings.append(pd.DataFrame(samples, columns=["ax", "ay", "az"]).assign(**about))
    return pd.concat(recordings, ignore_index=True)


def _vibration(state: str, time: Array, rng: np.random.Generator) -> Array:
    noise = rng.normal(0, 12, (len(time), 3))
    if state == "stopped":
        return noise / 6
    angle = 2 * np.pi * rng.uniform(23, 26) * time[:, None] + [0, np.pi / 2, 1]
    shake = np.sin(angle) * [30, 30, 8] * (2 if state == "unbalanced" else 1)
    if state == "loose":  # it knocks at each turn, which adds harmonics
        shake += (np.sin(2 * angle) + np.sin(3 * angle) / 2) * [12, 8, 20]
    if state == "worn_bearing":  # each ball strikes the flaw, and the housing rings
        strikes = np.diff(np.floor(angle[:, 0] * 0.4 / (2 * np.pi)), prepend=0)
        ring = np.exp(-np.arange(12) / 3) * np.cos(np.arange(12) * 2.6)
        shake += np.convolve(strikes, ring)[: len(time), None] * [40, 25, 60]
    return np.asarray(shake * rng.uniform(0.8, 1.25) + noise)
