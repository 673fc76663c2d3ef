"""The three kinds of step that every model lowers to, and that every arithmetic evaluates.

Names that symphys makes up hold a back-quote, which a user's name cannot.
"""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar

import sympy

from symphys.errors import ModelError
from symphys.symbolic.atoms import Array, names_in


class Layer(NamedTuple):
    """``activation(x @ weights + bias)``; the activation is an operator's name or "identity"."""

    weights: Array
    bias: Array
    activation: str


@dataclass(frozen=True)
class Assign:
    """A name for an expression of earlier names."""

    name: str
    expression: sympy.Expr

    @property
    def outputs(self) -> tuple[str, ...]:
        return (self.name,)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        return tuple(names_in(self.expression))


@dataclass(frozen=True)
class Solve:
    """The values of ``unknowns``, each within its bracket, at which all ``residuals`` are zero.

    ``body`` holds the steps between the unknowns and the residuals. It is empty unless a network
    lies there or they are many, and its names are its own: no step outside reads or defines one.
    No bracket reads an unknown or the body. ``through`` lists the model's quantities that were
    copied into the body or the residuals.
    """

    unknowns: tuple[str, ...]
    residuals: tuple[sympy.Expr, ...]
    brackets: tuple[tuple[sympy.Expr, sympy.Expr], ...]
    body: tuple[Assign | Dense, ...] = ()
    through: tuple[str, ...] = ()

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.unknowns

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        used = set(names_in(*self.residuals, *(end for ends in self.brackets for end in ends)))
        used.update(name for step in self.body for name in step.inputs)
        return tuple(sorted(used.difference(self.unknowns, *(step.outputs for step in self.body))))

    @property
    def is_simple(self) -> bool:
        """Whether there is one unknown and no body. Only then do the four views below exist."""
        return len(self.unknowns) == 1 and not self.body

    @property
    def name(self) -> str:
        return self._simple().unknowns[0]

    @property
    def residual(self) -> sympy.Expr:
        return self._simple().residuals[0]

    @property
    def low(self) -> sympy.Expr:
        return self._simple().brackets[0][0]

    @property
    def high(self) -> sympy.Expr:
        return self._simple().brackets[0][1]

    def _simple(self) -> Solve:
        if not self.is_simple:
            kind = "a root with a network inside" if self.body else "a system of equations"
            names = ", ".join(map(readable, self.unknowns))
            raise ModelError(f"This call does not take {kind}, as the one for {names} is.")
        return self


@dataclass(frozen=True, eq=False)
class Dense:
    """A stack of layers, or its partial derivative with respect to the inputs numbered in ``wrt``.

    ``network`` says which stack of the model this is: the node's first name and the member's
    number. Steps that evaluate one stack at different inputs share it. ``layers``
    is empty until the network has been fitted.
    """

    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    layers: tuple[Layer, ...]
    wrt: tuple[int, ...] = ()
    network: tuple[str, int] = ("", 0)


Step = Assign | Solve | Dense
Stacks = Mapping[tuple[str, int], Sequence[Layer]]


class Linked(Protocol):
    """A step, or anything else that defines some names from others."""

    @property
    def outputs(self) -> tuple[str, ...]: ...
    @property
    def inputs(self) -> tuple[str, ...]: ...


_Item = TypeVar("_Item", bound=Linked)


def needed(
    steps: Sequence[_Item], outputs: Iterable[str], given: Iterable[str] = ()
) -> tuple[_Item, ...]:
    """Return the steps that the outputs depend on, other than through ``given``, as they stand.

    They may be in any order, and form loops.
    """
    sources: dict[str, list[int]] = {}
    for index, step in enumerate(steps):
        for name in step.outputs:
            sources.setdefault(name, []).append(index)
    for name in given:
        sources.pop(name, None)
    wanted, kept = list(outputs), set[int]()
    while wanted:
        for index in set(sources.pop(wanted.pop(), ())) - kept:
            kept.add(index)
            wanted += steps[index].inputs
    return tuple(steps[index] for index in sorted(kept))


def dependents(
    steps: Iterable[Step], names: Iterable[str], given: Container[str] = ()
) -> tuple[Step, ...]:
    """Return the steps that depend on some names, other than through ``given``, in order."""
    moving, found = set(names), []
    for step in steps:
        if moving.intersection(step.inputs):
            moving.update(name for name in step.outputs if name not in given)
            found.append(step)
    return tuple(found)


def dense_in(steps: Iterable[Step]) -> list[Dense]:
    """Return every `Dense` step, those inside roots too."""
    inner = (step.body if isinstance(step, Solve) else (step,) for step in steps)
    return [step for group in inner for step in group if isinstance(step, Dense)]


def fitted_layers(step: Dense) -> tuple[Layer, ...]:
    if not step.layers:
        raise ModelError(
            f"The network for {step.network[0]!r} has no weights yet. "
            "Use the model that fit returns, or Net.from_weights."
        )
    return step.layers


@dataclass(frozen=True)
class Keyed:
    """A value that a cache knows by its key alone, such as an outline without the weights."""

    key: Hashable
    value: Any = field(compare=False)


def outline(step: Step) -> Hashable:
    """Return what two steps share if they differ only in their weights."""
    if isinstance(step, Dense):
        return step.outputs, step.inputs, step.wrt, step.network
    if isinstance(step, Solve):
        return step.unknowns, step.residuals, step.brackets, tuple(map(outline, step.body))
    return step


def with_stacks(steps: Iterable[Step], stacks: Stacks) -> tuple[Step, ...]:
    """Return the same steps with other layers for some networks."""

    def swapped(step: Any) -> Any:
        if isinstance(step, Dense) and step.network in stacks:
            return replace(step, layers=tuple(stacks[step.network]))
        if isinstance(step, Solve) and step.body:
            return replace(step, body=tuple(map(swapped, step.body)))
        return step

    return tuple(map(swapped, steps))


def readable(name: str) -> str:
    """Return a step's name as a message should show it."""
    return name.replace("`", "")
