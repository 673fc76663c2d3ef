"""The root of one equation in a bracket, as a loop of a graph. It takes the steps of the float
solver in `symphys.model.program.brackets`, so that both find the same root."""

import math
import sys
from collections.abc import Callable, Sequence

from symphys.kernels.evaluator.derivatives import jacobian
from symphys.kernels.evaluator.graph import Node

MAX_ITERATIONS = 600
TOLERANCE = 4 * sys.float_info.epsilon
LAST_NEWTON_STEP = 1e-13
"""Newton's error squares at each step, so a step this small lands within rounding of the root."""
LEAST_SLOPE, NEIGHBOUR, HALVINGS = 1e-200, 1e-6, 64


def bracketed_root(residual: Callable[[Node], Node], low: Node, high: Node) -> Node:
    """Return the root, or NaN where there is none. It has first derivatives only."""
    graph = low.graph

    def with_slope(x: Node) -> tuple[Node, Node]:
        value = residual(unknown := graph.apply("alias", x, detail="root"))
        return value, jacobian([value], [unknown])[0][0]

    def is_flat(x: Node) -> Node:
        value, slope = with_slope(x)
        return value.equals(0) & ~(abs(slope) > LEAST_SLOPE)

    def move_ends(low: Node, high: Node, *_: Node) -> tuple[Sequence[Node], Node]:
        ends = [_past_underflow(residual, is_flat, *pair) for pair in ((low, high), (high, low))]
        return (*ends, *map(residual, ends)), graph.zero

    at_low, at_high = residual(low), residual(high)
    touching = at_low.equals(0) | at_high.equals(0)
    low, high, at_low, at_high = graph.loop((low, high, at_low, at_high), move_ends, touching)
    rising = (at_low < at_high).choose(1, -1)
    bracketed = (at_low * rising <= 0) & (at_high * rising >= 0) & (low <= high)
    bracketed &= is_finite(high - low)
    least = graph.apply("min", abs(at_low), abs(at_high))
    start = at_low.equals(0).choose(low, at_high.equals(0).choose(high, halved(low, high)))

    def iterate(*variables: Node) -> tuple[Sequence[Node], Node]:
        x, low, high, last, before_last, done, count = variables
        value, slope = with_slope(x)
        below = value * rising < 0
        low, high = below.choose(x, low), below.choose(high, x)
        correction = value.equals(0).choose(0, value / slope)
        moved = x - correction
        newton = (moved >= low) & (moved <= high) & (abs(correction) <= before_last * 0.5)
        newton &= is_finite(slope) | value.equals(0)
        moved = value.equals(value).choose(newton.choose(moved, halved(low, high)), math.nan)
        step = abs(moved - x)
        arrived = ~(step > newton.choose(LAST_NEWTON_STEP, TOLERANCE) * abs(moved))
        # The residual also changes sign across a pole, where it grows and slopes the wrong way.
        pole = (slope * rising < 0) & (abs(value) > least)
        spent = count >= MAX_ITERATIONS
        failed = arrived.choose(pole | ~is_finite(value), spent)
        x = done.choose(x, failed.choose(math.nan, moved))
        done |= arrived | spent
        return (x, low, high, step, last, done, count + 1), ~done

    settled, width = ~bracketed | least.equals(0), high - low
    starts = (bracketed.choose(start, math.nan), low, high, width, width, settled, 1)
    root = graph.loop(starts, iterate)[0]

    def refuse_underflow(x: Node) -> tuple[Sequence[Node], Node]:
        reach = graph.apply("min", width, graph.apply("max", abs(x), 1))
        flat = suspect & residual(x + reach * NEIGHBOUR).equals(0)
        return [flat.choose(math.nan, x)], graph.zero

    value, slope = with_slope(root)
    suspect = is_flat(root) & ~settled
    (root,) = graph.loop([root], refuse_underflow, suspect)
    return graph.apply("implicit", root, value * graph.apply("held", graph.constant(-1) / slope))


def _past_underflow(
    residual: Callable[[Node], Node], is_flat: Callable[[Node], Node], end: Node, other: Node
) -> Node:
    """Move an end out of a stretch of zeros, which tell no sign. NaN if they fill the bracket."""
    graph = end.graph
    reach = graph.apply("min", abs(other - end), end.equals(0).choose(1, abs(end)))
    neighbour = end + reach * (other < end).choose(-NEIGHBOUR, NEIGHBOUR)
    flat = is_flat(end) & residual(neighbour).equals(0) & (reach > 0)

    def halve(outer: Node, inner: Node, count: Node) -> tuple[Sequence[Node], Node]:
        middle = halved(graph.apply("min", outer, inner), graph.apply("max", outer, inner))
        zero = is_flat(middle)
        return (zero.choose(middle, outer), zero.choose(inner, middle), count + 1), count < HALVINGS

    inner = graph.loop((end, other, 1), halve, flat)[1]
    return flat.choose(is_flat(inner).choose(math.nan, inner), end)


def is_finite(value: Node) -> Node:
    return abs(value) < math.inf


def halved(low: Node, high: Node) -> Node:
    """Halve a bracket, by decades while it spans several."""
    apply = low.graph.apply
    near, far = apply("min", abs(low), abs(high)), apply("max", abs(low), abs(high))
    by_decades = (near > 0).choose(apply("sqrt", near) * apply("sqrt", far), far * (1 / 16))
    spanning = ((low >= 0) | (high <= 0)) & (far > near * 4)
    return spanning.choose((low >= 0).choose(by_decades, -by_decades), low * 0.5 + high * 0.5)
