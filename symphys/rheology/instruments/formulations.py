"""Joins a sheet of formulations to curves, by the name of the curve or of its file."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from symphys.data.cell_values import parse_column
from symphys.data.columns import Data, as_label, as_table
from symphys.data.names import fold
from symphys.errors import DataError, suggestion

_CURVE_KEYS = ("curve", "curve name", "curve_name")
_FILE_KEYS = ("file", "filename", "file name", "file_name")


class Origin(NamedTuple):
    """A curve's name in the result, the titles that its file gives it, and that file."""

    name: str
    titles: tuple[str, ...]
    file: Path

    def aliases(self, kind: str) -> set[str]:
        """Return the names by which a "curve", a "file" or "any" column may refer to the curve."""
        parts = self.file.parts
        files = [self.file.stem, *("/".join(parts[start:]) for start in range(len(parts)))]
        curves = [self.name, *self.titles]
        return set(map(_key, {"file": files, "curve": curves}.get(kind, files + curves)))


class Joined(NamedTuple):
    """The sheet's row for each curve, and the names in it that fit no curve."""

    values: pd.DataFrame
    unused: list[str]


def _key(cell: Any) -> str:
    if pd.isna(cell):
        return ""
    return fold(as_label(cell)).replace("\\", "/")


def _as_number(key: str) -> str:
    return str(as_label(float(key))) if re.fullmatch(r"\d{1,15}(\.\d+)?", key) else key


def _rows(aliases: set[str], rows_of: Mapping[str, set[int]], taken: set[str]) -> set[int]:
    """A sheet may hold the name 007 as the number 7, unless 7 is itself a name."""
    keys = aliases & rows_of.keys() or set(map(_as_number, aliases)) - taken
    return rows_of[""].union(*(rows_of.get(key, ()) for key in keys))


def join(sheet: Data, origins: Sequence[Origin]) -> Joined:
    """Return each curve's row of the sheet, without the columns that hold names."""
    try:
        table = pd.DataFrame(as_table(sheet)).rename(columns=str)
    except DataError:
        raise
    except (TypeError, ValueError) as error:
        raise DataError(f"The formulations are not columns of one length: {error}.") from None
    kinds = _key_columns(table, origins)
    keys = {name: list(map(_key, table[name])) for name in kinds}
    rows_of: dict[str, dict[str, set[int]]] = {name: defaultdict(set) for name in kinds}
    for name, column in keys.items():
        for row, key in enumerate(column):
            rows_of[name][key].add(row)
    blank = set.intersection(*(rows[""] for rows in rows_of.values()))
    shown = [" / ".join(map(str, row.dropna())) for _, row in table[list(kinds)].iterrows()]

    chosen, taken = [], set().union(*(origin.aliases("any") for origin in origins))
    for origin in origins:
        matches = [
            _rows(origin.aliases(kind), rows_of[name], taken) for name, kind in kinds.items()
        ]
        rows = sorted(set.intersection(*matches) - blank)
        if len(rows) > 1:
            raise DataError(
                f"Two formulations fit the curve {origin.name!r}: {shown[rows[0]]!r} and "
                f"{shown[rows[1]]!r}, in data rows {rows[0] + 1} and {rows[1] + 1}. Keep one."
            )
        if not rows:
            raise DataError(
                f"The formulations have no row for the curve {origin.name!r} of "
                f"{origin.file.name}.{suggestion(origin.name, shown)} Add one; a row that holds "
                "only the name leaves the curve out."
            )
        chosen.append(rows[0])
    values = table.drop(columns=list(kinds)).iloc[chosen]
    if not len(values.columns):
        raise DataError(
            "The formulations hold only names. Add a column for each thing that varies."
        )
    return Joined(values, [shown[row] for row in sorted(set(range(len(table))) - set(chosen))])


def _key_columns(table: pd.DataFrame, origins: Sequence[Origin]) -> dict[str, str]:
    """Return the columns that say which curve a row is for, and the kind of name in each."""
    kinds = {name: "any" for name in table if fold(name) in _CURVE_KEYS}
    kinds |= {name: "file" for name in table if fold(name) in _FILE_KEYS}
    if kinds:
        return kinds
    known = set().union(*(origin.aliases("any") for origin in origins))
    known |= set(map(_as_number, known))
    hits = {name: len(known.intersection(map(_key, table[name]))) for name in table}
    best = [name for name in hits if hits[name] == max(hits.values()) > 0]
    if len(best) != 1:
        raise DataError(
            f"The formulations need a column named 'curve' or 'file', and have {list(table)[:20]}. "
            f"The curves have names such as {origins[0].name!r}."
        )
    return {best[0]: "any"}


def from_names(patterns: Mapping[str, str], origins: Sequence[Origin]) -> pd.DataFrame:
    """Return what each pattern's group finds in each curve's name, or else in its file's."""
    columns = {}
    for name, pattern in patterns.items():
        try:
            compiled = re.compile(pattern)
        except (re.error, TypeError) as error:
            raise DataError(f"The pattern for {name!r} is not valid: {error}.") from None
        matches = [compiled.search(o.name) or compiled.search(o.file.name) for o in origins]
        if not any(matches):
            raise DataError(f"The pattern for {name!r} fits no name, such as {origins[0].name!r}.")
        texts = [match[match.lastindex or 0] if match else "" for match in matches]
        columns[name] = np.asarray(parse_column(name, texts, ""))
    return pd.DataFrame(columns)
