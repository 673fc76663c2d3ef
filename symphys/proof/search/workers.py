"""Sends the parts of a round to joblib's workers. How they are bundled changes no outcome."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from symphys.proof.search.parts import Boxes, Cutter, Outcome, Plan

_TASK_SECONDS = 0.5
"""Parts are bundled up to this much work, beside which a scheduler's delay is small."""


class Workers:
    """The workers of one proof. Those of a Dask cluster are sent each cutter once."""

    def __init__(self, n_jobs: int) -> None:
        self._n_jobs = n_jobs
        self._sent: tuple[Cutter, Any, Any] | None = None

    def outcomes(
        self,
        cutter: Cutter,
        piles: Sequence[Boxes],
        floor: float | None,
        plan: Plan,
        deadline: float,
    ) -> list[Outcome]:
        """Return the outcome of each pile, in order, as far as they are begun by the deadline."""
        from joblib import Parallel, delayed, effective_n_jobs

        claim, shared = cutter.claim, self._shared(cutter)
        workers = effective_n_jobs(self._n_jobs)
        most = _TASK_SECONDS / (plan.steps * claim.cost(plan.batch))

        def tasks() -> Iterator[Any]:
            rest = piles
            while rest and (seconds := deadline - claim.clock.now()) > 0:
                # The bundles shrink, so that the workers end together.
                size = max(1, int(min(len(rest) / (1.5 * workers), most)))
                # Dask would send each argument to a worker apart, and wait until it had arrived.
                yield delayed(partial(_work, rest[:size], floor, plan, seconds))(shared)
                rest = rest[size:]

        options = {"prefer": "threads", "batch_size": 1, "pre_dispatch": "2*n_jobs"}
        try:
            # A list is the one form of result that every backend can give.
            bundles = Parallel(self._n_jobs, **options)(tasks())
        except BaseException:
            cutter.stop.set()
            raise
        return [outcome for bundle in bundles for outcome in bundle]

    def _shared(self, cutter: Cutter) -> Any:
        from joblib.parallel import get_active_backend

        if (client := getattr(get_active_backend()[0], "client", None)) is None:
            return cutter
        if not (self._sent and self._sent[0] is cutter and self._sent[1] is client):
            self._sent = cutter, client, client.scatter(cutter, broadcast=True, hash=False)
        return self._sent[2]


def _work(
    piles: Sequence[Boxes], floor: float | None, plan: Plan, seconds: float, cutter: Cutter
) -> list[Outcome]:
    clock = cutter.claim.clock
    deadline = clock.now() + seconds
    return [
        cutter.work(pile, floor, plan, deadline - clock.now())
        for pile in piles
        if not cutter.stop.is_set()
    ]
