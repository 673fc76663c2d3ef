"""Moving expressions between symphys and ordinary SymPy, and differentiating them."""

import cmath
from collections.abc import Mapping
from functools import lru_cache, reduce

import sympy

from symphys.errors import ExpressionError, LimitError
from symphys.symbolic.atoms import At, Literal, Slope, number, replaced, symbol
from symphys.symbolic.operators import OPERATORS, Applied, apply
from symphys.symbolic.pacing import check_time

MAX_POWER = 1000
_MAX_EXACT_BITS = 1000
_NO_DOUBLE = "A constant in the expression is not real, or is too large."
_SYMPY_NAMES = {
    "Abs": "abs",
    "Max": "max",
    "Min": "min",
    "loggamma": "lgamma",
    "LambertW": "lambertw",
}


def power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    """Raise to a power, without setting SymPy an endless exact calculation."""
    check_numbers(exponent)
    if exponent.is_Rational:
        if abs(exponent) > MAX_POWER:
            raise LimitError(f"The power {exponent} is past the limit of {MAX_POWER}.")
        if exponent.q > 16:
            exponent = number(exponent.p / exponent.q)
    return check_numbers(check_numbers(base) ** exponent)


def check_numbers(expression: sympy.Expr) -> sympy.Expr:
    """Refuse an exact number that no double comes near."""
    for value in expression.atoms(sympy.Rational):
        if max(abs(value.p), value.q).bit_length() > _MAX_EXACT_BITS:
            raise LimitError("A constant in the expression is too large or too small for a double.")
    return expression


@lru_cache(maxsize=2**14)
def size(expression: sympy.Basic) -> int:
    """Return how many operations and leaves an expression has when it is written out."""
    return 1 + sum(map(size, expression.args))


def adopt(expression: sympy.Basic) -> sympy.Expr:
    """Rebuild a SymPy expression from our own symbols, numbers and operators."""
    check_time()
    if isinstance(expression, sympy.Dummy):
        raise ExpressionError(
            f"SymPy's Dummy {expression.name!r} would become one with any other symbol of that "
            "name. Use a Symbol with a name of its own."
        )
    if expression.is_Symbol:
        return symbol(expression.name)
    if expression.is_Rational or expression is sympy.pi or isinstance(expression, Literal):
        return expression
    if expression.is_Float:
        return number(expression)
    if expression is sympy.E:
        return apply("exp", sympy.S.One)
    if expression.is_Atom:
        raise ExpressionError(f"The expression works out to hold {expression}, not a real number.")
    if isinstance(expression, sympy.Derivative):
        return Slope(adopt(expression.expr), *map(adopt, expression.variables))
    if isinstance(expression, sympy.Subs):
        pairs = zip(map(adopt, expression.variables), map(adopt, expression.point), strict=True)
        return replaced(adopt(expression.expr), {key.name: value for key, value in pairs})
    name = _SYMPY_NAMES.get(type(expression).__name__, type(expression).__name__)
    if name not in OPERATORS and name not in ("Add", "Mul", "Pow", "Slope", "At"):
        raise ExpressionError(f"SymPy's {name} is not supported. {function_list()}")
    arguments = [adopt(argument) for argument in expression.args]
    if name == "Pow":
        base, exponent = arguments
        if base.is_negative and exponent.is_Rational and not exponent.is_Integer:
            raise ExpressionError(f"The negative number {base} has no real power {exponent}.")
        return power(base, exponent)
    return call(name, arguments) if name in OPERATORS else expression.func(*arguments)


def call(name: str, arguments: list[sympy.Expr]) -> sympy.Expr:
    """Apply a row of the table; min and max take any number of arguments from two."""
    operator = OPERATORS[name]
    if len(arguments) == operator.arity:
        return operator(*arguments)
    takes_many = operator.arity == 2 and operator.kink
    if takes_many and 2 <= len(arguments) <= 20:
        return reduce(operator, arguments)
    wanted = "from 2 to 20 arguments" if takes_many else ("one argument", "two")[operator.arity - 1]
    raise ExpressionError(f"{name} takes {wanted}, not {len(arguments)}.")


def function_names() -> list[str]:
    """Return the functions that an equation may call."""
    return sorted(["sqrt", *(name for name, row in OPERATORS.items() if row.public)])


def function_list() -> str:
    return f"The functions are {', '.join(function_names())}."


def standard_number(value: float) -> sympy.Expr:
    """Return a SymPy float that prints with enough digits to give this double back."""
    return sympy.Float(repr(float(value)), 17)


def _is_double(constant: sympy.Expr) -> bool:
    try:
        value = complex(constant)
    except (ValueError, ArithmeticError):  # The first is how mpmath reports a pole of gamma.
        return False
    return not value.imag and cmath.isfinite(value)


def standard(expression: sympy.Expr, values: Mapping[str, sympy.Expr] | None = None) -> sympy.Expr:
    """Rebuild an expression in ordinary SymPy, with ``values`` in place of those names."""
    if isinstance(expression, Literal):
        return standard_number(expression.value)
    if expression.is_Symbol:
        return (values or {}).get(expression.name, expression)
    arguments = [standard(argument, values) for argument in expression.args]
    # SymPy's floats never overflow, and a function of a vast one takes for ever.
    if not all(_is_double(argument) for argument in arguments if argument.is_number):
        raise ExpressionError(_NO_DOUBLE)
    if isinstance(expression, Applied):
        try:
            return expression.operator.standard(*arguments)
        except ArithmeticError:
            raise ExpressionError(_NO_DOUBLE) from None
    if isinstance(expression, Slope):
        return sympy.Derivative(*arguments)
    if isinstance(expression, At):
        return sympy.Subs(arguments[0], arguments[1::2], arguments[2::2])
    return expression.func(*arguments) if arguments else expression


@lru_cache(maxsize=4096)
def differentiate(expression: sympy.Expr, variable: sympy.Symbol) -> sympy.Expr:
    """Return a partial derivative."""
    if not expression.has(variable):
        return sympy.S.Zero
    if expression.is_Add:
        return sympy.Add(*(differentiate(term, variable) for term in expression.args))
    if not expression.args:
        return sympy.S.One
    # SymPy's rule for a power divides by the base, which is NaN at zero, so we apply the chain
    # rule ourselves to its partials.
    return sympy.Add(
        *(
            _partial(expression, position) * differentiate(argument, variable)
            for position, argument in enumerate(expression.args)
            if argument.has(variable)
        )
    )


def _partial(expression: sympy.Expr, position: int) -> sympy.Expr:
    check_time()
    arguments = expression.args
    if expression.is_Mul:
        return sympy.Mul(*arguments[:position], *arguments[position + 1 :])
    if expression.is_Pow:
        base, exponent = arguments
        return expression * apply("log", base) if position else exponent * base ** (exponent - 1)
    return expression.fdiff(position + 1)
