"""Sigmas, priors, counts and several targets, against SciPy and closed forms."""

import numpy as np
import pytest
from scipy import optimize, stats

from symphys import Model, Net, Param, SymphysError, fit, load, save

DECAY = Model({"y": "a*exp(-k*x)"}, {"a": 4, "k": 1})
LINE = Model({"y": "a*x + b"}, {"a": 1, "b": 1})
X = np.linspace(0.1, 4, 30)


def decay(x, a, k):
    return a * np.exp(-k * x)


def measured(seed=0):
    random = np.random.default_rng(seed)
    sigma = random.uniform(0.05, 0.3, len(X))
    return {"x": X, "y": random.normal(decay(X, 5, 0.7), sigma), "s": sigma}


def values(mapping):
    return list(mapping.values())


def test_standard_errors_under_sigma_are_absolute():
    data = measured()
    best, covariance = optimize.curve_fit(decay, X, data["y"], (4, 1), data["s"], True)
    result = fit(DECAY, data, sigma="s")
    assert values(result.params) == pytest.approx(best, rel=1e-6)
    assert values(result.stderr) == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-5)
    assert result.chi_squared == pytest.approx(
        (((decay(X, *best) - data["y"]) / data["s"]) ** 2).sum()
    )
    assert "on 28 degrees of freedom" in str(result) and not result.warnings
    low, high = result.interval({"x": 40, "s": [1, 2]})
    assert high == pytest.approx(stats.norm.ppf(0.95) * np.array([1, 2]), rel=1e-4)
    with pytest.raises(SymphysError, match="'s' is negative at row 1"):
        result.interval({"x": 1, "s": [1, -2]})


def test_a_sigma_that_is_too_small_is_said_first_and_does_not_narrow_the_interval():
    data = measured()
    result = fit(DECAY, data, sigma=0.01)
    covariance = optimize.curve_fit(decay, X, data["y"], (4, 1), np.full(30, 0.01), True)[1]
    assert values(result.stderr) == pytest.approx(np.sqrt(covariance.diagonal()), rel=1e-4)
    assert str(result).startswith("SCATTER BEYOND")
    assert np.allclose(result.interval(data), fit(DECAY, data).interval(data))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_errors_in_an_input_match_orthogonal_distance_regression():
    odr = pytest.importorskip("scipy.odr")
    data = measured()
    data["x"] = X + np.random.default_rng(1).normal(0, 0.08, 30)
    rows = odr.RealData(data["x"], data["y"], 0.08, data["s"])
    peer = odr.ODR(rows, odr.Model(lambda p, x: decay(x, *p)), [4, 1], sstol=1e-14, partol=1e-14)
    peer.set_job(deriv=1)
    peer = peer.run()
    result = fit(DECAY, data, sigma={"y": "s", "x": 0.08})
    assert values(result.params) == pytest.approx(peer.beta, rel=1e-5)
    assert values(result.stderr) == pytest.approx(np.sqrt(peer.cov_beta.diagonal()), rel=1e-3)
    assert result.chi_squared == pytest.approx(peer.sum_square, rel=1e-5)


def test_the_noise_of_the_output_is_estimated_beside_that_of_an_input():
    random, x = np.random.default_rng(0), np.linspace(0, 10, 400)

    def draw():
        return {"x": random.normal(x, 0.2), "y": random.normal(3 * x, 0.8)}

    result, fresh = fit(LINE, draw(), sigma={"x": 0.2}), draw()
    low, high = result.interval(fresh)
    assert np.mean((low < fresh["y"]) & (fresh["y"] < high)) == pytest.approx(0.9, abs=0.04)
    assert result.stderr["a"] == pytest.approx(1 / (20 * x.std()), rel=0.1)


def test_counts_match_a_generalised_linear_model():
    linear = pytest.importorskip("sklearn.linear_model")
    counts = np.random.default_rng(0).poisson(decay(X, 20, 0.9))
    peer = linear.PoissonRegressor(alpha=0, tol=1e-12, solver="newton-cholesky").fit(
        X[:, None], counts
    )
    result = fit(
        Model({"y": "exp(a*x + b)"}, {"a": 1, "b": 1}), {"x": X, "y": counts}, loss="poisson"
    )
    assert values(result.params) == pytest.approx([*peer.coef_, peer.intercept_], rel=1e-5)
    means, design = peer.predict(X[:, None]), np.c_[X, np.ones(30)]
    information = design.T * means @ design
    assert values(result.stderr) == pytest.approx(
        np.linalg.inv(information).diagonal() ** 0.5, 1e-4
    )
    assert result.chi_squared == pytest.approx(((counts - means) ** 2 / means).sum(), rel=1e-4)
    low, high = result.interval({"x": X})
    held = stats.poisson.cdf(high, means) - stats.poisson.cdf(low - 1, means)
    assert low.min() == 0 and held.min() >= 0.89 and held.mean() < 0.97


@pytest.mark.parametrize("sigma", [0.3, None])
def test_a_prior_matches_the_closed_form(sigma):
    y = np.random.default_rng(0).normal(2 * X, 0.3)
    result = fit(
        Model({"y": "a*x"}, {"a": Param(1, prior=(1.9, 0.02))}), {"x": X, "y": y}, sigma=sigma
    )
    noise = result.spread.noises[0].size * (sigma or 1)
    precision = X @ X / noise**2 + 1 / 0.02**2
    assert noise == pytest.approx(0.3, rel=0.2)
    assert result.params["a"] == pytest.approx((X @ y / noise**2 + 1.9 / 0.02**2) / precision)
    assert result.stderr["a"] == pytest.approx(precision**-0.5, rel=1e-4)
    assert "prior 1.9 ± 0.02" in str(result)


def two_targets():
    random, x = np.random.default_rng(0), np.linspace(0, 4, 200)
    u, v = random.normal(2 * x, 0.01), random.normal(2 * x**2 + 1, 3)
    u[::2] = v[::5] = np.nan
    model = Model({"u": "a*x", "v": "a*x**2 + b"}, {"a": 1, "b": 0})
    return fit(model, {"x": x, "u": u, "v": v}, ["u", "v"])


def test_each_target_has_its_own_noise():
    result = two_targets()
    assert [own.rows for own in result.errors.values()] == [100, 160]
    assert values(result.held_out) == pytest.approx([0.01, 3], rel=0.15)
    widths = [np.ptp(result.interval({"x": 1}, of=name)) for name in "uv"]
    assert widths == pytest.approx([0.033, 9.9], rel=0.15)
    assert result.stderr["b"] == pytest.approx(3 / 160**0.5, rel=0.15)
    assert len(result.plot().axes) == 4


@pytest.mark.parametrize(
    "make",
    [
        two_targets,
        lambda: fit(DECAY, measured(), sigma={"y": "s", "x": 0.05}),
        lambda: fit(DECAY, measured(), weights="s", loss="huber"),
        lambda: fit(LINE, measured() | {"day": np.arange(30) % 5}, by="day"),
        lambda: fit(DECAY, {"x": X, "y": np.round(measured()["y"] * 5 + 3)}, loss="poisson"),
    ],
)
def test_all_that_is_known_of_the_errors_is_saved(make, tmp_path):
    save(result := make(), tmp_path / "fit.json")
    again, rows = load(tmp_path / "fit.json"), {"x": [0.5, 7], "s": [0.1, 3]}
    assert str(again) == str(result) and again.to_dict().keys() == result.to_dict().keys()
    assert np.allclose(again.interval(rows), result.interval(rows), rtol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma": 0}, "sigma of y is 0"),
        ({"sigma": -1.0}, "sigma of y is -1"),
        ({"sigma": True}, "is True"),
        ({"sigma": np.nan}, "sigma"),
        ({"sigma": "t"}, "no column 't'"),
        ({"sigma": [1, 2]}, "differ in length"),
        ({"sigma": {"z": 1}}, "'z'"),
        ({"sigma": {"x": -1}}, "sigma of x is -1"),
        ({"sigma": 1, "weights": "s"}, "either weights or sigma"),
        ({"loss": "poisson"}, "no count"),
        ({"loss": "poisson", "sigma": 1}, "leave out sigma"),
        ({"by": "t"}, "no column 't'"),
        ({"by": 3}, "by names one column"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(SymphysError, match=message):
        fit(DECAY, measured(), **options)


@pytest.mark.parametrize("targets", [["u"], ["u", "v"]])
def test_a_prior_beside_a_network_is_weighed_against_the_noise_that_is_found(targets):
    random, z = np.random.default_rng(0), np.linspace(-2, 2, 200)
    x = random.normal(size=200)
    # Both noises are far under the first guess, by about the same factor.
    u, v = random.normal(2 * x + np.sin(z), 0.02), random.normal(3 * np.sin(z), 0.03)
    equations = {"f": Net(["z"], hidden=(4,)), "u": "a*x + f", "v": "3*f"}
    model = Model(equations, {"a": Param(1, prior=(1.98, 0.0014))})
    result = fit(model, {"x": x, "z": z, "u": u, "v": v}, targets)
    precisions = x @ x / 0.02**2, 0.0014**-2
    expected = np.average([x @ (u - np.sin(z)) / (x @ x), 1.98], weights=precisions)
    assert result.params["a"] == pytest.approx(expected, abs=0.003)


def test_a_function_of_what_the_target_follows_from_has_its_noise():
    rate = np.geomspace(0.1, 10, 20)
    data = {"rate": rate, "eta": 3 * rate**-0.5 * np.random.default_rng(0).lognormal(0, 0.1, 20)}
    model = Model({"stress": "K*rate**n", "eta": "stress/rate"}, {"K": 1, "n": 1})
    result = fit(model, data, "log10(eta)")
    expected = np.log10(2 * np.array(result.interval({"rate": 2})))
    assert np.array(result.interval({"rate": 2}, of="log10(stress)")) == pytest.approx(expected)


def test_what_cannot_be_meant_is_refused():
    with pytest.raises(SymphysError, match="not on its logarithm"):
        Param(1, log=True, prior=(-2, 0.1))
    with pytest.raises(SymphysError, match="Every count of y is zero"):
        fit(DECAY, {"x": X, "y": 0 * X}, loss="poisson")


def test_batches_of_one_row_share_nothing():
    data = measured() | {"run": np.arange(30)}
    assert fit(DECAY, data, by="run").stderr == pytest.approx(fit(DECAY, data).stderr)


@pytest.mark.parametrize("loss", ["huber", "cauchy"])
def test_outliers_do_not_stiffen_a_network_under_a_robust_loss(loss):
    x = np.linspace(0.1, 5, 40)
    y = np.random.default_rng(0).normal(3 * np.exp(-x), 0.02) + 2 * np.isin(np.arange(40), [5, 20])
    result = fit(Model({"y": Net(["x"])}), {"x": x, "y": y}, loss=loss)
    assert np.abs(result.predict({"x": x}) - 3 * np.exp(-x)).max() < 0.05
