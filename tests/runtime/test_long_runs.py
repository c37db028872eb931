"""Workers, checkpoints and memory: none of them may change a result."""

import json
import logging
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from enumsr import InputError, SymbolicDensity, SymbolicRegressor
from enumsr.grammar.productions import Grammar
from enumsr.runtime.checkpoint import Checkpoint
from enumsr.runtime.helper import Helper
from enumsr.runtime.memory import Memory
from enumsr.search import loop, tuning
from enumsr.search.state import read_states
from tests.reference import with_slow

ROOT = Path(__file__).parents[2]
X = np.random.default_rng(0).uniform(1, 3, (300, 2))
Y = 2.7 * X[:, 0] * np.exp(-0.8 * X[:, 1]) + np.random.default_rng(1).normal(0, 0.02, 300)
EXHAUSTIVE = {"grammar": "trees", "exhaustive": True, "max_size": 6, "top": 3}
KINDS = {
    "guided": (SymbolicRegressor, {"top": 3}, (X, Y), 12_000),
    "exhaustive": (SymbolicRegressor, EXHAUSTIVE, (X[:20, :1], Y[:20]), 6000),
    "hole": (SymbolicRegressor, {"form": "x0*exp(<expr>)", "top": 2}, (X[:40], Y[:40]), 20_000),
    "density": (SymbolicDensity, {"top": 2}, (np.log(Y),), 18_000),
}


def fitted(kind, **settings):
    estimator, defaults, data, budget = KINDS[kind]
    model = estimator(**{"budget": budget, "n_jobs": 1} | defaults | settings).fit(*data)
    return json.dumps(model.result_.as_json())


def stored_states(path):
    return Checkpoint(path, json.loads(path.read_text())["search"], read_states).progress(None)[0]


@pytest.fixture(autouse=True)
def short_opening(monkeypatch):
    """A search is saved, and shared among workers, only after its opening."""
    monkeypatch.setattr(tuning, "OPENING_WORK", 3000)


@pytest.mark.parametrize("kind", with_slow(KINDS, slow=("hole", "density")))
def test_a_run_that_goes_on_from_checkpoints_ends_as_an_unbroken_one(kind, tmp_path, caplog):
    path, budget = tmp_path / "progress", KINDS[kind][-1]
    caplog.set_level(logging.INFO, "enumsr")
    logging.getLogger("enumsr").addHandler(caplog.handler)
    for share in (0.1, 0.6):
        fitted(kind, budget=int(share * budget), checkpoint=path)
    stored = json.loads(path.read_text())
    assert any(stored["states"]), "the search would start over"
    assert fitted(kind, checkpoint=path, n_jobs=2) == fitted(kind)
    assert f"Continuing from {stored['work']:,}" in caplog.text


def test_a_finished_run_is_not_searched_again(tmp_path, monkeypatch):
    first = fitted("exhaustive", checkpoint=tmp_path / "progress")
    monkeypatch.delattr(loop.Search, "step")
    assert fitted("exhaustive", checkpoint=tmp_path / "progress") == first


def test_a_smaller_budget_gives_the_result_of_a_fresh_run_and_keeps_the_checkpoint(tmp_path):
    fitted("exhaustive", checkpoint=(path := tmp_path / "progress"))
    before = path.read_bytes()
    assert fitted("exhaustive", budget=900, checkpoint=path) == fitted("exhaustive", budget=900)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("settings", "rows", "cause"),
    [
        ({}, 19, "differs in its data"),
        ({"grammar": "rational"}, 20, "differs in its grammar"),
        ({"max_size": 5}, 20, r"max_size \(6, not 5\)"),
        ({"loss": "robust"}, 20, "loss"),
        ({"memory": "1GB"}, 20, "memory"),
    ],
)
def test_another_search_is_refused_and_the_file_is_kept(settings, rows, cause, tmp_path):
    fitted("exhaustive", budget=100, checkpoint=(path := tmp_path / "progress"))
    before = path.read_bytes()
    with pytest.raises(InputError, match=cause):
        SymbolicRegressor(**EXHAUSTIVE | settings, checkpoint=path).fit(X[:rows, :1], Y[:rows])
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: text.replace('"variable",0', '"variable",7'), "checksum"),
        (lambda text: text.replace('"version":', '"version":9'), "Upgrade"),
        (lambda text: "x,y\n1,2\n", "no enumsr checkpoint"),
    ],
)
def test_a_damaged_checkpoint_is_refused_and_kept(damage, cause, tmp_path):
    fitted("exhaustive", budget=100, checkpoint=(path := tmp_path / "progress"))
    path.write_text(damaged := damage(path.read_text()))
    with pytest.raises(InputError, match=cause):
        fitted("exhaustive", checkpoint=path)
    assert path.read_text() == damaged


def test_a_full_disk_costs_only_the_checkpoint(tmp_path, monkeypatch):
    def no_space(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", no_space)
    assert fitted("exhaustive", checkpoint=tmp_path / "progress") == fitted("exhaustive")
    assert not list(tmp_path.iterdir())


def test_two_runs_on_one_checkpoint_keep_the_first_owner_and_the_most_work(tmp_path):
    path = tmp_path / "progress"
    ours, twin, other = (Checkpoint(path, {"data": data}, read_states) for data in "aab")
    ours.save([None], 50, 40)
    twin.save([object()], 20, 10)  # which cannot be encoded, and need not be
    other.save([None], 90, 80)
    assert Checkpoint(path, {"data": "a"}, read_states).progress(None) == ([None], 50, 40)


def test_a_checkpoint_of_format_1_still_opens():
    path = ROOT / "tests/data/checkpoint-1.json"
    stored = json.loads(path.read_text())
    (state,) = stored_states(path)
    assert len(state.archive) == len(stored["states"][0]["archive"]) > 1
    assert list(state.spent) == stored["states"][0]["bill"]
    shared, before = state.shared, stored["states"][0]["campaign"]
    assert [entry.fit.loss for entry in shared.waiting] == [fit[2] for fit, *_ in before["waiting"]]
    assert [len(job.entries) for job in shared.under_way] == [
        len(job["tickets"]) for job in before["under_way"]
    ]
    assert shared.visits.loss.tolist() == before["visits"][4]


@pytest.mark.parametrize("version", [1, 2])
def test_a_search_goes_on_from_a_stored_checkpoint(tmp_path, version):
    copy = tmp_path / "progress"
    copy.write_bytes((ROOT / f"tests/data/checkpoint-{version}.json").read_bytes())
    options = "--jobs 1 --budget 20000 --top 1 --max-size 12 --json --checkpoint"
    done = subprocess.run(
        command(ROOT / "examples/cooling.csv", options, copy), capture_output=True
    )
    assert b"Continuing from" in done.stderr
    assert json.loads(done.stdout)["work"] >= 20_000


def command(table, options, *more):
    return [sys.executable, "-m", "enumsr", "fit", str(table), *options.split(), *map(str, more)]


def stored_work(path):
    return json.loads(path.read_text())["work"] if path.exists() else 0


@pytest.mark.slow
def test_a_killed_run_and_a_terminated_one_lose_nothing(tmp_path):
    table, path = tmp_path / "table.csv", tmp_path / "progress"
    np.savetxt(table, np.c_[X, Y][:20], delimiter=",", header="a,b,y", comments="")
    plain = command(table, "--grammar trees --exhaustive --max-size 7 --budget 50000 --json")
    for number, status in ((signal.SIGKILL, -9), (signal.SIGTERM, 130)):
        before = stored_work(path)
        arguments = [*plain, "--checkpoint", path, "--jobs", "1"]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE) as run:
            while stored_work(path) == before and run.poll() is None:
                time.sleep(0.01)
            run.send_signal(number)
            output = run.communicate()[0]
        assert run.returncode == status
    assert json.loads(output)["work"] == stored_work(path)
    assert subprocess.check_output([*plain, "--checkpoint", path]) == subprocess.check_output(plain)


@pytest.mark.slow
def test_helpers_change_nothing_even_when_they_die(monkeypatch):
    started, finished, run = [], [], Helper.run

    def dies_after_one_job(self, job, data):
        started.append(job)
        finished.append(run(self, job, data))
        self.kill()
        return finished[-1]

    # However slowly the helper starts, the first job is left to it.
    monkeypatch.setattr("enumsr.runtime.local.LocalWorkers._take_back", lambda *_: None)
    monkeypatch.setattr(Helper, "run", dies_after_one_job)
    assert fitted("guided", n_jobs=2) == fitted("guided")
    assert len(finished) == 1 < len(started)


def test_an_enumeration_without_room_still_fits_every_formula(monkeypatch):
    roomy = json.loads(fitted("exhaustive", budget=None))
    monkeypatch.setattr(Memory, "enumeration", 15_000)
    cramped = json.loads(fitted("exhaustive", budget=None))
    assert (cramped["formula"], cramped["exhaustive_size"]) == (roomy["formula"], 6)
    assert cramped["counts"]["fits"] > roomy["counts"]["fits"]


@pytest.mark.parametrize(
    ("size", "total"),
    [("2GB", 2e9), ("1.5 g", 1.5e9), ("512MiB", 2**29), (10**9, 1e9), (8e8, 8e8)],
)
def test_sizes_of_memory(size, total):
    assert Memory.of(size).total == total


@pytest.mark.parametrize("size", ["", "lots", "-1GB", "100MB", 2, float("inf"), None])
def test_other_sizes_are_refused(size):
    with pytest.raises(InputError, match="memory"):
        Memory.of(size)


def test_a_release_with_another_order_of_formulas_skips_none(tmp_path, monkeypatch):
    fitted("exhaustive", budget=2000, checkpoint=(path := tmp_path / "progress"))
    (before,) = stored_states(path)
    alternatives = Grammar.alternatives
    monkeypatch.setattr(Grammar, "alternatives", lambda *given: alternatives(*given)[::-1])
    resumed = json.loads(fitted("exhaustive", budget=None, checkpoint=path))["counts"]["fits"]
    fresh = json.loads(fitted("exhaustive", budget=None))["counts"]["fits"]
    assert resumed >= fresh + before.spent.fits // 2 > fresh
