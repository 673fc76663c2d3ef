"""Writes an ONNX graph in double precision. Every tensor is a matrix with a row for each point."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import sympy

from symphys.errors import ModelError, optional
from symphys.interop.exports.lowering.statements import (
    Affine,
    Check,
    Descend,
    FindRoot,
    FindRoots,
    Gather,
    Invoke,
    Let,
    Listing,
    Pack,
    Routine,
    Statement,
    split,
)
from symphys.model.model import Model
from symphys.symbolic.atoms import Literal
from symphys.symbolic.printing import is_negated

onnx = optional("onnx", "onnx")
_OPSET, _IR_VERSION = 17, 8


def _binary(kind: str) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    return (lambda a, b: a.graph.node(kind, a, b)), (lambda a, b: a.graph.node(kind, b, a))


class Tensor:
    def __init__(self, graph: Graph, name: str) -> None:
        self.graph, self.name = graph, name

    __add__, __radd__ = _binary("Add")
    __sub__, __rsub__ = _binary("Sub")
    __mul__, __rmul__ = _binary("Mul")
    __truediv__, __rtruediv__ = _binary("Div")

    def __neg__(self) -> Tensor:
        return self.graph.Neg(self)


class Graph:
    """Collects nodes, each only once. ``graph.Exp(a)`` adds the node of that name."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._made: dict[tuple[Any, ...], Tensor] = {}

    def __getattr__(self, kind: str) -> Callable[..., Tensor]:
        return partial(self.node, kind)

    def tensor(self, value: Tensor | float | np.ndarray) -> Tensor:
        if isinstance(value, Tensor):
            return value
        array = value if isinstance(value, np.ndarray) else np.array(value, float)
        key = (array.dtype.char, array.shape, array.tobytes())
        if key not in self._made:
            self._made[key] = Tensor(self, f"c{len(self.constants)}")
            self.constants.append(onnx.numpy_helper.from_array(array, self._made[key].name))
        return self._made[key]

    def node(self, kind: str, *arguments: Any, **attributes: int) -> Tensor:
        names = [self.tensor(argument).name for argument in arguments]
        key = (kind, *names, *attributes.items())
        if key not in self._made:
            self._made[key] = Tensor(self, f"t{len(self.nodes)}")
            self.nodes.append(
                onnx.helper.make_node(kind, names, [self._made[key].name], **attributes)
            )
        return self._made[key]

    def column(self, matrix: Tensor, position: int) -> Tensor:
        return self.Gather(matrix, np.array([position], np.int64), axis=1)

    def whole(self, value: Tensor) -> Tensor:
        return self.Cast(value, to=onnx.TensorProto.INT64)


class _Scope:
    """The variables of one call of a routine."""

    def __init__(self, graph: Graph, listing: Listing, routine: Routine, x: Tensor) -> None:
        self._graph, self._tables = graph, listing.tables
        self._listing, self._values = listing, {"x": x}
        rows = graph.Shape(x, end=1)
        self._shape = graph.Concat(rows, np.ones(1, np.int64), axis=0)
        self.conditions: list[Tensor] = []
        for statement in routine.statements:
            if isinstance(statement, Check):
                compare = graph.Greater if statement.strict else graph.GreaterOrEqual
                self.conditions.append(compare(self._formula(statement.margin), 0.0))
            else:
                self._values[statement.target] = self._value(statement)
        self.results = self._pack(routine.results)

    def _pack(self, values: Any) -> Tensor:
        columns = [self._graph.Expand(self._formula(value), self._shape) for value in values]
        return self._graph.Concat(*columns, axis=1) if len(columns) > 1 else columns[0]

    def _value(self, statement: Statement) -> Tensor:
        graph, tables = self._graph, self._tables
        match statement:
            case Let(_, value, _):
                return self._formula(value)
            case Pack(_, values):
                return self._pack(values)
            case Affine(_, source, weights, None):
                return graph.MatMul(self._values[source], tables[weights].T)
            case Affine(_, source, weights, str(bias)):
                return graph.Gemm(self._values[source], tables[weights], tables[bias])
            case Gather(_, source, positions):
                return graph.Gather(
                    self._values[source], tables[positions].astype(np.int64), axis=1
                )
            case Invoke(_, routine, source, where):
                results = _Scope(graph, self._listing, routine, self._values[source]).results
                if where is None:
                    return results
                return graph.Where(graph.Greater(self._formula(where), 0.0), results, 0.0)
            case Descend(_, tree, rows, depth):
                return self._descend(tables[tree], tables[rows], depth)
        assert isinstance(statement, FindRoot | FindRoots)
        raise ModelError(
            "A model with an implicit equation cannot be written as ONNX. "
            "Export it as C, Fortran, MATLAB or Python, which carry its solver."
        )

    def _descend(self, tree: np.ndarray, rows: np.ndarray, depth: int) -> Tensor:
        """A leaf leads to itself, so that every point can take the same number of steps."""
        graph, leaf = self._graph, tree[:, 0] < 0
        axes, cuts = tree[:, 0].clip(0).astype(np.int64), np.where(leaf, math.nan, tree[:, 1])
        children = np.where(leaf, np.arange(len(tree)), tree[:, 2]).astype(np.int64)
        node = graph.Expand(np.zeros(1, np.int64), self._shape)
        for _ in range(depth):
            along = graph.GatherElements(self._values["x"], graph.Gather(axes, node), axis=1)
            above = graph.GreaterOrEqual(along, graph.Gather(cuts, node))
            node = graph.Gather(children, node) + graph.whole(above)
        cell = graph.Gather(tree[:, 2].astype(np.int64), node)
        return graph.Flatten(graph.Gather(rows, cell))

    def _formula(self, expression: sympy.Expr) -> Tensor:
        graph = self._graph
        if expression.is_Symbol:
            variable, position = split(expression.name)
            value = self._values[variable]
            return value if position is None else graph.column(value, position)
        if expression.is_Atom:
            return graph.tensor(expression.value if isinstance(expression, Literal) else expression)
        if expression.is_Function:
            return expression.operator.spelling["onnx"](graph, *map(self._formula, expression.args))
        if expression.is_Add:
            return reduce(graph.Add, map(self._formula, sorted(expression.args, key=is_negated)))
        above, below = [], []
        for factor in sympy.Mul.make_args(expression):
            if not factor.is_Pow:
                above.append(self._formula(factor))
            elif is_negated(factor.exp):
                below.append(self._power(factor.base, -factor.exp))
            else:
                above.append(self._power(*factor.args))
        return reduce(graph.Div, below, reduce(graph.Mul, above or [graph.tensor(1.0)]))

    def _power(self, base: sympy.Expr, exponent: sympy.Expr) -> Tensor:
        value = self._formula(base)
        if exponent is sympy.S.Half:
            return self._graph.Sqrt(value)
        return value if exponent == 1 else self._graph.Pow(value, self._formula(exponent))


def fingerprint(graph: Any) -> str:
    return hashlib.sha256(graph.SerializeToString()).hexdigest()


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def swapped_weights(saved: dict[str, Any], swap: Callable[[Any], Any]) -> dict[str, Any]:
    """Replace each matrix and bias of a saved model, so that a file holds them only once."""
    for node in saved["nodes"]:
        for stack in node["net"]["stacks"] if "net" in node else ():
            stack[:] = [[swap(weights), swap(bias), name] for weights, bias, name in stack]
    return saved


def to_onnx(listing: Listing, source: Model | None) -> bytes:
    """Return a file whose input is ``x``, and whose outputs are ``y`` and maybe ``gradient``.

    With states there are also ``initial``, ``rates`` and ``jacobian``. The ``source`` goes
    into the metadata, from where `convert` reads it back.
    """
    if len(listing.entries) > 1:
        raise ModelError(
            "An ONNX file holds one function. "
            "Export one step of the derivation, as in Model({'y': derivation[name]})."
        )
    (entry,), graph, helper = listing.entries, Graph(), onnx.helper
    x = Tensor(graph, "x")

    def checked(routine: Routine) -> Tensor:
        scope = _Scope(graph, listing, routine, x)
        # A difference with itself is zero for a finite number, and NaN for any other.
        both, across = graph.Concat(x, scope.results, axis=1), np.ones(1, np.int64)
        finite = graph.Equal(graph.ReduceSum(both - both, across), 0.0)
        return graph.Where(reduce(graph.And, scope.conditions, finite), scope.results, math.nan)

    def declared(name: str, width: int) -> Any:
        return helper.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, ["rows", width])

    graph.nodes.append(helper.make_node("Identity", [checked(entry.value).name], ["y"]))
    outputs = [declared("y", 1)]
    if entry.gradient:
        places = np.arange(1, len(entry.inputs) + 1, dtype=np.int64)
        slopes = graph.Gather(checked(entry.gradient), places, axis=1)
        graph.nodes.append(helper.make_node("Identity", [slopes.name], ["gradient"]))
        outputs.append(declared("gradient", len(entry.inputs)))
    if entry.motion:
        states = entry.motion.places["states"]
        for name, first, count in ("initial", 0, 1), ("rates", 0, 1), ("jacobian", 1, states):
            places = np.arange(first * states, (first + count) * states, dtype=np.int64)
            part = graph.Gather(checked(entry.motion.routines[name]), places, axis=1)
            graph.nodes.append(helper.make_node("Identity", [part.name], [name]))
            outputs.append(declared(name, len(places)))
    saved = source and swapped_weights(source.to_dict(), lambda v: graph.tensor(np.array(v)).name)
    inputs = [declared("x", entry.value.inputs)]
    model = helper.make_model(
        helper.make_graph(graph.nodes, listing.name, inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="symphys",
        doc_string="\n".join(entry.notes),
    )
    groups = {column: list(codes.items()) for column, codes in entry.groups.items()}
    names: dict[str, Any] = {"inputs": list(entry.inputs), "output": entry.output, "groups": groups}
    if source:
        names |= {"symphys.model": saved, "symphys.graph": fingerprint(model.graph)}
        names["symphys.digest"] = digest(json.dumps(saved))
    helper.set_model_props(model, {key: json.dumps(value) for key, value in names.items()})
    return bytes(model.SerializeToString())
