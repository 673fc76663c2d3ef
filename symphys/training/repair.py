"""The public `repair`: audit, add data or retrain under the rules, and audit again."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from symphys.data.columns import Data, as_table
from symphys.errors import ModelError
from symphys.model.model import Model, as_model
from symphys.model.net import Net
from symphys.model.rules import Rules, as_rules
from symphys.model.values import Domain, as_count
from symphys.symbolic.atoms import symbol
from symphys.training.oracle import Oracle, consult, joined, points_to_measure
from symphys.training.problem.heads import only_network
from symphys.training.recipes.choice import as_options
from symphys.training.recipes.solved import Options
from symphys.training.result import Before, Fit
from symphys.training.rows.observations import Observations, observe
from symphys.training.rows.targets import Targets
from symphys.training.rules.constrained import fit_under_rules, probes_for, with_alarms
from symphys.training.rules.probes import Probes, around
from symphys.training.rules.states import fit_rates_under_rules
from symphys.training.settings import inherited, is_fitted_to

_ROWS_WITH_TEACHER = 1000
_TEACHER_LEAD = 2.0
"""A network whose error on the data is this many times less than its successor's on held-out rows
may know more than the data."""

_ROWS_PER_INPUT, _NOISE_SHARE = 10, 0.35
"""With this many rows, a successor that misses them by this share of that error has met noise."""


def repair(
    model: Model | Fit,
    data: Data,
    rules: Rules,
    oracle: Oracle | None = None,
    *,
    target: Targets = None,
    weights: Any = None,
    sigma: Any = None,
    by: Any = None,
    domain: Domain | None = None,
    where: Rules = (),
    points: int = 60,
    seed: int = 0,
    steps: int | None = None,
    timeout: float = 60,
    n_jobs: int | None = None,
) -> Fit:
    """Make a trained model obey rules, and report the verdicts and the error before and after.

    A model whose rules are already proved is returned as it is. A network with no free physics
    beside it is replaced by networks that have the rules built in. In any other model the free
    parts are refitted.

    Parameters
    ----------
    oracle
        A simulator that gives the true output at new points, where rules fail or the model is
        singular. It receives an array for each input if its arguments are named after them, and
        otherwise one DataFrame. Without it, ``result.suggested`` lists points worth measuring.
    points
        The most points to ask of the oracle.
    target, weights, sigma, by, domain, where, seed, steps, timeout, n_jobs
        As in `fit`. With no ``target``, a fit brings its own, with its loss, sigmas and weights.

    Examples
    --------
    >>> from symphys import Model
    >>> line = Model({"y": "a*x + b"}, params={"a": 1.0, "b": -0.3})
    >>> result = repair(line, {"x": [0, 1, 2, 3], "y": [0, 0.2, 1.9, 3.1]}, "y >= 0")
    >>> result.before.audit[0].verdict, result.audit[0].verdict
    ('refuted', 'proved')
    """
    original, table = as_model(model), as_table(data)
    settings = inherited(model, table, target, weights, sigma)
    options = as_options(seed, loss=settings.pop("loss", "squared"), steps=steps, n_jobs=n_jobs)
    if not (rules := as_rules(rules)):
        raise ModelError("repair needs at least one rule, such as 'd(y, x) > 0'.")
    if not (oracle is None or callable(oracle)):
        raise ModelError(f"The oracle must be a function, not {type(oracle).__name__}.")
    if oracle and original.states:
        raise ModelError(
            "An oracle gives single rows, which make no run. Add its runs to the data."
        )
    if oracle and original.groups:
        raise ModelError(
            f"An oracle cannot tell which {next(iter(original.groups))} a new point belongs to. "
            "Repair one group at a time, with model.select."
        )
    points, random = as_count(points, "points"), np.random.default_rng(seed)
    rows = replace(observe(original, table, by=by, **settings), source=None)
    restated = any(option is not None for option in (target, weights, sigma, by))
    same = model if type(model) is Fit and not restated and is_fitted_to(model, rows) else None
    rows = same.observations if same else rows
    # The rules must hold wherever the original claimed to apply, even if these data cover less.
    spans = {k: (*ends, *original.domain.get(k, ())) for k, ends in rows.ranges(original).items()}
    seen = {k: (min(ends), max(ends)) for k, ends in spans.items()}
    original = original.updated(seen=original.domain | seen)
    probes = probes_for(original, rows, rules, original.box(domain), where, timeout)
    audit, student, notes = probes.audit(original, effort=timeout / 4), _successor(original), []
    probes = Probes.of(audit)
    given = len(rows)
    if oracle:
        rows = consult(oracle, original, student, rows, options, probes, audit, points, random)
    if added := len(rows) - given:
        notes.append(f"The oracle added {added} points in broken or singular zones.")
    old = Fit(original, rows, getattr(model, "spread", None), loss=options.loss)
    if audit.verdict == "proved" and not added:
        notes.append("Every rule was already proved, so the model is unchanged.")
        result = replace(same or old, model=original, audit=audit)
    else:
        result = _retrained(old, student, options, probes, timeout, random)
    result = replace(
        result,
        model=result.model.updated(seen=original.domain),
        notes=(*notes, *result.notes),
        before=Before(audit, old.rmse),
        suggested={}
        if oracle or original.states or original.groups
        else points_to_measure(original, result, probes, audit, random),
    )
    return with_alarms(result)


def _successor(model: Model) -> Model:
    """Return what is to be trained: for one network alone, a new one that suits the rules."""
    if (
        len(model.nets) != 1
        or model.states
        or any(not param.fixed for param in model.params.values())
    ):
        return model
    ((name, old),) = model.nets.items()
    net = Net(old.inputs, bounds=old.bounds, monotone=old.monotone, curvature=old.curvature)
    student = model.updated(nets={name: net})
    return student if only_network(student.draft(symbol(model.output)), student) else model


def _retrained(
    old: Fit,
    student: Model,
    options: Options,
    probes: Probes,
    timeout: float,
    random: np.random.Generator,
) -> Fit:
    """Fit under the rules, also to the original's predictions if it knows more than the rows."""

    if student.states:
        given = probes.rules, probes.box, probes.scope.where, "auto", timeout
        return fit_rates_under_rules(student, old.observations, options, *given)

    def fit(rows: Observations) -> Fit:
        own = probes_for(student, rows, probes.rules, probes.box, probes.scope.where, timeout)
        return fit_under_rules(student, rows, options, own, "auto", timeout)

    rows = old.observations
    alone = fit(rows) if rows.count > 1 or student is old.model else None
    if alone and not _knows_more(old, alone):
        return alone
    taught = _with_predictions(old, probes, random)
    note = f"The rows are few, so {len(taught) - len(rows)} of the original's predictions were "
    note += "fitted too. Intervals rest on the rows alone, and may be too wide."
    result = fit(taught)
    return replace(
        result,
        observations=rows,
        spread=alone.spread if alone else None,
        stderr=alone.stderr if alone else {},
        chi_squared=None,
        held_out={},
        notes=(note, *result.notes),
    )


def _knows_more(old: Fit, new: Fit) -> bool:
    """Whether the original's lead comes from data that we lack, and not from fitting noise."""
    rows = len(old.observations)
    teachable = new.model.nets and not new.model.groups and 2 * rows <= _ROWS_WITH_TEACHER
    if new.held_out_rmse is None or not teachable:
        return False
    plenty = rows >= _ROWS_PER_INPUT * len(old.model.inputs)
    noisy = plenty and new.rmse > _NOISE_SHARE * new.held_out_rmse
    return new.held_out_rmse > _TEACHER_LEAD * old.rmse and not noisy


def _with_predictions(old: Fit, probes: Probes, random: np.random.Generator) -> Observations:
    """Add the original's own predictions, near the rows and far, where it obeys the rules."""
    rows, teacher = old.observations, old.model
    count = (_ROWS_WITH_TEACHER - len(rows)) // 2
    near = around(probes.points(rows.columns), count, random)[len(rows) :]
    points = probes.inside(teacher, np.vstack([near, probes.scatter(count, random)]))
    columns = probes.columns(
        points[(probes.margins(teacher, probes.rules, points) >= 0).all(axis=0)]
    )
    return joined(teacher, rows, columns, teacher.predict(columns))
