"""How large a table in a file may be."""

from symphys.errors import LimitError

MOST_BYTES = 256 << 20
MOST_CELLS = 20_000_000
MOST_COLUMNS = 20_000


def check_bytes(size: int) -> None:
    """Refuse a file that is past the limit."""
    if size > MOST_BYTES:
        raise LimitError(
            f"It holds {size >> 20} MiB, and the limit is {MOST_BYTES >> 20} MiB. Split it, or "
            "load it yourself and pass the columns."
        )


def check_extent(height: int, width: int) -> None:
    """Refuse a table that is past the limits."""
    if width > MOST_COLUMNS or height * width > MOST_CELLS:
        raise LimitError(
            f"It spans {height:,} rows and {width:,} columns, and the limits are {MOST_COLUMNS:,} "
            f"columns and {MOST_CELLS:,} cells. Split it, or clear stray cells far from the table."
        )
