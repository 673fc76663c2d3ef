"""Writes a quantity out to the model's inputs, in a form in which identities cancel to zero."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import sympy
from sympy import QQ

from symphys.model.program.steps import Assign, Dense, Solve, Step, dense_in
from symphys.proof.algebra.elementary import Elementary, scaled
from symphys.proof.algebra.polynomials import (
    MAX_VARIABLES,
    ONE,
    Product,
    TooLarge,
    exact,
    expanded,
    raised,
    times,
    total,
)
from symphys.proof.enclosures.intervals import Interval
from symphys.symbolic.atoms import symbol
from symphys.symbolic.operators import Applied, apply

_MOST_VARIABLES = 256
_exp, _log, _abs = (partial(apply, name) for name in ("exp", "log", "abs"))
_ODD = ("atan", "asin", "erf")
_SPELLINGS: dict[str, Callable[..., sympy.Expr]] = {
    "log10": lambda x: _log(x) / _log(sympy.Integer(10)),
    "log1p": lambda x: _log(1 + x),
    "expm1": lambda x: _exp(x) - 1,
    "tan": lambda x: apply("sin", x) / apply("cos", x),
    "sinh": lambda x: (_exp(x) - _exp(-x)) / 2,
    "cosh": lambda x: (_exp(x) + _exp(-x)) / 2,
    "tanh": lambda x: 1 - 2 / (1 + _exp(2 * x)),
    "sigmoid": lambda x: 1 - 1 / (1 + _exp(x)),
    "softplus": lambda x: _log(1 + _exp(x)),
    "silu": lambda x: x * apply("sigmoid", x),
    "asinh": lambda x: _log(x + sympy.sqrt(x**2 + 1)),
    "acosh": lambda x: _log(x + sympy.sqrt(x**2 - 1)),
    "atanh": lambda x: _log((1 + x) / (1 - x)) / 2,
    "acos": lambda x: sympy.pi / 2 - apply("asin", x),
    "erfc": lambda x: 1 - apply("erf", x),
    "relu": lambda x: (x + _abs(x)) / 2,
    "max": lambda a, b: (a + b + _abs(a - b)) / 2,
    "min": lambda a, b: (a + b - _abs(a - b)) / 2,
}


class NormalForm(Elementary):
    """Follows every step. Equal calls of a function, a network or a root are one variable."""

    def __init__(
        self,
        constants: Mapping[sympy.Expr, float],
        steps: Sequence[Step],
        ranges: Callable[[sympy.Expr], Interval],
        work: Callable[[int], None],
    ) -> None:
        self._solved = [step for step in steps if isinstance(step, Solve)]
        steps = [*steps, *(inner for step in self._solved for inner in step.body)]
        definitions = {symbol(s.name): s.expression for s in steps if isinstance(s, Assign)}
        size = MAX_VARIABLES * (1 + (2 * sum(len(s.outputs) for s in dense_in(steps)) + 31) // 32)
        super().__init__(constants, definitions, ranges, min(size, _MOST_VARIABLES))
        self._sources = {symbol(name): step for step in steps for name in step.outputs}
        self._calls: dict[Hashable, list[tuple[Sequence[Product], Product]]] = {}
        self._work = work

    def start_again(self) -> None:
        """Forget the conversions, but not the units that they turned out to need."""
        self.is_refined, self._products, self._calls = False, {}, {}

    def is_zero(self, product: Product) -> bool:
        """Whether a product is zero once the equations of the roots are taken into account."""
        with suppress(TooLarge):
            if product.scale and self._solved:
                residuals = [self.reduced(self(r)) for s in self._solved for r in s.residuals]
                above, *zeros = (
                    expanded(self.parts(p, 1), self.ring) for p in (product, *residuals)
                )
                return not above.rem([zero for zero in zeros if zero])
        return not product.scale

    def _convert(self, expression: sympy.Expr) -> Product:
        source = self._sources.get(expression)
        if isinstance(source, Dense | Solve):
            product = self._output(expression, source)
        elif isinstance(expression, Applied):
            product = self._applied(expression)
        else:
            product = super()._convert(expression)
        self._work(1 + sum(map(len, product.factors)))
        return product

    def _power(self, expression: sympy.Expr) -> Product:
        base, exponent = (self.reduced(self(argument)) for argument in expression.args)
        if not exponent.factors and exponent.scale.denominator == 1:
            return raised(base, exponent.scale.numerator)
        with suppress(TooLarge):
            if not exponent.factors:
                return self._root(base, exponent.scale)
            if self._ranges(expression.base).positive:
                return self._exp(self.reduced(times(exponent, self._log(base))))
        return self._call("power", [base, exponent], expression)

    def _applied(self, expression: Applied) -> Product:
        name = expression.operator.name
        if name in _SPELLINGS:
            return self(_SPELLINGS[name](*expression.args))
        arguments = [self.reduced(self(argument)) for argument in expression.args]
        first = arguments[0]
        with suppress(TooLarge):
            if name in ("sin", "cos"):
                return self._turned(first)[name == "sin"]
            if law := {"exp": self._exp, "log": self._log, "abs": self._abs}.get(name):
                return law(first)
        if not any(argument.factors for argument in arguments):
            expression = expression.func(*map(self.formula, arguments))
        if (ends := self._ranges(expression)).low == ends.high:
            return Product(exact(ends.low), {})
        if name in (*_ODD, "step") and first.scale < 0:
            mirror = self._call(name, [scaled(first, -1)], expression.func(-expression.args[0]))
            return total([scaled(mirror, -1), *[ONE] * (name == "step")], self.ring)
        return self._call(name, arguments, expression)

    def _output(self, name: sympy.Expr, step: Dense | Solve) -> Product:
        place = step.outputs.index(name.name)
        if isinstance(step, Dense):
            layers = tuple((w.tobytes(), b.tobytes(), kind) for w, b, kind in step.layers)
            arguments = [self(symbol(source)) for source in step.inputs]
            return self._call((layers, step.wrt, place), arguments, name)
        if step.body:
            return self._variable(name)
        # Equal equations in equal brackets have one root, if they have exactly one each.
        blanks = {symbol(old): symbol(f"`unknown {k}") for k, old in enumerate(step.unknowns)}
        stated = [*step.residuals, *(end for ends in step.brackets for end in ends)]
        arguments = [self(expression.xreplace(blanks)) for expression in stated]
        return self._call(("root", len(blanks), place), arguments, name)

    def _call(self, function: Hashable, arguments: Sequence[Product], call: sympy.Expr) -> Product:
        calls = self._calls.setdefault(function, [])
        for earlier, value in calls:
            if all(map(self._are_equal, arguments, earlier)):
                return value
        calls.append((arguments, self._variable(call)))
        return calls[-1][1]

    def _are_equal(self, first: Product, second: Product) -> bool:
        with suppress(TooLarge):
            gap = total([first, times(second, Product(QQ(-1), {}))], self.ring)
            return not self.reduced(gap).scale
        return False
