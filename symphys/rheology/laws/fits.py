"""Fits a named flow law to one curve, or to several at once."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from symphys.data.columns import Data
from symphys.errors import DataError
from symphys.model.model import Model
from symphys.model.param import Param
from symphys.rheology.instruments.measurements import TARGET, Measurements
from symphys.rheology.instruments.sweeps import flow_curves
from symphys.rheology.laws.catalogue import defined, law_name, plain_model, shift_name
from symphys.rheology.laws.starts import shift_values, starting_values
from symphys.rheology.result import FlowFit
from symphys.training.fit import fit
from symphys.training.result import Fit

_FIT_OPTIONS = (
    "rules",
    "seed",
    "starts",
    "loss",
    "solver",
    "enforce",
    "domain",
    "where",
    "timeout",
)


def flow_law(
    law: str,
    data: Data = None,
    shift: str | None = None,
    params: Mapping[str, Param | float] | None = None,
    **definitions: Any,
) -> Model:
    """Return a flow law as a model of ``viscosity`` from ``shear_rate``.

    Parameters
    ----------
    law
        One of `LAWS`.
    data
        Flow curves, from which the law takes its starting values.
    shift
        "arrhenius" or "wlf": the law sees ``a_T*shear_rate``, with ``temperature`` in kelvin.
    params
        The parameters that your equations add.
    definitions
        For any of the law's parameters: a starting value, a `Param`, an equation or a `Net`.

    Examples
    --------
    >>> flow_law("bingham", yield_stress=10, eta_inf=2).predict({"shear_rate": 5})
    array([4.])
    >>> flow_law("power_law", K="A*c**3", params={"A": 1}).inputs
    ('c', 'shear_rate')
    """
    law, shift = law_name(law), shift_name(shift)
    model = plain_model(law, shift)
    if data is not None:
        model = started(law, _measured(data, model, shift).table, shift)
    return defined(model, definitions, params)


def _measured(data: Data, model: Model, shift: str | None) -> Measurements:
    rows = flow_curves(data, other_inputs(model))
    if shift:
        rows.require_kelvin()
    return rows


def other_inputs(model: Model) -> list[str]:
    return [name for name in model.inputs if name != "shear_rate"]


def started(law: str, table: Mapping[str, Any], shift: str | None = None) -> Model:
    """Return a law with starting values from some checked columns."""
    model, factor = plain_model(law, shift), np.ones(1)
    if shift:
        model = model.with_values(shift_values(shift, table))
        factor = model.part("a_T").predict(table)
    phi = table["phi"] if "phi" in model.inputs else 0.0
    rate, viscosity = table["shear_rate"] * factor, table["viscosity"] / factor
    return model.with_values(starting_values(law, rate, viscosity, phi))


def fit_law(
    data: Data,
    law: str,
    shift: str | None = None,
    params: Mapping[str, Param | float] | None = None,
    **settings: Any,
) -> FlowFit:
    """Fit a flow law to the logarithm of viscosity, from its own starting values.

    Parameters
    ----------
    data
        A table with two of ``shear_rate``, ``stress`` and ``viscosity``, or the path of an
        instrument's file. Rows that are not positive are left out, and the result says how many.
    law, shift, params
        As in `flow_law`.
    settings
        Definitions of the law's parameters, as in `flow_law`, and the options of `fit`.

    Examples
    --------
    >>> curve = {"shear_rate": [1, 4, 9, 16, 25], "stress": [12, 14, 16, 18, 20]}
    >>> {k: round(v, 6) for k, v in fit_law(curve, "herschel_bulkley").params.items()}
    {'yield_stress': 10.0, 'K': 2.0, 'n': 0.5}
    """
    law, shift = law_name(law), shift_name(shift)
    options = {name: settings.pop(name) for name in _FIT_OPTIONS if name in settings}
    draft = defined(plain_model(law, shift), settings, params)
    rows = _measured(data, draft, shift)
    if not rows.by and not draft.groups:
        require_one_curve(rows)
        options.setdefault("starts", None if settings else 1)
    model = defined(started(law, rows.table, shift), settings, params)
    result = fit(model, rows.labelled(list(model.groups)), TARGET, **options)
    return FlowFit.of(result, notes=rows.notes + result.notes)


def require_one_curve(rows: Measurements) -> None:
    if rows.curves is not None and (count := len(np.unique(rows.curves))) > 1:
        raise DataError(
            f"The data hold {count} curves, and a law with constant parameters describes one. "
            "Select one, use fit_family(data, by=...), or drop the column 'curve' to pool them."
        )


def fit_plain(law: str, rate: Any, viscosity: Any) -> Fit:
    """Fit one curve whose readings are known to be positive."""
    table = {"shear_rate": rate, "viscosity": viscosity}
    return fit(started(law, table), table, TARGET, starts=1)


def determined(result: Fit) -> dict[str, float]:
    """Return a fit's parameters, with NaN for the undetermined, and its RMSE."""
    values = {k: np.nan if k in result.undetermined else v for k, v in result.params.items()}
    return values | {"rmse": result.rmse}
