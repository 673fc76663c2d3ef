"""Mini-batch descent with Adam, Nadam, AdamW or Lion, a validation split and early stopping."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from symphys.display import progress
from symphys.errors import ModelError
from symphys.kernels.threads import one_blas_thread
from symphys.model.values import as_count, as_number
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import History, Smooth, Solution, Space


class Batched(Smooth, Protocol):
    """A problem of rows. ``kernel`` holds them as the kernel takes them, if it can."""

    @property
    def rows(self) -> int: ...
    @property
    def kernel(self) -> Any: ...
    def take(self, rows: Any) -> Batched: ...
    def cost(self, vector: Array) -> float: ...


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


class Stepper:
    """Takes the steps of `Adam` or one of its kin, on any gradient.

    ``state`` holds the vector and the two running moments, in the vector's precision. The second
    moment keeps the share ``memory`` at each step.
    """

    def __init__(self, settings: Adam, space: Space, vector: Array, memory: float = 0.999) -> None:
        from symphys.kernels import steps

        self.settings, self.kernels, self.memory, self.steps = settings, steps, memory, 0
        self.state = np.array([vector, 0 * vector, 0 * vector])
        shrink = float(settings.weight_decay) * space.is_weight
        limits = (space.units, shrink, space.low, space.high)
        self.limits = steps.Limits(*(np.array(values, vector.dtype) for values in limits))

    @property
    def vector(self) -> Array:
        return self.state[0]

    def step(self, gradient: Array, rate: float) -> None:
        """Move against a gradient in the coordinates' typical sizes, which is overwritten."""
        self.steps += 1
        vector, mean, square = self.state
        self.kernels.turn(self.settings.rule, gradient, mean, square, self.steps, 1.0, self.memory)
        self.kernels.move(vector, gradient, rate, self.limits)

    def epoch(self, problem: Batched, order: np.ndarray, rates: Array) -> None:
        """Take a step at each rate, on the next batch of rows."""
        batch, rule = min(int(self.settings.batch), len(order)), self.settings.rule
        if compiled := problem.kernel:
            rows, work = compiled.rows, compiled.work
            self.kernels.epoch(
                rows, order, batch, rule, rates, self.steps, self.state, self.limits, work
            )
            self.steps += len(rates)
            return
        shuffled = problem.take(order)
        for step, rate in enumerate(rates):
            part = shuffled.take(slice(step * batch, (step + 1) * batch))
            cost, gradient = part.gradient(self.vector)
            if cost == math.inf:
                return
            self.step(gradient * self.limits.units / part.rows, rate)


@one_blas_thread()
def descend(
    training: Batched,
    judge: Batched | None,
    settings: Adam,
    vector: Array,
    random: np.random.Generator,
    steps: int | None = None,
) -> Solution:
    """Train by mini-batches, and keep the epoch that ``judge`` likes best, with its error there.

    An epoch that ends at an invalid point is undone.
    """
    stepper = Stepper(settings, training.space, vector)
    batches = np.arange(math.ceil(training.rows / settings.batch))
    best, best_error, best_epoch, valid = vector, math.inf, 0, stepper.state.copy()
    errors, caution, stopped = [], 1.0, False
    for epoch in progress(range(settings.epochs), "epochs"):
        taken = stepper.steps
        rates = caution * settings.rate / (1 + settings.decay * (taken + batches))
        stepper.epoch(training, random.permutation(training.rows), rates[: steps and steps - taken])
        error = training.cost(stepper.vector) / training.rows
        judged = judge.cost(stepper.vector) / judge.rows if judge else error
        if max(error, judged) == math.inf:
            stepper.state[:], stepper.state[1], stepper.steps = valid, 0, taken
            caution /= 2
            continue
        valid = stepper.state.copy()
        errors.append((error, judged))
        if judged < best_error:
            best, best_error, best_epoch = valid[0], judged, epoch
        if (stopped := epoch - best_epoch >= settings.patience) or stepper.steps == steps:
            break
    # Steps that were halved to nothing stop improving too, at the edge and not at a minimum.
    blocked, history = caution < 2.0**-10, History(*np.reshape(errors, (-1, 2)).T)
    return Solution(best, best_error, stopped and not blocked, blocked, stepper.steps, history)
