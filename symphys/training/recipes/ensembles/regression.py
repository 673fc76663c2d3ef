"""A table as one network sees it, and projected Adam for many such networks side by side."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from symphys.display import progress
from symphys.kernels.threads import one_blas_thread
from symphys.symbolic.atoms import Array
from symphys.training.networks.network import Network
from symphys.training.networks.stack import Stack
from symphys.training.optimisers.descent import Adam, Stepper
from symphys.training.optimisers.interface import Space
from symphys.training.problem.heads import Head
from symphys.training.problem.network_kernel import NetworkKernel
from symphys.training.recipes.ensembles.priors import Shape
from symphys.training.rows.noise import error_growth

_BLOCK_VALUES = 2**16
"""Networks run together in groups whose arrays hold about this many values, to stay in cache."""

_LEAST_WEIGHT = 0.01
"""No row counts for less than this, since some of its error is the network's and not noise."""

_MOST_PULL = 200.0
"""A row where the target is undefined or overflows must not take the others with it."""


class Run(NamedTuple):
    """One network in training. It never sees the ``held`` rows, and ``seed`` orders the others."""

    gentle: bool
    decay: float
    held: np.ndarray
    seed: int
    coordinates: Array


@dataclass(frozen=True, eq=False)
class Regression:
    """Standardised features, and the way from the last layer to a residual.

    A row's error times its factor is its residual, of order one for a constant model. Rows of one
    cluster are held out together.
    """

    network: Network
    features: Array
    head: Head
    observed: Array
    factors: Array
    clusters: np.ndarray

    @property
    def stack(self) -> Stack:
        return self.network.stack

    @property
    def rows(self) -> int:
        return len(self.observed)

    @cached_property
    def kernel(self) -> NetworkKernel | None:
        return NetworkKernel.through(
            self.head, self.network, self.features, self.observed, self.factors, np.float32
        )

    @cached_property
    def space(self) -> Space:
        every = np.ones(self.stack.size, bool)
        return Space(*self.network.bounds, 1.0 * every, ~every, every)

    @cached_property
    def shapes(self) -> dict[bool, Shape]:
        return {gentle: Shape(self.stack, gentle) for gentle in (False, True)}

    def predict(self, outputs: Array, rows: Any) -> tuple[Array, Array]:
        """Take the last layer at some rows to the target and its slope."""
        centre, size = self.network.outputs
        value, slope = self.head(centre + size * outputs.astype(float), rows)
        return value, size * slope

    def misfit(self, outputs: Array, rows: Any) -> tuple[Array, Array]:
        """Return the residuals at some rows, and their slopes with respect to the last layer."""
        (value, slope), factors = self.predict(outputs, rows), self.factors[rows]
        return (value - self.observed[rows]) * factors, slope * factors

    def gradients(self, weights: Array, rows: np.ndarray) -> Array:
        """Return the gradient of the squared residuals for each network, at its own rows."""
        if self.kernel:
            return self.kernel.gradients(weights, rows, _MOST_PULL)
        trace = self.stack.forward(weights, _single(self.features.take(rows, 1).swapaxes(0, 1)))
        residuals, slopes = self.misfit(trace.outputs[:, 0], rows)
        pull = np.fmin(np.fmax(2 * residuals * slopes, -_MOST_PULL), _MOST_PULL)
        return self.stack.gradient(trace, _single(pull)[:, None])[0]

    def weights(self, run: Run) -> Array:
        return np.clip(self.shapes[run.gentle].weights(run.coordinates), *self.network.bounds)

    def predicted(self, weights: Array, rows: Any) -> Array:
        return self.predict(self.stack.forward(weights, self.features[:, rows]).outputs[0], rows)[0]

    def residuals(self, weights: Array, rows: Any) -> Array:
        return (self.predicted(weights, rows) - self.observed[rows]) * self.factors[rows]

    def held_out(self, runs: Sequence[Run]) -> tuple[np.ndarray, Array]:
        """Return the rows that the runs held out, and their predictions there."""
        predicted = [self.predicted(self.weights(run), run.held) for run in runs]
        return np.concatenate([run.held for run in runs]), np.concatenate(predicted)

    def error(self, runs: Sequence[Run], power: int = 1) -> float:
        """Return the mean of a power of the held-out residuals."""
        residuals = np.concatenate([self.residuals(self.weights(run), run.held) for run in runs])
        return float(np.nan_to_num(np.mean(np.abs(residuals) ** power), nan=np.inf))

    def evened(self, runs: Sequence[Run]) -> Regression | None:
        """Weight rows that have no weights by one over the variance of these runs' errors."""
        rows, predicted = self.held_out(runs)
        errors = (predicted - self.observed[rows]) * self.factors[rows]
        if np.ptp(self.factors) or not (growth := error_growth(errors, predicted)):
            return None
        levels = np.median([self.predicted(self.weights(run), slice(None)) for run in runs], axis=0)
        weights = growth(levels) ** -2
        weights = np.maximum(weights, _LEAST_WEIGHT * weights.max())
        # The residuals keep their overall size, so that a decay keeps its meaning.
        weights *= np.sum(errors**2) / np.sum(weights[rows] * errors**2)
        factors = self.factors * np.sqrt(weights)
        return replace(self, factors=factors) if np.isfinite(factors).all() else None


def descend(
    regression: Regression, runs: Sequence[Run], steps: int, batch: int, n_jobs: int | None
) -> list[Run]:
    """Train each run to minimise ``|residuals|² + decay * |coordinates|²``.

    A run's result does not depend on its group, and so not on the number of workers.
    """
    from joblib import Parallel, delayed, effective_n_jobs

    values = regression.stack.size if regression.kernel else batch * max(regression.stack.widths)
    most = max(1, _BLOCK_VALUES // values)
    workers = effective_n_jobs(n_jobs)
    count = min(len(runs), workers * -(-len(runs) // (most * workers)))
    groups = Parallel(n_jobs)(
        delayed(_adam)(regression, [runs[index] for index in group], steps, batch, workers == 1)
        for group in np.array_split(np.arange(len(runs)), count)
    )
    found = np.concatenate(groups)
    return [run._replace(coordinates=own) for run, own in zip(runs, found, strict=True)]


@one_blas_thread()
@np.errstate(all="ignore")
def _adam(regression: Regression, runs: list[Run], steps: int, batch: int, shown: bool) -> Array:
    stack, rows = regression.stack, regression.rows
    prior = Shape(stack, [run.gentle for run in runs], np.float32)
    starts = _single([run.coordinates for run in runs])
    decays = _single([[run.decay / (rows - len(run.held))] for run in runs])
    low, high = (np.tile(bound, len(runs)) for bound in regression.network.bounds)
    every = np.ones(starts.size, bool)
    space = Space(low, high, 1 / prior.gains.ravel(), ~every, every)
    stepper = Stepper(Adam(), space, starts.ravel(), memory=0.99)
    position = stepper.vector.reshape(starts.shape)
    peak = 0.03 * min(1.0, 20 / max(stack.widths[1:])) ** 0.75
    batches = _batches(runs, rows, batch)
    for step in progress(range(steps), "Training") if shown else range(steps):
        if step % 50 == 0:
            # The decay comes in slowly, or it would kill units before they find their use.
            penalty = decays * min(1.0, 4 * (step + 50) / steps) ** 2 * prior.shares(position)
            # Unused weights would decay into subnormal numbers, on which processors crawl.
            position[np.abs(position) < 1e-7] = 0
        gradient = prior.pull(regression.gradients(prior.weights(position), next(batches)))
        gradient *= 0.5 / batch
        gradient += penalty * position
        stepper.step(gradient.ravel(), peak * min(1.0, (step + 1) / 50, 2 * (1 - step / steps)))
    return np.clip(position.astype(float), *regression.network.bounds)


def _single(values: Any) -> Any:
    return np.array(values, np.float32)


def _batches(runs: list[Run], rows: int, batch: int) -> Iterator[np.ndarray]:
    """Yield one batch for each run, going through its rows in a new order each epoch."""
    count = max(50, -(-rows // batch))
    kept = [np.delete(np.arange(rows), run.held) for run in runs]
    randoms = [np.random.default_rng(run.seed) for run in runs]

    def shuffled(own: np.ndarray, random: np.random.Generator) -> np.ndarray:
        epochs = np.tile(own, (-(-count * batch // len(own)), 1))
        return random.permuted(epochs, axis=1).ravel()[: count * batch].reshape(count, batch)

    while True:
        yield from np.stack(list(map(shuffled, kept, randoms)), axis=1)
