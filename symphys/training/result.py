"""The result of a fit."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from symphys.data.columns import Data, as_table, columns
from symphys.display import Displayed, Table
from symphys.errors import FitError, ModelError
from symphys.model.model import Model
from symphys.model.values import as_number
from symphys.symbolic.atoms import Array
from symphys.training.optimisers.interface import History
from symphys.training.problem.observations import Observations, observe
from symphys.training.uncertainty.bands import Calibrated, Covariance, output_at, spread_from_dict

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Before(NamedTuple):
    """A model's audit and its error on the data, before it was repaired."""

    audit: Any
    rmse: float


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Displayed):
    """A fitted model, and what the data say about it.

    Attributes
    ----------
    model
        The fitted model. Its domain holds the ranges of the data.
    stderr
        The standard error of each free parameter: infinite if it is undetermined, and NaN on a
        bound. A parameter with one value a group has a dict.
    undetermined
        The parameters that the data do not fix. ``tangles`` groups those that trade off.
    on_bound
        The parameters that ended on one of their bounds.
    correlations
        The correlation of each pair of parameters, where its size is over 0.9.
    audit
        A finding for each rule that the fit was given. It is always about ``model``.
    history
        The errors after each epoch, for a mini-batch solver.
    notes
        Anything else that the user should know.
    before
        From `repair`: the ``audit`` and the ``rmse`` of the original model.
    suggested
        From `repair` with no oracle: columns of the points most worth measuring next.
    held_out_rmse
        For a lone network, the error of single members on rows that they never saw. Their mean
        usually does a little better.
    """

    model: Model
    observations: Observations
    spread: Calibrated | Covariance | None = None
    stderr: Mapping[str, Any] = field(default_factory=dict)
    tangles: tuple[tuple[str, ...], ...] = ()
    on_bound: tuple[str, ...] = ()
    correlations: Mapping[tuple[str, str], float] = field(default_factory=dict)
    converged: bool = True
    audit: Any = ()
    history: History | None = None
    notes: tuple[str, ...] = ()
    before: Before | None = None
    suggested: Mapping[str, Array] = field(default_factory=dict)
    held_out_rmse: float | None = None

    def __post_init__(self) -> None:
        if len(self.audit):
            from symphys.proof.membership import bound_to

            object.__setattr__(self, "audit", bound_to(self.audit, self.model))

    @property
    def params(self) -> dict[str, Any]:
        """Each parameter's value; a dict by label if it has one value a group."""
        return {k: dict(p.values) if p.per else p.value for k, p in self.model.params.items()}

    @property
    def undetermined(self) -> tuple[str, ...]:
        return tuple(name for tangle in self.tangles for name in tangle)

    @property
    def target(self) -> str:
        return self.observations.target.text

    @cached_property
    def residuals(self) -> Array:
        """The observed target minus the fitted one, at each row."""
        rows = self.observations
        return rows.observed - self.model.evaluate(rows.target.expression, rows.table())

    @property
    def rmse(self) -> float:
        """The root-mean-square residual in the target's units, with the rows' weights."""
        return math.sqrt(np.average(self.residuals**2, weights=self.observations.weights))

    @property
    def r2(self) -> float:
        observed, weights = self.observations.observed, self.observations.weights
        variance = np.average(
            (observed - np.average(observed, weights=weights)) ** 2, weights=weights
        )
        return 1 - self.rmse**2 / float(variance) if variance else math.nan

    def predict(self, data: Data) -> Array:
        """Return the model's output at each row."""
        return self.model.predict(data)

    def interval(self, data: Data, level: float = 0.9) -> tuple[Array, Array]:
        """Return bounds that should hold a new measurement of the output with this probability."""
        if not 0 < as_number(level, "level") < 1:
            raise ModelError(f"level is a probability between 0 and 1, not {level}.")
        if self.spread is None:
            raise FitError("This fit holds no estimate of its error.")
        table, target = as_table(data), self.observations.target
        centre, trace = self.model.evaluate(target.expression, table), self.model.trace(table)
        half = self.spread.half_width(self.model, target, table, level)
        ends = [output_at(self.model, target, trace, centre + side * half) for side in (-1, 1)]
        return np.minimum(*ends), np.maximum(*ends)

    def outside(self, data: Data) -> np.ndarray:
        """Return whether each row has an input outside the range that was fitted."""
        found, ranges = columns(data, self.model.inputs), self.observations.ranges(self.model)
        return np.any(
            [(found[k] < low) | (found[k] > high) for k, (low, high) in ranges.items()], 0
        )

    def proved(self, data: Data) -> np.ndarray:
        """Return whether each row lies where all the fit's rules are proved; with none, False."""
        from symphys.proof.membership import proved_rows

        if len(self.audit):
            return proved_rows(self.audit, data)
        return np.zeros_like(self.outside(data))

    def plot(self) -> Figure:
        """Draw the fit against the data, and its residuals."""
        from symphys.training.figures import plot_fit

        table = self.observations.table()
        inputs = {name: table[name] for name in self.model.inputs}
        return plot_fit(
            self.target, self.observations.observed, self.residuals, inputs, self.history
        )

    def blocks(self) -> list[str | Table]:
        blocks: list[str | Table] = [
            f"Fit of {self.target} to {self.observations.count} rows: "
            f"RMSE {self.rmse:.4g}, R² {self.r2:.6g}"
        ]
        if rows := self._parameter_rows():
            blocks.append(Table(("parameter", "value", "std. error", ""), rows))
        nets = self.model.nets
        blocks += [
            f"{', '.join(key)}: {nets[key[0]]}" for key in self.model.nodes if key[0] in nets
        ]
        if self.held_out_rmse is not None:
            blocks.append(f"RMSE of single networks on held-out rows: {self.held_out_rmse:.4g}")
        if not self.converged:
            blocks.append("NOT CONVERGED: the solver stopped before it reached a minimum.")
        for tangle in self.tangles:
            blocks.append(
                f"UNDETERMINED: the data do not fix {tangle[0]}."
                if len(tangle) == 1
                else f"UNDETERMINED: {', '.join(tangle)} trade off against each other, so the data "
                "fix only combinations of them. Fix some of them, or measure something more."
            )
        strongest = sorted(self.correlations.items(), key=lambda item: -abs(item[1]))[:6]
        if strongest:
            listed = ", ".join(f"{a} with {b} {value:+.4f}" for (a, b), value in strongest)
            blocks.append(f"Correlations: {listed}")
        blocks += self.notes
        if self.before:
            verdicts = zip(self.before.audit, self.audit, strict=True)
            rows = [(old.rule, old.verdict, new.verdict) for old, new in verdicts]
            rows.append(("RMSE", f"{self.before.rmse:.4g}", f"{self.rmse:.4g}"))
            blocks.append(Table(("", "before", "after"), rows))
        if len(self.audit):
            blocks += self.audit.blocks()
        if self.suggested:
            points = np.column_stack(list(self.suggested.values())).tolist()
            blocks += ["Worth measuring next:", Table(list(self.suggested), points)]
        return blocks

    def _parameter_rows(self) -> list[Sequence[object]]:
        rows: list[Sequence[object]] = []
        for name, value in self.params.items():
            error = self.stderr.get(name, {} if isinstance(value, dict) else None)
            entries = [(name, value, error)]
            if isinstance(value, dict):
                entries = [(f"{name}[{k}]", v, error.get(k)) for k, v in value.items()]
            for shown, number, deviation in entries:
                flags = {
                    "fixed": self.model.params[name].fixed,
                    "on a bound": shown in self.on_bound,
                    "undetermined": shown in self.undetermined,
                }
                known = deviation is not None and math.isfinite(deviation)
                remark = ", ".join(flag for flag, raised in flags.items() if raised)
                rows.append((shown, number, f"{deviation:.3g}" if known else "", remark))
        return rows

    def to_dict(self) -> dict[str, Any]:
        rows = self.observations
        return {
            "model": self.model.to_dict(),
            "target": self.target,
            "data": {name: values.tolist() for name, values in rows.table().items()},
            "weights": None if rows.weights is None else rows.weights.tolist(),
            "spread": self.spread and self.spread.to_dict(),
            "stderr": {
                name: list(map(list, error.items())) if isinstance(error, dict) else error
                for name, error in self.stderr.items()
            },
            "tangles": list(map(list, self.tangles)),
            "on_bound": list(self.on_bound),
            "correlations": [[*pair, value] for pair, value in self.correlations.items()],
            "converged": bool(self.converged),
            "audit": self.audit.to_dict() if len(self.audit) else None,
            "history": self.history and [errors.tolist() for errors in self.history],
            "notes": list(self.notes),
            "before": self.before and [self.before.audit.to_dict(), self.before.rmse],
            "suggested": {name: values.tolist() for name, values in self.suggested.items()},
            "held_out_rmse": self.held_out_rmse,
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Fit:
        from symphys.proof import Audit

        model, before = Model.from_dict(saved["model"]), saved["before"]
        return cls(
            model,
            observe(model, dict(saved["data"]), saved["target"], saved["weights"]),
            spread_from_dict(saved["spread"], model),
            {
                name: {k: float(v) for k, v in error} if model.params[name].per else float(error)
                for name, error in saved["stderr"].items()
            },
            tuple(tuple(map(str, tangle)) for tangle in saved["tangles"]),
            tuple(map(str, saved["on_bound"])),
            {(str(a), str(b)): float(value) for a, b, value in saved["correlations"]},
            bool(saved["converged"]),
            Audit.from_dict(saved["audit"]) if saved["audit"] else (),
            saved["history"] and History(*np.array(saved["history"], float)),
            tuple(map(str, saved["notes"])),
            before and Before(Audit.from_dict(before[0]), float(before[1])),
            columns(saved["suggested"], model.inputs) if saved["suggested"] else {},
            None if (held_out := saved.get("held_out_rmse")) is None else float(held_out),
        )
