from dataclasses import replace

import joblib
import numpy as np
import pytest

import symphys
from symphys import Model, Net
from symphys.errors import DataError
from symphys.training.networks.scaling import resolved_scale
from symphys.training.networks.stack import Stack
from symphys.training.recipes.ensembles.fitting import _regression
from symphys.training.recipes.ensembles.planning import plan
from symphys.training.rows.observations import observe


def table(rows, formula, noise=0.0, seed=0):
    random = np.random.default_rng(seed)
    a, b = random.random((2, rows))
    return {"a": a, "b": b, "y": formula(a, b) + noise * random.standard_normal(rows)}


def error(result, data):
    return np.sqrt(np.mean((result.predict(data) - data["y"]) ** 2))


def small(**options):
    return Model({"y": Net(["a", "b"], hidden=(8, 8), **options)})


def wave(a, b):
    return np.sin(3 * a) * (1 + b)


def test_clean_data_are_fitted_nearly_exactly():
    result = symphys.fit(small(), table(120, wave), steps=800)
    assert error(result, table(500, wave, seed=1)) < 1e-3
    assert [layer.bias.size for layer in result.model.nets["y"].stacks[0]] == [8, 8, 1]


def test_noise_is_not_fitted():
    tables = [table(80, lambda a, b: a, noise=0.5, seed=seed) for seed in range(4)]
    new = table(500, lambda a, b: a, seed=9)
    errors = [error(symphys.fit(small(), data, steps=800), new) for data in tables]
    # Least squares with the true form expects 0.5 * sqrt(3/80), which is 0.1.
    assert np.mean(errors) < 0.15


def test_intervals_cover_new_rows_and_follow_the_size_of_the_noise():
    def noisy(rows, seed):
        data = table(rows, lambda a, b: 4 * a, seed=seed)
        noise = np.random.default_rng(seed + 9).standard_normal(rows)
        return data | {"y": data["y"] + (0.02 + 0.4 * data["a"]) * noise}

    result, new = symphys.fit(small(), noisy(400, 0), steps=400), noisy(4000, 1)
    low, high = result.interval(new, 0.9)
    covered = (low <= new["y"]) & (new["y"] <= high)
    for half in (new["a"] < 0.5, new["a"] >= 0.5):
        assert 0.84 < covered[half].mean() < 0.96
    restored = symphys.Fit.from_dict(result.to_dict())
    assert np.array_equal(restored.interval(new)[0], low)


def test_skewed_inputs_and_outputs_go_on_a_log_scale():
    x = np.geomspace(0.01, 100, 60)
    model = Model({"y": Net(["x"], hidden=(6,))})
    result = symphys.fit(model, {"x": x, "y": 3 * x**0.7}, target="log10(y)", steps=500)
    assert result.predict({"x": [0.037, 41]}) == pytest.approx(
        3 * np.array([0.037, 41]) ** 0.7, 0.01
    )
    assert list(result.model.nets["y"].log) == ["x"]
    assert result.predict({"x": 0}) > 0


@pytest.mark.parametrize(
    ("levels", "log"), [([0.01, 0.5, 1], False), ([1, 30, 60, 90], False), ([1, 10, 100], True)]
)
def test_even_levels_that_start_near_zero_are_no_decades(levels, log):
    c = np.repeat(levels, 10)
    x = np.resize(np.linspace(1, 2, 10), len(c))
    model = Model({"y": Net(["x", "c"], hidden=(3,))})
    result = symphys.fit(model, {"x": x, "c": c, "y": x + c / c.max()}, steps=5)
    assert ("c" in (result.model.nets["y"].log or ())) == log


def test_a_domain_below_zero_rules_out_the_logarithm():
    x = np.geomspace(0.01, 100, 30)
    model = Model({"y": Net(["x"], hidden=(3,))}, domain={"x": (-1, 100)})
    assert not symphys.fit(model, {"x": x, "y": np.log(x)}, steps=20).model.nets["y"].log


def test_the_seed_alone_fixes_the_result():
    data = table(30, wave, noise=0.3)
    first, again, other = (
        symphys.fit(small(members=2), data, seed=seed, steps=50) for seed in (1, 1, 2)
    )
    assert np.array_equal(first.predict(data), again.predict(data))
    assert not np.array_equal(first.predict(data), other.predict(data))
    assert len(first.model.nets["y"].stacks) == 2


@pytest.mark.parametrize("backend", ["threading", pytest.param("loky", marks=pytest.mark.external)])
def test_workers_do_not_change_the_result(backend):
    data, model = table(150, wave, noise=0.3), small(monotone={"b": 1}, bounds=(-5, None))
    alone = symphys.fit(model, data, steps=60)
    with joblib.parallel_config(backend):
        shared = symphys.fit(model, data, steps=60, n_jobs=3)
    assert shared.to_dict() == alone.to_dict()


@pytest.mark.external
def test_dask_takes_the_members():
    distributed = pytest.importorskip("dask.distributed")
    data = table(150, wave, noise=0.3)
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(**options) as client, joblib.parallel_config("dask"):
        shared = symphys.fit(small(), data, steps=60)
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(executed.values()) > 0
    assert shared.to_dict() == symphys.fit(small(), data, steps=60).to_dict()


def test_rows_with_large_noise_count_for_less():
    def decades(a, b):
        return np.exp(5 * a + b)

    data, new = table(200, decades), table(500, decades, seed=1)
    data["y"] *= np.random.default_rng(2).lognormal(0, 0.2, 200)
    found, even = (
        symphys.fit(small(), data, weights=weights, steps=500)
        for weights in (None, 1 + 1e-9 * data["a"])
    )
    misses = [np.abs(np.log(result.predict(new) / new["y"])).mean() for result in (found, even)]
    assert misses[0] < 0.7 * misses[1]


def test_units_do_not_matter():
    data = table(40, wave, noise=0.2)
    scaled = {"a": data["a"] * 2.0**-300, "b": data["b"] * 2.0**200, "y": data["y"] * 2.0**-80}
    plain, other = (symphys.fit(small(), d, steps=100).predict(d) for d in (data, scaled))
    assert other * 2.0**80 == pytest.approx(plain, abs=1e-4)


def test_rows_without_weight_are_ignored():
    data, weights = table(60, wave, noise=0.1), np.arange(60) % 3 * 1.0
    spoilt = data | {"y": np.where(weights, data["y"], 50.0)}
    result = symphys.fit(small(), spoilt, weights=weights, steps=400)
    assert error(result, table(300, wave, seed=1)) < 0.15


def test_constant_columns_and_too_few_rows():
    data = {"a": [1.0, 2.0, 3.0], "b": 5.0, "y": 7.0}
    assert symphys.fit(small(), data, steps=200).predict(data) == pytest.approx(7, abs=1e-2)
    with pytest.raises(DataError, match="too few"):
        symphys.fit(small(), {"a": [1], "b": [1], "y": [1]})
    with pytest.raises(DataError, match="logarithm of 'a'"):
        symphys.fit(small(log=["a"]), data | {"a": [0, 1, 2]})


def test_a_large_problem_gets_fewer_networks():
    usual = plan(Stack(8, (20, 20, 20), "tanh"), 1000, None)
    large = plan(Stack(20, (256, 256, 256), "tanh"), 100_000, None)
    assert (usual.members, large.members, large.folds) == (12, 1, 1)
    assert large.steps * large.batch > 5 * 100_000


def isotherms(temperatures, random):
    p, T = np.tile(np.geomspace(0.01, 3, 40), len(temperatures)), np.repeat(temperatures, 40)
    T = T + random.normal(0, 0.05, len(T))
    return {"p": p, "T": T, "q": random.normal(p**0.4 * (500 - T) / 100, 0.02)}


def test_between_few_conditions_the_fit_is_nearly_straight_and_its_band_of_use():
    random = np.random.default_rng(0)
    result = symphys.fit(Model({"q": Net(["p", "T"])}), isotherms([290, 310, 370], random))
    between = isotherms([340], random)
    low, high = result.interval(between)
    assert np.std(result.predict(between) - between["q"]) < 0.04
    assert np.mean((low < between["q"]) & (between["q"] < high)) > 0.85
    # The two nearest curves are 0.4 apart on average.
    assert np.mean(high - low) < 0.3


def test_only_an_input_with_few_conditions_is_kept_small():
    random = np.random.default_rng(0)
    curves = np.array([*isotherms([290, 330, 370], random).values()])[:2]
    curves[0] = np.log(curves[0])
    assert resolved_scale(curves).size / curves.std(axis=1) == pytest.approx([1, 7.3], rel=0.1)
    factorial = np.vstack([random.normal(size=300), random.integers(3, size=(4, 300))])
    assert resolved_scale(factorial).size == pytest.approx(factorial.std(axis=1))


@pytest.mark.parametrize("activation", ["tanh", "softplus", "silu"])
@pytest.mark.parametrize("bounds", [None, (-3, None)])
def test_the_members_kernel_agrees_with_the_plain_arithmetic(activation, bounds):
    model = Model({"y": Net(["a", "b"], (7, 5), activation, bounds=bounds)})
    quick = _regression(model, "y", observe(model, table(200, wave)))[0]
    (plain := replace(quick)).__dict__["kernel"] = None
    random = np.random.default_rng(0)
    weights = np.float32([gain * quick.network.draw(random) for gain in (1, 2, 5)])
    rows = random.integers(200, size=(3, 150))
    assert quick.kernel
    for found, wanted in zip(
        *(own.gradients(weights, rows) for own in (quick, plain)), strict=True
    ):
        np.testing.assert_allclose(found, wanted, atol=1e-4 * np.abs(wanted).max())
