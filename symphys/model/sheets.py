"""A file as rows of cells: text in any encoding with any separator, or a workbook."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from os import PathLike
from pathlib import Path

from charset_normalizer import from_bytes

from symphys.errors import DataError, LimitError
from symphys.model.cells import Row, is_number, tidy
from symphys.model.table_limits import MOST_CELLS, check_bytes, check_extent
from symphys.model.workbooks import SIGNATURES, Sheet, workbook

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_SAMPLES = 8
_SAMPLE_CHARACTERS = 2000
_SEPARATING_COMMA = re.compile(r",(?:(?<!\d,)|(?!\d))")
_FENCE = re.compile(r"^```\w*$", re.MULTILINE)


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


def load(path: str | PathLike[str]) -> str | list[Sheet]:
    """Return the text of a file, or the filled sheets of a workbook."""
    raw = _bytes(path)
    content: str | list[Sheet]
    if raw.startswith(SIGNATURES):
        content = workbook(raw)
    else:
        text = tidy(_text(raw))
        content = _FENCE.sub("", text) if "`" in text else text
    if not content or (isinstance(content, str) and content.isspace()):
        raise DataError("The file is empty. Save or export the table again.")
    return content


def _bytes(path: str | PathLike[str]) -> bytes:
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


def split(text: str, separator: str) -> list[Row]:
    """Return a text's rows of stripped cells."""
    # The last line stays a row of its own unless a quote is still open.
    reader = csv.reader(StringIO(text + "\n-"), delimiter=separator, skipinitialspace=True)
    try:
        rows: list[Row] = [list(map(str.strip, row)) for row in reader]
    except csv.Error:
        raise DataError(
            f"A cell that reaches line {reader.line_num} is too long. Look above it for a quote "
            "that is never closed."
        ) from None
    if reader.line_num > len(rows):
        for index, row in enumerate(rows):
            if index == len(rows) - 1 and row != ["-"] or _swallows_rows(row, separator):
                raise DataError(f"Row {index + 1} opens a quote that it never closes. Remove it.")
    return rows[:-1]


def _swallows_rows(row: Row, separator: str) -> bool:
    cells = (cell for cell in map(str, row) if "\n" in cell)
    return any(
        cell.count(separator) >= len(row) - 1 and _numbers(cell, separator) for cell in cells
    )


def _numbers(text: str, separator: str) -> int:
    cells = text.replace("\n", separator).split(separator)
    return sum(is_number(cell.strip(' "')) for cell in cells)


def find_separator(text: str) -> str:
    """Return the separator that sets the most numbers apart, and check the table's size."""
    sample = _sample(text)
    # Commas that all stand between digits are decimal marks.
    marks = "\t;," if _SEPARATING_COMMA.search(text) else "\t;"
    candidates = [mark for mark in marks if mark in sample] or [";"]
    separated = [any(mark in line for mark in marks) for line in sample.split("\n")]
    if 2 * sum(separated) < len(separated):
        candidates.append(" ")
    best = candidates[0]
    if len(candidates) > 1:
        numbers = {mark: _numbers(sample, mark) for mark in candidates}
        best = max(numbers, key=numbers.__getitem__)
        if not numbers[best]:
            best = max(marks, key=sample.count)
    if len(text) > MOST_CELLS // 2:
        height = text.count("\n") + 1
        check_extent(height, 1 if best == " " else 1 + round(text.count(best) / height))
    return best


def _sample(text: str) -> str:
    """Return lines from all over a text. Most of them are data."""
    stop, lines = len(text.rstrip()), {}
    for part in range(_SAMPLES, 0, -1):
        start = text.rfind("\n", 0, stop * part // _SAMPLES) + 1
        lines[start] = text[start : start + _SAMPLE_CHARACTERS].partition("\n")[0]
    return "\n".join(lines.values())
