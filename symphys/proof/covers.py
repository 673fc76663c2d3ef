"""The public `cover`, and the proof that each of its cells keeps the tolerance."""

from __future__ import annotations

import math
import time
from typing import Any

import numpy as np

from symphys.expansion.cover import build_cover
from symphys.expansion.gauge import Gauge, Patches
from symphys.expansion.monomials import Monomials, fits, monomials
from symphys.expansion.piecewise import Cover
from symphys.model.model import as_model
from symphys.model.rules import Rule
from symphys.model.steps import needed
from symphys.model.values import Domain
from symphys.proof.affine import centred, shares
from symphys.proof.claim import Claim
from symphys.proof.expanding import Expander
from symphys.proof.intervals import Interval
from symphys.proof.judging import halved
from symphys.proof.scope import Scope
from symphys.proof.taylor_models import TaylorModel
from symphys.symbolic.atoms import Array, symbol
from symphys.symbolic.printing import quote

_BOXES_A_CELL = 256
"""A cell that needs more is left to be cut in two, which lowers its error too."""
_FEW_TERMS = 130
_BATCH_VALUES = 2**21
_REASONING_SECONDS = 2.0


def cover(
    model: Any,
    tol: float,
    domain: Domain | None = None,
    degree: int | tuple[int, int] = (2, 4),
    certify: bool = False,
    **options: Any,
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
    options
        ``relative``, ``strategy``, ``economise``, ``min_width``, ``max_cells`` and ``timeout``,
        as in `symphys.expansion.cover.build_cover`.

    Examples
    --------
    >>> from symphys import Model
    >>> tiles = cover(Model({"y": "exp(x)"}), 1e-6, {"x": (0, 1)}, certify=True)
    >>> tiles.certified, tiles.unresolved, tiles.predict({"x": [0.25, 1]}).round(5)
    (True, (), array([1.28403, 2.71828]))
    """
    certifier = None
    if certify:
        gauge = Gauge(as_model(model), tol, options.get("relative", False))
        certifier = Certifier(Scope.of(model, domain), gauge.tol, gauge.relative)
    return build_cover(model, tol, domain, degree, certifier=certifier, **options)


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
        table = self._table(patches.table.degree)
        widest = max(
            (layer.bias.size for s in self.claim.networks for layer in s.layers), default=1
        )
        size = len(table) * (8 * widest + len(self.claim.reasoner.values) + len(patches.table))
        batch = max(1, min(self.claim.batch, _BATCH_VALUES // size))
        boxes = np.array([patches.low.T[self._axes], patches.high.T[self._axes]])
        owners, spent = np.arange(len(patches)), np.zeros(len(patches))
        proved = np.ones(len(patches), bool)
        while len(owners) and time.monotonic() < deadline:
            taken, cells = boxes[:, :, -batch:], owners[-batch:]
            with np.errstate(all="ignore"):
                holds, fails, scores = self._judge(table, taken, patches[cells])
                pieces, parents, stuck = halved(self.scope, taken[:, :, ~holds], scores[:, ~holds])
            np.add.at(spent, cells, 1)
            proved[cells[fails]] = proved[cells[~holds][stuck]] = False
            boxes = np.concatenate([boxes[:, :, :-batch], pieces], axis=2)
            owners = np.append(owners[:-batch], cells[~holds][parents])
            proved[owners[spent[owners] > _BOXES_A_CELL]] = False
            boxes, owners = boxes[:, :, proved[owners]], owners[proved[owners]]
        proved[owners] = False
        return proved

    def _table(self, degree: int) -> Monomials:
        sides = len(self._axes)
        extra = 2 if math.comb(sides + degree + 2, sides) <= _FEW_TERMS else 1
        order = degree + extra * fits(sides, degree + extra)
        return monomials((True,) * max(sides, 1), max(order, 1))

    def _judge(self, table: Monomials, boxes: Array, patches: Patches) -> tuple[Array, ...]:
        """Return where the tolerance is kept, where it cannot be, and the promise of each side."""
        claim, count = self.claim, len(patches)
        values = claim.enclose(boxes, forms=bool(claim.doubts))
        sides = {}
        for position, name in enumerate(self.scope.free):
            coefficients = np.zeros((len(table), count))
            rows = [0, int(table.index(np.eye(len(self._axes), dtype=int)[position]))]
            coefficients[rows] = centred(Interval(*boxes[:, position]))
            sides[symbol(name)] = TaylorModel(table, coefficients, np.zeros(count))
        expander = Expander(table, sides, values.ranges_at(slice(None)), count)
        expander.run(self._steps)
        exact = expander(symbol(self.scope.model.output))
        gap = exact - self._polynomial(expander, patches)
        allowed = Interval.point(self.tol)
        if self.relative:
            allowed *= values.named(self.scope.model.output).range.within(exact.tight_range())
        least = np.maximum(allowed.low, -allowed.high)
        holds = claim.is_valid(values, count) & (gap.tight_range().magnitude <= least)
        fails = ~holds & (np.abs(gap.coefficients[0]) - gap.error > allowed.magnitude)
        moves = table.exponents.T[: len(self._axes)] @ np.abs(gap.coefficients)
        reach = (patches.high - patches.low).T[self._axes]
        return (
            holds,
            fails,
            np.nan_to_num(shares(moves) + shares((boxes[1] - boxes[0]) / reach) / 2),
        )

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
