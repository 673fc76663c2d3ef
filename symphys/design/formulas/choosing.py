"""Takes formulas from the search, and judges each by refitting the whole model to the data."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from symphys.design.formulas.algebra import cleared
from symphys.design.formulas.linearising import Learned, Linearised, linearise
from symphys.design.formulas.search import Candidate, Evidence, best_of_each_length, search
from symphys.design.formulas.trees import to_text
from symphys.errors import FitError, RequirementError
from symphys.model.model import Model
from symphys.model.param import Param
from symphys.symbolic.atoms import Array
from symphys.symbolic.operators import Applied
from symphys.symbolic.printing import quote
from symphys.training.recipes.choice import solve
from symphys.training.recipes.reweighting import ROBUST_WEIGHTS
from symphys.training.recipes.solved import Options, Solved
from symphys.training.rows.observations import Observations

_RIVALS = 4
_CLOSE = 8.0
"""Scores within this of the best are too near for the linear map to decide between them."""
_GROWTHS = (0.0, 0.5, 1.0)
_CLEAR = 4.0
"""Twice the log-likelihood that noise which grows with the target must gain to be believed."""


class Refit(NamedTuple):
    """A model with a formula in place, fitted to the data. The lowest ``score`` is best."""

    score: float
    candidate: Candidate
    solved: Solved


def constant_names(model: Model) -> Iterator[str]:
    taken = {*model.inputs, *model.quantities, *model.params}
    return (name for number in count(1) if (name := f"c{number}") not in taken)


def with_formula(learned: Learned, candidate: Candidate) -> Model:
    """Return the model with a formula in place. Its constants are positive, with signs before."""
    params, names = {}, constant_names(learned.model)

    def name(value: float) -> str:
        params[own := next(names)] = Param(value or 1e-300, log=True)
        return own

    text = to_text(cleared(candidate.formula), list(map(quote, learned.inputs)), name)
    return learned.model.replaced({learned.name: text}, params)


class Chooser:
    """The search for one quantity's formula.

    Attributes
    ----------
    growth
        The power of the target's size that the noise is found to follow.
    lost
        The search's best formula, if the model could not be fitted with it.
    """

    def __init__(self, learned: Learned, rows: Observations, options: Options, most: int) -> None:
        self.learned, self.rows, self.options, self.most = learned, rows, options, most
        self.map = linearise(learned, rows)
        self._weights = _weights(rows, self.map.residuals, options.loss)
        self._sizes = _sizes(rows, options.loss)
        self.growth = self._likeliest(
            [self._misfit(self.map.residuals, growth) for growth in _GROWTHS]
        )
        self.lost: Candidate | None = None
        self._refits: dict[str, Refit | None] = {}

    def weights(self, growth: float) -> Array:
        return self._weights * self._sizes**-growth

    def _misfit(self, residuals: Array, growth: float) -> float:
        weighted, observed = (
            self.weights(growth) * residuals,
            self._weights * self.rows.measured.ravel(),
        )
        count, floor = self.rows.count, 1e-22 * float(np.nansum(observed**2)) + 1e-300
        return Evidence(min(count, 10 * count**0.5), floor)(float(weighted @ weighted))

    def _likeliest(self, misfits: Sequence[float]) -> float:
        pairs = zip(misfits, _GROWTHS, strict=True)
        return min((misfit + _CLEAR * (growth > 0), growth) for misfit, growth in pairs)[1]

    def _search(
        self, at: Linearised, growth: float, known: Sequence[Candidate], effort: float
    ) -> list[Candidate]:
        starts = [own.formula for own in known]
        return search(*at.misfit(self.weights(growth)), self.most, starts, effort)

    def choose(self) -> list[Refit]:
        """Return the likeliest formulas and the best of each length, refitted, the best first."""
        found, before = self._search(self.map, self.growth, (), 1.0), self.growth
        if found and np.ptp(self._sizes):
            # The network's errors were a first guide to the noise. A formula's are a better one.
            best = [*found[:_RIVALS], *best_of_each_length(found)]
            trials = (self._search(self.map, growth, best, 0.0) for growth in _GROWTHS)
            self.growth = self._likeliest([own[0].score if own else math.inf for own in trials])
            if self.growth != before:
                found = self._search(self.map, self.growth, found, 1.0)
        refits = self._refitted(found)
        if refits and (len(self.map.physical) or self.map.slopes.ndim > 1):
            # The network may have taken on part of the physics, which the formula has given back.
            nearer = self.learned._replace(model=refits[0].solved.model)
            self.learned = self.learned._replace(
                model=_with_physics(self.learned.model, nearer.model)
            )
            found = self._search(linearise(nearer, self.rows), self.growth, found, 1.0)
            refits = self._refitted(found)
        if not refits:
            raise FitError(
                f"No formula for {self.learned.name} gives the model a value at every row. "
                "Keep the network, or write part of its shape as an equation."
            )
        return refits

    def _refitted(self, found: Sequence[Candidate]) -> list[Refit]:
        rivals = [own for own in found[:_RIVALS] if own.score < found[0].score + _CLOSE]
        others = [
            own for own in best_of_each_length(found) if own.constants <= found[0].constants + 1
        ]
        for own in (*rivals, *others):
            if not self._refits.get(own.key):
                self._refits[own.key] = self._refit(own)
        self.lost = found[0] if found and not self._refits[found[0].key] else None
        for own in found[_RIVALS:] if not any(self._refits[own.key] for own in rivals) else ():
            if own.key not in self._refits:
                self._refits[own.key] = self._refit(own)
            if self._refits[own.key]:
                break
        return sorted(filter(None, self._refits.values()), key=lambda refit: refit.score)

    @property
    def weighted_rows(self) -> Observations:
        if not self.growth:
            return self.rows
        return replace(self.rows, weights=self._sizes ** (-2 * self.growth))

    def _refit(self, candidate: Candidate) -> Refit | None:
        model = with_formula(self.learned, candidate)
        # Other networks are held while formulas are compared, and fitted again with the winner.
        model = model.updated(nets=model.freeze().nets)
        try:
            solved = solve(model, self.weighted_rows, self.options._replace(starts=1))
        except (FitError, RequirementError):
            return None
        misfit = self._misfit(np.nan_to_num(solved.errors()).ravel(), self.growth)
        return Refit(misfit + candidate.price, candidate, solved)


def _with_physics(model: Model, fitted: Model) -> Model:
    return model.updated({k: own for k, own in fitted.params.items() if k in model.params})


def _weights(rows: Observations, residuals: Array, loss: str) -> Array:
    """Return what makes the residuals of every target and row alike in size."""
    residuals, weights = residuals.reshape(rows.measured.shape), rows.precisions.copy()
    if loss == "poisson":
        weights /= np.sqrt(np.maximum(np.nan_to_num(rows.measured) - residuals, 0.5))
    for target, own, errors in zip(rows.targets, weights, residuals, strict=True):
        sizes = np.abs(own * errors)
        noise = 1.4826 * float(np.median(sizes[own > 0])) or 1.0
        if loss in ROBUST_WEIGHTS:
            own *= np.sqrt(ROBUST_WEIGHTS[loss](sizes / noise))
        if len(weights) > 1 and loss != "poisson" and target.text not in rows.sigmas:
            own /= noise
    return weights.ravel()


def _sizes(rows: Observations, loss: str) -> Array:
    """Return the sizes that noise may follow, with a geometric mean of one; ones if it is known."""
    observed = rows.measured.ravel()
    stated = rows.weights is not None or rows.sigmas or rows.input_sigmas or loss == "poisson"
    plain = len(rows.targets) == 1 and not rows.target.expression.has(Applied)
    if stated or not plain or not (np.sign(observed) * np.sign(observed[0]) > 0).all():
        return np.ones(len(observed))
    logarithms = np.log(np.abs(observed))
    return np.exp(logarithms - logarithms.mean())
