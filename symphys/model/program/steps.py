"""The three kinds of step that every model lowers to, and that every arithmetic evaluates.

Names that symphys makes up hold a back-quote, which a user's name cannot.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import sympy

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
    """The value of ``name`` between ``low`` and ``high`` at which ``residual`` is zero."""

    name: str
    residual: sympy.Expr
    low: sympy.Expr
    high: sympy.Expr

    @property
    def outputs(self) -> tuple[str, ...]:
        return (self.name,)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        used = names_in(self.residual, self.low, self.high)
        return tuple(name for name in used if name != self.name)


@dataclass(frozen=True, eq=False)
class Dense:
    """A stack of layers, or its partial derivative with respect to the inputs numbered in ``wrt``.

    ``network`` says which stack of the model this is: the node's first name and the member's
    number. ``layers`` is empty until the network has been fitted.
    """

    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    layers: tuple[Layer, ...]
    wrt: tuple[int, ...] = ()
    network: tuple[str, int] = ("", 0)


Step = Assign | Solve | Dense


def needed(steps: Sequence[Step], outputs: Iterable[str]) -> tuple[Step, ...]:
    """Return the steps that the outputs depend on, in order."""
    wanted = set(outputs)
    kept = []
    for step in reversed(steps):
        if wanted.intersection(step.outputs):
            wanted.update(step.inputs)
            kept.append(step)
    return tuple(reversed(kept))


def readable(name: str) -> str:
    """Return a step's name as a message should show it."""
    return name.replace("`", "")
