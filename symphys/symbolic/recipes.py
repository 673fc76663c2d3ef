"""Functions that some languages lack, built from arithmetic, to double precision.

A recipe is written once, in the manner of `onnx_rules`, and runs on ONNX tensors, on arrays, or on
the text of a formula.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

Recipe = Callable[..., Any]

ARRAYS = SimpleNamespace(Exp=np.exp, Log=np.log, Sqrt=np.sqrt, Pow=np.power)
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
"""The Bernoulli numbers of even index from two."""

_SHIFT, _LEAST_SHIFTED = 24, 14
_SPELLINGS = {
    "c": ("exp({})", "log({})", "sqrt({})", "pow({}, {})"),
    "fortran": ("exp({})", "log({})", "sqrt({})", "({}**{})"),
    "matlab": ("exp({})", "log({})", "sqrt({0} + 0 ./ ({0} >= 0))", "power({}, {})"),
    "python": ("np.exp({})", "np.log({})", "np.sqrt({})", "np.power({}, {})"),
}


def _lambert_start(op: Any, a: Any) -> Any:
    """Iacono and Boyd's approximation (2017), which holds from the branch point on."""
    height = 2.036
    grown = math.exp(1 / height)
    below = (grown - 1 - math.sqrt(2) / height) / (1 - grown * math.log(2))
    root = math.sqrt(math.e) * op.Sqrt(a + math.exp(-1))
    above = 1 + (math.sqrt(2) / height + below) * root
    return height * op.Log(above / (1 + below * op.Log(1 + root))) - 1


def _lambert_far(op: Any, a: Any, w: Any) -> Any:
    """Halley's method needs a small absolute error, which this gives where w is large."""
    weight = op.Pow(1 + w, 4.0)
    return w + weight / (weight + 1e4) * (op.Log(1 + a) - op.Log(2 + w) - w)


def _lambert_halley(op: Any, a: Any, w: Any) -> Any:
    miss, rate = w - a * op.Exp(0 - w), 1 + w
    return w - 2 * miss * rate / (2 * rate * rate - miss * (2 + w) + 1e-300)


def _lambert_near_zero(op: Any, a: Any, w: Any) -> Any:
    """A step with no subtraction in it, which keeps the digits of a tiny result."""
    return (w * w * w + a * op.Exp(0 - w)) / (1 + w * w)


LAMBERT: list[Recipe] = [_lambert_start, _lambert_far]
LAMBERT += [_lambert_halley] * 3 + [_lambert_near_zero] * 2


def hurwitz(op: Any, s: Any, x: Any) -> Any:
    """The Euler-Maclaurin sum. It is NaN below x = -10, where it would lose digits."""
    far, is_first = x + _SHIFT, op.Pow(0.0, s - 1)
    tail = 0.0
    for j in range(len(BERNOULLI), 0, -1):
        growth = (s + (2 * j - 1)) * (s + 2 * j) / far / far
        tail = BERNOULLI[j - 1] / math.factorial(2 * j) + growth * tail
    total = op.Pow(far, 0 - s) * (far * (1 - is_first) / (s - 1 + is_first) + 0.5 + s / far * tail)
    total = total - is_first * op.Log(far) + 0 * op.Sqrt(far - _LEAST_SHIFTED)
    for k in reversed(range(_SHIFT)):
        total = total + op.Pow(x + k, 0 - s)
    return total


def chained(stages: Sequence[Recipe]) -> Recipe:
    """Return the recipe in which each stage after the first also takes the result so far."""

    def recipe(op: Any, *arguments: Any) -> Any:
        result = stages[0](op, *arguments)
        for stage in stages[1:]:
            result = stage(op, *arguments, result)
        return result

    return recipe


def spellings(stages: Sequence[Recipe], arity: int = 1) -> dict[str, Any]:
    """Return a recipe in every language, as the operator table spells a function."""

    def written(language: str) -> tuple[str, ...]:
        a, b = _Text(language, "a"), _Text(language, "b")
        first = stages[0](a, *(a, b)[:arity])
        return first.text, *(stage(a, a, b).text for stage in stages[1:])

    return {language: written(language) for language in _SPELLINGS} | {"onnx": chained(stages)}


def _infix(mark: str) -> tuple[Recipe, Recipe]:
    def join(self: _Text, left: Any, right: Any) -> _Text:
        sign = f".{mark}" if self.language == "matlab" and mark in "*/" else mark
        return self.filled(f"({{}} {sign} {{}})", left, right)

    return (lambda a, b: join(a, a, b)), (lambda a, b: join(a, b, a))


def _called(place: int) -> Recipe:
    return lambda self, *arguments: self.filled(_SPELLINGS[self.language][place], *arguments)


class _Text:
    """A formula in some language. It also serves as ``op``."""

    def __init__(self, language: str, text: str) -> None:
        self.language, self.text = language, text

    def filled(self, pattern: str, *operands: Any) -> _Text:
        texts = (each.text if isinstance(each, _Text) else self._number(each) for each in operands)
        return _Text(self.language, pattern.format(*texts))

    def _number(self, value: float) -> str:
        text = repr(float(value))
        if self.language == "fortran":
            text = text.replace("e", "d") if "e" in text else f"{text}d0"
        return f"({text})" if value < 0 else text

    __add__, __radd__ = _infix("+")
    __sub__, __rsub__ = _infix("-")
    __mul__, __rmul__ = _infix("*")
    __truediv__, __rtruediv__ = _infix("/")
    Exp, Log, Sqrt, Pow = map(_called, range(4))
