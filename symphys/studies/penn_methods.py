"""The models that the first study compares, and how each is trained."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from symphys.errors import RequirementError
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.model.program.steps import Dense
from symphys.rheology.suspensions.models import quemada, quemada_case2
from symphys.studies.penn_data import Columns, Sample
from symphys.symbolic.atoms import Array
from symphys.training.fit import fit
from symphys.training.networks.network import Network, Scale
from symphys.training.optimisers.descent import Adam
from symphys.training.optimisers.interface import History
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.posing import pose
from symphys.training.recipes.choice import descend_from
from symphys.training.rows.observations import observe

PAPERS_NETWORKS = {"NN 32-8": (32, 8), "NN 128-32-8": (128, 32, 8)}
"""ReLU networks, trained as in the paper."""
SMOOTH_NETWORKS = {"NN 4-4 softplus": (4, 4), "NN 8-8 softplus": (8, 8)}
"""Trained by Levenberg-Marquardt, which suits small exact tables best."""
DEFAULT_NETWORK = "NN default"
"""What `fit` makes of a lone `Net`: an ensemble with a cross-validated weight decay."""
PENN = "PeNN"
"""By `fit`. In case 2 its network sees only p1 and p2."""
ALL_INPUTS = "PeNN all inputs"
"""By `fit`. Its network also sees phi and the rate, as in the paper."""
PAPERS_PENN = "PeNN by Adam"
"""The paper's design and training, from neutral values of the physical parameters."""
CORRECTED = "PeNN learned tau"
"""Case 1, with a network of the rate in place of the constant tau."""

_TARGET = "log10(eta)"
_MOST_PENN_STEPS = 200_000
"""Steps through equations are the slowest. The networks have no such limit, so it favours them."""
_CURVE_POINTS = 400


class Method(NamedTuple):
    """A model by name. The other fields apply to those that are trained as in the paper."""

    name: str
    solver: Adam = Adam(epochs=20_000)
    activation: str = "relu"


def trial(sample: Sample, method: Method, keep: bool = False) -> dict[str, Any]:
    """Train one model on one data set, and return its MSE and R² of log10(eta) on each set.

    With ``keep``, the model and its loss curve are returned too. A model that refuses a row of a
    set, as jammed, has an infinite error there.
    """
    sets = sample.sets()
    model, history = _trained(sample, method, sets["training"])
    result: dict[str, Any] = {"mse": {}, "r2": {}, "epochs": len(history[0]) if history else ""}
    for name, data in sets.items():
        try:
            error = float(np.mean((log_viscosity(model, data) - data["log_eta"]) ** 2))
        except RequirementError:
            error = math.inf
        result["mse"][name], result["r2"][name] = error, 1 - error / data["log_eta"].var()
    if keep and history:
        epochs = np.unique(np.geomspace(1, len(history.training), _CURVE_POINTS).astype(int))
        result["model"] = model.to_dict()
        result["loss"] = [epochs, *(errors[epochs - 1] for errors in history)]
    return result


def log_viscosity(model: Model, data: Columns) -> Array:
    return model.evaluate("log_eta" if model.output == "log_eta" else _TARGET, data)


def _trained(sample: Sample, method: Method, data: Columns) -> tuple[Model, History | None]:
    name, solver, seed = method.name, method.solver, sample.seed

    def plain(*design: Any, **options: Any) -> Model:
        return Model({"log_eta": Net(["phi", "log_rate", *sample.formulation], *design, **options)})

    if name in PAPERS_NETWORKS:
        network = plain(PAPERS_NETWORKS[name], method.activation, log=False, members=1)
        return train_as_in_paper(network, data, "log_eta", solver, seed)
    if name in SMOOTH_NETWORKS:
        network = plain(SMOOTH_NETWORKS[name], "softplus", log=False, members=1)
        return fit(network, data, seed=seed, starts=1, solver="lm").model, None
    if name == DEFAULT_NETWORK:
        return fit(plain(), data, seed=seed).model, None
    if name == CORRECTED:
        penn = quemada(tau=Net(["rate"], (3,), bounds=(0, None), log=["rate"]))
    else:
        penn = quemada() if sample.case == 1 else quemada_case2(all_inputs=name != PENN)
    if name != PAPERS_PENN:
        return fit(penn, data, _TARGET, seed=seed).model, None
    steps = math.ceil(len(data["eta"]) * (1 - solver.validation) / solver.batch)
    solver = replace(solver, epochs=min(solver.epochs, _MOST_PENN_STEPS // steps))
    return train_as_in_paper(penn, data, _TARGET, solver, seed)


def train_as_in_paper(
    model: Model, data: Columns, target: str, solver: Adam, seed: int
) -> tuple[Model, History | None]:
    """Train with no scaling and no first guess from the data, from Keras's kind of start."""
    rows, random = observe(model, data, target, None), np.random.default_rng(seed)
    networks = {}
    for step in (step for step in model.steps if isinstance(step, Dense)):
        unscaled = (Scale.none(len(side)) for side in (step.inputs, step.outputs))
        networks[step.network] = Network.of(model.nets[step.network[0]], *unscaled)
    coordinates = Coordinates(model, rows.points, dict(networks))
    vector = coordinates.start.copy()
    for key, network in networks.items():
        for matrix in network.stack.matrices(vector[coordinates.spans[key]]):
            limit = math.sqrt(6 / sum(matrix[:-1].shape))
            matrix[:-1] = random.uniform(-limit, limit, matrix[:-1].shape)
    with np.errstate(all="ignore"):
        solution = descend_from(pose(coordinates, rows), rows, [vector], solver, random).solution
    return coordinates.model_at(solution.vector), solution.history
