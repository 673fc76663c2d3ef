import json
import math
import pickle
from itertools import pairwise

import mpmath
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from symphys import Model, Net, Param, Root
from symphys.errors import DataError, LimitError, ModelError, RequirementError, StorageError
from symphys.expansion.series import layers, loops
from symphys.expansion.series.monomials import monomials
from symphys.expansion.series.polynomial import Polynomial
from symphys.expansion.series.taylor import taylor
from symphys.symbolic.operators import ACTIVATIONS, OPERATORS

X, Y = sympy.symbols("x y", real=True)
QUEMADA = Model(
    {
        "tau": "6*pi*eta_f*a**3 / kT",
        "S": "(S0 + tau*rate*S_inf) / (1 + tau*rate)",
        "phi_e": "phi * (1 + C*S)",
        "eta": "eta_f / (1 - phi_e/phi_m)**2",
    },
    {"eta_f": 1e-3, "a": 1e-6, "kT": 4e-21, "S0": 0.9, "S_inf": 0.1, "C": 2.0, "phi_m": 0.64},
    requires="phi_e < phi_m",
)


def assert_derivatives(polynomial, expression):
    """Every derivative against SymPy's, evaluated to 30 digits."""
    symbols = [sympy.Symbol(name, real=True) for name in polynomial.inputs]
    found = {(0,) * len(symbols): expression}
    for powers in map(tuple, polynomial.exponents[1:].tolist()):
        axis = next(k for k, power in enumerate(powers) if power)
        lower = tuple(power - (k == axis) for k, power in enumerate(powers))
        found[powers] = found[lower].diff(symbols[axis])
    function = sympy.lambdify(symbols, list(found.values()), "mpmath", cse=True, docstring_limit=0)
    with mpmath.workdps(30):
        expected = [float(v) for v in function(*map(mpmath.mpf, polynomial.centre.tolist()))]
    ours = [polynomial.derivative(dict(zip(polynomial.inputs, k, strict=True))) for k in found]
    np.testing.assert_allclose(ours, expected, rtol=1e-10, atol=1e-13 * max(1, *np.abs(expected)))


def random_layers(widths, seed):
    random = np.random.default_rng(seed)
    weights = [random.normal(size=shape) / math.sqrt(shape[0]) for shape in pairwise(widths)]
    return weights, [random.normal(size=width) for width in widths[1:]]


def grow(parts):
    unary = st.sampled_from(
        [sympy.sin, sympy.cos, sympy.tanh, sympy.atan, sympy.erf]
        + [lambda u: sympy.exp(u / 4), lambda u: sympy.log(2 + u**2), lambda u: u**3]
        + [lambda u: sympy.sqrt(1 + u**2)]
    )
    binary = st.sampled_from(
        [lambda u, v: u + v, lambda u, v: u * v, lambda u, v: u / (2 + v**2)]
        + [lambda u, v: (2 + u**2) ** (v / 4)]
    )
    return st.builds(lambda f, u: f(u), unary, parts) | st.builds(
        lambda f, u, v: f(u, v), binary, parts, parts
    )


EQUATIONS = st.recursive(st.sampled_from([X, Y, X - Y / 2, X * Y]), grow, max_leaves=3)
COORDINATES = st.floats(-1.25, 1.25)


@settings(max_examples=25)
@given(EQUATIONS, COORDINATES, COORDINATES)
def test_equations_match_sympy(expression, x, y):
    assert_derivatives(taylor(Model({"z": expression}), {"x": x, "y": y}, 3), expression)


@settings(max_examples=8)
@given(
    st.lists(st.integers(1, 2), min_size=1, max_size=2),
    st.sampled_from(["tanh", "sigmoid", "softplus", "silu"]),
    st.integers(0, 1000),
    COORDINATES,
)
def test_small_networks_match_sympy(hidden, activation, seed, x):
    weights, biases = random_layers([2, *hidden, 1], seed)
    model = Model({"z": Net.from_weights(["x", "y"], weights, biases, activation)})
    assert_derivatives(taylor(model, {"x": x, "y": 0.3}, 3), model.to_sympy())


def test_quemada_chain_matches_sympy():
    assert_derivatives(taylor(QUEMADA, {"phi": 0.2, "rate": 0.5}, 5), QUEMADA.to_sympy())


@pytest.mark.parametrize("name", [k for k, row in OPERATORS.items() if row.public and not row.kink])
def test_every_smooth_function_of_a_curved_argument(name):
    rest = {"acosh": " + 1", "atan2": ", x - 1"}.get(name, "")
    model = Model({"z": f"{name}(x + x**2/3{rest})"})
    assert_derivatives(taylor(model, {"x": 0.6}, 4), model.to_sympy())


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("first", ["x", "u"])
def test_wide_networks_at_many_points_match_the_chain_rule(activation, first):
    """Widths and counts that fill no whole vector, against the model's own `d(...)`."""
    net = Net.from_weights([first, "y"], *random_layers([2, 37, 5, 17, 2], 1), activation)
    model = Model({"u": "sin(x*y)", "a, b": net, "z": "a*b + x"})
    at = dict(zip("xy", np.random.default_rng(0).normal(size=(2, 1003)), strict=True))
    series = taylor(model, at, 3)
    for names in ("x", "y", "xy", "yy", "xxy"):
        expected = model.evaluate(f"d(z, {', '.join(names)})", at)
        ours = series.derivative(x=names.count("x"), y=names.count("y"))
        np.testing.assert_allclose(ours, expected, rtol=1e-9, atol=1e-11)
    np.testing.assert_allclose(series.predict(at), model.predict(at), atol=1e-12)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("points", [1, 19])
@pytest.mark.parametrize("degree", [1, 2, 4])
def test_the_top_degree_found_backwards_matches_the_chain_rule(activation, points, degree):
    """One output, with a bent last layer, and an input that is held."""
    weights, biases = random_layers([3, 18, 5, 33, 1], 3)
    net = Net.from_weights(["x", "y", "w"], [*weights, [[1.5]]], [*biases, [0.0]], activation)
    model = Model({"z": net})
    at = dict(zip("xyw", np.random.default_rng(1).normal(size=(3, points)), strict=True))
    series = taylor(model, at, degree, wrt=["x", "w"])
    for powers in series.exponents[1:]:
        names = "x" * powers[0] + "w" * powers[2]
        expected = model.evaluate(f"d(z, {', '.join(names)})", at)
        ours = series.derivative(x=powers[0], w=powers[2])
        np.testing.assert_allclose(ours, expected, rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("points", [1, 19])
def test_a_neuron_that_rests_on_its_kink_spoils_no_gradient(points):
    weights = [[[1.0, 0.0], [2.0, 0.0]], [[3.0], [5.0]]]
    model = Model({"z": Net.from_weights(["x", "y"], weights, [[0.0, 0.0], [0.0]], "relu")})
    series = taylor(model, {"x": np.ones(points), "y": 1.0}, 1)
    assert series.coefficients.tolist() == [[9.0, 3.0, 6.0]] * points


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_kernels_activations_keep_every_digit_of_the_operator_tables(activation):
    model = Model({"y": Net.from_weights(["x"], [[[1.0]], [[1.0]]], [[0.0], [0.0]], activation)})
    x = np.outer([1, -1], [1e-200, 1e-9, 0.01, 0.17, 0.35, 0.9, 5, 40, 300, 1e5]).ravel()
    with np.errstate(over="ignore"):
        expected = OPERATORS[activation].series(x, 6).T
    for rows in (slice(None), slice(3)):
        ours = taylor(model, {"x": x[rows]}, 6).coefficients
        np.testing.assert_allclose(ours, expected[rows], rtol=1e-12)


def test_a_batch_on_several_threads_equals_its_points_one_by_one():
    model = Model({"z": Net.from_weights(list("abcd"), *random_layers([4, 20, 20, 1], 2))})
    points = np.random.default_rng(0).normal(size=(1501, 4))
    batch = taylor(model, dict(zip("abcd", points.T, strict=True)), 4)
    for row in (0, 750, 751, 1500):
        alone = taylor(model, dict(zip("abcd", points[row], strict=True)), 4)
        np.testing.assert_allclose(batch[row].coefficients, alone.coefficients, atol=1e-14)


def test_new_shapes_compile_nothing():
    for widths, degree in (([1, 3, 1], 0), ([3, 40, 7, 1], 5), ([2, 1], 2)):
        names = list("abc"[: widths[0]])
        model = Model({"n": Net.from_weights(names, *random_layers(widths, 0)), "z": "n*exp(n)"})
        taylor(model, dict.fromkeys(names, 0.1), degree).predict(dict.fromkeys(names, [0.0, 1.0]))
    for kernel in (layers.through, loops.combine, loops.evaluate):
        assert len(kernel.signatures) == 1


def test_implicit_node_gives_lamberts_series():
    model = Model({"w": Root("w*exp(w) - x", (-0.9, 5))})
    expected = [0] + [(-n) ** (n - 1) / math.factorial(n) for n in range(1, 13)]
    np.testing.assert_allclose(taylor(model, {"x": 0}, 12).coefficients, expected, 1e-11, 1e-15)


def test_implicit_node_in_two_inputs_matches_its_closed_form():
    model = Model({"r": Root("r**2 + x*r - y", (0, 10)), "z": "log(r)"})
    expression = sympy.log((sympy.sqrt(X**2 + 4 * Y) - X) / 2)
    assert_derivatives(taylor(model, {"x": 0.7, "y": 2.0}, 4), expression)


def test_a_derivative_through_a_network_can_be_expanded():
    net = Net.from_weights(["u", "y"], *random_layers([2, 4, 3, 1], 3))
    model, at = Model({"u": "exp(x*y)", "z": net}), {"x": [0.2, -0.4], "y": 0.5}
    whole, slope = taylor(model, at, 5), taylor(model, at, 3, of="d(z, x, y)")
    for i, j in slope.exponents.tolist():
        np.testing.assert_allclose(slope.derivative(x=i, y=j), whole.derivative(x=i + 1, y=j + 1))


@pytest.mark.parametrize(
    ("text", "function", "x"),
    [
        ("tanh(x)", mpmath.tanh, 0.3),
        ("tanh(x)", mpmath.tanh, 30.0),
        ("exp(sin(x))", lambda x: mpmath.exp(mpmath.sin(x)), 0.4),
        ("1/(1 + x**2)", lambda x: 1 / (1 + x**2), 0.6),
    ],
)
def test_order_25(text, function, x):
    with mpmath.workdps(60):
        expected = [float(value) for value in mpmath.taylor(function, x, 25, chop=False)]
    np.testing.assert_allclose(
        taylor(Model({"y": text}), {"x": x}, 25).coefficients, expected, 1e-9
    )


def test_a_saturated_network_keeps_its_tiny_derivatives():
    net = Net.from_weights(["x"], [[[1.0]], [[40.0]], [[1.0]]], [[0.0], [0.0], [0.0]])
    with mpmath.workdps(80):
        exact = mpmath.taylor(lambda x: mpmath.tanh(40 * mpmath.tanh(x)), 2, 25, chop=False)
    series = taylor(Model({"y": net}), {"x": [2.0, 1e4]}, 25)
    np.testing.assert_allclose(series.coefficients[0], [float(v) for v in exact], 1e-8)
    assert series.coefficients[1].tolist() == [1] + [0] * 25


def test_tiny_intermediate_quantities_do_not_overflow():
    model = Model({"energy": "1e-21*x", "y": "1e-21/energy + log(energy)"})
    expected = [(-1) ** k * (1 - 1 / k) for k in range(1, 26)]
    np.testing.assert_allclose(taylor(model, {"x": 1}, 25).coefficients[1:], expected, atol=1e-12)


def test_whole_powers_at_zero_and_below():
    assert taylor(Model({"y": "x**3"}), {"x": 0}, 4).coefficients.tolist() == [0, 0, 0, 1, 0]
    assert taylor(Model({"y": "x**3"}), {"x": -2}, 4).coefficients.tolist() == [-8, 12, -6, 1, 0]


@pytest.mark.parametrize(
    ("text", "blamed"),
    [
        ("sin(abs(x - 1)) + x", r"abs\(.*\) has a kink"),
        ("max(x, 1)", r"max\(.*\) has a kink"),
        ("relu(1 - x)", r"relu\(.*\) has a kink"),
        ("sqrt(x - 1)", r"sqrt\(.*\) has a derivative that is not finite"),
        ("sqrt((x - 1)**2 + 0*x + (x - 1)**4)", "sqrt"),
        (Root("y**3 - x + 1", (0, 5)), "equation for y"),
    ],
)
def test_a_kink_is_an_error_that_names_it(text, blamed):
    model = Model({"y": text})
    with pytest.raises(RequirementError, match=rf"row 1 \(x=1\).*{blamed}"):
        taylor(model, {"x": [2, 1]}, 2)
    assert taylor(model, {"x": 1}, 0).coefficient() == model.predict({"x": 1})


def test_a_neuron_on_its_kink_is_named_but_a_dead_one_is_no_kink():
    weights = [[[1.0, 1.0]], [[1.0], [1.0]], [[2.0]]]
    model = Model({"y": Net.from_weights(["x"], weights, [[0, -1], [0], [0]], "relu")})
    with pytest.raises(RequirementError, match="relu neuron 2 of layer 1"):
        taylor(model, {"x": 1}, 2)
    assert taylor(model, {"x": [-1, 0.5, 2]}, 2).coefficient(x=1).tolist() == [0, 2, 4]


def test_a_kink_in_a_held_input_or_an_unused_branch_does_not_matter():
    series = taylor(Model({"z": "abs(y) + max(x**2, abs(x - 2))"}), {"x": 2, "y": 0}, 2, wrt="x")
    assert series.coefficients.tolist() == [4, 4, 1]
    assert series.predict({"x": 3}) == 9
    with pytest.raises(RequirementError, match="holds y"):
        series.predict({"x": 3, "y": 1})


def test_outside_requires_raises_as_predict_does():
    with pytest.raises(RequirementError, match="phi_e < phi_m does not hold at row 1"):
        taylor(QUEMADA, {"phi": [0.1, 0.5], "rate": 0.01}, 2)
    with pytest.raises(RequirementError, match="not defined"):
        taylor(Model({"y": "log(x)"}), {"x": -1}, 2)


def test_limits_and_bad_arguments():
    wide = Model({"y": "+".join(f"x{k}" for k in range(10))})
    at = dict.fromkeys(wide.inputs, 0.0)
    with pytest.raises(LimitError, match="Use degree 9 or less"):
        taylor(wide, at, 40)
    with pytest.raises(LimitError, match="points at a time"):
        taylor(wide, at | {"x0": np.zeros(10**6)}, 6)
    broad = Model({"y": Net.from_weights(wide.inputs, *random_layers([10, 1000, 1], 0))})
    with pytest.raises(LimitError, match="layer of 1000 neurons"):
        taylor(broad, at, 7)
    for degree in (-1, 2.5, True, "2"):
        with pytest.raises(ModelError, match="degree"):
            taylor(wide, at, degree)
    with pytest.raises(DataError, match="x1"):
        taylor(wide, {"x0": 0}, 1)
    with pytest.raises(ModelError, match="stops at 1"):
        taylor(wide, at, 1).coefficient(x0=2)
    with pytest.raises(ModelError, match="Choose one"):
        taylor(wide, at | {"x0": [0, 1]}, 1).to_sympy()


def test_trivial_models_and_no_points():
    assert taylor(Model({"y": "x"}), {"x": 2}, 2).coefficients.tolist() == [2, 1, 0]
    flat = Model({"u": "x", "y": "a"}, {"a": Param(3)})
    assert taylor(flat, {"x": [1, 2]}, 1).coefficients.tolist() == [[3, 0], [3, 0]]
    assert taylor(flat, {"x": []}, 1).coefficients.shape == (0, 2)


@given(st.lists(st.booleans(), min_size=1, max_size=5), st.integers(0, 5))
def test_tables_hold_each_monomial_once_in_graded_order(moving, degree):
    table = monomials(tuple(moving), degree)
    assert (
        len({*map(tuple, table.exponents)}) == len(table) == math.comb(sum(moving) + degree, degree)
    )
    assert (np.diff(table.orders) >= 0).all()
    assert table.index(table.exponents).tolist() == list(range(len(table)))


def test_sympy_model_and_saved_forms_agree_far_from_zero():
    model = Model({"z": "exp(x - 1e6) * sin(`y (m)`)"})
    series = taylor(model, {"x": 1e6, "y (m)": -0.4}, 4)
    near = {"x": 1e6 + 0.01, "y (m)": -0.41}
    expected = series.predict(near)
    assert expected == pytest.approx(model.predict(near), abs=1e-9)
    values = {sympy.Symbol(name, real=True): value for name, value in near.items()}
    assert float(series.to_sympy().subs(values)) == pytest.approx(expected[0], rel=1e-14)
    assert series.to_model().predict(near) == pytest.approx(expected, rel=1e-14)
    assert Polynomial.from_dict(json.loads(json.dumps(series.to_dict()))).predict(near) == expected
    assert pickle.loads(pickle.dumps(series)).predict(near) == expected
    with pytest.raises(StorageError, match="coefficients"):
        Polynomial.from_dict(series.to_dict() | {"degree": 3})


def test_long_polynomials_become_models():
    series = taylor(Model({"y": "exp(x)"}), {"x": 0}, 60)
    assert series.to_model().predict({"x": 3}) == pytest.approx(math.exp(3))


@pytest.mark.parametrize(
    ("file", "mean", "deviation"), [("yacht", 10.49535, 15.13585), ("concrete", 35.81796, 16.69763)]
)
def test_standardised_units_are_the_papers(reference, file, mean, deviation):
    rows = np.loadtxt(reference / "data/regression" / f"{file}.csv", delimiter=",", skiprows=1)
    data = {"x": rows[:, 0], "y": rows[:, -1]}
    series = taylor(Model({"y": "x"}), {"x": 0}, 1).standardised(data)
    found = rows[:, 0].std() / series.coefficient(x=1)
    assert found == pytest.approx(deviation, abs=1e-5)
    assert -series.coefficient() * found == pytest.approx(mean, abs=1e-5)
    assert series.at["x"] == pytest.approx(-rows[:, 0].mean() / rows[:, 0].std())
