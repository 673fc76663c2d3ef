"""Textbook closures, each with its formula and the range in which it is measured.

A formula is judged on a range 2.5 times as wide, which starts at the same low end.
"""

import numpy as np

from symphys import Model

# The search was developed on these.
DEVELOPMENT = {
    "Michaelis-Menten": ("2.5*s/(0.8 + s)", {"s": (0.05, 4)}),
    "Hill": ("3*c**2.7/(1.4**2.7 + c**2.7)", {"c": (0.3, 4)}),
    "Haldane": ("1.2*s/(0.6 + s + s**2/5)", {"s": (0.1, 10)}),
    "Arrhenius": ("4e6*exp(-5200/T)", {"T": (280, 380)}),
    "Herschel-Bulkley": ("12 + 3.1*rate**0.42", {"rate": (0.1, 100)}),
    "Carreau": ("40*(1 + (0.9*rate)**2)**-0.31", {"rate": (0.05, 10)}),
    "Schiller-Naumann": ("24/Re*(1 + 0.15*Re**0.687)", {"Re": (1, 300)}),
    "first-order approach": ("7*(1 - exp(-0.6*t))", {"t": (0.2, 5)}),
    "Dittus-Boelter": ("0.023*Re**0.8*Pr**0.4", {"Re": (1e4, 1e5), "Pr": (0.7, 20)}),
    "Ranz-Marshall": ("2 + 0.6*sqrt(Re)*Pr**(1/3)", {"Re": (1, 200), "Pr": (0.7, 7)}),
    "competitive Langmuir": ("4*1.5*a/(1 + 1.5*a + 0.7*b)", {"a": (0.1, 3), "b": (0.1, 4)}),
    "Ergun": ("150*(1 - e)/Re + 1.75", {"Re": (5, 200), "e": (0.25, 0.45)}),
    "Langmuir-Hinshelwood": ("5*a*b/(1 + 0.9*a + 1.6*b)**2", {"a": (0.1, 3), "b": (0.1, 3)}),
    "power-law kinetics": (
        "3e4*exp(-3800/T)*a**1.5*sqrt(b)",
        {"T": (300, 400), "a": (0.2, 2), "b": (0.2, 2)},
    ),
    "competitive inhibition": (
        "6*enzyme*s/(0.7*(1 + i/0.9) + s)",
        {"enzyme": (0.2, 2), "s": (0.1, 4), "i": (0.1, 3)},
    ),
}

# These were written after the search was finished, and shaped nothing in it.
HELD_BACK = {
    "Freundlich": ("2.3*c**0.37", {"c": (0.05, 5)}),
    "BET": ("1.2*40*x/((1 - x)*(1 + 39*x))", {"x": (0.02, 0.35)}),
    "Debye-Hückel": ("exp(-4.7*sqrt(s)/(1 + 1.5*sqrt(s)))", {"s": (0.001, 0.1)}),
    "Eyring": ("2.1e7*T*exp(-7000/T)", {"T": (270, 400)}),
    "Holling III": ("4*n**2/(2.25 + n**2)", {"n": (0.2, 4)}),
    "Voce": ("400 - 220*exp(-12*e)", {"e": (0.005, 0.25)}),
    "Hall-Petch": ("70 + 740/sqrt(size)", {"size": (2, 100)}),
    "Ricker": ("3*s*exp(-0.5*s)", {"s": (0.1, 5)}),
    "Contois": ("0.9*s/(0.4*x + s)", {"s": (0.1, 4), "x": (0.2, 5)}),
    "Richardson-Zaki": ("u*(1 - phi)**4.65", {"u": (0.1, 2), "phi": (0.02, 0.3)}),
    "fin efficiency": ("tanh(m*L)/(m*L)", {"m": (2, 20), "L": (0.02, 0.2)}),
    "non-competitive inhibition": ("5*s/((0.8 + s)*(1 + i/1.5))", {"s": (0.1, 4), "i": (0.1, 4)}),
    "Churchill-Chu": (
        "0.68 + 0.67*Ra**0.25/(1 + (0.492/Pr)**(9/16))**(4/9)",
        {"Ra": (1e3, 1e7), "Pr": (0.1, 10)},
    ),
    "Manning": ("R**(2/3)*sqrt(S)/n", {"R": (0.2, 3), "S": (1e-4, 1e-2), "n": (0.01, 0.05)}),
    "Stokes-Einstein": (
        "7.32e-25*T/(eta*r)",
        {"T": (275, 350), "eta": (5e-4, 5e-3), "r": (1e-9, 1e-8)},
    ),
}


def measured(formula, ranges, seed=0, rows=80, noise=0.01):
    """Rows drawn evenly from the ranges, with relative noise."""
    random = np.random.default_rng(seed)
    table = {name: random.uniform(*ends, rows) for name, ends in ranges.items()}
    exact = Model({"y": formula}).predict(table)
    return table | {"y": exact * (1 + noise * random.standard_normal(rows))}


def far_error(predict, formula, ranges):
    """The RMS of the relative error, out to 2.5 times each range."""
    random = np.random.default_rng(1)
    wide = {k: random.uniform(lo, lo + 2.5 * (hi - lo), 2000) for k, (lo, hi) in ranges.items()}
    exact = Model({"y": formula}).predict(wide)
    with np.errstate(all="ignore"):
        return float(np.sqrt(np.mean((np.ravel(predict(wide)) / exact - 1) ** 2)))
