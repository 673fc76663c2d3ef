"""Checks of the numbers, bounds, names and domains that users pass as options."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import sympy

from symphys.errors import ModelError, suggestion
from symphys.symbolic.names import lookalike
from symphys.symbolic.printing import quote

Bounds = tuple[Any, Any]
Domain = Mapping[str, Any]
Box = dict[str, tuple[float, float]]
_FAR = (-math.inf, math.inf)


def as_number(value: Any, what: str) -> float:
    """Return a finite float. ``what`` starts the sentence of the error."""
    try:
        if not isinstance(value, str | bytes) and math.isfinite(result := float(value)):
            return result
    except (TypeError, ValueError, OverflowError):
        pass
    raise ModelError(f"{what} must be a finite number, not {value!r}.")


def as_count(value: Any, what: str, least: int = 1) -> int:
    """Return a whole number of at least ``least``."""
    whole = type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))
    if not whole or int(value) < least:
        raise ModelError(f"{what} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def as_jobs(n_jobs: Any) -> int:
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ModelError(f"n_jobs is a number of workers, or -1 for all, so not {n_jobs!r}.")
    return int(n_jobs)


def spans_decades(low: float, high: float) -> bool:
    return low > 0 and high >= 100 * low


def _pair(value: Any, what: str) -> tuple[Any, Any]:
    try:
        low, high = value
    except (TypeError, ValueError):
        raise ModelError(f"{what} must be a pair (low, high), not {value!r}.") from None
    return low, high


def as_bounds(bounds: Any, what: str) -> tuple[float, float] | None:
    """Return ``(low, high)``, with an infinity for an open end."""
    if bounds is None:
        return None
    low, high = (
        limit if end is None or end == limit else as_number(end, what)
        for end, limit in zip(_pair(bounds, what), _FAR, strict=True)
    )
    if low >= high:
        raise ModelError(f"{what} must have low below high, not ({low:g}, {high:g}).")
    return low, high


def saved_bounds(bounds: Bounds | None) -> list[float | None] | None:
    return None if bounds is None else [end if math.isfinite(end) else None for end in bounds]


def as_name(name: Any) -> str:
    """Return a name given plainly, in back-quotes or as a SymPy symbol."""
    if isinstance(name, sympy.Symbol):
        name = name.name
    if not isinstance(name, str):
        raise ModelError(f"A name must be text, not {name!r}.")
    if len(name) > 2 and name[0] == name[-1] == "`":
        name = name[1:-1]
    quote(name)
    return str(name)


def one_of(name: Any, known: Sequence[str], role: str) -> str:
    """Return the known name that is meant. ``role`` is a phrase such as "an input"."""
    found = lookalike(as_name(name), known)
    if found not in known:
        listed = ", ".join(known[:30]) + (", ..." if len(known) > 30 else "")
        raise ModelError(
            f"{found!r} is not {role}.{suggestion(found, known)} "
            f"The choices are: {listed or 'none'}."
        )
    return found


def as_box(domain: Domain | None, inputs: Sequence[str], unbounded: bool = False) -> Box:
    """Return the ranges that a domain gives; a single number fixes that input.

    With ``unbounded``, a range may start at -inf or end at inf.
    """
    if not isinstance(domain, Mapping | None):
        raise ModelError(f"A domain is a dict such as {{'x': (0, 1)}}, not {domain!r}.")
    box = {}
    for key, ends in (domain or {}).items():
        name = one_of(key, inputs, "an input, so it cannot have a domain")
        what = f"The domain of {name!r}"
        if name in box:
            raise ModelError(f"{what} is given twice, in two spellings. Keep one.")
        pair = _pair(ends, what) if hasattr(ends, "__len__") else (ends, ends)
        endless = [isinstance(e, float) and e == far for e, far in zip(pair, _FAR, strict=True)]
        if any(endless) and not unbounded:
            raise ModelError(
                f"{what} must be finite here, not {tuple(pair)}. "
                "Only the domain that is passed to audit may be unbounded."
            )
        low, high = (
            float(end) if is_far else as_number(end, f"Each end of the domain of {name!r}")
            for end, is_far in zip(pair, endless, strict=True)
        )
        if low > high:
            raise ModelError(f"{what} has low above high: ({low:g}, {high:g}).")
        box[name] = (low, high)
    return box


def held_at(labels: Mapping[str, Any], inputs: Sequence[str]) -> Box:
    """Return the one value of each input that is also a column of groups, within a group."""
    box = {}
    for column, label in labels.items():
        # A model that was never fitted has no labels, and an empty one stands for them all.
        if column in inputs and label != "":
            try:
                box[column] = (float(label), float(label))
            except ValueError:
                raise ModelError(
                    f"{column!r} is an input, so its groups are numbers, not {label!r}."
                ) from None
    return box
