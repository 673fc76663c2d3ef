"""One list of models goes through every exporter, is run, and must match `predict`."""

import ctypes
import json
import re
import subprocess
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import symphys
from symphys import Model, Net, Param, Root, State, export
from symphys.errors import ModelError, RequirementError
from symphys.interop import exporting
from symphys.interop.exports.languages.reserved import unreserved
from symphys.rheology.suspensions.derivation import derive_quemada
from symphys.rheology.suspensions.models import quemada
from symphys.symbolic.operators import ACTIVATIONS, OPERATORS
from symphys.symbolic.printing import quote

LANGUAGES = [name for name in exporting.LANGUAGES if name not in exporting.SOLVERS]
C_FLAGS = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Werror", "-O2"]
FORTRAN_FLAGS = ["-std=f2008", "-pedantic", "-Wall", "-Werror", "-fcheck=bounds", "-O1"]
FORTRAN_CALLER = """
subroutine both(x, y) bind(c)
  use predict_module
  use iso_c_binding
  real(c_double) :: x(*), y(*)
  y(1) = predict(x)
  call predict_gradient(x, y(2), y(3))
end subroutine
"""
C_CALLER = """
void both(const double *x, double *y) { y[0] = predict(x); y[1] = predict_gradient(x, y + 2); }
"""
OCTAVE_CALLER = """
x = reshape(fread(fopen('x.bin'), Inf, 'double'), {columns}, [])';
out = NaN(size(x, 1), {width});
for row = 1:size(x, 1)
  try
    out(row, 1) = predict(x(row, :));
    [out(row, 2), out(row, 3:end)] = predict(x(row, :));
  catch problem
    assert(problem.identifier, 'symphys:invalid');
  end
end
valid = ~isnan(out(:, 2));
[y, slopes] = predict(x(valid, :));
assert([y, slopes], out(valid, 2:end), 1e-11*max(abs(out(:))));
assert(isreal(out));
file = fopen('y.bin', 'w'); fwrite(file, out', 'double'); fclose(file);
"""


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, timeout=120)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")[-3000:]
    return done.stdout.decode(errors="replace")


def module_of(thing, **options):
    module = {}
    exec(export(thing, "python", **options), module)
    return module


def in_python(source, points, width, folder):
    module, results = {}, np.full((len(points), width), np.nan)
    exec(source, module)
    for point, result in zip(points, results, strict=True):
        try:
            result[0] = module["predict"](point)
            result[1], result[2:] = module["predict_gradient"](point)
        except ValueError as error:
            assert "at row 0" in str(error)
    valid = ~np.isnan(results[:, 1])
    together = np.column_stack(module["predict_gradient"](points[valid]))
    assert together == pytest.approx(results[valid, 1:], 1e-10)
    return results


def call_library(folder, points, width):
    both, results = ctypes.CDLL(folder / "model.so").both, np.empty((len(points), width))
    for point, result in zip(points, results, strict=True):
        both(point.ctypes, result.ctypes)
    return results


def in_c(source, points, width, folder):
    (folder / "model.c").write_text(f"{source}{C_CALLER}\n")
    run(folder, "gcc", *C_FLAGS, "-shared", "-fPIC", "model.c", "-o", "model.so", "-lm")
    return call_library(folder, points, width)


def in_fortran(source, points, width, folder):
    (folder / "model.f90").write_text(source + FORTRAN_CALLER)
    run(folder, "gfortran", *FORTRAN_FLAGS, "-shared", "-fPIC", "model.f90", "-o", "model.so")
    return call_library(folder, points, width)


def in_octave(source, points, width, folder):
    (folder / "predict.m").write_text(source)
    points.tofile(folder / "x.bin")
    script = OCTAVE_CALLER.format(columns=points.shape[1], width=width)
    run(folder, "octave-cli", "--norc", "--eval", script)
    return np.fromfile(folder / "y.bin").reshape(-1, width)


def in_onnxruntime(source, points, width, folder):
    import onnx
    import onnxruntime

    onnx.checker.check_model(source, full_check=True)
    y, slopes = onnxruntime.InferenceSession(source).run(["y", "gradient"], {"x": points})
    return np.hstack([y, y + 0 * slopes[:, :1], slopes])


RUNNERS = {
    "python": in_python,
    "c": in_c,
    "fortran": in_fortran,
    "matlab": in_octave,
    "onnx": in_onnxruntime,
}
each_language = pytest.mark.parametrize(
    "language",
    [pytest.param(name, marks=[pytest.mark.external] * (name != "python")) for name in RUNNERS],
)


def network(inputs, widths, activation="tanh", seed=0):
    random, shapes = np.random.default_rng(seed), list(pairwise((len(inputs), *widths)))
    weights = [random.normal(size=shape) / shape[0] ** 0.5 for shape in shapes]
    return Net.from_weights(inputs, weights, [random.normal(size=w) for w in widths], activation)


def ensemble(inputs, widths, members, **options):
    stacks = [network(inputs, widths, "softplus", seed).stacks[0] for seed in range(members)]
    return Net(inputs, widths[:-1], stacks=tuple(stacks), **options)


RESERVED = """
    gamma y1 j0 double int T t E I lambda end if function result x y i v1 t1 np math
    status NAN M_PI linux errno exp pow predict predict_model1 x_ X_ _x __LINE__ pi
"""
NAMES = [
    *RESERVED.split(),
    *["η", "eta", "γ̇", "Δp", "µ", "温度", "压力", "Größe", "2nd", "Age (day)", "n" * 90, "n" * 91],
    *['say "hi"', "it's", "*/ 1 /*", "// c", "! f", "% m", "%{", "# coding: rot13", '"""', "??/"],
    *["back\\", "two\nlines", "tab\tand\rreturn", "$name", "{0}", "%s", "a[0]", "a & b", "\u202e"],
]
EXPRESSIONS = [
    *(f"{name}(a)" for name, row in OPERATORS.items() if row.public and row.arity == 1),
    *["max(a, b)", "min(a, b, 0.5)", "max(log(a), 0)", "min(1, sqrt(b))", "relu(log(b))"],
    *["a**b", "a**2/b**3", "(a*b)**-4", "-a**7", "a**(1/3)", "2**-a", "1/sqrt(a)", "(-a)**2.5"],
    *[
        "1/3 + a/7 - pi*b",
        "0.1 + 1e-300*a + 1.2345678901234567e22*b",
        "a - (b - a)/(-b)",
        "b/(a*b + 1)",
    ],
    *["softplus(softplus(a)) + exp(-exp(b))", "1/a", "atan2(a, b)", "atan2(b, a)"],
]
HARD_POINTS = [0.0, 1e-9, -1e-9, 0.02, 1.0, 2.0, -3.0, 5.9, 30.0, -30.0, 705.0, -750.0]
BOX = {"a": (-2, 2), "b": (-2, 2)}


def listed_expressions():
    """One model that gives expression k at the row whose ``case`` is k.

    In the other rows that expression sees harmless arguments, and is multiplied by zero.
    """
    equations = {}
    for k, text in enumerate(EXPRESSIONS):
        harmless = -0.5 if "(-a)" in text else 1.5 if "acosh" in text else 0.5
        equations |= {f"on{k}": f"relu(1 - 2*abs(case - {k}))"}
        equations |= {f"a{k}": f"on{k}*a + (1 - on{k})*{harmless}"}
        equations |= {f"b{k}": f"on{k}*b + (1 - on{k})/4"}
        equations |= {f"e{k}": Model({"e": text}).rename(renames(text, k)).nodes["e",]}
    total = " + ".join(f"on{k}*e{k}" for k in range(len(EXPRESSIONS)))
    a = np.r_[HARD_POINTS, -0.7, 0.3, 1.4]
    b = np.r_[np.linspace(-1.9, 2.3, len(a) - 2), 0.3, 2]
    cases = np.arange(len(EXPRESSIONS)).repeat(len(a))
    rows = {"case": cases, "a": np.tile(a, len(EXPRESSIONS)), "b": np.tile(b, len(EXPRESSIONS))}
    return Model(equations | {"y": total}), rows


def renames(text, k):
    return {name: f"{name}{k}" for name in Model({"e": text}).inputs}


def sampled(thing, box=BOX, rows=25):
    random = np.random.default_rng(1)
    return thing, {name: random.uniform(*ends, rows) for name, ends in box.items()}


def awkward(role):
    """Every awkward name in one role, each with a weight of its own."""
    total = " + ".join(f"{k + 1}*sin({quote(name)})" for k, name in enumerate(NAMES))
    rules = [f"{quote(name)} > -1.99" for name in NAMES]
    if role == "inputs":
        box = dict.fromkeys(NAMES, (-2, 2))
        return sampled(Model({"*/ out": total}, requires=rules, domain=box), box)
    if role == "parameters":
        params = {name: k / 7 for k, name in enumerate(NAMES)}
        return sampled(Model({"out": f"a*b*({total})"}, params, rules))
    nodes = [
        f"a + {k}*b" if k % 3 else network(["a", "b"], (1,), seed=k) for k in range(len(NAMES))
    ]
    return sampled(
        Model({(name,): n for name, n in zip(NAMES, nodes, strict=True)} | {"out": total})
    )


def grouped():
    params = {
        "k": Param(1, per="sample", values={"A": 2.0, "it's */ b": 3.0, 7: 5.0}),
        "n": Param(1, per="T", values={20: 0.5, 1: 1.5, 36.6: 2.5}),
        "c": Param(1, per="sample", values={7: 0.1, "A": 0.2, "it's */ b": 0.3}),
    }
    rows = {
        "a": [1, 2, 3, 4, 5],
        "sample": [7, "A", "it's */ b", "Z", "A"],
        "T": [1, 36.6, 20, 1, 2],
    }
    return Model({"y": "k*a**n + c"}, params), rows


def wavy(**options):
    return Model({"y": "exp(a)*sin(2*b + a) + 3"}, domain=BOX, **options)


def cover_with_gaps():
    model = Model({"y": "sqrt(abs(a - 0.3)) + b**2"}, requires="a + b < 3", domain=BOX)
    cover = symphys.cover(model, 0.001)
    assert not cover.covered.all()
    gap = cover.centres[~cover.covered][0] + 1e-7
    _, rows = sampled(cover, {"a": (-2.2, 2.2), "b": (-2.2, 2.2)}, 40)
    return cover, {k: np.r_[v, gap[i], 2, 1.9, -2] for i, (k, v) in enumerate(rows.items())}


def energy():
    invariants = {"I1": "a**2 + b**2", "I2": "exp(a*b/3)"}
    return invariants | {"W": ensemble(["I1", "I2"], (3, 3, 1), 2, log={"I1": 1.0})}


def many_inputs():
    names = ["a", "b", *(f"c{k}" for k in range(10))]
    total, product = " + ".join(f"{n}**2" for n in names), "*".join(f"(3 + {n})" for n in names)
    model = Model({"n": network(names, (3, 1)), "y": f"n*sqrt({total}) + 1e-5*{product}/(5 + a)"})
    return sampled(model, dict.fromkeys(names, (-2, 2)), 5)


CASES = {
    "energy": lambda: sampled(Model(energy() | {"y": "d(W, a) + b*d(W, I1, I2) + W - W(a=1)"})),
    "shared network": lambda: sampled(
        Model({"g": network(["u"], (4, 1)), "y": "g(u=a) - 2*g(u=b)*d(g, u)(u=a*b)"})
    ),
    "many inputs": many_inputs,
    "many inputs and roots": lambda: sampled(
        Model(
            energy()
            | {
                "u, v": Root(["v**3 + v = c + W/9", "u + v/9 = e"], [(-9, 9), (-5, 5)]),
                "r": Root("r**3 + r = u*a", (-9, 9)),
                "y": "r*v + d(W, a)*W(b=e)",
            }
        ),
        dict.fromkeys("abce", (-2, 2)),
        4,
    ),
    "network in a root": lambda: sampled(
        Model({"n": network(["r", "b"], (3, 1)), "r": Root("4*r + n = a", (-0.4, 9))})
    ),
    "system": lambda: sampled(
        Model(
            {
                "n": network(["u", "b"], (3, 1)),
                "u, v": Root(["v**3 + v = a + n/9", "exp(u) + v = 2*b"], [(-9, 9), (-5, 5)]),
                "y": "u*v + d(u, a)",
            }
        ),
        rows=8,
    ),
    "system with flat stretches": lambda: (
        Model({"u, v": Root(["relu(u - 5) = a", "1/(v - u) = b"], [(-9, 9), (-20, 20)])}),
        {"a": [1, 2, 1], "b": [1, -0.5, 0]},
    ),
    "expressions": listed_expressions,
    "names as inputs": lambda: awkward("inputs"),
    "names as parameters": lambda: awkward("parameters"),
    "names as quantities": lambda: awkward("quantities"),
    "constant": lambda: sampled(Model({"unused": "a*b", "y": "k/3"}, {"k": 1})),
    "input as output": lambda: sampled(Model({"u": "b", "y": "a"})),
    "zero parameter": lambda: sampled(Model({"y": "a*b + exp(-1/k)*k"}, {"k": 0}, "k >= 0")),
    "long sum": lambda: sampled(
        Model({"y": "+".join(f"{k}.1*sin(a + {k}*b)**2" for k in range(150))})
    ),
    "requires": lambda: sampled(
        Model({"u": "a*b", "y": "u**2"}, {"m": 1}, ["-1 <= u < m", "b > -1.5"])
    ),
    "activations": lambda: sampled(
        Model(
            {name + "_": network(["a", "b"], (5, 3, 1), name) for name in ACTIVATIONS}
            | {"y": " + ".join(f"{name}_**2" for name in ACTIVATIONS)}
        )
    ),
    "hybrid ensemble": lambda: sampled(
        Model(
            {
                "p, q": ensemble(["a", "b"], (4, 2), 3, bounds=(0, 1), log={"a": 1.5}),
                "r": network(["q", "b"], (3, 1), ["silu", "tanh"]),
                "y": "p/(2 - r) + a*q",
            }
        )
    ),
    "requires on derivatives": lambda: sampled(
        Model(
            {"y": network(["a", "b"], (6, 6, 1))}, requires=["d(y, a, a, b) > 0", "d(y, b) < 0.3"]
        )
    ),
    "root": lambda: sampled(Model({"E": Root("E - a*sin(E)/3 = b", (0, "pi")), "y": "E**2"})),
    "root at an end": lambda: (
        Model({"r": Root("r*(r + 1) - a", (0, "b"))}),
        {"a": [0, 2, 1], "b": [1, 1, -1]},
    ),
    "underflow": lambda: (
        Model({"r": Root("exp(-8000/r - (r/b)**2)*(1 - r/a)", (1, 2000))}),
        {"a": [300, 3000, 5, 300, 2000], "b": [1e4, 1e4, 1e4, 30, 1e4]},
    ),
    "flat stretch": lambda: (
        Model({"r": Root("(r - a)*exp(-b/(r**2 + 1e-9))", (-9, 9))}),
        {"a": [5, 5], "b": [0, 1]},
    ),
    "flat root": lambda: (Model({"r": Root("r**3 - a", (0, 3))}), {"a": [0, 8]}),
    "pole": lambda: sampled(Model({"r": Root("1/(r - 2*a) - b", (-3, 3.1))}), rows=60),
    "yield stress": lambda: (
        quemada("stress", stress_c=3, p=0.7, C=2, phi_m=0.64, eta_f=1e-3),
        {"rate": [1e-2, 1, 1e3, 1e2, 1, -1], "phi": [0.1, 0.15, 0.2, 0.5, 0.7, 0.1]},
    ),
    "groups": grouped,
    "polynomial": lambda: sampled(symphys.taylor(wavy(), {"a": 0.3, "b": 0.0}, 7)),
    "long polynomial": lambda: sampled(symphys.taylor(wavy(), {"a": 0.3, "b": 0.1}, 24)),
    "flat polynomial": lambda: sampled(symphys.taylor(wavy(), {"a": 0.3, "b": 1}, 0)),
    "region": lambda: sampled(
        symphys.region(wavy(requires="a < 0.4"), {"a": 0.0, "b": 0.1}, 6, 0.1),
        {"a": (-1, 1), "b": (-1, 1)},
    ),
    "cover": lambda: sampled(symphys.cover(wavy(), 1e-4)),
    "cover of one cell": lambda: sampled(symphys.cover(Model({"y": "a*b"}, domain=BOX), 1e-4)),
    "cover with gaps": cover_with_gaps,
}
IMPLICIT = (
    "many inputs and roots",
    "network in a root",
    "system",
    "system with flat stretches",
    "root",
    "root at an end",
    "pole",
    "yield stress",
    "underflow",
    "flat stretch",
    "flat root",
)
LARGE = {
    "wide": lambda: sampled(Model({"y": network(["a", "b"], (256, 256, 256, 1))})),
    "ensemble": lambda: sampled(Model({"y": ensemble(["a", "b"], (32, 32, 1), 20)})),
    "many cells": lambda: sampled(symphys.cover(wavy(), 1e-8)),
}


@cache
def to_model(polynomial):
    return polynomial.to_model()


def exact_at(thing, point):
    """Return the model whose slopes the export should have at a point."""
    if isinstance(thing, symphys.Cover):
        cell = thing.locate(np.array([[point[name]] for name in thing.inputs]))[0]
        if not thing.covered[cell]:
            return thing.model
        thing = thing.regions[thing.covered[:cell].sum()]
    thing = getattr(thing, "polynomial", thing)
    return to_model(thing) if isinstance(thing, symphys.Polynomial) else thing


@cache
def expectation(case):
    """Return a case, its points, and symphys's own values and slopes, NaN where it raises."""
    thing, columns = (CASES | LARGE)[case]()
    inputs = getattr(thing, "polynomial", thing).inputs
    rows = pd.DataFrame(columns).to_dict("records")
    expected = np.full((len(rows), 2 + len(inputs)), np.nan)
    slopes = [f"d({quote(exact_at(thing, rows[0]).output)}, {quote(name)})" for name in inputs]
    program = cache(lambda model, labels: model.select(dict(labels)).program(*slopes))
    groups = getattr(thing, "groups", {})
    for row, result in zip(rows, expected, strict=True):
        try:
            result[:2] = thing.predict(row)
        except (RequirementError, symphys.errors.DataError):
            continue
        labels = tuple((column, row[column]) for column in groups)
        result[2:] = np.ravel(program(exact_at(thing, row), labels).evaluate(row))
        if not np.isfinite(result).all():
            result[1:] = np.nan
    codes = {label: k for k, label in enumerate([*groups.get("sample", ()), "Z"], 1)}
    numbered = [row | {"sample": codes.get(row.get("sample"))} for row in rows]
    points = np.array([[row[name] for name in (*inputs, *groups)] for row in numbered], float)
    assert np.isfinite(expected).all(axis=1).any()
    return (
        thing,
        np.vstack([points, points[:1] + np.inf]),
        np.vstack([expected, expected[:1] * np.nan]),
    )


def compare(case, language, folder):
    thing, points, expected = expectation(case)
    source = export(thing, language, gradient=True)
    found = RUNNERS[language](source, points, expected.shape[1], folder)
    np.testing.assert_allclose(found[:, :2], expected[:, :2], rtol=1e-12, atol=1e-300)
    # A slope can be a small difference of large terms, so it is judged beside its row's largest.
    scale = np.abs(expected[:, 2:]).max(axis=1, keepdims=True) + 1e-300
    np.testing.assert_allclose(found[:, 2:] / scale, expected[:, 2:] / scale, rtol=0, atol=1e-12)


@each_language
@pytest.mark.parametrize("case", CASES)
def test_exported_code_matches_predict(case, language, tmp_path):
    if language == "onnx" and case in IMPLICIT:
        with pytest.raises(ModelError, match="implicit equation cannot be written as ONNX"):
            export(expectation(case)[0], "onnx")
    else:
        compare(case, language, tmp_path)


@pytest.mark.external
@pytest.mark.parametrize("language", RUNNERS)
@pytest.mark.parametrize("case", LARGE)
def test_large_models(case, language, tmp_path):
    compare(case, language, tmp_path)


@pytest.mark.external
@pytest.mark.parametrize("case", [*CASES, *LARGE])
def test_latex_documents_compile(case, tmp_path):
    source = export(expectation(case)[0], "latex-document", gradient=case != "long sum")
    (tmp_path / "model.tex").write_text(source, "ascii")
    run(tmp_path, "pdflatex", "-interaction=nonstopmode", "-halt-on-error", "model.tex")


def many_outputs():
    names = [f"shear_index_{k}" for k in range(30)]
    total = " + ".join(f"{k}.1234567*exp({name})" for k, name in enumerate(names))
    return Model({", ".join(names): network(["a", "b"], (3, 30)), "y": f"1/sqrt({total})"})


@pytest.mark.external
@pytest.mark.parametrize("make", [derive_quemada, quemada, many_outputs])
def test_documents_fit_their_pages(make, tmp_path):
    (tmp_path / "steps.tex").write_text(export(make(), "latex-document"))
    log = run(tmp_path, "pdflatex", "-interaction=nonstopmode", "-halt-on-error", "steps.tex")
    assert "Overfull" not in log


@pytest.mark.external
def test_two_exports_and_a_derivation_share_one_program(tmp_path):
    law = Model({"y": Root("y**3 + sigmoid(y) = a", (-9, 9))}, requires="a > 0")
    things = {"first": law, "second": law, "steps": derive_quemada()}
    main = """#include <stdio.h>
    int main(void) {
        double y, x[] = {0.5, -1}, z[] = {1, 0, 3};
        printf("%g %d %g", first(x), second_status(x + 1, &y), steps_structure(z));
    }"""
    (tmp_path / "a.c").write_text("".join(export(v, "c", name=k) for k, v in things.items()) + main)
    run(tmp_path, "gcc", *C_FLAGS, "a.c", "-lm")
    assert list(map(float, run(tmp_path, "./a.out").split())) == pytest.approx([0, 2, 0.25])

    main = """use first_module; use second_module; use steps_module
    double precision :: y; integer :: status
    call second_status([-1d0], y, status)
    print *, first([0.5d0]), status, steps_structure([1d0, 0d0, 3d0])
    end"""
    modules = "".join(export(v, "fortran", name=k) for k, v in things.items())
    (tmp_path / "a.f90").write_text(modules + main)
    run(tmp_path, "gfortran", *FORTRAN_FLAGS, "a.f90")
    assert list(map(float, run(tmp_path, "./a.out").split())) == pytest.approx([0, 2, 0.25])

    for name, thing in things.items():
        (tmp_path / f"{name}.m").write_text(export(thing, "octave", name=name))
    script = (
        "s = steps(); disp(s.structure([1 0 3])); try, first([1; -1]); catch, disp(lasterr); end"
    )
    shown = run(tmp_path, "octave-cli", "--norc", "--eval", script)
    assert shown.splitlines() == ["0.2500", "a > 0 does not hold at row 2, x = -1."]


def with_every_helper():
    total = " + ".join(EXPRESSIONS[: EXPRESSIONS.index("a**b") + 1])
    nodes = {"n": network(["a", "b"], (2, 1)), "r": Root("r**3 + r = n", (-9, 9))}
    nodes |= {"u, v": Root(["u + v = r", "u = v**3"], [(-9, 9)] * 2), "s": State("u - s", 0)}
    return Model(nodes | {"y": f"r + {total}"})


def exports_named(names, model, language):
    """Yield the export under each name that is not refused."""
    for name in sorted(set(names)):
        with suppress(ModelError):
            yield export(model, language, name=name)


@pytest.mark.external
@pytest.mark.parametrize("compiler", [["gcc", "-std=gnu2x"], ["g++", "-x", "c++", "-std=gnu++20"]])
def test_no_name_in_the_compilers_headers_breaks_the_c(compiler, tmp_path):
    (tmp_path / "a.c").write_text("#include <math.h>\n")
    header = run(tmp_path, "gcc", "-D_GNU_SOURCE", "-E", "-P", "-dD", "a.c")
    names = [*re.findall(r"\b[A-Za-z]\w*", header), "class", "new", "free", "time", "rand"]
    named = {unreserved(name, "c"): name for name in names}
    sources = "".join(exports_named(named.values(), Model({"y": "a"}), "c"))
    assert "double floor_model(" in sources
    whole = export(with_every_helper(), "c", gradient=True)
    (tmp_path / "a.c").write_text(whole + sources)
    run(tmp_path, *compiler, "-Wall", "-Werror", "-fsyntax-only", "a.c")


@pytest.mark.external
def test_a_name_that_the_fortran_uses_still_compiles(tmp_path):
    model = with_every_helper()
    names = re.findall(r"\b(?!predict)([a-z]\w*)\(", export(model, "fortran", gradient=True))
    (tmp_path / "a.f90").write_text("".join(exports_named(names, model, "fortran")))
    run(tmp_path, "gfortran", "-std=f2008", "-fsyntax-only", "a.f90")


@pytest.mark.parametrize(
    ("language", "name", "expected"),
    [
        ("c", "floor", "double floor_model("),
        ("python", "floor", "def floor("),
        ("python", "None", "def None_model("),
        ("fortran", "Sign", "function Sign_model("),
        ("matlab", "error", "Save as error_model.m"),
    ],
)
def test_a_reserved_name_gets_an_ending(language, name, expected):
    assert expected in export(Model({"y": "a"}), language, name=name)


@pytest.mark.parametrize("language", LANGUAGES)
def test_what_was_proved_travels_with_the_export(language):
    x = np.linspace(0, 1, 9)
    result = symphys.fit(Model({"y": "k*x"}, {"k": 1}), {"x": x, "y": 2 * x})
    rules, box = ["d(y, x) > 0", "y < 0.5"], {"x": (0, 0.37512345678)}
    audit = symphys.audit(result, rules, box, "x > 0.0625", data={"x": x}, near=0.4375)
    rounded = {"digits": 2} if language == "markdown" else {}
    for thing in (replace(result, audit=audit), audit):
        text = str(export(thing, language, **rounded))
        for part in ("0.37512345678", "0.0625", "0.4375", "REFUTED: "):
            assert part in text
        assert text.count("Proved: ") == 1
    assert "Proved" not in str(export(result, language))


@pytest.mark.parametrize("language", ["c", "fortran", "python", "matlab", "latex"])
def test_shared_weights_are_written_once(language):
    net = Net.from_weights(["u"], [[[0.8125, 1]], [[2], [3]]], [[0, 1], [0]], "tanh")
    model = Model({"g": net, "r": Root("r = g(u=r)/9", (-9, 9)), "y": "g(u=a) - d(g, u)(u=a*r)"})
    assert export(model, language, gradient=True).count("0.8125") == 1


def test_the_size_of_a_gradient_follows_the_model():
    def size(count):
        product = "*".join(f"(1 + x{k}**2)" for k in range(count))
        return len(export(Model({"y": f"log({product})"}), "c", gradient=True))

    assert size(100) < 15 * size(10)


def test_every_function_is_spelled_in_every_language():
    for row in OPERATORS.values():
        assert set(row.spelling) == {*RUNNERS, "latex"}


def test_python_takes_columns_by_name_and_names_the_failure():
    model, rows = grouped()
    predict, table = module_of(model)["predict"], pd.DataFrame(rows)
    assert predict(table[:3]) == pytest.approx(model.predict(table[:3]), 1e-15)
    assert predict({"a": 4, "sample": "A", "T": 20}).tolist() == [4.2]
    with pytest.raises(ValueError, match=r"No value was fitted for this 'sample' at row 3 \(a=4\)"):
        predict(table)
    with pytest.raises(ValueError, match=r"last axis of x must hold \('a', 'sample', 'T'\)"):
        predict([1, 2])

    predict = module_of(Model({"y": "a**2"}, requires="a < 2"))["predict"]
    a = np.linspace(0, 1, 30_000)
    assert (predict({"a": a}) == a**2).all() and predict({"a": []}).shape == (0,)
    a[25_000] = 3
    with pytest.raises(ValueError, match=r"a < 2 does not hold at row 25000 \(a=3\)"):
        predict(a[:, None])


def test_a_fit_and_a_derivation_export():
    result = symphys.fit(Model({"y": "k*a"}, {"k": 1}), {"a": [1, 2, 3], "y": [2, 4, 6]})
    assert module_of(result, name="line")["line"]([5]) == pytest.approx(10)
    steps = module_of(derive_quemada(), gradient=True)
    value, slopes = steps["predict_viscosity_gradient"]({"eta_f": 1, "phi_e": 0.25, "phi_m": 0.5})
    assert dict(zip(steps["predict_viscosity_inputs"], slopes[0], strict=True)) == pytest.approx(
        {"eta_f": 4, "phi_e": 32, "phi_m": -16}
    )
    assert value == 4


@pytest.mark.external
def test_a_fitted_energy_gives_its_stress_and_tangent_in_c(tmp_path):
    model = Model({"I": "L**2 + 2/L", "W": Net(["I"], hidden=(2,)), "P": "d(W, L)"})
    rows = {"L": np.linspace(1.1, 3, 15)}
    result = symphys.fit(model, rows | {"P": 0.4 * (rows["L"] - rows["L"] ** -2)})
    found = in_c(export(result, "c", gradient=True), rows["L"][:, None], 3, tmp_path)
    assert found[:, 0] == pytest.approx(result.predict(rows), 1e-11)
    assert found[:, 2] == pytest.approx(result.model.evaluate("d(P, L)", rows), 1e-10)
    assert found[:, 2] == pytest.approx(0.4 * (1 + 2 * rows["L"] ** -3), 0.05)


def test_onnx_names_its_columns():
    import onnx

    saved = onnx.load_from_string(export(Model({"η": "`Age (day)` * b"}), "onnx"))
    names = {entry.key: json.loads(entry.value) for entry in saved.metadata_props}
    assert (names["inputs"], names["output"], names["groups"]) == (["Age (day)", "b"], "η", {})


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_model_without_inputs_exports(language):
    assert export(Model({"y": "2*k"}, {"k": 1.5}), language.upper(), gradient=True)


@pytest.mark.parametrize(
    ("thing", "options", "message"),
    [
        (wavy(), {"language": "fortan"}, "Did you mean 'fortran'"),
        (wavy(), {"name": "a; b"}, "cannot name a function"),
        (wavy(), {"name": "exp"}, "already has a meaning"),
        (wavy(), {"digits": 4}, "keeps every digit"),
        (wavy(), {"density": 1e3}, "are for 'openfoam'"),
        (Model({"s": State("-s", 1)}), {"language": "fluent"}, "has a State"),
        ("y = x", {}, "Expected a Model or a fit, not str"),
        (Model({"y": Net(["a"])}), {}, "no weights yet"),
        (Model({"y": "k*a"}, {"k": Param(1, per="s")}), {}, "no values for each 's' yet"),
    ],
)
def test_bad_exports(thing, options, message):
    with pytest.raises(ModelError, match=message):
        export(thing, **{"language": "c"} | options)
