"""Moved."""

from leanmargin._evaluation.targets import class_indices as class_indices
