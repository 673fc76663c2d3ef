"""An objective and its conditions in floating point. Nothing here is trusted by a proof."""

from __future__ import annotations

import math
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import sympy

from symphys.model.rule_parts import Either, Equality, Single
from symphys.model.rules import Rule
from symphys.proof.claims.scope import Scope
from symphys.symbolic.atoms import Array
from symphys.symbolic.printing import source_text

_SAMPLES = 2048
EQUAL_WITHIN = 1e-9


def smooth(part: Single) -> sympy.Expr:
    """Return what is zero where an equality holds, or not negative where another part does."""
    return part.difference if isinstance(part, Equality) else part.margin


class Landscape:
    """An objective, which is to be small, and the conditions of a scope.

    Values have a row for the objective, then one for each of the ``parts``. Of the parts in each
    of the ``clauses``, one must hold.
    """

    def __init__(self, scope: Scope, objective: str) -> None:
        self.scope, self.objective = scope, objective
        clauses = [
            part.alternatives if isinstance(part, Either) else (part,)
            for rule in scope.where
            for part in rule.parts
        ]
        self.parts = [part for clause in clauses for part in clause]
        self.clauses = list(pairwise(accumulate(map(len, clauses), initial=1)))
        self.is_equality = np.array([False, *(isinstance(p, Equality) for p in self.parts)])
        self.program = scope.model.program(objective, *map(smooth, self.parts))

    def __call__(self, points: Array) -> Array:
        found = self.program.evaluate(self.scope.columns(points))
        return np.array([np.resize(values, points.shape[1]) for values in found], float)

    @cached_property
    def sample(self) -> Array:
        """Points that are scattered over the scope, some of them on its faces."""
        scope, random = self.scope, np.random.default_rng(0)
        count = _SAMPLES if scope.free else 1
        cells = scope.cells[:, :, random.integers(scope.cells.shape[2], size=count)]
        return scope.inside(cells, random.uniform(-0.1, 1.1, cells.shape[1:]))

    @cached_property
    def sizes(self) -> Array:
        """How much each row of values varies in the model itself."""
        values = Landscape.__call__(self, self.sample)
        sizes = np.ones(len(values))
        for row, own in enumerate(values):
            if len(own := own[np.isfinite(own)]):
                spread = np.abs(own - (np.median(own) if row else own.min()))
                sizes[row] = np.median(spread) or spread.max() or abs(own[0]) or 1.0
        return sizes

    def _shortfalls(self, values: Array) -> Array:
        scaled = values / self.sizes[:, None]
        short = np.where(self.is_equality[:, None], np.abs(scaled), np.maximum(-scaled, 0))
        return np.nan_to_num(short, nan=math.inf, posinf=math.inf)

    def violation(self, values: Array) -> Array:
        """Return how far each point is from meeting the conditions."""
        short = self._shortfalls(values)
        unmet = sum(short[start:end].min(axis=0) for start, end in self.clauses)
        return np.where(np.isfinite(values[0]), unmet, math.inf)

    def meets(self, values: Array, first: int = 1) -> np.ndarray:
        """Return where the objective has a value, and the conditions from some row on hold."""
        strict = np.array([[False], *([part.strict] for part in self.parts)])
        met = np.where(strict, values > 0, values >= 0)
        met[self.is_equality] = self._shortfalls(values)[self.is_equality] <= EQUAL_WITHIN
        clauses = (met[start:end].any(axis=0) for start, end in self.clauses if start >= first)
        return np.all([np.isfinite(values[0]), *clauses], axis=0)

    def nearest_parts(self, values: Array) -> np.ndarray:
        """Return for each point which part of each clause it is nearest to meeting."""
        short, chosen = self._shortfalls(values), np.zeros(values.shape, bool)
        for start, end in self.clauses:
            chosen[start + short[start:end].argmin(axis=0), np.arange(values.shape[1])] = True
        return chosen

    def ranked(self, points: Array, count: int) -> Array:
        """Return the best points: by the conditions first, and by both at once."""
        violation = self.violation(values := self(points))
        merit = values[0] / self.sizes[0] + 3 * violation
        orders = np.array([np.lexsort((values[0], violation)), np.argsort(merit, kind="stable")])
        order = list(dict.fromkeys(orders[:, :count].T.ravel().tolist()))
        return points[:, [k for k in order if violation[k] < math.inf][:count]]

    def combination(self, weights: dict[int, float]) -> str:
        """Return a weighted sum of some parts, as text."""
        # Multiplied out, since a proof clips a whole margin at zero and so loses its slope.
        terms = (
            (weight, term)
            for row, weight in weights.items()
            for term in sympy.Add.make_args(smooth(self.parts[row - 1]))
        )
        return " + ".join(f"({weight!r})*({source_text(part)})" for weight, part in terms)

    def allows(self, point: Array) -> bool:
        """Whether a point that meets the conditions passes any further check."""
        return True

    def checkable(self) -> tuple[Rule, ...]:
        """Return the conditions, with room in each equality, which no float may meet exactly."""
        rules: list[Rule] = []
        rows = iter(self.clauses)
        for rule in self.scope.where:
            own = [range(*next(rows)) for _ in rule.parts]
            if any(self.is_equality[row] for clause in own for row in clause):
                rules += [Rule(" or ".join(map(self._loosened, clause))) for clause in own]
            else:
                rules.append(rule)
        return tuple(rules)

    def _loosened(self, row: int) -> str:
        part = self.parts[row - 1]
        room = EQUAL_WITHIN * float(self.sizes[row]) * bool(self.is_equality[row])
        return f"{source_text(part.margin)} {'>' if part.strict else '>='} {-room!r}"
