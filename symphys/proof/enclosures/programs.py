"""Runs a program's steps in enclosures."""

from collections.abc import Sequence

from symphys.model.program.steps import Assign, Solve, Step
from symphys.proof.enclosures.expressions import Evaluator
from symphys.proof.enclosures.implicit import enclose_root
from symphys.proof.enclosures.networks import enclose_network
from symphys.symbolic.atoms import symbol


def run(steps: Sequence[Step], values: Evaluator, count: int) -> Evaluator:
    """Bind the name of each step to its enclosure over ``count`` boxes."""
    for step in steps:
        if isinstance(step, Assign):
            results = [values(step.expression)]
        elif isinstance(step, Solve):
            results = [enclose_root(step, values, count)]
        else:
            results = enclose_network(
                step, [values.named(name) for name in step.inputs], values.knowledge.leans
            )
        for name, result in zip(step.outputs, results, strict=True):
            values.bind(symbol(name), result)
    return values
