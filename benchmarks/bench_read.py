"""Reading tables and instrument files beside pandas, and the kinetics beside SciPy."""

import tempfile
import warnings
from functools import partial
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from harness import best_time, reference, show, timed
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

from symphys import Param, read_table
from symphys.rheology import SkippedWarning, fit_kinetics, kinetic_model, read, simulate

NAMES = ("eta_0", "eta_inf", "tau", "p", "kappa_D")
FORMS = {
    "commas": {},
    "semicolons, decimal commas": {"sep": ";", "decimal": ","},
    "tabs, UTF-16": {"sep": "\t", "encoding": "utf-16"},
}


def compared(label, ours, peer):
    own, other = best_time(ours), best_time(peer)
    return label, 1e3 * own, 1e3 * other, other / own


def tables(folder):
    """pandas is told the separator, the decimal mark and the encoding; symphys finds them."""
    random, rows = np.random.default_rng(0), []
    for count in (20, 1000, 300_000):
        table = pd.DataFrame(random.lognormal(0, 2, (count, 6)).round(6), columns=list("abcdef"))
        table["sample"] = [f"batch {number}" for number in random.integers(20, size=count)]
        for form, options in FORMS.items():
            table.to_csv(path := folder / "table.csv", index=False, **options)
            assert read_table(path).to_dict("list") == table.to_dict("list")
            peer = partial(pd.read_csv, path, **options)
            rows.append(compared(f"{count} rows, {form}", partial(read_table, path), peer))
        if count <= 1000:
            table.to_excel(path := folder / "table.xlsx", index=False)
            peer = partial(pd.read_excel, path, engine="calamine")
            rows.append(compared(f"{count} rows, .xlsx", partial(read_table, path), peer))
    show("read_table beside pandas", ("7 columns", "ms", "pandas ms", "speed-up"), rows)


def rheocompass_by_pandas(path):
    """The script that one would write for this one layout."""
    curves = []
    for test in path.read_text("utf-16").split("Test:\t")[1:]:
        block = StringIO(test[test.index("Interval data:") :])
        curve = pd.read_csv(block, sep="\t", skiprows=[1, 2])
        curves.append(curve.assign(curve=test.partition("\n")[0], eta=curve["Viscosity"] / 1e3))
    return pd.concat(curves, ignore_index=True)


def rheoplus_by_pandas(path):
    cells = pd.concat(pd.read_excel(path, None, header=None, engine="calamine").values())
    return cells.iloc[:, :4].apply(pd.to_numeric, errors="coerce").dropna()


def trios_by_pandas(path):
    steps = path.read_text("utf-8").split("[step]\n")[1:]
    flows = [pd.read_csv(StringIO(s), sep="\t", skiprows=[0, 2]) for s in steps if s[:4] == "Flow"]
    return pd.concat(flows)


def instruments(folder):
    source = reference() / "data/instruments"
    tests, steps = source / "rheocompass_multi_test_utf16.csv", source / "trios_multi_technique.txt"
    book, old = source / "trios_two_flow_sweeps.xls", source / "rheoplus_flow.xlsx"
    (many := folder / "many").mkdir()
    for number in range(200):
        (many / f"{number}.csv").write_bytes((source / "rheocompass_single_utf16.csv").read_bytes())
    head, _, body = tests.read_text("utf-16").partition("\t\n\t1\t")
    points = ("\t1\t" + body).split("\n")[:25]
    (long := folder / "long.csv").write_text(f"{head}\t\n" + "\n".join(points * 4000), "utf-16")
    sheets = ["Flow sweep - 1", "Flow sweep - 2"]
    cases = {
        "RheoCompass, 12 tests": (tests, partial(rheocompass_by_pandas, tests)),
        "RheoCompass, 100,000 points": (long, partial(rheocompass_by_pandas, long)),
        "RheoCompass, 200 files": (
            many,
            lambda: pd.concat(map(rheocompass_by_pandas, many.iterdir())),
        ),
        "RheoPlus .xlsx": (old, partial(rheoplus_by_pandas, old)),
        "TRIOS text": (steps, partial(trios_by_pandas, steps)),
        "TRIOS .xls": (
            book,
            partial(pd.read_excel, book, sheets, skiprows=[0, 2], engine="calamine"),
        ),
    }
    rows = []
    for label, (path, peer) in cases.items():
        rows.append(compared(label, partial(read, path), peer))
    show("read beside a pandas script for each layout", ("", "ms", "pandas ms", "speed-up"), rows)


def integrated(values, time, rate, ramp):
    """Viscosity from SciPy's integrator, restarted wherever the rate jumps or turns."""
    eta_0, eta_inf, tau, p, kappa = values
    turns = np.diff(rate, 2).round(9) if ramp else np.diff(rate)[1:]
    edges = [0, *(np.flatnonzero(turns) + 1), len(time) - 1]
    S = [1 / (1 + (tau * rate[0]) ** p)]
    for first, last in zip(edges, edges[1:], strict=False):

        def change(t, S, held=rate[last]):
            return kappa * (1 - S - (tau * (np.interp(t, time, rate) if ramp else held)) ** p * S)

        span = time[first : last + 1]
        solved = solve_ivp(change, span[[0, -1]], S[-1:], "LSODA", span[1:], rtol=1e-8, atol=1e-11)
        S += list(solved.y[0])
    return (np.array(S) / eta_0**0.5 + (1 - np.array(S)) / eta_inf**0.5) ** -2


def fit_by_scipy(data, truth, ramp):
    """SciPy starts within a factor of two of the truth; symphys is given no start."""

    def residuals(logs):
        viscosity = integrated(np.exp(logs), data["time"], data["shear_rate"], ramp)
        return np.log10(viscosity / data["viscosity"])

    return least_squares(residuals, np.log(truth * [2, 0.5, 2, 0.8, 0.5]), diff_step=1e-5)


def recovery():
    """The data come from SciPy's integrator, so they owe nothing to ours."""
    random, time, rows = np.random.default_rng(1), np.arange(240) / 2, []
    histories = {
        "steps": np.repeat([0.01, 1, 100, 0.1, 10, 0.3], 40),
        "ramps": np.interp(np.arange(240), [0, 120, 239], [0.1, 50, 0.1]),
    }
    for kind, rate in histories.items():
        ramp = kind == "ramps"
        for noise in (0.0, 0.01):
            errors, inside, undetermined, times, peer_times = [], [], 0, [], []
            for case in range(30):
                low, span, tau, kappa = 10 ** random.uniform([-3, 1, -1, -2], [0, 3, 1, -0.5])
                truth = np.array([low * span, low, tau, random.uniform(0.5, 1.2), kappa])
                viscosity = integrated(truth, time, rate, ramp) * random.lognormal(0, noise, 240)
                data = {"time": time, "shear_rate": rate, "viscosity": viscosity}
                call = partial(fit_kinetics, data, between="ramp" if ramp else "hold")
                result, seconds = timed(call)
                found = np.array([result.params[name] for name in NAMES])
                errors.append(np.abs(found / truth - 1).max())
                inside += list(np.abs(found - truth) <= [2 * result.stderr[n] for n in NAMES])
                undetermined += bool(result.undetermined)
                if case < 5:
                    times.append(seconds)
                    peer_times.append(timed(partial(fit_by_scipy, data, truth, ramp))[1])
            own, other = np.median(times), np.median(peer_times)
            covered = float(np.mean(inside)) if noise else ""
            spread = float(np.median(errors)), float(max(errors))
            rows.append((kind, noise, *spread, covered, undetermined, 1e3 * own, other / own))
    header = ("history", "noise", "median", "worst", "within 2 s.e.", "flagged", "ms", "speed-up")
    show("Largest relative error of five constants, 30 samples; speed beside SciPy", header, rows)

    model, count = kinetic_model(**dict(zip(NAMES, truth, strict=True))), 1_000_000
    long = {"time": np.arange(count) / 100, "shear_rate": random.lognormal(0, 1, count)}
    print(f"A history of a million steps: {best_time(partial(simulate, model, long)):.3g} s")


def held_out(steps, settle, **definitions):
    """RMSE over all steps, each predicted by a fit to the others."""
    errors = []
    for _, step in steps.groupby("curve"):
        others = fit_kinetics(steps.drop(step.index), settle=settle, **definitions)
        scored = step["usable"] & (step["time"] >= settle)
        errors += list(np.log10(others.predict(step)[scored] / step["viscosity"][scored]))
    return float(np.sqrt(np.mean(np.square(errors))))


def blood():
    steps, rows = read(reference() / "data/thixotropy/blood_steps.csv"), []
    for settle in (0.0, 0.1, 0.5, 1.0):
        whole = fit_kinetics(steps, settle=settle)
        speed = "undetermined" if "kappa_D" in whole.undetermined else whole.params["kappa_D"]
        errors = held_out(steps, settle), held_out(steps, settle, kappa_D=Param(1e12, fixed=True))
        rows.append((settle, whole.rmse, whole.equilibrium_rmse, *errors, speed))
    header = ("from (s)", "kinetics", "no lag", "held out: kinetics", "no lag", "kappa_D")
    show("Blood steps: RMSE of log10 viscosity", header, rows)


def main():
    warnings.simplefilter("ignore", SkippedWarning)
    with tempfile.TemporaryDirectory() as folder:
        tables(Path(folder))
        recovery()
        instruments(Path(folder))
    blood()


if __name__ == "__main__":
    main()
