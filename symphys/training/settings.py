"""What a fit was told of its rows, for the calls that fit its model again."""

from __future__ import annotations

from typing import Any

import numpy as np

from symphys.errors import DataError
from symphys.training.result import Fit
from symphys.training.rows.observations import Observations, observe


def settings_of(fit: Fit) -> dict[str, Any]:
    """Return `fit`'s options. Weights and sigmas are a column's name or a number, if they were."""
    rows = fit.observations
    used = dict(zip((own.text for own in rows.targets), rows.precisions > 0, strict=True))
    sigmas = {}
    for name, values in {**rows.sigmas, **rows.input_sigmas}.items():
        levels = np.unique(values[used.get(name, slice(None))])
        sigmas[name] = rows.option_columns.get(name, levels[0] if len(levels) == 1 else values)
    return {
        "target": [own.as_written for own in rows.targets],
        "loss": fit.loss,
        "weights": rows.option_columns.get("", rows.weights),
        "sigma": sigmas or None,
    }


def inherited(model: Any, table: Any, target: Any, weights: Any, sigma: Any) -> dict[str, Any]:
    """Return the options that were given. With no target, a fit's own fill the gaps."""
    given = {"target": target, "weights": weights, "sigma": sigma}
    if not isinstance(model, Fit) or target is not None:
        return given
    own = settings_of(model)
    if weights is not None or sigma is not None:
        return own | {"weights": weights, "sigma": sigma}
    arrays = (isinstance(v, np.ndarray) for v in (own["weights"], *(own["sigma"] or {}).values()))
    if any(arrays) and not is_fitted_to(model, observe(model.model, table, own["target"])):
        option = "sigma" if own["sigma"] else "weights"
        raise DataError(
            f"The fit had {option} for each of its rows, and these are other rows. "
            f"Give {option} again, or pass the fit's model to do without."
        )
    return own


def is_fitted_to(fit: Fit, rows: Observations) -> bool:
    """Whether these are the fit's own rows and targets, in the same order."""
    own = fit.observations
    return np.array_equal(own.measured, rows.measured, equal_nan=True) and all(
        np.array_equal(own.columns[name], rows.columns[name]) for name in fit.model.inputs
    )
