"""Every row of the operator table against SymPy and mpmath."""

import numpy as np
import pytest
import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from symphys import Model
from symphys.symbolic.atoms import symbol
from symphys.symbolic.operators import OPERATORS
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.response import Response, Traced
from symphys.training.rows.observations import observe

PUBLIC = [name for name, row in OPERATORS.items() if row.public]
x, a = symbol("x"), symbol("a")
INSIDE = dict.fromkeys(("asin", "acos", "atanh"), a * x / 2) | {
    **dict.fromkeys(("acosh", "lgamma"), a * x + 4),
    **dict.fromkeys(("gamma", "lambertw"), a * x / 4),
}


def arguments(row):
    return (INSIDE.get(row.name, a * x), 1 + a / 8)[: row.arity]


def exact(expression, **point):
    values = {symbol(name): sympy.Float(number, 40) for name, number in point.items()}
    return float(expression.xreplace(values).evalf(30))


@pytest.mark.parametrize("name", PUBLIC)
@settings(max_examples=8)
@given(at=st.floats(0.1, 1.3), weight=st.floats(0.2, 1.1), sign=st.sampled_from([1, -1]))
def test_engine_gradients_match_sympy(name, at, weight, sign):
    row = OPERATORS[name]
    at *= 1 if name.startswith("log") else sign
    assume(abs(weight * at - 1 - weight / 8) > 1e-6)
    reference = row.standard(*arguments(row))
    slope = exact(reference.diff(a), x=at, a=weight)

    model = Model({"y": row(*arguments(row))}, {"a": weight})
    rows = observe(model, {"x": [at], "y": [0.0]})
    response = Response(Coordinates(model, rows.points), [symbol("y")], rows.points)
    traced = Traced(response, np.array([weight]), summed=False)

    assert traced.values[0, 0] == pytest.approx(exact(reference, x=at, a=weight), 1e-13)
    assert traced.slopes(np.ones((1, 1)))[0] == pytest.approx(slope, 1e-12)


@pytest.mark.parametrize(
    "name", [k for k in PUBLIC if OPERATORS[k].series and not OPERATORS[k].kink]
)
def test_series_match_sympy(name):
    row, at = OPERATORS[name], 1.7 if name == "acosh" else 0.7
    expected, derivative = [], row.standard(x)
    for order in range(6):
        expected.append(exact(derivative / sympy.factorial(order), x=at))
        derivative = derivative.diff(x)
    assert row.series(np.array([at]), 5)[:, 0] == pytest.approx(expected, 1e-11)


def test_saturated_tanh_keeps_its_derivatives():
    model = Model({"y": "tanh(x)"})
    assert model.evaluate("d(y, x, x)", {"x": [30, 800]}) == pytest.approx(
        [-8 * np.exp(-60), 0], 1e-12, 0
    )


def test_a_power_has_a_slope_at_zero():
    assert Model({"y": "x**n"}, {"n": 2.5}).evaluate("d(y, x)", {"x": 0})[0] == 0
