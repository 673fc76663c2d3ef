"""The monomials of a truncated series, and the index tables that its arithmetic runs on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import comb

import numpy as np

from symphys.errors import LimitError
from symphys.expansion.series import loops
from symphys.expansion.series.loops import ChainRule
from symphys.model.values import as_count
from symphys.symbolic.atoms import Array

MOST_DEGREE = 100
MOST_TABLE_ENTRIES = 12_000_000


@dataclass(frozen=True, eq=False)
class Monomials:
    """Every monomial up to a degree, lowest degree first, so that truncating is slicing.

    Monomial k is monomial ``parent[k]`` times input ``pivot[k]``, and ``sizes[d]`` monomials
    have a degree of at most d. Inputs that are not among ``axes`` keep the exponent zero.
    """

    moving: tuple[bool, ...]
    axes: np.ndarray
    exponents: np.ndarray
    sizes: np.ndarray
    pivot: np.ndarray
    parent: np.ndarray

    def __len__(self) -> int:
        return len(self.exponents)

    @property
    def degree(self) -> int:
        return len(self.sizes) - 1

    @cached_property
    def orders(self) -> np.ndarray:
        """The total degree of each monomial."""
        return self.exponents.sum(axis=1)

    @cached_property
    def factorials(self) -> np.ndarray:
        """What turns each coefficient into a derivative."""
        return factorials_to(self.degree)[self.exponents].prod(axis=1)

    @cached_property
    def linear(self) -> np.ndarray:
        """The row of each moving input's first power."""
        return np.cumsum(self.moving)

    def truncated(self, degree: int) -> Monomials:
        """Return the table of the same inputs to another degree."""
        return monomials(self.moving, degree)

    def index(self, exponents: np.ndarray) -> np.ndarray:
        """Return the rows that hold these exponents."""
        return _rank(exponents[..., self.axes], self.degree)

    def powers(self, values: np.ndarray) -> np.ndarray:
        """Evaluate every monomial: one row an input goes in, one row a monomial comes out."""
        result = np.ones((len(self), *values.shape[1:]))
        for level in map(slice, self.sizes[:-1], self.sizes[1:]):
            np.multiply(result[self.parent[level]], values[self.pivot[level]], out=result[level])
        return result

    @cached_property
    def tree(self) -> tuple[np.ndarray, ...]:
        """For Horner's rule: where each parent's children start, the children, and their pivots."""
        children = 1 + np.argsort(self.parent[1:], kind="stable")
        parents = self.sizes[-2] if self.degree else 0
        start = np.searchsorted(self.parent[children], np.arange(parents + 1))
        return tuple(part.astype(np.uint32) for part in (start, children, self.pivot[children]))

    @cached_property
    def chain_rule(self) -> ChainRule:
        """Split each monomial's parent in two in every way, one variable at a time."""
        owner = np.arange(1, len(self))
        left, right, left_degree, right_degree, weight = np.zeros((5, len(owner)), np.intp)
        for depth, axis in enumerate(self.axes[::-1]):
            room = self.exponents[self.parent, axis][owner]
            entry, taken = _spread(room + 1)
            owner = owner[entry]
            is_pivot = (self.pivot == axis)[owner]
            kept = room[entry] - taken + is_pivot
            left_degree, right_degree = left_degree[entry] + kept, right_degree[entry] + taken
            below = _counts_below(depth + 1, self.degree)
            left, right = left[entry] + below[left_degree], right[entry] + below[right_degree]
            weight = weight[entry] + kept * is_pivot
        return ChainRule(
            np.searchsorted(owner, np.arange(len(self) + 1)).astype(np.uint32),
            left.astype(np.uint32),
            right.astype(np.uint32),
            weight.astype(float),
            self.exponents[np.arange(len(self)), self.pivot].astype(float),
        )


def factorials_to(degree: int) -> np.ndarray:
    return np.cumprod(np.arange(degree + 1.0).clip(1))


def checked_degree(degree: object) -> int:
    """Return a user's degree as an int, or say why it is not one."""
    if (whole := as_count(degree, "degree", least=0)) > MOST_DEGREE:
        raise LimitError(f"Degree {degree} is past the limit of {MOST_DEGREE}. Use a lower one.")
    return whole


def fits(variables: int, degree: int) -> bool:
    """Whether the tables of this many variables to this degree stay within the limit."""
    products, terms = comb(2 * variables + degree, degree), comb(variables + degree, degree)
    return max(products, terms * variables) <= MOST_TABLE_ENTRIES


@lru_cache(maxsize=128)
def monomials(moving: tuple[bool, ...], degree: int) -> Monomials:
    """Return the table of monomials in the inputs that are marked as moving."""
    axes = np.flatnonzero(moving)
    if not fits(len(axes), degree):
        most = max(lower for lower in range(degree) if fits(len(axes), lower))
        raise LimitError(
            f"Degree {degree} in {len(axes)} inputs has {comb(len(axes) + degree, degree):,} "
            f"coefficients, and their tables would not fit in memory. Use degree {most} or less, "
            "or vary fewer inputs."
        )
    exponents = np.zeros((1, len(moving)), np.intp)
    for axis in axes:
        entry, power = _spread(degree + 1 - exponents.sum(axis=1))
        exponents = exponents[entry]
        exponents[:, axis] = power
    exponents = exponents[np.argsort(_rank(exponents[:, axes], degree))]
    # The smallest power makes the fewest terms in the chain rule.
    pivot = np.where(exponents > 0, exponents, degree + 1).argmin(axis=1)
    lowered = exponents.copy()
    lowered[np.arange(1, len(exponents)), pivot[1:]] -= 1
    sizes = _counts_below(len(axes), degree + 1)[1:]
    exponents.flags.writeable = False
    return Monomials(moving, axes, exponents, sizes, pivot, _rank(lowered[:, axes], degree))


def _spread(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return every pair (i, j) with j < counts[i], as two arrays."""
    entry = np.repeat(np.arange(len(counts)), counts)
    return entry, np.arange(len(entry)) - (np.cumsum(counts) - counts)[entry]


def _counts_below(variables: int, degree: int) -> np.ndarray:
    """Return how many monomials have a degree under 0, 1, ... `degree`."""
    return np.array([0, *(comb(variables + lower, lower) for lower in range(degree))], np.intp)


def _rank(exponents: np.ndarray, degree: int) -> np.ndarray:
    """Number the monomials by degree, then by the degree left after each variable in turn."""
    tails = np.cumsum(exponents[..., ::-1], axis=-1)
    rank = np.zeros(exponents.shape[:-1], np.intp)
    for depth in range(exponents.shape[-1]):
        rank += _counts_below(depth + 1, degree)[tails[..., depth]]
    return rank


def evaluate(
    points: Array, owners: np.ndarray, centres: Array, coefficients: Array, table: Monomials
) -> Array:
    """Return polynomial ``owners[i]`` at column i of ``points``."""
    values = np.empty(len(owners))
    arrays = map(loops.frozen, (points, owners, centres, coefficients))
    loops.evaluate(*arrays, table.tree, values)
    return values


def term_name(inputs: Sequence[str], powers: Sequence[int]) -> str:
    """Write a monomial of the offsets from the centre."""
    named = zip(inputs, powers, strict=True)
    factors = [f"Δ{name}" + (f"^{power}" if power > 1 else "") for name, power in named if power]
    return " ".join(factors) or "1"
