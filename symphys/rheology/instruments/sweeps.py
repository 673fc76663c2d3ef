"""The readings of a measuring run that belong to its flow curves."""

from dataclasses import replace

import numpy as np

from symphys.data.columns import Data
from symphys.display import describe_point
from symphys.rheology.instruments.measurements import By, Measurements, measurements
from symphys.rheology.instruments.steps import DOWN, HOLD, SAME_RATE, STEPS, UP, by_curve
from symphys.symbolic.atoms import Array

_AGREE = 0.05


def flow_curves(data: Data, by: By = (), categories: bool = False) -> Measurements:
    """Return the usable rows of sweeps, with notes of what was left out and of hysteresis."""
    rows = measurements(data, by, categories)
    rate, stress = rows.table["shear_rate"], rows.with_stress["stress"]
    owner = rows.formulations[1]
    curves = owner if rows.curves is None else rows.curves * (owner.max() + 1) + owner
    kinds, numbers = by_curve(rate, stress, curves)
    if "step" in rows.source:
        said = np.broadcast_to(np.asarray(rows.source["step"], object), rows.usable.shape)
        if set(said := said[rows.usable].tolist()) <= set(STEPS):
            kinds = np.array(list(map(STEPS.index, said)))
    kept = (kinds < HOLD) | _stairs(rate, kinds, numbers, owner)
    if not kept.any():
        kept[:] = True
    notes = _hysteresis(rows, kinds)
    if left := np.count_nonzero(~kept):
        notes.insert(0, f"Left out {left} readings of holds and rests, such as a pre-shear.")
    usable = rows.usable.copy()
    usable[usable] = kept
    taken = replace(rows, sweeps=numbers).take(kept)
    return replace(taken, notes=(*rows.notes, *notes), source=rows.source, usable=usable)


def _stairs(rate: Array, kinds: np.ndarray, numbers: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """A formulation with no sweep may be measured a rate at a time. Keep the settled part."""
    kept = np.zeros(len(rate), bool)
    for place in np.setdiff1d(owner, owner[kinds < HOLD]):
        rows = np.flatnonzero((owner == place) & (kinds == HOLD))
        if len(rows) < 5:
            kept[rows] = True
        elif np.ptp(np.log(rate[rows])) > 5 * SAME_RATE:
            for number in np.unique(numbers[rows]):
                held = rows[numbers[rows] == number]
                kept[held[2 * len(held) // 3 :]] = True
    return kept


def _hysteresis(rows: Measurements, kinds: np.ndarray) -> list[str]:
    """Compare the way up with the way down, over the rates that they share."""
    x, y = np.log(rows.table["shear_rate"]), np.log(rows.table["viscosity"])
    owner, gaps = rows.formulations[1], {}
    for place in np.intersect1d(owner[kinds == UP], owner[kinds == DOWN]):
        up, down = (np.flatnonzero((owner == place) & (kinds == way)) for way in (UP, DOWN))
        down = down[np.argsort(x[down])]
        gap = y[up] - np.interp(x[up], x[down], y[down], np.nan, np.nan)
        if np.isfinite(gap).sum() > 2:
            gaps[up[0]] = float(np.expm1(np.nanmean(gap)))
    if not gaps:
        return []
    row = max(gaps, key=lambda row: abs(gaps[row]))
    if abs(gaps[row]) < _AGREE:
        return [f"Sweeps up and down agree within {_AGREE:.0%}, and both are used."]
    where = describe_point({name: rows.named[name][row] for name in rows.by})
    return [
        f"Sweeps up and down differ: the stress is {abs(gaps[row]):.0%} "
        f"{'higher' if gaps[row] > 0 else 'lower'} on the way up{f' at {where}' * bool(where)}. "
        "Both are used. To fit one, select it by the column 'step' that read gives."
    ]
