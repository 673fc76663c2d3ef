"""Intervals, shared errors and what a fit says of itself."""

import numpy as np
import pytest
from scipy import stats

from symphys import Model, Net, Param, State, SymphysError, fit, load, save
from symphys.storage import to_json

LINE = Model({"y": "a*x + b"}, {"a": 1, "b": 1})


def covered(bounds, values):
    return np.mean((bounds[0] <= values) & (values <= bounds[1]))


def width(*arguments, **options):
    low, high = arguments[0].interval(*arguments[1:], **options)
    return high - low


def test_a_line_keeps_the_textbook_bands_for_any_expression():
    x = np.linspace(0, 5, 25)
    y = np.random.default_rng(0).normal(2 * x + 1, 0.3)
    result, peer, t = fit(LINE, {"x": x, "y": y}), stats.linregress(x, y), stats.t.ppf(0.95, 23)
    noise, leverage = peer.stderr * x.std() * 5, 1 / 25 + (9 - x.mean()) ** 2 / (25 * x.var())
    assert width(result, {"x": 9}) == pytest.approx(2 * t * noise * np.sqrt(1 + leverage))
    assert width(result, {"x": 9}, noise=False) == pytest.approx(2 * t * noise * leverage**0.5)
    assert width(result, {"x": 9}, of="y*x") == pytest.approx(9 * width(result, {"x": 9}))
    for slope in ("a", "d(y, x)"):
        assert width(result, {"x": 9}, of=slope) == pytest.approx(2 * t * peer.stderr)
    factor, scatter, _ = result.uncertainty({"x": [0, 9]})
    assert (factor**2).sum(axis=1) ** 0.5 == pytest.approx(
        [peer.intercept_stderr, noise * leverage**0.5]
    )
    assert scatter == pytest.approx(noise)
    refits = [np.polyval(np.polyfit(np.delete(x, k), np.delete(y, k), 1), x[k]) for k in range(25)]
    assert result.held_out_rmse == pytest.approx(np.sqrt(np.mean((refits - y) ** 2)))
    assert str(result).startswith(f"Fit of y: expect an error of {result.held_out_rmse:.4g} ")
    for options, message in [
        ({"of": "z"}, "'z'"),
        ({"of": 3}, "of is"),
        ({"noise": 0.1}, "noise is"),
    ]:
        with pytest.raises(SymphysError, match=message):
            result.interval({"x": 1}, **options)


@pytest.mark.parametrize("weights", ["w", "array", None])
def test_noise_that_grows_is_followed(weights):
    random, x = np.random.default_rng(0), np.linspace(1, 100, 600)
    data = {"x": x, "y": random.normal(2 * x, 0.05 * x), "w": x**-2}
    result = fit(LINE, data, weights=data["w"] if weights == "array" else weights)
    for part in (x[:200], x[-200:]):
        fresh = np.repeat(part, 10) + 0.01
        bounds = result.interval({"x": fresh} | ({"w": fresh**-2} if weights == "w" else {}))
        assert 0.85 < covered(bounds, random.normal(2 * fresh, 0.05 * fresh)) < 0.96


def drifting(random):
    errors = np.zeros(300)
    for row in range(1, 300):
        errors[row] = 0.9 * errors[row - 1] + random.normal(0, 0.2)
    x = np.linspace(0, 5, 200)
    return {"x": x, "y": 2 * x + errors[100:]}, {}


def batched(random):
    day, x = np.repeat(np.arange(10), 8), random.uniform(0, 1, 80)
    y = 2 * (x + day) + random.normal(0, 0.5, 10)[day] + random.normal(0, 0.1, 80)
    return {"x": x + day, "y": y, "day": day}, {"by": "day"}


def tripled(random):
    x = np.tile(np.linspace(0, 5, 12), 4)
    return {
        "x": x,
        "y": 2 * x + np.tile(random.normal(0, 0.5, 12), 4) + random.normal(0, 0.05, 48),
    }, {}


@pytest.mark.parametrize("draw", [drifting, batched, tripled])
def test_shared_errors_widen_standard_errors(draw):
    random, misses = np.random.default_rng(0), []
    for _ in range(30):
        data, options = draw(random)
        result = fit(LINE, data, starts=1, **options)
        misses.append((result.params["a"] - 2) / result.stderr["a"])
    assert 0.65 < np.sqrt(np.mean(np.square(misses))) < 1.5


def test_a_wrong_law_says_so_first_and_its_interval_follows_the_miss():
    x = np.linspace(0, 4, 80)
    y = np.random.default_rng(0).normal(2 * x + np.sin(3 * x), 0.05)
    result = fit(LINE, {"x": x, "y": y})
    assert str(result).startswith("RESIDUALS ARE NOT NOISE")
    assert covered(result.interval({"x": x}, noise=False), 2 * x + np.sin(3 * x)) > 0.9


def test_offsets_of_batches_are_no_pattern():
    random, day = np.random.default_rng(0), np.repeat(np.arange(6), 30)
    x = np.tile(np.linspace(0, 3, 30), 6) + day
    y = 2 * x + np.array([1, 2, 0, 0, -2, -1])[day] + random.normal(0, 0.02, 180)
    assert not fit(LINE, {"x": x, "y": y, "day": day}, by="day").warnings


def test_a_parameter_on_its_bound_adds_nothing_to_an_interval():
    x = np.linspace(0, 1, 40)
    data = {"x": x, "y": np.random.default_rng(0).normal(2 * x - 0.05, 0.1)}
    bounded = fit(Model({"y": "a*x + b"}, {"a": 1, "b": Param(1, bounds=(0, None))}), data)
    assert bounded.on_bound == ("b",)
    assert np.allclose(
        bounded.interval(data), fit(Model({"y": "a*x"}, {"a": 1}), data).interval(data)
    )


def test_a_useless_fit_says_so_first():
    random = np.random.default_rng(0)
    data = {"x": random.normal(size=60), "y": random.normal(size=60)}
    assert fit(LINE, data).warnings == ("NO BETTER THAN THE MEAN",)
    product = fit(Model({"y": "a*b*x"}, {"a": 1, "b": 1}), data | {"y": data["x"] + data["y"] / 9})
    assert str(product).startswith("UNDETERMINED: a, b.")
    assert width(product, {"x": 1}) < 1 and width(product, {"x": 1}, of="a") > 1e3


@pytest.fixture(scope="module")
def hybrid():
    random = np.random.default_rng(0)
    c, T = np.r_[random.uniform(0, 1, 40), random.uniform(2, 3, 40)], random.uniform(0, 1, 80)
    model = Model({"f": Net(["c"], (4,), bounds=(0, None)), "r": "f*exp(k*T)"}, {"k": 1})
    rate = (2 + np.sin(2 * c)) * np.exp(1.5 * T) * random.lognormal(0, 0.03, 80)
    return fit(model, {"c": c, "T": T, "r": rate}, "log(r)")


def test_a_learned_term_is_least_sure_away_from_the_data(hybrid, tmp_path):
    rows = {"c": np.array([0.5, 1.5, 2.5, 4]), "T": 0.5}
    bounds = low, high = hybrid.interval(rows, 0.99, of="f")
    assert covered(bounds, 2 + np.sin(2 * rows["c"])) >= 0.75 and low.min() > 0
    near, gap, _, beyond = np.log(high / low)
    assert beyond > gap > 2 * near
    assert hybrid.held_out_rmse == pytest.approx(0.03, rel=0.25) and not hybrid.warnings
    save(hybrid, tmp_path / "fit.json")
    assert np.allclose(load(tmp_path / "fit.json").interval(rows, 0.99, of="f"), bounds)
    assert (tmp_path / "fit.json").stat().st_size < 20_000


def test_the_figure_has_each_input_and_each_learned_term(hybrid):
    axes = hybrid.plot().axes
    names = {(axis.get_xlabel(), axis.get_ylabel()) for axis in axes if axis.collections}
    assert names == {("c", "log(r)"), ("T", "log(r)"), ("c", "f")}


@pytest.mark.parametrize(
    ("equations", "undetermined"),
    [
        ({"f": Net([*"abcd"], (1,)), "y": "f*2**(k*a*b)"}, ("k",)),
        ({"f": Net([*"abc"], (2,)), "y": "f*2**(k*d)"}, ()),
        ({"z": "k*a + b", "y": Net(["z"], (2,))}, ()),
        ({"z": "k*(a + b)", "y": Net(["z"], (2,))}, ("k",)),
        ({"f": Net(["a"], (2,)), "g": Net(["b"], (2,)), "y": "f + g + k*(a + b)"}, ("k",)),
        ({"f": Net(["a"], (2,)), "g": Net(["b"], (2,)), "y": "f + g + k*a*b"}, ()),
        ({"W": Net(["a"], (2,)), "y": "d(W, a) + k*a**2"}, ("k",)),
        ({"g": Net(["u"], (2,)), "y": "g(u=a) - g(u=b) + k*a"}, ()),
    ],
)
def test_what_any_function_could_imitate_is_undetermined(equations, undetermined):
    random = np.random.default_rng(0)
    data = dict(zip("abcd", random.uniform(0, 1, (4, 120)), strict=True))
    data["y"] = random.normal(np.exp(data["a"] + data["b"]), 0.05)
    assert fit(Model(equations, {"k": 1}), data, starts=1).undetermined == undetermined


def test_a_bend_along_an_input_that_no_network_sees_is_determined():
    random = np.random.default_rng(0)
    a, b = random.uniform(0, 1, (2, 200))
    y = random.normal(np.sin(2 * a) + (1 + a) * np.exp(-3 * b) + (2 - a * a) * b, 0.002)
    nets = {name: Net(["a"], (2,)) for name in "fgh"}
    model = Model({**nets, "y": "f + g*exp(-k*b) + h*b"}, {"k": 1})
    result = fit(model, {"a": a, "b": b, "y": y}, starts=1)
    assert abs(result.params["k"] - 3) < 3 * result.stderr["k"] < 0.3


@pytest.mark.parametrize(
    ("shift", "sum_", "free"),
    [
        ("log(k*x)", "f", True),
        ("k*x", "f", True),
        ("log(x) + k", "f", True),
        ("log(k*x)", "f + k/10", False),
        ("log(x)*x**(k/10)", "f", False),
    ],
)
def test_a_master_curve_fixes_only_the_ratios_of_its_shifts(shift, sum_, free):
    x, k = np.tile(np.geomspace(0.1, 10, 20), 4), np.repeat([1, 2, 5, 0.4], 20)
    truth = Model({"u": shift, "f": "tanh(u)", "y": sum_}).predict({"x": x, "k": k})
    data = {
        "x": x,
        "g": np.repeat([*"abcd"], 20),
        "y": np.random.default_rng(0).normal(truth, 0.005),
    }
    model = Model(
        {"u": shift, "f": Net(["u"], (3,)), "y": sum_}, {"k": Param(1, (0, None), per="g")}
    )
    assert len(fit(model, data, starts=1).undetermined) == 4 * free


def test_a_learned_rate_has_a_band_and_hides_a_constant():
    time = np.linspace(0, 3, 30)
    model = Model({"f": Net(["y"], (2,)), "y": State("f - k*y", initial=2)}, {"k": 1}, time="time")
    result = fit(
        model, {"time": time, "y": np.random.default_rng(0).normal(2 * np.exp(-time), 0.02)}
    )
    assert result.undetermined == ("k",)
    assert covered(result.interval({"time": time}, 0.99, noise=False), 2 * np.exp(-time)) > 0.8


def groups(count):
    random, g = np.random.default_rng(0), np.repeat(np.arange(count), 5)
    x = random.uniform(0, 1, len(g))
    y = random.normal(g % 3 + g % 2 * x + 2 * x**2, 0.1)
    params = {"a": Param(1, per="g"), "b": Param(1, per="g"), "c": 1}
    return fit(Model({"y": "a + b*x + c*x**2"}, params), {"x": x, "y": y, "g": g})


def test_many_groups_have_the_intervals_of_least_squares(tmp_path):
    save(result := groups(40), tmp_path / "fit.json")
    x, g = result.observations.columns["x"], np.repeat(np.eye(40), 5, axis=0)
    design = np.c_[g, g * x[:, None], x**2]
    inverse, noise = np.linalg.inv(design.T @ design), result.rmse * np.sqrt(200 / 119)
    leverages = np.einsum("ij,jk,ik->i", design, inverse, design)
    expected = 2 * stats.t.ppf(0.95, 119) * noise * np.sqrt(1 + leverages)
    assert width(load(tmp_path / "fit.json"), result.observations.table()) == pytest.approx(
        expected
    )
    assert list(result.stderr["b"].values()) == pytest.approx(
        noise * inverse.diagonal()[40:80] ** 0.5
    )


def test_ten_times_the_groups_take_ten_times_the_room():
    few, many = groups(100), groups(1000)
    assert len(to_json(many)) < 11 * len(to_json(few)) and len(str(many)) < 1500


def test_an_empty_corner_is_outside_and_a_gap_between_levels_is_not():
    a, b = (grid.ravel() for grid in np.meshgrid(np.arange(6.0), np.arange(6.0)))
    a, b = a[a + b <= 5], b[a + b <= 5]
    result = fit(Model({"y": "p*a + q*b"}, {"p": 1, "q": 1}), {"a": a, "b": b, "y": a - b})
    assert result.outside({"a": [4, 1.5, 2.5, -1], "b": [4, 1.5, 2.5, 1]}).tolist() == [1, 0, 0, 1]
    assert not result.outside({"a": a, "b": b}).any()


def test_curves_with_errors_of_their_own_widen_the_band_between_them():
    random, x = np.random.default_rng(0), np.linspace(0, 3, 20)
    offsets = random.normal(0, 0.3, 8)
    y = np.sin(x) + offsets[:, None] + random.normal(0, 0.02, (8, 20))
    data = {"x": np.tile(x, 8), "c": np.repeat(np.arange(8), 20), "y": y.ravel()}
    result = fit(Model({"y": Net(["x", "c"], hidden=(12,))}), data)
    on, between = (np.ptp(result.interval({"x": x, "c": c}), axis=0).mean() for c in (3, 3.5))
    assert on < 0.12 and between > 2 * on


def test_a_new_curve_may_be_tilted_as_the_measured_ones_are():
    random, x = np.random.default_rng(2), np.linspace(-1, 1, 20)
    tilts = random.normal(0, 0.3, 8)
    y = x + tilts[:, None] * x + random.normal(0, 0.02, (8, 20))
    data = {"x": np.tile(x, 8), "c": np.repeat(np.arange(8), 20), "y": y.ravel()}
    result = fit(Model({"y": Net(["x", "c"], hidden=(12,))}), data)
    on, between = (np.ptp(result.interval({"x": [-1, 1], "c": c}), axis=0) for c in (3, 3.5))
    assert on.max() < 0.2 and between.min() > tilts.std()


@pytest.mark.parametrize("rows", [10, 14])
def test_a_plainly_wrong_law_is_flagged_on_few_rows(rows):
    x = np.linspace(0.2, 6, rows)
    y = np.random.default_rng(0).normal(5 * x / (1 + x), 0.02)
    line, curve = (Model({"y": law}, {"a": 1, "b": 1}) for law in ("a*x + b", "a*x/(b + x)"))
    assert fit(line, {"x": x, "y": y}).patterned and not fit(curve, {"x": x, "y": y}).patterned
