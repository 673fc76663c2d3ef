"""Writes models as LaTeX and Markdown."""
