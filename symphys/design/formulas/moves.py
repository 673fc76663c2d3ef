"""The small changes by which a search goes from one formula to the next."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from symphys.design.formulas.algebra import inverse, times
from symphys.design.formulas.monomials import Monomials
from symphys.design.formulas.trees import ONE, POWER_PRICES, Factor, Sum, Term, exponent, is_free

_DEEPEST = 2
_POWERS = sorted(POWER_PRICES)


class Site(NamedTuple):
    """A sum inside a formula, and the function that returns the formula with another there."""

    terms: Sum
    put: Callable[[Sum], Sum]
    depth: int
    kind: str

    def with_term(self, index: int, *terms: Term) -> Sum:
        return self.put((*self.terms[:index], *terms, *self.terms[index + 1 :]))


def sites(
    terms: Sum, put: Callable[[Sum], Sum] = tuple, depth: int = 0, kind: str = ""
) -> Iterator[Site]:
    """Yield the formula itself and every sum inside it."""
    yield (site := Site(terms, put, depth, kind))
    for index, (_, factors) in enumerate(terms):
        for place, factor in enumerate(factors):
            if factor[0] != "x":

                def put_inner(inner: Sum, index: int = index, place: int = place) -> Sum:
                    coefficient, factors = terms[index]
                    kind, _, power = factors[place]
                    changed = (*factors[:place], (kind, inner, power), *factors[place + 1 :])
                    return site.with_term(index, (coefficient, changed))

                yield from sites(factor[1], put_inner, depth + 1, factor[0])


Ranking = Callable[[Sum, int], list[int]]
"""Given a formula with a small change at one place, the monomials that promise most there."""
_NUDGE = 1e-5


def grown(formula: Sum, monomials: Monomials, rank: Ranking, width: int) -> Iterator[Sum]:
    """Yield formulas with one more part."""
    for site in sites(formula):
        terms, nested = site.terms, site.depth < _DEEPEST
        small = 0.1 if site.depth else 1.0
        if all(factors for _, factors in terms):
            yield site.put((*terms, (small, ())))
        for number in rank(site.put((*terms, (_NUDGE, ()))), width + 1):
            own, size = monomials.factors[number], small / monomials.most[number]
            yield site.put((*terms, (size, own)))
            yield site.put((*terms, (size, monomials.freed(number))))
            if not site.depth and monomials.least[number] > 0:
                yield (*terms, (1.0, (("log", ((1, own),), ONE),)))
            if not site.depth:
                for rate in (-10, -2, 1):
                    yield (*terms, (1.0, (("exp", ((rate * size, own),), ONE),)))
        for index, (coefficient, factors) in enumerate(terms):
            if not factors and not is_free(coefficient):
                continue
            start = float(coefficient)
            nudged = site.with_term(index, (start * (1 + _NUDGE), factors))
            for j, unsigned in enumerate(monomials.unsigned):
                if unsigned and not any(kind == "x" and own == j for kind, own, _ in factors):
                    yield site.with_term(index, (start, (*factors, ("x", j, 0.1))))
            for place, number in enumerate(rank(nudged, width)):
                rich = not site.depth and (place < 2 or len(terms) == 1)
                for extra in monomials.multipliers(number, rich):
                    if nested or all(kind == "x" for kind, _, _ in extra):
                        yield site.with_term(index, (start, times(factors, extra)))
                if factors:
                    size = 0.1 * start / monomials.most[number]
                    yield site.put((*terms, (size, times(factors, monomials.factors[number]))))
            for place, (kind, argument, power) in enumerate(factors):
                if not is_free(power) and kind != "exp":
                    rest = factors[:place] + factors[place + 1 :]
                    yield site.with_term(
                        index, (coefficient, (*rest, (kind, argument, power / ONE)))
                    )
    if len(formula) > 1:
        size, whole = _bracketed(formula)
        yield from (((size, (("sum", whole, power),)),) for power in (ONE, 1.0))
    if formula[0][1] or len(formula) > 1:
        # What has been found so far may be the inside of a function.
        size, whole = _bracketed(formula)
        for start in (0.1, -0.1):
            inner = tuple((start * coefficient, factors) for coefficient, factors in whole)
            yield ((1.0, (("exp", inner, ONE),)),)


def _bracketed(terms: Sum) -> tuple[float, Sum]:
    """Take a common size out of a sum, so that its simplest term has a fixed coefficient."""
    pivot = min(terms, key=lambda term: len(term[1]))
    size = abs(pivot[0]) or 1.0
    return size, tuple(
        ((1 if term[0] > 0 else -1) if term is pivot else term[0] / size, term[1]) for term in terms
    )


def simplified(formula: Sum) -> Iterator[Sum]:
    """Yield formulas with one part less, a round power, or the same parts arranged otherwise."""
    for site in sites(formula):
        for index, (coefficient, factors) in enumerate(site.terms):
            if len(site.terms) > 1 + (site.kind == "sum") and is_free(coefficient):
                yield site.with_term(index)
            for place, (kind, argument, power) in enumerate(factors):
                rest = factors[:place] + factors[place + 1 :]
                yield site.with_term(index, (float(coefficient), rest))
                near = sorted(_POWERS, key=lambda other: abs(other / ONE - exponent(power)))
                common = [other for other in near if POWER_PRICES[other] <= 2][:2]
                for other in dict.fromkeys([*near[:2], *common]) if kind != "exp" else ():
                    if other != power:
                        changed = (*rest, (kind, argument, other))
                        yield site.with_term(index, (coefficient, changed))
                if kind == "sum":
                    yield from _rearranged(site, index, rest, argument, power)


def _rearranged(
    site: Site, index: int, rest: tuple[Factor, ...], inner: Sum, power: float
) -> Iterator[Sum]:
    coefficient = site.terms[index][0]
    if power == ONE and not is_free(power):
        yield site.with_term(index, *((1.0 * coefficient * c, times(rest, f)) for c, f in inner))
    for size, factors in inner:
        if not (is_free(size) and size and factors and all(kind == "x" for kind, _, _ in factors)):
            continue
        # Dividing a bracket by one of its terms turns x/(1 + x) into 1/(1 + 1/x).
        turned = tuple(
            (1 if size > 0 else -1, ())
            if f is factors
            else (c / abs(size), times(f, inverse(factors)))
            for c, f in inner
        )
        whole = [not is_free(power) and not is_free(p) and not p * power % ONE for *_, p in factors]
        out = tuple(
            ("x", j, int(p * power) // ONE if fixed else exponent(p) * exponent(power))
            for (_, j, p), fixed in zip(factors, whole, strict=True)
        )
        start = float(coefficient * np.abs(size) ** exponent(power))
        yield site.with_term(index, (start, (*times(rest, out), ("sum", turned, power))))
        yield site.with_term(index, (start, (*rest, ("sum", turned, power))))
        if len(inner) == 2:
            limit = ("exp", ((size * exponent(power), factors),), ONE)
            yield site.with_term(index, (coefficient, times(rest, (limit,))))


def rounded(formula: Sum) -> Iterator[Sum]:
    """Yield formulas in which an inner coefficient that is near 1 or -1 is exactly that."""
    for site in sites(formula):
        for index, (coefficient, factors) in enumerate(site.terms if site.depth else ()):
            if is_free(coefficient) and 0.7 < abs(coefficient) < 1.4:
                yield site.with_term(index, (round(coefficient), factors))
