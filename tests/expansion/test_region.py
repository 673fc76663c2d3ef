import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symphys import Model
from symphys.errors import DataError, ModelError, RequirementError
from symphys.expansion.covers.even_cuts import part_counts
from symphys.expansion.regions.bisection import bisect
from symphys.expansion.regions.region import region

HILL = Model({"z": "x*exp(-(x**2 + y**2))"}, domain={"x": (-2, 2), "y": (-2, 2)})
BUMP = "x - 0.5*(tanh(200*(x - 0.11)) - tanh(200*(x - 0.14)))"


def scripted(outcomes):
    answers = iter(outcomes)
    return bisect(lambda _: np.array([0.5 if next(answers) == "P" else 2.0]), 1, len(outcomes) - 1)


@pytest.mark.parametrize(
    ("start", "sequence", "expected"),
    [
        ((0.375, 0.8), "PFFFP", (0.19921875, 0.425)),
        ((0.12, 0.15, 0.15, 0.3, 0.5), "FPPFF", (0.045, 0.05625, 0.05625, 0.1125, 0.1875)),
        (
            (0.06, 0.08, 0.06, 0.03, 0.05),
            "FFFPFP",
            (0.0046875, 0.00625, 0.0046875, 0.00234375, 0.00390625),
        ),
        ((0.08, 0.15, 0.1, 0.08, 0.1), "FFPFF", (0.01, 0.01875, 0.0125, 0.01, 0.0125)),
    ],
)
def test_the_papers_bisections(start, sequence, expected):
    assert scripted("F" + sequence)[-1].passing * start == pytest.approx(expected, rel=1e-15)


def test_the_papers_cell_counts():
    gamma = np.array([0.045749, 0.050087, 0.052478, 0.10162, 0.156871])
    assert part_counts(np.full(5, 0.2), gamma).tolist() == [3, 2, 2, 1, 1]


@given(st.text("PF", min_size=1, max_size=20))
def test_bisection_invariants(outcomes):
    trials = scripted(outcomes)
    for before, after in pairwise(trials):
        assert after.passing >= before.passing
        assert after.failing <= before.failing
        assert after.failing - after.passing == (before.failing - before.passing) / 2
    passed = [trial.scale[0] for trial in trials if trial.error <= 1]
    assert trials[-1].passing == max(passed, default=0)
    assert len(trials) == (1 if outcomes[0] == "P" else len(outcomes))


@settings(max_examples=15)
@given(st.floats(-2, 2), st.floats(-2, 2), st.integers(0, 5), st.sampled_from([1e-2, 1e-4]))
def test_the_box_returned_passed_and_holds_at_fresh_points(x, y, degree, tol):
    found = region(HILL, {"x": x, "y": y}, degree, tol)
    fresh = {k: np.random.default_rng(ord(k)).uniform(*v, 5000) for k, v in found.box.items()}
    assert np.abs(found.predict(fresh) - HILL.predict(fresh)).max() <= tol
    assert all(-2 <= low <= high <= 2 for low, high in found.box.values())
    assert found.singular or any(passed and e == found.error for _, e, passed in found.trials)


@pytest.mark.parametrize("strategy", ["hunt", "paper"])
def test_axis_limits_have_their_closed_form(strategy):
    model = Model({"z": "x**3 + 8*y**3"}, domain={"x": (-1, 1), "y": (-1, 1)})
    found = region(model, {"x": 0, "y": 0}, 2, 0.001, strategy=strategy)
    assert found.limits == pytest.approx({"x": 0.1, "y": 0.05}, rel=0.01)
    # Both terms add at a corner, so the scale is the last 32nd under the cube root of a half.
    assert found.half_widths["x"] / found.limits["x"] == pytest.approx(25 / 32)


def test_relative_tolerance_does_not_depend_on_the_size_of_the_output():
    model = Model({"y": "exp(x)"})
    widths = [region(model, {"x": x}, 1, 0.01, relative=True).half_widths["x"] for x in (0, 20)]
    assert widths[0] == pytest.approx(widths[1], rel=1e-3)
    assert 1 - (1 - widths[0]) * math.exp(widths[0]) == pytest.approx(0.01, rel=0.03)


def test_a_narrow_bump_stops_the_region_though_a_grid_misses_it():
    model = Model({"y": BUMP}, domain={"x": (0, 1)})
    grid, dense = np.linspace(0, 1, 5), np.linspace(0, 1, 100_001)
    assert np.abs(model.predict({"x": grid}) - grid).max() == pytest.approx(0, abs=1e-12)
    assert np.abs(model.predict({"x": dense}) - dense).max() == pytest.approx(0.995, abs=5e-4)
    assert 0.14 < region(model, {"x": 0.5}, 1, 0.01).box["x"][0] < 0.16


def test_a_bump_off_the_axes_is_found_by_the_hunt_alone():
    spike = "x + y + exp(-3000*((x - 0.72)**2 + (y - 0.72)**2))"
    model, at = Model({"z": spike}, domain={"x": (0, 1), "y": (0, 1)}), {"x": 0.5, "y": 0.5}
    assert region(model, at, 1, 0.01, strategy="paper").box["x"] == (0, 1)
    assert region(model, at, 1, 0.01).box["x"][1] < 0.72


def test_the_region_stays_inside_requires_and_keeps_fixed_inputs():
    model = Model({"z": "x + y"}, requires="x < 1")
    found = region(model, {"x": 0.75, "y": 2}, 1, 0.1, domain={"y": 2})
    assert 0.99 < found.box["x"][1] < 1
    assert found.box["y"] == (2, 2) and not found.singular
    with pytest.raises(RequirementError, match="outside the region"):
        found.predict({"x": 1.5})


def test_a_point_by_a_pole_is_singular_along_that_axis():
    model = Model({"z": "1/x + y**2"}, domain={"x": (-1, 1), "y": (-1, 1)})
    found = region(model, {"x": 1e-3, "y": 0}, 3, 0.01)
    assert found.axes == ("x",) and "singular" in str(found)
    assert not region(model, {"x": 0.5, "y": 0}, 3, 0.01).singular


def test_bad_arguments():
    at = {"x": 0, "y": 0}
    for bad in ({"tol": 0}, {"tol": math.nan}, {"strategy": "papr"}, {"min_width": 2}):
        with pytest.raises(ModelError):
            region(HILL, at, 2, **{"tol": 0.1} | bad)
    with pytest.raises(RequirementError, match="outside the domain"):
        region(HILL, {"x": 3, "y": 0}, 2, 0.1)
    with pytest.raises(DataError, match="one point"):
        region(HILL, {"x": [0, 1], "y": 0}, 2, 0.1)
