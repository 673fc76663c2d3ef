"""Equations and implicit nodes, and the ordering of a model's nodes into steps."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

import sympy

from symphys.errors import ExpressionError, ModelError
from symphys.model.net import Net
from symphys.model.program.steps import Assign, Solve, Step, needed, readable
from symphys.model.rules import Rule
from symphys.model.values import as_name
from symphys.symbolic.atoms import Slope, symbol
from symphys.symbolic.parser import explicit_pi, parse, parse_expression, rename
from symphys.symbolic.printing import quote, source_text

_LISTED_NAME = re.compile(r"(?:`[^`]*`|\([^()]*\)|[^,])+")


@dataclass(frozen=True, init=False)
class Root:
    """A quantity defined by an equation that cannot be solved for it.

    Parameters
    ----------
    residual
        An expression that is zero at the quantity's value, or text ``"left = right"``. It may use
        the quantity itself, and other equations of the model that depend on it.
    bracket
        Two numbers or expressions with exactly one root between them.

    Examples
    --------
    >>> from symphys import Model
    >>> kepler = Model({"E": Root("E - e*sin(E) = M", bracket=(0, "pi"))})
    >>> kepler.predict({"e": 0.5, "M": 1.0}).round(6)
    array([1.498701])
    """

    residual: str
    bracket: tuple[str, str]

    def __init__(self, residual: Any, bracket: Sequence[Any]) -> None:
        if isinstance(residual, sympy.Eq):
            residual = residual.lhs - residual.rhs
        text = source_text(residual)
        if sides := re.fullmatch(r"((?:`[^`]*`|[^`=<>])+)==?(.+)", text, re.DOTALL):
            text = f"{sides[1].strip()} - ({sides[2].strip()})"
        if isinstance(bracket, str) or not isinstance(bracket, Sequence) or len(bracket) != 2:
            raise ModelError(f"A root's bracket is a pair (low, high), not {bracket!r}.")
        object.__setattr__(self, "residual", text)
        object.__setattr__(self, "bracket", tuple(map(source_text, bracket)))


Node = str | Net | Root
Nodes = Mapping[tuple[str, ...], Node]


def node_names(key: Any, node: object) -> tuple[str, ...]:
    """Return the names that a key defines. Only a network defines several."""
    if not isinstance(node, Net) or (node.stacks and node.stacks[0][-1].bias.size == 1):
        return (as_name(key[0] if isinstance(key, tuple) and len(key) == 1 else key),)
    if isinstance(key, str):
        key = tuple(part.strip() for part in _LISTED_NAME.findall(key)) or key
    return tuple(map(as_name, key if isinstance(key, tuple) and key else [key]))


def names_used(node: Node) -> tuple[str, ...]:
    """Return the names that a node reads, in the order in which they were written."""
    if isinstance(node, Net):
        return tuple(node.inputs)
    return tuple(name for text in texts_of(node) for name in parse_expression(text).names)


def texts_of(node: Node) -> list[str]:
    if isinstance(node, Root):
        return [node.residual, *node.bracket]
    return [node] if isinstance(node, str) else []


def rewritten(node: Node, rewrite: Callable[[str], str]) -> Node:
    """Return a node with each of its texts rewritten."""
    if isinstance(node, Root):
        return Root(rewrite(node.residual), list(map(rewrite, node.bracket)))
    return rewrite(node) if isinstance(node, str) else node


def renamed(node: Node, names: Mapping[str, str]) -> Node:
    if isinstance(node, Net):
        return node.renamed(names)
    return rewritten(node, lambda text: rename(text, names))


def with_explicit_pi(nodes: Nodes, rules: Sequence[Rule]) -> tuple[Nodes, list[Rule]]:
    """Keep the constant a constant, in equations and rules that are to meet the name pi."""
    return (
        {names: rewritten(node, explicit_pi) for names, node in nodes.items()},
        [Rule(explicit_pi(rule.text)) for rule in rules],
    )


def sub_chain(nodes: Nodes, name: str) -> tuple[Nodes, set[str]]:
    """Return the nodes that lead to one quantity, which comes last, and every name in them."""
    wanted, count = {name}, 0
    while count < len(wanted):
        count = len(wanted)
        kept = {names: node for names, node in nodes.items() if wanted & set(names)}
        wanted.update(used for node in kept.values() for used in names_used(node))
    last = next(names for names in kept if name in names)
    kept[last] = kept.pop(last)
    if last[-1] != name:
        raw = tuple(f"{name}.net" if other == name else other for other in last)
        kept[raw] = kept.pop(last)
        kept[(name,)] = quote(f"{name}.net")
    return kept, wanted


def saved_nodes(nodes: Nodes) -> list[dict[str, Any]]:
    def saved(node: Node) -> dict[str, Any]:
        if isinstance(node, Root):
            return {"root": {"residual": node.residual, "bracket": list(node.bracket)}}
        return {"net": node.to_dict()} if isinstance(node, Net) else {"equation": node}

    return [{"names": list(names), **saved(node)} for names, node in nodes.items()]


def loaded_nodes(entries: Sequence[Mapping[str, Any]]) -> Nodes:
    def node(entry: Mapping[str, Any]) -> Node:
        if "root" in entry:
            return Root(**entry["root"])
        return Net.from_dict(entry["net"]) if "net" in entry else entry["equation"]

    return {tuple(entry["names"]): node(entry) for entry in entries}


def lower(nodes: Nodes) -> tuple[Step, ...]:
    """Return the steps of all nodes, each after the steps that it reads."""
    steps: list[Step] = []
    for names, node in nodes.items():
        if isinstance(node, Net):
            steps.extend(node.lower(names))
        elif isinstance(node, str):
            steps.append(Assign(names[0], _formula(node)))
        else:
            low, high = map(_formula, node.bracket)
            steps.append(Solve(names, (_formula(node.residual),), ((low, high),)))
    equations = [step for step in steps if isinstance(step, Assign) and (step.name,) in nodes]
    ordered = _ordered([s for s in equations if isinstance(nodes[s.outputs], str)])
    return _ordered([_closed(s, ordered) if isinstance(s, Solve) else s for s in steps])


def _formula(text: str) -> sympy.Expr:
    expression = parse(text)
    if expression.has(Slope):
        raise ExpressionError(f"d(...) belongs in a rule, not in the equation {text!r}.")
    return expression


def _closed(step: Solve, equations: Sequence[Step]) -> Solve:
    """Write into a residual the equations through which it depends on its own root."""
    unknown = symbol(step.name)
    inlined: dict[sympy.Symbol, sympy.Expr] = {}
    for equation in needed(equations, step.inputs):
        assert isinstance(equation, Assign)
        if equation.expression.has(unknown, *inlined):
            inlined[symbol(equation.name)] = equation.expression.xreplace(inlined)
    residual = step.residual.xreplace(inlined)
    if not residual.has(unknown):
        raise ModelError(f"The residual that defines {step.name!r} does not depend on it.")
    if step.low.has(unknown) or step.high.has(unknown):
        raise ModelError(f"The bracket of {step.name!r} cannot depend on {step.name!r} itself.")
    return Solve(step.unknowns, (residual,), step.brackets)


def _ordered(steps: Sequence[Step]) -> tuple[Step, ...]:
    source = {name: index for index, step in enumerate(steps) for name in step.outputs}
    reads = {i: [source[n] for n in step.inputs if n in source] for i, step in enumerate(steps)}
    if all(earlier < index for index, sources in reads.items() for earlier in sources):
        return tuple(steps)
    try:
        return tuple(steps[index] for index in TopologicalSorter(reads).static_order())
    except CycleError as error:
        cycle = " -> ".join(readable(steps[index].outputs[0]) for index in error.args[1])
        raise ModelError(
            f"The equations form a cycle: {cycle}. Define one of them with Root to solve for it."
        ) from None
