"""Python and NumPy values as strict JSON, and back, bit for bit."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from leanmargin._data.arrays import Array


def encode(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return _encode_array(value)
    if isinstance(value, np.generic):
        return encode(value.item())
    if isinstance(value, Mapping):
        return {"pairs": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise TypeError(
        f"A model file cannot hold {value!r}. Labels and settings must be text or numbers."
    )


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(decode(item) for item in value)
    if not isinstance(value, dict):
        return value
    if "float" in value:
        return float(value["float"])
    if "pairs" in value:
        return {decode(key): decode(item) for key, item in value["pairs"]}
    dtype = np.dtype(value["dtype"])
    if dtype.kind not in "biufUOM" or dtype.itemsize > 8:
        raise ValueError(f"{dtype} is not a type that arrays are stored in")
    values = [decode(item) for item in value["values"]]
    return np.array(values, dtype=dtype).reshape(value["shape"])


def _encode_array(array: Array) -> dict[str, Any]:
    kind = array.dtype.kind
    flat = (array.astype(str) if kind == "M" else array).ravel().tolist()
    return {
        "dtype": "str" if kind == "U" else array.dtype.name,
        "shape": list(array.shape),
        "values": [encode(item) for item in flat],
    }
