import numpy as np
import pandas as pd
import pytest
from posed import posed
from scipy import optimize, stats

import symphys
from symphys import Model, Net, Param, Root, cross_validate, fit
from symphys.errors import DataError, FitError, ModelError
from symphys.training.optimisers.grams import Square, Wide
from symphys.training.problem import response

LINE = Model({"y": "a*x + b"}, {"a": 1, "b": 0})
X = np.linspace(0, 1, 30)
NOISE = np.random.default_rng(0).standard_normal(len(X))
NOISY_LINE = {"x": X, "y": 3 * X + 1 + 0.1 * NOISE}


def test_a_line_matches_the_textbook():
    result, expected = fit(LINE, NOISY_LINE), stats.linregress(X, NOISY_LINE["y"])
    assert result.params == pytest.approx({"a": expected.slope, "b": expected.intercept})
    assert result.stderr == pytest.approx({"a": expected.stderr, "b": expected.intercept_stderr})
    assert result.r2 == pytest.approx(expected.rvalue**2)
    assert result.model.domain == {"x": (0, 1)} and not result.undetermined
    leverage = 1 / 30 + (2 - X.mean()) ** 2 / (30 * X.var())
    half = stats.t.ppf(0.95, 28) * result.rmse * np.sqrt(30 / 28 * (1 + leverage))
    low, high = result.interval({"x": 2})
    assert (high - low) / 2 == pytest.approx(half)
    assert result.outside({"x": [0.5, 2]}).tolist() == [False, True]


@pytest.mark.parametrize("size", [1e-150, 1e-12, 1e-6, 1e9, 1e100])
def test_units_do_not_matter(size):
    model = Model({"y": "a*exp(-k*x)"}, {"a": 1, "k": 1})
    result = fit(model, {"x": X, "y": 2 * size * np.exp(-3 * X)})
    assert result.params == pytest.approx({"a": 2 * size, "k": 3}, 1e-9, 0)


def test_weights_count_like_repeated_rows():
    counts = np.arange(30) % 3
    repeated = {name: np.repeat(values, counts) for name, values in NOISY_LINE.items()}
    weighted = fit(LINE, NOISY_LINE | {"n": counts}, weights="n")
    assert weighted.params == pytest.approx(fit(LINE, repeated).params)


@pytest.mark.parametrize("loss", ["huber", "cauchy"])
def test_a_robust_loss_resists_an_outlier(loss):
    data = {"x": X, "y": NOISY_LINE["y"] + 50 * (X == 1)}
    assert fit(LINE, data).params["a"] > 10
    assert fit(LINE, data, loss=loss).params["a"] == pytest.approx(3, abs=0.15)


@pytest.mark.parametrize("solver", ["lm", "lbfgs"])
def test_a_bound_is_reported(solver):
    model = Model({"y": "a*x + b"}, {"a": Param(1, bounds=(0, 2)), "b": 0})
    result = fit(model, NOISY_LINE, solver=solver)
    assert result.params == pytest.approx({"a": 2, "b": np.mean(NOISY_LINE["y"] - 2 * X)})
    assert result.on_bound == ("a",) and "on a bound" in str(result)


def test_a_fit_slides_along_a_requirement_from_a_start_outside_it():
    model = Model({"y": "a*x + b"}, {"a": 5, "b": 5}, requires="y < 3")
    result = fit(model, NOISY_LINE, starts=1)
    slope = np.linalg.lstsq((X - 1)[:, None], NOISY_LINE["y"] - 3)[0][0]
    assert result.params == pytest.approx({"a": slope, "b": 3 - slope}, 1e-5)
    assert result.predict(NOISY_LINE).max() < 3 and "edge" in str(result)


def test_a_start_with_no_value_is_left_behind():
    model = Model({"y": "sqrt(x - c)"}, {"c": 0.5})
    assert fit(model, {"x": X, "y": np.sqrt(X + 2)}).params["c"] == pytest.approx(-2)


def test_other_starts_escape_a_local_minimum():
    model, data = Model({"y": "sin(w*x)"}, {"w": 1}), {"x": 9 * X, "y": np.sin(2.3 * 9 * X)}
    assert fit(model, data, starts=1).rmse > 0.1
    assert fit(model, data).params["w"] == pytest.approx(2.3)


def test_a_sign_that_does_not_matter_stays_as_it_started():
    model = Model({"y": "h/w * exp(-((x - m)/w)^2)"}, {"h": 1, "w": 10, "m": 500})
    x = np.linspace(400, 500, 35)
    for seed in range(5):
        result = fit(model, {"x": x, "y": 0.4 * np.exp(-(((x - 430) / 5) ** 2))}, seed=seed)
        assert result.params == pytest.approx({"h": 2, "w": 5, "m": 430})


def test_a_peak_far_from_its_start_is_found_from_the_data():
    x = np.linspace(400, 700, 100)
    model = Model({"y": "b + h*exp(-((x - m)/w)^2)"}, dict.fromkeys("bhmw", 1))
    result = fit(model, {"x": x, "y": 2 + 30 * np.exp(-(((x - 610) / 15) ** 2))})
    assert result.params == pytest.approx({"b": 2, "h": 30, "m": 610, "w": 15})


def test_a_power_of_zero_does_not_stop_the_fit():
    model = Model({"y": "(k*x)^n"}, {"k": 1, "n": 0.8})
    result = fit(model, {"x": X, "y": (3 * X) ** 0.4}, starts=1)
    assert result.params == pytest.approx({"k": 3, "n": 0.4})


def test_an_implicit_law_matches_scipy():
    def kepler(x, e):
        return [optimize.brentq(lambda y, m=m: y - e * np.sin(y) - m, -1, 9, xtol=1e-15) for m in x]

    y = kepler(3 * X, 0.4) + 0.01 * NOISE
    (expected,), ((variance,),) = optimize.curve_fit(kepler, 3 * X, y, [0.1])
    result = fit(Model({"y": Root("y - e*sin(y) = x", (-1, 9))}, {"e": 0.1}), {"x": 3 * X, "y": y})
    assert (result.params["e"], result.stderr["e"] ** 2) == pytest.approx(
        (expected, variance), 1e-5
    )


def test_a_parameter_for_each_group():
    data = pd.DataFrame({"x": X, "run": ["A", "B", "C"] * 10})
    data["y"] = data["run"].map({"A": 1, "B": 20, "C": 0.3}) * np.exp(-2 * X)
    result = fit(Model({"y": "a*exp(-k*x)"}, {"a": Param(1, log=True, per="run"), "k": 1}), data)
    assert result.params["a"] == pytest.approx({"A": 1, "B": 20, "C": 0.3})
    assert result.model.select(run="B").predict({"x": 0}) == pytest.approx(20)
    with pytest.raises(DataError, match="No value was fitted for run = 'D'"):
        result.predict({"x": 0, "run": "D"})


def test_products_of_parameters_are_undetermined():
    result = fit(Model({"y": "a*b*x + c"}, {"a": 1, "b": 1, "c": 0}), NOISY_LINE)
    assert result.tangles == (("a", "b"),) and result.stderr["a"] == np.inf
    assert result.stderr["c"] == pytest.approx(fit(LINE, NOISY_LINE).stderr["b"])


def test_blocks_of_rows_change_nothing(monkeypatch):
    x = np.linspace(0, 1, 700)
    data = {"x": x, "y": np.exp(x)}
    whole = fit(LINE, data)
    monkeypatch.setattr(response, "_CACHED_ROWS", 256)
    assert fit(LINE, data).stderr == pytest.approx(whole.stderr)


def test_the_target_may_name_a_column_or_an_inner_quantity():
    expected = fit(LINE, NOISY_LINE).params
    assert fit(LINE, {"x": X, "Load (kN)": NOISY_LINE["y"]}, "Load (kN)").params == expected
    longer = Model({"y": "a*x + b", "z": "y^2"}, {"a": 1, "b": 0})
    assert fit(longer, NOISY_LINE, target="y").params == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"data": {"x": [1], "y": [1]}}, DataError, "1 row is too few to fit 2"),
        ({"data": {"x": [], "y": []}}, DataError, "no rows"),
        ({"data": {"x": X, "y": X}, "target": "log10(y)"}, DataError, "row 0, where y=0.*positive"),
        ({"target": "x"}, ModelError, "what the model computes"),
        ({"target": "y/a"}, ModelError, "cannot use 'a'"),
        ({"weights": -X}, DataError, "negative"),
        ({"solver": "newton"}, ModelError, "not a solver"),
        ({"starts": 0}, ModelError, "at least 1"),
        ({"model": Model({"y": "x"})}, ModelError, "nothing to fit"),
        ({"model": Model({"y": "a*x"}, {"a": 1}, "x > 0.5")}, FitError, "x > 0.5 does not hold"),
    ],
)
def test_bad_fits(options, error, message):
    with pytest.raises(error, match=message):
        fit(**{"model": LINE, "data": NOISY_LINE} | options)


def reaction(noise=0.0, rows=80):
    random = np.random.default_rng(1)
    T, c = random.uniform(300, 400, rows), random.uniform(0.1, 3, rows)
    rate = 2e-5 * np.exp(-4000 * (1 / T - 1 / 350)) * c / (1 + c) ** 2
    return {"T": T, "c": c, "rate": rate * np.exp(noise * random.standard_normal(rows))}


REACTION = Model(
    {"f": Net(["c"], hidden=(5,)), "rate": "f * exp(-E*(1/T - 1/350))"},
    {"E": Param(1000, log=True)},
)


@pytest.mark.parametrize("solver", ["lm", "lbfgs"])
def test_a_hybrid_learns_its_factor_without_fitting_the_noise(solver):
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    result = fit(REACTION, reaction(noise=0.05), "log(rate)", solver=solver)
    clean = reaction(rows=500)
    assert np.std(np.log(result.predict(clean) / clean["rate"])) < 0.025
    assert abs(result.params["E"] - 4000) < 3 * result.stderr["E"] < 100
    assert result.converged and not result.undetermined
    again = fit(REACTION, reaction(noise=0.05), "log(rate)", solver=solver)
    assert again.params == result.params
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_parameter_that_the_network_can_imitate_is_undetermined(noise):
    model = Model(
        {"f": Net(["c"], hidden=(5,)), "rate": "A * f * exp(-E*(1/T - 1/350))"}, {"A": 1, "E": 1000}
    )
    assert fit(model, reaction(noise), "log(rate)").undetermined == ("A",)


def test_a_frozen_network_is_not_retrained():
    learned = fit(REACTION, reaction(), "log(rate)").model
    larger = Model({"c": "k*dose", "f": learned.part("f"), "y": "A*f"}, {"k": 1, "A": 1e4})
    dose = np.linspace(0.2, 1.4, 20)
    result = fit(larger, {"dose": dose, "y": 2 * dose / (1 + 2 * dose) ** 2})
    assert result.params == pytest.approx({"k": 2, "A": 5e4}, 1e-3)
    assert result.model.nets["f"].to_dict()["stacks"] == learned.nets["f"].to_dict()["stacks"]


def test_the_jacobian_through_networks_and_roots_matches_differences():
    model = Model(
        {
            "u, v": Net(["s", "x"], hidden=(3,), bounds=(0, 1)),
            "s": "k*x",
            "w": Net(["u"], hidden=(2, 2), activation="silu"),
            "y": Root("y^3 + y = w + g*v", (-50, 50)),
        },
        {"k": Param(2, log=True), "g": Param(1, per="run")},
    )
    problem, vector = posed(model, NOISY_LINE | {"run": X > 0.5}, number=1)
    point, steps = problem.at(vector), 1e-6 * np.eye(len(vector))
    changes = [problem.at(vector + s).residuals - problem.at(vector - s).residuals for s in steps]
    assert point.jacobian() == pytest.approx(np.array(changes) / 2e-6, abs=1e-6)
    assert point.pull(NOISE) == pytest.approx(point.jacobian() @ NOISE)


def test_cross_validation_holds_whole_groups_out():
    data = NOISY_LINE | {"run": np.arange(30) // 10}
    result = cross_validate(LINE, data, by="run", baselines={"mean": Model({"y": "m"}, {"m": 0})})
    expected = np.polyval(np.polyfit(X[10:], data["y"][10:], 1), X[:10])
    assert result.predictions[:10] == pytest.approx(expected)
    assert result.errors[0] == pytest.approx(np.sqrt(np.mean((expected - data["y"][:10]) ** 2)))
    assert result.scores["mean"] > 5 * result.rmse and len(result.plot().axes) == 2


def test_a_fold_that_cannot_be_predicted_is_not_hidden():
    model = Model({"y": "a*x"}, {"a": 1}, requires="y < 3.5")
    result = cross_validate(model, NOISY_LINE | {"run": np.arange(30) // 10}, by="run")
    assert np.isnan(result.rmse) and "y < 3.5 does not hold" in str(result)


def test_names_stay_text_in_html_and_figures():
    name = "<b>$x_$</b>"
    result = fit(Model({"y": f"`<i>`*`{name}`"}, {"<i>": 1}), {name: X, "y": X})
    assert "<i>" not in result._repr_html_() and "&lt;i&gt;" in result._repr_html_()
    assert result.plot()._repr_png_().startswith(b"\x89PNG")


def decays(rows, seed):
    random = np.random.default_rng(seed)
    data = {name: random.uniform(0, 1, rows) for name in "abct"}
    height = 1 + np.sin(3 * data["a"]) * data["b"] + data["c"] ** 2
    return data | {"y": height * np.exp(-1.6 * data["t"]) * random.lognormal(0, 0.05, rows)}


def test_intervals_stay_honest_with_more_weights_than_rows():
    model = Model({"f": Net([*"abc"], (12, 6), bounds=(0, None)), "y": "f*exp(-k*t)"}, {"k": 1})
    fresh, covered = decays(500, 99), []
    for seed in range(4):
        result = fit(model, decays(25, seed), "log(y)")
        low, high = result.interval(fresh)
        covered.append(np.mean((low <= fresh["y"]) & (fresh["y"] <= high)))
        assert abs(result.params["k"] - 1.6) < 4 * result.stderr["k"] < 1
    assert min(covered) > 0.6 and 0.8 < np.mean(covered) < 0.98


def test_the_step_by_rows_equals_the_step_by_weights():
    model = Model({"f": Net([*"abc"], (12, 6)), "y": "f*exp(-k*t)"}, {"k": 1})
    problem, base = posed(model, decays(25, 0))
    point = problem.at(base)
    ridge, side = np.full(len(base), 0.01), np.cos(np.arange(len(base)))
    jacobian = point.jacobian()
    matrix = jacobian @ jacobian.T + np.diag(ridge)
    for gram in (Wide(point, ridge), Square(point, ridge)):
        assert gram.times(side) == pytest.approx(matrix @ side)
        assert gram.inverse(0 * ridge)(side) == pytest.approx(np.linalg.solve(matrix, side))
    freedom = np.trace(jacobian.T @ np.linalg.solve(matrix, jacobian))
    assert Wide(point, 0 * ridge).freedom(ridge) == pytest.approx(freedom)


def test_many_groups_match_ordinary_least_squares():
    random = np.random.default_rng(0)
    run, x = np.arange(400) % 40, random.uniform(0, 2, 400)
    y = random.normal(size=40)[run] + 0.5 * x**2 + random.normal(size=40)[run] * x
    y += random.normal(0, 0.1, 400)
    each = Param(1, per="run")
    model = Model({"y": "a + c*x^2 + b*x"}, {"a": each, "c": Param(1, log=True), "b": each})
    result = fit(model, {"run": run, "x": x, "y": y})
    design = np.column_stack([np.eye(40)[run], x**2, np.eye(40)[run] * x[:, None]])
    values, (squares,), *_ = np.linalg.lstsq(design, y)
    errors = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * squares / (400 - 81))
    for found, expected in ((result.params, values), (result.stderr, errors)):
        flat = [*found["a"].values(), found["c"], *found["b"].values()]
        assert flat == pytest.approx(expected, rel=1e-5, abs=1e-7)
    crossed = Model({"y": "a + b"}, {"a": each, "b": Param(1, per="day")})
    with pytest.raises(symphys.SymphysError, match="4,100 free values"):
        fit(crossed, {"run": np.arange(9000) % 4200, "day": np.arange(9000) % 4100, "y": 1})
