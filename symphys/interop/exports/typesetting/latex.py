"""Expressions and users' names as LaTeX mathematics, which MathJax also reads."""

import re
import unicodedata

import sympy

from symphys.interop.exports.names import greek, name_parts
from symphys.symbolic.atoms import At, Slope
from symphys.symbolic.operators import Operator
from symphys.symbolic.printing import Printer, is_negated

_GREEK_COMMANDS = """
    alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi rho sigma tau upsilon
    phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega
"""
_GREEK = set(_GREEK_COMMANDS.split())
_ACCENTS = {
    "\u0300": "grave", "\u0301": "acute", "\u0302": "hat", "\u0303": "tilde", "\u0304": "bar",
    "\u0306": "breve", "\u0307": "dot", "\u0308": "ddot", "\u030a": "mathring", "\u030c": "check",
}  # fmt: skip
# Braces keep Markdown from seeing a tag or a link, and keep operators from adding space.
_MARKS = (
    {mark: f"\\{mark}" for mark in "#$%&_{} "}
    | {mark: f"{{{mark}}}" for mark in "<>[]()+=,:;"}
    | {mark: mark for mark in "./!?@"}
    | {mark: f"\\text{{{mark}}}" for mark in "-'"}
    | {"\\": r"{\backslash}", "|": r"{\vert}", "*": r"{\ast}", "~": r"{\sim}", "^": r"{\wedge}"}
    | {'"': r"\text{''}", "°": r"{}^{\circ}", "²": "{}^{2}", "³": "{}^{3}", "·": r"{\cdot}"}
    | {"×": r"{\times}", "±": r"{\pm}", "∞": r"{\infty}", "π": r"{\pi}", "µ": r"{\mu}", "ß": "ss"}
)
_RELATIONS = {"<=": r"\le", ">=": r"\ge", "==": "="}
_LINE = 62
"""About how many characters of mathematics fit on a line."""


def letters(text: str) -> str:
    """Write any text in mathematics mode. A character that LaTeX lacks shows its code point."""
    written: list[str] = []
    for character in unicodedata.normalize("NFD", text):
        if character in _ACCENTS and written:
            written[-1] = f"\\{_ACCENTS[character]}{{{written[-1]}}}"
        elif character.isascii() and character.isalnum():
            written.append(character)
        elif greek(character) in _GREEK:
            written.append(f"{{\\{greek(character)}}}")
        else:
            written.append(
                _MARKS.get(character, f"{{\\langle}}U{{+}}{ord(character):04X}{{\\rangle}}")
            )
    return "".join(written)


def upright(text: str) -> str:
    return f"\\mathrm{{{letters(text)}}}"


def _word(word: str) -> str:
    if word in _GREEK:
        return f"\\{word}"
    one_letter = len([c for c in word if not unicodedata.combining(c)]) == 1
    return letters(word) if one_letter or word.isdigit() else upright(word)


def _symbol(name: str) -> str:
    if not (parts := name_parts(name)):
        return upright(name)
    head, *tail = parts
    if len(head) > 2 and head not in _GREEK and not "".join(tail).isdigit():
        return upright(name)
    below = ",".join(r"\infty" if word == "inf" else _word(word) for word in tail)
    return _word(head) + f"_{{{below}}}" * bool(tail)


def length(formula: str) -> int:
    """Roughly how many characters wide a formula is set."""
    silent = r"\\(left|right|mathrm|mathsf|operatorname|text|,)"
    formula = re.sub(r"\\(?!frac)([A-Za-z]+|.)", "x", re.sub(silent, "", formula))
    changes = 1
    while changes:
        formula, changes = re.subn(r"\\frac\{([^{}]*)\}\{([^{}]*)\}", _wider, formula)
        formula, groups = re.subn(r"(?<!\\frac)(?<!\})\{([^{}]*)\}", r" \1", formula)
        changes += groups
    return len(re.sub("[ {}^_]", "", formula)) + 2 * len(re.findall("[-+]", formula))


def _wider(fraction: re.Match[str]) -> str:
    return " " + max(fraction.groups(), key=length)


class LatexPrinter(Printer):
    """Gives every name a look of its own, and shows numbers to ``digits``, or in full."""

    def __init__(self, digits: int | None) -> None:
        self._digits = digits
        self._looks: dict[str, str] = {}
        self._taken: set[str] = set()

    def name(self, name: str) -> str:
        if name not in self._looks:
            look = _symbol(name)
            if re.sub("[{}]", "", look) in self._taken:
                look = f"\\mathsf{{{letters(name)}}}"
            while re.sub("[{}]", "", look) in self._taken:
                look = f"{{{look}}}'"
            self._taken.add(re.sub("[{}]", "", look))
            self._looks[name] = look
        return self._looks[name]

    def number(self, value: float) -> str:
        text = f"{value:.{self._digits}g}" if self._digits else repr(value).removesuffix(".0")
        mantissa, _, exponent = text.partition("e")
        return f"{mantissa} \\times 10^{{{int(exponent)}}}" if exponent else mantissa

    def pi(self) -> str:
        return r"\pi"

    def brackets(self, text: str) -> str:
        return f"\\left({text}\\right)"

    def relation(self, mark: str) -> str:
        if mark.isalpha():
            return f" \\text{{ {mark} }} "
        return f" {_RELATIONS.get(mark, mark)} "

    def curved(self, word: str, arguments: list[str]) -> str:
        return super().curved(f"\\operatorname{{{word}}}", arguments)

    def evaluated_again(self, subject: str, values: list[tuple[str, str]]) -> str:
        where = ",\\ ".join(f"{name} = {value}" for name, value in values)
        return f"{{\\left. {subject} \\right\\vert_{{{where}}}}}"

    def call(self, operator: Operator, arguments: list[str]) -> str:
        return str(operator.spelling["latex"].format(", ".join(arguments)))

    def power(self, base: sympy.Expr, exponent: sympy.Expr) -> str:
        if exponent is sympy.S.Half:
            return f"\\sqrt{{{self(base)}}}"
        below = self.operand(base)
        if below.endswith(r"\right)") if base.is_Function else base.is_Atom and "10^" in below:
            below = self.brackets(below)
        above = str(exponent) if exponent.is_Rational else self(exponent)
        return f"{{{below}}}^{{{above}}}" if base.is_Symbol else f"{below}^{{{above}}}"

    def fraction(self, above: list[str], below: list[str]) -> str:
        if not below:
            return _side_by_side(above)
        top, bottom = (_bare(s[0]) if len(s) == 1 else _side_by_side(s) for s in (above, below))
        return f"\\frac{{{top}}}{{{bottom}}}"

    def __call__(self, expression: sympy.Expr) -> str:
        if not isinstance(expression, Slope):
            return super().__call__(expression)
        inner, *variables = expression.args
        order = f"^{{{len(variables)}}}" * (len(variables) > 1)
        below = " \\, ".join(f"\\partial {self(variable)}" for variable in variables)
        return f"\\frac{{\\partial{order} {self.operand(inner)}}}{{{below}}}"

    def lines(self, expression: sympy.Expr) -> list[str]:
        """Write an expression, breaking a long sum or product into lines."""
        whole = self(expression)
        if length(whole) <= _LINE:
            return [whole]
        return wrapped(self._pieces(expression))

    def _pieces(self, expression: sympy.Expr) -> list[str]:
        """Return parts that make up an expression, between which a line may end."""
        if length(whole := self(expression)) <= _LINE or expression.is_Atom:
            return [whole]
        if expression.is_Add:
            pieces = []
            for k, term in enumerate(sorted(expression.args, key=is_negated)):
                first, *rest = self._pieces(-term if is_negated(term) else term)
                pieces += [("- " if is_negated(term) else "+ " * bool(k)) + first, *rest]
            return pieces
        if expression.is_Mul:
            coefficient, factors = expression.as_coeff_mul()
            pieces = [] if coefficient == 1 else [self.operand(coefficient)]
            for factor in factors:
                first, *rest = self._enclosed(factor) if factor.is_Add else self._pieces(factor)
                pieces += [r"\times " * bool(pieces) + first, *rest]
            return pieces
        if expression.is_Pow:
            *start, last = self._enclosed(expression.base)
            return [*start, f"{last}^{{{self(expression.exp)}}}"]
        if isinstance(expression, Slope | At):
            return [whole]
        first, *rest = self._enclosed(*expression.args)
        return [f"\\operatorname{{{expression.operator.name}}}{first}", *rest]

    def _enclosed(self, *expressions: sympy.Expr) -> list[str]:
        """Only brackets of a fixed size may open and close on different lines."""
        pieces = [r"\Bigl("]
        for k, expression in enumerate(expressions):
            first, *rest = self._pieces(expression)
            pieces[-1] += "," * bool(k)
            pieces[-1:] = [pieces[-1], first, *rest] if k else [f"{pieces[-1]} {first}", *rest]
        return [*pieces[:-1], pieces[-1] + r" \Bigr)"]


def wrapped(pieces: list[str]) -> list[str]:
    """Fill lines with parts of a formula."""
    lines, used = [pieces[0]], length(pieces[0])
    for piece in pieces[1:]:
        if (used := used + length(piece)) > _LINE:
            lines.append(piece)
            used = length(piece)
        else:
            lines[-1] += f" {piece}"
    return lines


def _side_by_side(factors: list[str]) -> str:
    dotted = (r" \cdot " if factor[0].isdigit() else r" \, " for factor in factors[1:])
    return factors[0] + "".join(map(str.__add__, dotted, factors[1:]))


def _bare(operand: str) -> str:
    """Drop the brackets round a whole numerator or denominator."""
    whole = operand.startswith(r"\left(") and operand.endswith(r"\right)")
    return operand[len(r"\left(") : -len(r"\right)")] if whole else operand
