"""Fits with no rules but the shapes that the networks were declared with."""

from dataclasses import replace

from symphys.model.model import Model
from symphys.training.recipes.choice import solve
from symphys.training.recipes.solved import Options, Solved
from symphys.training.result import Fit
from symphys.training.rows.observations import Observations
from symphys.training.rules.construction import construct
from symphys.training.summary import summarise


def fit_freely(model: Model, rows: Observations, options: Options) -> Fit:
    shaped = construct(model, ()).model if model.nets else model
    return summary_of(solve(shaped, rows, options), model)


def summary_of(solved: Solved, original: Model, notes: tuple[str, ...] = ()) -> Fit:
    result = summarise(solved)
    notes += tuple(
        f"The network for {name} uses softplus, since tanh cannot keep a curvature by construction."
        for name, net in result.model.nets.items()
        if net.activation != original.nets[name].activation
    )
    return replace(result, notes=result.notes + notes) if notes else result
