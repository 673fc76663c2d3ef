"""The points that a statement is about: a model, a box, conditions, and data to stay near."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import sympy

from symphys.data.columns import Data, Label, as_table, columns
from symphys.errors import DataError, ModelError
from symphys.kernels.threads import one_blas_thread
from symphys.model.model import Model, as_model
from symphys.model.program.steps import Assign, Dense
from symphys.model.rules import Rule, Rules, as_rules
from symphys.model.values import Box, Domain, as_box, as_number, held_at, saved_bounds
from symphys.symbolic.atoms import Array, Literal, number, symbol
from symphys.symbolic.operators import OPERATORS

_DECADES = 100.0
"""A positive input whose ends are further apart than this is handled through its logarithm."""
_HALFWAY = 4.0
"""Half of a range without end is taken to lie within sinh(4), or 27, units of its start."""
_FAR = 1e300


@dataclass(frozen=True, eq=False)
class Scope:
    """A domain, and the coordinates in which it is searched and split.

    Points have one row for each free input. Boxes are pairs of such arrays: low and high corners.
    If ``box`` is a part of the domain that the user gave, ``ranges`` is that domain.
    """

    model: Model
    box: Box
    where: tuple[Rule, ...] = ()
    rows: Mapping[str, Array] | None = None
    near: float | None = None
    logarithms: bool = True
    ranges: Box | None = None

    @classmethod
    def of(
        cls,
        model: Any,
        domain: Domain | None,
        where: Rules = (),
        data: Data = None,
        near: float | None = None,
        unbounded: bool = False,
    ) -> Scope:
        """Check a user's description of a domain, whose ranges may be ``unbounded``."""
        given = as_model(model)
        model = given.rates()
        rows, ranges = None, as_box(domain, sides_of(model), unbounded and near is None)
        if data is not None:
            model.check_columns(table := as_table(data))
            is_traced = given.states and not all(name in table for name in given.states)
            rows = columns(given.trace(table) if is_traced else table, model.inputs)
            if not all(map(len, rows.values())):
                raise DataError("The data have no rows.")
            seen = {name: (values.min(), values.max()) for name, values in rows.items()}
            ranges = seen | model.domain | ranges
        if near is not None:
            if rows is None:
                raise ModelError("near needs the rows to stay near. Pass data as well.")
            if (near := as_number(near, "near")) <= 0:
                raise ModelError(
                    f"near is a share of each input's range, above zero, so not {near:g}."
                )
        return cls(model, model.box(ranges, unbounded), as_rules(where or ()), rows, near)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Silence overflow and NaN, which enclosures expect, and keep BLAS on one thread."""
        with np.errstate(all="ignore"), one_blas_thread() if self.model.nets else nullcontext():
            yield

    def narrowed(self, box: Box) -> Scope:
        """Return the scope with other ranges for some inputs, and the same reach round each row."""
        return replace(self, box=self.box | box, ranges=self.ranges or self.box)

    def groups(self) -> Iterator[tuple[dict[str, Label], Scope]]:
        """Yield the labels of each group and its own scope; just one if nothing is per group.

        A column of groups that is also an input is held at the label, and a group whose label is
        outside the domain is left out.
        """
        groups, found = self.model.groups, False
        for labels in product(*(known or [""] for known in groups.values())):
            chosen = dict(zip(groups, labels, strict=True))
            held = held_at(chosen, self.model.inputs)
            own = replace(self.narrowed(held), model=self.model.select(chosen)) if chosen else self
            within = all(self.box[k][0] <= at <= self.box[k][1] for k, (at, _) in held.items())
            if within and (not held or self.near is None or own._near_rows.size):
                found = True
                yield chosen, own
        if not found:
            known = "; ".join(f"{k} = {v}" for k, v in groups.items() if k in self.box)
            raise ModelError(f"The domain holds none of the groups ({known}). Widen it.")

    @cached_property
    def free(self) -> tuple[str, ...]:
        return tuple(name for name, (low, high) in self.box.items() if low < high)

    @cached_property
    def fixed(self) -> dict[str, float]:
        return {name: low for name, (low, high) in self.box.items() if low == high}

    @cached_property
    def whole(self) -> Array:
        """The domain's one box."""
        return np.array([self.box[name] for name in self.free]).reshape(-1, 2).T[:, :, None]

    @cached_property
    def offsets(self) -> dict[int, float]:
        """For each free input that is handled through ``log(x + c)``, its place and c."""
        steps = self.model.steps
        linear = {name for step in steps if isinstance(step, Dense) for name in step.inputs}
        logged = dict(filter(None, (_logged(s.expression) for s in steps if isinstance(s, Assign))))
        offsets = {}
        for position, name in enumerate(self.free if self.logarithms else ()):
            offset = logged.get(name, 0.0)
            low, high = (end + offset for end in self.box[name])
            if (
                name not in linear
                and math.inf > high > low * (2 if name in logged else _DECADES) > 0
            ):
                offsets[position] = offset
        return offsets

    @cached_property
    def unbounded(self) -> dict[int, float]:
        """For each free input without an end, its place and the value that it is measured from."""
        finite = ([end for end in self.box[name] if math.isfinite(end)] for name in self.free)
        return {place: sum(ends, 0.0) for place, ends in enumerate(finite) if len(ends) < 2}

    def warped(self, points: Array) -> Array:
        """Return coordinates in which equal steps matter equally."""
        result = points / 2
        for position, offset in self.offsets.items():
            result[..., position, :] = np.log(points[..., position, :] + offset)
        for position, origin in self.unbounded.items():
            size = np.arcsinh((points[..., position, :] - origin) / (abs(origin) or 1))
            result[..., position, :] = np.sign(size) * (1 - _HALFWAY / (_HALFWAY + np.abs(size)))
        return result

    def unwarped(self, coordinates: Array) -> Array:
        result = coordinates * 2
        for position, offset in self.offsets.items():
            result[..., position, :] = np.exp(coordinates[..., position, :]) - offset
        for position, origin in self.unbounded.items():
            share = coordinates[..., position, :]
            size = np.sinh(_HALFWAY * share / np.maximum(1 - np.abs(share), 1e-9))
            result[..., position, :] = np.clip(origin + (abs(origin) or 1) * size, -_FAR, _FAR)
        return result

    @cached_property
    def extent(self) -> Array:
        low, high = self.warped(self.whole)
        return np.maximum(high - low, np.finfo(float).tiny)

    def widths(self, boxes: Array) -> Array:
        """Return each side as a share of the domain's."""
        low, high = self.warped(boxes)
        return (high - low) / self.extent

    def volume(self, boxes: Array) -> float:
        """Return the share of the domain's one box that some boxes take up."""
        return float(self.widths(boxes).prod(axis=0).sum())

    def empty(self) -> ModelError:
        conditions = " and ".join(map(str, self.where))
        return ModelError(f"No point of the domain meets {conditions}. Widen one or the other.")

    def inside(self, boxes: Array, shares: Any) -> Array:
        """Return the point at a share of the way along each side of each box."""
        start, end = self.warped(boxes)
        points = np.clip(self.unwarped(start + (end - start) * shares), *boxes)
        ends = np.where(np.isinf(boxes), points, boxes) if self.unbounded else boxes
        return np.where(shares <= 0, ends[0], np.where(shares >= 1, ends[1], points))

    @cached_property
    def cells(self) -> Array:
        """The boxes that make up the domain: one, or one round each row of data."""
        if self.near is None or not self.free:
            return self.whole
        if not self._near_rows.size:
            raise ModelError(f"No row of the data is within near={self.near:g} of the domain.")
        return np.unique(self._near_rows[:, [name in self.free for name in self.box]], axis=2)

    @cached_property
    def _near_rows(self) -> Array:
        """The part of the domain that is near each row, if any, with a side for every input."""
        assert self.rows is not None and self.near is not None
        centres = np.array([self.rows[name] for name in self.box])
        whole = np.array(list(self.box.values())).T[:, :, None]
        start, end = np.array([(self.ranges or self.box)[name] for name in self.box]).T[:, :, None]
        # An input that the user fixed has no range to take a share of, and rules out no row.
        reach = np.where(start < end, self.near * (end / 2 - start / 2) * 2, np.inf)
        low, high = np.maximum(centres - reach, whole[0]), np.minimum(centres + reach, whole[1])
        return np.array([low, high])[:, :, (low <= high).all(axis=0)]

    def nearest_row(self, point: Mapping[str, Any]) -> tuple[int, float] | None:
        """Return the closest row and its greatest gap in one input, as a share of that range."""
        if self.rows is None or not self.free:
            return None
        place = np.array([[float(point[name])] for name in self.free])
        rows, (low, high) = np.array([self.rows[name] for name in self.free]), self.whole
        gaps = (np.abs(rows / 2 - place / 2) / (high / 2 - low / 2)).max(axis=0)
        return int(gaps.argmin()), float(gaps.min())

    def columns(self, points: Array) -> dict[str, Any]:
        return dict(zip(self.free, points, strict=True)) | self.fixed

    def named(self, point: Array) -> dict[str, float]:
        """Return one point as a value for every input."""
        values = self.columns(point)
        return {name: float(values[name]) + 0.0 for name in self.box}

    def shifted(self, position: int) -> sympy.Expr:
        """Return ``x + c`` for an input that is handled through its logarithm."""
        return symbol(self.free[position]) + number(self.offsets[position])

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": self.model.to_dict(),
            "domain": {name: saved_bounds(ends) for name, ends in self.box.items()},
            "where": [rule.text for rule in self.where],
            "rows": self.rows and {name: values.tolist() for name, values in self.rows.items()},
            "near": self.near,
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Scope:
        if not isinstance(saved["rows"], dict | None):
            raise ModelError("An audit's rows are saved as a column for each input.")
        model = Model.from_dict(saved["model"])
        domain = saved["domain"]
        if isinstance(domain, dict):
            domain = {name: _restored(ends) for name, ends in domain.items()}
        return cls.of(model, domain, saved["where"], saved["rows"], saved["near"], unbounded=True)


def sides_of(model: Model) -> tuple[str, ...]:
    """Return the names that a domain may hold: in a model of rates, time and the like as well."""
    return (*model.inputs, *(model.flow.idle if model.flow else ()))


def _restored(ends: Any) -> Any:
    """A range without end is saved with None in its place."""
    if not isinstance(ends, list) or len(ends) != 2:
        return ends
    return [
        far if end is None else end for end, far in zip(ends, (-math.inf, math.inf), strict=True)
    ]


def _logged(expression: sympy.Expr) -> tuple[str, float] | None:
    """Return x and c if the expression is ``log(x + c)``."""
    if not isinstance(expression, OPERATORS["log"].function):
        return None
    offset, name = expression.args[0].as_independent(sympy.Symbol, as_Add=True)
    sign, size = offset.as_coeff_Mul()
    if not name.is_Symbol or not (size == 1 or isinstance(size, Literal)):
        return None
    return name.name, float(sign) * getattr(size, "value", 1.0)
