"""The result of a fit of the kinetics."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from symphys.data.columns import Data
from symphys.display import label, new_figure
from symphys.model.values import as_number
from symphys.rheology.instruments.reading import flow_table
from symphys.rheology.kinetics.history import History, Protocol
from symphys.symbolic.atoms import Array
from symphys.training.result import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_IN_LEGEND = 10


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class KineticFit(Fit):
    """A fit whose ``model`` is as from `kinetic_model`, and whose methods take whole histories.

    Attributes
    ----------
    equilibrium_rmse
        The error of the same law, fitted as if the structure followed the rate at once.
    times, histories
        For each fitted row, its time and the name of its history.
    """

    equilibrium_rmse: float
    protocol: Protocol
    times: Array
    histories: Sequence[str]

    def _inputs(self, data: Data) -> History:
        return self.protocol.inputs(flow_table(data), self.model)

    def predict(self, data: Data) -> Array:
        """Return the viscosity at each row of histories that are laid out as the fitted ones."""
        return super().predict(self._inputs(data))

    def interval(self, data: Data, *args: Any, **options: Any) -> tuple[Array, Array]:
        """Return bounds as `Fit.interval` does. A closed form has them from its own residuals."""
        return super().interval(self._inputs(data), *args, **options)

    def outside(self, data: Data) -> np.ndarray:
        """Return whether each row's rate, or a sample's column, is outside the fitted range."""
        found, ranges = self._inputs(data), self.observations.ranges(self.model)
        names = [name for name in ranges if name not in ("S_before", "duration", "time")]
        return np.any([(found[k] < ranges[k][0]) | (found[k] > ranges[k][1]) for k in names], 0)

    def plot(self) -> Figure:
        """Draw measured and fitted stress against time, and the residuals."""
        figure, (stresses, errors) = new_figure(1, 2)
        table, names = self.observations.columns, dict.fromkeys(self.histories)
        time, measured = self.times, table["viscosity"] * table["shear_rate"]
        history = np.array(self.histories)
        for name in names:
            own = (history == name) & np.isfinite(measured)
            fitted = measured[own] / 10 ** self.residuals[own]
            (line,) = stresses.plot(time[own], fitted, label=label(name))
            stresses.plot(time[own], measured[own], ".", color=line.get_color(), markersize=4)
            errors.plot(time[own], self.residuals[own], ".", color=line.get_color(), markersize=4)
        scale = "log" if 0 < 30 * time.min() < time.max() and _spaced_by_ratio(time) else "linear"
        stresses.set(xlabel="time (s)", ylabel="stress (Pa)", xscale=scale, yscale="log")
        errors.set(xlabel="time (s)", ylabel="log10 of measured over fitted", xscale=scale)
        errors.axhline(0, color="0.6", linewidth=0.8)
        if 1 < len(names) <= _MOST_IN_LEGEND:
            errors.legend(*stresses.get_legend_handles_labels(), fontsize="x-small")
        return figure

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "equilibrium_rmse": self.equilibrium_rmse,
            "protocol": asdict(self.protocol),
            "times": self.times.tolist(),
            "histories": list(self.histories),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> KineticFit:
        fit = Fit.from_dict(saved)
        rows = list(zip(saved["times"], saved["histories"], fit.observations.observed, strict=True))
        return cls(
            **vars(fit),
            equilibrium_rmse=float(saved["equilibrium_rmse"]),
            protocol=Protocol(**saved["protocol"]),
            times=np.array([as_number(time, "A time") for time, _, _ in rows]),
            histories=[str(name) for _, name, _ in rows],
        )


def _spaced_by_ratio(time: Array) -> bool:
    return bool(np.median(time) < time.max() / 5)
