"""Searches for the formulas that fit best at each length.

The best formulas with each number of constants are changed in every small way, and each change is
fitted from its parent's constants. Nothing is random, and the effort is counted, not timed.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from symphys.design.formulas import kernel, moves
from symphys.design.formulas.algebra import rescaled
from symphys.design.formulas.kernel import Misfit, evaluate_tape, fit_tapes
from symphys.design.formulas.monomials import Monomials
from symphys.design.formulas.trees import Sum, describe, to_tape, with_constants
from symphys.symbolic.atoms import Array

MOST_CONSTANTS = 8
_FITS_AN_INPUT = 4000
_BEAM = 2
_TRIES = 3
_PATIENCE = 4
_FINALISTS = 60
_FRAGILITY_PRICE = 3.0


class Candidate(NamedTuple):
    """A fitted formula. Its ``score`` is its misfit plus its price; the lowest is best."""

    score: float
    cost: float
    price: float
    constants: int
    key: str
    shape: Sum
    tape: Array

    @property
    def formula(self) -> Sum:
        fitted = (self.tape[:, 3] > 0) | (self.tape[:, 0] == kernel.TERM)
        return with_constants(self.shape, iter(self.tape[fitted, 2].tolist()))


class Evidence(NamedTuple):
    """What turns a sum of squares into twice a negative log-likelihood.

    ``rest`` is the part of the sum that no formula can change, or that rounding could cause.
    """

    rows: float
    rest: float

    def __call__(self, cost: float) -> float:
        return self.rows * math.log(cost + self.rest)


def at_points(misfit: Misfit, points: Array) -> Misfit:
    points = np.ascontiguousarray(points)
    return misfit._replace(points=points, logarithms=np.log(points))


def mapped(misfit: Misfit, values: Array) -> Array:
    """Return what values at the points, along the last axis, add to the residuals."""
    rows = len(misfit.observed)
    result = values @ misfit.mixing.T if len(misfit.mixing) else values[..., :rows] * misfit.weights
    return result - (result @ misfit.absorbed.T) @ misfit.absorbed


def values_of(formula: Sum, misfit: Misfit) -> Array:
    return evaluate_tape(np.array(to_tape(formula), float).reshape(-1, 4), misfit)


class Pool:
    """The best fit so far of every formula that has been tried."""

    def __init__(self, misfit: Misfit, evidence: Evidence, most: int) -> None:
        self.misfit, self.evidence, self.most = misfit, evidence, most
        self.found: dict[str, Candidate] = {}
        self.tries: Counter[str] = Counter()
        self.fits = 0

    def add(self, formulas: Iterable[Sum]) -> None:
        fresh = []
        for formula in formulas:
            key, constants, price = describe(formula)
            if constants <= self.most and self.tries[key] < _TRIES:
                self.tries[key] += 1
                fresh.append((price, constants, key, formula))
        if not fresh:
            return
        written = [to_tape(entry[-1]) for entry in fresh]
        ends = [0, *accumulate(len(tape) // 4 for tape in written)]
        tapes = np.fromiter(chain.from_iterable(written), float).reshape(-1, 4)
        costs = fit_tapes(tapes, np.array(ends[1:]), self.misfit, kernel.STEPS)[0].tolist()
        self.fits += len(fresh)
        for place, (cost, entry) in enumerate(zip(costs, fresh, strict=True)):
            known = self.found.get(entry[2])
            if cost < (known.cost if known else math.inf):
                score, tape = self.evidence(cost) + entry[0], tapes[ends[place] : ends[place + 1]]
                self.found[entry[2]] = Candidate(score, cost, *entry, tape)

    def ranked(self) -> list[Candidate]:
        return sorted(self.found.values(), key=lambda candidate: candidate.score)


def search(
    misfit: Misfit, evidence: Evidence, most: int, starts: Iterable[Sum] = (), effort: float = 1.0
) -> list[Candidate]:
    """Return good formulas of every length, the best first."""
    sizes = np.where(misfit.points == 0, np.nan, np.abs(misfit.points))
    units = np.nan_to_num(np.exp(np.nanmean(np.log(sizes), axis=1)), nan=1.0)
    pool = Pool(at_points(misfit, misfit.points / units[:, None]), evidence, most)
    pool.add(rescaled(formula, (1 / units).tolist()) for formula in starts)
    _explore(pool, effort * _FITS_AN_INPUT * min(1 + len(units), 4))
    ranked = pool.ranked()
    # Only in the user's units can a constant turn out to be exactly one.
    final = Pool(misfit, evidence, most)
    chosen = [*ranked[:_FINALISTS], *best_of_each_length(ranked)]
    final.add(rescaled(candidate.formula, units.tolist()) for candidate in chosen)
    for _ in range(2):
        final.add(chain.from_iterable(moves.rounded(own.formula) for own in final.ranked()))
    beyond = at_points(misfit, _beyond(misfit.points))
    found = []
    for own in final.ranked():
        extra = _fragility(own, misfit, beyond)
        found.append(own._replace(score=own.score + extra, price=own.price + extra))
    return sorted(found, key=lambda candidate: candidate.score)


def best_of_each_length(ranked: Sequence[Candidate]) -> list[Candidate]:
    best = {candidate.constants: candidate for candidate in reversed(ranked)}
    return [best[length] for length in sorted(best)]


def _beyond(points: Array) -> Array:
    """Return the points stretched over twice their range, away from zero."""
    low, high = points.min(axis=1, keepdims=True), points.max(axis=1, keepdims=True)
    return 2 * points - np.clip(0, low, high)


def _fragility(candidate: Candidate, misfit: Misfit, beyond: Misfit) -> float:
    """A formula that meets a pole or a new sign just beyond the data is the less likely."""
    within, outside = (evaluate_tape(candidate.tape, own) for own in (misfit, beyond))
    turns = any((sign * within).min() >= 0 > (sign * outside).min() for sign in (1, -1))
    return _FRAGILITY_PRICE * (turns or not np.isfinite(outside).all())


def _explore(pool: Pool, budget: float) -> None:
    monomials = Monomials(pool.misfit.points)
    powers = tuple(("x", j, 0.1) for j, unsigned in enumerate(monomials.unsigned) if unsigned)
    pool.add([((1.0, ()),), ((1.0, powers),), *(((1.0, own),) for own in monomials.factors)])
    grown: dict[str, float] = {}
    trimmed: dict[str, float] = {}
    best, waited = math.inf, 0
    while pool.found and pool.fits < budget and waited < _PATIENCE:
        ranked = pool.ranked()
        waited = 0 if ranked[0].score < best - 1 else waited + 1
        best, length = ranked[0].score, ranked[0].constants
        for parent in _leaders(ranked, grown, min(length + 1, pool.most), _BEAM):
            formula = parent.formula
            rank = partial(_promising, monomials, pool.misfit, *_residuals(parent, pool.misfit))
            pool.add(moves.grown(formula, monomials, rank, 2 + (parent.constants <= 2)))
        for _ in range(3):
            parents = _leaders(pool.ranked(), trimmed, pool.most, 2 * _BEAM)
            pool.add(chain.from_iterable(moves.simplified(own.formula) for own in parents))


def _leaders(
    ranked: list[Candidate], done: dict[str, float], longest: int, beam: int
) -> list[Candidate]:
    """Return, for each number of constants, the best formulas that are not yet done."""
    chosen: list[Candidate] = []
    counts: Counter[int] = Counter()
    seen = set()
    for own in ranked:
        if own.constants > longest or counts[own.constants] >= beam:
            continue
        # Formulas that differ only in how they are written would crowd out the others.
        signature = own.constants, round(own.score - own.price, 1)
        if own.score < done.get(own.key, math.inf) - 1 and signature not in seen:
            counts[own.constants] += 1
            done[own.key] = own.score
            chosen.append(own)
            seen.add(signature)
    return chosen


def _residuals(parent: Candidate, misfit: Misfit) -> tuple[Array, Array, Array]:
    """Return a formula's values, its residuals, and the directions that its constants can take."""
    values = evaluate_tape(parent.tape, misfit)
    slopes = fit_tapes(parent.tape.copy(), np.array([len(parent.tape)]), misfit, 0)[1]
    basis = np.linalg.qr(np.nan_to_num(slopes).T)[0]
    return values, misfit.observed - mapped(misfit, values), basis


def _promising(
    monomials: Monomials,
    misfit: Misfit,
    values: Array,
    residuals: Array,
    basis: Array,
    nudged: Sum,
    count: int,
) -> list[int]:
    """Rank the monomials by what each would gain at one place, to first order."""
    if len(monomials.factors) <= count + 2:
        return list(range(len(monomials.factors)))
    columns = mapped(misfit, (values_of(nudged, misfit) - values) * monomials.shapes)
    sizes = (columns**2).sum(axis=-1)
    columns -= (columns @ basis) @ basis.T
    gains = (columns @ residuals) ** 2 / ((columns**2).sum(axis=-1) + 1e-9 * sizes)
    return np.argsort(-np.nan_to_num(gains).max(axis=0), kind="stable")[:count].tolist()
