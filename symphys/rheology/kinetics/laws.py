"""Laws of a structure that builds at rest and breaks in shear."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any

from symphys.errors import ModelError
from symphys.model import graph
from symphys.model.dynamics.system import names_read
from symphys.model.graph import Root
from symphys.model.model import Model, as_model
from symphys.model.param import Param
from symphys.model.state import State
from symphys.model.values import one_of
from symphys.rheology.kinetics.derivation import derive_kinetics
from symphys.rheology.laws.catalogue import EXPONENTS, defined
from symphys.symbolic.atoms import symbol
from symphys.symbolic.printing import source_text

STEP_INPUTS = ("S_before", "shear_rate", "duration")
_LEAST_RATE = 1e-12
"""A yield stress has no finite viscosity at rest, so slower rates have this one's."""


def kinetic_model(
    params: Mapping[str, Any] | None = None, law: str = "quemada", **definitions: Any
) -> Model:
    """Return a thixotropic law, which gives the structure ``S``, ``stress`` and ``viscosity``.

    Quemada's is the closed form of one step, with the inputs ``S_before``, ``shear_rate`` and
    ``duration``. In Houska's, and wherever a constant depends on ``S``, ``S`` is a `State`.

    Parameters
    ----------
    law
        "quemada", with the constants eta_0, eta_inf, tau, p and kappa_D; or "houska", which has a
        yield stress, with yield_0, yield_1, K_0, K_1, n, building, breaking and m.
    definitions
        For any constant: a value, a `Param`, an equation or a `Net`.
    params
        The parameters that those equations add.

    Examples
    --------
    >>> model = kinetic_model(eta_0=4, eta_inf=1, tau=1, p=1, kappa_D=0.5)
    >>> step = model.trace({"S_before": 1, "shear_rate": 3, "duration": [0, 100]})
    >>> step["S"], step["viscosity"].round(3)
    (array([1.  , 0.25]), array([4.   , 1.306]))
    """
    law = one_of(law, list(_LAWS), "a thixotropic law")
    # With any initial value, until it is known what the constants depend on.
    model = defined(_LAWS[law](), definitions, params)
    readers = [names for names, node in model.nodes.items() if "S" in graph.names_used(node)]
    if law == "quemada" and readers == [("S",), ("viscosity",)]:
        return Model(model.nodes | {("S",): _step()}, model.params, _STEP_REQUIRES)
    rate = model.states["S"].rate
    settled = model.nodes["S_eq",]
    if "S" in names_read(model.draft("S_eq")):
        settled = Root(f"({rate})(S=S_eq)", (0, 1))
    return model.replaced({"S_eq": settled, "S": State(rate, "S_eq")})


@cache
def _quemada() -> Model:
    derived = derive_kinetics()
    nodes = {
        "theta": derived["drive"].subs(symbol("rate"), symbol("shear_rate")),
        "S_eq": derived["equilibrium"],
        "S": State(derived["kinetics"], 1),
        "stress": "viscosity*shear_rate",
        "viscosity": derived["viscosity"],
    }
    params = {name: Param(1.0, log=True) for name in ("eta_0", "eta_inf", "tau", "p", "kappa_D")}
    return Model(nodes, params | {"p": EXPONENTS["p"]})


@cache
def _houska() -> Model:
    nodes = {
        "breakage": "breaking * abs(shear_rate)**m",
        "S_eq": "building / (building + breakage)",
        "S": State("building*(1 - S) - breakage*S", 1),
        "yield_stress": "yield_0 + yield_1*S",
        "speed": f"max(abs(shear_rate), {_LEAST_RATE})",
        "stress": "viscosity*shear_rate",
        "viscosity": "yield_stress/speed + (K_0 + K_1*S) * speed**(n - 1)",
    }
    params = dict.fromkeys(("yield_0", "yield_1", "K_0", "K_1"), Param(1.0, bounds=(0, None)))
    params |= {"n": EXPONENTS["n"], "building": Param(1.0, log=True)}
    return Model(
        nodes, params | {"breaking": Param(1.0, log=True), "m": Param(1, bounds=(0.05, 4))}
    )


_LAWS = {"quemada": _quemada, "houska": _houska}
_STEP_REQUIRES = ("0 <= S_before <= 1", "duration >= 0")


@cache
def _step() -> str:
    derived = derive_kinetics()
    known = {symbol("k"): derived["relaxation"], symbol("t"): symbol("duration")}
    return source_text(derived["step"].subs(known))


def as_kinetic(thing: Any) -> Model:
    """Check that a model is one that `kinetic_model` could have made."""
    model = as_model(thing)
    wanted = {"shear_rate", "S", "S_eq", "stress", "viscosity"}
    wanted.update(() if "S" in model.states else STEP_INPUTS)
    if not wanted <= {*model.inputs, *model.quantities} or model.groups:
        raise ModelError(
            "Kinetics needs a model from kinetic_model, whose parameters have one value each. "
            "To let one vary between samples, make it an equation of their columns."
        )
    others = [node for names, node in model.nodes.items() if names != ("S",)]
    if any(name in ("S_before", "duration") for node in others for name in graph.names_used(node)):
        raise ModelError(
            "S must be linear in S_before, so no constant may depend on it or on the duration. "
            "Let the constant depend on S."
        )
    return model


def rate_of(model: Model) -> str:
    """Return the rate at which a kinetic model's structure changes."""
    return (model if model.states else _quemada()).states["S"].rate


def without_lag(model: Model) -> Model:
    """Return the law of a structure that follows the shear rate at once."""
    if isinstance(model.nodes["S_eq",], Root):
        return model.replaced({"S": Root(rate_of(model), (0, 1)), "S_eq": "S"})
    return model.replaced({"S": "S_eq"})
