"""Rounds of promising starts for a law, from its equations and the best fit so far."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import Solution
from symphys.training.problem.problem import Problem
from symphys.training.recipes.laws.anatomy import Anatomy
from symphys.training.recipes.laws.draws import Draws
from symphys.training.recipes.laws.frequencies import Signals
from symphys.training.recipes.laws.swarm import Swarm
from symphys.training.rows.points import equal_rows
from symphys.training.rows.targets import Target

_SAMPLE = 300
_DRAWS = 24
"""For each parameter that is not linear."""
_MOST_VALUES = 2**22
_FINALISTS = 2
_ALL_AFRESH = 2
_GROUPS_IN_VAIN = 2


class Proposals:
    """Each round draws some starts afresh, and others that differ from the best in one feature.

    ``confirmed`` says that the last round drew all its starts afresh, and led back to the best.
    """

    def __init__(
        self,
        problem: Problem,
        law: Anatomy,
        targets: Sequence[Target],
        steps: int | None,
        random: np.random.Generator,
    ) -> None:
        self.problem, self.law, self.steps, self.random = problem, law, steps, random
        self.swarm, self.rounds, self.confirmed = Swarm(problem, targets), 0, False
        self.points, params = problem.data.response.points, problem.coordinates.free
        self.everything = np.ones(len(params), bool)
        self.grouped = np.array([param.per is not None for param in params.values()])
        features = np.array([[name in own for name in params] for own in law.features], bool)
        features = np.vstack([*features, np.eye(len(params), dtype=bool)]) & ~self.swarm.linear
        self.features = np.unique(features[features.any(axis=1)], axis=0)
        codes = [self.points.groups[param.per][1] for param in params.values() if param.per]
        self.cells = equal_rows(codes, problem.rows) if codes else np.zeros(problem.rows, int)

    def __call__(self, best: Solution) -> list[Array]:
        """Return the next round's starts. Those that only lead back to the best are left out."""
        self.rounds += 1
        rows = np.arange(self.problem.rows)
        errors = self._errors(best.vector)
        if self.grouped.any():
            return self._for_groups(best, errors)
        known = self.problem.coordinates.values(best.vector)
        points, costs, level = self._search(rows, known, self.everything, errors)
        afresh = np.count_nonzero(~self.swarm.linear) <= _ALL_AFRESH
        self.confirmed = bool(afresh and abs(costs[0] - level) < 1e-3 * level)
        distinct = np.r_[True, np.diff(costs) > 1e-3 * costs[1:]] & (costs < math.inf)
        # On many rows, a descent costs too much to spend on a start that is behind.
        hope = 3 if len(rows) < 10 * _SAMPLE else 1
        new = distinct & ~(np.abs(costs - level) < 1e-5 * level) & (costs < hope * level)
        return [self._with(best.vector, 0, point) for point in points[new][:_FINALISTS]]

    def _errors(self, vector: Array) -> Array:
        point = self.problem.at(vector)
        return np.nan_to_num(point.residuals[point.places], posinf=1e100, neginf=-1e100)

    def _search(
        self, rows: np.ndarray, known: Array, free: np.ndarray, errors: Array
    ) -> tuple[Array, Array, float]:
        """Return the best points for some rows, their costs, and the cost of the known point."""
        swarm, random = self.swarm, self.random
        total, effort = len(rows), min(self.rounds, 3)
        if total > (size := _SAMPLE * (4 if self.rounds % 4 == 0 else 1)):
            # A narrow feature that the fit has missed must be in the sample.
            misfit = np.minimum(errors[:, rows] ** 2, 1e100).sum(axis=0) + 1e-300
            odds = 3 + misfit / misfit.mean()
            rows = random.choice(rows, size, replace=False, p=odds / odds.sum())
        level = float(swarm.costs(known[None], rows)[0])
        shaping = max(int((free & ~swarm.linear).sum()), 1)
        count = _DRAWS * shaping * effort
        count = max(min(count, _MOST_VALUES // (errors[:, rows].size * (1 + len(free)))), 8)
        redrawn = np.tile(free, (count, 1))
        if shaping > _ALL_AFRESH and level < math.inf:
            picks = self.features[random.integers(len(self.features), size=(2, count // 2))]
            redrawn[: count // 2] &= picks[0] | picks[1] & (random.random((count // 2, 1)) < 0.3)
        target = random.integers(len(errors))
        used = swarm.factors[target, rows] > 0
        observed = swarm.observed[target, rows]
        observed = np.where(used, observed, observed[used].mean() if used.any() else 0.0)
        columns = {
            name: values[rows] if values.ndim else values
            for name, values in {**self.points.columns, **swarm.known}.items()
        }
        missed = errors[target, rows] if level < math.inf else observed
        signals = Signals(np.array([observed, missed]), total)
        kept = np.where(redrawn, np.nan, known)
        wanted = np.where(swarm.factors[:, rows] > 0, swarm.measured[:, rows], np.nan)
        outputs = dict(zip(swarm.quantities, wanted, strict=True))
        draws = [
            Draws(self.law, swarm.params, columns, signals, part, random).granting(outputs)
            for part in (kept[shift::effort] for shift in range(effort))
        ]
        early = min(self.steps or 4, 4)
        stages = (count // 6, early), (max(count // 24, 3), min((self.steps or 14) - early, 10))
        return *swarm.race(np.vstack(draws), rows, free, stages), level

    def _for_groups(self, best: Solution, errors: Array) -> list[Array]:
        """Mend the worst groups of the best fit; or start from one group's fit, or from all's."""
        starts = [self._mended(best.vector, errors)] if best.cost < math.inf else []
        if starts and self.rounds == 1 and self.grouped.all():
            return starts
        lead = self.cells == self.random.choice(self.cells)
        alone = self.rounds % 2 and lead.sum() > 2 * len(self.grouped)
        rows = np.flatnonzero(lead | (not alone))
        known = self._known(best.vector, rows[0])
        points, costs, _ = self._search(rows, known, self.everything, errors)
        if costs[0] < math.inf:
            fresh = self._with(best.vector, slice(None), points[0])
            starts.append(self._mended(fresh, self._errors(fresh)))
        return [vector for vector in starts if (vector != best.vector).any()]

    def _mended(self, vector: Array, errors: Array) -> Array:
        """Search each group's own parameters, the worst fitted first, for as long as that helps."""
        cells, sizes, vain = self.cells, np.bincount(self.cells), 0
        data = self.swarm.observed * self.swarm.factors
        centred = data - np.array([np.bincount(cells, own) / sizes for own in data])[:, cells]
        misfits, spreads = (np.bincount(cells, (v**2).sum(axis=0)) for v in (errors, centred))
        for cell in np.argsort(-misfits / (spreads + 1e-2 * spreads.mean() + misfits.mean())):
            rows = np.flatnonzero(self.cells == cell)
            known = self._known(vector, rows[0])
            points, costs, level = self._search(rows, known, self.grouped, errors)
            if costs[0] < 0.99 * level:
                vector = self._with(vector, rows[0], points[0])
            vain = 0 if costs[0] < 0.7 * level else vain + 1
            if vain >= _GROUPS_IN_VAIN * self.rounds:
                break
        return vector

    def _slots(self, rows: int | slice) -> list[np.ndarray]:
        """Return for each parameter the places in a vector of its values at some rows."""
        coordinates = self.problem.coordinates
        return [
            coordinates.places[name].start + (self.points.groups[p.per][1][rows] if p.per else 0)
            for name, p in coordinates.free.items()
        ]

    def _known(self, vector: Array, row: int) -> Array:
        return self.problem.coordinates.values(vector)[self._slots(row)]

    def _with(self, vector: Array, rows: int | slice, point: Array) -> Array:
        """Return a vector in which some rows have the parameter values of a point."""
        vector, values = vector.copy(), np.where(self.swarm.logs, np.log(point), point)
        for slots, value in zip(self._slots(rows), values, strict=True):
            vector[slots] = value
        return self.problem.space.clip(vector)
