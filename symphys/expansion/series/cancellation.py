"""Finds the Taylor coefficients whose digits have cancelled, and computes them again.

The series is found a second time with a small random error in each step, as in Vignes'
stochastic arithmetic. How far a coefficient moves tells what rounding has done to it.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np
import sympy

from symphys.display import describe_point
from symphys.errors import LimitError
from symphys.expansion.series.arithmetic import Walk, expand
from symphys.expansion.series.monomials import Monomials
from symphys.expansion.series.multiprecision import precise_series
from symphys.model.program.program import Program
from symphys.model.program.steps import Assign, Dense, Step
from symphys.symbolic.atoms import Array
from symphys.symbolic.operators import OPERATORS

_MAGNIFIED = 2**12
"""The random errors are this many roundings large, so that rounding does not erase them."""
_ALLOWED_ERROR = 3e-11
_NEARBY = 1e-3
_NETWORK_DEGREE = 8
"""Up to this degree the inside of a network is not checked, which would triple its cost."""
_FIRST_POINTS = 8
_MOST_PRODUCTS = 2**23


@lru_cache(maxsize=256)
def _factors(terms: int, seed: int) -> Array:
    return np.random.default_rng(seed).normal(1, _MAGNIFIED * np.finfo(float).eps, (terms, 1))


class _Perturbed(Walk):
    """Errors are the same at every point, so that no verdict depends on the rest of a batch."""

    def __init__(self, named: Mapping[str, Array], table: Monomials, count: int) -> None:
        super().__init__(named, table, count)
        self.roundings = 0

    def _rounded(self, series: Array) -> Array:
        self.roundings += 1
        return series * _factors(len(series), self.roundings)

    def _network(self, step: Dense) -> Array:
        if self.table.degree <= _NETWORK_DEGREE:
            return super()._network(step)
        state = np.stack([self.full(self.lookup(name)) for name in step.inputs], axis=1)
        for weights, bias, activation in step.layers:
            state = weights.T @ state
            state[0] += bias[:, None]
            flat = self._rounded(state.reshape(len(state), -1))
            if activation in OPERATORS:
                state = self._apply(OPERATORS[activation], flat).reshape(state.shape)
        return state.swapaxes(0, 1)


def expand_twice(program: Program, points: Array, table: Monomials) -> tuple[Array, Array | None]:
    """Return the coefficients of a program's output, and their errors if any could be large."""
    if table.degree <= _NETWORK_DEGREE and _only_networks(program):
        return expand(program, points, table)[0], None
    plain, perturbed = expand(program, points, table, _Perturbed)
    with np.errstate(invalid="ignore"):
        return plain.copy(), np.abs(perturbed - plain) / _MAGNIFIED


def restore_digits(
    name: str, program: Program, points: Array, table: Monomials, coefficients: Array, errors: Array
) -> None:
    """Correct, in place, the columns of ``coefficients`` that rounding has spoiled."""
    columns = np.flatnonzero(~(errors <= _ALLOWED_ERROR * np.abs(coefficients)).all(axis=0))
    if not len(columns):
        return
    # A coefficient that is small only because it changes sign here has lost nothing.
    nearby = (
        np.abs(expand(program, points[:, columns] * (1 + side * _NEARBY), table)[0])
        for side in (1, -1)
    )
    sizes, errors = np.abs(coefficients[:, columns]), errors[:, columns]
    spoiled = ~(errors <= _ALLOWED_ERROR * np.fmax(sizes, np.minimum(*nearby)))
    cost = _products(program.steps, table)

    def refuse(chosen: np.ndarray, advice: str) -> LimitError:
        point = dict(zip(program.inputs, points[:, columns[chosen[0]]].tolist(), strict=True))
        return LimitError(
            f"Rounding spoils the coefficients of {name} from degree "
            f"{table.orders[spoiled[:, chosen[0]]].min()} at {describe_point(point)}, where large "
            f"terms cancel. {advice}, lower the degree, or write the equation without that "
            "difference."
        )

    def recompute(chosen: np.ndarray) -> None:
        if len(chosen) > (most := _MOST_PRODUCTS // cost):
            fewer = f"{len(chosen):,} points need more digits: pass {most:,} at a time"
            raise refuse(chosen, fewer if most else "Vary fewer inputs")
        for position, column in enumerate(columns[chosen]):
            found = precise_series(program, points[:, column], table)
            if found is None:
                raise refuse(chosen[position:], "Expand about a point to one side")
            coefficients[:, column] = found
        spoiled[:, chosen] = False

    left = np.flatnonzero(spoiled.any(axis=0))
    if len(left) > _FIRST_POINTS:
        first = left[np.linspace(0, len(left) - 1, _FIRST_POINTS).astype(int)]
        recompute(first)
        # Terms that vanish everywhere, as most of log(exp(x)) do, need no second pass each.
        vanishing = ~coefficients[:, columns[first]].any(axis=1, keepdims=True)
        noise = spoiled & vanishing & (sizes <= _MAGNIFIED * errors)
        coefficients[:, columns] = np.where(noise, 0, coefficients[:, columns])
        spoiled &= ~noise
    recompute(np.flatnonzero(spoiled.any(axis=0)))


@lru_cache(maxsize=64)
def _only_networks(program: Program) -> bool:
    return all(
        isinstance(step, Dense) or (isinstance(step, Assign) and not step.expression.args)
        for step in program.steps
    )


def _products(steps: Sequence[Step], table: Monomials) -> int:
    """Estimate the work of one point in many digits, where a function's value costs 100."""
    operation = len(table.chain_rule.left) + 100
    total = 1
    for step in steps:
        if isinstance(step, Dense):
            total += 2 ** len(step.wrt) * sum(
                layer.weights.size * len(table) + 3 * operation * layer.bias.size
                for layer in step.layers
            )
        elif isinstance(step, Assign):
            total += operation * int(sympy.count_ops(step.expression))
        else:
            own = operation * int(sum(map(sympy.count_ops, step.residuals)))
            total += max(10, table.degree) * (own + _products(step.body, table))
    return total
