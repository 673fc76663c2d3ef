"""Cross-validate the prior and its decay, then train the members.

Nothing here reads a clock. The effort is planned from the sizes, so a seed fixes the result.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.networks.stack import Stack
from symphys.training.recipes.ensembles.early import on_all_rows, stopped_early
from symphys.training.recipes.ensembles.members import is_trained
from symphys.training.recipes.ensembles.polish import polished
from symphys.training.recipes.ensembles.regression import Regression, Run, descend
from symphys.training.rows.points import deal

MEMBERS = 12
_FOLDS = 5
_ROWS_TO_CHOOSE, _ROWS_TO_CALIBRATE = 600, 3000
_FIRST_DECAYS = (0.003, 0.03, 0.3, 3.0, 30.0)
_SECOND_DECAYS = 10 ** np.array([-0.5, 0, 0.5])
"""Both priors then try these multiples of what the first round favours."""

_TRIALS = len(_FIRST_DECAYS) + 1 + 2 * len(_SECOND_DECAYS)
_TRIAL_SHARE, _LEAST_TRIAL = 0.2, 800
"""A trial of one setting gets this share of the steps, or more if it needs them to overfit."""

_HEAD_START = 1.5
"""Short trials underrate the gentle prior, by about this share over the root of the rows."""

_CAUTION = 0.005
"""They also overfit less than full runs, so their errors are divided by this power of the decay."""

_WORTH_WEIGHTS = 0.95

_WORK = 3.5e10
"""The multiply-adds of forward passes that a table of up to 1,000 rows may cost."""

_CLEAN_DECAY, _CLEAN_ERROR = 0.02, 0.01
"""Under either, the data may be clean enough for the polish."""

_FEW_ROWS = 100
"""So few rows can hide that they are clean, and the polish costs little to try."""


class Effort(NamedTuple):
    members: int
    folds: int
    steps: int
    batch: int
    work: float


class Ensemble(NamedTuple):
    """Each member's weights, and predictions at some rows from networks that never saw them."""

    weights: Array
    held_rows: np.ndarray
    held_predictions: Array
    converged: bool


def plan(stack: Stack, rows: int, steps: int | None) -> Effort:
    """Fit the effort to the table. A large network gets fewer members and folds, then steps."""
    batch = min(rows, 128 if rows < 4000 else 256)
    work = _WORK * max(1.0, rows / 1000) ** 0.6
    affordable = work / (batch * (stack.size + 15 * sum(stack.widths[1:])))
    wanted = steps or round(400 * rows**0.4)
    folds = min(rows, _FOLDS, math.ceil(_ROWS_TO_CHOOSE * _FOLDS / rows))
    runs_per_fold = _TRIAL_SHARE * _TRIALS
    share = min(1.0, 1.5 * affordable / (wanted * (MEMBERS + runs_per_fold * folds)))
    members, folds = max(1, round(MEMBERS * share)), max(1, round(folds * share))
    allowed = max(1000, round(affordable / (members + runs_per_fold * folds)))
    return Effort(members, folds, steps or min(wanted, allowed), batch, work)


def train_ensemble(
    regression: Regression,
    members: int | None,
    steps: int | None,
    random: np.random.Generator,
    n_jobs: int | None,
    pattern: Callable[[Array], float],
) -> Ensemble:
    """Train members that each hold out a few rows, from which the error is then judged.

    If the number of members is given, they see every row, and other networks are the judges.
    """
    if not steps and (early := stopped_early(regression, pattern, random.spawn(1)[0])):
        chosen = on_all_rows(regression, early, members, random) if members else early
        weights = np.array(list(map(regression.weights, chosen)))
        return Ensemble(weights, *regression.held_out(early), converged=True)
    rows = regression.rows
    effort = plan(regression.stack, rows, steps)
    regression, share, decays = _choose(regression, effort, random, n_jobs)

    def runs(held: list[np.ndarray]) -> list[Run]:
        gentle = (np.arange(len(held)) + 0.5) / len(held) < share
        settings = [(flag, decays[flag]) for flag in gentle.tolist()]
        return _runs(regression, settings, held, _seeds(len(held), random))

    count, parts = (effort.folds, _FOLDS) if members else (effort.members, MEMBERS)
    most = math.ceil(_ROWS_TO_CALIBRATE / count)
    held = [
        _first(regression, fold, most) for fold in deal(regression.clusters, parts, random)[:count]
    ]
    started = runs(held) + runs([np.arange(0)] * (members or 0))
    trained = descend(regression, started, effort.steps, effort.batch, n_jobs)
    judges, chosen = trained[:count], trained[count:] or trained
    clean = decays[share > 0.5] < _CLEAN_DECAY or regression.error(judges, 2) < _CLEAN_ERROR
    if clean or rows <= _FEW_ROWS:
        finer = polished(regression, judges, chosen, members, effort.work, effort.steps, random)
        judges, chosen = finer or (judges, chosen)
    weights = np.array(list(map(regression.weights, chosen)))
    return Ensemble(weights, *regression.held_out(judges), is_trained(regression, chosen[0]))


def _first(regression: Regression, fold: np.ndarray, most: int) -> np.ndarray:
    """Return about so many rows of a fold, in whole clusters."""
    return fold[np.isin(regression.clusters[fold], regression.clusters[fold[:most]])]


def _choose(
    regression: Regression, effort: Effort, random: np.random.Generator, n_jobs: int | None
) -> tuple[Regression, float, list[float]]:
    """Return the weighted rows, the share of gentle members, and the decay for each prior."""
    dealt = deal(regression.clusters, _FOLDS, random)[: effort.folds]
    held = [_first(regression, fold, _ROWS_TO_CALIBRATE) for fold in dealt if len(fold)]
    steps = math.ceil(max(effort.steps * _TRIAL_SHARE, min(effort.steps / 2, _LEAST_TRIAL)))
    # Shared starts, shared batches and absolute errors make the comparison less a matter of luck.
    seeds, folds = _seeds(len(held), random), len(held)
    rows = min(sum(map(len, held)), _ROWS_TO_CHOOSE)

    def trials(table: Regression, settings: list[tuple[bool, float]]) -> list[list[Run]]:
        runs = [run for own in settings for run in _runs(table, [own] * folds, held, seeds)]
        runs = descend(table, runs, steps, effort.batch, n_jobs)
        return [runs[start : start + folds] for start in range(0, len(runs), folds)]

    def score(runs: list[Run]) -> float:
        return regression.error(runs) / runs[0].decay ** _CAUTION

    def consensus(decays: Any, errors: Any) -> float:
        return math.exp(_support(errors, rows) @ np.log(decays))

    first = trials(regression, [(True, decay) for decay in _FIRST_DECAYS])
    decays = consensus(_FIRST_DECAYS, list(map(score, first))) * _SECOND_DECAYS
    best = min(first, key=score)
    if evened := regression.evened(best):
        # Large errors may be the network's own and not noise, so weights must prove their worth.
        (rival,) = trials(evened, [(True, best[0].decay)])
        if regression.error(rival) < _WORTH_WEIGHTS * regression.error(best):
            regression = regression.evened(rival) or evened
    second = trials(regression, [(gentle, decay) for gentle in (False, True) for decay in decays])
    errors = np.reshape(list(map(score, second)), (2, -1))
    lead = 1 + _HEAD_START / math.sqrt(max(regression.rows, 100))
    # A mixture of priors is often better than either, so this vote is softer.
    share = float(_support(errors.min(axis=1) / [1, lead], rows / 4)[1])
    return regression, share, [consensus(decays, own) for own in errors]


def _support(errors: Any, rows: float) -> Array:
    """Share a vote among the choices that so many rows cannot tell from the best."""
    losses = np.clip(errors, 1e-100, 1e100)
    support = (losses.min() / losses) ** (3 * math.sqrt(rows))
    return support / support.sum()


def _seeds(count: int, random: np.random.Generator) -> list[int]:
    return random.integers(2**62, size=count).tolist()


def _runs(
    regression: Regression,
    settings: list[tuple[bool, float]],
    held: list[np.ndarray],
    seeds: list[int],
) -> list[Run]:
    runs = []
    for (gentle, decay), rows, seed in zip(settings, held, seeds, strict=True):
        drawn = regression.network.draw(np.random.default_rng([seed, 1]))
        runs.append(Run(gentle, decay, rows, seed, regression.shapes[gentle].start(drawn)))
    return runs
