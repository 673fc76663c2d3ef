"""The result of a fit of the kinetics."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from symphys.data.columns import Data, find_column
from symphys.display import label, new_figure
from symphys.errors import ModelError
from symphys.model.values import as_number
from symphys.rheology.instruments.reading import flow_table
from symphys.rheology.kinetics.history import Protocol
from symphys.rheology.kinetics.laws import STEP_INPUTS
from symphys.symbolic.atoms import Array, names_in
from symphys.training.result import Fit
from symphys.training.uncertainty.spread import Uncertainty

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
    in_time
        If ``model`` is the closed form of one step, the same fit with ``S`` as a `State`.
    """

    equilibrium_rmse: float
    protocol: Protocol
    times: Array
    histories: Sequence[str]
    in_time: Fit | None = None

    def _are_steps(self, table: Any) -> bool:
        """Whether a table gives a closed form's own inputs, and not histories."""
        has = [find_column(table, name) is not None for name in ("S_before", "time")]
        return not self.model.states and has == [True, False]

    def _table(self, data: Data) -> Any:
        table = flow_table(data)
        return table if self._are_steps(table) else self.protocol.inputs(table, self.model)

    def _judge(self, data: Data, of: Any) -> tuple[Fit, Any]:
        """Return the fit that knows the errors at these rows, and the rows as it takes them.

        Along a history, the structure before a step is itself uncertain.
        """
        if self.in_time is None or self._are_steps(table := flow_table(data)):
            return Fit(self.model, self.observations, self.spread), self._table(data)
        if own := {"S_before", "duration"} & {*names_in(self._expression(of))}:
            raise ModelError(
                f"{min(own)} is an input of one step. Give its inputs, {', '.join(STEP_INPUTS)}, "
                "in place of a history."
            )
        return self.in_time, self.protocol.read(table, self.in_time.model)

    def interval(
        self, data: Data, level: float = 0.9, of: Any = None, noise: bool = True
    ) -> tuple[Array, Array]:
        """Return bounds along histories, as `Fit.interval` does."""
        fit, table = self._judge(data, of)
        return fit.interval(table, level, of, noise)

    def uncertainty(self, data: Data, of: Any = None) -> Uncertainty:
        """Return the joint errors along histories, as `Fit.uncertainty` does."""
        fit, table = self._judge(data, of)
        return fit.uncertainty(table, of)

    def outside(self, data: Data) -> np.ndarray:
        """Return whether each row's rate, or a sample's column, is outside the fitted range."""
        found, ranges = self._table(data), self.observations.ranges(self.model)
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
            **({"in_time": self.in_time.to_dict()} if self.in_time else {}),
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
            in_time=Fit.from_dict(saved["in_time"]) if "in_time" in saved else None,
        )


def _spaced_by_ratio(time: Array) -> bool:
    return bool(np.median(time) < time.max() / 5)
