"""Normal forms, anchors and the enclosures of roots on random models, against mpmath."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
from exact_values import Undefined, evaluate, mp, output, random_net
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from symphys import Model, Root, Rule, SymphysError
from symphys.proof import audit_or_abort
from symphys.proof.algebra.polynomials import TooLarge
from symphys.proof.algebra.restating import Restater
from symphys.proof.claims.claim import Claim
from symphys.proof.claims.scope import Scope
from symphys.proof.clocks import WorkClock
from symphys.proof.search.counterexamples import Search
from symphys.symbolic.atoms import symbol
from symphys.symbolic.operators import OPERATORS

UNARY = [name for name, row in OPERATORS.items() if row.public and row.arity == 1]
UNARY += ["sqrt", "log", "exp", "abs", "sin"] * 3
FORMS = [
    *["({0}) + ({1})", "({0}) - ({1})", "({0}) * ({1})", "({0}) / ({1})"] * 7,
    *["({0})**2", "({0})**1.5", "({0})**(-1/3)", "({0})**0.3", "({0})**({1})", "-({0})"] * 2,
    *["max({0}, {1})", "min({0}, {1})", *(f"{name}({{0}})" for name in UNARY)],
]
LEAVES = ["a", "b", "a", "b", "-a", "a/2", "3*b", "a*b", "a - b", "1", "4", "0.3", "pi/4", "-1"]
SMOOTH = ["exp({})", "sin({})", "tanh({})", "({})**3", "log(3 + {})", "sqrt(4 + {})", "cosh({})"]
seeds = st.integers(0, 2**32)


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def formula(random, depth):
    if depth == 0:
        return random.choice(LEAVES)
    return random.choice(FORMS).format(formula(random, depth - 1), formula(random, depth - 1))


def tally(check, examples):
    """Run a check on random seeds, and count what it returns."""
    counts = Counter()

    @settings(max_examples=examples, derandomize=True)
    @given(seeds)
    def run(seed):
        counts.update(check(np.random.default_rng(seed)))

    run()
    return counts


def test_a_normal_form_has_the_value_and_the_sign_of_its_expression():
    assert tally(normal_form_agrees, 100)["compared"] > 250


def normal_form_agrees(random):
    domain = {name: (random.choice([-2, 0, 0.5]), random.choice([1, 3])) for name in "ab"}
    where = random.choice(["a > b", "a*b <= 1", "a > -9", "a > -9"])
    try:
        model = Model({"c": "a + b", "u": formula(random, 2), "y": f"u - ({formula(random, 2)})"})
        claim = Claim(Scope.of(model, domain, where), [Rule("y > 0")], 1, WorkClock())
        with claim.reasoner.plainly():
            restater = Restater(claim.reasoner, claim.steps, "y")
            normal, implying = restater.formula(restater.product()), restater.restated(False)
    except (SymphysError, TooLarge):
        assume(False)
    known = claim.reasoner.knowledge.ranges.get(symbol("y"))
    for _ in range(10):
        point = {name: random.uniform(*ends) for name, ends in domain.items()}
        values = {name: mp.mpf(value) for name, value in point.items()}
        try:
            if evaluate(Rule(where).parts[0].margin, values) <= 0:
                continue
            exact, values["u"] = output(model, point), output(model, point, "u")
        except (Undefined, OverflowError, ValueError):
            continue
        try:
            assert abs(evaluate(normal, values) - exact) <= 1e-40 * (1 + abs(exact))
            assert implying is None or evaluate(implying, values) < 0 or exact > -1e-40
        except OverflowError:
            continue
        assert known is None or float(known.low) - 1e-40 <= exact <= float(known.high) + 1e-40
        yield "compared"


def test_with_no_search_a_rule_that_touches_zero_is_proved_only_if_it_is_true(monkeypatch):
    monkeypatch.setattr(Search, "_confirm", lambda *_: None)
    monkeypatch.setattr(Search, "try_exactly", lambda *_: None)
    counts = tally(touching_rule_agrees, 16)
    assert counts["proved"] >= 2 and counts["false"] >= 5


def touching_rule_agrees(random):
    """The margin is what Taylor's formula leaves over, so it vanishes where a is in its place."""
    inner = random.choice(["a", "a + b", "a*b", "-a", "a/2 - b"])
    curve = random.choice(SMOOTH).format(inner)
    shape = random_net(random, ["a", "b"], (2,)) if random.random() < 0.2 else curve
    place = random.choice(["0", "1", "0.3", "b", "-b"])
    terms = [f"f - f(a={place})", f"(a - {place})*s(a={place})"][: random.choice([1, 2, 2, 2])]
    extra = random.choice(["0", "2*(a - {0})**2", "9*(a - {0})**2", "1e-9*(a - {0})", "(b - 1)**2"])
    margin = f"{' - '.join(terms)} + {extra.format(place)}"
    model = Model({"c": "a + b", "f": shape, "s": "d(f, a)", "y": margin})
    domain = {"a": (random.choice([-1, 0]), 1), "b": (random.choice([-1, 0.25]), 1)}
    mark, where = random.choice([">=", ">=", ">"]), random.choice(["a > -9", f"a > {place}"])
    try:
        found = audit_or_abort(model, f"y {mark} 0", domain, where, effort=0.3, n_jobs=1)
    except SymphysError:
        assume(False)
    is_false = False
    for b, share in product(np.linspace(*domain["b"], 4), [0, 1e-11, 1e-4, 0.1, 0.5, 1, 2]):
        at = {"0": 0, "1": 1, "0.3": 0.3, "b": b, "-b": -b}[place]
        for a in (at + share, at - share):
            if domain["a"][0] <= a <= 1 and (where == "a > -9" or a > at):
                exact = output(model, {"a": a, "b": b})
                is_false |= exact < -1e-60 or (mark == ">" and exact < 1e-100)
    assert not (is_false and found)
    return [found.verdict, "false" if is_false else "true"]


def test_systems_and_networks_in_roots_are_enclosed():
    assert tally(roots_are_enclosed, 8)["narrow"] > 12


def roots_are_enclosed(random):
    k, bend = random.normal(size=4).round(2), random.choice(SMOOTH[1:3])
    nodes = {"n": random_net(random, ["u", "b"], (3,), random.choice(["tanh", "softplus"]))}
    first = f"3*u + u**3 + n - a + {k[0]}*{bend.format('v')}"
    if random.random() < 0.4:
        nodes |= {"v": "a*b", "u": Root(first, (-5, 5))}
    else:
        nodes["u, v"] = Root([first, f"2*v + {k[1]}*atan(u) + {k[2]}*b"], [(-5, 5), (-6, 6)])
    model = Model(nodes | {"y": random.choice(["u", "u*v", "d(u, a)", "d(u, b)", "u - u(a=b)"])})
    claim = Claim(Scope.of(model, dict.fromkeys("ab", (-2, 2))), [Rule("y > 0")], 1, WorkClock())
    centres, radii = random.uniform(-1, 1, (2, 4)), np.array([0.5, 0.05, 1e-3, 1e-9])
    found = claim.enclose(np.array([centres - radii, centres + radii])).named("y")
    for index in np.flatnonzero(found.range.defined):
        place, ends, form = random.choice([-0.999, 0.999], 2), found.range[index], found.form
        point = centres[:, index] + radii[index] * place
        exact = output(model, dict(zip(model.inputs, point, strict=True)))
        line = form.centre[index] + form.slopes[:, index] @ place
        assert float(ends.low) <= exact <= float(ends.high)
        assert not abs(exact - line) > form.error[index] + 1e-14
        yield "narrow" if ends.high - ends.low < 0.05 else "wide"


def test_a_divisor_that_is_always_zero_is_no_fault_of_the_algebra():
    assert not list(normal_form_agrees(np.random.default_rng(211)))
