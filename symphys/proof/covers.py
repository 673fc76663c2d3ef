"""The public `cover`, and the proof that each of its cells keeps the tolerance."""

from __future__ import annotations

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np

from symphys.expansion.covers.build import blank_tiling, build_cover
from symphys.expansion.covers.cover import Cover
from symphys.expansion.regions.region import MinWidth
from symphys.expansion.series.error_search import Gauge, Patches
from symphys.expansion.series.monomials import Monomials, fits, monomials
from symphys.model.model import as_model
from symphys.model.program.steps import needed
from symphys.model.rules import Rule
from symphys.model.values import Domain
from symphys.proof.claims.claim import Claim
from symphys.proof.claims.scope import Scope
from symphys.proof.enclosures.affine import Enclosure, shares, side
from symphys.proof.enclosures.expanding import Expander
from symphys.proof.enclosures.intervals import Interval
from symphys.proof.enclosures.taylor_models import TaylorModel
from symphys.proof.search.judging import halved
from symphys.symbolic.atoms import Array, symbol
from symphys.symbolic.printing import quote

_CURVED_BOXES, _FLAT_BOXES = 256, 2**16
"""A cell that needs more boxes is left to be cut in two, which lowers its error too."""
_FEW_TERMS, _FEW_BOXES = 130, 32
_BATCH_VALUES = 2**21
_REASONING_SECONDS = 2.0


def cover(
    model: Any,
    tol: float,
    domain: Domain | None = None,
    degree: int | tuple[int, int] = (2, 4),
    certify: bool = False,
    *,
    relative: bool = False,
    strategy: str = "hunt",
    economise: bool = True,
    min_width: MinWidth = None,
    max_cells: int | None = None,
    timeout: float | None = None,
) -> Cover:
    """Tile a domain with polynomials that each stay within ``tol`` of a model.

    Parameters
    ----------
    model
        A `Model` or a fit.
    tol
        The error allowed, in the output's units.
    domain
        Ranges in place of the model's. A single number fixes an input.
    degree
        The lowest and highest degree allowed, or the only one.
    certify
        Prove that the model is valid and within ``tol`` at every real point of each region.
        Otherwise the error is hunted for by sampling and climbing.
    relative
        Whether ``tol`` is a share of the output.
    strategy
        "hunt" searches each cell for its worst error and cuts the axis that causes it. "paper"
        cuts evenly and trusts a grid.
    economise
        Whether "hunt" gives each cell the model's Chebyshev series over it, which lets cells be
        much larger. Otherwise each polynomial is the Taylor polynomial at its cell's centre.
    min_width
        A cell that fails, and whose halves would be narrower than this, is singular. It is a
        share of each input's range, or widths by name in the user's units, as in `region`.
    max_cells, timeout
        The budget, in cells and in seconds. What is left is listed as unresolved. By default it is
        100,000 cells, or as many as take a minute or two, judged by the size of the model.

    Examples
    --------
    >>> from symphys import Model
    >>> tiles = cover(Model({"y": "exp(x)"}), 1e-6, {"x": (0, 1)}, certify=True)
    >>> tiles.certified, tiles.unresolved, tiles.predict({"x": [0.25, 1]}).round(5)
    (True, (), array([1.28403, 2.71828]))
    """
    instant = as_model(model).rates()
    gauge, box, certifier = Gauge(instant, tol, relative), instant.box(domain), None
    if certify:
        scope = replace(Scope.of(model, domain), logarithms=False)
        certifier = Certifier(scope, gauge.tol, gauge.relative)
    tiling = blank_tiling(instant, gauge, box, degree, min_width, max_cells, timeout, certifier)
    return build_cover(tiling, strategy, economise)


class Certifier:
    """Says which polynomials are proved to be within a tolerance of the model on their cells."""

    def __init__(self, scope: Scope, tol: float, relative: bool) -> None:
        self.scope, self.tol, self.relative = scope, tol, relative
        output = Rule(f"{quote(scope.model.output)} >= 0")
        with np.errstate(all="ignore"):
            self.claim = Claim(scope, [output], time.monotonic() + _REASONING_SECONDS)
        self._steps = needed(self.claim.steps, [scope.model.output])
        self._axes = [scope.model.inputs.index(name) for name in scope.free]

    def __call__(self, patches: Patches, deadline: float) -> np.ndarray:
        sides, proved = len(self._axes), np.zeros(len(patches), bool)
        with self.scope.working():
            # A network's affine forms need more boxes than its Taylor models, and cost far less.
            if self.claim.networks and sides > 1:
                proved = self._prove(patches, 1, deadline)
            degree = patches.table.degree
            extra = 2 if math.comb(sides + degree + 2, sides) <= _FEW_TERMS else 1
            order = max(degree + extra * fits(sides, degree + extra), 2)
            proved[~proved] = self._prove(patches[~proved], order, deadline)
        return proved

    def _prove(self, patches: Patches, order: int, deadline: float) -> np.ndarray:
        """Bound and split every cell at once, in affine forms if ``order`` is one."""
        claim, sides = self.claim, len(self._axes)
        table = monomials((True,) * max(sides, 1), order)
        widest = max((layer.bias.size for s in claim.networks for layer in s.layers), default=1)
        size = 8 * widest * (order > 1) + len(claim.reasoner.values) + len(patches.table)
        batch = max(1, min(claim.batch, _BATCH_VALUES // (len(table) * size)))
        budget = _FLAT_BOXES if order == 1 else _CURVED_BOXES
        boxes = np.array([patches.low.T[self._axes], patches.high.T[self._axes]])
        owners, spent = np.arange(len(patches)), np.zeros(len(patches))
        proved = np.ones(len(patches), bool)
        while len(owners) and time.monotonic() < deadline:
            taken, cells = boxes[:, :, -batch:], owners[-batch:]
            holds, excess, scores = self._judge(table, taken, patches[cells])
            times = 1 + (np.sum(~holds) < _FEW_BOXES and not claim.networks)
            pieces, parents, stuck = halved(
                self.scope, taken[:, :, ~holds], scores[:, ~holds], times
            )
            np.add.at(spent, cells, 1)
            cells = cells[~holds]
            # The excess shrinks at best with the next power of the box, which foretells the cost.
            ahead = np.bincount(cells, excess[~holds] ** (sides / (order + 1)), len(patches))
            proved[cells[stuck]] = False
            proved[cells] &= (spent + ahead)[cells] <= budget
            boxes = np.concatenate([boxes[:, :, :-batch], pieces], axis=2)
            owners = np.append(owners[:-batch], cells[parents])
            boxes, owners = boxes[:, :, proved[owners]], owners[proved[owners]]
        proved[owners] = False
        return proved

    def _judge(self, table: Monomials, boxes: Array, patches: Patches) -> tuple[np.ndarray, ...]:
        """Return where the tolerance is kept, how far off it is, and the promise of each side."""
        claim, count, output = self.claim, len(patches), self.scope.model.output
        flat = table.degree == 1
        values = claim.enclose(boxes, forms=flat or bool(claim.doubts))
        sides = {
            symbol(name): linear(table, side(Interval(*boxes[:, k]), k, len(self._axes)))
            for k, name in enumerate(self.scope.free)
        }
        expander = Expander(table, sides, values.ranges_at(slice(None)), count)
        if flat and (form := values.named(output).form):
            exact, blame = linear(table, values.named(output)), form.blame
        else:
            expander.run(self._steps)
            exact, blame = expander(symbol(output)), np.zeros(1)
        gap = exact - self._polynomial(expander, patches)
        allowed = Interval.point(self.tol)
        if self.relative:
            allowed *= values.named(output).range.within(exact.tight_range())
        least = np.maximum(allowed.low, -allowed.high)
        holds = claim.is_valid(values, count) & (gap.tight_range().magnitude <= least)
        excess = np.nan_to_num(gap.error / self.tol, posinf=0) * (flat and not self.relative)
        excess[np.abs(gap.coefficients[0]) - gap.error > allowed.magnitude] = np.inf
        moves = table.exponents.T[: len(self._axes)] @ np.abs(gap.coefficients) + 4 * blame
        widths = (boxes[1] - boxes[0]) / (patches.high - patches.low).T[self._axes]
        return holds, excess, np.nan_to_num(shares(moves) + shares(widths) / 2)

    def _polynomial(self, expander: Expander, patches: Patches) -> TaylorModel:
        """Write each patch in its box's coordinates, by Horner's scheme."""

        def constant(values: Array) -> TaylorModel:
            return TaylorModel.constant(expander.table, Interval.point(values), (len(patches),))

        offsets = [
            expander(symbol(name)) - constant(centre)
            for name, centre in zip(self.scope.model.inputs, patches.centres.T, strict=True)
        ]
        sums, table = list(map(constant, patches.coefficients.T)), patches.table
        for row in range(len(table) - 1, 0, -1):
            sums[table.parent[row]] += offsets[table.pivot[row]] * sums.pop()
        return sums[0]


def linear(table: Monomials, value: Enclosure) -> TaylorModel:
    """Return an affine form as a Taylor model."""
    assert value.form
    form = value.form
    coefficients = np.zeros((len(table), len(form.centre)))
    coefficients[0] = form.centre
    coefficients[table.index(np.eye(len(form.slopes), dtype=int))] = form.slopes
    return TaylorModel(table, coefficients, form.error)
