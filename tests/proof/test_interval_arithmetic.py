import operator

import numpy as np
import pytest
from exact_values import FUNCTIONS, Undefined, mp, real
from hypothesis import given, settings
from hypothesis import strategies as st

from symphys.proof.enclosures.intervals import Interval, applied
from symphys.symbolic.operators import ACTIVATIONS, OPERATORS
from symphys.symbolic.range_rules import RELATIVE_ERROR

LANDMARKS = [0.0, 1.0, 5e-324, 1e-300, 1e-17, np.pi / 2, np.pi, 1.2784645, 19.1, 37, 709.9, 745.2]
numbers = st.one_of(
    st.floats(-6, 6),
    st.floats(allow_nan=False, allow_infinity=False),
    st.sampled_from([sign * float(value) for value in LANDMARKS for sign in (1, -1)]),
)


EVERYWHERE = ("exp", "expm1", "sin", "cos", "atan", "sinh", "cosh", "asinh", "erf", "erfc", "abs")
EVERYWHERE += (*ACTIVATIONS, "max", "min", "step", "spike")
SPECIAL = ("erfc", "gamma", "lgamma", "lambertw", "hurwitz", "atan2")


@st.composite
def intervals(draw):
    """An interval, which may be a point, tiny or huge, and some points of it."""
    first = draw(numbers)
    near = first * (1 - draw(st.sampled_from([0, 2e-16, 1e-9, 1e-2])))
    low, high = sorted([first, draw(st.just(near) | numbers)])
    share = draw(st.floats(0, 1))
    turns = [sign * mp.pi * k / 2 for k in range(5) for sign in (1, -1)]
    points = [low, high, mp.mpf(low) + share * (mp.mpf(high) - low), -1.278464542761074, *turns]
    inside = [mp.mpf(point) for point in points if low <= point <= high]
    return Interval(np.float64(low), np.float64(high)), inside


def check(enclosure, function, *arguments):
    if not enclosure.defined:
        return
    try:
        value = real(function, *arguments)
    except Undefined:
        pytest.fail(f"{enclosure} claims a value at {arguments}, where there is none")
    assert float(enclosure.low) <= value <= float(enclosure.high)
    assert value != 0 or not enclosure.nonzero


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("name", [name for name in OPERATORS if name != "hurwitz"])
@given(first=intervals(), second=intervals())
def test_each_row_of_the_table_encloses_its_function(name, first, second):
    ranges, points = zip(*[first, second][: OPERATORS[name].arity], strict=True)
    enclosure = applied(OPERATORS[name], *ranges)
    assert enclosure.defined or name not in EVERYWHERE
    for point in points[0]:
        check(enclosure, FUNCTIONS[name], point, *(others[-1] for others in points[1:]))


@pytest.mark.parametrize("name", ["add", "sub", "mul", "pow"])
@settings(max_examples=100)
@given(first=intervals(), second=intervals())
def test_arithmetic_rounds_outward(name, first, second):
    enclosure = getattr(operator, name)(first[0], second[0])
    exact = mp.power if name == "pow" else lambda a, b: getattr(mp, f"f{name}")(a, b, exact=True)
    for left in first[1][:3]:
        for right in second[1][:3]:
            if name != "pow" or abs(right) < 1e6:
                check(enclosure, exact, left, right)


@given(intervals(), st.integers(-9, 9))
def test_whole_powers_enclose_and_know_their_pole(base, count):
    enclosure = base[0].whole_power(count)
    assert enclosure.defined == (count >= 0 or not base[0].low <= 0 <= base[0].high)
    for point in base[1]:
        check(enclosure, lambda x: x**count, point)


@pytest.mark.parametrize("turn", [0, 1, -3, 1000, 10**9])
def test_the_tangent_is_undefined_across_a_pole(turn):
    pole = float(mp.pi * (turn + 0.5))
    ends = Interval(np.nextafter(pole, -np.inf), np.nextafter(pole, np.inf))
    assert not applied(OPERATORS["tan"], ends).defined


@pytest.mark.parametrize(
    "name", [k for k, row in OPERATORS.items() if not (row.kink or k in SPECIAL)]
)
def test_this_machines_library_is_as_accurate_as_proofs_assume(name):
    random = np.random.default_rng(0)
    points = random.choice([-1, 1], 200) * 10 ** random.uniform(-3, 2.5, 200)
    points = np.abs(points) if name.startswith("log") else points
    points = 1 + np.abs(points) if name == "acosh" else points
    points = np.tanh(points / 30) if name in ("asin", "acos", "atanh") else points
    for point, value in zip(points, OPERATORS[name].evaluate(points), strict=True):
        assert abs(value / FUNCTIONS[name](mp.mpf(point)) - 1) < RELATIVE_ERROR / 2


def test_lgamma_of_the_least_double():
    least = np.array(5e-324)
    low, high = OPERATORS["lgamma"].enclose(least, least)
    assert low <= mp.loggamma(5e-324) <= high < 745
