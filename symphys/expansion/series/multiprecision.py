"""The Taylor series of a program at one point, in as many digits as it needs.

Each term is found on demand from earlier ones. A function's series comes from its slope's, by the
chain rule, so the operator table needs no further rule.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, reduce
from itertools import pairwise
from typing import Any

import mpmath
import numpy as np
import sympy

from symphys.expansion.series.monomials import Monomials
from symphys.model.program.program import Program
from symphys.model.program.roots import residual_program, solver
from symphys.model.program.steps import Assign, Dense, Solve, Step, needed
from symphys.symbolic.atoms import Array, Literal, symbol
from symphys.symbolic.operators import OPERATORS, Operator

Series = Callable[[int], Any]
"""Returns the coefficient of a monomial, given its row."""
Scope = dict[sympy.Expr, Series]

_BITS = (1200, 1800, 3600, 7200, 14400)
"""Even the first keeps the least double when it is added to one."""
_ARGUMENTS = (symbol("a"), symbol("b"))
_NEWTON_STEPS = 10


def precise_series(program: Program, point: Array, table: Monomials) -> Array | None:
    """Return the first output's coefficients once two precisions agree, or None if none do."""
    # More digits can show that the point is on a pole, or has no real value.
    with suppress(ZeroDivisionError, TypeError, ValueError):
        found = (_Arithmetic(table, bits).run(program, point) for bits in _BITS)
        for coarse, fine in pairwise(found):
            if np.isfinite(fine).all() and np.allclose(coarse, fine, rtol=1e-14, atol=0):
                return fine + 0.0
    return None


@cache
def _context(bits: int) -> Any:
    context = mpmath.mp.clone()
    context.prec = bits
    return context


@cache
def _slopes(operator: Operator) -> tuple[sympy.Expr, ...]:
    return operator.slopes(*_ARGUMENTS[: operator.arity])


class _Arithmetic:
    def __init__(self, table: Monomials, bits: int) -> None:
        self.table, self.mp = table, _context(bits)
        rule = table.chain_rule
        entries = np.array([rule.weight, rule.left, rule.right], int).T.tolist()
        self.entries = [entries[start:end] for start, end in pairwise(rule.start.tolist())]
        self.powers = rule.power.astype(int).tolist()

    def run(self, program: Program, point: Array) -> Array:
        named = {name: self.line(value) for name, value in program.constants.items()}
        for axis, name in enumerate(program.inputs):
            row = self.table.linear[axis] if self.table.moving[axis] else 0
            named[name] = self.line(point[axis], row)
        self.follow(program.steps, named)
        return np.array([float(named[program.outputs[0]](k)) for k in range(len(self.table))])

    def follow(self, steps: Sequence[Step], named: dict[str, Series]) -> dict[str, Series]:
        for step in steps:
            if isinstance(step, Dense):
                outputs = self.network(step, [named[name] for name in step.inputs], step.wrt)
            elif isinstance(step, Assign):
                outputs = [self.of(step.expression, {symbol(k): named[k] for k in step.inputs})]
            else:
                outputs = self.root(step, named)
            named.update(zip(step.outputs, map(self.finished, outputs), strict=True))
        return named

    def finished(self, series: Series) -> Series:
        """Find every term, lowest first, which keeps the recursion shallow."""
        return [series(k) for k in range(len(self.table))].__getitem__

    def line(self, value: Any, row: int = 0) -> Series:
        """Return a constant, or the input whose first power is in ``row``."""
        number = self.mp.mpf(value)
        return lambda k: int(k == row) if k else number

    def chain(self, inner: Series, outer: Series, k: int, start: int = 0) -> Any:
        """Return term k of the series whose slope is ``inner' outer``.

        With ``start=1`` it leaves out the product that holds term k of ``inner``.
        """
        pairs = [
            (weight * term, outer(right))
            for weight, left, right in self.entries[k]
            if right >= start and (term := inner(left))
        ]
        return self.mp.fdot(pairs) / self.powers[k]

    def number(self, constant: sympy.Expr) -> Any:
        value = constant.evalf(self.mp.dps)
        if not (value.is_Float or value == 0):
            raise TypeError(f"{value} is not a real number")
        return self.mp.make_mpf(sympy.Float(value, precision=self.mp.prec)._mpf_)

    def of(self, expression: sympy.Expr, scope: Scope) -> Series:
        if expression not in scope:
            scope[expression] = self._build(expression, scope)
        return scope[expression]

    def _build(self, expression: sympy.Expr, scope: Scope) -> Series:
        if isinstance(expression, Literal):
            return self.line(expression.value)
        if not expression.args:
            return self.line(self.number(expression))
        parts = [self.of(argument, scope) for argument in expression.args]
        if expression.is_Add:
            return cache(lambda k: self.mp.fsum(part(k) for part in parts))
        if expression.is_Mul:
            return reduce(self.product, parts)
        if expression.is_Pow:
            return self.power(*parts)
        operator = expression.operator
        arguments = dict(zip(_ARGUMENTS, expression.args, strict=False))
        slopes = [slope.xreplace(arguments) for slope in _slopes(operator)]
        return self.integral(lambda: self.value(operator, parts), parts, slopes, scope)

    def value(self, operator: Operator, parts: Sequence[Series]) -> Any:
        if operator.kink and not operator.public:  # A step or a spike depends on a sign alone.
            return self.mp.mpf(float(operator.evaluate(np.array(float(self.mp.sign(parts[0](0)))))))
        values = (sympy.Float(part(0)._mpf_, precision=self.mp.prec) for part in parts)
        return self.number(operator.standard(*values))

    def integral(
        self,
        value: Callable[[], Any],
        parts: Sequence[Series],
        slopes: Sequence[sympy.Expr],
        scope: Scope,
    ) -> Series:
        """Return the series with this value and these slopes, which may hold the series itself."""
        outers = [lambda k, slope=slope: self.of(slope, scope)(k) for slope in slopes]
        pairs = list(zip(parts, outers, strict=True))
        return cache(lambda k: self.mp.fsum(self.chain(*p, k) for p in pairs) if k else value())

    def product(self, a: Series, b: Series) -> Series:
        return cache(lambda k: self.chain(a, b, k) + self.chain(b, a, k) if k else a(0) * b(0))

    def power(self, base: Series, exponent: Series) -> Series:
        scope = dict(zip(_ARGUMENTS, (base, exponent), strict=True))
        logarithm = self.of(OPERATORS["log"](_ARGUMENTS[0]), scope)
        grown = self.product(lambda k: term(k), lambda k: logarithm(k))
        lower = cache(lambda: self.power(base, self.line(exponent(0) - 1)))

        @cache
        def term(k: int) -> Any:
            if not k:
                return self.mp.mpf(base(0) ** exponent(0))
            if not base(0):
                order = exponent(0)
                return order and order * self.chain(base, lambda j: lower()(j), k)
            # From u v' = v (e u' + e' u log u).
            along_base = self.chain(base, scaled, k) + self.chain(exponent, weighted, k)
            return (along_base - self.chain(term, base, k, start=1)) / base(0)

        scaled, weighted = self.product(exponent, term), self.product(base, grown)
        return term

    def root(self, step: Solve, named: Mapping[str, Series]) -> list[Series]:
        """Newton's method finds the values, and each further correction one more degree."""
        start = solver(step)(*(np.array([float(named[name](0))]) for name in step.inputs))
        terms = [[self.mp.mpf(value.item())] + [0] * (len(self.table) - 1) for value in start]
        roots: list[Series] = [each.__getitem__ for each in terms]
        given = {**named, **dict(zip(step.unknowns, roots, strict=True))}
        steps, names, jacobian = residual_program(step)

        def correct(found: Mapping[str, Series], inverse: Any, rows: range) -> None:
            for k in rows:
                shifts = inverse * self.mp.matrix([found[name](k) for name in names])
                for each, shift in zip(terms, shifts, strict=True):
                    each[k] -= shift

        at_point = _Arithmetic(self.table.truncated(0), self.mp.prec)
        for _ in range(_NEWTON_STEPS):
            found = at_point.follow(steps, dict(given))
            inverse = self.mp.inverse([[found[name](0) for name in row] for row in jacobian])
            correct(found, inverse, range(1))
        for degree in range(1, self.table.degree + 1):
            table = self.table.truncated(degree)
            found = _Arithmetic(table, self.mp.prec).follow(needed(steps, names), dict(given))
            correct(found, inverse, range(table.sizes[-2], len(table)))
        return roots

    def network(self, step: Dense, state: list[Series], wrt: Sequence[int]) -> list[Series]:
        if wrt:
            # With this many digits a central difference is exact, and better at each precision.
            offset = self.mp.ldexp(1, -self.mp.prec // (len(step.wrt) + 2))
            sides = []
            for shift in (offset, -offset):
                moved = list(state)
                moved[wrt[0]] = self.weighted([1], [state[wrt[0]]], shift)
                sides.append(self.network(step, moved, wrt[1:]))
            weights = [0.5 / offset, -0.5 / offset]
            return [self.weighted(weights, pair, 0) for pair in zip(*sides, strict=True)]
        for matrix, bias, activation in step.layers:
            neurons = zip(matrix.T.tolist(), bias.tolist(), strict=True)
            state = [self.weighted(column, state, constant) for column, constant in neurons]
            if activation in OPERATORS:
                call = OPERATORS[activation](_ARGUMENTS[0])
                state = [self.finished(self.of(call, {_ARGUMENTS[0]: z})) for z in state]
        return state

    def weighted(self, weights: Sequence[Any], parts: Sequence[Series], bias: Any) -> Series:
        return self.finished(
            lambda k: self.mp.fdot(weights, [part(k) for part in parts]) + (0 if k else bias)
        )
