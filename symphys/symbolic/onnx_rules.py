"""Functions as ONNX nodes, to double precision.

A rule takes ``op``, whose attributes add the nodes of those names, and tensors that have Python's
arithmetic. ONNX Runtime has only single-precision kernels for the functions spelled out here.
"""

import math
from collections.abc import Callable
from typing import Any

from symphys.symbolic.recipes import BERNOULLI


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


def erfc(op: Any, a: Any) -> Any:
    """In the tail, Chiarella and Reichel's trapezoid rule keeps the digits that 1 - erf loses."""
    x = op.Clip(a, 1.0, 30.0)
    terms = sum(2 * math.exp(-n * n / 4) / (n * n / 4 + x * x) for n in range(13, 0, -1))
    pole = op.Where(op.Greater(x, math.tau), 0.0, 2 / (op.Exp(4 * math.pi * x) - 1))
    tail = x * op.Exp(-x * x) / math.tau * (1 / (x * x) + terms) - pole
    return op.Where(op.Greater(a, 1.0), tail, 1 - erf(op, a))


def expm1(op: Any, a: Any) -> Any:
    return op.Tanh(a / 2) * (op.Exp(a) + 1)


def asin(op: Any, a: Any) -> Any:
    return atan(op, a / op.Sqrt((1 - a) * (1 + a)))


def acos(op: Any, a: Any) -> Any:
    return 2 * atan(op, op.Sqrt((1 - a) / (1 + a)))


def atan2(op: Any, y: Any, x: Any) -> Any:
    x = x + (1 - op.Sign(op.Abs(x) + op.Abs(y)))
    behind = math.pi / 2 + atan(op, op.Abs(x / y))
    behind = op.Where(op.Greater(0.0, y), -behind, behind)
    return op.Where(op.Greater(x, 0.0), atan(op, y / x), behind)


def acosh(op: Any, a: Any) -> Any:
    return log1p(op, a - 1 + op.Sqrt(a - 1) * op.Sqrt(a + 1))


def atanh(op: Any, a: Any) -> Any:
    return op.Sign(a) * log1p(op, 2 * op.Abs(a) / (1 - op.Abs(a))) / 2


def _stirling_tail(far: Any) -> Any:
    series = 0.0
    for j in range(len(BERNOULLI), 0, -1):
        series = BERNOULLI[j - 1] / (2 * j * (2 * j - 1)) + series / (far * far)
    return series / far


def lgamma(op: Any, a: Any) -> Any:
    """Stirling's series ten further on, less its value at the nearer zero, to keep digits there."""
    zero = op.Where(op.Greater(a, 1.5), 2.0, 1.0)
    gap, far = a - zero, zero + 10
    rise = (far - 0.5) * log1p(op, gap / far) + gap * (op.Log(far + gap) - 1)
    rise = rise + (_stirling_tail(far + gap) - _stirling_tail(far))
    return rise - op.Log(a / zero) - sum(log1p(op, gap / (zero + k)) for k in range(1, 10))


def gamma(op: Any, a: Any) -> Any:
    """Below zero, the reflection formula, with a sine that is exactly zero at each pole."""
    whole = op.Round(a)
    sine = op.Sin(math.pi * (a - whole)) * op.Sign(op.Cos(math.pi * whole))
    reflected = math.pi / sine * op.Exp(-lgamma(op, 1 - a))
    return op.Where(op.Greater(a, 0.0), op.Exp(lgamma(op, a)), reflected)
