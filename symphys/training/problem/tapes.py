"""A response's steps as tapes of the compiled evaluator, in a fit's coordinates."""

from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import combinations_with_replacement
from operator import add
from typing import Literal, NamedTuple

from symphys.kernels.evaluator.derivatives import jacobian
from symphys.kernels.evaluator.graph import Graph, Node
from symphys.kernels.evaluator.tape import Tape
from symphys.model.program.lowering import (
    Function,
    Network,
    Shape,
    Structure,
    lower,
    network_of,
    where_met,
)

Kind = Literal["values", "slopes", "residuals", "linearised", "products"]
"""What a tape gives, and the columns that it takes after the plan's own.

- values: the expressions and the margins;
- slopes: from a seed for each expression, the derivatives of the sum of their products;
- residuals: from the observations and then their factors, the weighted errors, which are NaN
  where a requirement is broken;
- linearised: those, and then their derivatives by each coordinate in turn;
- products: the upper triangle of the Gram matrix of those, summed over the rows.
"""


class Free(NamedTuple):
    """``groups`` counts the parameter's values if it has one for each group, and is else zero."""

    name: str
    log: bool
    groups: int


class Plan(NamedTuple):
    """All that decides a tape. Fits that share a plan share their tapes.

    The structure's outputs are the expressions, and then a margin for each of ``strict``. A tape's
    columns are ``columns`` and then the free parameters that differ by row. Its scalars are the
    other free ones, the trained weights, ``scalars``, the trained networks' scales and the frozen
    weights. Tapes of residuals take the vector's own coordinates for the free parameters, and
    a column of each row's group for those that differ by row.
    """

    structure: Structure
    strict: tuple[bool, ...]
    columns: tuple[str, ...]
    scalars: tuple[str, ...]
    free: tuple[Free, ...]
    trained: tuple[tuple[Network, Shape], ...]
    frozen: tuple[tuple[Network, Shape], ...]


@lru_cache(maxsize=512)
def tape_of(plan: Plan, kind: Kind) -> Tape:
    graph, count = Graph(), len(plan.structure.outputs) - len(plan.strict)
    columns: list[Node] = []
    scalars: list[Node] = []

    def leaves(number: int, by_row: bool = False) -> list[Node]:
        made = [graph.column() if by_row else graph.scalar() for _ in range(number)]
        (columns if by_row else scalars).extend(made)
        return made

    values = dict(zip(plan.columns, leaves(len(plan.columns), True), strict=True))
    sources: list[Node] = []
    for name, log, groups in plan.free:
        if kind in ("values", "slopes"):
            sources += leaves(1, groups > 0)
            values[name] = sources[-1]
            continue
        sources += (own := leaves(groups or 1))
        own = [graph.apply("exp", leaf) for leaf in own] if log else own
        if groups:
            (code,) = leaves(1, True)
            own = [code.equals(k) * value for k, value in enumerate(own)]
        values[name] = reduce(add, own)
    networks = {}
    for key, shape in plan.trained:
        networks[key], weights = network_of(graph, shape)
        scalars += weights
        sources += weights
    values.update(zip(plan.scalars, leaves(len(plan.scalars)), strict=True))
    for key, shape in plan.trained:
        (inputs, _), (_, outputs) = shape[0][0], shape[-1][0]
        networks[key] = _scaled(networks[key], *map(leaves, (inputs, inputs, outputs, outputs)))
    for key, shape in plan.frozen:
        networks[key], weights = network_of(graph, shape)
        scalars += weights

    values = lower(graph, plan.structure.steps, values, networks)
    nodes = [values[name] for name in plan.structure.outputs]
    if kind == "slopes":
        products = map(Node.__mul__, nodes, leaves(count, True))
        nodes = jacobian([reduce(add, products)], sources)[0]
    elif kind != "values":
        observed, factors = leaves(count, True), leaves(count, True)
        errors = [(nodes[k] - observed[k]) * factors[k] for k in range(count)]
        nodes = where_met(errors, nodes[count:], plan.strict)
        if kind != "residuals":
            nodes += [
                slope for row in zip(*jacobian(errors, sources), strict=True) for slope in row
            ]
    if kind != "products":
        return Tape(nodes, columns, scalars)
    rows = [nodes[start : start + count] for start in range(0, len(nodes), count)]
    pairs = combinations_with_replacement(rows, 2)
    return Tape([], columns, scalars, totals=[list(zip(*pair, strict=True)) for pair in pairs])


def _scaled(network: Function, *scales: Sequence[Node]) -> Function:
    """Put a network between the centres and sizes of its inputs, and those of its outputs."""

    def run(inputs: Sequence[Node]) -> list[Node]:
        standard = [
            (x - centre) / size for x, centre, size in zip(inputs, *scales[:2], strict=True)
        ]
        outputs = zip(network(standard), *scales[2:], strict=True)
        return [y * size + centre for y, centre, size in outputs]

    return run
