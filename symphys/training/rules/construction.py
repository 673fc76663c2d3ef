"""Turns rules into properties of a network, so that they hold whatever the weights become."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sympy

from symphys.model.graph import sub_chain
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.model.program.steps import Assign
from symphys.model.rule_parts import Convexity, Part
from symphys.model.rules import Rule
from symphys.symbolic.atoms import Literal, Slope, symbol
from symphys.training.networks.weight_bounds import obstacle
from symphys.training.problem.heads import Head
from symphys.training.problem.primitives import Run
from symphys.training.rows.points import Points


class Construction(NamedTuple):
    """The reshaped model, and the rules that its shape does not settle."""

    model: Model
    remaining: tuple[Rule, ...]


def construct(model: Model, rules: Sequence[Rule], bounds: bool = True) -> Construction:
    """Build into each trainable network the rules about its own slopes, curvature and bounds."""
    original = {name: net for name, net in model.nets.items() if not net.frozen}
    nets = {name: curvable(net) for name, net in original.items()}
    parts = [(rule, part) for rule in rules for part in rule.parts]
    unsettled = set()
    # Slopes come first, since a bound on the output can stand in the way of a curvature.
    for rule, part in sorted(parts, key=lambda pair: not pair[1].margin.has(Slope)):
        options = (
            (name, shaped)
            for name, net in nets.items()
            for shaped in _shapes(model, name, net, part)
            if not obstacle(shaped) and (bounds or shaped.bounds == net.bounds)
        )
        if found := next(options, None):
            nets[found[0]] = found[1]
        else:
            unsettled.add(rule)
    changed = {
        name: _unfitted(net) for name, net in nets.items() if _shape(net) != _shape(original[name])
    }
    remaining = tuple(rule for rule in rules if rule in unsettled)
    return Construction(model.updated(nets=changed), remaining)


def guess_monotone(model: Model, rules: Sequence[Rule], rows: Points) -> dict[str, dict[str, int]]:
    """Return the directions in which networks should move with their inputs to help the rules.

    If at every row a margin grows with one of a network's own slopes, through whatever equations
    lie between, then that slope had better be positive. This is a guess, which the audit judges.
    """
    votes: dict[tuple[str, str], set[float]] = {}
    for margin in (part.margin for rule in rules for part in rule.parts):
        program = model.draft(margin)
        for step in program.dense_steps:
            net = model.nets[step.network[0]]
            if len(step.wrt) != 1 or net.frozen or step.network[1]:
                continue
            for name in step.outputs:
                values = Run(rows.rows)(program.steps, rows.values(model))[name]
                slopes = Head(program, model, rows, name)(values, slice(None))[1]
                signs = np.unique(np.sign(slopes[np.isfinite(slopes)])).tolist()
                votes.setdefault((step.network[0], net.inputs[step.wrt[0]]), set()).update(signs)
    shapes: dict[str, dict[str, int]] = {}
    for (name, by), signs in votes.items():
        net = model.nets[name]
        if len(signs := signs - {0}) == 1 and by not in net.monotone:
            monotone = {**shapes.get(name, net.monotone), by: int(signs.pop())}
            if not obstacle(replace(net, monotone=monotone)):
                shapes[name] = monotone
    return shapes


def _unfitted(net: Net) -> Net:
    return replace(net, stacks=(), members=None if len(net.stacks) == 1 else net.members)


def _shape(net: Net) -> tuple[object, ...]:
    return net.activation, net.bounds, net.monotone, net.curvature


def curvable(net: Net) -> Net:
    """Swap the default activation, which cannot keep a curvature, for one that can."""
    return (
        replace(net, activation="softplus") if net.curvature and net.activation == "tanh" else net
    )


def _shapes(model: Model, name: str, net: Net, part: Part) -> Iterator[Net]:
    """Yield the network with the property that makes the inequality hold, if there is one."""
    if (name,) not in model.nodes:
        return
    # Other names for the network's output, as in y = f, are the network too.
    aliases: dict[sympy.Expr, sympy.Expr] = {}
    for step in model.steps:
        if isinstance(step, Assign) and aliases.get(step.expression, step.expression) == symbol(
            name
        ):
            aliases[symbol(step.name)] = symbol(name)
    if isinstance(part, Convexity):
        joint = dict.fromkeys(part.variables, part.sign)
        direct = all(_enters_once(model, net, by) for by in joint)
        is_own = model.expression(part.subject).xreplace(aliases) == symbol(name)
        if is_own and direct and all(net.curvature.get(by, part.sign) == part.sign for by in joint):
            yield curvable(replace(net, curvature={**net.curvature, **joint}))
    for sign, subject, other in ((1, part.greater, part.lesser), (-1, part.lesser, part.greater)):
        subject, limit = model.expression(subject).xreplace(aliases), _constant(other)
        if limit is None:
            continue
        if subject == symbol(name):
            low, high = net.bounds or (-math.inf, math.inf)
            low, high = (max(low, limit), high) if sign > 0 else (low, min(high, limit))
            if low < high:
                yield replace(net, bounds=(low, high))
        by = _derivative_of(name, subject)
        if limit != 0 or len(set(by)) != 1 or not _enters_once(model, net, by[0]):
            continue
        if len(by) == 1 and net.monotone.get(by[0], sign) == sign:
            yield replace(net, monotone={**net.monotone, by[0]: sign})
        if len(by) == 2 and net.curvature.get(by[0], sign) == sign:
            yield curvable(replace(net, curvature={**net.curvature, by[0]: sign}))


def _constant(expression: sympy.Expr) -> float | None:
    size = -expression if expression.could_extract_minus_sign() else expression
    if isinstance(size, Literal):
        return size.value if size is expression else -size.value
    return float(expression) if expression.is_Rational else None


def _derivative_of(name: str, expression: sympy.Expr) -> list[str]:
    """Return the inputs of ``d(name, ...)``, or none if the expression is anything else."""
    by: list[str] = []
    while isinstance(expression, Slope):
        by += [variable.name for variable in expression.args[1:]]
        expression = expression.args[0]
    return by if expression == symbol(name) else []


def _enters_once(model: Model, net: Net, name: str) -> bool:
    """Whether an input reaches the network directly, and through none of its other inputs."""
    nodes = model.rates().nodes
    computed = [other for other in net.inputs if other != name and any(other in k for k in nodes)]
    return name in net.inputs and not any(name in sub_chain(nodes, c)[1] for c in computed)
