"""The one guarded lambdify: turns lines of expressions into a NumPy function.

Every name and number is replaced by a generated variable first, so nothing that a user wrote
reaches the generated code, no name shadows a function, and no digit is lost.
"""

import math
import sys
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy

from symphys.symbolic.operators import OPERATORS, Operator
from symphys.symbolic.printing import Printer


class Call(NamedTuple):
    """Calls a function that is passed in as an argument, and unpacks the sequence it returns."""

    function: str
    arguments: tuple[str, ...]
    results: tuple[str, ...]


Line = tuple[str, sympy.Expr] | Call


class _Lines(Printer):
    """Collects assignments, and computes each repeated sum, power or call only once."""

    def __init__(self) -> None:
        self.variables: dict[str, str] = {}
        self.constants: dict[float, str] = {}
        self.computed: dict[str, str] = {}
        self.assignments: list[tuple[str, str]] = []

    def name(self, name: str) -> str:
        return self.variables.setdefault(name, f"v{len(self.variables)}")

    def number(self, value: float) -> str:
        # Exact algebra can reach whole numbers that no double holds.
        value = float(value) if value <= sys.float_info.max else math.inf
        return self.constants.setdefault(value, f"c{len(self.constants)}")

    def pi(self) -> str:
        return self.number(math.pi)

    def store(self, code: str) -> str:
        if code.isidentifier():
            return code
        if code not in self.computed:
            self.computed[code] = f"t{len(self.computed)}"
            self.assignments.append((self.computed[code], code))
        return self.computed[code]

    def call(self, operator: Operator, arguments: list[str]) -> str:
        return self.store(f"f_{operator.name}({', '.join(arguments)})")

    def operand(self, expression: sympy.Expr) -> str:
        return self.store(self(expression))

    def sum(self, expression: sympy.Expr) -> str:
        if len(expression.args) <= 64:
            return super().sum(expression)
        # Python's compiler recurses once for each term of a sum.
        halves = (expression.args[::2], expression.args[1::2])
        return " + ".join(self.operand(sympy.Add(*half, evaluate=False)) for half in halves)

    def power(self, base: sympy.Expr, exponent: sympy.Expr) -> str:
        code = self.operand(base)
        if exponent is sympy.S.Half:
            return self.store(f"f_sqrt({code})")
        if exponent in (2, 3, 4):
            return self.store(f"{code}*{code if exponent == 2 else self.power(base, exponent - 1)}")
        return self.store(f"{code}**{self.operand(exponent)}")

    def add(self, line: Line) -> None:
        if isinstance(line, Call):
            code = f"{self.name(line.function)}({', '.join(map(self.name, line.arguments))})"
            self.assignments.append((f"[{', '.join(map(self.name, line.results))}]", code))
        else:
            self.variables[line[0]] = self.operand(line[1])


@lru_cache(maxsize=512)
def compile_lines(
    arguments: tuple[str, ...],
    lines: tuple[Line, ...],
    outputs: tuple[str, ...],
) -> Callable[..., list[Any]]:
    """Return a function of ``arguments`` that runs the lines and gives a list of ``outputs``.

    Pass NumPy arrays or NumPy scalars; an output that depends on no array is a scalar.
    """
    code = _Lines()
    parameters = [code.name(argument) for argument in arguments]
    for line in lines:
        code.add(line)
    results = f"[{', '.join(map(code.name, outputs))}]"
    constants = {variable: np.float64(value) for value, variable in code.constants.items()}
    return sympy.lambdify(
        parameters,
        sympy.S.Zero,
        modules=[constants | _functions()],
        printer=lambda text: text,
        cse=lambda _: (code.assignments, results),
        use_imps=False,
        docstring_limit=0,
    )


def compile_expressions(
    arguments: tuple[str, ...], expressions: tuple[sympy.Expr, ...]
) -> Callable[..., list[Any]]:
    """Return a function of ``arguments`` that gives a list of the expressions' values."""
    outputs = tuple(f"`{index}" for index in range(len(expressions)))
    return compile_lines(arguments, tuple(zip(outputs, expressions, strict=True)), outputs)


@cache
def _functions() -> dict[str, Callable[..., Any]]:
    return {"f_sqrt": np.sqrt} | {f"f_{name}": row.evaluate for name, row in OPERATORS.items()}
