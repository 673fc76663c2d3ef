"""What each kind of fit would learn from an experiment."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from symphys.data.columns import columns, labels
from symphys.design.experiments.exchange import Criterion
from symphys.errors import FitError
from symphys.model.dynamics.simulation import Simulator
from symphys.model.model import Model
from symphys.symbolic.atoms import Array
from symphys.symbolic.printing import quote
from symphys.training.rows.points import equal_rows

_MOST_UNKNOWNS = 160
_TIMES = 1000


class Source:
    """A fit for which an experiment is one row, in which every target is measured.

    Attributes
    ----------
    inputs, labels
        The columns that say what an experiment is.
    aims
        What the fit can be taught, the default first.
    reading
        An expression that has a value wherever an experiment can be read.
    listed
        The only experiments that can be chosen, if settings alone do not tell what one would be.
    """

    def __init__(self, fit: Any) -> None:
        self.fit, self.model = fit, fit.model
        self.inputs, self.labels = list(fit.model.inputs), list(fit.model.groups)
        learns = any(not net.frozen for net in fit.model.nets.values())
        physical = any(not param.fixed for param in fit.model.params.values())
        self.aims = ["predictions", *["parameters"] * physical][:: 1 if learns else -1]
        self.reading = " + ".join(f"({own.text})" for own in fit.observations.targets)
        self.listed: pd.DataFrame | None = None

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.inputs, *self.labels]))

    def read(self, given: Any) -> pd.DataFrame:
        """Return a user's table of experiments under the model's names."""
        given = self.fit.in_si(given) if hasattr(self.fit, "in_si") else given
        named = {column: _labels(given, column) for column in self.labels}
        return pd.DataFrame({**named, **columns(given, self.inputs)})[self.columns]

    @property
    def measured(self) -> dict[str, list[Any]]:
        table = pd.DataFrame(self.fit.observations.table())
        return table[self.columns].drop_duplicates().to_dict("list")

    def errors(self, table: pd.DataFrame) -> tuple[Array, Array, Array]:
        """Return a factor of the readings' covariance, their noise, and that of the parameters."""
        targets = self.fit.observations.targets
        found = [self.fit.uncertainty(table, own.expression) for own in targets]
        factors, noises, parameters = zip(*found, strict=True)
        return np.stack(factors, axis=1), np.stack(noises, axis=1), parameters[0]

    def criterion(self, table: pd.DataFrame, aim: str, rows: Any = slice(None)) -> Criterion:
        """Return the choice among some rows, whose predictions are also the ones wanted."""
        factor, noise, parameters = self.errors(table)
        factor, noise = factor[rows], noise[rows]
        if not (np.isfinite(noise) & (noise >= 0)).any() or not np.nan_to_num(factor).any():
            raise FitError(
                "The fit has no error left to reduce, or no rows to spare from which to judge it. "
                "Give fit the noise as sigma, or add a row."
            )
        # A reading with no noise, as of a count whose mean is zero, would count without limit.
        noise = np.maximum(noise, 1e-6 * np.nanmedian(noise, axis=0))
        readings = np.nan_to_num(factor / noise[..., None], posinf=0, neginf=0)
        if aim == "parameters":
            return Criterion(readings, _directions(parameters), True)
        wanted = np.nan_to_num(factor / np.nanmean(noise, axis=0)[:, None], posinf=0, neginf=0)
        wanted = wanted.reshape(-1, factor.shape[-1])
        sizes, directions = np.linalg.eigh(wanted.T @ wanted)
        kept = np.flatnonzero(sizes > 1e-14 * sizes[-1])[-_MOST_UNKNOWNS:]
        return Criterion(readings @ directions[:, kept], np.diag(np.sqrt(sizes[kept])), False)


class Curves(Source):
    """A family of flow curves, for which an experiment is the whole curve of one formulation."""

    def __init__(self, fit: Any) -> None:
        super().__init__(fit)
        self.inputs, self.aims = [k for k in self.inputs if k in fit.by], ["predictions"]

    def errors(self, table: pd.DataFrame) -> tuple[Array, Array, Array]:
        # The error of a curve is mostly its level, which one reading in the middle stands for.
        return super().errors(table.assign(shear_rate=self.fit.middle_rate(table)))


class Runs(Source):
    """A model with states, for which an experiment is one reading at one time of a run.

    If a run is told by its inputs alone, any settings can be chosen. Otherwise only further times
    of the runs that were measured can.
    """

    def __init__(self, fit: Any) -> None:
        super().__init__(fit)
        model, seen = fit.model, pd.DataFrame(fit.observations.table())
        self._timing = timing = model.timing
        settings = [name for name in self.inputs if name != timing.time]
        params = {name: own for name, own in model.params.items() if own.per}
        # A stand-in that has the settings and the groups, as conditions cannot speak of states.
        written = " + ".join(map(quote, [*self.inputs, *params]))
        ranges = {name: model.domain[name] for name in self.inputs}
        self.model = Model({"a run's settings": written}, params, domain=ranges)
        self.reading = quote(self.model.output)
        self._apart = bool(timing.by and timing.by not in self.labels)
        steady = self._apart and timing.by in seen
        steady = steady and (seen.groupby(timing.by)[settings].nunique() <= 1).all(axis=None)
        if timing.start == "first" or (settings and not steady):
            self.listed = pd.DataFrame(Simulator(model).filled(fit.observations.table(), _TIMES))
            self.listed = self.listed[[k for k in self.listed if k in (*self.columns, timing.by)]]

    def read(self, given: Any) -> pd.DataFrame:
        table, by = super().read(given), self._timing.by
        return table.assign(**{by: _labels(given, by)}) if self._apart and by in given else table

    def errors(self, table: pd.DataFrame) -> tuple[Array, Array, Array]:
        if self._apart and self._timing.by not in table:
            settings = [
                table[name].to_numpy() for name in self.columns if name != self._timing.time
            ]
            table = table.assign(**{self._timing.by: equal_rows(settings, len(table))})
        order = np.argsort(table[self._timing.time].to_numpy(), kind="stable")
        factor, noise, parameters = super().errors(table.iloc[order])
        return factor[np.argsort(order)], noise[np.argsort(order)], parameters


def _labels(table: Any, column: str) -> np.ndarray:
    known, codes = labels(table, column)
    return np.array(known, object)[codes]


def source_for(fit: Any) -> Source:
    if (fit := getattr(fit, "in_time", None) or fit).model.states:
        return Runs(fit)
    return Curves(fit) if hasattr(fit, "middle_rate") else Source(fit)


def _directions(parameters: Array) -> Array:
    """Return orthonormal rows that span what the parameters depend on."""
    lengths = np.linalg.norm(parameters, axis=1)
    _, sizes, rows = np.linalg.svd(parameters[lengths > 0] / lengths[lengths > 0, None], False)
    return rows[sizes > 1e-14 * sizes[0]]
