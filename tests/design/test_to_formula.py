import numpy as np
import pytest

import symphys
from symphys import Model, Net, Root, State, fit, to_formula
from symphys.design.formulas import moves
from symphys.design.formulas.algebra import cleared, rescaled
from symphys.design.formulas.kernel import STEPS, TERM, Misfit, fit_tapes
from symphys.design.formulas.monomials import Monomials
from symphys.design.formulas.search import values_of
from symphys.design.formulas.trees import to_tape, to_text, with_constants
from symphys.errors import ModelError

RANDOM = np.random.default_rng(0)
X, Z = RANDOM.uniform(0.1, 4, (2, 80))
NOISE = RANDOM.standard_normal(80)
FAR = np.linspace(0.1, 10, 50)


@pytest.fixture(scope="module")
def saturating():
    model = Model({"g": Net(["x"], hidden=4), "y": "z*g"})
    data = {"x": X, "z": Z, "y": Z * 3 * X / (1 + 0.6 * X) * (1 + 0.01 * NOISE)}
    learned = fit(model, data, "log(y)", rules=["d(y, x) > 0"])
    return learned, to_formula(learned, "g")


def test_it_recovers_a_law_and_proves_the_rules_again(saturating):
    learned, result = saturating
    assert result.equation == "c1*x/(1 + c2*x)" and not result.model.nets
    assert result.predict({"x": FAR, "z": 1}) == pytest.approx(3 * FAR / (1 + 0.6 * FAR), rel=0.01)
    assert result.as_good and 0 < result.stderr["c2"] < 0.01
    assert result.audit.rules == learned.audit.rules and result.audit.verdict == "proved"
    assert result.audit.model.to_dict() == result.model.to_dict()


def test_the_gap_bounds_the_distance_closely(saturating):
    learned, result = saturating
    grid = {"x": np.linspace(X.min(), X.max(), 5000), "z": 1}
    distance = np.abs(learned.predict(grid) - result.predict(grid)).max()
    assert distance <= result.gap <= 1.3 * distance


def test_alternatives_trade_length_against_error(saturating):
    learned, result = saturating
    lengths, _, errors, models = zip(*result.alternatives, strict=True)
    assert lengths == (1, 2, 3) and errors[0] > errors[1] == result.rmse > errors[2]
    assert models[2].predict({"x": 2, "z": 1}) == pytest.approx(6 / 2.2, rel=0.01)
    assert len(to_formula(learned, constants=1).params) == 1


def test_it_saves_exports_and_plots(saturating, tmp_path):
    result = saturating[1]
    symphys.save(result, tmp_path / "formula.json")
    loaded = symphys.load(tmp_path / "formula.json")
    assert (str(loaded), loaded.gap) == (str(result), result.gap)
    assert r"\frac" in symphys.export(loaded, "latex")
    assert [axes.get_xlabel() for axes in loaded.plot().axes] == ["x", "constants"]


def test_physics_that_the_network_had_taken_over_is_given_back():
    model = Model({"g": Net(["x"], hidden=4), "y": "a*x + g"}, {"a": 1})
    result = to_formula(fit(model, {"x": X, "y": 2 * X + 3 * np.exp(-1.3 * X) + 0.01 * NOISE}))
    assert result.equation == "c1*exp(-c2*x)"
    assert result.params == pytest.approx({"a": 2, "c1": 3, "c2": 1.3}, rel=0.02)


def test_a_scale_that_the_physics_has_already_is_not_fitted_twice():
    model = Model({"g": Net(["x"], hidden=4), "y": "k*z**n*g"}, {"k": 1, "n": 1})
    y = 2 * Z**1.4 * np.exp(-0.7 * X) * (1 + 0.01 * NOISE)
    result = to_formula(fit(model, {"x": X, "z": Z, "y": y}, "log(y)"))
    assert not result.undetermined and result.params["c2"] == pytest.approx(0.7, rel=0.01)


@pytest.mark.parametrize(
    "equations, y, expected",
    [
        ({"y": "d(g, x)"}, 2 / (1 + 0.5 * X), lambda x: 4 * np.log(1 + 0.5 * x)),
        ({"y": "g - g(x=z)"}, 2 * X**1.7 - 2 * Z**1.7, lambda x: 2 * x**1.7),
    ],
    ids=["derivative", "difference"],
)
def test_it_works_where_only_changes_are_seen(equations, y, expected):
    model = Model({"g": Net(["x"], hidden=5)} | equations)
    result = to_formula(fit(model, {"x": X, "z": Z, "y": y + 0.005 * NOISE}))
    assert result.model.part("g").predict({"x": FAR}) == pytest.approx(expected(FAR), rel=0.01)


def test_it_works_inside_a_root():
    balance = {"u": Root("u + g = z", (0, "z"))}
    u = Model({"g": "1.5*u**1.7"} | balance).predict({"z": Z})
    data = {"z": Z, "u": u * (1 + 0.003 * NOISE)}
    learned = fit(Model({"g": Net(["u"], hidden=4), "u": Root("u + g = z", (0, 6))}), data)
    assert to_formula(learned).params == pytest.approx({"c1": 1.5, "c2": 1.7}, rel=0.03)
    wide = learned.model.replaced({"u": Root("u + g = z", (-0.05, 6))})
    result = to_formula(fit(wide, data, starts=1))
    assert "narrow the bracket" in str(result) and result.rmse < 0.01


def test_it_works_inside_a_rate():
    time = np.tile(np.linspace(0.25, 6, 20), 3)
    runs = {"time": time, "run": np.repeat([1, 2, 3], 20), "s0": np.repeat([1.0, 3.0, 8.0], 20)}
    batch = Model({"uptake": "2*s/(1 + 0.8*s)", "s": State("-uptake", "s0")}, by="run")
    data = runs | {"s": batch.predict(runs) + 0.005 * NOISE[:60]}
    result = to_formula(fit(batch.replaced({"uptake": Net(["s"], hidden=3)}), data))
    assert result.equation == "c1*s/(1 + c2*s)"
    assert result.params == pytest.approx({"c1": 2, "c2": 0.8}, rel=0.02)


@pytest.mark.parametrize("rule, inputs", [("y > 0", ("x",)), ("d(y, z) >= 0", ("x", "z"))])
def test_an_input_that_does_not_matter_is_dropped_unless_a_rule_names_it(rule, inputs):
    data = {"x": X, "z": Z, "y": 2 * X**2 * (1 + 0.01 * NOISE)}
    learned = fit(Model({"y": Net(["x", "z"], hidden=3)}), data, rules=[rule], starts=1)
    result = to_formula(learned, constants=2)
    assert result.model.inputs == inputs and result.audit.verdict == "proved"
    low, high = result.interval(dict.fromkeys(inputs, 3))
    assert low < 18 < high


def test_it_says_when_no_short_formula_will_do():
    data = {"x": X, "y": np.abs(X % 1.3 - 0.6) + 0.003 * NOISE}
    result = to_formula(fit(Model({"y": Net(["x"], hidden=12)}), data))
    assert not result.as_good and str(result).startswith("NO SHORT FORMULA")


def test_noise_that_grows_with_the_target_does_not_hide_its_small_values():
    data = {"x": X, "c1": Z, "y": 50 * np.exp(-1.6 * X) * Z**0.7 * (1 + 0.01 * NOISE)}
    result = to_formula(fit(Model({"y": Net(["x", "c1"], hidden=5)}), data))
    assert result.predict({"x": 8, "c1": 8}) == pytest.approx(50 * np.exp(-12.8) * 8**0.7, rel=0.02)
    assert result.as_good and "errors grow" in str(result)


def test_the_search_and_the_model_read_every_formula_alike():
    points = np.array([X, Z])
    none = np.zeros((0, 80))
    misfit = Misfit(points, np.log(points), np.ones(80), none, none, np.sqrt(X) + Z)
    monomials, random, checked = Monomials(points), np.random.default_rng(1), 0
    for _ in range(40):
        formula = ((1.0, (("x", 0, 12),)),)
        for change in (True, True, False):
            grown = moves.grown(formula, monomials, lambda _, n: random.integers(12, size=n), 2)
            options = list(grown if change else moves.simplified(formula))
            formula = options[random.integers(len(options))]
        tape = np.array(to_tape(formula), float).reshape(-1, 4)
        (cost,), _ = fit_tapes(tape, np.array([len(tape)]), misfit, STEPS)
        if cost < np.inf:
            fitted = with_constants(
                formula, iter(tape[(tape[:, 3] > 0) | (tape[:, 0] == TERM), 2].tolist())
            )
            text = to_text(cleared(rescaled(fitted, [3.0, 0.5])), ["x", "z"], repr)
            values = Model({"y": f"{text} + 0*x*z"}).predict({"x": 3 * X, "z": 0.5 * Z})
            assert values == pytest.approx(values_of(fitted, misfit), rel=1e-6)
            assert ((values - misfit.observed) ** 2).sum() == pytest.approx(
                cost, rel=1e-4, abs=1e-9
            )
            checked += 1
    assert checked > 25


def test_a_fraction_in_a_denominator_is_cleared():
    bracket = ((1, ()), (0.5, (("x", 0, -12),)), (0.25, (("x", 0, 12),)))
    haldane = ((2.0, (("sum", bracket, -12),)),)
    assert to_text(cleared(haldane), ["s"], repr) == "2.0*s/(0.5 + s + 0.25*s**2)"


def test_bad_questions_are_refused(saturating):
    learned, result = saturating
    for thing, name, message in [
        (learned.model, "g", "result of fit"),
        (learned, "y", "not given by a network"),
        (result, "g", "formula already"),
    ]:
        with pytest.raises(ModelError, match=message):
            to_formula(thing, name)


def test_its_errors_allow_for_the_choice_of_its_form():
    data, at = {"x": X[:14], "y": np.sqrt(X[:14]) + 0.05 * NOISE[:14]}, {"x": [0.5, 2, 3]}
    chosen = to_formula(fit(Model({"y": Net(["x"], hidden=3)}), data), constants=2)
    foreknown = fit(chosen.model, data, weights=chosen.observations.weights)
    assert chosen.stderr == pytest.approx(foreknown.stderr, rel=1e-3)
    assert 1.05 < chosen.held_out_rmse / foreknown.held_out_rmse < 1.6
    widths = [np.diff(own.interval(at, noise=False), axis=0) for own in (chosen, foreknown)]
    assert (widths[0] > 1.3 * widths[1]).all()
