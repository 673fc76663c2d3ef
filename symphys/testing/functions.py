"""Checks any Python function against rules by sampling, and shrinks a failure."""

import math
from collections.abc import Callable, Iterator
from itertools import islice, product
from typing import Any

import numpy as np
import sympy

from symphys.errors import ModelError
from symphys.model.rule_parts import Convexity, Either, Equality, Part
from symphys.model.rules import Rule, Rules, as_rules
from symphys.model.values import Box, Domain, as_count, as_name
from symphys.proof.claims.digits import exact_point
from symphys.symbolic.atoms import At, Slope
from symphys.symbolic.printing import to_text
from symphys.testing.assertions import RuleViolation, some_rules
from symphys.testing.differences import BlackBox, NoValue, Outside, Point, is_secant_exact
from symphys.testing.strategies import between, box_of

_STEPS = tuple(4.0**-k for k in range(1, 8))
"""Wide steps find jumps and trends, and narrow ones find ripples."""


def check_function(
    function: Callable[..., Any],
    rules: Rules,
    domain: Domain,
    where: Rules = (),
    *,
    output: str = "y",
    samples: int = 1000,
    seed: int = 0,
) -> int:
    """Raise `RuleViolation` at a simple point if sampling finds that a function breaks a rule.

    Passing proves nothing. Derivatives are finite differences inside the domain, and fail a rule
    only by more than their own error. An exception or a result that is not finite fails too.

    Parameters
    ----------
    function
        Takes one number for each input, by name or else in the order of ``domain``. Returns a
        number, which rules call ``output``, or a dict of named numbers.
    where
        Conditions on the inputs. The function is not called where they do not hold.

    Returns
    -------
    int
        How many points were checked.

    Examples
    --------
    >>> check_function(math.log, ["d(y, x) > 0", "d(y, x, x) < 0"], {"x": (0.01, 100)}, samples=50)
    50
    >>> try:
    ...     check_function(lambda a, b: a - b*b, "y > -3", {"a": (0, 1), "b": (0, 5)})
    ... except AssertionError as failure:
    ...     print(failure)
    y > -3 fails at a=0, b=2: y = -4.
    Witness: {'a': 0.0, 'b': 2.0}
    """
    __tracebackhide__ = True
    rules, where = some_rules(rules), as_rules(where)
    box, parts = box_of(domain), [(rule, part) for rule in rules for part in rule.parts]
    for rule in (*rules, *where):
        if any(part.margin.has(At) for part in rule.parts):
            raise ModelError(
                f"check_function cannot evaluate a result again with a name replaced, as {rule} "
                "asks. Have the function return that value too, in a dict, or audit a Model."
            )
    if as_name(output) in box:
        raise ModelError(f"{output!r} names an input. Pass another name as output=.")
    subject, checked = BlackBox(function, box, as_name(output), where), 0
    samples, random = as_count(samples, "samples"), np.random.default_rng(as_count(seed, "seed", 0))
    with np.errstate(all="ignore"):
        for turn, point in enumerate(islice(_sampled(box, samples, random), 100 * samples)):
            step, judged = _STEPS[turn % len(_STEPS)], True
            for rule, part in parts:
                try:
                    if _failure(subject, rule, part, point, step):
                        raise _shrunk(subject, box, rule, part, point, step)
                except Outside:
                    judged = False
            if (checked := checked + judged) == samples:
                break
    if not checked:
        raise ModelError("No point that was tried meets the conditions in where.")
    return checked


def _sampled(box: Box, samples: int, random: np.random.Generator) -> Iterator[Point]:
    """The middle, zero and the corners first, then an even spread, with some points on faces."""
    yield {name: between(*ends, 0.5) for name, ends in box.items()}
    yield {name: min(max(0.0, low), high) for name, (low, high) in box.items()}
    for corner in islice(product(*box.values()), samples // 8):
        yield dict(zip(box, corner, strict=True))
    while True:
        strata = random.permuted(np.tile(np.arange(samples), (len(box), 1)), axis=1).T
        for shares in (1.1 * (strata + random.random(strata.shape)) / samples - 0.05).clip(0, 1):
            yield {k: between(*box[k], s) for k, s in zip(box, shares.tolist(), strict=True)}


def _failure(
    subject: BlackBox, rule: Rule, part: Part, point: Point, step: float
) -> RuleViolation | None:
    try:
        subject.results(point)
        if not _is_broken(subject, part, point, step):
            return None
        sides = [side for side in _sides(part) if side.free_symbols]
        shown = [f"{to_text(s)} = {subject.estimate(s, point, step).value:.6g}" for s in sides]
    except NoValue as error:
        message = f"The function {error} at {exact_point(error.point)}."
        failure = RuleViolation(f"{message}\nWitness: {error.point!r}", rule, error.point)
        failure.__cause__ = error.__cause__
        return failure
    for name in sorted({v.name for slope in part.margin.atoms(Slope) for v in slope.args[1:]}):
        low, high = subject.stencil(name, 1, point, step)
        shown.append(f"with {name} from {low:.8g} to {high:.8g}")
    message = f"{rule} fails at {exact_point(point)}: {', '.join(shown)}."
    return RuleViolation(f"{message}\nWitness: {point!r}", rule, point)


def _sides(part: Part) -> list[sympy.Expr]:
    if isinstance(part, Either):
        return [side for each in part.alternatives for side in _sides(each)]
    if isinstance(part, Convexity):
        return sorted(part.margin.atoms(Slope), key=str)
    return [part.left, part.right] if isinstance(part, Equality) else [part.greater, part.lesser]


def _is_broken(subject: BlackBox, part: Part, point: Point, step: float) -> bool:
    if isinstance(part, Convexity):
        return any(_is_broken(subject, minor, point, step) for minor in part.minors)
    if isinstance(part, Either) and not all(
        _is_broken(subject, each, point, step) for each in part.alternatives
    ):
        return False
    value, error = subject.estimate(part.margin, point, step)
    if isinstance(part, Equality) and not part.margin.has(Slope):
        sides = [subject.estimate(side, point, step) for side in (part.left, part.right)]
        return not -value <= sum(side.error + 16 * math.ulp(side.value) for side in sides)
    if not part.margin.has(Slope):
        return not (value > 0 if part.strict else value >= 0)
    if value == 0:
        # A function that is flat over a wide step is not strictly monotone, whatever the rounding.
        return part.strict and step == _STEPS[0] and is_secant_exact(part.margin)
    if not value + error < 0 or is_secant_exact(part.margin):
        return value + error < 0
    finer = [subject.estimate(part.margin, point, step / k) for k in (2, 8)]
    doubt = max(4 * abs(each.value - value) + each.error for each in finer)
    return step < 0.01 and value + doubt < 0


def _simpler(value: float, low: float, high: float) -> list[float]:
    """Return numbers in the range that are plainer than a value, the plainest first."""

    def rank(number: float) -> tuple[int, float, bool]:
        digits = len(f"{abs(number):.15e}".split("e")[0].replace(".", "").rstrip("0"))
        return digits, abs(math.log10(abs(number))) if number else 0, number < 0

    near = {0.0, low, high, *(sign * k for sign in (1.0, -1.0) for k in range(1, 10))}
    for digits in range(12):
        mantissa, exponent = f"{value:.{digits}e}".split("e")
        shifts = range(-9, 10) if digits == 0 else (-1, 0, 1)
        near |= {float(f"{float(mantissa) + k / 10**digits:.{digits}f}e{exponent}") for k in shifts}
    return sorted((n + 0.0 for n in near if low <= n <= high and rank(n) < rank(value)), key=rank)


def _shrunk(
    subject: BlackBox, box: Box, rule: Rule, part: Part, point: Point, step: float
) -> RuleViolation:
    """Make each input plainer in turn, while the rule still fails over some step."""

    def attempt(trial: Point) -> RuleViolation | None:
        for narrow in reversed([size for size in _STEPS if size <= step]):
            try:
                if failure := _failure(subject, rule, part, trial, narrow):
                    return failure
            except Outside:
                continue
        return None

    best, settled = attempt(point), False
    while not settled:
        settled = True
        for name, ends in box.items():
            for value in _simpler(point[name], *ends):
                if failure := attempt(point | {name: value}):
                    best, point, settled = failure, point | {name: value}, False
                    break
    return best or RuleViolation(
        f"{rule} failed at {exact_point(point)}, but not when it was tried again.", rule, point
    )
