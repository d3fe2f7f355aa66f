"""The Minimal Complexity Machine: an SVM's accuracy in a handful of vectors."""

from importlib import import_module
from types import ModuleType

from leanmargin._estimators.auto import AutoMCMClassifier, AutoMCMRegressor
from leanmargin._estimators.classifier import MCMClassifier
from leanmargin._estimators.forecaster import MCMForecaster
from leanmargin._estimators.least_squares import LeastSquaresMCMClassifier
from leanmargin._estimators.novelty import MCMNoveltyDetector
from leanmargin._estimators.regressor import MCMRegressor
from leanmargin._estimators.search import MCMClassifierCV
from leanmargin._estimators.selector import MCMFeatureSelector
from leanmargin._explanation import explain
from leanmargin.storage import load, save

__version__ = "0.2.0"

__all__ = [
    "AutoMCMClassifier",
    "AutoMCMRegressor",
    "LeastSquaresMCMClassifier",
    "MCMClassifier",
    "MCMClassifierCV",
    "MCMFeatureSelector",
    "MCMForecaster",
    "MCMNoveltyDetector",
    "MCMRegressor",
    "explain",
    "load",
    "save",
]


def __getattr__(name: str) -> ModuleType:
    """Load a subpackage on first use, so that importing needs no plotting package."""
    if name in ("dynamics", "export", "plots", "storage", "streams", "tables"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
