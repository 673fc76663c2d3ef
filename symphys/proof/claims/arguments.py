"""Says in one sentence how sign reasoning proved a claim."""

import re
from collections import Counter

import sympy

from symphys.model.program.steps import Assign, Dense, Solve, Step, readable
from symphys.proof.algebra.signs import Reasoner, scalar
from symphys.proof.claims.claim import Claim
from symphys.proof.enclosures.intervals import Interval
from symphys.symbolic.atoms import Slope, symbol
from symphys.symbolic.trees import differentiate

_SHOWN = 4
_MEMBER = re.compile(r"`? network \d+")


def argument(claim: Claim) -> str:
    """Return the last links in the chain of signs."""
    reasoner, statement = claim.reasoner, claim.statement
    names = {goal.name for goal in claim.margins}
    if names <= statement.identities:
        return "proved by algebra: its sides are equal"
    if names <= {goal.name for bowl in claim.by_composition for goal in bowl.goals}:
        signs = "the signs of the weights, and " * bool(claim.networks)
        return f"proved by {signs}the way in which convex functions compose"
    named = [step for step in claim.steps if not step.outputs[0].startswith("`")]
    slopes = [step for step in named if step.outputs[0].startswith(("d(", "∂("))]
    ending = [text for goal in claim.margins for text in _margin(claim, goal.name)]
    steps = slopes or ([] if ending else named)
    # The members of an ensemble say the same, so it is said once.
    links = Counter(_MEMBER.sub("", text) for step in steps for text in _signs(reasoner, step))
    said = [
        text.replace(
            "(by the weights)",
            f"(by the weights of all {count} networks)" if count > 1 else "(by the weights)",
        )
        for text, count in links.items()
    ]
    weights = [text for text in said[:-_SHOWN] if "(by the weights" in text][-1:]
    chain = ", ".join(dict.fromkeys([*weights, *said[-_SHOWN:], *ending])) or "the margin's range"
    if roots := [step for step in named if isinstance(step, Solve) and step.is_simple]:
        chain = f"{_trend(claim, roots[-1])}, so {chain}"
    method = "the implicit function theorem" if roots else "the chain rule"
    return readable(f"proved by signs{f' and {method}' if slopes else ''}: {chain}")


def _trend(claim: Claim, step: Solve) -> str:
    """Say how a residual moves with its root, and with each input that the rule moves."""
    slopes = set().union(*(p.margin.atoms(Slope) for rule in claim.rules for p in rule.parts))
    moved = {variable.name for slope in slopes for variable in slope.args[1:]}
    moved |= {
        name
        for name in step.inputs
        if any(s.outputs[0].startswith(f"d({name},") for s in claim.steps)
    }
    trends = {step.name: ">" if claim.reasoner.knowledge.roots.get(step.name, 0) > 0 else "<"}
    for name in filter(moved.__contains__, step.inputs):
        trends[name] = _sign(claim.reasoner(differentiate(step.residual, symbol(name))).range)[:1]
    phrases = [
        f"{verb} with {' and '.join(names)}"
        for mark, verb in ((">", "rises"), ("<", "falls"))
        if (names := [name for name, trend in trends.items() if trend == mark])
    ]
    return f"at its one root the residual {' and '.join(phrases)}"


def _margin(claim: Claim, name: str) -> list[str]:
    """Describe a margin, unless it is a quantity whose sign the chain already gives."""
    step = next((step for step in claim.steps if name in step.outputs), None)
    if not name.startswith("`") or not isinstance(step, Assign) or (-step.expression).is_Symbol:
        return []
    ends = scalar(claim.reasoner.named(name).range)
    return [f"margin {_sign(ends)}{_reason(claim.reasoner, step)}"]


def _signs(reasoner: Reasoner, step: Step) -> list[str]:
    signs = {name: _sign(reasoner.named(name).range) for name in step.outputs}
    return [f"{name} {sign}{_reason(reasoner, step)}" for name, sign in signs.items() if sign]


def _reason(reasoner: Reasoner, step: Step) -> str:
    if isinstance(step, Assign) and reasoner.factored & step.expression.atoms(sympy.Add):
        return " (by factoring)"
    return " (by the weights)" if isinstance(step, Dense) else ""


def _sign(interval: Interval) -> str:
    ends = scalar(interval)
    if ends.low >= 0:
        return "> 0" if ends.positive else "= 0" if ends.high == 0 else ">= 0"
    return "< 0" if ends.negative else "<= 0" if ends.high <= 0 else ""
