"""Importing, building, predicting, saving and loading, each beside doing it by hand."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import sympy
from harness import best_time, show

import symphys
from symphys import Model, Net
from symphys.symbolic import parser
from symphys.symbolic.compiler import compile_lines

CHAIN = {
    "S": "1 / (1 + tau*rate)",
    "phi_e": "phi * (1 + C*S)",
    "eta": "eta_f / (1 - phi_e/phi_m)**2",
}
CONSTANTS = {"tau": 582.0, "C": 2.0, "phi_m": 0.64, "eta_f": 1e-3}


def network(widths):
    random = np.random.default_rng(0)
    weights = [random.normal(0, a**-0.5, (a, b)) for a, b in pairwise(widths)]
    biases = [random.normal(0, 0.1, width) for width in widths[1:]]
    names = [f"x{index}" for index in range(widths[0])]

    def by_hand(**columns):
        values = np.column_stack(list(columns.values()))
        for matrix, bias in zip(weights[:-1], biases, strict=False):
            values = np.tanh(values @ matrix + bias)
        return (values @ weights[-1] + biases[-1])[:, 0]

    return Model({"y": Net.from_weights(names, weights, biases)}), by_hand


def importing():
    def seconds(code):
        return best_time(lambda: subprocess.run([sys.executable, "-c", code], check=True), 0, 5)

    ours, theirs = seconds("from symphys import Model"), seconds("import sympy, numpy")
    show(
        "Import, as far as Model",
        ("symphys, s", "sympy and numpy, s", "ratio"),
        [(ours, theirs, ours / theirs)],
    )


def building():
    def cold(build):
        def call():
            for clear in (
                sympy.core.cache.clear_cache,
                parser._read.cache_clear,
                compile_lines.cache_clear,
            ):
                clear()
            build()

        return best_time(call)

    def by_hand():
        known = {name: sympy.Symbol(name) for name in ("S", "C")}
        for name, text in CHAIN.items():
            known[name] = sympy.sympify(text, known).subs(CONSTANTS)
        sympy.lambdify(sympy.symbols("phi rate"), known["eta"], "numpy")(0.1, 1.0)

    ours = cold(lambda: Model(CHAIN, CONSTANTS).predict({"phi": 0.1, "rate": 1.0}))
    theirs = cold(by_hand)
    header = ("symphys, ms", "sympify and lambdify, ms", "ratio")
    show("From text to a first value", header, [(1e3 * ours, 1e3 * theirs, ours / theirs)])


def predicting():
    def quemada(rate, phi):
        return 1e-3 / (1 - phi * (1 + 2 / (1 + 582 * rate)) / 0.64) ** 2

    def carreau(rate, T):
        shift = np.exp(3000 * (1 / T - 1 / 0.15))
        return shift * (1 + (shift * rate) ** 1.7) ** -0.3

    def bulkley(rate):
        return 2 + 3 * rate**0.4

    def saturating(c):
        return 2 * c / (3 + c)

    def ringing(t):
        return 2 * np.exp(-t / 3) * np.sin(30 * t + 0.4)

    shifted = {"a": "exp(3000*(1/T - 1/0.15))", "eta": "a*(1 + (a*rate)**1.7)**-0.3"}
    cases = {
        "Quemada chain": (Model(CHAIN, CONSTANTS, "phi_e < phi_m"), quemada),
        "shifted Carreau": (Model(shifted), carreau),
        "Herschel-Bulkley": (Model({"stress": "2 + 3*rate**0.4"}), bulkley),
        "Michaelis-Menten": (Model({"v": "2*c/(3 + c)"}), saturating),
        "damped sine": (Model({"x": "2*exp(-t/3)*sin(30*t + 0.4)"}), ringing),
        "Eyring": (Model({"stress": "2*asinh(3*rate)"}), lambda rate: 2 * np.arcsinh(3 * rate)),
        "parabola": (Model({"y": "2*x**2 - x + 3"}), lambda x: 2 * x**2 - x + 3),
        "straight line": (Model({"y": "2*x + 3"}), lambda x: 2 * x + 3),
        "network 6-20-20-20-1": network((6, 20, 20, 20, 1)),
        "network 20-48-48-1": network((20, 48, 48, 1)),
    }
    table, random = [], np.random.default_rng(0)
    for name, (model, by_hand) in cases.items():
        for rows in (1, 1000, 100_000 if model.nets else 1_000_000):
            data = {column: random.uniform(0.149, 0.151, rows) for column in model.inputs}
            np.testing.assert_allclose(model.predict(data), by_hand(**data), 1e-9, 1e-12)
            with patch("os.cpu_count", lambda: 1):
                ours = best_time(partial(model.predict, data), 0.15)
            threaded = best_time(partial(model.predict, data), 0.15) if rows > 1000 else ours
            theirs = best_time(partial(by_hand, **data), 0.15)
            table.append((name, rows, 1e6 * ours, 1e6 * threaded, 1e6 * theirs, theirs / ours))
    header = ("model", "rows", "one thread, µs", "threads, µs", "NumPy, µs", "speed over NumPy")
    show("predict, beside NumPy by hand", header, table)


def storing():
    table = []
    with tempfile.TemporaryDirectory() as folder:
        path, plain = Path(folder, "model.json"), Path(folder, "plain.json")
        for widths in ((6, 20, 20, 20, 1), (20, 256, 256, 256, 1)):
            model, _ = network(widths)
            layers = [array for layer in model.nets["y"].stacks[0] for array in layer[:2]]
            times = [
                best_time(lambda model=model: symphys.save(model, path)),
                best_time(
                    lambda kept=layers: plain.write_text(json.dumps([a.tolist() for a in kept]))
                ),
                best_time(lambda: symphys.load(path)),
                best_time(lambda: list(map(np.array, json.loads(plain.read_text())))),
            ]
            table.append(("-".join(map(str, widths)), *(1e3 * seconds for seconds in times)))
    show("Saving, in ms", ("network", "save", "json.dumps", "load", "json.loads"), table)


def main():
    importing()
    building()
    predicting()
    storing()


if __name__ == "__main__":
    main()
