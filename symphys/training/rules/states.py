"""Rules about rates, which must hold wherever the fitted runs go."""

from __future__ import annotations

from dataclasses import replace

from symphys.model.model import Model
from symphys.model.rules import Rule, Rules
from symphys.model.values import Domain
from symphys.training.recipes.choice import solve
from symphys.training.recipes.solved import Options
from symphys.training.result import Fit
from symphys.training.rows.observations import Observations
from symphys.training.rules.constrained import check_rules, fit_under_rules, probes_for
from symphys.training.rules.construction import construct
from symphys.training.rules.mean_derivative import MeanDerivative


def fit_rates_under_rules(
    model: Model,
    rows: Observations,
    options: Options,
    rules: tuple[Rule, ...],
    domain: Domain | None,
    where: Rules,
    method: str | MeanDerivative,
    timeout: float,
) -> Fit:
    """A first fit finds the states' ranges. The rules move them, so the last audit has both."""
    check_rules(model.rates(), rules, where, timeout)
    guide = solve(construct(model, rules if method == "auto" else ()).model, rows, options).model
    probes = probes_for(guide, rows, rules, domain, where, timeout)
    for _ in range(2):
        result = fit_under_rules(model, rows, options, probes, method, timeout)
        guide, narrower = result.model.updated(seen=probes.box), probes.box
        if (probes := probes_for(guide, rows, rules, domain, where, timeout)).box == narrower:
            break
        was_proved = result.audit.verdict == "proved"
        result = replace(result, audit=probes.audit(result.model, effort=timeout / 4))
        if result.audit.verdict == "proved" or not was_proved:
            break
    return result
