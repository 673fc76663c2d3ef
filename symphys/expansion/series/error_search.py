"""Measures how far polynomials stray from a model over boxes, and hunts for the worst place."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from symphys.errors import LimitError, ModelError
from symphys.expansion.series.arithmetic import expand, has_kinks, network_products, output_program
from symphys.expansion.series.monomials import Monomials, evaluate, monomials
from symphys.model.model import Model
from symphys.model.values import as_number
from symphys.symbolic.atoms import Array, symbol

_HEADROOM = 0.98
"""The share of the tolerance that a hunted error may use, as a climb stops short of the top."""
_KINKED_HEADROOM = 0.85
"""Where kinks meet, the error has a pointed peak, which can stand well above the samples."""

BATCH_POINTS = 2**17
_MOST_CORNERS = 1024
_MOST_GRID_POINTS = 2_000_000
_FUSED_PRODUCTS = 1000
_SAME = 1e-3
_CLIMBERS = 6
_STRIDES = 0.5 * 0.45 ** np.arange(6)


@dataclass(frozen=True, eq=False)
class Patches:
    """Boxes with a polynomial each, one row a box."""

    low: Array
    high: Array
    centres: Array
    coefficients: Array
    table: Monomials

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, rows: Any) -> Patches:
        arrays = (self.low, self.high, self.centres, self.coefficients)
        return Patches(*(array[rows] for array in arrays), table=self.table)  # type: ignore[misc]

    def truncated(self, degree: int) -> Patches:
        table = self.table.truncated(degree)
        return replace(self, coefficients=self.coefficients[:, : len(table)], table=table)

    def at(self, points: Array) -> Array:
        """Evaluate each polynomial at its own points, of shape (inputs, boxes, samples)."""
        owners = np.repeat(np.arange(len(self)), points.shape[2])
        return self.owned(points.reshape(len(points), -1), owners).reshape(points.shape[1:])

    def owned(self, points: Array, owners: np.ndarray) -> Array:
        """Evaluate polynomial ``owners[i]`` at column i of ``points``."""
        return evaluate(points, owners, self.centres, self.coefficients, self.table)


def place(low: Array, high: Array, shares: Array) -> Array:
    """Turn shares of each side, (inputs, boxes or 1, samples), into points of the boxes."""
    low, high = low.T[:, :, None], high.T[:, :, None]
    return np.minimum(low + (high - low) * shares, high)


class Sampler:
    """A model's output or other expressions at many points, with NaN outside its ``requires``."""

    def __init__(self, model: Model, *expressions: Any) -> None:
        self.model = model
        self._parts = [part for rule in model.requires for part in rule.parts]
        self._wanted = expressions or (symbol(model.output),)
        self._program = model.program(*self._wanted, *(part.margin for part in self._parts))
        self.products = network_products(self._program)
        # The kernel of series, at degree 0, runs networks several times faster than NumPy does.
        plain = not any(step.wrt for step in self._program.dense_steps)
        self._fused = plain and self.products >= _FUSED_PRODUCTS

    def __call__(self, points: Array) -> Array:
        """Return one row an expression, for points whose first axis is the inputs."""
        flat = points.reshape(len(points), -1)
        if self._fused:
            values = expand(self._program, flat, monomials((True,), 0))[:, 0]
        else:
            named = dict(zip(self.model.inputs, flat, strict=True))
            values = np.array(self._program.evaluate(named))
        wanted, margins = np.split(values, [len(self._wanted)])
        wanted[np.isinf(wanted)] = np.nan
        for part, margin in zip(self._parts, margins, strict=True):
            wanted[:, ~(margin > 0 if part.strict else margin >= 0)] = np.nan
        return wanted.reshape(len(wanted), *points.shape[1:])


class Gauge:
    """Errors of polynomials against a model, as multiples of the tolerance.

    An error is infinite where the model or the polynomial has no value.
    """

    def __init__(self, model: Model, tol: float, relative: bool) -> None:
        self.tol = as_number(tol, "tol")
        if self.tol <= 0:
            raise ModelError(f"tol must be above zero, not {tol!r}.")
        self.relative = bool(relative)
        self.sampler = Sampler(model)
        self.headroom = _KINKED_HEADROOM if has_kinks(output_program(model)) else _HEADROOM

    def values(self, points: Array) -> Array:
        """Return the output, or its limit at a lone 0/0 such as that of sin(x)/x."""
        values = self.sampler(points)[0]
        if (missing := np.isnan(values)).any():
            holes = points[:, missing]
            steps = np.sqrt(np.arange(1, len(points) + 1))[:, None]
            nudges = steps * np.where(holes == 0, 1e-100, 16 * np.spacing(holes))
            above, below = (self.sampler(holes + sign * nudges)[0] for sign in (1, -1))
            agree = np.abs(above - below) <= _SAME * self.tol * (np.abs(above) ** self.relative)
            values[missing] = np.where(agree, above, np.nan)
        return values

    def between(self, values: Array, estimates: Array) -> Array:
        with np.errstate(all="ignore"):
            gap = np.abs(values - estimates)
            errors = np.where(gap == 0, 0, gap / np.abs(values)) if self.relative else gap
            errors = np.where(np.isnan(errors), np.inf, errors / self.tol)
        if self.relative and values.ndim > 1:
            # Between two signs lies a zero, too thin to sample, where no relative error is small.
            errors[np.sign(values) * np.sign(values[:, :1]) < 0] = np.inf
        return errors

    def kinds(self, values: Array) -> Array:
        """Number the classes of value that no polynomial can span: missing, and perhaps signs."""
        return np.where(np.isnan(values), 2, np.sign(values) * self.relative)

    def errors(self, patches: Patches, points: Array) -> Array:
        return self.between(self.values(points), patches.at(points))

    def on_grid(self, patches: Patches) -> Array:
        """Return each patch's greatest error on the paper's grid."""
        shares = grid(patches.table.moving)
        worst = [
            self.errors(part, place(part.low, part.high, shares)).max(axis=1)
            for part in map(patches.__getitem__, batches(len(patches), shares.shape[2]))
        ]
        return np.concatenate([[], *worst])

    def climb(self, patches: Patches, points: Array, errors: Array) -> tuple[Array, Array]:
        """Go uphill from each patch's worst samples. Return the worst errors and their places."""
        edges = place(patches.low, patches.high, _edges(patches.table.moving))
        points, errors = (
            np.dstack([points, edges]),
            np.hstack([errors, self.errors(patches, edges)]),
        )
        points, errors = worst_of(points, errors, _CLIMBERS)
        inputs, boxes, climbers = points.shape
        low, high = patches.low.T[:, :, None, None], patches.high.T[:, :, None, None]
        for stride, moves in zip(_STRIDES, _moves(patches.table.moving), strict=True):
            tried = (points[..., None] + stride * (high - low) * moves).clip(low, high)
            found = self.errors(patches, tried.reshape(inputs, boxes, -1))
            tried, found = worst_of(
                tried.reshape(inputs, boxes * climbers, -1), found.reshape(boxes * climbers, -1), 1
            )
            better = found.reshape(errors.shape) > errors
            points = np.where(better, tried.reshape(points.shape), points)
            errors = np.where(better, found.reshape(errors.shape), errors)
        points, errors = worst_of(points, errors, 1)
        return errors[:, 0], points[:, :, 0]


def worst_of(points: Array, errors: Array, count: int) -> tuple[Array, Array]:
    """Keep the samples of each box that have the greatest errors."""
    if count == 1:
        kept = errors.argmax(axis=1)[:, None]
    else:
        kept = np.argpartition(errors, -count, axis=1)[:, -count:]
    return np.take_along_axis(points, kept[None], 2), np.take_along_axis(errors, kept, 1)


def batches(boxes: int, samples: int) -> list[slice]:
    """Group boxes so that their samples together stay small."""
    size = max(1, BATCH_POINTS // samples)
    return [slice(start, start + size) for start in range(0, boxes, size)]


def scattered(dimensions: int, count: int) -> np.ndarray:
    """Return evenly spread points of the unit cube: multiples of powers of one irrational."""
    ratio = 2.0
    for _ in range(50):
        ratio = (1 + ratio) ** (1 / (max(dimensions, 1) + 1))
    return (0.5 + np.outer(ratio ** -np.arange(1.0, dimensions + 1), np.arange(count))) % 1


def embedded(moving: tuple[bool, ...], shares: Array) -> Array:
    """Give shares of the moving inputs the shape that `place` takes."""
    full = np.zeros((len(moving), 1, shares.shape[1]))
    full[np.array(moving), 0] = shares
    return full


@cache
def corners(moving: tuple[bool, ...]) -> Array:
    """Return a box's corners, or some of them if there are very many."""
    count = sum(moving)
    if 2**count > _MOST_CORNERS:
        return embedded(moving, scattered(count, _MOST_CORNERS).round())
    return embedded(moving, np.array(list(product((0.0, 1.0), repeat=count))).T)


@cache
def pattern(moving: tuple[bool, ...]) -> Array:
    """Return where to look first in a box: its corners, then points that crowd its faces."""
    inside = scattered(sum(moving), 32 + 48 * sum(moving))
    crowded = (0.5 - 0.56 * np.cos(np.pi * inside)).clip(0, 1)
    return np.dstack([corners(moving), embedded(moving, crowded)])


@cache
def _edges(moving: tuple[bool, ...]) -> Array:
    """Return points on a box's edges, where the worst error lies if it is not at a corner."""
    count = sum(moving)
    if not count:
        return pattern(moving)
    ends = corners(moving)[np.array(moving), 0]
    shares = []
    for axis in range(count):
        starts = ends[:, ends[axis] == 0]
        along = np.eye(count)[:, [axis]]
        shares += [starts + along * share for share in (0.15, 0.35, 0.5, 0.65, 0.85)]
    every = np.hstack(shares)
    return embedded(moving, every[:, :: -(-every.shape[1] // _MOST_CORNERS) | 1])


@cache
def grid(moving: tuple[bool, ...]) -> Array:
    """Return the paper's grid: 100 points in one or two inputs, and five a side in more."""
    count = sum(moving)
    side = {1: 100, 2: 10}.get(count, 5)
    if side**count > _MOST_GRID_POINTS:
        raise LimitError(
            f"The paper's grid in {count} inputs has {side**count:,} points a box. "
            "Use the default strategy, or fix some inputs."
        )
    return embedded(moving, np.indices([side] * count).reshape(count, side**count) / (side - 1))


@cache
def _moves(moving: tuple[bool, ...]) -> list[Array]:
    """For each stride of a climb: a move each way along each axis, and a few slanting ones."""
    count = sum(moving)
    slants = 2 * scattered(count, (count + 2) * len(_STRIDES) + 1)[:, 1:] - 1
    return [
        embedded(moving, np.hstack([np.eye(count), -np.eye(count), slant]))[:, None]
        for slant in np.split(slants, len(_STRIDES), axis=1)
    ]


def reach(patches: Patches) -> Array:
    """Return the half-widths at which each patch fills its box."""
    return np.maximum(patches.high - patches.centres, patches.centres - patches.low)
