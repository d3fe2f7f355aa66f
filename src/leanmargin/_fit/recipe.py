"""The settings of a fit, as plain data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from leanmargin._data.arrays import Array, Matrix
from leanmargin._lp import Settings
from leanmargin._model.kernels import KernelFunction

Membership: TypeAlias = str | Callable[[Matrix, Array], Array] | ArrayLike | None
ClassWeight: TypeAlias = str | Mapping[Any, float] | None

MAX_VECTORS = 4096  # the solver factors a matrix of this order at every step
SHARED_ALPHA = 1.5  # over the classes: with two, a unit of weight must save most of a row's error
REGRESSION_ALPHA = 0.3  # for a standardised target, whose errors are smaller than a hinge's
FEW_ROWS = 600  # up to about here even a few vectors can overfit; beyond, L1 fades quickly
LEAST_ALPHA = 0.02  # still drops idle vectors, and keeps the program well conditioned


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Fields named as the estimators' parameters mean what those do.

    Attributes:
        regression: Whether y holds numbers rather than labels.
        allow_nan: Whether X may have missing values, which an input stage then fills.
        in_memory: Whether the objective needs every row at hand, however many there are.
    """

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
    regression: bool = False
    allow_nan: bool = False
    in_memory: bool = False
    seed: int = 0
    settings: Settings = field(default_factory=Settings)

    @property
    def budget(self) -> int | None:
        """The most vectors to use, if a number was given."""
        return None if isinstance(self.n_vectors, str) else self.n_vectors

    @property
    def places_vectors(self) -> bool:
        """False for a linear model and for the papers' form, where the program picks among rows."""
        return self.kernel != "linear" and self.n_vectors is not None

    @property
    def is_adaptive(self) -> bool:
        """Whether the fit may choose its program, or the user has named one to solve exactly."""
        return self.alpha == "auto" and self.n_vectors is not None and bool(np.isfinite(self.C))

    @property
    def scheme(self) -> str | None:
        """The name of the memberships, if they are to be worked out."""
        return self.membership if isinstance(self.membership, str) else None

    def l1_weight(self, n_rows: int, n_classes: int) -> float:
        """Return alpha. With more classes, each has fewer rows to pay for its weights.

        On many rows a budget of vectors restrains a model enough, and L1 only costs accuracy.
        """
        if not isinstance(self.alpha, str):
            return float(self.alpha)
        if self.regression:
            return REGRESSION_ALPHA
        on_few_rows = SHARED_ALPHA / n_classes
        if not self.places_vectors:
            return on_few_rows
        return max(LEAST_ALPHA, on_few_rows * min(1.0, FEW_ROWS / n_rows) ** 2)

    def rng(self) -> np.random.Generator:
        """Return a generator at the start of the seed's stream."""
        return np.random.default_rng(self.seed)
