"""A quantity defined by its rate, and the meaning of time in a model that has such."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sympy

from symphys.errors import ModelError
from symphys.model.values import as_name, as_number, one_of
from symphys.symbolic.atoms import Slope, symbol
from symphys.symbolic.printing import source_text


@dataclass(frozen=True, init=False)
class State:
    """A quantity whose derivative in the model's ``time`` is known.

    Parameters
    ----------
    rate
        The derivative. It may use any input, parameter, state, equation, network or root.
    initial
        The value at the model's ``start``: a number, or a formula of parameters and inputs.

    Examples
    --------
    >>> from symphys import Model
    >>> cooling = Model({"T": State("k*(room - T)", initial=90)}, params={"k": 0.1})
    >>> cooling.predict({"time": [0, 10, 60], "room": 20}).round(3)
    array([90.   , 45.752, 20.174])
    """

    rate: str
    initial: str

    def __init__(self, rate: Any, initial: Any) -> None:
        object.__setattr__(self, "rate", source_text(rate))
        object.__setattr__(self, "initial", source_text(initial))

    def __str__(self) -> str:
        return f"State({self.rate}, initial={self.initial})"


class Timing(NamedTuple):
    """How the rows of a table make runs. The fields are options of `Model`."""

    time: str = "time"
    by: str | None = None
    start: float | str = 0.0
    between: str = "hold"

    @classmethod
    def of(cls, **given: Any) -> Timing:
        """Check the options. One that is None has its default."""
        time, by, start, between = cls(**{k: v for k, v in given.items() if v is not None})
        if not (isinstance(start, str) and start == "first"):
            start = as_number(start, "start, unless it is 'first',")
        time, by = as_name(time), None if by is None else as_name(by)
        if time == by:
            raise ModelError(f"{time!r} cannot be both the time and what tells runs apart.")
        return cls(time, by, start, one_of(between, ("hold", "ramp"), "a way to pass between rows"))

    def __str__(self) -> str:
        start = "its first row" if self.start == "first" else f"{self.time} = {self.start:g}"
        run = f"Each {self.by} is a run that starts" if self.by else "The run starts"
        return f"{run} at {start}" + (", with inputs that ramp." if self.between == "ramp" else ".")


class Flow(NamedTuple):
    """For each state, the quantity that is its derivative in ``time``.

    ``idle`` are inputs of a model with states that its rates do not have.
    """

    time: str
    rates: Mapping[str, str]
    idle: Sequence[str] = ()

    @classmethod
    def of(cls, time: str, states: Collection[str]) -> Flow:
        return cls(time, {name: f"d({name}, {time})" for name in states})

    def renamed(self, names: Mapping[str, str]) -> Flow | None:
        """Return the flow of a model that has only these names, unless it lacks a rate."""
        if not all(name in names for pair in self.rates.items() for name in pair):
            return None
        rates = {names[state]: names[rate] for state, rate in self.rates.items()}
        return Flow(names.get(self.time, self.time), rates, self.idle)

    def names(self, defined: Collection[str], integrated: bool) -> dict[str, None]:
        """Return the inputs that a model has even if no equation reads them."""
        if self.time in defined:
            raise ModelError(
                f"{self.time!r} is the model's time, so it cannot be defined as well. "
                "Name the column of times with time=."
            )
        rates = self.rates.values()
        if wrong := [name for name in rates if (name in defined) == integrated]:
            cause = "is the name of a state's rate" if integrated else "is not defined"
            raise ModelError(f"{wrong[0]!r} {cause}.")
        return dict.fromkeys([self.time] if integrated else self.rates)

    def within(self, expression: sympy.Expr, sides: Collection[str]) -> sympy.Expr:
        """Return an expression `followed` in a model that has these inputs and states."""
        followed = self.followed(expression, lambda _: sides)
        if self.time not in sides and followed.has(symbol(self.time)):
            raise ModelError(
                f"No rate depends on {self.time!r}, so a statement about the rates cannot either. "
                "It speaks of every state of the domain, at any time."
            )
        return followed

    def is_in(self, expression: sympy.Expr) -> bool:
        """Whether an expression takes a derivative in time."""
        return any(symbol(self.time) in slope.args[1:] for slope in expression.atoms(Slope))

    def followed(
        self, expression: sympy.Expr, reads: Callable[[sympy.Expr], Collection[str]]
    ) -> sympy.Expr:
        """Write each derivative in time as partial derivatives times rates. Inputs are held.

        ``reads`` gives the names on which a part of the expression may depend.
        """

        def total(inner: sympy.Expr, *variables: sympy.Symbol) -> sympy.Expr:
            for variable in variables:
                inner = in_time(inner) if variable.name == self.time else Slope(inner, variable)
            return inner

        def in_time(inner: sympy.Expr) -> sympy.Expr:
            if inner.is_Symbol and inner.name in self.rates:
                return symbol(self.rates[inner.name])
            read = reads(inner)
            speeds = {self.time: 1} | {name: symbol(rate) for name, rate in self.rates.items()}
            return sympy.Add(*(Slope(inner, symbol(k)) * v for k, v in speeds.items() if k in read))

        return expression.replace(Slope, total) if self.is_in(expression) else expression
