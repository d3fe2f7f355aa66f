"""The time column: the sampling rate that it shows, and the gaps in it."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from leanmargin._data.arrays import Array
from leanmargin._data.cells import as_days, as_numbers, name_key, quoted

_TIME_NAME = re.compile(
    r"(t|ts|(date|elapsed|unix)?[ _]?time([ _]?stamp)?|seconds([ _]elapsed)?|millis|micros|ms)"
    r"([ _]*[(\[]?(s|secs?|seconds|ms|millis|[uμ]s|micros|ns)[)\]]?)?"
)
_UNITS = {r"(ms|millis)\W*$": 1e-3, r"([uμ]s|micros)\W*$": 1e-6, r"ns\W*$": 1e-9}
RATE_TOLERANCE = 0.1  # sensors' own oscillators stray by several percent
FEWEST_STEPS = 20  # from fewer, jitter would pass for another rate


def is_time_name(name: str) -> bool:
    return name != "T" and bool(_TIME_NAME.fullmatch(name_key(name)))  # T is a temperature


def read_times(column: pd.Series) -> Array:
    """Return numbers as they are, and dates as seconds."""
    times = as_numbers(column)
    if not np.isfinite(times).any():
        times = as_days(column) * 86_400
    if not np.isfinite(times).all():
        raise ValueError(
            f"The time column {column.name!r} has no number or date in row "
            f"{quoted(column.index[~np.isfinite(times)])}. Correct or delete those rows."
        )
    return times


@dataclass(frozen=True)
class Clock:
    """How a time column runs.

    Attributes:
        unit: The seconds that 1 stands for.
        longest_step: Any longer one is a gap.
    """

    column: str
    unit: float
    rate: float
    longest_step: float

    @classmethod
    def measure(cls, column: str, times: Array, rate: float | None) -> "Clock | None":
        """Time one recording, if its clock moves. A known `rate` settles the unit."""
        steps = np.diff(times)
        if not (steps > 0).any():
            return None
        period, longest = _period(steps[steps >= 0])
        if rate is None:
            unit = _unit(column, float(times[0]), period)
            return cls(column, unit, float(f"{1 / (period * unit):.4g}"), longest)
        thousands = np.clip(np.round(np.log10(rate * period) / 3), 0, 3)
        return cls(column, float(1e-3**thousands), rate, longest)

    def check_rate(self, steps: Array, place: str) -> None:
        if np.count_nonzero(steps) < FEWEST_STEPS:
            return
        found = 1 / (_period(steps)[0] * self.unit)
        if abs(found / self.rate - 1) > RATE_TOLERANCE:
            raise ValueError(
                f"By {self.column!r}, the sampling rate{place} is {found:.4g} Hz, but the model's "
                f"is {self.rate:.4g} Hz. Record or resample everything at one rate."
            )


def _period(steps: Array) -> tuple[float, float]:
    """Return the mean step, and the longest that is no gap: one lost sample, or usual jitter."""
    usual, long = np.quantile(steps[steps > 0], [0.5, 0.9], method="lower")
    longest = float(max(2.5 * usual, 1.5 * long))
    return float(steps[steps <= longest].mean()), longest


def _unit(column: str, first: float, period: float) -> float:
    name = name_key(column)
    for pattern, unit in _UNITS.items():
        if re.search(pattern, name):
            return unit
    if first > 1e9:  # since 1970, which is between 10**9 and 10**10 seconds ago
        return float(1e-3 ** np.floor(np.log10(first / 1e9) / 3))
    return 1e-3 if name == "timestamp" and period >= 1 else 1.0  # as Edge Impulse writes it
