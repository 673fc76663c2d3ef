"""Levenberg-Marquardt steps for a member, along a path of falling weight decay.

On clean data this gains the digits that Adam cannot.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np

from symphys.training.optimisers.damping import Damping
from symphys.training.optimisers.marquardt import marquardt
from symphys.training.recipes.ensembles.members import Member
from symphys.training.recipes.ensembles.regression import Regression, Run

_SHRINK = 0.65
_LEAST_DECAY = 1e-9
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


def _path(regression: Regression, run: Run, rows: np.ndarray) -> Iterator[Run]:
    """Yield the run after each step, for ever."""
    first = Member(regression, run, rows)
    control = Damping(first.space, first.prior.strengths)
    while True:
        found = marquardt(Member(regression, run, rows), run.coordinates, 1, control=control)
        yield (run := run._replace(coordinates=found.vector))
        run = run._replace(decay=max(run.decay * _SHRINK, _LEAST_DECAY))
