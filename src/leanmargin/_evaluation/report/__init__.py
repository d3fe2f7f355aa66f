"""The report: one page that needs no other file, no script and no network."""

from leanmargin._evaluation.report.events import write_event_report
from leanmargin._evaluation.report.page import write_report

__all__ = ["write_event_report", "write_report"]
