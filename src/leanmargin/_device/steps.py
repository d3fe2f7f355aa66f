"""What a stage becomes on a chip: a C function, its tables, its twin in NumPy and its cost.

Stages are lowered from the last to the first. Each asks the one before it for a `Wire`, and that
one folds the wire's origins and gains into its own tables, so scaling between stages is free.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import singledispatch
from typing import TYPE_CHECKING, Any

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._device.chips import Cost
from leanmargin._model.deployment import Deployment
from leanmargin._model.head import Head
from leanmargin._model.predictor import Stage

if TYPE_CHECKING:
    from leanmargin._device.program import Program

LARGEST_INPUT, LARGEST_CENTER = 32767, 8192
LARGEST_FEATURE = LARGEST_INPUT + LARGEST_CENTER
"""Integer scaling gives no more than this, so it needs no code to hold a wire within it."""


@dataclass(frozen=True)
class Wire:
    """The array t[k] = (x[positions[k]] - origins[k]) * gains[k], for a stage's input x.

    Attributes:
        probes: Made-up rows of t that resemble real ones, which a saved model no longer has.
        dtype: "float32", or an integer type. Integers are rounded, and saturate at ±`limit`.
            Scaling is sure to follow them only to ±12,288: keep real rows within that.
        limit: None if the step takes any value of the type.
    """

    positions: Array
    origins: Array
    gains: Array
    probes: Array
    dtype: str = "float32"
    limit: int | None = LARGEST_FEATURE


@dataclass(frozen=True)
class Site:
    """Where a stage stands.

    Attributes:
        before: The stages that feed it, from the `Encoding` on.
        wanted: What the next step needs of its output. None if it gives the scores.
    """

    before: tuple[Stage, ...]
    wanted: Wire | None
    head: Head
    deployment: Deployment


@dataclass(frozen=True, kw_only=True)
class Part:
    """A piece of a header.

    Attributes:
        template: A file in export/templates. It sees `constants`, and what _c_header.py lists.
        tables: Kept in flash. One of no dimensions is written as a literal, and takes none.
        note: What the header's first comment and the export's summary say is stored.
    """

    template: str
    tables: dict[str, Array] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    cost: Cost
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Step(Part):
    """A function from the array `t`, which `needs` describes, to the array `out`.

    Attributes:
        run: The same arithmetic on rows of t. Integers arrive and leave as int64.
        width, dtype: Of `out`. Scores are "float32" or "int32".
        unit: What 1 in `out` is worth, if it holds the scores.
        decides: Whether the template also defines ``int {{ prefix }}_decide(const T *t)``, which
            gives the class without the scores, or for a guard the most unusual input.
    """

    needs: Wire
    run: Callable[[Array], Array]
    width: int
    dtype: str
    unit: float = 1.0
    decides: bool = False


@dataclass(frozen=True, kw_only=True)
class Front(Part, ABC):
    """What comes before the `Encoding`, and calls the predict functions itself.

    Attributes:
        feature_scale: What one count is worth in each input that it gives `model_predict_raw`.
        sketch: The template of its Arduino example.
    """

    feature_scale: tuple[float, ...]
    sketch: str

    @abstractmethod
    def self_test(self, program: "Program") -> dict[str, Array]:
        """Return the tables with which its template defines `model_self_test`."""


@singledispatch
def lower(stage: object, site: Site) -> Step:
    """Return a stage's step. Each kind of stage registers its own function."""
    raise TypeError(f"A C header cannot hold a {type(stage).__name__} stage.")


@singledispatch
def lower_front(stage: object, deployment: Deployment) -> Front:
    raise TypeError(f"A C header cannot start with a {type(stage).__name__} stage.")


def uniform(table: Array) -> Array:
    """Return a table's one value if it has no other, which then takes no flash."""
    return np.asarray(table.flat[0]) if table.size and (table == table.flat[0]).all() else table
