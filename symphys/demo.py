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
from symphys.rheology.families.baselines import interpolate_neighbours, plain_network
from symphys.rheology.instruments.measurements import TARGET
from symphys.rheology.suspensions.models import quemada
from symphys.symbolic.atoms import Array
from symphys.training.problem.observations import observe
from symphys.training.result import Fit
from symphys.training.validation import CrossValidation, Refit, compare, split

RULES = ("d(viscosity, phi) > 0", "d(viscosity, shear_rate) <= 0", "d(stress, shear_rate) > 0")


def physics_encoded() -> Model:
    """The stress-driven Quemada chain, with small networks for its critical stress and C."""
    rising = Net(["phi"], hidden=(3,), bounds=(0, None), monotone={"phi": "increasing"})
    chain = quemada("stress", stress_c=rising, C=rising, phi_m=Param(1.0, fixed=True))
    return chain.rename({"rate": "shear_rate", "eta": "viscosity"})


def hold_out_inner_curves(data: Any) -> CrossValidation:
    """Predict each curve but the first and the last from the others, in three ways."""
    plain = plain_network(["phi"])
    rows = observe(plain, data, TARGET)

    def neighbours(train: np.ndarray, test: np.ndarray) -> Array:
        return np.log10(interpolate_neighbours(data.iloc[train], data.iloc[test], ["phi"]))

    folds = dict(sorted(split(data, len(data), "phi", None, 0).items())[1:-1])
    methods: dict[str, Any] = {
        "physics-encoded": Refit.of(physics_encoded(), rows, starts=1),
        "plain network": Refit.of(plain, rows),
        "neighbours": neighbours,
    }
    return compare(TARGET, rows.observed, folds, methods)


def draw(data: Any, held_out: CrossValidation, result: Fit) -> bytes:
    figure, (whole, unseen) = new_figure(1, 2)
    for index, (phi, curve) in enumerate(data.sort_values("shear_rate").groupby("phi")):
        rate = curve["shear_rate"]
        whole.loglog(rate, curve["stress"], f"C{index}o", markersize=3, label=f"{phi:g}")
        whole.loglog(rate, result.predict(curve) * rate, f"C{index}-")
    whole.legend(title="phi", fontsize="small", ncols=2)
    whole.set_title("Fitted to every curve")
    phi, rows = list(held_out.folds.items())[len(held_out.folds) // 2]
    rows = rows[np.argsort(data["shear_rate"].to_numpy()[rows])]
    rate = data["shear_rate"].to_numpy()[rows]
    unseen.loglog(rate, data["stress"].to_numpy()[rows], "ko", markersize=4, label="measured")
    for name, predicted in held_out.methods.items():
        unseen.loglog(rate, 10 ** predicted[rows] * rate, label=name)
    unseen.legend(fontsize="small")
    unseen.set_title(f"Predicted with phi = {phi:g} held out")
    for axis in (whole, unseen):
        axis.set(xlabel="shear rate (1/s)", ylabel="stress (Pa)")
    return png(figure)


@dataclass(frozen=True, repr=False)
class Demo(Displayed):
    """The errors on held-out curves, and the fit to all of them with its audit."""

    held_out: CrossValidation
    fit: Fit
    folder: Path

    def blocks(self) -> list[str | Table]:
        return [
            "A protein-stabilised emulsion at several volume fractions, each inner one held out in "
            "turn\n(Dinkgreve et al., doi:10.1103/PhysRevE.92.012305).\n",
            *self.held_out.blocks(),
            "",
            *self.fit.blocks(),
            f"\nSaved emulsion.json and emulsion.png in {self.folder}.",
        ]


def run(out: str | os.PathLike[str] = "symphys-demo") -> Demo:
    """Run the demo, and save its model and figure in a folder."""
    data, folder = example_family("dinkgreve2015_fig2"), make_folder(out)
    held_out = hold_out_inner_curves(data)
    result = symphys.fit(physics_encoded(), data, TARGET, RULES)
    figure = draw(data, held_out, result)
    symphys.save(result, folder / "emulsion.json")
    write_atomically(folder / "emulsion.png", figure)
    return Demo(held_out, result, folder)
