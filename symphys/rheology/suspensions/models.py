"""Ready Quemada models, assembled from the three activations that the derivation ends in.

Their inputs are ``phi`` and ``rate`` and their output is ``eta``; `Model.rename` gives other names.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import sympy

from symphys.model.graph import Root
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.model.param import Param
from symphys.model.values import one_of
from symphys.rheology.suspensions.derivation import derive_quemada, signed_root
from symphys.symbolic.atoms import symbol

BOLTZMANN = 1.380649e-23
PAPER_DOMAIN = {"phi": (0.01, 0.2), "rate": (1e-5, 1e3)}

_NEUTRAL = {
    "tau": Param(1.0, log=True),
    "stress_c": Param(1.0, log=True),
    "p": Param(0.5, bounds=(0.05, 5)),
    "S0": Param(1.0, fixed=True),
    "S_inf": Param(0.0, fixed=True),
    "C": Param(1.0, log=True),
    "phi_m": Param(1.0, log=True),
    "eta_f": Param(1.0, log=True),
}
_DRIVES = {"rate": "rate_driven", "exponent": "with_exponent", "stress": "stress_driven"}


def quemada(drive: str = "rate", domain: Any = None, **definitions: Any) -> Model:
    """Return a Quemada model with neutral starting values. By default, the paper's case 1.

    Parameters
    ----------
    drive
        What breaks the structure: "rate" for ``theta = tau*rate``, "exponent" for
        ``(tau*rate)**p``, or "stress" for ``(stress/stress_c)**p``. Driven by stress, the model
        has a yield stress when the sample is jammed at rest, and viscosity is an implicit node.
    definitions
        For any of tau, stress_c, p, S0, S_inf, C, phi_m and eta_f: a starting value, a `Param`,
        an equation or a `Net`. S0 and S_inf are fixed at 1 and 0 unless given.

    Examples
    --------
    >>> quemada().inputs
    ('rate', 'phi')
    >>> list(quemada("stress", p=Param(0.5, fixed=True)).params)
    ['stress_c', 'p', 'S0', 'S_inf', 'C', 'phi_m', 'eta_f']
    """
    return _assemble(one_of(drive, list(_DRIVES), "a drive"), {}, definitions, domain)


@cache
def _layers() -> dict[str, sympy.Expr]:
    """Return the paper's three activations, each with its physical inputs and weights."""
    derived = derive_quemada()
    x, x1, x2, w, b = map(symbol, ("x", "x1", "x2", "w", "b"))
    theta, S, S0, S_inf = map(symbol, ("theta", "S", "S0", "S_inf"))
    phi, phi_e, phi_m, C, eta_f = map(symbol, ("phi", "phi_e", "phi_m", "C", "eta_f"))
    # The first falls from 1 to 0, and its input and weight enter only through theta.
    intact = derived["structure_activation"].subs(10**x, theta / w)
    logarithm = derived["viscosity_activation"].subs({x: phi_e, w: 1 / phi_m, b: 0})
    return {
        "S": sympy.factor(S_inf + (S0 - S_inf) * intact),
        "phi_e": derived["fraction_activation"].subs({x1: phi, x2: S, w: C}),
        "eta": eta_f * sympy.exp(sympy.log(10) * logarithm),
    }


def _assemble(
    drive: str, nodes: Mapping[Any, Any], definitions: Mapping[str, Any], domain: Any
) -> Model:
    derived = derive_quemada()
    chain: dict[str, Any] = {
        "theta": derived[_DRIVES[drive]],
    } | _layers()
    used = {leaf.name for formula in chain.values() for leaf in formula.free_symbols}
    params = {name: param for name, param in _NEUTRAL.items() if name in used}
    nodes = dict(nodes)
    for name in (name for key in nodes for name in key):
        del params[name]
    for name, value in definitions.items():
        neutral = params.pop(one_of(name, list(params), "a parameter of this Quemada model"))
        if isinstance(value, Param):
            params[name] = value
        elif isinstance(value, str | sympy.Expr | Net | Model):
            nodes[name] = value
        else:
            params[name] = Param(value, neutral.bounds, neutral.log)
    params = {name: params[name] for name in _NEUTRAL if name in params}
    if drive != "stress":
        return Model(nodes | chain, params, "phi_e < phi_m", domain)
    stress, rate, eta_f = map(symbol, ("stress", "rate", "eta_f"))
    # stress = eta*rate, rearranged to rise with stress: squared, it has a false root below yield.
    gap = signed_root(eta_f / chain.pop("eta"))
    balance = gap - sympy.sqrt(eta_f * rate / stress)
    chain = {"stress": Root(balance, (eta_f * rate / 2, 1e30)), **chain, "eta": stress / rate}
    dispersed = chain["phi_e"].subs(symbol("S"), symbol("S_inf"))
    return Model(nodes | chain, params, [dispersed < symbol("phi_m"), "rate > 0"], domain)


def quemada_case2(
    formulation: Sequence[str] = ("p1", "p2"),
    all_inputs: bool = False,
    C: float = 2.0,
    phi_m: float = 0.64,
) -> Model:
    """Return the paper's case 2, in which a network gives S0 and S_inf from the formulation.

    C and phi_m are fixed, as the data could not tell them from the network. With ``all_inputs``
    the network also sees phi and the rate, as in the paper, and can then imitate the physics.
    """
    extra = ["phi", "rate"] * all_inputs
    net = Net([*formulation, *extra], hidden=(6,), bounds=(0, 1), log=extra[1:])
    fixed = {"C": Param(C, fixed=True), "phi_m": Param(phi_m, fixed=True)}
    return _assemble("rate", {("S0", "S_inf"): net}, fixed, None)


def paper_suspension(case: int = 1, radius: float = 5e-6) -> Model:
    """Return the suspension that makes the paper's data: spheres in water at 293 K.

    The paper does not give case 2's map from p1 and p2, each in [0, 1]. Ours is
    ``S0 = 0.6 + 0.3*p1`` and ``S_inf = 0.1 + 0.3*p2``.

    Examples
    --------
    >>> round(paper_suspension().params["tau"].value)
    582
    """
    values = {"eta_f": 1e-3, "a": radius, "k_B": BOLTZMANN, "T": 293.0}
    tau = float(derive_quemada()["tau"].subs({symbol(k): v for k, v in values.items()}))
    constants: dict[str, Any] = {"tau": tau, "C": 2.0, "phi_m": 0.64, "eta_f": values["eta_f"]}
    if one_of(str(case), ("1", "2"), "one of the paper's cases") == "1":
        return quemada("rate", PAPER_DOMAIN, **constants)
    domain = PAPER_DOMAIN | {"p1": (0, 1), "p2": (0, 1)}
    return quemada("rate", domain, S0="0.6 + 0.3*p1", S_inf="0.1 + 0.3*p2", **constants)
