"""The Quemada model in time: one step as a model, and the simulation of a history of steps."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from symphys.data.columns import Data, find_column, raw_column
from symphys.errors import ModelError
from symphys.model.model import Model, as_model
from symphys.model.param import Param
from symphys.rheology.instruments.reading import flow_table
from symphys.rheology.kinetics.derivation import derive_kinetics
from symphys.rheology.kinetics.history import STEP_INPUTS, Protocol, Steps, steps_of
from symphys.rheology.laws.catalogue import EXPONENTS, defined
from symphys.symbolic.atoms import Array, symbol

if TYPE_CHECKING:
    import pandas as pd


def kinetic_model(params: Mapping[str, Any] | None = None, **definitions: Any) -> Model:
    """Return the model of one step at a constant shear rate.

    Its inputs are ``S_before``, ``shear_rate`` and ``duration``. It gives the structure ``S``, the
    ``stress`` and, as its output, the ``viscosity`` at the end of the step.

    Parameters
    ----------
    definitions
        For any of eta_0, eta_inf, tau, p and kappa_D: a value, a `Param` or an equation.
    params
        The parameters that those equations add.

    Examples
    --------
    >>> model = kinetic_model(eta_0=4, eta_inf=1, tau=1, p=1, kappa_D=0.5)
    >>> step = model.trace({"S_before": 1, "shear_rate": 3, "duration": [0, 100]})
    >>> step["S"], step["viscosity"].round(3)
    (array([1.  , 0.25]), array([4.   , 1.306]))
    """
    return defined(_neutral_model(), definitions, params)


@cache
def _neutral_model() -> Model:
    derived = derive_kinetics()
    inputs = {symbol("rate"): symbol("shear_rate"), symbol("t"): symbol("duration")}
    step = derived["step"].subs(symbol("k"), derived["relaxation"])
    nodes = {
        "theta": derived["drive"].subs(inputs),
        "S_eq": derived["equilibrium"],
        "S": step.subs(inputs),
        "stress": "viscosity*shear_rate",
        "viscosity": derived["viscosity"],
    }
    params = {name: Param(1.0, log=True) for name in ("eta_0", "eta_inf", "tau", "p", "kappa_D")}
    return Model(nodes, params | {"p": EXPONENTS["p"]}, ["0 <= S_before <= 1", "duration >= 0"])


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
        "hold": a row's rate has acted since the row before, as in a stepped test, and the result
        is exact. "ramp": the rate changes linearly from row to row.

    Returns
    -------
    pandas.DataFrame
        ``time``, ``shear_rate``, ``S``, ``viscosity`` and ``stress`` at each row, after any
        other columns that were used.

    Examples
    --------
    >>> model = kinetic_model(eta_0=4, eta_inf=1, tau=1, p=1, kappa_D=0.5)
    >>> simulate(model, {"time": [0, 1, 10], "shear_rate": 3}, preshear=0).round(3)
       time  shear_rate      S  viscosity  stress
    0   0.0         3.0  1.000      4.000  12.000
    1   1.0         3.0  0.352      1.472   4.416
    2  10.0         3.0  0.250      1.306   3.918
    """
    import pandas as pd

    model, table = as_step_model(model), flow_table(history)
    steps = steps_of(table, Protocol(by, preshear, between), model.inputs)
    trace = model.trace(last_steps(model, steps))
    shown = {name: trace[name] for name in ("shear_rate", "S", "viscosity", "stress")}
    named = [by or "curve", preshear, *(name for name in model.inputs if name not in STEP_INPUTS)]
    kept = {
        name: np.full(len(steps.clock), np.asarray(raw_column(table, name)))
        for name in named
        if isinstance(name, str) and find_column(table, name) is not None
    }
    return pd.DataFrame(kept | {"time": steps.clock, **shown}, getattr(table, "index", None))


def as_step_model(model: Any) -> Model:
    """Check that a model is one step of a structure that is linear in its earlier value."""
    model = as_model(model)
    names = (*model.inputs, *model.quantities)
    if not {*STEP_INPUTS, "S", "stress", "viscosity"} <= set(names) or model.groups:
        raise ModelError(
            "Kinetics needs a model from kinetic_model, whose parameters have one value each. "
            "To let one vary between samples, make it an equation of their columns."
        )
    if any("S_before" in step.inputs and "S" not in step.outputs for step in model.steps):
        raise ModelError("S must be linear in S_before, so no constant may depend on it.")
    return model


def last_steps(model: Model, steps: Steps) -> dict[str, Array]:
    """Return the model's inputs for the step that ends at each row."""
    fresh = steps.columns | {"S_before": np.zeros(len(steps.columns["duration"]))}
    structure = carry(model.evaluate("d(S, S_before)", fresh), model.evaluate("S", fresh))
    before = np.clip(structure[steps.ends - 1], 0, 1)
    return {name: values[steps.ends] for name, values in steps.columns.items()} | {
        "S_before": before
    }


def carry(memory: Array, added: Array) -> Array:
    """Solve ``x[i] = memory[i]*x[i - 1] + added[i]`` for each column of ``added``."""
    from scipy.linalg.lapack import dtbtrs

    bands = np.ones((2, len(memory)), order="F")
    bands[1, :-1] = -memory[1:]
    return dtbtrs(bands, added, uplo="L", diag="U")[0]
