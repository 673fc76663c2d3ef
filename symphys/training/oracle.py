"""Chooses where new data would help a model most, and asks a simulator for them."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from symphys.errors import DataError, ModelError
from symphys.model.model import Model
from symphys.proof import Audit
from symphys.symbolic.atoms import Array
from symphys.training.networks.scaling import spread
from symphys.training.recipes.solved import Options
from symphys.training.result import Fit
from symphys.training.rows.observations import Observations, observe
from symphys.training.rules.probes import Probes, far_apart
from symphys.training.rules.unconstrained import fit_freely

Oracle = Callable[..., Any]

_ROUNDS = 3
_POOL = 8000
_SUGGESTIONS = 10
_SINGULAR_STEP, _SINGULAR_BEND = 0.01, 0.01
"""A zone is singular if, over this share of the domain, a parabola misses the model by this share
of the output's spread."""


def _candidates(
    model: Model, probes: Probes, audit: Audit, random: np.random.Generator
) -> tuple[Array, Any]:
    """Return points all over the domain, and whether a rule fails at each."""
    points = probes.inside(model, probes.hunt(audit, _POOL, random))
    return points, (probes.margins(model, probes.rules, points) < 0).any(axis=0)


def consult(
    oracle: Oracle,
    original: Model,
    student: Model,
    rows: Observations,
    options: Options,
    probes: Probes,
    audit: Audit,
    budget: int,
    random: np.random.Generator,
) -> Observations:
    """Add the oracle's answers in rounds, refitting without rules to see where doubt remains."""
    model = original
    for left in range(_ROUNDS, 0, -1):
        points = _doubtful(model, probes, audit, rows, math.ceil(budget / left), random)
        if not len(points):
            break
        budget -= len(points)
        rows = _measure(oracle, model, rows, probes.columns(points))
        if left > 1 and budget:
            model = fit_freely(student, rows, options).model
    return rows


def _doubtful(
    model: Model,
    probes: Probes,
    audit: Audit,
    rows: Observations,
    count: int,
    random: np.random.Generator,
) -> Array:
    """Return points, apart from the data and each other, in broken or singular zones."""
    points, broken = _candidates(model, probes, audit, random)
    step = _SINGULAR_STEP * random.choice([-1.0, 1.0], points.shape) / points.shape[1] ** 0.5
    centres, program = np.clip(points, 2 * _SINGULAR_STEP, 1 - 2 * _SINGULAR_STEP), model.program()
    values = [
        program.evaluate(probes.columns(centres + k * step))[0] for k in (-1.5, -0.5, 0.5, 1.5)
    ]
    bends = np.abs(np.diff(values, 3, axis=0)[0])
    singular = bends > _SINGULAR_BEND * spread(model.predict(rows.columns))[1]
    return far_apart(points, 1.0 * (broken | singular), count, probes.points(rows.columns))


def points_to_measure(
    original: Model, repaired: Fit, probes: Probes, audit: Audit, random: np.random.Generator
) -> dict[str, Array]:
    """Return points far from the data where a rule failed and the repair changed the most."""
    points, broken = _candidates(original, probes, audit, random)
    if not len(points := points[broken]):
        return {}
    old, new = (m.program().evaluate(probes.columns(points))[0] for m in (original, repaired.model))
    taken = probes.points(repaired.observations.columns)
    chosen = far_apart(points, np.nan_to_num(np.abs(new - old)), _SUGGESTIONS, taken)
    return probes.columns(chosen) if len(chosen) else {}


def _measure(
    oracle: Oracle, model: Model, rows: Observations, columns: Mapping[str, Array]
) -> Observations:
    """Return the rows, and the oracle's answers at these points where it has finite ones."""
    import pandas as pd

    table, arguments = pd.DataFrame(columns), inspect.signature(oracle).parameters
    if set(columns) <= set(arguments) or any(a.kind is a.VAR_KEYWORD for a in arguments.values()):
        answer = oracle(**{name: values.copy() for name, values in columns.items()})
    elif sum(a.default is a.empty for a in arguments.values()) > 1:
        raise ModelError(
            f"The oracle takes {', '.join(arguments)}. Name its arguments after the model's inputs "
            f"({', '.join(columns)}), or let it take one table."
        )
    else:
        answer = oracle(table)
    try:
        outputs = np.asarray(answer, float).reshape(len(table))
    except (TypeError, ValueError):
        raise DataError(
            f"The oracle must return one number for each of the {len(table)} points, "
            f"not {answer!r:.60}."
        ) from None
    if not (known := np.isfinite(outputs)).any():
        raise DataError(f"The oracle gave no finite value at any of {len(table)} points.")
    return joined(model, rows, {k: values[known] for k, values in columns.items()}, outputs[known])


def joined(
    model: Model, rows: Observations, columns: Mapping[str, Array], outputs: Array
) -> Observations:
    """Return the rows followed by new ones, which get a typical weight."""
    if [name for own in rows.targets for name in own.measured] != [model.output]:
        raise ModelError(
            f"New points give only {model.output}, but the target is {rows.target.text}."
        )
    new = {**columns, model.output: outputs}
    table = {name: np.concatenate([values, new[name]]) for name, values in rows.columns.items()}
    weights = rows.weights
    if weights is not None:
        weights = np.concatenate([weights, np.full(len(outputs), weights[weights > 0].mean())])
    found = observe(model, table, rows.target.text, weights)

    def extended(sigmas: Mapping[str, Array]) -> dict[str, Array]:
        return {k: np.pad(v, (0, len(outputs)), "median") for k, v in sigmas.items()}

    batches = rows.batches
    if batches is not None:
        batches = np.concatenate([batches, batches.max() + 1 + np.arange(len(outputs))])
    sigmas, input_sigmas = extended(rows.sigmas), extended(rows.input_sigmas)
    return replace(found, sigmas=sigmas, input_sigmas=input_sigmas, batches=batches)
