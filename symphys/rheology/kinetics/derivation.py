"""Solves the Quemada kinetic equation in SymPy, for one step at a constant shear rate."""

from functools import cache

import sympy

from symphys.rheology.suspensions.derivation import derive_quemada, signed_root
from symphys.symbolic.atoms import symbol
from symphys.symbolic.derivation import Derivation, Result


@cache
def derive_kinetics() -> Derivation:
    """Return the derivation whose results `kinetic_model` is made of.

    Examples
    --------
    >>> derive_kinetics()["relaxation"]
    kappa_D*(theta + 1)
    >>> derive_kinetics()["step"]
    S_eq + (S_before - S_eq)*exp(-k*t)
    """
    steady = derive_quemada()
    S, S_eq, S_before, k, t, theta = map(symbol, ("S", "S_eq", "S_before", "k", "t", "theta"))
    eta, eta_0, eta_inf, eta_f = map(symbol, ("eta", "eta_0", "eta_inf", "eta_f"))
    phi, C, kappa_D = map(symbol, ("phi", "C", "kappa_D"))

    ends = {symbol("S0"): 1, symbol("S_inf"): 0}
    change = steady["kinetics"].subs(ends).subs(symbol("kappa_h"), theta * kappa_D)
    path = sympy.Function("S")
    solved = sympy.dsolve(
        path(t).diff(t) - k * (S_eq - path(t)),
        hint="nth_linear_constant_coeff_undetermined_coefficients",
        ics={path(0): S_before},
    )

    of_structure = steady["viscosity"].subs(symbol("phi_e"), steady["effective_fraction"])
    # The root of the fluidity is linear in S, so its two ends fix it.
    root = signed_root(eta_f / of_structure)
    ends_of_root = sympy.symbols("at_rest dispersed")
    equations = [root.subs(S, end) - value for end, value in zip((1, 0), ends_of_root, strict=True)]
    (fixed,) = sympy.solve(equations, [phi, C], dict=True)
    mixed = sympy.collect(sympy.cancel(root.subs(fixed)), ends_of_root)
    plateaus = zip(ends_of_root, (1 / sympy.sqrt(eta_0), 1 / sympy.sqrt(eta_inf)), strict=True)

    steps = {
        "kinetics": Result(
            "Measure structure from 0 at high shear to 1 at rest, and let theta be the ratio of "
            "its breaking to its building.",
            sympy.Derivative(S, t),
            change,
        ),
        "drive": Result(
            "The shear rate sets that ratio, whatever its direction.",
            theta,
            steady["with_exponent"].subs(symbol("rate"), abs(symbol("rate"))),
        ),
        "equilibrium": Result(
            "At a constant rate the structure tends to its steady value.",
            S_eq,
            steady["structure"].subs(ends),
        ),
        "relaxation": Result(
            "The equation is linear, with this rate constant.", k, sympy.factor(-change.diff(S))
        ),
        "step": Result("So one step at a constant rate has a closed form.", S, solved.rhs),
        "viscosity": Result(
            "Viscosity follows structure at once. In terms of its two plateaus it is",
            eta,
            mixed.subs(plateaus) ** -2,
        ),
    }
    names = {S_eq: r"S_\mathrm{eq}", S_before: r"S_\mathrm{before}"}
    return Derivation("The Quemada model in time", steps, {**steady.latex_names, **names})
