"""The parts of a cover's domain that polynomials do not reach, or reach only with effort."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from symphys.display import Displayed, Table
from symphys.expansion.covers.layout import CoverLayout
from symphys.expansion.covers.tiling import Status
from symphys.expansion.regions.region import marked, named_box
from symphys.expansion.series.arithmetic import expand, output_program
from symphys.expansion.series.error_search import embedded, place, scattered
from symphys.expansion.series.monomials import monomials
from symphys.model.values import Box

_NEARLY_AS_SHARP = 1.25
_SAMPLES = 4096


@dataclass(frozen=True, repr=False)
class Zone(Displayed):
    """A box of some cells, and the axes along which the model changes too fast in it.

    ``kind`` is "singular", "undefined" (the model has no value), "unresolved" or "sharpest".
    """

    box: Box
    axes: tuple[str, ...]
    kind: str
    cells: int = 1

    def describe(self, domain: Box | None = None) -> str:
        """Say where the zone is, leaving out the inputs whose whole range it spans."""
        along = f" along {', '.join(self.axes)}" if self.axes else ""
        place = describe_box({k: v for k, v in self.box.items() if v != (domain or {}).get(k)})
        return f"{self.kind.capitalize()}{along}: {place or 'the whole domain'}"

    def blocks(self) -> list[str | Table]:
        return [self.describe()]


def describe_box(box: Box) -> str:
    return ", ".join(f"{name} in [{low:.6g}, {high:.6g}]" for name, (low, high) in box.items())


def merged(cover: CoverLayout) -> tuple[Zone, ...]:
    """Return a zone for each group of touching cells that are singular, or are undefined."""
    return tuple(
        _zone(cover, cells, cover.blamed, status.name.lower())
        for status in (Status.SINGULAR, Status.UNDEFINED)
        for cells in _touching(cover, cover.status == status)
    )


def sharpest(cover: CoverLayout) -> Zone | None:
    """Return the cells round the one where the first terms left out reach the tolerance soonest."""
    if len(cover) == 1:
        return None
    shares = embedded(cover.table.moving, scattered(len(cover.table.axes), _SAMPLES))
    spread = place(cover.partition.low[:1], cover.partition.high[:1], shares)[:, 0]
    points = np.hstack([cover.centres.T, spread])
    program, owners = output_program(cover.model), cover.locate(points)
    orders = cover.table.degree + np.array([[1], [2]])
    sides = cover.partition.high[0] - cover.partition.low[0]
    reach = np.full(cover.centres.shape, np.inf)
    for axis in cover.table.axes:
        alone = monomials(tuple((np.arange(len(sides)) == axis).tolist()), int(orders.max()))
        terms = np.abs(expand(program, points, alone)[0])
        with np.errstate(all="ignore"):
            allowed = cover.tol * (terms[0] if cover.relative else 1)
            found = ((allowed / terms[-2:]) ** (1 / orders)).min(axis=0) / sides[axis]
            np.fmin.at(reach[:, axis], owners, found)
    reach[cover.status == Status.UNDEFINED] = np.inf
    if reach.min() >= 0.5:
        return None
    sharp, worst = reach <= _NEARLY_AS_SHARP * reach.min(), reach.min(axis=1).argmin()
    cells = next(cells for cells in _touching(cover, sharp.any(axis=1)) if worst in cells)
    return _zone(cover, cells, sharp, "sharpest")


def _zone(cover: CoverLayout, cells: np.ndarray, blamed: np.ndarray, kind: str) -> Zone:
    box = named_box(cover.inputs, cover.low[cells].min(axis=0), cover.high[cells].max(axis=0))
    return Zone(box, marked(cover.inputs, blamed[cells].any(axis=0)), kind, len(cells))


def _touching(cover: CoverLayout, chosen: np.ndarray) -> list[np.ndarray]:
    """Group the chosen cells, largest group first, by looking just past their faces and edges."""
    if not chosen.any():
        return []
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    cells = np.flatnonzero(chosen)
    faces = [sign * row for row in np.eye(len(cover.inputs))[cover.table.axes] for sign in (1, -1)]
    reach = (cover.high - cover.low)[cells] * (0.5 + 1e-6)
    pairs = [np.array([cells, cells])]
    for direction in faces + [a + b for a, b in combinations(faces, 2)]:
        beyond = cover.locate((cover.centres[cells] + reach * direction).T)
        pairs.append(np.array([cells, beyond])[:, chosen[beyond]])
    edges = np.hstack(pairs)
    graph = coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(len(cover), len(cover)))
    labels = connected_components(graph, directed=False)[1][cells]
    order = np.argsort(labels, kind="stable")
    groups = np.split(cells[order], 1 + np.flatnonzero(np.diff(labels[order])))
    return sorted(groups, key=len, reverse=True)
