"""The model file: versioned JSON that holds data and no code."""

from leanmargin.storage._document import load, save

__all__ = ["load", "save"]
