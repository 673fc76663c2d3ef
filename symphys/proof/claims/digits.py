"""Writes the numbers of a claim so that they read back as the same doubles.

A witness that is rounded may obey the rule, and a domain that is rounded may hold more than was
proved.
"""

from collections.abc import Mapping

from symphys.display import cell, describe_point


def exact(value: object) -> str:
    """Format one value, with more digits than usual only if it needs them."""
    short = cell(value)
    return repr(float(value)) if isinstance(value, float) and float(short) != value else short


def exact_point(point: Mapping[str, object]) -> str:
    """Format named values as ``a=1, b=0.30000000000000004``."""
    return describe_point({name: exact(value) for name, value in point.items()})
