"""Rows in memory, mapped or on workers, the cells that they hold, and files."""
