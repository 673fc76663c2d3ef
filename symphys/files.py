"""Writing a file so that a failure never damages what was there."""

import os
from pathlib import Path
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
