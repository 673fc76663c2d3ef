"""How results show themselves: as text, as HTML, as figures and as progress."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from html import escape
from io import BytesIO
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Item = TypeVar("Item")

_LONG_NAME = 24


def cell(value: object) -> str:
    """Format one value for reading."""
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def describe_point(point: Mapping[str, object]) -> str:
    """Format named values as ``a=1, b=2``."""
    return ", ".join(f"{name}={cell(value)}" for name, value in point.items())


@dataclass(frozen=True)
class Table:
    """A header and rows, shown as aligned text or as HTML."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def __str__(self) -> str:
        lines = [[cell(value) for value in row] for row in (self.header, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    def _repr_html_(self) -> str:
        def line(tag: str, row: Sequence[object]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell(v))}</{tag}>" for v in row) + "</tr>"

        body = "".join(line("td", row) for row in self.rows)
        return f"<table><thead>{line('th', self.header)}</thead><tbody>{body}</tbody></table>"


class Displayed:
    """Gives a result its text and HTML forms from one list of sentences and tables.

    A dataclass that inherits this needs ``repr=False``.
    """

    def blocks(self) -> list[str | Table]:
        """Return the sentences and tables that describe this result."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n".join(map(str, self.blocks()))

    def _repr_html_(self) -> str:
        return html_of(self.blocks())


def html_of(blocks: Iterable[str | Table]) -> str:
    """Return sentences and tables as HTML."""
    return "".join(
        block._repr_html_() if isinstance(block, Table) else f"<p>{escape(block)}</p>"
        for block in blocks
    )


def bare(name: str) -> str:
    """Return a column's name without what it has in brackets."""
    return " ".join(re.sub(r"\([^()]*\)|\[[^][]*\]", " ", name).split())


def abbreviated(blocks: Iterable[str | Table], names: Sequence[str]) -> list[str | Table]:
    """Leave out the brackets of long names, wherever the rest still tells them apart."""
    stems = [bare(name) for name in names]
    short = {
        written: stem
        for name, stem in zip(names, stems, strict=True)
        if len(name) > _LONG_NAME and stem and stems.count(stem) == 1
        for written in (name, f"`{name}`")
    }
    if not short:
        return list(blocks)
    pattern = re.compile("|".join(map(re.escape, sorted([*short, *names], key=len, reverse=True))))

    def cut(value: object) -> str:
        return pattern.sub(lambda found: short.get(found[0], found[0]), cell(value))

    return [
        Table(list(map(cut, block.header)), [list(map(cut, row)) for row in block.rows])
        if isinstance(block, Table)
        else cut(block)
        for block in blocks
    ]


def label(text: str) -> str:
    """Keep a user's name as text in a figure, where a dollar sign would start mathematics."""
    return text.replace("$", r"\$")


def png(figure: Figure) -> bytes:
    """Render a figure."""
    buffer = BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


@cache
def _figure_class() -> type[Figure]:
    from matplotlib.figure import Figure

    # Jupyter shows a bare Figure only once pyplot has been set up.
    return type("Figure", (Figure,), {"_repr_png_": png})


def new_figure(rows: int = 1, columns: int = 1) -> tuple[Figure, list[Any]]:
    """Return a figure that pyplot does not know of, and its axes as a flat list."""
    figure = _figure_class()(figsize=(4.8 * columns, 3.8 * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """Show a bar on a terminal once a loop has run for a second."""
    from tqdm import tqdm

    return tqdm(items, description, total, leave=False, delay=1, disable=None)
