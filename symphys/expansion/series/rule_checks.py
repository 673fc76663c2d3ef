"""Tries rules at sample points of each region."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symphys.display import Displayed, Table, describe_point
from symphys.expansion.series.error_search import Patches, Sampler, batches, pattern, place
from symphys.model.model import Model
from symphys.model.rules import Rule
from symphys.symbolic.atoms import Array


@dataclass(frozen=True, eq=False, repr=False)
class SignCheck(Displayed):
    """A rule tried at sample points of each region. Use `audit` for a proof.

    Attributes
    ----------
    shares
        For each region, the share of its samples that break the rule.
    at_centre
        For each region, whether its centre does. That is the sign of a Taylor coefficient.
    witness
        The point that breaks the rule most, if any does.
    """

    rule: Rule
    shares: Array
    at_centre: np.ndarray
    witness: dict[str, float] | None

    @property
    def violated(self) -> list[int]:
        """The positions of the regions in which the rule was seen to fail."""
        return np.flatnonzero(self.shares).tolist()

    def blocks(self) -> list[str | Table]:
        count = len(self.shares)
        if self.witness is None:
            where = "the region" if count == 1 else f"all {count} regions"
            return [f"{self.rule} held at every sample of {where} (not a proof)."]
        if count == 1:
            centre = "the centre too" if self.at_centre[0] else "but not at the centre"
            where = f"at {self.shares[0]:.0%} of the samples, {centre}"
        else:
            centres = self.at_centre.sum()
            where = f"in {len(self.violated)} of {count} regions, at the centre of {centres}"
        return [f"{self.rule} fails {where}; worst at {describe_point(self.witness)}."]


def violations(model: Model, rule: Rule, points: Array) -> tuple[np.ndarray, Array]:
    """Return whether a rule fails at each point, and its least margin there."""
    margins = Sampler(model, *(part.margin for part in rule.parts))(points)
    broken = [
        margin <= 0 if part.strict else margin < 0
        for part, margin in zip(rule.parts, margins, strict=True)
    ]
    return np.any(broken, axis=0), np.fmin.reduce(margins, axis=0)


def check(model: Model, inputs: Sequence[str], patches: Patches, rule: Rule) -> SignCheck:
    shares, axes = pattern(patches.table.moving), [inputs.index(name) for name in model.inputs]
    failing, at_centre = np.zeros(len(patches)), np.zeros(len(patches), bool)
    least, witness = np.inf, None
    for rows in batches(len(patches), shares.shape[2]):
        part = patches[rows]
        centres = part.centres.clip(part.low, part.high).T[:, :, None]
        points = np.dstack([centres, place(part.low, part.high, shares)])
        broken, margins = violations(model, rule, points[axes])
        failing[rows], at_centre[rows] = broken.mean(axis=1), broken[:, 0]
        if broken.any() and margins[broken].min() < least:
            least, point = margins[broken].min(), points[:, broken][:, margins[broken].argmin()]
            witness = dict(zip(inputs, point.tolist(), strict=True))
    return SignCheck(rule, failing, at_centre, witness)
