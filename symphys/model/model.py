"""The one model type: an immutable graph of named quantities, and its values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import sympy

from symphys.data.columns import Data
from symphys.display import Displayed, Table, cell
from symphys.errors import ModelError
from symphys.model import graph
from symphys.model.closed_form import closed_form
from symphys.model.copies import Editable
from symphys.model.dynamics.simulation import RunPredictor
from symphys.model.dynamics.system import System
from symphys.model.net import Net
from symphys.model.param import Param
from symphys.model.prediction import Predictor
from symphys.model.program.program import Program
from symphys.model.program.steps import fitted_layers
from symphys.model.rules import Rules, as_rules
from symphys.model.state import Flow
from symphys.model.values import Domain, as_box, as_name
from symphys.symbolic.atoms import Array, symbol
from symphys.symbolic.printing import quote


class Model(Editable, Displayed):
    """Equations and networks that together give one output from some inputs.

    Parameters
    ----------
    equations
        Each quantity's definition: text, a SymPy expression, a `Net`, a `Root`, a `State`, or a
        fitted `Model`, which is reused frozen. The last name is the output. A name that is neither
        defined nor a parameter is an input, unless it is only ever replaced, as in ``g(u=a)``.
    params
        A `Param` or a starting value for each parameter.
    requires
        Inequalities outside which the equations do not apply.
    domain
        ``{input: (low, high)}``, where rules are to hold. `fit` adds the data's range for the
        inputs and states that are not named here.
    time, by
        For a model with a `State`: the input in which states change, "time" by default, and the
        column of labels that tells runs apart.
    start
        When the states have their initial values: 0 by default, or "first" for a run's first row.
    between
        "hold", the default, if a row's inputs have acted since the row before; "ramp" if they
        change linearly from row to row.

    Examples
    --------
    >>> model = Model({"k": "A * exp(-E/T)", "rate": "k * c**2"}, params={"A": 2.0, "E": 300.0})
    >>> model.inputs
    ('T', 'c')
    >>> model.predict({"T": 300, "c": [1, 2]}).round(4)
    array([0.7358, 2.943 ])
    """

    def __init__(
        self,
        equations: Mapping[Any, Any],
        params: Mapping[Any, Param | float] | None = None,
        requires: Rules = (),
        domain: Domain | None = None,
        *,
        time: str | None = None,
        by: str | None = None,
        start: float | str | None = None,
        between: str | None = None,
    ) -> None:
        timing = {"time": time, "by": by, "start": start, "between": between}
        self._assemble(equations, params, requires, domain, None, **timing)

    def predict(self, data: Data) -> Array:
        """Return the output at each row. Raises `RequirementError` where it is not valid."""
        return self._predictor(data)[0]

    def trace(self, data: Data) -> dict[str, Array]:
        """Return every named quantity at each row, the inputs included."""
        return dict(zip((*self._inputs, *self.quantities), self._tracer(data), strict=True))

    def evaluate(self, expression: str | sympy.Expr, data: Data) -> Array:
        """Return any expression that a rule could hold, such as ``"d(y, x)"``, at each row."""
        return self._predictor_of([expression])(data)[0]

    def _predictor_of(self, expressions: Sequence[str | sympy.Expr]) -> Predictor:
        return RunPredictor(self, expressions) if self._states else Predictor(self, expressions)

    @cached_property
    def _predictor(self) -> Predictor:
        return self._predictor_of([symbol(self.output)])

    @cached_property
    def _tracer(self) -> Predictor:
        return self._predictor_of(list(map(symbol, (*self._inputs, *self.quantities))))

    def program(self, *expressions: str | sympy.Expr) -> Program:
        """Return the steps that compute some expressions; by default, the output."""
        if self._states:
            raise ModelError(
                f"{next(iter(self._states))!r} is a State, which has no formula but only a rate. "
                "Use model.rates(), the model of one instant, in which the states are inputs."
            )
        if self.groups:
            column = next(iter(self.groups))
            raise ModelError(
                f"The model's parameters differ by {column!r}. "
                f"Choose one group with model.select({{{column!r}: label}})."
            )
        program = self.draft(*expressions or [symbol(self.output)])
        for step in program.dense_steps:
            fitted_layers(step)
        return program

    def to_sympy(self, name: str | None = None, values: bool = True) -> sympy.Expr:
        """Return the output, or another quantity, as one SymPy expression of the inputs.

        With ``values=False`` the parameters stay symbols. All symbols are plain and real.
        """
        return closed_form(self.program(quote(as_name(name or self.output))), values)

    def system(self, free: Sequence[str] = (), networks: Sequence[tuple[str, int]] = ()) -> System:
        """Return what integrates the states, with sensitivities to some parameters and networks."""
        key = (*free,), (*networks,), (*(param.per for param in self._params.values()),)
        if key not in self._systems:
            self._systems[key] = System(self, free, networks)
        return self._systems[key]

    def to_dict(self) -> dict[str, Any]:
        in_time = {"timing": self._timing._asdict()} if self._timing else {}
        if self._flow and not self._timing:
            in_time = {"flow": self._flow._asdict()}
        return in_time | {
            "nodes": graph.saved_nodes(self._nodes),
            "params": {name: param.to_dict() for name, param in self._params.items()},
            "requires": [rule.text for rule in self._requires],
            "domain": {name: list(ends) for name, ends in self._declared.items()},
            "data_ranges": {name: list(ends) for name, ends in self._seen.items()},
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Model:
        nodes, requires = graph.loaded_nodes(saved["nodes"]), list(as_rules(saved["requires"]))
        params = {name: Param.from_dict(param) for name, param in saved["params"].items()}
        # In a saved model a bare pi is the constant, whatever else has that name.
        named = (name for key, node in nodes.items() for name in (*key, *graph.names_used(node)))
        if "pi" in params or "pi" in named:
            nodes, requires = graph.with_explicit_pi(nodes, requires)
        flow = Flow(**saved["flow"]) if "flow" in saved else None
        model = cls._assembled(
            nodes, params, requires, saved["domain"], flow, **saved.get("timing", {})
        )
        return model.updated(seen=as_box(saved["data_ranges"], model._sides))

    def __reduce__(self) -> tuple[Any, ...]:
        return Model.from_dict, (self.to_dict(),)

    def blocks(self) -> list[str | Table]:
        rows = [(", ".join(names), "=", node) for names, node in self._nodes.items()]
        for name, param in self._params.items():
            value = f"one for each {param.per}" if param.per else cell(param.start)
            rows.append((name, "=", value + (" (fixed)" if param.fixed else "")))
        rows += [(name, "in", f"[{low:g}, {high:g}]") for name, (low, high) in self.domain.items()]
        return [
            f"Model of {self.output} from {', '.join(self._inputs) or 'no inputs'}",
            Table(("name", "", "definition"), rows),
            *([str(self._timing)] if self._timing else []),
            *(f"Requires {rule}" for rule in self._requires),
        ]


def as_model(thing: Any) -> Model:
    """Return a model, or the model that a fit holds."""
    model = getattr(thing, "model", thing)
    if not isinstance(model, Model):
        hint = " Wrap it, as in Model({'y': net})." if isinstance(thing, Net) else ""
        raise ModelError(f"Expected a Model or a fit, not {type(thing).__name__}.{hint}")
    return model
