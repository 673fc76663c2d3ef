"""The root of a system in a box, as loops of a graph.

It takes the starts and the steps of the float solver in `symphys.model.program.systems`, so that
both find the same root.
"""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from operator import add, and_, or_

from symphys.kernels.evaluator.derivatives import jacobian
from symphys.kernels.evaluator.graph import Node
from symphys.kernels.evaluator.roots import LAST_NEWTON_STEP, bracketed_root, halved, is_finite

Nodes = Sequence[Node]
Matrix = Sequence[Nodes]

_MAX_ITERATIONS = 200
_SCATTERED_STARTS = 24
_SWEEPS = 3
_LEAST_DAMPING = 1e-6
_TO_THE_WALL = 0.99
_STALLED_STEP, _STALLED_AT_ZERO = 1e-8, 1e-13
_OVERSHOOT = 64
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19)


class System:
    """Some residuals of as many unknowns, each between its own low and high."""

    def __init__(self, residuals: Callable[[Nodes], Nodes], low: Nodes, high: Nodes) -> None:
        self.residuals, self.graph = residuals, low[0].graph
        self.ends = list(zip(low, high, strict=True))
        self.middle = [halved(*ends) for ends in self.ends]
        self.floors = [
            self.graph.apply("min", b - a, 1) * _STALLED_AT_ZERO + sys.float_info.min
            for a, b in self.ends
        ]

    def roots(self) -> list[Node]:
        """Return the root, or NaN where none is confirmed. It has first derivatives only."""
        apply = self.graph.apply

        def attempt(number: Node, wanted: Node, *roots: Node) -> tuple[Nodes, Node]:
            start = _choose(number.equals(0), self.middle, self._swept(number.equals(1) & wanted))
            start = _choose(number > 1, self._scattered(number - 1), start)
            x = self._descend(start, wanted)
            found = wanted & self._is_root(x)
            wanted &= ~found & (number <= _SCATTERED_STARTS)
            return (number + 1, wanted, *_choose(found, x, roots)), wanted

        usable = reduce(and_, ((low <= high) & is_finite(high - low) for low, high in self.ends))
        roots = self.graph.loop((0, usable, *[math.nan] * len(self.ends)), attempt)[2:]
        values, inverse = self._linearised(roots)
        moves = _times([[apply("held", -entry) for entry in row] for row in inverse], values)
        return [apply("implicit", *pair) for pair in zip(roots, moves, strict=True)]

    def _linearised(self, x: Nodes) -> tuple[Nodes, Matrix]:
        """Return the residuals, and the inverse of their Jacobian."""
        unknowns = [self.graph.apply("alias", own, detail=(k, tuple(x))) for k, own in enumerate(x)]
        values = self.residuals(unknowns)
        return values, _inverse(jacobian(values, unknowns))

    def _swept(self, wanted: Node) -> Nodes:
        """Solve each equation for its own unknown in turn, which no flat stretch can mislead."""

        def residual(x: Nodes, k: int, trial: Node) -> Node:
            return self.residuals([*x[:k], trial, *x[k + 1 :]])[k]

        def sweep(count: Node, *given: Node) -> tuple[Nodes, Node]:
            x = list(given)
            for k, ends in enumerate(self.ends):
                root = bracketed_root(partial(residual, x, k), *ends)
                x[k] = root.equals(root).choose(root, x[k])
            return (count + 1, *x), count < _SWEEPS

        return self.graph.loop((1, *self.middle), sweep, wanted)[1:]

    def _scattered(self, index: Node) -> Nodes:
        """Return a point of an even sequence, which every other time is even in decades."""
        apply, point = self.graph.apply, []
        for prime, (low, high) in zip(_PRIMES, self.ends, strict=False):
            share = _fraction(index * math.sqrt(prime))
            even = low + share * (high - low)
            near, far = apply("min", abs(low), abs(high)), apply("max", abs(low), abs(high))
            near = ((low > 0) | (high < 0)).choose(near, apply("min", far, 1) * 1e-6)
            size = apply("power", near, share) * apply("power", far, -share + 1)
            by_decades = _clip((even < 0).choose(-size, size), low, high)
            point.append(_fraction(index * 0.5).choose(even, by_decades))
        return point

    def _descend(self, start: Nodes, wanted: Node) -> Nodes:
        """A step is kept if the next, by the same Jacobian, is shorter."""
        size = len(start)

        def state_at(x: Nodes) -> tuple[Nodes, list[Node]]:
            values, inverse = self._linearised(x)
            return values, [*x, *_times(inverse, values), *(v for row in inverse for v in row)]

        def iterate(count: Node, damping: Node, *state: Node) -> tuple[Nodes, Node]:
            x, step, *inverse = (state[k : k + size] for k in range(0, len(state), size))
            live = reduce(or_, (abs(step[k]) > abs(x[k]) * LAST_NEWTON_STEP for k in range(size)))
            live &= wanted & (damping > _LEAST_DAMPING) & (count < _MAX_ITERATIONS)
            trial = [
                _clip(here - damping * full, *(here + (end - here) * _TO_THE_WALL for end in ends))
                for here, full, ends in zip(x, step, self.ends, strict=True)
            ]
            values, moved = state_at(trial)
            units = [abs(a) + abs(b) + c for a, b, c in zip(x, trial, self.floors, strict=True)]
            better = _square(_times(inverse, values), units) < _square(step, units)
            better &= reduce(and_, map(is_finite, moved[size : 2 * size]))
            better &= live & ~reduce(and_, map(Node.equals, trial, x))
            damping = better.choose(self.graph.apply("min", damping * 4, 1), damping * 0.25)
            return (count + 1, damping, *_choose(better, moved, state)), live

        state = self.graph.loop((0, 1, *state_at(start)[1]), iterate)[2:]
        x, step = state[:size], state[size : 2 * size]
        settled = reduce(and_, map(Node.__le__, map(abs, step), self._units(x)))
        moved = (_clip(a - b, *ends) for a, b, ends in zip(x, step, self.ends, strict=True))
        return [settled.choose(value, math.nan) for value in moved]

    def _units(self, x: Nodes, share: float = _STALLED_STEP) -> Nodes:
        return [abs(own) * share + floor for own, floor in zip(x, self.floors, strict=True)]

    def _is_root(self, x: Nodes) -> Node:
        """Newton's step is also tiny beside a pole or a cusp, but there no residual crosses."""
        values, inverse = self._linearised(x)
        step, units = _times(inverse, values), self._units(x)
        length = _largest(step, units)
        stretch = self.graph.apply("max", _OVERSHOOT, self.graph.constant(0.01) / length)
        beyond = [own - move * stretch for own, move in zip(x, step, strict=True)]
        back, went = _times(inverse, self.residuals(beyond)), _less(beyond, x)
        crosses = _largest(_less(_less(back, step), went), units) < _largest(went, units) * 0.5
        landing = zip(_less(x, step), self.ends, self._units(x, LAST_NEWTON_STEP), strict=True)
        outside = reduce(or_, ((a - y > gap) | (y - b > gap) for y, (a, b), gap in landing))
        return length.equals(0) | ((length <= 1) & crosses & ~outside)


def _inverse(matrix: Matrix) -> Matrix:
    """Gauss and Jordan's elimination, on rows scaled to a largest entry of one."""
    graph, size, rows = matrix[0][0].graph, len(matrix), []
    for i, row in enumerate(matrix):
        scale = graph.one / reduce(partial(graph.apply, "max"), map(abs, row))
        rows.append(
            [v * scale for v in row] + [scale if j == i else graph.zero for j in range(size)]
        )
    for k in range(size):
        for i in range(k + 1, size):
            swap = abs(rows[i][k]) > abs(rows[k][k])
            rows[k], rows[i] = _choose(swap, rows[i], rows[k]), _choose(swap, rows[k], rows[i])
        pivot = [entry / rows[k][k] for entry in rows[k]]
        rows = [_less(row, [row[k] * entry for entry in pivot]) for row in rows]
        rows[k] = pivot
    return [row[size:] for row in rows]


def _times(matrix: Matrix, vector: Nodes) -> list[Node]:
    return [reduce(add, map(Node.__mul__, row, vector)) for row in matrix]


def _less(first: Iterable[Node], second: Iterable[Node]) -> list[Node]:
    return list(map(Node.__sub__, first, second))


def _choose(condition: Node, then: Nodes, otherwise: Nodes) -> list[Node]:
    return list(map(condition.choose, then, otherwise))


def _square(vector: Nodes, units: Nodes) -> Node:
    scaled = list(map(Node.__truediv__, vector, units))
    return _times([scaled], scaled)[0]


def _largest(vector: Nodes, units: Nodes) -> Node:
    sizes = map(abs, map(Node.__truediv__, vector, units))
    return reduce(partial(vector[0].graph.apply, "max"), sizes)


def _clip(value: Node, low: Node, high: Node) -> Node:
    return value.graph.apply("min", value.graph.apply("max", value, low), high)


def _fraction(value: Node) -> Node:
    return value - value.graph.apply("floor", value)
