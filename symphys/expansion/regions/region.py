"""The box round a point in which a Taylor polynomial stays within a tolerance."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from symphys.data.columns import Data, as_table, columns, find_column
from symphys.display import Displayed, Table, describe_point, new_figure
from symphys.errors import DataError, ModelError, RequirementError
from symphys.expansion.regions.bisection import axis_limits, bisect, draw_trials, within
from symphys.expansion.series.error_figure import draw_errors
from symphys.expansion.series.error_search import (
    Gauge,
    Patches,
    embedded,
    pattern,
    place,
    reach,
    scattered,
)
from symphys.expansion.series.explanation import Explanation
from symphys.expansion.series.polynomial import Polynomial
from symphys.expansion.series.taylor import taylor
from symphys.model.model import as_model
from symphys.model.rules import Rules
from symphys.model.values import Box, Domain, as_box, as_count, as_number, one_of
from symphys.symbolic.atoms import Array

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STRATEGIES = ("hunt", "paper")
_LEAST_SHARE = 1e-4
_MOST_STEPS = 52
_OPEN_REACH = 1000
_SAMPLES = 2**15

MinWidth = float | Mapping[str, float] | None


@dataclass(frozen=True, eq=False, repr=False)
class Region(Displayed):
    """A polynomial, and a box in which no error above ``tol`` was found.

    Attributes
    ----------
    box
        ``{input: (low, high)}``.
    error
        The worst error found in the box, relative if ``relative``.
    certified
        Whether the error is proved to be within ``tol``, and not only searched for.
    axes
        If the centre is singular, the inputs along which the box is too narrow.
    limits
        From `region`: the half-width along each axis alone.
    trials
        From `region`: the (scale, error, passed) of each box tested.
    """

    polynomial: Polynomial
    box: Box
    error: float
    tol: float
    relative: bool = False
    certified: bool = False
    axes: tuple[str, ...] = ()
    limits: Mapping[str, float] = field(default_factory=dict)
    trials: tuple[tuple[float, float, bool], ...] = ()

    @property
    def degree(self) -> int:
        return self.polynomial.degree

    @property
    def singular(self) -> bool:
        """Whether no box passed, or the box is narrower than the minimum along some axis."""
        return bool(self.axes)

    @property
    def half_widths(self) -> dict[str, float]:
        """How far the box reaches from the centre. The domain may cut one side shorter."""
        at = self.polynomial.at
        return {k: max(high - at[k], at[k] - low) for k, (low, high) in self.box.items()}

    def predict(self, data: Data) -> Array:
        """Return the polynomial at each row. Raises `RequirementError` outside the box."""
        named = dict(zip(self.box, points_inside(data, self.box, "region"), strict=True))
        if (model := self.polynomial.model) and model.requires:
            model.predict(named)
        return self.polynomial.predict(named)

    def explain(self, rules: Rules = ()) -> Explanation:
        """Rank the polynomial's effects by their size over the box, and check rules there."""
        return self.polynomial.explain(self.box, rules)

    def plot(self) -> Figure:
        """Draw the error against distance and degree, and the steps of the bisection."""
        figure, panels = new_figure(1, 2 if self.trials else 1)
        polynomial, at, widths = self.polynomial, self.polynomial.at, self.half_widths
        widths = widths if all(widths[k] for k in polynomial.variables) else dict(self.limits)
        patch = polynomial.patch({k: (at[k] - 2 * w, at[k] + 2 * w) for k, w in widths.items()})
        named = polynomial.inputs, polynomial.output, polynomial.model
        draw_errors(panels[0], patch, *named, self.tol, self.relative, extent=2)
        if self.trials:
            draw_trials(panels[1], self.trials)
        return figure

    def blocks(self) -> list[str | Table]:
        polynomial, half_widths = self.polynomial, self.half_widths
        rows = [(k, polynomial.at[k], *ends, half_widths[k]) for k, ends in self.box.items()]
        singular = f"The point is singular: the box is too narrow along {', '.join(self.axes)}."
        return [
            f"Region of {polynomial.output} at degree {self.degree}: "
            + describe_error(self.error, self.tol, self.relative, self.certified),
            Table(("input", "centre", "low", "high", "half-width"), rows),
            *([singular] if self.singular else []),
        ]


def region(
    model: Any,
    at: Data,
    degree: int,
    tol: float,
    *,
    domain: Domain | None = None,
    relative: bool = False,
    steps: int = 5,
    min_width: MinWidth = None,
    strategy: str = "hunt",
) -> Region:
    """Return the box round a point in which its Taylor polynomial stays within ``tol``.

    The longest step along each axis alone gives a first box. If that fails, one common scale of
    it is bisected.

    Parameters
    ----------
    model
        A `Model` or a fit.
    at
        A number for each input.
    tol
        The error allowed: in the output's units, or as a share of the output if ``relative``.
    domain
        Ranges that cap the box, in place of the model's. An input with no range is searched to
        1,000 times its size (or to 1,000, if that is more).
    steps
        How many times to bisect.
    min_width
        The point is singular if the box is narrower than this: a share of each input's range, or
        widths by name in the user's units. The default is 1e-4 of the range, and at most a
        hundredth of a positive low end.
    strategy
        "hunt" searches each box for its worst error. "paper" trusts a grid.

    Examples
    --------
    >>> from symphys import Model
    >>> found = region(Model({"y": "sin(x)"}), {"x": 0}, degree=3, tol=0.01)
    >>> round(found.half_widths["x"], 2)
    1.04
    """
    model = as_model(model).rates()
    gauge = Gauge(model, tol, relative)
    hunting = one_of(strategy, STRATEGIES, "a strategy") == "hunt"
    steps = min(as_count(steps, "steps", least=0), _MOST_STEPS)
    point = _one_point(at, model.inputs)
    known = model.domain | as_box(domain, model.inputs)
    sizes = {name: max(abs(value), 1.0) for name, value in point.items()}
    caps = {
        name: known.get(name, (x - _OPEN_REACH * sizes[name], x + _OPEN_REACH * sizes[name]))
        for name, x in point.items()
    }
    points_inside(point, caps, "domain")
    polynomial = taylor(model, point, degree, wrt=[k for k, (a, b) in caps.items() if a < b])
    narrowest = least_widths(min_width, {k: known.get(k, (0, sizes[k])) for k in point})
    whole = polynomial.patch(caps)
    allowed = gauge.headroom if hunting else 1.0
    # A shade inside the limit, so that the test of the box does not turn on rounding.
    limits = axis_limits(gauge, whole, 4096 if hunting else 100, allowed * (1 - 1e-6))

    def measure(scale: Array) -> Array:
        patch = within(whole, limits * scale)
        return (_hunt(gauge, patch) if hunting else gauge.on_grid(patch)) / allowed

    trials = [
        (float(trial.scale[0]), float(trial.error[0]) * allowed * gauge.tol, bool(trial.error <= 1))
        for trial in bisect(measure, 1, steps)
    ]
    scale, error, _ = max((trial for trial in trials if trial[2]), default=(0.0, 0.0, False))
    found = within(whole, limits * scale)
    narrow = 2 * reach(found)[0] < np.minimum(narrowest, reach(whole)[0])
    return Region(
        polynomial,
        named_box(model.inputs, found.low[0], found.high[0]),
        error,
        gauge.tol,
        gauge.relative,
        axes=marked(model.inputs, narrow),
        limits=dict(zip(model.inputs, limits[0].tolist(), strict=True)),
        trials=tuple(trials),
    )


def _one_point(at: Data, inputs: Sequence[str]) -> dict[str, float]:
    found = columns(at, inputs)
    if rows := {len(column) for column in found.values()} - {1}:
        raise DataError(f"A region is about one point, but at has {rows.pop()} rows. Give one.")
    return {name: column.item() for name, column in found.items()}


def _hunt(gauge: Gauge, patch: Patches) -> Array:
    moving = patch.table.moving
    shares = np.dstack([pattern(moving), embedded(moving, scattered(sum(moving), _SAMPLES))])
    points = place(patch.low, patch.high, shares)
    return gauge.climb(patch, points, gauge.errors(patch, points))[0]


def named_box(inputs: Sequence[str], low: Array, high: Array) -> Box:
    return dict(zip(inputs, zip(low.tolist(), high.tolist(), strict=True), strict=True))


def marked(inputs: Sequence[str], marks: np.ndarray) -> tuple[str, ...]:
    return tuple(name for name, mark in zip(inputs, marks, strict=True) if mark)


def least_widths(min_width: MinWidth, box: Box) -> Array:
    """Return the narrowest side allowed along each input, in the user's units."""
    low, high = np.array(list(box.values()), float).T
    # An input that spans decades needs narrow cells at its low end, and is not singular there.
    widths = np.minimum(_LEAST_SHARE * (high - low), np.where(low > 0, low / 100, np.inf))
    if min_width is None:
        return widths
    if isinstance(min_width, Mapping):
        given = [as_number(width, f"min_width of {name!r}") for name, width in min_width.items()]
        widths[[list(box).index(one_of(name, list(box), "an input")) for name in min_width]] = given
        if min(given, default=1) > 0:
            return widths
    elif 0 < as_number(min_width, "min_width") <= 1:
        return min_width * (high - low)
    raise ModelError(
        f"min_width is {min_width!r}. Give a share of each range, above 0 and at most 1, "
        "or a dict of positive widths by input."
    )


def points_inside(data: Data, box: Box, what: str) -> Array:
    """Return rows of data as columns of points, all in the box. A fixed input may be left out."""
    table, names = as_table(data), list(box)
    given = [k for k, (a, b) in box.items() if a < b or find_column(table, k, names) is not None]
    found = columns(table, given)
    points = np.empty((len(box), max(map(len, found.values()), default=1)))
    for row, (name, (low, high)) in zip(points, box.items(), strict=True):
        row[:] = found.get(name, low)
        if row.size and (row.min() < low or row.max() > high):
            position = int(((row < low) | (row > high)).argmax())
            raise RequirementError(
                f"Row {position} ({describe_point({name: row[position]})}) is outside the {what}, "
                f"where {name} is in [{low:.6g}, {high:.6g}]. Use a wider domain, or the model."
            )
    return points


def describe_error(error: float, tol: float, relative: bool, certified: bool) -> str:
    kind = "relative error" if relative else "error"
    if certified:
        return f"{kind} proved within {tol:g}, worst found {error:.3g}"
    return f"worst {kind} found {error:.3g}, tolerance {tol:g} (searched, not proved)"
