"""The search for a law's minimum from starts of 1. The truth's own misfit is the bar."""

import numpy as np
import pytest
from scipy.optimize import brentq

from symphys import Model, Param, Root, fit
from symphys.errors import FitError
from symphys.training.recipes.choice import as_options, solve
from symphys.training.rows.observations import observe

UNEVEN = np.sort(np.random.default_rng(1).uniform(0, 40, 90))
SPECTRUM = np.linspace(900, 1300, 160)
TWO_PEAKS = "a*exp(-(x - m)**2/s**2) + b*exp(-(x - n)**2/t**2)"
PEAKS = {"a": 3, "m": 1010, "s": 12, "b": 7, "n": 1190, "t": 20}


def measured(equations, truth, x, noise=0.01):
    """Return data from a law, and the error of the true constants on them."""
    clean = Model(equations, truth).predict({"x": x})
    errors = np.random.default_rng(0).normal(0, noise * clean.std(), len(x))
    return {"x": x, "y": clean + errors}, np.sqrt(np.mean(errors**2))


def ones(names):
    return dict.fromkeys(names, 1)


@pytest.mark.parametrize(
    ("equations", "truth", "x"),
    [
        ({"y": "a*sin(w*x) + b*cos(v*x + p)"}, {"a": 2, "w": 11, "b": 1, "v": 3, "p": 2}, UNEVEN),
        ({"u": "2*pi*(x - z)/T", "y": "a*cos(u)**2"}, {"a": 4, "z": 1, "T": 7.3}, UNEVEN),
        ({"y": "a*sin(w*x + p)"}, {"a": 2, "w": 9000, "p": 2}, np.linspace(0, 3, 12000)),
        ({"y": "a*sin(w*x + p)*cos(v*x)"}, {"a": 2, "w": 5, "p": 2, "v": 0.4}, UNEVEN),
        ({"y": "a*asin(x/L)"}, {"a": 50, "L": 1400}, SPECTRUM),
        ({"y": "a*lambertw(k*x)"}, {"a": 1e-4, "k": 3e5}, 1e-5 * UNEVEN),
        ({"y": "atan2(g*x, w**2 - x**2)"}, {"g": 40, "w": 1150}, SPECTRUM),
        ({"y": TWO_PEAKS}, PEAKS, SPECTRUM),
        ({"y": "a*exp(-k*x)"}, {"a": 1e170, "k": 0.2}, np.arange(1950.0, 1980)),
        ({"y": "a*g**x"}, {"a": 1e-80, "g": 1.1}, np.arange(1990.0, 2020)),
        ({"y": "exp(k*x + b)"}, {"k": 2e-6, "b": -3400}, 1.7e9 + 86400 * np.arange(25)),
        ({"y": "a*tanh((x - m)/s)"}, {"a": 3e-9, "m": -4e5, "s": 2e4}, -1e4 * UNEVEN - 2e5),
        ({"y": "a*relu(x - m)**n + c"}, {"a": 0.02, "m": 1120, "n": 1.5, "c": 4}, SPECTRUM),
    ],
)  # fmt: skip
def test_laws_from_starts_of_one(equations, truth, x):
    data, bar = measured(equations, truth, x)
    result = fit(Model(equations, ones(truth)), data)
    assert result.converged and result.rmse <= bar


def test_a_parameter_inside_a_root():
    x = np.linspace(0.3, 0.9, 30)
    y = [
        brentq(lambda i, v=v: 1e-11 * np.expm1((v - 5 * i) / 0.035) - i, 0, 1, xtol=1e-20)
        for v in x
    ]
    model = Model({"y": Root("y = s*(exp((x - R*y)/a) - 1)", (0, 1))}, ones("sRa"))
    found = fit(model, {"x": x, "y": y}, "log(y)").params
    assert found == pytest.approx({"s": 1e-11, "R": 5, "a": 0.035}, rel=1e-4, abs=0)


@pytest.mark.parametrize("groups", [4, 40])
def test_each_group_has_its_own_peak(groups):
    random = np.random.default_rng(0)
    centres, codes = random.uniform(950, 1250, groups), np.repeat(np.arange(groups), 80)
    x = np.tile(SPECTRUM[::2], groups)
    y = random.normal((2 + codes % 3) * np.exp(-(((x - centres[codes]) / 15) ** 2)), 0.02)
    params = {"a": Param(1, per="g"), "m": Param(1, per="g"), "s": 1}
    result = fit(Model({"y": "a*exp(-((x - m)/s)**2)"}, params), {"x": x, "y": y, "g": codes})
    assert result.rmse < 0.021 and result.params["s"] == pytest.approx(15, rel=0.01)


def test_several_targets_with_gaps():
    equations = {"u": "a*cos(w*x + p)", "v": "b*exp(-k*x)*(2 + sin(w*x))"}
    truth = {"a": 1e-3, "w": 4.4, "p": 0.5, "b": 5e4, "k": 0.2}
    data = {"x": UNEVEN} | {k: Model(equations, truth).evaluate(k, {"x": UNEVEN}) for k in "uv"}
    data["u"][::3], data["v"][1::3] = np.nan, np.nan
    found = fit(Model(equations, ones(truth)), data, ["u", "log(v)"]).params
    assert found == pytest.approx(truth, rel=1e-6)


def test_counts():
    y = np.random.default_rng(0).poisson(
        Model({"y": TWO_PEAKS}, PEAKS).predict({"x": SPECTRUM}) * 9
    )
    found = fit(
        Model({"y": TWO_PEAKS}, ones(PEAKS)), {"x": SPECTRUM, "y": y}, loss="poisson"
    ).params
    assert sorted([found["m"], found["n"]]) == pytest.approx([1010, 1190], abs=3)


@pytest.mark.parametrize(
    ("centre", "weights"),
    [
        (Param(1, bounds=(0, 1100)), None),
        (Param(1, prior=(1000, 3)), None),
        (Param(1, log=True), 1.0 * (SPECTRUM < 1100)),
    ],
)
def test_bounds_priors_and_weights_choose_the_lesser_peak(centre, weights):
    data, _ = measured({"y": TWO_PEAKS}, PEAKS, SPECTRUM)
    model = Model({"y": "a*exp(-(x - m)**2/s**2)"}, {"a": 1, "m": centre, "s": Param(1, (0, 20))})
    assert fit(model, data, weights=weights).params["m"] == pytest.approx(1010, abs=10)


@pytest.mark.parametrize(("m", "n"), [(2, 5), (5, 2)])
def test_peaks_keep_the_order_and_the_signs_of_their_starts(m, n):
    data, _ = measured({"y": TWO_PEAKS}, PEAKS, SPECTRUM)
    found = fit(Model({"y": TWO_PEAKS}, ones(PEAKS) | {"m": m, "n": n, "t": -1}), data).params
    assert (found["m"] < found["n"]) == (m < n) and found["s"] > 0 > found["t"]


@pytest.mark.parametrize("seed", range(4))
def test_a_wave_keeps_its_signs_and_the_nearest_phase(seed):
    equations, truth = {"y": "a*sin(w*x + p)"}, {"a": 2, "w": 5.2, "p": 3.5}
    data, _ = measured(equations, truth, UNEVEN)
    assert fit(Model(equations, ones(truth)), data, seed=seed).params == pytest.approx(truth, 0.01)


def test_a_width_that_runs_away_stays_finite():
    data, _ = measured({"y": TWO_PEAKS}, PEAKS, SPECTRUM)
    params = {"a": 1, "m": Param(1, prior=(1000, 3)), "s": 1}
    assert np.isfinite(fit(Model({"y": "a*exp(-(x - m)**2/s**2)"}, params), data).params["s"])


@pytest.mark.parametrize(("start", "expected"), [(1, 0.011), (0.64, 0.011 + np.pi / 5)])
def test_the_slowest_alias_wins_unless_the_start_points_to_another(start, expected):
    equations = {"y": "a*sin(w*x + p)"}
    data, _ = measured(equations, {"a": 2, "w": 0.011, "p": 1}, np.arange(0.0, 900, 10))
    found = fit(Model(equations, ones("ap") | {"w": start}), data).params
    assert found["w"] == pytest.approx(expected, rel=0.01)


def test_an_alias_beside_a_start_of_one_is_folded():
    equations, slow = {"y": "a*sin(w*x + p)"}, 1 - 2 * np.pi / 7
    data, _ = measured(equations, {"a": 1, "w": slow, "p": 1}, np.arange(0.0, 300, 7))
    assert fit(Model(equations, ones("awp")), data).params["w"] == pytest.approx(slow, rel=0.01)


@pytest.mark.parametrize("loss", ["huber", "cauchy"])
def test_a_spike_does_not_draw_a_peak_under_a_robust_loss(loss):
    equations, truth = {"y": "a*exp(-(x - m)**2/s**2)"}, {"a": 1, "m": 1200, "s": 20}
    data, _ = measured(equations, truth, SPECTRUM)
    data["y"][30] += 50
    found = fit(Model(equations, ones(truth)), data, loss=loss).params
    assert found == pytest.approx(truth, rel=0.01)


def test_options_are_honoured():
    data, bar = measured({"y": TWO_PEAKS}, PEAKS, SPECTRUM)
    model = Model({"y": TWO_PEAKS}, ones(PEAKS))
    assert fit(model, data, starts=1).rmse > 10 * bar
    assert fit(model, data, starts=12).rmse <= bar
    assert fit(model, data, solver="lbfgs").rmse <= bar
    assert fit(model, data, seed=3).params == fit(model, data, seed=3).params
    assert solve(model, observe(model, data), as_options(steps=2)).solution.steps <= 2


def test_a_fit_that_leaves_only_noise_is_not_searched(monkeypatch):
    monkeypatch.delattr("symphys.training.recipes.laws.multistart.Proposals")
    data, bar = measured({"y": "a*exp(-k*x)"}, {"a": 3, "k": 0.4}, UNEVEN)
    assert fit(Model({"y": "a*exp(-k*x)"}, ones("ak")), data).rmse <= bar


@pytest.mark.parametrize("target", ["y", "log(y)"])
@pytest.mark.parametrize("start", [1, -1])
def test_the_row_that_blocks_a_law_is_named(target, start):
    x = np.r_[np.geomspace(0.1, 50, 12), 0]
    model = Model({"y": "S*x**(-n)"}, {"S": 1, "n": start})
    rows = observe(model, {"x": x, "y": np.r_[9 * x[:-1] ** -0.6, 40]}, target)
    (note,) = solve(model, rows, as_options()).solution.notes
    assert "row 12" in note and "0.6" in note


def test_a_row_that_the_best_law_covers_is_not_blamed():
    x = np.arange(10.0)
    model = Model({"y": "S*x**(-n)"}, ones("Sn"))
    solution = solve(model, observe(model, {"x": x, "y": 2 * x**0.7}), as_options()).solution
    assert solution.vector == pytest.approx([2, -0.7]) and not solution.notes


def test_a_row_that_no_values_cover_is_named():
    with pytest.raises(FitError, match="row 2"):
        fit(Model({"y": "a*log(x)"}, ones("a")), {"x": [2, 1, 0, 3], "y": [1, 0, -9, 2]})
