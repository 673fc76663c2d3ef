"""How an expression follows from a target, so that the target's errors can be carried to it."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import sympy

from symphys.model.model import Model
from symphys.model.program.steps import Assign
from symphys.symbolic.atoms import Slope, names_in, symbol
from symphys.symbolic.operators import Applied, apply
from symphys.symbolic.trees import differentiate
from symphys.training.rows.targets import Target

VALUE = symbol("`value")
_MOST_SUBSTITUTIONS = 8


def from_target(model: Model, target: Target, expression: sympy.Expr) -> sympy.Expr | None:
    """Return an expression in the inputs and the target's `VALUE`, if it is monotone in that."""
    if expression == target.expression:
        return VALUE
    if len(target.measured) > 1 or expression.has(Slope) or target.expression.has(Slope):
        return None
    (name,) = target.measured
    written = _in_terms_of(model, expression, [name])
    if set(names_in(written)) <= {name, *model.inputs} and undo(written, symbol(name)) is not None:
        inverse = undo(target.expression, symbol(name))
        return None if inverse is None else written.xreplace({symbol(name): inverse})
    others = {own for own in names_in(expression) if own not in model.inputs}
    if len(others) == 1 and others <= set(model.quantities):
        written, source = _in_terms_of(model, target.expression, others), symbol(*others)
        monotone = undo(expression, source) is not None
        if monotone and set(names_in(written)) <= {*others, *model.inputs}:
            inverse = undo(written, source)
            return None if inverse is None else expression.xreplace({source: inverse})
    return None


def slope_by_target(
    model: Model, targets: Sequence[Target], expression: sympy.Expr
) -> list[sympy.Expr]:
    """Return how an expression would move with a measurement of each target, the others held."""
    own = [target.expression for target in targets]
    if expression in own or expression.has(Slope):
        return [sympy.Integer(int(expression == other)) for other in own]
    written = _in_terms_of(model, expression, [name for t in targets for name in t.measured])
    slopes, taken = [], set()
    for target in targets:
        name, *others = target.measured
        if others or name in taken or target.expression.has(Slope):
            slopes.append(sympy.Integer(0))
        elif not (slope := differentiate(written, symbol(name))) and (
            link := from_target(model, target, expression)
        ):
            slopes.append(differentiate(link, VALUE).xreplace({VALUE: target.expression}))
        else:
            slopes.append(slope / differentiate(target.expression, symbol(name)))
        taken.add(name)
    return slopes


def _in_terms_of(model: Model, expression: sympy.Expr, names: Collection[str]) -> sympy.Expr:
    """Write out the equations that lie between an expression and some quantities."""
    between: dict[str, sympy.Expr] = {}
    for step in model.steps:
        follows = any(name in names or name in between for name in step.inputs)
        if follows and isinstance(step, Assign) and step.name not in names:
            between[step.name] = step.expression
    plain = {symbol(k): v for k, v in between.items() if k in model.quantities and not v.has(Slope)}
    for _ in range(_MOST_SUBSTITUTIONS):
        expression = expression.xreplace(plain)
    return expression


def undo(expression: sympy.Expr, unknown: sympy.Expr) -> sympy.Expr | None:
    """Return the ``unknown`` at which an expression has `VALUE`, if it appears once and plainly."""
    inverse: sympy.Expr | None = VALUE
    while expression != unknown and inverse is not None:
        holding = [argument for argument in expression.args if argument.has(unknown)]
        if len(holding) != 1:
            return None
        expression, inverse = holding[0], _undo(expression, holding[0], inverse)
    return inverse


def _undo(expression: sympy.Expr, inner: sympy.Expr, value: sympy.Expr) -> sympy.Expr | None:
    others = [argument for argument in expression.args if argument != inner]
    if expression.is_Add:
        return value - sympy.Add(*others)
    if expression.is_Mul:
        return value / sympy.Mul(*others)
    if expression.is_Pow and inner == expression.base and abs(expression.exp) != 2:
        return apply("relu", value) ** (1 / expression.exp)
    if expression.is_Pow and expression.base.is_Number and expression.base > 0:
        return apply("log", value) / apply("log", expression.base)
    name = expression.operator.name if isinstance(expression, Applied) else ""
    inverses = {"log": apply("exp", value), "log10": 10**value, "asinh": apply("sinh", value)}
    return apply("log", value) if name == "exp" else inverses.get(name)
