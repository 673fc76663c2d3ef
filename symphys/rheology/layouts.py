"""Cuts a file into its tables, in the way that each instrument's software lays them out."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice, pairwise
from os import PathLike
from typing import NamedTuple

import numpy as np

from symphys.errors import DataError
from symphys.model.cells import Row, filled, is_number
from symphys.model.headers import HEAD_ROWS, Header, find_header, header_at
from symphys.model.sheets import find_separator, load, naming, split
from symphys.model.tables import Grid, grid, text_grid
from symphys.model.workbooks import Sheet
from symphys.rheology.quantities import FLOW, fold, meaning

_HEAD_CHARACTERS = 1 << 16
_STEP = re.compile(r"\[step\]", re.IGNORECASE)
_INTERVAL = re.compile(r"[^:]{0,30}(?:interval|abschnitt)[^:]{0,30}:", re.IGNORECASE)
_TEST = re.compile(r"(?:test|essai|versuch|prueba|ensayo|prova|teste) ?:", re.IGNORECASE)
_RESULT = re.compile(r"(?:result|résultat|ergebnis|resultado|risultato) ?:", re.IGNORECASE)


class Block(NamedTuple):
    """One table of a file.

    ``titles`` name it, the most general first. ``whole`` says that it is one test or step, so
    that none of its columns tells curves apart.
    """

    titles: tuple[str, ...]
    grid: Grid
    whole: bool = False


def blocks(path: str | PathLike[str]) -> Iterator[Block]:
    """Yield a file's tables. A sheet that names no quantity of flow need not be one."""
    content = load(path)
    if isinstance(content, str):
        yield from _of_text(content)
        return
    sheets = [sheet for sheet in content if sheet.name != "Details"] or content
    for sheet in sheets:
        with naming(f"sheet {sheet.name!r}"):
            yield from _of_sheet(sheet, len(sheets) > 1)


def _of_text(text: str) -> Iterator[Block]:
    separator, head = find_separator(text), text[:_HEAD_CHARACTERS]
    if not ("[" in text and (_STEP.search(text) or _mentions_intervals(head))):
        try:
            found = text_grid(text, separator)
            stacked = _repeats_names(found)
        except DataError:
            if _names_flow([line.split(separator) for line in head.split("\n")]):
                raise
            return
        if not stacked:
            yield Block((), found)
            return
    yield from _of_sheet(Sheet("", split(text, separator)), False)


def _mentions_intervals(head: str) -> bool:
    return any(_INTERVAL.match(line) for line in head.split("\n", HEAD_ROWS)[:HEAD_ROWS])


def _names_flow(rows: Sequence[Sequence[object]]) -> bool:
    cells = {cell.strip(' "') for row in rows[:HEAD_ROWS] for cell in row if isinstance(cell, str)}
    meant = (meaning(cell) for cell in cells if not is_number(cell))
    return any(one and one.quantity in FLOW for one in meant)


def _label(row: Row, position: int = 0) -> str:
    cell = row[position] if position < len(row) else ""
    return f"{cell:.15g}" if isinstance(cell, float) else cell


def _repeats_names(found: Grid) -> bool:
    position = filled(found.header.names)[-1]
    cells = found.cells[position]
    return not isinstance(cells, np.ndarray) and found.header.names[position] in cells


def _of_sheet(sheet: Sheet, named: bool) -> Iterator[Block]:
    rows = sheet.rows
    # An export may have been pasted away from the corner.
    if margin := min((j for row in rows[:20] for j in filled(row)[:1]), default=0):
        rows = rows if any(filled(row[:margin]) for row in rows) else [r[margin:] for r in rows]
    marked = [index for index, row in enumerate(rows) if row and str(row[0]).endswith((":", "]"))]
    if any(_STEP.fullmatch(_label(rows[index])) for index in marked):
        return _trios(rows, marked)
    if any(_interval_header(rows, index) for index in marked):
        return _rheocompass(rows, marked)
    return _plain(sheet, (sheet.name,) * named)


def _plain(sheet: Sheet, titles: tuple[str, ...]) -> Iterator[Block]:
    """One table, or several under one another with the same names and perhaps a title each."""
    rows = sheet.rows
    try:
        header = find_header(rows)
    except DataError:
        if _names_flow(rows):
            raise
        return
    starts = [index for index, row in enumerate(rows) if row == rows[header.row]]
    if len(starts) == 1:
        title = _label(rows[0])
        # TRIOS repeats a step's name, which the sheet's name may cut short, above its table.
        step = header.row > 0 and any(header.units) and fold(title).startswith(fold(sheet.name))
        yield Block((title,) if step else titles, grid(rows, header), step)
        return
    tops = [_title_above(rows, start) for start in starts]
    for number, (top, start, stop) in enumerate(
        zip(tops, starts, [*tops[1:], None], strict=True), 1
    ):
        units = start + header.body - 1 - header.row
        own = header_at(rows, start, units if start < units < len(rows) else None)
        title = _label(rows[top]) if top < start else f"table {number}"
        yield Block((*titles, title), grid(rows, own, stop))


def _title_above(rows: list[Row], names: int) -> int:
    """Return the row of a table's title, or that of its names if it has none."""
    above = next((index for index in range(names - 1, -1, -1) if filled(rows[index])), names)
    return above if filled(rows[above]) == [0] and not is_number(rows[above][0]) else names


def _trios(rows: list[Row], marked: list[int]) -> Iterator[Block]:
    """Each ``[step]`` is followed by a title, names and units, and ends at the next section."""
    sections = [index for index in marked if _label(rows[index]).startswith("[")]
    for start, stop in pairwise([*sections, len(rows)]):
        own = list(islice((i for i in range(start + 1, stop) if filled(rows[i])), 2))
        if len(own) == 2 and _STEP.fullmatch(_label(rows[start])):
            with naming(f"the step at row {start + 1}"):
                header = find_header(rows[start:stop])
                header = header._replace(row=start + header.row, body=start + header.body)
                title = _label(rows[own[0]]) if own[0] < header.row else ""
                yield Block((title or "step",), grid(rows, header, stop), True)


def _interval_header(rows: list[Row], index: int) -> Header | None:
    """Return the header that a key opens, if it is followed by names."""
    row = rows[index]
    if not _INTERVAL.fullmatch(_label(row)) or len(filled(row)) < 3 or any(map(is_number, row)):
        return None
    return header_at(rows, index, _units_below(rows, index))


def _units_below(rows: list[Row], names: int) -> int:
    for index in range(names + 1, min(names + 6, len(rows))):
        if any(str(cell).startswith("[") for cell in rows[index]):
            return index
    raise DataError(f"No row of bracketed units follows the names in row {names + 1}. Restore it.")


def _rheocompass(rows: list[Row], marked: list[int]) -> Iterator[Block]:
    """Keys in the first column name each test, result and interval, and open its table."""
    keys = [index for index in marked if _label(rows[index]).endswith(":")]
    test = result = interval = ""
    header = None
    for start, stop in pairwise([*keys, len(rows)]):
        key, value = map(partial(_label, rows[start]), (0, 1))
        if _TEST.fullmatch(key):
            test, result = value, ""
        elif _RESULT.fullmatch(key):
            result = value
        elif _INTERVAL.fullmatch(key) and is_number(value):
            interval = f"interval {value}"
        if opened := _interval_header(rows, start):
            header = opened
        elif header and any(is_number(cell) for row in rows[start + 1 : stop] for cell in row):
            header = header._replace(body=start + 1)
        else:
            continue
        titles = tuple(filter(None, (test, result, interval)))
        yield Block(titles, grid(rows, header, stop), True)
