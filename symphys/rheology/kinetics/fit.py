"""Fits a thixotropic law to measured histories."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from symphys.data.columns import Data, columns, labels
from symphys.errors import DataError, ModelError
from symphys.model.model import Model
from symphys.model.values import as_number
from symphys.rheology.instruments.measurements import TARGET, measurements
from symphys.rheology.instruments.reading import flow_table
from symphys.rheology.kinetics.history import History, Protocol
from symphys.rheology.kinetics.laws import as_kinetic, kinetic_model, without_lag
from symphys.rheology.kinetics.result import KineticFit
from symphys.training.fit import fit
from symphys.training.recipes.solved import HeldOut
from symphys.training.result import Fit
from symphys.training.rows.observations import observe
from symphys.training.uncertainty.spread import Spread

_ROUNDING = 1e-16
_SIGNIFICANT = 4.0
"""Two standard errors, squared."""
_SPEEDS = ("kappa_D", "building")


def fit_kinetics(
    data: Data,
    by: str | None = None,
    preshear: float | str | None = None,
    between: str = "hold",
    settle: float | None = None,
    params: Mapping[str, Any] | None = None,
    law: str = "quemada",
    **definitions: Any,
) -> KineticFit:
    """Fit a thixotropic law to the log10 viscosity of steps or ramps.

    Parameters
    ----------
    data
        Columns ``time``, ``shear_rate`` and ``stress`` or ``viscosity``, or an instrument's file.
        A row that is not usable still shears the sample, but is not compared.
    by, preshear, between
        As in `simulate`.
    settle
        Readings at a ``time`` below this are not compared, as the motor had not yet settled.
    law, params, definitions
        As in `kinetic_model`. Starting values that are not given are found from the data.

    Examples
    --------
    >>> from symphys.rheology import simulate
    >>> truth = kinetic_model(eta_0=4, eta_inf=0.1, tau=2, p=0.8, kappa_D=0.05)
    >>> steps = {"time": np.arange(120.0), "shear_rate": np.repeat([0.1, 1, 10, 0.1], 30)}
    >>> round(fit_kinetics(simulate(truth, steps)).params["kappa_D"], 6)
    0.05
    """
    model, protocol = (
        as_kinetic(kinetic_model(params, law, **definitions)),
        Protocol(by, preshear, between),
    )
    table, lagging = flow_table(data), protocol.applied_to(model)
    history, found = protocol.read(table, lagging), measurements(table)
    viscosity, notes = np.full(len(found.usable), np.nan), list(found.notes)
    viscosity[found.usable] = found.table["viscosity"]
    if settle is not None:
        early = found.usable & (columns(table, ["time"])["time"] < as_number(settle, "settle"))
        viscosity[early] = np.nan
        notes.append(f"Left out {np.count_nonzero(early)} more rows, before {settle:g} s.")
    history["viscosity"], used = viscosity, np.isfinite(viscosity)
    free = [name for name, param in model.params.items() if not param.fixed]
    if not free and all(net.frozen for net in model.nets.values()):
        raise ModelError("There is nothing to fit: every parameter is fixed.")
    if (count := np.count_nonzero(used)) <= len(free):
        raise DataError(f"{count} usable rows are too few to fit {len(free)} parameters.")
    _require_a_change(history, protocol)

    lagging = _with_guesses(lagging, history, {*definitions, *(params or ())})
    result = fit(lagging, history, TARGET)
    equilibrium = _equilibrium_rmse(result.model, {k: v[used] for k, v in history.items()})
    noise = max(result.rmse**2 / (count - len(free)), _ROUNDING)
    if equilibrium**2 - result.rmse**2 < _SIGNIFICANT * noise:
        result = _speed_unknown(result, [name for name in free if name in _SPEEDS])
    in_time = None if model.states else result
    if in_time:
        history = {k: v[used] for k, v in protocol.steps(history, result.model).items()}
        result = _as_steps(result, model, history, used)
    notes.append(f"With instant equilibrium the RMSE is {equilibrium:.4g}.")
    result = replace(result, notes=(*result.notes, *notes))
    return KineticFit(
        **{field.name: getattr(result, field.name) for field in fields(Fit)},
        equilibrium_rmse=equilibrium,
        protocol=protocol,
        in_time=in_time,
        times=history["time"],
        histories=list(map(str, history[protocol.column])),
    )


def _equilibrium_rmse(fitted: Model, rows: History) -> float:
    """Refit the constants with no lag. Networks stay as they were learned."""
    steady = without_lag(fitted)
    steady = steady.updated(nets=steady.freeze().nets).part("viscosity")
    if all(param.fixed for param in steady.params.values()):
        return math.sqrt(np.mean(np.log10(steady.predict(rows) / rows["viscosity"]) ** 2))
    return fit(steady, rows, TARGET).rmse


def _speed_unknown(result: Fit, speeds: list[str]) -> Fit:
    """Any faster kinetics would fit as well, whatever the slope at the solution suggests."""
    tangles = [(name,) for name in speeds if name not in result.undetermined]
    return replace(
        result,
        stderr={**result.stderr, **dict.fromkeys(speeds, math.inf)},
        tangles=(*result.tangles, *tangles),
        notes=(*result.notes, "The kinetics fit no better than instant equilibrium."),
    )


def _as_steps(result: Fit, step: Model, rows: History, used: np.ndarray) -> Fit:
    """Return the same fit with the closed form of one step for its model."""
    seen, spread = replace(observe(step, rows, TARGET), source=None), result.spread
    model = step.updated(result.model.params, result.model.nets, seen.ranges(step))
    assert isinstance(spread, Spread)
    if held := spread.held:
        kept = used[held.rows]
        held = HeldOut((np.cumsum(used) - 1)[held.rows[kept]], held.errors[:, kept])
    spread = replace(spread, model=model, rows=seen, held=held)
    return replace(result, model=model, observations=seen, spread=spread)


def _require_a_change(history: History, protocol: Protocol) -> None:
    names, codes = labels(history, protocol.column)
    rate, before = history["shear_rate"], protocol.preshear
    low, high = np.full(len(names), math.inf), np.zeros(len(names))
    earlier = history[before] if isinstance(before, str) else rate if before is None else before
    for values in (rate, earlier):
        np.minimum.at(low, codes, np.abs(values))
        np.maximum.at(high, codes, np.abs(values))
    if (high <= 1.05 * low).all():
        raise DataError(
            "The shear rate does not change within any history, so nothing shows how fast the "
            "structure does. Give the rate before time zero with preshear= (0 for rest), or join "
            "the intervals of a test with by='file'."
        )


def _with_guesses(model: Model, history: History, given: Collection[str]) -> Model:
    """Start each constant that the user has not given on the scale of the data."""
    used = np.isfinite(history["viscosity"])
    rate, viscosity = history["shear_rate"][used], history["viscosity"][used]
    middle, stress = math.sqrt(rate.min() * rate.max()), rate * viscosity
    speed = 10 / (np.ptp(history["time"]) or 1.0)
    guesses = {
        "eta_0": 2 * viscosity.max(),
        "eta_inf": viscosity.min() / 2,
        "tau": 1 / middle,
        "breaking": speed / middle,
        **dict.fromkeys(_SPEEDS, speed),
        **dict.fromkeys(("yield_0", "yield_1"), stress.min() / 2),
        **dict.fromkeys(("K_0", "K_1"), np.median(stress / np.sqrt(rate)) / 2),
    }
    return model.with_values({k: v for k, v in guesses.items() if k in {*model.params} - {*given}})
