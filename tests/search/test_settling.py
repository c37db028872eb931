"""A search under the default budget ends once more work is unlikely to change its answer."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from enumsr import SymbolicRegressor
from enumsr.expression.tree import variable
from enumsr.fitting.likelihoods import Gaussian
from enumsr.fitting.observations import observe
from enumsr.runtime.memory import Memory
from enumsr.search import options
from enumsr.search.rows import RowSchedule
from enumsr.search.state import LoopState

X = np.linspace(1, 9, 30)[:, None]
NOISE = np.random.default_rng(0).normal(0, 0.05, 30)
Y = 4 * X[:, 0] / (2 + X[:, 0]) + NOISE


def test_a_noisy_law_settles_and_its_work_replays_it():
    model = SymbolicRegressor().fit(X, Y)
    assert model.result_.stop_reason == "settled"
    assert model.result_.work < 0.3 * options.DEFAULT_BUDGET
    replayed = SymbolicRegressor(budget=model.result_.work, n_jobs=1).fit(X, Y)
    assert [row.formula for row in replayed.front_] == [row.formula for row in model.front_]


def test_a_table_with_units_and_an_outlier_settles():
    table = pd.read_csv(Path(__file__).parents[2] / "examples/assay.csv", comment="#")
    result = SymbolicRegressor().fit(table.iloc[:, :1], table.iloc[:, 1]).result_
    assert (result.stop_reason, result.chosen.law.name) == ("settled", "Michaelis–Menten")  # noqa: RUF001


def test_a_given_budget_is_spent():
    result = SymbolicRegressor(budget=14_000, n_jobs=1).fit(X, Y).result_
    assert (result.stop_reason, result.work >= 14_000) == ("budget", True)


def test_a_target_that_nothing_explains_does_not_settle(monkeypatch):
    monkeypatch.setattr(options, "DEFAULT_BUDGET", 14_000)
    assert SymbolicRegressor(n_jobs=1).fit(X, NOISE).result_.stop_reason == "budget"


@pytest.mark.parametrize(("share", "is_noise"), [(1, True), (1e-4, False)])
def test_what_a_close_fit_leaves_of_a_computed_target_is_no_noise(share, is_noise):
    rows = observe(X.T, X[:, 0] + share * NOISE)
    schedule = RowSchedule(rows, [Gaussian()], Memory.of("2GB"), LoopState(0, 0))
    assert schedule.leaves_only_noise(variable(0)) == is_noise
