"""The flow laws, each defined once, and models made of them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import sympy

from symphys.errors import ModelError
from symphys.model.graph import Root
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.model.param import Param
from symphys.model.values import one_of
from symphys.rheology.suspensions.derivation import derive_quemada
from symphys.rheology.suspensions.models import quemada
from symphys.symbolic.atoms import symbol

GAS_CONSTANT = 8.314462618

_STRESSES = {
    "newtonian": "eta*rate",
    "power_law": "K*rate**n",
    "bingham": "yield_stress + eta_inf*rate",
    "casson": "(sqrt(yield_stress) + sqrt(eta_inf*rate))**2",
    "herschel_bulkley": "yield_stress + K*rate**n",
    "three_component": "yield_stress*(1 + sqrt(rate/rate_c)) + eta_inf*rate",
    "sisko": "K*rate**n + eta_inf*rate",
    "cross": "rate*(eta_inf + (eta_0 - eta_inf)/(1 + (tau*rate)**m))",
    "carreau_yasuda": "rate*(eta_inf + (eta_0 - eta_inf)*(1 + (tau*rate)**a)**((n - 1)/a))",
}
# A term that the data may not need ends on its bound, where a logarithm would run off for ever.
_MAY_VANISH = {
    "bingham": ("yield_stress", "eta_inf"),
    "herschel_bulkley": ("yield_stress",),
    **dict.fromkeys(("three_component", "sisko", "cross", "carreau_yasuda"), ("eta_inf",)),
}
CURVE_LAWS = (*_STRESSES, "quemada", "quemada_yield")
PHI_LAWS = ("quemada_rate", "quemada_stress", "quemada_blood", "krieger_dougherty")
LAWS = (*CURVE_LAWS, *PHI_LAWS)

EXPONENTS = {
    "n": Param(0.5, bounds=(0.01, 4)),
    "m": Param(0.7, bounds=(0.05, 2)),
    "a": Param(2.0, bounds=(0.1, 10)),
    "p": Param(0.5, bounds=(0.05, 5)),
}
_SPECIAL = EXPONENTS | {
    "chi": Param(0.1, log=True),
    "intrinsic": Param(2.5, fixed=True),
    "activation_energy": Param(3e4),
    "C1": Param(8.0, log=True),
    "C2": Param(200.0, log=True),
    "T_ref": Param(298.15, fixed=True),
}
SHIFTS = {
    "arrhenius": f"exp(activation_energy/{GAS_CONSTANT}*(1/temperature - 1/T_ref))",
    "wlf": "10**(-C1*(temperature - T_ref)/(C2 + temperature - T_ref))",
}
# No liquid that a rheometer meets is this cold, so a lower value is in Celsius.
_SHIFT_REQUIRES = {
    "arrhenius": ["temperature > 100"],
    "wlf": ["temperature > 100", "C2 + temperature - T_ref > 0"],
}


class Law(NamedTuple):
    """A model of ``stress`` from ``rate``, and the same viscosity as one explicit formula.

    The formula may use the stress itself. It holds where every one of ``margins`` is positive.
    """

    model: Model
    viscosity: sympy.Expr
    margins: tuple[sympy.Expr, ...] = ()


def _declared(nodes: Mapping[Any, Any], requires: Any = (), **special: Param) -> Model:
    """Return a model in which every free name but the measured ones is a parameter."""
    names = [k for k in Model(nodes).inputs if k not in ("rate", "phi", "temperature")]
    known = _SPECIAL | special
    return Model(nodes, {name: known.get(name, Param(1.0, log=True)) for name in names}, requires)


@cache
def law_of(name: str) -> Law:
    rate, phi, phi_m = map(symbol, ("rate", "phi", "phi_m"))
    if name in _STRESSES:
        optional = dict.fromkeys(_MAY_VANISH.get(name, ()), Param(1e-3, bounds=(0, None)))
        model = _declared({"stress": _STRESSES[name]}, **optional)
        return Law(model, model.to_sympy(values=False) / rate)
    if name == "krieger_dougherty":
        viscosity = symbol("eta_f") * (1 - phi / phi_m) ** (-symbol("intrinsic") * phi_m)
        return Law(
            _declared({"stress": viscosity * rate}, "phi < phi_m"), viscosity, (phi_m - phi,)
        )
    return _quemada_law(name)


def _quemada_law(name: str) -> Law:
    derived = derive_quemada()
    rate, stress, theta, chi, phi_m = map(symbol, ("rate", "stress", "theta", "chi", "phi_m"))
    if name == "quemada":
        viscosity = derived["collapsed"].subs(theta, derived["with_exponent"])
        return Law(_declared({"stress": viscosity * rate}), viscosity)
    if name == "quemada_yield":
        # With chi < 0 written through the yield stress, which has the same scale as the data.
        ratio = -((symbol("yield_stress") / symbol("stress_c")) ** symbol("p"))
        viscosity, gap = (
            formula.subs({theta: derived["stress_driven"], chi: ratio})
            for formula in (derived["collapsed"], (chi + theta) / (1 + theta))
        )
        flow = symbol("eta_inf") * rate
        root = Root(gap - sympy.sqrt(flow / stress), (flow / 2, 1e30))
        return Law(_declared({"stress": root}, "rate > 0"), viscosity, (gap,))
    if name == "quemada_blood":
        # Blood's form lumps (1 + C*S)/phi_m into k/2, which mixes its two limits as S does.
        limits = {"S0": symbol("k_0"), "S_inf": symbol("k_inf")}
        limits["theta"] = sympy.sqrt(rate / symbol("rate_c"))
        packed = symbol("phi") * derived["structure"].subs(
            {symbol(k): v for k, v in limits.items()}
        )
        viscosity = derived["viscosity"].subs({symbol("phi_e"): packed, phi_m: 2})
        return Law(_declared({"stress": viscosity * rate}, [packed < 2]), viscosity, (2 - packed,))
    by_stress = name == "quemada_stress"
    chain = quemada("stress" if by_stress else "exponent")
    nodes: dict[Any, Any] = chain.nodes
    if by_stress:
        del nodes["eta",]
    else:
        nodes["stress"] = "eta*rate"
    drive = {theta: derived["stress_driven" if by_stress else "with_exponent"]}
    room = phi_m - derived["effective_fraction"].subs(symbol("S"), derived["structure"])
    model = Model(nodes, chain.params, chain.requires)
    return Law(model, derived["chain"].subs(drive), (room.subs(drive),))


@cache
def plain_model(name: str, shift: str | None = None) -> Model:
    """Return a law as a model of viscosity from shear_rate, with neutral starting values."""
    law = law_of(name).model.rename({"rate": "reduced_rate" if shift else "shear_rate"})
    nodes: dict[Any, Any] = law.nodes | {("viscosity",): "stress/shear_rate"}
    if not shift:
        return Model(nodes, law.params, law.requires)
    factor = _declared({"a_T": SHIFTS[shift]}, _SHIFT_REQUIRES[shift])
    nodes = factor.nodes | {("reduced_rate",): "a_T*shear_rate"} | nodes
    return Model(nodes, law.params | factor.params, law.requires + factor.requires)


def law_name(name: Any) -> str:
    spelled = name.lower().replace("-", "_").replace(" ", "_") if isinstance(name, str) else name
    return one_of(spelled, LAWS, "a flow law")


def shift_name(shift: Any) -> str | None:
    return (
        None if shift is None else one_of(str(shift).lower(), list(SHIFTS), "a temperature shift")
    )


def defined(model: Model, definitions: Mapping[str, Any], params: Any = None) -> Model:
    """Return a model in which some parameters have other starts, or are equations or networks."""
    if not isinstance(params, Mapping | None):
        raise ModelError("params is a dict of the starts of the parameters that equations add.")
    if not definitions and not params:
        return model
    own, nodes = model.params, {}
    for key, value in definitions.items():
        name = one_of(key, list(own), "a parameter of this law")
        if isinstance(value, Net) and value.bounds is None and not value.stacks:
            value = replace(value, bounds=(0, None) if own[name].log else own[name].bounds)
        if isinstance(value, str | sympy.Expr | Net | Model):
            nodes[name,] = value
            del own[name]
        else:
            own[name] = value if isinstance(value, Param) else replace(own[name], start=value)
    return Model(nodes | model.nodes, own | dict(params or {}), model.requires)
