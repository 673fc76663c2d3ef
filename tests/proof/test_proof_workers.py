"""A hard proof gives the same finding on any number and kind of workers."""

import os
import pickle
import threading

import numpy as np
import pytest
from exact_values import random_net
from joblib import parallel_config

from symphys import Model, audit
from symphys.proof import parts, splitting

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
    assert lost
