"""Sends the parts of a round to joblib's workers. How they are bundled changes no outcome."""

import ctypes
import os
import pickle
import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

from symphys.proof.search.parts import Boxes, Cutter, Outcome, Plan

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
"""The numbers of these settings in glibc's malloc.h."""
_TASK_SECONDS = 1.0
"""Parts are bundled up to this much work, beside which a scheduler's delay is small."""


def outcomes_of(
    cutter: Cutter,
    piles: Sequence[Boxes],
    floor: float | None,
    plan: Plan,
    deadline: float,
    n_jobs: int,
) -> list[Outcome]:
    """Return the outcome of each pile, in order, as far as they are begun by the deadline."""
    from joblib import Parallel, delayed, effective_n_jobs

    claim, workers = cutter.claim, effective_n_jobs(n_jobs)
    most = _TASK_SECONDS / (plan.steps * claim.cost(plan.batch))

    def tasks(source: _Source) -> Iterator[Any]:
        rest = piles
        while rest and (seconds := deadline - claim.clock.now()) > 0:
            # The bundles shrink, so that the workers end together.
            size = max(1, int(min(len(rest) / (1.5 * workers), most)))
            # Dask would send each argument to a worker apart, and wait until it had arrived.
            yield delayed(partial(_work, source, rest[:size], floor, plan, seconds))()
            rest = rest[size:]

    options = {"prefer": "threads", "batch_size": 1, "pre_dispatch": "2*n_jobs"}
    try:
        with _offered(cutter) as source:
            # A list is the one form of result that every backend can give.
            bundles = Parallel(n_jobs, **options)(tasks(source))
    except BaseException:
        cutter.stop.set()
        raise
    return [outcome for bundle in bundles for outcome in bundle]


class _Source:
    """Gives a task its cutter. If that has been published, only its name travels."""

    def __init__(self, cutter: Cutter | None, name: str | None = None) -> None:
        self._cutter, self._name = cutter, name

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _Source, (None if self._name else self._cutter, self._name)

    @property
    def cutter(self) -> Cutter:
        return self._cutter or _fetched(self._name)


@contextmanager
def _offered(cutter: Cutter) -> Iterator[_Source]:
    """Leave a cutter with the scheduler of a Dask cluster, where each worker fetches it once.

    Scattered data would draw all tasks to the workers that hold it, and be lost with them.
    """
    from joblib.parallel import get_active_backend

    if (client := getattr(get_active_backend()[0], "client", None)) is None:
        yield _Source(cutter)
        return
    client.publish_dataset(pickle.dumps(cutter), name=cutter.name)
    try:
        yield _Source(cutter, cutter.name)
    finally:
        client.unpublish_dataset(cutter.name)


@lru_cache(maxsize=8)
def _fetched(name: str) -> Cutter:
    from distributed import get_client

    return pickle.loads(get_client().get_dataset(name))


def _work(
    source: _Source, piles: Sequence[Boxes], floor: float | None, plan: Plan, seconds: float
) -> list[Outcome]:
    cutter = source.cutter
    deadline = (clock := cutter.claim.clock).now() + seconds
    with _keeping_freed_memory():
        return [
            cutter.work(pile, floor, plan, deadline - clock.now())
            for pile in piles
            if not cutter.stop.is_set()
        ]


@contextmanager
def _keeping_freed_memory() -> Iterator[None]:
    """Suspend Dask's order to glibc to hand back freed memory, which faults in every array anew."""
    threshold = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not threshold.isdecimal() or platform.libc_ver()[0] != "glibc":
        yield
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_TRIM_THRESHOLD, 2**26)
    mallopt(_MMAP_THRESHOLD, 2**24)
    try:
        yield
    finally:
        mallopt(_TRIM_THRESHOLD, int(threshold))
        mallopt(_MMAP_THRESHOLD, int(os.environ.get("MALLOC_MMAP_THRESHOLD_") or 2**17))
