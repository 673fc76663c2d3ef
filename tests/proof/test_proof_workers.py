"""A hard proof gives the same finding on any number and kind of workers."""

import os
import pickle
import threading
import time
from itertools import count

import numpy as np
import pytest
from exact_values import random_net
from joblib import parallel_config

from symphys import Model, Net, audit, guaranteed_range
from symphys.proof import audit_or_abort
from symphys.proof.search import parts, reviewing, splitting

NAMES = list("abcde")
MODEL = Model(
    {"u": random_net(np.random.default_rng(2), NAMES, (10, 10), gain=2), "y": "u + sin(a)/9"},
    domain=dict.fromkeys(NAMES, (-1, 1)),
)
RULE = "d(y, a) > -1.5"


@pytest.fixture(scope="module")
def alone():
    return audit(MODEL, RULE, timeout=None, n_jobs=1)[0]


def test_threads_change_nothing(alone, monkeypatch):
    work, threads = parts.Cutter.work, set()

    def shipped(self, *arguments):
        threads.add(threading.get_ident())
        return work(pickle.loads(pickle.dumps(self)), *arguments)

    monkeypatch.setattr(parts.Cutter, "work", shipped)
    assert audit(MODEL, RULE, timeout=None, n_jobs=3)[0] == alone
    assert alone.verdict == "proved" and len(threads) > 1


@pytest.mark.parametrize("backend", ["sequential", "loky", "multiprocessing"])
def test_every_backend_gives_the_same_finding(alone, backend):
    with parallel_config(backend=backend):
        assert audit(MODEL, RULE, timeout=None, n_jobs=2)[0] == alone


@pytest.mark.parametrize("effort", [0.15, 0.6])
def test_an_effort_gives_the_same_findings_however_the_clock_runs(effort, monkeypatch):
    rules = [RULE, "y > 0", "y**2 - 2*y + 1 >= 0"]
    calm = audit_or_abort(MODEL, rules, effort=effort, n_jobs=1)
    monkeypatch.setattr(time, "monotonic", count(step=1000).__next__)
    assert list(audit_or_abort(MODEL, rules, effort=effort, n_jobs=1)) == list(calm)
    monkeypatch.undo()
    assert list(audit_or_abort(MODEL, rules, effort=effort, n_jobs=3)) == list(calm)
    assert calm[0].boxes > 0 and calm[1].verdict == "refuted"


@pytest.mark.parametrize(
    "job",
    [
        lambda: audit_or_abort(MODEL, RULE),
        lambda: audit(MODEL, RULE, timeout=0).rerun(timeout=60),
        lambda: guaranteed_range(MODEL),
    ],
)
def test_ctrl_c_passes_through_all_but_a_direct_audit(job, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(parts.Cutter, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        job()


def test_ctrl_c_stops_the_other_threads_within_a_batch(monkeypatch):
    step, work, both = parts.Cutter.step, parts.Cutter.work, threading.Barrier(2, timeout=30)
    done, batches = threading.Event(), []

    def interrupted(self, *arguments):
        if both.wait():
            raise KeyboardInterrupt
        self.stop.wait(30)
        monkeypatch.setattr(parts.Cutter, "step", lambda *given: batches.append(1) or step(*given))
        outcome = work(self, *arguments)
        done.set()
        return outcome

    monkeypatch.setattr(parts.Cutter, "work", interrupted)
    with pytest.raises(KeyboardInterrupt):
        audit_or_abort(MODEL, RULE, timeout=None, n_jobs=2)
    assert done.wait(30) and len(batches) == 1


def test_a_long_proof_turns_to_singles_only_if_its_margin_can_spare_the_digits(monkeypatch):
    judge, used = parts.judge, []
    monkeypatch.setattr(reviewing, "_SECONDS_IN_DOUBLES", 0)
    monkeypatch.setattr(
        parts,
        "judge",
        lambda *given, singles: used.append(singles) or judge(*given, singles=singles),
    )
    found = audit(MODEL, RULE, timeout=None, n_jobs=1)
    assert found and used[-1]
    with parallel_config(backend="loky"):
        assert list(audit(MODEL, RULE, timeout=None, n_jobs=2)) == list(found)
    used.clear()
    # Singles cannot tell these inputs apart.
    weights = [np.ones((2, 2)), np.array([[1.0], [-1.0]])]
    net = Net.from_weights(["a", "b"], weights, [np.array([-1e7, -1e7 - 0.01]), np.zeros(1)])
    assert audit(Model({"y": net}), "y > 0", {"a": (1e7 - 2, 1e7 + 2), "b": (-2, 2)}, n_jobs=1)
    assert len(used) > 3 and not any(used)


def test_an_audit_can_be_sent_between_processes():
    found = audit(Model({"y": "exp(x)"}), "log(y) < 0.5", {"x": (0, 1)}, where="sin(x) > 0")
    assert list(pickle.loads(pickle.dumps(found))) == list(found)


@pytest.mark.external
def test_a_dask_cluster_changes_nothing_even_if_it_loses_a_worker(alone, monkeypatch):
    distributed = pytest.importorskip("dask.distributed")
    absorb, lost = splitting.Splitter._absorb, []
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):

        def losing(self, outcome):
            if len(self._lent) > 1 and not lost:
                victim = min(client.scheduler_info()["workers"])
                lost.append(client.run(os.getpid, workers=[victim])[victim])
                os.kill(lost[0], 9)
            absorb(self, outcome)

        monkeypatch.setattr(splitting.Splitter, "_absorb", losing)
        with parallel_config(backend="dask"):
            assert audit(MODEL, RULE, timeout=None)[0] == alone
        assert not client.list_datasets()
    assert lost
