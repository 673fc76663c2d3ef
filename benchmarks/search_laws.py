"""Laws with random constants, for the benchmark of the search.

A constant is drawn evenly from a pair, or evenly in its logarithm from `decades`.
"""

from typing import Any, NamedTuple

import numpy as np


class decades(NamedTuple):  # noqa: N801
    low: float
    high: float


class Law(NamedTuple):
    """The last equation is measured. A pair is a root: its residual and its bracket."""

    equations: Any
    constants: dict
    inputs: Any
    log: bool = False
    noise: float = 0.02


def even(low, high, rows):
    return lambda random: {"x": np.linspace(low, high, rows)}


def uneven(low, high, rows):
    return lambda random: {"x": random.uniform(low, high, rows)}


def spread(low, high, rows):
    return lambda random: {"x": np.geomspace(low, high, rows)}


def peaks(shape, *centres, width):
    terms = [shape.replace("#", str(n)) for n in range(len(centres))]
    constants = {"c": (0, 1)}
    for n, centre in enumerate(centres):
        constants |= {f"a{n}": (2, 10), f"m{n}": centre, f"s{n}": width}
    return " + ".join([*terms, "c"]), constants


PHASE = (-3, 3)

# The search was developed on these.
FIRST = {
    "sine": Law(
        "a*sin(w*x + p) + c",
        {"a": (1, 5), "w": (0.2, 10), "p": PHASE, "c": (-3, 3)},
        even(0, 60, 240),
    ),
    "two sines, uneven": Law(
        "a*sin(w*x + p) + b*sin(v*x + q)",
        {"a": (2, 5), "w": (0.2, 3), "p": PHASE, "b": (0.5, 2), "v": (3.5, 9), "q": PHASE},
        uneven(0, 50, 120),
    ),
    "damped wave": Law(
        "a*exp(-x/tau)*cos(2*pi*x/T + p)",
        {"a": decades(1e-3, 10), "tau": (2e-3, 1e-2), "T": (3e-4, 3e-3), "p": PHASE},
        even(0, 0.02, 300),
    ),
    "two Gaussians": Law(
        *peaks("a#*exp(-(x - m#)**2/(2*s#**2))", (430, 520), (560, 670), width=(5, 25)),
        even(400, 700, 200),
    ),
    "three Lorentzians": Law(
        *peaks(
            "a#/(1 + ((x - m#)/s#)**2)", (1100, 1250), (1300, 1500), (1550, 1700), width=(8, 30)
        ),
        even(1000, 1800, 400),
    ),
    "calendar growth": Law(
        "b*exp(a*x) + c",
        {"a": (0.1, 0.102), "b": decades(1e-88, 1e-86), "c": (0, 5)},
        even(1980, 2020, 41),
    ),
    "logistic in Unix time": Law(
        "K/(1 + exp(-r*(x - m)))",
        {"K": decades(1e2, 1e6), "r": decades(1e-6, 1e-5), "m": (1.652e9, 1.658e9)},
        even(1.65e9, 1.66e9, 80),
    ),
    "diode": Law(
        {"y": ("IL - I0*(exp((x + y*Rs)/a) - 1) - (x + y*Rs)/Rh - y", (-50, 50))},
        {
            "IL": (1, 5),
            "I0": decades(1e-9, 1e-8),
            "Rs": (0.01, 0.05),
            "Rh": (10, 80),
            "a": (0.028, 0.031),
        },
        even(0, 0.62, 40),
        noise=0.002,
    ),
    "impedance": Law(
        {"D": "1 + (x*R*C)**2", "y": "(1 - k)*(Rs + R/D) - k*x*R**2*C/D"},
        {"Rs": (5, 100), "R": decades(1e2, 1e4), "C": decades(1e-7, 1e-5)},
        lambda random: {"x": np.tile(np.logspace(0, 6, 30), 2), "k": np.repeat([0.0, 1.0], 30)},
    ),
    "Hill": Law(
        "b + (t - b)*x**n/(K**n + x**n)",
        {"b": (0, 20), "t": (80, 120), "K": decades(1e-8, 1e-6), "n": (0.7, 3)},
        spread(1e-10, 1e-4, 24),
    ),
    "two decays, log": Law(
        "a*exp(-k*x) + b*exp(-h*x)",
        {"a": decades(1e3, 1e4), "k": (0.02, 0.1), "b": (20, 200), "h": (1e-3, 4e-3)},
        even(0, 1000, 80),
        log=True,
    ),
    "Vogel-Fulcher, log": Law(
        "A*exp(B/(x - T0))",
        {"A": decades(1e-5, 1e-2), "B": (500, 2000), "T0": (150, 240)},
        even(280, 420, 25),
        log=True,
    ),
    "Carreau-Yasuda, log": Law(
        "e + (z - e)*(1 + (t*x)**a)**((n - 1)/a)",
        {
            "e": (0.01, 0.05),
            "z": decades(50, 1e4),
            "t": decades(0.1, 30),
            "a": (1, 3),
            "n": (0.2, 0.5),
        },
        spread(1e-3, 1e6, 45),
        log=True,
    ),
    "resonance": Law(
        "F/sqrt((w0**2 - x**2)**2 + (g*x)**2)",
        {"F": decades(1e4, 1e8), "w0": (2e3, 8e3), "g": (100, 800)},
        even(500, 1e4, 120),
    ),
}

# These were written once the search was finished.
SECOND = {
    "Rabi oscillation": Law(
        "A*W**2/(W**2 + (x - f)**2)*sin(t*sqrt(W**2 + (x - f)**2))**2",
        {"A": (0.6, 1), "W": (2e4, 5e4), "f": (4.9e6, 5.1e6), "t": (4e-5, 1e-4)},
        even(4.7e6, 5.3e6, 150),
    ),
    "Fano line": Law(
        {"e": "2*(x - E)/G", "y": "A*(q + e)**2/(1 + e**2) + c"},
        {"A": (1, 5), "q": (-3, -1), "E": (59.5, 60.7), "G": (0.03, 0.15), "c": (0, 3)},
        even(59, 61, 140),
    ),
    "Gompertz by year": Law(
        "K*exp(-exp(-r*(x - m)))",
        {"K": decades(1e6, 1e9), "r": (0.08, 0.4), "m": (1975, 2005)},
        even(1960, 2025, 66),
    ),
    "tide with a harmonic": Law(
        "h + a*cos(2*pi*(x - t)/T) + b*cos(4*pi*(x - u)/T)",
        {"h": (2, 6), "a": (1, 2), "t": (0, 4e4), "T": (3e4, 9e4), "b": (0.2, 0.8), "u": (0, 2e4)},
        uneven(0, 1.2e6, 150),
    ),
    "two damped modes": Law(
        "a*exp(-g*x)*sin(w*x + p) + b*exp(-h*x)*sin(v*x + q)",
        {"a": (1, 3), "g": (2, 8), "w": (100, 300), "p": PHASE}
        | {"b": (0.5, 2), "h": (4, 15), "v": (400, 900), "q": PHASE},
        even(0, 0.6, 400),
    ),
    "two log-normal modes": Law(
        "a*exp(-log(x/m)**2/(2*s**2)) + b*exp(-log(x/n)**2/(2*t**2))",
        {"a": (2e3, 9e3), "m": decades(1e-8, 5e-8), "s": (0.2, 0.5)}
        | {"b": (1e3, 5e3), "n": decades(2e-7, 2e-6), "t": (0.2, 0.6)},
        spread(2e-9, 1e-5, 90),
    ),
    "dips on a slope": Law(
        "(b + c*x)*(1 - a/cosh((x - m)/s) - e/cosh((x - n)/s))",
        {"b": (500, 900), "c": (0.01, 0.05), "a": (0.2, 0.6), "m": (5870, 5890)}
        | {"s": (0.5, 2), "e": (0.1, 0.4), "n": (5895, 5920)},
        even(5850, 5940, 250),
    ),
    "substrate inhibition": Law(
        "V*x/(K + x + x**2/J)",
        {"V": decades(1e-8, 1e-5), "K": decades(1e-6, 3e-5), "J": decades(1e-4, 3e-3)},
        spread(1e-7, 3e-2, 20),
    ),
    "two-site Langmuir": Law(
        "a*K*x/(1 + K*x) + b*L*x/(1 + L*x)",
        {"a": (1, 3), "K": decades(1e-3, 1e-2), "b": (2, 6), "L": decades(2e-6, 3e-5)},
        spread(5, 3e6, 35),
        noise=0.01,
    ),
    "two Arrhenius paths, log": Law(
        "A*exp(-E/(8.617e-5*x)) + B*exp(-F/(8.617e-5*x))",
        {"A": decades(1e11, 1e12), "E": (1.4, 1.5), "B": decades(0.1, 1), "F": (0.25, 0.35)},
        even(300, 800, 35),
        log=True,
    ),
    "Ramberg-Osgood": Law(
        {"y": ("y/E + (y/K)**n - x", (0, 1e10))},
        {"E": (7e10, 2e11), "K": (5e8, 1.5e9), "n": (4, 12)},
        even(2e-4, 0.03, 40),
        noise=0.01,
    ),
    "Butler-Volmer with resistance": Law(
        {"y": ("j*(exp(a*(x - E - R*y)) - exp(-b*(x - E - R*y))) - y", (-10, 10))},
        {"j": decades(1e-6, 1e-4), "a": (12, 25), "b": (12, 25), "E": (-0.5, -0.4), "R": (2, 20)},
        even(-0.9, 0, 60),
        noise=0.003,
    ),
    "Bateman with a lag": Law(
        "A*(exp(-k*relu(x - t)) - exp(-h*relu(x - t)))",
        {"A": (100, 900), "k": (1e-3, 4e-3), "h": (0.01, 0.05), "t": (20, 70)},
        even(0, 1440, 73),
    ),
    "edge and peak": Law(
        "c + h*erf((x - m)/s) + a*exp(-abs(x - n)/t)",
        {"c": (1, 2), "h": (0.3, 0.8), "m": (7105, 7125), "s": (2, 6)}
        | {"a": (0.3, 1), "n": (7130, 7170), "t": (2, 8)},
        even(7050, 7220, 170),
    ),
}
