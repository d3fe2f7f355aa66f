"""Reading the table that a user has, whatever saved it."""

from leanmargin.cli.reading.hints import Hints
from leanmargin.cli.reading.table import Table, open_table

__all__ = ["Hints", "Table", "open_table"]
