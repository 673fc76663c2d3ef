"""The machine's own arithmetic. An instruction named as a row of the table stands for that row."""

from collections.abc import Callable

from symphys.kernels.evaluator.vectors import Vector


def _chain(a: Vector, b: Vector, c: Vector) -> Vector:
    """``a*b + c`` for the chain rule: what does not move passes on no slope, however steep."""
    return (a.equals(0) | b.equals(0)).choose(c, a.muladd(b, c))


INSTRUCTIONS: dict[str, Callable[..., Vector]] = {
    "copy": lambda a: a,
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "negate": lambda a: -a,
    "muladd": lambda a, b, c: a.muladd(b, c),
    "chain": _chain,
    "sqrt": lambda a: a.intrinsic("sqrt"),
    "floor": lambda a: a.intrinsic("floor"),
    "less": lambda a, b: (a < b).choose(1, 0),
    "at_most": lambda a, b: (a <= b).choose(1, 0),
    "equal": lambda a, b: a.equals(b).choose(1, 0),
    "choose": lambda a, b, c: a.equals(0).choose(c, b),
    "abs": lambda a: abs(a),
    "relu": lambda a: (a < 0).choose(0, a),
    "max": lambda a, b: ((a > b) | a.is_nan()).choose(a, b),
    "min": lambda a, b: ((a < b) | a.is_nan()).choose(a, b),
    "step": lambda a: (a > 0).choose(1, (a < 0).choose(0, a + 0.5)),
    "spike": lambda a: a.is_nan().choose(a, 0),
}
