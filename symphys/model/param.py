"""A model's physical parameters."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

from symphys.data.columns import Label
from symphys.data.names import known_label
from symphys.errors import DataError, ModelError
from symphys.model.values import Bounds, as_bounds, as_number, saved_bounds


@dataclass(frozen=True)
class Param:
    """A named constant of a model, which `fit` adjusts unless it is fixed.

    Parameters
    ----------
    start
        The starting value. In a fitted model, the fitted value.
    bounds
        ``(low, high)``; either may be None.
    log
        Fit the logarithm, which keeps the value positive and suits one of unknown size.
    fixed
        Leave the value alone.
    per
        A column of labels, such as the sample's name. Each label gets its own value.
    values
        With ``per``, the value for each label. `fit` fills this in.
    prior
        ``(mean, sd)`` of a Gaussian prior, in the parameter's own units.

    Examples
    --------
    >>> Param(0.5, bounds=(0, 1)).value
    0.5
    """

    start: float
    bounds: Bounds | None = None
    log: bool = False
    fixed: bool = False
    per: str | None = None
    values: Mapping[Label, float] = field(default_factory=dict, hash=False)
    prior: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        values = {k: as_number(v, f"The value for {k!r}") for k, v in self.values.items()}
        object.__setattr__(self, "start", as_number(self.start, "A parameter's start"))
        object.__setattr__(self, "bounds", as_bounds(self.bounds, "A parameter's bounds"))
        object.__setattr__(self, "values", MappingProxyType(values))
        object.__setattr__(self, "prior", _as_prior(self.prior))
        if self.log and self.prior and self.prior[0] < 0:
            raise ModelError(
                f"With log=True a value is positive, but its prior's mean is {self.prior[0]:g}. "
                "The prior is on the value, and not on its logarithm."
            )
        for flag in ("log", "fixed"):
            if getattr(self, flag) not in (True, False):
                raise ModelError(f"{flag} is true or false, not {getattr(self, flag)!r}.")
        if not isinstance(self.per, str | None) or (values and not self.per):
            raise ModelError("per names the one column of labels that a parameter's values follow.")
        low, high = self.bounds or (-math.inf, math.inf)
        for value in (self.start, *values.values()):
            if self.log and value <= 0:
                raise ModelError(f"A parameter with log=True must be positive, not {value:g}.")
            if not low <= value <= high:
                raise ModelError(f"The start {value:g} is outside its bounds ({low:g}, {high:g}).")

    @property
    def value(self) -> float:
        return self.start

    def at(self, value: float) -> "Param":
        """Return the same parameter with another value."""
        low, high = self.bounds or (-math.inf, math.inf)
        if not (isinstance(value, float) and low < value < high and (value > 0 or not self.log)):
            return replace(self, start=value)
        # The rest has been checked, and checking it again would slow a small fit.
        moved = object.__new__(Param)
        vars(moved).update(vars(self), start=float(value))
        return moved

    def value_for(self, label: Label) -> float:
        """Return one group's value; before a fit, every group has the start."""
        label = known_label(label, self.values)
        if self.values and label not in self.values:
            known = ", ".join(map(repr, list(self.values)[:20]))
            raise DataError(f"No value was fitted for {self.per} = {label!r}, only for {known}.")
        return self.values.get(label, self.start)

    def to_dict(self) -> dict[str, Any]:
        return {
            "start": self.start,
            "bounds": saved_bounds(self.bounds),
            "log": bool(self.log),
            "fixed": bool(self.fixed),
            "per": self.per,
            "values": [list(pair) for pair in self.values.items()],
            **({"prior": list(self.prior)} if self.prior else {}),
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Param":
        return cls(**{**saved, "values": dict(saved["values"])})

    def __reduce__(self) -> tuple[Any, ...]:
        return Param.from_dict, (self.to_dict(),)


def _as_prior(prior: Any) -> tuple[float, float] | None:
    if prior is None:
        return None
    if isinstance(prior, str | Mapping) or not isinstance(prior, Collection) or len(prior) != 2:
        raise ModelError(f"A prior is a pair (mean, sd), not {prior!r}.")
    mean, deviation = (as_number(value, "Each of a prior's mean and sd") for value in prior)
    if deviation <= 0:
        raise ModelError(
            f"A prior's sd must be above zero, not {deviation:g}. For a known value use fixed=True."
        )
    return mean, deviation
