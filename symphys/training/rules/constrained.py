"""Fits under rules: by construction where possible, by a penalty otherwise, and always audited."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from symphys.errors import FitError, ModelError, RuleWarning
from symphys.kernels.threads import one_blas_thread
from symphys.model.dynamics.simulation import Simulator
from symphys.model.model import Model
from symphys.model.rules import Rule, Rules, as_rules
from symphys.model.values import Domain, as_number, one_of
from symphys.proof import Audit
from symphys.proof.claims.digits import exact_point
from symphys.proof.claims.scope import Scope
from symphys.symbolic.atoms import Array
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.posing import pose, spreads_of
from symphys.training.problem.problem import Problem
from symphys.training.recipes.choice import solve
from symphys.training.recipes.solved import HeldOut, Options, Solved
from symphys.training.result import Fit
from symphys.training.rows.observations import Observations
from symphys.training.rules.construction import construct, guess_monotone
from symphys.training.rules.enforcement import enforce
from symphys.training.rules.mean_derivative import MeanDerivative
from symphys.training.rules.probes import Probes
from symphys.training.rules.unconstrained import summary_of

_METHODS = ("auto", "hinge", "mean-derivative", "none")
_WORTH_A_TRY, _WORTH_A_PROOF = 1.1, 2.5
"""A shape that settles the rules is kept at once if it multiplies the error by less than the first,
and held in reserve if by less than the second."""


_NEGLIGIBLE = 2e-3
"""As a share of the spread of the data."""


class Outcome(NamedTuple):
    """A fit, the audit of its model, and what there is to say of how it came about."""

    solved: Solved
    audit: Audit
    notes: tuple[str, ...] = ()

    @property
    def proved(self) -> int:
        return sum(finding.verdict == "proved" for finding in self.audit)


def probes_for(
    model: Model,
    rows: Observations,
    rules: tuple[Rule, ...],
    domain: Domain | None,
    where: Rules,
    timeout: float,
) -> Probes:
    """Check the rules before any training, and settle where they are to hold."""
    seen, columns = rows.ranges(model), rows.columns
    if model.states:
        columns, reached = model.trace(rows.table()), Simulator(model).ranges(rows.table())
        spans = {name: (*ends, *model.domain.get(name, ())) for name, ends in reached.items()}
        seen |= {name: (min(ends), max(ends)) for name, ends in spans.items()}
    conditions = check_rules(model := model.rates(), rules, where, timeout)
    box = model.updated(seen=seen).box(domain)
    return Probes(rules, Scope(model, box, conditions, {k: columns[k] for k in model.inputs}))


def check_rules(
    model: Model, rules: tuple[Rule, ...], where: Rules, timeout: float
) -> tuple[Rule, ...]:
    """Refuse rules that do not speak of the model, and return the conditions in ``where``."""
    if as_number(timeout, "timeout") <= 0:
        raise ModelError(f"timeout is a positive number of seconds, not {timeout}.")
    conditions = as_rules(where)
    model.check_rules((*rules, *conditions))
    model.draft(*(part.margin for rule in (*rules, *conditions) for part in rule.parts))
    return conditions


def as_method(method: str | MeanDerivative) -> str | MeanDerivative:
    if isinstance(method, MeanDerivative):
        return method
    name = one_of(method, _METHODS, "a way to enforce rules")
    return MeanDerivative() if name == "mean-derivative" else name


@one_blas_thread()
@np.errstate(all="ignore")
def fit_under_rules(
    model: Model,
    rows: Observations,
    options: Options,
    probes: Probes,
    method: str | MeanDerivative,
    timeout: float,
) -> Fit:
    fits, outcomes = _first_fits(model.updated(seen=probes.box), rows, options, probes, method), []
    for shaped, solved in fits:
        outcomes.append(_obeyed(shaped, solved, options, probes, method, timeout / len(fits)))
        if outcomes[-1].audit.verdict == "proved":
            break
    solved, audit, notes = max(outcomes, key=lambda outcome: outcome.proved)
    result = summary_of(solved, model, notes)
    if any(finding.verdict == "undecided" for finding in audit):
        # The model is settled, so the clock can now decide how long its proof may take.
        audit = probes.audit(result.model, timeout if method == "none" else timeout / 2)
    return replace(result, audit=audit)


def _obeyed(
    model: Model,
    solved: Solved,
    options: Options,
    probes: Probes,
    method: str | MeanDerivative,
    effort: float,
) -> Outcome:
    """Audit a model's first fit, and go on under a penalty if the method calls for one."""
    if isinstance(method, MeanDerivative):
        problem, vector = solved.problem, solved.solution.vector
        scale = float(spreads_of(solved.observations)[0])
        solved = _moved(solved, problem, method.minimise(problem, probes.rules, vector, scale))
    enforcing = method in ("auto", "hinge")
    best = Outcome(solved, probes.audit(solved.model, effort=effort / (4 if enforcing else 50)))
    if not enforcing or best.audit.verdict == "proved":
        return best
    rival = _monotone(best, model, options, probes, effort / 4) if method == "auto" else None
    if rival and rival.solved.misfit() <= _WORTH_A_TRY * solved.misfit() + _NEGLIGIBLE:
        best, rival = rival, None
    if best.audit.verdict != "proved":
        best = _hinged(best, model, options, probes, effort)
    if not rival or rival.proved < best.proved:
        return best
    closer = rival.solved.misfit() <= _WORTH_A_TRY * best.solved.misfit()
    return rival if closer or rival.proved > best.proved else best


def _hinged(
    best: Outcome, model: Model, options: Options, probes: Probes, effort: float
) -> Outcome:
    """Refit under a hinge, and keep that unless it wrecks the fit."""
    solved = best.solved
    problem, vector = _resumed(solved, single=all(n.members is None for n in model.nets.values()))
    if not (enforced := enforce(problem, vector, best.audit, effort, options.seed)):
        return best
    moved = _moved(solved, problem, enforced[0])
    change = f"the RMSE from {solved.rmse():.4g} to {moved.rmse():.4g}"
    change += " at the adjusted inputs" * bool(solved.observations.input_sigmas)
    if _is_wrecked(moved, solved):
        note = (
            f"Enforcing the rules would take {change}, no better than the mean, so it was not done."
        )
        return best._replace(notes=(note,))
    note = f"Enforcing the rules took {change}."
    note += " The standard errors take no account of them." * bool(problem.coordinates.physical)
    return Outcome(moved, enforced[1] or probes.audit(moved.model, effort=effort / 50), (note,))


def _is_wrecked(changed: Solved, before: Solved) -> bool:
    return not changed.misfit() <= max(1 + 1e-6, 1.05 * before.misfit())


def _first_fits(
    model: Model, rows: Observations, options: Options, probes: Probes, method: str | MeanDerivative
) -> list[tuple[Model, Solved]]:
    """Fit with the rules built in. A looser shape goes first, if it is clearly more accurate."""
    rules = probes.rules if method == "auto" else ()
    built = construct(model, rules)
    fits = [(built.model, solve(built.model, rows, options))]
    narrowed = bool(probes.scope.where) or any(
        probes.box[name][0] > low or probes.box[name][1] < high
        for name, (low, high) in rows.ranges(model).items()
        if name in probes.box
    )
    if narrowed and built.remaining != rules:
        # A built-in rule holds everywhere, also where the data may be right to break it.
        loose = construct(model, ()).model
    elif any(n.curvature and n.bounds != model.nets[k].bounds for k, n in built.model.nets.items()):
        # Under a built-in bound, the logarithm of the output must have the curvature too.
        loose = construct(model, rules, bounds=False).model
    else:
        return fits
    rival = solve(loose, rows, options)
    ratio = fits[0][1].misfit() / (rival.misfit() or 1e-300)
    if ratio <= _WORTH_A_TRY:
        return fits
    return [(loose, rival), *(fits if ratio < _WORTH_A_PROOF else ())]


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


def _monotone(
    best: Outcome, model: Model, options: Options, probes: Probes, effort: float
) -> Outcome | None:
    """Refit with inner networks made monotone, and return that if it proves more."""
    open_rules = [finding.rule for finding in best.audit if finding.verdict != "proved"]
    solved = best.solved
    points = solved.observations.points
    points = points._replace(columns={**points.columns, **(probes.scope.rows or {})})
    if not (nets := guess_monotone(solved.model.rates(), open_rules, points)):
        return None
    shaped = model.updated(
        nets={k: replace(model.nets[k], monotone=v, stacks=()) for k, v in nets.items()}
    )
    try:
        again = solve(shaped, solved.observations, options)
    except FitError:
        return None
    rival = Outcome(again, probes.audit(again.model, effort=effort))
    return rival if rival.proved > best.proved and not _is_wrecked(again, solved) else None


def _resumed(solved: Solved, single: bool) -> tuple[Problem, Array]:
    """Return the problem and the vector from which a hinge goes on.

    Networks that were stopped short of their least error on purpose are held to their own
    predictions and weights, so that they change only as much as the rules demand. With ``single``,
    one member takes an ensemble's place, as it is quicker to prove.
    """
    problem, vector, rows = solved.problem, solved.solution.vector, solved.observations
    coordinates = problem.coordinates
    if not (solved.held_out and coordinates.networks):
        return problem, vector
    if single:
        model = coordinates.model
        kept = {key: network for key, network in coordinates.networks.items() if not key[1]}
        nets = {name: replace(model.nets[name], members=None, stacks=()) for name, _ in kept}
        parts = [vector[: coordinates.physical], *(vector[coordinates.spans[key]] for key in kept)]
        coordinates, vector = (
            Coordinates(model.updated(nets=nets), rows.points, kept),
            np.hstack(parts),
        )
    taught = pose(coordinates, replace(rows, measured=rows.measured + solved.errors()))
    return taught.under(coordinates.decay(max(solved.misfit() ** 2, 1e-9), vector)), vector


def _moved(solved: Solved, problem: Problem, vector: Array) -> Solved:
    """Return the fit at another vector, whose change adds to any held-out errors."""
    solution = solved.solution._replace(vector=vector)
    if problem is not solved.problem:
        problem = pose(problem.coordinates, solved.observations)
    moved = solved._replace(problem=problem, solution=solution)
    if not solved.held_out:
        return moved
    rows, errors = solved.held_out
    return moved._replace(
        held_out=HeldOut(rows, errors + (moved.errors() - solved.errors())[:, rows])
    )
