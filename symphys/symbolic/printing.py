"""Writes expressions as infix text. Each language overrides how the leaves and calls look."""

import re

import sympy

from symphys.errors import ExpressionError, LimitError
from symphys.symbolic.atoms import At, Literal, Slope, number
from symphys.symbolic.operators import Operator
from symphys.symbolic.statements import Chain, Curved, Junction, Statement
from symphys.symbolic.trees import adopt

_PLAIN_NAME = re.compile(r"[^\W\d]\w*")


def quote(name: str) -> str:
    """Write a name as an equation would, in back-quotes if it needs them."""
    if "`" in name or not name:
        raise ExpressionError(f"{name!r} cannot be a name: it is empty or holds a back-quote.")
    plain = name.isidentifier() and _PLAIN_NAME.fullmatch(name) and name != "pi"
    return name if plain else f"`{name}`"


class Printer:
    """Writes the syntax that the parser reads."""

    def name(self, name: str) -> str:
        return quote(name)

    def number(self, value: float) -> str:
        """Write a number that is not negative."""
        return repr(value)

    def pi(self) -> str:
        return "pi"

    def call(self, operator: Operator, arguments: list[str]) -> str:
        return f"{operator.name}({', '.join(arguments)})"

    def power(self, base: sympy.Expr, exponent: sympy.Expr) -> str:
        """Write a power whose exponent has no minus sign in front."""
        if exponent is sympy.S.Half:
            return f"sqrt({self(base)})"
        return f"{self.operand(base)}**{self.operand(exponent)}"

    def operand(self, expression: sympy.Expr) -> str:
        """Write an expression so that no operator beside it can split it."""
        whole = expression.is_Atom or expression.is_Function
        if whole and not (expression.is_Rational and (expression.p < 0 or expression.q > 1)):
            return self(expression)
        return self.brackets(self(expression))

    def brackets(self, text: str) -> str:
        return f"({text})"

    def fraction(self, above: list[str], below: list[str]) -> str:
        """Write the product of some operands over the product of others, if there are any."""
        return "/".join(["*".join(above), *below])

    def slope(self, arguments: list[str]) -> str:
        return f"d({', '.join(arguments)})"

    def evaluated_again(self, subject: str, values: list[tuple[str, str]]) -> str:
        return subject + self.brackets(", ".join(f"{name}={value}" for name, value in values))

    def relation(self, mark: str) -> str:
        """Write a comparison, ``and`` or ``or``, with the space round it."""
        return f" {mark} "

    def curved(self, word: str, arguments: list[str]) -> str:
        return word + self.brackets(", ".join(arguments))

    def rule(self, statement: Statement) -> str:
        if isinstance(statement, Chain):
            marks = ["", *map(self.relation, statement.marks)]
            return "".join(a + self(b) for a, b in zip(marks, statement.sides, strict=True))
        if isinstance(statement, Curved):
            arguments = list(map(self, (statement.subject, *statement.variables)))
            return self.curved(statement.word, arguments)
        return self.relation(statement.word).join(
            self.brackets(self.rule(each)) if isinstance(each, Junction) else self.rule(each)
            for each in statement.members
        )

    def __call__(self, expression: sympy.Expr) -> str:
        if expression.is_Symbol:
            return self.name(expression.name)
        if isinstance(expression, Literal):
            return self.number(expression.value)
        if expression is sympy.pi:
            return self.pi()
        if expression.is_Atom and not expression.is_Rational:
            raise ExpressionError(
                f"An expression or its derivative works out to hold {expression}, not a real "
                "number. Look for a division by something that is always 0."
            )
        if isinstance(expression, Slope):
            return self.slope(list(map(self, expression.args)))
        if isinstance(expression, At):
            values = [(self.name(key), self(value)) for key, value in expression.values.items()]
            return self.evaluated_again(self.operand(expression.args[0]), values)
        if expression.is_Function:
            return self.call(expression.operator, list(map(self, expression.args)))
        return self.sum(expression) if expression.is_Add else self.product(expression)

    def sum(self, expression: sympy.Expr) -> str:
        terms = sorted(expression.args, key=is_negated)
        return self(terms[0]) + "".join(
            f" - {self.product(term, signed=False)}" if is_negated(term) else f" + {self(term)}"
            for term in terms[1:]
        )

    def product(self, expression: sympy.Expr, signed: bool = True) -> str:
        coefficient, factors = expression.as_coeff_mul()
        above = [self.number(abs(coefficient.p))] if abs(coefficient.p) != 1 else []
        below = [self.number(coefficient.q)] if coefficient.q != 1 else []
        for factor in sorted(factors, key=lambda factor: not isinstance(factor, Literal)):
            base, exponent = factor.args if factor.is_Pow else (factor, sympy.S.One)
            side, exponent = (below, -exponent) if is_negated(exponent) else (above, exponent)
            side.append(self.operand(base) if exponent == 1 else self.power(base, exponent))
        sign = "-" if signed and coefficient.p < 0 else ""
        return sign + self.fraction(above or [self.number(1)], below)


def is_negated(expression: sympy.Expr) -> bool:
    """Whether an expression is written with a minus sign in front."""
    return bool(expression.as_coeff_Mul()[0].is_negative)


def to_text(expression: sympy.Expr) -> str:
    """Write one of our expressions in the syntax that `parse` reads."""
    return Printer()(expression)


def source_text(formula: object) -> str:
    """Return the text of a formula given as text, a number or a SymPy expression."""
    if isinstance(formula, str):
        return formula
    if isinstance(formula, int | float) and not isinstance(formula, bool):
        if isinstance(formula, float):
            number(formula)  # As text, inf and nan would be names.
        return str(formula)
    if isinstance(formula, sympy.Expr):
        try:
            return to_text(adopt(formula))
        except RecursionError:
            raise LimitError("The expression nests too deeply. Split it into several.") from None
    raise ExpressionError(
        f"A formula is text, a number or a SymPy expression, not {type(formula).__name__}."
    )
