"""Prediction intervals: from the parameters' covariance, or from errors on held-out rows."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from symphys.data.columns import Label, labels
from symphys.errors import FitError, StorageError
from symphys.model.model import Model
from symphys.symbolic.atoms import Array, symbol
from symphys.symbolic.compiler import compile_expressions
from symphys.symbolic.operators import Applied, apply
from symphys.training.optimisers.interface import Grouped
from symphys.training.problem.coordinates import Coordinates
from symphys.training.problem.points import Points
from symphys.training.problem.posing import respond
from symphys.training.problem.targets import Target

_MOST_ERRORS = 2000


@dataclass(frozen=True, eq=False)
class Calibrated:
    """Absolute errors on held-out rows, in the target's units and divided by ``scale`` if given."""

    errors: Array
    scale: Model | None = None

    @classmethod
    def of(cls, errors: Array, scale: Model | None = None) -> Calibrated:
        """Keep the sizes of the finite errors, thinned to quantiles if there are many."""
        sizes = np.sort(np.abs(errors[np.isfinite(errors)]))
        if len(sizes) > _MOST_ERRORS:
            sizes = np.quantile(sizes, np.linspace(0, 1, _MOST_ERRORS))
        return cls(sizes, scale)

    def half_width(self, model: Model, target: Target, table: Any, level: float) -> Any:
        from scipy.special import ndtri

        if not (count := len(self.errors)):
            raise FitError("There were no held-out rows from which to judge the error.")
        reach = count / (count + 1)
        size = np.quantile(self.errors, min(level / reach, 1.0), method="inverted_cdf")
        if level > reach:
            # Too few errors were seen for this level, so a normal tail extends the largest.
            size *= ndtri(0.5 + level / 2) / ndtri(0.5 + reach / 2)
        return size * (self.scale.predict(table) if self.scale else 1.0)

    def to_dict(self) -> dict[str, Any]:
        errors = np.asarray(self.errors, float).tolist()
        return {"errors": errors, "scale": self.scale and self.scale.to_dict()}


@dataclass(frozen=True, eq=False)
class Covariance:
    """The noise, and a factor of the covariance of the fitted coordinates."""

    slots: Sequence[tuple[str, Label | None]]
    factor: Array
    sigma: float
    freedom: float

    def half_width(self, model: Model, target: Target, table: Any, level: float) -> Any:
        from scipy.special import stdtrit

        if not math.isfinite(self.sigma):
            raise FitError("The fit has no rows to spare from which to judge the noise.")
        trace = model.trace(table)
        blank = np.zeros(len(trace[model.output]))
        groups = {column: labels(table, column) for column in model.groups}
        groups = {k: (names, np.full(len(blank), codes)) for k, (names, codes) in groups.items()}
        rows = Points(len(blank), trace, groups)
        coordinates = Coordinates(model.updated(nets=model.freeze().nets), rows)
        order = {tuple(slot): index for index, slot in enumerate(self.slots)}
        factor = self.factor[[order[slot.name, slot.label] for slot in coordinates.slots]]
        with np.errstate(all="ignore"):
            response, vector = respond(coordinates, [target.expression], rows), coordinates.start
            parts = map(response.take, response.blocks())
            blocks = (p.jacobian(p.at(vector), vector, np.ones((1, p.rows))) for p in parts)
            dense = (block.dense() if isinstance(block, Grouped) else block for block in blocks)
            variance = np.concatenate([((block.T @ factor) ** 2).sum(axis=1) for block in dense])
        return stdtrit(self.freedom, 0.5 + level / 2) * np.sqrt(variance + self.sigma**2)

    def to_dict(self) -> dict[str, Any]:
        return {
            "slots": [list(slot) for slot in self.slots],
            "factor": self.factor.tolist(),
            "sigma": self.sigma,
            "freedom": self.freedom,
        }


def spread_from_dict(saved: Any, model: Model) -> Calibrated | Covariance | None:
    if saved is None:
        return None
    if "errors" in saved:
        errors, scale = np.array(saved["errors"], float), saved["scale"]
        if errors.ndim != 1 or not np.all(errors >= 0):
            raise StorageError("its held-out errors are not a list of sizes.")
        return Calibrated(errors, None if scale is None else Model.from_dict(scale))
    slots = [(name, label) for name, label in saved["slots"]]
    factor = np.array(saved["factor"], float, ndmin=2)[: len(slots)]
    free = {name: param for name, param in model.params.items() if not param.fixed}
    wanted = {(name, label) for name, param in free.items() for label in param.values or [None]}
    if set(slots) != wanted or factor.ndim != 2 or len(factor) != len(slots):
        raise StorageError("its covariance does not match its parameters.")
    return Covariance(slots, factor, float(saved["sigma"]), float(saved["freedom"]))


def output_at(model: Model, target: Target, trace: Mapping[str, Array], values: Array) -> Array:
    """Return the outputs at which the target would have these values."""
    output, expression, inverse = symbol(model.output), target.expression, symbol("`target")
    while expression != output:
        holding = [argument for argument in expression.args if argument.has(output)]
        undone = None
        if len(holding) == 1 and list(target.measured) == [model.output]:
            undone = _undo(expression, holding[0], inverse)
        if undone is None:
            raise FitError(
                f"An interval for {model.output} does not follow from a fit to {target.text}. "
                f"Fit {model.output}, or its logarithm or a power of it."
            )
        expression, inverse = holding[0], undone
    with np.errstate(all="ignore"):
        return compile_expressions(("`target", *trace), (inverse,))(values, *trace.values())[0]


def _undo(expression: sympy.Expr, inner: sympy.Expr, value: sympy.Expr) -> sympy.Expr | None:
    others = [argument for argument in expression.args if argument != inner]
    if expression.is_Add:
        return value - sympy.Add(*others)
    if expression.is_Mul:
        return value / sympy.Mul(*others)
    if expression.is_Pow and inner == expression.base and abs(expression.exp) != 2:
        return apply("relu", value) ** (1 / expression.exp)
    name = expression.operator.name if isinstance(expression, Applied) else ""
    inverses = {"log": apply("exp", value), "log10": 10**value, "asinh": apply("sinh", value)}
    return inverses.get(name)
