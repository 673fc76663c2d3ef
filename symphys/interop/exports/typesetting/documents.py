"""Describes models, polynomials and covers in sentences, equations and tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from symphys.errors import ModelError
from symphys.interop.exports.lowering.verdicts import OUTCOMES, nearness
from symphys.interop.exports.typesetting import listings
from symphys.interop.exports.typesetting.latex import LatexPrinter, length, upright, wrapped
from symphys.interop.exports.typesetting.pages import Block, Equation, Grid, render
from symphys.model.graph import Root, texts_of
from symphys.model.model import Model
from symphys.model.net import Net
from symphys.model.program.calculus import local_slope
from symphys.model.program.steps import Dense, Solve, needed
from symphys.model.rules import Rule
from symphys.model.state import State, Timing
from symphys.model.values import Box, as_count
from symphys.symbolic.atoms import At, Slope, number, symbol
from symphys.symbolic.operators import apply
from symphys.symbolic.parser import parse, rename

if TYPE_CHECKING:
    from symphys.expansion.covers.cover import Cover
    from symphys.expansion.regions.region import Region
    from symphys.expansion.series.polynomial import Polynomial
    from symphys.proof import Audit

MOST_NUMBERS = 5000
"""The weights of a network, or the coefficients of a cover, are listed up to this many."""

_WIDEST_LEFT = 16
_LEFT_OUT = "Its {count:,} {what} are too many to print. The exports to code hold them all."


def typeset(
    thing: Any, kind: str, language: str, gradient: bool, digits: int | None, audit: Audit | None
) -> str:
    """Return the page of a model, polynomial, region, cover or derivation."""
    if kind == "derivation":
        if gradient or digits is not None:
            raise ModelError("A derivation is typeset as it stands, without gradient or digits.")
        if language == "markdown":
            return str(thing.to_markdown())
        return str(thing.to_latex(document=language == "latex-document"))
    page = _Page(None if digits is None else as_count(digits, "digits"), gradient, audit)
    return render(list(getattr(page, kind)(thing)), language)


def _listed(opening: str, items: list[str]) -> list[str]:
    first, *rest = [f"{item}," for item in items[:-1]] + [f"{items[-1]})"]
    return wrapped([opening + first, *rest])


def _comparison(rule: Rule, model: Model, tex: LatexPrinter) -> str:
    spelled = Rule(rename(rule.text, {n: model.expression(symbol(n)).name for n in rule.names}))
    return f"${tex.rule(spelled.statement)}$"


def _is_plain_chain(model: Model) -> bool:
    """Whether each quantity is a function of the names in its own equation, and of those alone."""
    texts = (text for node in model.nodes.values() for text in texts_of(node))
    return not (
        model.states
        or any(parse(text).has(Slope, At) for text in texts)
        or any(isinstance(step, Solve) and not step.is_simple for step in model.steps)
    )


class _Page:
    def __init__(self, digits: int | None, gradient: bool, audit: Audit | None) -> None:
        self._tex, self._gradient, self._audit = LatexPrinter(digits), gradient, audit

    def _names(self, names: Sequence[str]) -> str:
        return ", ".join(f"${self._tex.name(name)}$" for name in names)

    def _slope(self, above: str, below: str, mark: str = r"\partial") -> str:
        return f"\\frac{{{mark} {self._tex.name(above)}}}{{{mark} {self._tex.name(below)}}}"

    def _box(self, box: Box, exact: bool = False) -> str:
        def between(name: str, low: float, high: float) -> str:
            ends = map((LatexPrinter(None) if exact else self._tex).number, (low, high))
            return f" \\le {self._tex.name(name)} \\le ".join(ends)

        return ", ".join(f"${between(name, *ends)}$" for name, ends in box.items())

    def model(self, model: Model) -> Iterator[Block]:
        inputs = f" from {self._names(model.inputs)}" if model.inputs else ""
        yield f"The model gives {self._names([model.output])}{inputs}."
        nets = [(names, node) for names, node in model.nodes.items() if isinstance(node, Net)]
        labels = {names: f"\\mathcal{{N}}_{{{k}}}" for k, (names, _) in enumerate(nets, 1)}
        yield [
            equation
            for names, node in model.nodes.items()
            for equation in self._definition(names, node, labels.get(names, ""), model.timing)
        ]
        if model.timing:
            yield from self._start(model.states, model.timing)
        yield from self._requirements(model)
        if model.domain:
            yield f"Its domain is {self._box(model.domain)}."
        if self._audit is not None:
            yield from self._findings(self._audit)
        if rows := list(self._parameters(model)):
            yield Grid(("parameter", "value", ""), rows)
        if self._gradient and _is_plain_chain(model):
            yield from self._slopes(model, labels)
        elif self._gradient and model.inputs:
            yield from listings.derivatives(model, self._tex)
        for names, net in nets:
            yield from self._network(net, labels[names])

    def _start(self, states: dict[str, State], timing: Timing) -> Iterator[Block]:
        tex = self._tex
        when = "its first row"
        if not isinstance(timing.start, str):
            when = f"${tex.name(timing.time)} = {tex.number(timing.start)}$"
        each = f"Each {self._names([timing.by])} is a run that" if timing.by else "A run"
        yield f"{each} starts at {when}, with these values."
        yield [listings.equation(tex, tex.name(k), parse(v.initial)) for k, v in states.items()]
        if timing.between == "ramp":
            yield "Inputs change linearly from row to row."

    def _definition(
        self, names: tuple[str, ...], node: Any, label: str, timing: Timing | None
    ) -> Iterator[Equation]:
        tex = self._tex
        left = ", ".join(map(tex.name, names))
        if isinstance(node, Root):
            brackets = [list(map(parse, ends)) for ends in node.brackets]
            yield from listings.root(tex, names, brackets, list(map(parse, node.residuals)))
        elif isinstance(node, State) and timing:
            rate = self._slope(names[0], timing.time, r"\mathrm{d}")
            yield listings.equation(tex, rate, parse(node.rate))
        elif isinstance(node, Net):
            offsets = node.log or {}
            features = [
                apply("log", symbol(n) + number(offsets[n])) if n in offsets else symbol(n)
                for n in node.inputs
            ]
            if len(names) > 1 and length(left) > _WIDEST_LEFT:
                left = label.replace(r"\mathcal{N}", r"\mathbf{n}")
                yield Equation(left, _listed("= (", list(map(tex.name, names))))
            yield Equation(left, _listed(f"= {label}(", list(map(tex, features))))
        else:
            yield listings.equation(tex, left, parse(node))

    def _requirements(self, model: Model) -> Iterator[Block]:
        if written := [_comparison(rule, model, self._tex) for rule in model.requires]:
            yield f"It applies only where {', '.join(written)}."

    def _findings(self, audit: Audit) -> Iterator[Block]:
        """Nothing here is rounded, since that would change what is claimed."""
        exact = LatexPrinter(None)
        for finding in audit:
            yield f"{OUTCOMES[finding.verdict]}: {_comparison(finding.rule, audit.model, exact)}."
        limits = [self._box(audit.domain, exact=True)] if audit.domain else []
        limits += [f"where {_comparison(rule, audit.model, exact)}" for rule in audit.where]
        if audit.scope.near is not None:
            limits.append(nearness(audit.scope.near))
        if limits:
            yield f"The audit covers only {', '.join(limits)}."

    def _parameters(self, model: Model) -> Iterator[Sequence[str]]:
        for name, param in model.params.items():
            remarks = {
                f"for ${self._tex.name(str(param.per))} = {upright(str(label))}$": value
                for label, value in param.values.items()
            }
            for remark, value in (remarks or {"fixed" * param.fixed: param.value}).items():
                yield self._names([name]), f"${self._tex.number(value)}$", remark

    def _slopes(self, model: Model, labels: dict[tuple[str, ...], str]) -> Iterator[Block]:
        """The chain rule, one quantity at a time, which stays as short as the model."""
        total = r"\mathrm{d}"
        steps = {step.outputs[0]: step for step in model.steps if not isinstance(step, Dense)}
        sources = {name: model.nets[names[0]].inputs for names in labels for name in names}
        wanted = [n for step in needed(model.steps, [model.output]) for n in step.outputs]
        partials, totals = [], []
        reached = {name: {name} for name in model.inputs}
        for name in (name for name in wanted if name in model.quantities):
            reads = [n for n in sources.get(name) or steps[name].inputs if reached.get(n)]
            reached[name] = set().union(*(reached[n] for n in reads))
            if name not in sources:
                slopes = {n: local_slope(steps[name], n) for n in reads}
                partials += [
                    listings.equation(self._tex, self._slope(name, n), v) for n, v in slopes.items()
                ]
            for x in (x for x in model.inputs if x in reached[name]):
                terms = [
                    self._slope(name, n) + self._slope(n, x, total) * (n != x)
                    for n in reads
                    if x in reached[n]
                ]
                pieces = [f"{'+' if k else '='} {term}" for k, term in enumerate(terms)]
                totals.append(Equation(self._slope(name, x, total), wrapped(pieces)))
        if partials:
            yield from ("Each equation has these partial derivatives.", partials)
        if totals:
            yield from ("The chain rule gives the gradient.", totals)
        if labels:
            yield (
                "A network's partial derivatives are the product, over its layers, of "
                r"$W_l \operatorname{diag}(f_l')$, averaged over its members, times $g'$."
            )

    def _network(self, net: Net, label: str) -> Iterator[Block]:
        members = len(net.stacks)
        link = LatexPrinter(None)(net.link(symbol("u")))
        result = f"the mean $u$ of {members} networks" if members > 1 else "the last layer $u$"
        yield (
            f"${label}$ is $g(u) = {link}$ of {result}. From the row $h_0$ of its arguments, "
            "layer $l$ gives $h_l = f_l(h_{l-1} W_l + b_l)$."
        )
        if not members:
            widths = ", ".join(map(str, net.hidden)) or "no"
            yield f"It has hidden layers of {widths} {net.activation} units, and is not fitted yet."
            return
        count = sum(w.size + b.size for stack in net.stacks for w, b, _ in stack)
        for member, stack in enumerate(net.stacks if count <= MOST_NUMBERS else net.stacks[:1], 1):
            for depth, (weights, bias, activation) in enumerate(stack, 1):
                start = f"Network {member}, layer" if members > 1 else "Layer"
                shape = " \\times ".join(map(str, weights.shape))
                sentence = f"{start} {depth} is {activation}, and $W_{{{depth}}}$ is ${shape}$."
                if count <= MOST_NUMBERS:
                    rows = "; ".join(map(self._numbers, weights))
                    sentence += f" Its rows are {rows}. $b_{{{depth}}}$ is {self._numbers(bias)}."
                yield sentence
        if count > MOST_NUMBERS:
            yield _LEFT_OUT.format(count=count, what="weights")

    def _numbers(self, values: np.ndarray) -> str:
        return "(" + ",\n".join(f"${self._tex.number(value)}$" for value in values.tolist()) + ")"

    def _terms(self, polynomial: Polynomial) -> list[Equation]:
        """The polynomial, lowest degree first, and on request its slopes."""
        tex, exponents, values = self._tex, polynomial.exponents, polynomial.coefficients
        offsets = [
            tex.operand(symbol(name) - number(centre)) for name, centre in polynomial.at.items()
        ]

        def equation(left: str, powers: np.ndarray, coefficients: np.ndarray) -> Equation:
            pieces: list[str] = []
            for row, value in zip(powers.tolist(), coefficients.tolist(), strict=True):
                factors = [
                    f"{{{offsets[i]}}}" + f"^{{{k}}}" * (k > 1) for i, k in enumerate(row) if k
                ]
                if value:
                    sign = "- " if value < 0 else "+ " * bool(pieces)
                    pieces.append(sign + " \\, ".join([tex.number(abs(value)), *factors]))
            first, *rest = wrapped(pieces or ["0"])
            return Equation(left, [f"\\approx {first}", *rest])

        equations = [equation(tex.name(polynomial.output), exponents, values)]
        for axis in polynomial.table.axes.tolist() * self._gradient:
            lowered = exponents - (np.arange(len(offsets)) == axis)
            left = self._slope(polynomial.output, polynomial.inputs[axis])
            equations.append(equation(left, lowered, values * exponents[:, axis]))
        return equations

    def polynomial(self, polynomial: Polynomial) -> Iterator[Block]:
        single, tex = polynomial.single(), self._tex
        centre = ", ".join(f"${tex.name(k)} = {tex.number(v)}$" for k, v in single.at.items())
        yield f"The Taylor polynomial of degree {single.degree} about {centre}:"
        yield self._terms(single)

    def _accuracy(self, thing: Region | Cover) -> str:
        error = "relative error" if thing.relative else "error"
        bound = f"${self._tex.number(thing.tol)}$"
        if thing.certified:
            return f"The {error} is proved to be within {bound}."
        return f"The {error} was searched, not proved, against a tolerance of {bound}."

    def region(self, region: Region) -> Iterator[Block]:
        yield from self.polynomial(region.polynomial)
        yield f"It is for {self._box(region.box)}. {self._accuracy(region)}"
        if region.polynomial.model:
            yield from self._requirements(region.polynomial.model)

    def cover(self, cover: Cover) -> Iterator[Block]:
        gaps = len(cover) - int(cover.covered.sum())
        yield (
            f"A cover of {self._names([cover.output])} in {len(cover):,} cells, for "
            f"{self._box(cover.domain)}. {self._accuracy(cover)}"
            + f" In {gaps:,} cells there is no polynomial, and the model itself answers."
            * bool(gaps)
        )
        yield from self._requirements(cover.model)
        if (count := np.count_nonzero(cover.coefficients[cover.covered])) > MOST_NUMBERS:
            yield _LEFT_OUT.format(count=count, what="coefficients")
            return
        for region in cover.regions:
            yield from (f"For {self._box(region.box)}:", self._terms(region.polynomial))
