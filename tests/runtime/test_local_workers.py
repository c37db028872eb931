"""Helper processes and cores, in whatever process the user has."""

import gc
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from enumsr.runtime.helper import Helper
from enumsr.search.options import SearchOptions
from enumsr.search.running import running

JOBS = """
import os

def noisy_double(data, context):
    print("from Python", flush=True)
    os.write(1, b"from C")
    return 2 * data
"""


@contextmanager
def helper_and_job(folder, monkeypatch):
    """The helper can import the job only through the parent's `sys.path`."""
    (folder / "noisy_jobs.py").write_text(JOBS)
    monkeypatch.syspath_prepend(folder)
    from noisy_jobs import noisy_double

    helper = Helper(10**6, "noisy_jobs")
    try:
        helper.wait_until_ready()
        yield helper, noisy_double
    finally:
        helper.kill()
        helper.close()


def test_what_a_helper_prints_does_not_reach_its_outputs(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('a\\nb', end='', flush=True); print('c')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with helper_and_job(tmp_path, monkeypatch) as (helper, job):
        assert [helper.run(job, number) for number in (1, 2)] == [2, 4]


def test_a_helper_starts_whatever_is_in_sys_path(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)  # first, so that the path that is restored is clean
    monkeypatch.setattr(sys, "path", [*sys.path, Path("elsewhere"), b"bytes"])
    (folder := tmp_path / f"a{os.pathsep}b").mkdir()
    with helper_and_job(folder, monkeypatch) as (helper, job):
        assert helper.run(job, 21) == 42


def test_a_search_leaves_the_garbage_collector_alone():
    before = gc.get_threshold()
    gc.set_threshold(701, 11, 12)
    try:
        with running(SearchOptions(n_jobs=1), [np.arange(5.0)]):
            assert gc.get_threshold() == (701, 11, 12)
    finally:
        gc.set_threshold(*before)


def test_all_cores_are_those_of_the_cpu_quota(monkeypatch):
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT")
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("joblib.externals.loky.backend.context._cpu_count_cgroup", lambda _: 3)
    assert [SearchOptions(n_jobs=jobs).cores for jobs in (-1, -2, -9, 8, None)] == [3, 2, 1, 8, 1]
