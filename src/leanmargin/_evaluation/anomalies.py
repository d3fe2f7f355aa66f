"""The labels of --task anomaly. They only ever test a detector, which learns from normal rows."""

import numpy as np
import pandas as pd

from leanmargin._data.arrays import Array
from leanmargin._data.cells import each_distinct, loose_key, quoted
from leanmargin._data.notices import note

ANOMALY, NORMAL = "anomaly", "normal"
CLASSES = np.array([ANOMALY, NORMAL])

_NORMAL_WORDS = ("normal", "ok", "good", "healthy", "inlier", "0", "no", "false")
_ANOMALY_WORDS = ("anomaly", "anomalous", "outlier", "fault", "yes", "true")


def read_anomalies(column: pd.Series, normal: str | None = None) -> Array:
    """Call each row normal or an anomaly. Unless it is named, a word or the count tells which."""
    keys = each_distinct(column, loose_key, object)
    if normal is not None:
        is_normal = keys == loose_key(normal)
    elif not (is_normal := np.isin(keys, _NORMAL_WORDS)).any():
        candidates = pd.Series(keys[~np.isin(keys, _ANOMALY_WORDS)])
        if len(candidates):
            is_normal = keys == candidates.mode()[0]
            note(
                f"Taking {quoted(column[is_normal][:1])}, the commonest {column.name!r}, as "
                f"normal. To choose another, use --normal."
            )
    return np.where(is_normal, NORMAL, ANOMALY)
