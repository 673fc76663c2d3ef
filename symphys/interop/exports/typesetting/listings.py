"""Typesets derivatives as the steps that compute them, where the chain rule alone cannot."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count

import sympy

from symphys.interop.exports.lowering.gradients import Gradients
from symphys.interop.exports.typesetting.latex import LatexPrinter
from symphys.interop.exports.typesetting.pages import Block, Equation
from symphys.model.model import Model
from symphys.model.program.step_list import renamed_step
from symphys.model.program.steps import Assign, Solve, Step, dense_in, needed
from symphys.symbolic.atoms import Slope, symbol


def equation(tex: LatexPrinter, left: str, right: sympy.Expr) -> Equation:
    first, *rest = tex.lines(right)
    return Equation(left, [f"= {first}", *rest])


def root(
    tex: LatexPrinter,
    unknowns: Sequence[str],
    brackets: Sequence[Sequence[sympy.Expr]],
    residuals: Sequence[sympy.Expr],
) -> Iterator[Equation]:
    for name, (low, high) in zip(unknowns, brackets, strict=True):
        joint = "such that" if name == unknowns[-1] else "and"
        within = f"\\in \\left[{tex(low)},\\ {tex(high)}\\right] \\text{{ {joint}}}"
        yield Equation(tex.name(name), [within])
    yield from (equation(tex, "0", residual) for residual in residuals)


def derivatives(model: Model, tex: LatexPrinter) -> Iterator[Block]:
    """Yield the gradient of a model, or the Jacobian of its rates if it has states."""
    subjects = [symbol(model.output)]
    if model.timing:
        subjects = [Slope(symbol(name), symbol(model.timing.time)) for name in model.states]
    along, program = list(model.states or model.inputs), model.draft(*subjects)
    gradients = Gradients(program.steps, along)
    slopes = [name for output in program.outputs for name in gradients.of(output)]
    steps = needed(gradients.steps, slopes)
    own = {*model.inputs, *model.quantities, *model.params}
    made_up = (f"z_{k}" for k in count(1) if f"z_{k}" not in own)
    every = (s for step in steps for s in (*getattr(step, "body", ()), step))
    names = {name: next(made_up) for step in every for name in step.outputs if name not in own}
    numbers = {name: k for k, name in enumerate(model.nets, 1)}
    hidden = [renamed_step(s, names) for s in steps if not own.issuperset(s.outputs)]
    yield f"These steps give the {'Jacobian of the rates' if model.states else 'gradient'}." + (
        r" $u^{k,m}$ is the last layer of network $m$ in $\mathcal{N}_k$, and $\partial_i$ the"
        " derivative by its argument $i$."
    ) * bool(dense_in(hidden))
    wanted = (Slope(subject, symbol(name)) for subject in subjects for name in along)
    yield [line for step in hidden for line in _step(tex, step, numbers)] + [
        equation(tex, tex(left), symbol(names.get(name, name)))
        for left, name in zip(wanted, slopes, strict=True)
    ]


def _step(tex: LatexPrinter, step: Step, numbers: Mapping[str, int]) -> Iterator[Equation]:
    if isinstance(step, Assign):
        yield equation(tex, tex.name(step.name), step.expression)
    elif isinstance(step, Solve):
        yield from root(tex, step.unknowns, step.brackets, step.residuals)
        yield from (line for inner in step.body for line in _step(tex, inner, numbers))
    else:
        left, arguments = (", ".join(map(tex.name, side)) for side in (step.outputs, step.inputs))
        marks = "".join(f"\\partial_{{{k + 1}}} " for k in step.wrt)
        network = f"u^{{{numbers[step.network[0]]},{step.network[1] + 1}}}"
        yield Equation(left, [f"= {marks}{network}({arguments})"])
