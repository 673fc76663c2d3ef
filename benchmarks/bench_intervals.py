"""90% intervals on real tables, beside a Gaussian process's: ``bench_intervals.py [--full]``.

The interval score is the width, plus 20 times the distance by which a measurement falls outside.
Tables marked "aside" played no part in the design of the intervals.
"""

import sys
from typing import Any, NamedTuple

import baselines
import numpy as np
import pandas as pd
from bench_rheology import KEPT_ASIDE, families
from harness import geometric_mean, reference, show

from symphys import Model, Net, Root, fit

LEVEL = 0.9
ASIDE = ("concrete", "power_plant", "ethanol_water")
FAMILIES_ASIDE = ("paredes2013_fig1", *KEPT_ASIDE)
_MOST_ROWS = 1000


class Case(NamedTuple):
    table: str
    name: str
    model: Model
    train: Any
    test: Any
    log: bool = False

    @property
    def target(self):
        return f"log({self.model.output})" if self.log else self.model.output

    def measured(self, rows):
        values = rows[self.model.output].to_numpy()
        return np.log(values) if self.log else values


def read(name):
    (path,) = (reference() / "data").glob(f"*/{name}.csv")
    return pd.read_csv(path)


def models(name, data):
    """Return a plain network, and a hybrid where the physics is known."""
    if name == "butane":
        polanyi = {"z": "log(p) + H/8.314*(1/T - 1/323)", "q": Net(["z"], hidden=(5,))}
        return {"network": Model({"q": Net(["p", "T"])}), "hybrid": Model(polanyi, {"H": 2e4})}
    if name == "rubber":
        energy = {
            "I1": "stretch**2 + stretch**(2*k) + stretch**(-2 - 2*k)",
            "I2": "stretch**-2 + stretch**(-2*k) + stretch**(2 + 2*k)",
            "W1": Net(["I1"], hidden=(3,)),
            "W2": Net(["I2"], hidden=(3,)),
            "P": "2*(stretch - stretch**(-3 - 2*k))*(W1 + stretch**(2*k)*W2)",
        }
        return {"network": Model({"P": Net(["stretch", "k"])}), "hybrid": Model(energy)}
    if name == "pipes":
        roughness = {
            "smooth": Root("smooth = 1.88*log10(Re/smooth) - 0.35", (1, 100)),
            "plus": "log(Re/smooth/rk)",
            "B": Net(["plus"], hidden=(5,)),
            "f": "(2*log10(rk) + B)**-2",
        }
        return {"network": Model({"f": Net(["Re", "rk"])}), "hybrid": Model(roughness)}
    if name == "graphite":
        nernst = {"e": Net(["s"], hidden=(8,)), "U": "e - 0.025693*log(s/(1 - s))"}
        return {"hybrid": Model(nernst)}
    if name == "ethanol_water":
        return {"network": Model({"y": Net(["x"], hidden=(5,))})}
    return {"network": Model({data.columns[-1]: Net(list(data.columns[:-1]))})}


def conditions(name, data):
    """Return masks of whole conditions: levels, hulls, or bands of a continuous input."""
    if name == "yacht":
        hulls = np.arange(len(data)) // 14
        return {f"hulls {k} mod 7": hulls % 7 == k for k in (0, 2, 5)} | {
            "froude 0.35-0.375": data.froude.between(0.34, 0.38)
        }
    queries = {
        "butane": ["T == 298.15", "T == 323.15", "T == 348.15"],
        "rubber": ["k == -0.5", "k == 0", "k == 1"],
        "pipes": ["rk == 15", "rk == 30.6", "rk == 126", "rk == 507"],
        "graphite": ["0.15 < s < 0.25", "0.5 < s < 0.65"],
        "ethanol_water": ["0.1 < x < 0.3", "x > 0.7"],
        "concrete": ["age == 7", "age == 56", "age > 150", "cement > 450"],
        "power_plant": ["15 < temperature < 20", "temperature > 30"],
    }
    return {query: data.eval(query) for query in queries[name]}


def cases(names, whole, splits=3):
    for name in names:
        data, random = read(name), np.random.default_rng(0)
        draws = random.permutation(len(data)) % 5
        masks = conditions(name, data) if whole else {k: draws == k for k in range(splits)}
        for held, mask in masks.items():
            train = data[~mask]
            train = train.sample(_MOST_ROWS, random_state=0) if len(train) > _MOST_ROWS else train
            for kind, model in models(name, data).items():
                yield Case(name, f"{kind}, {held}", model, train, data[mask], name == "pipes")


def flow_cases(past_the_end):
    """Plain networks on families of flow curves: two inner formulations, or the two end ones."""
    for _, name, data, by in families():
        if len(by) > 2:
            continue
        data = (data[data["usable"]] if "usable" in data else data).reset_index(drop=True)
        data = data[by].assign(rate=np.log10(data.shear_rate), eta=np.log10(data.viscosity))
        curves, model = list(data.groupby(by).indices.values()), Model({"eta": Net(["rate", *by])})
        ends, inner = {0, len(curves) - 1}, {len(curves) // 3, 2 * len(curves) // 3}
        for k in sorted(ends if past_the_end else inner - ends):
            train = data.drop(curves[k])
            train = train.sample(500, random_state=0) if len(train) > 500 else train
            yield Case(name, f"curve {k}", model, train, data.loc[curves[k]])


def gaussian_process(case):
    inputs = [rows[list(case.model.inputs)] for rows in (case.train, case.test)]
    mean, deviation = baselines.gaussian_process(*inputs, case.measured(case.train))
    return mean - 1.645 * deviation, mean + 1.645 * deviation


def judge(case, bounds):
    """Return the coverage and the interval score."""
    (low, high), values = bounds, case.measured(case.test)
    beyond = np.maximum(low - values, 0) + np.maximum(values - high, 0)
    return float(np.mean(beyond == 0)), float(np.mean(high - low + 2 / (1 - LEVEL) * beyond))


def report(title, results):
    """Show each case, then the means. A result is a case, our two figures and the peer's."""
    rows = [(c.table, c.name, own[0], peer[0], own[1] / peer[1]) for c, own, peer in results]
    show(title, ("table", "case", "coverage", "GP coverage", "score / GP's"), rows)
    parts = {
        "design": [row for row in rows if row[0] not in ASIDE + FAMILIES_ASIDE],
        "aside": [row for row in rows if row[0] in ASIDE + FAMILIES_ASIDE],
        "all": rows,
    }
    parts |= {kind: [row for row in rows if kind in row[1]] for kind in ("hybrid", "network")}
    means = []
    for name, part in parts.items():
        if part:
            own, peer, ratios = np.array([row[2:] for row in part]).T
            means.append(
                (name, len(part), own.mean(), peer.mean(), geometric_mean(ratios), ratios.mean())
            )
    header = ("tables", "cases", "coverage", "GP coverage", "geometric mean ratio", "mean ratio")
    show(f"{title}: means", header, means)


def main(full):
    names = ("butane", "rubber", "pipes", "graphite", "yacht", *ASIDE) if full else ("rubber",)
    parts = {"Whole conditions held out": cases(names, True), "Random rows": cases(names, False)}
    if full:
        parts |= {"An inner flow curve": flow_cases(False), "An end one": flow_cases(True)}
    for title, part in parts.items():
        results = []
        for case in part:
            bounds = fit(case.model, case.train, case.target).interval(
                case.test, LEVEL, case.target
            )
            results.append((case, judge(case, bounds), judge(case, gaussian_process(case))))
        report(title, results)


if __name__ == "__main__":
    main("--full" in sys.argv)
