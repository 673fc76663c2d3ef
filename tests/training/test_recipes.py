"""What `fit` makes of a problem, however the model is spelled."""

import time

import numpy as np
import pytest

import symphys
from symphys import Model, Net, Param, Root, RuleWarning, fit
from symphys.errors import ModelError
from symphys.training.recipes.preparation import head_of
from symphys.training.rows.observations import observe


def table(formula, rows=60, noise=0.05, seed=0):
    random = np.random.default_rng(seed)
    a, b, c = random.random((3, rows))
    return {"a": a, "b": b, "c": c, "y": formula(a, b, c) + noise * random.standard_normal(rows)}


def error(result, formula):
    new = table(formula, 500, 0, seed=1)
    return np.sqrt(np.mean((result.predict(new) - new["y"]) ** 2))


def wave(a, b, c):
    return np.sin(3 * a) * (1 + b) + c


@pytest.mark.parametrize(("hidden", "steps"), [((4,), None), ((8, 8), 150)])
def test_other_spellings_give_the_same_fit(hidden, steps):
    data, rule = table(wave), "d(y, c) > 0"
    spellings = [
        {"y": Net([*"abc"], hidden)},
        {"f": Net([*"abc"], hidden), "y": "f"},
        {"u": "a", "f": Net([*"ubc"], hidden), "g": "f", "y": "g"},
    ]
    first, *others = (fit(Model(m), data, rules=rule, steps=steps) for m in spellings)
    for other in others:
        assert other.predict(data) == pytest.approx(first.predict(data), abs=1e-9)


def test_an_ensemble_serves_a_network_inside_an_equation():
    def decaying(a, b, c):
        return (2 + np.sin(3 * a) * b) * np.exp(-1.5 * c)

    model = Model({"f": Net([*"ab"], (5,), members=3), "y": "f*exp(-k*c)"}, {"k": 1})
    result = fit(model, table(decaying, 80, 0.02), steps=600)
    first, second, _ = result.model.nets["f"].stacks
    assert not np.allclose(first[0].weights, second[0].weights)
    assert abs(result.params["k"] - 1.5) < 3 * result.stderr["k"] < 0.1
    assert error(result, decaying) < 0.03


@pytest.mark.parametrize("members", [None, 1, 7])
def test_an_easy_table_stops_early_with_the_error_of_its_noise(members, monkeypatch):
    monkeypatch.delattr("symphys.training.recipes.ensembles.planning.descend")
    result = fit(Model({"y": Net([*"abc"], members=members)}), table(wave, 300, 0.1))
    assert len(result.model.nets["y"].stacks) == (members or 6) and result.converged
    assert error(result, wave) < 0.04


@pytest.mark.parametrize(
    ("equations", "params"),
    [
        ({"y": Net(["a"])}, {}),
        ({"f": Net(["a"], (5,)), "y": "f + k*b"}, {"k": 1}),
        ({"y": "p*sin(q*a + r)"}, {"p": 5, "q": 5, "r": 1}),
    ],
)
def test_one_step_is_taken_and_is_not_convergence(equations, params):
    data = table(lambda a, b, c: np.sin(7 * a), noise=0.01)
    result = fit(Model(equations, params), data, steps=1, starts=1)
    assert not result.converged and result.rmse > 0.1


def test_options_that_cannot_be_honoured_are_refused():
    model, data = Model({"y": Net([*"abc"], members=3)}), table(wave)
    with pytest.raises(ModelError, match="starts=2 cannot go with members=3"):
        fit(model, data, starts=2)
    with pytest.raises(ModelError, match="where says"):
        fit(model, data, where="a < 1")
    line = Model({"y": "k*a"}, {"k": Param(1, prior=(1, 1))})
    with pytest.raises(ModelError, match="takes no priors"):
        fit(line, data, solver="adam")
    assert fit(line, data, domain={"a": (-1, 3)}).model.domain == {"a": (-1, 3)}


def test_sharp_features_are_found_by_a_small_network():
    def steps(a, b, c):
        return 3 * np.exp(-25 * a) + 0.2 * np.tanh(40 * (a - 0.2)) + 0.1 * np.tanh(30 * (a - 0.6))

    assert error(fit(Model({"y": Net(["a"], (6,))}), table(steps, 200, 0.01)), steps) < 0.008


@pytest.mark.parametrize("start", [1e-3, 1, 100])
def test_a_parameter_that_feeds_a_network_does_not_run_away(start):
    model = Model({"z": "a + k*b", "y": Net(["z"], (4,))}, {"k": start})
    result = fit(model, table(lambda a, b, c: np.tanh(3 * (a + 0.4 * b) - 2), noise=0.02))
    assert result.params["k"] == pytest.approx(0.4, abs=0.03)


def test_an_energy_on_two_curves_predicts_between_them():
    stress = {"P": "d(W, u) + s*d(W, v)"}
    strains = {"u": "x**2", "v": "s*x**2 + x"}
    truth = Model(strains | {"W": "u + u**3/20 + 2*sqrt(1 + v)"} | stress)
    x = np.linspace(0.1, 2, 25)
    data, between = {"x": np.tile(x, 2), "s": np.repeat([0.2, 2], 25)}, {"x": x, "s": 1}
    data["P"] = truth.predict(data) + np.random.default_rng(0).normal(0, 0.01, 50)
    result = fit(Model(strains | {"W": Net(["u", "v"], (4,))} | stress), data)
    assert result.predict(between) == pytest.approx(truth.predict(between), abs=0.05)


def test_a_closure_is_learned_inside_a_system():
    system = Root(["u + v = a", "u - v = g"], [(-9, 9), (-9, 9)])
    truth = Model({"g": "tanh(2*v - 0.5)", "u, v": system, "y": "u"})
    data = table(lambda a, b, c: truth.predict({"a": a}), noise=0.005)
    result = fit(Model({"g": Net(["v"], (3,)), "u, v": system, "y": "u"}), data)
    assert error(result, lambda a, b, c: truth.predict({"a": a})) < 0.004


def test_joint_convexity_is_built_in():
    data = table(lambda a, b, c: (a - b) ** 2 + a)
    model = Model({"y": Net(["a", "b"], (6,))})
    result = fit(model, data, rules="convex(y, a, b)")
    assert result.model.nets["y"].curvature == {"a": 1, "b": 1} and result.rmse < 0.06


def test_a_rule_that_only_the_mean_could_obey_leaves_the_fit_alone():
    model = Model({"f": Net(["a"], (3,)), "y": "f + b"})
    with pytest.warns(RuleWarning, match="RULE BROKEN"):
        result = fit(model, table(lambda a, b, c: a + b), rules="y - b*a < -5", timeout=5)
    assert result.r2 > 0.9 and "no better than the mean" in str(result)


def test_the_clock_has_no_say_in_a_fit_under_a_hinge(monkeypatch):
    data = table(lambda a, b, c: np.sin(5 * a) + b)
    model, options = Model({"y": Net(["a", "b"], (4,))}), {"rules": "d(y, a) + d(y, b) > -2"}
    idle, ticks = fit(model, data, **options), iter(range(0, 10**9, 100))
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    busy = fit(model, data, **options)
    assert "Enforcing" in str(idle) and busy.model.to_dict() == idle.model.to_dict()


def test_autograd_carries_the_derivatives_of_a_default_network(monkeypatch):
    def refuse(*_):
        raise ZeroDivisionError

    monkeypatch.setattr("symphys.training.problem.response.Traced.slopes", refuse)
    model = Model({"f": Net(["a"]), "y": "f + k*b"}, {"k": 1})
    with pytest.raises(ZeroDivisionError):
        symphys.fit(model, table(wave), solver="lbfgs", steps=2)


@pytest.mark.parametrize("options", [{}, {"sigma": {"y": 0.05}, "by": "day"}])
def test_an_exact_target_does_not_spoil_a_noisy_one(options):
    data = table(lambda a, b, c: np.sin(3 * a) + b, 40)
    data |= {
        "u": np.where(np.arange(40) % 5, data["a"] * data["b"], np.nan),
        "day": np.arange(40) % 6,
    }
    result = fit(Model({"u": Net([*"ab"]), "y": Net([*"ab"])}), data, ["y", "u"], **options)
    assert 0.025 < result.rmse < 0.06 and 0.04 < result.held_out_rmse < 0.12
    assert error(result, lambda a, b, c: np.sin(3 * a) + b) < 0.06


def test_a_heads_closed_form_equals_autograd():
    model = Model({"f": Net(["a"], (2,), bounds=(0, 3)), "g": "b*f**2", "y": "log(1 + g) + c"})
    head, _ = head_of(model, observe(model, table(wave)))
    values, rows = np.linspace(-2, 2, 12).reshape(3, 4), np.arange(12).reshape(3, 4)
    quick = head(values, rows)
    assert head._closed_form
    head._closed_form = ()
    np.testing.assert_allclose(quick, head(values, rows), rtol=1e-12)


def test_an_easy_table_stops_early_under_a_rule_too(monkeypatch):
    monkeypatch.delattr("symphys.training.recipes.ensembles.planning.descend")

    def rising(a, b, c):
        return np.tanh(2 * a) + b * c

    result = fit(Model({"y": Net([*"abc"])}), table(rising, 300, 0.1), rules="d(y, a) > 0")
    assert result.audit.verdict == "proved" and error(result, rising) < 0.04
