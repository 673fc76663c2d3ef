"""Real measurements with some physics unknown: the model, the law and the held-out rows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from harness import reference

from symphys import Model, Net, Param, Root


class Job(NamedTuple):
    """``folds`` are masks of held-out rows. The error is in the first target, times ``unit``."""

    name: str
    data: pd.DataFrame
    inputs: list[str]
    target: Any
    folds: list[np.ndarray]
    hybrid: Model
    law: Model
    rules: tuple[str, ...] = ()
    unit: float = 1.0


def table(name):
    return pd.read_csv(reference() / "data" / "hybrids" / f"{name}.csv")


def rubber(convex=False):
    """An energy from uniaxial and biaxial tests, judged on pure shear. The law is Ogden's."""
    data = table("rubber").rename(columns={"stretch": "L"})
    energy = {
        "I1": "L**2 + L**(2*k) + L**(-2 - 2*k)",
        "I2": "L**-2 + L**(-2*k) + L**(2 + 2*k)",
        "W": Net(["I1", "I2"], hidden=(4,)),
        "P": "2*(L - L**(-3 - 2*k)) * (d(W, I1) + L**(2*k) * d(W, I2))",
    }
    terms = " + ".join(f"m{j}*(L**(a{j} - 1) - L**(-a{j}*(1 + k) - 1))" for j in range(3))
    ogden = Model({"P": terms}, {"m0": 0.6, "a0": 1.3, "m1": 1e-3, "a1": 5, "m2": -0.01, "a2": -2})
    rules = ("d(W, I1) > 0", "convex(W, I1, I2)")[: 1 + convex]
    name = "rubber, convex (MPa)" if convex else "rubber (MPa)"
    return Job(name, data, ["L", "k"], "P", [data.k == 0], Model(energy), ogden, rules)


def pipes():
    """A roughness term inside the friction law's root. The law is Colebrook's, refitted."""
    data = table("pipes")
    closure = {
        "kplus": "Re*sqrt(f/8)/(2*rk)",
        "B": Net(["kplus"], hidden=(4,)),
        "f": Root("1/sqrt(f) = 2*log10(rk) + B", (0.005, 0.2)),
    }
    colebrook = Root("1/sqrt(f) = -2*log10(1/(a*rk) + b/(Re*sqrt(f)))", (0.005, 0.2))
    folds = [data.rk == rk for rk in data.rk.unique()]
    models = Model(closure), Model({"f": colebrook}, {"a": 7.4, "b": 2.51})
    return Job(
        "pipes (ln f)", data, ["Re", "rk"], "log(f)", folds, *models, ("d(f*Re**2, Re) > 0",)
    )


def butane():
    """One curve in Polanyi's variable, judged on the middle isotherm. The law is Toth's."""
    data, z = table("butane"), {"z": "log(p) + H/8.314*(1/T - 1/323)"}
    hybrid = Model(z | {"q": Net(["z"])}, {"H": 1e4})
    positive = Param(1, log=True)
    toth = {"q": "Q*K*exp(z)/(1 + (K*exp(z))**n)**(1/n)"}
    law = Model(z | toth, {"H": 1e4, "Q": positive, "K": positive, "n": positive})
    rules = ("d(q, p) > 0", "d(q, T) < 0")
    return Job("butane (mmol/g)", data, ["p", "T"], "q", [data["T"] == 323.15], hybrid, law, rules)


def graphite():
    """An excess term beside Nernst's. The law is an exponential and three steps."""
    data = table("graphite")
    hybrid = Model({"e": Net(["s"], hidden=(8,)), "U": "e - 0.025693*log(s/(1 - s))"})
    steps = " ".join(f"- h{j}*tanh(w{j}*(s - c{j}))" for j in range(3))
    starts = {"A": 2, "r": 40, "u": 0.25}
    for j, centre in enumerate((0.12, 0.28, 0.61)):
        starts |= {f"h{j}": 0.05, f"w{j}": 25, f"c{j}": centre}
    law, held = Model({"U": f"A*exp(-r*s) + u {steps}"}, starts), data.index % 4 == 2
    return Job("graphite (mV)", data, ["s"], "U", [held], hybrid, law, ("d(U, s) < 0",), 1e3)


def ethanol_water(inputs=("x", "T")):
    """One Gibbs energy for both phases' equilibrium. The law is van Laar's."""
    data = table("ethanol_water")
    equilibrium = {
        "ln1": "g + (1 - x)*d(g, x)",
        "ln2": "g - x*d(g, x)",
        "partial": "x*exp(ln1 + 12.2647 - 3851.89/(T - 36.991))",
        "P": "partial + (1 - x)*exp(ln2 + 11.7209 - 3852.20/(T - 44.104))",
        "y": "partial/P",
    }
    hybrid = Model({"h": Net(inputs), "g": "x*(1 - x)*h"} | equilibrium)
    law = Model({"g": "A*B*x*(1 - x)/(A*x + B*(1 - x))"} | equilibrium, {"A": 1, "B": 1})
    folds, rules = (
        [data.index % 4 == k for k in range(4)],
        ("x*d(ln1, x) + (1 - x)*d(ln2, x) == 0",),
    )
    name = f"ethanol and water, h({', '.join(inputs)}) (y)"
    return Job(name, data, ["x", "T"], ["y", "log(P)"], folds, hybrid, law, rules)
