"""What a cell holds: a number with either decimal mark, a unit, or text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from symphys.errors import DataError

Cell = float | str
Row = list[Cell]

_MARKS = ".,"
_WORDS = {"true": 1.0, "false": 0.0, "nan": np.nan, "inf": np.inf, "-inf": -np.inf, "": np.nan}
_SYMBOL = (
    r"(?:[nµμumcdkMG]?(?:m|g|s|Pa|Pas|P|N|Nm|J|W|V|A|Hz|[lL]|mol|M|bar|St)|°[CF]?|deg ?[CF]?|K"
    r"|poise|centipoise|cps|[Cc]elsius|[Kk]elvin"
    r"|%|wt%|vol%|rad|sec|min|h|days?|dyne?|lbf?|ft|psi|rpm|ppm|1)(?:\^?[-⁻]?[1-3¹²³])?"
)
_UNIT = re.compile(rf"\[.*\]|\(.*\)|-|{_SYMBOL}(?:[- ./·⋅*]{_SYMBOL}){{0,5}}")
_WIDE_DIGITS = "０１２３４５６７８９"
_WIDE_NUMBER = re.compile(r'(?<![^\s,;"])[-+.0-9eE－＋．０-９ｅＥ]{1,40}(?![^\s,;"])')
_PLACEHOLDER = re.compile(r"[-–—*?.]+|n\.?/?a\.?n?|null|none|invalid.*|#[\w/]+[!?]|#N/[AV]", re.I)


@cache
def _plain(mark: str) -> re.Pattern[str]:
    return re.compile(rf"[-+−]?(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+−]?\d+)?")


@cache
def _grouped(mark: str) -> re.Pattern[str]:
    """Numbers with separated thousands, when the decimal mark is ``mark``."""
    separators = _MARKS.replace(mark, "") + "'’ \u202f"
    return re.compile(rf"[-+−]?[1-9]\d{{0,2}}(?:[{separators}]\d{{3}})+(?:[{mark}]\d*)?")


def _fits(text: str, mark: str) -> bool:
    return bool(_plain(mark).fullmatch(text) or _grouped(mark).fullmatch(text))


_NUMBER = re.compile("|".join(form(mark).pattern for form in (_plain, _grouped) for mark in _MARKS))


def is_number(cell: Cell) -> bool:
    """Tell whether a cell is a number under either decimal mark."""
    return isinstance(cell, float) or _NUMBER.fullmatch(cell) is not None


def is_placeholder(cell: Cell) -> bool:
    """Tell whether a cell says that a value is missing, as ``n/a`` and ``#DIV/0!`` do."""
    return isinstance(cell, str) and _PLACEHOLDER.fullmatch(cell) is not None


def tidy(text: str) -> str:
    """Give labels that look the same the same characters, and numbers their usual digits."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    if any(digit in text for digit in _WIDE_DIGITS):
        text = _WIDE_NUMBER.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return text


def filled(row: Sequence[Cell]) -> list[int]:
    """Return the positions of the cells that hold something."""
    return [position for position, cell in enumerate(row) if cell != ""]


def is_unit(cell: Cell) -> bool:
    """Tell whether a cell is bracketed or made of common unit symbols."""
    return isinstance(cell, str) and bool(_UNIT.fullmatch(cell))


def decimal_mark(cells: Iterable[Cell]) -> str:
    """Return the mark of the first cell that can be read in one way only, if there is one."""
    for cell in cells:
        if isinstance(cell, str) and ("." in cell or "," in cell):
            fitting = [mark for mark in _MARKS if _fits(cell, mark)]
            if len(fitting) == 1:
                return fitting[0]
    return ""


def refuse_thousands_points(columns: Mapping[str, Sequence[Cell]], separator: str) -> None:
    """Raise if 1.530 may well be 1530, in a table where no cell shows the decimal mark."""
    texts = {
        k: [c for c in set(v) if isinstance(c, str) and is_number(c)] for k, v in columns.items()
    }
    any_whole = any("." not in text for own in texts.values() for text in own)
    for name, own in texts.items():
        pointed = sorted(text for text in own if "." in text)
        # A fixed format gives every number its decimals, and a free one drops closing zeros.
        mixed = len(pointed) < len(own) and any(text.endswith("0") for text in pointed)
        # Spreadsheets write semicolons and tabs where the comma is the decimal mark.
        if pointed and (mixed or separator == ";" or (separator == "\t" and any_whole)):
            raise _ambiguous(name, pointed[0], ".")


def parse_column(name: str, cells: Sequence[Cell], usual_mark: str) -> NDArray[Any]:
    """Turn stripped cells into floats, with NaN for an empty one.

    A column that holds other text becomes an object array, so that the caller can name the cell.
    ``usual_mark`` is the decimal mark that the rest of the table shows, if it shows one.
    """
    kinds = set(map(type, cells)) if cells and not str(cells[0])[:1].isalpha() else set()
    if kinds == {float}:
        return np.array(cells)
    if kinds == {str} and (clean := _clean_numbers(cast(Sequence[str], cells), usual_mark)):
        with suppress(ValueError):
            return np.fromiter(map(float, clean), float, len(cells))

    counts = Counter(cells)
    texts = [cell for cell in counts if isinstance(cell, str)]
    mark = decimal_mark(texts) or usual_mark
    values: dict[Cell, Cell] = {text: _value(text, mark or ".") for text in texts}
    words = sum(counts[text] for text, value in values.items() if isinstance(value, str))
    missing = sum(counts[text] for text, value in values.items() if value != value)
    if words > len(cells) - words - missing:
        labels = np.array(cells, object)
        return np.where(labels == "", np.nan, labels) if "" in counts else labels
    doubtful = "." if mark == "," else ","
    _refuse_ambiguity(name, [text for text in texts if doubtful in text], mark or ".", doubtful)
    return np.array(list(map(values.get, cells, cells)), object if words else float)


def only_numbers(column: NDArray[Any]) -> NDArray[np.float64]:
    """Return a parsed column as floats, with NaN in place of text."""
    if column.dtype != object:
        return column
    if set(map(type, column)) == {str}:
        return np.full(len(column), np.nan)
    return np.array([cell if isinstance(cell, float) else np.nan for cell in column], float)


def _clean_numbers(cells: Sequence[str], mark: str) -> Sequence[str]:
    """Return cells as `float` takes them, if they hold nothing but the characters of numbers."""
    joined = "|".join(cells)
    if joined.encode().translate(None, b"|+-0123456789eE" + (mark or ".").encode()):
        return ()
    if mark == ",":
        spelt = joined.replace(",", ".").split("|")
        cells = spelt if len(spelt) == len(cells) else ()
    return [cell or "nan" for cell in cells] if "" in cells else cells


def _value(text: str, mark: str) -> Cell:
    if text[:1].isalpha() or not _fits(text, mark):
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
        raise _ambiguous(name, numbers[0], other)


def _ambiguous(name: str, text: str, mark: str) -> DataError:
    return DataError(
        f"{text!r} in column {name!r} is ambiguous: it may mean {text.replace(',', '.')} or "
        f"{text.replace(mark, '')}. Save the table with commas between cells, decimal points and "
        "no thousands separators, or as a workbook."
    )
