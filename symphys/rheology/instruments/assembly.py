"""Puts the curves of several files, and their formulations, into one table."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from symphys.data.columns import Data
from symphys.errors import DataError
from symphys.rheology.instruments.curves import OWN_COLUMNS, Curve
from symphys.rheology.instruments.floor import under_floor
from symphys.rheology.instruments.formulations import Origin, from_names, join
from symphys.rheology.instruments.grouping import Columns
from symphys.rheology.instruments.steps import STEPS, by_curve


def listed(reasons: Mapping[str, str]) -> str:
    shown = [f"{name!r} ({reason})" for name, reason in list(reasons.items())[:10]]
    return ", ".join(shown) + (f" and {len(reasons) - 10} more" if len(reasons) > 10 else "")


def assemble(
    curves: Sequence[Curve],
    origins: Sequence[Origin],
    formulations: Data,
    patterns: Mapping[str, str],
    notes: list[str],
) -> pd.DataFrame:
    sizes = [len(curve.columns["usable"]) for curve in curves]
    owner = np.repeat(np.arange(len(curves)), sizes)
    columns = _stacked(curves, origins, sizes, notes)
    columns["curve"] = np.array([origin.name for origin in origins], object)[owner]
    columns["file"] = np.array([origin.file.name for origin in origins], object)[owner]
    ordered, low = columns, _under_floor(columns, curves, origins, owner)
    added = [from_names(patterns, origins)] if patterns else []
    if formulations is not None:
        values, unused = join(formulations, origins)
        added.append(values)
        notes += [f"No curve fits the formulations {unused[:10]}."] * bool(unused)
    wanted = np.ones(len(curves), bool)
    for values in added:
        wanted &= values.notna().any(axis=1).to_numpy()
        for name in values:
            if name in ordered:
                raise DataError(f"The files and the formulations both give {name!r}. Rename one.")
            ordered[name] = values[name].to_numpy()[owner]
    if not wanted.all():
        if not wanted.any():
            raise DataError("The formulations give no value for any curve. Fill them in.")
        left = {
            o.name: "no formulation" for o, kept in zip(origins, wanted, strict=True) if not kept
        }
        notes.append(f"Left out {listed(left)}.")
        ordered = {name: column[wanted[owner]] for name, column in ordered.items()}
        low, owner = low[wanted[owner]], owner[wanted[owner]]
    _mark(ordered, owner, low, notes)
    if any(curve.derived == "shear_rate" for curve in curves):
        notes.append("Where no column gives the shear rate, it is stress over viscosity.")
    first = {name: ordered.pop(name) for name in OWN_COLUMNS if name in ordered}
    return pd.DataFrame(first | ordered)


def _under_floor(
    columns: Columns, curves: Sequence[Curve], origins: Sequence[Origin], owner: np.ndarray
) -> np.ndarray:
    torques = [
        np.full(len(curve.columns["usable"]), np.nan) if curve.torque is None else curve.torque
        for curve in curves
    ]
    files = pd.factorize(np.array([str(origin.file) for origin in origins], object))[0][owner]
    rate, stress = columns["shear_rate"], columns["stress"]
    return columns["usable"] & under_floor(rate, stress, np.concatenate(torques), owner, files)


def _mark(columns: Columns, owner: np.ndarray, low: np.ndarray, notes: list[str]) -> None:
    """Say what each reading is a part of, and whether it can be fitted."""
    if "step" not in columns:
        kinds = by_curve(columns["shear_rate"], columns["stress"], owner)[0]
        columns["step"] = np.array(STEPS, object)[kinds]
    for flagged, reason in (
        (~columns["usable"], "missing, zero or negative"),
        (low, "under the instrument's torque floor"),
    ):
        if count := np.count_nonzero(flagged):
            notes.append(
                f"{count} of {len(low)} readings are {reason}. They are kept, with usable=False."
            )
    columns["usable"] = columns["usable"] & ~low


def _stacked(
    curves: Sequence[Curve], origins: Sequence[Origin], sizes: Sequence[int], notes: list[str]
) -> Columns:
    """Put the curves under one another, with NaN where one lacks a column."""
    scales = {
        curve.kelvin: origin.file.name
        for curve, origin in zip(curves, origins, strict=True)
        if "temperature" in curve.columns
    }
    if len(scales) > 1:
        raise DataError(
            f"{scales[True]} gives the unit of its temperature and {scales[False]} does not. "
            "Add it to the column's name, as in 'temperature (°C)'."
        )
    notes += ["The temperature has no unit, so it is kept as written."] * (False in scales)
    return {
        name: np.concatenate(
            [
                curve.columns[name] if name in curve.columns else np.full(size, np.nan)
                for curve, size in zip(curves, sizes, strict=True)
            ]
        )
        for name in dict.fromkeys(name for curve in curves for name in curve.columns)
    }
