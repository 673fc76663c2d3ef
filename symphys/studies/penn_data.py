"""The first paper's data sets, and the harder ones that it left out."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from symphys.model.model import Model
from symphys.model.param import Param
from symphys.rheology.suspensions.models import PAPER_DOMAIN, paper_suspension, quemada
from symphys.symbolic.atoms import Array

Columns: TypeAlias = dict[str, Array]

TEST_ROWS = 10_000
_HOLD_OUT = 0.25
_LEAST_PHI, _MOST_PHI = PAPER_DOMAIN["phi"]
_LOG_RATES: tuple[float, float] = tuple(np.log10(PAPER_DOMAIN["rate"]))
_FORMULATIONS = (0.2, 0.8)
"""The range of p1 and p2. The paper takes two values of each, and does not say which."""


class Sample(NamedTuple):
    """One data set: ``n`` volume fractions, each measured at ``N`` rates."""

    case: int
    n: int
    N: int
    radius: float = 5e-6
    noise: float = 0.0
    """The standard deviation of the natural logarithm of a measurement."""
    most_phi: float = _MOST_PHI
    levels: int = 2
    """How many values p1 and p2 each take, in case 2."""
    exponent: float = 1.0
    """In case 1, the true law has ``theta = (tau*rate)**exponent``. The PeNN assumes 1."""
    seed: int = 0

    @property
    def formulation(self) -> tuple[str, ...]:
        return ("p1", "p2") if self.case == 2 else ()

    @property
    def fractions(self) -> Array:
        return np.linspace(_LEAST_PHI, self.most_phi, self.n)

    @property
    def truth(self) -> Model:
        law = paper_suspension(self.case, self.radius)
        if self.exponent == 1:
            return law
        return quemada("exponent", p=Param(self.exponent), **law.params)

    def measure(self, inputs: Columns) -> Columns:
        """Add the true viscosity to columns of phi, log_rate and the formulation."""
        data = inputs | {"rate": 10 ** inputs["log_rate"]}
        eta = self.truth.predict(data)
        return data | {"eta": eta, "log_eta": np.log10(eta)}

    def sets(self) -> dict[str, Columns]:
        """Return the training rows, then each set to test on.

        Only the training and hold-out rows are noisy, so the other sets measure the distance
        from the truth.
        """
        random = np.random.default_rng([self.seed, self.case, self.n, self.N])
        levels = np.linspace(*_FORMULATIONS, self.levels)
        axes = {"phi": self.fractions, "log_rate": np.linspace(*_LOG_RATES, self.N)}
        axes |= dict.fromkeys(self.formulation, levels)
        grid = self.measure(
            dict(zip(axes, map(np.ravel, np.meshgrid(*axes.values())), strict=True))
        )
        rows = len(grid["eta"])
        held, kept = np.split(random.permutation(rows), [round(_HOLD_OUT * rows)])
        test = {
            "phi": random.uniform(_LEAST_PHI, self.most_phi, TEST_ROWS),
            "log_rate": random.uniform(*_LOG_RATES, TEST_ROWS),
        }
        test |= {name: random.choice(levels, TEST_ROWS) for name in self.formulation}
        tests = {"test": test}
        if self.formulation:
            between = {name: random.uniform(*_FORMULATIONS, TEST_ROWS) for name in self.formulation}
            tests["unseen p"] = test | between
        if self.most_phi < _MOST_PHI:
            tests["beyond"] = test | {"phi": random.uniform(self.most_phi, _MOST_PHI, TEST_ROWS)}
        grid["eta"] = grid["eta"] * random.lognormal(0, self.noise, rows)
        grid["log_eta"] = np.log10(grid["eta"])
        return {
            "training": {name: column[kept] for name, column in grid.items()},
            "hold-out": {name: column[held] for name, column in grid.items()},
            **{name: self.measure(inputs) for name, inputs in tests.items()},
        }
