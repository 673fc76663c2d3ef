"""A model of viscosity with everything but the shear rate chosen."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from symphys.display import describe_point
from symphys.errors import ModelError
from symphys.interop.exports.names import inert
from symphys.model.model import Model
from symphys.model.values import as_number, one_of
from symphys.symbolic.atoms import Array

_RATES, _VISCOSITIES = ("shear_rate", "rate"), ("viscosity", "eta")
_USUAL_RATES = (1e-2, 1e3)
_BELOW_DATA = 100


class Fluid(NamedTuple):
    """Below ``rest_rate`` the viscosity stays as it is, so that it is finite at rest."""

    model: Model
    rate: str
    settings: Mapping[str, float]
    rates: tuple[float, float]
    rest_rate: float
    remarks: tuple[str, ...]

    @classmethod
    def of(cls, model: Model, at: Mapping[str, Any] | None, rest_rate: float | None) -> "Fluid":
        rate = next((name for name in _RATES if name in model.inputs), None)
        output = next((name for name in _VISCOSITIES if name in model.quantities), None)
        if not rate or not output:
            raise ModelError(
                "A flow solver needs a model of viscosity from shear_rate, and this one gives "
                f"{model.output} from {', '.join(model.inputs)}. Use model.rename if it is one."
            )
        at = _formulation(at, [name for name in (*model.groups, *model.inputs) if name != rate])
        model = model.select({name: at[name] for name in model.groups})
        model = model if model.output == output else model.part(output)
        settings = {name: as_number(at[name], name) for name in model.inputs if name != rate}
        low, high = model.domain.get(rate, _USUAL_RATES)
        low = low if low > 0 else min(_USUAL_RATES[0], high)
        rest = low / _BELOW_DATA if rest_rate is None else positive(rest_rate, "rest_rate")
        at_rest = model.predict(settings | {rate: rest})[0]
        remarks = [f"Formulation: {describe_point(at)}."] * bool(at)
        if rate in model.domain:
            remarks.append(f"The model was made for shear rates from {low:g} to {high:g} 1/s.")
        remarks += [
            f"{name} is outside its range, {ends[0]:g} to {ends[1]:g}."
            for name, ends in model.domain.items()
            if name in settings and not ends[0] <= settings[name] <= ends[1]
        ]
        remarks.append(f"Below {rest:g} 1/s the viscosity stays at {at_rest:.6g} Pa s.")
        return cls(model, rate, settings, (low, high), rest, tuple(map(inert, remarks)))

    def viscosity(self, rates: Array) -> Array:
        return self.model.predict({**self.settings, self.rate: rates})


def _formulation(at: Mapping[str, Any] | None, names: list[str]) -> dict[str, Any]:
    if not isinstance(at, Mapping | None):
        raise ModelError(f"at is a dict such as {{'phi': 0.7}}, not {at!r:.60}.")
    given = {one_of(key, names, "a formulation column"): value for key, value in (at or {}).items()}
    if missing := [name for name in names if name not in given]:
        raise ModelError(
            f"A flow solver takes one formulation. Give {', '.join(missing)}, as in "
            f"at={{{missing[0]!r}: ...}}."
        )
    return given


def positive(value: Any, name: str) -> float:
    if (number := as_number(value, name)) <= 0:
        raise ModelError(f"{name} must be positive, not {number:g}.")
    return number
