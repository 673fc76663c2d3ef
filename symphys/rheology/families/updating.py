"""Updates a family by a few readings on a new batch.

A new batch's error has the size that the band gives it. It is nearly the same at every rate, and
fades towards the formulations that were measured. Its shape errs too, by as much as held-out curves
did, and one reading tells little of that. The update is kriging under that covariance.
"""

from typing import Any, NamedTuple

import numpy as np

from symphys.model.model import Model
from symphys.model.param import Param
from symphys.rheology.families.axes import Space, distances
from symphys.rheology.families.distilling import LEAST_INDEX, Steps
from symphys.rheology.families.doubt import STUDENT_SCALE, Doubt
from symphys.rheology.families.surface import matern
from symphys.rheology.families.windows import Windows
from symphys.rheology.instruments.measurements import Measurements
from symphys.symbolic.atoms import Array

_ALONG, _SURPRISE_ALONG, _SHAPE_ALONG = 1.25, 3.0, 0.5
"""How far errors persist, in spans of the measured rates: ordinary, unexpected, and of shape."""
_UNEXPLAINED = 0.2
"""The share of a batch's error that no few readings remove."""
_NARROWEST, _ACROSS_TEMPERATURES = 0.1, 2.0


class Known(NamedTuple):
    """A family's model, the rows that it was fitted to, and their scatter along a curve."""

    model: Model
    rows: Measurements
    space: Space
    windows: Windows
    noise: float


def updated(
    known: Known, doubt: Doubt, of_shape: float, readings: Measurements, rising: bool
) -> tuple[Model, Doubt]:
    """Return the model and its errors, given some readings."""
    space, (places, owner) = known.space, readings.formulations
    t, points = space.scaled(places), list(map(space.point, places))
    widths = _widths(known, t)
    near = np.exp(-(distances(t / widths, t / widths) ** 2))
    measured = np.log10(known.rows.table["shear_rate"])
    fine, coarse = Steps.of_curves(measured), Steps.of_errors(measured)
    x = np.log10(readings.table["shear_rate"])
    errors = np.log10(readings.table["viscosity"] / known.model.predict(readings.named))

    def size_at(place: int, at: Array) -> Array:
        return doubt.whole.predict({**points[place], "shear_rate": 10**at}) / STUDENT_SCALE

    def spreads(place: int, at: Array) -> tuple[Array, Array]:
        """Return the whole error's size, and that of its part which is neither noise nor guess."""
        inside = size_at(place, np.clip(at, *known.windows(t)[place]))
        shared = np.sqrt(np.maximum(inside**2 - known.noise**2, inside**2 / 2))
        return size_at(place, at), shared

    whole, sizes = np.zeros((2, len(x)))
    for place in range(len(places)):
        whole[owner == place], sizes[owner == place] = spreads(place, x[owner == place])
    # A batch far outside the band is a surprise that moves its whole curve.
    surprise = max(np.mean(errors**2 - whole**2), 0.0)

    def covariance(place: Any, at: Array, size: Array) -> Array:
        apart = (at[:, None] - x) / np.clip(np.ptp(measured), 1, 5)
        usual = size[:, None] * sizes * matern(apart, _ALONG)
        usual += of_shape**2 * matern(apart, _SHAPE_ALONG)
        return near[place][..., owner] * (usual + surprise * matern(apart, _SURPRISE_ALONG))

    scatter = np.maximum(whole**2 - sizes**2, 1e-8)
    inverse = np.linalg.inv(covariance(owner, x, sizes) + np.diag(scatter))
    curves, bands = [], []
    for place, point in enumerate(points):
        cross = covariance(place, fine.rates, spreads(place, fine.rates)[1])
        curves.append(_change(known.model, point, fine, cross @ inverse @ errors, rising))
        before, size = spreads(place, coarse.rates)
        cross = covariance(place, coarse.rates, size)
        left = before**2 + surprise + of_shape**2 - ((cross @ inverse) * cross).sum(axis=1)
        after = np.sqrt(np.maximum(left, 0) + (_UNEXPLAINED * size) ** 2)
        bands.append(_change(doubt.whole, point, coarse, np.log10(after / before), False))
    apart = np.linalg.inv(near + 1e-6 * np.eye(len(near)))
    return (
        _moved(known.model, space, places, widths, apart @ np.array(curves)),
        Doubt(
            _moved(doubt.whole, space, places, widths, apart @ np.array(bands)),
            min(STUDENT_SCALE * known.noise, doubt.noise),
        ),
    )


def _widths(known: Known, t: Array) -> Array:
    """A batch keeps its error when it is warmed, and shares little with the next formulation."""
    kinds = np.array([axis.kind for axis in known.space.axes])
    mixed = (kinds != "temperature") & (kinds != "category")
    width = _NARROWEST
    if mixed.any():
        gaps = distances(t[:, mixed], known.windows.t[:, mixed])
        width = max(width, 0.7 * np.where(gaps > 1e-3, gaps, np.inf).min(initial=10))
    return np.select([mixed, kinds == "temperature"], [width, _ACROSS_TEMPERATURES], 1e-3)


def _change(model: Model, point: Any, steps: Steps, shift: Array, rising: bool) -> Array:
    """Return how the level and the flow indices must change to move a curve."""
    trace = model.trace({**point, "shear_rate": 10**steps.rates})
    if not rising:
        return steps.heights((shift + LEAST_INDEX * steps.rates)[None], False)[0]
    wanted = steps.heights((trace["log_stress"] + shift)[None], True)[0]
    return wanted - [trace[name][0] for name in steps.names]


def _moved(model: Model, space: Space, places: Array, widths: Array, changes: Array) -> Model:
    """Add the changes to the level and the flow indices, round each of the formulations."""
    mark = f"given_{1 + sum(name.endswith('_level') for name in model.quantities)}"
    names = ["level", *(f"index_{k}" for k in range(changes.shape[1] - 1))]
    renamed = {name: f"{mark}_{name}" for name in names}
    nodes = {tuple(renamed.get(k, k) for k in key): node for key, node in model.nodes.items()}
    params, added = model.params, {}
    for number, place in enumerate(places):
        squares, flags = ["0"], []
        for axis, centre, width in zip(
            space.axes, space.scaled(place[None])[0], widths, strict=True
        ):
            if axis.kind != "category":
                squares.append(f"(({axis.formula} - {float(centre)!r})/{float(width)!r})**2")
        for k, (column, labels) in enumerate(space.levels.items()):
            own = space.point(place)[column]
            values = {label: float(label == own) for label in labels}
            flags.append(f"{mark}_is_{number}_{k}")
            params[flags[-1]] = Param(0, fixed=True, per=column, values=values)
        added[f"{mark}_near_{number}",] = "*".join([*flags, f"exp(-({' + '.join(squares)}))"])
    for name, own in zip(names, changes.T.tolist(), strict=True):
        terms = (f"{change!r}*{mark}_near_{number}" for number, change in enumerate(own))
        added[name,] = " + ".join([renamed[name], *terms])
    *earlier, output = nodes.items()
    return Model(dict(earlier) | added | dict([output]), params, model.requires).updated(
        seen=model.domain
    )
