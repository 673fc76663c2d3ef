"""What an export says of the ranges that its model is for, and of the rules proved there."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from symphys.model.model import Model
from symphys.model.values import Box

if TYPE_CHECKING:
    from symphys.proof import Audit

OUTCOMES = {"proved": "Proved", "refuted": "REFUTED", "undecided": "NOT PROVED"}


def _ranges(box: Box) -> Iterator[str]:
    """Every digit is kept, since a rounded end could claim points that the proof left out."""
    for name, ends in box.items():
        low, high = (repr(float(end)).removesuffix(".0") for end in ends)
        yield f"{name!r} ranges from {low} to {high}."


def nearness(near: float) -> str:
    return f"near a row of the data, to within a share {near!r} of each input's range"


def claims(model: Model, audit: "Audit | None" = None) -> Iterator[str]:
    """Yield the lines for the comment at the top of exported code."""
    if model.timing:
        yield f"The states are {', '.join(map(repr, model.states))}. {model.timing}"
    if model.domain:
        yield "The model's domain is not checked. In it:"
        yield from _ranges(model.domain)
    if audit is None:
        return
    yield from (f"{OUTCOMES[finding.verdict]}: {finding.rule}." for finding in audit)
    yield "The audit covers only these points, and the code does not check that x is one:"
    yield from _ranges(audit.domain)
    yield from (f"Only where {rule}." for rule in audit.where)
    if audit.scope.near is not None:
        yield f"Only {nearness(audit.scope.near)}."
