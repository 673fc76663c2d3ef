"""Finds rows of totals, means and the like, which would count as measurements."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from symphys.data.cell_values import Row, is_number, only_numbers
from symphys.errors import DataError
from symphys.symbolic.atoms import Array

_SURE = (
    r"(?:grand |sub-? ?)?total[se]?|sums?|summe|gesamt|somme|suma|means?|averages?|avg|median"
    r"|mittelwert|durchschnitt|moyenne|promedio|st(?:d|andard)?[. _]*(?:dev(?:iation)?|err(?:or)?)"
    r"|standardabweichung|[ée]cart[- ]type|variance|合计|合計|平均值?|итого|среднее"
)
# These also name samples and settings.
_POSSIBLE = (
    r"s\.?d|std|sem?|var|min(?:imum)?|max(?:imum)?|range|count|n|overall|all|av|ave|m[eé]dia"
)
_LABEL = re.compile(rf"(?:{_SURE})\.?(?: values?| of .*|,? *n ?= ?\d+| *[(\[].*[)\]])? ?:?", re.I)
_WORD = re.compile(rf"(?<![^\W_])(?:{_SURE}|{_POSSIBLE})(?![^\W_])|[Σ∑Ø]", re.I)
_STATISTICS: dict[str, Callable[[Array], Any]] = {
    "min": np.min,
    "max": np.max,
    "range": np.ptp,
    "median": np.median,
    r"count|\bn\b": len,
    "var": lambda v: v.var(ddof=1),
    r"s\.?d|st|cart": lambda v: [v.std(ddof=1), v.std()],
    r"\bsem?\b|err": lambda v: v.std(ddof=1) / np.sqrt(len(v)),
}
_ROUNDING = 0.005
_MOST_CHECKED = 20
_FEWEST_ADDED = 4


def refuse_closing_summary(last_rows: Sequence[Row]) -> None:
    """Raise if one of a table's last rows has a label that can only be a summary's."""
    for row in last_rows:
        label = next((cell for cell in row if cell != ""), "")
        if isinstance(label, str) and _LABEL.fullmatch(label) and any(map(is_number, row)):
            _refuse(f"The table ends with a row labelled {label!r}")


@np.errstate(all="ignore")
def refuse_computed_rows(columns: Sequence[NDArray[Any]], first_row: int) -> None:
    """Raise if a row's numbers are computed from the others', wherever that row stands."""
    if not columns or len(columns[0]) < 3:
        return
    labelled: dict[int, str] = {}
    for column in (column for column in columns if column.dtype == object):
        words = {c for c in set(column) if isinstance(c, str) and _WORD.search(c[:60])}
        rows = [row for row, cell in enumerate(column) if cell in words] if words else []
        # A word in most rows is a setting or a unit.
        if len(column) - len(rows) >= max(2, len(column) / 4):
            labelled |= {row: column[row] for row in rows}
    stands_out = any(isinstance(c[-1], str) or c[-1] != c[-1] for c in columns)
    if not labelled and not stands_out:
        return
    numeric = list(map(only_numbers, columns))
    marked = sorted(labelled)
    measured = np.ones(len(columns[0]), bool)
    measured[marked] = False
    for row in {*marked[:_MOST_CHECKED], *marked[-_MOST_CHECKED:]}:
        above = np.flatnonzero(measured[:row])
        runs = np.split(above, np.flatnonzero(np.diff(above) > 1) + 1)
        if any(_summarises(labelled[row], numeric, row, rows) for rows in (runs[-1], measured)):
            _refuse(f"Row {first_row + row}, labelled {labelled[row]!r}, summarises other rows")
    totals = [
        np.isclose(np.nansum(c[:-1]), c[-1], 1e-9, 0) and np.count_nonzero(c[:-1]) >= _FEWEST_ADDED
        for c in numeric
        if np.isfinite(c[-1]) and c[-1]
    ]
    if stands_out and totals and all(totals):
        _refuse(f"Row {first_row + len(measured) - 1} holds the totals of the rows above it")


def _summarises(label: str, columns: Sequence[Array], row: int, rows: NDArray[Any]) -> bool:
    """Tell whether each number in a row is the statistic that its label names."""
    named = [find for word, find in _STATISTICS.items() if re.search(word, label, re.I)]
    agree = []
    for column in columns:
        values = column[rows][np.isfinite(column[rows])]
        if np.isfinite(column[row]) and len(values) > 1 and np.ptp(values):
            expected = np.hstack([values.sum(), values.mean(), *(find(values) for find in named)])
            decimals = len(np.format_float_positional(column[row]).partition(".")[2])
            rounded = decimals > 0 and (expected.round(decimals) == column[row]).any()
            agree.append(rounded or np.isclose(expected, column[row], _ROUNDING, 0).any())
    # One number agrees by chance too often, unless the label leaves no doubt.
    return all(agree) and len(agree) >= (1 if label.isalpha() or _LABEL.fullmatch(label) else 2)


def _refuse(finding: str) -> NoReturn:
    raise DataError(
        f"{finding}, which would count as a measurement. Remove it, or rename it if it is one."
    )
