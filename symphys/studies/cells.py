"""A study's independent pieces of work: run through joblib, saved as they finish, and resumed."""

from __future__ import annotations

import hashlib
import inspect
import json
import os
from collections.abc import Hashable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import joblib

from symphys.display import Table, png, progress
from symphys.files import csv_text, make_folder, write_atomically
from symphys.kernels.threads import one_blas_thread
from symphys.model.values import as_jobs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Key = TypeVar("Key", bound=Hashable)
Folder: TypeAlias = str | os.PathLike[str]
Outputs: TypeAlias = "dict[str, Table | Figure]"
"""What an experiment shows, by the stem of each file."""


def run_cells(
    cells: Mapping[Key, partial[Any]], out: Folder, n_jobs: int | None = None
) -> dict[Key, Any]:
    """Return the result of each cell, running only those that ``out`` does not hold yet.

    Parameters
    ----------
    cells
        Each is ``functools.partial(function, *settings)``. The function takes everything that may
        change, such as its seed, as a setting. It returns what JSON can hold; arrays and tuples
        come back as lists.
    out
        Results are kept in its folder ``cells``. Only this process writes there, so workers need
        no shared disk. A result is reused only if the settings, the function's file and the
        source of symphys are all unchanged.
    n_jobs
        Workers, as in joblib. The results do not depend on it.

    Examples
    --------
    >>> import statistics, tempfile
    >>> with tempfile.TemporaryDirectory() as out:
    ...     run_cells({"middle": partial(statistics.median, [1, 5, 2])}, out)
    {'middle': 2}
    """
    jobs, folder = None if n_jobs is None else as_jobs(n_jobs), make_folder(Path(out) / "cells")
    paths = {key: folder / _file_name(cell) for key, cell in cells.items()}
    results, waiting = {}, {}
    for key, path in paths.items():
        try:
            results[path] = json.loads(path.read_bytes())
        except (OSError, ValueError):
            waiting[path] = cells[key]
    finished = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)(
        joblib.delayed(_run)(path.name, cell) for path, cell in waiting.items()
    )
    for name, text in progress(finished, "cells", len(waiting)):
        write_atomically(folder / name, text)
        results[folder / name] = json.loads(text)
    return {key: results[path] for key, path in paths.items()}


def write_outputs(outputs: Mapping[str, Table | Figure], out: Folder) -> list[Path]:
    """Write each table as CSV and each figure as PNG, and return the files."""
    folder, paths = make_folder(out), []
    for stem, shown in outputs.items():
        paths.append(folder / f"{stem}.{'csv' if isinstance(shown, Table) else 'png'}")
        write_atomically(paths[-1], _csv(shown) if isinstance(shown, Table) else png(shown))
    return paths


def _run(name: str, cell: partial[Any]) -> tuple[str, str]:
    with one_blas_thread():
        return name, json.dumps(cell(), default=lambda value: value.tolist())


def _file_name(cell: partial[Any]) -> str:
    function = cell.func
    file = Path(inspect.getfile(function))
    # A notebook's function has no file, only the text of its definition.
    source = file.read_bytes() if file.is_file() else inspect.getsource(function)
    closure = inspect.getclosurevars(function).nonlocals
    settings = cell.args, cell.keywords, closure, function.__defaults__
    identity = _package_digest(), source, function.__code__.co_firstlineno, settings
    return f"{function.__name__.strip('<>')}-{joblib.hash(identity, 'sha1')}.json"


@cache
def _package_digest() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def _csv(table: Table) -> str:
    import pandas as pd

    return csv_text(pd.DataFrame(list(table.rows), columns=list(table.header)))
