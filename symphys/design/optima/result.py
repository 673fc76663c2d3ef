"""The result of `optimize`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from symphys.design.optima.landscape import Landscape
from symphys.design.settings import groups_of
from symphys.display import Displayed, Table, label, new_figure
from symphys.errors import ModelError, StorageError
from symphys.model.values import one_of
from symphys.proof.claims.digits import describe_scope, exact
from symphys.proof.claims.scope import Scope

if TYPE_CHECKING:
    from matplotlib.figure import Figure

VERDICTS = ("optimal", "feasible", "infeasible", "undecided")
_PANELS = 9


@dataclass(frozen=True, eq=False, repr=False)
class Optimum(Displayed):
    """The best setting that was found, and how much better any other could be.

    Attributes
    ----------
    verdict
        "optimal" if the gap is within the tolerance, and "feasible" if it is wider. With no point,
        "infeasible" is a proof that there is none, and "undecided" is not.
    at
        The inputs that matter, and the label of each column of groups; None if no point was found.
    value
        The objective there, or NaN.
    bound
        No point of the domain that meets the conditions does better, rounding included.
    outside
        Whether the point lies outside the data that the model was fitted to.
    scope
        The model, the domain and the conditions. With a level, the conditions hold its margins.
    """

    objective: str
    maximizes: bool
    verdict: str
    at: dict[str, Any] | None
    value: float
    bound: float
    outside: bool
    notes: tuple[str, ...]
    scope: Scope
    question: str

    @property
    def gap(self) -> float:
        """The most that any other point could improve on the value."""
        return math.nan if self.at is None else abs(self.value - self.bound)

    def __bool__(self) -> bool:
        return self.at is not None

    def blocks(self) -> list[str | Table]:
        word, side = ("Greatest", "above") if self.maximizes else ("Least", "below")
        blocks: list[str | Table] = [f"{word} {self.objective} over {self.question}"]
        if self.verdict == "infeasible":
            return [*blocks, "INFEASIBLE: it is proved that no point meets the conditions."]
        if self.at is None:
            blocks.append(
                "UNDECIDED: no point that meets the conditions was found, and it is not proved "
                "that there is none."
            )
        else:
            rows = [(name, value, self._remark(name)) for name, value in self.at.items()]
            blocks += [f"{self.objective} = {self.value:.6g}", Table(("input", "at", ""), rows)]
        if math.isfinite(self.bound):
            gap = "" if self.at is None else f", so the gap is at most {_rounded_up(self.gap)}"
            blocks.append(f"Proved: no allowed point is {side} {exact(self.bound)}{gap}.")
        return [*blocks, *self.notes]

    def _remark(self, name: str) -> str:
        assert self.at
        low, high = self.scope.box.get(name, (math.nan, math.nan))
        ends = {low: "its lowest", high: "its highest"}
        return "fixed" if low == high else ends.get(self.at[name], "")

    def plot(self) -> Figure:
        """Draw the objective along each input through the point, shaded where it is not allowed."""
        if self.at is None:
            raise ModelError(f"There is no point to draw, as the verdict is {self.verdict!r}.")
        at = self.at
        scope = next(groups_of(self.scope, {k: [at[k]] for k in self.scope.model.groups}))[1]
        landscape = Landscape(scope, self.objective)
        centre = np.array([at.get(name, sum(scope.box[name]) / 2) for name in scope.free])
        shown = [k for k, name in enumerate(scope.free) if name in at][:_PANELS]
        if not shown:
            raise ModelError("There is nothing to draw, as every input is fixed.")
        figure, panels = new_figure(math.ceil(len(shown) / 3), min(len(shown), 3))
        for side, axes in zip(shown, panels, strict=False):
            along = scope.inside(scope.whole, np.linspace(0, 1, 400))[side]
            points = np.repeat(centre[:, None], len(along) + 1, axis=1)
            points[side] = along = np.sort(np.append(along, centre[side]))
            with scope.working():
                values = landscape(points)
                barred = landscape.violation(values) > 1e-8
            axes.sharey(panels[0])
            axes.plot(along, values[0])
            if barred.any():
                style = {"color": "0.88", "transform": axes.get_xaxis_transform(), "zorder": 0}
                axes.fill_between(along, 0, 1, barred, label="not allowed", **style)
            if math.isfinite(self.bound):
                axes.axhline(self.bound, color="C3", linestyle="--", label="proved bound")
            axes.plot(centre[side], self.value, "ko", label="best point")
            axes.set(xlabel=label(scope.free[side]), ylabel=label(self.objective))
            axes.set_xscale("log" if side in scope.offsets and along[0] > 0 else "linear")
        for axes in panels[len(shown) :]:
            axes.remove()
        panels[0].legend()
        return figure

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"notes": list(self.notes), "scope": self.scope.to_dict()}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Optimum:
        return cls(
            str(saved["objective"]),
            bool(saved["maximizes"]),
            one_of(saved["verdict"], VERDICTS, "a verdict"),
            None if saved["at"] is None else _point(saved["at"]),
            float(saved["value"]),
            float(saved["bound"]),
            bool(saved["outside"]),
            tuple(map(str, saved["notes"])),
            Scope.from_dict(saved["scope"]),
            str(saved["question"]),
        )


def _point(saved: Mapping[str, Any]) -> dict[str, Any]:
    if wrong := [name for name, own in saved.items() if not isinstance(own, str | int | float)]:
        raise StorageError(f"its {wrong[0]} is neither a number nor a label.")
    return dict(saved)


def question_of(scope: Scope, allowed: Mapping[str, Any], level: float | None) -> str:
    """Describe the points among which the best is sought."""
    groups = scope.model.groups | dict(allowed)
    parts = [f"{k} in {{{', '.join(map(str, v))}}}" for k, v in groups.items() if len(v) <= 8]
    parts += [f"every {column}" for column, labels in groups.items() if len(labels) > 8]
    across = f" across the {100 * level:g}% interval" if level else ""
    return ", ".join([*parts, describe_scope(scope)]) + across


def _rounded_up(gap: float) -> str:
    step = 10.0 ** (math.floor(math.log10(gap)) - 1) if 1e-300 < gap < math.inf else 0
    return f"{math.ceil(gap / step) * step:.2g}" if step else f"{gap:g}"
