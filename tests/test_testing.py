"""The strategies draw what they promise, and the assertions fail when they should and only then."""

import math

import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

import symphys
from symphys import Model, Param, testing
from symphys.errors import ModelError
from symphys.rheology.suspensions.models import quemada
from symphys.testing import RuleViolation, assert_obeys, check_function

JAMMING = Model(
    {"eta": "k/(1 - 3*phi) + 1/rate"},
    {"k": Param(1, per="sample", values={"A": 1, "B": 2})},
    requires="3*phi < 1",
    domain={"phi": (0, 0.5), "rate": (1e-6, 1e6)},
)
HUMP = Model({"y": "x*exp(-x)"}, domain={"x": (0, 3)})


@given(testing.points(JAMMING, {"rate": (1, 1e3)}, where="eta < 10"))
def test_points_are_valid(point):
    assert 0 <= point["phi"] < 1 / 3 and 1 <= point["rate"] <= 1e3
    assert 1 < JAMMING.predict(point) < 10


def test_points_reach_every_decade_group_and_end():
    drawn = []
    settings(max_examples=300)(given(testing.points(JAMMING))(lambda point: drawn.append(point)))()
    assert {math.floor(math.log10(point["rate"])) for point in drawn} >= set(range(-6, 6))
    assert {point["sample"] for point in drawn} == {"A", "B"}
    assert {int(point["phi"] * 30) for point in drawn} == set(range(10))
    assert find(testing.points({"x": (-5, 5)}), lambda point: point["x"] > 2.5) == {"x": 3}


@given(testing.networks(["a", "b"]), testing.boxes({"a": (-2, 2), "b": (0, 1)}), st.data())
@settings(max_examples=15)
def test_drawn_networks_evaluate_on_drawn_boxes(net, box, data):
    assert -2 <= box["a"][0] <= box["a"][1] <= 2 and 1 <= len(net.hidden) <= 3
    point = data.draw(testing.points(box))
    values = np.array([point["a"], point["b"]])
    for weights, bias, name in net.stacks[0]:
        z = values @ weights + bias
        gate = (1 + np.tanh(z / 2)) / 2
        by_name = {"tanh": np.tanh(z), "sigmoid": gate, "silu": z * gate, "relu": z * (z > 0)}
        values = (by_name | {"softplus": np.logaddexp(0, z), "identity": z})[name]
    assert Model({"y": net}, domain=box).predict(point) == pytest.approx(values)


@given(testing.quemada_parameters(S0=True, S_inf=True, p=(0.2, 0.4), C=2, tau=None))
@settings(max_examples=10)
def test_quemada_parameters_make_a_thinning_model(drawn):
    assert drawn["C"] == 2 and "tau" not in drawn
    at_rest, sheared = quemada("exponent", **drawn).predict({"phi": 0.1, "rate": [1e-3, 1e3]})
    assert at_rest > sheared > drawn["eta_f"]


def test_assert_obeys_fails_with_a_witness():
    assert assert_obeys(HUMP, ["y >= 0", "y < 0.37"]).verdict == "proved"
    with pytest.raises(AssertionError, match=r"Refuted: d\(y, x\) > 0.*\nWitness: \{'x'") as caught:
        assert_obeys(HUMP, ["y >= 0", "d(y, x) > 0"])
    assert caught.value.witness["x"] >= 1 and str(caught.value.rule) == "d(y, x) > 0"


def test_undecided_is_not_a_pass():
    # Equality holds everywhere, so no splitting can close it, however fast the machine.
    identity = Model({"y": "atan(x) + atan(1/x) - 2*atan(1)"}, domain={"x": (1, 3)})
    with pytest.raises(RuleViolation, match="Undecided") as caught:
        assert_obeys(identity, "y <= 0", timeout=0.05)
    assert caught.value.witness is None
    assert_obeys(identity, "y <= 0", timeout=0.05, allow_undecided=True)


def test_a_fit_brings_its_own_rules():
    data = {"x": [1, 2, 3], "y": [2, 4, 6]}
    result = symphys.fit(Model({"y": "k*x"}, {"k": 1}), data, rules="y < 7")
    assert_obeys(result)
    with pytest.raises(RuleViolation, match="y < 7"):
        assert_obeys(result, domain={"x": (0, 9)})


UNIT = {"x": (0, 1)}


@pytest.mark.parametrize(
    ("function", "rules", "domain"),
    [
        (math.sqrt, ["d(y, x) > 0", "d(y, x, x) < 0", "d(y, x, x, x) > 0"], UNIT),
        (lambda x: 3 * x - 1, ["d(y, x, x) >= 0", "d(y, x, x) <= 0"], {"x": (0.3, 0.4)}),
        (lambda x: math.log(1 + math.exp(x)), "d(y, x, x) >= 0", {"x": (-40, 40)}),
        (lambda x: x**3, "d(y, x) > 0", {"x": (-1, 1)}),
        (math.tanh, ["d(y, x) >= 0", "-1 <= y <= 1"], {"x": (-50, 50)}),
        (lambda x: 1e9 + x / 3, ["d(y, x, x) >= 0", "d(y, x, x) <= 0"], UNIT),
        (lambda x: np.float32(x) / 3 + 7, ["d(y, x, x) >= 0", "d(y, x) > 0"], UNIT),
        (math.exp, ["d(y, x) >= y", "d(y, x) <= y"], {"x": (-5, 5)}),
        (lambda x: x**-0.5, ["d(y*x, x) > 0", "d(x*d(y, x), x) > 0"], {"x": (1e-8, 1e8)}),
        (lambda x: abs(x - 0.3), ["d(y, x, x) >= 0", "-1 <= d(y, x) <= 1"], UNIT),
        (lambda x: math.floor(9 * x), "d(y, x) >= 0", UNIT),
        (lambda b, a: a * b - b, ["d(y, a, b) > 0", "d(y, b) <= 0"], {"a": (0, 1), "b": (2, 3)}),
        (lambda x: {"u": x + 1, "v": x}, "u > v", UNIT),
    ],
)
def test_true_rules_raise_no_false_alarm(function, rules, domain):
    assert check_function(function, rules, domain, samples=150) == 150


@pytest.mark.parametrize(
    ("function", "rule", "domain", "witness"),
    [
        (lambda x: x * math.exp(-x / 4.5), "d(y, x) > 0", {"x": (0, 9)}, {"x": 5}),
        (lambda a, b: a * b, "y < 50", {"a": (0, 9.3), "b": (0, 9.3)}, {"a": 6, "b": 9}),
        (lambda x: x - 0.1 * (x > 0.7), "d(y, x) >= 0", UNIT, {"x": 0.7}),
        (lambda x: min(x, 0.5), "d(y, x) > 0", UNIT, {"x": 1}),
        (lambda x: x + 1e-3 * math.sin(2000 * x), "d(y, x) > 0", UNIT, {"x": 0.9}),
        (lambda x: math.exp(1.001 * x), "d(y, x) <= y", UNIT, {"x": 0}),
        (lambda a, b: -a * b, "d(y, a, b) >= 0", {"a": (-1, 1), "b": (2, 3)}, {"a": 0, "b": 2}),
        (lambda x: 1 - (2e-5 < x < 4e-5), "y > 0", {"x": (1e-8, 1e8)}, {"x": 3e-5}),
    ],
)
def test_false_rules_fail_at_a_simple_point(function, rule, domain, witness):
    with pytest.raises(RuleViolation, match="fails at") as caught:
        check_function(function, rule, domain)
    assert caught.value.witness == witness


def test_a_function_is_called_only_where_it_should_be_and_must_have_a_value_there():
    def root(x):
        return math.sqrt(x - 0.5)

    assert check_function(root, "d(y, x) > 0", UNIT, where="x >= 0.5", samples=50) == 50
    with pytest.raises(RuleViolation, match="raises ValueError.* at x=0") as caught:
        check_function(root, "y >= 0", UNIT)
    assert isinstance(caught.value.__cause__, ValueError)
    with pytest.raises(RuleViolation, match="gives y = nan at x=0"):
        check_function(lambda x: np.sqrt(x - 0.5), "y >= 0", UNIT)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: assert_obeys(HUMP), "no rules to check"),
        (lambda: check_function(abs, [], UNIT), "no rules to check"),
        (lambda: check_function(abs, "eta > 0", UNIT), "neither an input nor a result"),
        (lambda: check_function(abs, "y > 0", UNIT, where="x > 2", samples=5), "No point"),
        (lambda: check_function(abs, "d(y, x) > 0", {"x": 1}), "needs a range"),
        (lambda: check_function(lambda: 1, "y > 0", UNIT), "cannot take the inputs"),
        (lambda: check_function(lambda x: [x, x], "y > 0", UNIT), "one number"),
        (lambda: check_function(lambda a, x: a, "y > 0", UNIT | {"b": 1}), "another input's"),
        (lambda: testing.points(Model({"y": "x"})), "No range is known for x"),
        (lambda: testing.networks(["x"], activation="gelu"), "not an activation"),
        (lambda: testing.quemada_parameters(phi=True), "'phi' is not among"),
    ],
)
def test_a_check_that_makes_no_sense_is_an_error(call, message):
    with pytest.raises(ModelError, match=message):
        call()
