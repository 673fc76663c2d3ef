"""Writes the numbers of a claim so that they read back as the same doubles.

A witness that is rounded may obey the rule, and a domain that is rounded may hold more than was
proved.
"""

import math
from collections.abc import Mapping

from symphys.display import cell, describe_point
from symphys.proof.claims.scope import Scope


def exact(value: object) -> str:
    """Format one value, with more digits than usual only if it needs them."""
    short = cell(value)
    return repr(float(value)) if isinstance(value, float) and float(short) != value else short


def exact_point(point: Mapping[str, object]) -> str:
    """Format named values as ``a=1, b=0.30000000000000004``."""
    return describe_point({name: exact(value) for name, value in point.items()})


def describe_scope(scope: Scope) -> str:
    sides = [
        f"{name} in [{exact(low)}, {exact(high)}]" if low < high else f"{name} = {exact(low)}"
        for name, (low, high) in scope.box.items()
    ]
    sides += [f"where {rule}" for rule in scope.where]
    if scope.near is not None:
        sides.append(f"within {100 * scope.near:g}% of a data row")
    return ", ".join(sides) or "no inputs"


def percent(share: float) -> str:
    """Never rounds up to a whole that was not reached."""
    return f"{math.floor(1000 * share) / 10:g}%"
