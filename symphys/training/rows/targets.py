"""What a model and the data are compared on."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import sympy

from symphys.errors import ModelError, suggestion
from symphys.model.model import Model
from symphys.symbolic.atoms import Slope, names_in, symbol
from symphys.symbolic.names import lookalike
from symphys.symbolic.parser import parse_expression, rename
from symphys.symbolic.printing import quote, source_text, to_text

Targets: TypeAlias = str | sympy.Expr | Sequence[str | sympy.Expr] | None


class Target(NamedTuple):
    """An expression in the model's names, and the column that measures each thing in it.

    A measured thing is a quantity, or a derivative such as ``d(y, x)``. ``of_columns`` is the
    expression with a plain symbol for each of them.
    """

    text: str
    expression: sympy.Expr
    measured: Mapping[str, str]
    of_columns: sympy.Expr

    @property
    def as_written(self) -> str:
        """The target in the names of the data's columns."""
        return rename(self.text, self.measured)


def read_targets(model: Model, targets: Targets, table: Any = ()) -> tuple[Target, ...]:
    """Read one target, or a list of them."""
    if not isinstance(targets, list | tuple):
        return (read_target(model, targets, table),)
    found = tuple(read_target(model, target, table) for target in targets)
    texts = [target.text for target in found]
    if not found or len(set(texts)) < len(texts):
        raise ModelError(f"A list of targets names each measured quantity once, not {texts}.")
    return found


def read_target(model: Model, target: Any, table: Any = ()) -> Target:
    """Read a target. One name that the model lacks is the column that measures its output."""
    text = quote(model.output) if target is None else source_text(target)
    names = (model.inputs, model.quantities, (*model.params,))
    if isinstance(target, str) and (target in model.quantities or target in table):
        # A column may well be headed by the derivative that it measures.
        is_slope = target.startswith("d(") and target not in model.quantities
        text = text if is_slope and _is_formula(text, model) else quote(text)
    model.check_text(text)
    return _target(text, *names)


def _is_formula(text: str, model: Model) -> bool:
    try:
        model.expression(text)
    except ValueError:
        return False
    return True


@lru_cache(maxsize=256)
def _target(
    text: str, inputs: tuple[str, ...], quantities: tuple[str, ...], params: tuple[str, ...]
) -> Target:
    known = (*inputs, *quantities, *params)
    text = rename(text, {name: lookalike(name, known) for name in parse_expression(text).names})
    names = parse_expression(text).names
    if used := [name for name in names if name in params]:
        raise ModelError(
            f"The target {text!r} is computed from the data, so cannot use {used[0]!r}."
        )
    unknown, columns = [name for name in names if name not in known], {}
    if len(unknown) == 1 and not set(names) & set(quantities):
        columns = {quantities[-1]: unknown[0]}
        text = rename(text, {unknown.pop(): quantities[-1]})
    if unknown:
        hint = suggestion(unknown[0], known)
        raise ModelError(f"The target uses {unknown[0]!r}, which is not in the model.{hint}")
    expression = parse_expression(text).sides[0]
    if not expression.has(*map(symbol, quantities)):
        raise ModelError(
            f"The target {text!r} must be a formula of what the model computes, "
            f"such as {quantities[-1]!r} or 'log10({quote(quantities[-1])})'."
        )
    plain = expression.xreplace(
        {slope: symbol(to_text(slope)) for slope in expression.atoms(Slope)}
    )
    measured = {name: columns.get(name, name) for name in names_in(plain) if name not in inputs}
    return Target(text, expression, measured, plain)
