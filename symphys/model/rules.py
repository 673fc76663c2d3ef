"""Rules: statements about a model's quantities and their derivatives."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise, product
from math import prod
from typing import TypeAlias

import sympy

from symphys.errors import ExpressionError, LimitError
from symphys.model.rule_parts import Convexity, Either, Equality, Part, Single
from symphys.model.rule_parts import Inequality as Inequality
from symphys.symbolic.parser import operations, parse_comparisons
from symphys.symbolic.printing import source_text
from symphys.symbolic.statements import CURVATURES, Chain, Curved, Statement

MAX_ALTERNATIVES = 256
MAX_CONVEX_NAMES = 6


@dataclass(frozen=True)
class Rule:
    """Comparisons and convexity, joined by ``and`` and ``or``. It prints as it was written.

    It holds where all of its ``parts`` do. A part holds where its ``margin`` is above zero, or is
    zero and the part is not ``strict``.

    Examples
    --------
    >>> rule = Rule("0 < S <= 1")
    >>> [(part.margin, part.strict) for part in rule.parts]
    [(S, True), (1 - S, False)]
    """

    text: str
    statement: Statement = field(init=False, repr=False, compare=False)
    parts: tuple[Part, ...] = field(init=False, repr=False, compare=False)
    names: tuple[str, ...] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        _, statement, names = parse_comparisons(self.text)
        if not statement:
            raise ExpressionError(
                f"The rule {self.text!r} compares nothing. Write it as in 'd(y, x) > 0'."
            )
        parts = tuple(Either(each) if len(each) > 1 else each[0] for each in _clauses(statement))
        object.__setattr__(self, "statement", statement)
        object.__setattr__(self, "parts", parts)
        object.__setattr__(self, "names", names)

    @property
    def operations(self) -> tuple[sympy.Expr, ...]:
        """What must have a real value for the rule to have one, even if the margins cancel it."""
        return operations(self.text)

    def __str__(self) -> str:
        return self.text


def _clauses(statement: Statement) -> list[tuple[Single, ...]]:
    """Return the conjunctive normal form: in each clause, one alternative at least must hold."""
    if isinstance(statement, Chain):
        pairs = zip(pairwise(statement.sides), statement.marks, strict=True)
        return [(_compared(left, mark, right),) for (left, right), mark in pairs]
    if isinstance(statement, Curved):
        return [(_curved(statement),)]
    members = list(map(_clauses, statement.members))
    if statement.word == "and":
        return [clause for clauses in members for clause in clauses]
    longest = sum(max(map(len, clauses)) for clauses in members)
    if longest * prod(map(len, members)) > MAX_ALTERNATIVES:
        raise LimitError(
            f"With each 'or' multiplied out, a rule is past the limit of {MAX_ALTERNATIVES} "
            "comparisons. State its cases as several rules, with where."
        )
    return [sum(chosen, ()) for chosen in product(*members)]


def _compared(left: sympy.Expr, mark: str, right: sympy.Expr) -> Single:
    if mark == "==":
        return Equality(left, right)
    greater, lesser = (left, right) if mark[0] == ">" else (right, left)
    return Inequality(greater, lesser, strict=len(mark) == 1)


def _curved(statement: Curved) -> Single:
    word, subject, variables = statement
    if len(variables) > MAX_CONVEX_NAMES:
        raise LimitError(
            f"{word}(...) in {len(variables)} names is past the limit of {MAX_CONVEX_NAMES}."
        )
    part = Convexity(subject, tuple(variable.name for variable in variables), CURVATURES[word])
    return part if len(variables) > 1 else part.minors[0]


RuleLike: TypeAlias = Rule | str | sympy.Rel | sympy.And | sympy.Or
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
    if isinstance(rule, sympy.And | sympy.Or):
        word = " and " if isinstance(rule, sympy.And) else " or "
        return Rule(word.join(f"({_as_rule(member)})" for member in rule.args))
    if isinstance(rule, bool | sympy.logic.boolalg.BooleanAtom):
        raise ExpressionError(
            f"A rule arrived as {rule}: the comparison was decided before symphys saw it. "
            "Write it as text, as in 'd(y, x) <= 0'."
        )
    raise ExpressionError(f"A rule is text such as 'd(y, x) > 0', not {type(rule).__name__}.")
