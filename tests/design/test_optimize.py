import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import symphys
from symphys import Model, Net, Param, fit, optimize
from symphys.errors import ModelError

CAN = Model({"volume": "pi*r**2*h", "area": "2*pi*r*(r + h)"}, domain={"r": (1, 10), "h": (1, 20)})
LEAST_AREA = 3 * (2 * math.pi * 330**2) ** (1 / 3)


def test_it_finds_a_needle_that_sampling_misses():
    needle = Model({"f": "(x - 0.3)**2 + y - exp(-((x - 0.7312)**2 + (y - 0.6127)**2)/5e-5**2)"})
    best = optimize(needle, "f", domain={"x": (0, 1), "y": (0, 1)})
    assert best.verdict == "optimal"
    assert best.at == pytest.approx({"x": 0.7312, "y": 0.6127}, abs=1e-6)
    assert best.bound <= best.value <= 0.4312**2 + 0.6127 - 1


@pytest.mark.parametrize("mark", [">=", ">", "=="])
def test_a_binding_condition_gives_the_textbook_can(mark):
    best = optimize(CAN, minimize="area", where=f"volume {mark} 330")
    assert best.verdict == "optimal"
    assert best.bound <= LEAST_AREA == pytest.approx(best.value, rel=1e-8)
    assert best.gap <= 1e-4 * best.value
    assert CAN.trace(best.at)["volume"][0] >= 330 - 1e-6 * (mark == "==")


def test_a_maximum_is_bounded_from_above():
    best = optimize(CAN, maximize="volume", where=f"area <= {LEAST_AREA!r}")
    assert best.value == pytest.approx(330) and 330 <= best.bound <= 330.04


def test_alternatives_choose_between_stock_sizes():
    best = optimize(CAN, "area", where=["volume >= 330", "r == 2.5 or r == 5"])
    assert best.at["r"] == pytest.approx(5)
    assert best.bound <= 50 * math.pi + 132 == pytest.approx(best.value)


def test_it_tells_a_sliver_from_nothing():
    sliver, nothing = (
        optimize(CAN, "r", where=["volume >= 330", f"area <= {LEAST_AREA + room}"], timeout=20)
        for room in (0.01, -0.01)
    )
    assert sliver.verdict == "optimal" and CAN.predict(sliver.at) <= LEAST_AREA + 0.01
    assert (nothing.verdict, nothing.at, nothing.bound) == ("infeasible", None, math.inf)
    assert not nothing and "INFEASIBLE" in str(nothing)


def test_a_point_that_no_float_reaches_is_not_called_infeasible():
    best = optimize(
        Model({"y": "x"}), "y", where="abs(x**2 - 2) <= 0", domain={"x": (0, 3)}, timeout=1
    )
    assert (best.verdict, best.at) == ("undecided", None)
    assert "UNDECIDED" in str(best)


def test_a_pole_gives_no_bound_and_requirements_are_conditions():
    pole = optimize(Model({"y": "1/x"}), "y", domain={"x": (-1, 2)})
    assert (pole.verdict, pole.bound) == ("feasible", -math.inf) and "pole" in str(pole)
    root = optimize(Model({"y": "sqrt(x) + 1"}, requires="x >= 0"), "y", domain={"x": (-1, 2)})
    assert (root.verdict, root.at, root.value) == ("optimal", {"x": 0}, 1)


def test_with_no_time_the_bound_is_wider_and_still_true():
    random = np.random.default_rng(0)
    weights = [random.normal(size=shape) for shape in ((6, 24), (24, 24), (24, 1))]
    model = Model({"y": Net.from_weights(list("abcdef"), weights, [w[0] for w in weights])})
    best = optimize(model, "y", domain=dict.fromkeys("abcdef", (-2, 2)), timeout=0)
    assert best.verdict == "feasible" and "NOT PROVED BEST" in str(best)
    assert best.bound <= model.predict({k: random.uniform(-2, 2, 10**4) for k in "abcdef"}).min()


TERMS = ["x", "y", "x*y", "x**2", "sin(3*x + y)", "abs(x - y)", "exp(-4*y**2)", "tanh(5*x)*y"]
sums = st.lists(
    st.tuples(st.integers(-30, 30), st.sampled_from(TERMS)), min_size=2, max_size=4
).map(lambda terms: " + ".join(f"({tenths / 10})*{term}" for tenths, term in terms))


@settings(max_examples=20)
@given(sums, sums, st.sampled_from([1, -1]), st.integers(-10, 10), st.data())
def test_no_point_beats_a_bound(objective, condition, sign, tenths, data):
    model = Model({"f": f"{objective} + 0*x*y", "g": condition})
    goal = {"minimize" if sign > 0 else "maximize": "f"}
    domain = {"x": (-1, 2), "y": (-2, 1)}
    best = optimize(model, **goal, where=f"g >= {tenths / 10}", domain=domain, timeout=2)
    drawn = data.draw(st.lists(st.tuples(st.floats(-1, 2), st.floats(-2, 1)), min_size=5))
    grid = np.mgrid[-1:2:301j, -2:1:301j].reshape(2, -1)
    found = model.trace(dict(zip("xy", np.c_[grid, np.array(drawn).T], strict=True)))
    allowed = found["g"] >= tenths / 10 + 1e-12
    assert (sign * found["f"][allowed] >= sign * best.bound - 1e-12).all()
    if best:
        assert model.trace({"x": 0, "y": 0} | best.at)["g"] >= tenths / 10


@pytest.fixture(scope="module")
def gums():
    random = np.random.default_rng(0)
    gum, c = np.repeat(["guar", "xanthan", "starch"], 12), np.tile(np.linspace(1, 3, 12), 3)
    power = np.repeat([2.0, 3.0, 1.0], 12)
    data = {"gum": gum, "c": c, "eta": power * c**2 + 0.2 * random.normal(size=36)}
    return fit(Model({"eta": "k*c**2"}, {"k": Param(1, per="gum")}), data)


def test_it_chooses_among_groups(gums):
    best = optimize(gums, "c", where="eta >= 12")
    assert best.at == {
        "gum": "xanthan",
        "c": pytest.approx((12 / gums.params["k"]["xanthan"]) ** 0.5),
    }
    assert best.verdict == "optimal" and not best.outside
    assert (
        optimize(gums, "c", where="eta >= 12", domain={"gum": ["guar", "starch"]}).at["gum"]
        == "guar"
    )
    assert optimize(gums, "c", where="eta >= 12", domain={"gum": "starch"}).verdict == "infeasible"


def test_an_optimum_outside_the_data_is_flagged(gums):
    far = optimize(gums, "c", where="eta >= 48", domain={"c": (1, 9)})
    assert far.outside and "measured only from 1 to 3" in str(far)
    a = np.linspace(0, 1, 30)
    b = (a + 0.1 * np.sin(40 * a)).clip(0, 1)
    plane = fit(Model({"y": "p*a + q*b"}, {"p": 1, "q": 1}), {"a": a, "b": b, "y": a - b})
    corner, close = optimize(plane, maximize="y"), optimize(plane, maximize="y", near=0.004)
    assert corner.outside and corner.value == pytest.approx(1)
    assert not close.outside and close.value == pytest.approx((a - b).max() + 0.008, abs=1e-4)


def test_a_specification_can_name_two_rates():
    fluid = Model({"eta": "c**2*rate**(-0.2*c)"}, domain={"c": (0.5, 4), "rate": (0.1, 100)})
    best = optimize(fluid, "c", where=["eta(rate=1) >= 2", "eta(rate=1) >= 10*eta(rate=100)"])
    assert best.at == {"c": pytest.approx(2.5)}


def test_it_saves_prints_and_plots(gums, tmp_path):
    best = optimize(gums, "c", where="eta >= 12")
    symphys.save(best, tmp_path / "best.json")
    loaded = symphys.load(tmp_path / "best.json")
    assert (str(loaded), loaded.at, loaded.bound) == (str(best), best.at, best.bound)
    assert "xanthan" in loaded._repr_html_()
    assert [axes.get_xlabel() for axes in loaded.plot().axes] == ["c"]


@pytest.mark.parametrize(
    "options, message",
    [
        ({}, "one of minimize and maximize"),
        ({"minimize": "area", "maximize": "area"}, "one of minimize and maximize"),
        ({"minimize": "aera"}, "area"),
        ({"minimize": "area", "level": 0.9}, "result of fit"),
        ({"minimize": "area", "tol": 0}, "tol"),
    ],
)
def test_bad_questions_are_refused(options, message):
    with pytest.raises(ModelError, match=message):
        optimize(CAN, **options)
