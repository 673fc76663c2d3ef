import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import symphys
from symphys.errors import ModelError
from symphys.sklearn import PhysicsRegressor


@parametrize_with_checks([PhysicsRegressor(hidden=(4,), members=1, steps=100)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_rules_use_the_column_names_in_a_pipeline_and_a_search():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"Age (day)": random.lognormal(0, 1.5, 60), "water": random.random(60)})
    y = np.log(X["Age (day)"]) - X["water"] + 0.2 * random.standard_normal(60)
    regressor = PhysicsRegressor(["d(y, `Age (day)`) > 0", "d(y, water) < 0"], steps=200)
    pipeline = make_pipeline(MinMaxScaler().set_output(transform="pandas"), regressor)
    grid = {"physicsregressor__hidden": [(3,), (6,)]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y)
    best = search.best_estimator_[-1]
    assert search.best_score_ > 0.8
    assert [finding.verdict for finding in best.audit_] == ["proved", "proved"]
    below = pd.DataFrame({"Age (day)": [-1.0], "water": [0.5]})
    low, high = best.predict_interval(below)
    assert low < best.predict(below) < high
    copy = pickle.loads(pickle.dumps(search))
    assert np.array_equal(copy.predict(X), search.predict(X))
    assert copy.best_estimator_[-1].audit_.verdict == "proved"


def test_the_saved_model_predicts_what_the_estimator_does_below_zero_too():
    random = np.random.default_rng(0)
    X = MinMaxScaler().fit_transform(np.c_[random.random(80), random.lognormal(0, 1.2, 80)])
    regressor = PhysicsRegressor(["d(y, x1) > 0"], hidden=(4,), members=2, steps=200)
    regressor.fit(X, np.sqrt(X[:, 1]) + X[:, 0])
    new = {"x0": np.full(40, 0.5), "x1": np.linspace(-1, 0.9, 40)}
    predicted = regressor.predict(np.c_[new["x0"], new["x1"]])
    assert regressor.model_.inputs == ("x0", "x1") and "log" in str(regressor.model_)
    assert np.array_equal(predicted, regressor.model_.predict(new))
    assert np.all(np.diff(predicted) > 0) and regressor.result_.r2 > 0.95
    assert regressor.audit_.model is regressor.model_
    assert regressor.audit_.verdict == regressor.audit_.rerun().verdict == "proved"
    assert np.array_equal(regressor.result_.proved(new), new["x1"] >= 0)


@pytest.mark.parametrize("log", [None, ()])
def test_intervals_widen_away_from_the_rows_and_survive_saving(log, tmp_path):
    random = np.random.default_rng(0)
    X = MinMaxScaler().fit_transform(random.lognormal(0, 1.2, (60, 1)))
    y = np.sqrt(X[:, 0]) + 0.02 * random.standard_normal(60)
    regressor = PhysicsRegressor(hidden=(4,), members=2, steps=200, log=log).fit(X, y)
    new = np.array([[np.median(X)], [-1.0], [3.0]])
    inside, *far = np.ptp(band := regressor.predict_interval(new), axis=0)
    assert inside == pytest.approx(2 * 1.645 * 0.02, rel=0.5) and min(far) > 2 * inside
    assert np.ptp(regressor.predict_interval(new[:1], noise=False)) < 0.8 * inside
    symphys.save(regressor.result_, tmp_path / "fit.json")
    assert np.allclose(symphys.load(tmp_path / "fit.json").interval({"x0": new[:, 0]}), band)


def test_a_column_named_y_is_refused():
    with pytest.raises(ModelError, match="Rename"):
        PhysicsRegressor().fit(pd.DataFrame({"y": [1.0, 2.0]}), [1, 2])
