import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import symphys
from symphys import Model, Net
from symphys.errors import LimitError, ModelError, RequirementError, StorageError
from symphys.expansion.covers.build import blank_tiling, build_cover
from symphys.expansion.covers.cover import Cover
from symphys.expansion.series.error_search import Gauge
from symphys.expansion.series.taylor import taylor

SQUARE = {"x": (-2, 2), "y": (-2, 2)}
FIVE = {f"x{k}": (0, 1) for k in range(1, 6)}
HILL = Model({"z": "x*exp(-(x**2 + y**2))"}, domain=SQUARE)
SHARED = "10*sin(pi*x1*x2) + 20*(x3 - 0.5)**2 + 10*x4"
PEAK = Model({"t": f"{SHARED} + 4/((x5 - 0.5)**2 + (x4 - 0.5)**2 + 0.05)"}, domain=FIVE)


def fresh(domain, count=50_000):
    random = np.random.default_rng(7)
    return {name: random.uniform(*ends, count) for name, ends in domain.items()}


def worst_error(cover, count=50_000):
    points = fresh(cover.domain, count)
    return np.abs(cover.predict(points) - cover.model.predict(points)).max()


def assert_tiles(cover):
    cells = [*cover.regions, *cover.singular, *cover.unresolved]
    low, high = np.array([list(cell.box.values()) for cell in cells]).transpose(2, 0, 1)
    whole = np.array(list(cover.domain.values()))
    assert (low >= whole[:, 0]).all() and (high <= whole[:, 1]).all()
    overlap = (np.minimum(high[:, None], high) > np.maximum(low[:, None], low)).all(axis=2)
    assert (overlap == np.eye(len(cells))).all()
    assert (high - low).prod(axis=1).sum() == pytest.approx(np.ptp(whole, axis=1).prod())


@settings(max_examples=12)
@given(
    st.sampled_from(["sin(3*x*y)", "abs(x - y)", "1/(x - 0.3) + y", "sqrt(x + y)"]),
    st.floats(-1, 0.5),
    st.floats(0.1, 2),
    st.sampled_from(["hunt", "paper"]),
    st.integers(1, 300),
)
def test_cells_tile_the_domain_within_the_budget(text, low, side, strategy, budget):
    domain = {"x": (low, low + side), "y": (0, 1)}
    cover = symphys.cover(Model({"z": text}), 1e-3, domain, strategy=strategy, max_cells=budget)
    assert_tiles(cover)
    assert len(cover) <= budget
    assert all(region.error <= 1e-3 for region in cover.regions)


@settings(max_examples=10)
@given(st.lists(st.integers(-5, 5), min_size=3, max_size=3), st.integers(2, 5), st.booleans())
def test_a_polynomial_of_the_allowed_degree_needs_one_cell(factors, degree, hunt):
    a, b, c = factors
    model = Model({"z": f"(x - y/3)**{degree} + {a}*x*y + {b}*y**{degree} + {c}*x"}, domain=SQUARE)
    cover = symphys.cover(model, 1e-8, degree=(1, 5), strategy="hunt" if hunt else "paper")
    assert len(cover) == 1 and worst_error(cover) < 1e-10
    assert cover.regions[0].degree == degree or not hunt


def assert_half_the_papers_cells(model, tol):
    cover = symphys.cover(model, tol)
    assert cover.covered.all()
    assert worst_error(cover) <= tol
    assert 2 * len(cover) <= len(symphys.cover(model, tol, strategy="paper"))


@pytest.mark.parametrize(
    ("model", "tol"),
    [
        (Model({"y": "sin(x)/x"}, domain={"x": (-7.5, 7.5)}), 1e-5),
        (Model({"y": "x**2 + 1/((x - 1)**2 + 0.05)"}, domain={"x": (-4, 4)}), 0.01),
        (
            Model(
                {"y": "x - 0.5*(tanh(200*(x - 0.11)) - tanh(200*(x - 0.14)))"}, domain={"x": (0, 1)}
            ),
            0.01,
        ),
        (HILL, 0.005),
        (Model({"t": f"{SHARED} + 5*x5"}, domain=FIVE), 0.01),
        (PEAK, 0.1),
    ],
)
def test_the_papers_functions(model, tol):
    assert_half_the_papers_cells(model, tol)


@pytest.mark.parametrize(
    ("name", "tol"),
    [("power-deep", 1.0), pytest.param("power-wide", 4.0, marks=pytest.mark.external)],
)
def test_the_four_input_networks(reference, name, tol):
    case = json.loads((reference / "proofs" / f"{name}.json").read_text())
    net = Net.from_weights(case["inputs"], case["weights"], case["biases"])
    assert_half_the_papers_cells(Model({case["output"]: net}, domain=case["domain"]), tol)


def test_many_inputs_and_high_degrees():
    names = [f"x{k}" for k in range(7)]
    many = Model({"y": f"tanh(({' + '.join(names)})/3)"}, domain=dict.fromkeys(names, (0, 1)))
    assert worst_error(symphys.cover(many, 0.003)) <= 0.003
    wave = Model({"y": "1e6 + sin(x - 1e3)"}, domain={"x": (990, 1010)})
    for degree in (25, 40):
        cover = symphys.cover(wave, 1e-7, degree=degree)
        assert len(cover) <= 2 and worst_error(cover) <= 1e-7


def test_a_bump_on_a_ten_thousandth_of_the_domain_is_found():
    model = Model({"z": "x*y + exp(-2e4*((x - 0.83)**2 + (y + 1.21)**2))"}, domain=SQUARE)
    near = fresh({"x": (0.78, 0.88), "y": (-1.26, -1.16)})
    assert np.abs(symphys.cover(model, 0.01).predict(near) - model.predict(near)).max() <= 0.01
    assert len(symphys.cover(model, 0.01, strategy="paper")) == 1


def test_the_five_variable_peak_is_found_in_x4_and_x5():
    sharpest = symphys.cover(PEAK, 0.05).sharpest
    zone = symphys.cover(PEAK, 0.01, degree=(2, 3), min_width=0.04).zones[0]
    for found in (sharpest, zone):
        assert found.axes == ("x4", "x5")
        assert all(0.2 < found.box[k][0] < 0.5 < found.box[k][1] < 0.8 for k in found.axes)


def test_a_pole_is_singular_along_its_axis_and_the_model_answers_there():
    model = Model({"z": "1/(x - 0.3) + sin(y)"}, domain=SQUARE)
    cover = symphys.cover(model, 0.01)
    (zone,) = cover.zones
    assert zone.axes == ("x",) and 0.28 < zone.box["x"][0] < 0.3 < zone.box["x"][1] < 0.32
    assert not cover.unresolved
    near = fresh({"x": (0.29, 0.31), "y": (-2, 2)})
    assert np.abs(cover.predict(near) - model.predict(near)).max() <= 0.01
    with pytest.raises(RequirementError, match="row 1"):
        cover.predict({"x": [1, 0.3], "y": 0})
    with pytest.raises(RequirementError, match="Row 0 .*outside the cover's domain"):
        cover.predict({"x": 2.001, "y": 0})


def test_a_lone_hole_is_bridged_but_a_jump_is_not():
    line = {"x": (-1, 1)}
    assert symphys.cover(Model({"y": "sin(x)/x"}), 1e-3, line).predict({"x": 0}) == pytest.approx(
        1, abs=1e-3
    )
    with pytest.raises(RequirementError):
        symphys.cover(Model({"y": "abs(x)/x"}), 1e-3, line).predict({"x": 0})


def test_the_ridges_of_a_relu_network_are_found():
    random = np.random.default_rng(3)
    shapes = [(3, 16), (16, 16), (16, 1)]
    weights = [random.normal(size=shape) / np.sqrt(shape[0]) for shape in shapes]
    biases = [random.normal(size=shape[1]) / 2 for shape in shapes]
    net = Net.from_weights(list("abc"), weights, biases, "relu")
    cover = symphys.cover(Model({"y": net}), 0.03, dict.fromkeys("abc", (-2, 2)))
    assert worst_error(cover, 200_000) <= 0.03


def test_no_number_is_given_outside_requires():
    model = Model({"z": "x + y"}, requires="x**2 + y**2 < 6", domain=SQUARE)
    cover = symphys.cover(model, 0.01, min_width=0.005)
    assert {zone.kind for zone in cover.zones} == {"singular", "undefined"}
    assert cover.volumes[cover.covered].sum() > 0.9
    corners = np.maximum(-cover.low, cover.high)[cover.covered]
    assert ((corners**2).sum(axis=1) < 6).all()
    with pytest.raises(RequirementError, match="does not hold"):
        cover.predict({"x": 1.9, "y": 1.9})


def test_requires_is_checked_even_in_a_hole_too_small_to_find():
    model = Model({"z": "x + y"}, requires="(x - 0.7)**2 + y**2 > 1e-12", domain=SQUARE)
    with pytest.raises(RequirementError, match="does not hold"):
        symphys.cover(model, 0.01).predict({"x": 0.7, "y": 0})


def test_budgets_leave_unresolved_cells_where_the_model_answers():
    for cover in (symphys.cover(HILL, 1e-6, max_cells=20), symphys.cover(HILL, 1e-6, timeout=0)):
        assert cover.unresolved and "unresolved" in str(cover)
        assert worst_error(cover) <= 1e-6


def test_a_kink_at_the_centre_is_cut():
    cover = symphys.cover(Model({"y": "abs(x)"}), 1e-9, {"x": (-1, 1)}, degree=(0, 3))
    assert [region.degree for region in cover.regions] == [1, 1]


def test_relative_tolerance_and_a_fixed_input():
    model = Model({"z": "exp(x*y)"})
    cover = symphys.cover(model, 1e-4, {"x": (-10, 10), "y": 2}, relative=True)
    x = np.linspace(-10, 10, 20_001)
    np.testing.assert_allclose(cover.predict({"x": x}), np.exp(2 * x), rtol=1e-4)
    with pytest.raises(RequirementError, match="y=3"):
        cover.predict({"x": 0, "y": 3})
    assert symphys.cover(model, 0.1, {"x": 0, "y": 2}).predict({"x": 0}) == 1


def test_a_relative_tolerance_holds_even_beside_a_zero():
    cover = symphys.cover(
        Model({"z": "sin(x) * (2 + y)"}), 0.01, {"x": (1, 4), "y": (0, 1)}, relative=True
    )
    x = np.pi + np.geomspace(1e-12, 0.1, 200) * np.resize([1, -1], 200)
    np.testing.assert_allclose(cover.predict({"x": x, "y": 0}), 2 * np.sin(x), rtol=0.01)
    assert [zone.axes for zone in cover.zones] == [("x",)]


def test_an_input_that_spans_decades_is_not_singular():
    assert symphys.cover(Model({"y": "log(x)"}), 1e-3, {"x": (1e-4, 1e4)}).covered.all()


def test_without_economisation_each_polynomial_is_taylors():
    cover = symphys.cover(HILL, 0.005, economise=False)
    assert worst_error(cover) <= 0.005
    for region in cover.regions:
        exact = taylor(HILL, region.polynomial.at, region.degree)
        np.testing.assert_allclose(region.polynomial.coefficients, exact.coefficients, atol=1e-14)


@pytest.mark.parametrize("strategy", ["hunt", "paper"])
def test_only_what_the_certifier_accepts_is_covered(strategy):
    accepted = []

    def certifier(patches, deadline):
        agreed = patches.high[:, 0] <= 1
        accepted.extend(patches.coefficients[agreed].tolist())
        return agreed

    tiling = blank_tiling(
        HILL, Gauge(HILL, 0.01, False), HILL.box(), (2, 4), None, 200, None, certifier
    )
    cover = build_cover(tiling, strategy, economise=True)
    assert cover.certified and cover.regions and cover.unresolved and not cover.singular
    assert all(r.polynomial.coefficients.tolist() in accepted for r in cover.regions)
    assert_tiles(cover)


@pytest.fixture(scope="module")
def holed():
    return symphys.cover(Model({"z": "log(x + 1) * y"}, domain=SQUARE), 0.01, min_width=0.01)


def test_a_saved_cover_is_the_same_cover(holed):
    points = fresh({"x": (-0.999, 2), "y": (-2, 2)}, 1000)
    loaded = Cover.from_dict(json.loads(json.dumps(holed.to_dict(), allow_nan=False)))
    for copy in (loaded, pickle.loads(pickle.dumps(holed))):
        assert (copy.predict(points) == holed.predict(points)).all()
        assert copy.singular == holed.singular and str(copy) == str(holed)


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("splits", lambda splits: [[0, 0, 99.0], *splits[1:]]),
        ("splits", lambda splits: [[0, 7, 0.0], *splits[1:]]),
        ("splits", lambda splits: [splits[0], *splits[:-1]]),
        ("splits", lambda splits: [[10**6, 0, 0.0], *splits[1:]]),
        ("status", lambda status: [9] * len(status)),
        ("degrees", lambda degrees: [0] * len(degrees)),
        ("coefficients", lambda rows: rows[1:]),
        ("coefficients", lambda rows: [[1.1 * value for value in row] for row in rows]),
        ("status", lambda status: [0] * len(status)),
        ("tol", lambda tol: tol / 2),
    ],
)
def test_a_damaged_cover_is_refused(holed, key, change):
    saved = holed.to_dict()
    with pytest.raises(StorageError):
        Cover.from_dict(saved | {key: change(saved[key])})


def test_bad_arguments():
    for bad in (
        {"degree": (4, 2)},
        {"degree": (1, 2, 3)},
        {"max_cells": 0},
        {"min_width": {"w": 1}},
    ):
        with pytest.raises(ModelError):
            symphys.cover(HILL, 0.1, **bad)
    with pytest.raises(ModelError, match="No range is known"):
        symphys.cover(Model({"y": "x"}), 0.1)
    with pytest.raises(LimitError):
        symphys.cover(PEAK, 0.1, degree=50)
    with pytest.raises(LimitError, match="max_cells=532610 or less"):
        symphys.cover(PEAK, 0.1, max_cells=10**6)
