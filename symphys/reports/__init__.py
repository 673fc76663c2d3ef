"""One self-contained HTML file for a fit or an audit."""

from symphys.reports.page import report

__all__ = ["report"]
