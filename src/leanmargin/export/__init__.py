"""A fitted model as C, as a file for the C runtime, as ONNX or as a formula.

Each function takes an estimator, or a Pipeline that ends in one. The steps before it and a
threshold around it become part of the export, which takes raw rows.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from leanmargin._device.footprint import warn_of_overruns
from leanmargin._device.input_warnings import warn_if_counts_are_coarse
from leanmargin._device.lowering import to_program
from leanmargin._device.program import Program
from leanmargin._estimators.pipelines import exportable
from leanmargin.export._c_header import write_header
from leanmargin.export._formula import write_formula
from leanmargin.export._kernels import runtime_header
from leanmargin.export._libraries import write_library
from leanmargin.export._loadable import loadable_program, write_loadable

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = [
    "register_skl2onnx",
    "runtime_header",
    "to_arduino",
    "to_bytes",
    "to_c",
    "to_cmake",
    "to_formula",
    "to_onnx",
]


def to_c(
    model: BaseEstimator,
    name: str = "model",
    precision: str | None = None,
    *,
    self_test: bool | ArrayLike = False,
    chip: str | None = None,
    input_scale: float | Sequence[float] | None = None,
) -> str:
    """Return one C99 header, which allocates nothing and needs no library.

    It defines ``int model_predict(const float *x)``, the index into ``classes_``, and
    ``void model_scores(const float *x, float *scores)``, as ``decision_function``.

    Parameters
    ----------
    name : str, default="model"
        Starts every identifier, so that several models can share a program.
    precision : {"float32", "int8", "fixed"}, optional
        "int8" stores vectors and weights as small integers. "fixed" also uses no floats: it takes
        ``int16_t`` inputs, scaled as the header states, or a sensor's counts through
        ``model_predict_raw``. The default is what the model's budget planned for, or "float32".
    self_test : bool or rows, default=False
        Adds ``int model_self_test(void)``, which returns 0 if a few inputs give their expected
        outputs. They are copied from the rows given or, with True, made up.
    chip : str, optional
        Whose flash and stack the header states, such as "cortex-m0", "rp2040" or "uno"; by default
        the model's own. The C is the same.
    input_scale : float or one for each column, optional
        What one raw count is worth in the table's units; by default the model's own. That is 1
        for whole numbers, and otherwise a power of two that keeps the answers.
    """
    program = _program(model, precision, chip, input_scale)
    if not isinstance(self_test, bool):
        self_test = program.predictor.encoding.raw_rows(self_test)
    return write_header(program, name, self_test)


def to_arduino(
    model: BaseEstimator,
    folder: str | os.PathLike[str],
    name: str = "model",
    precision: str | None = None,
    *,
    chip: str | None = None,
    input_scale: float | Sequence[float] | None = None,
) -> None:
    """Write a library for the Arduino IDE and PlatformIO, with an example and a self-test.

    Parameters
    ----------
    folder : path
        Gives the library its name. It must be new, empty, or an earlier export. There the
        model's header is replaced, and any other file that you have edited is kept.
    name, precision, chip, input_scale
        As for `to_c`.
    """
    write_library(_program(model, precision, chip, input_scale), name, Path(folder))


def to_cmake(
    model: BaseEstimator,
    folder: str | os.PathLike[str],
    name: str = "model",
    precision: str | None = None,
    *,
    chip: str | None = None,
    input_scale: float | Sequence[float] | None = None,
) -> None:
    """Write a CMake library that is also an ESP-IDF component and a Zephyr module.

    The parameters are those of `to_arduino`.
    """
    write_library(_program(model, precision, chip, input_scale), name, Path(folder), "cmake")


def to_bytes(model: BaseEstimator, *, input_scale: float | Sequence[float] | None = None) -> bytes:
    """Return the model as data, which ``lm_load`` in `runtime_header` takes without a rebuild.

    It computes in integers, as ``precision="fixed"`` does. `input_scale` is as for `to_c`.
    """
    program = loadable_program(exportable(model), None, _scales(input_scale))
    warn_if_counts_are_coarse(program)
    return write_loadable(program)


def _scales(input_scale: float | Sequence[float] | None) -> tuple[float, ...] | None:
    return None if input_scale is None else tuple(map(float, np.ravel(input_scale)))


def _program(
    model: BaseEstimator,
    precision: str | None,
    chip: str | None,
    input_scale: float | Sequence[float] | None,
) -> Program:
    program = to_program(exportable(model), precision, chip, _scales(input_scale))
    warn_of_overruns(program)
    warn_if_counts_are_coarse(program)
    return program


def to_onnx(model: Any) -> "ModelProto":
    """Return a graph of standard operators, from float32 rows "X" to the label first.

    A classifier's other outputs are "scores" and "probabilities".
    """
    with _onnx_extra():
        from leanmargin.export._onnx_model import write_model
    return write_model(exportable(model))


def to_formula(model: Any, *, digits: int = 6) -> str:
    """Return the model as a formula in the columns' own units, with `digits` significant digits.

    The text is valid Python, given each column as a variable and ``exp`` and ``isnan`` from `math`.
    """
    return write_formula(exportable(model), digits)


def register_skl2onnx() -> None:
    """Let skl2onnx convert leanmargin's estimators, in any pipeline that it supports."""
    with _onnx_extra():
        from leanmargin.export._onnx_converter import register
    register()


@contextmanager
def _onnx_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"ONNX needs the package {error.name}. Install leanmargin's onnx extra."
        ) from error
