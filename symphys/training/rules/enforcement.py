"""Refits under a hinge, fed by counterexamples, until the audit proves the rules.

Nothing here reads a clock: ``effort`` is turned into counts of rounds and of boxes, so that a seed
fixes the model on a busy machine too.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from symphys.display import progress
from symphys.model.model import Model
from symphys.model.rule_parts import Convexity, Equality
from symphys.proof import Audit
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.lbfgs import lbfgs
from symphys.training.optimisers.marquardt import marquardt
from symphys.training.problem.losses import Hinge
from symphys.training.problem.problem import Problem, Residual
from symphys.training.problem.response import Response
from symphys.training.recipes.ridge_path import suits_marquardt
from symphys.training.rows.points import Points
from symphys.training.rules.probes import Probes, around, far_apart, held

_ROUNDS = 24
_POOL, _FIRST_POINTS, _NEW_POINTS = 8000, 400, 100
_MOST_STIFFNESS = 1e4
_MOST_ROOM = 0.3
_SECONDS_A_WEIGHT = 2e-3
"""Roughly what a round costs, for each coordinate."""
_FAIR_PRICE = 1.5
"""A model with no proof may multiply the cost by this, to come much closer to the rules."""


class Attempt(NamedTuple):
    """A vector, its worst violation as a share of the margin's size, and its cost on the data."""

    vector: Array
    depth: float
    cost: float


def enforce(
    problem: Problem, vector: Array, audit: Audit, effort: float, seed: int
) -> tuple[Array, Audit | None] | None:
    """Return the best vector seen and, if it proves the rules, its audit; None for the first.

    ``audit`` belongs to the fit so far, and supplies the rules and the first counterexamples.
    """
    hinges = _Hinges(problem, vector, audit, np.random.default_rng(seed))
    attempts: list[Attempt] = []
    audited, left = None, 0.75 * effort
    for _ in progress(range(_ROUNDS), "Enforcing rules"):
        model = problem.coordinates.model_at(vector)
        depth = hinges.collect(model, audit)
        if not depth:
            if audited is not vector:
                audit, audited = Probes.of(audit).audit(model, effort=left / 4), vector
                left *= 0.75 if audit.verdict == "undecided" else 1
            if audit.verdict == "proved":
                return vector, audit
            growth = 3 if audit.verdict == "undecided" else 1.5
            exhausted = hinges.room >= _MOST_ROOM or not hinges.roomy.any()
            left *= audit.verdict != "undecided" or not exhausted
            hinges.room = min(hinges.room * growth, _MOST_ROOM)
            depth = max(hinges.collect(model, audit), 1e-12 * (audit.verdict == "refuted"))
        attempts.append(Attempt(vector, depth, problem.cost(vector)))
        stalled = hinges.stiffness >= _MOST_STIFFNESS and depth > 0.9 * attempts[-4:][0].depth
        if stalled or left <= 0 or not len(hinges.points):
            break
        vector = _minimise(problem.plus(*hinges.residuals()), vector)
        hinges.stiffen(problem.coordinates.model_at(vector))
        left -= _SECONDS_A_WEIGHT * len(vector)
    return (best.vector, None) if (best := _best(attempts, problem.rows)) else None


def _best(attempts: list[Attempt], rows: int) -> Attempt | None:
    """Return the last attempt with no violation, or else the closest at a fair price."""
    first, *later = attempts
    if clean := [attempt for attempt in later if not attempt.depth]:
        return clean[-1] if first.depth or clean[-1].cost <= _price(first, rows) else None
    fair = [a for a in later if a.depth < first.depth / 2 and a.cost <= _price(first, rows)]
    return min(fair, key=lambda attempt: attempt.depth, default=None)


def _price(first: Attempt, rows: int) -> float:
    # A constant model costs about one for each row.
    return _FAIR_PRICE * first.cost + 0.005 * rows


def _minimise(problem: Problem, vector: Array) -> Array:
    if not problem.coordinates.networks:
        return marquardt(problem, vector, 300).vector
    if suits_marquardt(problem) and len(vector) <= 1500:
        return marquardt(problem, vector, 60 if len(vector) < 300 else 25, tolerance=1e-4).vector
    return lbfgs(problem, vector, 300, 1e-3).vector


class _Hinges:
    """The points gathered so far, and how hard to press on the rules there.

    Margins are measured in their own typical ``sizes``. Each is asked for some ``room``, since a
    rule that barely holds at the points fails between them, and takes long to prove.
    """

    def __init__(
        self, problem: Problem, vector: Array, audit: Audit, random: np.random.Generator
    ) -> None:
        # These have no margin to spare but rounding, and hold by the model's form if at all.
        exact = [any(isinstance(p, Equality | Convexity) for p in f.rule.parts) for f in audit]
        findings = [
            f for f, flat in zip(audit, exact, strict=True) if not (flat and f.verdict == "proved")
        ]
        self.problem, self.random = problem, random
        self.probes = Probes(tuple(finding.rule for finding in findings), audit.scope)
        self.first = model = problem.coordinates.model_at(vector)
        probes, learns = self.probes, bool(problem.coordinates.networks)
        rows = probes.points(probes.scope.rows or {})
        rows = random.permutation(rows)[: _FIRST_POINTS // 2]
        self.points = probes.inside(model, np.vstack([rows, probes.scatter(_FIRST_POINTS, random)]))
        self.seeded = len(self.points)
        pool = probes.inside(model, probes.hunt(audit, _POOL, random))
        self.sizes = np.array([[_size(row)] for row in probes.margins(model, probes.rules, pool)])
        self.groups = list(probes.scope.groups())
        self.expressions = [model.expression(p.margin) for rule in probes.rules for p in rule.parts]
        # In a law, or a rule that was proved already, a margin that was small may stay small.
        roomy = [[learns and f.verdict != "proved"] for f in findings for _ in f.rule.parts]
        self.equal = np.array(
            [[isinstance(p, Equality)] for f in findings for p in f.rule.parts] * len(self.groups)
        )
        self.roomy = np.array(roomy * len(self.groups)) & ~self.equal
        self.room, self.stiffness = (0.01, 1.0) if learns else (1e-4, 30.0)

    def margins(self, model: Model, points: Array) -> Array:
        return self.probes.margins(model, self.probes.rules, points) / self.sizes

    def collect(self, model: Model, audit: Audit) -> float:
        """Add points that lack room, and return the depth of the worst violation seen."""
        probes, random = self.probes, self.random
        near = around(self.points[self.seeded :], _POOL // 4, random)
        worst = probes.worst(model, int(random.integers(2**31)))
        pool = probes.inside(model, np.vstack([probes.hunt(audit, _POOL, random), near, worst]))
        margins = self.margins(model, pool)
        worth = _shortfall(margins - self.roomy * self.room / 2) ** 0.5
        self.points = np.vstack([self.points, far_apart(pool, worth, _NEW_POINTS, self.points)])
        return float(_shortfall(margins).max(initial=0))

    def rooms(self) -> Array:
        was = self.margins(self.first, self.points)
        rooms = np.where(self.roomy | ~(was >= 0), self.room, np.minimum(self.room, was / 2))
        return rooms * ~self.equal

    def residuals(self) -> list[Residual]:
        """Return for each group its margins at the points, with a hinge for each."""
        coordinates, count, found = self.problem.coordinates, len(self.points), []
        hinges = map(Hinge, self.rooms() * self.sizes, self.stiffness / self.sizes[:, 0])
        for chosen, scope in self.groups:
            groups = {
                column: (labels, np.full(count, labels.index(chosen.get(column, labels[0]))))
                for column, labels in coordinates.labels.items()
            }
            points = Points(
                count, self.probes.columns(self.points) | held(scope, self.points), groups
            )
            own = tuple(next(hinges) for _ in self.expressions)
            found.append(Residual(Response(coordinates, self.expressions, points), own))
        return found

    def stiffen(self, model: Model) -> None:
        """Press harder if the data have pushed some margin most of the way through its room."""
        if _shortfall(self.margins(model, self.points) - self.rooms() / 4).any():
            self.stiffness = min(4 * self.stiffness, _MOST_STIFFNESS)


def _size(margins: Array) -> float:
    """A margin's typical size, or its violations' if they are all far smaller."""
    known = margins[np.isfinite(margins)]
    typical = np.abs(known).mean() if known.size else 0.0
    return float(min(typical, 30 * -known.min()) if (known < 0).any() else typical) or 1.0


def _shortfall(margins: Array) -> Array:
    """How badly each point breaks the rules; zero if it does not."""
    return np.fmax(-margins, 0).max(axis=0)
