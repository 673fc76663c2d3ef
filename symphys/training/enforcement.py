"""Refits under a hinge, fed by counterexamples, until the audit proves the rules or time is up."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

import numpy as np

from symphys.display import progress
from symphys.symbolic.atoms import Array
from symphys.training.margins import margin_at
from symphys.training.penalties import Anchor, Hinge, minimise_hinged
from symphys.training.probes import Scope, around, far_apart
from symphys.training.problem import Problem

if TYPE_CHECKING:
    from symphys.proof import Audit

_ROUNDS = 24
_POOL, _FIRST_POINTS, _NEW_POINTS = 8000, 400, 100
_MOST_STIFFNESS = 1e4
_MOST_ROOM = 0.3


def proved(audit: Audit) -> bool:
    return all(finding.verdict == "proved" for finding in audit)


def enforce(
    problem: Problem,
    vector: Array,
    anchor: Anchor,
    scope: Scope,
    audit: Audit,
    deadline: float,
    seed: int,
) -> tuple[Array, Audit] | None:
    """Return a vector that obeys the rules, or comes much closer, and its audit; or else None.

    ``audit`` belongs to the fit so far, and supplies the first counterexamples.
    """
    random, coordinates = np.random.default_rng(seed), problem.coordinates
    first = model = coordinates.model_at(vector)
    parts = [model.expression(part.margin) for rule in scope.rules for part in rule.parts]
    rows = random.permutation(scope.points(problem.observations.columns))[: _FIRST_POINTS // 2]
    points = scope.inside(model, np.vstack([rows, scope.scatter(_FIRST_POINTS, random)]))
    seeded, pool = len(points), scope.inside(model, _pool(scope, audit, points[:0], random))
    sizes = np.array([[_size(row)] for row in scope.margins(model, scope.rules, pool)])
    # A network's rule needs some room to be proved. Elsewhere a small margin may stay small.
    roomy = np.array(
        [
            [bool(coordinates.networks) and finding.verdict != "proved"]
            for rule, finding in zip(scope.rules, audit, strict=True)
            for _ in rule.parts
        ]
    )
    room, stiffness = (0.01, 1.0) if coordinates.networks else (1e-4, 30.0)
    start, audited, depths = vector, None, []
    for _ in progress(range(_ROUNDS), "Enforcing rules"):
        pool = scope.inside(model, _pool(scope, audit, points[seeded:], random))
        margins = scope.margins(model, scope.rules, pool) / sizes
        depths.append(_shortfall(margins).max(initial=0))
        if not depths[-1]:
            if audited is not vector:
                audit, audited = scope.audit(model, _left(deadline) / 4), vector
            if proved(audit) or (not _refuted(audit) and (room >= _MOST_ROOM or not roomy.any())):
                break
            room = min(room * (1.5 if _refuted(audit) else 3), _MOST_ROOM)
            pool = scope.inside(model, _pool(scope, audit, points[seeded:], random))
            margins = scope.margins(model, scope.rules, pool) / sizes
        stalled = stiffness >= _MOST_STIFFNESS and depths[-1] > 0.9 * depths[-4]
        if stalled or not len(pool) or time.monotonic() > deadline:
            break
        worth = _shortfall(margins - roomy * room / 2) ** 0.5
        points = np.vstack([points, far_apart(pool, worth, _NEW_POINTS, points)])
        was = scope.margins(first, scope.rules, points)
        rooms = np.where(roomy | ~(was >= 0), room * sizes, np.minimum(room * sizes, was / 2))
        hinges = [
            Hinge(margin_at(problem, part, scope.columns(points), scope.box), own, stiffness / size)
            for part, own, (size,) in zip(parts, rooms, sizes, strict=True)
        ]
        vector = minimise_hinged(problem, hinges, anchor, vector)
        model = coordinates.model_at(vector)
        if _shortfall(scope.margins(model, scope.rules, points) - rooms / 4).any():
            stiffness = min(4 * stiffness, _MOST_STIFFNESS)
    if (vector is start and not proved(audit)) or depths[-1] > depths[0] / 2 > 0:
        # The fit to the data would be spoilt for nothing.
        return None
    return vector, audit if audited is vector else scope.audit(model, _left(deadline))


def _refuted(audit: Audit) -> bool:
    return any(finding.verdict == "refuted" for finding in audit)


def _left(deadline: float) -> float:
    return max(4.0, deadline - time.monotonic())


def _pool(scope: Scope, audit: Audit, known: Array, random: np.random.Generator) -> Array:
    """Fresh points: everywhere, near the audit's witnesses, and near earlier counterexamples."""
    return np.vstack([scope.hunt(audit, _POOL, random), around(known, _POOL // 4, random)])


def _size(margins: Array) -> float:
    """A margin's typical size, or its violations' if they are all far smaller."""
    known = margins[np.isfinite(margins)]
    typical = np.abs(known).mean() if known.size else 0.0
    return float(min(typical, 30 * -known.min()) if (known < 0).any() else typical) or 1.0


def _shortfall(margins: Array) -> Array:
    """How badly each point breaks the rules; zero if it does not."""
    return np.fmax(-margins, 0).max(axis=0)
