"""From a data frame of numbers, dates and text to the matrix that a classifier takes."""

from leanmargin.tables._encoder import TableEncoder

__all__ = ["TableEncoder"]
