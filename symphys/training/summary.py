"""The only maker of a `Fit`: what a solved problem says about the model."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from symphys.kernels.threads import one_blas_thread
from symphys.model.model import Model
from symphys.symbolic.atoms import Array
from symphys.symbolic.parser import rename
from symphys.symbolic.printing import quote
from symphys.training.problem import scaling
from symphys.training.problem.noise import error_growth
from symphys.training.recipes.solved import Solved
from symphys.training.result import Fit
from symphys.training.uncertainty.assessment import assess
from symphys.training.uncertainty.bands import Calibrated

_STRONG_CORRELATION = 0.9
_CLEAR_TREND = 4.0
"""In standard errors of a correlation."""


@one_blas_thread()
@np.errstate(all="ignore")
def summarise(solved: Solved) -> Fit:
    """Return the fit that a solution stands for."""
    model, solution, coordinates = solved.model, solved.solution, solved.problem.coordinates
    found = assess(solved.guide or solved)
    names = list(map(str, coordinates.slots))
    stderr: dict[str, Any] = {}
    for slot, error in zip(coordinates.slots, found.stderr.tolist(), strict=True):
        if slot.label is None:
            stderr[slot.name] = error
        else:
            stderr.setdefault(slot.name, {})[slot.label] = error
    known = np.isfinite(found.stderr)
    strong = np.argwhere((np.abs(found.correlation) > _STRONG_CORRELATION) & known & known[:, None])
    notes = list(_conflicts(solved, model))
    if solution.blocked:
        notes.append(
            "The best fit lies at the edge of where the model applies, "
            "so the standard errors are only a guide."
        )
    if names and np.isnan(found.stderr[~found.on_bound]).any():
        notes.append(
            "There are no standard errors: too few rows are left over, or too many weights."
        )
    judged = solved.held_out is not None and bool(coordinates.networks)
    return Fit(
        model,
        replace(solved.observations, source=None),
        _calibration(solved, model) if judged else found.spread,
        stderr,
        tuple(tuple(names[index] for index in tangle) for tangle in found.tangles),
        tuple(name for name, held in zip(names, found.on_bound, strict=True) if held),
        {(names[a], names[b]): float(found.correlation[a, b]) for a, b in strong.tolist() if a < b},
        bool(solution.converged),
        history=solution.history,
        notes=tuple(notes),
        held_out_rmse=solved.rmse(held_out=True) if judged else None,
    )


def _conflicts(solved: Solved, model: Model) -> Iterator[str]:
    """Name the monotone inputs along which the errors show the data going the other way."""
    rows = solved.observations
    for name, net in model.nets.items():
        if (
            net.frozen
            or not net.monotone
            or not {name, *net.inputs} <= {*model.quantities, *model.inputs}
        ):
            continue
        held, errors = solved.held_out or (slice(None), solved.errors())
        errors = _standard(np.nan_to_num(errors[0]) * rows.precisions[0, held])
        values = {k: v[held] for k, v in model.trace(rows.table()).items()}
        for by, sign in net.monotone.items():
            slopes = (
                model.evaluate(f"d({rows.target.text}, {quote(by)})", rows.table())
                if by in model.inputs
                else 0
            )
            trend = _standard(values[by]) @ errors / len(errors) ** 0.5
            if np.sign(np.median(slopes)) * trend > _CLEAR_TREND:
                yield (
                    f"THE DATA DISAGREE: {name} is made to "
                    f"{'rise' if sign > 0 else 'fall'} with {by}, but the rows show the opposite."
                )


def _calibration(solved: Solved, model: Model) -> Calibrated:
    """Let the errors' size change linearly with the prediction, if it clearly does."""
    assert solved.held_out
    (held, (errors, *_)), target = solved.held_out, solved.observations.target
    predicted = (solved.errors() + solved.observations.measured)[0, held]
    if list(target.measured) != [model.output] or not (growth := error_growth(errors, predicted)):
        return Calibrated.of(errors)
    name = "predicted " + "_".join((model.output, *model.inputs))
    scale = growth.formula(rename(target.text, {model.output: name}))
    return Calibrated.of(errors / growth(predicted), Model({name: model, f"{name} error": scale}))


def _standard(values: Array) -> Array:
    centre, scale = scaling.spread(values)
    return (values - centre) / scale
