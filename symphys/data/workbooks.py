"""A workbook as sheets of cells."""

import re
from collections.abc import Iterator
from io import BytesIO, StringIO
from typing import Any, NamedTuple
from zipfile import ZipFile

from symphys.data.cell_values import Row, tidy
from symphys.data.limits import MOST_CELLS, check_bytes, check_extent
from symphys.errors import DataError, LimitError

_ZIP = b"PK\x03\x04"
SIGNATURES = (_ZIP, b"\xd0\xcf\x11\xe0")
_EXTENT = re.compile(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^<>/]*>(?!</c>)')


class Sheet(NamedTuple):
    """One sheet of a workbook. A cell is a float or stripped text."""

    name: str
    rows: list[Row]


def workbook(raw: bytes) -> list[Sheet]:
    """Return the sheets that hold something."""
    try:
        sheets = list(_zipped(raw) if raw.startswith(_ZIP) else _old_excel(raw))
    except (LimitError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in Calamine's Rust is not an Exception
        raise DataError(
            f"Cannot open the workbook ({str(error):.100}). Save it again, without a password."
        ) from None
    return [sheet for sheet in sheets if any(row.count("") < len(row) for row in sheet.rows)]


def _row(values: list[Any]) -> Row:
    return [float(v) if isinstance(v, (float, int)) else tidy(str(v)).strip() for v in values]


def _zipped(raw: bytes) -> Iterator[Sheet]:
    from python_calamine import CalamineWorkbook

    _check_archive(ZipFile(BytesIO(raw)))
    book = CalamineWorkbook.from_filelike(BytesIO(raw))
    for name in book.sheet_names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        if sheet.end:
            check_extent(sheet.end[0] + 1, sheet.end[1] + 1)
            yield Sheet(name, list(map(_row, sheet.to_python(False))))


def _old_excel(raw: bytes) -> Iterator[Sheet]:
    # Calamine reads .xls too, but a damaged one makes it end the whole process.
    import xlrd

    book = xlrd.open_workbook(file_contents=raw, logfile=StringIO(), ragged_rows=True)

    def shown(kind: int, value: Any) -> Any:
        if kind == xlrd.XL_CELL_DATE:
            return xlrd.xldate_as_datetime(value, book.datemode)
        return "" if kind == xlrd.XL_CELL_ERROR else value

    for sheet in book.sheets():
        cells = ((sheet.row_types(row), sheet.row_values(row)) for row in range(sheet.nrows))
        yield Sheet(sheet.name, [_row(list(map(shown, *pair))) for pair in cells])


def _check_archive(archive: ZipFile) -> None:
    """Measure sheets before they are laid out in memory, where one far cell would exhaust it."""
    check_bytes(sum(member.file_size for member in archive.infolist()))
    for name in archive.namelist():
        if name.startswith("xl/worksheets/") and name.endswith(".xml"):
            stated = _EXTENT.findall(archive.open(name).read(4096))
            height, width = _extent(stated)
            # The stated extent includes cells that are merely formatted.
            if not stated or height * width > MOST_CELLS:
                check_extent(*_extent(_FILLED_CELL.findall(archive.read(name))))


def _extent(cells: list[tuple[bytes, bytes]]) -> tuple[int, int]:
    last = max({letters for letters, _ in cells}, key=lambda text: (len(text), text), default=b"")
    width = sum(26**place * (letter - 64) for place, letter in enumerate(reversed(last)))
    return max((int(row) for _, row in cells), default=0), width
