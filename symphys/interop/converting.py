"""Makes a model of a network from scikit-learn, PyTorch, Keras or an ONNX file."""

import os
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from symphys.data.columns import Data, columns
from symphys.errors import DataError, ModelError
from symphys.interop.imports.checking import check, probes
from symphys.interop.imports.layers import Original
from symphys.interop.imports.signals import Graph, Signal
from symphys.model.graph import Node, names_used
from symphys.model.model import Model
from symphys.model.values import Domain, as_box, as_count, as_name
from symphys.symbolic.atoms import Array
from symphys.symbolic.printing import quote, to_text

# Keras comes before PyTorch, since on that backend its models are modules too.
_FRAMEWORKS = ("keras", "torch", "sklearn", "onnx")
_BASES = {"Layer", "Module", "BaseEstimator"}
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
    original, output = _read(obj), as_name(output)
    if isinstance(original, Model):
        own = list(original.inputs)
        names = _input_names(inputs, own, len(own))
        _chosen(index, 1)
        model = original.rename(dict(zip(own, names, strict=True)))
        if output not in (*model.inputs, *model.quantities, *model.params):
            nodes = model.nodes | {(output,): quote(model.output)}
            model = Model(nodes, model.params, model.requires).updated(seen=model.domain)
        return _ranged(model, names, _rows(data, names), domain)

    names = _input_names(inputs, original.inputs, original.width, original.is_sure)
    if output in names:
        raise ModelError(f"{output!r} names an input. Pass another name as output=.")
    with np.errstate(all="ignore"):
        outputs = original.follow(Graph(names, output).signal(names))
    index, rows = _chosen(index, outputs.size), _rows(data, names)
    model = Model(_nodes(outputs.take([[index]])))
    model = _ranged(model, names, original.extremes if rows is None else rows, domain)
    given = [] if rows is None else [rows[:: 1 + len(rows) // _ROWS_CHECKED]]
    check(model, original, names, index, [*given, *probes(model, names)])
    return model


def _rows(data: Data, names: Sequence[str]) -> Array | None:
    if data is None:
        return None
    rows = np.column_stack(list(columns(data, names).values()))
    if not len(rows):
        raise DataError("The data have no rows.")
    return rows


def _ranged(model: Model, names: Sequence[str], rows: Array | None, domain: Domain | None) -> Model:
    """Give a model the ranges of some rows as its domain, except where one is stated."""
    seen = (
        {} if rows is None else {n: (c.min(), c.max()) for n, c in zip(names, rows.T, strict=True)}
    )
    stated = {k: ends for k, ends in as_box(domain, names).items() if k in model.inputs}
    seen = {
        k: ends for k, ends in (model.domain | as_box(seen, names)).items() if k in model.inputs
    }
    return Model(model.nodes, model.params, model.requires, stated).updated(seen=seen)


def _read(obj: Any) -> Original | Model:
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


def _input_names(
    inputs: Any, own: Sequence[str] | None, width: int | None, is_sure: bool = True
) -> list[str]:
    """``own`` are the names that the original knows, and ``width`` how many it seems to take."""
    if inputs is None:
        if width is None:
            raise ModelError(
                "The network does not say how many inputs it has. Name them in inputs=."
            )
        return list(own or (f"x{k}" for k in range(width)))
    several = isinstance(inputs, Iterable) and not isinstance(inputs, str)
    names = list(map(as_name, inputs if several else [inputs]))
    if len(set(names)) < len(names) or not names:
        raise ModelError(f"Each input needs a name of its own, not {names}.")
    if is_sure and len(names) != width:
        raise ModelError(f"The network has {width} inputs, but {len(names)} are named.")
    for name, was in zip(names, own or (), strict=False):
        if name != was and name in (own or ()):
            raise ModelError(
                f"inputs renames the columns by position, and {name!r} is in another place than "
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
    kept: dict[tuple[str, ...], Node] = {(graph.output,): last}
    wanted = set(names_used(last))
    for names, node in reversed(graph.nodes.items()):
        if wanted.intersection(names):
            wanted.update(names_used(node))
            kept[names] = node
    return dict(reversed(kept.items()))
