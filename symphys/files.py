"""Writing files: a failure never damages what was there, and text stays text."""

import os
from pathlib import Path
from typing import Any
from uuid import uuid4

from symphys.errors import StorageError


def write_atomically(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Write text as UTF-8, or bytes, to a new file and then move it into place."""
    target = Path(path).resolve()
    draft = target.parent / f".{uuid4().hex}.tmp"
    try:
        try:
            with draft.open("wb") as stream:
                stream.write(content.encode() if isinstance(content, str) else content)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from error


def make_folder(path: str | os.PathLike[str]) -> Path:
    """Return a folder for results, making it if need be."""
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(f"Cannot make the folder {path}: {error.strerror}.") from error
    return Path(path)


def csv_text(columns: Any) -> str:
    """Return a DataFrame or a dict of columns as CSV, in which a spreadsheet finds no formula."""
    import pandas as pd

    table = pd.DataFrame(columns).rename(columns=_as_text)
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].map(_as_text)
    return table.to_csv(index=False, lineterminator="\n")


def _as_text(cell: Any) -> Any:
    formula = isinstance(cell, str) and cell.lstrip()[:1] in ("=", "+", "-", "@")
    return f"'{cell}" if formula else cell
