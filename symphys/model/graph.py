"""Equations and implicit nodes, and what can be done to the nodes of a model as a whole."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sympy

from symphys.errors import ModelError, suggestion
from symphys.model.net import Net
from symphys.model.program.steps import Step, needed
from symphys.model.rules import Rule
from symphys.model.state import State
from symphys.model.values import as_name, one_of
from symphys.symbolic.parser import (
    as_difference,
    explicit_pi,
    name_uses,
    parse_expression,
    rename,
)
from symphys.symbolic.printing import quote, source_text

_LISTED_NAME = re.compile(r"(?:`[^`]*`|\([^()]*\)|[^,])+")


@dataclass(frozen=True, init=False, repr=False)
class Root:
    """Quantities defined by equations that cannot be solved for them.

    Parameters
    ----------
    residual
        An expression that is zero at the quantity's value, or text ``"left = right"``. It may use
        the quantity itself, and equations and networks of the model that depend on it. For a
        system, a list with as many as there are unknowns.
    bracket
        Two numbers or expressions with exactly one root between them. For a system, a list with
        such a pair for each unknown.

    Examples
    --------
    >>> from symphys import Model
    >>> kepler = Model({"E": Root("E - e*sin(E) = M", bracket=(0, "pi"))})
    >>> kepler.predict({"e": 0.5, "M": 1.0}).round(6)
    array([1.498701])
    >>> sides = Model({"a, b": Root(["a*b = area", "b = a + 1"], [(0, 10), (0, 10)])})
    >>> sides.predict({"area": 12})
    array([4.])
    """

    residuals: tuple[str, ...]
    brackets: tuple[tuple[str, str], ...]

    def __init__(self, residual: Any, bracket: Sequence[Any]) -> None:
        is_system = isinstance(residual, list | tuple)
        residuals, brackets = (residual, bracket) if is_system else ([residual], [bracket])
        if not residuals or not _has_length(brackets, len(residuals)):
            raise ModelError(
                f"A system of {len(residuals)} residuals needs a list of as many brackets, one for "
                f"each unknown, not {bracket!r}."
            )
        for pair in brackets:
            if not _has_length(pair, 2):
                raise ModelError(f"A root's bracket is a pair (low, high), not {pair!r}.")
        sides = (each.lhs - each.rhs if isinstance(each, sympy.Eq) else each for each in residuals)
        object.__setattr__(self, "residuals", tuple(as_difference(source_text(s)) for s in sides))
        object.__setattr__(self, "brackets", tuple(tuple(map(source_text, b)) for b in brackets))

    @property
    def residual(self) -> Any:
        """The residual's text, or for a system all of them."""
        return self.residuals if len(self.residuals) > 1 else self.residuals[0]

    @property
    def bracket(self) -> Any:
        return self.brackets if len(self.brackets) > 1 else self.brackets[0]

    def __repr__(self) -> str:
        return f"Root(residual={self.residual!r}, bracket={self.bracket!r})"


def _has_length(value: Any, length: int) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str) and len(value) == length


Node = str | Net | Root | State
Nodes = Mapping[tuple[str, ...], Node]


def node_names(key: Any, node: object) -> tuple[str, ...]:
    """Return the names that a key defines. Only a network or a system defines several."""
    several = isinstance(node, Root) and len(node.residuals) > 1
    if isinstance(node, Net):
        several = not node.stacks or node.stacks[0][-1].bias.size > 1
    if not several:
        return (as_name(key[0] if isinstance(key, tuple) and len(key) == 1 else key),)
    if isinstance(key, str):
        key = tuple(part.strip() for part in _LISTED_NAME.findall(key)) or key
    names = tuple(map(as_name, key if isinstance(key, tuple) and key else [key]))
    if isinstance(node, Root) and len(names) != len(node.residuals):
        raise ModelError(
            f"The system for {', '.join(names)} has {len(node.residuals)} residuals. "
            "Name one unknown for each, as in 'u, v'."
        )
    return names


def as_node(definition: Any) -> Node:
    return definition if isinstance(definition, Net | Root | State) else source_text(definition)


def names_used(node: Node) -> tuple[str, ...]:
    """Return the names that a node reads, in the order in which they were written."""
    if isinstance(node, Net):
        return tuple(node.inputs)
    return tuple(name for text in texts_of(node) for name in parse_expression(text).names)


def texts_of(node: Node) -> list[str]:
    if isinstance(node, Root):
        return [*node.residuals, *(end for bracket in node.brackets for end in bracket)]
    if isinstance(node, State):
        return [node.rate, node.initial]
    return [node] if isinstance(node, str) else []


def rewritten(node: Node, rewrite: Callable[[str], str]) -> Node:
    """Return a node with each of its texts rewritten."""
    if isinstance(node, Root):
        brackets = [list(map(rewrite, bracket)) for bracket in node.brackets]
        return Root(list(map(rewrite, node.residuals)), brackets)
    if isinstance(node, State):
        return State(rewrite(node.rate), rewrite(node.initial))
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


class Vertex(NamedTuple):
    """A node as the names that it defines and the names that it reads."""

    outputs: tuple[str, ...]
    inputs: tuple[str, ...]


def sub_chain(nodes: Nodes, name: str) -> tuple[dict[tuple[str, ...], Node], set[str]]:
    """Return the nodes that lead to one quantity, which comes last, and every name in them."""
    vertices = needed([Vertex(names, names_used(node)) for names, node in nodes.items()], [name])
    kept = {vertex.outputs: nodes[vertex.outputs] for vertex in vertices}
    last = next(names for names in kept if name in names)
    node, place = kept.pop(last), last.index(name) + 1
    if isinstance(node, Root):
        brackets = node.brackets[place:] + node.brackets[:place]
        kept[last[place:] + last[:place]] = Root(node.residuals, brackets)
    elif last[-1] == name:
        kept[last] = node
    else:
        kept[tuple(f"{name}.net" if other == name else other for other in last)] = node
        kept[(name,)] = quote(f"{name}.net")
    return kept, {name, *(used for vertex in vertices for used in vertex.inputs)}


def with_definitions(
    nodes: Nodes, definitions: Mapping[tuple[str, ...], Any]
) -> dict[tuple[str, ...], Any]:
    """Return the nodes with other definitions for some names, and the same output."""
    defined = [name for names in nodes for name in names]
    new = {
        tuple(one_of(name, defined, "a quantity of the model") for name in names): definition
        for names, definition in definitions.items()
    }
    taken = [name for names in new for name in names]
    result: dict[tuple[str, ...], Any] = {}
    for names, node in nodes.items():
        if not set(names).issubset(taken):
            if isinstance(node, Root) and not set(names).isdisjoint(taken):
                raise ModelError(f"{', '.join(names)} are solved together, so replace them all.")
            result[tuple(f"{name}.net" if name in taken else name for name in names)] = node
        result |= {key: definition for key, definition in new.items() if key[-1] in names}
    last = next(names for names in result if defined[-1] in names)
    if last[-1] != defined[-1]:
        raise ModelError(f"The output {defined[-1]!r} must be the last of {', '.join(last)}.")
    result[last] = result.pop(last)
    return result


def placeholders(nodes: Nodes, steps: Sequence[Step], undefined: Sequence[str]) -> list[str]:
    """Return the undefined names that are only ever replaced, as ``u`` is in ``g(u=a)``."""
    texts = [text for node in nodes.values() for text in texts_of(node)]
    uses = [use for text in texts if "=" in text for use in name_uses(text)]
    replaced = {name for name, is_replaced in uses if is_replaced}.intersection(undefined)
    if not replaced:
        return []
    read = {name for text in texts for name, is_replaced in name_uses(text) if not is_replaced}
    read.update(name for node in nodes.values() if isinstance(node, Net) for name in node.inputs)
    for name in sorted(replaced - read):
        raise ModelError(
            f"{name!r} is replaced, but no equation or network uses it.{suggestion(name, read)}"
        )
    used = {n for names, node in nodes.items() for n in names_used(node) if n not in names}
    ends = [name for names in nodes if used.isdisjoint(names) for name in names]
    wanted = needed(steps, [*ends, list(nodes)[-1][-1]])
    replaced.difference_update(name for step in wanted for name in step.inputs)
    return [name for name in undefined if name in replaced]


def saved_nodes(nodes: Nodes) -> list[dict[str, Any]]:
    def saved(node: Node) -> dict[str, Any]:
        if isinstance(node, Root):
            return {"root": {"residual": node.residual, "bracket": list(node.bracket)}}
        if isinstance(node, State):
            return {"state": {"rate": node.rate, "initial": node.initial}}
        return {"net": node.to_dict()} if isinstance(node, Net) else {"equation": node}

    return [{"names": list(names), **saved(node)} for names, node in nodes.items()]


def loaded_nodes(entries: Sequence[Mapping[str, Any]]) -> Nodes:
    def node(entry: Mapping[str, Any]) -> Node:
        if "root" in entry:
            return Root(**entry["root"])
        if "state" in entry:
            return State(**entry["state"])
        return Net.from_dict(entry["net"]) if "net" in entry else entry["equation"]

    return {tuple(entry["names"]): node(entry) for entry in entries}
