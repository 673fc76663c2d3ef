"""Solves an implicit step in floats."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from symphys.model.program.brackets import find_root
from symphys.model.program.calculus import Differentiator
from symphys.model.program.dense import run_layers, stack
from symphys.model.program.steps import (
    Assign,
    Dense,
    Keyed,
    Solve,
    Stacks,
    Step,
    dense_in,
    fitted_layers,
    needed,
    outline,
    with_stacks,
)
from symphys.model.program.systems import find_roots
from symphys.symbolic.atoms import Array
from symphys.symbolic.compiler import Call, Line, compile_expressions, compile_lines


class Residuals(NamedTuple):
    """Steps from a root's unknowns and inputs to its residuals and their slopes by the unknowns."""

    steps: tuple[Step, ...]
    names: tuple[str, ...]
    jacobian: tuple[tuple[str, ...], ...]


def residual_program(step: Solve) -> Residuals:
    """Return a root's residuals as a flat list of equations and networks."""
    shared = _residuals(Keyed(outline(step), step))
    own = {inner.network: inner.layers for inner in dense_in([step])}
    return shared._replace(steps=with_stacks(shared.steps, own))


@lru_cache(maxsize=256)
def _residuals(root: Keyed) -> Residuals:
    step = root.value
    builder = Differentiator(step.body)
    builder.reserve([*step.unknowns, *step.inputs])
    slopes = builder.jacobian(step.body, step.residuals, step.unknowns)
    rows = [[each, *row] for each, row in zip(step.residuals, slopes, strict=True)]
    named = [[builder.name_of(entry, "residual") for entry in row] for row in rows]
    steps = needed(builder.steps, [name for row in named for name in row])
    return Residuals(steps, tuple(row[0] for row in named), tuple(tuple(row[1:]) for row in named))


def compile_steps(
    arguments: Sequence[str], steps: Sequence[Step], outputs: Sequence[str], stacks: Stacks | None
) -> Callable[..., list[Any]]:
    """Return some steps as a function of arrays, with ``stacks`` in place of their own layers."""
    helpers: dict[str, Callable[..., Any]] = {}
    lines: list[Line] = []
    for step in steps:
        if isinstance(step, Assign):
            lines.append((step.name, step.expression))
            continue
        lines.append(call := Call(f"`call {step.outputs[0]}", step.inputs, step.outputs))
        if isinstance(step, Dense):
            layers = (stacks or {}).get(step.network) or fitted_layers(step)
            helpers[call.function] = partial(run_layers, layers, step.wrt)
        else:
            helpers[call.function] = solver(step, stacks)
    compiled = compile_lines((*helpers, *arguments), tuple(lines), tuple(outputs))
    return partial(compiled, *helpers.values())


def solver(step: Solve, stacks: Stacks | None = None) -> Callable[..., list[Any]]:
    """Return a function from the step's inputs to each unknown, NaN where there is no root."""
    return _solver(step, stacks) if step.body else _plain_solver(step)


@lru_cache(maxsize=256)
def _plain_solver(step: Solve) -> Callable[..., list[Any]]:
    return _solver(step, None)


def _solver(step: Solve, stacks: Stacks | None) -> Callable[..., list[Any]]:
    steps, names, jacobian = residual_program(step)
    count, outputs = len(names), (*names, *(name for row in jacobian for name in row))
    residuals = compile_steps((*step.unknowns, *step.inputs), steps, outputs, stacks)
    brackets = compile_expressions(step.inputs, sum(step.brackets, ()))

    @np.errstate(all="ignore")
    def solve(*values: Any) -> list[Any]:
        ends = stack(brackets(*values), max((value.size for value in values), default=1))
        if count == 1:
            return [find_root(lambda x: residuals(x, *values), *ends)]

        def system(x: Array, rows: np.ndarray) -> tuple[Array, Array]:
            chosen = (value[rows] if value.size > 1 else value for value in values)
            results = stack(residuals(*x, *chosen), len(rows))
            return results[:count], results[count:].reshape(count, count, -1)

        return list(find_roots(system, ends[::2], ends[1::2]))

    return solve
