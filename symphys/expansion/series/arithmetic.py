"""Evaluates a program in truncated Taylor series, at many points at once.

A series has one row a monomial and one column a point. One that depends on no moving input has
a single row, and perhaps a single column.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, reduce
from weakref import WeakKeyDictionary

import numba
import numpy as np
import sympy

from symphys.expansion.series import loops, networks
from symphys.expansion.series.monomials import Monomials, factorials_to, monomials
from symphys.model.model import Model
from symphys.model.program.dense import stack
from symphys.model.program.program import Program
from symphys.model.program.roots import compile_steps, residual_program, solver
from symphys.model.program.steps import Assign, Dense, Solve, Step, readable
from symphys.model.program.systems import inverted
from symphys.symbolic.atoms import Array, Literal, symbol
from symphys.symbolic.operators import OPERATORS, Operator
from symphys.symbolic.printing import to_text

_CHUNK_VALUES = 2**18
_THREADED_PRODUCTS = 2**24
"""Below this many products of weights and coefficients, threads cost more than they save."""
_PRODUCTS_AN_ACTIVATION = 40

_programs: WeakKeyDictionary[Model, Program] = WeakKeyDictionary()


def expand(
    program: Program, points: Array, table: Monomials, twin: type[Walk] | None = None
) -> Array:
    """Return the coefficients of a program, in the shape (outputs, monomials, points).

    ``points`` has one row an input. Coefficients are not finite where there is no series.
    With a ``twin``, the outputs in that arithmetic follow the plain ones.
    """
    count, terms = points.shape[1], len(table.exponents)
    threaded = count * terms * network_products(program) >= _THREADED_PRODUCTS and count > 1
    threads = numba.config.NUMBA_NUM_THREADS if threaded else 1  # type: ignore[attr-defined]
    if threads == 1 and not twin and (alone := _lone_network(program, table)):
        return networks.along_lines(alone[0], points, alone[1], table)
    size = min(max(loops.LANES, _CHUNK_VALUES // max(terms, 16)), -(-count // threads))
    kinds = (Walk, twin) if twin else (Walk,)

    def part(start: int) -> Array:
        series, shared = [], dict[Dense, Array]()
        with np.errstate(all="ignore"):
            for kind in kinds:
                walk = kind.begin(program, points[:, start : start + size], table)
                walk.of_inputs = shared
                for step in program.steps:
                    walk.run(step)
                series += [walk.full(walk.lookup(name)) for name in program.outputs]
        return np.array(series) if len(series) > 1 else series[0][None]

    if size == count > 0:
        return part(0)
    result = np.empty((len(kinds) * len(program.outputs), terms, count))

    def fill(first: int) -> None:
        for start in range(first * size, count, threads * size):
            result[..., start : start + size] = part(start)

    size = -(-size // loops.LANES) * loops.LANES if size > loops.LANES else max(size, 1)
    with ThreadPoolExecutor(threads) as pool:
        others = pool.map(fill, range(1, threads))
        fill(0)
        list(others)
    return result


@lru_cache(maxsize=64)
def _lone_network(program: Program, table: Monomials) -> tuple[Dense, tuple[int, ...]] | None:
    """If a program is one network of its inputs, return that and the axis of each input."""
    step = program.steps[0] if len(program.steps) == 1 else None
    if not isinstance(step, Dense) or step.wrt:
        return None
    if (step.inputs, step.outputs) != (program.inputs, program.outputs):
        return None
    return step, tuple(axis if axis in table.axes else -1 for axis in range(len(step.inputs)))


@lru_cache(maxsize=64)
def network_products(program: Program) -> int:
    """Return what a program's networks cost at one point, in multiplications."""
    layers = [layer for step in program.dense_steps for layer in step.layers]
    return sum(layer.weights.size + _PRODUCTS_AN_ACTIVATION * layer.bias.size for layer in layers)


def has_kinks(program: Program) -> bool:
    """Whether any equation or layer has a function such as abs, max or relu."""
    roots = [step for step in program.steps if isinstance(step, Solve)]
    steps = [*program.steps, *(inner for root in roots for inner in root.body)]
    equations = [step.expression for step in steps if isinstance(step, Assign)]
    equations += [residual for root in roots for residual in root.residuals]
    calls = [call for equation in equations for call in equation.atoms(sympy.Function)]
    layers = [layer.activation for step in program.dense_steps for layer in step.layers]
    return "relu" in layers or any(call.operator.kink for call in calls)


def obstacle(program: Program, point: Array, table: Monomials) -> str:
    """Say what keeps a program from having a series at one point."""
    with np.errstate(all="ignore"):
        walk = Walk.begin(program, point[:, None].copy(), table)
        for step in program.steps:
            walk.run(step)
            if not all(np.isfinite(walk.named[name]).all() for name in step.outputs):
                return walk.blame(step)
    return "its coefficients overflow"


class Walk:
    """The series of every name so far, and of every subexpression."""

    def __init__(self, named: Mapping[str, Array], table: Monomials, count: int) -> None:
        self.named = dict(named)
        self.table = table
        self.count = count
        self.seeds: dict[str, int] = {}
        self.given = set[str]()
        self.known: dict[sympy.Expr, Array] = {}
        self.of_inputs: dict[Dense, Array] = {}
        """The networks that read only inputs, which are the same in a twin's arithmetic."""

    @classmethod
    def begin(cls, program: Program, points: Array, table: Monomials) -> Walk:
        constants = {name: np.full((1, 1), value) for name, value in program.constants.items()}
        walk = cls(constants, table, points.shape[1])
        walk.named.update(zip(program.inputs, points[:, None], strict=True))
        walk.given = set(walk.named)
        if table.degree:
            walk.seeds = {program.inputs[axis]: axis for axis in table.axes.tolist()}
        return walk

    def _beside(self, named: Mapping[str, Array], table: Monomials) -> Walk:
        return type(self)(named, table, self.count)

    def full(self, series: Array) -> Array:
        """Give a series all its rows and columns."""
        if series.shape == (len(self.table), self.count):
            return series
        padded = np.zeros((len(self.table), self.count))
        padded[:1] = series
        return padded

    def lookup(self, name: str) -> Array:
        """Return a name's series. An input's is written out only if something needs it."""
        series = self.named[name]
        if name in self.seeds and len(series) == 1:
            series = self.named[name] = self.full(series)
            series[self.table.linear[self.seeds[name]]] = 1
        return series

    def run(self, step: Step) -> None:
        if isinstance(step, Assign):
            self.named[step.name] = self.of(step.expression)
            self.known.clear()
        elif isinstance(step, Solve):
            self.named.update(zip(step.unknowns, map(self._rounded, self._root(step)), strict=True))
        else:
            outputs = self._partial(step) if step.wrt else self._network(step)
            self.named.update(zip(step.outputs, map(self._rounded, outputs), strict=True))

    def of(self, expression: sympy.Expr) -> Array:
        if expression.is_Symbol:
            return self.lookup(expression.name)
        if not expression.args:
            value = expression.value if isinstance(expression, Literal) else float(expression)
            return np.full((1, 1), value)
        if expression not in self.known:
            arguments = [self.of(argument) for argument in expression.args]
            if expression.is_Add or expression.is_Mul:
                combine = self._add if expression.is_Add else self._multiply
                result = reduce(combine, sorted(arguments, key=len))
            elif expression.is_Pow:
                result = self._power(*arguments)
            else:
                result = self._apply(expression.operator, *arguments)
            self.known[expression] = self._rounded(result)
        return self.known[expression]

    def _rounded(self, series: Array) -> Array:
        """Mark a result that carries rounding errors of its own."""
        return series

    def _add(self, short: Array, long: Array) -> Array:
        if len(short) == len(long):
            return short + long
        total = long.copy()
        total[:1] += short
        return total

    def _multiply(self, left: Array, right: Array) -> Array:
        if len(left) == 1 or len(right) == 1:
            return left * right
        return self._combine(left, right, compose=False)

    def _compose(self, outer: Array, inner: Array) -> Array:
        return self._combine(self._rounded(outer), inner, compose=True)

    def _combine(self, left: Array, right: Array, compose: bool) -> Array:
        result, table = np.empty(right.shape), self.table
        operands = left.ravel(), right.ravel()
        loops.combine(*operands, compose, table.sizes, table.chain_rule, result.ravel())
        return result

    def _power(self, base: Array, exponent: Array) -> Array:
        value = base[:1] ** exponent[:1]
        if len(base) == len(exponent) == 1:
            return value
        orders = np.arange(self.table.degree + 1.0)[:, None]
        if len(exponent) > 1:
            logarithm = self._multiply(exponent, self._apply(OPERATORS["log"], base))
            return self._compose(value / factorials_to(self.table.degree)[:, None], logarithm)
        # The recurrence divides by the base, which a whole power has no need to do.
        binomial = ((exponent >= 0) & (exponent % 1 == 0)) | (base[:1] == 0)
        if not binomial.any():
            return value * self._power_or_log(base, exponent)
        binomials = np.cumprod(np.where(orders > 0, (exponent - orders + 1) / orders, 1), axis=0)
        outer = np.where(binomials == 0, 0, binomials * base[:1] ** (exponent - orders))
        result = self._compose(outer, base)
        if binomial.all():
            return result
        return np.where(binomial, result, value * self._power_or_log(base, exponent))

    def _power_or_log(self, base: Array, exponent: Array | None = None) -> Array:
        """Return a power of a series over its value, or with no exponent the logarithm of that."""
        result, exponents = np.empty(base.shape), np.zeros(base.shape[1])
        if exponent is not None:
            exponents[:] = exponent[0]
        inner, rule = (base / base[0]).ravel(), self.table.chain_rule
        loops.power_or_log(inner, exponents, exponent is None, rule, result.ravel())
        return result

    def _apply(self, operator: Operator, *arguments: Array) -> Array:
        value = operator.evaluate(*(argument[:1] for argument in arguments))
        if all(len(argument) == 1 for argument in arguments):
            return value
        if operator.arity == 2 and not operator.kink:
            return self._from_slopes(operator, value, arguments)
        if operator.arity == 2:
            left, right = map(self.full, arguments)
            result = np.where(left[0] == value, left, right)
            result[1:, (left[0] == right[0]) & (left != right).any(axis=0)] = np.nan
            result[:1] = value
            return result
        (inner,) = arguments
        assert operator.series is not None
        if operator.name in ("log", "log10"):
            result = self._power_or_log(inner) * operator.series(np.sign(inner[0]), 1)[1]
            result[:1] = value
            return result
        outer = operator.series(inner[0], self.table.degree)
        outer[:1] = value
        if operator.kink and operator.public:
            outer[1:, ~inner[1:].any(axis=0)] = 0
        return self._compose(outer, inner)

    def _from_slopes(self, operator: Operator, value: Array, arguments: Sequence[Array]) -> Array:
        """Each degree of a function's series follows from the lower degrees of its slopes'."""
        lower, orders = self.table.truncated(self.table.degree - 1), self.table.orders[:, None]
        walk = self._beside(
            {k: v[: len(lower)] for k, v in zip("ab", arguments, strict=True)}, lower
        )
        result = self.full(value).copy()
        for slope, argument in zip(operator.slopes(*map(symbol, "ab")), arguments, strict=True):
            if len(argument) > 1:
                padded = np.zeros(result.shape)
                padded[: len(lower)] = walk.full(walk.of(slope))
                result[1:] += self._multiply(padded, argument * orders)[1:] / orders[1:]
        # Where a function jumps, it has slopes but no range.
        ends = [
            np.nextafter(each[0], side) if len(each) > 1 else each[0]
            for each in arguments
            for side in (-np.inf, np.inf)
        ]
        result[1:, np.isnan(operator.enclose(*ends)[0])] = np.nan
        return result

    def _root(self, step: Solve) -> Array:
        """Each correction by the residuals' slopes at the root makes one more degree right."""
        given = {name: self.lookup(name) for name in step.inputs}
        values = [series[0] for series in given.values()]
        roots = np.array(solver(step)(*values))[:, None]
        if all(len(series) == 1 for series in given.values()):
            return roots
        steps, _, jacobian = residual_program(step)
        names = [name for row in jacobian for name in row]
        slopes = compile_steps((*step.unknowns, *given), steps, names, None)(*roots[:, 0], *values)
        inverse = inverted(stack(slopes, self.count).reshape(len(roots), len(roots), -1))
        roots = np.stack([self.full(root) for root in roots])

        def residuals(table: Monomials) -> Array:
            known = given | dict(zip(step.unknowns, roots, strict=True))
            walk = self._beside({name: v[: len(table)] for name, v in known.items()}, table)
            for inner in step.body:
                walk.run(inner)
            return np.stack([walk.full(walk.of(residual)) for residual in step.residuals])

        for degree in range(1, self.table.degree + 1):
            table = self.table.truncated(degree)
            level = slice(table.sizes[-2], len(table))
            roots[:, level] = -np.einsum("ijp,jmp->imp", inverse, residuals(table)[:, level])
        # A kink in an unknown itself shows only once the unknown moves.
        roots[:, 1:, ~np.isfinite(residuals(self.table)).all(axis=(0, 1))] = np.nan
        return roots

    def _values(self, step: Dense) -> Array:
        values = np.empty((len(step.inputs), self.count))
        for position, name in enumerate(step.inputs):
            values[position] = self.named[name][0]
        return values

    def _network(self, step: Dense) -> Array:
        if any(name not in self.seeds and len(self.named[name]) > 1 for name in step.inputs):
            inputs = np.stack([self.full(self.lookup(name)) for name in step.inputs])
            return networks.along_curves(step, inputs, self.table)
        axes = tuple(self.seeds.get(name, -1) for name in step.inputs)
        if step in self.of_inputs:
            return self.of_inputs[step]
        series = networks.along_lines(step, self._values(step), axes, self.table)
        if self.given.issuperset(step.inputs):
            self.of_inputs[step] = series
        return series

    def _partial(self, step: Dense) -> Array:
        """Expand the network in its own inputs, differentiate, and substitute their series."""
        offsets = [self.full(self.lookup(name)).copy() for name in step.inputs]
        for offset in offsets:
            offset[0] = 0
        moving = tuple(k in step.wrt or bool(offset.any()) for k, offset in enumerate(offsets))
        own = monomials(moving, self.table.degree + len(step.wrt))
        axes = tuple(k if moves else -1 for k, moves in enumerate(moving))
        outer = networks.along_lines(step, self._values(step), axes, own)
        kept = own.sizes[self.table.degree]
        rows = own.index(own.exponents[:kept] + np.bincount(step.wrt, minlength=len(moving)))
        outer = outer[:, rows] * (own.factorials[rows] / own.factorials[:kept])[:, None]

        def horner(k: int, unit: int) -> Array:
            total = outer[unit, k][None]
            for child in (1 + np.flatnonzero(own.parent[1:kept] == k)).tolist():
                term = self._multiply(offsets[own.pivot[child]], horner(child, unit))
                total = self._add(total, term)
            return total

        return np.stack([self.full(horner(0, unit)) for unit in range(len(step.outputs))])

    def blame(self, step: Step) -> str:
        """Describe the smallest part of a step whose series is not finite."""
        name = readable(step.outputs[0])
        if isinstance(step, Dense):
            neuron = networks.kinked_neuron(step, self._values(step))
            return f"{neuron} of {name} is on its kink" if neuron else f"{name} overflows"
        if isinstance(step, Solve):
            return f"the equation for {name} has a kink or no slope at its root"
        part = next(
            part
            for part in sympy.postorder_traversal(step.expression)
            if not np.isfinite(self.of(part)).all()
        )
        plain = {leaf: symbol(readable(leaf.name)) for leaf in part.free_symbols}
        kinked = part.is_Function and part.operator.kink
        problem = "has a kink" if kinked else "has a derivative that is not finite"
        return f"{to_text(part.xreplace(plain))} {problem} there"


def output_program(model: Model) -> Program:
    """Return the program of a model's output, lowered once."""
    if (program := _programs.get(model)) is None:
        program = _programs[model] = model.program()
    return program
