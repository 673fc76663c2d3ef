"""Compares a converted model with the predictions of its original."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from symphys.display import describe_point
from symphys.errors import ModelError
from symphys.interop.imports.layers import Original
from symphys.model.model import Model
from symphys.model.program.program import Program
from symphys.symbolic.atoms import Array, symbol

_ROWS = 64
_EVERY_CORNER_UP_TO = 10


def probes(model: Model, inputs: Sequence[str]) -> Iterator[Array]:
    """Yield sets of points: in the domain, at its corners, where units are live, and far off."""
    random = np.random.default_rng(0)
    if model.domain:
        low, high = np.array([model.domain.get(name, (0.1, 1)) for name in inputs]).T
        yield random.uniform(low, high, (_ROWS, len(inputs)))
        yield np.asarray(np.where(_corners(model, inputs), high, low), float)
    for net in model.nets.values():
        if tuple(net.inputs) == tuple(inputs):
            weights, bias, _ = net.stacks[0][0]
            sizes = np.linalg.norm(weights, axis=1, keepdims=True).clip(1e-300)
            centre = -bias @ np.linalg.pinv(weights / sizes)
            yield (centre + random.normal(size=(_ROWS, len(inputs)))) / sizes.T.clip(1e-30)
            break
    yield random.normal(size=(_ROWS, len(inputs)))
    for scale in (1, 100):
        yield scale * random.uniform(0.1, 1, (_ROWS, len(inputs)))


def _corners(model: Model, inputs: Sequence[str]) -> np.ndarray:
    """Return which inputs are at their high end: at every corner, or at the telling ones."""
    count = len(inputs)
    if count <= _EVERY_CORNER_UP_TO:
        return np.array(list(product((False, True), repeat=count)))
    corners = [np.ones((1, count), bool), np.random.default_rng(0).random((4 * _ROWS, count)) < 0.5]
    # A unit of a first layer is greatest at the corner that the signs of its weights point to.
    first = (net for net in model.nets.values() if tuple(net.inputs) == tuple(inputs))
    corners += [net.stacks[0][0][0].T > 0 for net in first]
    some = np.vstack(corners)[: 2**_EVERY_CORNER_UP_TO]
    return np.vstack([some, ~some])


def check(
    model: Model,
    original: Original,
    inputs: Sequence[str],
    outputs: dict[str, int],
    sets: list[Array],
) -> None:
    """Raise unless the two agree as far as the original's own rounding allows.

    ``outputs`` has the place of each among the original's.
    """
    program, precision = model.program(*map(symbol, outputs)), float(np.finfo(original.dtype).eps)
    typical, compared = np.zeros(len(outputs)), 0
    for points in sets:
        with np.errstate(all="ignore"):
            points = points.astype(original.dtype).astype(float)
            ours = _evaluated(program, inputs, points)
            # The original may refuse a whole table for one row that has no logarithm.
            usable = np.abs(ours).max(axis=1) < np.sqrt(np.finfo(original.dtype).max)
            if not usable.any():
                continue
            points, ours = points[usable], ours[usable]
            # The original may write into the rows that it is given.
            theirs = np.asarray(original.predict(points.copy()), float)
            theirs = theirs.reshape(len(points), -1)[:, list(outputs.values())]
            # Far off, a saturated output hardly varies, yet is a sum of terms of the usual size.
            typical = np.where(typical > 0, typical, np.abs(ours).max(axis=0))
            allowed = 3 * precision**0.5 * np.ptp(ours, axis=0)
            allowed += 64 * precision * (np.abs(ours).max(axis=0) + typical)
            allowed += _rounding(program, inputs, points, ours, precision)
        if (wrong := ~(np.abs(ours - theirs) <= allowed)).any():
            row, column = np.argwhere(wrong)[0]
            place = describe_point(dict(zip(inputs, points[row], strict=True)))
            raise ModelError(
                f"The converted model gives {ours[row, column]:.9g} where the original gives "
                f"{theirs[row, column]:.9g}, at {place}. "
                "The original does something that symphys did not follow, such as mixing rows."
            )
        compared += len(points)
    if not compared:
        raise ModelError(
            "The network has no finite value at any point tried, so it cannot be checked. "
            "Pass some rows as data=."
        )


def _evaluated(program: Program, inputs: Sequence[str], points: Array) -> Array:
    results = program.evaluate(dict(zip(inputs, points.T, strict=True)))
    return np.column_stack([result + 0 * points[:, 0] for result in results])


def _rounding(
    program: Program, inputs: Sequence[str], points: Array, ours: Array, precision: float
) -> Array:
    """How far the output moves when the inputs change in their last digits."""
    signs = np.random.default_rng(0).choice([-4, 4], points.shape)
    nudged = points * (1 + precision * signs)
    moved = _evaluated(program, inputs, nudged)
    return np.nan_to_num(np.abs(moved - ours), posinf=0).max(axis=0)
