"""The estimators' parameters: their declarations, their checks, and the config that they make."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import check_random_state

from leanmargin._device.chips import CHIPS, chip_named, is_chip
from leanmargin._device.program import PRECISIONS
from leanmargin._estimators.diagnostics import progress_printer
from leanmargin._fit.config import MAX_VECTORS, Budget, Config, Membership, Objective
from leanmargin._fit.membership import SCHEMES
from leanmargin._fit.online import MAX_MEMORY
from leanmargin._lp import METHODS, Settings

Class = TypeVar("Class", bound=type)
Rule = tuple[Callable[[Any], bool], str]
"""A test of a parameter, and what it asks for in words."""

KERNELS = ("linear", "rbf", "poly", "laplacian", "precomputed")
MULTI_CLASS = ("auto", "ovr", "joint")
MAX_NEW_CLASSES = 100
MAX_LAGS = 2000  # each is a column of the program


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(field,))
def parameters(cls: Class) -> Class:
    """Make the annotated fields, inherited ones too, the estimator's keyword parameters."""
    dataclass(eq=False, repr=False, kw_only=True)(cls)
    return cls


@parameters
class CostParameters:
    C: float = 1.0
    alpha: float | str = "auto"
    membership: Membership = None


@parameters
class SolverParameters:
    solver: str = "auto"
    verbose: bool = False
    tol: float | None = None
    max_iter: int | None = None
    h_weight: float = 1.0
    row_details: bool = False


@parameters
class DeviceParameters:
    max_bytes: int | None = None
    max_ram: int | None = None
    chip: str = "cortex-m4f"
    precision: str | None = None
    input_scale: float | Sequence[float] | None = None
    reserved_bytes: int = 0


def _named(value: object, names: Collection[str]) -> bool:
    return isinstance(value, str) and value in names


def _number(value: Any, least: float = -np.inf) -> bool:
    return isinstance(value, Real) and bool(np.isfinite(float(value)) and float(value) >= least)


def _positive(value: Any) -> bool:
    return _number(value) and bool(value > 0)


def _flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_) or _named(value, ["auto"])


def _count(value: Any, most: float = np.inf) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and 1 <= int(value) <= most


def _choices(names: Collection[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


_RULES: dict[str, Rule] = {
    "kernel": (lambda v: _named(v, KERNELS) or callable(v), f"{_choices(KERNELS)} or a callable"),
    "C": (
        lambda v: _positive(v) or (isinstance(v, float) and v == np.inf),
        'a positive number, or float("inf") for the hard margin',
    ),
    "alpha": (lambda v: _named(v, ["auto"]) or _number(v, 0), '"auto" or a number from 0 up'),
    "epsilon": (lambda v: _named(v, ["auto"]) or _positive(v), '"auto" or a positive number'),
    "max_features": (lambda v: v is None or _count(v), "None or a whole number from 1 up"),
    "lags": (
        lambda v: _named(v, ["auto"]) or _count(v, MAX_LAGS),
        f'"auto" or a whole number from 1 to {MAX_LAGS}',
    ),
    "horizon": (_count, "a whole number from 1 up"),
    "half_life": (
        lambda v: v is None or _named(v, ["auto"]) or _positive(v),
        '"auto", None or a positive number of steps',
    ),
    "gamma": (
        lambda v: _named(v, ["learn", "scale"]) or _positive(v),
        '"learn", "scale" or a positive number',
    ),
    "n_vectors": (
        lambda v: v is None or _named(v, ["auto"]) or _count(v, MAX_VECTORS),
        f'"auto", None or a whole number from 1 to {MAX_VECTORS}',
    ),
    "membership": (
        lambda v: v is None or _named(v, SCHEMES) or callable(v) or np.ndim(v) == 1,
        f"None, {_choices(SCHEMES)}, a callable, or an array with a value for each row",
    ),
    "multi_class": (lambda v: _named(v, MULTI_CLASS), f"one of {_choices(MULTI_CLASS)}"),
    "solver": (lambda v: _named(v, METHODS), f"one of {_choices(METHODS)}"),
    "class_weight": (
        lambda v: v is None or _named(v, ["balanced"]) or isinstance(v, dict),
        'None, "balanced" or a dict from label to weight',
    ),
    "degree": (_count, "a whole number from 1 up"),
    "coef0": (_number, "a finite number"),
    "tol": (lambda v: v is None or _positive(v), "None or a positive number"),
    "h_weight": (_positive, "a positive number; use a small one to all but remove h"),
    "row_details": (lambda v: isinstance(v, bool | np.bool_), "True or False"),
    "max_iter": (lambda v: v is None or _count(v), "None or a whole number from 1 up"),
    "owned": (_flag, '"auto", True or False'),
    "curves": (_flag, '"auto", True or False'),
    "projection": (
        lambda v: _flag(v) or (isinstance(v, Integral) and _number(v, 0)),
        '"auto", True, False or a dimension',
    ),
    "noise": (
        lambda v: _named(v, ["auto"]) or (_number(v, 0) and v <= 100),
        '"auto" or from 0 to 100',
    ),
    "max_time": (lambda v: v is None or (isinstance(v, Real) and float(v) > 0), "None or seconds"),
    "unknown": (
        lambda v: v is None or (_positive(v) and v <= 0.5),
        "None or a share above 0 and up to 0.5",
    ),
    "false_alarms": (lambda v: _positive(v) and v < 1, "a share above 0 and below 1"),
    "max_bytes": (lambda v: v is None or _count(v), "None or bytes"),
    "max_ram": (lambda v: v is None or _count(v), "None or bytes"),
    "adaptable": (
        lambda v: v is None or (_count(v, MAX_NEW_CLASSES) or (isinstance(v, Integral) and v == 0)),
        f"None or the number of new classes, from 0 to {MAX_NEW_CLASSES}",
    ),
    "reserved_bytes": (lambda v: isinstance(v, Integral) and _number(v, 0), "bytes"),
    "chip": (is_chip, f"one of {', '.join(CHIPS)}"),
    "clock": (lambda v: v is None or _positive(v), "None or a frequency in Hz"),
    "precision": (lambda v: v is None or _named(v, PRECISIONS), f"None, {_choices(PRECISIONS)}"),
    "input_scale": (
        lambda v: v is None or (np.size(v) > 0 and all(map(_positive, np.ravel(v).tolist()))),
        "a number above 0, or one for each column",
    ),
}

EVENT_RULES: dict[str, Rule] = {
    "false_events": (lambda v: v is None or _positive(v), "None or a number above 0, for an hour"),
    "window": (lambda v: v is None or (_count(v) and v > 1), "None or a number of samples from 2"),
    "hop": (lambda v: v is None or _count(v), "None or a number of samples"),
    "rate": (lambda v: v is None or _positive(v), "None or a number of samples a second"),
}

_ONLINE_RULES: dict[str, Rule] = {
    "memory": (lambda v: _count(v, MAX_MEMORY) and v > 1, f"from 2 to {MAX_MEMORY} rows"),
    "half_life": (_RULES["half_life"][0], '"auto", None or a positive number of rows'),
    "C": (_positive, "a finite positive number"),
    "alpha": (_positive, "a positive number"),
    "gamma": (lambda v: _named(v, ["scale"]) or _positive(v), '"scale" or a positive number'),
    "membership": (lambda v: v is None or _named(v, SCHEMES), f"None, {_choices(SCHEMES)}"),
    "solver": (lambda v: _named(v, ["auto", "dynamics"]), '"auto" or "dynamics"'),
    "tol": (lambda v: _positive(v) and v < 1, "a share above 0 and below 1"),
}


def check_online_parameters(parameters: dict[str, Any]) -> None:
    check_parameters(parameters, _ONLINE_RULES)


def check_parameters(parameters: dict[str, Any], rules: dict[str, Rule] = _RULES) -> None:
    for name, (is_valid, wanted) in rules.items():
        if name in parameters and not is_valid(parameters[name]):
            raise ValueError(f"{name} must be {wanted}; got {parameters[name]!r}.")


def config_of(estimator: BaseEstimator, **overrides: Any) -> Config:
    """Check the estimator's parameters, and return those that a config has a place for."""
    given = estimator.get_params(deep=False)
    # An automatic regressor can be linear, and must take its own `n_vectors_` back.
    may_be_linear = is_regressor(estimator) and "projection" in given
    is_linear = may_be_linear and np.array_equal(given["n_vectors"], 0)
    check_parameters(given | {"n_vectors": "auto"} if is_linear else given)
    named = {field.name: given[field.name] for field in fields(Config) if field.name in given}
    for name in named.keys() & {"owned", "projection", "curves", "noise"}:
        named[name] = None if named[name] == "auto" else np.array(named[name]).item()
    if named.get("projection") == 0:
        named["projection"] = False

    device = {name: given[name] for name in given.keys() & {"max_bytes", "max_ram", "clock"}}
    device["adaptable"] = given.get("adaptable")
    device["chip"] = chip_named(given.get("chip", Budget.chip)).name
    scale = given.get("input_scale")
    input_scale = None if scale is None else tuple(np.ravel(scale).astype(float).tolist())
    spent = given.get("reserved_bytes", 0), 0
    progress = progress_printer(given.get("verbose", False))
    solver = given.get("solver", "auto"), given.get("tol"), given.get("max_iter")
    derived = {
        "objective": Objective.REGRESSION if is_regressor(estimator) else Objective.CLASSIFICATION,
        "outlier_rate": given.get("unknown", given.get("false_alarms")),
        "budget": Budget(
            **device, precision=given.get("precision"), input_scale=input_scale, spent=spent
        ),
        "in_memory": bool(given.get("row_details")) or given.get("adaptable") is not None,
        "seed": int(check_random_state(given.get("random_state", 0)).randint(2**31 - 1)),
        "settings": Settings(*solver, progress, given.get("h_weight", 1.0)),
    }
    return Config(**named | derived | overrides)
