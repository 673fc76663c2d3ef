"""Fits under rules: by construction where possible, by a penalty otherwise, and always audited."""

from __future__ import annotations

import time
import warnings
from dataclasses import replace

import numpy as np

from symphys.errors import ModelError, RuleWarning
from symphys.kernels.threads import one_blas_thread
from symphys.model.model import Model
from symphys.model.rules import Rule, Rules, as_rules
from symphys.model.values import Domain, as_number, one_of
from symphys.proof import Audit
from symphys.proof.claims.digits import exact_point
from symphys.proof.claims.scope import Scope
from symphys.symbolic.atoms import Array
from symphys.training.problem.problem import Problem
from symphys.training.recipes import ridge_path
from symphys.training.recipes.single_network import Trained
from symphys.training.result import Fit
from symphys.training.rules.construction import construct, guess_monotone
from symphys.training.rules.enforcement import enforce
from symphys.training.rules.penalties import Anchor, MeanDerivative
from symphys.training.rules.probes import Probes
from symphys.training.trainer import Solved, Trainer, with_activation_notes

_METHODS = ("auto", "hinge", "mean-derivative", "none")
_WORTH_A_TRY, _WORTH_A_PROOF = 1.1, 2.5
"""A shape that settles the rules is kept at once if it multiplies the error by less than the first,
and held in reserve if by less than the second."""


def probes_for(
    model: Model,
    trainer: Trainer,
    rules: tuple[Rule, ...],
    domain: Domain | None,
    where: Rules,
    timeout: float,
) -> Probes:
    """Check the rules before any training, and settle where they are to hold."""
    if as_number(timeout, "timeout") <= 0:
        raise ModelError(f"timeout is a positive number of seconds, not {timeout}.")
    conditions = as_rules(where)
    model.check_rules((*rules, *conditions))
    model.draft(*(part.margin for rule in (*rules, *conditions) for part in rule.parts))
    rows = trainer.observations
    box = model.updated(seen=rows.ranges(model)).box(domain)
    return Probes(rules, Scope(model, box, conditions, {k: rows.columns[k] for k in model.inputs}))


def fit_under_rules(
    model: Model,
    trainer: Trainer,
    rules: tuple[Rule, ...],
    method: str | MeanDerivative,
    domain: Domain | None,
    where: Rules,
    timeout: float,
) -> Fit:
    if not isinstance(method, MeanDerivative):
        method = one_of(method, _METHODS, "a way to enforce rules")
    probes = probes_for(model, trainer, rules, domain, where, timeout)
    fits, results = _first_fits(model.updated(seen=probes.box), trainer, probes, method), []
    for shaped, found in fits:
        results.append(_obeyed(shaped, found, trainer, probes, method, timeout / len(fits)))
        if results[-1].audit.verdict == "proved":
            break
    best = max(results, key=lambda result: sum(f.verdict == "proved" for f in result.audit))
    return with_activation_notes(best, model)


@one_blas_thread()
def _obeyed(
    model: Model,
    found: Trained | Solved,
    trainer: Trainer,
    probes: Probes,
    method: str | MeanDerivative,
    timeout: float,
) -> Fit:
    """Audit a model's first fit, and go on under a penalty if the method calls for one."""
    if method == "mean-derivative" or isinstance(method, MeanDerivative):
        problem, vector, _ = _resumed(found, trainer.seed, distil=False)
        with np.errstate(all="ignore"):
            loss = method if isinstance(method, MeanDerivative) else MeanDerivative()
            found = _moved(found, problem, loss.minimise(problem, probes.rules, vector))
    deadline, enforcing = time.monotonic() + timeout, method in ("auto", "hinge")
    audit = probes.audit(found.model, timeout / 4 if enforcing else timeout)
    if method == "auto" and audit.verdict != "proved" and isinstance(found, Solved):
        found, audit = _try_monotone(found, audit, model, trainer, probes, timeout / 4)
    result = found.summary()
    if enforcing and audit.verdict != "proved":
        single = all(net.members is None for net in model.nets.values())
        problem, vector, anchor = _resumed(found, trainer.seed, distil=True, single=single)
        with np.errstate(all="ignore"):
            enforced = enforce(problem, vector, anchor, audit, deadline, trainer.seed)
        if enforced:
            free, audit = result.rmse, enforced[1]
            result = _moved(found, problem, enforced[0]).summary()
            note = f"Enforcing the rules took the RMSE from {free:.4g} to {result.rmse:.4g}."
            note += " The standard errors take no account of them." * bool(result.stderr)
            result = replace(result, notes=(*result.notes, note))
    return replace(result, audit=audit)


def _first_fits(
    model: Model, trainer: Trainer, probes: Probes, method: str | MeanDerivative
) -> list[tuple[Model, Trained | Solved]]:
    """Fit with the rules built in. A looser shape goes first, if it is clearly more accurate."""
    rules = probes.rules if method == "auto" else ()
    built = construct(model, rules)
    fits = [(built.model, trainer.train(built.model))]
    narrowed = bool(probes.scope.where) or any(
        probes.box[name][0] > low or probes.box[name][1] < high
        for name, (low, high) in trainer.observations.ranges(model).items()
    )
    if narrowed and built.remaining != rules:
        # A built-in rule holds everywhere, also where the data may be right to break it.
        loose = construct(model, ()).model
    elif any(n.curvature and n.bounds != model.nets[k].bounds for k, n in built.model.nets.items()):
        # Under a built-in bound, the logarithm of the output must have the curvature too.
        loose = construct(model, rules, bounds=False).model
    else:
        return fits
    rival = trainer.train(loose)
    if fits[0][1].error <= _WORTH_A_TRY * rival.error:
        return fits
    return [(loose, rival), *(fits if fits[0][1].error < _WORTH_A_PROOF * rival.error else ())]


def with_alarms(result: Fit) -> Fit:
    """Say loudly which rules are not proved, to the caller of the function that calls this."""
    alarms = []
    for finding in result.audit:
        rule = finding.rule
        if finding.witness is not None:
            alarms.append(f"RULE BROKEN: {rule} fails at {exact_point(finding.witness)}.")
        elif finding.verdict != "proved":
            alarms.append(f"RULE NOT PROVED: {rule}. Allow more time, or narrow the domain.")
    if alarms:
        warnings.warn("\n".join(alarms), RuleWarning, stacklevel=3)
    return replace(result, notes=(*result.notes, *alarms))


def _try_monotone(
    found: Solved, audit: Audit, model: Model, trainer: Trainer, probes: Probes, timeout: float
) -> tuple[Trained | Solved, Audit]:
    """Refit with inner networks made monotone, and keep that if it proves more."""
    open_rules = [finding.rule for finding in audit if finding.verdict != "proved"]
    if model.groups:
        return found, audit
    guess = guess_monotone(found.model, open_rules, trainer.observations.columns)
    if all(net.stacks for net in guess.nets.values()):
        return found, audit
    again = trainer.train(model.updated(nets=guess.nets))
    verdicts = probes.audit(again.model, timeout)
    better = sum(finding.verdict != "proved" for finding in verdicts) < len(open_rules)
    return (again, verdicts) if better else (found, audit)


def _resumed(
    found: Trained | Solved, seed: int, distil: bool, single: bool = False
) -> tuple[Problem, Array, Anchor]:
    """Return what a penalty needs to go on from a fit.

    A lone network was stopped short of its least error on purpose. With ``distil`` it is held to
    its own predictions, so that it changes only as much as the rules demand.
    """
    if isinstance(found, Solved):
        vector = found.solution.vector
        return found.problem, vector, Anchor(np.zeros(len(vector)), found.decay)
    model, rows = found.model, found.observations
    if distil:
        rows = replace(rows, observed=found.predicted(rows))
    if single:
        net = model.nets[model.output]
        model = model.updated(nets={model.output: replace(net, stacks=net.stacks[:1])})
    with np.errstate(all="ignore"):
        problem, base = ridge_path.prepare(model, rows, seed)
        vector = ridge_path.start(problem, base, 0, np.random.default_rng(seed))
    noise = float(np.mean((found.errors / problem.scale) ** 2))
    return problem, vector, Anchor(vector, max(noise, 1e-9))


def _moved(found: Trained | Solved, problem: Problem, vector: Array) -> Trained | Solved:
    if isinstance(found, Solved):
        return found._replace(solution=found.solution._replace(vector=vector))
    return found.moved_to(problem.coordinates.model_at(vector))
