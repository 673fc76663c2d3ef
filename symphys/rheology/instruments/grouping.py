"""Tells apart the curves that share one table."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from symphys.data.columns import as_label
from symphys.data.names import fold
from symphys.data.tables import Grid
from symphys.rheology.instruments.steps import restarts
from symphys.symbolic.atoms import Array

Columns = dict[str, NDArray[Any]]
Groups = list[tuple[str, NDArray[np.intp]]]
"""Each curve's title and rows."""

_LABELS = ("step", "test", "sample", "run", "id", "replicate")
_KINEXUS = ("sample description", "experiment name", "action name")
_HAAKE_POINT = re.compile(r"\d+\s*\|\s*\d+")
_SET_POINT_GAP, _SET_POINT_DRIFT = 0.45, 1.0


def _title(labels: Mapping[str, Any]) -> str:
    shown = (
        label if isinstance(label, str) else f"{name}={as_label(label)}".removeprefix("=")
        for name, label in labels.items()
        if label == label
    )
    return ", ".join(dict.fromkeys(shown))


def filled_down(label: NDArray[Any]) -> NDArray[Any]:
    """Repeat a label that is written only in the first of its rows, as merged cells leave it."""
    given = np.flatnonzero(label == label)
    above = np.searchsorted(given, np.arange(len(label)), "right") - 1
    return label[given[np.maximum(above, 0)]] if len(given) else label


def steps(found: Grid) -> Groups:
    """Return the steps of a Kinexus or Haake table, or nothing for any other."""
    by_name = {fold(name): j for j, name in found.names.items()}
    if "action name" in by_name:
        labels = {name: found.column(by_name[name]) for name in _KINEXUS if name in by_name}
    elif _HAAKE_POINT.fullmatch(str(next((cell for cell in found.cells[0] if cell != ""), ""))):
        segments = (str(cell).partition("|")[0].strip() for cell in found.cells[0])
        labels = {"": np.array([f"segment {s}" if s else np.nan for s in segments], object)}
    else:
        return []
    rows = np.arange(len(found.cells[0]))
    changed, shown = np.zeros(len(rows), bool), {}
    for name, label in labels.items():
        label = filled_down(label)
        differs = (label[1:] != label[:-1]) & (label[:-1] == label[:-1])
        changed[1:] |= differs
        if differs.any() or name not in _KINEXUS[:-1]:
            shown[name] = label
    runs = np.split(rows, np.flatnonzero(changed))
    return [(_title({k: v[run[0]] for k, v in shown.items()}), run) for run in runs if len(run)]


def _codes(labels: Columns, rows: NDArray[np.intp]) -> np.ndarray:
    curve = np.zeros(len(rows), int)
    for label in labels.values():
        codes, levels = pd.factorize(label[rows], use_na_sentinel=False)
        curve = pd.factorize(curve * len(levels) + codes)[0]
    return curve


def by_labels(labels: Columns, rows: NDArray[np.intp]) -> Groups:
    """Return the rows that agree in every label, in order of appearance."""
    curve = _codes(labels, rows)
    order = np.argsort(curve, kind="stable")
    groups = np.split(rows[order], np.flatnonzero(np.diff(curve[order])) + 1)
    return [(_title({k: v[group[0]] for k, v in labels.items()}), group) for group in groups]


def settings(
    columns: Columns, flow: Columns, rows: NDArray[np.intp], temperatures: Collection[str]
) -> Columns:
    """Return the columns that hold a setting: one that stays the same while the rate changes.

    A point's number also repeats from curve to curve, but the rate repeats with it. A logged
    channel, such as a heater's temperature, also stays the same for a while, but the sweep goes on
    when it changes.
    """
    rate, stress = flow["shear_rate"], flow["stress"][rows]
    fresh = restarts(rate[rows], stress) if len(rows) > 1 else np.zeros(0, bool)
    size = np.log(np.abs(rate[rows]), out=np.zeros(len(rows)), where=np.abs(rate[rows]) > 0)
    size -= size.mean()
    columns = {k: _set_points(v) if k in temperatures else v for k, v in columns.items()}
    columns |= {k: filled_down(v) for k, v in columns.items() if fold(k) in _LABELS}
    labels, in_blocks, scattered = [], [], []
    for name, column in columns.items():
        codes, levels = pd.factorize(column[rows], use_na_sentinel=False)
        if 1 < len(levels) < len(rows) and fold(name) in _LABELS:
            labels.append(name)
        elif 1 < len(levels) <= len(rows) / 2:
            between = (np.bincount(codes, size) ** 2 / np.bincount(codes)).sum()
            within = 1 - between / (size @ size) if size @ size > 1e-6 * len(size) else 0.5
            changes = np.diff(codes) != 0
            if within > 0.05 and 2 * changes.sum() < len(rows) and fresh[changes].mean() > 0.6:
                in_blocks.append(name)
            elif within > 0.5 and np.bincount(codes).min() > 1:
                scattered.append(name)
    if scattered and not _apart(_codes({k: columns[k] for k in scattered}, rows), size, stress):
        scattered = []
    by_rate = abs(np.sign(np.diff(size)).sum()) == np.count_nonzero(np.diff(size)) > 0
    chosen = labels + in_blocks + (scattered if by_rate or not labels + in_blocks else [])
    return {name: column for name, column in columns.items() if name in chosen}


def _apart(codes: np.ndarray, size: Array, stress: Array) -> bool:
    """Tell whether groups of rows each repeat the rates, or lie apart by more than scatter."""
    grid = len(set(zip(codes, size, strict=True))) == len(size) >= 2 * len(set(size))
    if grid or np.count_nonzero(known := stress > 0) < 12:
        return True
    x, y = size[known], np.log(stress[known])
    shared = np.vander(x / (np.abs(x).max() or 1), 5)
    own = codes[known, None] == np.unique(codes)[:50]
    pooled, apart = (
        np.sum((y - terms @ np.linalg.lstsq(terms, y)[0]) ** 2) / max(len(y) - terms.shape[1], 1)
        for terms in (shared, np.hstack([shared, own, own * x[:, None]]))
    )
    return bool(apart < pooled / 3)


def _set_points(measured: NDArray[Any]) -> NDArray[Any]:
    """Replace temperatures that wander about a few set points by those."""
    if measured.dtype == object or not len(levels := np.unique(measured[np.isfinite(measured)])):
        return measured
    starts = np.flatnonzero(np.diff(levels, prepend=-np.inf) > _SET_POINT_GAP)
    low, high = levels[starts], np.maximum.reduceat(levels, starts)
    if (high - low > _SET_POINT_DRIFT).any():
        return measured
    centres = np.round((low + high) / 2, 2)[np.searchsorted(low, measured, "right") - 1]
    return np.where(np.isfinite(measured), centres, np.nan)
