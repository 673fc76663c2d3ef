import numpy as np
import pytest
from problems import noisy_runs, positive, predator_and_prey

import symphys
from symphys import Model, Net, Param, State, audit, cross_validate, fit, repair

TIME = np.linspace(0, 4, 40)


def noisy(exact, size):
    return np.random.default_rng(0).normal(exact, size)


def test_conservation_dissipation_and_positivity_are_proved_or_refuted():
    states = {"a": State("back*b - k*a**2", 1), "b": State("k*a**2 - back*b", 0)}
    reaction, box = Model(states, {"k": 2, "back": 1}), {"a": (0, 1), "b": (0, 1)}
    found = audit(reaction, ["d(a + b, time) == 0", "d(a + 2*b, time) == 0"], box)
    assert [finding.verdict for finding in found] == ["proved", "refuted"]
    assert audit(reaction, "d(a, time) >= 0", box | {"a": 0}).verdict == "proved"
    nodes = {"x": State("v", 1), "v": State("-x - c*v", 0), "energy": "(x**2 + v**2)/2"}
    for c, verdict in ((0.1, "proved"), (-0.1, "refuted")):
        found = audit(Model(nodes, {"c": c}), "d(energy, time) <= 0", {"x": (-1, 1), "v": (-1, 1)})
        assert found.verdict == verdict


def test_a_rule_on_a_rate_is_enforced_wherever_the_runs_go(tmp_path):
    model = Model(
        {"x": State("source - k*x", "x0")}, {"source": 0.0, "k": 1.0, "x0": 1.0}, by="run"
    )
    table = {"run": "A", "time": TIME, "x": noisy(2.2 * np.exp(-TIME) - 0.2, 0.02)}
    rule, domain = "d(x, time) >= 0", {"x": 0}
    free = fit(model, table)
    assert audit(free, rule, domain).verdict == "refuted"
    for result in (
        fit(model, table, rules=rule, domain=domain),
        repair(free, table, rule, domain=domain),
    ):
        assert result.audit.verdict == "proved" and 0 <= result.params["source"] < 0.01
        symphys.save(result, tmp_path / "fit.json")
        assert symphys.load(tmp_path / "fit.json").audit.rerun().verdict == "proved"


def test_a_learned_rate_obeys_its_rules_over_the_fitted_range():
    model = Model({"loss": Net(["x"], hidden=(3,)), "x": State("-loss", 2)})
    table = {"time": TIME, "x": noisy(2 / (1 + 2 * TIME), 0.02)}
    result = fit(model, table, rules=["d(x, time) < 0", "d(loss, x) > 0"])
    low, high = result.audit.scope.box["x"]
    assert result.audit.verdict == "proved" and result.rmse < 0.025
    assert low <= result.predict(table).min() and high == 2


def test_cross_validation_holds_out_runs():
    true = {"growth": 1.0, "gain": 0.6, "death": 1.2}
    truth = predator_and_prey("prey*predators", **true)
    table = noisy_runs(truth, [(1, 1), (3, 0.5), (2, 2)], TIME, 0.05)
    found = cross_validate(truth, table, target="prey", starts=1)
    others = {name: values[table["run"] != 1] for name, values in table.items()}
    predicted = fit(truth, others, "prey", starts=1).model.evaluate("prey", table)
    assert list(found.errors) == [0, 1, 2]
    assert found.predictions[40:80] == pytest.approx(predicted[40:80])


def test_a_held_out_stretch_drives_its_run_and_is_not_seen():
    model = Model({"h": State("pump - k*h", 0)}, {"k": Param(1, log=True)})
    table = {"time": TIME, "pump": np.sin(3 * TIME) ** 2, "part": np.arange(40) // 10}
    exact = model.with_values({"k": 0.4}).predict(table)
    found = cross_validate(model, table | {"h": exact + (table["part"] == 1)}, by="part")
    assert found.predictions[10:20] == pytest.approx(exact[10:20], rel=1e-6)
    assert len(cross_validate(model, table | {"h": exact}).errors) == 5


def test_taylor_expands_a_rate():
    logistic = Model({"x": State("3*x*(1 - x)", 0.1)})
    assert symphys.taylor(logistic, {"x": 0.0}, 1).predict({"x": 0.1}) == pytest.approx(0.3)


def test_runs_with_their_own_parameters_lose_only_stretches():
    model = Model({"x": State("-k*x", 2)}, positive("k", per="run"), by="run")
    table = {"run": np.repeat(np.arange(20), 6), "time": np.tile(TIME[1::7], 20)}
    table["x"] = 2 * np.exp(-table["time"] * (1 + table["run"]) / 20)
    assert cross_validate(model, table, starts=1, folds=3).rmse < 1e-6
