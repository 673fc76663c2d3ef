"""Allows, in a formula's errors, for its form having been chosen on the same rows."""

from __future__ import annotations

import math
from dataclasses import replace

from symphys.design.formulas.trees import CONSTANT_PRICE
from symphys.training.result import Fit
from symphys.training.uncertainty.covariance import Covariance
from symphys.training.uncertainty.spread import Spread


def allowing_for_search(fit: Fit, price: float) -> Fit:
    """Count the search as so many more constants as the formula's price would pay for.

    They take noise out of the residuals, and add to the variance of the predictions. The standard
    errors stay those of the form that was chosen.
    """
    if not fit.freedom or fit.freedom < 1:
        return fit
    rows, spare, searched = fit.observations.count, fit.freedom, price / CONSTANT_PRICE
    fitted, left = max(rows - spare, 1), max(spare - searched, spare / 3)
    hidden = math.sqrt(spare / left)
    growth = hidden * math.sqrt(1 + searched / (rows + fitted))
    spread = fit.spread
    # With a network left in the model, its own process covers what the equations miss.
    if isinstance(spread, Spread) and spread.covariance:
        noises = tuple(
            own._replace(size=own.size * hidden) if math.isfinite(own.freedom) else own
            for own in spread.noises
        )
        factor, roots, carried = spread.covariance
        wider = math.sqrt(1 + searched / fitted) * (hidden if math.isfinite(spread.freedom) else 1)
        covariance = Covariance(wider * factor, None if roots is None else wider * roots, carried)
        spread = replace(spread, noises=noises, covariance=covariance)
    return replace(fit, spread=spread, held_out={k: v * growth for k, v in fit.held_out.items()})
