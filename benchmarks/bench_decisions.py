"""`optimize`, `suggest` and `to_formula`: ``bench_decisions.py [--full] [section ...]``.

The default run is a sample. ``--full`` has every closure, every replay and a minute of concrete.
"""

import sys
import time
from functools import partial

import closures
import numpy as np
import pandas as pd
from harness import reference, show, timed
from optima import FUNCTIONS
from scipy.optimize import differential_evolution, shgo

from symphys import Model, Net, Param, Root, fit, optimize, suggest, to_formula
from symphys.rheology import fit_family

FULL = "--full" in sys.argv


def table(name):
    return pd.read_csv(reference() / "data" / f"{name}.csv")


def optima():
    rows = []
    optimize(Model({"f": "x**2 - x"}), "f", domain={"x": (0, 1)})
    for name, (formula, domain, least) in FUNCTIONS.items():
        model = Model({"f": formula})
        best, seconds = timed(partial(optimize, model, "f", domain=domain))
        function, bounds = model.program().function, [domain[k] for k in model.inputs]
        # The published values have ten digits.
        row = [name, best.value - least, best.gap, best.bound <= least + 1e-7, seconds]
        for peer in (
            partial(shgo, sampling_method="sobol", n=256),
            partial(differential_evolution, seed=0),
        ):
            found, seconds = timed(partial(peer, lambda x, f=function: f(*x)[0], bounds))
            row += [float(found.fun - least), seconds]
        rows.append(row)
    header = [
        "function",
        "error",
        "proved gap",
        "bound true",
        "s",
        "shgo error",
        "s",
        "DE error",
        "s",
    ]
    show("The least value found, less the known one", header, rows)


def concrete():
    data = table("regression/concrete")
    inputs = list(data.columns[:-1])
    result = fit(Model({"strength": Net(inputs)}), data)
    usual = {"coarse": 970, "fine": 780, "superplasticizer": 6}
    cases = {"7 free": ({}, None), "4 free": (usual, None), "7 free, near=0.05": ({}, 0.05)}
    rows = []
    for name, (fixed, near) in cases.items():
        options = {"domain": {"age": 28} | fixed, "near": near, "timeout": 60 if FULL else 4}
        best, seconds = timed(
            partial(optimize, result, "cement", where="strength >= 70", **options)
        )
        rows.append([name, best.verdict, best.value, best.bound, best.gap, best.outside, seconds])
    least = data.query("age == 28 and strength >= 70").cement.min()
    title = (
        f"Least cement for 70 MPa at 28 days, {result.model.nets['strength']}; measured: {least}"
    )
    show(title, ["inputs", "verdict", "cement", "bound", "gap", "outside", "s"], rows)


def textbook():
    cases = {
        "Michaelis-Menten": ("a*x/(k + x)", [2 * 10 / (2 * 2 + 10), 10]),
        "exponential decay": ("a*exp(-x/k)", [0, 2]),
    }
    rows = []
    for name, (formula, expected) in cases.items():
        model = Model({"y": formula}, {"a": 5, "k": Param(2, log=True)})
        x = np.linspace(0.5, 10, 5)
        result = fit(model, {"x": x, "y": model.predict({"x": x})}, sigma=0.05)
        for n in (2, 20, 200):
            chosen = np.sort(suggest(result, n, {"x": (0, 10)})["x"])
            halves = chosen[n // 4], chosen[3 * n // 4]
            rows.append([name, n, *map(float, halves), *map(float, expected)])
    header = ["law", "n", "lower point", "upper point", "textbook", "textbook"]
    show("D-optimal points after 5 rows. The textbook's are for no rows, or large n", header, rows)


def replay(title, settings, learn, sizes, repeats):
    """Grow a data set by suggestion and at random, and see when one reaches the other's errors."""
    errors = np.empty((2, repeats, len(sizes)))
    for repeat in range(repeats):
        order = np.random.default_rng(repeat).permutation(len(settings))
        chosen = list(order[: sizes[0]])
        for step, size in enumerate(sizes):
            result, errors[0, repeat, step] = learn(chosen)
            errors[1, repeat, step] = learn(order[:size])[1] if step else errors[0, repeat, 0]
            if size < sizes[-1]:
                left = settings.drop(index=chosen)
                chosen += list(suggest(result, sizes[step + 1] - size, candidates=left).index)
    ours, random = np.exp(np.log(errors).mean(axis=1))
    rows = []
    for step, size in enumerate(sizes):
        reached = np.minimum.accumulate(ours)
        needed = np.interp(-np.log(random[step]), -np.log(reached), sizes, right=np.nan)
        rows.append([size, float(ours[step]), float(random[step]), float(needed / size)])
    header = ["experiments", "suggested", "random", "share needed for random's error"]
    show(f"{title}, geometric mean of {repeats} replays", header, rows)


def mud():
    data, by = table("families/mud_xanthan_salt_barite"), ["xanthan", "kcl", "barite"]
    settings = data[by].drop_duplicates().reset_index(drop=True)
    owner = data.groupby(by, sort=False).ngroup()

    def learn(chosen):
        family = fit_family(data[owner.isin(chosen)], by)
        errors = np.log10(family.predict(data) * data.shear_rate / data.stress)
        return family, np.sqrt(np.mean(errors**2))

    sizes = [5, 7, 10, 14, 20] if FULL else [5, 8, 12]
    replay("Mud: RMSE of log10 stress on all curves", settings, learn, sizes, 4 if FULL else 1)


def yacht():
    data = table("regression/yacht")
    settings = data.drop(columns="resistance")

    def learn(chosen):
        result = fit(Model({"resistance": Net(list(settings))}), data.loc[chosen])
        return result, np.sqrt(np.mean((result.predict(data) - data.resistance) ** 2))

    sizes = [20, 30, 42, 60, 85] if FULL else [20, 30, 42]
    replay("Yacht: RMSE on all rows", settings, learn, sizes, 3 if FULL else 1)


def operon(data, inputs):
    from pyoperon.sklearn import SymbolicRegressor

    def matrix(columns):
        return np.asfortranarray(np.column_stack([columns[k] / data[k].mean() for k in inputs]))

    size = data["y"].mean()
    # Operon is told the noise, for its choice by description length, and gets scaled columns.
    search = SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,pow,exp,log,sqrt,square,tanh,constant,variable",
        objectives=["r2", "length"],
        optimizer_iterations=5,
        population_size=500,
        max_length=20,
        max_evaluations=300_000,
        uncertainty=(0.01 * np.abs(data["y"] / size)).tolist(),
        n_threads=1,
        random_state=0,
    )
    search.fit(matrix(data), data["y"] / size)
    return lambda columns: size * search.predict(matrix(columns))


def cpu_timed(call):
    start = time.process_time()
    return call(), time.process_time() - start


def formulas(peer=False):
    x = np.linspace(1, 2, 20)
    to_formula(fit(Model({"y": Net(["x"], hidden=2)}), {"x": x, "y": np.sqrt(x)}))
    for half, cases in (("development", closures.DEVELOPMENT), ("held back", closures.HELD_BACK)):
        rows = []
        for seed, (name, (formula, ranges)) in list(enumerate(cases.items()))[:: 1 if FULL else 5]:
            data, shown = closures.measured(formula, ranges, 1000 + seed), ""
            if peer:
                predict, seconds = cpu_timed(partial(operon, data, list(ranges)))
            else:
                learned = fit(Model({"y": Net(list(ranges), hidden=6)}), data)
                result, seconds = cpu_timed(partial(to_formula, learned))
                predict, shown = result.model.program().evaluate, result.formula
            rows.append([name, closures.far_error(predict, formula, ranges), seconds, shown])
        recovered, seconds = sum(row[1] < 0.03 for row in rows), np.mean([row[2] for row in rows])
        title = f"{'Operon' if peer else 'to_formula'}, {half}: {recovered} of {len(rows)}"
        show(f"{title} in {seconds:.2f} s each", ["closure", "far error", "CPU s", ""], rows)


def pipes():
    data, rows = table("hybrids/pipes"), []
    model = Model(
        {
            "k": "Re/(u*sqrt(8)*2*rk)",
            "B": Net(["k"], hidden=4, log=True),
            "u": Root("u = 2*log10(rk) + B", (2, 12)),
            "f": "u**-2",
        }
    )
    colebrook = model.replaced(
        {"B": "a - 2*log10(1 + b/k)"}, {"a": 1.74, "b": Param(3.3, log=True)}
    )
    for roughness in data.rk.unique()[:: 1 if FULL else 6]:
        held = data[data.rk == roughness]
        learned, law = (
            fit(own, data.drop(index=held.index), "log(f)") for own in (model, colebrook)
        )
        fits = (formula := to_formula(learned), learned, law, colebrook)
        errors = [np.sqrt(np.mean(np.log(own.predict(held) / held.f) ** 2)) for own in fits]
        rows.append([roughness, len(held), *map(float, errors), formula.formula])
    counts, errors = np.array([row[1] for row in rows]), np.array([row[2:6] for row in rows])
    rows.append(["all", counts.sum(), *np.sqrt(counts @ errors**2 / counts.sum()).tolist(), ""])
    header = [
        "held-out rk",
        "rows",
        "formula",
        "network",
        "Colebrook refitted",
        "Colebrook",
        "B(k)",
    ]
    show("Pipes: RMSE of ln f", header, rows)


SECTIONS = {own.__name__: own for own in (optima, concrete, textbook, mud, yacht, formulas, pipes)}
SECTIONS["operon"] = partial(formulas, peer=True)

if __name__ == "__main__":
    for section in [word for word in sys.argv[1:] if word != "--full"] or SECTIONS:
        SECTIONS[section]()
