"""Learns a family of flow curves, and returns it as a model with its prediction bands."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from symphys.errors import DataError, LimitError, ModelError
from symphys.kernels.threads import one_blas_thread
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.model.rules import Rule
from symphys.rheology.families.axes import Space
from symphys.rheology.families.distilling import Steps
from symphys.rheology.families.doubt import MODES, NAMES, STUDENT_SCALE, Doubt
from symphys.rheology.families.enforcing import enforced
from symphys.rheology.families.surface import Points, Surface, read_off
from symphys.rheology.families.teaching import TeachingPoints
from symphys.rheology.families.trend import Trend
from symphys.rheology.families.windows import Windows, beyond, flow_indices, tamed
from symphys.rheology.families.yielding import plateaus
from symphys.rheology.instruments.measurements import Measurements
from symphys.symbolic.atoms import Array

MOST_FORMULATIONS, MOST_COLUMNS = 1000, 8
_DOUBT_A_DECADE = 0.08
"""The error in log10 stress that each decade of rate past a curve's own adds."""
_LEAST_FALL = 0.08
_FALLING = (
    "On some curve the stress falls as the rate rises, which may be shear banding, slip or a "
    "transient. The model does not follow it there unless rising=False."
)
_YIELDING = ("yield_share", "lowest_over_level")
_OWN_NAMES = ("level", "log_rate", "log_stress", "spread", "yield_stress", *_YIELDING, *NAMES)


class Forecast(NamedTuple):
    """A family's model and bands, and the two parts that they were made from."""

    model: Model
    doubt: Doubt
    surface: Surface
    trend: Trend
    notes: tuple[str, ...]
    points: Points
    t: Array

    def left_out(self) -> tuple[float, float]:
        """Return the RMSE on a batch that the fit has not seen, and that of the shape alone."""
        points, surface = self.points, self.surface
        grid = np.linspace(points.x.min(), points.x.max(), 100)
        own, unseen = (
            read_off(grid, surface(grid, levels, self.t), points)
            for levels in (surface.levels, self.trend.left_out())
        )
        counts, moved = np.bincount(points.curve), unseen - own

        def means(values: Array) -> Array:
            return np.bincount(points.curve, values) / counts

        # A dense curve is predicted through the means of neighbours, which hide their noise.
        shapes = np.maximum(surface.left_out(), means((points.y - own) ** 2))
        whole = np.average(shapes + means(moved**2), weights=counts)
        return math.sqrt(whole), math.sqrt(whole - np.average(means(moved) ** 2, weights=counts))


@one_blas_thread()
def forecast(
    rows: Measurements, rising: bool = True, seed: int = 0, rules: Sequence[Rule] = ()
) -> Forecast:
    places, owner = _checked(rows)
    space, x = Space.of(rows), np.log10(rows.table["shear_rate"])
    t, batches = space.scaled(places), None
    windows = Windows.of(t, owner, x)
    if rows.batches is not None:
        pairs, owner = np.unique(np.c_[owner, rows.batches], axis=0, return_inverse=True)
        t, batches = t[pairs[:, 0]], pairs[:, 1]
    points = Points(x, x + np.log10(rows.table["viscosity"]), owner, np.ones(len(x)))
    surface = Surface(points, t)
    trend = Trend(space.axes, t, surface.levels, seed, batches)

    teaching = TeachingPoints.around(space, t, seed)
    fine, coarse = Steps.of_curves(x), Steps.of_errors(x)
    measured = surface(fine.rates, surface.levels, t)
    seen = flow_indices(fine.rates, measured, windows(t))
    ranges = {k: (float(v.min()), float(v.max())) for k, v in rows.table.items()}
    as_model = partial(_model, fine, rising, ranges)
    curves, bands = [], []
    taught = np.array(list(teaching.in_each_category()))
    modes = trend.modes(np.vstack(list(taught)), len(MODES)).reshape(len(taught), -1, len(MODES))
    for at, own_modes in zip(taught, modes, strict=True):
        (levels, doubt), ends = trend(at), windows(at)
        stress = tamed(fine.rates, surface(fine.rates, levels, at), ends, seen)
        heights, (lowest, share) = fine.heights(stress, rising), plateaus(fine.rates, stress, ends)
        last = teaching.last_layer(np.column_stack([heights, share, lowest - heights[:, 0]]))
        if rules:
            metrics = teaching.metric, fine.metric(len(_YIELDING))
            build = lambda last: as_model(teaching.network(last))  # noqa: E731
            last = enforced(build, last, teaching.features, metrics, rules, seed)
        curves.append(last)
        errors = _errors(surface, coarse.rates, at, levels, doubt)
        errors = np.hypot(errors, _DOUBT_A_DECADE * beyond(coarse.rates, ends))
        heights = coarse.heights(np.log10(errors), rising=False)
        bands.append(teaching.last_layer(np.hstack([heights, own_modes])))

    nodes = coarse.nodes(teaching.joined(bands), False, MODES) | {"spread": "10**log_stress"}
    falls = rising and _falls(measured, beyond(fine.rates, windows(t)) == 0, surface.noise)
    noise = STUDENT_SCALE * math.hypot(surface.noise, trend.scatter)
    return Forecast(
        as_model(teaching.joined(curves), space.switches),
        Doubt(Model(nodes, space.switches), noise),
        surface,
        trend,
        (_FALLING,) * falls,
        points,
        t,
    )


def _model(steps: Steps, rising: bool, ranges: dict, net: Net, params: dict | None = None) -> Model:
    nodes = steps.nodes(net, rising, _YIELDING) | {
        "yield_stress": "min(relu(yield_share), 1)*10**(level + lowest_over_level)",
        "stress": "10**log_stress",
        "viscosity": "stress/shear_rate",
    }
    model = Model(nodes, params, "shear_rate > 0")
    return model.updated(seen={name: ranges[name] for name in model.inputs})


def _errors(surface: Surface, x: Array, t: Array, levels: Array, doubt: Array) -> Array:
    """Return the size of a new reading's error at each formulation and rate."""
    reach = np.minimum(doubt, 0.3)
    higher, lower = (surface(x, levels + side * reach, t) for side in (1, -1))
    gain = np.clip((higher - lower) / (2 * reach[:, None]), 0.3, 3)
    shape = surface.doubt(levels, t)[:, None]
    # The shape's doubt is halved as it includes the level, which the trend has counted.
    variance = (gain * doubt[:, None]) ** 2 + (shape / 2) ** 2 + surface.noise**2
    return STUDENT_SCALE * np.sqrt(variance)


def _falls(curves: Array, inside: np.ndarray, noise: float) -> bool:
    """Whether stress falls with rate on some measured curve, by more than noise explains."""
    drops = np.maximum.accumulate(np.where(inside, curves, -np.inf), axis=1) - curves
    return bool(drops[inside].max(initial=0) > max(_LEAST_FALL, 3 * noise))


def _checked(rows: Measurements) -> tuple[Array, np.ndarray]:
    if not rows.by:
        raise ModelError("by names the formulation's columns. For one curve, use fit_law.")
    for name in rows.by:
        if name in _OWN_NAMES or name.startswith(("index_", "given_", "switch_")):
            raise ModelError(f"The model has its own {name!r}. Rename that column.")
    places, owner = rows.formulations
    if np.median(np.bincount(owner)) < 2 or np.ptp(np.log10(rows.table["shear_rate"])) < 0.1:
        raise DataError(
            f"The rows do not form curves: each setting of {', '.join(rows.by)} needs readings at "
            "several shear rates. If a setting wanders along a curve, round it or name the curves "
            "in a column 'curve'."
        )
    count = len(places) if rows.batches is None else len(set(zip(owner, rows.batches, strict=True)))
    if count > MOST_FORMULATIONS or len(rows.by) > MOST_COLUMNS:
        raise LimitError(
            f"{count:,} formulations in {len(rows.by)} columns are past the limit of "
            f"{MOST_FORMULATIONS:,} in {MOST_COLUMNS}. With so much data, fit a Net."
        )
    return places, owner
