"""Models of the reference problems, and simulated runs, for the tests and the benchmark."""

import numpy as np

from symphys import Model, Net, Param, State


def positive(names, start=1.0, **options):
    return {name: Param(start, log=True, **options) for name in names.split()}


def pinene(start=1.0):
    equations = {
        "pinene": State("-(k1 + k2)*pinene", 100),
        "dipentene": State("k1*pinene", 0),
        "alloocimene": State("k2*pinene - (k3 + k4)*alloocimene + k5*dimer", 0),
        "pyronene": State("k3*alloocimene", 0),
        "dimer": State("k4*alloocimene - k5*dimer", 0),
    }
    return Model(equations, positive("k1 k2 k3 k4 k5", start)), dict.fromkeys(equations, 1.0)


def gas_oil():
    equations = {"oil": State("-(a + c)*oil**2", 1), "gasoline": State("a*oil**2 - b*gasoline", 0)}
    return Model(equations, positive("a b c")), dict.fromkeys(equations, 1.0)


def theophylline():
    equations = {"gut": State("-ka*gut", "dose"), "conc": State("ka*gut/V - ke*conc", 0)}
    params = positive("ka", per="subject") | positive("ke V")
    return Model(equations, params, by="subject"), {"conc": 1.0}


def stat5():
    equations = {
        "E": "1.25e-7*exp(-decay*time)",
        "v": "0.45/1.4",
        "A": State("-kp*E*A*(2*A + B) + v*(2*eo*nAA + eh*nAB)", "207.6*0.693"),
        "B": State("-kp*E*B*(2*B + A) + v*(2*eo*nBB + eh*nAB)", "207.6*0.307"),
        "AA": State("kp*E*A**2 - io*AA", 0),
        "BB": State("kp*E*B**2 - io*BB", 0),
        "AB": State("kp*E*A*B - ih*AB", 0),
        "nAA": State("io*AA/v - eo*nAA", 0),
        "nBB": State("io*BB/v - eo*nBB", 0),
        "nAB": State("ih*AB/v - eh*nAB", 0),
        "a": "AB + 0.107*(A + 2*AA)",
        "b": "AB + 0.893*(B + 2*BB)",
        "pSTAT5A": "100*(AB + 2*0.107*AA)/a",
        "pSTAT5B": "100*(AB + 2*0.893*BB)/b",
        "rSTAT5A": "100*a/(a + b)",
    }
    params = positive("decay eh eo ih io kp", bounds=(1e-5, 1e5))
    return Model(equations, params), {"pSTAT5A": 3.8526, "pSTAT5B": 6.5915, "rSTAT5A": 3.1527}


def chi_squared(model, table, sigmas):
    trace = model.trace(table)
    return sum((((trace[k] - table[k]) / sigma) ** 2).sum() for k, sigma in sigmas.items())


def tanks(hybrid):
    """Two tanks that drain by the roots of their levels, and spill over 10 V."""
    feeds = {"g_pump": "pump", "g_upper": "h1", "g_lower": "h2"}
    factors = {k: Net([v], hidden=(3,)) if hybrid else "0" for k, v in feeds.items()}
    equations = factors | {
        "h1": "min(upper, 10)",
        "h2": "min(lower, 10)",
        "spill": "relu(upper - 10)",
        "flow": "k1*sqrt(relu(h1))*exp(g_upper)",
        "drain": "k3*sqrt(relu(h2))*exp(g_lower) + relu(lower - 10)",
        "upper": State("k4*pump*exp(g_pump) - flow - spill", "upper_0"),
        "lower": State("k2*flow + share*spill - drain", "lower_0"),
        "level": "h2 + offset",
    }
    params = positive("k1 k3 k4", 0.05) | positive("k2") | positive("upper_0 lower_0", 5.0)
    return Model(equations, params | {"share": Param(0.5, bounds=(0, 1)), "offset": 0.0})


def predator_and_prey(eaten, **params):
    equations = {
        "eaten": eaten,
        "prey": State("growth*prey - eaten", "prey_0"),
        "predators": State("gain*eaten - death*predators", "predators_0"),
    }
    return Model(equations, params, by="run")


def noisy_runs(truth, openings, times, noise, seed=0):
    """Return runs of predators and prey, whose noise is a share of each one's spread."""
    table = {
        "run": np.repeat(np.arange(len(openings)), len(times)),
        "time": np.tile(times, len(openings)),
    }
    table["prey_0"], table["predators_0"] = np.repeat(openings, len(times), axis=0).T
    random, exact = np.random.default_rng(seed), truth.trace(table)
    return table | {k: random.normal(exact[k], noise * exact[k].std()) for k in truth.states}
