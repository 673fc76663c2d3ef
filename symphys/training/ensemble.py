"""The recipe for a lone network: cross-validate the weight decay, then train several members.

Nothing here reads a clock. The effort is planned from the sizes, so a seed fixes the result.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.polish import polish
from symphys.training.regression import Regression, descend
from symphys.training.signs import draw
from symphys.training.stack import Stack

MEMBERS = 8
_FOLDS = 10
_ROWS_TO_JUDGE = 600
_DECAYS = np.array([0.002, 0.02, 0.2, 2.0, 20.0])
_TRIAL_SHARE, _LEAST_TRIAL = 0.2, 300
"""A trial of one decay gets this share of the steps, but enough of them to overfit."""

_WORK = 3.5e10
"""The multiply-adds of forward passes that a table of up to 1,000 rows may cost."""

_CLEAN_DECAY, _CLEAN_ERROR = 0.02, 0.01
"""Under either, the data may be clean enough for the polish."""

_POLISH_STEPS = 40
_POLISH_PATIENCE = 6
_POLISH_GAIN = 0.5
"""The polish is kept only if it leaves less than this share of the held-out squared error."""


class Effort(NamedTuple):
    members: int
    folds: int
    steps: int
    batch: int
    work: float
    spare: bool


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Each member's weights, and the last layer at some rows from networks that never saw them."""

    weights: Array
    decay: float
    held_rows: Array
    held_outputs: Array


def plan(stack: Stack, rows: int, members: int | None, steps: int | None) -> Effort:
    """Fit the effort to the table. A large network gets fewer members and folds, then steps."""
    batch = min(rows, 128 if rows < 4000 else 256)
    work = _WORK * max(1.0, rows / 1000) ** 0.6
    affordable = work / (batch * (stack.size + 15 * sum(stack.widths[1:])))
    wanted = steps or round(400 * rows**0.4)
    folds = min(rows, _FOLDS, math.ceil(_ROWS_TO_JUDGE * _FOLDS / rows))
    runs_per_fold = 1 + _TRIAL_SHARE * (len(_DECAYS) + 2)
    share = min(1.0, 1.5 * affordable / (wanted * (MEMBERS + runs_per_fold * folds)))
    count, folds = max(1, round(MEMBERS * share)), max(1, round(folds * share))
    allowed = max(1000, round(affordable / (count + runs_per_fold * folds)))
    spare = not steps and allowed >= wanted
    return Effort(members or count, folds, steps or min(wanted, allowed), batch, work, spare)


def train_ensemble(
    regression: Regression, members: int | None, steps: int | None, random: np.random.Generator
) -> Ensemble:
    """Train the members on all rows, beside one network for each fold that is held out."""
    every = np.arange(len(regression.features))
    effort = plan(regression.stack, len(every), members, steps)
    held = np.array_split(random.permutation(every), min(len(every), _FOLDS))[: effort.folds]
    kept = [np.delete(every, rows) for rows in held]

    starts = draw(regression.stack, regression.bounds, len(kept) + effort.members, random)

    def try_decays(decays: Array) -> dict[float, float]:
        # Shared starts and absolute errors both make the comparison less a matter of luck.
        trials = descend(
            regression,
            np.tile(starts[: len(kept)], (len(decays), 1)),
            kept * len(decays),
            np.repeat(decays, len(kept)),
            max(round(effort.steps * _TRIAL_SHARE), min(effort.steps, _LEAST_TRIAL)),
            effort.batch,
            random,
        )
        groups = zip(decays, np.split(trials, len(decays)), strict=True)
        return {decay: _error(regression, group, held, power=1) for decay, group in groups}

    errors = try_decays(_DECAYS)
    errors |= try_decays(min(errors, key=errors.__getitem__) * 10 ** np.array([-0.5, 0.5]))
    decay = _consensus(errors, sum(map(len, held)))
    rows, decays = kept + [every] * effort.members, np.full(len(starts), decay)

    def train(weights: Array) -> list[np.ndarray]:
        weights = descend(regression, weights, rows, decays, effort.steps, effort.batch, random)
        return np.split(weights, [len(kept)])

    judges, weights = train(starts)
    if decay < _CLEAN_DECAY or _error(regression, judges, held) < _CLEAN_ERROR:
        rough = _ensemble(regression, weights, decay, judges, held)
        if polished := _polished(regression, rough, judges, held, members, effort.work, random):
            return polished
        if decay < _CLEAN_DECAY and effort.spare:
            judges, weights = train(np.concatenate([judges, weights]))
    return _ensemble(regression, weights, decay, judges, held)


def _consensus(errors: dict[float, float], rows: int) -> float:
    """Return the geometric mean of the decays that so many rows cannot tell from the best."""
    losses = np.clip(list(errors.values()), 1e-100, 1e100)
    support = (losses.min() / losses) ** (3 * math.sqrt(rows))
    return float(np.exp(np.average(np.log(list(errors)), weights=support)))


def _error(regression: Regression, judges: Array, held: list[np.ndarray], power: int = 2) -> float:
    misses = np.concatenate(list(map(regression.residuals, judges, held)))
    return float(np.nan_to_num(np.mean(np.abs(misses) ** power), nan=np.inf))


def _ensemble(
    regression: Regression, weights: Array, decay: float, judges: Array, held: list[np.ndarray]
) -> Ensemble:
    outputs = np.concatenate(list(map(regression.outputs, judges, held)))
    return Ensemble(weights, decay, np.concatenate(held), outputs)


def _polished(
    regression: Regression,
    rough: Ensemble,
    judges: Array,
    held: list[np.ndarray],
    members: int | None,
    work: float,
    random: np.random.Generator,
) -> Ensemble | None:
    """Return the ensemble after as many Gauss-Newton steps as the held-out rows reward, if any."""
    size, total = regression.stack.size, len(regression.features)

    def runs_affordable(rows: int) -> int:
        # Large matrix products run several times faster than the small ones of `descend`.
        return int(3 * work / (_POLISH_STEPS * rows * size * (min(rows, size) + 300)))

    rows = total
    while rows > 500 and runs_affordable(rows) < 2:
        rows = rows * 4 // 5
    if (runs := runs_affordable(rows)) < 2:
        return None
    order, held = random.permutation(total), held[: runs // 2]
    judges = judges[: len(held)]
    paths = [
        polish(regression, weights, order[~np.isin(order, out)][:rows], rough.decay)
        for weights, out in zip(judges, held, strict=True)
    ]
    best, best_step = first, _ = _error(regression, judges, held), 0
    for step, trial in enumerate(islice(zip(*paths, strict=True), _POLISH_STEPS), 1):
        if (error := _error(regression, np.array(trial), held)) < best:
            best, best_step, judges = error, step, np.array(trial)
        if step - best_step >= _POLISH_PATIENCE:
            break
    if not best < _POLISH_GAIN * first:
        return None
    weights = [
        next(islice(polish(regression, start, order[:rows], rough.decay), best_step - 1, None))
        for start in rough.weights[: members or min(3, runs - len(held))]
    ]
    return _ensemble(regression, np.array(weights), rough.decay, judges, held)
