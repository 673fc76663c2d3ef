"""The compiled evaluator against NumPy, mpmath and autograd."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import autograd
import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln

from symphys import Model, Net, Root
from symphys.errors import DataError, RequirementError
from symphys.model.program.compiled import Evaluator
from symphys.model.program.steps import Assign, Dense, Layer
from symphys.symbolic.atoms import symbol
from symphys.symbolic.operators import ACTIVATIONS, OPERATORS
from symphys.training.networks.network import Network, Scale
from symphys.training.networks.stack import Stack
from symphys.training.problem.primitives import Run

A, B = symbol("a"), symbol("b")
SPECIAL = [
    0,
    1,
    2,
    3,
    0.5,
    10,
    1000,
    709.7,
    745,
    5e-324,
    1e-310,
    1e308,
    2.0**53 + 2,
    np.inf,
    np.nan,
]


def awkward_pairs():
    random, special = np.random.default_rng(0), np.array([*SPECIAL, *-np.array(SPECIAL)])
    a, b = random.normal(size=(2, 4, 500))
    a = [a[0], 200 * a[1], np.exp(200 * a[2]), 1e-9 * a[3], np.repeat(special, special.size)]
    b = [100 * b[0], b[1].round(), b[2], b[3], np.tile(special, special.size)]
    return np.concatenate(a), np.concatenate(b)


def values_of(expression, a, b):
    return Evaluator([Assign("y", expression)], ["y"], ["a", "b"])([a, b])[0, 0]


@pytest.mark.parametrize("name", [*OPERATORS, "power"])
def test_each_function_agrees_with_numpy_everywhere(name):
    a, b = awkward_pairs()
    row = OPERATORS.get(name)
    with np.errstate(all="ignore"):
        expected = row.evaluate(*(a, b)[: row.arity]) if row else a**b
    found = values_of(row(*(A, B)[: row.arity]) if row else A**B, a, b)
    # At a pole, SciPy and the C library differ on whether to give NaN or infinity.
    pole = ~np.isfinite(expected) & ~np.isfinite(found) & ("gamma" in name)
    np.testing.assert_allclose(found[~pole], expected[~pole], rtol=1e-13, atol=1e-305)


@pytest.mark.parametrize(
    ("text", "exact"),
    [
        ("exp(100*a)", lambda a, b: mpmath.exp(100 * a)),
        ("log(a)", lambda a, b: mpmath.log(a)),
        ("log10(a)", lambda a, b: mpmath.log10(a)),
        ("tanh(b/64)", lambda a, b: mpmath.tanh(b / 64)),
        ("sin(b)", lambda a, b: mpmath.sin(b)),
        ("cos(b*2**24)", lambda a, b: mpmath.cos(b * 2**24)),
        ("softplus(b)", lambda a, b: mpmath.log1p(mpmath.exp(b))),
        ("tan(b)", lambda a, b: mpmath.tan(b)),
        ("atan(a)", lambda a, b: mpmath.atan(a)),
        ("asin(b/256)", lambda a, b: mpmath.asin(b / 256)),
        ("acos(b/256)", lambda a, b: mpmath.acos(b / 256)),
        ("expm1(b/64)", lambda a, b: mpmath.expm1(b / 64)),
        ("log1p(b/256)", lambda a, b: mpmath.log1p(b / 256)),
        ("sinh(b/16)", lambda a, b: mpmath.sinh(b / 16)),
        ("cosh(b/16)", lambda a, b: mpmath.cosh(b / 16)),
        ("asinh(b/16)", lambda a, b: mpmath.asinh(b / 16)),
        ("acosh(8*a)", lambda a, b: mpmath.acosh(8 * a)),
        ("atanh(b/256)", lambda a, b: mpmath.atanh(b / 256)),
        ("a**b", lambda a, b: mpmath.mpf(a) ** b),
    ],
)
def test_own_functions_are_right_to_a_few_last_places(text, exact):
    random = np.random.default_rng(1)
    a, b = np.exp(random.uniform(-1.9, 1.9, 300)), random.normal(0, 50, 300)
    found = values_of(Model({"y": text}).steps[0].expression, a, b)
    with mpmath.workdps(40):
        expected = np.array(
            [float(exact(*pair)) for pair in zip(a.tolist(), b.tolist(), strict=True)]
        )
    assert (abs(found - expected) <= 4 * np.spacing(abs(expected))).all()


def test_a_new_row_of_the_table_needs_no_instruction(monkeypatch):
    def cube(x):
        if x[0] == 7:
            raise KeyboardInterrupt
        return x**3

    row = replace(
        OPERATORS["sin"], name="cube", evaluate=cube, slope=lambda x: 3 * x**2, spelling={}
    )
    monkeypatch.setitem(OPERATORS, "cube", row)
    evaluator = Evaluator([Assign("y", row(A) + row(B))], ["y"], ["a"], ["b"], ["a", "b"])
    assert evaluator([[1.0, 2.0]], [3.0]).tolist() == [[[28, 35], [3, 12], [27, 27]]]
    assert not evaluator.bind([3.0])[0].native
    with pytest.raises(KeyboardInterrupt):
        evaluator([[7.0]], [3.0])


def formulas(names):
    """Draw text that is finite and smooth almost everywhere."""
    unary = ["sin({})", "tanh({})", "abs({})", "exp(atan({}))", "log(2 + ({})**2)", "-({})**3/7"]
    unary += ["sqrt(1 + ({})**2)", "erf({})", "softplus({})", "silu({})", "(2 + cos({}))**-1.3"]
    binary = ["({}) - ({})", "({})*({})", "({})/(2 + sin({}))", "(2 + sin({}))**tanh({})"]
    binary += ["max({}, 0.1 + {})", "min({}, 0.3 + {})"]
    return st.recursive(
        st.sampled_from(names),
        lambda inner: (
            st.builds(str.format, st.sampled_from(unary), inner)
            | st.builds(str.format, st.sampled_from(binary), inner, inner)
        ),
        max_leaves=4,
    )


def random_layers(random, widths, activation):
    names = [activation] * (len(widths) - 2) + ["identity"]
    shapes = zip(widths, widths[1:], names, strict=False)
    return [Layer(random.normal(size=(m, n)), random.normal(size=n), f) for m, n, f in shapes]


def unscaled(layers):
    inputs, *hidden, outputs = (len(layers[0].weights), *(layer.bias.size for layer in layers))
    stack = Stack(inputs, hidden, layers[0].activation, outputs)
    return Network(stack, (-np.inf, np.inf), Scale.none(inputs), Scale.none(outputs))


def assert_equal_to_autograd(program, random, rows=11):
    """Compare values, and derivatives along a random direction, by inputs, scalars and weights."""
    stacks = {step.network: step.layers for step in program.dense_steps}
    names = [*program.inputs, *program.constants]
    columns = [random.uniform(-1, 1, rows) for _ in program.inputs]
    given = [*columns, *(np.full(rows, value) for value in program.constants.values())]
    networks = {key: unscaled(layers) for key, layers in stacks.items()}
    given += [networks[key].flatten(layers) for key, layers in stacks.items()]
    evaluator = Evaluator(
        program.steps, program.outputs, program.inputs, [*program.constants], names, [*stacks]
    )
    found = evaluator(columns, [*program.constants.values()])
    mixing = random.normal(size=(len(program.outputs), rows))

    def mixed(values):
        values = [values[place] for place in range(len(given))]
        run = Run(rows, networks, dict(zip(stacks, values[len(names) :], strict=True)))
        known = run(program.steps, dict(zip(names, values, strict=False)))
        outputs = [known[name] for name in program.outputs]
        return sum((output * row).sum() for output, row in zip(outputs, mixing, strict=True))

    gradient = autograd.grad(mixed)(given)
    pulled = np.einsum("or,okr->kr", mixing, found[:, 1:])
    expected = program.evaluate(dict(zip(program.inputs, columns, strict=True)))
    close = {"rtol": 1e-8, "atol": 1e-10}
    np.testing.assert_allclose(found[:, 0], expected, **close)
    np.testing.assert_allclose(pulled[: len(names)], gradient[: len(names)], **close)
    weights = np.concatenate([[], *gradient[len(names) :]])
    np.testing.assert_allclose(pulled[len(names) :].sum(axis=1), weights, **close)


@given(
    first=formulas(["x", "z", "p"]),
    second=formulas(["x", "u", "q", "n"]),
    activation=st.sampled_from(ACTIVATIONS),
    outputs=st.lists(
        st.sampled_from(["y", "d(y, x)", "d(n, x, z)", "r*n"]), min_size=1, unique=True
    ),
    seed=st.integers(0, 99),
)
def test_every_kind_of_step_equals_autograd(first, second, activation, outputs, seed):
    random = np.random.default_rng(seed)
    weights, biases, _ = zip(*random_layers(random, (3, 3, 2, 1), activation), strict=True)
    equations = {
        "u": f"{first} + p*x",
        "n": Net.from_weights(["u", "x", "z"], weights, biases, activation),
        "r": Root(f"r + q*sin(r) = atan({second})", ("-4 - x**2", 5)),
        "s": Root("s**3 + s = q", (0, 2)),
        "y": "r*s + u*n",
    }
    program = Model(equations, {"p": 0.7, "q": 0.4}).program("y + u", *outputs)
    assert_equal_to_autograd(program, random)


def test_steps_share_the_weights_of_one_network():
    random = np.random.default_rng(2)
    layers = tuple(random_layers(random, (2, 4, 2), "tanh"))
    steps = (
        Dense(("f", "g"), ("x", "x"), layers, (), ("net", 0)),
        Dense(("h", "k"), ("f", "x"), layers, (0, 1), ("net", 0)),
        Assign("y", symbol("g") * symbol("h") + symbol("k") * symbol("p")),
    )
    program = Model({"y": "p*x"}, {"p": 2}).program()
    assert_equal_to_autograd(replace(program, steps=steps), random)


def test_roots_are_those_of_the_float_solver_or_nan():
    x = np.array([-3, -1e-9, 0, 1e-200, 1e-9, 0.5, 1, 4, 1e6, np.nan])
    for text, bracket in [
        ("y**2 = x", (0, 2)),
        ("1/(y - 1) = x", (0.3, 1.9)),
        ("log(y) = x", (1e-300, 1e300)),
        ("y*exp(-y) = x*exp(-y)", (-5, 2000)),
        ("(y - x)*exp(-y**2) = 0", (-100, 100)),
        ("max(y - 2, 0) + min(y + 2, 0) = x", (-10, 10)),
        ("y**3 = x", (0, 1)),
        ("tanh(50*y) = x", (-7, 1)),
        ("abs(y)**0.3*y = x", ("x - 9", "9")),
    ]:
        program = Model({"y": Root(text, bracket)}).program()
        found = Evaluator(program.steps, ["y"], ["x"])([x])[0, 0]
        np.testing.assert_allclose(found, program.evaluate({"x": x})[0], rtol=1e-13, atol=1e-150)


def test_a_value_that_stays_at_zero_passes_on_no_infinite_slope():
    steps = Model({"y": "(k*x)**n + sqrt(k*x) + sqrt(max(x - k, 0))"}).steps
    found = Evaluator(steps, ["y"], ["x"], ["k", "n"], ["k", "n"])([[0.0]], [2, 0.5])
    assert found.ravel().tolist() == [0, 0, 0]


@pytest.mark.parametrize("rows", [0, 1, 7, 8, 9, 255, 257, 3000])
def test_any_number_of_rows_in_threads_and_after_pickling(rows):
    evaluator = Evaluator(Model({"y": "a*x + b", "c": "2*b"}).steps, "ycxy", "xa", "b", "b")
    x = np.arange(2.0 * rows)[::2]
    evaluator([x, 3], [0])
    with ThreadPoolExecutor(2) as pool:
        restored = pickle.loads(pickle.dumps(evaluator))
        for b, found in enumerate(pool.map(lambda b: restored([x, 3], [b]), range(4))):
            np.testing.assert_array_equal(found[:, 0], [3 * x + b, 0 * x + 2 * b, x, 3 * x + b])
            np.testing.assert_array_equal(found[:, 1], np.outer([1, 2, 0, 1], np.ones(rows)))


MANY = 2**19 + 3


@pytest.mark.parametrize(
    ("equation", "exact"),
    [
        ("a*x**1.5/(z + x)", lambda x, z: 2 * x**1.5 / (z + x)),
        (
            "max(x - 2, 0)**1.5 + (x/1024)**(64*x) + (-a)**(2*z)",
            lambda x, z: np.maximum(x - 2, 0) ** 1.5 + (x / 1024) ** (64 * x) + 4,
        ),
        ("a*lgamma(x + 2) + z", lambda x, z: 2 * gammaln(x + 2) + z),
        (Root("y**2 = a*x + z", (0, 9)), lambda x, z: np.sqrt(2 * x + z)),
    ],
)
def test_predict_on_many_rows_gives_the_values_and_errors_of_few(equation, exact):
    model = Model({"y": equation}, {"a": 2}, requires=["x < 5", "x >= z"])
    x = np.linspace(1, 4, 2 * MANY)[::2]
    np.testing.assert_allclose(model.predict({"x": x, "z": 1}), exact(x, 1), rtol=1e-14)
    for row in (0, MANY - 1):
        with pytest.raises(RequirementError, match=f"x < 5 does not hold at row {row} "):
            model.predict({"x": np.where(np.arange(MANY) == row, 5, x), "z": 1})


def test_predict_on_many_rows_names_an_undefined_value():
    with pytest.raises(RequirementError, match=f"y is -inf at row {MANY - 1} "):
        Model({"y": "log(x)"}).predict({"x": np.linspace(1, 0, MANY)})


@pytest.mark.parametrize("rows", [1, 5, MANY])
@pytest.mark.parametrize("equation", ["exp(-x - z)", "erfc(x + z)"])
def test_predict_refuses_an_infinite_input_that_gives_a_finite_value(equation, rows):
    model, spoiled = Model({"y": equation}), np.append(np.ones(rows - 1), np.inf)
    with pytest.raises(DataError, match=f"'x' is infinite at row {rows - 1}"):
        model.predict({"x": spoiled, "z": np.ones(rows)})
    with pytest.raises(DataError, match="'z' is infinite"):
        model.predict({"x": np.ones(rows), "z": np.inf})


def test_results_share_no_memory_with_inputs_or_each_other():
    x = np.arange(3.0)
    arrays = [x, *Model({"c": "2", "u": "x", "v": "x + 1", "w": "v"}).trace({"x": x}).values()]
    assert [array.tolist() for array in arrays[2:]] == [[2, 2, 2], [0, 1, 2], [1, 2, 3], [1, 2, 3]]
    assert not any(np.shares_memory(a, b) for k, a in enumerate(arrays) for b in arrays[:k])


SYSTEMS = [
    (["u**2 + v**2 = p*4 + x", "u*v = x"], [(1, 9), (-1, 1)]),
    (["tanh(40*(u - x)) = v/9", "tanh(40*(v - p)) = 0"], [(-50, 99), (-99, 50)]),
    (["v**3 - 3*v = u + 9*x", "u**3 - 2*u = 2*p*x - 2"], [(-9, 9), (-9, 9)]),
    (["1/(u - p) = x", "u*v = 1"], [(0, 3), (0, 9)]),
    (["v + w = p", "u*w = 1e-9*v", "u + 1e-3*x**2*u = w"], [(1e-12, 1)] * 3),
]


@pytest.mark.parametrize(("equations", "brackets"), SYSTEMS)
def test_systems_have_the_roots_and_slopes_of_the_float_solver(equations, brackets):
    names = "uvw"[: len(equations)]
    model = Model({", ".join(names): Root(equations, brackets)}, {"p": 0.7})
    x = np.linspace(-3.01, 3, 77)
    found = Evaluator(model.steps, names, ["x"], ["p"], ["x"])([x], [0.7])
    roots = model.program(*names).evaluate({"x": x})
    slopes = model.program(*(f"d({name}, x)" for name in names)).evaluate({"x": x})
    assert (solved := np.isfinite(roots[0])).any()
    np.testing.assert_allclose(found[:, 0], roots, rtol=1e-12)
    np.testing.assert_allclose(found[:, 1, solved], np.array(slopes)[:, solved], 1e-8, 1e-14)


def test_a_small_prediction_loads_no_compiler():
    code = "import sys, symphys; symphys.Model({'y': '2*x'}).predict({'x': range(1000)}); "
    subprocess.run(
        [sys.executable, "-c", code + "assert 'llvmlite' not in sys.modules"], check=True
    )
