"""Keeps BLAS on one thread for a while.

On small matrices its threads mostly wait for each other, and on a busy machine that costs
twenty times the work itself. Their number also changes the last digits of a sum.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_lock, _users = threading.Lock(), 0
_changed: list[tuple[Any, int]] = []


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (its own BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting belongs to the whole process, so the last user to leave puts it back."""
    global _users
    with _lock:
        if not _users:
            # The controller's own limit takes as long as a small fit's iteration.
            counts = [(library, library.get_num_threads()) for library in _libraries()]
            _changed[:] = [(library, count) for library, count in counts if count != 1]
            for library, _ in _changed:
                library.set_num_threads(1)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                for library, count in _changed:
                    library.set_num_threads(count)
