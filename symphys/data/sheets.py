"""Opens a file as text, whatever its encoding, or as the sheets of a workbook."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes

from symphys.data.cell_values import tidy
from symphys.data.limits import MOST_BYTES, check_bytes
from symphys.data.workbooks import SIGNATURES, Sheet, workbook
from symphys.errors import DataError, LimitError

File = str | PathLike[str] | IO[Any]
"""A path, or a file that is open for reading text or bytes."""

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_FENCE = re.compile(r"^```\w*$", re.MULTILINE)


def file_name(file: File) -> str:
    """Return a file's path, or a stand-in if it has none."""
    name = file if isinstance(file, str | PathLike) else getattr(file, "name", None)
    return fspath(name) if isinstance(name, str | PathLike) else "table"


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the name of a file or a sheet in front of any error about its contents."""
    try:
        yield
    except (DataError, LimitError) as error:
        raise type(error)(f"{source}: {error}") from None


def read_text(path: str | PathLike[str]) -> str:
    """Return the text of a file in UTF-8, UTF-16 or Windows-1252, with plain line ends."""
    with naming(path):
        return _text(_bytes(path))


def load(path: File) -> str | list[Sheet]:
    """Return the text of a file, or the filled sheets of a workbook."""
    raw = _bytes(path)
    content: str | list[Sheet]
    if raw.startswith(SIGNATURES):
        content = workbook(raw)
    else:
        text = tidy(_text(raw))
        content = (_FENCE.sub("", text) if "`" in text else text).rstrip("\n ")
    if not content or (isinstance(content, str) and content.isspace()):
        raise DataError("The file is empty. Save or export the table again.")
    return content


def _remainder(file: IO[Any]) -> bytes:
    try:
        content = file.read(MOST_BYTES + 1)
    except (AttributeError, OSError, ValueError) as error:
        raise DataError(f"Cannot read it ({error}). Pass a path, or open it as 'rb'.") from None
    check_bytes(len(content))
    return content.encode(errors="replace") if isinstance(content, str) else content


def _bytes(path: File) -> bytes:
    if not isinstance(path, str | PathLike):
        return _remainder(path)
    try:
        file = Path(path).expanduser()
        check_bytes(file.stat().st_size)
        return file.read_bytes()
    except OSError as error:
        raise DataError(f"{error.strerror}. Check the path.") from None


def _text(raw: bytes) -> str:
    # Digits say nothing about a language, so the first encoding that decodes every byte is taken.
    match = from_bytes(raw, 1, 1, 1e9, _ENCODINGS, preemptive_behaviour=False).best()
    if match is None or "\0" in (text := str(match)):
        raise DataError(
            "It is neither text nor a workbook: it holds NUL or undefined characters. "
            "Export it as UTF-8 CSV or .xlsx."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
