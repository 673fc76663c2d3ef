"""One self-contained HTML file for a fit, an audit or a decision."""

from symphys.reports.page import report

__all__ = ["report"]
