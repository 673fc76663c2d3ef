"""What a recipe is asked, and what it finds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from symphys.model.dynamics.simulation import Simulator
from symphys.model.model import Model
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.descent import Adam
from symphys.training.optimisers.interface import Solution
from symphys.training.problem.design import lengths_of
from symphys.training.problem.posing import spreads_of
from symphys.training.problem.problem import Problem
from symphys.training.rows.observations import Observations
from symphys.training.rows.sizes import root_mean_square


class Options(NamedTuple):
    """The options of `fit` that bear on solving, checked."""

    seed: int = 0
    starts: int | None = None
    solver: str | Adam | None = None
    loss: str = "squared"
    steps: int | None = None
    n_jobs: int | None = None


class HeldOut(NamedTuple):
    """Predicted less observed targets, in shape (targets, rows), from fits without those rows."""

    rows: np.ndarray
    errors: Array


class Solved(NamedTuple):
    """A problem as it was last posed, with its final weights and prior, and its solution.

    Attributes
    ----------
    held_out
        From a recipe that holds rows out. Its prior then does not tell how flexible the fit was.
    noises
        For each target, the estimated standard deviation of a value of unit precision, where the
        targets or the priors had to be weighed against each other.
    """

    observations: Observations
    problem: Problem
    solution: Solution
    held_out: HeldOut | None = None
    noises: Array | None = None
    loss: str = "squared"

    @property
    def model(self) -> Model:
        coordinates = self.problem.coordinates
        seen = self.observations.ranges(coordinates.model)
        model = coordinates.model_at(self.solution.vector, seen)
        if model.states:
            model = model.updated(seen=seen | Simulator(model).ranges(self.observations.table()))
        return model

    def errors(self, vector: Array | None = None) -> Array:
        """Return the predicted less the observed targets, in shape (targets, rows); NaN in gaps."""
        response, vector = (
            self.problem.data.response,
            self.solution.vector if vector is None else vector,
        )
        blocks = [response.take(rows).at(vector, summed=True).values for rows in response.blocks()]
        return np.hstack(blocks) - self.observations.measured

    def rmse(self, held_out: bool = False) -> float:
        """Return the first target's error in its own units, with the rows' weights."""
        return float(self._sizes(held_out)[0])

    def misfit(self) -> float:
        """Return the error as a share of a constant model's: on held-out rows, if there are any."""
        rows = self.observations
        counts = np.count_nonzero(rows.precisions, axis=1)
        typical = lengths_of(rows.precisions.T) / np.sqrt(counts)
        return float(np.sqrt(np.mean((self._sizes(True) * typical / spreads_of(rows)) ** 2)))

    def _sizes(self, held_out: bool) -> Array:
        rows, errors = (held_out and self.held_out) or (slice(None), self.errors())
        return np.array(list(map(root_mean_square, errors, self.observations.precisions[:, rows])))
