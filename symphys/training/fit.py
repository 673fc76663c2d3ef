"""The public `fit`."""

from typing import Any

import sympy

from symphys.errors import ModelError
from symphys.model.columns import Data
from symphys.model.model import Model, as_model
from symphys.model.rules import Rules, as_rules
from symphys.model.values import as_count, one_of
from symphys.training.engine import Solver, as_solver, solve, summarise
from symphys.training.observations import observe
from symphys.training.result import Fit


def fit(
    model: Model,
    data: Data,
    target: str | sympy.Expr | None = None,
    rules: Rules = (),
    seed: int = 0,
    starts: int | None = None,
    *,
    weights: Any = None,
    loss: str = "squared",
    solver: Solver = None,
) -> Fit:
    """Fit a model's free parameters and networks to data.

    Parameters
    ----------
    data
        A DataFrame, a dict of columns or the path of a table, with a column for each input and for
        each quantity in the target.
    target
        What is compared: the output by default, or a formula such as ``"log10(eta)"``, which is
        applied to both the model and the data.
    rules
        Inequalities that the result must obey. They are audited over the model's domain.
    seed
        Fixes every random choice.
    starts
        How many starting points to try, the model's own first. By default, until several agree.
    weights
        A column's name or an array. Each squared residual is multiplied by its weight.
    loss
        "squared", or "huber" or "cauchy" to limit the pull of outliers.
    solver
        "lm", "lbfgs", "adam", "nadam", "adamw" or "lion", or settings such as ``Adam(batch=64)``.
        By default the size of the problem decides.

    Examples
    --------
    >>> from symphys import Model, Param
    >>> decay = Model({"c": "c0 * exp(-k*t)"}, params={"c0": 1, "k": Param(1, log=True)})
    >>> result = fit(decay, {"t": [0, 1, 2, 3], "c": [8.1, 3.9, 2.0, 1.0]}, target="log(c)")
    >>> round(result.params["k"], 3), round(result.stderr["k"], 3)
    (0.694, 0.007)
    """
    model, seed = as_model(model), as_count(seed, "seed", least=0)
    starts = None if starts is None else as_count(starts, "starts")
    loss = loss if loss == "squared" else one_of(loss, ("squared", "huber", "cauchy"), "a loss")
    if as_rules(rules):
        raise ModelError("Training under rules is not available yet.")
    observations = observe(model, data, target, weights)
    return summarise(
        observations, *solve(model, observations, seed, starts, as_solver(solver), loss)
    )
