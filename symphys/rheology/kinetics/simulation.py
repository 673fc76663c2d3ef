"""Follows a thixotropic law through a history of shear rates."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from symphys.data.columns import Data, find_column, raw_column
from symphys.model.model import Model
from symphys.rheology.instruments.reading import flow_table
from symphys.rheology.kinetics.history import Protocol
from symphys.rheology.kinetics.laws import STEP_INPUTS, as_kinetic

if TYPE_CHECKING:
    import pandas as pd


def simulate(
    model: Model,
    history: Data,
    by: str | None = None,
    preshear: float | str | None = None,
    between: str = "hold",
) -> pd.DataFrame:
    """Follow structure, viscosity and stress through a history of shear rates.

    Parameters
    ----------
    model
        From `kinetic_model`, or the ``model`` of a result of `fit_kinetics`.
    history
        Columns ``time`` and ``shear_rate``, or an instrument's file.
    by
        The column that tells independent histories apart. By default ``curve``, if there is one.
    preshear
        The rate, or a column of it, at which each sample was in equilibrium until time zero; 0 is
        rest. By default a history starts in equilibrium at its first row.
    between
        "hold": a row's rate has acted since the row before, as in a stepped test. "ramp": the
        rate changes linearly from row to row.

    Returns
    -------
    pandas.DataFrame
        ``time``, ``shear_rate``, ``S``, ``viscosity`` and ``stress`` at each row, after any
        other columns that were used.

    Examples
    --------
    >>> from symphys.rheology import kinetic_model
    >>> model = kinetic_model(eta_0=4, eta_inf=1, tau=1, p=1, kappa_D=0.5)
    >>> simulate(model, {"time": [0, 1, 10], "shear_rate": 3}, preshear=0).round(3)
       time  shear_rate      S  viscosity  stress
    0   0.0         3.0  1.000      4.000  12.000
    1   1.0         3.0  0.352      1.472   4.416
    2  10.0         3.0  0.250      1.306   3.918
    """
    import pandas as pd

    protocol, model, table = Protocol(by, preshear, between), as_kinetic(model), flow_table(history)
    model = protocol.applied_to(model) if model.states else model
    inputs = protocol.inputs(table, model)
    trace = inputs | model.trace(inputs)
    shown = {name: trace[name] for name in ("time", "shear_rate", "S", "viscosity", "stress")}
    others = [name for name in model.inputs if name not in (*STEP_INPUTS, "time")]
    kept = {
        name: np.full(len(shown["time"]), np.asarray(raw_column(table, name)))
        for name in (protocol.column, preshear, *others)
        if isinstance(name, str) and find_column(table, name) is not None
    }
    return pd.DataFrame(kept | shown, getattr(table, "index", None))
