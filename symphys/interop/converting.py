"""Makes a model of a network from scikit-learn, PyTorch, Keras or an ONNX file."""

import os
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from symphys.errors import DataError, ModelError
from symphys.interop.imports.checking import check, probes
from symphys.interop.imports.layers import Original
from symphys.interop.imports.signals import Graph, Signal
from symphys.model.columns import Data, columns
from symphys.model.graph import Node, names_used
from symphys.model.model import Model
from symphys.model.values import Domain, as_box, as_count, as_name
from symphys.symbolic.printing import to_text

# Keras comes before PyTorch, since on that backend its models are modules too.
_FRAMEWORKS = ("keras", "torch", "sklearn", "onnx")
_BASES = {"Layer", "Module", "BaseEstimator", "ModelProto"}
_ROWS_CHECKED = 2000


def convert(
    obj: Any,
    inputs: Sequence[str] | None = None,
    output: str = "y",
    *,
    index: int | None = None,
    domain: Domain | None = None,
    data: Data = None,
) -> Model:
    """Return a trained network as a `Model`, with its scalers folded in.

    The model is checked against the original's own predictions. A layer that cannot be written
    exactly is an error that names it.

    Parameters
    ----------
    obj
        A fitted scikit-learn estimator, a PyTorch module, a Keras model, or an ONNX model or its
        path.
    inputs
        A name for each input, in the original's order. By default the names that it was fitted
        with, or else x0, x1 and so on.
    output
        A name for the output.
    index
        Which output to take, counted from zero, if there are several.
    domain
        The range of some inputs.
    data
        Rows of inputs. Their ranges become the domain, and the check also runs on them.

    Examples
    --------
    >>> from sklearn.neural_network import MLPRegressor
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> rows = np.linspace(280, 360, 30)[:, None]
    >>> mlp = MLPRegressor(hidden_layer_sizes=4, solver="lbfgs", tol=0.1, random_state=0)
    >>> pipeline = make_pipeline(StandardScaler(), mlp).fit(rows, np.log(rows[:, 0]))
    >>> convert(pipeline, ["T"], "k").nets
    {'k': Net(T -> 4 relu)}
    """
    original = _read(obj)
    graph = Graph(_input_names(inputs, original), as_name(output))
    if graph.output in graph.inputs:
        raise ModelError(f"{graph.output!r} names an input. Pass another name as output=.")
    with np.errstate(all="ignore"):
        outputs = original.follow(graph.signal(graph.inputs))
    index = _chosen(index, outputs.size)
    nodes = _nodes(outputs.take([[index]]))

    seen, given = {}, []
    if original.ranges is not None:
        seen = dict(zip(graph.inputs, original.ranges, strict=True))
    if data is not None:
        found = columns(data, graph.inputs)
        rows = np.column_stack(list(found.values()))
        if not len(rows):
            raise DataError("The data have no rows.")
        seen = {name: (column.min(), column.max()) for name, column in found.items()}
        given = [rows[:: 1 + len(rows) // _ROWS_CHECKED]]
    used = Model(nodes).inputs
    declared = {k: v for k, v in as_box(domain, graph.inputs).items() if k in used}
    model = Model(nodes, domain=declared).updated(
        seen=as_box({k: v for k, v in seen.items() if k in used}, used)
    )
    check(model, original, graph.inputs, index, [*given, *probes(model, graph.inputs)])
    return model


def _read(obj: Any) -> Original:
    homes = {cls.__module__.split(".")[0] for cls in type(obj).__mro__ if cls.__name__ in _BASES}
    if isinstance(obj, str | bytes | os.PathLike) or type(obj).__name__ == "ModelProto":
        homes = {"onnx"}
    for framework in _FRAMEWORKS:
        if framework in homes:
            return import_module(f"symphys.interop.imports.from_{framework}").read(obj)
    raise ModelError(
        "convert takes a scikit-learn estimator, a PyTorch module, a Keras 3 model or the path of "
        f"an ONNX file, not {type(obj).__name__}. For bare matrices, use Net.from_weights."
    )


def _input_names(inputs: Any, original: Original) -> list[str]:
    if inputs is None:
        if original.width is None:
            raise ModelError(
                "The network does not say how many inputs it has. Name them in inputs=."
            )
        inputs = original.inputs or [f"x{k}" for k in range(original.width)]
    several = isinstance(inputs, Iterable) and not isinstance(inputs, str)
    names = list(map(as_name, inputs if several else [inputs]))
    if len(set(names)) < len(names) or not names:
        raise ModelError(f"Each input needs a name of its own, not {names}.")
    if original.is_sure and len(names) != original.width:
        raise ModelError(f"The network has {original.width} inputs, but {len(names)} are named.")
    own = original.inputs or names
    if moved := [name for name, was in zip(names, own, strict=True) if name != was and name in own]:
        raise ModelError(
            f"inputs renames the columns by position, and {moved[0]!r} is in another place than "
            f"in the original, whose order is {own}."
        )
    return names


def _chosen(index: Any, count: int) -> int:
    if index is None and count > 1:
        raise ModelError(
            f"The network has {count} outputs. Choose one, from index=0 to {count - 1}."
        )
    if as_count(0 if index is None else index, "index", least=0) >= count:
        raise ModelError(f"index={index} is past the last of the network's {count} outputs.")
    return index or 0


def _nodes(result: Signal) -> dict[tuple[str, ...], Node]:
    """Return the nodes that the output needs, with its own last."""
    graph = result.graph
    dense = result.layers or result.sources == tuple(graph.inputs)
    last: Node = result.net() if dense else to_text(result.expressions[0])
    if isinstance(last, str):
        last = graph.nodes.pop((last,), last)
    wanted, kept = set(names_used(last)), {(graph.output,): last}
    for names, node in reversed(graph.nodes.items()):
        if wanted.intersection(names):
            wanted.update(names_used(node))
            kept[names] = node
    return dict(reversed(kept.items()))
