"""Export and convert, and the speed of the exported code, beside SymPy, skl2onnx and ONNX Runtime.

SymPy's side is its usual route to C: one expression, common subexpressions, then `ccode`. All C is
compiled with gcc -O2 and called once a point from a loop in C. ONNX Runtime has one thread, and
runs skl2onnx's double-precision graph of the same scikit-learn pipeline.
"""

import ctypes
import subprocess
import tempfile
import warnings
from pathlib import Path
from uuid import uuid4

import numpy as np
import onnxruntime
import sympy
from harness import best_time, show, timed
from skl2onnx import to_onnx
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import symphys
from symphys import Model, Net, convert, export
from symphys.rheology.suspensions.models import quemada

RANDOM = np.random.default_rng(0)
LOOP = """
void many(const double *x, double *y, int rows, int width) {
    for (int i = 0; i < rows; i++) y[i] = predict(x + width*i);
}
"""
FORTRAN_LOOP = """
subroutine many(x, y, rows, width) bind(c)
  use predict_module
  integer, value :: rows, width
  double precision :: x(width, rows), y(rows)
  y = [(predict(x(:, i)), i = 1, rows)]
end subroutine
"""
GRADIENT_LOOP = LOOP.replace("predict(x + width*i)", "predict_gradient(x + width*i, y + rows)")


def compiled(source, compiler="gcc", suffix=".c"):
    """The library, and the seconds that compiling it took."""
    with tempfile.TemporaryDirectory() as folder:
        name = uuid4().hex
        Path(folder, name + suffix).write_text(source)
        command = [compiler, "-O2", "-shared", "-fPIC", name + suffix, "-o", f"{name}.so", "-lm"]
        seconds = timed(lambda: subprocess.run(command, cwd=folder, check=True))[1]
        return ctypes.CDLL(Path(folder, f"{name}.so")), seconds


def nanoseconds(library, rows, expected):
    """The time of one call from C, once its results are seen to be right."""
    y = np.empty(len(rows) + rows.shape[1])
    seconds = best_time(lambda: library.many(rows.ctypes, y.ctypes, *rows.shape))
    np.testing.assert_allclose(y[: len(rows)], expected, 1e-9, 1e-9 * np.ptp(expected))
    return 1e9 * seconds / len(rows)


def pipeline(inputs, hidden, activation):
    rows = RANDOM.uniform(1, 2, (200, inputs))
    mlp = MLPRegressor(hidden_layer_sizes=hidden, activation=activation, max_iter=3, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        return make_pipeline(StandardScaler(), mlp).fit(rows, np.sin(rows).sum(axis=1))


def sample(model, count):
    rows = np.column_stack([RANDOM.uniform(*model.domain[name], count) for name in model.inputs])
    return rows, model.predict(dict(zip(model.inputs, rows.T, strict=True)))


def by_sympy(model, gradient):
    sympy.core.cache.clear_cache()
    x = [sympy.Symbol(name, real=True) for name in model.inputs]
    y = model.to_sympy()
    shared, (y, *slopes) = sympy.cse(
        [y, *(y.diff(v) for v in x if gradient)], sympy.numbered_symbols("common")
    )
    lines = [f"double {v} = x[{k}];" for k, v in enumerate(x)]
    lines += [f"double {name} = {sympy.ccode(value)};" for name, value in shared]
    lines += [f"gradient[{k}] = {sympy.ccode(slope)};" for k, slope in enumerate(slopes)]
    head = "_gradient(const double *x, double *gradient)" if gradient else "(const double *x)"
    return (
        f"#include <math.h>\ndouble predict{head} {{ {' '.join(lines)} return {sympy.ccode(y)}; }}"
    )


def by_symphys(model, gradient):
    sympy.core.cache.clear_cache()
    symphys.symbolic.trees.differentiate.cache_clear()
    return export(model, "c", gradient=gradient)


def beside_sympy():
    box = {"phi": (0.01, 0.2), "rate": (0.1, 10)}
    carreau = "low + (high - low)*(1 + (t*rate)**a)**((n - 1)/a) * exp(E/T) / (1 - phi/0.64)**3"
    params = {"low": 0.1, "high": 9, "t": 2, "a": 1.7, "n": 0.4, "E": 900}
    models = {
        "Quemada": quemada(domain=box, C=2, phi_m=0.64, tau=5.8),
        "Carreau-Yasuda": Model({"eta": carreau}, params, domain=box | {"T": (280, 350)}),
        "3-8-8-1 tanh": convert(
            pipeline(3, (8, 8), "tanh"), domain={f"x{k}": (1, 2) for k in range(3)}
        ),
    }
    table = []
    for name, model in models.items():
        rows, expected = sample(model, 20_000)
        by_symphys(model, False), by_sympy(model, False)
        for gradient in (False, True):
            row = [name + ", with gradient" * gradient]
            for write in (by_symphys, by_sympy):
                source, seconds = timed(lambda: write(model, gradient))  # noqa: B023
                library = compiled(source + (GRADIENT_LOOP if gradient else LOOP))[0]
                row += [1e3 * seconds, nanoseconds(library, rows, expected)]
            table.append([row[0], row[1], row[3], row[3] / row[1], row[2], row[4], row[4] / row[2]])
    header = ["model", "export ms", "SymPy", "speed-up", "ns a call", "SymPy", "speed-up"]
    show("C, beside SymPy's code generation", header, table)


def session(content):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    runner = onnxruntime.InferenceSession(content, options)
    return lambda rows: runner.run(None, {runner.get_inputs()[0].name: rows})


def network_rows(inputs, hidden, activation):
    original = pipeline(inputs, hidden, activation)
    name = f"{inputs}-{'-'.join(map(str, hidden))}-1 {activation}"
    model = convert(original, domain={f"x{k}": (1, 2) for k in range(inputs)})
    rows, expected = sample(model, 500 if max(hidden) > 100 else 2000)
    theirs = to_onnx(original, rows[:1]).SerializeToString()
    moving = [
        1e3 * best_time(call)
        for call in (
            lambda: convert(original),
            lambda: convert(theirs),
            lambda: export(model, "onnx"),
            lambda: to_onnx(original, rows[:1]).SerializeToString(),
        )
    ]
    module = {}
    exec(export(model, "python"), module)
    runners = module["predict"], original.predict, session(export(model, "onnx")), session(theirs)
    batch = [1e9 * best_time(lambda run=run: run(rows)) / len(rows) for run in runners]
    in_c = nanoseconds(compiled(export(model, "c") + LOOP)[0], rows, expected)
    fortran = compiled(export(model, "fortran") + FORTRAN_LOOP, "gfortran", ".f90")[0]
    single = 1e9 * best_time(lambda: runners[-1](rows[:1]))
    return [name, *moving], [name, in_c, nanoseconds(fortran, rows, expected), single, *batch]


def beside_onnx():
    shapes = [(4, (20, 20, 20), "tanh"), (8, (100,), "relu"), (8, (256, 256, 256), "tanh")]
    moving, running = zip(*(network_rows(*shape) for shape in shapes), strict=True)
    header = ["network", "convert pipeline", "convert ONNX", "export ONNX", "skl2onnx"]
    show("Moving a network, in ms", header, moving)
    header = [
        "network",
        "C, 1 row",
        "Fortran, 1 row",
        "ORT from Python, 1 row",
        "our Python",
        "scikit-learn",
    ]
    show("Running it, in ns a row", [*header, "our ONNX in ORT", "skl2onnx's in ORT"], running)


def large_models():
    def member():
        return convert(pipeline(8, (32, 32), "tanh")).nets["y"].stacks[0]

    names = [f"x{k}" for k in range(8)]
    wavy = Model({"y": "exp(a)*sin(2*b + a)"}, domain={"a": (-2, 2), "b": (-2, 2)})
    cover, wide = symphys.cover(wavy, 1e-9), convert(pipeline(8, (256, 256, 256), "tanh"))
    chain = {f"u{k}": f"sin(u{k - 1}) + a*b/{k + 1}" for k in range(1, 1000)}
    things = {
        "8-256-256-256-1": wide,
        "20 of 8-32-32-1": Model({"y": Net(names, stacks=tuple(member() for _ in range(20)))}),
        f"cover of {len(cover):,} cells": cover,
        "degree 7 in 8 inputs": symphys.taylor(wide, dict.fromkeys(names, 1.5), 7),
        "1,000 equations": Model({"u0": "a"} | chain),
    }
    table = []
    for name, thing in things.items():
        row = [name]
        for language, compiler, suffix in (("c", "gcc", ".c"), ("fortran", "gfortran", ".f90")):
            source, seconds = timed(lambda: export(thing, language, gradient=True))  # noqa: B023
            row += [seconds, compiled(source, compiler, suffix)[1]]
        table.append([*row, len(source) / 1e6])
    header = ["model", "to C", "gcc -O2", "to Fortran", "gfortran -O2", "MB"]
    show("Large models with their gradients, in seconds", header, table)


def gradients():
    def models(count):
        names = [f"x{k}" for k in range(count)]
        weights = [RANDOM.normal(size=(count, 8)), RANDOM.normal(size=(8, 1))]
        yield "network", Net.from_weights(names, weights, [np.zeros(8), [0]], "tanh")
        yield "function of a sum", f"sqrt({' + '.join(f'exp({name})' for name in names)})"
        yield "product", "*".join(f"(1 + {name}**2)" for name in names)

    def seconds(node):
        model = Model({"y": node})
        return timed(lambda: export(model, "c", gradient=True))[1]

    table = []
    for (name, few), (_, many) in zip(models(10), models(100), strict=True):
        short, long = seconds(few), seconds(many)
        table.append([name, short, long, long / short])
    show("Writing a gradient in C, in seconds", ["model", "10 inputs", "100", "ratio"], table)


def main():
    beside_sympy()
    beside_onnx()
    large_models()
    gradients()


if __name__ == "__main__":
    main()
