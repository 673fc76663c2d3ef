import math
import time
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from exact_values import random_net

from symphys import Model, Param, Root, Rule, audit, guaranteed_range
from symphys.display import png
from symphys.errors import LimitError, ModelError, RequirementError
from symphys.proof.claims.claim import Claim
from symphys.proof.claims.scope import Scope
from symphys.proof.search.judging import judge

PLANE = {"a": (-1, 1), "b": (-1, 1)}


@pytest.mark.parametrize(
    ("equation", "expression", "domain", "where", "least", "greatest"),
    [
        ("x*exp(-x)", None, {"x": (0, 3)}, (), 0, 1 / math.e),
        ("x*exp(-x)", "d(y, x, x)", {"x": (0, 9)}, (), -2, math.exp(-3)),
        ("sin(3*a)*b + b", "y", PLANE, (), -2, 2),
        ("a + b", "y", PLANE, "a*a + b*b <= 1", -math.sqrt(2), math.sqrt(2)),
        ("abs(x) + x", "d(y, x)", {"x": (-1, 1)}, (), 0, 2),
        ("1 + exp(-((x - 0.3)*1e6)**2)", "y", {"x": (0, 1)}, (), 1, 2),
        (Root("y**3 + y - x", (-9, 9)), "d(y, x)", {"x": (-2, 10)}, (), 1 / 13, 1),
        ("a*b", "y", {"a": 2, "b": 3}, (), 6, 6),
    ],
)
def test_ranges_are_guaranteed_and_tight(equation, expression, domain, where, least, greatest):
    found = guaranteed_range(Model({"y": equation}), expression, domain, where)
    slack = 1.01e-3 * (greatest - least)
    assert least - slack <= found.low <= least and greatest <= found.high <= greatest + slack
    assert not found.note and "guaranteed" in str(found)


def test_a_range_stays_guaranteed_when_there_is_no_time():
    model = Model({"y": random_net(np.random.default_rng(0), ["a", "b"], (8, 8), gain=3)})
    rough, tight = (guaranteed_range(model, "d(y, a)", PLANE, timeout=limit) for limit in (0, 60))
    assert -math.inf < rough.low < tight.low <= tight.least < tight.high < rough.high < math.inf
    assert model.evaluate("d(y, a)", tight.least_at) == pytest.approx(tight.least)
    assert rough.note and not tight.note


def test_a_range_spans_all_groups():
    model = Model({"y": "k*x"}, {"k": Param(1.0, per="sample", values={"A": 2.0, "B": -0.5})})
    found = guaranteed_range(model, domain={"x": (0, 1)})
    assert (*found, found.least_at["sample"]) == (-0.5, 2, "B")


@pytest.mark.parametrize("equation", ["1/(x - 0.3)", "sqrt(x - 0.3)", "log(x - 7)"])
def test_there_is_no_range_across_a_pole(equation):
    with pytest.raises(RequirementError, match="pole or is undefined"):
        guaranteed_range(Model({"y": equation}), domain={"x": (0, 1)})


def test_a_map_brackets_the_area_where_a_rule_fails():
    found = audit(Model({"y": "a*a + b*b"}), "y < 1", PLANE)[0].map(boxes=4000)
    shares = found.shares
    assert sum(shares.values()) == pytest.approx(1) and shares["open"] < 0.02
    assert shares["holds"] < math.pi / 4 < shares["holds"] + shares["open"]
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 500))
    states = found.classify({"a": a, "b": b})
    assert (
        set(states[a * a + b * b < 1]) <= {"holds", "open"}
        and "holds" not in states[a * a + b * b >= 1]
    )
    assert found.classify({"a": [1, 5], "b": 1}).tolist() == ["fails", "outside"]
    assert audit(found.scope.model, "y >= 1", found.boxes("fails")[0]).verdict == "proved"
    with pytest.raises(LimitError):
        found.finding.map(boxes=10**9)


def test_a_map_knows_conditions_and_requirements():
    model = Model({"y": "a", "z": "b"}, requires="b < 0.5")
    shares = audit(model, "y > 0", PLANE, where="a > -0.5")[0].map(boxes=6000).shares
    assert shares == pytest.approx(
        {"holds": 0.5, "fails": 0.25, "invalid": 0.25, "open": 0}, abs=0.01
    )


def test_slices():
    domain = {"a": (-1, 1), "b": (1e-3, 1e2), "c": (0, 1)}
    found = audit(Model({"y": "a*a + log(b) + c/100"}), ["y > 0", "d(y, b) > 0"], domain)
    figure = found.plot()
    first = figure.axes[0]
    assert (first.get_xlabel(), first.get_ylabel(), first.get_yscale()) == ("a", "b", "log")
    assert figure.axes[2].get_ylabel() == "margin" and png(figure)
    assert found[0].plot("b").axes[0].get_ylabel() == "margin"
    with pytest.raises(ModelError, match="an input that varies"):
        found.plot("y")


def test_a_timeout_covers_the_building_of_derivatives(monkeypatch):
    model = Model({"y": "*".join(f"sin(x + {k})" for k in range(1, 7))}, domain={"x": (0, 1)})
    finding = audit(model, "d(y, x) > 0", timeout=0)[0]
    finding = replace(finding, rule=Rule("d(y, x, x, x) > 0"))
    # Each look at the clock finds that a long time has passed.
    monkeypatch.setattr(time, "monotonic", count(step=100).__next__)
    monkeypatch.setattr(Claim, "_steps_of", None)
    found = guaranteed_range(model, "d(y, x, x)", timeout=1)
    assert tuple(found) == (-np.inf, np.inf) and "time was up" in str(found)
    assert finding.map(timeout=1).shares["open"] == 1


def test_a_box_that_contradicts_what_the_conditions_imply_is_outside():
    where = "(x + z)**2 - x**2 - 2*x*z - z**2 + x - 1 >= 0"
    scope = Scope.of(Model({"y": "sqrt(x - 1) + z"}), {"x": (0, 2), "z": (0, 9)}, where)
    with scope.working():
        claim = Claim(scope, [Rule("y < 5")], np.inf)
        found = judge(claim, np.array([[[0, 0.5], [0, 0]], [[0.5, 1], [9, 9]]], float))
    assert found.outside.tolist() == [True, False]
