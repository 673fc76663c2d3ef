"""Says in words how sign reasoning proved a claim."""

import sympy

from symphys.model.steps import Assign, Dense, Solve, Step, readable
from symphys.proof.claim import Claim
from symphys.proof.intervals import Interval
from symphys.proof.signs import Reasoner, scalar
from symphys.symbolic.atoms import symbol
from symphys.symbolic.trees import differentiate

_SHOWN = 6
_TRENDS = {">": "rises", "<": "falls"}


def argument(claim: Claim) -> str:
    """Return the last links of the chain of signs, and the implicit equations behind them."""
    reasoner = claim.reasoner
    steps = [step for step in claim.steps if not step.outputs[0].startswith("`")]
    slopes = [step for step in steps if step.outputs[0].startswith(("d(", "∂("))]
    links = [text for step in slopes or steps for text in _signs(reasoner, step)][-_SHOWN:]
    roots = [_trends(claim, step) for step in steps if isinstance(step, Solve)]
    reasons = [*roots, ", ".join(links) or _bounds(claim)]
    if slopes:
        rule = (
            "the implicit function theorem and the chain rule give"
            if roots
            else "the chain rule gives"
        )
        reasons[-1] = f"{rule} {reasons[-1]}"
    return readable(f"proved for the whole domain at once: {'; '.join(reasons)}")


def _bounds(claim: Claim) -> str:
    least = min(scalar(claim.reasoner.named(goal.name).range).low for goal in claim.margins)
    return f"a margin of at least {least:.3g}" if least > 0 else "every term the right sign"


def _signs(reasoner: Reasoner, step: Step) -> list[str]:
    reason = " (by the weights)" if isinstance(step, Dense) else ""
    if isinstance(step, Assign) and reasoner.factored & step.expression.atoms(sympy.Add):
        reason = " (by factoring)"
    signs = {name: _sign(reasoner.named(name).range) for name in step.outputs}
    return [f"{name} {sign}{reason}" for name, sign in signs.items() if sign]


def _trends(claim: Claim, step: Solve) -> str:
    trends = []
    for name in (step.name, *step.inputs):
        if name not in claim.scope.model.params:
            sign = _sign(claim.reasoner(differentiate(step.residual, symbol(name))).range)
            if sign[:1] in _TRENDS:
                trends.append(f"{_TRENDS[sign[0]]} with {name}")
    text = f"{step.name} is the one root of its equation"
    return f"{text}, whose residual {' and '.join(trends)}" if trends else text


def _sign(interval: Interval) -> str:
    ends = scalar(interval)
    if ends.low >= 0:
        return "> 0" if ends.positive else "= 0" if ends.high == 0 else ">= 0"
    return "< 0" if ends.negative else "<= 0" if ends.high <= 0 else ""
