"""The public `fit`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from symphys.data.columns import Data
from symphys.errors import ModelError
from symphys.model.model import Model, as_model
from symphys.model.rules import Rules, as_rules
from symphys.model.values import Domain
from symphys.training.optimisers.descent import Adam
from symphys.training.recipes.choice import as_options
from symphys.training.result import Fit
from symphys.training.rows.observations import observe
from symphys.training.rows.targets import Targets
from symphys.training.rules.unconstrained import fit_freely

if TYPE_CHECKING:
    from symphys.training.rules.mean_derivative import MeanDerivative


def fit(
    model: Model,
    data: Data,
    target: Targets = None,
    rules: Rules = (),
    seed: int = 0,
    starts: int | None = None,
    *,
    weights: Any = None,
    sigma: Any = None,
    by: str | Sequence[str] | None = None,
    loss: str = "squared",
    solver: str | Adam | None = None,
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
        applied to both the model and the data. In a list of several, each has its own noise, and an
        empty cell leaves that one out of that row.
    rules
        Inequalities that the result must obey. They are audited over the model's domain, and one
        that is not proved raises a `RuleWarning`.
    seed
        Fixes every random choice.
    starts
        How many starting points to try, the model's own first. By default, until the residuals
        are noise or further starts gain nothing. Each member of an ensemble is one start.
    weights
        A column's name or an array. Each squared residual is multiplied by its weight.
    sigma
        Known standard deviations, in the target's units: a number, a column's name, an array, or a
        dict of those by target or by input. Standard errors are then absolute.
    by
        One or several columns. Rows that agree in them share errors, and count as one in held-out
        choices, standard errors and intervals. By default, rows with equal inputs do.
    loss
        "squared"; "huber" or "cauchy" to limit the pull of outliers; or "poisson" for counts.
    solver
        "lm", "lbfgs", "adam", "nadam", "adamw" or "lion", or settings such as ``Adam(batch=64)``.
        By default the size of the problem decides.
    steps
        The most steps that the solver takes from each start. By default the problem decides.
    enforce
        "auto" builds rules into the networks where it can, and uses a hinge for the others.
        "hinge" uses only the hinge, "mean-derivative" the paper's loss, and "none" only audits.
    domain, where
        Where the rules are to hold, as in `audit`. With no rules, it is the model's.
    timeout
        Roughly the seconds to spend on the hinge and the audits, after the fit itself.
    n_jobs
        Workers for the starts of a model with networks, as in joblib. The result does not depend
        on it.

    Examples
    --------
    >>> from symphys import Model, Param
    >>> decay = Model({"c": "c0 * exp(-k*t)"}, params={"c0": 1, "k": Param(1, log=True)})
    >>> result = fit(decay, {"t": [0, 1, 2, 3], "c": [8.1, 3.9, 2.0, 1.0]}, target="log(c)")
    >>> round(result.params["k"], 3), round(result.stderr["k"], 3)
    (0.694, 0.009)
    """
    model, options = as_model(model), as_options(seed, starts, solver, loss, steps, n_jobs)
    rows, rules = observe(model, data, target, weights, sigma, by), as_rules(rules)
    if rules:
        from symphys.training.rules import constrained, states

        method = constrained.as_method(enforce)
        if model.states:
            given = rules, domain, where, method, timeout
            result = states.fit_rates_under_rules(model, rows, options, *given)
        else:
            probes = constrained.probes_for(model, rows, rules, domain, where, timeout)
            result = constrained.fit_under_rules(model, rows, options, probes, method, timeout)
        return constrained.with_alarms(result)
    if as_rules(where or ()):
        raise ModelError("where says where rules are to hold, and there are none. Add rules.")
    if domain is None:
        return fit_freely(model, rows, options)
    box = model.updated(seen=rows.ranges(model)).box(domain)
    result = fit_freely(model.updated(seen=box), rows, options)
    return replace(result, model=result.model.updated(seen=result.model.domain | box))
