"""Divides a domain into boxes on which a rule is proved to hold, proved to fail, or open."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from symphys.data.columns import Data, columns
from symphys.display import Displayed, Table
from symphys.model.values import Box, Domain, as_count, one_of
from symphys.proof.claims.claim import Claim
from symphys.proof.claims.digits import describe_scope, percent
from symphys.proof.claims.scope import Scope
from symphys.proof.clocks import as_timeout
from symphys.proof.search.decisions import Decision
from symphys.proof.search.dividing import divide
from symphys.symbolic.atoms import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STATES = ("holds", "fails", "invalid", "open", "outside")
_SAMPLES = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class RuleMap(Displayed):
    """Boxes that make up a domain, each in one state.

    The rule "holds" or "fails" at every point of the box that meets the ``where`` conditions, the
    box breaks a requirement of the model ("invalid") or those conditions ("outside") throughout,
    or it is still "open". ``corners`` is a pair of arrays with a row for each free input.
    """

    finding: Decision
    scope: Scope
    corners: Array
    states: np.ndarray

    @property
    def shares(self) -> dict[str, float]:
        """The share of the domain in each state but "outside"."""
        volumes = {s: self.scope.volume(self.corners[:, :, self.states == s]) for s in STATES[:-1]}
        return {state: volume / (sum(volumes.values()) or 1) for state, volume in volumes.items()}

    @cached_property
    def sampled(self) -> dict[str, float]:
        """The share of random points in each state: an estimate, for when much is still open."""
        scope, random = self.scope, np.random.default_rng(0)
        cells = scope.cells[:, :, random.integers(scope.cells.shape[2], size=_SAMPLES)]
        with np.errstate(all="ignore"):
            points = scope.inside(cells, random.random(cells.shape[1:]))
            margins, inside, valid = self._claim.sample(points)
        strict = all(goal.strict for goal in self._claim.margins)
        met = margins > 0 if strict else margins >= 0
        masks = {"holds": valid & met, "fails": valid & ~met, "invalid": ~valid}
        return {
            state: float(mask[inside].sum() / max(inside.sum(), 1)) for state, mask in masks.items()
        }

    @cached_property
    def _claim(self) -> Claim:
        return Claim(self.scope, [self.finding.rule], -np.inf)

    def boxes(self, state: str = "fails") -> list[Box]:
        """Return the boxes in one state as domains, the largest first."""
        scope, chosen = (
            self.scope,
            self.corners[:, :, self.states == one_of(state, STATES, "a state")],
        )
        order = np.argsort(-scope.widths(chosen).prod(axis=0), kind="stable")
        return [
            scope.box | dict(zip(scope.free, map(tuple, sides), strict=True))
            for sides in chosen[:, :, order].T.tolist()
        ]

    def classify(self, data: Data) -> np.ndarray:
        """Return the state at each row."""
        scope, given = self.scope, columns(data, self.scope.model.inputs)
        rows = np.array(np.broadcast_arrays(*given.values()))
        low, high = np.array([scope.box[name] for name in given]).T[:, :, None]
        within = ((low <= rows) & (rows <= high)).all(axis=0)
        points = rows[[list(given).index(name) for name in scope.free]]
        states = np.full(len(within), "outside", self.states.dtype)
        with np.errstate(all="ignore"):
            within &= self._claim.sample(points)[1]
        for row in np.flatnonzero(within):
            point = points[:, [row]]
            found = self.states[((self.corners[0] <= point) & (point <= self.corners[1])).all(0)]
            states[row] = min(found, key=STATES.index, default="outside")
        return states

    def plot(self, x: str | None = None, y: str | None = None) -> Figure:
        """Show a slice of the domain through the finding's worst point."""
        from symphys.proof.figures import plot_findings

        return plot_findings([replace(self.finding, scope=self.scope)], x, y)

    def blocks(self) -> list[str | Table]:
        rows = [
            (
                state,
                percent(share),
                int(count),
                percent(self.sampled[state]) if state != "open" else "",
            )
            for state, share in self.shares.items()
            if (count := np.sum(self.states == state)) or self.sampled.get(state)
        ]
        title = f"Map of {self.finding.rule} over {describe_scope(self.scope)}"
        return [title, Table(("state", "share", "boxes", "sampled share"), rows)]


def map_rule(
    finding: Decision, domain: Domain | None, boxes: int, timeout: float | None
) -> RuleMap:
    """Map a rule for the group of the worst point."""
    scope, budget = finding.group_scope(domain), as_count(boxes, "boxes")
    return RuleMap(finding, scope, *divide(scope, finding.rule, budget, as_timeout(timeout)))
