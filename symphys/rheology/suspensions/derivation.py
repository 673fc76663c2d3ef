"""Derives the Quemada chain in SymPy, from its kinetic equation and two constitutive laws."""

from functools import cache

import sympy

from symphys.symbolic.derivation import Derivation, Result

_LATEX_NAMES = {
    "S_inf": r"S_\infty",
    "eta_inf": r"\eta_\infty",
    "rate": r"\dot\gamma",
    "stress": r"\sigma",
    "stress_c": r"\sigma_c",
    "stress_y": r"\sigma_y",
}


def signed_root(square: sympy.Expr) -> sympy.Expr:
    """Halve each power in a product, where a square root would take absolute values."""
    return sympy.Mul(*(base ** (power / 2) for base, power in square.as_powers_dict().items()))


@cache
def derive_quemada() -> Derivation:
    """Return the derivation whose results the ready Quemada models are made of.

    Examples
    --------
    >>> derive_quemada()["structure"]
    (S0 + S_inf*theta)/(theta + 1)
    >>> derive_quemada()["collapsed"]
    eta_inf*(theta + 1)**2/(chi + theta)**2
    """
    S, S0, S_inf, theta, t, tau = sympy.symbols("S S0 S_inf theta t tau", real=True)
    phi, phi_e, phi_m, C, chi, p = sympy.symbols("phi phi_e phi_m C chi p", real=True)
    eta, eta_f, eta_0, eta_inf = sympy.symbols("eta eta_f eta_0 eta_inf", real=True)
    rate, stress, stress_c, stress_y = sympy.symbols("rate stress stress_c stress_y", real=True)
    kappa_D, kappa_h, a, k_B, T = sympy.symbols("kappa_D kappa_h a k_B T", real=True)
    x, x1, x2, w, b = sympy.symbols("x x1 x2 w b", real=True)
    steps: dict[str, Result] = {}

    def step(name: str, reason: str, left: sympy.Expr, right: sympy.Expr) -> sympy.Expr:
        steps[name] = Result(reason, left, right)
        return right

    def only(equation: sympy.Expr, unknown: sympy.Expr) -> sympy.Expr:
        (solution,) = sympy.solve(equation, unknown, simplify=False, check=False)
        return solution

    kinetics = step(
        "kinetics",
        "Brownian motion builds structure, and shear breaks it down.",
        sympy.Derivative(S, t),
        kappa_D * (S0 - S) - kappa_h * (S - S_inf),
    )
    ratio = step("theta", "Only the ratio of the two rates will matter.", theta, kappa_h / kappa_D)
    structure = step(
        "structure",
        "In steady flow the structure no longer changes.",
        S,
        sympy.factor(only(kinetics.subs(kappa_h, only(ratio - theta, kappa_h)), S)),
    )
    diffusivity = k_B * T / (6 * sympy.pi * eta_f * a)
    step(
        "tau",
        "Structure builds in the time that a sphere takes to diffuse its own radius.",
        tau,
        a**2 / diffusivity,
    )
    peclet = step(
        "rate_driven",
        "It breaks at the shear rate, so the ratio is a Peclet number.",
        theta,
        ratio.subs({kappa_h: rate, kappa_D: 1 / tau}),
    )
    step("with_exponent", "An exponent broadens the transition.", theta, peclet**p)
    by_stress = step(
        "stress_driven",
        "In a dense sample the stress drives it instead.",
        theta,
        (stress / stress_c) ** p,
    )
    effective = step(
        "effective_fraction",
        "Clusters trap fluid and so take up more room.",
        phi_e,
        phi * (1 + C * S),
    )
    viscosity = step(
        "viscosity", "Viscosity diverges at maximum packing.", eta, eta_f / (1 - phi_e / phi_m) ** 2
    )
    of_structure = viscosity.subs(phi_e, effective)
    chain = step(
        "chain", "Substitution gives the whole chain.", eta, of_structure.subs(S, structure)
    )
    at_rest = step("zero_shear", "This is its limit at rest.", eta_0, chain.subs(theta, 0))
    dispersed = step(
        "infinite_shear",
        "This is its limit at high shear.",
        eta_inf,
        of_structure.subs(S, sympy.cancel(structure.subs(theta, 1 / x)).subs(x, 0)),
    )
    plateaus = step(
        "chi",
        "The signed square root of the ratio of the limits measures the thinning.",
        chi,
        sympy.factor(signed_root(dispersed / at_rest)),
    )
    collapsed = step(
        "collapsed",
        "In these terms the chain collapses.",
        eta,
        eta_inf * sympy.factor((chain / dispersed).subs(S0, only(plateaus - chi, S0))),
    )
    jammed = only(sympy.denom(collapsed), theta)
    step(
        "yield_stress",
        "When chi is negative, the stress-driven viscosity diverges at a yield stress.",
        stress_y,
        stress_c * only(by_stress.subs(stress, x * stress_c) - jammed, x),
    )
    f1, f2, f3 = (sympy.Function(f"f_{layer}") for layer in (1, 2, 3))
    step(
        "structure_activation",
        "As a network layer, with x the decimal logarithm of the rate and w the time, structure is",
        f1(x),
        structure.subs({S0: 1, S_inf: 0, theta: peclet.subs({rate: 10**x, tau: w})}),
    )
    step(
        "fraction_activation",
        "The next layer takes the volume fraction and the structure, with compactness as weight.",
        f2(x1, x2),
        effective.subs({phi: x1, S: x2, C: w}),
    )
    step(
        "viscosity_activation",
        "The last gives the decimal logarithm of viscosity. Its weight is 1 over maximum packing.",
        f3(x),
        sympy.expand_log(sympy.log(viscosity.subs({phi_e: x, phi_m: 1 / w}), 10), force=True)
        .subs(sympy.log(eta_f), b * sympy.log(10))
        .expand(log=False),
    )
    names = {sympy.Symbol(name, real=True): latex for name, latex in _LATEX_NAMES.items()}
    return Derivation("The Quemada viscosity model", steps, names)
