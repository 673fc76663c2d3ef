"""The units that rheometers write, and their factors to SI."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from symphys.errors import DataError


class Unit(NamedTuple):
    """A value in SI is ``factor * value + offset``."""

    factor: float
    offset: float = 0.0


_POUND_FORCE, _INCH = 4.4482216152605, 0.0254
_PRESSURES = {
    "Pa": 1.0,
    "N/m2": 1.0,
    "µPa": 1e-6,
    "uPa": 1e-6,
    "mPa": 1e-3,
    "hPa": 1e2,
    "kPa": 1e3,
    "MPa": 1e6,
    "GPa": 1e9,
    "dyn/cm2": 0.1,
    "dyne/cm2": 0.1,
    "dynes/cm2": 0.1,
    "D/cm2": 0.1,
    "mbar": 1e2,
    "bar": 1e5,
    "psi": _POUND_FORCE / _INCH**2,
    "lbf/ft2": _POUND_FORCE / (12 * _INCH) ** 2,
    "lbf/100ft2": _POUND_FORCE / (120 * _INCH) ** 2,
    "lb/100ft2": _POUND_FORCE / (120 * _INCH) ** 2,
}
_TIMES = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "min": 60.0, "minutes": 60.0}
_TIMES |= {"h": 3600.0, "hours": 3600.0, "d": 86400.0, "days": 86400.0, "weeks": 604800.0}
_FACTORS = {
    "shear_rate": {
        form.format(name): 1 / seconds
        for name, seconds in _TIMES.items()
        for form in ("1/{}", "/{}", "{}-1", "per{}", "1per{}", "1{}")
    },
    "stress": _PRESSURES,
    "viscosity": {name + second: f for name, f in _PRESSURES.items() for second in ("s", "sec")}
    | {"Ns/m2": 1.0, "dPas": 0.1, "P": 0.1, "poise": 0.1, "cP": 1e-3, "cPs": 1e-3}
    | {"centipoise": 1e-3},
    "time": _TIMES,
    "torque": {"Nm": 1.0, "Ncm": 1e-2, "mNm": 1e-3, "µNm": 1e-6, "uNm": 1e-6, "nNm": 1e-9}
    | {"dyncm": 1e-7, "dynecm": 1e-7},
}
_SCALES = {"C": Unit(1.0, 273.15), "K": Unit(1.0), "F": Unit(5 / 9, 459.67 * 5 / 9)}
_EXAMPLES = {
    "shear_rate": "1/s or 1/min",
    "stress": "Pa, mPa, kPa, MPa or dyn/cm2",
    "viscosity": "Pa s, mPa s, P or cP",
    "time": "s, ms, min or h",
    "temperature": "°C, K or °F",
}
_DECORATION = re.compile(r"[\s\[\](){}.·⋅•∙*×^_]|(?<=a)-(?=s)", re.IGNORECASE)


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text.replace("º", "°")).replace("−", "-")
    return _DECORATION.sub("", text)


_UNITS = {
    quantity: {_plain(name): Unit(factor) for name, factor in factors.items()}
    for quantity, factors in _FACTORS.items()
} | {
    "temperature": {
        sign + name: unit for name, unit in _SCALES.items() for sign in ("", "°", "deg")
    }
    | {"celsius": _SCALES["C"], "kelvin": _SCALES["K"]}
}


def is_blank(text: str) -> bool:
    """Tell whether a cell in a row of units gives none."""
    return text.strip("[]() -–") == ""


@lru_cache(maxsize=1024)
def readings(quantity: str, text: str) -> tuple[Unit, ...]:
    """Return the units that a text may mean. Letter case counts only where it tells two apart."""
    known, plain = _UNITS[quantity], _plain(text)
    alike = [name for name in known if name.casefold() == plain.casefold()]
    # Capitalising words turns mPa s into MPa S, so mega must be spelt exactly.
    exact = [name for name in alike if name == plain or name[:3] == plain[:3] != "MPa"]
    return tuple({known[name] for name in exact or alike})


def unit_of(quantity: str, text: str, column: str) -> Unit:
    """Return the one unit that a text means.

    Examples
    --------
    >>> unit_of("viscosity", "[mPa·s]", "Viscosity").factor
    0.001
    """
    found = readings(quantity, text)
    if len(found) == 1:
        return found[0]
    fault = "is ambiguous, since m is milli and M is mega" if found else "is unknown"
    raise DataError(
        f"The unit {text!r} of column {column!r} {fault}. A {quantity.replace('_', ' ')} may be in "
        f"{_EXAMPLES[quantity]}, among others. Give it with units={{{quantity!r}: ...}}, or leave "
        f"the column out with columns={{{quantity!r}: None}}."
    )
