"""The tables and arithmetic of templates/floating.c.jinja: float32, and int8 storage."""

import numpy as np

from leanmargin._data.arrays import Array
from leanmargin._device.network import Network, with_intercept_order
from leanmargin._device.program import Program, routing_tables
from leanmargin._device.rounding import Rounded
from leanmargin._model.encoding import Reading, gathered

LARGEST = 3e38


class FloatingProgram(Program):
    def inputs(self, rows: Array) -> Array:
        return rows.clip(-LARGEST, LARGEST).astype(np.float32)

    def _scores(self, x: Array) -> Array:
        scores = np.tile(self.tables["intercept"], (len(x), 1))
        with np.errstate(over="ignore", invalid="ignore"):
            t = self._features(x)
            units = t if self.network.kind == "linear" else self._kernel(t)
            for unit, weights in zip(units.T, self.tables["weight"], strict=True):
                scores += unit[:, None] * weights
        return scores

    def _features(self, x: Array) -> Array:
        is_missing = self.network.source.encoding.is_missing
        numbers = self._columns(x, Reading.NUMBER)
        matches = self._columns(x, Reading.CATEGORY) == self.tables["code"]
        absences = is_missing(self._columns(x, Reading.ABSENCE))
        t = np.hstack([numbers - self.tables["center"], matches, absences]) * self.tables["factor"]
        scaled = t[:, : numbers.shape[1]]
        if "bound" in self.tables:
            scaled.clip(*self.tables["bound"].T, out=scaled)
        if self.network.takes_missing:
            scaled[is_missing(numbers)] = 0
        return np.asarray(t)

    def _kernel(self, t: Array) -> Array:
        kind, vectors = self.network.kind, self.tables["vector"]
        u: Array = np.zeros((len(t), len(vectors)), np.float32)
        for feature, coordinates in zip(t.T[:, :, None], vectors.T, strict=True):
            if kind == "poly":
                u += feature * coordinates
            else:
                u += (np.square if kind == "rbf" else np.abs)(feature - coordinates)
        u *= self.constants["gain"]
        if kind == "poly":
            values = (u + self.tables["offset"]) ** self.network.degree
        else:
            values = (24 / (24 + u * (24 + u * (12 + u * (4 + u))))) ** 16
        return np.asarray(values * self.constants["scale"], dtype=np.float32)


def in_float32(network: Network) -> FloatingProgram:
    vectors, weights = _floats(network.vectors), _floats(network.weights)
    return _program(Rounded(network, vectors, 1.0, weights, 1.0), "float32")


def in_int8(rounded: Rounded) -> FloatingProgram:
    return _program(rounded, "int8")


def _program(rounded: Rounded, precision: str) -> FloatingProgram:
    network = rounded.network
    # Features come out in the stored integers' units, so the inner loop need not convert them.
    stretch = rounded.scale if network.kind == "linear" else 1 / rounded.step
    tables = routing_tables(network) | {
        "center": _floats(gathered(network.reading(Reading.NUMBER), "center")),
        "factor": _floats(gathered(network.features, "factor") * stretch),
        "intercept": with_intercept_order(_floats(network.intercept), network.intercept),
        "vector": rounded.vectors,
        "weight": rounded.weights.T,
    }
    if (bounds := network.bounds()) is not None:
        tables["bound"] = _floats((bounds * stretch).clip(-LARGEST, LARGEST))
    gain = rounded.step ** (1 if network.kind == "laplacian" else 2)
    if network.kind == "poly":
        tables["offset"] = _floats(network.offsets)
    else:
        gain /= 16  # the exponential is the 16th power of a short series
    constants = {"gain": gain, "scale": rounded.scale, "cut": network.source.head.cut}
    return FloatingProgram(network, precision, tables, constants)


def _floats(values: Array) -> Array:
    if np.abs(values).max(initial=0) > LARGEST:
        raise ValueError("The model holds numbers too large for float32. Rescale its columns.")
    return np.where(np.abs(values) < 1.2e-38, 0, values).astype(np.float32)
