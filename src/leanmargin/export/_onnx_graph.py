"""A graph of standard ONNX operators, chosen to mean the same in every opset from 13 on."""

from collections.abc import Callable
from functools import singledispatch
from itertools import count
from typing import Any

import numpy as np
from onnx import helper

from leanmargin._data.arrays import Array


class Graph:
    """Collects nodes. An operand is a node's name, or an array that becomes a constant.

    Attributes:
        real: The type of the numbers that pass from stage to stage.
    """

    def __init__(self, real: type, unique: Callable[[str], str] | None = None) -> None:
        self.real, numbers = real, count()
        self.unique = unique or (lambda stem: f"{stem}_{next(numbers)}")
        self.nodes: list[tuple[str, list[str], str, dict[str, Any]]] = []
        self.constants: dict[str, Array] = {}

    def __call__(self, operator: str, *operands: Any, name: str = "", **attributes: Any) -> str:
        inputs = [x if isinstance(x, str) else self._constant(x) for x in operands]
        name = name or self.unique(operator.lower())
        self.nodes.append((operator, inputs, name, attributes))
        return name

    def cast(self, operand: str, dtype: Any) -> str:
        return self("Cast", operand, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def math(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Add a node whose constants are all of the graph's real type."""
        typed = (x if isinstance(x, str) else np.asarray(x, self.real) for x in operands)
        return self(operator, *typed, **attributes)

    def clip(self, x: str, low: Any, high: Any) -> str:
        return self.math("Min", self.math("Max", x, low), high)

    def columns(self, x: str, positions: Any) -> str:
        return self("Gather", x, np.asarray(positions, np.int64), axis=1)

    def greatest(self, x: str, axis: int) -> str:
        """Keep the axis. ReduceMax would take it in another way from opset 18 on."""
        return self("GatherElements", x, self("ArgMax", x, axis=axis), axis=axis)

    def _constant(self, values: Any) -> str:
        name = self.unique("constant")
        array = np.asarray(values)
        self.constants[name] = array.astype(np.int64) if isinstance(values, list) else array
        return name


@singledispatch
def add_stage(stage: object, graph: Graph, x: str) -> str:
    """Add a stage's nodes, and return the name of its output. Each kind registers its own."""
    raise TypeError(f"ONNX cannot hold a {type(stage).__name__} stage. Export it as C.")
