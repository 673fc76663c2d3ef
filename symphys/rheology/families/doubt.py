"""A family's errors as a `Spread`, which is how every fit holds them.

What the data leave open is a random function of the formulation and the rate. Written as a sum of
modes, it is a twin of the model with one parameter for each: zero, with a standard error of one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from symphys.errors import FitError
from symphys.model.model import Model
from symphys.rheology.families.yielding import EXTRAPOLATION
from symphys.symbolic.printing import quote
from symphys.training.rows.observations import Observations
from symphys.training.uncertainty.bands import Calibrated
from symphys.training.uncertainty.covariance import Covariance
from symphys.training.uncertainty.scatter import Noise
from symphys.training.uncertainty.spread import Spread

STUDENT_SCALE, FREEDOM = 0.8, 4
"""Errors on new curves have heavy tails: Student's t, with these degrees of freedom."""
MODES = tuple(f"mode_{k}" for k in range(24))
"""The ways in which the levels of all the curves may err together."""
_WAVES, _OF_SHAPE = (0.8, 1.6, 3.2), 0.25
"""A curve's shape errs in waves of so many radians over its rates, with this share of variance."""
_LEAST_OPEN = 0.1
_WHOLE, _OPEN = "whole error", "open error"
_DRAWS = tuple(f"draw {k}" for k in range(len(MODES) + 2 * len(_WAVES) + 1))
NAMES = (*MODES, *_DRAWS, _WHOLE, _OPEN, "level error", "shape error")
"""No formulation column may have one of these names."""


class Doubt(NamedTuple):
    """Scales of Student's t, in log10 stress.

    Attributes
    ----------
    whole
        Gives that of a new reading's error, and has the `MODES` as quantities.
    noise
        The part of it that no knowledge of the formulation would remove.
    """

    whole: Model
    noise: float

    @classmethod
    def of(cls, spread: Any) -> "Doubt":
        if isinstance(spread, Calibrated) and spread.scale:
            return cls(spread.scale, math.inf)
        if not isinstance(spread, Spread):
            raise FitError("This family holds no estimate of its error. Fit it again.")
        part = _part(spread, _WHOLE)
        own = {name: name.partition(".")[2] for name in (*part.quantities, *part.params)}
        return cls(part.rename(own | {_WHOLE: "spread"}), spread.noises[0].size)

    def spread(self, model: Model, rows: Observations) -> Spread:
        """Return the errors of a family's model."""
        low, high = model.domain["shear_rate"]
        span = float(np.clip(np.log10(high / low), 1, 5))
        modes = [quote(f"{_WHOLE}.{name}") for name in MODES]
        waves = [f"{turn}({k / span:.4g}*log_rate)" for k in _WAVES for turn in ("cos", "sin")]
        terms = [f"`{a}`*{b}" for a, b in zip(_DRAWS, modes + waves, strict=False)]
        length = f"sqrt(1e-30 + {' + '.join(f'{mode}**2' for mode in modes)})"
        nodes, whole = model.nodes, f"`{_WHOLE}`**2"
        added = {
            (_WHOLE,): self.whole,
            (_OPEN,): f"sqrt(max({whole} - {self.noise**2!r}, {_LEAST_OPEN}*{whole}))",
            ("level error",): f"({' + '.join(terms[: len(modes)])})/{length}",
            ("shape error",): " + ".join(terms[len(modes) :]),
        }
        nodes["log_stress",] = (
            f"{nodes['log_stress',]} + `{_OPEN}`*({(1 - _OF_SHAPE) ** 0.5!r}*`level error`"
            f" + {(_OF_SHAPE / len(_WAVES)) ** 0.5!r}*`shape error`)"
        )
        nodes["yield_stress",] = (
            f"({nodes['yield_stress',]})*10**(`{_OPEN}`(shear_rate={low!r})*`level error`)"
            f" + {STUDENT_SCALE * EXTRAPOLATION!r}*`{_DRAWS[-1]}`"
            "*(1 - min(relu(yield_share), 1))*10**(level + lowest_over_level)"
        )
        twin = Model(added | nodes, model.params | dict.fromkeys(_DRAWS, 0.0), model.requires)
        noise, unit = Noise(self.noise, FREEDOM, weighted=False), Covariance(np.eye(len(_DRAWS)))
        return Spread(twin, rows, (noise,), covariance=unit, freedom=FREEDOM)


def open_error(spread: Spread) -> Model:
    """Return the model of the standard error of the true log10 stress."""
    return _part(spread, _OPEN)


def _part(spread: Spread, name: str) -> Model:
    """The requirements stay behind, since the model that this is put into has them."""
    part = spread.model.part(name)
    return Model(part.nodes, part.params)
