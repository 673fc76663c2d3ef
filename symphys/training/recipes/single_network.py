"""Fits a model that is one network of its inputs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from symphys.errors import DataError, FitError
from symphys.model.model import Model
from symphys.symbolic.atoms import Array, names_in, symbol
from symphys.symbolic.compiler import compile_expressions
from symphys.symbolic.parser import rename
from symphys.symbolic.trees import differentiate
from symphys.training.problem import scaling
from symphys.training.problem.observations import Observations
from symphys.training.problem.weight_bounds import stack_of, weight_bounds
from symphys.training.recipes.ensemble import train_ensemble
from symphys.training.recipes.regression import Regression
from symphys.training.result import Fit
from symphys.training.uncertainty.bands import Calibrated
from symphys.training.uncertainty.noise import error_growth

_CLEAR_TREND = 4.0
"""In standard errors of a correlation."""


@dataclass(frozen=True, eq=False)
class Trained:
    """A fitted lone network, and its errors at rows that were held out."""

    model: Model
    observations: Observations
    held: Observations
    errors: Array

    def predicted(self, rows: Observations) -> Array:
        return self.model.evaluate(rows.target.expression, rows.columns)

    def moved_to(self, model: Model) -> Trained:
        """Return the same for a slightly changed model, whose change adds to the errors."""
        change = replace(self, model=model).predicted(self.held) - self.predicted(self.held)
        return replace(self, model=model, errors=self.errors + change)

    @property
    def error(self) -> float:
        return float(np.sqrt(np.average(self.errors**2, weights=self.held.weights)))

    def summary(self) -> Fit:
        rows, notes = replace(self.observations, source=None), tuple(self._conflicts())
        return Fit(self.model, rows, self._calibration(), notes=notes, held_out_rmse=self.error)

    def _conflicts(self) -> Iterator[str]:
        """Name the monotone inputs along which the errors show the data going the other way."""
        errors = _standard(self.errors * np.sqrt(1 if (w := self.held.weights) is None else w))
        for name, sign in self.model.nets[self.model.output].monotone.items():
            trend = _standard(self.held.columns[name]) @ errors / len(errors) ** 0.5
            if sign * trend * self._direction() > _CLEAR_TREND:
                yield (
                    f"THE DATA DISAGREE: {self.model.output} is made to "
                    f"{'rise' if sign > 0 else 'fall'} with {name}, but the rows show the opposite."
                )

    def _direction(self) -> float:
        """Whether the target rises or falls with the output."""
        outputs = _standard(self.held.columns[self.model.output])
        return float(np.sign(_standard(self.held.observed) @ outputs))

    def _calibration(self) -> Calibrated:
        """Let the errors' size change linearly with the prediction, if it clearly does."""
        predicted = self.predicted(self.held)
        if not (growth := error_growth(self.errors, predicted)):
            return Calibrated.of(self.errors)
        name = "predicted " + "_".join((self.model.output, *self.model.inputs))
        scale = growth.formula(rename(self.held.target.text, {self.model.output: name}))
        return Calibrated.of(
            self.errors / growth(predicted), Model({name: self.model, f"{name} error": scale})
        )


def _standard(values: Array) -> Array:
    centre, scale = scaling.spread(values)
    return (values - centre) / scale


def is_lone_network(model: Model) -> bool:
    return model.quantities == tuple(model.nets) == (model.output,) and not model.requires


def is_plain(model: Model, observations: Observations) -> bool:
    """Whether the model is one trainable network, and the target a function of its output alone."""
    return (
        is_lone_network(model)
        and not (model.nets[model.output].frozen or model.params)
        and names_in(observations.target.expression) == [model.output]
    )


def train_plain(
    model: Model, observations: Observations, seed: int, steps: int | None, n_jobs: int | None
) -> Trained:
    """Fit a model that `is_plain`, from fresh weights."""
    rows = observations
    if rows.weights is not None:
        rows = rows.take(rows.weights > 0)
    if len(rows) < 2:
        raise DataError("1 row is too few to fit a network. Add data.")
    output, measured, target = symbol(model.output), rows.columns[model.output], rows.target
    net = scaling.with_logs(model.nets[model.output], rows.columns, model.domain)
    net = scaling.with_positive_output(net, measured, needed=target.expression != output)
    features = scaling.features(net, rows.columns)
    inputs = scaling.spread(features)
    centre, scale = scaling.spread(scaling.before_link(net, measured))
    linked = target.expression.xreplace({output: net.link(output)})
    head = compile_expressions((output.name,), (linked, differentiate(linked, output)))
    factors = (
        np.ones(len(rows)) if rows.weights is None else np.sqrt(rows.weights / rows.weights.max())
    )
    deviations = (rows.observed - np.average(rows.observed, weights=factors**2)) * factors
    factors /= scaling.spread(deviations if np.ptp(rows.observed) else rows.observed)[1]

    def predict(outputs: Array) -> tuple[Array, Array]:
        value, slope = head(centre + scale * outputs.astype(float))
        return value, scale * slope

    stack, features = stack_of(net), (features - inputs[0]) / inputs[1]
    regression = Regression(stack, weight_bounds(net), features, predict, rows.observed, factors)
    with np.errstate(all="ignore"):
        found = train_ensemble(regression, net.members, steps, np.random.default_rng(seed), n_jobs)
        held = rows.take(found.held_rows)
        errors = found.held_predictions - held.observed
    if not np.isfinite(found.weights).all():
        raise FitError("The network's training overflowed. Check the data for wild values.")
    stacks = tuple(stack.layers(member, inputs, (centre, scale)) for member in found.weights)
    nets = {model.output: replace(net, stacks=stacks)}
    return Trained(
        model.updated(nets=nets, seen=observations.ranges(model)), observations, held, errors
    )
