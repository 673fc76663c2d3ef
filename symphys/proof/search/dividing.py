"""Divides a domain into boxes, and says of each what is certain there."""

import time

import numpy as np

from symphys.errors import LimitError
from symphys.model.rules import Rule
from symphys.proof.claims.claim import Claim
from symphys.proof.claims.scope import Scope
from symphys.proof.clocks import LEAST_SECONDS, REAL_TIME
from symphys.proof.search.judging import halved, judge
from symphys.symbolic.atoms import Array

_MOST_VALUES = 2**23


def divide(scope: Scope, rule: Rule, budget: int, seconds: float) -> tuple[Array, np.ndarray]:
    """Bound about ``budget`` boxes, the largest first. Return the boxes and their states."""
    if budget > (most := _MOST_VALUES // (2 * len(scope.free) + 8)):
        raise LimitError(
            f"A map of {budget:,} boxes would not fit in memory. Use {most:,} or fewer."
        )
    start, waiting, done = time.monotonic(), scope.cells, []
    with scope.working(), REAL_TIME.until(start + max(seconds, LEAST_SECONDS)):
        claim = Claim(scope, [rule], start + max(seconds / 2, LEAST_SECONDS))
        if claim.is_evident and not scope.where:
            return waiting, np.full(waiting.shape[2], "holds", "U7")
        deadline = start + seconds + claim.load_kernel()
        while waiting.shape[2] and budget > 0 and time.monotonic() < deadline:
            batch, rest = np.split(waiting, [min(budget, claim.batch)], axis=2)
            found, budget = judge(claim, batch, leaning=False), budget - batch.shape[2]
            verdicts = [found.outside, found.invalid, found.holds, found.fails]
            states = np.select(verdicts, ["outside", "invalid", "holds", "fails"], "open")
            # A box across the edge of the conditions is cut too, so that the shares are right.
            rows = np.flatnonzero((states == "open") | ~(found.inside | found.outside))
            rows = rows[: max(budget - rest.shape[2], 0) // 2]
            pieces, _, stuck = halved(scope, batch[:, :, rows], found.scores[:, rows])
            kept = np.setdiff1d(np.arange(len(states)), rows[~stuck])
            done.append((batch[:, :, kept], states[kept]))
            waiting = np.concatenate([rest, pieces], axis=2)
    done.append((waiting, np.full(waiting.shape[2], "open", "U7")))
    corners, states = (np.concatenate(part, axis=-1) for part in zip(*done, strict=True))
    return corners, states
