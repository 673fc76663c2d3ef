"""The statement that an audit decides is the one that was written."""

import math
import pickle

import numpy as np
import pytest
import sympy

from symphys import Model, Param, Root, SymphysError, audit, guaranteed_range
from symphys.proof import Audit

UNIT = {"x": (0, 1)}


@pytest.mark.parametrize(
    "misread",
    [
        lambda: audit(Model({"pi": "-x"}), "pi > 0", UNIT),
        lambda: audit(Model({"pi": "-x"}), "x < 2", UNIT, where="pi < 0"),
        lambda: guaranteed_range(Model({"pi": "-x"}), "2*pi", UNIT),
        lambda: Model({"pi": "-x"}).evaluate("pi", {"x": 1}),
        lambda: Model({"pi": "-x", "y": "2*pi"}),
        lambda: Model({"pi": "-x"}, requires="pi > 0"),
        lambda: Model({"u": "`pi`", "y": Root("y - u", (0, "pi"))}),
        lambda: Model({"y": "pi*x"}, params={"pi": 2}),
        lambda: Model({"y": "pi*x"}).predict({"x": 1, "pi": 2}),
        lambda: audit(Model({"y": "pi*x"}), "y > 0", data={"x": [1, 2], "pi": [-1, -2]}),
    ],
)
def test_a_name_pi_is_never_the_constant(misread):
    with pytest.raises(SymphysError, match="pi could be the constant"):
        misread()


def test_the_name_and_the_constant_can_live_together():
    circle = Model({"area": "pi*r**2"})
    saved = Model({"pi": "r", "area": "`pi`"}).to_dict()
    saved["nodes"][1]["equation"] = "pi*r**2"
    for model in (
        Model({"pi": "r", "area": "pi()*`pi`**2"}),
        Model({"pi": circle}),
        circle.rename({"area": "pi"}),
        Model.from_dict(saved),
    ):
        assert pickle.loads(pickle.dumps(model)).predict({"r": 2}) == pytest.approx(4 * math.pi)
    assert audit(Model({"pi": "-x"}), "`pi` > 0", UNIT).verdict == "refuted"


@pytest.mark.parametrize(("a", "b"), [("l", "ℓ"), ("φ", "ϕ"), ("ε", "ϵ"), ("`x2`", "`x²`")])
def test_distinct_names_stay_distinct(a, b):
    assert len(Model({"y": f"{a} - {b}"}).inputs) == len(Model({a: "x", "y": b}).inputs) == 2
    assert audit(Model({a: "x", b: "x + 1"}), f"{a} >= {b}", UNIT).verdict == "refuted"
    with pytest.raises(SymphysError, match="is not an input"):
        audit(Model({a: "x"}), f"{b} >= 0", UNIT)


@pytest.mark.parametrize(
    "formula", ["\u00b5 - \u03bc", sympy.Dummy("x") - sympy.Dummy("x"), np.inf]
)
def test_a_formula_whose_names_are_in_doubt_is_refused(formula):
    with pytest.raises(SymphysError):
        Model({"y": formula})


@pytest.mark.parametrize(
    "rule",
    [
        "log(y) + 1 > log(y)",
        "y/y > 0",
        "0/y < 1",
        "1/(1/y) < 5",
        "sqrt(y)**2 > -5",
        "0*tan(y + 1.5) < 1",
        "log(y + 2, y + 2) > 0",
        "y**0.3 * y**-0.3 > 0",
        "d(sqrt(y), x) + 1 > d(sqrt(y), x)",
        "d(y**2, x)/d(y**2, x) > 0",
    ],
)
def test_nothing_cancels_a_point_with_no_value(rule):
    model = Model({"y": "x"})
    assert audit(model, rule, {"x": (-1, 1)}).verdict == "undecided"
    assert audit(model, rule, {"x": (0.5, 1)}).verdict == "proved"


def test_conditions_and_requirements_keep_their_gaps():
    box = {"x": (-1, 1)}
    assert audit(Model({"y": "x"}), "y > -0.5", box, "sqrt(x)**2 < 2", 1).verdict != "refuted"
    assert audit(Model({"y": "x"}, requires="x/x > 0"), "y < 2", box).verdict == "undecided"
    with pytest.raises(SymphysError, match="'q' is not"):
        audit(Model({"y": "x"}), "q + 1 > q", box)


@pytest.mark.parametrize("equations", [{"y": "log(x)"}, {"u": "log(x)", "y": "u"}])
@pytest.mark.parametrize("high", [11, 1001])
def test_near_is_a_share_of_the_range(equations, high):
    model, scope = Model(equations, domain={"x": (1, high)}), {"data": {"x": [1]}, "near": 0.2}
    found = guaranteed_range(model, "x", **scope)
    assert found.greatest == pytest.approx(1 + 0.2 * (high - 1))
    assert audit(model, "y < 0.1", **scope)[0].distance == pytest.approx(0.2)


def test_a_group_that_is_an_input_is_held_at_its_label():
    slope = Param(1, per="T", values={300: 310, "400.0": 410})
    model = Model({"y": "a*c - T"}, {"a": slope}, domain={"c": (1, 2), "T": (300, 400)})
    assert audit(model, "y >= 10")[0] and audit(model.select(T=300), "y >= 10")[0]
    assert tuple(guaranteed_range(model)) == pytest.approx((10, 420), abs=0.5)
    found = audit(model, "y < 400")
    assert found[0].witness == {"c": 2, "T": "400.0"}
    assert Audit.from_dict(found.to_dict())[0] == found[0]
    assert found[0].map().boxes()[0]["T"] == (400, 400) and found.plot().axes
    assert audit(model, "y < 400", {"T": (300, 350)})[0]
    assert audit(model, "y < 400", data={"c": [2, 1], "T": [300, 400]}, near=0.1)[0]
    with pytest.raises(SymphysError, match="none of the groups"):
        audit(model, "y > 0", {"T": 350})


def test_a_printed_witness_is_a_witness():
    found = audit(Model({"y": "x"}), "y < 1.00000001", {"x": (0, 1.00000002)})
    assert float(found[0].argument.removeprefix("fails at x=")) >= 1.00000001
    assert "x in [0, 1.00000002]" in str(found)


@pytest.mark.parametrize(
    ("rules", "truths"),
    [
        (["y < 2", "y > -1"], [True, True]),
        (["y < 2", "y > 1"], [True, False]),
        (["y/y > 0"], [False]),
        ([], []),
    ],
)
def test_an_audit_is_true_only_if_it_proved_something_and_all_of_it(rules, truths):
    found = audit(Model({"y": "x"}), rules, UNIT)
    assert list(map(bool, found)) == truths
    assert bool(found) == (found.verdict == "proved") == (truths == [True, True])


def test_a_finding_does_not_repeat_long_names():
    given, result = "Cement (component 1)(kg in a m^3 mixture)", "Strength (MPa, megapascals)"
    model = Model({result: f"log(`{given}`)"}, domain={given: (100, 540)})
    found = audit(model, f"d(`{result}`, `{given}`) > 0")[0]
    assert found.sentence() == "d(Strength, Cement) > 0: proved by signs and the chain rule."


def test_a_constant_without_a_real_value_leaves_an_equality_undecided():
    model = Model({"y": "tanh(x)"}, domain={"x": (-1, 2)})
    assert audit(model, "acosh(0.5) == y or 1 <= y + x", timeout=1).verdict == "undecided"
