"""The root of one equation in a bracket, as a loop of a graph. It takes the steps of the float
solver in `symphys.model.program.roots`, so that both find the same root."""

import math
import sys
from collections.abc import Callable, Sequence

from symphys.kernels.evaluator.derivatives import jacobian
from symphys.kernels.evaluator.graph import Node

MAX_ITERATIONS = 600
TOLERANCE = 4 * sys.float_info.epsilon
LAST_NEWTON_STEP = 1e-13
"""Newton's error squares at each step, so a step this small lands within rounding of the root."""


def bracketed_root(residual: Callable[[Node], Node], low: Node, high: Node) -> Node:
    """Return the root, or NaN where there is none. It has first derivatives only."""
    graph = low.graph

    def with_slope(x: Node) -> tuple[Node, Node]:
        value = residual(unknown := graph.apply("alias", x, detail="root"))
        return value, jacobian([value], [unknown])[0][0]

    at_low, at_high = residual(low), residual(high)
    rising = (at_low < at_high).choose(1, -1)
    bracketed = (at_low * rising <= 0) & (at_high * rising >= 0) & (low <= high)
    bracketed &= _finite(high - low)
    least = graph.apply("min", abs(at_low), abs(at_high))
    start = at_low.equals(0).choose(low, at_high.equals(0).choose(high, _middle(low, high)))

    def iterate(*variables: Node) -> tuple[Sequence[Node], Node]:
        x, low, high, last, before_last, done, count = variables
        value, slope = with_slope(x)
        below = value * rising < 0
        low, high = below.choose(x, low), below.choose(high, x)
        correction = value.equals(0).choose(0, value / slope)
        moved = x - correction
        newton = (moved >= low) & (moved <= high) & (abs(correction) <= before_last * 0.5)
        newton &= _finite(slope) | value.equals(0)
        moved = value.equals(value).choose(newton.choose(moved, _middle(low, high)), math.nan)
        step = abs(moved - x)
        arrived = ~(step > newton.choose(LAST_NEWTON_STEP, TOLERANCE) * abs(moved))
        # The residual also changes sign across a pole, where it grows and slopes the wrong way.
        pole = (slope * rising < 0) & (abs(value) > least)
        spent = count >= MAX_ITERATIONS
        failed = arrived.choose(pole | ~_finite(value), spent)
        x = done.choose(x, failed.choose(math.nan, moved))
        done |= arrived | spent
        return (x, low, high, step, last, done, count + 1), ~done

    settled, width = ~bracketed | least.equals(0), high - low
    starts = (bracketed.choose(start, math.nan), low, high, width, width, settled, 1)
    root = graph.loop(starts, iterate)[0]
    value, slope = with_slope(root)
    return graph.apply("implicit", root, value * graph.apply("held", graph.constant(-1) / slope))


def _finite(value: Node) -> Node:
    return abs(value) < math.inf


def _middle(low: Node, high: Node) -> Node:
    """Halve a bracket, by decades while it spans several."""
    apply = low.graph.apply
    near, far = apply("min", abs(low), abs(high)), apply("max", abs(low), abs(high))
    by_decades = (near > 0).choose(apply("sqrt", near) * apply("sqrt", far), far * (1 / 16))
    spanning = ((low >= 0) | (high <= 0)) & (far > near * 4)
    return spanning.choose((low >= 0).choose(by_decades, -by_decades), low * 0.5 + high * 0.5)
