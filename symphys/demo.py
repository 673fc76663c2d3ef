"""The whole path on a measured emulsion: fit, predict an unseen formulation, prove, decide."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import symphys
from symphys.display import Displayed, Table, new_figure, png
from symphys.files import make_folder, write_atomically
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.model.param import Param
from symphys.rheology.examples import example_family
from symphys.rheology.families.baselines import interpolate_neighbours
from symphys.rheology.instruments.measurements import TARGET
from symphys.rheology.suspensions.models import quemada
from symphys.symbolic.atoms import Array
from symphys.training.result import Fit
from symphys.training.rows.observations import observe
from symphys.training.validation import CrossValidation, Refit, compare, split

RULES = ("d(viscosity, phi) > 0", "d(viscosity, shear_rate) <= 0", "d(stress, shear_rate) > 0")
SLOW, WANTED = 0.01, 10
"""The lowest measured rate, where the stress is nearly the yield stress, and the target there."""
GOAL = f"stress(shear_rate={SLOW}) >= {WANTED}"


def physics_encoded() -> Model:
    """The stress-driven Quemada chain, with small networks for its critical stress and C."""
    rising = Net(["phi"], hidden=(3,), bounds=(0, None), monotone={"phi": "increasing"})
    chain = quemada("stress", stress_c=rising, C=rising, phi_m=Param(1.0, fixed=True))
    return chain.rename({"rate": "shear_rate", "eta": "viscosity"})


def hold_out_inner_curves(data: Any) -> CrossValidation:
    """Predict each curve but the first and the last from the others, with physics and without."""
    rows = observe(physics_encoded(), data, TARGET)

    def neighbours(train: np.ndarray, test: np.ndarray) -> Array:
        return np.log10(interpolate_neighbours(data.iloc[train], data.iloc[test], ["phi"]))

    folds = dict(sorted(split(data, len(data), "phi", None, 0).items())[1:-1])
    methods: dict[str, Any] = {
        "physics-encoded": Refit.of(physics_encoded(), rows, starts=1),
        "neighbours": neighbours,
    }
    return compare(TARGET, rows.observed, folds, methods)


def draw(data: Any, result: Fit, chosen: float, suggested: float) -> bytes:
    figure, (curves, decision) = new_figure(1, 2)
    figure.set_figwidth(11.5)
    # The layout is known, and finding it would take a second drawing.
    figure.set_layout_engine("none")
    curves.set_position((0.055, 0.13, 0.385, 0.79))
    decision.set_position((0.61, 0.13, 0.38, 0.79))
    rates = np.geomspace(*result.model.domain["shear_rate"], 50)

    def stress(phi: Any, rate: Any) -> Array:
        return result.predict({"phi": phi, "shear_rate": rate}) * rate

    for index, (phi, curve) in enumerate(data.groupby("phi")):
        curves.loglog(curve["shear_rate"], curve["stress"], f"C{index}o", ms=3, label=f"{phi:g}")
        curves.loglog(rates, stress(phi, rates), f"C{index}-")
    curves.loglog(rates, stress(chosen, rates), "k--", label=f"{chosen:.3f}, chosen")
    curves.legend(title="phi", fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    curves.set(xlabel="shear rate (1/s)", ylabel="stress (Pa)", title="Measured and fitted")

    slowest = data.loc[data.groupby("phi")["shear_rate"].idxmin()]
    fractions = np.linspace(*result.model.domain["phi"], 100)
    decision.semilogy(slowest["phi"], slowest["stress"], "ko", ms=4, label="lowest reading")
    decision.semilogy(fractions, stress(fractions, SLOW), "C0", label="model")
    band = result.interval({"phi": fractions, "shear_rate": SLOW}, noise=False)
    decision.fill_between(fractions, *SLOW * np.array(band), alpha=0.2, lw=0, label="90% band")
    decision.axhline(WANTED, color="0.6", linewidth=1, label="target")
    decision.plot(chosen, WANTED, "C3*", ms=13, label="least oil that meets it")
    decision.axvline(suggested, color="C2", linestyle=":", label="measure next")
    decision.legend(fontsize="small", loc="lower right")
    decision.set(xlabel="phi", ylabel=f"stress at {SLOW} 1/s (Pa)", title="The decision")
    for axis in (curves.xaxis, curves.yaxis, decision.yaxis):
        # Plain numbers, since typesetting powers of ten takes longer than the fit.
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    return png(figure)


@dataclass(frozen=True, repr=False)
class Demo(Displayed):
    """The errors on held-out curves, the fit to all of them with its audit, and two decisions."""

    held_out: CrossValidation
    fit: Fit
    best: Any
    plan: Any
    folder: Path

    def blocks(self) -> list[str | Table]:
        enough = np.ceil(1e3 * self.best.at["phi"]) / 1e3
        too_little = np.floor(1e3 * self.best.bound) / 1e3
        return [
            "A protein-stabilised emulsion at several volume fractions, each inner one held out in "
            "turn\n(Dinkgreve et al., doi:10.1103/PhysRevE.92.012305).\n",
            *self.held_out.blocks(),
            "",
            *self.fit.blocks(),
            f"\nThe least oil that gives {GOAL}: phi = {enough:.3f}.",
            f"In this model, it is proved that no phi below {too_little:.3f} does.",
            f"The emulsion most worth measuring next: phi = {self.plan['phi'].iloc[0]:.3f}.",
            f"\nSaved emulsion.json and emulsion.png in {self.folder}.",
        ]


def run(out: str | os.PathLike[str] = "symphys-demo") -> Demo:
    """Run the demo, and save its model and figure in a folder."""
    data, folder = example_family("dinkgreve2015_fig2"), make_folder(out)
    held_out = hold_out_inner_curves(data)
    result = symphys.fit(physics_encoded(), data, TARGET, RULES, starts=1)
    best: Any = symphys.optimize(result, minimize="phi", where=GOAL, tol=1e-3)
    plan = symphys.suggest(result)
    figure = draw(data, result, best.at["phi"], plan["phi"].iloc[0])
    symphys.save(result, folder / "emulsion.json")
    write_atomically(folder / "emulsion.png", figure)
    return Demo(held_out, result, best, plan, folder)
