"""The settings of a fit, as plain data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from leanmargin._data.arrays import Array, Matrix
from leanmargin._lp import Settings
from leanmargin._model.kernels import KernelFunction

Membership: TypeAlias = str | Callable[[Matrix, Array], Array] | None
ClassWeight: TypeAlias = str | Mapping[Any, float] | None

MAX_VECTORS = 4096  # the solver factors a matrix of this order at every step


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
    def scheme(self) -> str | None:
        """The name of the memberships, if they are to be worked out."""
        return self.membership if isinstance(self.membership, str) else None

    def rng(self) -> np.random.Generator:
        """Return a generator at the start of the seed's stream."""
        return np.random.default_rng(self.seed)
