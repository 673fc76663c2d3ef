"""The paper's strategy: cut a box evenly, to the size of the regions at a few points in it.

As published, the size can be negative and a failed cell can be cut into one part for ever. Here
the size is then the least that was seen, and a failed cell is cut at least once.
"""

import numpy as np

from symphys.expansion.covers.tiling import Status, Tiling
from symphys.expansion.regions.bisection import axis_limits, bisect, within
from symphys.expansion.series.error_search import Gauge, Patches, batches
from symphys.symbolic.atoms import Array

_DIAGONAL = np.array([0.25, 0.5, 0.75])
_STEPS = 5
_RUNGS = 24


def part_counts(lengths: Array, gamma: Array) -> Array:
    """Return how many parts of half-width at most gamma each side needs.

    Examples
    --------
    >>> part_counts(np.array([0.2, 0.2]), np.array([0.045749, 0.10162]))
    array([3., 1.])
    """
    return np.ceil(lengths / (2 * gamma)).clip(1)


def run(tiling: Tiling) -> None:
    """Refine a tiling until every cell passes on the paper's grid, or cannot be cut."""
    nodes, failed = np.zeros(1, np.intp), False
    while len(nodes) and not tiling.late:
        # Each failed cell becomes two at least, so the rest need no estimate.
        nodes = nodes[: max(tiling.room, 1)] if failed else nodes
        estimates = [_gamma(tiling, nodes[rows]) for rows in batches(len(nodes), 64)]
        gamma, degrees = map(np.concatenate, zip(*estimates, strict=True))
        widths = tiling.widths(nodes)
        wanted = part_counts(widths, np.maximum(gamma, tiling.least_widths / 4))
        if failed:
            tightest = (widths / np.maximum(gamma, tiling.least_widths / 4)).argmax(axis=1)
            rows = np.arange(len(nodes))
            wanted[rows, tightest] = wanted[rows, tightest].clip(2)
        parts = np.minimum(wanted, widths // tiling.least_widths).clip(1)
        stuck = failed & (parts == 1).all(axis=1)
        tiling.give_up(nodes[stuck], Status.SINGULAR, wanted[stuck] > 1)
        added = parts.prod(axis=1) - 1
        rows = np.flatnonzero(~stuck & (added <= tiling.room))
        rows = rows[np.cumsum(added[rows]) <= tiling.room]
        cells, degrees = _cut_evenly(tiling, nodes[rows], parts[rows], degrees[rows])
        failures = [
            _failures(tiling, cells[degrees == degree], degree) for degree in tiling.degrees
        ]
        nodes, failed = np.concatenate(failures), True


def _gamma(tiling: Tiling, nodes: np.ndarray) -> tuple[Array, np.ndarray]:
    """Return each box's mean half-widths less their deviation, at the degree that is best."""
    partition = tiling.partition
    low, widths = partition.low[nodes][:, None], tiling.widths(nodes)[:, None]
    centres = (low + widths * _DIAGONAL[:, None]).reshape(-1, low.shape[2])
    caps = [np.broadcast_to(ends[0], centres.shape) for ends in (partition.low, partition.high)]
    series = tiling.about(centres, caps[0], caps[1], tiling.table.degree)
    half_widths = np.array(
        [_half_widths(tiling.gauge, series.truncated(degree)) for degree in tiling.degrees]
    ).reshape(len(tiling.degrees), len(nodes), len(_DIAGONAL), -1)
    gamma = half_widths.mean(axis=2) - half_widths.std(axis=2)
    least = np.where(half_widths > 0, half_widths, widths / 4).min(axis=2)
    gamma = np.where(gamma > 0, gamma, least)
    # Of degrees that tie, take the highest.
    best = len(gamma) - 1 - np.linalg.norm(tiling.shares(gamma), axis=2)[::-1].argmax(axis=0)
    return gamma[best, np.arange(len(nodes))], np.array(tiling.degrees)[best]


def _half_widths(gauge: Gauge, patches: Patches) -> Array:
    limits = axis_limits(gauge, patches, _RUNGS, 1 - 1e-6)
    trials = bisect(
        lambda scale: gauge.on_grid(within(patches, limits * scale[:, None])), len(patches), _STEPS
    )
    return limits * trials[-1].passing[:, None]


def _cut_evenly(
    tiling: Tiling, nodes: np.ndarray, parts: Array, degrees: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Cut each node into a grid of equal cells. Return the cells, each with its node's degree."""
    while (many := (parts > 1).any(axis=1)).any():
        axes, rows = parts[many].argmax(axis=1), np.arange(many.sum())
        counts = parts[many][rows, axes]
        halves = parts[many].repeat(2, axis=0)
        halves[2 * rows, axes], halves[2 * rows + 1, axes] = counts // 2, counts - counts // 2
        nodes = np.r_[nodes[~many], tiling.split(nodes[many], axes, counts // 2 / counts)]
        parts = np.vstack([parts[~many], halves])
        degrees = np.r_[degrees[~many], degrees[many].repeat(2)]
    return nodes, degrees


def _failures(tiling: Tiling, nodes: np.ndarray, degree: int) -> np.ndarray:
    patches = tiling.expanded(nodes, degree)
    errors = tiling.gauge.on_grid(patches)
    rows = np.flatnonzero(errors <= 1)
    return np.delete(nodes, rows[tiling.accept(nodes[rows], patches[rows], errors[rows])])
