"""The result of a fit."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import sympy

from symphys.data.columns import Data, as_table, columns, find_column, labels
from symphys.data.names import known_label
from symphys.display import Displayed, Table
from symphys.errors import FitError, ModelError
from symphys.model.model import Model
from symphys.model.values import as_number, one_of
from symphys.symbolic.atoms import Array, symbol
from symphys.training import wording
from symphys.training.optimisers.interface import History
from symphys.training.recipes.choice import LOSSES
from symphys.training.rows.observations import Observations
from symphys.training.rows.sizes import root_mean_square
from symphys.training.uncertainty import saving
from symphys.training.uncertainty.bands import Calibrated, bounds
from symphys.training.uncertainty.reach import in_empty_corner
from symphys.training.uncertainty.spread import Spread, Uncertainty

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Before(NamedTuple):
    """A model's audit and its error on the data, before it was repaired."""

    audit: Any
    rmse: float


class Errors(NamedTuple):
    """One target's errors: on new rows, on its own ``rows``, and as the ``spread`` of the data."""

    held_out_rmse: float | None
    rmse: float
    spread: float
    rows: int
    residuals: Array

    @property
    def r2(self) -> float:
        return 1 - (self.rmse / self.spread) ** 2 if self.spread else math.nan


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
    held_out
        For each target, the root-mean-square error on rows that the fit had not seen.
    chi_squared, freedom
        If the noise was given, or is that of counts, the sum of the squared residuals over their
        variances; and the degrees of freedom that the fit leaves.
    patterned
        Whether the residuals are plainly not noise.
    """

    model: Model
    observations: Observations
    spread: Spread | Calibrated | None = None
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
    held_out: Mapping[str, float] = field(default_factory=dict)
    loss: str = "squared"
    chi_squared: float | None = None
    freedom: float | None = None
    patterned: bool = False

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
    def errors(self) -> dict[str, Errors]:
        """The errors of each target, in its units and with the rows' weights."""
        rows, found = self.observations, {}
        for target, values, own in zip(rows.targets, rows.measured, rows.precisions, strict=True):
            residuals = values - self.model.evaluate(target.expression, rows.table())
            used = own > 0
            centred = values - np.average(values[used], weights=(own[used] / own.max()) ** 2)
            rmse, spread = root_mean_square(residuals, own), root_mean_square(centred, own)
            held_out = self.held_out.get(target.text)
            found[target.text] = Errors(held_out, rmse, spread, int(used.sum()), residuals)
        return found

    @property
    def held_out_rmse(self) -> float | None:
        """The error to expect of the first target on new rows, or on new batches."""
        return self.held_out.get(self.target)

    @property
    def residuals(self) -> Array:
        """The first target as observed minus as fitted, at each row; NaN if it was not measured."""
        return self.errors[self.target].residuals

    @property
    def rmse(self) -> float:
        """The first target's root-mean-square residual, with the rows' weights."""
        return self.errors[self.target].rmse

    @property
    def r2(self) -> float:
        return self.errors[self.target].r2

    @property
    def warnings(self) -> tuple[str, ...]:
        """The reasons not to trust the fit, with which its first line opens."""
        return tuple(dict.fromkeys(short for short, _ in wording.faults(self)))

    @property
    def unseen(self) -> str:
        """What ``held_out_rmse`` is the error on: new "rows", "batches" or "formulations"."""
        return "rows" if self.observations.batches is None or self.model.groups else "batches"

    def _table(self, data: Data) -> Any:
        """Return the user's rows as the model takes them."""
        return as_table(data)

    def predict(self, data: Data, of: str | sympy.Expr | None = None) -> Array:
        """Return the model's output at each row, or else any quantity or expression ``of`` it."""
        table = self._table(data)
        if of is None:
            return self.model.predict(table)
        return self.model.evaluate(self._expression(of), table)

    def interval(
        self, data: Data, level: float = 0.9, of: str | sympy.Expr | None = None, noise: bool = True
    ) -> tuple[Array, Array]:
        """Return bounds that should hold a new measurement with this probability.

        Parameters
        ----------
        data
            The rows. If the fit named a column of weights or sigmas, they may have it too.
        of
            Any quantity or expression, such as a learned term or ``"d(y, x)"``. By default, the
            output. What is not measured has no noise.
        noise
            False for bounds on the true value.

        Examples
        --------
        >>> from symphys import Model, fit
        >>> data = {"x": [1, 2, 3, 4, 5], "y": [2.1, 3.9, 6.2, 7.8, 10.1]}
        >>> line = fit(Model({"y": "a*x + b"}, params={"a": 1, "b": 0}), data)
        >>> np.round(line.interval({"x": 6}), 2).ravel()
        array([11.35, 12.63])
        >>> np.round(line.interval({"x": 6}, of="d(y, x)"), 2).ravel()
        array([1.85, 2.13])
        """
        if not 0 < as_number(level, "level") < 1:
            raise ModelError(f"level is a probability between 0 and 1, not {level}.")
        if not isinstance(noise, bool | np.bool_):
            raise ModelError(f"noise is True or False, not {noise!r:.60}.")
        if self.spread is None:
            raise FitError("This fit holds no estimate of its error.")
        targets, expression = self.observations.targets, self._expression(of)
        return bounds(self.spread, self.model, targets, expression, self._table(data), level, noise)

    def uncertainty(self, data: Data, of: str | sympy.Expr | None = None) -> Uncertainty:
        """Return the joint errors of an expression at some rows, and its noise at each."""
        if not isinstance(self.spread, Spread):
            raise FitError("This fit does not hold the errors that rows share. Fit it again.")
        self.model.evaluate(expression := self._expression(of), table := self._table(data))
        return self.spread.uncertainty(expression, table)

    def _expression(self, of: Any) -> sympy.Expr:
        of = self.model.output if of is None else of
        if not isinstance(of, str | sympy.Expr):
            raise ModelError(
                f"of is one quantity or expression, such as 'd(y, x)', not {of!r:.60}."
            )
        if isinstance(of, str) and of in (*self.model.quantities, *self.model.params):
            return symbol(of)
        return self.model.expression(of)

    def outside(self, data: Data) -> np.ndarray:
        """Return whether each row is beyond an input's fitted range, or in an empty corner.

        Where parameters differ by group, the ranges are those of the row's own group.
        """
        inputs, rows, data = self.model.inputs, self.observations, self._table(data)
        known = np.array([rows.columns[name][rows.precisions.any(axis=0)] for name in inputs])
        wanted = np.array(list(columns(data, inputs).values()))
        if not inputs:
            return np.zeros(len(self.predict(data)), bool)
        ends = self.observations.ranges(self.model)
        low, high = np.array([ends[name] for name in inputs]).T[..., None]
        beyond = ((wanted < low) | (wanted > high)).any(axis=0)
        beyond[~beyond] = in_empty_corner(known, wanted[:, ~beyond])
        for column in self.model.groups:
            if find_column(data, column) is not None:
                beyond = beyond | self._beyond_group(column, data, wanted)
        return beyond

    def _beyond_group(self, column: str, table: Any, wanted: Array) -> np.ndarray:
        rows, (given, codes) = self.observations, labels(table, column)
        fitted, owners = rows.groups[column]
        places = {label: place for place, label in enumerate(fitted)}
        # The last place, which no row fills, is for a label that the fit did not see.
        own = np.array([places.get(known_label(label, places), -1) for label in given], int)
        low = np.full((len(fitted) + 1, len(wanted)), np.inf)
        high, known = -low, np.column_stack([rows.columns[name] for name in self.model.inputs])
        np.minimum.at(low, owners, known)
        np.maximum.at(high, owners, known)
        return ((low[own[codes]] > wanted.T) | (high[own[codes]] < wanted.T)).any(axis=1)

    def proved(self, data: Data) -> np.ndarray:
        """Return whether each row lies where all the fit's rules are proved; with none, False."""
        from symphys.proof.membership import proved_rows

        if not len(self.audit):
            return np.zeros_like(self.outside(data))
        data = self._table(data)
        if self.model.states:
            data = {**data, **self.model.trace(data)}
        return proved_rows(self.audit, data)

    def plot(self) -> Figure:
        """Draw the response to each input and each learned term, with bands; and the residuals."""
        from symphys.training.figures import plot_fit
        from symphys.training.run_figures import plot_runs

        return plot_runs(self) if self.model.states else plot_fit(self)

    def blocks(self) -> list[str | Table]:
        return wording.describe(self)

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": self.model.to_dict(),
            **saving.saved_rows(self.observations),
            "spread": saving.saved_spread(self.spread, self.model, self.observations),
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
            "held_out": dict(self.held_out),
            "loss": self.loss,
            "chi_squared": self.chi_squared,
            "freedom": self.freedom,
            "patterned": self.patterned,
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Fit:
        model, before = Model.from_dict(saved["model"]), saved["before"]
        rows = saving.loaded_rows(saved, model)
        chi_squared, freedom = (
            None if saved[k] is None else float(saved[k]) for k in ("chi_squared", "freedom")
        )
        return cls(
            model,
            rows,
            saving.loaded_spread(saved["spread"], model, rows),
            {
                name: {k: float(v) for k, v in error} if model.params[name].per else float(error)
                for name, error in saved["stderr"].items()
            },
            tuple(tuple(map(str, tangle)) for tangle in saved["tangles"]),
            tuple(map(str, saved["on_bound"])),
            {(str(a), str(b)): float(value) for a, b, value in saved["correlations"]},
            bool(saved["converged"]),
            _audit(saved["audit"]) if saved["audit"] else (),
            saved["history"] and History(*np.array(saved["history"], float)),
            tuple(map(str, saved["notes"])),
            before and Before(_audit(before[0]), float(before[1])),
            columns(saved["suggested"], model.inputs) if saved["suggested"] else {},
            {str(text): float(error) for text, error in saved["held_out"].items()},
            one_of(saved["loss"], LOSSES, "a loss"),
            chi_squared,
            freedom,
            bool(saved["patterned"]),
        )


def _audit(saved: Mapping[str, Any]) -> Any:
    from symphys.proof import Audit

    return Audit.from_dict(saved)
