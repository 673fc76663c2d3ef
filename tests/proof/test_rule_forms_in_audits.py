"""Equalities, alternatives, convexity, ranges without end, and margins that touch zero."""

import time
from itertools import count
from math import inf

import numpy as np
import pytest
from exact_values import random_net
from textbook_rules import RULES

import symphys
from symphys import Model, Net, Root, cover, guaranteed_range
from symphys.errors import ModelError
from symphys.model.state import State
from symphys.proof import audit_or_abort, worst_points
from symphys.proof.search.counterexamples import Search
from symphys.testing import RuleViolation, assert_obeys, check_function

SQUARE = {"a": (-1, 2), "b": (-1, 2)}


def verdicts(model, rules, domain=None, where=(), effort=4):
    return [f.verdict for f in audit_or_abort(model, rules, domain, where, effort=effort, n_jobs=1)]


def net(inputs, hidden=(4,), activation="tanh", gain=1.0, seed=0):
    return random_net(np.random.default_rng(seed), inputs, hidden, activation, gain)


def convex_net(inputs, spoiled=1.0):
    random = np.random.default_rng(0)
    weights = [random.normal(size=(len(inputs), 8)), random.random((8, 5)), random.random((5, 1))]
    weights[1][:4] *= spoiled
    biases = [random.normal(size=matrix.shape[1]) for matrix in weights]
    return Net.from_weights(inputs, weights, biases, "softplus")


@pytest.mark.parametrize("name", RULES)
def test_a_textbook_rule_is_proved_and_its_twin_refuted(name):
    equations, domain, where, *rules = RULES[name]
    assert verdicts(Model(equations), rules, domain, where) == ["proved", "refuted"]


@pytest.mark.parametrize("name", list(RULES)[::6])
def test_a_false_twin_is_not_proved_when_no_search_stands_in_the_way(name, monkeypatch):
    equations, domain, where, _, false = RULES[name]
    monkeypatch.setattr(Search, "_confirm", lambda *_: None)
    monkeypatch.setattr(Search, "try_exactly", lambda *_: None)
    assert verdicts(Model(equations), false, domain, where, 0.4) == ["undecided"]


@pytest.mark.parametrize("where", ["abs(x) > 0", "x < 0 or x > 0", "x**2 > 0"])
@pytest.mark.parametrize("low", [-4, 0])
def test_a_pole_inside_the_domain_can_be_left_out(where, low):
    model, rules = Model({"y": "x/(exp(x) - 1)"}), ["y > 0", "y < 1"]
    expected = ["proved", "refuted" if low else "proved"]
    assert verdicts(model, rules, {"x": (low, 4)}, where) == expected


def test_a_slope_times_positive_factors_costs_what_the_slope_does():
    nodes = {"n": net(["a", "b"], (8, 8), gain=2), "s": "n + 2*a", "y": "exp(9*s)*exp(40*r)"}
    least = worst_points(Model(nodes), "d(s, a) > 0", SQUARE | {"r": 0}, count=1)[1][0]
    model = Model(nodes | {"s": f"n + {2.02 - least}*a", "y": "exp(s)*(2 + sin(40*r))"})
    plain, scaled = audit_or_abort(
        model, ["d(s, a) > 0", "d(y, a) > 0"], SQUARE | {"r": (0, 9)}, effort=5
    )
    assert plain and scaled and scaled.boxes < 3 * plain.boxes + 3000


def test_outputs_that_move_together_cancel_in_their_difference():
    random = np.random.default_rng(0)
    weights = [random.normal(size=shape) / 2 for shape in [(2, 12), (12, 12), (12, 1)]]
    weights[-1] = weights[-1] + 1e-4 * random.normal(size=(12, 3))
    biases = [random.normal(size=12), random.normal(size=12), [0, 0.01, 0.02]]
    model = Model({"p, q, r": Net.from_weights(["a", "b"], weights, biases, "relu")})
    rules = ["min(q, r) > p", "max(p, q) < r", "max(p, r) > q", "min(p, r) > q"]
    found = audit_or_abort(model, rules, SQUARE, effort=2)
    assert [finding.verdict for finding in found] == ["proved"] * 3 + ["refuted"]
    assert max(finding.boxes for finding in found) < 40


def test_a_timeout_covers_building_derivatives(monkeypatch):
    factors = "*".join(f"sin(x + {k})" for k in range(60))
    model, ticks = Model({"y": factors}), count(step=0.01)
    monkeypatch.setattr(time, "monotonic", ticks.__next__)
    found = symphys.audit(model, "d(y, x, x) < 1e9", {"x": (0, 1)}, timeout=1)
    assert found.verdict == "undecided" and next(ticks) < 5


def test_gibbs_duhem_holds_whatever_the_network():
    energy = {"h": net(["x", "T"]), "g": "x*(1 - x)*h"}
    model = Model(energy | {"first": "g + (1 - x)*d(g, x)", "second": "g - x*d(g, x)"})
    rules = [f"x*d(first, x) + ({k} - x)*d(second, x) == 0" for k in (1, 1.000001)]
    assert verdicts(model, rules, {"x": (0, 1), "T": (0, 2)}) == ["proved", "refuted"]


def test_equal_calls_of_a_network_are_one_unknown_function():
    model = Model({"g": net(["u"]), "q": "g(u=a - b) - g(u=b - a)"})
    assert verdicts(model, ["q(a=b, b=a) == -q", "q(a=b, b=a) == q"], SQUARE) == [
        "proved",
        "refuted",
    ]


def test_a_learned_energy_is_least_at_rest():
    shape = Net.from_weights(["I"], [[[0.5, -0.4]], [[1.0], [0.3]]], [[-1, 1], [0]], "softplus")
    model = Model({"I": "L**2 + 2/L", "raw": shape, "W": "raw - raw(L=1)"})
    rules = ["W >= 0", "W > 0", "d(raw, I) > 0", "(L - 1)*d(W, L) >= 0"]
    assert verdicts(model, rules, {"L": (0.4, 3)}) == ["proved", "refuted", "proved", "proved"]


def test_convexity_follows_from_weights_in_any_dimension():
    names = list("abcde")
    domain, rule = dict.fromkeys(names, (-inf, inf)), f"convex(y, {', '.join(names)})"
    found = audit_or_abort(Model({"y": convex_net(names)}), rule, domain, effort=1)[0]
    assert found and not found.boxes and "weights" in found.argument


@pytest.mark.parametrize(
    ("equations", "expected"),
    [
        ({"y": convex_net(["a", "b"], spoiled=-1)}, "refuted"),
        ({"u": "sin(a)", "y": convex_net(["u", "b"])}, "refuted"),
        ({"n": convex_net(["a", "b"]), "y": "-n"}, "refuted"),
        ({"n": net(["a", "b"]), "y": "n + 3*a**2 + 3*b**2"}, "proved"),
        ({"y": "a**2 + b**2 + 2.001*a*b"}, "refuted"),
        ({"y": "a**2/(b + 2)"}, "proved"),
        ({"y": "max(a, b**2) + abs(a - b)"}, "proved"),
        ({"y": "min(a, b)"}, "undecided"),
    ],
)
def test_joint_convexity(equations, expected):
    assert verdicts(Model(equations), "convex(y, a, b)", SQUARE, effort=1) == [expected]


def test_a_network_inside_a_root():
    model = Model({"B": net(["y", "a"], gain=0.7), "y": Root("2*y + B - 3*b", (-9, 9))})
    rules = ["d(y, b) > 0", "2*y + B == 3*b", "d(y, b) > 1.5"]
    assert verdicts(model, rules, SQUARE) == ["proved", "proved", "refuted"]


def test_a_system_with_one_root():
    system = Root(["u**3 + u + v - a", "v + exp(v)/4 - u - b"], [(-4, 4), (-4, 4)])
    rules = ["d(u, a) > 0", "d(u, b) < 0", "u**3 + u + v == a", "u < 0.9"]
    assert verdicts(Model({"u, v": system}), rules, SQUARE) == ["proved"] * 3 + ["refuted"]


@pytest.mark.parametrize(
    "equations",
    [
        {"u, v": Root(["u**2 + v**2 - 4", "u - v - a/9"], [(-3, 4), (-3, 4)])},
        {"u, v": Root(["(u - 1)*((u + 2)**2 - 1e-8)", "v - a"], [(-3, 4), (-3, 4)])},
        {"u, v": Root(["u - a", "v - u"], [(0, 1.9999999), (-3, 4)])},
        {"k": "abs(u - 0.3)", "u": Root("u/9 + d(k, u) - a/9", (-3, 3))},
    ],
)
def test_nothing_is_proved_of_a_root_that_is_missing_or_not_alone(equations):
    assert verdicts(Model(equations), "u > -99", {"a": (0.5, 2)}, effort=0.5) == ["undecided"]


def test_rates_conserve_and_dissipate():
    spring = {"x": State("v", 1), "v": State("-sin(x) - v/2", 0), "E": "v**2/2 + 1 - cos(x)"}
    rules = ["d(E, time) <= 0", "d(E, time) == -v**2/2", "d(E, time) == 0"]
    domain = {"x": (-4, 4), "v": (-inf, inf)}
    assert verdicts(Model(spring), rules, domain) == ["proved", "proved", "refuted"]


def test_a_range_without_end_is_saved_mapped_and_drawn(tmp_path):
    model, domain = Model({"y": "x/(1 + x) + 0*a + a"}), {"x": (0, inf), "a": (0, 1)}
    found = symphys.audit(model, ["y < 2", "y < 1 or a > 0.5"], domain)
    symphys.save(found, tmp_path / "audit.json")
    again = symphys.load(tmp_path / "audit.json")
    assert again.domain == domain and [f.verdict for f in again.rerun()] == ["proved", "refuted"]
    assert 0.5 < found[1].map(boxes=600).shares["holds"] < 1
    assert np.isfinite(found.plot().axes[0].get_xlim()).all()
    low, high = guaranteed_range(model, domain=domain, timeout=2)
    assert low <= 0 and high >= 2
    assert assert_obeys(model, "y(x=0) == a", domain).verdict == "proved"
    with pytest.raises(ModelError, match="domain of 'x'"):
        cover(model, 0.1, domain, certify=True)


@pytest.mark.parametrize(
    ("equations", "named"),
    [
        ({"n": net(["a"]), "y": "d(n, a)"}, "network's derivative"),
        ({"u, y": Root(["u - a", "y - u"], [(-3, 3), (-3, 3)])}, "system"),
    ],
)
def test_a_certified_cover_names_what_it_cannot_take(equations, named):
    with pytest.raises(ModelError, match=named):
        cover(Model(equations), 1e-3, {"a": (0, 1)}, certify=True)


@pytest.mark.parametrize(
    ("true", "false"),
    [
        ("y == (a + b)**2/3 - 2*a*b/3", "y == (a + b)**2/3"),
        ("d(y, a) == 2*a/3", "d(y, a) == d(y, b)"),
        ("d(y, a) > 0 or a < 0.1", "d(y, a) > 0 or a < -0.5"),
        ("convex(y, a, b)", "convex(y - a*b, a, b)"),
    ],
)
def test_check_function_takes_each_form(true, false):
    def bowl(a, b):
        return (a * a + b * b) / 3

    assert check_function(bowl, true, SQUARE, samples=60) == 60
    with pytest.raises(RuleViolation):
        check_function(bowl, false, SQUARE, samples=60)
    with pytest.raises(ModelError, match="name replaced"):
        check_function(bowl, "y(a=-a) == y", SQUARE)
