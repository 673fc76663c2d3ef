"""What a cell holds: a number with either decimal mark, a unit, or text."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symphys.errors import DataError

Cell = float | str
Row = list[Cell]

_MARKS = ".,"
_WORDS = {"true": 1.0, "false": 0.0, "nan": np.nan, "inf": np.inf, "-inf": -np.inf, "": np.nan}
_SYMBOL = (
    r"(?:[nµμumcdkMG]?(?:m|g|s|Pa|Pas|P|N|Nm|J|W|V|A|Hz|[lL]|mol|M|bar|St)|°[CF]?|deg ?[CF]?|K"
    r"|%|wt%|vol%|rad|min|h|days?|psi|rpm|ppm|1)(?:\^?[-⁻]?[1-3¹²³])?"
)
_UNIT = re.compile(rf"\[.*\]|\(.*\)|-|{_SYMBOL}(?:[ ./·*]{_SYMBOL})*")


@cache
def _plain(mark: str) -> re.Pattern[str]:
    return re.compile(rf"[-+−]?(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+−]?\d+)?")


@cache
def _grouped(mark: str) -> re.Pattern[str]:
    """Numbers with separated thousands, when the decimal mark is ``mark``."""
    separators = _MARKS.replace(mark, "") + "'’ \u00a0\u202f"
    return re.compile(rf"[-+−]?[1-9]\d{{0,2}}(?:[{separators}]\d{{3}})+(?:[{mark}]\d*)?")


def _fits(text: str, mark: str) -> bool:
    return bool(_plain(mark).fullmatch(text) or _grouped(mark).fullmatch(text))


def is_number(cell: Cell) -> bool:
    """Tell whether a cell is a number under either decimal mark."""
    return isinstance(cell, float) or _fits(cell, ".") or _fits(cell, ",")


def is_unit(cell: Cell) -> bool:
    """Tell whether a cell is bracketed or made of common unit symbols."""
    return isinstance(cell, str) and bool(_UNIT.fullmatch(cell))


def parse_columns(columns: Mapping[str, Sequence[Any]], mark: str = "") -> dict[str, NDArray[Any]]:
    """Turn the columns of one table into floats, where their cells are numbers.

    An empty cell is NaN. A column that holds other text becomes an object array, so that the
    caller can name the cell. ``mark`` is the decimal mark, where the caller has evidence of it.
    """
    marks = {name: decimal_mark(cells) for name, cells in columns.items()}
    shown = {mark, *marks.values()} - {""}
    common = shown.pop() if len(shown) == 1 else ""
    return {name: _parse(name, cells, marks[name] or common) for name, cells in columns.items()}


def decimal_mark(cells: Sequence[Any]) -> str:
    """Return the mark of the first cell that can be read in one way only, if there is one."""
    for cell in cells:
        if isinstance(cell, str) and ("." in cell or "," in cell):
            fitting = [mark for mark in _MARKS if _fits(cell.strip(), mark)]
            if len(fitting) == 1:
                return fitting[0]
    return ""


def _parse(name: str, cells: Sequence[Any], mark: str) -> NDArray[Any]:
    doubtful = "," if not mark else _MARKS.replace(mark, "")
    mark = mark or "."
    # A clean column is converted whole. The text comes from repr, so floats keep every digit.
    with suppress(ValueError):
        joined = "\n".join(map(str, cells))
        if not re.search(rf"[^-+0-9eE{mark}\n ]", joined):
            return np.array(joined.replace(",", ".").split("\n"), float).reshape(len(cells))

    stripped = [cell.strip() if isinstance(cell, str) else float(cell) for cell in cells]
    texts = dict.fromkeys(cell for cell in stripped if isinstance(cell, str))
    values = {text: _value(text, mark) for text in texts}
    parsed = [values[cell] if isinstance(cell, str) else cell for cell in stripped]
    words = sum(isinstance(value, str) for value in parsed)
    numbers = sum(isinstance(value, float) and value == value for value in parsed)
    if words > numbers:
        return np.array([np.nan if cell == "" else cell for cell in stripped], object)
    _refuse_ambiguity(name, [text for text in texts if doubtful in text], mark, doubtful)
    return np.array(parsed, object if words else float)


def _value(text: str, mark: str) -> Cell:
    if not _fits(text, mark):
        return _WORDS.get(text.casefold(), text)
    digits = re.sub(rf"[^-+\deE{mark}]", "", text.replace("−", "-"))
    return float(digits.replace(",", "."))


def _refuse_ambiguity(name: str, texts: Sequence[str], mark: str, other: str) -> None:
    """Allow separated thousands only in a column where some cell shows that they are that."""
    numbers = [text for text in texts if is_number(text)]
    for text in numbers:
        if not _fits(text, mark):
            raise DataError(
                f"Column {name!r} mixes decimal points and decimal commas, as at {text!r}. "
                "Use one decimal mark throughout."
            )
    if numbers and all(_fits(text, other) for text in numbers):
        text = numbers[0]
        raise DataError(
            f"{text!r} in column {name!r} is ambiguous: it may mean {text.replace(',', '.')} or "
            f"{text.replace(other, '')}. Save the table with decimal points and no thousands "
            "separators, or as a workbook."
        )
