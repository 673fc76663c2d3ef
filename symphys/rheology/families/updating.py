"""Updates a family by a few readings on a new batch.

A new batch's error has the size that the band gives it. It is nearly the same at every rate, and
fades towards the formulations that were measured. The update is kriging under that covariance.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from symphys.model.model import Model
from symphys.model.param import Param
from symphys.rheology.families.axes import Space, distances
from symphys.rheology.families.distilling import LEAST_INDEX, Steps
from symphys.rheology.families.forecast import STUDENT_SCALE
from symphys.rheology.families.surface import matern
from symphys.rheology.families.windows import Windows
from symphys.rheology.instruments.measurements import Measurements
from symphys.symbolic.atoms import Array

_ALONG, _SURPRISE_ALONG = 1.25, 3.0
"""How far an ordinary error persists, in spans of the measured rates, and an unexpected one."""
_UNEXPLAINED = 0.2
"""The share of a batch's error that no few readings remove."""
_NARROWEST, _ACROSS_TEMPERATURES, _BETWEEN_EXPERIMENTS = 0.1, 2.0, 0.3


class Known(NamedTuple):
    """A family's model, the model of its errors' size, and the rows that it was fitted to."""

    model: Model
    scale: Any
    rows: Measurements
    space: Space
    windows: Windows
    noise: float

    def doubt(self, point: Mapping[str, Any], x: Array) -> Array:
        return self.scale.predict({**point, "shear_rate": 10**x}) / STUDENT_SCALE


def updated(known: Known, readings: Measurements, rising: bool) -> tuple[Model, Model]:
    """Return the model and the scale of its errors, given some readings."""
    space, (places, owner) = known.space, readings.formulations
    t, points = space.scaled(places), list(map(space.point, places))
    widths = _widths(known, t)
    near = np.exp(-(distances(t / widths, t / widths) ** 2))
    measured = np.log10(known.rows.table["shear_rate"])
    fine, coarse = Steps.of_curves(measured), Steps.of_errors(measured)
    x = np.log10(readings.table["shear_rate"])
    errors = np.log10(readings.table["viscosity"] / known.model.predict(readings.named))

    def spreads(place: int, at: Array) -> tuple[Array, Array]:
        """Return the whole error's size, and that of its part which is neither noise nor guess."""
        inside = known.doubt(points[place], np.clip(at, *known.windows(t)[place]))
        shared = np.sqrt(np.maximum(inside**2 - known.noise**2, inside**2 / 2))
        return known.doubt(points[place], at), shared

    whole, sizes = np.zeros((2, len(x)))
    for place in range(len(places)):
        whole[owner == place], sizes[owner == place] = spreads(place, x[owner == place])
    # A batch far outside the band is a surprise that moves its whole curve.
    surprise = max(np.mean(errors**2 - whole**2), 0.0)

    def covariance(place: Any, at: Array, size: Array) -> Array:
        apart = (at[:, None] - x) / np.clip(np.ptp(measured), 1, 5)
        usual = size[:, None] * sizes * matern(apart, _ALONG)
        return near[place][..., owner] * (usual + surprise * matern(apart, _SURPRISE_ALONG))

    scatter = np.maximum(whole**2 - sizes**2, 1e-8)
    inverse = np.linalg.inv(covariance(owner, x, sizes) + np.diag(scatter))
    curves, bands = [], []
    for place, point in enumerate(points):
        cross = covariance(place, fine.rates, spreads(place, fine.rates)[1])
        curves.append(_change(known.model, point, fine, cross @ inverse @ errors, rising))
        before, size = spreads(place, coarse.rates)
        cross = covariance(place, coarse.rates, size)
        left = before**2 + surprise - ((cross @ inverse) * cross).sum(axis=1)
        after = np.sqrt(np.maximum(left, 0) + (_UNEXPLAINED * size) ** 2)
        bands.append(_change(known.scale, point, coarse, np.log10(after / before), False))
    apart = np.linalg.inv(near + 1e-6 * np.eye(len(near)))
    return (
        _moved(known.model, space, places, widths, apart @ np.array(curves)),
        _moved(known.scale, space, places, widths, apart @ np.array(bands)),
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


def level_doubt(known: Known, places: Array) -> tuple[Array, Array]:
    """Return the covariance of the curves' levels, and the error of one measured level."""
    t = known.space.scaled(places)
    ends, table = known.windows(t), known.space.table(places)
    doubts = [known.doubt(table, ends @ [1 - share, share]) for share in (0.1, 0.5, 0.9)]
    variance = np.mean(np.square(doubts), axis=0)
    # What is left at the best known formulation is the scatter of batches, which stays.
    fitted = known.space.table(known.rows.formulations[0])
    middle = known.windows.ends.mean()
    scatter = 0.9 * min(variance.min(), known.doubt(fitted, middle).min() ** 2)
    size = np.sqrt(variance - scatter)
    covariance = np.outer(size, size) * matern(distances(t, t), _BETWEEN_EXPERIMENTS)
    return covariance, np.full(len(t), np.sqrt(scatter))
