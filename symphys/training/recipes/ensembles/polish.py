"""Levenberg-Marquardt steps for a member, along a path of falling weight decay.

On clean data this gains the digits that Adam cannot.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.optimisers.damping import Damping
from symphys.training.optimisers.interface import Jacobian, Linearised, Prior, Space
from symphys.training.optimisers.marquardt import is_settled, marquardt
from symphys.training.recipes.ensembles.priors import Shape
from symphys.training.recipes.ensembles.regression import Regression, Run

_SHRINK = 0.65
_LEAST_DECAY = 1e-9
_ROWS_TO_JUDGE = 600
_STEPS, _PATIENCE = 40, 8
_MEMBERS = 3
_GAIN = 0.5
"""The polish is kept only if it leaves less than this share of the held-out absolute error."""


def polished(
    regression: Regression,
    judges: list[Run],
    members: list[Run],
    count: int | None,
    work: float,
    steps: int,
    random: np.random.Generator,
) -> tuple[list[Run], list[Run]] | None:
    """Return judges and members after as many steps as the held-out rows reward, if any."""
    size, total = regression.stack.size, regression.rows

    def affordable(rows: int) -> int:
        # Large matrix products run several times faster than the small ones of `descend`.
        return int(3 * work / (_STEPS * rows * size * (min(rows, size) + 300)))

    rows = total
    while rows > 500 and affordable(rows) < 2:
        rows = rows * 4 // 5
    if (runs := affordable(rows)) < 2:
        return None
    order = random.permutation(total)
    judges = [judge for judge in judges if len(judge.held)][: runs // 2]
    paths = [_path(regression, run, order[~np.isin(order, run.held)][:rows]) for run in judges]
    best, best_step = first, _ = regression.error(judges), 0
    for step, trial in enumerate(islice(zip(*paths, strict=True), min(_STEPS, steps)), 1):
        if (error := regression.error(trial)) < best:
            best, best_step, judges = error, step, list(trial)
        if step - best_step >= _PATIENCE:
            break
    if not best < _GAIN * first:
        return None
    members = members[: count or min(_MEMBERS, runs - len(judges))]
    paths = [_path(regression, run, order[:rows]) for run in members]
    return judges, [next(islice(path, best_step - 1, None)) for path in paths]


class _Member:
    """The problem of one run at some rows, in the coordinates that decay."""

    floor = 0.0

    def __init__(self, regression: Regression, run: Run, rows: np.ndarray) -> None:
        self.regression, self.rows = regression, rows
        self.shape, every = Shape(regression.stack, run.gentle), np.ones(len(run.coordinates), bool)
        self.space = Space(*regression.network.bounds, 1.0 * every, ~every, every)
        self.prior = Prior(run.decay * self.shape.shares(run.coordinates))

    def at(self, vector: Array) -> Linearised:
        return _Point(self, vector)


class _Point(Linearised):
    def __init__(self, member: _Member, vector: Array) -> None:
        self.member, regression = member, member.regression
        weights, features = member.shape.weights(vector), regression.features[:, member.rows]
        self.trace = regression.stack.forward(weights, features)
        self.residuals, self.slopes = regression.misfit(self.trace.outputs[0], member.rows)
        cost = float(self.residuals @ self.residuals)
        self.cost = cost if cost < math.inf else math.inf

    @cached_property
    def _jacobian(self) -> Array:
        by_weights = self.member.regression.stack.jacobian(self.trace, self.slopes[None])[0]
        return self.member.shape.pull(np.ascontiguousarray(by_weights.T)).T

    def jacobians(self) -> Iterator[tuple[Any, Jacobian]]:
        yield slice(None), self._jacobian


def _path(regression: Regression, run: Run, rows: np.ndarray) -> Iterator[Run]:
    """Yield the run after each step, for ever."""
    first = _Member(regression, run, rows)
    control = Damping(first.space, first.prior.strengths)
    while True:
        found = marquardt(_Member(regression, run, rows), run.coordinates, 1, control=control)
        yield (run := run._replace(coordinates=found.vector))
        run = run._replace(decay=max(run.decay * _SHRINK, _LEAST_DECAY))


def is_trained(regression: Regression, run: Run) -> bool:
    """Whether refitting the run's last layer would gain little."""
    seen = np.delete(np.arange(regression.rows), run.held)
    sample = seen[:: 1 + len(seen) // _ROWS_TO_JUDGE]
    member = _Member(regression, run._replace(decay=run.decay * len(sample) / len(seen)), sample)
    last_layer = np.arange(regression.stack.size) >= regression.stack.cuts[-1][0]
    return is_settled(member, run.coordinates, last_layer)
