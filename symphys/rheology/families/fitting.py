"""The public `fit_family`."""

from dataclasses import replace
from typing import Any

import numpy as np

from symphys.data.columns import Data
from symphys.errors import ModelError
from symphys.model.rules import Rules, as_rules
from symphys.model.values import as_count
from symphys.rheology.families.family import RISING, FamilyFit, audited
from symphys.rheology.families.forecast import forecast
from symphys.rheology.families.trend import SCALINGS
from symphys.rheology.families.validation import cross_validate_family
from symphys.rheology.instruments.measurements import TARGET, By
from symphys.rheology.instruments.sweeps import flow_curves
from symphys.training.rows.observations import observe
from symphys.training.validation import CrossValidation


def fit_family(
    data: Data,
    by: By,
    *,
    batch: str | None = None,
    rules: Rules = (),
    rising: bool = True,
    seed: int = 0,
) -> FamilyFit:
    """Fit flow curves across formulations, to predict the curve of one not yet made.

    Parameters
    ----------
    data
        A table with two of ``shear_rate``, ``stress`` and ``viscosity``, or the path of files that
        `read` takes. Holds, rests and rows that are not positive are left out, and the result says
        how many.
    by
        One or several columns: numbers, such as volume fraction, concentration, temperature or
        pH, or categories, such as the kind of gum. Names such as ``phi`` and ``temperature`` bring
        in what physics expects of them.
    batch
        A column that names the batch of each curve. Curves of one batch share its error.
    rules
        Inequalities such as ``"d(viscosity, c) > 0"``. The curves are moved as little as will
        obey them over the measured ranges, and the result carries their audit.
    rising
        Stress rises with rate by construction, and the result carries the proof.
    seed
        Fixes every random choice.

    Examples
    --------
    >>> c, rate = (grid.ravel() for grid in np.meshgrid([1, 2, 3, 5], np.logspace(-2, 2, 9)))
    >>> data = {"c": c, "shear_rate": rate, "stress": c**2 * (10 + rate**0.5)}
    >>> result = fit_family(data, by="c")
    >>> result.audit.verdict
    'proved'
    >>> round(result.yield_stress({"c": 4})[0], -1).item()
    160.0
    """
    if not isinstance(rising, bool | np.bool_):
        raise ModelError(f"rising is True or False, not {rising!r}.")
    rows, rules = flow_curves(data, by, categories=True).in_batches(batch), as_rules(rules)
    found = forecast(rows, rising, as_count(seed, "seed", least=0), rules)
    seen = replace(observe(found.model, rows.named, TARGET), source=None)
    # One curve alone says nothing of another, so with two there is none to hold out.
    error, of_shape = found.left_out() if len(rows.formulations[0]) > 2 else (None, None)
    return FamilyFit(
        found.model,
        seen,
        found.doubt.spread(found.model, seen),
        held_out={} if error is None else {TARGET: error},
        shape_rmse=of_shape,
        audit=audited(found.model, [*[RISING] * bool(rising), *rules]),
        notes=rows.notes + found.notes,
        laws=found.surface.master.weights,
        scalings={
            name: dict(zip(SCALINGS, odds.tolist(), strict=True))
            for name, odds in found.trend.scalings.items()
        },
        sweeps=rows.sweeps,
        batch=batch,
    )


def _cross_validate(data: Data, by: By | None = None, **options: Any) -> CrossValidation:
    return cross_validate_family(data, by or (), None if options.get("batch") else by, **options)


# `symphys.cross_validate` takes the function itself, as it takes anything with this method.
fit_family.cross_validate = _cross_validate  # type: ignore[attr-defined]
