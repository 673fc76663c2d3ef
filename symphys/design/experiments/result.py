"""The result of `suggest`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from symphys.display import Table, html_of, label, new_figure
from symphys.model.values import one_of, spans_decades

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Suggestion(pd.DataFrame):
    """A DataFrame of experiments, the most useful first. What is derived from it is a plain one.

    Attributes
    ----------
    aim
        What they are to make more certain: "parameters" or "predictions".
    gain
        The share by which they are expected to cut the typical standard error of that.
    gains
        The same for the first experiment, the first two, and so on.
    measured
        The settings that the fit has seen, as columns.
    """

    _metadata = ["aim", "gains", "measured"]
    aim: str
    gains: tuple[float, ...]
    measured: dict[str, list[Any]]

    @classmethod
    def of(
        cls, table: pd.DataFrame, aim: str, gains: Sequence[float], measured: Mapping[str, Any]
    ) -> Suggestion:
        result = cls(table)
        # Set directly, since pandas would overwrite a column that has one of these names.
        result.__dict__.update(
            aim=str(aim),
            gains=tuple(map(float, gains)),
            measured={name: list(values) for name, values in measured.items()},
        )
        return result

    @property
    def gain(self) -> float:
        return self.gains[-1]

    def _summary(self) -> str:
        count = len(self.gains)
        subject = f"These {count} experiments are" if count > 1 else "This experiment is"
        return (
            f"{subject} expected to cut the typical standard error of the {self.aim} "
            f"by {100 * self.gain:.3g}%."
        )

    def blocks(self) -> list[str | Table]:
        return [self._summary(), Table(list(map(str, self)), self.to_numpy(object).tolist())]

    def __repr__(self) -> str:
        return f"{self._summary()}\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        return html_of(self.blocks())

    def plot(self, x: str | None = None, y: str | None = None) -> Figure:
        """Draw the experiments among the measured settings, and the gain as they are added."""
        known = [name for name in self.measured if name in self]
        varied = sorted(known, key=lambda name: -self[name].nunique())
        x = one_of(x or varied[0], known, "an input")
        y = one_of(y, known, "an input") if y else next((k for k in varied if k != x), None)
        figure, (places, gains) = new_figure(1, 2)
        styles: dict[str, dict[str, Any]] = {
            "measured": {"color": "0.7"},
            "suggested": {"color": "C3", "marker": "*", "s": 160},
        }
        tables: tuple[Any, ...] = self.measured, self
        for (kind, style), table in zip(styles.items(), tables, strict=True):
            across, up = _shown(table[x]), _shown(table[y]) if y else [kind] * len(table[x])
            places.scatter(across, up, label=kind, **style)
        places.set(xlabel=label(x), ylabel=label(y or ""))
        for name, set_scale in ((x, places.set_xscale), (y, places.set_yscale)):
            if name and pd.api.types.is_numeric_dtype(self[name]):
                values = [*self.measured[name], *self[name]]
                set_scale("log" if spans_decades(min(values), max(values)) else "linear")
        places.margins(y=0.08 if y else 0.6)
        figure.legend(loc="outside upper left", ncols=2)
        counts = range(len(self.gains) + 1)
        gains.plot(counts, [0, *(100 * gain for gain in self.gains)], "o-")
        gains.set(xlabel="experiments", ylabel=f"cut in the error of the {self.aim} (%)")
        gains.xaxis.get_major_locator().set_params(integer=True)
        return figure

    def to_saved(self) -> dict[str, Any]:
        columns = {str(name): _plain(self[name]) for name in self}
        measured = {name: _plain(pd.Series(values)) for name, values in self.measured.items()}
        extras = {"aim": self.aim, "gains": self.gains, "measured": measured}
        return {"columns": columns, "index": _plain(self.index)} | extras

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Suggestion:
        table = pd.DataFrame(dict(saved["columns"]), index=list(saved["index"]))
        if not saved["gains"]:
            raise ValueError("it has no expected gain.")
        return cls.of(table, saved["aim"], saved["gains"], saved["measured"])


def _shown(values: Any) -> list[Any]:
    values = list(values)
    return [label(str(v)) for v in values] if any(isinstance(v, str) for v in values) else values


def _plain(values: Any) -> list[Any]:
    return [v if isinstance(v, str | int | float | None) else str(v) for v in values.tolist()]
