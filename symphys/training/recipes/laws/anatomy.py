"""How a law's equations use its parameters, seen through chains of equations and into roots."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import sympy

from symphys.model.program.steps import Assign, Solve, Step
from symphys.symbolic.atoms import symbol
from symphys.symbolic.operators import Applied

WAVES = ("sin", "cos", "tan")
_ROWS = "`rows"
"""Stands among an expression's sources if it changes from row to row."""


def function_of(expression: sympy.Expr) -> str:
    """Return the name of the outermost function, or nothing for any other expression."""
    return expression.operator.name if isinstance(expression, Applied) else ""


class Anatomy:
    """The steps of a law as one tree.

    Attributes
    ----------
    hidden
        For the output of a root or a network, the expressions that go into it.
    """

    def __init__(self, steps: Sequence[Step], free: Sequence[str], columns: Sequence[str]) -> None:
        self.free = tuple(free)
        self.definitions: dict[str, sympy.Expr] = {}
        self.hidden: dict[str, tuple[sympy.Expr, ...]] = {}
        self.brackets: dict[str, tuple[sympy.Expr, sympy.Expr]] = {}
        self._sources = {symbol(name): frozenset([name]) for name in free}
        self._sources |= {symbol(name): frozenset([_ROWS]) for name in columns}
        for step in steps:
            sources = frozenset[str]().union(*(self._of(symbol(name)) for name in step.inputs))
            if isinstance(step, Assign):
                self.definitions[step.name] = step.expression
            else:
                inner = tuple(map(symbol, step.inputs))
                if isinstance(step, Solve):
                    self.brackets |= zip(step.unknowns, step.brackets, strict=True)
                    inner = inner if step.body else step.residuals
                self.hidden |= dict.fromkeys(step.outputs, inner)
                # Inside its own residual an unknown is just a column, so the tree has no loop.
                sources = frozenset([_ROWS])
            self._sources |= dict.fromkeys(map(symbol, step.outputs), sources)

    def _of(self, expression: sympy.Expr) -> frozenset[str]:
        if expression not in self._sources:
            self._sources[expression] = frozenset[str]().union(*map(self._of, expression.args))
        return self._sources[expression]

    def params(self, expression: sympy.Expr) -> frozenset[str]:
        """Return the free parameters in an expression, but for those behind `hidden`."""
        return self._of(expression) - {_ROWS}

    def varies(self, expression: sympy.Expr) -> bool:
        """Whether an expression changes from row to row."""
        return _ROWS in self._of(expression)

    def resolved(self, expression: sympy.Expr) -> sympy.Expr:
        """Return what a name stands for."""
        while expression.is_Symbol and expression.name in self.definitions:
            expression = self.definitions[expression.name]
        return expression

    @cached_property
    def nodes(self) -> list[sympy.Expr]:
        """Every subexpression that holds a free parameter, once."""
        roots = [*self.definitions.values(), *(e for inner in self.hidden.values() for e in inner)]
        roots.reverse()
        found: dict[sympy.Expr, None] = {}
        while roots and self.free:
            if (node := roots.pop()) not in found and self.params(node):
                found[node] = None
                roots += reversed(node.args)
        return list(found)

    @cached_property
    def waves(self) -> list[sympy.Expr]:
        """The arguments of periodic functions that run along the rows."""
        periodic = (node for node in self.nodes if function_of(node) in WAVES)
        return [self.resolved(node.args[0]) for node in periodic if self.varies(node)]

    @cached_property
    def phases(self) -> list[str]:
        """The parameters that are added to the argument of a wave, or taken from it."""
        terms = {term for wave in self.waves for term in sympy.Add.make_args(wave)}
        return [name for name in self.free if {symbol(name), -symbol(name)} & terms]

    @cached_property
    def centres(self) -> list[str]:
        """The parameters that shift something along the rows, within a function or a square."""
        bent = (n for n in self.nodes if function_of(n) or (n.is_Pow and n.exp in (2, -2, 4)))
        found = {name for node in bent for own in node.args for name in self._shifts(own)}
        return [name for name in self.free if name in found]

    def _shifts(self, node: sympy.Expr) -> Iterator[str]:
        if self.varies(node := self.resolved(node)) and (node.is_Add or node.is_Mul):
            for own in node.args:
                still = node.is_Add and not self.varies(own)
                yield from self.params(own) if still else self._shifts(own)

    @cached_property
    def features(self) -> list[frozenset[str]]:
        """The sets of parameters that shape one thing together, such as a peak or a wave."""
        return list(dict.fromkeys(map(self.params, self._shapes())))

    def _shapes(self) -> Iterator[sympy.Expr]:
        for node in self.nodes:
            if node.is_Add:
                yield from filter(self.params, node.args)
            elif function_of(node):
                yield node
