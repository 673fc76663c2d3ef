"""A linearised fit as a design matrix, whose groups' own values are solved for block by block."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import Grouped, Jacobian, Linearised, Space

SINGULAR = 1e-9
_SINGULAR_BLOCK = 1e-7
"""A block is judged by its Gram matrix, which holds half the digits."""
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
        if not held.any():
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


class Inverse(NamedTuple):
    """Least squares on some columns: the solution is ``factor @ basis.T @ values``.

    The rows of ``null`` are the directions that change nothing, in units of 1/``norms``.
    """

    basis: Array
    factor: Array
    null: Array
    norms: Array

    @property
    def open_factor(self) -> Array:
        """Columns of a covariance's factor for the directions that nothing fixes."""
        return _OPEN * self.null.T / self.norms[:, None]


def lengths_of(matrix: Array) -> Array:
    """Return the length of each column, at any magnitude."""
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
    """A fit with no networks, as linear least squares."""

    design: Design
    reduced: Reduced
    inverse: Inverse

    @property
    def leverages(self) -> Array:
        return self.reduced.leverage + np.einsum("ij,ij->i", self.inverse.basis, self.inverse.basis)


def linearise(point: Linearised, vector: Array, space: Space) -> Linear:
    """Solve the linearised fit for the coordinates that are not on a bound."""
    columns = np.arange(len(vector) - space.per_group * space.groups)
    design = Design.of(point.jacobians(), len(point.residuals), space, columns)
    reduced = eliminate(design := design.without(on_bound(vector, space)))
    return Linear(design, reduced, invert(reduced.shared, norms_of(design.shared)))


def on_bound(vector: Array, space: Space) -> np.ndarray:
    return (vector <= space.low) | (vector >= space.high)
