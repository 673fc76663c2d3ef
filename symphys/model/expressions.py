"""Reads expressions and rules in a model's names, and finds the steps that compute them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

import sympy

from symphys.errors import ModelError
from symphys.model.definition import Definition
from symphys.model.program.calculus import Differentiator
from symphys.model.program.program import Program
from symphys.model.program.steps import Assign, needed
from symphys.model.rule_parts import Convexity
from symphys.model.rules import Rule
from symphys.model.values import one_of
from symphys.symbolic.atoms import names_in, symbol
from symphys.symbolic.parser import parse
from symphys.symbolic.printing import quote
from symphys.symbolic.trees import adopt

_KEPT_DRAFTS = 32


class Expressive(Definition):
    """A definition in which further expressions have a meaning."""

    def draft(self, *expressions: str | sympy.Expr) -> Program:
        """Return a `program` that may still lack weights, or values for each group."""
        key = tuple(map(self.expression, expressions))
        if (program := self._drafts.get(key)) is None:
            if len(self._drafts) >= _KEPT_DRAFTS:
                self._drafts.clear()
            program = self._drafts[key] = self._drafted(key)
        return program

    @cached_property
    def _drafts(self) -> dict[tuple[sympy.Expr, ...], Program]:
        return {}

    def _drafted(self, expressions: Sequence[sympy.Expr]) -> Program:
        builder = Differentiator(self._steps, self._params)
        outputs: list[str] = []
        for own in expressions:
            expanded = builder.expand(self._flow.within(own, self._sides) if self._flow else own)
            outputs.append(expanded.name if expanded.is_Symbol else f"`result {len(outputs) + 1}")
            if not expanded.is_Symbol:
                builder.add(Assign(outputs[-1], expanded))
        steps = needed(builder.steps, outputs)
        for name in self._placeholders:
            if name in outputs or any(name in step.inputs for step in steps):
                raise ModelError(
                    f"{name!r} is only ever replaced, so what depends on it has no value of its "
                    f"own. In a rule or a requirement, replace it too, as in g({quote(name)}=a) or "
                    f"d(g, {quote(name)})({quote(name)}=a)."
                )
        constants = {name: param.start for name, param in self._params.items()}
        return Program(self._sides, constants, steps, tuple(outputs))

    def expression(self, formula: str | sympy.Expr) -> sympy.Expr:
        """Read an expression, and check that it uses only this model's names."""
        if isinstance(formula, str):
            self.check_text(formula)
        expression = parse(formula) if isinstance(formula, str) else adopt(formula)
        unknown = [name for name in names_in(expression) if name not in self._names]
        role = "an input, a parameter or a quantity of the model"
        return expression.xreplace(
            {symbol(name): symbol(one_of(name, list(self._names), role)) for name in unknown}
        )

    def check_rules(self, rules: Iterable[Rule]) -> None:
        """Refuse rules that do not plainly speak of this model, even in a part that cancels."""
        for rule in rules:
            self.check_text(rule.text)
            for name in rule.names:
                self.expression(symbol(name))
            self._check_convexity([rule])

    def _check_convexity(self, rules: Iterable[Rule]) -> None:
        """Second derivatives make a Hessian only if each name can move with the others held."""
        cases = (getattr(each, "alternatives", [each]) for rule in rules for each in rule.parts)
        for part in chain.from_iterable(cases):
            if isinstance(part, Convexity):
                names = [self.expression(symbol(name)).name for name in part.variables]
                read = {name for step in needed(self._steps, names) for name in step.inputs}
                if shared := [n for k, n in enumerate(names) if n in read or n in names[:k]]:
                    raise ModelError(
                        f"Joint convexity in {', '.join(names)} has no meaning: one of them is "
                        f"computed from {shared[0]!r}. Name only inputs, or only what they lead to."
                    )

    def _check_requires(self) -> None:
        self.draft(*(part.margin for rule in self._requires for part in rule.parts))
        self._check_convexity(self._requires)
