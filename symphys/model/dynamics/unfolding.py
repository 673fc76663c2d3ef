"""Turns the states among a model's nodes into ordinary equations for their rates."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import sympy

from symphys.errors import ModelError
from symphys.model import graph
from symphys.model.graph import Node, Nodes
from symphys.model.program.steps import Step, needed
from symphys.model.state import Flow, State, Timing
from symphys.symbolic.atoms import names_in
from symphys.symbolic.parser import parse
from symphys.symbolic.printing import to_text

_DERIVATIVE = re.compile(r"\s*d\(\s*([^,()]+?)\s*,\s*([^,()]+?)\s*\)\s*")
_OTHER_DERIVATIVES = re.compile(r"\s*(?:d(\w+)\s*/\s*d(\w+)|(\w+)')\s*")


def check_key(key: Any, node: object) -> None:
    """Refuse a key that is written as a derivative."""
    if isinstance(key, sympy.Derivative):
        key = f"d({str(key.expr).partition('(')[0]}, {key.variables[0]})"
    if not isinstance(key, str):
        return
    other = isinstance(node, State) and _OTHER_DERIVATIVES.fullmatch(key)
    if found := _DERIVATIVE.fullmatch(key) or other:
        name, time, *_ = *filter(None, found.groups()), "time"
        rate = node.rate if isinstance(node, State) else node if isinstance(node, str) else "..."
        raise ModelError(
            f"The key {key!r} is a derivative, and a key is a quantity's name. For a differential "
            f"equation write Model({{{name!r}: State({rate!r}, initial=...)}}, time={time!r})."
        )


def timing_for(states: Collection[str], parts: Iterable[Timing], **given: Any) -> Timing | None:
    """Return a model's timing, from its options and from the models that are its parts."""
    options = {name: value for name, value in given.items() if value is not None}
    if options and not states:
        raise ModelError(
            f"{next(iter(options))} applies to a model with a State, and this has none."
        )
    parts = list(parts)
    timing = Timing.of(**(parts[0]._asdict() if parts else {}) | options) if states else None
    if timing and (others := [part.time for part in parts if part.time != timing.time]):
        raise ModelError(
            f"A part of the model has its states in {others[0]!r}, and the model in "
            f"{timing.time!r}. Use part.rename({{{others[0]!r}: {timing.time!r}}})."
        )
    for option in ("by", "start", "between"):
        if option not in options and len({getattr(part, option) for part in parts}) > 1:
            raise ModelError(f"The parts of the model differ in {option}. Choose with {option}=.")
    return timing


def with_initial_values(nodes: Nodes, flow: Flow | None) -> Nodes:
    """Return the nodes to lower: for a model with states, `unfolded` and their initial values."""
    initial: Nodes = {
        (_initial(k[0]),): node.initial for k, node in nodes.items() if isinstance(node, State)
    }
    return {**initial, **unfolded(nodes, flow)} if initial and flow else nodes


def check_initial_values(steps: Sequence[Step], states: Collection[str]) -> None:
    for name in states:
        read = [used for step in needed(steps, [_initial(name)]) for used in step.inputs]
        if others := [used for used in read if used in states]:
            raise ModelError(
                f"The initial value of {name!r} depends on the state {others[0]!r}. "
                "Write it as a formula of parameters and inputs."
            )


def _initial(state: str) -> str:
    return f"`initial {state}"


def unfolded(nodes: Nodes, flow: Flow) -> Nodes:
    """Return ordinary nodes: a rate in place of each state, and d(..., time) written out."""
    plain: dict[tuple[str, ...], Node] = {}
    for names, node in nodes.items():
        if isinstance(node, State):
            plain[flow.rates[names[0]],] = node.rate
        else:
            plain[names] = node
    source = {name: node for names, node in plain.items() for name in names}

    def reads(expression: sympy.Expr) -> set[str]:
        found, count = set(names_in(expression)), 0
        while count < len(found):
            count, used = len(found), [source[name] for name in found if name in source]
            found.update(name for node in used for name in graph.names_used(node))
            if any(flow.is_in(parse(text)) for node in used for text in graph.texts_of(node)):
                found.update([flow.rates[name] for name in found if name in flow.rates])
        return found

    def followed(text: str) -> str:
        return to_text(flow.followed(own, reads)) if flow.is_in(own := parse(text)) else text

    return {names: graph.rewritten(node, followed) for names, node in plain.items()}
