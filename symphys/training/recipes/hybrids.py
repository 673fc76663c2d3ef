"""The recipe for networks that the data pin down: ridge paths from a few starts, and the best."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from symphys.kernels.threads import one_blas_thread
from symphys.model.model import Model
from symphys.symbolic.atoms import Array
from symphys.training.networks.network import Network, NetworkKey
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.posing import pose
from symphys.training.problem.problem import Problem
from symphys.training.recipes.learned_rates import fit_learned_rates
from symphys.training.recipes.preparation import prepare, rescaled, start
from symphys.training.recipes.reweighting import (
    ROBUST_WEIGHTS,
    noises_of,
    reweighted,
    weighs_targets,
)
from symphys.training.recipes.ridge_path import (
    DECAYS,
    RidgePath,
    Stop,
    refit,
    settled,
    suits_marquardt,
    work_of,
)
from symphys.training.recipes.solved import Options, Solved
from symphys.training.rows.neighbours import pattern
from symphys.training.rows.observations import Observations

_CHEAP_STEP, _VERY_CHEAP_STEP = 2e8, 2e7
_RESCALINGS, _REWEIGHINGS = 4, 3
_SAME_WEIGHT = 1.5
_WEAK_DECAYS = (1e-6, 1e-3)
_PLAIN_PATTERN = 1.5
"""In standard errors. Residuals with less pattern leave another start little to find."""
_CLEARLY_BETTER, _FOR_SIMPLICITY = 0.9, 1.1
_EXACT = 1e-16
_FEW_INPUTS = 3
_CLOSE_ENOUGH, _WORTH_THE_SIZE = 1e-5, 0.7


class _Found(NamedTuple):
    """The problem on the scales on which a path ended, its best point, and if steps sufficed."""

    problem: Problem
    stop: Stop
    finished: bool

    @property
    def score(self) -> float:
        return self.stop.score

    def solved(self, rows: Observations, loss: str = "squared") -> Solved:
        prior = self.problem.coordinates.decay(self.stop.decay)
        return Solved(rows, self.problem.under(prior), self.stop.solution, loss=loss)


def fit_hybrid(model: Model, rows: Observations, options: Options) -> Solved:
    """Fit small networks first where their size is open, and large ones only if that pays."""
    small = {
        name: replace(net, hidden=(4 + 2 * len(net.inputs),), resizable=False)
        for name, net in model.nets.items()
        if net.resizable and len(net.inputs) <= _FEW_INPUTS
    }
    if model.states:
        # Every weight has sensitivities to integrate, so a large network is only for the asking.
        return fit_learned_rates(model.updated(nets=small), rows, options)
    if not small or options.solver or options.steps:
        return _fit_as_sized(model, rows, options)
    first = _fit_as_sized(model.updated(nets=small), rows, options)
    if first.misfit() < _CLOSE_ENOUGH or pattern(rows, first.errors()) < _PLAIN_PATTERN + 1:
        return first
    second = _fit_as_sized(model, rows, options)
    return second if second.misfit() < _WORTH_THE_SIZE * first.misfit() else first


def _fit_as_sized(model: Model, rows: Observations, options: Options) -> Solved:
    """Return the start whose path promises the least error on new rows."""
    problem, base = prepare(model, rows, options)
    best = _best_start(problem, base, rows, options)
    for _ in range(_REWEIGHINGS if weighs_targets(rows, options.loss) else 0):
        # How the targets weigh against each other bears on the decay, so that is chosen again.
        noises = noises_of(best.solved(rows, options.loss))
        weighed = pose(problem.coordinates, rows, options.loss, noises)
        ratios = [
            np.max(a.factors) / np.max(b.factors)
            for a, b in zip(*_losses(weighed, problem), strict=True)
        ]
        if max(ratios) < _SAME_WEIGHT * min(ratios):
            break
        problem, best = weighed, _best_start(weighed, base, rows, options)
    for _ in range(_REWEIGHINGS - 1 if options.loss in ROBUST_WEIGHTS else 0):
        # Outliers call for strong decay, so that is chosen again once they have lost their weight.
        problem = reweighted(best.solved(rows, options.loss), refit).problem
        best = _best_start(problem, base, rows, options)
    worth_it = work_of(problem) < _CHEAP_STEP and options.starts != 1 and best.score > _EXACT
    simple = _additive(problem) if worth_it else None
    if simple:
        rival = _from_start(simple, simple.space.clip(base), rows, options, 0, math.inf)
        best = rival if rival.score < _FOR_SIMPLICITY * best.score else best
    solved = best.solved(rows, options.loss)
    found, solution = solved.problem, solved.solution
    converged = best.finished and (solution.converged or settled(found, solution.vector))
    solved = reweighted(solved._replace(solution=solution._replace(converged=converged)), refit)
    if not simple:
        return solved
    # What the data leave open includes any interactions that were not needed.
    free, own = problem.coordinates.networks, found.coordinates.networks
    freed = {key: own[key]._replace(bounds=free[key].bounds) for key in own}
    return solved._replace(problem=_with(solved.problem, freed).under(found.prior))


def _losses(*problems: Problem) -> list[Any]:
    return [problem.data.losses for problem in problems]


def _best_start(problem: Problem, base: Array, rows: Observations, options: Options) -> _Found:
    """Try further starts two at a time, by default while the residuals show a pattern."""
    from joblib import Parallel, delayed

    work, best = work_of(problem), _from_start(problem, base, rows, options, 0, math.inf)
    most = options.starts or (7 if work < _VERY_CHEAP_STEP else 3 if work < _CHEAP_STEP else 1)
    # Strong decay merges units that then never part, so further starts begin where it is weak.
    top = min(max(best.stop.decay, _WEAK_DECAYS[0]), _WEAK_DECAYS[1])
    for pair in (range(first, min(first + 2, most)) for first in range(1, most, 2)):
        errors = best.solved(rows).errors()
        if best.score < _EXACT or not (options.starts or pattern(rows, errors) > _PLAIN_PATTERN):
            break
        tasks = (delayed(_from_start)(problem, base, rows, options, number, top) for number in pair)
        rival = min(Parallel(options.n_jobs, prefer="threads")(tasks), key=lambda own: own.score)
        best = rival if rival.score < _CLEARLY_BETTER * best.score else best
    return best


@one_blas_thread()
@np.errstate(all="ignore")
def _from_start(
    problem: Problem, base: Array, rows: Observations, options: Options, number: int, top: float
) -> _Found:
    """Follow the path down from the decay ``top``."""
    random, newton = np.random.default_rng([options.seed, number]), _newton(problem, options)
    vector, steps = start(problem, base, number, random), options.steps
    for left in reversed(range(_RESCALINGS)):
        path = RidgePath(problem, rows, random, steps)
        stop = path.follow(vector, newton, [decay for decay in DECAYS if decay <= top])
        # Decay on inputs that have grown or shrunk is no longer the decay that was meant.
        again = left and path.left > 0 and rescaled(problem, stop.solution.vector, rows)
        if not again:
            break
        (problem, vector), top, steps = (
            again,
            min(top, max(30 * stop.decay, 1e-3)),
            steps and int(path.left),
        )
    return _Found(problem, stop, path.left > 0)


def _newton(problem: Problem, options: Options) -> bool | None:
    if options.solver is None and suits_marquardt(problem):
        return True if work_of(problem) < _CHEAP_STEP else None
    return options.solver == "lm"


def _additive(problem: Problem) -> Problem | None:
    """Return the problem in which no network's inputs interact, if that differs.

    Rows along a few curves cannot show an interaction, and a network that is free to invent one
    goes astray between the curves.
    """
    networks = problem.coordinates.networks
    sums = {key: own for key, network in networks.items() if (own := network.additive())}
    return _with(problem, networks | sums) if sums else None


def _with(problem: Problem, networks: Mapping[NetworkKey, Network]) -> Problem:
    return problem.on(
        Coordinates(problem.coordinates.model, problem.data.response.points, networks)
    )
