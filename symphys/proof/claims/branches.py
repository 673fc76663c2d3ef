"""Cuts a domain whose conditions hold a choice into parts that have none.

Only then can signs be followed past a pole that lies between the parts, as with ``abs(x) > 0``.
"""

from contextlib import suppress
from dataclasses import replace

from symphys.errors import SymphysError
from symphys.model.rule_parts import Either, Inequality, Part
from symphys.model.rules import Rule
from symphys.proof.claims.scope import Scope
from symphys.symbolic.operators import OPERATORS
from symphys.symbolic.printing import to_text

_MOST_BRANCHES = 8


def branches(scope: Scope) -> list[Scope]:
    """Return scopes that together hold every point of this one. Some may hold none."""
    scopes = [scope]
    for part in (part for rule in scope.where for part in rule.parts):
        if 0 < len(choices := _choices(part)) * len(scopes) <= _MOST_BRANCHES:
            scopes = [replace(s, where=(*s.where, choice)) for s in scopes for choice in choices]
    return scopes


def _choices(part: Part) -> list[Rule]:
    """Return rules of which one holds wherever a part does, or none."""
    margin, wanted = part.margin, []
    if isinstance(part, Either) and all(isinstance(p, Inequality) for p in part.alternatives):
        wanted = [(each.margin, each.strict) for each in part.alternatives]
    elif isinstance(part, Inequality) and part.strict:
        is_size = isinstance(margin, OPERATORS["abs"].function) or (
            margin.is_Pow and margin.exp == 2
        )
        wanted = [(side * margin.args[0], True) for side in (1, -1) if is_size]
    with suppress(SymphysError):
        rules = [Rule(f"{to_text(each)} {'>' if strict else '>='} 0") for each, strict in wanted]
        if [rule.parts[0].margin for rule in rules] == [each for each, _ in wanted]:
            return rules
    return []
