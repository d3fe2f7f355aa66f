"""What a user chooses among, apart from the slow imports of the code that acts on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum


class TaskKind(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"
    MULTILABEL = "multilabel"
    ANOMALY = "anomaly"


class Metric(StrEnum):
    ACCURACY = "accuracy"
    BALANCED_ACCURACY = "balanced-accuracy"
    F1 = "f1"


@dataclass(frozen=True)
class Windowing:
    """What the user asked of the windows. For events, an empty `window` leaves it to the fit."""

    window: str
    hop: str | None = None
    rate: float | None = None
    time: str | None = None
    recording: str | None = None
    features: str | Sequence[str] = "auto"
    smooth: int = 1
    input_scale: Sequence[float] | None = None
    resample: float | None = None
    any_orientation: bool = False
