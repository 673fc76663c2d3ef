"""Rules: inequalities over a model's quantities and their derivatives."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import sympy

from symphys.errors import ExpressionError
from symphys.symbolic.parser import operations, parse_comparisons
from symphys.symbolic.printing import source_text


class Inequality(NamedTuple):
    """``greater > lesser``, or ``>=`` when not ``strict``."""

    greater: sympy.Expr
    lesser: sympy.Expr
    strict: bool

    @property
    def margin(self) -> sympy.Expr:
        return self.greater - self.lesser


@dataclass(frozen=True)
class Rule:
    """An inequality, or a chain of them, that prints as it was written.

    Examples
    --------
    >>> rule = Rule("0 < S <= 1")
    >>> [(part.margin, part.strict) for part in rule.parts]
    [(S, True), (1 - S, False)]
    """

    text: str
    parts: tuple[Inequality, ...] = field(init=False, repr=False, compare=False)
    names: tuple[str, ...] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        sides, comparisons, names = parse_comparisons(self.text)
        if not comparisons:
            raise ExpressionError(
                f"The rule {self.text!r} compares nothing. Write it as in 'd(y, x) > 0'."
            )
        parts = tuple(
            Inequality(*(pair if mark[0] == ">" else pair[::-1]), strict=len(mark) == 1)
            for pair, mark in zip(pairwise(sides), comparisons, strict=True)
        )
        object.__setattr__(self, "parts", parts)
        object.__setattr__(self, "names", names)

    @property
    def operations(self) -> tuple[sympy.Expr, ...]:
        """What must have a real value for the rule to have one, even if the margins cancel it."""
        return operations(self.text)

    def __str__(self) -> str:
        return self.text


RuleLike: TypeAlias = Rule | str | sympy.Rel
Rules: TypeAlias = RuleLike | Iterable[RuleLike]


def as_rules(rules: Rules) -> tuple[Rule, ...]:
    """Return rules given singly or as a list, as text, Rule objects or SymPy inequalities."""
    if isinstance(rules, Iterable) and not isinstance(rules, str):
        return tuple(map(_as_rule, rules))
    return (_as_rule(rules),)


def _as_rule(rule: object) -> Rule:
    if isinstance(rule, Rule):
        return rule
    if isinstance(rule, str):
        return Rule(rule.strip())
    if isinstance(rule, sympy.Rel):
        return Rule(f"{source_text(rule.lhs)} {rule.rel_op} {source_text(rule.rhs)}")
    if isinstance(rule, bool | sympy.logic.boolalg.BooleanAtom):
        raise ExpressionError(
            f"A rule arrived as {rule}: the comparison was decided before symphys saw it. "
            "Write it as text, as in 'd(y, x) <= 0'."
        )
    raise ExpressionError(f"A rule is text such as 'd(y, x) > 0', not {type(rule).__name__}.")
