"""The matrix J'J + ridge of a Gauss-Newton step, kept in whichever form is smaller."""

from collections.abc import Callable

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.problem.problem import Linearised, Point, Problem

Inverse = Callable[[Array], Array]

_LEAST_WIDE = 80


class Square:
    """The matrix itself. ``gradient`` is ``J' residuals``."""

    least_damping = 1e-15

    def __init__(self, point: Linearised, ridge: Array) -> None:
        self.gradient, self.matrix = point.normal()
        self.matrix.flat[:: len(ridge) + 1] += ridge
        self.diagonal = self.matrix.diagonal()

    def hold(self, held: np.ndarray) -> None:
        """Take some coordinates out of the problem."""
        self.gradient[held], self.matrix[held], self.matrix[:, held] = 0, 0, 0

    def times(self, vector: Array) -> Array:
        return self.matrix @ vector

    def inverse(self, added: Array) -> Inverse:
        """Return a solver for the matrix with more on its diagonal. It gives NaN if it cannot."""
        damped = self.matrix.copy()
        damped.flat[:: len(added) + 1] += added
        return _cholesky_solver(damped)

    def freedom(self, ridge: Array) -> float:
        """Return the trace of the matrix that takes the observations to the fitted values."""
        return len(ridge) - float(_inverse_diagonal(self.matrix + np.diag(ridge)) @ ridge)


class Wide:
    """With fewer rows than weights, Woodbury's identity needs only a matrix of rows by rows."""

    least_damping = 1e-12

    def __init__(self, point: Point, ridge: Array) -> None:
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

    def _by_rows(self, diagonal: Array) -> Array:
        scaled = self.jacobian / np.sqrt(diagonal)[:, None]
        matrix = scaled.T @ scaled
        matrix.flat[:: len(matrix) + 1] += 1
        return matrix


Gram = Square | Wide


def is_wide(problem: Problem) -> bool:
    size, rows = problem.coordinates.size, len(problem.observed)
    many_weights = bool(problem.coordinates.networks) and size >= _LEAST_WIDE
    return many_weights and rows <= min(0.8 * size, problem.block_rows)


def gram_at(point: Linearised, ridge: Array) -> Gram:
    if isinstance(point, Point) and is_wide(point.problem):
        return Wide(point, ridge)
    return Square(point, ridge)


def _cholesky_solver(matrix: Array) -> Inverse:
    from scipy.linalg.lapack import dpotrf, dpotrs

    factor, failed = dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)
    return lambda side: side * np.nan if failed else dpotrs(factor, side, lower=True)[0]


def _inverse_diagonal(matrix: Array) -> Array:
    """Zero for a matrix that is singular to rounding."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    factor, failed = dpotrf(matrix.T, lower=True, overwrite_a=True)
    return np.zeros(len(matrix)) if failed else (dtrtri(factor, True)[0] ** 2).sum(axis=0)
