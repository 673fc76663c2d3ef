"""The public `fit`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import sympy

from symphys.data.columns import Data
from symphys.model.model import Model, as_model
from symphys.model.rules import Rules, as_rules
from symphys.model.values import Domain, as_count, one_of
from symphys.training.engine import Solver, as_solver
from symphys.training.problem.observations import observe
from symphys.training.result import Fit
from symphys.training.trainer import Trainer

if TYPE_CHECKING:
    from symphys.training.rules.penalties import MeanDerivative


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
    steps: int | None = None,
    enforce: str | MeanDerivative = "auto",
    domain: Domain | None = None,
    where: Rules = (),
    timeout: float = 60,
    n_jobs: int | None = None,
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
        Inequalities that the result must obey. They are audited over the model's domain, and one
        that is not proved raises a `RuleWarning`.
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
    steps
        For a model that is one network, how many steps to train it for. By default, 400 times the
        number of rows to the power 0.4.
    enforce
        "auto" builds rules into the networks where it can, and uses a hinge for the others.
        "hinge" uses only the hinge, "mean-derivative" the paper's loss, and "none" only audits.
    domain, where
        Where the rules are to hold, as in `audit`.
    timeout
        Roughly the seconds to spend on the hinge and the audits, after the fit itself.
    n_jobs
        Workers for the members of a lone network, as in joblib. The result does not depend on it.

    Examples
    --------
    >>> from symphys import Model, Param
    >>> decay = Model({"c": "c0 * exp(-k*t)"}, params={"c0": 1, "k": Param(1, log=True)})
    >>> result = fit(decay, {"t": [0, 1, 2, 3], "c": [8.1, 3.9, 2.0, 1.0]}, target="log(c)")
    >>> round(result.params["k"], 3), round(result.stderr["k"], 3)
    (0.694, 0.009)
    """
    model, seed = as_model(model), as_count(seed, "seed", least=0)
    starts = None if starts is None else as_count(starts, "starts")
    loss = loss if loss == "squared" else one_of(loss, ("squared", "huber", "cauchy"), "a loss")
    rows = observe(model, data, target, weights)
    trainer = Trainer(rows, seed, starts, as_solver(solver), loss).with_effort(steps, n_jobs)
    if not (rules := as_rules(rules)):
        return trainer.fit(model)
    from symphys.training.rules.constrained import fit_under_rules, with_alarms

    return with_alarms(fit_under_rules(model, trainer, rules, enforce, domain, where, timeout))
