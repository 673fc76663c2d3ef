"""Refits under a hinge, fed by counterexamples, until the audit proves the rules or time is up."""

from __future__ import annotations

import time

import numpy as np

from symphys.display import progress
from symphys.model.model import Model
from symphys.proof import Audit
from symphys.symbolic.atoms import Array
from symphys.training.problem.problem import Problem
from symphys.training.rules.margins import margin_at
from symphys.training.rules.penalties import Anchor, Hinge, minimise_hinged
from symphys.training.rules.probes import Probes, around, far_apart

_ROUNDS = 24
_POOL, _FIRST_POINTS, _NEW_POINTS = 8000, 400, 100
_MOST_STIFFNESS = 1e4
_MOST_ROOM = 0.3


def enforce(
    problem: Problem, vector: Array, anchor: Anchor, audit: Audit, deadline: float, seed: int
) -> tuple[Array, Audit] | None:
    """Return a vector that obeys the rules, or comes much closer, and its audit; or else None.

    ``audit`` belongs to the fit so far, and supplies the rules and the first counterexamples.
    """
    start, audited, depths = vector, None, []
    hinges = _Hinges(problem, vector, audit, np.random.default_rng(seed))
    for _ in progress(range(_ROUNDS), "Enforcing rules"):
        model = problem.coordinates.model_at(vector)
        depths.append(hinges.collect(model, audit))
        if not depths[-1]:
            if audited is not vector:
                audit, audited = hinges.probes.audit(model, _left(deadline) / 4), vector
            exhausted = hinges.room >= _MOST_ROOM or not hinges.roomy.any()
            if audit.verdict == "proved" or (audit.verdict == "undecided" and exhausted):
                break
            hinges.room = min(
                hinges.room * (3 if audit.verdict == "undecided" else 1.5), _MOST_ROOM
            )
            hinges.collect(model, audit)
        stalled = hinges.stiffness >= _MOST_STIFFNESS and depths[-1] > 0.9 * depths[-4]
        if stalled or not len(hinges.points) or time.monotonic() > deadline:
            break
        vector = minimise_hinged(problem, hinges.at(model, vector), anchor, vector)
        hinges.stiffen(problem.coordinates.model_at(vector))
    if (vector is start and audit.verdict != "proved") or depths[-1] > depths[0] / 2 > 0:
        # The fit to the data would be spoilt for nothing.
        return None
    if audited is not vector:
        audit = hinges.probes.audit(problem.coordinates.model_at(vector), _left(deadline))
    return vector, audit


class _Hinges:
    """The points gathered so far, and how hard to press on the rules there.

    Margins are measured in their own typical ``sizes``. Each is asked for some ``room``, since a
    rule that barely holds at the points fails between them, and takes long to prove.
    """

    def __init__(
        self, problem: Problem, vector: Array, audit: Audit, random: np.random.Generator
    ) -> None:
        self.problem, self.random, self.probes = problem, random, Probes.of(audit)
        self.first = model = problem.coordinates.model_at(vector)
        probes, learns = self.probes, bool(problem.coordinates.networks)
        rows = random.permutation(probes.points(problem.observations.columns))[: _FIRST_POINTS // 2]
        self.points = probes.inside(model, np.vstack([rows, probes.scatter(_FIRST_POINTS, random)]))
        self.seeded = len(self.points)
        pool = probes.inside(model, probes.hunt(audit, _POOL, random))
        self.sizes = np.array([[_size(row)] for row in probes.margins(model, probes.rules, pool)])
        self.cases = [
            (labels, model.expression(part.margin), finding.verdict)
            for labels, _ in probes.scope.groups()
            for finding in audit
            for part in finding.rule.parts
        ]
        # In a law, or a rule that was proved already, a margin that was small may stay small.
        self.roomy = np.array([[learns and verdict != "proved"] for *_, verdict in self.cases])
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
        return np.where(self.roomy | ~(was >= 0), self.room, np.minimum(self.room, was / 2))

    def at(self, model: Model, vector: Array) -> list[Hinge]:
        columns, hinges = self.probes.columns(self.points), []
        wanted = zip(self.rooms(), self.margins(model, self.points), self.sizes[:, 0], strict=True)
        for (labels, part, _), (room, exact, size) in zip(self.cases, wanted, strict=True):
            margin = margin_at(self.problem, part, columns | labels, self.probes.box)
            # Differences are slightly off, most of all at the box's edge. Allow for that.
            bias = np.clip(np.nan_to_num(margin(vector)[0] / size - exact), -0.1, 0.1)
            hinges.append(Hinge(margin, (room + bias) * size, self.stiffness / size))
        return hinges

    def stiffen(self, model: Model) -> None:
        """Press harder if the data have pushed some margin most of the way through its room."""
        if _shortfall(self.margins(model, self.points) - self.rooms() / 4).any():
            self.stiffness = min(4 * self.stiffness, _MOST_STIFFNESS)


def _left(deadline: float) -> float:
    return max(4.0, deadline - time.monotonic())


def _size(margins: Array) -> float:
    """A margin's typical size, or its violations' if they are all far smaller."""
    known = margins[np.isfinite(margins)]
    typical = np.abs(known).mean() if known.size else 0.0
    return float(min(typical, 30 * -known.min()) if (known < 0).any() else typical) or 1.0


def _shortfall(margins: Array) -> Array:
    """How badly each point breaks the rules; zero if it does not."""
    return np.fmax(-margins, 0).max(axis=0)
