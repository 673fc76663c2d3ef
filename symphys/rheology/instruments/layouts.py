"""Cuts a file into its tables, in the way that each instrument's software lays them out."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from symphys.data.cell_values import Row, filled, is_number
from symphys.data.headers import HEAD_ROWS, Header, find_header, header_at
from symphys.data.lines import Lines, find_separator, rows_of
from symphys.data.names import fold
from symphys.data.sheets import File, load, naming
from symphys.data.tables import Grid, grid
from symphys.errors import DataError
from symphys.rheology.instruments.quantities import FLOW, meaning

Rows = Sequence[Row]

_DATA = "\t;,-0123456789"
_STEP = re.compile(r"\[step\]", re.IGNORECASE)
_INTERVAL = re.compile(r"[^:]{0,30}(?:interval|abschnitt)[^:]{0,30}:", re.IGNORECASE)
_TEST = re.compile(r"(?:test|essai|versuch|prueba|ensayo|prova|teste) ?:", re.IGNORECASE)
_NAME = re.compile(r"(?:name|nom|nombre|nome) ?:", re.IGNORECASE)
_NUMBERED = re.compile(r"(?:intervall?[eo]?|abschnitt) ?:", re.IGNORECASE)
_RESULT = re.compile(r"(?:result|résultat|ergebnis|resultado|risultato) ?:", re.IGNORECASE)


class Block(NamedTuple):
    """One table of a file.

    ``titles`` name it, the most general first. ``whole`` says that it is one test or step, so
    that none of its columns tells curves apart.
    """

    titles: tuple[str, ...]
    grid: Grid
    whole: bool = False


def blocks(path: File) -> Iterator[Block]:
    """Yield a file's tables. A sheet that names no quantity of flow need not be one."""
    content = load(path)
    if isinstance(content, str):
        yield from _of_sheet("", rows_of(content, find_separator(content)), ())
        return
    sheets = [sheet for sheet in content if not _is_trios_details(*sheet)] or content
    for name, rows in sheets:
        # An export may have been pasted away from the corner.
        margin = min(own[0] for own in map(filled, rows) if own) if not filled(rows[0][:1]) else 0
        with naming(f"sheet {name!r}"):
            moved = [row[margin:] for row in rows] if margin else rows
            yield from _of_sheet(name, moved, (name,) * (len(sheets) > 1))


def _is_trios_details(name: str, rows: Rows) -> bool:
    """That sheet lists settings, whose keys may well be those of columns."""
    return name == "Details" and all(sum(map(is_number, row)) < 2 for row in rows)


def _names_flow(rows: Rows) -> bool:
    cells = {cell for row in rows[:HEAD_ROWS] for cell in row if isinstance(cell, str)}
    meant = (meaning(cell) for cell in cells if not is_number(cell))
    return any(one and one.quantity in FLOW for one in meant)


def _label(row: Row, position: int = 0) -> str:
    cell = row[position] if position < len(row) else ""
    return f"{cell:.15g}" if isinstance(cell, float) else cell


def _repeats_names(found: Grid) -> bool:
    position = filled(found.header.names)[-1]
    cells = found.cells[position]
    return not isinstance(cells, np.ndarray) and found.header.names[position] in cells


def _of_sheet(name: str, rows: Rows, titles: tuple[str, ...]) -> Iterator[Block]:
    marked = _marked(rows)
    if any(_STEP.fullmatch(_label(rows[index])) for index in marked):
        return _trios(rows, marked)
    if _has_series(rows, marked):
        return _rheoplus(rows, marked)
    if any(_interval_header(rows, index) for index in marked):
        return _rheocompass(rows, marked)
    return _plain(name, rows, titles)


def _marked(rows: Rows) -> list[int]:
    """Return the rows that start with a ``key:`` or a ``[section]``."""
    candidates: Iterable[int] = range(len(rows))
    if isinstance(rows, Lines):
        lines = enumerate(rows.lines)
        candidates = [
            i for i, line in lines if line[:1] not in _DATA and (":" in line or "]" in line)
        ]
    return [index for index in candidates if _label(rows[index]).endswith((":", "]"))]


def _plain(name: str, rows: Rows, titles: tuple[str, ...]) -> Iterator[Block]:
    """One table, or several under one another with the same names and perhaps a title each."""
    try:
        header = find_header(rows)
        found = grid(rows, header)
        stacked = _repeats_names(found)
    except DataError:
        if _names_flow(rows):
            raise
        return
    if not stacked:
        title = _label(rows[0])
        # TRIOS repeats a step's name, which the sheet's name may cut short, above its table.
        titled = bool(name and header.row) and fold(title).startswith(fold(name))
        step = titled and any(header.units)
        yield Block((title,) if step else titles, found, step)
        return
    names = rows[header.row]
    starts = [index for index, row in enumerate(rows) if row == names]
    tops = [_title_above(rows, start) for start in starts]
    for number, (top, start, stop) in enumerate(
        zip(tops, starts, [*tops[1:], None], strict=True), 1
    ):
        units = start + header.body - 1 - header.row
        own = header_at(rows, start, units if start < units < len(rows) else None)
        # Units that stand apart from the names are given once, for all the tables.
        own = own._replace(
            units=own.units if units > start else header.units, remarks=header.remarks
        )
        title = _label(rows[top]) if top < start else f"table {number}"
        yield Block((*titles, title), grid(rows, own, stop))


def _title_above(rows: Rows, names: int) -> int:
    """Return the row of a table's title, or that of its names if it has none."""
    above = next((index for index in range(names - 1, -1, -1) if filled(rows[index])), names)
    return above if filled(rows[above]) == [0] and not is_number(rows[above][0]) else names


def _trios(rows: Rows, marked: list[int]) -> Iterator[Block]:
    """Each ``[step]`` is followed by a title, names and units, and ends at the next section."""
    sections = [index for index in marked if _label(rows[index]).startswith("[")]
    for start, stop in pairwise([*sections, len(rows)]):
        if not _STEP.fullmatch(_label(rows[start])):
            continue
        section = rows[start + 1 : stop]
        head = [(index, row) for index, row in enumerate(section[:8], start + 1) if filled(row)]
        texts = [index for index, row in head if not any(map(is_number, row))]
        wide = [index for index in texts if len(filled(rows[index])) > 1]
        if wide:
            title = _label(rows[texts[0]]) if texts[0] < wide[0] else "step"
            header = header_at(rows, wide[0], wide[0] + 1 if wide[0] + 1 in texts else None)
            yield Block((title,), grid(rows, header, stop, by_hand=False), True)
        elif len(texts) < len(head) > 2:
            raise DataError(f"The step at row {start + 1} has no row of names. Export it again.")


def _interval_header(rows: Rows, index: int) -> Header | None:
    """Return the header that a key opens, if it is followed by names."""
    row = rows[index]
    if not _INTERVAL.fullmatch(_label(row)) or len(filled(row)) < 3 or any(map(is_number, row)):
        return None
    return header_at(rows, index, _units_below(rows, index))


def _units_below(rows: Rows, names: int) -> int:
    for index in range(names + 1, min(names + 6, len(rows))):
        if any(str(cell).startswith("[") for cell in rows[index]):
            return index
    raise DataError(f"No row of bracketed units follows the names in row {names + 1}. Restore it.")


def _rheocompass(rows: Rows, marked: list[int]) -> Iterator[Block]:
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
        elif header and any(any(map(is_number, row)) for row in rows[start + 1 : stop]):
            header = header._replace(body=start + 1)
        else:
            continue
        titles = tuple(filter(None, (test, result, interval)))
        yield Block(titles, grid(rows, header, stop, by_hand=False), True)


def _value(row: Row) -> str:
    """Return what follows a key, however many empty cells lie between."""
    return next((_label(row, position) for position in filled(row)[1:]), "")


def _has_series(rows: Rows, marked: list[int]) -> bool:
    """RheoPlus numbers each interval under a key, and starts its names in the keys' column."""
    numbered = (i for i in marked if _NUMBERED.fullmatch(_label(rows[i])))
    first = next((i for i in numbered if is_number(_value(rows[i]))), None)
    return (
        first is not None
        and _bracketed(rows, first, len(rows)) is not None
        and not any(_interval_header(rows, index) for index in marked)
    )


def _bracketed(rows: Rows, start: int, stop: int) -> int | None:
    """Return the first row that holds nothing but several units in brackets."""
    for index in range(start + 1, min(stop, start + HEAD_ROWS)):
        cells = [str(cell) for cell in rows[index] if cell != ""]
        if len(cells) > 1 and all(cell.startswith("[") for cell in cells):
            return index
    return None


def _rheoplus(rows: Rows, marked: list[int]) -> Iterator[Block]:
    """Each named series has numbered intervals: some settings, then names, units and readings."""
    keys = [i for i in marked if any(key.fullmatch(_label(rows[i])) for key in (_NAME, _NUMBERED))]
    series = ""
    for start, stop in pairwise([*keys, len(rows)]):
        if _NAME.fullmatch(_label(rows[start])):
            series = _value(rows[start])
        elif (units := _bracketed(rows, start, stop)) is not None:
            # The next series' heading stands above its name.
            while stop > units + 1 and not any(map(is_number, rows[stop - 1])):
                stop -= 1
            titles = tuple(filter(None, (series, f"interval {_value(rows[start])}")))
            yield Block(
                titles, grid(rows, header_at(rows, units - 1, units), stop, by_hand=False), True
            )
