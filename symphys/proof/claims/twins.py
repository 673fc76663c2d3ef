"""Claims that imply another and may be easier: its margins without the factors of known sign.

The slope of a positive quantity has the sign of its logarithm's, whose enclosure is often far
narrower.
"""

from contextlib import suppress
from dataclasses import replace

import sympy

from symphys.errors import SymphysError
from symphys.proof.algebra.restating import shortened
from symphys.proof.claims.claim import Claim
from symphys.proof.claims.goals import Goal, within
from symphys.proof.claims.statement import Margin
from symphys.proof.clocks import Clock
from symphys.symbolic.atoms import symbol

_SECONDS_EACH = 0.5


def twins(claim: Claim, clock: Clock) -> list[Claim]:
    """Return the twins of a claim. A counting ``clock`` gives every worker the same ones."""
    statement, found = claim.statement, []
    if any(goal.members for goal in claim.margins):
        return []
    own = Claim(claim.scope, (), clock.now() + _SECONDS_EACH, clock, statement)
    steps = statement.program.steps
    short = [shortened(own.reasoner, steps, g.name, bool(g.strict)) for g in claim.margins]
    normal = list(map(own.restate, claim.margins))
    original = tuple((symbol(goal.name), bool(goal.strict)) for goal in claim.margins)
    # Whatever must have a value for the claim must have one for a twin.
    defined = [Goal(goal.name, None) for goal in within(claim.margins)]
    doubts = (*claim.doubts, *(goal for goal in defined if not goal.holds(claim.reasoner)))
    choices = (
        tuple(map(_margin, [own] * len(each), own.margins, each)) for each in (short, normal)
    )
    for margins in dict.fromkeys(choices):
        if margins != original:
            with suppress(SymphysError):
                other = replace(statement, validity=doubts).about(margins, is_checked=True)
                found.append(Claim(claim.scope, (), clock.now() + _SECONDS_EACH, clock, other))
    return found


def _margin(claim: Claim, goal: Goal, form: sympy.Expr | None) -> Margin:
    known, strict = claim.reasoner.knowledge.ranges.get(symbol(goal.name)), bool(goal.strict)
    if known and known.holds(strict):
        return sympy.S.One, strict
    return symbol(goal.name) if form is None else form, strict
