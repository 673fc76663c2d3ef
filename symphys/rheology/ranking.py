"""Ranks flow laws: on one curve by AICc, and on a family by held-out curves."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from symphys.data.columns import Data
from symphys.display import Displayed, Table
from symphys.errors import DataError, FitError, ModelError
from symphys.model.model import Model, as_model
from symphys.model.param import Param
from symphys.model.values import as_count
from symphys.rheology.families.axes import Axis
from symphys.rheology.families.baselines import neighbours
from symphys.rheology.families.validation import OnCurves, held_out_curves
from symphys.rheology.instruments.measurements import TARGET, By, Measurements
from symphys.rheology.instruments.sweeps import flow_curves
from symphys.rheology.laws.catalogue import (
    CURVE_LAWS,
    EXPONENTS,
    PHI_LAWS,
    SHIFTS,
    defined,
    law_name,
)
from symphys.rheology.laws.fits import other_inputs, require_one_curve, started
from symphys.rheology.result import FlowFit
from symphys.symbolic.atoms import Array
from symphys.symbolic.printing import quote
from symphys.training.fit import fit
from symphys.training.result import Fit
from symphys.training.validation import compare

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EXACT = 1e-9
"""Fits with a smaller RMSE differ by rounding alone."""


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Displayed):
    """Fits by name, best first, with the ``criterion`` that each scored. Lower is better."""

    criterion: str
    scores: Mapping[str, float]
    fits: Mapping[str, Fit]
    notes: tuple[str, ...] = ()

    @property
    def law(self) -> str:
        """The name of the best law."""
        return next(iter(self.fits))

    @property
    def best(self) -> Fit:
        return self.fits[self.law]

    def blocks(self) -> list[str | Table]:
        rows = []
        for name, result in self.fits.items():
            remark = "not converged" if not result.converged else ""
            if result.undetermined:
                remark = f"undetermined: {', '.join(result.undetermined)}"
            score = f"{self.scores[name]:.4g}"
            rows.append((name, _free(result), f"{result.rmse:.3g}", score, remark))
        header = ("law", "parameters", "RMSE", self.criterion, "")
        return [f"Flow laws, fitted to {TARGET}", Table(header, rows), *self.notes]

    def plot(self) -> Figure:
        """Draw the best laws beside the data, and their residuals."""
        from symphys.rheology.figures import plot_laws

        return plot_laws(self.fits)


def _free(result: Fit) -> int:
    return sum(not param.fixed for param in result.model.params.values())


def aicc(result: Fit) -> float:
    """Return Akaike's criterion corrected for few rows, with the noise as one more parameter."""
    rows, count = result.observations.count, _free(result) + 1
    if rows <= count + 1:
        return math.inf
    return 2 * rows * math.log(max(result.rmse, _EXACT)) + 2 * count * rows / (rows - count - 1)


def _on_family(law: str, shift: str | None, rows: Measurements) -> Model:
    """Return a law whose scales are exponential in each column that it does not already use."""
    model = started(law, rows.table, shift)
    axes = [Axis.of(name, rows.table[name]) for name in rows.by if name not in model.inputs]
    scales = [k for k in started(law, rows.table).params if k not in EXPONENTS]
    scales = ["eta_f"] if law in PHI_LAWS else scales
    definitions, params = {}, {}
    for name in scales * bool(axes):
        params[f"{name}_mid"] = Param(model.params[name].value, log=True)
        terms = []
        for axis in axes:
            column = quote(axis.name)
            column = column if axis.offset is None else f"log({column} + {axis.offset!r})"
            params[slope := f"{name}_per_{axis.name}"] = Param(0.1 / axis.span)
            terms.append(f"{quote(slope)}*({column} - {axis.low + axis.span / 2:.6g})")
        definitions[name] = f"{name}_mid*exp({' + '.join(terms)})"
    return defined(model, definitions, params)


def _fitted(candidate: Any, seed: int, rows: Measurements) -> Fit:
    if isinstance(candidate, Model):
        return fit(candidate, dict(rows.table), TARGET, seed=seed)
    law, shift = candidate
    return fit(_on_family(law, shift, rows), dict(rows.table), TARGET, starts=1)


def _predicted(candidate: Any, seed: int, train: Measurements, test: Mapping[str, Array]) -> Array:
    return _fitted(candidate, seed, train).predict(test)


def _candidates(laws: Any, rows: Measurements) -> dict[str, Any]:
    if isinstance(laws, Mapping):
        models = {str(name): as_model(model) for name, model in laws.items()}
        if extra := {k for model in models.values() for k in other_inputs(model)} - set(rows.by):
            raise ModelError(f"A model uses {extra.pop()!r}. Name that column in by.")
        return models
    names: tuple[str, ...] = CURVE_LAWS
    if rows.by:
        # Its scales trade off, so that a fit of all their trends wanders for minutes.
        names = tuple(name for name in names if name != "quemada_yield")
        names += PHI_LAWS * ("phi" in rows.by)
    if laws is not None:
        names = tuple(map(law_name, [laws] if isinstance(laws, str) else laws))
    if "phi" not in rows.by and (needy := set(names) & set(PHI_LAWS)):
        raise ModelError(f"{needy.pop()} depends on the volume fraction, so it needs by='phi'.")
    found: dict[str, Any] = {name: (name, None) for name in names}
    if (
        "temperature" in rows.by
        and not rows.bare_temperature
        and rows.table["temperature"].min() > 100
    ):
        found |= {f"{name}, {shift}": (name, shift) for name in names for shift in SHIFTS}
    return found


def rank_laws(
    data: Data,
    by: By = (),
    laws: Sequence[str] | Mapping[str, Model] | None = None,
    *,
    folds: int | None = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Ranking:
    """Fit several flow laws, and order them.

    Parameters
    ----------
    data
        Flow curves, as in `fit_law`.
    by
        The formulation columns. Without them the data are one curve, and laws are ranked by AICc.
        With them, a law's scales are exponential in each column, and laws are ranked by the RMSE
        on held-out formulations. ``phi`` adds the laws that use it, and ``temperature`` the shifts.
    laws
        Some of `LAWS`, or a dict of your own models of ``viscosity``. By default, all that apply.
    folds, seed, n_jobs
        As in `cross_validate`.

    Examples
    --------
    >>> rate = np.logspace(-2, 2, 12)
    >>> rank_laws({"shear_rate": rate, "stress": 5 + 2 * rate**0.4}).law
    'herschel_bulkley'
    """
    rows, seed = flow_curves(data, by), as_count(seed, "seed", least=0)
    if not rows.by:
        require_one_curve(rows)
    candidates, fits, notes = _candidates(laws, rows), {}, list(rows.notes)
    if rows.bare_temperature:
        notes.append("The temperature has no unit, so no Arrhenius or WLF shift was tried.")
    failures = []
    for name, candidate in candidates.items():
        try:
            fits[name] = _fitted(candidate, seed, rows)
        except (DataError, FitError) as error:
            failures.append(f"{name} could not be fitted: {error}")
    if not fits:
        raise FitError(failures[0] if failures else "laws names no law.")
    if rows.by:
        methods = {
            name: OnCurves(partial(_predicted, candidates[name], seed), rows) for name in fits
        }
        methods[" neighbours"] = OnCurves(neighbours, rows)
        held = held_out_curves(rows, (), folds, seed)
        found = compare(TARGET, np.log10(rows.table["viscosity"]), held, methods, n_jobs).scores
        notes.append(f"Interpolating between neighbouring curves gives {found[' neighbours']:.4g}.")
        scores = {name: math.inf if math.isnan(found[name]) else found[name] for name in fits}
        unscored = "could not predict some held-out curve"
    else:
        scores = {name: aicc(result) for name, result in fits.items()}
        unscored = "has too many parameters for so few rows"
    if math.inf in scores.values():
        notes.append(f"A law that scores inf {unscored}.")
    order = sorted(fits, key=lambda name: (scores[name], _free(fits[name])))
    return Ranking(
        "held-out RMSE" if rows.by else "AICc",
        {name: scores[name] for name in order},
        {name: FlowFit.of(fits[name], notes=rows.notes + fits[name].notes) for name in order},
        (*notes, *failures),
    )
