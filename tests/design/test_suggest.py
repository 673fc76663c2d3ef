import pickle

import numpy as np
import pandas as pd
import pytest

import symphys
from symphys import Model, Net, Param, State, fit, suggest
from symphys.errors import DataError, ModelError

RANDOM = np.random.default_rng(0)


def law(formula, x, **options):
    model = Model({"y": formula}, {"a": 5, "k": Param(2, log=True)})
    return fit(model, {"x": x, "y": model.predict({"x": x})}, **{"sigma": 0.05} | options)


@pytest.mark.parametrize(
    "formula, textbook", [("a*x/(k + x)", [2 * 10 / (2 * 2 + 10), 10]), ("a*exp(-x/k)", [0, 2])]
)
def test_it_gives_the_textbook_d_optimal_points(formula, textbook):
    plan = suggest(law(formula, np.array([5, 5.1, 5.2])), 2, {"x": (0, 10)})
    assert sorted(plan["x"]) == pytest.approx(textbook, rel=0.25)
    plan = suggest(law(formula, np.array([5, 5.1, 5.2])), 60, {"x": (0, 10)})
    assert np.quantile(plan["x"], [0.1, 0.9]) == pytest.approx(textbook, rel=0.03)


def test_the_expected_gain_is_the_one_that_a_refit_shows():
    def volume(x):
        slopes = np.array([x / (2 + x), x / (2 + x) ** 2])
        return np.linalg.det(slopes @ slopes.T) ** -0.25

    x = np.linspace(3, 6, 5)
    plan = suggest(law("a*x/(k + x)", x), 4, {"x": (0, 10)})
    assert plan.aim == "parameters" and np.all(np.diff(plan.gains) > 0)
    assert plan.gain == pytest.approx(1 - volume(np.r_[x, plan["x"]]) / volume(x), rel=1e-5)


def test_a_differential_equation_gets_the_times_of_its_solution():
    time = np.array([5, 5.1, 5.2])
    model = Model({"y": State("-y/k", "a")}, {"a": 5, "k": Param(2, log=True)})
    plan = suggest(
        fit(model, {"time": time, "y": 5 * np.exp(-time / 2)}, sigma=0.05), 2, {"time": (0, 10)}
    )
    solved = suggest(law("a*exp(-x/k)", time), 2, {"x": (0, 10)})
    assert sorted(plan["time"]) == pytest.approx(sorted(solved["x"]), abs=0.01)
    assert plan.gain == pytest.approx(solved.gain, rel=1e-3)


@pytest.mark.parametrize("by", ["run", None])
def test_it_chooses_the_settings_of_new_runs_or_the_times_of_old_ones(by):
    model = Model({"y": State("feed - y/k", 0)}, {"k": Param(2, log=True)}, by=by)
    rows = {"time": [1, 2, 3, 4], "run": [1, 1, 2, 2], "feed": [3, 3, 1, 1]}
    plan = suggest(fit(model, rows | {"y": model.predict(rows)}, sigma=0.05))
    assert plan["feed"].item() == (3 if by else 1) and 3 < plan["time"].item() <= 4


def test_a_setting_where_the_target_has_no_value_is_not_suggested():
    x = np.linspace(1, 5, 6)
    result = fit(Model({"y": "a*x/(k + x)"}, {"a": 5, "k": 2}), {"x": x, "y": x**0.5}, "log(y)")
    assert 0 < suggest(result, 2, {"x": (0, 10)})["x"].min() < 0.1


def test_it_settles_what_the_data_left_undetermined():
    model = Model({"y": "a*u + b*v"}, {"a": 1, "b": 1})
    result = fit(model, {"u": [1, 2, 3, 4], "v": [1, 2, 3, 4], "y": [2.1, 3.9, 6.1, 8]})
    (row,) = suggest(result).to_dict("records")
    assert sorted(row.values()) == [1, 4]


def test_a_network_is_sent_where_it_has_no_data():
    x = np.r_[RANDOM.uniform(0, 2, 25), RANDOM.uniform(6, 8, 25)]
    result = fit(
        Model({"y": Net(["x"], hidden=6)}), {"x": x, "y": np.sin(x) + RANDOM.normal(0, 0.02, 50)}
    )
    plan = suggest(result, 3)
    assert plan.aim == "predictions" and plan["x"].between(2, 6).all()
    assert np.diff(np.sort(plan["x"])).min() > 0.4


@pytest.fixture(scope="module")
def blend():
    shares = RANDOM.dirichlet([20, 20, 20], 24).T
    data = dict(zip("uvw", shares, strict=True)) | {"lot": ["old"] * 20 + ["new"] * 4}
    model = Model({"y": "a*u + b*v + c*w"}, {"a": Param(1, per="lot"), "b": 1, "c": 1})
    return fit(model, data | {"y": [1, 2, 3] @ shares + RANDOM.normal(0, 0.01, 24)})


def test_conditions_and_groups_are_respected(blend):
    plan = suggest(blend, 6, dict.fromkeys("uvw", (0, 1)), ["u + v + w == 1", "u <= 0.8"])
    assert plan[list("uvw")].sum(axis=1).to_numpy() == pytest.approx(1)
    assert 0.79 < plan["u"].max() <= 0.8 and set(plan["lot"]) == {"old", "new"}
    assert set(suggest(blend, 2, {"lot": "old"})["lot"]) == {"old"}


def test_candidates_are_chosen_once_and_keep_their_other_columns():
    stock = pd.DataFrame({"x": [0, 0.1, 2, 7, 9], "vial": list("ABCDE")}, index=[5, 6, 7, 8, 9])
    result = law("a*exp(-x/k)", np.array([5, 5.1, 5.2]))
    assert sorted(suggest(result, 3, candidates=stock).index) == [5, 6, 7]
    assert sorted(suggest(result, 2, where="x > 0", candidates=stock)["vial"]) == ["B", "C"]
    with pytest.raises(DataError, match="too few to choose 6"):
        suggest(result, 6, candidates=stock)


def test_candidates_in_a_file_or_a_dict_keep_their_other_columns(tmp_path):
    stock = {"vial": list("ABC"), "x": [0, 2, 9]}
    pd.DataFrame(stock).to_csv(tmp_path / "stock.csv", index=False)
    result = law("a*exp(-x/k)", np.array([5, 5.1, 5.2]))
    for given in (stock, tmp_path / "stock.csv", str(tmp_path / "stock.csv")):
        assert sorted(suggest(result, 2, candidates=given)["vial"]) == ["A", "B"]
    with pytest.raises(DataError, match="'lot' does not have one value for each of 3"):
        suggest(result, candidates=stock | {"lot": [1, 2]})


def test_it_saves_prints_and_plots(blend, tmp_path):
    plan = suggest(blend, 3)
    symphys.save(plan, tmp_path / "plan.json")
    for copy in (symphys.load(tmp_path / "plan.json"), pickle.loads(pickle.dumps(plan))):
        assert copy.equals(plan) and str(copy) == str(plan) and "expected to cut" in str(copy)
    assert type(plan.head(1)) is pd.DataFrame and len(blend.predict(plan)) == 3
    assert plan.plot("u", "lot").axes[0].get_ylabel() == "lot"


def test_bad_questions_are_refused(blend):
    with pytest.raises(ModelError, match="uncertainty of a fit"):
        suggest(blend.model)
    with pytest.raises(ModelError, match="whole number"):
        suggest(blend, 0)
    with pytest.raises(ModelError, match="No setting"):
        suggest(blend, where="u > 5")
