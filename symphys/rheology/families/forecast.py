"""Learns a family of flow curves, and returns it as a model with its prediction bands."""

from typing import NamedTuple

import numpy as np

from symphys.errors import DataError, LimitError, ModelError
from symphys.kernels.threads import one_blas_thread
from symphys.model.model import Model
from symphys.rheology.families.axes import Axis, scaled
from symphys.rheology.families.distilling import Steps, TeachingPoints
from symphys.rheology.families.surface import Points, Surface
from symphys.rheology.families.trend import Trend
from symphys.rheology.instruments.measurements import Measurements
from symphys.symbolic.atoms import Array
from symphys.training.uncertainty.bands import Calibrated

MOST_FORMULATIONS, MOST_COLUMNS = 1000, 8
_DOUBT_A_DECADE = 0.08
"""The error in log10 stress that each decade of rate past the data adds."""
_FREEDOM, _STUDENT_SCALE = 4, 0.8
"""Errors on new curves have heavy tails: Student's t, with these degrees of freedom."""
_LEAST_FALL = 0.08
_FALLING = (
    "On some curve the stress falls as the rate rises, which may be shear banding, slip or a "
    "transient. The model does not follow it there unless rising=False."
)
_OWN_NAMES = ("level", "log_rate", "log_stress", "spread")


class Forecast(NamedTuple):
    """A family's model and bands, and the two parts that they were made from."""

    model: Model
    spread: Calibrated
    surface: Surface
    trend: Trend
    notes: tuple[str, ...]


@one_blas_thread()
def forecast(rows: Measurements, rising: bool = True, seed: int = 0) -> Forecast:
    places, owner = _checked(rows)
    axes = [Axis.of(name, places[:, k]) for k, name in enumerate(rows.by)]
    t, x = scaled(axes, places), np.log10(rows.table["shear_rate"])
    surface = Surface(Points(x, x + np.log10(rows.table["viscosity"]), owner, np.ones(len(x))), t)
    trend = Trend(axes, t, surface.levels, seed)

    lessons = TeachingPoints.around(t, seed)
    levels, doubt = trend(lessons.t)
    steps = Steps.over(x.min(), x.max(), 0.35, 36)
    heights = steps.heights(surface(steps.rates, levels, lessons.t), rising)
    nodes = steps.nodes(lessons.network(axes, heights), rising)
    nodes |= {"stress": "10**log_stress", "viscosity": "stress/shear_rate"}
    ranges = {name: (float(v.min()), float(v.max())) for name, v in rows.table.items()}
    model = Model(nodes, requires="shear_rate > 0")
    model = model.updated(seen={name: ranges[name] for name in model.inputs})

    steps = Steps.over(x.min(), x.max(), 1.0, 12)
    errors = _errors(surface, steps.rates, lessons.t, levels, doubt)
    heights = steps.heights(
        np.log10(np.hypot(errors, _DOUBT_A_DECADE * steps.beyond)), rising=False
    )
    scale = Model(steps.nodes(lessons.network(axes, heights), False) | {"spread": "10**log_stress"})
    notes = (_FALLING,) * (rising and _falls(surface, x, t))
    return Forecast(model, _student(scale), surface, trend, notes)


def _errors(surface: Surface, x: Array, t: Array, levels: Array, doubt: Array) -> Array:
    """Return the size of a new reading's error at each formulation and rate."""
    reach = np.minimum(doubt, 0.3)
    higher, lower = (surface(x, levels + side * reach, t) for side in (1, -1))
    gain = (higher - lower) / (2 * reach[:, None])
    shape = surface.doubt(levels, t)[:, None]
    # The shape's doubt is halved as it includes the level, which the trend has counted.
    variance = (gain * doubt[:, None]) ** 2 + (shape / 2) ** 2 + surface.noise**2
    return _STUDENT_SCALE * np.sqrt(variance)


def _falls(surface: Surface, x: Array, t: Array) -> bool:
    """Whether stress falls with rate on some measured curve, by more than noise explains."""
    curves = surface(np.linspace(x.min(), x.max(), 40), surface.levels, t)
    drop = (np.maximum.accumulate(curves, axis=1) - curves).max()
    return bool(drop > max(_LEAST_FALL, 3 * surface.noise))


def _student(scale: Model) -> Calibrated:
    from scipy.special import stdtrit

    return Calibrated(stdtrit(_FREEDOM, 0.5 + np.arange(1, 500) / 1000).round(4), scale)


def _checked(rows: Measurements) -> tuple[Array, np.ndarray]:
    if not rows.by:
        raise ModelError("by names the formulation's columns. For one curve, use fit_law.")
    if taken := [name for name in rows.by if name in _OWN_NAMES or name.startswith("index_")]:
        raise ModelError(f"The model has its own {taken[0]!r}. Rename that column.")
    places, owner = rows.formulations
    if np.median(np.bincount(owner)) < 2 or np.ptp(np.log10(rows.table["shear_rate"])) < 0.1:
        raise DataError(
            f"The rows do not form curves: each setting of {', '.join(rows.by)} needs readings at "
            "several shear rates. If a setting wanders along a curve, round it or name the curves "
            "in a column 'curve'."
        )
    if len(places) > MOST_FORMULATIONS or len(rows.by) > MOST_COLUMNS:
        raise LimitError(
            f"{len(places):,} formulations in {len(rows.by)} columns are past the limit of "
            f"{MOST_FORMULATIONS:,} in {MOST_COLUMNS}. With so much data, fit a Net."
        )
    return places, owner
