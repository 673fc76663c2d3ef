"""Cuts a file into its tables, in the way that each instrument's software lays them out."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from os import PathLike
from typing import NamedTuple

from symphys.errors import DataError
from symphys.model.cells import Row, filled, is_number
from symphys.model.headers import HEAD_ROWS, Header, find_header, header_at
from symphys.model.sheets import Sheet, find_separator, load, naming, split
from symphys.model.tables import Grid, grid, text_grid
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
        separator = find_separator(content)
        head = content[:_HEAD_CHARACTERS]
        if "[" in content and (_STEP.search(content) or _mentions_intervals(head)):
            yield from _of_sheet(Sheet("", split(content, separator)), False)
            return
        try:
            yield Block((), text_grid(content, separator))
        except DataError:
            if _names_flow([line.split(separator) for line in head.split("\n")]):
                raise
        return
    sheets = [sheet for sheet in content if sheet.name != "Details"] or content
    for sheet in sheets:
        with naming(f"sheet {sheet.name!r}"):
            yield from _of_sheet(sheet, len(sheets) > 1)


def _mentions_intervals(head: str) -> bool:
    return any(_INTERVAL.match(line) for line in head.split("\n", HEAD_ROWS)[:HEAD_ROWS])


def _names_flow(rows: Sequence[Sequence[object]]) -> bool:
    cells = {cell.strip(' "') for row in rows[:HEAD_ROWS] for cell in row if isinstance(cell, str)}
    meant = (meaning(cell) for cell in cells if not is_number(cell))
    return any(one and one.quantity in FLOW for one in meant)


def _label(row: Row, position: int = 0) -> str:
    cell = row[position] if position < len(row) else ""
    return f"{cell:.15g}" if isinstance(cell, float) else cell


def _of_sheet(sheet: Sheet, named: bool) -> Iterator[Block]:
    rows, titles = sheet.rows, (sheet.name,) * named
    marked = [index for index, row in enumerate(rows) if row and str(row[0]).endswith((":", "]"))]
    if any(_STEP.fullmatch(_label(rows[index])) for index in marked):
        found = _trios(rows, marked)
    elif any(_interval_header(rows, index) for index in marked):
        found = _rheocompass(rows, marked)
    else:
        found = _single(sheet, titles)
    return found


def _single(sheet: Sheet, titles: tuple[str, ...]) -> Iterator[Block]:
    try:
        header = find_header(sheet.rows)
        title = _label(sheet.rows[0])
        # TRIOS repeats a step's name, which the sheet's name may cut short, above its table.
        step = header.row > 0 and any(header.units) and fold(title).startswith(fold(sheet.name))
        yield Block((title,) if step else titles, grid(sheet.rows, header), step)
    except DataError:
        if _names_flow(sheet.rows):
            raise


def _trios(rows: list[Row], marked: list[int]) -> Iterator[Block]:
    """Each ``[step]`` is followed by a title, names and units, and ends at the next section."""
    sections = [index for index in marked if _label(rows[index]).startswith("[")]
    for start, stop in pairwise([*sections, len(rows)]):
        own = [index for index in range(start + 1, stop) if filled(rows[index][:8])]
        if not (own and _STEP.fullmatch(_label(rows[start]))):
            continue
        titled = len(filled(rows[own[0]])) == 1
        title = _label(rows[own[0]]) if titled else f"step at row {start + 1}"
        if len(own) > titled:
            with naming(repr(title)):
                header = find_header(rows[start:stop])
                header = header._replace(row=start + header.row, body=start + header.body)
                yield Block((title,), grid(rows, header, stop), True)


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
