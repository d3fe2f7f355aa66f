"""A fitted model as C, as ONNX or as a formula.

Each function takes an estimator, or a Pipeline that ends in one. The steps before it may be
StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler, SimpleImputer and MCMFeatureSelector.
They, and a FixedThresholdClassifier's threshold, become part of the export, which takes raw rows.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from leanmargin._device.network import to_network
from leanmargin._estimators.pipelines import exportable
from leanmargin.export._c_header import invented_rows, to_program, write_header
from leanmargin.export._formula import write_formula

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["register_skl2onnx", "to_c", "to_formula", "to_onnx"]


def to_c(
    model: Any, name: str = "model", precision: str = "float32", *, self_test: Any = False
) -> str:
    """Return one C99 header, which allocates nothing and needs no library.

    It defines ``int model_predict(const float *x)``, the index into ``classes_``, and
    ``void model_scores(const float *x, float *scores)``, as ``decision_function``.

    Parameters
    ----------
    name : str, default="model"
        Starts every identifier, so that several models can share a program.
    precision : {"float32", "int8", "fixed"}, default="float32"
        "int8" stores vectors and weights as small integers. "fixed" also takes ``int16_t``
        inputs, scaled as the header states, and uses no floats.
    self_test : bool or rows, default=False
        Adds ``int model_self_test(void)``, which returns 0 if a few inputs give their expected
        outputs. They are copied from the rows given or, with True, made up.
    """
    network = to_network(exportable(model))
    if isinstance(self_test, bool):
        rows = invented_rows(network) if self_test else None
    else:
        rows = network.source.encoding.raw_rows(self_test)
    return write_header(to_program(network, precision), name, rows)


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
