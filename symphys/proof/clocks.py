"""What a proof's limit is measured in: time that has passed, or work that has been counted."""

import math
import sys
import time
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from symphys.errors import ModelError
from symphys.model.values import as_number
from symphys.symbolic.pacing import time_limit

LEAST_SECONDS = 0.5
"""Reasoning and search get this long even under a shorter limit."""
_GRACE_SECONDS = 1.0


class Clock:
    """Real time."""

    def now(self) -> float:
        return time.monotonic()

    def charge(self, seconds: float) -> None:
        """Take note of work that needs about this long on an idle core."""

    def until(self, deadline: float) -> AbstractContextManager[None]:
        """Break off whatever is still going on a little after a deadline."""
        return time_limit(deadline - self.now() + _GRACE_SECONDS)

    def affords(self, deadline: float, cost: float) -> int:
        """Return how many jobs of this cost may be begun at once. Each reads real time itself."""
        return sys.maxsize

    def apart(self) -> "Clock":
        """Return a clock for work that goes on beside other work."""
        return self


class WorkClock(Clock):
    """A clock that moves only when it is charged, so that a machine's load changes no result."""

    def __init__(self) -> None:
        self._spent = 0.0

    def now(self) -> float:
        return self._spent

    def charge(self, seconds: float) -> None:
        self._spent += seconds

    def until(self, deadline: float) -> AbstractContextManager[None]:
        return nullcontext()

    def affords(self, deadline: float, cost: float) -> int:
        return int(min((deadline - self._spent) / cost, sys.maxsize))

    def apart(self) -> Clock:
        return WorkClock()


REAL_TIME = Clock()


def as_timeout(timeout: Any, name: str = "timeout") -> float:
    """Return a number of seconds; None means no limit."""
    if timeout is None or (isinstance(timeout, float) and timeout == math.inf):
        return math.inf
    if (seconds := as_number(timeout, name)) < 0:
        raise ModelError(f"{name} is a number of seconds, so not {seconds:g}.")
    return seconds
