"""Chooses where new data would help a model most, and asks a simulator for them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from symphys.errors import DataError, ModelError
from symphys.model.model import Model
from symphys.symbolic.atoms import Array
from symphys.training.observations import Observations, observe
from symphys.training.probes import Scope, far_apart
from symphys.training.result import Fit
from symphys.training.scaling import spread

if TYPE_CHECKING:
    from symphys.proof import Audit

Oracle = Callable[..., Any]

_POOL = 8000
_SUGGESTIONS = 10
_SINGULAR_STEP, _SINGULAR_BEND = 0.01, 0.01
"""A zone is singular if, over this share of the domain, a parabola misses the model by this share
of the output's spread."""


def _candidates(
    model: Model, scope: Scope, audit: Audit, random: np.random.Generator
) -> tuple[Array, Any]:
    """Return points all over the domain, and whether a rule fails at each."""
    points = scope.inside(model, scope.hunt(audit, _POOL, random))
    return points, (scope.margins(model, scope.rules, points) < 0).any(axis=0)


def doubtful_points(
    model: Model,
    scope: Scope,
    audit: Audit,
    rows: Observations,
    count: int,
    random: np.random.Generator,
) -> Array:
    """Return points, apart from the data and each other, in broken or singular zones."""
    points, broken = _candidates(model, scope, audit, random)
    step = _SINGULAR_STEP * random.choice([-1.0, 1.0], points.shape) / len(scope.box) ** 0.5
    centres, program = np.clip(points, 2 * _SINGULAR_STEP, 1 - 2 * _SINGULAR_STEP), model.program()
    values = [
        program.evaluate(scope.columns(centres + k * step))[0] for k in (-1.5, -0.5, 0.5, 1.5)
    ]
    bends = np.abs(np.diff(values, 3, axis=0)[0])
    singular = bends > _SINGULAR_BEND * spread(model.predict(rows.columns))[1]
    return far_apart(points, 1.0 * (broken | singular), count, scope.points(rows.columns))


def points_to_measure(
    original: Model, repaired: Fit, scope: Scope, audit: Audit, random: np.random.Generator
) -> dict[str, Array]:
    """Return points far from the data where a rule failed and the repair changed the most."""
    points, broken = _candidates(original, scope, audit, random)
    if not len(points := points[broken]):
        return {}
    old, new = (m.program().evaluate(scope.columns(points))[0] for m in (original, repaired.model))
    taken = scope.points(repaired.observations.columns)
    chosen = far_apart(points, np.nan_to_num(np.abs(new - old)), _SUGGESTIONS, taken)
    return scope.columns(chosen) if len(chosen) else {}


def measure(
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
    """Return the rows followed by new ones."""
    if list(rows.target.measured) != [model.output]:
        raise ModelError(
            f"New points give only {model.output}, but the target is {rows.target.text}."
        )
    new = {**columns, model.output: outputs}
    table = {name: np.concatenate([values, new[name]]) for name, values in rows.columns.items()}
    return observe(model, table, rows.target.text)
