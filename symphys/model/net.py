"""The network node."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from types import MappingProxyType
from typing import Any

import numpy as np
import sympy

from symphys.errors import LimitError, ModelError
from symphys.model.program.steps import Assign, Dense, Layer, Step
from symphys.model.values import (
    Bounds,
    as_bounds,
    as_count,
    as_name,
    as_number,
    one_of,
    saved_bounds,
)
from symphys.symbolic.atoms import number, symbol
from symphys.symbolic.operators import ACTIVATIONS, apply

MAX_WEIGHTS = 5_000_000
MAX_MEMBERS = 100
_DIRECTIONS = {1: 1, -1: -1, "increasing": 1, "decreasing": -1, "+": 1, "-": -1}
_CURVATURES = {1: 1, -1: -1, "convex": 1, "concave": -1}


class _Unasked(tuple[int, ...]):
    """Widths that the user did not give."""


@dataclass(frozen=True, eq=False, repr=False)
class Net:
    """A dense network that stands for the part of a model that is not known.

    Parameters
    ----------
    inputs
        Names of data columns or of other quantities of the model.
    hidden
        The width of each hidden layer. By default three layers of 20, or one small layer where
        `fit` finds that enough inside equations; ``resizable`` then says that it may choose.
    activation
        "tanh", "sigmoid", "softplus", "silu" or "relu".
    bounds
        ``(low, high)`` that every output stays between; either may be None.
    monotone
        For some inputs, +1 or "increasing", or -1 or "decreasing". Holds by construction.
    curvature
        For some inputs, "convex" or "concave". Holds by construction.
    log
        The inputs that enter as logarithms, or a dict of offsets c for ``log(x + c)``. By default
        `fit` chooses from the data.
    members
        How many networks to average. By default `fit` chooses.
    frozen
        `fit` leaves the weights alone.
    stacks
        The layers of each member, in the user's units. `fit` and `from_weights` fill this in.

    Examples
    --------
    >>> Net(["p1", "p2"], hidden=(6,), bounds=(0, 1))
    Net(p1, p2 -> 6 tanh, between 0 and 1, not fitted)
    """

    inputs: Sequence[str]
    hidden: Sequence[int] = _Unasked((20, 20, 20))
    activation: str = "tanh"
    bounds: Bounds | None = None
    monotone: Mapping[str, Any] = field(default_factory=dict)
    curvature: Mapping[str, Any] = field(default_factory=dict)
    log: Any = None
    members: int | None = None
    frozen: bool = False
    stacks: tuple[tuple[Layer, ...], ...] = ()
    resizable: bool = False

    def __post_init__(self) -> None:
        inputs = tuple(map(as_name, _listed(self.inputs)))
        if not inputs or len(set(inputs)) < len(inputs):
            raise ModelError(f"A network needs inputs, each named once, not {list(inputs)}.")
        hidden = tuple(as_count(width, "A layer's width") for width in _listed(self.hidden))
        members = len(self.stacks) or self.members
        if members is not None and as_count(members, "members") > MAX_MEMBERS:
            raise LimitError(f"{members} members are past the limit of {MAX_MEMBERS}.")
        size = (members or 1) * sum((a + 1) * b for a, b in pairwise((len(inputs), *hidden)))
        if size > MAX_WEIGHTS:
            raise LimitError(f"{size:,} weights are past the limit of {MAX_WEIGHTS:,}.")
        if self.frozen and not self.stacks:
            raise ModelError("A network can be frozen only once it has weights.")
        checked = {
            "inputs": inputs,
            "hidden": hidden,
            "resizable": (isinstance(self.hidden, _Unasked) or bool(self.resizable))
            and not self.stacks,
            "activation": _activation(self.activation, ACTIVATIONS),
            "bounds": as_bounds(self.bounds, "A network's bounds"),
            "monotone": _signs(self.monotone, inputs, _DIRECTIONS),
            "curvature": _signs(self.curvature, inputs, _CURVATURES),
            "log": _offsets(self.log, inputs),
            "members": members,
            "stacks": tuple(_checked_stack(stack, len(inputs)) for stack in self.stacks),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @classmethod
    def from_weights(
        cls,
        inputs: Sequence[str],
        weights: Sequence[Any],
        biases: Sequence[Any],
        activation: str | Sequence[str] = "tanh",
    ) -> Net:
        """Make a network from matrices of shape (in, out). The last layer is linear.

        ``activation`` may also list one name for every layer, with "identity" for a linear one.

        Examples
        --------
        >>> Net.from_weights(["x"], [[[1.0, -1.0]], [[2.0], [3.0]]], [[0.0, 0.5], [0.0]])
        Net(x -> 2 tanh)
        """
        if isinstance(activation, str):
            activation = [activation] * (len(weights) - 1) + ["identity"]
        if not len(weights) == len(biases) == len(activation):
            raise ModelError(
                f"{len(weights)} weight matrices, {len(biases)} biases and {len(activation)} "
                "activations do not make whole layers."
            )
        layers = _checked_stack(zip(weights, biases, activation, strict=True), len(_listed(inputs)))
        used = [layer.activation for layer in layers if layer.activation != "identity"]
        hidden = [layer.bias.size for layer in layers[:-1]]
        return cls(inputs, hidden, used[0] if used else "tanh", log=(), stacks=(layers,))

    def freeze(self) -> Net:
        """Return this network with weights that `fit` leaves alone."""
        return replace(self, frozen=True)

    def renamed(self, names: Mapping[str, str]) -> Net:
        def keyed(mapping: Any) -> Any:
            return mapping and {names.get(name, name): value for name, value in mapping.items()}

        return replace(
            self,
            inputs=[names.get(name, name) for name in self.inputs],
            monotone=keyed(self.monotone),
            curvature=keyed(self.curvature),
            log=keyed(self.log),
        )

    def outline(self, outputs: int) -> Hashable:
        """Return what two networks share if they lower to the same steps but for their weights."""
        widths = frozenset([outputs, *(stack[-1].bias.size for stack in self.stacks)])
        return self.inputs, tuple((self.log or {}).items()), self.bounds, self.members or 1, widths

    def lower(self, outputs: tuple[str, ...]) -> list[Step]:
        """Return the steps that compute ``outputs``: logarithms, each member, then the bounds."""
        for stack in self.stacks:
            if stack[-1].bias.size != len(outputs):
                raise ModelError(
                    f"The network for {', '.join(outputs)} has {stack[-1].bias.size} outputs. "
                    "Give one name for each, as in 'a, b'."
                )
        steps: list[Step] = []
        features = list(self.inputs)
        for name, offset in (self.log or {}).items():
            feature = features[self.inputs.index(name)] = f"log({name})` for {outputs[0]}"
            steps.append(Assign(feature, apply("log", symbol(name) + number(offset))))
        stacks = self.stacks or ((),) * (self.members or 1)
        if len(stacks) == 1 and self.bounds is None:
            return [*steps, Dense(outputs, tuple(features), stacks[0], network=(outputs[0], 0))]
        raw = [tuple(f"{name}` network {k + 1}" for name in outputs) for k in range(len(stacks))]
        for k, stack in enumerate(stacks):
            steps.append(Dense(raw[k], tuple(features), stack, network=(outputs[0], k)))
        for name, parts in zip(outputs, zip(*raw, strict=True), strict=True):
            mean = sympy.Add(*map(symbol, parts)) / len(parts)
            if self.bounds and len(parts) > 1:
                # With a name of its own, the mean's slope stays a square in second derivatives.
                steps.append(Assign(f"{name}` mean", mean))
                mean = symbol(steps[-1].outputs[0])
            steps.append(Assign(name, self.link(mean)))
        return steps

    def link(self, raw: sympy.Expr) -> sympy.Expr:
        """Return the rising function of the last layer that keeps an output within the bounds."""
        low, high = self.bounds or (-math.inf, math.inf)
        if math.isinf(high):
            return raw if math.isinf(low) else number(low) + apply("exp", raw)
        if math.isinf(low):
            return number(high) - apply("exp", -raw)
        return number(low) + (number(high) - number(low)) * apply("sigmoid", raw)

    def to_dict(self) -> dict[str, Any]:
        return {
            "inputs": list(self.inputs),
            "hidden": list(self.hidden),
            **({"resizable": True} if self.resizable else {}),
            "activation": self.activation,
            "bounds": saved_bounds(self.bounds),
            "monotone": dict(self.monotone),
            "curvature": dict(self.curvature),
            "log": None if self.log is None else dict(self.log),
            "members": self.members,
            "frozen": bool(self.frozen),
            "stacks": [
                [[weights.tolist(), bias.tolist(), name] for weights, bias, name in stack]
                for stack in self.stacks
            ],
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Net:
        return cls(**saved)

    def __reduce__(self) -> tuple[Any, ...]:
        return Net.from_dict, (self.to_dict(),)

    def __repr__(self) -> str:
        inputs = [f"log {name}" if name in (self.log or ()) else name for name in self.inputs]
        shape = f"{'-'.join(map(str, self.hidden))} {self.activation}" if self.hidden else "linear"
        details = [f"{', '.join(inputs)} -> {shape}"]
        if len(self.stacks) > 1:
            details.append(f"mean of {len(self.stacks)}")
        if self.bounds:
            details.append(f"between {self.bounds[0]:g} and {self.bounds[1]:g}")
        if self.frozen or not self.stacks:
            details.append("frozen" if self.frozen else "not fitted")
        return f"Net({', '.join(details)})"


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _activation(name: Any, allowed: Sequence[str]) -> str:
    return one_of(name.lower() if isinstance(name, str) else name, allowed, "an activation")


def _signs(given: Any, inputs: Sequence[str], words: Mapping[Any, int]) -> Mapping[str, int]:
    if not isinstance(given, Mapping) or not all(sign in list(words) for sign in given.values()):
        raise ModelError(f"Expected a dict from inputs to one of {list(words)}, not {given!r}.")
    return MappingProxyType(
        {one_of(name, inputs, "an input of the network"): words[s] for name, s in given.items()}
    )


def _offsets(log: Any, inputs: Sequence[str]) -> Mapping[str, float] | None:
    if log is None:
        return None
    if isinstance(log, bool):
        log = inputs if log else ()
    offsets = log if isinstance(log, Mapping) else dict.fromkeys(_listed(log), 0.0)
    return MappingProxyType(
        {
            one_of(name, inputs, "an input of the network"): as_number(offset, "An offset")
            for name, offset in offsets.items()
        }
    )


def _checked_stack(stack: Iterable[Sequence[Any]], width: int) -> tuple[Layer, ...]:
    layers = []
    for position, (weights, bias, activation) in enumerate(stack, 1):
        try:
            weights, bias = np.array(weights, float, order="C"), np.array(bias, float).reshape(-1)
        except (TypeError, ValueError, OverflowError):
            raise ModelError(f"Layer {position} is not a matrix and a vector of numbers.") from None
        if weights.shape != (width, bias.size) or not bias.size:
            raise ModelError(
                f"Layer {position} has weights of shape {weights.shape}, but {width} values come "
                f"in and its bias has {bias.size}. Weights have shape (in, out)."
            )
        if not (np.isfinite(weights).all() and np.isfinite(bias).all()):
            raise ModelError(f"Layer {position} holds a weight that is NaN or infinite.")
        weights.flags.writeable = bias.flags.writeable = False
        layers.append(Layer(weights, bias, _activation(activation, (*ACTIVATIONS, "identity"))))
        width = bias.size
    if not layers:
        raise ModelError("A network needs at least one layer of weights.")
    return tuple(layers)
