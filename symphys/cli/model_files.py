"""Opens what a verb is given as its model: saved JSON, typed TOML, or ONNX."""

import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple

import symphys
from symphys.cli.names import Names
from symphys.errors import ModelError, SymphysError
from symphys.model.graph import Root, names_used
from symphys.model.model import Model, as_model
from symphys.model.net import Net
from symphys.model.param import Param
from symphys.model.rules import as_rules
from symphys.model.state import State, Timing
from symphys.model.values import one_of

_SECTIONS = ("equations", "params", "domain")
_RESERVED = ("requires", "rules", "target")
_SETTINGS = (*Timing._fields, "sigma", "loss")
"""Keys that are also good names for a parameter or an input."""
_FORMS: dict[str, tuple[tuple[type, ...], Any, str]] = {
    "target": ((str,), list, "text such as 'log10(y)', or a list of such"),
    "sigma": ((str, int, float), dict, "a number, a column's name, or { name = one of those }"),
    "loss": ((str,), (), "text such as 'poisson'"),
    "by": ((str,), list, "a column's name, or a list of them"),
}
"""For each option of `fit`: the types of a value, what may hold several, and both in words."""
_NODES = (("net", Net, "inputs"), ("root", Root, "residual"), ("rate", State, "rate"))


class Opened(NamedTuple):
    """What a file holds, a typed file's rules and options for `fit`, and a network's outputs."""

    content: Any
    rules: Sequence[str] = ()
    settings: Mapping[str, Any] = {}
    outputs: Sequence[str] = ()

    @property
    def model(self) -> Model:
        return as_model(self.content)

    @property
    def audit(self) -> Any:
        """The saved audit, or that of the saved fit; None if no rule was ever checked."""
        if isinstance(self.content, Model):
            return None
        from symphys.proof.membership import audit_of

        return audit_of(self.content)

    @property
    def function(self) -> Any:
        """What predicts: the content itself, or the model of an audit."""
        return self.model if isinstance(self.content, symphys.Audit) else self.content

    def names(self, *columns: str) -> Names:
        """The names that a rule or a setting may use. Of several outputs, none is ``y``."""
        model = self.model
        own = [*model.inputs, *model.params, *model.groups]
        own += [name for key, node in model.nodes.items() for name in (*key, *names_used(node))]
        own += [model.flow.time, *model.flow.idle] if model.flow else []
        output = None if len(self.outputs) > 1 else model.output
        return Names(list(dict.fromkeys([*own, *columns])), output)


def open_model(
    path: Path, inputs: Sequence[str] = (), outputs: Sequence[str] = (), index: int | None = None
) -> Opened:
    if path.suffix.lower() == ".onnx":
        return converted(path, inputs, outputs, index)
    if inputs or outputs or index is not None:
        raise ModelError(
            f"--inputs, --outputs and --index are for ONNX files. {path} has its own names."
        )
    if path.suffix.lower() != ".json":
        return _typed(path)
    content = symphys.load(path)
    if not hasattr(type(content), "predict") and Opened(content).audit is None:
        kind = type(content).__name__.lower()
        raise ModelError(
            f"{path} holds a saved {kind}. Give the fit or the model that it came from."
        )
    return Opened(content)


def converted(
    path: Path, inputs: Sequence[str], outputs: Sequence[str], index: int | None, **ranges: Any
) -> Opened:
    first = outputs[0] if outputs else "y"
    named = outputs if len(outputs) > 1 else first
    model = symphys.convert(path, inputs or None, named, index=index, **ranges)
    numbered = [k for k in model.quantities if re.fullmatch(rf"{re.escape(first)}\d*", k)]
    return Opened(model, outputs=outputs if len(outputs) > 1 else numbered)


def _typed(path: Path) -> Opened:
    from symphys.data.sheets import read_text

    text = read_text(path)
    try:
        return _from_sections(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ModelError(
            f"{path} is not a model in TOML: {error}. It takes straight quotes, plain spaces and "
            "no code fence. A saved model's name ends in .json."
        ) from None
    except SymphysError as error:
        raise type(error)(f"{path}: {error}") from None


def _from_sections(typed: Mapping[str, Any]) -> Opened:
    known = (*_SECTIONS, *_RESERVED, *_SETTINGS)
    parts = {one_of(k.lower(), known, "a part of a model file"): v for k, v in typed.items()}
    for name in _SECTIONS:
        _check_section(name, parts.setdefault(name, {}))
    nodes = {name: _node(name, node) for name, node in parts["equations"].items()}
    settings: dict[str, Any] = {
        key: parts[key] for key in ("target", "sigma", "loss") if key in parts
    }
    if "by" in parts and not any(isinstance(node, State) for node in nodes.values()):
        # With no runs to tell apart, it names the rows that share errors.
        settings["by"] = parts.pop("by")
    params = {
        name: _built(name, Param, param if isinstance(param, dict) else {"start": param})
        for name, param in parts["params"].items()
    }
    timing = {key: parts[key] for key in Timing._fields if key in parts}
    model = Model(nodes, params, parts.get("requires", ()), parts["domain"], **timing)
    _check_settings(settings)
    return Opened(model, [rule.text for rule in as_rules(parts.get("rules", ()))], settings)


def _check_settings(settings: Mapping[str, Any]) -> None:
    for key, given in settings.items():
        kinds, several, wanted = _FORMS[key]
        listed = given if isinstance(given, several) else [given]
        values = listed.values() if isinstance(listed, dict) else listed
        if any(type(value) not in kinds for value in values):
            raise ModelError(f"{key} is {wanted}, not {given!r:.60}.")


def _check_section(name: str, section: Any) -> None:
    if not isinstance(section, dict) or (name == "equations" and not section):
        raise ModelError(f"Expected a line [{name}], with one name = value a line below it.")
    late = [key for key in _RESERVED if key in section]
    late += [key for key in _SETTINGS if name != "equations" and isinstance(section.get(key), str)]
    if late:
        raise ModelError(f"{late[0]} = ... must come before the first [section].")


def _node(name: str, node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    for key, kind, first in _NODES:
        if key in node:
            return _built(name, kind, {first if k == key else k: v for k, v in node.items()})
    raise ModelError(
        f"{name} needs an equation in quotes, net = [inputs], root = 'equation' or, for a state, "
        "rate = 'formula'."
    )


def _built(name: str, kind: Callable[..., Any], options: Mapping[str, Any]) -> Any:
    # Weights and per-group values come only from a fit.
    allowed = [key for key in signature(kind).parameters if key not in ("stacks", "values")]
    for key in options:
        one_of(key, allowed, f"an option of {name}")
    try:
        signature(kind).bind(**options)
    except TypeError as error:
        raise ModelError(f"{name} is {error}.") from None
    try:
        return kind(**options)
    except SymphysError as error:
        raise type(error)(f"{name}: {error}") from None
