"""Fits of differential equations, beside SciPy, CasADi and compiled Diffrax.

With --full: Diffrax on the stiff problem, more seeds, and held-out stretches of the tanks.
"""

import sys
from functools import partial
from pathlib import Path

import dynamics_peers as peers
import numpy as np
import pandas as pd
from harness import best_time, reference, show, timed

from symphys import Model, Net, Param, State, cross_validate, fit
from symphys.rheology import fit_kinetics

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/dynamics"))
import problems

FULL = "--full" in sys.argv
STARTS = {
    "pinene": dict.fromkeys(("k1", "k2", "k3", "k4", "k5"), 1e-4),
    "gas_oil": dict.fromkeys("abc", 1.0),
    "theophylline": dict.fromkeys(("ka", "ke", "V"), 1.0),
    "stat5": {"decay": 0.01, "eo": 0.01, "ih": 0.01, "kp": 1e4},
}
ON_BOUNDS = {"eh": 1e-5, "io": 1e5}
"""Optimistix takes no bounds, so for the race these two constants of STAT5 are fixed on theirs."""


def table_of(name):
    return pd.read_csv(reference() / f"data/dynamics/{name}.csv")


def race():
    fit(Model({"x": State("-k*x", 1)}, {"k": 1}), {"time": [1, 2, 3], "x": [0.5, 0.3, 0.1]})
    rows, firsts = [], []
    for name, start in STARTS.items():
        (model, sigmas), table = getattr(problems, name)(), table_of(name)
        model = model.with_values(start | (ON_BOUNDS if name == "stat5" else {})).freeze(free=start)
        call = partial(fit, model, table, list(sigmas), sigma=sigmas, starts=1)
        result, first = timed(call)
        own, times = best_time(call), {}
        least = problems.chi_squared(result.model, table, sigmas)
        problem = getattr(peers, name)(table, sigmas, list(start.values()))
        for peer in (peers.scipy, peers.casadi, peers.diffrax)[: 2 + (FULL or not problem.stiff)]:
            squares, cold = timed(solve := peer(problem))
            times[peer] = best_time(solve, repeats=2) if squares < 1.001 * least else np.nan
        shown = [
            1e3 * times.get(peer, np.nan) for peer in (peers.scipy, peers.casadi, peers.diffrax)
        ]
        rows.append((name, f"{least:.6g}", 1e3 * own, *shown, np.nanmin(shown) / own / 1e3))
        if peers.diffrax in times:
            firsts.append((name, first, cold, first / cold))
    header = ("problem", "sum of squares", "symphys", "SciPy", "CasADi", "Diffrax", "speed-up")
    show("From one start, in ms; nan where a peer missed the optimum or was not run", header, rows)
    show("The first fit of a new model, in s", ("problem", "symphys", "Diffrax", "share"), firsts)


def searches():
    rows = []
    for name in STARTS:
        (model, sigmas), table = getattr(problems, name)(), table_of(name)
        call = partial(fit, model, table, list(sigmas), sigma=sigmas)
        found = [timed(partial(call, seed=seed)) for seed in range(10 if FULL else 1)]
        worst = max(problems.chi_squared(result.model, table, sigmas) for result, _ in found)
        rows.append((name, len(found), f"{worst:.6g}", float(np.median([t for _, t in found]))))
    show("The default search from starts of 1", ("problem", "seeds", "worst", "median s"), rows)


def tanks():
    table = table_of("cascaded_tanks").assign(quarter=np.arange(1024) // 256)
    law, hybrid, rows = problems.tanks(False), problems.tanks(True), []
    for name, model in (("law", law), ("hybrid", hybrid)):
        result, seconds = timed(partial(fit, model, table))
        held = cross_validate(model, table, "quarter") if FULL else None
        errors = [held.rmse, *held.errors.values()] if held else []
        rows.append((name, seconds, result.rmse, *errors))
    header = ("model", "s", "RMSE", *(["held out", "1st quarter", "2nd", "3rd", "4th"] * FULL))
    show("Cascaded tanks, in V", header, rows)
    print(f"CasADi, 60 steps of one run of the hybrid: {timed(peers.casadi_tanks(table))[1]:.3g} s")


def cement():
    table, rows = pd.read_csv(reference() / "data/thixotropy/cement_steps.csv"), []
    learned = {"law": "houska", "breaking": Net(["S", "shear_rate"], hidden=(3,))}
    for name, options in {"Quemada": {}, "Houska": {"law": "houska"}, "network": learned}.items():
        result, seconds = timed(partial(fit_kinetics, table, preshear=0, **options))
        rows.append((name, result.rmse, result.equilibrium_rmse, seconds))
    show("Cement steps from rest: RMSE of log10 stress", ("law", "kinetics", "no lag", "s"), rows)


def hidden_term():
    rows, known = [], {"growth": Param(1, fixed=True), **problems.positive("gain death")}
    model = problems.predator_and_prey(Net(["prey", "predators"]), **known)
    for law in ("prey*predators", "1.2*prey*predators/(1 + 0.05*prey)", "prey**1.3*predators**0.8"):
        truth, errors = problems.predator_and_prey(law, growth=1.0, gain=0.6, death=1.2), []
        for seed in range(8 if FULL else 1):
            openings, times = [(1, 1), (3, 0.5), (2, 2)], np.linspace(0, 12, 40)
            table = problems.noisy_runs(truth, openings, times, 0.05, seed)
            exact, result = truth.trace(table), fit(model, table, list(truth.states), seed=seed)
            learned = result.model.evaluate("eaten", {name: exact[name] for name in truth.states})
            errors.append(np.sqrt(np.mean((learned - exact["eaten"]) ** 2)) / exact["eaten"].std())
        rows.append((law, len(errors), float(np.median(errors)), float(max(errors))))
    show(
        "A hidden term from 5% noise: its error over its spread",
        ("truth", "seeds", "median", "worst"),
        rows,
    )


def scaling():
    model, rows = problems.theophylline()[0], []
    for sizes in ([(1, 1000), (1, 10_000), (1, 100_000)], [(10, 10), (100, 10), (1000, 10)]):
        for runs, length in sizes:
            table = {"subject": np.repeat(np.arange(runs), length), "dose": 4.0}
            table["time"] = np.tile(np.linspace(0.2, 24, length), runs)
            exact = model.with_values({"ka": 1.5, "ke": 0.09, "V": 0.5}).predict(table)
            table["conc"] = np.random.default_rng(0).normal(exact, 0.1)
            seconds = best_time(partial(fit, model, table, starts=1), repeats=1)
            rows.append((runs, length, seconds, seconds / rows[-1][2] if len(rows) % 3 else ""))
    show("Doses with a value for each run", ("runs", "rows a run", "s", "growth"), rows)


def main():
    for part in (race, searches, tanks, cement, hidden_term, scaling):
        if part.__name__ in sys.argv or not set(sys.argv[1:]) - {"--full"}:
            part()


if __name__ == "__main__":
    main()
