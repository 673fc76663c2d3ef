"""The covariance of fitted coordinates, in a form whose size is in proportion to the groups."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from symphys.errors import StorageError
from symphys.symbolic.atoms import Array
from symphys.training.problem.coordinates import Coordinates, Slot
from symphys.training.problem.design import Blocks, Design, Inverse, lengths_of

_INVOLVED = 1e-4


class Covariance(NamedTuple):
    """The shared coordinates err by ``factor @ noise``, for independent standard normal noise.

    With many groups, ``roots`` and ``carried`` give the errors of their own values, as in `Blocks`.
    """

    factor: Array
    roots: Array | None = None
    carried: Array | None = None

    @classmethod
    def of(cls, factor: Array, blocks: Blocks | None, noise: float) -> Covariance:
        return cls(factor, noise * blocks.roots, blocks.carried) if blocks else cls(factor)

    def parts(self, design: Design) -> tuple[Array, Array]:
        """Return each row's slopes by the shared noise, and by that of its group."""
        if self.roots is None or self.carried is None:
            whole = design.shared
            if design.groups:
                whole = np.hstack([_placed(design.own, design.codes, design.groups), whole])
            return whole @ self.factor, design.own[:, :0]
        shared = design.shared.copy()
        for slopes, carried in zip(design.own.T, self.carried.swapaxes(0, 1), strict=True):
            shared -= slopes[:, None] * carried[design.codes]
        return shared @ self.factor, np.einsum("ni,nij->nj", design.own, self.roots[design.codes])

    def variance(self, design: Design) -> Array:
        """Return the variance at each row."""
        shared, own = self.parts(design)
        return np.einsum("ij,ij->i", shared, shared) + np.einsum("ij,ij->i", own, own)

    def deviation(self, design: Design) -> Array:
        """Return the root of the `variance`, at any magnitude."""
        return lengths_of(np.hstack(self.parts(design)).T)

    def joint(self, design: Design) -> Array:
        """Return F, where F @ F.T is the covariance of the rows. The shared noise comes first."""
        shared, own = self.parts(design)
        present, codes = np.unique(design.codes, return_inverse=True)
        return np.hstack([shared, _placed(own, codes, len(present))])

    def deviations(self) -> Array:
        """Return each coordinate's standard deviation."""
        shared = lengths_of(self.factor.T)
        if self.roots is None or self.carried is None:
            return shared
        own = np.concatenate([self.roots, self.carried @ self.factor], axis=2).T
        return np.concatenate([lengths_of(own.reshape(len(own), -1)), shared])

    def opened(self, inverse: Inverse, noise: float) -> Covariance:
        """Add the directions that the data leave open, among the first shared coordinates."""
        if not len(inverse.null):
            return self
        more = np.zeros((len(self.factor), len(inverse.null)))
        more[: len(inverse.norms)] = noise * inverse.open_factor
        return self._replace(factor=np.hstack([self.factor, more]))

    def to_dict(self, slots: Sequence[Slot]) -> dict[str, Any]:
        parts = {name: part.tolist() for name, part in self._asdict().items() if part is not None}
        return {"slots": [[slot.name, slot.label] for slot in slots], **parts}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], coordinates: Coordinates) -> Covariance:
        parts = {name: np.array(saved[name], float) for name in cls._fields if name in saved}
        places = {(name, label): place for place, (name, label) in enumerate(saved["slots"])}
        order = [places.get(slot[:2], -1) for slot in coordinates.slots]
        space = coordinates.space
        groups, own = (space.groups, space.per_group) if "roots" in parts else (0, 0)
        if not (shared := len(order) - groups * own):
            parts["factor"] = np.zeros((0, 0))
        shapes: dict[str, tuple[int, ...]] = {"factor": (shared, parts["factor"].shape[-1])}
        shapes |= {"roots": (groups, own, own), "carried": (groups, own, shared)} if own else {}
        named = (order if own else sorted(order)) == list(range(len(places)))
        if not named or {name: part.shape for name, part in parts.items()} != shapes:
            raise StorageError("its covariance does not match its parameters.")
        return cls(**parts) if own else cls(parts["factor"][order])


def _placed(own: Array, codes: np.ndarray, groups: int) -> Array:
    """Return each row's own slopes in its group's columns."""
    placed = np.zeros((len(own), own.shape[1], groups))
    placed[np.arange(len(own)), :, codes] = own
    return placed.reshape(len(own), -1)


def tangles_of(design: Design, blocks: Blocks | None, inverse: Inverse) -> list[np.ndarray]:
    """Return the sets of coordinates that can trade off against each other at no cost."""
    if not blocks:
        return list(linked(inverse.null))
    groups, own = blocks.open.shape
    found = [
        g + groups * np.flatnonzero(blocks.open[g]) for g in np.flatnonzero(blocks.open.any(1))
    ]
    lengths = np.sqrt([np.bincount(design.codes, slopes**2, groups) for slopes in design.own.T])
    for shared in linked(inverse.null):
        moves = blocks.carried[:, :, shared] @ (inverse.null / inverse.norms)[:, shared].T
        moved = np.abs(moves).max(axis=2).T * lengths > _INVOLVED / groups
        found.append(np.concatenate([np.flatnonzero(moved), groups * own + shared]))
    return found


def linked(null: Array, least: float = _INVOLVED) -> Iterator[np.ndarray]:
    """Yield the sets of columns that orthonormal rows tie together."""
    if len(null):
        from scipy.sparse.csgraph import connected_components

        ties = np.abs(null.T @ null) > least**2
        _, labels = connected_components(ties, directed=False)
        yield from (np.flatnonzero(labels == own) for own in np.unique(labels[ties.diagonal()]))
