"""The report: one page that needs no other file, no script and no network."""

from leanmargin._evaluation.report.page import write_report

__all__ = ["write_report"]
