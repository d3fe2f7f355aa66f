"""From a sensor's raw samples to windows, and to models that a microcontroller can run."""

from typing import TYPE_CHECKING

from leanmargin._data.lazy import lazy_names

if TYPE_CHECKING:
    from leanmargin._estimators.events import EventClassifier
    from leanmargin._estimators.streams import (
        StreamClassifier,
        StreamNoveltyDetector,
        StreamRegressor,
    )
    from leanmargin._estimators.window_features import WindowFeatures
    from leanmargin.streams._windows import windows
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            "EventClassifier": "_estimators.events",
            "StreamClassifier": "_estimators.streams",
            "StreamNoveltyDetector": "_estimators.streams",
            "StreamRegressor": "_estimators.streams",
            "WindowFeatures": "_estimators.window_features",
            "windows": "streams._windows",
        },
    )

__all__ = [
    "EventClassifier",
    "StreamClassifier",
    "StreamNoveltyDetector",
    "StreamRegressor",
    "WindowFeatures",
    "windows",
]
