"""The data sets of the Taylor paper, and its networks trained on them."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from symphys.model.model import Model
from symphys.model.net import Net
from symphys.symbolic.atoms import Array
from symphys.training.fit import fit

Columns: TypeAlias = dict[str, Array]

QUICK_STEPS = 500
_FIVE = {f"x{k}": (0, 1) for k in range(1, 6)}
_PLANE = {"x": (-2, 2), "y": (-2, 2)}
_SHARED = "10*sin(pi*x1*x2) + 20*(x3 - 0.5)**2 + 10*x4"


class Artificial(NamedTuple):
    """A function of the paper, and how it was sampled and learned."""

    equation: str
    domain: dict[str, Any]
    rows: int
    width: int = 15
    noise: float = 0.0
    activation: str = "tanh"

    @property
    def truth(self) -> Model:
        return Model({"t": self.equation}, domain=self.domain)

    def sample(self) -> Columns:
        """Return a grid in one or two inputs, and a Latin hypercube in more."""
        random, count = np.random.default_rng(0), len(self.domain)
        if count <= 2:
            side = np.linspace(0, 1, round(self.rows ** (1 / count)))
            shares = np.reshape(np.meshgrid(*[side] * count), (count, -1))
        else:
            strata = random.permuted(np.tile(np.arange(self.rows), (count, 1)), axis=1)
            shares = (strata + random.random(strata.shape)) / self.rows
        data = {
            name: low + (high - low) * share
            for (name, (low, high)), share in zip(self.domain.items(), shares, strict=True)
        }
        return data | {"t": self.truth.predict(data) + random.normal(0, self.noise, self.rows)}


FUNCTIONS = {
    "sine": Artificial("sin(x)", {"x": (-4, 4)}, 100),
    "sine, relu": Artificial("sin(x)", {"x": (-4, 4)}, 100, activation="relu"),
    "square": Artificial("x**2", {"x": (-4, 4)}, 100),
    "sinc": Artificial("sin(x)/x", {"x": (-7.5, 7.5)}, 200),
    "peak": Artificial("x**2 + 1/((x - 1)**2 + 0.05)", {"x": (-4, 4)}, 100),
    "hill": Artificial("x*exp(-(x**2 + y**2))", _PLANE, 400),
    "noisy hill": Artificial("x*exp(-(x**2 + y**2))", _PLANE, 400, width=20, noise=0.01),
    "five": Artificial(f"{_SHARED} + 5*x5", _FIVE, 1200),
    "five peak": Artificial(f"{_SHARED} + 4/((x5 - 0.5)**2 + (x4 - 0.5)**2 + 0.05)", _FIVE, 2500),
}


def papers_network(data: Columns, width: int, activation: str = "tanh") -> Model:
    """Return one plain network of three layers, from the other columns to the last."""
    *inputs, output = data
    net = Net(inputs, (width,) * 3, activation, bounds=(None, None), log=False, members=1)
    return Model({output: net})


def trained(
    data: Columns, width: int, quick: bool, activation: str = "tanh", seed: int = 0
) -> Model:
    """Fit the paper's network, briefly if ``quick``."""
    steps = QUICK_STEPS if quick else None
    return fit(papers_network(data, width, activation), data, seed=seed, steps=steps).model


def learn(name: str, quick: bool) -> dict[str, Any]:
    """Return the saved network of one of `FUNCTIONS`."""
    function = FUNCTIONS[name]
    model = trained(function.sample(), function.width, quick, function.activation)
    return model.updated(seen=function.truth.domain).to_dict()
