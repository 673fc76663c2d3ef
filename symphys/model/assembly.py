"""Puts a model's nodes in order and lowers them to steps. A loop through roots becomes one step."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter

import sympy

from symphys.errors import LimitError, ModelError
from symphys.model.graph import Nodes, Root, Vertex, texts_of
from symphys.model.net import Net
from symphys.model.program.calculus import Differentiator
from symphys.model.program.step_list import renamed, renamed_step
from symphys.model.program.steps import (
    Assign,
    Keyed,
    Solve,
    Step,
    dense_in,
    dependents,
    needed,
    with_stacks,
)
from symphys.symbolic.atoms import At, Slope, derivative_order, names_in, symbol
from symphys.symbolic.grammar import MAX_ORDER
from symphys.symbolic.parser import parse
from symphys.symbolic.trees import adopt, size

MAX_UNKNOWNS = 8
_LARGEST_INLINED, _MOST_INLINED = 20_000, 40


def lower(nodes: Nodes, parameters: Collection[str] = ()) -> tuple[Step, ...]:
    """Return the steps of all nodes, each after the steps that it reads."""
    vertices = {
        names: Vertex(
            names,
            tuple(node.inputs if isinstance(node, Net) else names_in(*map(parse, texts_of(node)))),
        )
        for names, node in nodes.items()
    }
    groups = {names: [vertex] for names, vertex in vertices.items()}
    for names in (names for names, node in nodes.items() if isinstance(node, Root)):
        if names in groups:
            loop = _loop(list(vertices.values()), names)
            groups = {k: v for k, v in groups.items() if k == names or vertices[k] not in loop}
            groups[names] = loop
    assembler = _Assembler(nodes, parameters)
    for group in _ordered(list(groups.values()), nodes):
        roots = [vertex.outputs for vertex in group if isinstance(nodes[vertex.outputs], Root)]
        others = [[vertex] for vertex in group if vertex.outputs not in roots]
        if roots:
            assembler.loop(roots, [vertex.outputs for (vertex,) in _ordered(others, nodes)])
        else:
            assembler.node(group[0].outputs)
    return needed(assembler.steps, [name for names in nodes for name in names])


def lower_again(nodes: Nodes, parameters: Collection[str] = ()) -> tuple[Step, ...]:
    """Return what `lower` does, quickly if only the weights are new."""
    nets = {names: node for names, node in nodes.items() if isinstance(node, Net)}
    outline = tuple((k, nets[k].outline(len(k)) if k in nets else v) for k, v in nodes.items())
    steps = _without_weights(Keyed((outline, tuple(parameters)), (nodes, parameters)))
    stacks = {(k[0], n): own for k, net in nets.items() for n, own in enumerate(net.stacks)}
    return with_stacks(steps, stacks)


@lru_cache(maxsize=64)
def _without_weights(model: Keyed) -> tuple[Step, ...]:
    steps = lower(*model.value)
    return with_stacks(steps, {step.network: () for step in dense_in(steps)})


def _loop(vertices: Sequence[Vertex], root: tuple[str, ...]) -> list[Vertex]:
    """Return a root's node, and those that both depend on it and lead to it."""
    upstream = needed(vertices, root)
    readers = [Vertex(vertex.inputs, vertex.outputs) for vertex in upstream]
    downstream = {reader.inputs for reader in needed(readers, root)}
    return [vertex for vertex in upstream if vertex.outputs in downstream or vertex.outputs == root]


def _ordered(groups: list[list[Vertex]], nodes: Nodes) -> list[list[Vertex]]:
    source = {n: i for i, group in enumerate(groups) for vertex in group for n in vertex.outputs}
    reads = {}
    for index, group in enumerate(groups):
        is_loop = any(isinstance(nodes[vertex.outputs], Root) for vertex in group)
        found = (source[name] for vertex in group for name in vertex.inputs if name in source)
        reads[index] = [other for other in found if other != index or not is_loop]
    if all(earlier < index for index, sources in reads.items() for earlier in sources):
        return groups
    try:
        return [groups[index] for index in TopologicalSorter(reads).static_order()]
    except CycleError as error:
        cycle = " -> ".join(groups[index][0].outputs[0] for index in error.args[1])
        raise ModelError(
            f"The equations form a cycle: {cycle}. Define one of them with Root to solve for it."
        ) from None


class _Assembler(Differentiator):
    def __init__(self, nodes: Nodes, parameters: Collection[str]) -> None:
        super().__init__((), parameters)
        self._nodes = nodes
        self._orders: dict[str, int] = {}
        self._unknowns: tuple[str, ...] = ()
        self._varied: set[str] = set()

    def node(self, names: tuple[str, ...]) -> None:
        node = self._nodes[names]
        if isinstance(node, Net):
            order = max(self._orders.get(name, 0) for name in node.inputs)
            self._orders |= dict.fromkeys(names, order)
            for step in node.lower(names):
                self.add(step)
        else:
            assert isinstance(node, str)
            self.add(Assign(names[0], self._formula(node, names)))

    def _formula(self, text: str, names: tuple[str, ...]) -> sympy.Expr:
        expression = parse(text)
        if self._orders or expression.has(Slope):
            order = derivative_order(expression, self._orders)
            if order > MAX_ORDER:
                raise LimitError(
                    f"With those that it builds on, the derivatives in {', '.join(names)} are past "
                    f"the limit of order {MAX_ORDER}."
                )
            self._orders |= {name: max(order, self._orders.get(name, 0)) for name in names}
        return self.expand(expression) if expression.has(Slope, At) else expression

    def upstream(self, expression: sympy.Expr, loose: Collection[str]) -> Sequence[Step]:
        """Also note which names are varied while a root that is still open is held."""
        steps = super().upstream(expression, loose)
        read = {*names_in(expression), *(name for step in steps for name in step.inputs)}
        if read.intersection(self._unknowns).difference(loose):
            self._varied.update(loose)
        return steps

    def loop(self, roots: list[tuple[str, ...]], others: list[tuple[str, ...]]) -> None:
        """Add the roots of one loop as a system, and then the loop's other nodes."""
        self._unknowns = unknowns = tuple(name for names in roots for name in names)
        listed, first = ", ".join(unknowns), len(self.steps)
        if len(unknowns) > MAX_UNKNOWNS:
            raise LimitError(
                f"The system for {listed} has more than {MAX_UNKNOWNS} unknowns, the limit."
            )
        for names in others:
            self.node(names)
        residuals, ends = [], []
        for names in roots:
            root = self._nodes[names]
            assert isinstance(root, Root)
            residuals += [self._formula(text, names) for text in root.residuals]
            ends += [self._formula(text, names) for bracket in root.brackets for text in bracket]
        added = self.steps[first:]
        moving = dependents(added, unknowns)
        inner = {*unknowns, *(name for step in moving for name in step.outputs)}
        if inner.intersection(names_in(*ends)):
            raise ModelError(f"The bracket of {listed!r} cannot depend on {listed!r} itself.")
        brackets = tuple(zip(ends[::2], ends[1::2], strict=True))
        solve = self._closed(residuals, brackets, needed(moving, names_in(*residuals)))
        self.steps[first:] = [step for step in added if step.outputs[0] not in inner]
        self.add(solve)
        self.steps += moving
        read = {name for step in needed(self.steps, unknowns) for name in step.inputs}
        if circular := sorted(self._varied & read):
            raise ModelError(
                f"The equations for {listed} differentiate by {circular[0]!r}, or replace it, in "
                f"something that depends on {listed}, which {circular[0]!r} moves in turn. To hold "
                "the root, write that quantity in names of its own, as in d(g, a)(a=x, b=root)."
            )
        self._unknowns, self._varied = (), set()

    def _closed(
        self,
        residuals: list[sympy.Expr],
        brackets: tuple[tuple[sympy.Expr, sympy.Expr], ...],
        body: Sequence[Step],
    ) -> Solve:
        unknowns, listed = self._unknowns, ", ".join(self._unknowns)
        through = tuple(name for step in body for name in step.outputs if "`" not in name)
        if any(isinstance(step, Solve) for step in body):
            raise ModelError(
                f"The equations for {listed} evaluate another root again, at a value that depends "
                "on theirs. Give that root a name, so that they are solved as one system."
            )
        if (inlined := _inlined(body)) is not None:
            residuals = [adopt(each.xreplace(inlined)) if body else each for each in residuals]
            body = ()
        reads = [set(names_in(residual)) for residual in residuals]
        for read in reads:
            read.update(name for step in needed(body, list(read)) for name in step.inputs)
        for name in unknowns:
            if not any(name in read for read in reads):
                raise ModelError(f"The residual that defines {name!r} does not depend on it.")
        if any(read.isdisjoint(unknowns) for read in reads):
            raise ModelError(f"One of the residuals that define {listed} depends on none of them.")
        own = {n: self.fresh(f"{n} within {listed}") for step in body for n in step.outputs}
        return Solve(
            unknowns,
            tuple(renamed(residual, own) for residual in residuals),
            brackets,
            tuple(renamed_step(step, own) for step in body),
            through,
        )


def _inlined(body: Sequence[Step]) -> Mapping[sympy.Symbol, sympy.Expr] | None:
    """Write equations into each other, unless there is a network or they grow too long."""
    inlined: dict[sympy.Symbol, sympy.Expr] = {}
    for step in body:
        if not isinstance(step, Assign) or len(body) > _MOST_INLINED:
            return None
        inlined[symbol(step.name)] = step.expression.xreplace(inlined)
        if size(inlined[symbol(step.name)]) > _LARGEST_INLINED:
            return None
    return inlined
