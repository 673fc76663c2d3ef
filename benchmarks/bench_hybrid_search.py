"""How often a hybrid's peaks and waves are found from starts of 1, with random constants."""

import sys
import time
import warnings

import numpy as np
from harness import show

from symphys import Model, Net, fit

DRAWS = 10 if "--full" in sys.argv else 5
ROWS, NOISE = 150, 0.03
PEAK = {"a": (1, 4), "m": (2, 8), "w": (0.2, 0.6)}

# The law, the hidden f and its inputs, the constants' ranges, and the inputs' ranges.
FIRST = {
    "peak on a baseline": (
        "a*exp(-(x - m)**2/w**2) + f",
        ("3*exp(-x/4) + 0.02*x**2", "x"),
        PEAK,
        {"x": (0, 10)},
    ),
    "sine beside a trend": (
        "a*sin(w*t + p) + f",
        ("2*tanh(z) + 0.3*z**2", "z"),
        {"a": (0.5, 3), "w": (2, 9), "p": (-3, 3)},
        {"t": (0, 10), "z": (-2, 2)},
    ),
    "sine on a drift": (
        "a*sin(w*t + p) + f",
        ("4*log(1 + t)", "t"),
        {"a": (0.3, 1), "w": (3, 9), "p": (-3, 3)},
        {"t": (0, 10)},
    ),
    "line in a spectrum": (
        "a/(1 + ((x - m)/w)**2) + f",
        ("50/(1 + exp((550 - x)/60))", "x"),
        {"a": (10, 40), "m": (450, 650), "w": (4, 12)},
        {"x": (400, 700)},
    ),
    "peak times a response": (
        "f*(1 + a*exp(-(x - m)**2/w**2))",
        ("1 + z**2/(1 + z)", "z"),
        PEAK,
        {"x": (0, 10), "z": (0, 4)},
    ),
}
SECOND = {
    "two peaks": (
        "a*exp(-((x - m)/w)**2) + b*exp(-((x - n)/w)**2) + f",
        ("2 + sin(x/3)", "x"),
        {"a": (1, 3), "b": (1, 3), "m": (1.5, 4), "n": (6, 8.5), "w": (0.2, 0.5)},
        {"x": (0, 10)},
    ),
    "ringing": (
        "a*exp(-k*t)*cos(w*t) + f",
        ("u*v/4 + exp(-u)", "uv"),
        {"a": (2, 5), "k": (0.1, 0.4), "w": (3, 10)},
        {"t": (0, 8), "u": (0, 2), "v": (0, 3)},
    ),
    "seasons on a record": (
        "f + a*sin(2*pi*t/T + p)",
        ("315 + 0.9*(t - 1990) + 0.05*(t - 1990)**2", "t"),
        {"a": (2, 4), "T": (1.5, 4), "p": (-3, 3)},
        {"t": (1990, 2015)},
    ),
    "absorption dip": (
        "f*exp(-a/cosh((x - m)/w))",
        ("1e4*x**3/(exp(x/3) - 1)", "x"),
        {"a": (0.4, 1.2), "m": (5, 16), "w": (0.15, 0.4)},
        {"x": (2, 20)},
    ),
    "step under a slope": (
        "a*tanh((x - m)/w) + d(f, z)",
        ("z**3/6 + cos(z)", "z"),
        {"a": (0.5, 2), "m": (120, 180), "w": (1, 5)},
        {"x": (100, 200), "z": (-2, 2)},
    ),
    "modulated response": (
        "f*(1 + a*cos(w*t))",
        ("exp(z/2)/(1 + z**2)", "z"),
        {"a": (0.2, 0.6), "w": (20, 60)},
        {"t": (0, 1), "z": (-3, 3)},
    ),
}


def trial(law, hidden, constants, ranges, seed):
    """Whether every constant but a phase is within a fifth of its range, and the CPU time."""
    random = np.random.default_rng(seed)
    truth = {name: random.uniform(*ends) for name, ends in constants.items()}
    data = {name: random.uniform(*ends, ROWS) for name, ends in ranges.items()}
    clean = Model({"f": hidden[0], "y": law}, truth).predict(data)
    data["y"] = random.normal(clean, NOISE * clean.std())
    model = Model({"f": Net(list(hidden[1])), "y": law}, dict.fromkeys(constants, 1))
    start = time.process_time()
    found = fit(model, data).params
    seconds = time.process_time() - start
    # Like terms may change places.
    if "n" in found and found["n"] < found["m"]:
        found |= {"m": found["n"], "n": found["m"], "a": found["b"], "b": found["a"]}
    close = (
        abs(abs(found[name]) - abs(truth[name])) < (high - low) / 5
        for name, (low, high) in constants.items()
        if name != "p"
    )
    return all(close), seconds


def score(title, hybrids):
    trials = {
        name: [trial(*case, [seed, *name.encode()]) for seed in range(DRAWS)]
        for name, case in hybrids.items()
    }
    trials["all"] = [own for some in trials.values() for own in some]
    rows = [
        (name, f"{sum(ok for ok, _ in own)} of {len(own)}", float(np.median([t for _, t in own])))
        for name, own in trials.items()
    ]
    show(title, ("", "found", "median s"), rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    score("Hybrids on which the search was developed", FIRST)
    score("Hybrids written afterwards", SECOND)
