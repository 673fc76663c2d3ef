"""Stops early on easy data: a few members by L-BFGS, kept if more effort could gain little."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.optimisers.jolts import jolted
from symphys.training.optimisers.lbfgs import lbfgs
from symphys.training.recipes.ensembles.members import Member
from symphys.training.recipes.ensembles.regression import Regression, Run
from symphys.training.rows.points import deal

_MEMBERS = 6
_DECAYS = (3.0, 0.6, 0.12, 0.024, 0.005, 0.001, 2e-4, 4e-5, 8e-6, 2e-6)
_ITERATIONS, _WEAK = 30, 0.01
"""Under weaker decay the valley is narrow, and takes three times as many iterations."""
_ROWS = (101, 5000)
"""Fewer rows cannot show that their errors are noise, and more are slow to visit all at once."""
_MOST_WEIGHTS = 3000
_GAIN = 0.97
_TRIED = 0.2
"""Under stronger decay, errors may rest at those of a plane before they fall further."""
_PATTERN, _WAVE = 2.6, 3.6
"""In standard errors. Noise passes each about once in 200 tables."""
_DISAGREEMENT = 0.1
"""The members' variance about their mean, as a share of that of their errors."""


def stopped_early(
    regression: Regression, pattern: Callable[[Array], float], random: np.random.Generator
) -> list[Run] | None:
    """Return members that agree, and whose held-out errors have stopped falling and are noise.

    ``pattern`` measures how far errors at every row are from noise.
    """
    clusters, stack = len(np.unique(regression.clusters)), regression.stack
    if not (_ROWS[0] <= clusters <= regression.rows <= _ROWS[1]) or stack.size > _MOST_WEIGHTS:
        return None
    shape = regression.shapes[True]
    runs = [
        Run(True, 0.0, held, 0, shape.start(regression.network.draw(random)))
        for held in deal(regression.clusters, _MEMBERS, random)
    ]
    best, least = runs, math.inf
    for decay in _decays(regression):
        runs = [_descend(regression, run._replace(decay=decay), random) for run in runs]
        error, before = regression.error(runs, 2), least
        best, least = (runs, error) if error < least else (best, least)
        if (
            decay < _TRIED
            and error > _GAIN * before
            and _is_noise(regression, best, least, pattern)
        ):
            return best
        if decay < _TRIED and error > least:
            return None
    return None


def on_all_rows(
    regression: Regression, judges: list[Run], count: int, random: np.random.Generator
) -> list[Run]:
    """Return so many members that have seen every row, under the judges' decay."""
    runs, none = judges[:count], np.arange(0)
    for _ in range(count - len(runs)):
        start = regression.shapes[True].start(regression.network.draw(random))
        run = Run(True, 0.0, none, 0, start)
        for decay in (decay for decay in _decays(regression) if decay >= judges[0].decay):
            run = _descend(regression, run._replace(decay=decay), random)
        runs.append(run)
    return [_descend(regression, run._replace(held=none), random) for run in runs]


def _has_signs(regression: Regression) -> bool:
    return bool(np.isfinite(regression.network.bounds).any())


def _decays(regression: Regression) -> list[float]:
    """Return the path. Strong decay would press most units against the bounds on their signs."""
    return [decay for decay in _DECAYS if decay < _TRIED or not _has_signs(regression)]


def _descend(regression: Regression, run: Run, random: np.random.Generator) -> Run:
    if _has_signs(regression):
        moved = jolted(run.coordinates, regression.space, run.decay, random)
        run = run._replace(coordinates=moved)
    member = Member(regression, run, np.delete(np.arange(regression.rows), run.held))
    iterations = _ITERATIONS * (3 if run.decay < _WEAK else 1)
    return run._replace(coordinates=lbfgs(member, run.coordinates, iterations, 1e-3).vector)


def _is_noise(
    regression: Regression, runs: list[Run], error: float, pattern: Callable[[Array], float]
) -> bool:
    residuals = np.array([regression.residuals(regression.weights(r), slice(None)) for r in runs])
    errors = np.empty(regression.rows)
    for run, own in zip(runs, residuals, strict=True):
        errors[run.held] = own[run.held]
    if not residuals.var(axis=0, ddof=1).mean() < _DISAGREEMENT * error:
        return False
    if pattern(errors / regression.factors) > _PATTERN or _wave(regression, errors) > _WAVE:
        return False
    return not regression.evened(runs)


def _wave(regression: Regression, errors: Array) -> float:
    """Return the clearest slow wave in the errors along any one input, in standard errors.

    With many inputs, rows have no near neighbours to show such a thing.
    """
    places = (regression.features.argsort().argsort() + 0.5) / regression.rows
    waves = np.cos(np.pi * np.arange(1, 7)[:, None, None] * places)
    return float(np.abs(waves @ errors / np.sqrt(waves**2 @ errors**2)).max())
