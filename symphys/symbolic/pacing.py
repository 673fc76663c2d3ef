"""Lets a caller's time limit reach into long symbolic work."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_DEADLINE = ContextVar("deadline", default=math.inf)


class _OutOfTime(Exception):
    pass


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Leave the block quietly at the first `check_time` after so many seconds."""
    token = _DEADLINE.set(time.monotonic() + seconds if seconds < math.inf else math.inf)
    try:
        yield
    except _OutOfTime:
        pass
    finally:
        _DEADLINE.reset(token)


def check_time(ahead: float = 0.0) -> None:
    """End the work if its time is up, or would be after a piece that takes ``ahead`` seconds."""
    if (deadline := _DEADLINE.get()) < math.inf and time.monotonic() + ahead > deadline:
        raise _OutOfTime


def excuse(seconds: float) -> None:
    """Do not count a delay against the limit."""
    _DEADLINE.set(_DEADLINE.get() + seconds)
