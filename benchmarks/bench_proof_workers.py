"""One hard proof on one core, two threads and a Dask cluster, and how it would scale further.

The scaling is simulated. Each part's processor time is measured on one core, and the parts of a
round are dealt to the first free worker, after a delay for the scheduler.
"""

import argparse
import heapq
import time
from functools import partial
from unittest.mock import patch

from bench_proof import reference_case
from harness import show, timed
from joblib import parallel_config

import symphys
from symphys.proof.search.parts import Cutter
from symphys.proof.search.splitting import Splitter

DISPATCH, ROUND_TRIP = 0.002, 0.02
"""Assumed seconds: for the scheduler to send out one part, and for a result to come back."""


def proof(share):
    """Return the call that proves the concrete rule on the middle ``share`` of each range."""
    case, model = reference_case("concrete-whole")
    cuts = {name: (1 - share) * (high - low) / 2 for name, (low, high) in model.domain.items()}
    domain = {name: (a + cuts[name], b - cuts[name]) for name, (a, b) in model.domain.items()}
    return partial(symphys.audit, model, case["rule"], domain, timeout=None)


def measured_rounds(call):
    """Return the finding, the processor time of each part by round, and that of all the rest."""
    rounds, share_out, work = [], Splitter._share_out, Cutter.work

    def new_round(*arguments):
        rounds.append([])
        share_out(*arguments)

    def one_part(*arguments):
        start, outcome = time.process_time(), work(*arguments)
        rounds[-1].append(time.process_time() - start)
        return outcome

    with patch.object(Splitter, "_share_out", new_round), patch.object(Cutter, "work", one_part):
        start, found = time.process_time(), call(n_jobs=1)[0]
    return found, rounds, time.process_time() - start - sum(map(sum, rounds))


def simulated(rounds, alone, workers):
    for parts in rounds:
        free = [0.0] * workers
        for place, seconds in enumerate(parts, 1):
            heapq.heapreplace(free, max(free[0], place * DISPATCH) + seconds)
        alone += max(free) + ROUND_TRIP
    return alone


def on_cluster(call, warm_up):
    from dask.distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        client.run(warm_up, n_jobs=1)
        with parallel_config(backend="dask"):
            return timed(call)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="the whole domain; takes minutes")
    call, warm_up = proof(1 if parser.parse_args().full else 0.8), proof(0.55)
    warm_up()
    (found, rounds, alone), one_core = timed(partial(measured_rounds, call))
    runs = {"two threads": timed(partial(call, n_jobs=2)), "Dask, two": on_cluster(call, warm_up)}
    rows = [("one core", found.verdict, found.boxes, one_core)]
    rows += [(name, each.verdict, each[0].boxes, seconds) for name, (each, seconds) in runs.items()]
    show("The concrete proof", ("workers", "verdict", "boxes", "seconds"), rows)
    total = alone + sum(map(sum, rounds))
    times = {workers: simulated(rounds, alone, workers) for workers in (2, 4, 8, 16, 32, 64)}
    rows = [(workers, seconds, total / seconds) for workers, seconds in times.items()]
    title = f"Simulated from {sum(map(len, rounds))} parts in {len(rounds)} rounds"
    show(title, ("workers", "seconds", "times as fast as one"), rows)


if __name__ == "__main__":
    main()
