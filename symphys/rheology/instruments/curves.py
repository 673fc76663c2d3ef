"""Turns one table of a file into flow curves in SI units."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from symphys.data.cell_values import is_placeholder, only_numbers
from symphys.data.names import fold
from symphys.data.tables import Grid, refuse_repeats
from symphys.errors import DataError
from symphys.rheology.instruments.floor import torque_of
from symphys.rheology.instruments.grouping import (
    Columns,
    Groups,
    by_labels,
    filled_down,
    settings,
    steps,
)
from symphys.rheology.instruments.layouts import Block
from symphys.rheology.instruments.quantities import (
    FLOW,
    QUANTITIES,
    Column,
    locate,
    meanings,
    stated_as,
)
from symphys.rheology.instruments.stated_units import Stated, stated_units, to_si, unit_columns
from symphys.symbolic.atoms import Array

OWN_COLUMNS = ("curve", *QUANTITIES, "step", "usable", "file")

_MOST_DISAGREEMENT = 2.0
_SAME = 0.2
_NO_ROWS = np.zeros(0, np.intp)


class Curve(NamedTuple):
    """A test or step. One that is ``skipped`` gives the reason, and has no columns."""

    titles: tuple[str, ...]
    columns: Columns
    skipped: str = ""
    kelvin: bool = False
    torque: Array | None = None
    derived: str = ""


class Choices(NamedTuple):
    """What the user says of columns and units, by quantity."""

    columns: Mapping[str, str | None]
    units: Mapping[str, str]


def curves_of(block: Block, choices: Choices) -> list[Curve]:
    """Return the curves that a table holds, and the steps of it that are not flow."""
    found = block.grid
    swaying = _oscillatory_rows(found)
    groups = [("", np.arange(len(swaying)))] if block.whole else steps(found)
    if len(groups) < 2 and swaying.any() and _only(swaying, found):
        return [Curve(block.titles, {}, "oscillatory")]
    located = locate(found, choices.columns)
    located |= _unnamed(found, located, choices)
    present = [quantity for quantity in FLOW if quantity in located]
    if len(present) < 2:
        if present and not block.whole:
            raise DataError(_missing_columns(found, present))
        names = ", ".join(list(found.names.values())[:8])
        return [Curve(block.titles, {}, f"no flow curve in the columns {names:.200}")]

    units = stated_units(found, located, choices.units)
    values = {q: _in_si(found, q, located[q], unit) for q, unit in units.items()}
    columns = {q: v for q, v in values.items() if v is not None}
    measured = sum(np.isfinite(columns[q]).astype(int) for q in present) > 0
    kept = measured & ~swaying
    _complete(columns, kept, located)

    if not groups:
        groups = _plain_groups(found, located, columns, kept) if kept.any() else [("", _NO_ROWS)]
        if groups[0][1].size and swaying.any():
            groups.append((f"{swaying.sum()} rows", np.flatnonzero(swaying)))

    curves, torque, kelvin = [], torque_of(found), len(units.get("temperature", "")) > 0
    derived = next((quantity for quantity in FLOW if quantity not in present), "")
    for title, rows in groups:
        titles = (*block.titles, title) if title else block.titles
        if len(taken := rows[kept[rows]]):
            part = {name: column[taken] for name, column in columns.items()}
            own = None if torque is None else torque[taken]
            curves.append(Curve(titles, part, "", kelvin, own, derived))
        else:
            reason = "oscillatory" if swaying[rows].any() else "no readings of flow"
            curves.append(Curve(titles, {}, reason))
    return curves


def _unnamed(found: Grid, located: Mapping[str, Column], choices: Choices) -> dict[str, Column]:
    """Find the third quantity under a name that is not known, by its unit and its values."""
    lacking = [quantity for quantity in FLOW if quantity not in located]
    if len(lacking) != 1 or (quantity := lacking[0]) in choices.columns:
        return {}
    taken = set(meanings(found)) | {column.position for column in located.values()}
    for position in sorted(set(found.names) - taken):
        if column := stated_as(found, position, quantity):
            trial = {**located, quantity: column}
            units = stated_units(found, trial, choices.units)
            rate, stress, viscosity = (
                to_si(only_numbers(found.column(trial[q].position)), q, units[q], trial[q].name)
                for q in FLOW
            )
            ratios = rate * viscosity / stress
            if 2 * np.count_nonzero(np.abs(ratios - 1) < _SAME) > np.isfinite(ratios).sum():
                return {quantity: column}
    return {}


def _missing_columns(found: Grid, present: list[str]) -> str:
    """Return the message for a table that has fewer than two of the quantities of flow."""
    lacking = next(quantity for quantity in FLOW if quantity not in present)
    names = list(found.names.values())
    return (
        f"Two of shear rate, stress and viscosity are needed, and only {present[0]} was found "
        f"among {names[:20]}. Name another with columns={{{lacking!r}: ...}}."
    )


def _oscillatory_rows(found: Grid) -> NDArray[np.bool_]:
    """A row is oscillatory if it gives a frequency or a dynamic modulus."""
    rows = np.zeros(len(found.cells[0]), bool)
    for position, meant in meanings(found).items():
        if meant.quantity == "oscillation":
            rows |= np.abs(only_numbers(found.column(position))) > 0
    return rows


def _only(rows: NDArray[np.bool_], found: Grid) -> bool:
    """Tell whether all other rows are empty."""
    cells = (column[row] for row in np.flatnonzero(~rows) for column in found.cells)
    return all(cell == "" or cell != cell for cell in cells)


def _in_si(found: Grid, quantity: str, column: Column, unit: Stated) -> Array | None:
    values = found.column(column.position)
    if values.dtype == object:
        if quantity == "time" and not len(unit):
            return None
        for row, cell in enumerate(values, found.header.body + 1):
            if isinstance(cell, str) and not is_placeholder(cell):
                raise DataError(
                    f"Column {column.name!r} holds {cell!r:.60}, not a number, in row {row}. "
                    "Correct the cell or empty it."
                )
    return to_si(only_numbers(values), quantity, unit, column.name)


def _complete(columns: Columns, kept: NDArray[np.bool_], located: Mapping[str, Column]) -> None:
    """Derive each missing one of rate, stress and viscosity, and flag the rows that are usable."""
    rate, stress, viscosity = (columns.get(q, np.full(len(kept), np.nan)) for q in FLOW)
    ratios = (rate * viscosity / stress)[kept]
    ratios = np.sort(ratios[np.isfinite(ratios) & (ratios > 0)])
    if len(ratios) and abs(np.log(ratio := ratios[len(ratios) // 2])) > np.log(_MOST_DISAGREEMENT):
        names = [located[quantity].name for quantity in FLOW]
        raise DataError(
            f"{names[0]!r} times {names[2]!r} is {ratio:.3g} times {names[1]!r}, so a unit is "
            "missing or wrong. Give it, as in units={'viscosity': 'mPa s'}, or leave a column out, "
            "as in columns={'viscosity': None}."
        )
    usable = np.ones(len(kept), bool)
    derived = (stress / viscosity, rate * viscosity, stress / rate)
    for quantity, given, other in zip(FLOW, (rate, stress, viscosity), derived, strict=True):
        values = np.where(np.isnan(given), other, given)
        columns[quantity] = np.where(np.isinf(values), np.nan, values)
        usable &= columns[quantity] > 0
    columns["usable"] = usable


def _plain_groups(
    found: Grid, located: Mapping[str, Column], columns: Columns, kept: NDArray[np.bool_]
) -> Groups:
    """Return a plain table's curves, and add its other columns to ``columns`` as written."""
    used = {located[quantity].position for quantity in FLOW if quantity in located}
    used |= set(unit_columns(found, located).values())
    names = {j: name for j, name in found.names.items() if j not in used}
    refuse_repeats(list(names.values()))
    others = {name: found.column(j) for j, name in names.items()}
    columns["usable"] &= only_numbers(others.pop("usable", columns["usable"])) != 0
    for name, column in others.items():
        if name not in columns and fold(name) not in ("curve", "file"):
            columns[name] = column
    rows = np.flatnonzero(kept)
    if "curve" in located:
        written = found.written(position := located["curve"].position)
        titles = found.column(position) if written is None else written
        return by_labels({"": filled_down(titles)}, rows)
    meant = {found.names[j]: m.quantity for j, m in meanings(found).items()}
    free = {k: v for k, v in others.items() if meant.get(k) in (None, "temperature", "time")}
    temperatures = [name for name in free if meant.get(name) == "temperature"]
    return by_labels(settings(free, columns, rows, temperatures), rows)
