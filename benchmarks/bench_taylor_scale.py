"""`taylor`, `region` and `cover` from small inputs to large: time, peak memory and refusals.

Each case has a process of its own, whose peak memory includes Python and the libraries. The first
starts with an empty Numba cache, as after installing.
"""

import os
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from bench_taylor import network
from harness import show, timed

import symphys
from symphys.errors import LimitError

SMALL, WIDE = (20, 20, 20), (256, 256)
TAYLOR = [  # inputs, hidden layers (None for an equation), degree, points
    (3, SMALL, 4, 1),
    (4, SMALL, 3, 1_000_000),
    (20, WIDE, 2, 1000),
    (20, WIDE, 5, 1),
    (20, None, 3, 1000),
    (20, WIDE, 6, 1),
    (20, None, 7, 1),
]
REGION = [(3, SMALL, 3), (20, WIDE, 3), (20, None, 4)]
COVER = [  # inputs, hidden layers, tolerance, most cells
    (2, SMALL, 1e-3, None),
    (3, WIDE, 1e-3, None),
    (20, WIDE, 0.5, 300),
    (3, (10, 10), 4e-9, 150_000),
    (20, None, 0.01, 100_000),
]


def model_of(inputs, hidden):
    if hidden:
        model = network(inputs, hidden)[0]
    else:
        model = symphys.Model({"y": "+".join(f"sin(x{k}*x{k + 1})" for k in range(inputs - 1))})
    return model.updated(seen=dict.fromkeys(model.inputs, (-1.0, 1.0)))


def points_of(model, count):
    random = np.random.default_rng(0)
    return {name: random.uniform(-1, 1, count) for name in model.inputs}


def first_calls():
    law, net = model_of(2, None), model_of(2, SMALL)
    at = dict.fromkeys(law.inputs, 0.1)
    calls = {
        "taylor, equation": lambda: symphys.taylor(law, at, 3),
        "taylor, network": lambda: symphys.taylor(net, at, 3),
        "region": lambda: symphys.region(net, at, 3, 0.01),
        "cover": lambda: symphys.cover(net, 0.01),
    }
    return {name: timed(call)[1] for name, call in calls.items()}


def taylor(model, degree, count):
    at = points_of(model, count)
    series, seconds = timed(lambda: symphys.taylor(model, at, degree))
    return seconds, f"degree {degree}, {count:,} points of {len(series.exponents):,} terms"


def region(model, degree):
    at = dict.fromkeys(model.inputs, 0.1)
    return timed(lambda: symphys.region(model, at, degree, 0.01))[1], f"degree {degree}"


def cover(model, tol, most):
    degree = (2, 4) if len(model.inputs) < 10 or not model.nets else 2
    tiles, seconds = timed(lambda: symphys.cover(model, tol, degree=degree, max_cells=most))
    at = points_of(model, 50_000)
    error = abs(tiles.predict(at) - model.predict(at)).max() / tol
    with tempfile.TemporaryDirectory() as folder:
        saving = timed(lambda: symphys.save(tiles, Path(folder, "cover.json")))[1]
        loading = timed(lambda: symphys.load(Path(folder, "cover.json")))[1]
    cells = f"{len(tiles):,} cells, {tiles.volumes[tiles.covered].sum():.0%} covered"
    return seconds, f"{cells}, error {error:.2f} tol, save {saving:.2g} s, load {loading:.2g} s"


def measured(verb, inputs, hidden, *settings):
    first_calls()
    model = model_of(inputs, hidden)

    def attempt():
        try:
            return verb(model, *settings)
        except LimitError as error:
            return None, f"refused: {str(error).partition('. ')[0]}"

    (seconds, outcome), whole = timed(attempt)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    shape = "-".join(map(str, hidden)) if hidden else "equation"
    return [verb.__name__, inputs, shape, seconds or whole, peak, outcome]


def alone(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache
        cold, warm = alone(first_calls), alone(first_calls)
        header = ["call, each after those above", "empty cache s", "later processes s"]
        show("First calls", header, [[name, cold[name], warm[name]] for name in cold])
        cases = ((taylor, TAYLOR), (region, REGION), (cover, COVER))
        rows = [alone(measured, verb, *case) for verb, listed in cases for case in listed]
    show("Sizes", ["call", "inputs", "model", "seconds", "peak MB", "outcome"], rows)


if __name__ == "__main__":
    main()
