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
from symphys.training.networks.network import Network, NetworkKey
from symphys.training.optimisers.interface import Prior, Space
from symphys.training.rows.points import Points

_LOG_LIMIT = 690.0
_MANY_VALUES = 60
"""Past this many, the values of one column's groups are solved for group by group."""


class Slot(NamedTuple):
    """One physical value: a parameter, or one group's value of it."""

    name: str
    label: Label | None
    param: Param

    def __str__(self) -> str:
        return self.name if self.label is None else f"{self.name}[{self.label}]"


class Coordinates:
    """The free parameters, as logarithms where asked, and then each network's weights.

    If one column has many groups, its parameters come first, and ``grouped_by`` names it.
    """

    def __init__(
        self, model: Model, points: Points, networks: Mapping[NetworkKey, Network] | None = None
    ) -> None:
        self.model, self.networks = model, dict(networks or {})
        self.labels = {column: labels for column, (labels, _) in points.groups.items()}
        free = {name: param for name, param in model.params.items() if not param.fixed}
        columns = [param.per for param in free.values() if param.per]
        counts = {column: columns.count(column) * len(self.labels[column]) for column in columns}
        largest = max(counts, key=lambda column: counts[column], default="")
        self.grouped_by = largest if counts.get(largest, 0) > _MANY_VALUES else ""
        self.free = dict(sorted(free.items(), key=lambda item: item[1].per != self.grouped_by))
        self.slots: list[Slot] = []
        self.places: dict[str, slice] = {}
        for name, param in self.free.items():
            labels = self.labels[param.per] if param.per else [None]
            self.places[name] = slice(len(self.slots), len(self.slots) + len(labels))
            self.slots += [Slot(name, label, param) for label in labels]
        self.physical = self.size = len(self.slots)
        self.logs = np.array([slot.param.log for slot in self.slots], bool)
        ends = np.array(list(map(_ends, self.slots))).reshape(-1, 4).T
        self.spans: dict[NetworkKey, slice] = {}
        for key, network in self.networks.items():
            self.spans[key] = slice(self.size, self.size + network.size)
            self.size += network.size
        whole = np.empty((4, self.size))
        is_log, is_weight = np.zeros(self.size, bool), np.zeros(self.size, bool)
        whole[:, : self.physical], is_log[: self.physical] = ends, self.logs
        self.start, low, high, units = whole[0], whole[1], whole[2], whole[3]
        for key, span in self.spans.items():
            network = self.networks[key]
            low[span], high[span] = network.bounds
            if network.start is None:
                self.start[span], units[span] = np.clip(0.0, *network.bounds), 1.0
                is_weight[span] = True
            else:
                self.start[span] = network.start
                units[span] = np.where(network.start == 0, 1.0, np.abs(network.start))
        groups = columns.count(self.grouped_by), len(self.labels.get(self.grouped_by, ()))
        self.space = Space(low, high, units, is_log, is_weight, *groups)

    def decay(self, strength: float, centre: Array | float = 0.0) -> Prior:
        """Return the prior that draws the networks' weights towards a centre."""
        return Prior(strength * self.space.is_weight, centre)

    @property
    def is_linear(self) -> np.ndarray:
        """Which coordinates are physical or in a last layer, where a fit is nearly quadratic."""
        chosen = np.arange(self.size) < self.physical
        for key, span in self.spans.items():
            chosen[span][self.networks[key].stack.cuts[-1][0] :] = True
        return chosen

    def values(self, vector: Array) -> Array:
        """Return each slot's value in the user's units."""
        physical = vector[: self.physical]
        if not np.count_nonzero(self.logs):
            return physical.copy()
        return np.exp(physical, out=physical.copy(), where=self.logs)

    def model_at(self, vector: Array, seen: Any = None) -> Model:
        """Return the model that a vector stands for."""
        values, params = self.values(vector), {}
        for name, param in self.free.items():
            own = values[self.places[name]]
            own = (np.clip(own, *param.bounds) if param.bounds else own).tolist()
            if param.per:
                labelled = dict(zip(self.labels[param.per], own, strict=True))
                params[name] = replace(param, values=labelled)
            else:
                params[name] = param.at(own[0])
        stacks: dict[str, list[Any]] = {}
        for (name, member), network in self.networks.items():
            stacks.setdefault(name, []).append(network.layers(vector[self.spans[name, member]]))
        nets = {k: replace(self.model.nets[k], stacks=tuple(v)) for k, v in stacks.items()}
        return self.model.updated(params, nets, seen)


def _ends(slot: Slot) -> tuple[float, float, float, float]:
    """Return the start, the bounds and the typical size of a coordinate."""
    param = slot.param
    start = param.start if slot.label is None else param.values.get(slot.label, param.start)
    low, high = param.bounds or (-math.inf, math.inf)
    if not param.log:
        return start, low, high, abs(start) or 1.0
    least = math.log(low) if low > 0 else min(-_LOG_LIMIT, math.log(start))
    most = math.log(high) if high < math.inf else max(_LOG_LIMIT, math.log(start))
    return math.log(start), least, most, 1.0
