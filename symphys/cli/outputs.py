"""What a verb gives back, and how that is printed and written."""

import io
import json
import math
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import symphys
from symphys.display import abbreviated, png
from symphys.errors import StorageError
from symphys.files import check_writable, write_atomically
from symphys.storage import loadable_json

_READ = ("table", "model", "files", "formulations", "data", "candidates")
_WRITTEN = ("out", "curve", "report", "plot")

Writer = Callable[[Path], Any]
"""Gives the text or the bytes that belong in a file."""


class Outcome(NamedTuple):
    """What to print, the same for ``--json``, and how to make the file that each option names.

    ``is_document`` says that what is printed is for a program to read, such as CSV or code.
    ``remarks`` go to standard error.
    """

    shown: Sequence[object]
    facts: Mapping[str, Any]
    writers: Mapping[str, Writer] = {}
    verdict: str = "proved"
    is_document: bool = False
    remarks: Sequence[str] = ()


def result_writers(result: Any, drawn: Any = None, beside: Any = None) -> dict[str, Writer]:
    """``drawn`` is plotted in the result's place, and the report also shows the fit ``beside``."""
    reported = [beside, result] if isinstance(beside, symphys.Fit) else result
    return {
        "out": lambda path: loadable_json(result, path),
        "report": lambda path: symphys.report(reported),
        "plot": lambda path: png((result if drawn is None else drawn).plot()),
    }


def fit_outcome(result: Any, notes: Sequence[str]) -> Outcome:
    facts = fit_facts(result) | {"notes": [*notes, *result.notes]}
    verdict = result.audit.verdict if len(result.audit) else "proved"
    return Outcome([brief(result, result.model), *notes], facts, result_writers(result), verdict)


def brief(result: Any, model: Any) -> str:
    """A result as text, with long column names cut short."""
    return "\n".join(map(str, abbreviated(result.blocks(), (*model.inputs, *model.quantities))))


def text_writer(content: str | bytes) -> Writer:
    return lambda path: content


def check_outputs(options: Namespace) -> None:
    """Refuse, before any work, a file that could not be written or would replace an input."""
    taken = {}
    for name in _READ:
        given = getattr(options, name, None) or []
        for path in given if isinstance(given, list) else [given]:
            taken[path] = "an input"
    for name, path in _outputs(options).items():
        check_writable(path)
        if not os.access(folder := path.resolve().parent, os.W_OK):
            problem = "is write-protected" if folder.is_dir() else "does not exist"
            raise StorageError(f"--{name} {path} is in a folder that {problem}. Write elsewhere.")
        for other, role in taken.items():
            # Anything written into a folder of inputs would be read as one the next time.
            if other.is_dir() and other.resolve() in path.resolve().parents:
                raise StorageError(f"--{name} {path} is inside the input folder. Write elsewhere.")
            both = path.exists() and other.exists()
            if path.samefile(other) if both else path.resolve() == other.resolve():
                raise StorageError(f"--{name} {path} is also {role}. Choose another name.")
        taken[path] = f"--{name}"


def _outputs(options: Namespace) -> dict[str, Path]:
    return {name: path for name in _WRITTEN if (path := getattr(options, name, None))}


def render(outcome: Outcome, options: Namespace) -> dict[Path, str | bytes | Exception]:
    """Make every file's content before any is written, so that Ctrl-C leaves all the old ones."""
    contents: dict[Path, str | bytes | Exception] = {}
    for name, path in _outputs(options).items():
        try:
            contents[path] = outcome.writers[name](path)
        except Exception as error:
            # A figure that cannot be drawn must not cost the fit.
            contents[path] = error
    return contents


def deliver(
    outcome: Outcome, contents: Mapping[Path, str | bytes | Exception], options: Namespace
) -> None:
    """Write the files and print the result. Neither is lost if the other fails."""
    try:
        for path, content in contents.items():
            if isinstance(content, Exception):
                raise content
            write_atomically(path, content)
    finally:
        _show(outcome, options)
    for remark in outcome.remarks:
        print(remark, file=sys.stderr)
    if contents:
        print(f"Wrote {', '.join(map(str, contents))}.", file=sys.stderr)


def _show(outcome: Outcome, options: Namespace) -> None:
    if outcome.is_document and isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        # As in a file from --out. An escape would change a label or a name.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    if options.json:
        print(json.dumps(_plain(outcome.facts), allow_nan=False), flush=True)
    elif outcome.shown:
        print("\n\n".join(str(part).rstrip("\n") for part in outcome.shown), flush=True)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int | None) else str(value)


def attributes(result: Any, names: str) -> dict[str, Any]:
    return {name: getattr(result, name) for name in names.split()}


def audit_facts(audit: Any) -> dict[str, Any]:
    names = "rule verdict witness argument share worst margin seconds"
    findings = [attributes(finding, names) for finding in audit]
    return attributes(audit, "verdict domain where") | {"findings": findings}


def fit_facts(result: Any) -> dict[str, Any]:
    errors = {k: attributes(own, "held_out_rmse rmse r2 rows") for k, own in result.errors.items()}
    return (
        attributes(result, "warnings held_out_rmse chi_squared freedom loss")
        | {"errors": errors}
        | attributes(result.model, "inputs output")
        | attributes(result, "target rmse r2 params stderr undetermined on_bound converged notes")
        | {"rows": result.observations.count}
        | {"audit": audit_facts(result.audit) if len(result.audit) else None}
    )


def explanation_facts(explanation: Any) -> dict[str, Any]:
    return {
        "effects": [effect._asdict() for effect in explanation.effects],
        "checks": [attributes(check, "rule witness violated") for check in explanation.checks],
    }


def held_out_facts(held_out: Any) -> dict[str, Any]:
    return attributes(held_out, "target scores errors notes")
