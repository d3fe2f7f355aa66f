"""The Minimal Complexity Machine: an SVM's accuracy in a handful of vectors."""

from leanmargin.estimators.classifier import MCMClassifier

__all__ = ["MCMClassifier"]
