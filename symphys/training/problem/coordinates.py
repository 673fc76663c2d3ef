"""Everything that a fit may change, laid out as one vector."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from symphys.data.columns import Label
from symphys.model.model import Model
from symphys.model.param import Param
from symphys.symbolic.atoms import Array
from symphys.training.problem.networks import Constant, Network
from symphys.training.problem.observations import Observations
from symphys.training.problem.sweep import NetworkKey

_LOG_LIMIT = 690.0


class Slot(NamedTuple):
    """One physical value: a parameter, or one group's value of it."""

    name: str
    label: Label | None
    param: Param

    def __str__(self) -> str:
        return self.name if self.label is None else f"{self.name}[{self.label}]"


class Coordinates:
    """The free parameters, as logarithms where asked, and then each network's weights."""

    def __init__(
        self,
        model: Model,
        observations: Observations,
        networks: Mapping[NetworkKey, Network | Constant] | None = None,
    ) -> None:
        self.model = model
        self.networks = dict(networks or {})
        self.free = {name: param for name, param in model.params.items() if not param.fixed}
        self.slots: list[Slot] = []
        self.first: dict[str, int] = {}
        for name, param in self.free.items():
            self.first[name] = len(self.slots)
            groups = observations.groups[param.per][0] if param.per else [None]
            self.slots += [Slot(name, label, param) for label in groups]
        self.physical = self.size = len(self.slots)
        self.logs = np.array([slot.param.log for slot in self.slots], bool)
        self.start, self.low, self.high = np.array(list(map(_ends, self.slots))).reshape(-1, 3).T
        self.spans: dict[NetworkKey, slice] = {}
        for key, network in self.networks.items():
            self.spans[key] = slice(self.size, self.size + network.size)
            self.size += network.size
            start = network.start if isinstance(network, Constant) else np.zeros(network.size)
            self.start = np.concatenate([self.start, start])
            self.low = np.concatenate([self.low, network.bounds[0]])
            self.high = np.concatenate([self.high, network.bounds[1]])
        self.is_weight = np.zeros(self.size, bool)
        for key, span in self.spans.items():
            self.is_weight[span] = isinstance(self.networks[key], Network)
        self.is_log = np.zeros(self.size, bool)
        self.is_log[: self.physical] = self.logs

    def values(self, vector: Array) -> Array:
        """Return each slot's value in the user's units."""
        physical = vector[: self.physical]
        return np.exp(physical, out=physical.copy(), where=self.logs)

    def units(self) -> Array:
        """Return a typical size for each coordinate, for solvers that cannot find their own."""
        return np.where(self.is_log | self.is_weight | (self.start == 0), 1.0, np.abs(self.start))

    def model_at(self, vector: Array, seen: Any = None) -> Model:
        """Return the model that a vector stands for."""
        values = self.values(vector).tolist()
        params = {}
        for name, param in self.free.items():
            low, high = param.bounds or (-math.inf, math.inf)
            own: dict[Any, float] = {
                slot.label: min(max(value, low), high)
                for slot, value in zip(self.slots, values, strict=True)
                if slot.name == name
            }
            params[name] = (
                replace(param, values=own) if param.per else replace(param, start=own[None])
            )
        stacks: dict[str, list[Any]] = {}
        for (name, member), network in self.networks.items():
            if isinstance(network, Network):
                stacks.setdefault(name, []).append(network.layers(vector[self.spans[name, member]]))
        nets = {k: replace(self.model.nets[k], stacks=tuple(v)) for k, v in stacks.items()}
        return self.model.updated(params, nets, seen)


def _ends(slot: Slot) -> tuple[float, float, float]:
    param = slot.param
    start = param.start if slot.label is None else param.values.get(slot.label, param.start)
    low, high = param.bounds or (-math.inf, math.inf)
    if not param.log:
        return start, low, high
    least = math.log(low) if low > 0 else min(-_LOG_LIMIT, math.log(start))
    most = math.log(high) if high < math.inf else max(_LOG_LIMIT, math.log(start))
    return math.log(start), least, most
