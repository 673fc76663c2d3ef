"""Ranges, affine forms and Taylor models of random graphs, against mpmath."""

import math
from collections import Counter
from itertools import product

import numpy as np
import pytest
from exact_values import FUNCTIONS, Undefined, derivative, mp, output, random_net
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from symphys import Model, Root, Rule, SymphysError
from symphys.expansion.series.monomials import monomials
from symphys.proof import audit_or_abort
from symphys.proof.claims.claim import Claim
from symphys.proof.claims.scope import Scope
from symphys.proof.clocks import WorkClock
from symphys.proof.covers import linear
from symphys.proof.enclosures.affine import centred, side
from symphys.proof.enclosures.expanding import Expander
from symphys.proof.enclosures.intervals import Interval
from symphys.proof.zonotopes import relaxations
from symphys.symbolic.atoms import symbol
from symphys.symbolic.operators import ACTIVATIONS, OPERATORS

UNARY = [name for name, row in OPERATORS.items() if row.public and row.arity == 1] + ["sqrt"]
FORMS = [
    *["({0}) + ({1})", "({0}) - ({1})", "({0}) * ({1})"] * 3,
    *["({0}) / ({1})", "({0}) / (1 + ({1})**2)", "({0})**2", "({0})**3", "({0})**1.5", "({0})**k"],
    *["(2 + sin({0}))**({1})", "max({0}, {1})", "min({0}, {1})"],
    *[f"{name}({{0}})" for name in UNARY],
]
RESIDUALS = ["{r} + 0.9*sin({r}) - atan({0})", "tanh({0}) - {r}**3 - {r}*exp(sin({1}))"]
DERIVATIVES = [(), ("a",), ("b",), ("a", "a"), ("a", "b")]
seeds = st.integers(0, 2**32)


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def random_model(random):
    def formula(depth):
        if depth == 0:
            return random.choice([*names, *names, names[-1], names[-1], "0.3", "2", "k"])
        return random.choice(FORMS).format(formula(depth - 1), formula(random.integers(depth)))

    names, nodes = ["a", "b"], {"start": "k*a - b"}
    for name in ("u", "v", "y")[random.integers(3) :]:
        kind = random.random()
        if kind < 0.25:
            hidden = random.integers(1, 5, random.integers(1, 3))
            nodes[name] = random_net(random, names[-3:], hidden, random.choice(ACTIVATIONS))
        elif kind < 0.37:
            residual = random.choice(RESIDUALS).format(formula(1), formula(0), r=name)
            nodes[name] = Root(residual, (-4, 4))
        else:
            nodes[name] = formula(random.integers(1, 4))
        names.append(name)
    try:
        return Model(nodes, {"k": random.choice([0.7, 2.0, -1.3])})
    except SymphysError:
        assume(False)


def random_boxes(random, count=5):
    """Return a domain that may be tiny, huge, saturated or at a kink, and boxes inside it."""
    scale = random.choice([1, 1, 1, 1e-6, 40, 1e5], (2, 1))
    ends = np.sort(random.choice([0, 1, *random.normal(size=6), *random.random(4)], (2, 2)) * scale)
    ends[:, 1] += (ends[:, 0] == ends[:, 1]) * scale[:, 0]
    low, high = ends.T[:, :, None]
    widths = (high - low) * np.array([1, 0.3, 0.02, 1e-5, 1e-13][:count])
    starts = low + (high - low - widths) * random.choice([0, *random.random(3)], widths.shape)
    boxes = np.clip([starts, starts + widths], low, high)
    return dict(zip("ab", map(tuple, ends), strict=True)), boxes


def points_in(random, box):
    shares = [random.integers(2, size=2), random.random(2)]
    return [np.clip(box[0] + share * (box[1] - box[0]), *box) for share in shares]


def place(scope, box, point):
    """Return the coordinates, from -1 to 1, in which forms are written."""
    coordinates = []
    for position, value in enumerate(map(mp.mpf, point)):
        ends = Interval(*box[:, position])
        if position in scope.offsets:
            ends = Interval(*OPERATORS["log"].enclose(ends.low, ends.high))
            value = mp.log(value)
        centre, radius = centred(ends)
        coordinates.append((value - centre) / radius if radius else 0)
    return coordinates


def slope_text(wrt):
    return f"d(y, {', '.join(wrt)})" if wrt else "y"


def test_enclosures_of_random_graphs_hold_the_exact_value():
    narrow = []

    @settings(max_examples=120)
    @given(seeds, st.sampled_from(DERIVATIVES))
    def check(seed, wrt):
        narrow.extend(width < 1e-6 for width in checked_widths(seed, wrt))

    check()
    # Enclosures that are undefined or vast would hold every value too.
    assert sum(narrow) > 120


def checked_widths(seed, wrt):
    random = np.random.default_rng(seed)
    model, (domain, boxes) = random_model(random), random_boxes(random)
    scope = Scope.of(model, domain)
    assume(not any(scope.offsets.values()))
    claim = Claim(scope, [Rule(f"{slope_text(wrt)} > 0")], 0.3, clock=WorkClock())
    values, count = claim.enclose(boxes, leaning=seed % 2), boxes.shape[2]
    found = values.named(claim.margins[0].name)
    for index in np.flatnonzero(claim.is_valid(values, count)):
        ends, box = found.range[index], boxes[:, :, index]
        for point in points_in(random, box):
            named = dict(zip("ab", point, strict=True))
            try:
                exact = output(model, named)
            except OverflowError:
                continue
            try:
                exact, doubt = (
                    derivative(model, named, wrt) if wrt else (exact, 1e-140 * (1 + abs(exact)))
                )
            except (Undefined, OverflowError):
                continue
            assert float(ends.low) - doubt <= exact <= float(ends.high) + doubt
            yield float(ends.high - ends.low) / (1 + abs(exact))
            if (form := found.form) and np.isfinite(form.size[index]):
                line = mp.fdot(form.slopes[:, index], place(scope, box, point)) + form.centre[index]
                assert abs(exact - line) <= form.error[index] + doubt


def random_sum(random, terms):
    """Small whole coefficients make terms cancel and margins touch zero."""
    factors = ["a", "b", "a", "b", "1", "(a - b)", "(1 - a)", "exp(a)", "abs(b)", "tanh(a)", "b**2"]
    products = ("*".join(random.choice(factors, random.integers(1, 3))) for _ in range(terms))
    return " + ".join(f"{random.choice([1, 1, 2, -1])}*{product}" for product in products)


def test_verdicts_under_conditions_agree_with_an_exact_grid():
    verdicts = Counter()

    @settings(max_examples=40, derandomize=True)
    @given(seeds, st.sampled_from(DERIVATIVES))
    def check(seed, wrt):
        verdicts[checked_verdict(seed, wrt)] += 1

    check()
    assert min(verdicts["proved"], verdicts["refuted"]) >= 5 >= verdicts["undecided"]


def checked_verdict(seed, wrt):
    random = np.random.default_rng(seed)
    divisor = random.choice(["1", "1", "(3 + a)", f"({random_sum(random, 2)})"])
    marks = random.choice([">", ">="], 2)
    try:
        model = Model(
            {
                "c": random_sum(random, 2),
                "y": f"({random_sum(random, 3)})/{divisor}",
                "z": "y + a*b",
            }
        )
        domain = {name: (random.choice([-1, 0, 0.5]), random.choice([1, 2])) for name in "ab"}
        rule = f"{slope_text(wrt)} {marks[0]} 0"
        found = audit_or_abort(model, rule, domain, f"c {marks[1]} 0", effort=0.2)[0]
    except SymphysError:
        assume(False)
    # Right beside a pole, the reference's differences are not accurate.
    assume(abs(found.margin or 0) < 1e12)
    grid = product(*(np.linspace(*ends, 7 if ends[0] else 5) for ends in domain.values()))
    points = [dict(zip("ab", point, strict=True)) for point in grid] * (found.verdict == "proved")
    for point in filter(None, [*points, found.witness]):
        condition = output(model, point, "c")
        if condition < 0 or (condition == 0 and marks[1] == ">"):
            assert not found.witness
            continue
        exact = output(model, point, "y")
        exact, doubt = derivative(model, point, wrt, "y") if wrt else (exact, 0)
        if found.witness:
            assert exact <= doubt
        else:
            assert exact > -doubt or (exact == 0 and marks[0] == ">=")
    return found.verdict


@settings(max_examples=40)
@given(seeds, st.integers(2, 6))
def test_taylor_models_of_random_graphs_hold_the_exact_value(seed, degree):
    random = np.random.default_rng(seed)
    model, (domain, boxes) = random_model(random), random_boxes(random)
    scope, table = Scope(model, model.box(domain), logarithms=False), monomials((True,) * 2, degree)
    claim, count = Claim(scope, [Rule("y > 0")], -math.inf), boxes.shape[2]
    values = claim.enclose(boxes, forms=False)
    sides = {
        symbol(n): linear(table, side(Interval(*boxes[:, k]), k, 2)) for k, n in enumerate("ab")
    }
    expander = Expander(table, sides, values.ranges_at(slice(None)), count)
    expander.run(claim.steps)
    found = expander(symbol("y"))
    ends = found.tight_range()
    for index in np.flatnonzero(claim.is_valid(values, count) & ends.defined):
        for point in points_in(random, boxes[:, :, index]):
            try:
                exact = output(model, dict(zip("ab", point, strict=True)))
            except OverflowError:
                continue
            s, t = place(scope, boxes[:, :, index], point)
            powers = [s**i * t**j for i, j in table.exponents.tolist()]
            assert abs(exact - mp.fdot(found.coefficients[:, index], powers)) <= found.error[index]
            assert ends.low[index] <= exact <= ends.high[index]


@pytest.mark.parametrize("activation", ACTIVATIONS)
@settings(max_examples=25)
@given(
    seeds,
    st.sampled_from(DERIVATIVES),
    st.sampled_from([(1,), (1, 1), (2, 3), (9, 6, 5), (400, 3), (260, 2, 400)]),
)
def test_the_kernels_forms_hold_on_a_dense_grid(activation, seed, wrt, hidden):
    """Narrow networks leave their bounds almost no room, so a term that is missing shows."""
    random = np.random.default_rng(seed)
    model = Model({"y": random_net(random, ["a", "b"], hidden, activation, random.choice([1, 3]))})
    count = 2 if hidden[0] > 100 else 16
    centres, radii = random.normal(size=(2, count)), 10 ** random.uniform(-2.5, 0.7, (2, count))
    boxes = np.array([centres - radii, centres + radii])
    claim = Claim(
        Scope.of(model, {"a": (-99, 99), "b": (-99, 99)}), [Rule(f"{slope_text(wrt)} > 0")], 0
    )
    found = claim.enclose(boxes, leaning=seed % 2, singles=seed % 3 == 0)
    found = found.named(claim.margins[0].name)
    grid = np.reshape(np.meshgrid(*[np.linspace(-1, 1, 21)] * 2), (2, -1, 1))
    points = centres[:, None] + radii[:, None] * grid
    exact = model.evaluate(slope_text(wrt), dict(zip("ab", points.reshape(2, -1), strict=True)))
    exact, form = exact.reshape(-1, count), found.form
    line = form.centre + (form.slopes[:, None] * grid).sum(axis=0)
    assert np.isfinite(form.error).all() or (activation == "relu" and len(wrt) == 2)
    assert not (np.abs(exact - line) > form.error + 1e-12).any()
    assert ((found.range.low - 1e-12 <= exact) & (exact <= found.range.high + 1e-12)).all()


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_singles_cover_their_rounding_where_it_is_all_of_the_error(activation):
    """Doubles are as good as exact here. Some neurons saturate, underflow or overflow."""
    random, close = np.random.default_rng(0), 0
    for wrt, gain in product(DERIVATIVES, (1e-12, 1, 8, 1e14)):
        net = random_net(random, ["a", "b"], random.integers(1, 7, 3), activation, gain)
        model, centres = Model({"y": net}), random.normal(size=(2, 96))
        centres *= random.choice([1e-42, 1, 1, 1, 30, 1e4, 1e39], 96)
        radii = np.abs(centres) * 10 ** random.uniform(-12, -4, 96)
        scope = Scope.of(model, dict.fromkeys("ab", (-1e99, 1e99)))
        claim = Claim(scope, [Rule(f"{slope_text(wrt)} > 0")], 0)
        boxes, name = np.array([centres - radii, centres + radii]), claim.margins[0].name
        found = claim.enclose(boxes, leaning=True, singles=True).named(name).range
        for corner in boxes:
            exact = claim.enclose(np.array([corner, corner]), forms=False).named(name).range
            assert not ((exact.high < found.low) | (found.high < exact.low)).any()
        widths = (found.high - found.low) / exact.magnitude
        close += np.sum((widths > 1e-6) & (widths < 0.01))
    assert close > 40


@pytest.mark.parametrize("number", [np.float64, np.float32])
def test_the_kernels_own_exponential_and_logarithm_are_accurate(number):
    from numba import njit

    from symphys.kernels.lanes import WIDTH, load, store

    @njit
    def run(points, results):
        for row in range(len(points)):
            tail = relaxations.decay(load(points, (row,)))
            store(results, (0, row), tail)
            store(results, (1, row), relaxations.log_one_plus(tail))

    is_single, unit = number is np.float32, float(np.finfo(number).eps)
    powers = np.random.default_rng(0).uniform(-4, np.log10(60 if is_single else 400), (40, WIDTH))
    points, results = (10**powers).astype(number), np.empty((2, *powers.shape), number)
    run(points, results)
    for point, tail, logarithm in zip(
        points.ravel().tolist(), *results.reshape(2, -1).tolist(), strict=True
    ):
        # In singles the argument is in effect rounded once more.
        allowed = unit * (4 + is_single * point)
        assert abs(tail / mp.exp(-mp.mpf(point)) - 1) < allowed
        assert abs(logarithm / FUNCTIONS["softplus"](-mp.mpf(point)) - 1) < 2 * allowed
