import math

import mpmath as mp
import numpy as np
import pytest

from symphys import Model, Net, Root, taylor
from symphys.errors import LimitError
from symphys.expansion.series.arithmetic import expand
from symphys.expansion.series.monomials import monomials
from symphys.expansion.series.multiprecision import precise_series
from symphys.symbolic.operators import ACTIVATIONS, OPERATORS


def exact(function, x, degree):
    with mp.workdps(120):
        return [float(term) for term in mp.taylor(function, mp.mpf(x), degree, chop=False)]


@pytest.mark.parametrize(
    ("text", "function", "x"),
    [
        ("1/(2 + exp(-x))", lambda x: 1 / (2 + mp.exp(-x)), -2.0),
        ("(1 + x**2)**-1.5", lambda x: (1 + x**2) ** -1.5, 4.0),
        ("sqrt(1 + exp(x))", lambda x: mp.sqrt(1 + mp.exp(x)), 1.0),
        ("log10(3 + x**2)", lambda x: mp.log10(3 + x**2), 5.0),
        ("(1 + x**2)**x", lambda x: (1 + x**2) ** x, 2.0),
    ],
)
def test_the_recurrences_need_no_more_than_doubles(text, function, x):
    found = expand(Model({"y": text}).program(), np.array([[x]]), monomials((True,), 35))
    np.testing.assert_allclose(found.ravel(), exact(function, x, 35), rtol=1e-8)


@pytest.mark.parametrize(
    ("equation", "function", "x", "degree"),
    [
        ("sin(x)/x", lambda x: mp.sin(x) / x, 0.01, 12),
        ("sin(x)/x", lambda x: mp.sin(x) / x, 3.0, 30),
        ("x/(exp(x) - 1)", lambda x: x / mp.expm1(x), 1e-7, 6),
        ("1/tanh(x) - 1/x", lambda x: mp.coth(x) - 1 / x, 1e-3, 5),
        ("exp(x) - cos(x)", lambda x: mp.exp(x) - mp.cos(x), 1e-30, 1),
        ("log(1 + exp(x))", lambda x: mp.log(1 + mp.exp(x)), 50.0, 6),
        ("log(1 + exp(x))", lambda x: mp.log(1 + mp.exp(x)), -50.0, 6),
        ("atan(exp(x))", lambda x: mp.atan(mp.exp(x)), 1.0, 40),
        ("asinh(x**2)", lambda x: mp.asinh(x**2), 3.0, 40),
        ("exp(3*x) * exp(-2*sinh(x))", lambda x: mp.exp(3 * x - 2 * mp.sinh(x)), 0.5, 30),
        (Root("x*y - log(1 + x)", (0, 2)), lambda x: mp.log1p(x) / x, 1e-3, 8),
    ],
)
def test_digits_that_cancel_are_restored(equation, function, x, degree):
    found = taylor(Model({"y": equation}), {"x": x}, degree).coefficients
    np.testing.assert_allclose(found, exact(function, x, degree), rtol=1e-8)


def test_a_network_keeps_its_digits_at_a_high_degree():
    net = Net.from_weights(["x"], [[[1.0]], [[0.9]], [[1.0]]], [[0.0], [0.1], [0.0]], "softplus")
    expected = exact(lambda x: mp.log1p(mp.exp(0.9 * mp.log1p(mp.exp(x)) + 0.1)), -2, 40)
    np.testing.assert_allclose(
        taylor(Model({"y": net}), {"x": -2}, 40).coefficients, expected, 1e-8
    )


def assert_both_arithmetics_agree(program, point):
    table, point = monomials((True, True), 3), np.array(point)
    expected = expand(program, point[:, None], table).ravel()
    np.testing.assert_allclose(precise_series(program, point, table), expected, 1e-10, 1e-14)


@pytest.mark.parametrize("name", [name for name, row in OPERATORS.items() if row.public])
def test_every_function_in_many_digits(name):
    arguments = ", ".join(
        ["x + x*y/3" + " + 1" * (name == "acosh"), "y**2"][: OPERATORS[name].arity]
    )
    model = Model({"z": f"{name}({arguments})*pi + x**y + (x - 0.5)**2"})
    assert_both_arithmetics_agree(model.program(), [0.5, 0.5])


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_networks_derivative_in_many_digits(activation):
    weights = [[[1.0, -0.4], [0.3, 0.8]], [[0.7], [-1.1]]]
    net = Net.from_weights(["u", "y"], weights, [[0.1, 0.2], [0.3]], activation)
    assert_both_arithmetics_agree(Model({"u": "x*y", "z": net}).program("d(z, x)"), [0.4, 0.7])


def test_a_batch_restores_only_what_it_must():
    x = np.linspace(0.5, 3, 20_000)
    series = taylor(Model({"y": "log(exp(x) * x) - log(x)"}), {"x": x}, 4)
    np.testing.assert_allclose(series.coefficients, np.c_[x, x**0, np.zeros((len(x), 3))], 1e-12)
    series = taylor(Model({"y": "(exp(x) - 1)/x"}), {"x": np.r_[x, 1e-12]}, 2)
    np.testing.assert_allclose(series.coefficients[-1], [1 / math.factorial(k) for k in (1, 2, 3)])


def test_too_many_spoiled_points_are_refused_with_the_cause():
    with pytest.raises(LimitError, match="large terms cancel.*at a time"):
        taylor(Model({"y": "sin(x)/x"}), {"x": np.linspace(1e-5, 1e-4, 100_000)}, 4)
