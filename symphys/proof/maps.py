"""Divides a domain into boxes on which a rule is proved to hold, proved to fail, or open."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from symphys.data.columns import Data, columns
from symphys.display import Displayed, Table
from symphys.errors import LimitError
from symphys.model.values import Box, Domain, as_count, one_of
from symphys.proof.auditing import LEAST_SECONDS
from symphys.proof.claims.claim import Claim
from symphys.proof.claims.scope import Scope
from symphys.proof.enclosures.networks import load_kernel
from symphys.proof.findings import Finding, as_timeout, describe_scope, percent
from symphys.proof.search.judging import halved, judge
from symphys.symbolic.atoms import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STATES = ("holds", "fails", "invalid", "open", "outside")
_MOST_VALUES = 2**23
_SAMPLES = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class RuleMap(Displayed):
    """Boxes that make up a domain, each in one state.

    The rule "holds" or "fails" at every point of the box that meets the ``where`` conditions, the
    box breaks a requirement of the model ("invalid") or those conditions ("outside") throughout,
    or it is still "open". ``corners`` is a pair of arrays with a row for each free input.
    """

    finding: Finding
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


def map_rule(finding: Finding, domain: Domain | None, boxes: int, timeout: float | None) -> RuleMap:
    """Bound about ``boxes`` boxes, the largest first, for the group of the worst point."""
    budget, start = as_count(boxes, "boxes"), time.monotonic()
    scope = finding.group_scope(domain)
    if budget > (most := _MOST_VALUES // (2 * len(scope.free) + 8)):
        raise LimitError(
            f"A map of {budget:,} boxes would not fit in memory. Use {most:,} or fewer."
        )
    seconds, waiting, done = as_timeout(timeout), scope.cells, []
    with scope.working():
        claim = Claim(scope, [finding.rule], start + max(seconds / 2, LEAST_SECONDS))
        if claim.is_evident and not scope.where:
            return RuleMap(finding, scope, waiting, np.full(waiting.shape[2], "holds", "U7"))
        deadline = start + seconds + load_kernel(claim.networks)
        while waiting.shape[2] and budget > 0 and time.monotonic() < deadline:
            batch, waiting = np.split(waiting, [min(budget, claim.batch)], axis=2)
            found, budget = judge(claim, batch, leaning=False), budget - batch.shape[2]
            verdicts = [found.outside, found.invalid, found.holds, found.fails]
            states = np.select(verdicts, ["outside", "invalid", "holds", "fails"], "open")
            # A box across the edge of the conditions is cut too, so that the shares are right.
            rows = np.flatnonzero((states == "open") | ~(found.inside | found.outside))
            rows = rows[: max(budget - waiting.shape[2], 0) // 2]
            pieces, _, stuck = halved(scope, batch[:, :, rows], found.scores[:, rows])
            kept = np.setdiff1d(np.arange(len(states)), rows[~stuck])
            done.append((batch[:, :, kept], states[kept]))
            waiting = np.concatenate([waiting, pieces], axis=2)
    done.append((waiting, np.full(waiting.shape[2], "open", "U7")))
    return RuleMap(
        finding, scope, *(np.concatenate(part, axis=-1) for part in zip(*done, strict=True))
    )
