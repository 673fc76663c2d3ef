"""A linearised fit as a design matrix, whose groups' own values are solved for block by block."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import Grouped, Jacobian, Linearised, Space
from symphys.training.rows.sizes import SAFE_SQUARES

SINGULAR = 1e-9
_SINGULAR_BLOCK = 1e-7
"""A block is judged by its Gram matrix, which holds half the digits."""
_WELL_POSED = 1e-6
"""With its eigenvalues within this ratio, a Gram matrix has all the digits that are wanted."""
_BLOCK = 4096
_OPEN = 1e6
"""Stands for the infinite deviation in a direction that the data leave open."""


class Design(NamedTuple):
    """Each row's slopes by the ``shared`` coordinates, and by the ``own`` ones of its group."""

    shared: Array
    own: Array
    codes: np.ndarray
    groups: int

    @classmethod
    def of(
        cls, parts: Iterable[tuple[Any, Jacobian]], rows: int, space: Space, columns: np.ndarray
    ) -> Design:
        """Gather blocks of a Jacobian, with only some columns of its shared part."""
        # Contiguous columns, which is how sums over the rows and LAPACK read them.
        shared, own = np.zeros((len(columns), rows)).T, np.zeros((rows, space.per_group))
        codes = np.zeros(rows, int)
        for place, part in parts:
            if isinstance(part, Grouped):
                own[place], codes[place], part = part.own.T, part.codes, part.shared
            shared[place] = part[columns].T
        return cls(shared, own, codes, space.groups)

    def without(self, held: np.ndarray) -> Design:
        """Return the design in which some of the first coordinates cannot move."""
        if not np.count_nonzero(held):
            return self
        count, shared = self.own.shape[1] * self.groups, self.shared.copy()
        shared[:, np.flatnonzero(held[count:])] = 0
        free = ~held[:count].reshape(-1, self.groups).T[self.codes] if count else 1.0
        return self._replace(shared=shared, own=self.own * free)


class Blocks(NamedTuple):
    """A group's own values err by ``roots @ noise - carried @ (the shared values' errors)``.

    ``open`` marks those that its rows do not fix.
    """

    roots: Array
    carried: Array
    open: np.ndarray


class Reduced(NamedTuple):
    """The ``shared`` slopes less all that groups can absorb, and each row's leverage on those."""

    shared: Array
    leverage: Array
    blocks: Blocks | None


def eliminate(design: Design) -> Reduced:
    """Solve for each group's own values, at a cost in proportion to the rows."""
    shared, own, codes, groups = design
    if not own.shape[1]:
        return Reduced(shared, np.zeros(len(shared)), None)
    from scipy.sparse import csc_array

    def sums(left: Array, right: Array) -> Array:
        starts, shape = np.arange(len(codes) + 1), (groups, len(codes))
        return np.stack([csc_array((own, codes, starts), shape) @ right for own in left.T], axis=1)

    grams = sums(own, own)
    norms = np.sqrt(grams.diagonal(0, 1, 2))
    norms = np.where(norms > 0, norms, 1.0)[:, :, None]
    values, vectors = np.linalg.eigh(grams / norms / norms.swapaxes(1, 2))
    fixed = (values > _SINGULAR_BLOCK**2)[:, None]
    roots = vectors / norms * np.where(fixed, np.abs(values[:, None]) ** -0.5, _OPEN)
    basis = np.einsum("ni,nij->nj", own, (roots * fixed)[codes])
    absorbed, shared = sums(basis, shared), shared.copy()
    for column, own_part in zip(basis.T, absorbed.swapaxes(0, 1), strict=True):
        shared -= column[:, None] * own_part[codes]
    left_open = (np.abs(vectors) * ~fixed > 1e-4).any(axis=2)
    return Reduced(shared, (basis**2).sum(axis=1), Blocks(roots, roots @ absorbed, left_open))


@dataclass(frozen=True, eq=False)
class Inverse:
    """Least squares on some ``columns``: the solution is ``factor @ basis.T @ values``.

    The rows of ``null`` are the directions that change nothing, in units of 1/``norms``. If the
    columns are not ``orthonormal``, the basis is their product with the factor.
    """

    columns: Array
    factor: Array
    null: Array
    norms: Array
    orthonormal: bool = True

    @cached_property
    def basis(self) -> Array:
        return self._basis_at(slice(None))

    def _basis_at(self, rows: slice) -> Array:
        own = self.columns[rows]
        return own if self.orthonormal else np.matmul(self.factor.T, own.T).T

    def leverages(self) -> Array:
        """Return the squared length of each row of the basis, which is never held whole."""
        found = np.empty(len(self.columns))
        for first in range(0, len(found), _BLOCK):
            basis = self._basis_at(rows := slice(first, first + _BLOCK))
            np.einsum("ij,ij->i", basis, basis, out=found[rows])
        return found

    @property
    def open_factor(self) -> Array:
        """Columns of a covariance's factor for the directions that nothing fixes."""
        return _OPEN * self.null.T / self.norms[:, None]


def _are_safe(squares: Array) -> bool:
    least, most = SAFE_SQUARES
    if not len(squares):
        return True
    return least < squares.item(squares.argmin()) and squares.item(squares.argmax()) < most


def spectrum(gram: Array) -> tuple[Array, Array, Array] | None:
    """Return the norms, singular values and directions of columns that are far from singular."""
    from scipy.linalg import lapack

    if not (len(gram) and _are_safe(squares := gram.diagonal())):
        return None
    norms = np.sqrt(squares)
    values, vectors, failed = lapack.dsyevd(gram / norms / norms[:, None])
    if failed or not values[0] > _WELL_POSED * values[-1]:
        return None
    return norms, np.sqrt(values[::-1]), vectors.T[::-1]


def lengths_of(matrix: Array) -> Array:
    """Return the length of each column, at any magnitude."""
    if _are_safe(squares := np.einsum("ij,ij->j", matrix, matrix)):
        return np.sqrt(squares)
    sizes = np.abs(matrix).max(axis=0, initial=1e-300)
    unit = matrix / sizes
    return sizes * np.sqrt(np.einsum("ij,ij->j", unit, unit))


def norms_of(matrix: Array) -> Array:
    """Return the length of each column, or 1 for a column of zeros."""
    lengths = lengths_of(matrix)
    return np.where(lengths > 0, lengths, 1.0)


def invert(matrix: Array, norms: Array, singular: float = SINGULAR) -> Inverse:
    """Decompose columns whose lengths were ``norms`` before anything absorbed a part of them."""
    basis, strengths, directions = np.linalg.svd(matrix / norms, len(matrix) < matrix.shape[1])
    rank = np.count_nonzero(strengths > singular)
    factor = directions[:rank].T / strengths[:rank] / norms[:, None]
    return Inverse(basis[:, :rank], factor, directions[rank:], norms)


class Linear(NamedTuple):
    """A fit with no networks, as linear least squares. ``hat`` leaves out the groups' leverage."""

    design: Design
    reduced: Reduced
    inverse: Inverse
    hat: Array

    @property
    def leverages(self) -> Array:
        return self.hat + self.reduced.leverage if self.reduced.blocks else self.hat


def linearise(point: Linearised, vector: Array, space: Space) -> Linear:
    """Solve the linearised fit for the coordinates that are not on a bound."""
    rows, parts = len(point.residuals), point.jacobians()
    if not isinstance(whole := (first := next(parts))[1], Grouped) and whole.shape[1] == rows:
        design = Design(whole.T, np.empty((rows, 0)), np.zeros(rows, int), space.groups)
    else:
        columns = np.arange(len(vector) - space.per_group * space.groups)
        design = Design.of(chain([first], parts), rows, space, columns)
    reduced = eliminate(design := design.without(on_bound(vector, space)))
    if not reduced.blocks and (found := spectrum(np.dot(design.shared.T, design.shared))):
        norms, strengths, directions = found
        factor = directions / strengths[:, None] / norms
        inverse = Inverse(design.shared, factor.T, directions[:0], norms, orthonormal=False)
    else:
        inverse = invert(reduced.shared, norms_of(design.shared))
    return Linear(design, reduced, inverse, inverse.leverages())


def on_bound(vector: Array, space: Space) -> np.ndarray:
    return (vector <= space.low) | (vector >= space.high)
