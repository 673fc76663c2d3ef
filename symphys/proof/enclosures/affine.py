"""Enclosures that remember how a quantity moves with each side of its box.

Intervals alone forget that two quantities rise together, and their excess shrinks only in
proportion to the box. The excess of an affine form shrinks with its square.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np

from symphys.proof.enclosures.intervals import Interval
from symphys.symbolic.atoms import Array
from symphys.symbolic.range_rules import ABSOLUTE_ERROR

_UNBOUNDED_BLAME = 1e100


def rounding(operations: int) -> float:
    """Return a bound on the relative error of a sum or product of so many terms, with room."""
    return (operations + 16) * 2.0**-52


@dataclass(frozen=True)
class Form:
    """The quantity is within ``error`` of ``centre + slopes @ e``.

    ``e`` is the point's place in its box, from -1 to 1 along each side. ``blame`` shares the
    error out among the sides; it guides splitting and is no part of any proof. The last axis of
    each array runs over boxes.
    """

    centre: Array
    slopes: Array
    error: Array
    blame: Array

    @cached_property
    def radius(self) -> Array:
        return (np.abs(self.slopes).sum(axis=0) + self.error) * (1 + rounding(len(self.slopes)))

    @cached_property
    def size(self) -> Array:
        return np.abs(self.centre) + self.radius

    @cached_property
    def spread(self) -> Array:
        """How much each side of the box moves the quantity."""
        return np.abs(self.slopes) + self.blame


@dataclass(frozen=True, slots=True)
class Enclosure:
    """A quantity's range over each box and, unless only ranges are wanted, its affine form."""

    range: Interval
    form: Form | None = None


def centred(interval: Interval) -> tuple[Any, Any]:
    """Return a centre and a radius that cover an interval."""
    centre = interval.low / 2 + interval.high / 2
    radius = np.maximum(interval.high - centre, centre - interval.low)
    return centre, radius * (1 + rounding(0))


def shares(weights: Array) -> Array:
    """Scale each box's weights to add up to one, or leave them zero."""
    return weights / (weights.sum(axis=0) + ABSOLUTE_ERROR)


def flat(interval: Interval, spread: Array) -> Form:
    """Return the form that says no more than an interval does."""
    centre, radius = (np.broadcast_to(part, spread.shape[1:]) for part in centred(interval))
    blame = shares(spread) * np.fmin(radius, _UNBOUNDED_BLAME)
    return Form(centre, np.zeros_like(spread), radius, blame)


def side(interval: Interval, position: int, count: int) -> Enclosure:
    """Return the quantity that runs along one of a box's sides."""
    centre, radius = centred(interval)
    slopes = np.zeros((count, len(centre)))
    endless = ~np.isfinite(radius)
    slopes[position] = np.where(endless, 0, radius)
    blank = np.broadcast_to(0.0, slopes.shape)
    return Enclosure(
        interval, Form(np.where(endless, 0, centre), slopes, np.where(endless, np.inf, 0), blank)
    )


def settled(
    interval: Interval, form: Form, sources: Sequence[Form], relative: bool = False
) -> Enclosure:
    """Let a range and a form of one quantity improve each other.

    If the form is of no use, its ``sources`` take the blame: ``relative`` to their sizes, where
    their units differ.
    """
    reach = form.radius + rounding(0) * form.size
    finite = np.isfinite(reach)
    bounds = Interval(form.centre - reach, form.centre + reach)
    interval = interval.within(bounds if finite.all() else bounds.only(finite))
    useful = finite & (form.error <= interval.high / 2 - interval.low / 2)
    if not useful.all():
        spreads = (s.spread / (s.size + ABSOLUTE_ERROR) if relative else s.spread for s in sources)
        plain = flat(interval, reduce(add, spreads))
        form = _chosen(useful, form, plain)
    return Enclosure(interval, form)


def _chosen(where: Any, first: Form, second: Form) -> Form:
    return Form(
        np.where(where, first.centre, second.centre),
        np.where(where, first.slopes, second.slopes),
        np.where(where, first.error, second.error),
        np.where(where, first.blame, second.blame),
    )


def narrowed(first: Enclosure, second: Enclosure) -> Enclosure:
    """Combine two enclosures of one quantity. The first says where it is defined."""
    form = first.form
    if form and second.form:
        form = _chosen(second.range.defined & (second.form.error < form.error), second.form, form)
    return Enclosure(first.range.within(second.range), form)


def total(terms: Sequence[Enclosure]) -> Enclosure:
    interval = reduce(add, (term.range for term in terms))
    forms = [term.form for term in terms if term.form]
    if not forms:
        return Enclosure(interval)
    parts = [(form.centre, form.error) for form in forms]
    parts += [centred(term.range) for term in terms if not term.form]
    centre, error = (reduce(add, column) for column in zip(*parts, strict=True))
    size = sum(form.size for form in forms) + sum(abs(part[0]) for part in parts) + error
    form = Form(
        centre,
        reduce(add, (form.slopes for form in forms)),
        error + rounding(len(terms)) * size + ABSOLUTE_ERROR,
        reduce(add, (form.blame for form in forms)),
    )
    return settled(interval, form, forms)


def product(first: Enclosure, second: Enclosure) -> Enclosure:
    interval = first.range * second.range
    left, right = first.form, second.form
    if left and right:
        cross = left.radius * right.radius
        error = np.abs(left.centre) * right.error + np.abs(right.centre) * left.error + cross
        form = Form(
            left.centre * right.centre,
            left.centre * right.slopes + right.centre * left.slopes,
            error + rounding(0) * (left.size * right.size) + ABSOLUTE_ERROR,
            np.abs(left.centre) * right.blame
            + np.abs(right.centre) * left.blame
            + (left.spread * right.radius + right.spread * left.radius) / 2,
        )
        return settled(interval, form, [left, right], relative=True)
    if moving := left or right:
        factor, doubt = centred(second.range if left else first.range)
        return settled(interval, _line(moving, factor, 0.0, doubt * moving.size), [moving])
    return Enclosure(interval)


def _line(form: Form, slope: Any, offset: Any, error: Any) -> Form:
    size = np.abs(slope) * form.size + np.abs(offset) + error
    return Form(
        slope * form.centre + offset,
        slope * form.slopes,
        np.abs(slope) * form.error + error + rounding(0) * size + ABSOLUTE_ERROR,
        np.abs(slope) * form.blame + error * shares(form.spread),
    )


def curved(
    argument: Enclosure, interval: Interval, ends: Interval, bend: Interval, slope: Interval | None
) -> Enclosure:
    """Enclose a function of one quantity by its chord and the most that it strays from it.

    ``interval`` is the function's range, ``ends`` its values at the two ends of the argument's
    range, and ``bend`` and ``slope`` the ranges of its second and first derivatives.
    """
    assert argument.form
    places = np.array(np.broadcast_arrays(argument.range.low, argument.range.high))
    width = places[1] - places[0]
    chord = np.where(width > 0, (ends.low[1] - ends.low[0]) / width, 0.0)
    most = (slope.high - slope.low) * width / 4 if slope else math.inf
    below, above = (
        np.minimum((np.maximum(curvature, 0) * width + ABSOLUTE_ERROR) * width / 8, most)
        for curvature in (bend.high, -bend.low)
    )
    size = (ends.magnitude + np.abs(chord * places)).sum(axis=0) + below + above
    offset, error = centred(
        Interval(
            (ends.low - chord * places).min(axis=0) - below,
            (ends.high - chord * places).max(axis=0) + above,
        )
    )
    form = _line(argument.form, chord, offset, error + rounding(0) * size)
    return settled(interval, form, [argument.form])
