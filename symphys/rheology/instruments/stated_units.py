"""Finds the unit of a column wherever its file states it, and converts the column to SI."""

import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from symphys.data.cell_values import is_number, is_placeholder, is_unit
from symphys.data.columns import Data, as_table, find_column
from symphys.data.headers import Header
from symphys.data.tables import Grid
from symphys.errors import DataError
from symphys.rheology.instruments.grouping import filled_down
from symphys.rheology.instruments.quantities import QUANTITIES, Column, locate, meaning
from symphys.rheology.instruments.units import is_blank, readings, unit_of
from symphys.symbolic.atoms import Array

Stated = str | NDArray[Any]
"""One unit for a column, empty if there is none, or one for each row."""

_UNIT_WORD = re.compile(
    r"(?i)(?<![a-z])(?:units?|uom|einheit(?:en)?|unit[éeà]s?|unidad(?:es?)?)(?![a-z])"
)
_PHRASES = re.compile(r"(?i)[,;:=()\[\]\t#]|\b(?:in|en|and|are|is)\b")


def unit_columns(found: Grid, located: Mapping[str, Column]) -> dict[str, int]:
    """Return, by quantity, the position of a column that holds its unit."""
    measured = {q: column.position for q, column in located.items() if q in QUANTITIES}
    owned = {}
    for j, name in found.names.items():
        said, before = _UNIT_WORD.search(name), [q for q in measured if measured[q] == j - 1]
        if j in measured.values() or not (said or (before and name == f"column {j + 1}")):
            continue
        texts = {c for c in set(found.cells[j]) if isinstance(c, str) and not is_blank(c)}
        rest = _UNIT_WORD.sub("", name).strip(" _-.()[]").removeprefix("of ")
        meant = meaning(rest) or (meaning(rest, min(texts)) if texts else None)
        fitting = [q for q in measured if any(readings(q, text) for text in texts)]
        if meant:
            owners = [q for q in measured if q == meant.quantity]
        elif said and rest and any(rest == other for other in found.names.values()):
            owners = [q for q in measured if found.names[measured[q]] == rest]
        else:
            owners = fitting or (before if any(map(is_unit, texts)) else [])
        if texts and owners:
            owned[next((q for q in before if q in owners), owners[0])] = j
    return owned


def stated_units(
    found: Grid, located: Mapping[str, Column], given: Mapping[str, str]
) -> dict[str, Stated]:
    """Return each quantity's unit: the user's, or else its column's, or else one in a remark."""
    beside = unit_columns(found, located)
    units: dict[str, Stated] = {}
    for quantity in (q for q in QUANTITIES if q in located):
        column = located[quantity]
        if quantity in given:
            units[quantity] = given[quantity]
        elif quantity in beside:
            cells = [c if isinstance(c, str) else "" for c in found.cells[beside[quantity]]]
            each = filled_down(np.array([np.nan if is_blank(c) else c for c in cells], object))
            _one_unit(quantity, column, [column.unit, *set(each)] if column.unit else [])
            units[quantity] = each
        else:
            units[quantity] = column.unit or _one_unit(
                quantity, column, _in_remarks(quantity, found.header.remarks)
            )
    return units


def _one_unit(quantity: str, column: Column, texts: list[str]) -> str:
    distinct = {unit_of(quantity, text, column.name): text for text in texts}
    if len(distinct) > 1:
        raise DataError(
            f"The file gives {column.name!r} several units: {sorted(distinct.values())}. Keep "
            f"one, or choose with units={{{quantity!r}: ...}}."
        )
    return texts[0] if texts else ""


def _in_remarks(quantity: str, remarks: tuple[str, ...]) -> list[str]:
    """Return the units in lines such as "Viscosity in cP", but not in "Temperature: 25 °C"."""
    found = []
    for remark in remarks:
        phrases = [phrase.strip(" .") for phrase in _PHRASES.split(remark) if phrase.strip(" .")]
        for (before, phrase), after in zip(
            pairwise(["", *phrases]), [*phrases[1:], ""], strict=False
        ):
            if is_number(before) or is_number(after):
                continue
            inside, named = meaning(phrase), meaning(before, phrase)
            if inside and inside.quantity == quantity and readings(quantity, inside.unit):
                found.append(inside.unit)
            elif readings(quantity, phrase):
                # A word such as mPa s speaks for itself. A letter needs its quantity beside it.
                plain = len(phrase) > 1 and (quantity == "viscosity" or _UNIT_WORD.search(remark))
                subject = named or meaning(_UNIT_WORD.sub("", before).strip(" _"), phrase)
                found += [phrase] if plain or (subject and subject.quantity == quantity) else []
    return found


def to_si(values: Array, quantity: str, unit: Stated, name: str) -> Array:
    """Convert a column's numbers."""
    if isinstance(unit, str):
        factor, offset = unit_of(quantity, unit, name) if unit else (1.0, 0.0)
        return values * factor + offset
    codes, texts = pd.factorize(unit)
    factors, offsets = np.array([unit_of(quantity, text, name) for text in texts])[codes].T
    return values * factors + offsets


def si_table(data: Data, wanted: tuple[str, ...] = QUANTITIES) -> Any:
    """Return a table. If it comes from `read_table`, its quantities are in SI under our names."""
    table = as_table(data)
    attrs = getattr(table, "attrs", {})
    if "units" not in attrs or not hasattr(table, "iloc") or not len(table):
        return table
    names = list(map(str, table))
    units = [attrs["units"].get(name, "") for name in names]
    header = Header(names, units, 0, 1, tuple(attrs.get("remarks", ())))
    found = Grid(header, [column.to_numpy() for _, column in table.items()])
    chosen = {q: key for q in wanted if (key := find_column(table, q)) is not None}
    located = locate(found, {q: None for q in (*QUANTITIES, "curve") if q not in wanted} | chosen)
    converted, kept = {}, {k: v for k, v in attrs.items() if k not in ("units", "remarks")}
    for quantity, unit in stated_units(found, located, {}).items():
        name, cells = located[quantity].name, found.cells[located[quantity].position]
        if cells.dtype == object and any(
            isinstance(c, str) and not is_placeholder(c) for c in cells
        ):
            converted[quantity] = cells
            continue
        values = np.asarray(pd.to_numeric(cells, errors="coerce"), float)
        converted[quantity] = _unless_converted(values, quantity, unit, name, attrs)
        if quantity == "temperature" and not len(unit) and name in attrs.get("ranges", ()):
            kept["bare_temperature"] = attrs["ranges"][name]
    table = table.assign(**converted)
    table.attrs = kept
    return table


def _unless_converted(values: Array, quantity: str, unit: Stated, name: str, attrs: Any) -> Array:
    """A DataFrame keeps the file's unit even after its owner has converted the column."""
    result, span = to_si(values, quantity, unit, name), attrs.get("ranges", {}).get(name)
    if span is None or _within(values, span) or np.array_equal(result, values, equal_nan=True):
        return result
    if isinstance(unit, str) and _within(values, to_si(np.array(span), quantity, unit, name)):
        return values
    raise DataError(
        f"Column {name!r} has changed since it was read, so its unit may not be the file's. If it "
        "is, del table.attrs['ranges']. If the table is now in SI, del table.attrs['units']."
    )


def _within(values: Array, span: Any) -> bool:
    low, high = span
    return not ((values < low - 1e-9 * abs(low)) | (values > high + 1e-9 * abs(high))).any()


def lacks_scale(table: Any, temperature: Array) -> bool:
    """Tell whether temperatures are as a file gave them, with no unit."""
    span = getattr(table, "attrs", {}).get("bare_temperature")
    return span is not None and _within(temperature, span)
