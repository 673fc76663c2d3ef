"""Chooses between the recipe for a lone network and the general engine."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from symphys.kernels.threads import one_blas_thread
from symphys.model.model import Model
from symphys.model.values import as_count, as_jobs
from symphys.training.engine import Solver, solve, summarise
from symphys.training.optimisers.marquardt import Solution
from symphys.training.problem.observations import Observations
from symphys.training.problem.problem import Problem
from symphys.training.recipes.single_network import Trained, is_plain, train_plain
from symphys.training.result import Fit
from symphys.training.rules.construction import construct


class Solved(NamedTuple):
    """What the general engine found."""

    observations: Observations
    problem: Problem
    solution: Solution
    decay: float

    @property
    def model(self) -> Model:
        coordinates = self.problem.coordinates
        return coordinates.model_at(
            self.solution.vector, self.observations.ranges(coordinates.model)
        )

    @property
    def error(self) -> float:
        return self.problem.scale * (self.solution.cost / self.observations.count) ** 0.5

    @one_blas_thread()
    def summary(self) -> Fit:
        return summarise(*self)


class Trainer(NamedTuple):
    """The data and the options of one call to `fit`."""

    observations: Observations
    seed: int = 0
    starts: int | None = None
    solver: Solver = None
    loss: str = "squared"
    steps: int | None = None
    n_jobs: int | None = None

    def with_effort(self, steps: int | None, n_jobs: int | None) -> Trainer:
        """Check and set the options that only a lone network uses."""
        n_jobs = n_jobs if n_jobs is None else as_jobs(n_jobs)
        return self._replace(
            steps=steps if steps is None else as_count(steps, "steps"), n_jobs=n_jobs
        )

    @one_blas_thread()
    def train(self, model: Model) -> Trained | Solved:
        rows = self.observations
        if self.solver is None and self.loss == "squared" and is_plain(model, rows):
            return train_plain(model, rows, self.seed, self.steps, self.n_jobs)
        return Solved(rows, *solve(model, rows, self.seed, self.starts, self.solver, self.loss))

    def fit(self, model: Model) -> Fit:
        """Fit with no rules but those that the networks were declared with."""
        if not model.nets:
            return self.train(model).summary()
        return with_activation_notes(self.train(construct(model, ()).model).summary(), model)


def with_activation_notes(result: Fit, original: Model) -> Fit:
    notes = tuple(
        f"The network for {name} uses softplus, since tanh cannot keep a curvature by construction."
        for name, net in result.model.nets.items()
        if net.activation != original.nets[name].activation
    )
    return replace(result, notes=result.notes + notes)
