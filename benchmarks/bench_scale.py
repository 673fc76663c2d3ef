"""Time and peak memory at the usual size and at ten times it, each job in a fresh process."""

import resource
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from bench_core import CHAIN, CONSTANTS, network
from harness import show, timed

import symphys
from symphys import Model, Net, Param, Root


def uniform(names, rows, low=0.0, high=1.0):
    random = np.random.default_rng(0)
    return {name: random.uniform(low, high, rows) for name in names}


def noisy(values):
    return values + np.random.default_rng(1).normal(0, 0.02, len(values))


def predict_law(rows):
    model, data = Model(CHAIN, CONSTANTS, "phi_e < phi_m"), uniform(("phi", "rate"), rows, 0, 0.2)
    return lambda: model.predict(data)


def predict_implicit(rows):
    model, data = Model({"E": Root("E - e*sin(E) = M", (0, "pi"))}), uniform("eM", rows, 0, 0.9)
    return lambda: model.predict(data)


def predict_wide_network(rows):
    model, _ = network((20, 256, 256, 1))
    data = uniform(model.inputs, rows)
    return lambda: model.predict(data)


def fit_law(rows):
    data = uniform("xt", rows)
    data["y"] = noisy(2 * data["x"] ** 0.7 * np.exp(-1.5 * data["t"]))
    model = Model({"y": "a * x**n * exp(-k*t)"}, {"a": 1, "n": 1, "k": 1})
    return lambda: symphys.fit(model, data)


def fit_curves(curves):
    data = uniform("t", 500 * curves, 0, 3) | {"curve": np.arange(500 * curves) % curves}
    heights, rates = uniform("ak", curves, 1, 3).values()
    data["y"] = noisy(heights[data["curve"]] * np.exp(-rates[data["curve"]] * data["t"]))
    model = Model({"y": "a*exp(-k*t)"}, dict.fromkeys("ak", Param(1, per="curve")))
    return lambda: symphys.fit(model, data)


def fit_hybrid(rows):
    data = uniform("abt", rows)
    data["y"] = noisy((1 + np.sin(3 * data["a"]) * data["b"]) * np.exp(-1.5 * data["t"]))
    model = Model({"f": Net(["a", "b"], hidden=(8,)), "y": "f*exp(-k*t)"}, {"k": 1})
    return lambda: symphys.fit(model, data)


def fit_network_of_20_inputs(rows):
    teacher, _ = network((20, 8, 1))
    data = uniform(teacher.inputs, rows, -1, 1)
    data["y"] = noisy(teacher.predict(data) + 2 * data["x0"])
    model = Model({"y": Net(teacher.inputs)})
    return lambda: symphys.fit(model, data, rules="d(y, x0) > 0")


def fit_family(curves):
    phi, rate = np.meshgrid(np.linspace(0.66, 0.8, curves), np.logspace(-2, 2, 30))
    stress = 3000 * (phi - 0.64) ** 2 + 40 * (phi - 0.6) * rate**0.5
    viscosity = 10 ** noisy(np.log10(stress / rate).ravel())
    data = {"phi": phi.ravel(), "shear_rate": rate.ravel(), "viscosity": viscosity}
    return lambda: symphys.rheology.fit_family(data, by=["phi"])


def cover_cells(cells):
    model, _ = network((4, 20, 20, 1))
    domain = dict.fromkeys(model.inputs, (-2, 2))
    return lambda: symphys.cover(model, 1e-9, domain, max_cells=cells)


def taylor_of_wide_network(points):
    model, _ = network((20, 256, 256, 1))
    at = uniform(model.inputs, points)
    return lambda: symphys.taylor(model, at, 2)


def audit_wide_network(seconds):
    model, _ = network((20, 256, 256, 1))
    domain = dict.fromkeys(model.inputs, (-2, 2))
    return lambda: symphys.audit(model, "y < 3", domain, timeout=seconds)


def report_and_save(rows):
    result = fit_law(rows)()

    def write():
        with tempfile.TemporaryDirectory() as folder:
            symphys.report(result, Path(folder, "fit.html"))
            symphys.save(result, Path(folder, "fit.json"))
            symphys.load(Path(folder, "fit.json"))

    return write


JOBS = {
    predict_law: (1_000_000, "rows"),
    predict_implicit: (1_000_000, "rows"),
    predict_wide_network: (100_000, "rows"),
    fit_law: (10_000, "rows"),
    fit_curves: (20, "curves of 500"),
    fit_hybrid: (10_000, "rows"),
    fit_network_of_20_inputs: (10_000, "rows"),
    fit_family: (20, "curves"),
    cover_cells: (10_000, "cells"),
    taylor_of_wide_network: (200, "points"),
    audit_wide_network: (1, "s allowed"),
    report_and_save: (10_000, "rows"),
}


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def measure(job, size):
    """Seconds at the size and at ten times it, and the memory that the larger adds to its data."""
    warnings.simplefilter("ignore")
    job(max(size // 10, 5) if size > 1 else 0.1)()
    small, large = job(size), job(10 * size)
    before = peak_megabytes()
    return timed(small)[1], timed(large)[1], peak_megabytes() - before


def main(names=()):
    table = []
    for job, (size, unit) in JOBS.items():
        if job.__name__ in names or not names:
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                small, large, memory = pool.submit(measure, job, size).result()
            name = job.__name__.replace("_", " ")
            table.append((name, f"{10 * size:,} {unit}", small, large, large / small, memory))
    show("Ten times the size", ("job", "size", "a tenth, s", "s", "growth", "added MB"), table)


if __name__ == "__main__":
    main(sys.argv[1:])
