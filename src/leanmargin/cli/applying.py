"""Moved."""

from leanmargin._evaluation.applying import apply_model as apply_model
from leanmargin._evaluation.applying import read_predictor as read_predictor
