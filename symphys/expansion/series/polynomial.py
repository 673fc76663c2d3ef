"""A polynomial about a centre, or one for each of many centres."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from symphys.data.columns import Data, as_table, columns, find_column
from symphys.display import Displayed, Table, describe_point, new_figure
from symphys.errors import DataError, ModelError, RequirementError, StorageError
from symphys.expansion.series.error_figure import draw_errors
from symphys.expansion.series.error_search import Patches
from symphys.expansion.series.explanation import Explanation, explain_patch
from symphys.expansion.series.monomials import (
    Monomials,
    checked_degree,
    evaluate,
    monomials,
    term_name,
)
from symphys.expansion.series.rule_checks import check
from symphys.model.model import Model
from symphys.model.rules import Rules, as_rules
from symphys.model.values import Box, Domain, as_box, as_count, as_name, one_of
from symphys.symbolic.atoms import Array, number, symbol
from symphys.symbolic.printing import quote, to_text
from symphys.symbolic.trees import standard_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ROWS_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class Polynomial(Displayed):
    """The sum over k of ``coefficients[k] * prod((x - centre) ** exponents[k])``.

    Attributes
    ----------
    inputs
        The names of the entries of ``centre`` and of the columns of ``exponents``.
    centre, coefficients
        In the user's units. With many centres, both have a leading axis of points, and
        ``polynomial[i]`` is the polynomial at one of them.
    model
        The model that was expanded. It is not saved with the polynomial.
    """

    inputs: tuple[str, ...]
    output: str
    centre: Array
    coefficients: Array
    table: Monomials
    model: Model | None = None

    def __post_init__(self) -> None:
        self.centre.setflags(write=False)
        self.coefficients.setflags(write=False)

    @property
    def degree(self) -> int:
        return self.table.degree

    @property
    def exponents(self) -> np.ndarray:
        """One row a monomial, lowest degree first, and one column an input."""
        return self.table.exponents

    @property
    def variables(self) -> tuple[str, ...]:
        """The inputs that vary. The others are held at the centre."""
        return tuple(self.inputs[axis] for axis in self.table.axes)

    @property
    def at(self) -> dict[str, Any]:
        """The centre, by name."""
        values = self.centre.tolist() if self.centre.ndim == 1 else self.centre.T
        return dict(zip(self.inputs, values, strict=True))

    def __getitem__(self, point: int) -> Polynomial:
        centre, coefficients = np.atleast_2d(self.centre, self.coefficients)
        return replace(self, centre=centre[point], coefficients=coefficients[point])

    def coefficient(self, powers: Mapping[str, int] | None = None, **named: int) -> Any:
        """Return the coefficient of a monomial such as ``{"x": 1, "y": 2}``, at each centre."""
        return self.coefficients.T[self._row(powers, named)]

    def derivative(self, orders: Mapping[str, int] | None = None, **named: int) -> Any:
        """Return a mixed derivative such as ``{"x": 1, "y": 2}``, at each centre."""
        row = self._row(orders, named)
        return self.coefficients.T[row] * self.table.factorials[row]

    def _row(self, powers: Mapping[str, int] | None, named: Mapping[str, int]) -> int:
        if not isinstance(powers, Mapping | None):
            raise ModelError(f"A monomial is a dict such as {{'x': 1, 'y': 2}}, not {powers!r}.")
        exponents = [0] * len(self.inputs)
        for key, power in {**(powers or {}), **named}.items():
            name = one_of(key, self.variables, "a variable of the polynomial")
            exponents[self.inputs.index(name)] = as_count(power, f"The power of {name}", least=0)
        if sum(exponents) > self.degree:
            raise ModelError(
                f"That term has degree {sum(exponents)}, but the polynomial stops at "
                f"{self.degree}. Expand to degree {sum(exponents)}."
            )
        return int(self.table.index(np.array(exponents, np.intp)))

    def truncated(self, degree: int) -> Polynomial:
        """Return the polynomial without its terms above a degree."""
        table = self.table.truncated(min(checked_degree(degree), self.degree))
        return replace(self, coefficients=self.coefficients[..., : len(table)], table=table)

    def standardised(self, data: Data) -> Polynomial:
        """Return the polynomial of the standardised output in the standardised inputs.

        Each is less its mean in ``data``, over its standard deviation there (with divisor n).
        """
        found = columns(data, [*self.inputs, self.output])
        for name in (*self.variables, self.output):
            if len(found[name]) < 2 or not np.ptp(found[name]):
                raise DataError(f"Column {name!r} does not vary, so it cannot be standardised.")
        mean = np.array([column.mean() for column in found.values()])
        spread = np.array([column.std() or 1.0 for column in found.values()])
        coefficients = self.coefficients * self.table.powers(spread[:-1])
        coefficients[..., 0] -= mean[-1]
        centre = (self.centre - mean[:-1]) / spread[:-1]
        return replace(self, centre=centre, coefficients=coefficients / spread[-1], model=None)

    def predict(self, data: Data) -> Array:
        """Return the value at each row. With many centres, row i goes to polynomial i."""
        table = as_table(data)
        held = [name for name in self.inputs if name not in self.variables]
        given = [name for name in held if find_column(table, name, self.inputs) is not None]
        found = self.at | columns(table, [*self.variables, *given])
        centres = np.array(self.centre, order="C", ndmin=2)
        rows = {np.size(column) for column in found.values()} - {1}
        if len(rows) > 1:
            raise DataError(
                f"There are {len(centres)} polynomials, so give one row or {len(centres)}. "
                "For one polynomial at many rows, use polynomial[i].predict."
            )
        points = np.array(np.broadcast_arrays(*found.values()), ndmin=2).reshape(len(found), -1)
        owners = np.arange(points.shape[1]) % max(len(centres), 1)
        for name in given:
            if (found[name] != self.at[name]).any():
                raise RequirementError(
                    f"The polynomial holds {name} at its centre, but the data have other values. "
                    "Leave out the column, or expand in that input too."
                )
        values = evaluate(points, owners, centres, np.atleast_2d(self.coefficients), self.table)
        if not (finite := np.isfinite(values)).all():
            raise RequirementError(
                f"The polynomial overflows at row {finite.argmin()}. Stay nearer to its centre."
            )
        return values

    def to_sympy(self) -> sympy.Expr:
        """Return the polynomial in plain real symbols."""
        single = self.single()
        offsets = [symbol(name) - standard_number(value) for name, value in single.at.items()]
        terms = []
        for value, powers in zip(single.coefficients, self.exponents.tolist(), strict=True):
            factors = [offset**k for offset, k in zip(offsets, powers, strict=True) if k]
            # Left to itself SymPy multiplies out c*(x - x0), which loses digits far from zero.
            terms.append(sympy.Mul(standard_number(value), *factors, evaluate=not value))
        return sympy.Add(*terms)

    def to_model(self, domain: Domain | None = None) -> Model:
        """Return the polynomial as a `Model`, in Horner form, to audit, export or build on."""
        single = self.single()
        taken = {*self.inputs, self.output}

        def fresh(name: str) -> str:
            while name in taken:
                name += "'"
            taken.add(name)
            return name

        offsets = {name: fresh(f"{name} offset") for name in self.variables}
        equations = {
            offsets[name]: to_text(symbol(name) - number(single.at[name])) for name in offsets
        }
        sums = [[to_text(number(value))] for value in single.coefficients]
        for k in range(len(sums) - 1, 0, -1):
            total = " + ".join(sums[k])
            if len(total) > 2000 or total.count("(") > 20:
                equations[name := fresh(f"sum {k}")] = total
                total = quote(name)
            offset = offsets[self.inputs[self.table.pivot[k]]]
            sums[self.table.parent[k]].append(f"{quote(offset)}*({total})")
        equations[self.output] = " + ".join(sums[0])
        known = {k: v for k, v in (domain or {}).items() if k in offsets or k not in self.inputs}
        return Model({quote(name): text for name, text in equations.items()}, domain=known)

    def single(self) -> Polynomial:
        """Return this polynomial if it has one centre."""
        if self.centre.ndim > 1 and len(self.centre) != 1:
            raise ModelError(
                f"There are {len(self.centre)} polynomials here. Choose one, as in polynomial[0]."
            )
        return self if self.centre.ndim == 1 else self[0]

    def explain(self, domain: Domain | None = None, rules: Rules = ()) -> Explanation:
        """Rank the effects by their size over a box, which is by default the model's domain."""
        single = self.single()
        patch = single._patch_over(domain)
        checks = [
            check(self.model or single.to_model(), self.inputs, patch, rule)
            for rule in as_rules(rules)
        ]
        return explain_patch(patch, self.inputs, self.output, self.model, checks)

    def plot(self, domain: Domain | None = None, tol: float | None = None) -> Figure:
        """Draw the error against distance from the centre, for each degree up to this one."""
        patch = self.single()._patch_over(domain)
        figure, (axes,) = new_figure()
        draw_errors(axes, patch, self.inputs, self.output, self.model, tol)
        return figure

    def patch(self, box: Box) -> Patches:
        """Return this one polynomial and a box as the arrays that errors are measured on."""
        low, high = np.array([box[name] for name in self.inputs]).T[:, None]
        return Patches(low, high, self.centre[None], self.coefficients[None], self.table)

    def _patch_over(self, domain: Domain | None) -> Patches:
        known = (self.model.domain if self.model else {}) | as_box(domain, self.inputs)
        if missing := [name for name in self.variables if name not in known]:
            raise ModelError(
                f"No range is known for {', '.join(missing)}, and a term's size depends on it. "
                f"Pass one, as in domain={{{missing[0]!r}: (0, 1)}}, or start from region()."
            )
        held = {name: (value, value) for name, value in self.at.items()}
        return self.patch(held | {name: known[name] for name in self.variables})

    def blocks(self) -> list[str | Table]:
        many = self.centre.ndim > 1
        place = f"{len(self.centre)} points" if many else describe_point(self.at)
        title = f"Polynomial of {self.output}, degree {self.degree}, about {place}"
        if not self.coefficients.size:
            return [title]
        header = ("least", "median", "greatest") if many else ("coefficient",)
        shown = self.coefficients[..., :_ROWS_SHOWN]
        values = np.quantile(shown, [0, 0.5, 1], axis=0) if many else shown[None]
        names = [term_name(self.inputs, powers) for powers in self.exponents[:_ROWS_SHOWN]]
        left = len(self.table) - len(names)
        table = Table(("term", *header), list(zip(names, *(values + 0.0).tolist(), strict=True)))
        return [title, table, *([f"and {left:,} more terms"] if left else [])]

    def to_dict(self) -> dict[str, Any]:
        return {
            "inputs": list(self.inputs),
            "variables": list(self.variables),
            "output": self.output,
            "degree": self.degree,
            "centre": self.centre.tolist(),
            "coefficients": self.coefficients.tolist(),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Polynomial:
        inputs = tuple(map(as_name, saved["inputs"]))
        table = table_for(inputs, saved["variables"], saved["degree"])
        lead = np.shape(saved["centre"])[:-1][:1]
        centre = saved_array(saved, "centre", (*lead, len(inputs)))
        coefficients = saved_array(saved, "coefficients", (*lead, len(table)))
        return cls(inputs, as_name(saved["output"]), centre, coefficients, table)


def table_for(
    inputs: Sequence[str], variables: Sequence[str] | str | None, degree: Any
) -> Monomials:
    """Return the monomials in some of the inputs; by default, in all."""
    if not inputs:
        raise ModelError("The model has no inputs, so there is nothing to expand in.")
    if variables is None:
        return monomials((True,) * len(inputs), checked_degree(degree))
    listed = (
        variables
        if isinstance(variables, Iterable) and not isinstance(variables, str)
        else [variables]
    )
    chosen = {one_of(name, inputs, "an input") for name in listed}
    return monomials(tuple(name in chosen for name in inputs), checked_degree(degree))


def saved_array(saved: Mapping[str, Any], key: str, shape: tuple[int, ...]) -> Array:
    """Return an entry of a saved file as finite floats of a known shape."""
    values = np.array(saved[key], float)
    if values.size == 0 and 0 in shape:
        return values.reshape(shape)
    if values.shape != shape or not np.isfinite(values).all():
        raise StorageError(
            f"{key!r} should hold finite numbers in the shape {shape}, and has the shape "
            f"{values.shape}. The file is damaged: save it again."
        )
    return values
