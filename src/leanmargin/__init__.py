"""The Minimal Complexity Machine: an SVM's accuracy in a handful of vectors."""

from leanmargin.estimators.classifier import MCMClassifier
from leanmargin.estimators.forecaster import MCMForecaster
from leanmargin.estimators.least_squares import LeastSquaresMCMClassifier
from leanmargin.estimators.regressor import MCMRegressor
from leanmargin.estimators.search import MCMClassifierCV
from leanmargin.estimators.selector import MCMFeatureSelector
from leanmargin.storage import load, save

__all__ = [
    "LeastSquaresMCMClassifier",
    "MCMClassifier",
    "MCMClassifierCV",
    "MCMFeatureSelector",
    "MCMForecaster",
    "MCMRegressor",
    "load",
    "save",
]
