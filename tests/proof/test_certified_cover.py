import numpy as np
import pytest
from exact_values import random_net

from symphys import Model, Net, Root, cover

UNIT = {"x": (0, 1)}
SQUARE = {"x": (0, 1), "z": (0, 1)}


@pytest.mark.parametrize(
    ("node", "tol", "domain", "relative"),
    [
        ("exp(x)", 1e-11, UNIT, False),
        ("sin(3*x*z) + exp(x)/(1 + z)", 1e-5, SQUARE, False),
        ("abs(x - 0.3) + sqrt(x)", 1e-2, UNIT, False),
        ("exp(9*x) * z", 1e-3, {"x": (0, 1), "z": 2}, True),
        ("exp(x)", 1e-9, {"x": 1}, False),
        (Root("y - z*sin(y)/2 = x", (-1, 3)), 1e-3, SQUARE, False),
        (random_net(np.random.default_rng(0), ["x", "z"], (6, 5), gain=2), 3e-3, SQUARE, False),
    ],
)
def test_a_certified_cover_keeps_its_tolerance(node, tol, domain, relative):
    model = Model({"y": node})
    tiles = cover(model, tol, domain, certify=True, relative=relative)
    assert tiles.certified and not tiles.unresolved and not tiles.singular
    random = np.random.default_rng(0)
    points = {name: random.uniform(*ends, 20_000) for name, ends in model.box(domain).items()}
    exact = model.predict(points)
    assert (np.abs(tiles.predict(points) - exact) <= tol * (np.abs(exact) if relative else 1)).all()


@pytest.mark.parametrize("kind", ["equation", "network"])
def test_a_bump_that_sampling_misses_is_not_certified_away(kind):
    node = "x + z + (tanh((x - 0.31)*1e9) - tanh((x - 0.31)*1e9 - 4))/2"
    if kind == "network":
        weights = [[[0.1, 1e9, 1e9], [0.1, 0, 0]], [[10], [0.5], [-0.5]]]
        node = Net.from_weights(["x", "z"], weights, [[0, -0.31e9, -0.31e9 - 4], [0]])
    model, peak = Model({"y": node}), {"x": 0.31 + 2e-9, "z": 0.4}

    def error_in_regions(tiles):
        inside = [
            r for r in tiles.regions if all(r.box[k][0] <= peak[k] <= r.box[k][1] for k in peak)
        ]
        return max(
            (abs(r.polynomial.predict(peak) - model.predict(peak))[0] for r in inside), default=0
        )

    assert error_in_regions(cover(model, 0.01, SQUARE)) > 0.9
    assert error_in_regions(cover(model, 0.01, SQUARE, certify=True, max_cells=3, degree=2)) <= 0.01


def test_a_cell_with_a_hidden_hole_is_not_certified():
    model = Model({"y": "x"}, requires="abs(x - 0.3141) > 1e-12")
    tiles = cover(model, 0.01, UNIT, certify=True, max_cells=4, degree=1)
    assert tiles.regions and not any(
        r.box["x"][0] <= 0.3141 <= r.box["x"][1] for r in tiles.regions
    )
