"""The matrix J'J + ridge of a Gauss-Newton step, kept in whichever form is smallest.

In each form, ``gradient`` is ``J' residuals``, and `inverse` gives NaN if it cannot solve.
"""

import math
from collections.abc import Callable

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import Grouped, Linearised, Space

Inverse = Callable[[Array], Array]

LEAST_DAMPING = 1e-15
_LEAST_WIDE = 80
_MOST_WIDE_VALUES = 2**24


class Square:
    """The matrix itself."""

    least_damping = LEAST_DAMPING

    def __init__(self, point: Linearised, ridge: Array) -> None:
        self.matrix, self.gradient = point.gram()
        if np.count_nonzero(ridge):
            self.matrix.flat[:: len(ridge) + 1] += ridge
        self.diagonal = self.matrix.diagonal()

    def hold(self, held: np.ndarray) -> None:
        """Take some coordinates out of the problem."""
        self.gradient[held], self.matrix[held], self.matrix[:, held] = 0, 0, 0

    def times(self, vector: Array) -> Array:
        return self.matrix.dot(vector)

    def inverse(self, added: Array) -> Inverse:
        """Return a solver for the matrix with more on its diagonal."""
        damped = self.matrix.copy()
        damped.flat[:: len(added) + 1] += added
        return _cholesky_solver(damped)

    def freedom(self, ridge: Array) -> float:
        """Return the trace of the matrix that takes the observations to the fitted values."""
        return len(ridge) - float(_inverse_diagonal(self.matrix + np.diag(ridge)) @ ridge)

    def volume(self, ridge: Array) -> float:
        """Return the logarithm of the determinant with a ridge, less that of the ridge alone."""
        return _log_determinant(self.matrix + np.diag(ridge)) - float(np.log(ridge).sum())


class Wide:
    """With fewer rows than weights, Woodbury's identity needs only a matrix of rows by rows."""

    least_damping = 1e-12

    def __init__(self, point: Linearised, ridge: Array) -> None:
        self.jacobian, self.ridge = point.jacobian(), ridge.copy()
        self.gradient = self.jacobian @ point.residuals
        self.diagonal = np.einsum("ij,ij->i", self.jacobian, self.jacobian) + ridge

    def hold(self, held: np.ndarray) -> None:
        self.gradient[held] = self.jacobian[held] = self.ridge[held] = self.diagonal[held] = 0

    def times(self, vector: Array) -> Array:
        return self.jacobian @ (vector @ self.jacobian) + self.ridge * vector

    def inverse(self, added: Array) -> Inverse:
        diagonal, jacobian = self.ridge + added, self.jacobian
        inner = _cholesky_solver(self._by_rows(diagonal))
        return lambda side: (side - jacobian @ inner(side / diagonal @ jacobian)) / diagonal

    def freedom(self, ridge: Array) -> float:
        return self.jacobian.shape[1] - float(_inverse_diagonal(self._by_rows(ridge)).sum())

    def volume(self, ridge: Array) -> float:
        return _log_determinant(self._by_rows(ridge))

    def _by_rows(self, diagonal: Array) -> Array:
        scaled = self.jacobian / np.sqrt(diagonal)[:, None]
        matrix = scaled.T @ scaled
        matrix.flat[:: len(matrix) + 1] += 1
        return matrix


class Arrow:
    """With many groups: a small block for each, which meet only through the shared coordinates.

    Eliminating the blocks first makes the cost of a step linear in the number of groups.
    """

    least_damping = LEAST_DAMPING

    def __init__(self, point: Linearised, ridge: Array, space: Space) -> None:
        from scipy.sparse import csc_array

        self.shape = each, groups = space.per_group, space.groups
        own_ridge, shared_ridge = self.split(ridge)
        self.gradient, self.shared = np.zeros(len(ridge)), np.diag(shared_ridge)
        self.blocks = own_ridge[:, :, None] * np.eye(each)
        self.cross = np.zeros((groups, each, len(shared_ridge)))
        for rows, part in point.jacobians():
            assert isinstance(part, Grouped)
            self.gradient += part @ point.residuals[rows]
            self.shared += part.shared @ part.shared.T
            starts = np.arange(len(part.codes) + 1)
            for position, slopes in enumerate(part.own):
                summing = csc_array((slopes, part.codes, starts), (groups, len(slopes)))
                self.blocks[:, position] += summing @ part.own.T
                self.cross[:, position] += summing @ part.shared.T

    def split(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each group's own values, in shape (groups, values), and the shared ones."""
        count = self.shape[0] * self.shape[1]
        return vector[:count].reshape(self.shape).T, vector[count:]

    @staticmethod
    def join(own: Array, shared: Array) -> Array:
        return np.concatenate([own.T.ravel(), shared])

    @property
    def diagonal(self) -> Array:
        return self.join(self.blocks.diagonal(0, 1, 2), self.shared.diagonal())

    def hold(self, held: np.ndarray) -> None:
        own, shared = self.split(held)
        self.gradient[held] = self.blocks[own] = self.blocks.swapaxes(1, 2)[own] = 0
        self.cross[own] = self.cross[..., shared] = self.shared[shared] = self.shared[:, shared] = 0

    def times(self, vector: Array) -> Array:
        own, shared = self.split(vector)
        within = np.einsum("gij,gj->gi", self.blocks, own) + self.cross @ shared
        return self.join(within, np.tensordot(own, self.cross, 2) + self.shared @ shared)

    def eliminate(self, added: Array) -> tuple[Array, Array, Array]:
        """Return each block's inverse, that times the cross terms, and the Schur complement."""
        own, shared = self.split(added)
        blocks = self.blocks + own[:, :, None] * np.eye(self.shape[0])
        scale = np.sqrt(blocks.diagonal(0, 1, 2))[:, :, None]
        scale = np.nan_to_num(scale * scale.swapaxes(1, 2))
        balanced = np.nan_to_num(blocks / scale) + 1e-15 * np.eye(self.shape[0])
        inverses = np.linalg.inv(balanced) / scale
        carried = inverses @ self.cross
        taken = np.tensordot(self.cross, carried, ((0, 1), (0, 1)))
        return inverses, carried, self.shared + np.diag(shared) - taken

    def inverse(self, added: Array) -> Inverse:
        inverses, carried, complement = self.eliminate(added)
        inner = _cholesky_solver(complement)

        def solve(side: Array) -> Array:
            own, shared = self.split(side)
            shared = inner(shared - np.tensordot(own, carried, 2))
            return self.join(np.einsum("gij,gj->gi", inverses, own) - carried @ shared, shared)

        return solve

    def freedom(self, ridge: Array) -> float:
        return len(ridge) - float(
            _inverse_diagonal(self.eliminate(ridge)[2]) @ self.split(ridge)[1]
        )

    def volume(self, ridge: Array) -> float:
        inverses, _, complement = self.eliminate(ridge)
        own = -np.linalg.slogdet(inverses)[1].sum()
        return _log_determinant(complement) + float(own - np.log(ridge).sum())


Gram = Square | Wide | Arrow


def is_wide(space: Space, rows: int) -> bool:
    size = len(space.low)
    few_rows = size >= _LEAST_WIDE and rows <= 0.8 * size and rows * size <= _MOST_WIDE_VALUES
    return few_rows and not space.groups and bool(space.is_weight.any())


def gram_at(point: Linearised, ridge: Array, space: Space) -> Gram:
    if space.groups:
        return Arrow(point, ridge, space)
    wide = len(ridge) >= _LEAST_WIDE and is_wide(space, len(point.residuals))
    return Wide(point, ridge) if wide else Square(point, ridge)


def _steadied(point: Linearised, ridge: Array, space: Space) -> tuple[Gram, Array]:
    """Return the Gram matrix, and enough more of a ridge to keep its factors clear of rounding."""
    gram = gram_at(point, np.zeros(len(ridge)), space)
    if (pinned := space.low == space.high).any():
        gram.hold(pinned)
    diagonal = gram.diagonal
    return gram, ridge + 1e-13 * diagonal.max() * (ridge > 0) + 1e-10 * diagonal + 1e-300


def degrees_of_freedom(point: Linearised, ridge: Array, space: Space) -> float:
    """Return the number of parameters that a fit under this ridge is worth."""
    gram, steadied = _steadied(point, ridge, space)
    return gram.freedom(steadied)


def occam_factor(point: Linearised, ridge: Array, space: Space) -> float:
    """Return twice the logarithm of how much the data narrow the coordinates that have a ridge."""
    gram, steadied = _steadied(point, ridge, space)
    # A coordinate with no prior is narrowed by the same vast factor in every fit.
    return gram.volume(steadied) - math.log(1e10) * np.count_nonzero(ridge == 0)


def _log_determinant(matrix: Array) -> float:
    return float(np.linalg.slogdet(matrix)[1])


def _cholesky_solver(matrix: Array) -> Inverse:
    from scipy.linalg.lapack import dpotrf, dpotrs

    if not matrix.size:
        return lambda side: side
    factor, failed = dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)
    return lambda side: side * np.nan if failed else dpotrs(factor, side, lower=True)[0]


def _inverse_diagonal(matrix: Array) -> Array:
    """Zero for a matrix that is singular to rounding."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    if not matrix.size:
        return np.zeros(0)
    factor, failed = dpotrf(matrix.T, lower=True, overwrite_a=True)
    return np.zeros(len(matrix)) if failed else (dtrtri(factor, True)[0] ** 2).sum(axis=0)
