"""Labels that look like numbers, such as 007 and 1.10, and would be lost as floats."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symphys.data.cell_values import Cell, is_number
from symphys.data.names import fold

MOST_LABELS = 2000
"""A column of more distinct numbers than this holds measurements, unless its name says not."""

_LABEL_NAME = re.compile(
    r"(?:(?:sample|specimen|batch|lot|run|test|trial|experiment|replicate|curve|series|group"
    r"|subject|recipe|formulation|file|label|name|code|id|probe|échantillon|muestra)[ _.-]*)+"
    r"(?:no\.?|nr\.?|number|#)?"
)
_PADDED = re.compile(r"0\d+")
_WHOLE = re.compile(r"\.0+$")
_EXACT_DIGITS = 15


def names_labels(name: str) -> bool:
    """Tell whether a column's name, such as ``Sample ID``, says that it holds labels."""
    return len(name) < 40 and _LABEL_NAME.fullmatch(fold(name)) is not None


def loses_spelling(name: str, cells: Collection[Cell]) -> bool:
    """Tell whether reading some distinct cells as numbers would change or merge them as labels."""
    named = names_labels(name)
    if len(cells) > 2 * MOST_LABELS and not named:
        return False
    with suppress(ValueError):
        # Where no two cells have one value, only plain digits can lose anything.
        if not named and len({float(str(own).replace(",", ".")) for own in cells}) == len(cells):
            cells = [own for own in cells if str(own).isdecimal()]
    spellings: dict[float, str] = {}
    for cell in cells:
        if not isinstance(cell, str) or not is_number(cell):
            continue
        if _PADDED.fullmatch(cell) or (cell.isdecimal() and len(cell) > _EXACT_DIGITS):
            return True
        # Programs write a whole number with or without a point, and either decimal mark.
        text = _WHOLE.sub("", cell.replace(",", "."))
        try:
            value = float(text)
        except ValueError:
            continue
        if spellings.setdefault(value, text) != text:
            return True
        if named and text != _WHOLE.sub("", repr(value)):
            return True
    return False


def as_written(cells: Sequence[Cell]) -> NDArray[Any]:
    """Return cells as objects, with NaN for an empty one."""
    return np.array([np.nan if cell == "" else cell for cell in cells], object)
