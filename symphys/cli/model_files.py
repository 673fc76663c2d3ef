"""Opens what a verb is given as its model: saved JSON, typed TOML, or ONNX."""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple

import symphys
from symphys.errors import ModelError, SymphysError
from symphys.model.graph import Root
from symphys.model.model import Model, as_model
from symphys.model.net import Net
from symphys.model.param import Param
from symphys.model.rules import as_rules
from symphys.model.values import one_of
from symphys.proof.membership import audit_of

_SECTIONS = ("equations", "params", "requires", "domain", "rules", "target")


class Opened(NamedTuple):
    """What a file holds, and the rules and the target that a typed file names."""

    content: Any
    rules: Sequence[str] = ()
    target: str | None = None

    @property
    def model(self) -> Model:
        return as_model(self.content)

    @property
    def audit(self) -> Any:
        """The saved audit, or that of the saved fit; None if no rule was ever checked."""
        return audit_of(self.content)

    @property
    def function(self) -> Any:
        """What predicts: the content itself, or the model of an audit."""
        return self.model if isinstance(self.content, symphys.Audit) else self.content


def open_model(path: Path, inputs: Sequence[str] = (), index: int | None = None) -> Opened:
    if path.suffix.lower() == ".onnx":
        return Opened(symphys.convert(path, inputs or None, index=index))
    if inputs or index is not None:
        raise ModelError(f"--inputs and --index are for ONNX files. {path} has its own names.")
    return Opened(symphys.load(path)) if path.suffix.lower() == ".json" else _typed(path)


def _typed(path: Path) -> Opened:
    from symphys.data.sheets import read_text

    text = read_text(path)
    try:
        return _from_sections(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ModelError(
            f"{path} is not a model in TOML: {error}. Equations go in straight quotes, and a saved "
            "model's name ends in .json."
        ) from None
    except SymphysError as error:
        raise type(error)(f"{path}: {error}") from None


def _from_sections(typed: Mapping[str, Any]) -> Opened:
    sections = {one_of(k.lower(), _SECTIONS, "a part of a model file"): v for k, v in typed.items()}
    for name in ("equations", "params", "domain"):
        section = sections.setdefault(name, {})
        if not isinstance(section, dict) or (name == "equations" and not section):
            raise ModelError(f"Expected a line [{name}], with one name = value a line below it.")
        if late := [key for key in ("requires", "rules", "target") if key in section]:
            raise ModelError(f"{late[0]} = ... must come before the first [section].")
    model = Model(
        {name: _node(name, node) for name, node in sections["equations"].items()},
        {
            name: _built(name, Param, param) if isinstance(param, dict) else param
            for name, param in sections["params"].items()
        },
        sections.get("requires", ()),
        sections["domain"],
    )
    if not isinstance(target := sections.get("target"), str | None):
        raise ModelError(f"target is text, such as 'log10({model.output})'.")
    return Opened(model, [rule.text for rule in as_rules(sections.get("rules", ()))], target)


def _node(name: str, node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    for key, kind, first in (("net", Net, "inputs"), ("root", Root, "residual")):
        if key in node:
            return _built(name, kind, {first if k == key else k: v for k, v in node.items()})
    raise ModelError(f"{name} needs an equation in quotes, net = [inputs] or root = 'equation'.")


def _built(name: str, kind: Callable[..., Any], options: Mapping[str, Any]) -> Any:
    # Weights and per-group values come only from a fit.
    allowed = [key for key in signature(kind).parameters if key not in ("stacks", "values")]
    for key in options:
        one_of(key, allowed, f"an option of {name}")
    try:
        signature(kind).bind(**options)
    except TypeError as error:
        raise ModelError(f"{name} is {error}.") from None
    return kind(**options)
