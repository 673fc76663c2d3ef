"""Builds polynomials that tile a domain, each within a tolerance of the model."""

import math
import time
from typing import Any

import numpy as np

from symphys.errors import LimitError, ModelError
from symphys.expansion.covers import even_cuts
from symphys.expansion.covers.adaptive_cuts import Hunt
from symphys.expansion.covers.cover import Cover
from symphys.expansion.covers.partition import Partition
from symphys.expansion.covers.tiling import Certifier, Status, Tiling
from symphys.expansion.regions.region import STRATEGIES, MinWidth, least_widths
from symphys.expansion.series.error_search import Gauge
from symphys.expansion.series.monomials import Monomials, checked_degree
from symphys.expansion.series.polynomial import table_for
from symphys.model.model import Model
from symphys.model.values import Box, as_count, as_number, one_of

_MOST_COEFFICIENTS = 2**26
_MOST_CELLS = 1_000_000
_USUAL_CELLS = 100_000
_USUAL_WORK = 2 * 10**9
_OWN_PRODUCTS = 2000
"""What the hunt itself spends on a sample, in the multiplications that a network would do."""


def blank_tiling(
    model: Model,
    gauge: Gauge,
    box: Box,
    degree: int | tuple[int, int],
    min_width: MinWidth = None,
    max_cells: int | None = None,
    timeout: float | None = None,
    certifier: Certifier | None = None,
) -> Tiling:
    """Return a box as one cell that is yet to be judged, within the budget that `cover` describes.

    Given cells with their polynomials and the deadline, a ``certifier`` marks those whose error is
    proved within the tolerance. Any other is split, or ends unresolved.
    """
    degrees = _degrees(degree)
    sides = {name: high - low for name, (low, high) in box.items()}
    if not math.isfinite(sum(sides.values())):
        raise ModelError(f"The domain {box} is too wide to measure in floats. Narrow it.")
    table = table_for(model.inputs, [name for name in sides if sides[name]], degrees[-1])
    max_cells = _budget(max_cells, gauge, table)
    deadline = math.inf if timeout is None else time.monotonic() + as_number(timeout, "timeout")
    whole = Partition.whole(*np.array(list(box.values())).T)
    narrowest = least_widths(min_width, box)
    return Tiling(model, gauge, table, degrees, whole, narrowest, max_cells, certifier, deadline)


def build_cover(tiling: Tiling, strategy: str, economise: bool) -> Cover:
    """Cut a tiling until each cell is settled, or the budget is spent."""
    if one_of(strategy, STRATEGIES, "a strategy") == "hunt":
        Hunt(tiling, economise).run()
    else:
        even_cuts.run(tiling)
    return _finished(tiling)


def _budget(max_cells: int | None, gauge: Gauge, table: Monomials) -> int:
    """The default counts work and not seconds, so that every machine builds the same cover."""
    most = _MOST_COEFFICIENTS // len(table)
    if max_cells is None:
        work = max(len(table.axes), 1) * (gauge.sampler.products + 5 * len(table) + _OWN_PRODUCTS)
        return max(1, min(_USUAL_CELLS, most, _USUAL_WORK // work))
    if as_count(max_cells, "max_cells") > min(most, _MOST_CELLS):
        raise LimitError(
            f"{max_cells:,} cells of {len(table):,} coefficients would not fit in memory. "
            f"Pass max_cells={min(most, _MOST_CELLS)} or less."
        )
    return max_cells


def _degrees(degree: Any) -> range:
    ends = list(degree) if isinstance(degree, tuple | list) else [degree, degree]
    if len(ends) != 2 or checked_degree(ends[0]) > checked_degree(ends[1]):
        raise ModelError(f"degree is {degree!r}. Give one degree, or (lowest, highest).")
    return range(ends[0], ends[1] + 1)


def _finished(tiling: Tiling) -> Cover:
    partition, gauge = tiling.partition, tiling.gauge
    count = len(partition.leaves)
    status, degrees = np.full(count, Status.UNRESOLVED), np.zeros(count, int)
    errors, coefficients = np.zeros(count), np.zeros((count, len(tiling.table)))
    blamed = np.zeros((count, len(tiling.sides)), bool)
    for nodes, patches, found in tiling.covered:
        cells = partition.cell[nodes]
        status[cells], degrees[cells], errors[cells] = Status.COVERED, patches.table.degree, found
        coefficients[cells, : len(patches.table)] = patches.coefficients
    for nodes, outcome, axes in tiling.gaps:
        status[partition.cell[nodes]], blamed[partition.cell[nodes]] = outcome, axes
    settings = (tiling.model, gauge.tol, gauge.relative, tiling.certifier is not None)
    return Cover(*settings, partition, tiling.table, status, degrees, errors, coefficients, blamed)
