"""The settings from which experiments are chosen."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from symphys.data.columns import Label
from symphys.design.optima.landscape import Landscape
from symphys.design.settings import Labels, groups_of
from symphys.errors import ModelError
from symphys.expansion.series.error_search import scattered
from symphys.proof.claims.scope import Scope
from symphys.symbolic.atoms import Array

_COUNT, _LEAST_IN_A_GROUP = 1024, 32
_DRAWS = 5
_NUDGE = 1e-6


class Region:
    """The allowed settings of some inputs, in each group, at which ``read`` has a value."""

    def __init__(self, scope: Scope, allowed: Labels, inputs: Sequence[str], read: str) -> None:
        idle = {k: (high, high) for k, (_, high) in scope.box.items() if k not in inputs}
        self.scope, self.inputs = scope.narrowed(idle), inputs
        self.groups = [(k, Landscape(own, read)) for k, own in groups_of(self.scope, allowed)]

    def _table(self, scope: Scope, points: Array, labels: Mapping[str, Label]) -> pd.DataFrame:
        columns = scope.columns(points)
        ordered = {name: columns[name] for name in self.inputs}
        return pd.DataFrame({**ordered, **labels}, index=range(points.shape[1]))

    def scattered(self) -> pd.DataFrame:
        """Return settings throughout the region, many of them on its edges and corners."""
        count = max(_COUNT // len(self.groups), _LEAST_IN_A_GROUP)
        tables = []
        for labels, landscape in self.groups:
            own, sides = landscape.scope, len(landscape.scope.free)
            # A narrow region needs more draws to hold as many.
            for draw in range(_DRAWS):
                shares = _shares(sides, count * 4**draw)
                points = own.inside(own.whole, shares)
                if own.offsets:
                    even = replace(own, logarithms=False).inside(own.whole, shares[:, ::2])
                    points = np.hstack([points, even])
                points = _allowed(landscape, points)
                if not sides or points.shape[1] >= count // 4:
                    break
            tables.append(self._table(own, points[:, : 2 * count], labels))
        if not len(table := pd.concat(tables, ignore_index=True).drop_duplicates()):
            conditions = " and ".join(map(str, self.scope.where)) or "the model's requirements"
            raise ModelError(
                f"No setting was found that meets {conditions}. Widen the domain, or pass "
                "candidates of your own."
            )
        return table

    def around(self, chosen: pd.DataFrame, reach: float) -> pd.DataFrame:
        """Return settings near some others, up to a share of each range away."""
        tables = []
        for labels, landscape in self.groups:
            own = landscape.scope
            rows = chosen[(chosen[list(labels)] == pd.Series(labels, dtype=object)).all(axis=1)]
            if not (own.free and len(rows)):
                continue
            points = rows[list(own.free)].drop_duplicates().to_numpy(float).T
            shares = (own.warped(points) - own.warped(own.whole)[0]) / own.extent
            steps = np.kron(np.eye(len(own.free)), reach * np.linspace(-1, 1, 17))
            moved = (shares[:, :, None] + steps[:, None]).reshape(len(own.free), -1)
            tables.append(
                self._table(own, _allowed(landscape, own.inside(own.whole, moved)), labels)
            )
        return pd.concat([chosen, *tables], ignore_index=True)

    def allows(self, table: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
        """Return which rows of a table meet the conditions, and lie in these inputs' ranges."""
        met = np.zeros(len(table), bool)
        for labels, landscape in self.groups:
            own = landscape.scope
            rows = (table[list(labels)] == pd.Series(labels, dtype=object)).all(axis=1).to_numpy()
            if rows.any():
                points = table.loc[rows, list(own.free)].to_numpy(float).T
                met[rows] = landscape.meets(landscape(points))
        for name in names:
            met &= table[name].between(*self.scope.box[name]).to_numpy()
        return met


def _shares(sides: int, count: int) -> Array:
    if sides <= 1:
        return np.linspace(0, 1, min(count // 4, 2**14) + 1 if sides else 1)[None][:sides]
    spread = scattered(sides, count)
    corners = np.array(list(product((0, 1), repeat=sides if 2**sides <= count // 4 else 0)))
    return np.hstack([corners.reshape(-1, sides).T, (1.2 * spread - 0.1).clip(0, 1)])


def _allowed(landscape: Landscape, points: Array) -> Array:
    """Move points onto any equalities, by Newton's method, and keep those that meet everything."""
    scope, (sides, count) = landscape.scope, points.shape
    low, high = scope.whole
    for _ in range(12 if sides and landscape.is_equality.any() else 0):
        values, steps = landscape(points), _NUDGE * (high - low) * np.eye(sides)
        binding = landscape.is_equality[:, None] & landscape.nearest_parts(values)
        moved = np.stack([landscape(points + step[:, None]) for step in steps.T], axis=-1)
        slopes = np.nan_to_num(
            (moved - values[..., None]) * binding[..., None] / _NUDGE, posinf=0, neginf=0
        )
        misses = np.nan_to_num(values * binding, posinf=0, neginf=0).T[..., None]
        slopes = slopes.transpose(1, 0, 2)
        # An input that the step would push past its end stays there, and the others make up for it.
        push = -(np.linalg.pinv(slopes) @ misses)[..., 0].T
        slopes *= ~((points <= low) & (push < 0) | (points >= high) & (push > 0)).T[:, None]
        points = (points - (high - low) * (np.linalg.pinv(slopes) @ misses)[..., 0].T).clip(
            low, high
        )
    return points[:, landscape.meets(landscape(points))] if count else points
