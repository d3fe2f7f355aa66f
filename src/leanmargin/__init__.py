"""The Minimal Complexity Machine: an SVM's accuracy in a handful of vectors."""

from leanmargin.estimators.classifier import MCMClassifier
from leanmargin.estimators.search import MCMClassifierCV
from leanmargin.storage import load, save

__all__ = ["MCMClassifier", "MCMClassifierCV", "load", "save"]
