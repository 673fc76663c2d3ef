"""Points spread over a domain, at which training looks for broken rules."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from symphys.model.model import Model
from symphys.model.rules import Rule
from symphys.model.values import Box
from symphys.symbolic.atoms import Array

if TYPE_CHECKING:
    from symphys.proof import Audit

_DECADES = 30.0
"""A positive input whose ends are further apart than this is spread evenly in its logarithm."""


@dataclass(frozen=True)
class Scope:
    """Rules, and the part of a box in which they are to hold.

    Points are the rows of a matrix, each input scaled to lie between 0 and 1.
    """

    rules: tuple[Rule, ...]
    box: Box
    where: tuple[Rule, ...] = ()

    def audit(self, model: Model, timeout: float) -> Audit:
        from symphys.proof import audit

        return audit(model, self.rules, self.box, self.where, timeout)

    def columns(self, points: Array) -> dict[str, Array]:
        found = {}
        for share, (name, (low, high)) in zip(points.T, self.box.items(), strict=True):
            logged = high > _DECADES * low > 0
            values = low * (high / low) ** share if logged else low + (high - low) * share
            found[name] = np.clip(values, low, high)
        return found

    def points(self, columns: Mapping[str, Array]) -> Array:
        """Undo `columns`. A row outside the box moves to its edge."""
        shares = []
        for name, (low, high) in self.box.items():
            scale: Any = np.log if high > _DECADES * low > 0 else np.asarray
            values, start, end = map(scale, (np.clip(columns[name], low, high), low, high))
            shares.append((values - start) / (end - start or 1.0))
        return np.column_stack(shares)

    def scatter(self, count: int, random: np.random.Generator) -> Array:
        """Draw points, half of them with some inputs at an end, where rules fail most often."""
        points = random.random((count, len(self.box)))
        at_end = random.random(points.shape) < random.uniform(-1, 1, (count, 1))
        return np.where(at_end, points.round(), points)

    def hunt(self, audit: Audit, count: int, random: np.random.Generator) -> Array:
        """Draw points everywhere, and more of them round each of the audit's witnesses."""
        witnesses = [self.points(finding.witness) for finding in audit if finding.witness]
        near = [around(witness, count // 8, random) for witness in witnesses]
        return np.vstack([self.scatter(count, random), *near])

    def inside(self, model: Model, points: Array) -> Array:
        """Keep the points that meet ``where`` and the model's requirements."""
        if conditions := (*self.where, *model.requires):
            return points[(self.margins(model, conditions, points) > 0).all(axis=0)]
        return points

    def margins(self, model: Model, rules: tuple[Rule, ...], points: Array) -> Array:
        """Return the margin of each part of the rules at each point, or NaN."""
        program = model.program(*(part.margin for rule in rules for part in rule.parts))
        values = np.array(program.evaluate(self.columns(points)))[:, : len(points)]
        return np.where(np.isfinite(values), values, np.nan)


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
