"""For your own test suite: Hypothesis strategies, and assertions about rules."""

from symphys.testing.assertions import RuleViolation, assert_obeys
from symphys.testing.functions import check_function
from symphys.testing.strategies import boxes, networks, points, quemada_parameters, values

__all__ = [
    "RuleViolation",
    "assert_obeys",
    "boxes",
    "check_function",
    "networks",
    "points",
    "quemada_parameters",
    "values",
]
