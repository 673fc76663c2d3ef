import numpy as np
import pytest
from posed import posed
from scipy.optimize import minimize

import symphys
from symphys import Model, Net, RuleWarning
from symphys.errors import DataError, ModelError
from symphys.training.problem.losses import Hinge
from symphys.training.problem.problem import Problem, Residual


def verdicts(audit):
    return [finding.verdict for finding in audit]


def table(formula, rows=60, noise=0.05, seed=0):
    random = np.random.default_rng(seed)
    a, b = random.random((2, rows))
    return {"a": a, "b": b, "y": formula(a, b) + noise * random.standard_normal(rows)}


def error(result, formula):
    new = table(formula, 500, 0, seed=1)
    return np.sqrt(np.mean((result.predict(new) - new["y"]) ** 2))


def plateau(a, b):
    return np.minimum(a, 0.4) + np.sin(5 * b) / 3


def dented(a, b):
    return a - 0.3 * np.exp(-(((a - 0.5) / 0.1) ** 2)) + b / 2


LONE = Model({"y": Net(["a", "b"], hidden=(8, 8))})


def test_a_monotone_input_leaves_the_others_free():
    result = symphys.fit(LONE, table(plateau), rules="d(y, a) > 0", steps=600)
    assert verdicts(result.audit) == ["proved"]
    assert result.model.nets["y"].monotone == {"a": 1}
    assert error(result, plateau) < 0.05


def test_a_bound_does_not_force_a_convex_function_to_be_log_convex():
    def bowl(a, b):
        return (a - 0.5) ** 2 * (4 + b) + 0.2

    rules = ["d(y, a, a) >= 0", "y > 0"]
    result = symphys.fit(LONE, table(bowl), rules=rules, steps=600)
    assert verdicts(result.audit) == ["proved", "proved"]
    assert error(result, bowl) < 0.04
    assert "softplus" in str(result)


def test_data_that_contradict_a_built_in_rule_are_named():
    rules = ["d(y, a) < 0", "d(y, b) > 0"]
    (note,) = symphys.fit(LONE, table(plane), rules=rules, steps=200).notes
    assert note.startswith("THE DATA DISAGREE: y is made to fall with a")


def test_the_hinge_proves_a_rule_that_cannot_be_built_in():
    data, rule = table(dented, 100, 0.02), "d(y, a) + d(y, b) > 0"
    with pytest.warns(RuleWarning, match="RULE BROKEN"):
        free = symphys.fit(LONE, data, rules=rule, steps=800, enforce="none")
    assert "RULE BROKEN" in str(free)
    result = symphys.fit(LONE, data, rules=rule, steps=800)
    assert verdicts(result.audit) == ["proved"]
    assert error(result, dented) < 0.05


def test_a_rule_on_part_of_the_domain_does_not_bind_the_rest():
    def hill(a, b):
        return np.sin(np.pi * a) + b

    result = symphys.fit(LONE, table(hill), rules="d(y, a) > 0", domain={"a": (0, 0.35)}, steps=500)
    assert verdicts(result.audit) == ["proved"]
    assert error(result, hill) < 0.07


def test_a_law_reaches_the_constrained_optimum():
    x = np.linspace(0, 2, 15)
    y = np.minimum(x, 1.0)
    law = Model({"y": "p + q*x + r*x**2"}, params={"p": 0, "q": 1, "r": 0})
    result = symphys.fit(law, {"x": x, "y": y}, rules="d(y, x) >= 0")
    best = minimize(
        lambda c: np.sum((np.polyval(c[::-1], x) - y) ** 2),
        [0, 1, 0],
        constraints={"type": "ineq", "fun": lambda c: c[1] + 4 * c[2]},
        tol=1e-12,
    )
    assert verdicts(result.audit) == ["proved"]
    assert list(result.params.values()) == pytest.approx(best.x, abs=2e-3)


def test_a_rule_that_the_law_cannot_obey_is_loud_and_spoils_nothing():
    law, data = Model({"y": "k**2 * x"}, params={"k": 1}), {"x": [1, 2, 3], "y": [4, 8, 12]}
    with pytest.warns(RuleWarning, match=r"y < -1 fails at x="):
        result = symphys.fit(law, data, rules="y < -1")
    assert verdicts(result.audit) == ["refuted"]


def test_a_network_inside_a_chain_of_equations_is_made_monotone():
    model = Model({"z": "b - 2*a", "g": Net(["z"], hidden=(5,)), "u": "exp(g)", "y": "3 - u"})
    data = table(lambda a, b: np.tanh(9 * (b - 2 * a)) - 0.03 * (b - 2 * a), noise=0.1)
    rules, domain = ["d(y, a) < 0", "d(y, b) > 0"], {"a": (-9, 9)}
    assert symphys.audit(symphys.fit(model, data), rules, domain).verdict == "refuted"
    result = symphys.fit(model, data, rules=rules, domain=domain)
    assert verdicts(result.audit) == ["proved", "proved"]
    assert result.model.nets["g"].monotone == {"z": -1} and result.rmse < 0.11


def test_data_that_break_a_rule_are_followed_as_closely_as_it_allows():
    model = Model({"g": Net(["a"], hidden=(5,)), "y": "b/2 - g"})
    result = symphys.fit(model, table(dented, noise=0.02), rules="d(y, a) > 0", starts=1)
    # Isotonic regression, which no rising function can beat, leaves 0.022.
    assert verdicts(result.audit) == ["proved"] and result.rmse < 0.035


def test_the_hinge_works_through_equations_and_requirements():
    model = Model(
        {"g": Net(["a"], hidden=(5,)), "y": "k*g / (2 - b)"},
        params={"k": symphys.Param(1, fixed=True)},
        requires="b < 2",
    )
    data = table(lambda a, b: np.tanh(4 * a) / (2 - b), noise=0.01)
    result = symphys.fit(model, data, rules="d(y, a) < 3", starts=1)
    assert verdicts(result.audit) == ["proved"]
    assert "Enforcing the rules" in str(result)
    assert 2.5 < result.model.evaluate("d(y, a)", {"a": 0.05, "b": 0.99}) < 3
    assert result.rmse < 0.03


def test_a_saved_fit_loads_whole(tmp_path):
    data = table(plateau)
    result = symphys.fit(LONE, data, rules="d(y, a) > 0", steps=100)
    symphys.save(result, tmp_path / "fit.json")
    loaded = symphys.load(tmp_path / "fit.json")
    assert str(loaded) == str(result)
    assert (verdicts(loaded.audit), loaded.held_out_rmse) == (["proved"], result.held_out_rmse)
    assert np.array_equal(loaded.interval(data), result.interval(data))


def test_the_mean_derivative_loss_trades_accuracy_for_slope():
    data, options = table(plateau), {"rules": "d(y, a) > -100", "steps": 300}
    loss = symphys.MeanDerivative(weight=0.5, steps=300)
    free, pushed = (symphys.fit(LONE, data, enforce=how, **options) for how in ("none", loss))
    slopes = [result.model.evaluate("d(y, a)", data).mean() for result in (free, pushed)]
    assert slopes[1] > 1.5 * slopes[0]
    assert pushed.rmse > free.rmse


@pytest.mark.parametrize("text", ["d(y, a)", "2 - a*d(y*b, a, b)", "d(a*d(y, a), a) + y**2"])
def test_margins_match_the_true_derivatives(text):
    model, data = Model({"g": Net(["a", "b"], (3,)), "y": "k*a*g"}, {"k": 1}), table(plateau, 9)
    problem, base = posed(model, data)
    random = np.random.default_rng(0)
    vector, move = base + random.normal(size=base.size), 1e-6 * random.normal(size=base.size)
    behind, exact, ahead = (
        problem.coordinates.model_at(vector + k * move).evaluate(text, data) for k in (-1, 0, 1)
    )
    room = np.sort(exact)[4:6].mean()
    hinge = Residual(problem.data.response.of([model.expression(text)]), (Hinge(room, 2.0),))
    hinged = Problem(problem.coordinates, (hinge,), problem.prior)
    point = hinged.at(vector)
    assert point.residuals == pytest.approx(2 * np.minimum(exact - room, 0), abs=1e-12)
    assert move @ point.jacobian() == pytest.approx((ahead - behind) * (exact < room), rel=1e-6)
    assert hinged.gradient(vector)[1] == pytest.approx(2 * point.pull(point.residuals))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": "d(y, c) > 0"}, "'c'"),
        ({"rules": "y > 0", "enforce": "hing"}, "Did you mean 'hinge'"),
        ({"rules": "y > 0", "timeout": 0}, "timeout"),
        ({"steps": 0}, "steps"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_options_are_refused_before_training(options, message):
    with pytest.raises(ModelError, match=message):
        symphys.fit(LONE, table(plateau), **options)


def wrong_network():
    """a + b/2, with a narrow dip near a = 0.5."""
    first = [[0.1, 30.0, 30.0], [0.05, 0.0, 0.0]]
    net = Net.from_weights(["a", "b"], [first, [[10.0], [-0.1], [0.1]]], [[0, -14, -16], [0]])
    return Model({"y": net}, domain={"a": (0, 1), "b": (0, 1)})


def plane(a, b):
    return a + b / 2


def test_repair_reports_before_and_after_and_where_to_measure():
    result = symphys.repair(wrong_network(), table(plane), "d(y, a) > 0", steps=300)
    assert (verdicts(result.before.audit), verdicts(result.audit)) == (["refuted"], ["proved"])
    assert result.rmse < result.before.rmse
    assert (wrong_network().evaluate("d(y, a)", result.suggested) < 0).all()
    assert str(symphys.Fit.from_dict(result.to_dict())) == str(result)
    assert "Worth measuring next" in str(result)


def test_repair_asks_the_oracle_where_the_rule_fails():
    asked = []

    def simulator(a, b):
        asked.extend(a)
        return plane(a, b)

    data = table(plane, 12, 0)
    result = symphys.repair(wrong_network(), data, "d(y, a) > 0", simulator, points=9, steps=300)
    assert verdicts(result.audit) == ["proved"]
    assert 3 <= len(asked) == len(result.observations) - 12 <= 9
    assert np.abs(np.array(asked[:3]) - 0.5).max() < 0.15
    assert error(result, plane) < error(wrong_network(), plane) / 2


def test_repair_keeps_what_the_network_knew_beyond_a_few_rows():
    teacher = wrong_network()
    few = {"a": np.array([0.1, 0.2, 0.8]), "b": np.array([0.5, 0.5, 0.5])}
    result = symphys.repair(teacher, few | {"y": teacher.predict(few)}, "d(y, a) > 0", steps=300)
    assert verdicts(result.audit) == ["proved"]
    assert result.predict({"a": 0.9, "b": [0, 1]}) == pytest.approx([0.9, 1.4], abs=0.05)


def test_repair_does_not_learn_from_a_network_that_fitted_noise():
    a, random = np.linspace(0, 1, 40), np.random.default_rng(0)
    y = a + 0.2 * random.standard_normal(40)
    # One steep step between each two rows takes the network through all of them.
    weights = [np.full((1, 39), 400.0), np.diff(y)[:, None] / 2]
    net = Net.from_weights(["a"], weights, [-200 * (a[1:] + a[:-1]), [(y[0] + y[-1]) / 2]])
    result = symphys.repair(Model({"y": net}), {"a": a, "y": y}, "d(y, a) > 0", steps=300)
    assert result.before.rmse < 1e-3
    assert verdicts(result.audit) == ["proved"]
    assert result.held_out_rmse == pytest.approx(0.17, abs=0.05)
    assert np.abs(result.predict({"a": a}) - a).mean() < 0.07


def test_repair_honours_weights():
    line = Model({"y": "k*x + c"}, params={"k": -1.0, "c": symphys.Param(0, fixed=True)})
    result = symphys.repair(line, {"x": [1, 1], "y": [1, 5]}, "y > 0", weights=[3, 1])
    assert result.params["k"] == pytest.approx(2)


def test_repair_leaves_a_sound_model_alone():
    data = table(plane)
    result = symphys.repair(wrong_network(), data, "d(y, b) > 0")
    assert np.array_equal(result.predict(data), wrong_network().predict(data))


@pytest.mark.parametrize(
    ("oracle", "problem", "message"),
    [
        (lambda table: [1.0], DataError, "one number for each"),
        (lambda table: table["a"] * np.nan, DataError, "no finite value"),
        (lambda p, q: p, ModelError, "Name its arguments"),
        ("simulate.py", ModelError, "must be a function"),
    ],
)
def test_a_bad_oracle_is_named(oracle, problem, message):
    with pytest.raises(problem, match=message):
        symphys.repair(wrong_network(), table(plane), "d(y, a) > 0", oracle)
