"""A fit's intervals as expressions of its model, so that a proof can use them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy

from symphys.model.model import Model
from symphys.model.param import Param
from symphys.symbolic.atoms import Array, At, Slope, number, replaced, symbol
from symphys.symbolic.operators import apply
from symphys.symbolic.printing import source_text
from symphys.training.problem.coordinates import Coordinates
from symphys.training.rows.targets import Target
from symphys.training.uncertainty.bands import Calibrated
from symphys.training.uncertainty.links import VALUE, from_target
from symphys.training.uncertainty.scatter import quantile, student
from symphys.training.uncertainty.spread import Spread

_MOST_PARAMETERS = 12
_PART, _FACTOR, _VALUE_OF = "interval part ", "interval factor ", "value of "
_SHORT = number(1 - 1e-8)
"""Keeps an end inside the interval, which is computed with other rounding errors."""

Ends = dict[sympy.Expr, tuple[sympy.Expr, ...]]


def interval_of(
    fit: Any, term: sympy.Expr, table: Mapping[str, Any], level: float
) -> tuple[Array, Array]:
    """Return the interval of a term. For ``y(x=1)`` it is that of y, in rows where x is 1."""
    if isinstance(term, At) and term.values.keys() <= table.keys():
        moved = {name: fit.model.evaluate(value, table) for name, value in term.values.items()}
        return interval_of(fit, term.args[0], {**table, **moved}, level)
    return fit.interval(table, level, of=term.name if term.is_Symbol else source_text(term))


def inner_ends(fit: Any, terms: Sequence[sympy.Expr], level: float) -> tuple[Model, Ends]:
    """Return the fit's model with more quantities, and two for each term that lie in its interval.

    For a law and for a family they are the interval's ends. For a network they are where its noise
    alone would put them. A term for which nothing is known is left out.
    """
    model, floors, ends = fit.model, _Floors(fit, level), {}
    for term in terms:
        subject, values = term, {}
        if isinstance(term, At) and term.values.keys() <= set(model.inputs):
            subject, values = term.args[0], term.values
        if pair := floors.ends(subject):
            ends[term] = tuple(replaced(end, values) if values else end for end in pair)
    params = {name: own for name, own in model.params.items() if name not in floors.nodes}
    nodes = {**floors.nodes, **model.nodes}
    return Model(nodes, params | floors.params, model.requires, model.domain), ends


def without_ends(model: Model) -> Model:
    """Return the fit's own model, from one that `inner_ends` made."""
    if not any(name.startswith(_PART) for name in model.quantities):
        return model
    moved = {name for name in model.quantities if _VALUE_OF + name in model.params}
    nodes = {
        names: node
        for names, node in model.nodes.items()
        if not names[0].startswith(_PART) and names[0] not in moved
    }
    own = {_VALUE_OF + name: name for name in moved}
    params = {
        own.get(k, k): v for k, v in model.params.items() if not k.startswith((_PART, _FACTOR))
    }
    return Model(nodes, params, model.requires, model.domain)


class _Floors:
    """The ``nodes`` and ``params`` that the ends need."""

    def __init__(self, fit: Any, level: float) -> None:
        self.fit, self.level = fit, level
        self.nodes: dict[Any, Any] = {}
        self.params: dict[str, Param] = {}
        self._known: dict[sympy.Expr, list[sympy.Expr]] = {}

    def _named(self, definition: Any) -> sympy.Symbol:
        self.nodes[name := f"{_PART}{len(self.nodes) + 1}"] = definition
        return symbol(name)

    def ends(self, subject: sympy.Expr) -> list[sympy.Expr]:
        if subject not in self._known:
            targets = self.fit.observations.targets
            place, carrier, link = carrier_of(self.fit.model, targets, subject)
            half = self._half_width(carrier, place)
            shifts = () if half is None else (-(half := self._named(_SHORT * half)), half)
            ends = (link.xreplace({VALUE: carrier + shift}) for shift in shifts)
            self._known[subject] = list(map(self._named, ends))
        return self._known[subject]

    def _half_width(self, carrier: sympy.Expr, place: int | None) -> sympy.Expr | None:
        spread = self.fit.spread
        if isinstance(spread, Calibrated) and place is not None and len(spread.errors):
            size = number(quantile(spread.errors, self.level))
            return size * self._named(spread.scale) if spread.scale else size
        if not isinstance(spread, Spread) or spread.loss == "poisson":
            return None
        if not all(math.isfinite(noise.size) for noise in spread.noises):
            return None
        # The interval of a network with bounds is even on another scale.
        bounded = any(net.bounds and carrier == symbol(k) for k, net in spread.model.nets.items())
        if stated := getattr(self.fit, "standard_error", None):
            multiplier = number(student(spread.freedom, self.level))
            parts = [] if place is None else [multiplier * self._named(stated)]
        else:
            parts = [] if bounded and place is None else self._by_parameters(spread, carrier)
        if place is not None:
            parts.append(_by_noise(spread, carrier, place, self.level))
        return sympy.sqrt(sympy.Add(*(part**2 for part in parts))) if parts else None

    def _by_parameters(self, spread: Spread, carrier: sympy.Expr) -> list[sympy.Expr]:
        """Return independent parts of the error that a law's parameters leave."""
        model, covariance = spread.model, spread.covariance
        coordinates = Coordinates(model, spread.rows.points)
        free, columns = coordinates.free, {own.per for own in coordinates.free.values()} - {None}
        if not covariance or covariance.roots is not None or len(columns) > 1:
            return []
        if not 0 < len(free) <= _MOST_PARAMETERS:
            return []
        column = next(iter(columns), None)
        labels = coordinates.labels[column] if column else [""]
        roots = []
        for code in range(len(labels)):
            rows = [coordinates.places[k].start + code * bool(own.per) for k, own in free.items()]
            roots.append(np.linalg.qr(covariance.factor[rows].T, mode="r"))
        factors = student(spread.freedom, self.level) * np.stack(roots, axis=-1)

        def entry(values: Array) -> sympy.Expr:
            if not (column and values.any()):
                return number(values[0])
            each = dict(zip(labels, values.tolist(), strict=True))
            name = f"{_FACTOR}{len(self.params) + 1}"
            self.params[name] = Param(0, fixed=True, per=column, values=each)
            return symbol(name)

        # A derivative is taken by a quantity, so each parameter becomes one.
        self.nodes |= {name: symbol(f"{_VALUE_OF}{name}") for name in free}
        self.params |= {f"{_VALUE_OF}{name}": own for name, own in free.items()}
        slopes = [
            self._named(Slope(carrier, symbol(name)) * (symbol(name) if own.log else 1))
            for name, own in free.items()
        ]
        return [
            sympy.Add(*(entry(values) * slope for values, slope in zip(row, slopes, strict=True)))
            for row in factors
        ]


def _by_noise(spread: Spread, carrier: sympy.Expr, place: int, level: float) -> sympy.Expr:
    noise, size = spread.noises[place], float(spread.multipliers(level)[place])
    if noise.weighted:
        size /= spread.rows.precisions[place].max()
    if not spread.covariance and spread.posterior:
        size *= spread.posterior.levels[place]
    if not (growth := noise.growth):
        return number(size * noise.size)
    share = apply(
        "min", apply("relu", (carrier - number(growth.low)) / number(growth.span)), number(1)
    )
    return number(size * noise.size) * (1 + number(growth.ratio - 1) * share)


def carrier_of(
    model: Model, targets: Sequence[Target], subject: sympy.Expr
) -> tuple[int | None, sympy.Expr, sympy.Expr]:
    """Return the target on whose scale an interval is even, that scale, and the way back."""
    links = [(place, from_target(model, own, subject)) for place, own in enumerate(targets)]
    place, link = min(links, key=lambda pair: (pair[1] is None, pair[1] != VALUE))
    return (None, subject, VALUE) if link is None else (place, targets[place].expression, link)
