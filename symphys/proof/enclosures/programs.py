"""Runs a program's steps in enclosures."""

from collections.abc import Sequence

from symphys.model.program.steps import Solve, Step
from symphys.proof.enclosures.expressions import Evaluator
from symphys.proof.enclosures.implicit import enclose_root
from symphys.proof.enclosures.residuals import enclose_explicit
from symphys.proof.enclosures.systems import enclose_system
from symphys.symbolic.atoms import symbol


def run(steps: Sequence[Step], values: Evaluator, count: int) -> Evaluator:
    """Bind the name of each step to its enclosure over ``count`` boxes."""
    for step in steps:
        if not isinstance(step, Solve):
            results = enclose_explicit(step, values)
        elif len(step.unknowns) == 1:
            results = [enclose_root(step, values, count)]
        else:
            results = enclose_system(step, values, count)
        for name, result in zip(step.outputs, results, strict=True):
            values.bind(symbol(name), result)
    return values
