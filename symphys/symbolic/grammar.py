"""The grammar of equations and rules. Text is only ever matched against it."""

from collections.abc import Callable
from typing import NoReturn

import sympy

from symphys.errors import ExpressionError, LimitError
from symphys.symbolic.atoms import Slope, derivative_order, number, replaced, symbol
from symphys.symbolic.operators import apply
from symphys.symbolic.statements import COMPARISONS, CURVATURES, Chain, Curved, Junction, Statement
from symphys.symbolic.tokens import Token, starts_replacement, tokens_of
from symphys.symbolic.trees import adopt, call, check_numbers, function_list, function_names, power

MAX_DEPTH = 40
MAX_FACTORS = 100
MAX_ORDER = 4

_OTHER_SPELLINGS = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{"ln": "log", "gammaln": "lgamma", "loggamma": "lgamma", "LambertW": "lambertw"},
}


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 120 else text[:117] + "...")


class Parser:
    """Reads one text, and notes its names and what must have a value for it to have one."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [Token("end", "", len(text), len(text)), *reversed(tokens_of(text))]
        self.names: dict[str, None] = {}
        self.sides: list[sympy.Expr] = []
        self.operations: list[sympy.Expr] = []
        self.depth = 0

    def noted(self, value: sympy.Expr) -> sympy.Expr:
        if not value.is_Rational:
            self.operations.append(value)
        return value

    def fail(self, problem: str) -> NoReturn:
        raise ExpressionError(f"Cannot read {excerpt(self.text)}: {problem}")

    def unexpected(self, wanted: str) -> NoReturn:
        kind, text, position, _ = self.tokens[-1]
        if kind == "end":
            self.fail(f"it ends where {wanted} was expected.")
        hint = ""
        if text in ("=", "!"):
            hint = " An equation is only the right-hand side, and a rule uses <, <=, >, >= or ==."
        elif text in ("&", "|"):
            hint = " Join the parts of a rule with 'and' or 'or'."
        elif kind != "mark" or text == "(":
            hint = " Write * to multiply, and put a name with spaces in back-quotes."
        self.fail(f"found {text!r} at character {position + 1}, not {wanted}.{hint}")

    def take(self, *marks: str) -> str | None:
        return self.tokens.pop().text if self.tokens[-1].is_mark(*marks) else None

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise LimitError(
                f"{excerpt(self.text)} nests deeper than the limit of {MAX_DEPTH}. "
                "Split it into several equations."
            )

    def whole(self) -> Statement | None:
        """Read to the end. A formula makes no statement, and is the only one of ``sides``."""
        statement = None
        if any(map(_is_logical, self.tokens)):
            statement = self.statement()
        else:
            self.side()
        if self.tokens[-1].kind != "end":
            self.unexpected("an operator")
        return statement

    def statement(self) -> Statement:
        return self.joined("or", lambda: self.joined("and", self.clause))

    def joined(self, word: str, member: Callable[[], Statement]) -> Statement:
        members = [member()]
        while self.take(word):
            members.append(member())
        return Junction(word, tuple(members)) if len(members) > 1 else members[0]

    def clause(self) -> Statement:
        if self.opens_statement():
            self.tokens.pop()
            self.descend()
            statement = self.statement()
            self.depth -= 1
            self.close()
            return statement
        if self.tokens[-1].kind == "function" and self.tokens[-1].text in CURVATURES:
            return self.curved(self.tokens.pop().text)
        sides, marks = [self.side()], []
        while mark := self.take(*COMPARISONS):
            marks.append(mark)
            sides.append(self.side())
        if not marks:
            self.unexpected("a comparison")
        return Chain(tuple(sides), tuple(marks))

    def opens_statement(self) -> bool:
        """Whether a bracket comes next that holds a statement, and not a formula."""
        depth = 0
        for token in reversed(self.tokens):
            depth += token.is_mark("(") - token.is_mark(")")
            if depth <= 0 or _is_logical(token):
                break
        return depth > 0 and _is_logical(token)

    def curved(self, word: str) -> Curved:
        self.take("(")
        subject, variables = self.side(), []
        while self.take(","):
            variables.append(self.sum())
        self.close()
        if not 0 < sum(each.is_Symbol for each in set(variables)) == len(variables):
            self.fail(f"{word} takes an expression and then names, as in {word}(y, a, b).")
        return Curved(word, subject, tuple(variables))

    def side(self) -> sympy.Expr:
        side = self.sum()
        try:
            # SymPy may have brought in its own Abs, or found that a constant is not real.
            self.sides.append(check_numbers(adopt(side)))
        except ExpressionError as error:
            self.fail(str(error))
        return self.sides[-1]

    def sum(self) -> sympy.Expr:
        terms = [self.product()]
        while mark := self.take("+", "-"):
            terms.append(self.product() if mark == "+" else -self.product())
        return sympy.Add(*terms)

    def product(self) -> sympy.Expr:
        factors = [self.signed()]
        while mark := self.take("*", "/"):
            if len(factors) == MAX_FACTORS:
                raise LimitError(f"A product is past the limit of {MAX_FACTORS} factors.")
            factor = self.signed()
            if mark == "/" and factor == 0:
                self.fail("it divides by zero.")
            factors.append(factor if mark == "*" else self.noted(1 / factor))
        return sympy.Mul(*factors)

    def signed(self) -> sympy.Expr:
        self.descend()
        if mark := self.take("+", "-"):
            value = self.signed() if mark == "+" else -self.signed()
        else:
            value = self.evaluated_again()
            if self.take("**"):
                value = self.noted(power(value, self.signed()))
        if value in (sympy.zoo, sympy.nan):
            self.fail("it divides by zero.")
        self.depth -= 1
        return value

    def evaluated_again(self) -> sympy.Expr:
        """Read an operand, and each ``(u=a)`` that follows it."""
        first, depth = len(self.operations), self.depth
        value = self.operand()
        while starts_replacement(self.tokens[:-4:-1]):
            self.descend()
            own = slice(first, len(self.operations))
            values = self.replacements()
            self.operations[own] = [replaced(each, values) for each in self.operations[own]]
            value = self.noted(replaced(value, values))
        self.depth = depth
        return value

    def replacements(self) -> dict[str, sympy.Expr]:
        values: dict[str, sympy.Expr] = {}
        while self.take("," if values else "("):
            kind, name, *_ = self.tokens[-1]
            if kind not in ("name", "quoted") or (kind, name) == ("name", "pi"):
                self.unexpected("a name to replace")
            if name in values:
                self.fail(f"{name!r} is replaced twice.")
            self.tokens.pop()
            if not self.take("="):
                self.unexpected("= and a value")
            self.names[name] = None
            values[name] = self.sum()
        self.close()
        return values

    def operand(self) -> sympy.Expr:
        if self.take("("):
            return self.closed(self.sum())
        if self.tokens[-1].kind in ("mark", "end"):
            self.unexpected("a number or a name")
        kind, text, *_ = self.tokens.pop()
        if kind == "number":
            return number(float(text))
        if kind != "quoted" and not text.isidentifier():
            self.fail(f"{text!r} is not a name. Write a power with ** or ^.")
        if kind == "function":
            self.take("(")
            return self.closed(sympy.pi if text == "pi" else self.noted(self.call(text)))
        if (kind, text) == ("name", "pi"):
            return sympy.pi
        self.names[text] = None
        return symbol(text)

    def close(self) -> None:
        if not self.take(")"):
            self.unexpected("a closing bracket")

    def closed(self, value: sympy.Expr) -> sympy.Expr:
        self.close()
        return value

    def call(self, name: str) -> sympy.Expr:
        name = _OTHER_SPELLINGS.get(name, name)
        if name in CURVATURES:
            self.fail(f"{name}(...) is a rule by itself, and has no value.")
        if name != "d" and name not in function_names():
            # A near name is no hint: erfi is not erf, nor log2 log.
            same = _OTHER_SPELLINGS.get(name.lower(), name.lower())
            hint = f" Did you mean {same!r}?" if same in function_names() else ""
            self.fail(f"{name!r} is an unknown function.{hint} {function_list()}")
        arguments = [self.sum()]
        while self.take(","):
            arguments.append(self.sum())
        if name == "d":
            if len(arguments) < 2 or not all(variable.is_Symbol for variable in arguments[1:]):
                self.fail("d takes an expression and then names, as in d(y, x) or d(y, x, x).")
            slope = Slope(*arguments)
            if derivative_order(slope) > MAX_ORDER:
                raise LimitError(f"A derivative is past the limit of order {MAX_ORDER}.")
            return slope
        if name == "sqrt":
            if len(arguments) != 1:
                self.fail(f"sqrt takes one argument, not {len(arguments)}.")
            return power(arguments[0], sympy.S.Half)
        if name == "log" and len(arguments) == 2:
            above, below = (self.noted(apply("log", argument)) for argument in arguments)
            return above * self.noted(1 / below)
        return call(name, arguments)


def _is_logical(token: Token) -> bool:
    curved = token.kind == "function" and token.text in CURVATURES
    return curved or token.is_mark(*COMPARISONS, "and", "or")
