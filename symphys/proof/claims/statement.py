"""Lowers rules, with their conditions and the model's requirements, to one program and goals."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import sympy

from symphys.model.model import Model
from symphys.model.program.calculus import Differentiator
from symphys.model.program.program import Program
from symphys.model.program.steps import Assign, Solve, Step, needed
from symphys.model.rule_parts import Convexity, Either, Equality, Inequality, Part
from symphys.model.rules import Rule
from symphys.proof.algebra.signs import Fact
from symphys.proof.claims.goals import Goal, within
from symphys.symbolic.atoms import symbol
from symphys.symbolic.operators import OPERATORS, apply

_MIN, _MAX = OPERATORS["min"].function, OPERATORS["max"].function

Margin = tuple[sympy.Expr, bool]
"""An expression that is not to be negative, and whether strictly."""


class Bowl(NamedTuple):
    """That ``subject`` is convex in some names, which meets all of ``goals``."""

    subject: str
    variables: tuple[str, ...]
    goals: tuple[Goal, ...]


@dataclass(frozen=True)
class Statement:
    """Wherever the ``conditions`` are met, so are the ``margins`` and the goals of ``validity``.

    ``identities`` names the margins that come from an equality.
    """

    program: Program
    conditions: tuple[Goal, ...]
    margins: tuple[Goal, ...]
    validity: tuple[Goal, ...] = ()
    identities: frozenset[str] = frozenset()
    bowls: tuple[Bowl, ...] = ()

    @classmethod
    def of(cls, model: Model, rules: Sequence[Rule], where: Sequence[Rule]) -> Statement:
        model.check_rules([*where, *rules])
        # The goals are laid out twice: to list their expressions, and then with the names of those.
        listing = _Layout(model, {})
        listing.statement(rules, where)
        program = model.program(*listing.names)
        layout = _Layout(model, dict(zip(listing.names, program.outputs, strict=True)))
        goals = layout.statement(rules, where)
        return cls(program, *goals, frozenset(layout.identities), tuple(layout.bowls))

    def about(
        self, margins: Sequence[Margin], assuming: Sequence[Margin] = (), is_checked: bool = False
    ) -> Statement:
        """Return a statement of other margins, which may use and differentiate any of the steps.

        Unless it ``is_checked``, it says nothing of the model's validity.
        """
        builder = Differentiator(self.program.steps)
        builder.reserve([*self.program.inputs, *self.program.constants])
        new, assumed = (
            tuple(Goal(builder.name_of(builder.expand(e), "margin"), strict) for e, strict in group)
            for group in (margins, assuming)
        )
        validity = self.validity * is_checked
        outputs = tuple(g.name for g in within([*self.conditions, *assumed, *new, *validity]))
        program = replace(self.program, steps=needed(builder.steps, outputs), outputs=outputs)
        return Statement(program, (*self.conditions, *assumed), new, validity)

    @property
    def facts(self) -> list[Fact]:
        """The conditions that are plain inequalities."""
        formulas = {s.name: s.expression for s in self.program.steps if isinstance(s, Assign)}
        plain = [g for g in self.conditions if g.strict is not None and not g.members]
        return [(formulas.get(g.name, symbol(g.name)), bool(g.strict)) for g in plain]

    @property
    def has_doublets(self) -> bool:
        """Whether a spike was differentiated, which gives a range but no formula for algebra."""
        return any(
            formula.has(1 - 2 * apply("step", *spike.args))
            for formula in formulas_in(self.program.steps)
            for spike in formula.atoms(OPERATORS["spike"].function)
        )


def formulas_in(steps: Iterable[Step]) -> Iterable[sympy.Expr]:
    """Yield the expression of each equation, and the residuals of each root."""
    for step in steps:
        if isinstance(step, Assign):
            yield step.expression
        elif isinstance(step, Solve):
            yield from (*step.residuals, *formulas_in(step.body))


def _extremes(margin: sympy.Expr) -> tuple[list[sympy.Expr], bool] | None:
    """Write a margin as the least of several, or the greatest, which is told by True."""
    for term in sympy.Add.make_args(margin):
        scale, call = term.as_coeff_Mul()
        if isinstance(call, (_MIN, _MAX)):
            margins = [margin - term + scale * each for each in _arguments(call, call.func)]
            return margins, isinstance(call, _MAX) == bool(scale > 0)
    return None


def _arguments(call: sympy.Expr, function: Any) -> list[sympy.Expr]:
    if not isinstance(call, function):
        return [call]
    return [each for argument in call.args for each in _arguments(argument, function)]


class _Layout:
    def __init__(self, model: Model, names: dict[sympy.Expr, str]) -> None:
        self.names, self._model = names, model
        self.identities: set[str] = set()
        self.bowls: list[Bowl] = []

    def name(self, expression: sympy.Expr) -> str:
        return self.names.setdefault(expression, "")

    def statement(
        self, rules: Sequence[Rule], where: Sequence[Rule]
    ) -> tuple[tuple[Goal, ...], tuple[Goal, ...], tuple[Goal, ...]]:
        model = self._model
        conditions, requirements = (
            tuple(goal for rule in group for part in rule.parts for goal in self.goals(part, rule))
            for group in (where, model.requires)
        )
        margins = tuple(
            goal for rule in rules for part in rule.parts for goal in self.opened(part, rule)
        )
        # A margin may have a formula where the rule has no value, as x/x and d(log(x), x) do.
        assumed, written = (
            [operation for rule in group for operation in rule.operations]
            for group in (where, (*model.requires, *rules))
        )
        conditions += self.defined(assumed)
        return (
            conditions,
            margins,
            requirements + self.defined([*map(symbol, model.quantities), *written]),
        )

    def defined(self, expressions: Sequence[sympy.Expr]) -> tuple[Goal, ...]:
        return tuple(dict.fromkeys(Goal(self.name(each), None) for each in expressions))

    def opened(self, part: Part, rule: Rule) -> tuple[Goal, ...]:
        """Return `goals`, with a comparison of a min or max as one of each of its arguments."""
        if not isinstance(part, Inequality) or not (found := _extremes(part.margin)):
            return self.goals(part, rule)
        margins, is_choice = found
        members = tuple(Goal(self.name(margin), part.strict, rule) for margin in margins)
        return (Goal(self.name(part.margin), part.strict, rule, members, is_choice),)

    def goals(self, part: Part, rule: Rule) -> tuple[Goal, ...]:
        """Return goals that are all met just where a part of a rule is."""
        if isinstance(part, Equality):
            names = [self.name(side * part.difference) for side in (1, -1)]
            self.identities.update(names)
            return tuple(Goal(name, False, rule) for name in names)
        if isinstance(part, Convexity):
            minors = tuple(Goal(self.name(minor.margin), False, rule) for minor in part.minors)
            model = self._model
            variables = tuple(model.expression(symbol(name)).name for name in part.variables)
            # A derivative in time follows the states, which no step shows.
            if not (model.flow and model.flow.time in variables):
                self.bowls.append(Bowl(self.name(part.sign * part.subject), variables, minors))
            return minors
        members = []
        for alternative in part.alternatives if isinstance(part, Either) else ():
            own = self.goals(alternative, rule)
            members.append(
                Goal(self.name(alternative.margin), False, rule, own) if own[1:] else own[0]
            )
        return (Goal(self.name(part.margin), part.strict, rule, tuple(members), bool(members)),)
