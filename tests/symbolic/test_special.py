"""The special functions against mpmath, where they are hardest to compute."""

import math

import mpmath
import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from symphys import Model, audit, taylor
from symphys.errors import SymphysError
from symphys.symbolic import recipes
from symphys.symbolic.operators import OPERATORS
from symphys.symbolic.special import SPECIAL_ERROR

mp = mpmath.mp.clone()
mp.dps = 40
RANDOM = np.random.default_rng(0)
WIDE = 10 ** RANDOM.uniform(-300, 300, 60)
NEAR = 10 ** RANDOM.uniform(-15, -1, 40)


def hurwitz(s, x):
    return (-1) ** s * mp.psi(s - 1, x) / mp.factorial(s - 1)


@pytest.mark.parametrize(
    ("name", "exact", "points", "floor"),
    [
        ("erfc", mp.erfc, RANDOM.uniform(-6, 26, 200), 0),
        ("gamma", mp.gamma, np.r_[RANDOM.uniform(0, 171, 200), NEAR], 0),
        ("lgamma", mp.loggamma, np.r_[WIDE, 1 + NEAR, 2 - NEAR, RANDOM.uniform(0, 20, 99)], 0.01),
        ("lambertw", mp.lambertw, np.r_[WIDE, -NEAR, 1.7e308, RANDOM.uniform(-0.367, 9, 200)], 0),
    ],
)
def test_values_are_as_accurate_as_their_ranges_assume(name, exact, points, floor):
    for point, value in zip(points, OPERATORS[name].evaluate(points), strict=True):
        expected = exact(mp.mpf(point))
        assert abs(value - expected) < SPECIAL_ERROR / 16 * (abs(expected) + floor)


@pytest.mark.parametrize("s", [1, 2, 3, 6, 25])
def test_the_slopes_of_gamma(s):
    row = OPERATORS["hurwitz"]
    points = np.r_[10 ** RANDOM.uniform(-9, 11, 30), 1.4616321449683623 + NEAR[:9]]
    expected = np.array([float(hurwitz(s, mp.mpf(point))) for point in points])
    close = pytest.approx(expected, rel=SPECIAL_ERROR / 16, abs=1e-15 * (s == 1))
    assert row.evaluate(s, points) == close
    low, high = row.enclose(np.float64(s), np.float64(s), points, points)
    assert ((low <= expected) & (expected <= high)).all()
    if s <= 6:
        points = np.r_[points, RANDOM.uniform(-10, 0, 20)]
        written = recipes.hurwitz(recipes.ARRAYS, float(s), points)
        assert written == pytest.approx(row.evaluate(s, points), rel=1e-11, abs=1e-14)


@pytest.mark.parametrize(
    ("name", "exact", "anchors"),
    [
        ("gamma", mp.gamma, [-175, -171, -30, -2.5, -1, 0, 1.4616321449683623, 171.6]),
        ("lgamma", mp.loggamma, [0, 1, 1.4616321449683623, 2]),
        ("lambertw", mp.lambertw, [-math.exp(-1), 0]),
        ("acos", mp.acos, [-1, 0, 1]),
        ("atanh", mp.atanh, [-1, 0, 1]),
    ],
)
@settings(max_examples=60, deadline=None, derandomize=True)
@given(data=st.data())
def test_ranges_beside_poles_and_turning_points(name, exact, anchors, data):
    anchor = data.draw(st.sampled_from(anchors))
    offsets = st.builds(lambda sign, k: sign * 10**k, st.sampled_from([1, -1]), st.floats(-16, 0))
    low, high = sorted(anchor + data.draw(offsets) for _ in range(2))
    with np.errstate(all="ignore"):
        bottom, top = OPERATORS[name].enclose(np.float64(low), np.float64(high))
    if not np.isnan(bottom):
        for point in (low, high, (low + high) / 2, min(max(anchor, low), high)):
            assert float(bottom) <= exact(mp.mpf(point)) <= float(top)


@pytest.mark.parametrize(
    ("equation", "ends", "true", "false"),
    [
        ("gamma(x)", (0.1, 5), "y > 0.8856", "y > 0.8857"),
        ("gamma(x)", (-0.9, -0.1), "y < -3.5", "y < -3.55"),
        ("lgamma(x)", (0.1, 50), "d(y, x, x) > 0", "d(y, x) > 0"),
        ("lambertw(x)", (-0.3, 99), "d(y, x) > 0", "y < 3.37"),
        ("atan2(x, x - 1)", (0.1, 3), "y < 3.04", "y < 3.03"),
        ("asin(x) + acos(x)", (-0.9, 0.9), "y > 1.57", "y > 1.571"),
        ("erfc(x)", (-3, 9), "d(y, x) < 0", "y > 1e-36"),
    ],
)
def test_rules_on_them_are_decided(equation, ends, true, false):
    findings = audit(Model({"y": equation}), [true, false], {"x": ends}, timeout=30)
    assert [finding.verdict for finding in findings] == ["proved", "refuted"]


def test_the_jump_of_atan2_is_not_passed_over():
    model = Model({"y": "atan2(x, -1)"})
    assert model.predict({"x": [0.0, -0.0]}) == pytest.approx([math.pi] * 2)
    assert audit(model, "d(y, x) < 0", {"x": (-1, 1)}, timeout=1).verdict != "proved"
    with pytest.raises(SymphysError):
        taylor(model, {"x": 0}, 2)


def test_sympy_functions_come_in_and_go_out():
    x = sympy.Symbol("x", real=True)
    formula = sympy.LambertW(x) + sympy.loggamma(x) + sympy.atan2(x, 2) + sympy.erfc(x)
    assert Model({"y": formula}).to_sympy() == formula
    assert Model({"y": "lgamma(2000000000)"}).to_sympy().evalf() == pytest.approx(math.lgamma(2e9))
