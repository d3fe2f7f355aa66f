"""The settings of a fit, as plain data."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from leanmargin._data.arrays import Array, Matrix
from leanmargin._device.chips import chip_named
from leanmargin._lp import Settings
from leanmargin._model.deployment import Deployment, summarise_columns
from leanmargin._model.kernels import KernelFunction
from leanmargin._model.spectrogram import Spectrogram

Membership: TypeAlias = str | Callable[[Matrix, Array], Array] | ArrayLike | None
ClassWeight: TypeAlias = str | Mapping[Any, float] | None

MAX_VECTORS = 4096  # the solver factors a matrix of this order at every step
SHARED_ALPHA = 1.5  # over the classes: with two, a unit of weight must save most of a row's error
REGRESSION_ALPHA = 0.3  # for a standardised target, whose errors are smaller than a hinge's
FEW_ROWS = 600  # up to about here even a few vectors can overfit; beyond, L1 fades quickly
LEAST_ALPHA = 0.02  # still drops idle vectors, and keeps the program well conditioned
MOST_SUMMARIES = 4096  # columns; a wider model is not one for a sensor's counts
UNLIMITED = 2**24  # more flash or RAM than any of the chips has


class Objective(Enum):
    CLASSIFICATION = auto()
    LEAST_SQUARES = auto()
    SELECTION = auto()
    REGRESSION = auto()
    NOVELTY = auto()


@dataclass(frozen=True)
class Budget:
    """The chip that a model is for, and any limits on the flash and RAM of its C.

    Attributes:
        precision: None leaves the choice to the fit.
        spent: The flash and RAM, within the limits, that other parts of the firmware take.
        clock: In Hz, if one was asked for.
        is_binding: Whether the chip's own flash, RAM and clock limit the search.
        max_work: What that clock leaves for each of a stream's answers, in the chip's unit.
        adaptable: How many new classes the C can learn, if it is to learn at all.
    """

    max_bytes: int | None = None
    max_ram: int | None = None
    chip: str = "cortex-m4f"
    precision: str | None = None
    input_scale: tuple[float, ...] | None = None
    spent: tuple[int, int] = (0, 0)
    clock: float | None = None
    is_binding: bool = False
    max_work: float = math.inf
    adaptable: int | None = None

    @property
    def is_limited(self) -> bool:
        """A model that learns on its chip is rounded for it, so that Python can do the same."""
        asked = self.max_bytes, self.max_ram, self.adaptable
        return self.is_binding or asked != (None, None, None)

    @property
    def may_be_floats(self) -> bool:
        return self.precision in (None, "float32") and self.adaptable is None

    @property
    def limits(self) -> tuple[int, int]:
        chip = chip_named(self.chip)
        flash = min(self.max_bytes or UNLIMITED, chip.flash or UNLIMITED)
        return flash, min(self.max_ram or UNLIMITED, chip.ram or UNLIMITED)

    @property
    def names_a_chip(self) -> bool:
        return self.is_limited or self.clock is not None or self.chip != Budget.chip

    @property
    def small_precision(self) -> str:
        """Floats take over a kilobyte of routines on a chip that lacks them."""
        return self.precision or ("int8" if chip_named(self.chip).has_floats else "fixed")

    def deployment(self, precision: str, rows: Matrix) -> Deployment:
        """Return the plan for a model of these raw rows."""
        limits = self.max_bytes, self.max_ram, self.clock
        is_summarised = isinstance(rows, np.ndarray) and rows.shape[1] <= MOST_SUMMARIES
        columns = summarise_columns(rows) if is_summarised else ()
        return Deployment(self.chip, precision, self.input_scale, *limits, columns)


@dataclass(frozen=True)
class WindowSettings:
    """The parameters of `WindowFeatures` that say what windows hold and how they are described."""

    features: str | Sequence[str] = "auto"
    channels: Sequence[str] | None = None
    hop: int | None = None
    rate: float | None = None
    smooth: int = 1
    input_scale: float | Sequence[float] | None = None


@dataclass(frozen=True, kw_only=True)
class Config:
    """Fields that are named as the estimators' parameters mean what those do.

    Attributes:
        is_automatic: Whether X is raw and may have gaps, and weights count only by their ratios.
        owned, projection, curves, noise: None leaves that choice to the search.
        outlier_rate: The share of ordinary rows that an outlier detector may flag, if there is one.
        least_changes: For a detector, the least change in each feature that means anything.
        windows: Set if X holds windows of samples.
        spectrogram: Set once a fit has found those to be sound, and put their bands in X.
        coordinates: The most that an example's embedding may have, if the chip limits them.
        any_orientation: Whether the sensors that gave those may be mounted any way round.
        has_events: Whether each window that is not background ends soon after its event.
        in_memory: Whether the fit needs every row at hand, however many there are.
        started: When `max_time` began to run, by `time.monotonic`.
    """

    objective: Objective = Objective.CLASSIFICATION
    is_automatic: bool = False
    kernel: str | KernelFunction = "rbf"
    C: float = 1.0
    alpha: float | str = "auto"
    gamma: float | str = "learn"
    n_vectors: int | str | None = "auto"
    epsilon: float | str = "auto"
    multi_class: str = "auto"
    membership: Membership = None
    class_weight: ClassWeight = None
    degree: int = 3
    coef0: float = 1.0
    max_features: int | None = None
    owned: bool | None = False
    projection: bool | int | None = False
    curves: bool | None = False
    noise: float | None = 0.0
    outlier_rate: float | None = None
    least_changes: tuple[float, ...] = ()
    max_time: float | None = None
    budget: Budget = field(default_factory=Budget)
    windows: WindowSettings | None = None
    spectrogram: Spectrogram | None = None
    coordinates: int | None = None
    any_orientation: bool = False
    has_events: bool = False
    in_memory: bool = False
    seed: int = 0
    settings: Settings = field(default_factory=Settings)
    started: float = field(default_factory=lambda: time.monotonic())

    def __getstate__(self) -> dict[str, Any]:
        """Another machine has a clock of its own, and cannot print here."""
        quiet = replace(self.settings, progress=Settings.progress)
        return vars(self) | {"started": self.started - time.monotonic(), "settings": quiet}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, started=state["started"] + time.monotonic())

    @property
    def is_regression(self) -> bool:
        return self.objective is Objective.REGRESSION

    @property
    def most_vectors(self) -> int | None:
        """The most vectors to use, if a number was given."""
        return None if isinstance(self.n_vectors, str) else self.n_vectors

    @property
    def forced_dimension(self) -> int | None:
        """The projection's dimension, if a number was given."""
        return None if isinstance(self.projection, bool) else self.projection

    @property
    def learns_vectors(self) -> bool:
        """False for a linear model, and where the last step picks among the training rows."""
        is_picked = self.n_vectors is None or self.objective is Objective.LEAST_SQUARES
        return self.kernel != "linear" and not is_picked

    @property
    def is_adaptive(self) -> bool:
        """Whether the fit may choose its program, or the user has named one to solve exactly."""
        is_free = self.alpha == "auto" and self.n_vectors is not None and bool(np.isfinite(self.C))
        return is_free and self.objective is Objective.CLASSIFICATION

    @property
    def scheme(self) -> str | None:
        """The name of the memberships, if they are to be worked out."""
        return self.membership if isinstance(self.membership, str) else None

    def l1_weight(self, n_rows: int, n_classes: int) -> float:
        """Return alpha. With more classes, each has fewer rows to pay for its weights.

        On many rows a limited number of vectors restrains a model enough, and L1 costs accuracy.
        """
        if not isinstance(self.alpha, str):
            return float(self.alpha)
        if self.is_regression:
            return REGRESSION_ALPHA
        on_few_rows = SHARED_ALPHA / n_classes
        if not self.learns_vectors:
            return on_few_rows
        return max(LEAST_ALPHA, on_few_rows * min(1.0, FEW_ROWS / n_rows) ** 2)

    def rng(self) -> np.random.Generator:
        """Return a generator at the start of the seed's stream."""
        return np.random.default_rng(self.seed)
