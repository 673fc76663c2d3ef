"""The result of `to_formula`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from symphys.display import Table, label, new_figure
from symphys.model.model import Model
from symphys.model.values import Box, as_box, one_of, spans_decades
from symphys.proof.claims.digits import exact
from symphys.training.result import Fit

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Alternative(NamedTuple):
    """The best formula with so many constants, its error, and the whole model refitted with it."""

    constants: int
    formula: str
    rmse: float
    model: Model


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FormulaFit(Fit):
    """A `Fit` in which a short equation has taken the place of a network.

    Attributes
    ----------
    name, formula
        The quantity, and its equation with rounded numbers. In the model they are parameters.
    network
        The network that was replaced, as a model of its own inputs.
    gap
        A proved bound on the distance between the two, anywhere in ``gap_domain``.
    network_rmse
        The error of the fit with the network, on the same rows and weights as ``rmse``.
    as_good
        Whether the formula fits the data as well as the network can be expected to fit new rows.
    alternatives
        Formulas of rising length and falling error.
    """

    name: str
    formula: str
    network: Model
    gap: float
    gap_domain: Box
    network_rmse: float
    as_good: bool
    alternatives: tuple[Alternative, ...] = field(default=())

    def blocks(self) -> list[str | Table]:
        sides = ", ".join(f"{k} in [{a:.6g}, {b:.6g}]" for k, (a, b) in self.gap_domain.items())
        rows = [
            (
                own.constants,
                f"{own.rmse:.4g}",
                own.formula,
                "chosen" * (own.formula == self.formula),
            )
            for own in self.alternatives
        ]
        alarm = (
            f"NO SHORT FORMULA FITS AS WELL AS THE NETWORK. The best has an RMSE of "
            f"{self.rmse:.4g}, and the network of {self.network_rmse:.4g}."
        )
        return [
            *(alarm,) * (not self.as_good),
            f"{self.name} = {self.formula}",
            f"That is {self.equation}, in place of a network with an RMSE of "
            f"{self.network_rmse:.4g}.",
            f"Proved: it is within {exact(self.gap)} of the network for {sides}."
            if self.gap < np.inf
            else f"Its distance from the network could not be bounded for {sides}.",
            *super().blocks(),
            Table(("constants", "RMSE", "formula", ""), rows),
        ]

    @property
    def equation(self) -> str:
        """The formula in the names of its parameters."""
        return str(self.model.nodes[self.name,])

    def plot(self) -> Figure:
        """Draw the formula and the network along each input, and error against length."""
        from symphys.design.formulas.linearising import Learned

        box = self.gap_domain
        formula = Learned(self.model, self.name, tuple(box))
        spaces = [np.geomspace if spans_decades(*ends) else np.linspace for ends in box.values()]
        grid = np.array(
            [space(*ends, 201) for space, ends in zip(spaces, box.values(), strict=True)]
        )
        figure, panels = new_figure(len(box) // 3 + 1, min(len(box) + 1, 3))
        for side, (name, axes) in enumerate(zip(box, panels, strict=False)):
            points = np.where(np.arange(len(box))[:, None] == side, grid, grid[:, [100]])
            network = self.network.predict(dict(zip(box, points, strict=True)))
            axes.plot(grid[side], network, color="0.7", linewidth=4, label="network")
            axes.plot(grid[side], formula(points), label="formula")
            axes.set(xlabel=label(name), ylabel=label(self.name))
            axes.set_xscale("log" if spaces[side] is np.geomspace else "linear")
        panels[0].legend(title="the other inputs at mid-range" * (len(box) > 1))
        axes, lengths = panels[len(box)], [own.constants for own in self.alternatives]
        axes.semilogy(lengths, [own.rmse for own in self.alternatives], "o-", label="formulas")
        chosen = [own for own in self.alternatives if own.formula == self.formula]
        axes.plot(
            [own.constants for own in chosen], [self.rmse] * len(chosen), "ko", label="chosen"
        )
        axes.axhline(self.network_rmse, color="0.5", linestyle="--", label="network")
        axes.set(xlabel="constants", ylabel=label(f"RMSE of {self.target}"), xticks=lengths)
        axes.legend()
        for axes in panels[len(box) + 1 :]:
            axes.remove()
        return figure

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "name": self.name,
            "formula": self.formula,
            "network": self.network.to_dict(),
            "gap": self.gap,
            "gap_domain": self.gap_domain,
            "network_rmse": self.network_rmse,
            "as_good": self.as_good,
            "alternatives": [[*own[:3], own.model.to_dict()] for own in self.alternatives],
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> FormulaFit:
        network = Model.from_dict(saved["network"])
        fit = Fit.from_dict(saved)
        defined = [name for names in fit.model.nodes for name in names]
        return cls(
            **vars(fit),
            name=one_of(saved["name"], defined, "a quantity of its model"),
            formula=str(saved["formula"]),
            network=network,
            gap=float(saved["gap"]),
            gap_domain=as_box(saved["gap_domain"], network.inputs),
            network_rmse=float(saved["network_rmse"]),
            as_good=bool(saved["as_good"]),
            alternatives=tuple(
                Alternative(int(count), str(text), float(rmse), Model.from_dict(model))
                for count, text, rmse, model in saved["alternatives"]
            ),
        )
