"""The one fitting problem: coordinates, residuals and a prior."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import Jacobian, Linearised, Prior, Space, Tapes
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.design import spectrum
from symphys.training.problem.network_kernel import NetworkKernel
from symphys.training.problem.residual import MisfitPart, Part, Residual, judged
from symphys.training.problem.taped import Misfits

_KEPT_VALUES = 2**23
"""A point whose Jacobian is larger forgets each block's evaluation, and repeats it if asked."""
_FEW_ROWS, _FEW_COORDINATES = 4096, 128
_MOST_SUMMED = 10
"""For more coordinates than this, BLAS finds the Gram matrix sooner than the evaluator."""


@dataclass(frozen=True, eq=False)
class Problem:
    """The first residual holds the data; any others hold priors, hinges or barriers.

    Attributes
    ----------
    floor
        A cost that rounding alone could cause.
    noise
        The standard deviation of a residual, if the user gave the data's. Residuals are scaled so
        that a constant model has them of order one, and tolerances mean the same in any units.
    """

    coordinates: Coordinates
    residuals: tuple[Residual, ...]
    prior: Prior
    floor: float = 0.0
    noise: float | None = None

    @property
    def space(self) -> Space:
        return self.coordinates.space

    @property
    def data(self) -> Residual:
        return self.residuals[0]

    @cached_property
    def rows(self) -> int:
        return self.data.response.rows

    def plus(self, *residuals: Residual) -> Problem:
        return replace(self, residuals=(*self.residuals, *residuals))

    def on(self, coordinates: Coordinates) -> Problem:
        """Return the same problem in other coordinates of its model."""
        moved = [
            Residual(type(own)(coordinates, own.expressions, own.points, own.requires), losses)
            for own, losses in self.residuals
        ]
        return replace(self, coordinates=coordinates, residuals=tuple(moved))

    def under(self, prior: Prior) -> Problem:
        return replace(self, prior=prior)

    def take(self, rows: Any) -> Problem:
        """Return the problem with only some rows of the data, on the same scale."""
        return replace(self, residuals=(self.data.take(rows), *self.residuals[1:]))

    @cached_property
    def blocks(self) -> list[Residual]:
        pieces = [(residual, residual.response.blocks()) for residual in self.residuals]
        return [own if len(cuts) == 1 else own.take(rows) for own, cuts in pieces for rows in cuts]

    @cached_property
    def misfits(self) -> list[Misfits | None]:
        if self.summed and len(self.summed) == len(self.blocks):
            return [*self.summed]
        return [block.response.misfits(block.losses) for block in self.blocks]

    @cached_property
    def summed(self) -> list[Misfits]:
        """For a law's plain errors, the way to each residual's Gram matrix in one pass."""
        if self.coordinates.size > _MOST_SUMMED:
            return []
        found = [own.response.misfits(own.losses) for own in self.residuals]
        return [misfits for misfits in found if misfits] if all(found) else []

    def pieces(self) -> Iterator[tuple[Residual, Misfits | None]]:
        """Yield what is evaluated at once. The evaluator cuts a law's rows into blocks itself."""
        if self.summed and self.is_small and len(self.data.losses) == 1:
            return zip(self.residuals, self.summed, strict=True)
        return zip(self.blocks, self.misfits, strict=True)

    @cached_property
    def is_small(self) -> bool:
        return self.rows * self.data.response.width <= _KEPT_VALUES

    @cached_property
    def kernel(self) -> NetworkKernel | None:
        return NetworkKernel.of(*self.data) if len(self.residuals) == 1 else None

    def tapes(self) -> Tapes | None:
        """Return the tapes of a problem so small that Python would take most of its time."""
        if self.rows > _FEW_ROWS or self.coordinates.size > _FEW_COORDINATES:
            return None
        misfits, *others = self.summed or self.misfits
        return misfits.tapes() if misfits and not others else None

    def at(self, vector: Array) -> Point:
        return SummedPoint(self, vector) if self.summed else Point(self, vector)

    def cost(self, vector: Array) -> float:
        """Return the cost without the prior, as quickly as can be."""
        if self.kernel:
            return self.kernel.cost(vector)
        return (self.at(vector) if self.summed else Point(self, vector, sloped=False)).cost

    def gradient(self, vector: Array) -> tuple[float, Array]:
        """Return the cost without the prior, and its gradient."""
        total, gradient = 0.0, np.zeros(len(vector))
        if self.kernel:
            return self.kernel.cost(vector, gradient), gradient
        for block in self.blocks:
            evaluation = block.response.at(vector, summed=True)
            residuals, slopes, cost = judged(block, evaluation)
            if (total := total + cost) == math.inf:
                break
            gradient += block.response.gradient(evaluation, vector, 2 * residuals * slopes)
        return total, gradient


class Point(Linearised):
    """A problem evaluated at one vector. Without ``sloped``, a Jacobian is not expected.

    ``residuals`` run block by block, and within a block expression by expression.
    """

    _parts: list[Part | MisfitPart] | None = None
    _jacobians: list[tuple[Any, Jacobian]] | None = None
    _sloped = True

    def __init__(self, problem: Problem, vector: Array, sloped: bool = True) -> None:
        self.problem, self.vector, self._sloped = problem, vector, sloped
        self.cost = sum([part.cost for part in self._evaluated()])

    def _evaluated(self) -> list[Part | MisfitPart]:
        if self._parts is None:
            problem, vector, keep = self.problem, self.vector, self.problem.is_small
            self._parts = [
                MisfitPart(block, misfits, vector, self._sloped and keep and misfits.eager)
                if misfits
                else Part(block, vector, keep)
                for block, misfits in problem.pieces()
            ]
        return self._parts

    @cached_property
    def residuals(self) -> Array:  # type: ignore[override]
        pieces = [part.residuals for part in self._evaluated()]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    @property
    def places(self) -> np.ndarray:
        """Where the data's residuals are, in shape (targets, rows)."""
        response, losses = self.problem.data
        if len(losses) == 1:
            return np.arange(response.rows)[None]
        parts = self._evaluated()[: len(response.blocks())]
        ends = np.cumsum([len(part.residuals) for part in parts])
        pieces = np.split(np.arange(ends[-1]), ends[:-1])
        return np.hstack([piece.reshape(len(losses), -1) for piece in pieces])

    def jacobians(self) -> Iterator[tuple[Any, Jacobian]]:
        if not self.problem.is_small:
            return self._differentiate()
        if self._jacobians is None:
            self._jacobians = list(self._differentiate())
        return iter(self._jacobians)

    def _differentiate(self) -> Iterator[tuple[Any, Jacobian]]:
        start = 0
        for part in self._evaluated():
            yield from part.jacobians(start)
            start += len(part.residuals)


class SummedPoint(Point):
    """Knows the cost and the Gram matrix, and finds each row's share only if it is asked for."""

    def __init__(self, problem: Problem, vector: Array) -> None:
        self.problem, self.vector = problem, vector.copy()
        products = problem.summed[0].products(vector)
        for misfits in problem.summed[1:]:
            products += misfits.products(vector)
        self._products, cost = products, products.item(0)
        self.cost = cost if cost < math.inf else math.inf

    def gram(self) -> tuple[Array, Array]:
        if not math.isfinite(sum(self._products.diagonal().tolist())):
            return super().gram()
        return self._products[1:, 1:].copy(), self._products[0, 1:].copy()

    def root(self) -> Array:
        if len(self.problem.data.response.blocks()) > 1 and (found := spectrum(self.gram()[0])):
            norms, strengths, directions = found
            return strengths[:, None] * directions * norms
        return super().root()
