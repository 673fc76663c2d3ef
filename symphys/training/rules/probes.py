"""Points spread over a domain, at which training looks for broken rules."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symphys.model.model import Model
from symphys.model.rules import Rule
from symphys.model.values import Box
from symphys.proof import Audit, audit_or_abort, worst_points
from symphys.proof.claims.scope import Scope
from symphys.symbolic.atoms import Array


@dataclass(frozen=True)
class Probes:
    """Rules, and where they are to hold.

    Points are the rows of a matrix. Each input is scaled to lie between 0 and 1, through its
    logarithm if the audit would take that.
    """

    rules: tuple[Rule, ...]
    scope: Scope

    @classmethod
    def of(cls, audit: Audit) -> Probes:
        return cls(audit.rules, audit.scope)

    @property
    def box(self) -> Box:
        return self.scope.box

    def audit(
        self, model: Model, timeout: float | None = None, effort: float | None = None
    ) -> Audit:
        """Audit for some seconds, or with an ``effort`` that is worth about so many."""
        scope = self.scope
        return audit_or_abort(
            model, self.rules, self.box, scope.where, timeout, data=scope.rows, effort=effort
        )

    def columns(self, points: Array) -> dict[str, Array]:
        scope = self.scope
        found = scope.columns(scope.inside(scope.whole, points.T[: len(scope.free)]))
        return {name: found[name] + np.zeros(len(points)) for name in scope.box}

    def points(self, columns: Mapping[str, Any]) -> Array:
        """Undo `columns`. A row outside the box moves to its edge."""
        scope = self.scope
        if not scope.free:
            return np.zeros((1, 1))
        values = np.clip(np.vstack([columns[name] for name in scope.free]), *scope.whole)
        return ((scope.warped(values) - scope.warped(scope.whole)[0]) / scope.extent).T

    def scatter(self, count: int, random: np.random.Generator) -> Array:
        """Draw points, half of them with some inputs at an end, where rules fail most often."""
        points = random.random((count, len(self.scope.free) or 1))
        at_end = random.random(points.shape) < random.uniform(-1, 1, (count, 1))
        return np.where(at_end, points.round(), points)

    def hunt(self, audit: Audit, count: int, random: np.random.Generator) -> Array:
        """Draw points everywhere, and more of them round each of the audit's witnesses."""
        witnesses = [self.points(finding.witness) for finding in audit if finding.witness]
        near = [around(witness, count // 8, random) for witness in witnesses]
        return np.vstack([self.scatter(count, random), *near])

    def worst(self, model: Model, seed: int) -> Array:
        """Return the points to which a descent on each rule's margin leads."""
        found = [
            worst_points(own.model, rule, own.box, self.scope.where, seed=seed)[0]
            for _, own in replace(self.scope, model=model.rates()).groups()
            for rule in self.rules
        ]
        return np.vstack(list(map(self.points, found)))

    def inside(self, model: Model, points: Array) -> Array:
        """Keep the points that meet ``where`` and the model's requirements."""
        if conditions := (*self.scope.where, *self.scope.model.requires):
            return points[(self.margins(model, conditions, points) > 0).all(axis=0)]
        return points

    def margins(self, model: Model, rules: tuple[Rule, ...], points: Array) -> Array:
        """Return the margin at each point, or NaN, in a row for each group and part of a rule."""
        parts, columns = [p.margin for rule in rules for p in rule.parts], self.columns(points)
        groups = replace(self.scope, model=model.rates()).groups()
        values = np.vstack(
            [own.model.program(*parts).evaluate(columns | held(own, points)) for _, own in groups]
        )
        return np.where(np.isfinite(values), values, np.nan)


def held(scope: Scope, points: Array) -> dict[str, Array]:
    """Return the inputs that one group holds fixed, such as its own label."""
    return {name: np.full(len(points), value) for name, value in scope.fixed.items()}


def around(points: Array, count: int, random: np.random.Generator) -> Array:
    """Return the points, and ``count`` neighbours at all distances."""
    if not len(points):
        return points
    centres = points[random.integers(len(points), size=count)]
    reach = 10 ** random.uniform(-2.5, -0.7, (count, 1))
    return np.vstack([points, np.clip(centres + reach * random.normal(size=centres.shape), 0, 1)])


def far_apart(points: Array, worth: Array, count: int, taken: Array) -> Array:
    """Choose points one by one, by their worth times their distance from those already taken."""
    from scipy.spatial import KDTree

    distances = KDTree(taken).query(points)[0] if len(taken) else np.ones(len(points))
    chosen: list[int] = []
    while len(chosen) < count and (scores := worth * distances).max(initial=0) > 0:
        chosen.append(int(scores.argmax()))
        distances = np.minimum(distances, np.linalg.norm(points - points[chosen[-1]], axis=1))
    return points[chosen]
