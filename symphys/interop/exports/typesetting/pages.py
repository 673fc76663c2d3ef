"""The parts of a typeset page, and how LaTeX and Markdown write each."""

from collections.abc import Sequence
from typing import NamedTuple

_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=25mm]{geometry}
\usepackage{amsmath}
\usepackage{longtable}
\allowdisplaybreaks
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\raggedright
\begin{document}
"""
# TeX holds a whole alignment in memory.
_LINES_TOGETHER = 200


class Equation(NamedTuple):
    """A left side, and the lines that follow it, the first starting with its relation."""

    left: str
    lines: Sequence[str]


class Grid(NamedTuple):
    """A table, whose cells are written as sentences are."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


Block = str | Grid | list[Equation]
"""A sentence has plain words of our own, and mathematics between dollar signs."""


def _aligned(equations: list[Equation]) -> list[str]:
    rows = [
        f"{left} &{line}" if k == 0 else f"&\\quad {{}}{line}"
        for left, lines in equations
        for k, line in enumerate(lines)
    ]
    starts = range(0, len(rows), _LINES_TOGETHER)
    return [" \\\\\n".join(rows[k : k + _LINES_TOGETHER]) for k in starts]


def _latex(block: Block) -> list[str]:
    if isinstance(block, str):
        return [block]
    if not isinstance(block, Grid):
        return [f"\\begin{{align*}}\n{rows}\n\\end{{align*}}" for rows in _aligned(block)]
    header, *rows = (" & ".join(row) + r" \\" for row in (block.header, *block.rows))
    # A long table cannot stand in a column of a paper, so only one that needs to is long.
    kind = "longtable" if len(rows) > 30 else "tabular"
    start = f"\\begin{{{kind}}}{{{'l' * len(block.header)}}}"
    return ["\n".join([start, header, r"\hline", *rows, f"\\end{{{kind}}}"])]


def _markdown(block: Block) -> list[str]:
    if isinstance(block, str):
        return [block]
    if not isinstance(block, Grid):
        return [f"$$\n\\begin{{aligned}}\n{rows}\n\\end{{aligned}}\n$$" for rows in _aligned(block)]
    rows = [block.header, ["---"] * len(block.header), *block.rows]
    return ["\n".join(f"| {' | '.join(row)} |" for row in rows)]


def render(blocks: Sequence[Block], language: str) -> str:
    """Return a page as "markdown", as "latex" to paste into a paper, or as a "latex-document"."""
    write = _markdown if language == "markdown" else _latex
    body = "\n\n".join(text for block in blocks for text in write(block)) + "\n"
    return f"{_PREAMBLE}{body}\\end{{document}}\n" if language == "latex-document" else body
