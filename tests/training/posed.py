"""Problems as a fit poses them, for tests of the inner parts."""

import numpy as np

from symphys.training.recipes.preparation import prepare, start
from symphys.training.recipes.solved import Options
from symphys.training.rows.observations import observe


def posed(model, data, target=None, weights=None, number=0):
    """Return the problem, and one of its starts."""
    with np.errstate(all="ignore"):
        problem, base = prepare(model, observe(model, data, target, weights), Options())
        return problem, start(problem, base, number, np.random.default_rng(0))
