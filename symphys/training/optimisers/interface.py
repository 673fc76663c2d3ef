"""All that an optimiser knows of a problem, and what it gives back.

Callers silence NumPy's floating-point warnings. A point with no value has infinite cost.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from symphys.symbolic.atoms import Array

if TYPE_CHECKING:
    from symphys.kernels.evaluator.columns import Columns
    from symphys.kernels.evaluator.tape import Tape


class Space(NamedTuple):
    """For each coordinate: its bounds, its typical size, and what kind of number it is.

    With many groups, the vector opens with ``per_group`` runs of one value for each of ``groups``.
    A row then depends on only one group's values.
    """

    low: Array
    high: Array
    units: Array
    is_log: np.ndarray
    is_weight: np.ndarray
    per_group: int = 0
    groups: int = 0

    def clip(self, vector: Array) -> Array:
        return np.minimum(np.maximum(vector, self.low), self.high)


class Prior(NamedTuple):
    """Costs ``strengths * (vector - centre)**2``, which is weight decay if the centre is zero."""

    strengths: Array
    centre: Array | float = 0.0

    def pull(self, vector: Array) -> Array:
        """Return half the gradient."""
        return self.strengths * (vector - self.centre)

    def cost(self, vector: Array) -> float:
        return float(self.pull(vector) @ (vector - self.centre))


class Grouped(NamedTuple):
    """A Jacobian in which each row touches only its own group's values, and the shared ones."""

    own: Array
    codes: np.ndarray
    groups: int
    shared: Array

    def __matmul__(self, seeds: Array) -> Array:
        sums = [np.bincount(self.codes, slopes * seeds, self.groups) for slopes in self.own]
        return np.concatenate([*sums, self.shared @ seeds])

    def dense(self) -> Array:
        spread = np.zeros((len(self.own), self.groups, len(self.codes)))
        spread[:, self.codes, np.arange(len(self.codes))] = self.own
        return np.vstack([*spread, self.shared])


Jacobian = Array | Grouped
"""The derivative of each residual, in shape (coordinates, rows)."""


class Linearised:
    """Residuals at one vector. ``cost`` leaves out the prior."""

    cost: float
    residuals: Array

    def jacobians(self) -> Iterator[tuple[Any, Jacobian]]:
        """Yield the places of some residuals, and their Jacobian. Any others are constant."""
        raise NotImplementedError

    def gram(self) -> tuple[Array, Array]:
        """Return ``J' J`` and ``J' residuals``, as arrays that the caller may change."""
        matrix = gradient = np.zeros(())
        for rows, jacobian in self.jacobians():
            assert not isinstance(jacobian, Grouped)
            matrix = matrix + jacobian @ jacobian.T
            gradient = gradient + jacobian @ self.residuals[rows]
        return matrix, gradient

    def pull(self, seeds: Array) -> Array:
        """Return ``J' seeds``."""
        return np.sum([jacobian @ seeds[rows] for rows, jacobian in self.jacobians()], axis=0)

    def jacobian(self) -> Array:
        """Return the whole Jacobian as a new matrix."""
        whole = None
        for rows, part in self.jacobians():
            part = part.dense() if isinstance(part, Grouped) else part
            whole = np.zeros((len(part), len(self.residuals))) if whole is None else whole
            whole[:, rows] = part
        assert whole is not None
        return whole

    def root(self) -> Array:
        """Return a matrix with the Gram matrix of the Jacobian, which is never held whole."""
        root: Any = None
        for _, part in self.jacobians():
            rows = (part.dense() if isinstance(part, Grouped) else part).T
            root = rows if root is None else np.linalg.qr(np.vstack([root, rows]), "r")
        return root


class Tapes(NamedTuple):
    """A small problem's residuals as tapes, which a compiled optimiser runs without Python.

    ``plain`` gives the residuals, and ``sloped`` the Jacobian after them. They may be one tape.
    Their scalars are the vector and then ``fixed``.
    """

    plain: Tape
    sloped: Tape
    columns: Columns
    targets: int
    fixed: Array


class LeastSquares(Protocol):
    """``floor`` is a cost that rounding alone could cause. A problem may also offer ``tapes()``."""

    @property
    def space(self) -> Space: ...
    @property
    def prior(self) -> Prior: ...
    @property
    def floor(self) -> float: ...
    def at(self, vector: Array) -> Linearised: ...


class Smooth(LeastSquares, Protocol):
    def gradient(self, vector: Array) -> tuple[float, Array]:
        """Return the cost without the prior, and its gradient."""


class History(NamedTuple):
    """Mean squared errors after each epoch."""

    training: Array
    validation: Array


class Solution(NamedTuple):
    """Where an optimiser stopped, and the cost there with the prior's.

    ``blocked`` means that it was still meeting invalid points. ``notes`` are for the user.
    """

    vector: Array
    cost: float
    converged: bool
    blocked: bool = False
    steps: int = 0
    history: History | None = None
    notes: tuple[str, ...] = ()
