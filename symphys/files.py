"""Writing files: a failure never damages what was there, and text stays text."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from symphys.errors import StorageError


def check_writable(path: str | os.PathLike[str]) -> os.stat_result | None:
    """Refuse a path that a save must not replace. Return the status of the file there, if any."""
    try:
        old = os.stat(path)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from error
    if not stat.S_ISREG(old.st_mode):
        kind = "a folder" if stat.S_ISDIR(old.st_mode) else "not a regular file"
        raise StorageError(f"Cannot write {path}: it is {kind}. Name a file to write.")
    # A rename asks only the folder for permission, and access() allows the superuser anything.
    if not (old.st_mode & 0o222 and os.access(path, os.W_OK)):
        raise StorageError(
            f"Cannot write {path}: it is write-protected. Allow writing, or choose another name."
        )
    return old


def write_atomically(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Write text as UTF-8, or bytes, to a new file and then move it into place.

    It takes over the permissions of the file that it replaces.
    """
    old, target = check_writable(path), Path(path).resolve()
    draft = target.parent / f".{uuid4().hex}.tmp"
    try:
        try:
            # The draft of a private file must be private from the start.
            draft.touch(0o600 if old else 0o666, exist_ok=False)
            with draft.open("wb") as stream:
                stream.write(content.encode() if isinstance(content, str) else content)
                stream.flush()
                os.fsync(stream.fileno())
            if old:
                _inherit_access(draft, old)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from error


def _inherit_access(draft: Path, old: os.stat_result) -> None:
    new = draft.stat()
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
        # Any member may set the group, but only the superuser the owner.
        with suppress(OSError):
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)
    if new.st_mode != old.st_mode:
        draft.chmod(stat.S_IMODE(old.st_mode))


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
