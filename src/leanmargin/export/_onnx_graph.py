"""A model as standard ONNX operators, chosen to mean the same in every opset from 13 on."""

import json
from collections.abc import Callable
from importlib.metadata import version
from itertools import count
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from leanmargin._data.arrays import Array
from leanmargin._device.network import Network, with_intercept_order
from leanmargin._model.encoding import Reading, gathered
from leanmargin._model.head import Output

OPSET, IR_VERSION = 15, 8
EXPANSION_TOLERANCE = 1e-3  # of a score


class Graph:
    """Collects nodes. An operand is a node's name, or an array that becomes a constant."""

    def __init__(self, unique: Callable[[str], str] | None = None) -> None:
        numbers = count()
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

    def _constant(self, values: Any) -> str:
        name = self.unique("constant")
        self.constants[name] = np.asarray(values)
        return name


def write_model(network: Network) -> ModelProto:
    source, graph = network.source, Graph()
    scores = add_scores(graph, network, "X", np.float32)
    width, real = len(network.intercept), TensorProto.FLOAT
    outputs: dict[str, tuple[str, int, list[Any]]] = {}
    if source.head.output is Output.VALUE:
        outputs["prediction"] = (graph("Reshape", scores, [-1]), real, ["rows"])
    elif source.head.output is Output.LABELS:
        outputs["label"] = (add_label(graph, network, scores), TensorProto.INT64, ["rows", width])
        outputs["scores"] = (scores, real, ["rows", width])
    else:
        labels = _labels(network)
        kind = helper.np_dtype_to_tensor_dtype(labels.dtype)
        outputs["label"] = (add_label(graph, network, scores), kind, ["rows"])
        shape = [width] * (width > 1)  # as decision_function
        outputs["scores"] = (graph("Reshape", scores, [-1, *shape]), real, ["rows", *shape])
        if source.head.slopes is not None:
            chances = add_probabilities(graph, network, scores)
            outputs["probabilities"] = (chances, real, ["rows", len(labels)])
    for name, (node, _, _) in outputs.items():
        graph("Identity", node, name=name)

    inputs = source.encoding.inputs
    model = helper.make_model(
        helper.make_graph(
            [helper.make_node(op, ins, [out], out, **rest) for op, ins, out, rest in graph.nodes],
            "leanmargin",
            [helper.make_tensor_value_info("X", real, ["rows", len(inputs)])],
            [helper.make_tensor_value_info(name, *output[1:]) for name, output in outputs.items()],
            [numpy_helper.from_array(values, name) for name, values in graph.constants.items()],
        ),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="leanmargin",
        producer_version=version("leanmargin"),
    )
    described = [
        {"name": entry.name, "date": entry.is_date}
        | {"categories": {category: code for code, category in entry.codes.items()}}
        for entry in inputs
    ]
    helper.set_model_props(model, {"inputs": json.dumps(described)})
    return model


def add_scores(graph: Graph, network: Network, x: str, dtype: Any) -> str:
    """Add the nodes from raw rows of type `dtype` to float32 scores, rows x P."""
    intercept = with_intercept_order(network.intercept.astype(np.float32), network.intercept)
    # Expanding the square makes distances one matrix product, but cancels digits.
    lengths = np.square(network.vectors).sum(axis=1)
    error = 2.0**-22 * np.abs(network.weights * (1 + lengths)).max() if len(lengths) else 0
    real = np.float64 if error > EXPANSION_TOLERANCE else dtype
    t = _features(graph, network, x if real == dtype else graph.cast(x, real), real)
    units = t if network.kind == "linear" else _kernel(graph, network, t, real)
    sums = graph("MatMul", units, network.weights.T.astype(real))
    return graph("Add", sums if real == np.float32 else graph.cast(sums, np.float32), intercept)


def add_label(graph: Graph, network: Network, scores: str) -> str:
    source = network.source
    if source.head.output is Output.CLASS and len(network.intercept) > 1:
        return graph("Gather", _labels(network), graph("ArgMax", scores, axis=1, keepdims=0))
    above = graph.cast(graph("Greater", scores, np.float32(source.head.cut)), np.int64)
    if source.head.output is Output.LABELS:
        return above
    return graph("Gather", _labels(network), graph("Reshape", above, [-1]))


def add_probabilities(graph: Graph, network: Network, scores: str) -> str:
    assert network.source.head.slopes is not None
    below, above = network.source.head.slopes.astype(np.float32)
    if len(network.intercept) == 1:
        scores = graph("Mul", scores, np.array([0, 1], np.float32))
    log_odds = graph("Mul", graph("LeakyRelu", scores, alpha=float(below / above)), above)
    return graph("Softmax", log_odds, axis=1)


def _features(graph: Graph, network: Network, x: str, real: Any) -> str:
    marker = network.source.encoding.marker

    def is_missing(values: str) -> str:
        values = graph.cast(values, np.float32)
        if np.isnan(marker):
            return graph("IsNaN", values)
        return graph("Equal", values, np.float32(marker))

    parts = []
    for reading in Reading:
        if not (features := network.reading(reading)):
            continue
        values = graph("Gather", x, gathered(features, "column").astype(np.int64), axis=1)
        if reading is Reading.CATEGORY:
            part = graph.cast(graph("Equal", values, gathered(features, "code").astype(real)), real)
        elif reading is Reading.ABSENCE:
            part = graph.cast(is_missing(values), real)
        else:
            part, centers = values, gathered(features, "center").astype(real)
            if network.bounds() is not None:
                part = graph("Max", part, gathered(features, "low").astype(real))
                part = graph("Min", part, gathered(features, "high").astype(real))
            if network.takes_missing:
                part = graph("Where", is_missing(values), centers, part)
            part = graph("Sub", part, centers)
        parts.append(part)
    joined = graph("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]
    return graph("Mul", joined, gathered(network.features, "factor").astype(real))


def _kernel(graph: Graph, network: Network, t: str, real: Any) -> str:
    vectors, width = network.vectors.astype(real), len(network.features)
    if network.kind == "poly":
        base = graph("Add", graph("MatMul", t, vectors.T), network.offsets.astype(real))
        return graph("Pow", base, real(network.degree))
    if network.kind == "laplacian":
        gaps = graph("Abs", graph("Sub", graph("Reshape", t, [-1, 1, width]), vectors))
        return graph("Exp", graph("Neg", graph("ReduceSum", gaps, [2], keepdims=0)))
    lengths = np.square(network.vectors).sum(axis=1).astype(real)
    products = graph("Sub", graph("MatMul", t, 2 * vectors.T), lengths)
    return graph("Exp", graph("Sub", products, graph("ReduceSum", graph("Mul", t, t), [1])))


def _labels(network: Network) -> Array:
    assert network.source.head.classes is not None
    labels = np.array(network.source.head.classes.tolist())
    if labels.dtype.kind in "biuf":
        return labels.astype(np.int64) if labels.dtype.kind in "iu" else labels
    return np.array([str(label) for label in network.source.head.classes], dtype=object)
