import json
import math
import time

import numpy as np
import pytest
from exact_values import derivative, random_net
from hypothesis import given, settings
from hypothesis import strategies as st

import symphys
from symphys import Model, Net, Param, Root, audit
from symphys.errors import DataError, ModelError, StorageError
from symphys.proof.search import parts, splitting
from symphys.rheology.suspensions.models import paper_suspension, quemada

LINE = {"x": (-1, 1)}
UNIT = {"x": (0, 1)}
SQUARE = {"a": (0, 1), "b": (0, 1)}


def finding(equation, rule, domain, **options):
    return audit(Model({"y": equation}), rule, domain, **options)[0]


@pytest.mark.parametrize(
    ("equation", "rule", "domain", "verdict"),
    [
        ("x**2", "y >= 0", LINE, "proved"),
        ("x**2", "y > 0", LINE, "refuted"),
        ("x**3", "d(y, x) > 0", {"x": (-1, 2)}, "refuted"),
        ("exp(x) - 1 - x", "y >= 0", {"x": (-1, 2)}, "proved"),
        ("exp(x)", "d(y, x) > 0", {"x": (-1e4, 1e4)}, "proved"),
        ("tanh(x)", "d(y, x) > 0", {"x": (-1e9, 1e9)}, "proved"),
        ("sin(x)", "-0.85 < y < 0.84", LINE, "refuted"),
        ("a*a - 2*a*b + b*b", "y >= 0", SQUARE, "proved"),
        ("exp(-a*b)", "d(y, a, b) <= 0", SQUARE, "proved"),
        ("exp(-a*b)", "d(y, a, b) <= 0", {"a": (0, 1.001), "b": (0, 1)}, "refuted"),
        ("a*b", "y >= 2", {"a": 1, "b": 2}, "proved"),
        ("a*b", "y > 2", {"a": 1, "b": 2}, "refuted"),
        ("abs(x) + 2*x", "d(y, x) >= 1", LINE, "proved"),
        ("abs(x)", "d(y, x, x) >= 0", LINE, "proved"),
        ("min(a, b)", "y <= a", SQUARE, "proved"),
        # These fail only at a kink, or by less than rounding.
        ("abs(x)", "d(y, x, x) <= 0", LINE, "undecided"),
        ("relu(x)", "d(y, x) > 0", UNIT, "undecided"),
        ("x + 1e-30", "y <= x", {"x": (1, 2)}, "undecided"),
        ("sin(x)**2 + cos(x)**2", "y > 1", {"x": 0.3}, "refuted"),
    ],
)
def test_verdicts(equation, rule, domain, verdict):
    assert finding(equation, rule, domain).verdict == verdict


def test_the_papers_suspension():
    model = paper_suspension()
    signs = audit(model, ["d(eta, rate) < 0", "d(eta, phi) > 0"])
    assert [(each.verdict, each.boxes, each.share) for each in signs] == [("proved", 0, 1)] * 2
    assert "d(S, rate) < 0" in signs[0].argument
    assert audit(model, "d(eta*rate, rate) > 0", {"phi": (0.01, 0.19)}).verdict == "proved"
    witness = audit(model, "d(eta*rate, rate) > 0")[0].witness
    assert 0.19 < witness["phi"] <= 0.2
    rates = witness["rate"] * np.array([1, 1.001])
    assert np.diff(model.predict(witness | {"rate": rates}) * rates) < 0


def test_an_implicit_node_with_a_monotone_network_is_proved_by_signs():
    net = Net.from_weights(["phi"], [[[3.0, 9.0]], [[1.0], [0.5]]], [[-2.0, -6.0], [2.0]])
    model = quemada("stress", {"phi": (0.6, 0.8), "rate": (1e-4, 1e4)}, stress_c=net)
    found = audit(model, ["d(eta, phi) > 0", "d(eta, rate) <= 0", "d(eta*rate, rate) > 0"])
    assert [(each.verdict, each.boxes) for each in found] == [("proved", 0)] * 3
    assert "residual rises with stress" in found[0].argument


def test_an_ensemble_with_signed_weights_is_proved_in_any_dimension():
    random, names = np.random.default_rng(0), [f"x{k}" for k in range(30)]
    stacks = tuple(
        [(np.abs(w), b, kind) for w, b, kind in random_net(random, names, (8, 8)).stacks[0]]
        for _ in range(5)
    )
    model = Model({"y": Net(names, (8, 8), log=(), stacks=stacks)})
    found = audit(model, "d(y, x3) > 0", dict.fromkeys(names, (-1e3, 1e3)))[0]
    assert found.verdict == "proved" and "weights of all 5 networks" in found.argument


@settings(max_examples=15)
@given(st.floats(0.01, 0.99), st.floats(0.01, 0.99), st.sampled_from(["value", "slope", "network"]))
def test_a_violation_a_millionth_wide_is_found(a, b, kind):
    if kind == "value":
        node, rule = f"1 + a - 2.1*exp(-((a - {a})*2e6)**2 - ((b - {b})*2e6)**2)", "y > 0"
    elif kind == "slope":
        node, rule = f"a + b - 1e-6*tanh((a - {a})*2e6)", "d(y, a) > 0"
    else:
        weights = [[[0.5, 2e6, 0.2], [0.3, 0, -1]], [[2.0], [-1e-6], [0.1]]]
        node, rule = Net.from_weights(["a", "b"], weights, [[0, -2e6 * a, 0], [0]]), "d(y, a) > 0"
    model = Model({"y": node})
    witness = audit(model, rule, SQUARE)[0].witness
    assert abs(witness["a"] - a) < 1e-6
    assert derivative(model, witness, () if kind == "value" else ("a",))[0] < 0


@pytest.mark.parametrize("activation", ["tanh", "softplus", "relu"])
@pytest.mark.parametrize("quantity", ["y", "d(y, a)", "-d(y, b)"])
def test_networks_are_decided_on_either_side_of_their_least_value(activation, quantity):
    model = Model({"y": random_net(np.random.default_rng(1), ["a", "b"], (7, 6), activation, 3)})
    grid = np.reshape(np.meshgrid(*[np.linspace(0, 1, 300)] * 2), (2, -1))
    values = model.evaluate(quantity, dict(zip("ab", grid, strict=True)))
    rules = [f"{quantity} > {values.min() + share * np.ptp(values)}" for share in (-0.02, 1e-9)]
    assert [each.verdict for each in audit(model, rules, SQUARE)] == ["proved", "refuted"]


@pytest.mark.parametrize(
    ("equation", "rule", "domain", "cause"),
    [
        ("1/(x*x - 2)**2", "y > 0", {"x": (0, 2)}, "y has a pole or is undefined at x=1.41421"),
        ("tan(x)", "d(y, x) > 0", {"x": (0, 2)}, "pole or is undefined at x=1.5708"),
        ("log(x)", "d(y, x) > 0", UNIT, "y has a pole or is undefined at x=0"),
        ("1/x", "y > 0", {"x": 0}, "y has a pole"),
        ("x", "d(log(y), x, x) < 0", {"x": (-2, -1)}, "the rule has a pole or is undefined"),
        (Root("y**3 - y - x", (-3, 3)), "y < 9", {"x": (-0.1, 0.1)}, "exactly one root"),
        (Root("y - x", (0, 0.5)), "y >= 0", UNIT, "exactly one root"),
    ],
)
def test_a_pole_or_a_missing_value_is_never_proved(equation, rule, domain, cause):
    found = finding(equation, rule, domain)
    assert (found.verdict, found.witness) == ("undecided", None)
    assert cause in found.argument and found.share < 1


def test_a_point_outside_requires_is_never_proved():
    model = Model({"y": "x"}, requires="abs(x - 0.3141) > 1e-9", domain=UNIT)
    found = audit(model, "y >= 0")[0]
    assert found.verdict == "undecided" and "abs(x - 0.3141) > 1e-9" in found.argument
    assert audit(model, "y >= 0", where="x > 0.4").verdict == "proved"


def test_where_conditions():
    assert finding("a*b", "y < 0.2501", SQUARE, where="a + b <= 1").verdict == "proved"
    witness = finding("a*b", "y < 0.2499", SQUARE, where="a + b <= 1").witness
    assert witness["a"] + witness["b"] <= 1 and witness["a"] * witness["b"] >= 0.2499
    assert finding("1/(1 - a - b)", "y > 0", SQUARE, where="a + b < 1").verdict == "proved"
    assert finding("1/(1 - a - b)", "y > 0", SQUARE, where="a + b <= 1").verdict == "undecided"
    with pytest.raises(ModelError, match="No point of the domain meets a"):
        finding("a + b", "y > 0", SQUARE, where="a + b > 3")


def test_a_domain_that_hugs_the_data():
    model, rows = Model({"y": "0.3 - (a - b)**2"}), dict.fromkeys("ab", np.linspace(0, 1, 11))
    whole = audit(model, "y > 0", data=rows)[0]
    assert (whole.verdict, whole.nearest_row, whole.distance) == ("refuted", 5, 0.5)
    assert "50%" in str(whole)
    assert audit(model, "y > 0", data=rows, near=0.27).verdict == "proved"
    close = audit(model, "y > 0", data=rows, near=0.28)[0]
    assert close.verdict == "refuted" and close.distance <= 0.28 + 1e-12


def test_many_rows_cost_no_more_than_the_whole_box():
    model, rows = Model({"y": "sin(3*a) + b - a*b"}), np.random.default_rng(0).random((2, 3000))
    data = {"a": rows[0], "b": rows[1] * rows[0]}
    found = audit(model, ["y > -0.01", "y < 1.3"], SQUARE, data=data, near=0.02)
    assert found.verdict == "proved" and found[0].boxes == 0 < found[1].boxes
    assert audit(model, "y < 1.3", SQUARE).verdict == "refuted"


def test_every_group_is_audited():
    slope = Param(1.0, per="sample", values={"A": 2.0, "B": -0.5})
    found = audit(Model({"y": "k*x"}, {"k": slope}, domain=UNIT), ["d(y, x) > 0", "y < 2.1"])
    assert [each.verdict for each in found] == ["refuted", "proved"]
    assert found[0].witness["sample"] == "B"
    assert found[0].map().shares["fails"] == 1


def hard_case():
    names = [f"x{k}" for k in range(12)]
    ring = " + ".join(f"{x}*{names[k - 1]} + {x}**2" for k, x in enumerate(names))
    return Model({"y": ring}, domain=dict.fromkeys(names, (-1, 1)))


def test_the_timeout_returns_what_is_known_and_starves_no_rule():
    start = time.monotonic()
    hard, easy = audit(hard_case(), ["y > -0.5", "y < 25"], timeout=0.7)
    assert time.monotonic() - start < 10
    assert (hard.verdict, easy.verdict) == ("undecided", "proved")
    assert hard.share < 1 and hard.margin == pytest.approx(0.5, abs=0.01) and hard.worst


def test_ctrl_c_returns_what_is_known(monkeypatch):
    step, calls = parts.Cutter.step, iter(range(9))

    def interrupted(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(parts.Cutter, "step", interrupted)
    found = audit(hard_case(), "y > -0.5", timeout=None)[0]
    assert found.verdict == "undecided" and found.boxes > 0


def test_waiting_boxes_stay_within_their_room(monkeypatch):
    most, absorb, sizes = 2**17, splitting.Splitter._absorb, []

    def watched(self, outcome):
        absorb(self, outcome)
        sizes.append(sum(pile.boxes.size + pile.size for pile in self._piles))
        if len(sizes) == 40:
            raise KeyboardInterrupt

    monkeypatch.setattr(splitting, "_MOST_VALUES", most)
    monkeypatch.setattr(splitting, "_WIDE_VALUES", most // 32)
    monkeypatch.setattr(splitting.Splitter, "_absorb", watched)
    audit(hard_case(), "y > -0.5", timeout=None)
    assert len(sizes) == 40 and max(sizes) <= most


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"domain": None}, ModelError, "No range is known for x"),
        ({"domain": {"x": (0, math.nan)}}, ModelError, "domain of 'x'"),
        ({"rules": "d(y, z) > 0"}, ModelError, "'z'"),
        ({"where": "z > 0"}, ModelError, "'z'"),
        ({"timeout": -1}, ModelError, "timeout"),
        ({"n_jobs": 0}, ModelError, "n_jobs"),
        ({"near": 0.1}, ModelError, "Pass data"),
        ({"near": 0, "data": {"x": [0.5]}}, ModelError, "above zero"),
        ({"near": 0.1, "data": {"x": [7.0]}}, ModelError, "No row"),
        ({"data": {"z": [1.0]}}, DataError, "x"),
    ],
)
def test_bad_input_is_named(options, error, text):
    with pytest.raises(error, match=text):
        audit(Model({"y": "x"}), **{"rules": "y > -1", "domain": UNIT} | options)


@pytest.fixture
def saved(tmp_path):
    rows = {"a": [0.1, 0.9], "b": [0.2, 0.3]}
    found = audit(Model({"y": "a*b"}), ["y < 0.3", "y < 0.1"], SQUARE, "a + b <= 1", 9, data=rows)
    symphys.save(found, tmp_path / "audit.json")
    return found, tmp_path / "audit.json"


def test_an_audit_is_saved_and_run_again(saved):
    found, path = saved
    loaded = symphys.load(path)
    assert list(loaded) == list(found) == list(loaded.rerun()) and str(loaded) == str(found)
    assert (loaded.domain, loaded.timeout, str(loaded.where[0])) == (SQUARE, 9, "a + b <= 1")
    assert loaded.rerun(Model({"y": "a*b/9"})).verdict == "proved"


@pytest.mark.parametrize("value", [None, "?", [], {}, [[1]], -1, True])
def test_a_damaged_audit_raises_our_error_or_still_prints(saved, value):
    path, refused = saved[1], 0
    text = path.read_text()
    places = [(key,) for key in json.loads(text)["audit"]]
    places += [("findings", 1, key) for key in json.loads(text)["audit"]["findings"][1]]
    for *route, last in places:
        entry = (whole := json.loads(text))["audit"]
        for key in route:
            entry = entry[key]
        entry[last] = value
        path.write_text(json.dumps(whole))
        try:
            assert "Audit over" in str(symphys.load(path))
        except StorageError:
            refused += 1
    assert refused >= 8


@pytest.mark.parametrize(
    "name",
    ["yacht-fast", "yacht-whole", "yacht-trained", "power-deep", "power-wide"]
    + ["concrete-plain", "concrete-rare", "concrete-centre"],
)
def test_reference_cases(reference, name):
    case = json.loads((reference / "proofs" / f"{name}.json").read_text())
    net = Net.from_weights(case["inputs"], case["weights"], case["biases"])
    found = audit(Model({case["output"]: net}), case["rule"], case["domain"])
    assert found.verdict == {"holds": "proved", "fails": "refuted"}[case["expected"]]
