"""The public `read`: from the files that rheometers write to one table of flow curves."""

import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from symphys.data.columns import Data, as_table, find_column, is_file
from symphys.data.names import fold
from symphys.data.sheets import File, file_name, naming
from symphys.display import progress
from symphys.errors import DataError, LimitError
from symphys.model.values import one_of
from symphys.rheology.instruments.assembly import assemble, listed
from symphys.rheology.instruments.curves import Choices, Curve, curves_of
from symphys.rheology.instruments.formulations import Origin
from symphys.rheology.instruments.layouts import blocks
from symphys.rheology.instruments.quantities import QUANTITIES
from symphys.rheology.instruments.stated_units import si_table, to_si

MOST_FILES = 10_000
_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".asc", ".xls", ".xlsx", ".xlsm", ".xlsb", ".ods")

Paths = File | Iterable[File]


class SkippedWarning(UserWarning):
    """A step or a file was left out because it holds no flow curve."""


def read(
    paths: Paths,
    formulations: Data = None,
    columns: Mapping[str, str | None] | None = None,
    units: Mapping[str, str] | None = None,
    patterns: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Read flow curves from RheoCompass, RheoPlus, TRIOS, Kinexus, Haake and plain tables.

    Parameters
    ----------
    paths
        A file, a folder, or several of either. A file may be open.
    formulations
        A table, or its path, with a ``curve`` or a ``file`` column. Its other columns are added.
    columns
        The name of the column that holds shear_rate, stress, viscosity, temperature, time or
        curve, where it is not recognised or several fit. None leaves that quantity out.
    units
        A quantity's unit, in place of what the file says. Where neither says, SI is assumed,
        except that a temperature stays as written and is never taken for kelvin.
    patterns
        Columns to take from the curves' names, each by a regular expression with one group.

    Returns
    -------
    pandas.DataFrame
        ``curve``, ``shear_rate`` (1/s), ``stress`` (Pa), ``viscosity`` (Pa s), ``temperature``
        (K) and ``time`` (s) where given, ``step``, ``usable`` and ``file``; then a plain table's
        other columns and the formulations. ``step`` is "up", "down", "hold" or "rest". ``usable``
        is False where a reading is missing, not positive or under the torque floor.
        ``attrs["skipped"]`` lists the steps left out, and ``attrs["notes"]`` says all this in
        sentences.

    Warns
    -----
    SkippedWarning
        If an oscillatory step, or a file with no flow curve, was left out.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     text = "Shear rate;Viscosity\\n[1/s];[mPa s]\\n0,5;400\\n10;150\\n"
    ...     _ = pathlib.Path(folder, "cream.csv").write_text(text)
    ...     read(folder, {"file": ["cream"], "fat": [0.3]})
       curve  shear_rate  stress  viscosity step  usable       file  fat
    0  cream         0.5     0.2       0.40   up    True  cream.csv  0.3
    1  cream        10.0     1.5       0.15   up    True  cream.csv  0.3
    """
    choices = Choices(
        _by_quantity(columns, "columns", (*QUANTITIES, "curve")),
        _by_quantity(units, "units", QUANTITIES),
    )
    sources, written = _files(paths, formulations), set[str]()
    files = list(sources)
    found = [(file, _of_file(sources[file], choices, written)) for file in _shown(files)]
    skipped, curves, origins = {}, [], []
    for (file, own), prefix in zip(found, _prefixes(files), strict=True):
        for curve, title in zip(own, _distinct([curve.titles for curve in own]), strict=True):
            name = f"{prefix}: {title}" if title and len(files) > 1 else title or prefix
            if curve.skipped:
                skipped[name] = curve.skipped
            else:
                curves.append(curve)
                origins.append(Origin(name, (title, *curve.titles), file))
    for quantity, column in choices.columns.items():
        if column is not None and fold(column) not in written:
            raise DataError(f"No table has the column {column!r} that is given for {quantity}.")
    notes = [f"Skipped {listed(skipped)}."] * bool(skipped)
    if not curves:
        raise DataError(
            f"No flow curve is in {', '.join(map(str, files[:3]))}. {notes[0]} One needs two "
            "of shear rate, stress and viscosity, and no frequency or dynamic modulus. Name its "
            "columns with columns={'shear_rate': ..., 'stress': ...}."
        )
    if skipped:
        warnings.warn(notes[0], SkippedWarning, stacklevel=2)

    sheet = None if formulations is None else as_table(formulations)
    table = assemble(curves, origins, sheet, patterns or {}, notes)
    table.attrs = {"notes": notes, "skipped": list(skipped), "any_case": True}
    if (key := find_column(table, "temperature")) is not None and table[key].dtype.kind in "fi":
        kelvin = [curve.kelvin for curve in curves if "temperature" in curve.columns]
        if not (all(kelvin) if kelvin else _added_in_kelvin(table, key, sheet, choices)):
            table.attrs["bare_temperature"] = [float(table[key].min()), float(table[key].max())]
    return table


def flow_table(data: Data) -> Any:
    """Return a table in SI units, reading it as an instrument's export if it is a file."""
    return read(data) if is_file(data) else si_table(data)


def _added_in_kelvin(table: pd.DataFrame, key: str, sheet: Any, choices: Choices) -> bool:
    """Convert a temperature from the formulations or the names, and tell if it has a unit."""
    if not (unit := choices.units.get("temperature")):
        if sheet is None or key not in sheet:
            return False
        converted = si_table(sheet, ("temperature",))
        if "bare_temperature" in getattr(converted, "attrs", ()):
            return False
        if converted is not sheet:
            table[key] = table[key].map(
                dict(zip(sheet[key], converted["temperature"], strict=True))
            )
        return True
    table[key] = to_si(table[key].to_numpy(float), "temperature", unit, key)
    return True


def _shown(files: list[Path]) -> Iterable[Path]:
    return progress(files, "files") if len(files) > 20 else files


def _by_quantity(given: Any, option: str, known: Sequence[str]) -> dict[str, Any]:
    allowed = str | None if option == "columns" else str
    if not isinstance(given, Mapping | None) or not all(
        isinstance(value, allowed) for value in (given or {}).values()
    ):
        raise DataError(f"{option} is a dict of texts by quantity, not {given!r:.60}.")
    return {one_of(key, known, "a quantity"): value for key, value in (given or {}).items()}


def _files(paths: Any, formulations: Data) -> dict[Path, File]:
    """Return the files given, and the tables in the folders named, each once and by name."""
    opened: dict[Path, File] = {}
    named = []
    try:
        for given in [paths] if is_file(paths) else paths:
            if hasattr(given, "read"):
                name = Path(file_name(given))
                opened[Path(f"{name} {len(opened) + 1}") if name in opened else name] = given
            else:
                named.append(Path(given))
    except TypeError:
        raise DataError(f"read takes paths or open files, not {type(paths).__name__}.") from None
    files = list(opened)
    for path in map(Path.expanduser, named):
        files += _tables_in(path) if path.is_dir() else [path]
    distinct = {os.path.realpath(file): file for file in files}
    if isinstance(formulations, str | os.PathLike):
        distinct.pop(os.path.realpath(Path(formulations).expanduser()), None)
    if not distinct:
        where = ", ".join(map(str, named)) or "an empty list"
        raise DataError(f"No measurements ({' '.join(_SUFFIXES)}) are in {where}. Check the path.")
    if len(distinct) > MOST_FILES:
        raise LimitError(f"There are {len(distinct)} files. Read at most {MOST_FILES} at a time.")
    return {file: opened.get(file, file) for file in distinct.values()}


def _tables_in(folder: Path) -> list[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise DataError(f"{folder}: {error.strerror}. Check the path.") from None
    # Excel's lock files start with ~$.
    shown = [entry for entry in entries if not entry.name.startswith((".", "~$"))]
    return [entry for entry in shown if entry.suffix.lower() in _SUFFIXES and entry.is_file()]


def _of_file(file: File, choices: Choices, written: set[str]) -> list[Curve]:
    """Return a file's curves, and add the names of its columns to ``written``."""
    curves = []
    with naming(file_name(file)), np.errstate(all="ignore"):
        for block in blocks(file):
            with naming(repr(block.titles[0])) if block.titles else nullcontext():
                curves += curves_of(block, choices)
                written.update(map(fold, block.grid.names.values()) if choices.columns else ())
    return curves or [Curve((), {}, "no columns of flow")]


def _prefixes(files: Sequence[Path]) -> list[str]:
    """Return the shortest of stem, name and path that tells each file from the others."""
    stems, names = Counter(file.stem for file in files), Counter(file.name for file in files)
    return [
        f.stem if stems[f.stem] == 1 else f.name if names[f.name] == 1 else str(f) for f in files
    ]


def _distinct(titles: Sequence[tuple[str, ...]]) -> list[str]:
    """Name each curve by its first title, and by those further ones that tell it from others."""
    siblings = defaultdict(set)
    for own in titles:
        for depth, title in enumerate(own):
            siblings[own[:depth]].add(title)
    names: dict[str, None] = {}
    seen: Counter[str] = Counter()
    for own in titles:
        name = base = ", ".join(t for d, t in enumerate(own) if not d or len(siblings[own[:d]]) > 1)
        while name in names:
            seen[base] += 1
            name = f"{base} ({seen[base] + 1})"
        names[name] = None
    return list(names)
