"""Typesets a model's definitions as MathML, which browsers draw with no script or font."""

from html import escape

import sympy
from sympy.printing.pretty.pretty_symbology import greek_unicode

from symphys.interop.exports.names import name_parts
from symphys.model.graph import Node, Root
from symphys.model.net import Net
from symphys.model.state import State
from symphys.symbolic.operators import Operator
from symphys.symbolic.parser import parse
from symphys.symbolic.printing import Printer, is_negated

_OPEN, _CLOSE = "<mrow><mo>(</mo>", "<mo>)</mo></mrow>"
_MINUS, _COMMA, _EQUALS = "<mo>−</mo>", "<mo>,</mo>", "<mo>=</mo>"
_MOST_PIECES = 12
_D = '<mi mathvariant="normal">d</mi><mspace width="0.1em"></mspace>'


class _MathML(Printer):
    def name(self, name: str) -> str:
        if not (parts := name_parts(name)):
            return f"<mtext>“{escape(name)}”</mtext>"
        base, *below = parts
        if not below or (len(base) > 2 and base not in greek_unicode):
            return f"<mi>{greek_unicode.get(name, name)}</mi>"
        return f"<msub>{self.name(base)}<mtext>{','.join(below)}</mtext></msub>"

    def number(self, value: float) -> str:
        return f"<mn>{value!r}</mn>"

    def pi(self) -> str:
        return '<mi mathvariant="normal">π</mi>'

    def brackets(self, text: str) -> str:
        return f"{_OPEN}{text}{_CLOSE}"

    def call(self, operator: Operator, arguments: list[str]) -> str:
        return f"<mrow><mi>{operator.name}</mi>{self.brackets(_COMMA.join(arguments))}</mrow>"

    def evaluated_again(self, subject: str, values: list[tuple[str, str]]) -> str:
        return subject + self.brackets(_COMMA.join(map(_EQUALS.join, values)))

    def slope(self, arguments: list[str]) -> str:
        return f"<mrow><mi>d</mi>{self.brackets(_COMMA.join(arguments))}</mrow>"

    def power(self, base: sympy.Expr, exponent: sympy.Expr) -> str:
        if exponent is sympy.S.Half:
            return f"<msqrt>{self(base)}</msqrt>"
        return f"<msup>{self.operand(base)}<mrow>{self(exponent)}</mrow></msup>"

    def fraction(self, above: list[str], below: list[str]) -> str:
        if not below:
            return "<mo>·</mo>".join(above)
        return f"<mfrac>{self._side(above)}{self._side(below)}</mfrac>"

    def _side(self, factors: list[str]) -> str:
        """The bar of a fraction does the work of brackets."""
        if len(factors) == 1 and factors[0].startswith(_OPEN):
            factors = [factors[0].removeprefix(_OPEN).removesuffix(_CLOSE)]
        return f"<mrow>{self.fraction(factors, [])}</mrow>"

    def sum(self, expression: sympy.Expr) -> str:
        return "".join(self.terms(expression))

    def terms(self, expression: sympy.Expr) -> list[str]:
        """Return the terms of a sum, each after the first with its sign."""
        terms = expression.args if expression.is_Add else (expression,)
        first, *others = sorted(terms, key=is_negated)
        return [self(first), *("<mo>+</mo>" * (not is_negated(own)) + self(own) for own in others)]

    def product(self, expression: sympy.Expr, signed: bool = True) -> str:
        return _MINUS * is_negated(expression) + super().product(expression, signed=False)


def definition(names: tuple[str, ...], node: Node, time: str = "") -> str:
    """Return one node of a model as an equation. A state's rate is a derivative in ``time``."""
    write = _MathML()
    left = _COMMA.join(map(write.name, names))
    if isinstance(node, Net):
        listed = [f"<math>{write.name(name)}{_COMMA}</math>" for name in names[:-1]]
        last = f"<math>{write.name(names[-1])}{_EQUALS}</math> {escape(repr(node))}"
        return _flowing([*listed, last])
    if isinstance(node, State):
        rate = f"<mfrac><mrow>{_D}{left}</mrow><mrow>{_D}{write.name(time)}</mrow></mfrac>"
        return (
            f"<math>{rate}{_EQUALS}{write(parse(node.rate))}</math>, starting from "
            f"<math>{left}{_EQUALS}{write(parse(node.initial))}</math>"
        )
    if isinstance(node, Root):
        return f"<math>{left}</math> {_solution(names, node)}"
    first, *others = write.terms(parse(node))
    # An empty row before a sign keeps it from being set as a prefix.
    rest = (f"<math><mrow></mrow>{term}</math>" for term in others)
    return _flowing([f"<math>{left}{_EQUALS}{first}</math>", *rest])


def _flowing(pieces: list[str]) -> str:
    """A browser breaks a line only between elements. Very many fold away behind the two ends."""
    if len(pieces) <= _MOST_PIECES:
        return "<wbr>".join(pieces)
    short = _flowing([*pieces[:3], "<math><mo>⋯</mo></math>", pieces[-1]])
    return f"<details><summary>{short}</summary>{'<wbr>'.join(pieces)}</details>"


def _solution(names: tuple[str, ...], root: Root) -> str:
    write = _MathML()
    zeros = [f"<math>{write(parse(text))}{_EQUALS}<mn>0</mn></math>" for text in root.residuals]
    ranges = [
        "between {} and {}".format(*(f"<math>{write(parse(end))}</math>" for end in ends))
        for ends in root.brackets
    ]
    if len(names) == 1:
        return f"solves {zeros[0]}, {ranges[0]}"
    each = (f"<math>{write.name(k)}</math> {ends}" for k, ends in zip(names, ranges, strict=True))
    return f'solve <span class="system">{"".join(zeros)}</span> with {", ".join(each)}'
