"""On a real Dask cluster, on loopback."""

import gc
import json
import logging
import os
import signal
import socket

import numpy as np
import pytest
from distributed import Client, LocalCluster

from enumsr import InputError, SymbolicDensity, SymbolicRegressor
from enumsr.runtime import cluster
from enumsr.runtime.cluster import ClusterWorkers

pytestmark = pytest.mark.xdist_group("cluster")

X = np.random.default_rng(0).uniform(1, 3, (30, 2))
Y = X[:, 0] / (1 + X[:, 1]) + np.random.default_rng(1).normal(0, 0.02, 30)
EXHAUSTIVE = {"grammar": "trees", "exhaustive": True, "max_size": 6, "budget": 6000, "top": 3}
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}


@pytest.fixture(scope="module")
def client():
    with LocalCluster(n_workers=2, **LOOPBACK) as local, Client(local) as client:
        yield client


@pytest.fixture
def fetched(monkeypatch):
    """The outputs that came from the cluster."""
    outputs, fetch = [], ClusterWorkers._fetch
    monkeypatch.setattr(
        ClusterWorkers, "_fetch", lambda *given: outputs.append(fetch(*given)) or outputs[-1]
    )
    return outputs


def output(model, *data):
    return json.dumps(model.fit(*data).result_.as_json())


def test_a_guided_search_gives_the_local_output(client, fetched):
    remote = SymbolicRegressor(budget=16_000, scheduler=client.scheduler.address)
    assert output(remote, X, Y) == output(SymbolicRegressor(budget=16_000, n_jobs=1), X, Y)
    assert fetched
    assert all(fetched)


@pytest.mark.slow
def test_a_density_gives_the_local_output(client, fetched):
    points = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 300)
    remote = SymbolicDensity(budget=2000, top=1, scheduler=client)
    assert output(remote, points) == output(SymbolicDensity(budget=2000, top=1, n_jobs=1), points)
    assert fetched
    assert all(fetched)


@pytest.mark.slow
def test_a_worker_that_is_killed_midway_changes_nothing(client, fetched, monkeypatch):
    victims, start = list(client.run(os.getpid).values())[:1], ClusterWorkers._start

    def start_and_kill(self, pending):
        if len(fetched) >= 3 and victims:
            os.kill(victims.pop(), signal.SIGKILL)
        return start(self, pending)

    monkeypatch.setattr(ClusterWorkers, "_start", start_and_kill)
    remote = output(SymbolicRegressor(**EXHAUSTIVE, scheduler=client), X, Y)
    assert not victims
    assert None not in fetched
    assert remote == output(SymbolicRegressor(**EXHAUSTIVE), X, Y)


@pytest.mark.slow
def test_a_search_that_loses_every_worker_says_so_and_goes_on(fetched, monkeypatch, caplog):
    monkeypatch.setattr(logging.getLogger("enumsr"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("enumsr"), "propagate", False)
    start = ClusterWorkers._start
    with LocalCluster(n_workers=1, **LOOPBACK) as local, Client(local) as client:

        def lose_workers_and_start(self, pending):
            if len(fetched) >= 3 and local.workers:
                local.scale(0)
            return start(self, pending)

        monkeypatch.setattr(ClusterWorkers, "_start", lose_workers_and_start)
        monkeypatch.setattr(cluster, "_RECOUNT_SECONDS", 0.1)
        remote = output(SymbolicRegressor(**EXHAUSTIVE, scheduler=client), X, Y)
    assert caplog.text.count("The cluster has no workers") == 1
    assert remote == output(SymbolicRegressor(**EXHAUSTIVE), X, Y)


def test_workers_keep_their_garbage_collector(client):
    SymbolicRegressor(**EXHAUSTIVE | {"budget": 500}, scheduler=client).fit(X, Y)
    assert all(first < 30_000 for first, *_ in client.run(gc.get_threshold).values())


def test_another_version_is_refused(client):
    def use_version(text):
        from enumsr.runtime import cluster

        cluster.version = lambda _: text
        cluster.installed_versions.cache_clear()

    client.wait_for_workers(2)
    client.run(use_version, "0.0.1")
    with pytest.raises(InputError, match=r"version mismatch: the worker .* has enumsr 0\.0\.1"):
        SymbolicRegressor(scheduler=client).fit(X, Y)


def test_files_beside_the_package_do_not_count_as_its_source(tmp_path, monkeypatch):
    (tmp_path / "enumsr").mkdir()
    monkeypatch.setattr(cluster, "__file__", str(tmp_path / "enumsr/runtime/cluster.py"))

    def versions_with(name):
        (tmp_path / name).write_text("x = 1")
        return cluster.installed_versions.__wrapped__()

    assert versions_with("enumsr/a.py") == versions_with("b.py") != versions_with("enumsr/c.py")


def test_a_scheduler_that_is_not_there_is_refused(monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(InputError, match="cannot reach a Dask scheduler"):
            SymbolicRegressor(scheduler=address).fit(X, Y)
