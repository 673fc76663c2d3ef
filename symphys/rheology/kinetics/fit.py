"""Fits the Quemada kinetics to measured histories."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import fields, replace
from itertools import product
from typing import Any, cast

import numpy as np

from symphys.data.columns import Data, columns
from symphys.errors import DataError, FitError, ModelError
from symphys.model.model import Model
from symphys.model.param import Param
from symphys.model.values import as_number
from symphys.rheology.instruments.measurements import TARGET, measurements
from symphys.rheology.instruments.reading import flow_table
from symphys.rheology.kinetics.history import (
    FOREVER,
    Indices,
    Protocol,
    Steps,
    steps_of,
)
from symphys.rheology.kinetics.problem import ChainProblem
from symphys.rheology.kinetics.result import KineticFit
from symphys.rheology.kinetics.simulation import as_step_model, kinetic_model, last_steps
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import Solution
from symphys.training.optimisers.marquardt import marquardt
from symphys.training.problem.observations import observe
from symphys.training.problem.problem import Problem
from symphys.training.recipes.solved import Solved
from symphys.training.result import Fit
from symphys.training.summary import summarise
from symphys.training.uncertainty.bands import Calibrated

_SEARCHED, _SHORT, _LONG = 4, 40, 1000
_ROUNDING = 1e-20
_SIGNIFICANT = 4.0
"""Two standard errors, squared."""


def fit_kinetics(
    data: Data,
    by: str | None = None,
    preshear: float | str | None = None,
    between: str = "hold",
    settle: float | None = None,
    params: Mapping[str, Any] | None = None,
    **definitions: Any,
) -> KineticFit:
    """Fit eta_0, eta_inf, tau, p and kappa_D to the log10 viscosity of steps or ramps.

    Parameters
    ----------
    data
        Columns ``time``, ``shear_rate`` and ``stress`` or ``viscosity``, or an instrument's file.
        A row that is not usable still shears the sample, but is not compared.
    by, preshear, between
        As in `simulate`.
    settle
        Readings at a ``time`` below this are not compared, as the motor had not yet settled.
    params, definitions
        As in `kinetic_model`. Starting values that are not given are found from the data.

    Examples
    --------
    >>> from symphys.rheology import simulate
    >>> truth = kinetic_model(eta_0=4, eta_inf=0.1, tau=2, p=0.8, kappa_D=0.05)
    >>> steps = {"time": np.arange(120.0), "shear_rate": np.repeat([0.1, 1, 10, 0.1], 30)}
    >>> round(fit_kinetics(simulate(truth, steps)).params["kappa_D"], 6)
    0.05
    """
    model = as_step_model(kinetic_model(params, **definitions))
    if not all(net.frozen for net in model.nets.values()):
        raise ModelError("fit_kinetics fits constants and equations, and cannot train a network.")
    table, protocol = flow_table(data), Protocol(by, preshear, between)
    steps, found = steps_of(table, protocol, model.inputs), measurements(table)
    rows, viscosity = np.flatnonzero(found.usable), found.table["viscosity"]
    notes = list(found.notes)
    if settle is not None:
        settled = columns(table, ["time"])["time"][rows] >= as_number(settle, "settle")
        rows, viscosity = rows[settled], viscosity[settled]
        notes.append(f"Left out {np.count_nonzero(~settled)} more rows, before {settle:g} s.")
    free = [name for name, param in model.params.items() if not param.fixed]
    if not free:
        raise ModelError("There is nothing to fit: every parameter is fixed.")
    if len(rows) <= len(free):
        raise DataError(f"{len(rows)} usable rows are too few to fit {len(free)} parameters.")
    _require_a_change(steps)

    with np.errstate(all="ignore"):
        problem = _problem(model, steps, rows, viscosity)
        given, guesses = {*definitions, *(params or ())}, _guesses(steps, rows, viscosity)
        starts = _starts(problem, {k: v for k, v in guesses.items() if k not in given})
        endless = {"duration": np.full_like(steps.columns["duration"], FOREVER)}
        instant = _problem(model, replace(steps, columns=steps.columns | endless), rows, viscosity)
        steady = _solve(instant, starts)
        solution = _solve(problem, starts)

    inputs = last_steps(problem.coordinates.model_at(solution.vector), steps)
    seen = observe(
        model, {k: v[rows] for k, v in inputs.items()} | {"viscosity": viscosity}, TARGET
    )
    result = summarise(Solved(seen, cast(Problem, problem), solution))
    equilibrium = math.sqrt(steady.cost / len(rows))
    notes.append(f"With instant equilibrium the RMSE is {equilibrium:.4g}.")
    noise = max(solution.cost / (len(rows) - len(free)), _ROUNDING)
    if "kappa_D" in free and steady.cost - solution.cost < _SIGNIFICANT * noise:
        result = _speed_unknown(result)
    result = replace(result, spread=Calibrated.of(result.residuals), notes=(*result.notes, *notes))
    parts = {field.name: getattr(result, field.name) for field in fields(Fit)}
    return KineticFit(
        **parts,
        equilibrium_rmse=equilibrium,
        protocol=protocol,
        times=steps.clock[rows],
        histories=[str(steps.names[index]) for index in steps.history[rows]],
    )


def _speed_unknown(result: Fit) -> Fit:
    """Any faster kinetics would fit as well, whatever the slope at the solution suggests."""
    tangles = [] if "kappa_D" in result.undetermined else [("kappa_D",)]
    note = "The kinetics fit no better than that."
    return replace(
        result,
        stderr={**result.stderr, "kappa_D": math.inf},
        tangles=(*result.tangles, *tangles),
        notes=(*result.notes, note),
    )


def _require_a_change(steps: Steps) -> None:
    rate, opens = np.abs(steps.columns["shear_rate"]), steps.columns["duration"] == FOREVER
    starts = np.flatnonzero(opens)
    if (np.maximum.reduceat(rate, starts) <= 1.05 * np.minimum.reduceat(rate, starts)).all():
        raise DataError(
            "The shear rate does not change within any history, so nothing shows how fast the "
            "structure does. Give the rate before time zero with preshear= (0 for rest), or join "
            "the intervals of a test with by='file'."
        )


def _problem(model: Model, steps: Steps, rows: Indices, viscosity: Array) -> ChainProblem:
    last = {name: values[steps.ends[rows]] for name, values in steps.columns.items()}
    observed = observe(model, last | {"S_before": 0.0, "viscosity": viscosity}, TARGET)
    return ChainProblem(model, steps, rows, observed)


def _guesses(steps: Steps, rows: Indices, viscosity: Array) -> dict[str, list[float]]:
    """Return values worth trying for each constant, from the scales of the data."""
    rate = steps.columns["shear_rate"][steps.ends[rows]]
    duration = steps.columns["duration"]
    timed = duration[(duration > 0) & (duration < FOREVER)]
    span = timed.sum() / len(steps.names) if len(timed) else 1.0
    return {
        "eta_0": [1.2 * viscosity.max(), 10 * viscosity.max()],
        "eta_inf": [viscosity.min() / 1.2],
        "tau": list(np.geomspace(1 / rate.max(), 10 / rate.min(), 4)),
        "p": [0.5, 1.0],
        "kappa_D": list(np.geomspace(0.1, 1000, 5) / span),
    }


def _starts(problem: ChainProblem, guesses: Mapping[str, list[float]]) -> list[Array]:
    """Return every combination of the guesses, with the user's starts for the other parameters."""
    coordinates = problem.coordinates
    choices = [
        [_coordinate(param, value) for value in guesses[name]] if name in guesses else [start]
        for (name, param), start in zip(coordinates.free.items(), coordinates.start, strict=True)
    ]
    return list(map(np.array, product(*choices)))


def _coordinate(param: Param, value: float) -> float:
    return math.log(value) if param.log else value


def _solve(problem: ChainProblem, starts: list[Array]) -> Solution:
    """Run briefly from the most promising starts, and then to the end from the best."""

    def run(vector: Array, iterations: int) -> Solution:
        return marquardt(problem, vector, iterations)

    costs = np.array([problem.at(start).cost for start in starts])
    distinct = np.unique(costs, return_index=True)[1][:_SEARCHED]
    best = min((run(starts[index], _SHORT) for index in distinct), key=lambda found: found.cost)
    if best.cost == math.inf:
        raise FitError("The model has no finite viscosity at any start. Check the values given.")
    return best if best.converged else run(best.vector, _LONG)
