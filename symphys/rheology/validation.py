"""Cross-validation that sets a fit of flow curves beside what needs no physics."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from symphys.data.alignment import aligned
from symphys.data.columns import Data, as_table, raw_column
from symphys.errors import ModelError
from symphys.model.model import Model, as_model
from symphys.model.values import as_count
from symphys.rheology.families.baselines import interpolate_neighbours, plain_network
from symphys.rheology.families.family import fit_family, is_family, is_rising
from symphys.rheology.families.forecast import forecast
from symphys.rheology.instruments.measurements import TARGET, Measurements, measurements, rows_of
from symphys.rheology.laws.fits import other_inputs
from symphys.symbolic.atoms import Array
from symphys.symbolic.parser import rename
from symphys.symbolic.printing import source_text
from symphys.training import validation
from symphys.training.fit import fit
from symphys.training.problem.observations import observe
from symphys.training.problem.targets import read_target
from symphys.training.validation import CrossValidation, Method, Refit, compare, split

Predictor = Callable[[Measurements, Mapping[str, Array]], Array]
"""Given the training rows and some inputs, returns the viscosity at those."""

_RATES = ("shear_rate", "rate")
_MEASURED = {"viscosity": "viscosity", "eta": "viscosity", "stress": "stress"}


def _family(rising: bool, seed: int, train: Measurements, test: Mapping[str, Array]) -> Array:
    return forecast(train, rising, seed).model.predict(test)


def neighbours(train: Measurements, test: Mapping[str, Array]) -> Array:
    curves = {} if train.curves is None else {"curve": train.curves}
    return interpolate_neighbours({**train.table, **curves}, test, train.by)


def _plain_network(seed: int, train: Measurements, test: Mapping[str, Array]) -> Array:
    return fit(plain_network(train.by), dict(train.table), TARGET, seed=seed).predict(test)


@dataclass(frozen=True)
class OnCurves:
    """The method that scores a predictor of viscosity on a formula of viscosity or stress."""

    predictor: Predictor
    rows: Measurements
    target: str = TARGET

    def __call__(self, train: np.ndarray, test: np.ndarray) -> Array:
        held = {k: v for k, v in self.rows.take(test).table.items() if k != "viscosity"}
        viscosity = self.predictor(self.rows.take(train), held)
        return _scored(self.target, held | {"viscosity": viscosity})


def _scored(target: str, table: Mapping[str, Array]) -> Array:
    return Model({"stress": "viscosity*shear_rate", "the target": target}).predict(table)


def cross_validate(
    model: Any,
    data: Data,
    by: str | Sequence[str] | None = None,
    *,
    target: Any = None,
    folds: int | None = None,
    seed: int = 0,
    weights: Any = None,
    baselines: Mapping[str, Model] | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> CrossValidation:
    """Measure a model's error on rows that it was not fitted to.

    When whole flow curves are held out, interpolation between the neighbouring curves and a plain
    network are scored beside the model.

    Parameters
    ----------
    model
        A model or a fit, which is fitted afresh on each fold. For a family of flow curves, the
        result of `fit_family`, or that function itself with ``by`` naming the formulation.
    by
        One or several columns. Rows that agree in them are held out together. Without it, rows
        are held out at random, and a family's formulations in turn.
    folds
        By default, one for each group up to 20 groups, ten for more, and five without groups.
    baselines
        Other models to fit on the same folds, by name.
    n_jobs
        Workers, as in joblib. The result does not depend on it.
    target, seed, weights, options
        As in `fit`.

    Examples
    --------
    >>> line = Model({"y": "a*x"}, params={"a": 1})
    >>> data = {"x": [1, 2, 3, 4], "y": [2, 4, 6, 9], "run": ["A", "A", "B", "B"]}
    >>> round(cross_validate(line, data, by="run").errors["B"], 3)
    0.707
    """
    seed, groups = as_count(seed, "seed", least=0), [by] if isinstance(by, str) else list(by or ())
    if model is fit_family or is_family(model := as_model(model)):
        rising = options.pop("rising", model is fit_family or is_rising(model))
        if options or weights is not None:
            raise ModelError(f"A family's fit takes no {next(iter(options), 'weights')}.")
        rows = measurements(data, groups if model is fit_family else other_inputs(model))
        target = source_text(TARGET if target is None else target)
        methods: dict[str, Method] = {
            "model": OnCurves(partial(_family, rising, seed), rows, target)
        }
        for name, other in (baselines or {}).items():
            own = observe(as_model(other), rows.with_stress, target)
            methods[name] = Refit.of(as_model(other), own, seed=seed)
        held = held_out_curves(rows, groups, folds, seed)
        result = compare(target, _scored(target, rows.table), held, methods, n_jobs)
        return _with_baselines(result, rows, target, seed, n_jobs)

    data = as_table(data)
    weights = aligned(weights, data, "weights")
    flow = _as_flow(model, data, target) if groups else None
    if flow and flow[0].notes:
        usable = flow[0].usable
        data = rows_of(data, usable)
        weights = np.asarray(weights)[usable] if np.shape(weights) == usable.shape else weights
    settings = {"target": target, "folds": folds, "seed": seed, "weights": weights}
    options |= settings | {"baselines": baselines, "n_jobs": n_jobs}
    result = validation.cross_validate(model, data, by, **options)
    return _with_baselines(result, *flow, seed, n_jobs) if flow else result


def held_out_curves(
    rows: Measurements, groups: Sequence[str], folds: int | None, seed: int
) -> dict[Any, np.ndarray]:
    """Return each fold's rows: by some columns, or else by formulation."""
    places, owner = rows.formulations
    table = rows.labelled([name for name in groups if name not in rows.table])
    table |= {name: places[owner, k] for k, name in enumerate(rows.by)}
    return split(table, len(rows), groups or rows.by, folds, seed)


def _as_flow(model: Model, table: Any, target: Any) -> tuple[Measurements, str] | None:
    """Return the rows and the target under the names of flow curves, if that is what they are."""
    goal = read_target(model, target, table)
    rate = next((name for name in _RATES if name in model.inputs), None)
    quantity, column = next(iter(goal.measured.items()))
    meant = _MEASURED.get(column) or _MEASURED.get(quantity)
    by = [name for name in model.inputs if name != rate]
    if not (rate and meant and by) or len(goal.measured) > 1 or set(by) & set(_MEASURED):
        return None
    names = {"shear_rate": rate, meant: column} | {name: name for name in by}
    names |= {name: name for name in ("curve", "usable") if name in table}
    view = {name: raw_column(table, own) for name, own in names.items()}
    if np.ndim(view["shear_rate"]) != 1 or len(np.unique(view["shear_rate"])) < 2:
        return None
    return measurements(view, by), rename(goal.text, {rate: "shear_rate", quantity: meant})


def _with_baselines(
    result: CrossValidation, rows: Measurements, target: str, seed: int, n_jobs: int | None
) -> CrossValidation:
    predictors: dict[str, Predictor] = {
        "neighbours": neighbours,
        "plain network": partial(_plain_network, seed),
    }
    methods = {name: OnCurves(own, rows, target) for name, own in predictors.items()}
    extra = compare(result.target, result.observed, result.folds, methods, n_jobs)
    merged = {**result.methods, **extra.methods, **result.methods}
    return replace(result, methods=merged, notes=rows.notes + result.notes + extra.notes)
