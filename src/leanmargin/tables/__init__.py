"""From a file to a data frame, and from that to the matrix that a classifier takes."""

from leanmargin.tables._encoder import TableEncoder
from leanmargin.tables._frames import read_table

__all__ = ["TableEncoder", "read_table"]
