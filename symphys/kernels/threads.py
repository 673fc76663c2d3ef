"""Keeps BLAS on one thread for a while.

On small matrices its threads mostly wait for each other, and on a busy machine that costs
twenty times the work itself. Their number also changes the last digits of a sum.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_lock, _limit, _users = threading.Lock(), ExitStack(), 0


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (its own BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting belongs to the whole process, so the last user to leave puts it back."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
