"""Saves results as versioned JSON. Loading never runs anything from the file."""

import json
import math
import os
from pathlib import Path
from typing import Any

import symphys
from symphys.errors import LimitError, StorageError
from symphys.files import write_atomically
from symphys.migration import from_format_1

FORMAT_VERSION = 2
MAX_BYTES = 256 * 2**20

_KINDS = {
    "model": "Model",
    "family": "FamilyFit",
    "kinetics": "KineticFit",
    "flow": "FlowFit",
    "formula": "FormulaFit",
    "fit": "Fit",
    "audit": "Audit",
    "polynomial": "Polynomial",
    "cover": "Cover",
    "optimum": "Optimum",
    "suggestion": "Suggestion",
}
_NON_FINITE = "non-finite"


def save(obj: Any, path: str | os.PathLike[str]) -> None:
    """Write a model, fit, audit, Taylor polynomial or cover to a file, atomically.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(symphys.Model({"y": "2*x"}), pathlib.Path(folder, "line.json"))
    ...     load(pathlib.Path(folder, "line.json")).predict({"x": 4})
    array([8.])
    """
    write_atomically(path, loadable_json(obj, path))


def loadable_json(obj: Any, path: str | os.PathLike[str]) -> str:
    """Return the text to save at a path, unless `load` would refuse its size."""
    text = to_json(obj)
    _check_size(len(text), path)
    return text


def to_json(obj: Any) -> str:
    """Return the text that `save` writes."""
    classes = {cls.__name__ for cls in type(obj).__mro__ if cls.__module__.startswith("symphys.")}
    kind = next((kind for kind, name in _KINDS.items() if name in classes), None)
    if kind is None:
        raise StorageError(
            f"save takes one of {', '.join(_KINDS)} and then a path, not {type(obj).__name__}."
        )
    # On a DataFrame, to_dict and from_dict are pandas' own.
    entries = getattr(obj, "to_saved", obj.to_dict)()
    saved = {"format": "symphys", "version": FORMAT_VERSION, "kind": kind, kind: entries}
    return json.dumps(_strict(saved), allow_nan=False) + "\n"


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote."""
    try:
        _check_size(Path(path).stat().st_size, path)
        content = Path(path).read_bytes()
    except OSError as error:
        raise StorageError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        saved = json.loads(content, object_hook=_restore)
    except (ValueError, TypeError, RecursionError) as error:
        raise StorageError(f"{path} is damaged or is not a symphys file: {error}.") from None
    if not isinstance(saved, dict) or saved.get("format") != "symphys":
        raise StorageError(f"{path} is not a symphys file.")
    version, kind = saved.get("version"), saved.get("kind")
    if type(version) is int and version > FORMAT_VERSION:
        raise StorageError(
            f"{path} has format version {version}, newer than the version {FORMAT_VERSION} "
            "that this symphys reads. Upgrade symphys."
        )
    if version not in (1, FORMAT_VERSION) or kind not in list(_KINDS):
        raise StorageError(f"{path} is damaged: its version is {version!r} and its kind {kind!r}.")
    try:
        entries = from_format_1(kind, saved[kind]) if version == 1 else saved[kind]
        cls = getattr(symphys, _KINDS[kind])
        return getattr(cls, "from_saved", cls.from_dict)(entries)
    except KeyError as error:
        raise StorageError(f"{path} is damaged: the entry {error} is missing.") from error
    except (ValueError, TypeError, AttributeError, IndexError, ArithmeticError) as error:
        raise StorageError(f"{path} is damaged: {error}") from error


def _check_size(size: int, path: object) -> None:
    if size > MAX_BYTES:
        raise LimitError(
            f"{path}: {size / 2**20:.0f} MiB is past the limit of {MAX_BYTES >> 20} MiB."
        )


def _strict(value: Any) -> Any:
    """JSON has no infinity or NaN, so each is written as an object."""
    if isinstance(value, float):
        return value if math.isfinite(value) else {_NON_FINITE: str(value)}
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    return list(map(_strict, value)) if isinstance(value, list | tuple) else value


def _restore(entry: dict[str, Any]) -> Any:
    marked = len(entry) == 1 and entry.get(_NON_FINITE) in ("inf", "-inf", "nan")
    return float(entry[_NON_FINITE]) if marked else entry
