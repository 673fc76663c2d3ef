"""Makes a model of a network from scikit-learn, PyTorch, Keras or an ONNX file."""

import os
from collections.abc import Iterable, Sequence
from importlib import import_module
from itertools import chain
from typing import Any

import numpy as np

from symphys.data.columns import Data, columns
from symphys.errors import DataError, ModelError
from symphys.interop.imports.checking import check, probes
from symphys.interop.imports.layers import Original
from symphys.interop.imports.signals import Graph, Signal
from symphys.model.graph import Node, Vertex, names_used
from symphys.model.model import Model
from symphys.model.program.steps import needed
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
    output: str | Sequence[str] = "y",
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
        A name for the output, or one for each of several. A lone name is then numbered, as in y0,
        y1. The last is the model's output, and `Model.trace` gives them all.
    index
        Take only this one of several outputs, counted from zero.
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
    original, asked = _read(obj), _as_names(output)
    if isinstance(original, Model):
        own = list(original.inputs)
        names = _input_names(inputs, own, len(own))
        (output,) = _chosen(asked, index, 1)
        model = original.rename(dict(zip(own, names, strict=True)))
        if output not in (*model.inputs, *model.quantities, *model.params):
            nodes = model.nodes | {(output,): quote(model.output)}
            model = _like(model, nodes, None).updated(seen=model.domain)
        return _ranged(model, names, _rows(data, names), domain)

    names = _input_names(inputs, original.inputs, original.width, original.is_sure)
    with np.errstate(all="ignore"):
        result = original.follow(Graph(names, asked).signal(names))
    outputs, rows = _chosen(asked, index, result.size), _rows(data, names)
    if taken := [name for name in outputs if name in (*names, *chain(*result.graph.nodes))]:
        role = "an input" if taken[0] in names else "a hidden unit"
        raise ModelError(f"{taken[0]!r} names {role}. Pass another name as output=.")
    model = Model(_nodes(result.take([list(outputs.values())]), tuple(outputs)))
    model = _ranged(model, names, original.extremes if rows is None else rows, domain)
    given = [] if rows is None else [rows[:: 1 + len(rows) // _ROWS_CHECKED]]
    check(model, original, names, outputs, [*given, *probes(model, names)])
    return model


def _like(model: Model, nodes: Any, domain: Domain | None) -> Model:
    timing = model.timing._asdict() if model.timing else {}
    return Model(nodes, model.params, model.requires, domain, **timing)


def _as_names(given: Any) -> list[str]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return list(map(as_name, given if several else [given]))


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
    sides = (*model.inputs, *model.states)
    seen = {k: ends for k, ends in (model.domain | as_box(seen, names)).items() if k in sides}
    return _like(model, model.nodes, stated).updated(seen=seen)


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
    names = _as_names(inputs)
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


def _chosen(names: list[str], index: Any, count: int) -> dict[str, int]:
    """Return the name of each output that is kept, and its place among the original's."""
    places = range(count) if index is None else [as_count(index, "index", least=0)]
    if places[-1] >= count:
        raise ModelError(f"index={index} is past the last of the network's {count} outputs.")
    if len(names) == 1 < len(places):
        names = [f"{names[0]}{k}" for k in places]
    if not len(set(names)) == len(names) == len(places):
        raise ModelError(
            f"Each output that is kept needs a name of its own, so output takes {len(places)}, "
            f"not {names}."
        )
    return dict(zip(names, places, strict=True))


def _nodes(result: Signal, outputs: tuple[str, ...]) -> dict[tuple[str, ...], Node]:
    """Return the nodes that the outputs need, with their own last."""
    graph = result.graph
    own: dict[tuple[str, ...], Node]
    if result.layers or result.sources == tuple(graph.inputs):
        own = {outputs: result.net()}
    else:
        texts = map(to_text, result.expressions)
        own = {(k,): graph.nodes.get((text,), text) for k, text in zip(outputs, texts, strict=True)}
    nodes = graph.nodes | own
    kept = needed([Vertex(names, names_used(node)) for names, node in nodes.items()], outputs)
    return {vertex.outputs: nodes[vertex.outputs] for vertex in kept}
