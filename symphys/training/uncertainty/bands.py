"""Intervals for any expression, from a fit's `Spread`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from symphys.data.columns import columns
from symphys.errors import FitError
from symphys.kernels.threads import one_blas_thread
from symphys.model.model import Model
from symphys.symbolic.atoms import Array, number
from symphys.symbolic.compiler import compile_expressions
from symphys.symbolic.operators import apply
from symphys.symbolic.printing import to_text
from symphys.training.rows.targets import Target
from symphys.training.uncertainty.links import VALUE, from_target, slope_by_target
from symphys.training.uncertainty.scatter import checked_sizes, quantile, student
from symphys.training.uncertainty.spread import Spread


@dataclass(frozen=True, eq=False)
class Calibrated:
    """The errors of a fit that was saved in format 1, which keeps the intervals that it had.

    They are sizes on held-out rows, in the target's units and divided by ``scale`` if there is one.
    """

    errors: Array
    scale: Model | None = None

    def half_width(self, table: Any, level: float) -> Any:
        if not len(self.errors):
            raise FitError("There were no held-out rows from which to judge the error.")
        return quantile(self.errors, level) * (self.scale.predict(table) if self.scale else 1.0)

    def to_dict(self) -> dict[str, Any]:
        errors = np.asarray(self.errors, float).tolist()
        return {"errors": errors, "scale": self.scale and self.scale.to_dict()}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Calibrated:
        scale = saved["scale"]
        return cls(
            checked_sizes(saved["errors"]), None if scale is None else Model.from_dict(scale)
        )


@one_blas_thread()
@np.errstate(all="ignore")
def bounds(
    spread: Spread | Calibrated,
    model: Model,
    targets: Sequence[Target],
    expression: sympy.Expr,
    table: Any,
    level: float,
    noise: bool,
) -> tuple[Array, Array]:
    """Return an interval, worked out on the scale on which the errors are even."""
    links = [(own, from_target(model, own, expression)) for own in targets]
    links = sorted(links, key=lambda pair: (pair[1] is None, pair[1] != VALUE))
    target, link = links[0]
    carrier = target.expression
    if link is None:
        _check_unlinked(spread, model, targets, expression, noise)
        carrier, link = _unbounded(model, expression)
    centre = model.evaluate(carrier, table)
    if not len(centre):
        return centre, centre.copy()
    if isinstance(spread, Calibrated):
        below = above = spread.half_width(table, level)
    elif spread.loss == "poisson" and carrier == target.expression:
        reach = spread.reach(carrier, table, level, False).max(axis=0)
        excess = spread.noises[list(targets).index(target)].size
        return _carried(link, model, table, _counts(centre, reach, excess, level, noise))
    else:
        below, above = spread.reach(carrier, table, level, noise)
    return _carried(link, model, table, (centre - below, centre + above))


def _carried(
    link: sympy.Expr, model: Model, table: Any, ends: Sequence[Array]
) -> tuple[Array, Array]:
    found = columns(table, model.inputs)
    function = compile_expressions((VALUE.name, *found), (link,))
    first, second = (function(end, *found.values())[0] for end in ends)
    return np.minimum(first, second), np.maximum(first, second)


def _check_unlinked(
    spread: Spread | Calibrated,
    model: Model,
    targets: Sequence[Target],
    expression: sympy.Expr,
    noise: bool,
) -> None:
    text, fitted = to_text(expression), ", ".join(target.text for target in targets)
    if isinstance(spread, Calibrated):
        raise FitError(f"This fit knows the error of {fitted}, and that of {text} does not follow.")
    is_measured = any(text in target.measured for target in targets)
    if noise and is_measured and not any(slope_by_target(model, targets, expression)):
        raise FitError(
            f"The noise of {text} does not follow from a fit to {fitted}. "
            f"Ask for its true value with noise=False, or fit {text} itself."
        )


def _unbounded(model: Model, expression: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
    """Return the scale on which a network with bounds has none, and the way back."""
    nodes = {name: node for names, node in model.nodes.items() for name in names}
    net = nodes.get(expression.name) if expression.is_Symbol else None
    low, high = getattr(net, "bounds", None) or (-math.inf, math.inf)
    if math.isinf(low) and math.isinf(high):
        return expression, VALUE
    above = apply("log", expression - number(low)) if math.isfinite(low) else 0
    below = apply("log", number(high) - expression) if math.isfinite(high) else 0
    return above - below, net.link(VALUE)  # type: ignore[union-attr]


def _counts(mean: Array, half: Array, excess: float, level: float, noise: bool) -> Sequence[Array]:
    """Return bounds on a mean, or on a count whose mean is so uncertain: a negative binomial."""
    mean = np.maximum(mean, 1e-12)
    if not noise:
        ratio = np.exp(half / mean)
        return mean / ratio, np.minimum(mean * ratio, mean + 2 * half)
    from scipy.stats import nbinom

    variance = max(excess**2, 1 + 1e-9) * mean + (half / student(math.inf, level)) ** 2
    return nbinom.interval(level, mean**2 / (variance - mean), mean / variance)
