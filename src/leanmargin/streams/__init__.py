"""From a sensor's raw samples to windows, and to features that a microcontroller can compute."""

from leanmargin.streams._features import WindowFeatures
from leanmargin.streams._windows import windows

__all__ = ["WindowFeatures", "windows"]
