"""Guesses, in floats, the points and lines on which a margin is exactly zero."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import combinations, product

import numpy as np
import sympy

from symphys.errors import SymphysError
from symphys.model.program.steps import Assign
from symphys.proof.algebra.polynomials import Algebra, TooLarge
from symphys.proof.claims.anchors import Places
from symphys.proof.claims.claim import Claim
from symphys.proof.claims.statement import formulas_in
from symphys.proof.enclosures.expressions import Evaluator, constant
from symphys.proof.search.counterexamples import Search
from symphys.symbolic.atoms import Array, Literal, Slope, number, symbol
from symphys.symbolic.operators import Applied
from symphys.symbolic.trees import adopt, differentiate

_TRIALS = 6
_MOST_COMBINATIONS = 1500
_MOST_SIDES = 6
_MOST_CALLS = 12
_ZERO = 1e-11


def zeros(claim: Claim) -> Iterator[Places]:
    """Yield values of some inputs at which the margin vanishes, whatever the other inputs are."""
    scope, search = claim.scope, Search(claim, refuting=False)
    points, margins = search.explore(math.inf)
    if search.worst is None or not scope.free:
        return
    lowest = points[:, np.argsort(margins, kind="stable")[:48:8]]
    trials = scope.inside(
        scope.whole, np.random.default_rng(0).uniform(0.1, 0.9, (len(points), _TRIALS))
    )
    usual = np.nanmedian(np.abs(np.append(claim.sample(trials)[0], 0)))
    options = _options(claim, lowest, trials)
    found: list[Places] = []
    sides = range(len(scope.free))
    for size in range(1, len(sides) + 1) if len(sides) <= _MOST_SIDES else (1, len(sides)):
        each = int((_MOST_COMBINATIONS / math.comb(len(sides), size)) ** (1 / size))
        for moved in combinations(sides, size):
            names = [scope.free[side] for side in moved]
            held = set(map(symbol, names))
            own = [[o for o in options[side] if not o.free_symbols & held][:each] for side in moved]
            choices = list(product(*own))
            tried = np.repeat(trials[:, None], len(choices), axis=1)
            for place, side in enumerate(moved if choices else ()):
                tried[side] = [options[side][choice[place]] for choice in choices]
            values = claim.sample(tried.reshape(len(sides), -1))[0].reshape(-1, _TRIALS)
            claim.clock.charge(claim.sample_cost(values.size))
            for index in np.flatnonzero((np.abs(values) <= _ZERO * usual).all(axis=1)):
                if not any(_lies_on(claim, places, tried[:, index]) for places in found):
                    found.append(dict(zip(names, choices[index], strict=True)))
                    yield found[-1]


def _values(claim: Claim, points: Array) -> Evaluator:
    given = {**claim.statement.program.constants, **claim.scope.columns(points)}
    return Evaluator({symbol(name): constant(value) for name, value in given.items()})


def _lies_on(claim: Claim, places: Places, points: Array) -> bool:
    values = _values(claim, points)
    return all(
        np.allclose(values(place).range.low, values.named(name).range.low, 1e-13, 1e-300)
        for name, place in places.items()
    )


def _options(claim: Claim, lowest: Array, trials: Array) -> list[dict[sympy.Expr, Array]]:
    """For each input, likely values and what they are at the trials, nearest a low point first."""
    scope, program = claim.scope, claim.statement.program
    at_lowest, at_trials = _values(claim, lowest), _values(claim, trials)
    formulas = list(formulas_in(claim.steps))
    written = sorted({each.value for formula in formulas for each in formula.atoms(Literal)})
    numbers = [0.0, 1.0, *program.constants.values(), *scope.fixed.values(), *written]
    options = []
    for side, name in enumerate(scope.free):
        low, high = scope.box[name]
        others = [sign * symbol(other) for other in scope.free if other != name for sign in (1, -1)]
        plain = [number(v) for v in (*numbers, low, high) if low <= v <= high and math.isfinite(v)]
        near = [sympy.Rational(Fraction(v).limit_denominator(12)) for v in lowest[side].tolist()]
        angles = [sympy.pi * sympy.Rational(round(12 * v / math.pi), 12) for v in lowest[side]]
        rounded = [number(float(f"{v:.{digits}g}")) for v in lowest[side] for digits in (1, 2, 3)]
        likely = dict.fromkeys([*plain, *others, *_solved(claim, name), *near, *angles, *rounded])
        size = np.abs(lowest[side]) + np.ptp(trials[side])

        def distance(option: sympy.Expr, side: int = side, size: Array = size) -> float:
            gaps = np.abs(at_lowest(option).range.low - lowest[side]) / size
            return round(float(np.nan_to_num(gaps, nan=1, posinf=1).min()) * 20)

        ranked = sorted(likely, key=distance)
        options.append({o: at_trials(o).range.low + np.zeros(_TRIALS) for o in ranked})
    return options


def _solved(claim: Claim, name: str) -> Iterator[sympy.Expr]:
    """Yield the values of an input at which a condition, a slope or an argument is 0 or 1."""
    variable, margin = symbol(name), symbol(claim.margins[0].name)
    statement = claim.statement.about([(Slope(margin, variable), False)])
    steps, constants = statement.program.steps, statement.program.constants
    definitions = {symbol(s.name): s.expression for s in steps if isinstance(s, Assign)}
    calls = {
        call for formula in formulas_in(claim.steps) for call in formula.atoms(Applied, sympy.Pow)
    }
    arguments = sorted(
        {call.args[0] for call in calls if not call.args[0].is_Atom}, key=sympy.default_sort_key
    )
    sources = [symbol(statement.margins[0].name), *(fact for fact, _ in statement.facts)]
    sources += [each - shift for each in arguments[:_MOST_CALLS] for shift in (0, 1)]
    given = set(map(symbol, (*claim.scope.box, *constants)))
    for source in sources:
        algebra = Algebra(claim.reasoner.constants, definitions, claim.reasoner.range_of)
        with suppress(TooLarge), claim.reasoner.plainly():
            for factor in algebra(source).factors:
                formula = algebra.expression(factor)
                if len(factor) <= 8 and formula.free_symbols <= given:
                    rate = differentiate(formula, variable)
                    if rate != 0 and not rate.has(variable):
                        place = -formula.xreplace({variable: sympy.S.Zero}) / rate
                        with suppress(SymphysError):
                            yield adopt(place)
        claim.clock.charge(3e-4 * algebra.terms)
