"""Compiles a quantity together with its derivative at every row with respect to what is trained.

The rows are independent, so one reverse sweep through SymPy's partial derivatives gives a whole
Jacobian, where a general tool would need a sweep for each row.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import sympy

from symphys.model.program.calculus import local_slope
from symphys.model.program.dense import run_layers
from symphys.model.program.program import line_of
from symphys.model.program.roots import solver
from symphys.model.program.steps import Dense, Solve, Step
from symphys.symbolic.atoms import symbol
from symphys.symbolic.compiler import Call, Line, compile_lines

NetworkKey = tuple[str, int]


class Sweep(NamedTuple):
    """A compiled function, and the networks that it passes through.

    The function takes, for each network, its forward and backward functions and its weights; then
    an array with one entry a row, the parameters and the inputs. It returns the outputs, the first
    output's derivative by each free parameter, and for each network its trace and the derivative
    by each of its outputs.
    """

    function: Callable[..., list[Any]]
    networks: tuple[NetworkKey, ...]


@lru_cache(maxsize=128)
def compile_sweep(
    steps: tuple[Step, ...],
    arguments: tuple[str, ...],
    outputs: tuple[str, ...],
    free: tuple[str, ...],
    trained: tuple[NetworkKey, ...],
) -> Sweep:
    lines: list[Line] = []
    helpers: dict[str, Callable[..., Any]] = {}
    networks = [s for s in steps if isinstance(s, Dense) and s.network in trained]

    def run(step: Step) -> None:
        line = line_of(step)
        lines.append(line)
        if isinstance(line, Call):
            if isinstance(step, Solve):
                helpers[line.function] = solver(step)
            elif isinstance(step, Dense):
                helpers[line.function] = partial(run_layers, step.layers, step.wrt, False)

    active = set(free)
    for step in steps:
        if step in networks:
            forward, _, weights, trace = _names(step)
            lines.append(Call(forward, (weights, "`rows", *step.inputs), (*step.outputs, trace)))
        else:
            run(step)
        if step in networks or active.intersection(step.inputs):
            active.update(step.outputs)

    terms: dict[str, list[sympy.Expr]] = defaultdict(list, {outputs[0]: [sympy.S.One]})

    def adjoint(name: str) -> str:
        lines.append((f"`by {name}", sympy.Add(*terms[name])))
        return f"`by {name}"

    results: dict[Step, tuple[str, ...]] = {}
    for step in reversed(steps):
        if step not in networks and not any(terms[name] for name in step.outputs):
            continue
        adjoints = tuple(map(adjoint, step.outputs))
        moving = [name for name in step.inputs if name in active]
        if step in networks:
            _, backward, _, trace = _names(step)
            results[step] = (trace, *adjoints)
            pulled = tuple(f"`{name} in {trace}" for name in step.inputs)
            if moving:
                lines.append(Call(backward, results[step], pulled))
            for name in moving:
                terms[name].append(symbol(pulled[step.inputs.index(name)]))
        elif isinstance(step, Dense):
            for name in moving:
                slopes = tuple(f"`{output} by {name}" for output in step.outputs)
                run(replace(step, outputs=slopes, wrt=(*step.wrt, step.inputs.index(name))))
                terms[name] += [
                    symbol(a) * symbol(s) for a, s in zip(adjoints, slopes, strict=True)
                ]
        else:
            outer = sympy.S.One if step.name == outputs[0] else symbol(adjoints[0])
            for name in moving:
                terms[name].append(outer * local_slope(step, name))

    returned = (*outputs, *map(adjoint, free), *(n for step in networks for n in results[step]))
    passed = [name for step in networks for name in _names(step)[:3]]
    function = compile_lines((*helpers, *passed, "`rows", *arguments), tuple(lines), returned)
    return Sweep(partial(function, *helpers.values()), tuple(step.network for step in networks))


def _names(step: Step) -> list[str]:
    return [f"`{role} {step.outputs[0]}" for role in ("forward", "backward", "weights", "trace")]
