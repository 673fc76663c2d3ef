"""Mini-batch descent with Adam, Nadam, AdamW or Lion, a validation split and early stopping."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from symphys.display import progress
from symphys.errors import DataError, ModelError
from symphys.kernels.threads import one_blas_thread
from symphys.model.values import as_count, as_number
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.marquardt import Solution
from symphys.training.problem.problem import Problem


class History(NamedTuple):
    """Mean squared errors after each epoch, in the target's units."""

    training: Array
    validation: Array


@dataclass(frozen=True)
class Adam:
    """Settings for mini-batch training. Pass one to `fit` as its ``solver``.

    Parameters
    ----------
    rate
        The learning rate, which after n steps is ``rate / (1 + decay*n)``.
    batch
        Rows in a step.
    epochs
        The most passes over the data.
    patience
        Stop after this many epochs without a better validation error, and keep the best weights.
    validation
        The share of rows held out. With 0, the training error decides.
    weight_decay
        Shrinks the networks' weights at each step, in proportion to the rate.

    Examples
    --------
    >>> from symphys import Model, fit
    >>> line, data = Model({"y": "a*x"}, params={"a": 1}), {"x": [1, 2, 3], "y": [2, 4, 6]}
    >>> round(fit(line, data, solver=Adam(rate=0.05, epochs=300)).params["a"], 3)
    2.0
    """

    rate: float = 1e-3
    decay: float = 5e-6
    batch: int = 32
    epochs: int = 5000
    patience: int = 500
    validation: float = 0.2
    weight_decay: float = 0.0
    rule: ClassVar[int] = 0

    def __post_init__(self) -> None:
        for name in ("batch", "epochs", "patience"):
            as_count(getattr(self, name), name)
        for name in ("rate", "decay", "validation", "weight_decay"):
            if as_number(getattr(self, name), name) < 0:
                raise ModelError(f"{name} cannot be negative.")
        if self.rate == 0:
            raise ModelError("rate must be above 0, or nothing would be learned.")
        if self.validation >= 1:
            raise ModelError(f"validation is a share below 1, not {self.validation}.")

    def direction(self, gradient: Array, mean: Array, square: Array, step: int) -> Array:
        """Update the running moments in place, and return the direction to move against."""
        from symphys.kernels.backprop import turn

        turn(self.rule, direction := np.array(gradient, float), mean, square, step, 1.0)
        return direction


@dataclass(frozen=True)
class AdamW(Adam):
    """`Adam` with decoupled weight decay."""

    weight_decay: float = 0.004


@dataclass(frozen=True)
class Nadam(Adam):
    """`Adam` with Nesterov's momentum."""

    rule: ClassVar[int] = 1


@dataclass(frozen=True)
class Lion(Adam):
    """Steps of one size along the sign of the momentum, with the settings of `Adam`."""

    rate: float = 1e-4
    rule: ClassVar[int] = 2


DESCENTS = {"adam": Adam, "nadam": Nadam, "adamw": AdamW, "lion": Lion}


class _Part:
    """Some of a problem's rows, to train on or to judge by."""

    def __init__(self, problem: Problem, settings: Adam) -> None:
        from symphys.kernels import backprop
        from symphys.training.problem.compiled import Lone

        coordinates = problem.coordinates
        self.problem, self.settings, self.kernels = problem, settings, backprop
        self.lone = Lone.of(problem)
        shrink = float(settings.weight_decay) * coordinates.is_weight
        bounds = (np.array(bound) for bound in (coordinates.low, coordinates.high))
        self.limits = backprop.Limits(coordinates.units(), shrink, *bounds)

    def error(self, vector: Array) -> float:
        cost = self.lone.cost(vector) if self.lone else self.problem.at(vector).cost
        return cost / len(self.problem.observed)

    def train(self, state: Array, order: np.ndarray, rates: Array, steps: int) -> None:
        """Take a step at each rate. ``state`` holds the vector and the two running moments."""
        batch, rule = min(int(self.settings.batch), len(order)), self.settings.rule
        if lone := self.lone:
            self.kernels.epoch(
                lone.rows, order, batch, rule, rates, steps, state, self.limits, lone.work
            )
            return
        shuffled, (vector, mean, square) = self.problem.take(order), state
        for step, rate in enumerate(rates):
            point = shuffled.take(slice(step * batch, (step + 1) * batch)).at(vector)
            if point.cost == math.inf:
                return
            gradient = point.pull(point.residuals) * self.limits.units
            share = 2 / len(point.residuals)
            self.kernels.turn(rule, gradient, mean, square, steps + step + 1, share)
            self.kernels.move(vector, gradient, rate, self.limits)


@one_blas_thread()
def descend(
    problem: Problem, settings: Adam, vector: Array, random: np.random.Generator
) -> Solution:
    """Train by mini-batches. An epoch that leaves the model's ``requires`` is undone."""
    order = random.permutation(len(problem.observed))
    held, kept = np.split(order, [math.ceil(settings.validation * len(order))])
    if not len(kept):
        raise DataError(f"{len(order)} rows are too few to hold out {settings.validation:.0%}.")
    training = _Part(problem.take(kept), settings)
    judge = _Part(problem.take(held), settings) if len(held) else None
    batches = np.arange(math.ceil(len(kept) / settings.batch))
    state = np.array([vector, 0 * vector, 0 * vector])
    best, best_error, best_epoch, valid = vector, math.inf, 0, state.copy()
    errors, steps, caution, stopped = [], 0, 1.0, False
    for epoch in progress(range(settings.epochs), "epochs"):
        rates = caution * settings.rate / (1 + settings.decay * (steps + batches))
        training.train(state, random.permutation(len(kept)), rates, steps)
        error = training.error(state[0])
        judged = judge.error(state[0]) if judge else error
        if max(error, judged) == math.inf:
            state[:], state[1], caution = valid, 0, caution / 2
            continue
        valid, steps = state.copy(), steps + len(batches)
        errors.append((error, judged))
        if judged < best_error:
            best, best_error, best_epoch = valid[0], judged, epoch
        if stopped := epoch - best_epoch >= settings.patience:
            break
    history = History(*np.reshape(errors, (-1, 2)).T * problem.scale**2)
    # Steps that were halved to nothing stop improving too, at the edge and not at a minimum.
    blocked = caution < 2.0**-10
    return Solution(best, problem.at(best).cost, stopped and not blocked, blocked, history, held)
