"""Mini-batch descent with Adam, Nadam, AdamW or Lion, a validation split and early stopping."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from symphys.display import progress
from symphys.errors import DataError, ModelError
from symphys.model.values import as_count, as_number
from symphys.symbolic.atoms import Array
from symphys.training.marquardt import Solution
from symphys.training.problem import Problem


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
    """

    rate: float = 1e-3
    decay: float = 5e-6
    batch: int = 32
    epochs: int = 5000
    patience: int = 500
    validation: float = 0.2
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        for name in ("batch", "epochs", "patience"):
            as_count(getattr(self, name), name)
        for name in ("rate", "decay", "validation", "weight_decay"):
            if as_number(getattr(self, name), name) < 0:
                raise ModelError(f"{name} cannot be negative.")
        if self.validation >= 1:
            raise ModelError(f"validation is a share below 1, not {self.validation}.")

    def direction(self, gradient: Array, mean: Array, square: Array, step: int) -> Array:
        """Update the running moments in place, and return the direction to move against."""
        mean += 0.1 * (gradient - mean)
        square += 0.001 * (gradient * gradient - square)
        correction = math.sqrt(1 - 0.999**step)
        return self.momentum(gradient, mean, step, correction) / (
            np.sqrt(square) + 1e-7 * correction
        )

    def momentum(self, gradient: Array, mean: Array, step: int, factor: float) -> Array:
        return mean * (factor / (1 - 0.9**step))


@dataclass(frozen=True)
class AdamW(Adam):
    """`Adam` with decoupled weight decay."""

    weight_decay: float = 0.004


@dataclass(frozen=True)
class Nadam(Adam):
    """`Adam` with Nesterov's momentum."""

    def momentum(self, gradient: Array, mean: Array, step: int, factor: float) -> Array:
        ahead = mean * (0.9 * factor / (1 - 0.9 ** (step + 1)))
        return ahead + gradient * (0.1 * factor / (1 - 0.9**step))


@dataclass(frozen=True)
class Lion(Adam):
    """Steps of one size along the sign of the momentum, with the settings of `Adam`."""

    rate: float = 1e-4

    def direction(self, gradient: Array, mean: Array, square: Array, step: int) -> Array:
        direction = np.sign(0.9 * mean + 0.1 * gradient)
        mean += 0.01 * (gradient - mean)
        return direction


DESCENTS = {"adam": Adam, "nadam": Nadam, "adamw": AdamW, "lion": Lion}


def descend(
    problem: Problem, settings: Adam, vector: Array, random: np.random.Generator
) -> Solution:
    """Train by mini-batches. An epoch that leaves the model's ``requires`` is undone."""
    coordinates = problem.coordinates
    order = random.permutation(len(problem.observed))
    held, kept = np.split(order, [math.ceil(settings.validation * len(order))])
    if not len(kept):
        raise DataError(f"{len(order)} rows are too few to hold out {settings.validation:.0%}.")
    training, judge = problem.take(kept), problem.take(held if len(held) else kept)
    units, shrink = coordinates.units(), settings.weight_decay * coordinates.is_weight
    bounded = np.isfinite(coordinates.low).any() or np.isfinite(coordinates.high).any()
    mean, square = np.zeros(len(vector)), np.zeros(len(vector))
    best, best_error, best_epoch, valid = vector, math.inf, 0, vector
    errors, step, caution = [], 0, 1.0
    for epoch in progress(range(settings.epochs), "epochs"):
        shuffled = training.take(random.permutation(len(kept)))
        for start in range(0, len(kept), settings.batch):
            point = shuffled.take(slice(start, start + settings.batch)).at(vector)
            if point.cost == math.inf:
                break
            gradient = point.pull(point.residuals * (2 / len(point.residuals))) * units
            rate = caution * settings.rate / (1 + settings.decay * step)
            step += 1
            direction = settings.direction(gradient, mean, square, step) * units
            if settings.weight_decay:
                direction += shrink * vector
            vector = vector - rate * direction
            if bounded:
                vector = np.clip(vector, coordinates.low, coordinates.high)
        pair = [part.at(vector).cost / len(part.observed) for part in (training, judge)]
        if max(pair) == math.inf:
            vector, caution, mean[:] = valid, caution / 2, 0
            continue
        valid = vector
        errors.append(pair)
        if pair[1] < best_error:
            best, best_error, best_epoch = vector, pair[1], epoch
        if epoch - best_epoch >= settings.patience:
            break
    history = History(*np.reshape(errors, (-1, 2)).T * problem.scale**2)
    return Solution(best, problem.at(best).cost, epoch + 1 < settings.epochs, history=history)
