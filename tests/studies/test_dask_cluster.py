"""Work on a real Dask cluster gives what one process gives, even if a worker is lost midway."""

import os
from functools import partial

import joblib
import numpy as np
import pytest

import symphys
from symphys import Adam, Model, Net
from symphys.studies.cells import run_cells
from symphys.studies.penn_data import Sample
from symphys.studies.penn_methods import PENN, Method, trial

pytestmark = pytest.mark.external


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as c,
    ):
        yield c


def table():
    a, b = np.random.default_rng(0).uniform(0, 2, (2, 60))
    return {"a": a, "b": b, "y": np.sin(2 * a) * np.exp(-b) + 0.02 * np.cos(99 * a * b)}


def study_cells(folder):
    methods = Method(PENN), Method("NN 32-8", Adam(epochs=50))
    cells = {(n, m): partial(trial, Sample(1, n, 20), m) for n in (3, 5, 7) for m in methods}
    return run_cells(cells, folder)


def cross_validation(folder):
    model = Model({"f": Net(["a"], (3,)), "y": "f * exp(-k*b)"}, params={"k": 2})
    result = symphys.cross_validate(model, table(), folds=4, baselines={}, starts=1)
    return result.predictions.tolist()


def ensemble(folder):
    model = Model({"y": Net(["a", "b"], (8, 8), members=4)})
    return symphys.fit(model, table(), steps=200).model.to_dict()


def hard_proof(folder):
    """In seven inputs the search is long enough to be shared out."""
    random, names = np.random.default_rng(0), list("abcdefg")
    weights = [random.normal(0, 0.6, shape) for shape in ((7, 20), (20, 20), (20, 1))]
    net = Net.from_weights(names, weights, [np.zeros(len(w.T)) for w in weights])
    model = Model({"y": net}, domain=dict.fromkeys(names, (-1, 1)))
    (finding,) = symphys.audit(model, "d(y, a) < 4", timeout=None)
    assert finding.verdict == "proved"
    return finding.boxes


@pytest.mark.parametrize("work", [study_cells, cross_validation, ensemble, hard_proof])
def test_the_cluster_agrees_with_one_process(work, client, tmp_path):
    from distributed import WorkerPlugin, get_task_stream

    class Crash(WorkerPlugin):
        """The first worker to finish a task dies on the spot, with its result and what it holds."""

        def transition(self, key, start, finish, **details):
            if start == "executing":
                try:
                    (tmp_path / "crashed").touch(exist_ok=False)
                except FileExistsError:
                    return
                os._exit(1)

    alone = work(tmp_path / "alone")
    client.wait_for_workers(2)
    with joblib.parallel_config(backend="dask"):
        with get_task_stream(client) as stream:
            assert work(tmp_path / "together") == alone
        assert len({task["worker"] for task in stream.data}) == 2

        client.register_plugin(Crash(), name="crash")
        assert work(tmp_path / "crash") == alone
        client.unregister_worker_plugin("crash")
    assert (tmp_path / "crashed").exists()


def test_local_workers_agree_with_one_process(tmp_path):
    with joblib.parallel_config(n_jobs=2):
        together = study_cells(tmp_path / "two")
    assert together == study_cells(tmp_path / "one")
