"""Functions as ONNX nodes, to double precision.

A rule takes ``op``, whose attributes add the nodes of those names, and tensors that have Python's
arithmetic. ONNX Runtime has only single-precision kernels for the functions spelled out here.
"""

import math
from collections.abc import Callable
from typing import Any


def node(name: str) -> Callable[..., Any]:
    """Return the rule of a function that ONNX has under the same name."""
    return lambda op, *arguments: getattr(op, name.capitalize())(*arguments)


def log1p(op: Any, a: Any) -> Any:
    """The logarithm of the rounded sum, corrected for what the rounding lost."""
    rounded = 1 + a
    return op.Log(rounded) + (a - (rounded - 1)) / rounded


def cosh(op: Any, a: Any) -> Any:
    return (op.Exp(a) + op.Exp(-a)) / 2


def asinh(op: Any, a: Any) -> Any:
    size = op.Abs(a)
    return op.Sign(a) * log1p(op, size + size / (1 / size + op.Sqrt(1 + 1 / (a * a))))


def atan(op: Any, a: Any) -> Any:
    """Each turn adds the tangent of the error, which cubes it."""
    a = op.Clip(a, -1e300, 1e300)
    angle = math.pi / 2 * a / (1 + op.Abs(a))
    for _ in range(3):
        sine, cosine = op.Sin(angle), op.Cos(angle)
        angle = angle + (a * cosine - sine) / (cosine + a * sine)
    return angle


def erf(op: Any, a: Any) -> Any:
    """The trapezoid rule on its Fourier integral is exact to rounding up to 6, where erf is 1."""
    half = op.Clip(a, -6.0, 6.0) / 2
    waves = sum(math.exp(-n * n / 16) / n * op.Sin(n * half) for n in range(24, 0, -1))
    return op.Clip((half + 2 * waves) / math.pi, -1.0, 1.0)
