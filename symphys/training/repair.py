"""The public `repair`: audit, add data or retrain under the rules, and audit again."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import sympy

from symphys.errors import ModelError
from symphys.model.columns import Data
from symphys.model.model import Model, as_model
from symphys.model.net import Net
from symphys.model.rules import Rules, as_rules
from symphys.model.values import Domain, as_box, as_count
from symphys.symbolic.parser import rename
from symphys.training.construction import construct
from symphys.training.enforcement import proved
from symphys.training.intervals import Calibrated
from symphys.training.observations import Observations, observe
from symphys.training.oracle import Oracle, doubtful_points, joined, measure, points_to_measure
from symphys.training.plain import is_lone_network
from symphys.training.probes import Scope, around
from symphys.training.result import Before, Fit
from symphys.training.ruled import fit_under_rules, scope_of, with_audit
from symphys.training.trainer import Trainer

_ORACLE_ROUNDS = 3
_ROWS_WITH_TEACHER = 1000
_TEACHER_LEAD = 2.0
"""A network whose error on the data is this many times less than its successor's on held-out rows
may know more than the data."""


def repair(
    model: Model | Fit,
    data: Data,
    rules: Rules,
    oracle: Oracle | None = None,
    *,
    target: str | sympy.Expr | None = None,
    domain: Domain | None = None,
    where: Rules = (),
    points: int = 60,
    seed: int = 0,
    steps: int | None = None,
    timeout: float = 60,
) -> Fit:
    """Make a trained model obey rules, and report the verdicts and the error before and after.

    A model whose rules are already proved is returned as it is. A lone network is replaced by
    networks that have the rules built in. In any other model the free parts are refitted.

    Parameters
    ----------
    oracle
        A simulator that gives the true output at new points, where rules fail or the model is
        singular. It receives an array for each input if its arguments are named after them, and
        otherwise one DataFrame. Without it, ``result.suggested`` lists points worth measuring.
    points
        The most points to ask of the oracle.
    target, domain, where, seed, steps, timeout
        As in `fit`.

    Examples
    --------
    >>> from symphys import Model
    >>> line = Model({"y": "a*x + b"}, params={"a": 1.0, "b": -0.3})
    >>> result = repair(line, {"x": [0, 1, 2, 3], "y": [0, 0.2, 1.9, 3.1]}, "y >= 0")
    >>> result.before.audit[0].verdict, result.audit[0].verdict
    ('refuted', 'proved')
    """
    if isinstance(model, Fit) and target is None:
        target = rename(model.target, model.observations.target.measured)
    original, seed = as_model(model), as_count(seed, "seed", least=0)
    if not (rules := as_rules(rules)):
        raise ModelError("repair needs at least one rule, such as 'd(y, x) > 0'.")
    if not (oracle is None or callable(oracle)):
        raise ModelError(f"The oracle must be a function, not {type(oracle).__name__}.")
    points, steps = as_count(points, "points"), steps if steps is None else as_count(steps, "steps")
    rows = replace(observe(original, data, target), source=None)
    trainer, random = Trainer(rows, seed, steps=steps), np.random.default_rng(seed)
    # The rules must hold wherever the original claimed to apply, even if these data cover less.
    domain = original.domain | as_box(domain, original.inputs)
    scope = scope_of(original, trainer, rules, domain, where, timeout)
    audit, student = scope.audit(original, timeout / 4), _successor(original)
    current, notes = original, []
    for left in range(_ORACLE_ROUNDS if oracle else 0, 0, -1):
        assert oracle
        spare = points - (len(trainer.observations) - len(rows))
        asked = doubtful_points(
            current, scope, audit, trainer.observations, -(-spare // left), random
        )
        if not len(asked):
            break
        trainer = trainer._replace(
            observations=measure(oracle, original, trainer.observations, scope.columns(asked))
        )
        if left > 1:
            current = trainer.fit(student).model
    if added := len(trainer.observations) - len(rows):
        notes.append(
            f"The oracle added {added} points where rules failed or the model was singular."
        )
    old = Fit(original.updated(seen=scope.box), trainer.observations)
    if proved(audit) and not added:
        note = "Every rule was already proved, so the model is unchanged."
        unchanged = replace(old, spread=getattr(model, "spread", None), notes=(note,))
        return replace(with_audit(unchanged, audit, rules), before=Before(audit, old.rmse))
    if taught := _taught(old, student, trainer, scope, random):
        notes.append(
            f"{len(taught) - len(old.observations)} predictions of the original joined the data."
        )
        trainer = trainer._replace(observations=taught)
    result = fit_under_rules(student, trainer, rules, "auto", scope.box, where, timeout)
    if taught:
        # The added rows say nothing of the noise, so the intervals come from the real ones.
        result = replace(result, observations=old.observations, notes=result.notes[1:])
        result = replace(result, spread=Calibrated.of(result.residuals))
    suggested = {} if oracle else points_to_measure(original, result, scope, audit, random)
    return replace(
        result, notes=(*notes, *result.notes), before=Before(audit, old.rmse), suggested=suggested
    )


def _successor(model: Model) -> Model:
    """Return what is to be trained: for a lone network, a new one that suits the constraints."""
    if not is_lone_network(model):
        return model
    old = model.nets[model.output]
    net = Net(old.inputs, bounds=old.bounds, monotone=old.monotone, curvature=old.curvature)
    return model.updated(nets={model.output: net})


def _taught(
    old: Fit, student: Model, trainer: Trainer, scope: Scope, random: np.random.Generator
) -> Observations | None:
    """Add the original's own predictions, if few rows could not teach what it knows."""
    rows, teacher = old.observations, old.model
    if not is_lone_network(teacher) or 2 * len(rows) > _ROWS_WITH_TEACHER:
        return None
    if (
        len(rows) > 1
        and trainer.train(construct(student, scope.rules).model).error < _TEACHER_LEAD * old.rmse
    ):
        return None
    count = (_ROWS_WITH_TEACHER - len(rows)) // 2
    near = around(scope.points(rows.columns), count, random)[len(rows) :]
    points = scope.inside(teacher, np.vstack([near, scope.scatter(count, random)]))
    columns = scope.columns(points[(scope.margins(teacher, scope.rules, points) >= 0).all(axis=0)])
    return joined(teacher, rows, columns, teacher.predict(columns))
