"""Turns rules into properties of a network, so that they hold whatever the weights become."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sympy

from symphys.model.graph import names_used
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.model.rules import Inequality, Rule
from symphys.symbolic.atoms import Array, Literal, Slope, symbol
from symphys.training.problem.weight_bounds import obstacle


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


def guess_monotone(model: Model, rules: Sequence[Rule], rows: Mapping[str, Array]) -> Model:
    """Make a network monotone in an input if, at these rows, that would settle a slope's sign.

    This is for networks inside equations. It is a guess, which the audit then judges.
    """
    nets = {}
    for name, net in model.nets.items():
        outputs = next(names for names in model.nodes if names[0] == name)
        if net.frozen or model.output in outputs:
            continue
        # With the network cut out, its outputs are inputs that the rest can be differentiated by.
        nodes = {names: node for names, node in model.nodes.items() if names != outputs}
        used = {other for node in nodes.values() for other in names_used(node)}
        rest = Model(nodes, {k: param for k, param in model.params.items() if k in used})
        columns = dict(
            zip(outputs, model.program(*map(symbol, outputs)).evaluate(rows), strict=True)
        )
        for sign, subject, by in _slopes(model, rules):
            inside = subject in rest.quantities and set(rest.part(subject).inputs)
            if not inside or by in inside or by in net.monotone or not _enters_once(model, net, by):
                continue
            through = [Slope(symbol(subject), symbol(o)) for o in outputs if o in inside]
            known = dict.fromkeys(rest.inputs, 0.0) | dict(rows) | columns
            signs = np.sign(rest.program(*through).evaluate(known)) if through else np.zeros(1)
            if abs(direction := signs.max() + signs.min()) >= 1:
                monotone = {**net.monotone, by: sign * int(np.sign(direction))}
                if not obstacle(shaped := replace(net, monotone=monotone)):
                    net = nets[name] = _unfitted(shaped)
    return model.updated(nets=nets) if nets else model


def _slopes(model: Model, rules: Sequence[Rule]) -> Iterator[tuple[int, str, str]]:
    """Yield the sign, the quantity and the input of each rule like ``d(quantity, input) > 0``."""
    for part in (part for rule in rules for part in rule.parts):
        sign, slope = model.expression(part.margin).as_coeff_Mul()
        if isinstance(slope, Slope) and len(slope.args) == 2 and slope.args[0].is_Symbol:
            yield 1 if sign > 0 else -1, slope.args[0].name, slope.args[1].name


def _unfitted(net: Net) -> Net:
    return replace(net, stacks=(), members=None if len(net.stacks) == 1 else net.members)


def _shape(net: Net) -> tuple[object, ...]:
    return net.activation, net.bounds, net.monotone, net.curvature


def curvable(net: Net) -> Net:
    """Swap the default activation, which cannot keep a curvature, for one that can."""
    return (
        replace(net, activation="softplus") if net.curvature and net.activation == "tanh" else net
    )


def _shapes(model: Model, name: str, net: Net, part: Inequality) -> Iterator[Net]:
    """Yield the network with the property that makes the inequality hold, if there is one."""
    if (name,) not in model.nodes:
        return
    for sign, subject, other in ((1, part.greater, part.lesser), (-1, part.lesser, part.greater)):
        subject, limit = model.expression(subject), _constant(other)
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
    computed = [other for other in net.inputs if other in model.quantities]
    return name in net.inputs and not any(name in model.part(c).inputs for c in computed)
