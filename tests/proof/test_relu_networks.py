"""Back-substitution through ReLU networks, against exact fractions and plain NumPy."""

from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest

from symphys import Model, Net, Rule
from symphys.proof import audit_or_abort
from symphys.proof.claims.claim import Claim
from symphys.proof.claims.scope import Scope
from symphys.proof.enclosures import network_sizes
from symphys.proof.enclosures.affine import centred
from symphys.proof.enclosures.intervals import Interval
from symphys.proof.search.counterexamples import Search
from symphys.proof.search.reviewing import Reviewer

MARGINS = {
    "u": lambda u, v, w: u,
    "2*u - v": lambda u, v, w: 2 * u - v,
    "max(u, v) - w": lambda u, v, w: np.maximum(u, v) - w,
    "u - max(v, w + 1)": lambda u, v, w: u - np.maximum(v, w + 1),
    "max(min(u, 2*v), -w)": lambda u, v, w: np.maximum(np.minimum(u, 2 * v), -w),
    "max(u, v) - u": lambda u, v, w: np.maximum(u, v) - u,
}
SQUARE = dict.fromkeys("ab", (-1, 1))


def random_layers(random, hidden, scale=1.0):
    shapes = list(pairwise([2, *hidden, 3]))
    weights = [random.normal(size=shape) * np.sqrt(2 / shape[0]) for shape in shapes]
    weights[0] *= scale
    return weights, [random.normal(size=width) * scale / 3 for _, width in shapes]


def model_of(layers, bent=True):
    """If it is ``bent``, the second input is not linear in the box and has an error of its own."""
    net = Net.from_weights(["a", "c" if bent else "b"], *layers, "relu")
    return Model({"c": "a*b + b", "u, v, w": net})


def outputs(layers, a, b, bent=True):
    values = np.stack([a, b + bent * a * b], axis=-1)
    for depth, (weights, bias) in enumerate(zip(*layers, strict=True)):
        values = (np.maximum(values, 0) if depth else values) @ weights + bias
    return np.moveaxis(values, -1, 0)


def enclosed(layers, margin, boxes, leaning, bent=True):
    scope = Scope.of(model_of(layers, bent), dict.fromkeys("ab", (-99, 99)))
    with scope.working():
        claim = Claim(scope, [Rule(f"{margin} > 0")], 0)
        return claim.enclose(boxes, leaning=leaning).named(claim.margins[0].name)


@pytest.mark.parametrize("seed", range(36))
def test_forms_and_ranges_hold_on_a_dense_grid(seed, monkeypatch):
    random, margin = np.random.default_rng(seed), list(MARGINS)[seed % 6]
    hidden = [(1,), (2, 2), (3, 2, 3, 2), (20, 17, 9, 5), (5,) * 7, (40, 33)][seed // 6]
    if seed % 5 == 0:
        monkeypatch.setattr(network_sizes, "_MOST_SWITCHES", 3)
    layers = random_layers(random, hidden)
    centres, radii = random.normal(size=(2, 40)), 10 ** random.uniform(-2, 0.5, (2, 40))
    found = enclosed(layers, margin, np.array([centres - radii, centres + radii]), seed % 4 > 0)
    grid = np.reshape(np.meshgrid(*[np.linspace(-1, 1, 21)] * 2), (2, -1, 1))
    exact = MARGINS[margin](*outputs(layers, *(centres[:, None] + radii[:, None] * grid)))
    line = found.form.centre + (found.form.slopes[:, None] * grid).sum(axis=0)
    assert (np.abs(exact - line) <= found.form.error + 1e-12).all()
    assert ((found.range.low - 1e-12 <= exact) & (exact <= found.range.high + 1e-12)).all()
    assert np.isfinite(found.form.error).all() and found.form.error.min() < 0.01


@pytest.mark.parametrize("scale", [1e-310, 1e-160, 1.0, 1e9, 1e300])
def test_rounding_is_covered_on_boxes_of_a_few_doubles_round_a_kink(scale):
    random, exactly = np.random.default_rng(1), np.vectorize(Fraction, otypes=[object])
    for margin, formula in list(MARGINS.items())[:3]:
        centre, (weights, biases) = random.normal(size=2), random_layers(random, (7,) * 4, scale)
        values = centre
        # Three neurons of each layer cancel to nearly zero, where only rounding is left.
        for matrix, bias in zip(weights, biases, strict=True):
            bias[:3] = -(values @ matrix)[:3]
            values = np.maximum(values @ matrix + bias, 0)
        radii = np.abs(centre)[:, None] * 10.0 ** np.arange(-16, -8)
        boxes = np.array([centre[:, None] - radii, centre[:, None] + radii])
        found = enclosed((weights, biases), margin, boxes, True, bent=False)
        middle, radius = map(exactly, centred(Interval(*boxes)))
        layers = [list(map(exactly, each)) for each in (weights, biases)]
        for corner in np.ndindex(2, 2):
            point = exactly(boxes[corner, (0, 1)])
            exact = formula(*outputs(layers, *point, bent=False))
            assert ((found.range.low <= exact) & (exact <= found.range.high)).all()
            moves = exactly(found.form.slopes) * (point - middle) / (radius + (radius == 0))
            assert (abs(exact - exactly(found.form.centre) - sum(moves)) <= found.form.error).all()


@pytest.mark.parametrize("margin", list(MARGINS)[:5])
def test_a_true_bound_is_proved_and_its_false_twin_never_is(margin, monkeypatch):
    layers = random_layers(np.random.default_rng(len(margin)), (16,) * 5)
    values = MARGINS[margin](*outputs(layers, *np.meshgrid(*[np.linspace(-1, 1, 201)] * 2)))
    model, least, spread = model_of(layers), values.min(), np.ptp(values)
    monkeypatch.setattr(Search, "_confirm", lambda *_: None)
    monkeypatch.setattr(Reviewer, "reviewed", lambda _, cutter, *__: cutter)
    true, false = (
        audit_or_abort(model, f"{margin} > {least + share * spread}", SQUARE, effort=0.4)[0]
        for share in (-0.02, 1e-9)
    )
    assert (true.verdict, false.verdict) == ("proved", "undecided")
    assert false.share > 0.9


def test_alternatives_that_hold_only_together_need_no_cut():
    """With h a ReLU, one of 1/8 + h and 1/8 - h is positive whatever the error in h."""
    weights = [[[1.0, 1.0], [1.0, -1.0]], [[1.0, -1.0, 0.0], [-1.0, 1.0, 0.0]]]
    model = model_of((weights, [np.zeros(2), np.zeros(3)]))
    for rule in ("max(u, v) > -0.125", "u > -0.125 or v > -0.125", "min(u, v) < 0.125"):
        found = audit_or_abort(model, rule, SQUARE, effort=1)[0]
        assert (found.verdict, found.boxes) == ("proved", 1)
