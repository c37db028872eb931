"""Both estimators among scikit-learn's tools, and with each library's tables."""

import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from enumsr import InputError, SymbolicDensity, SymbolicRegressor, load
from enumsr.density.options import DensityOptions
from enumsr.regression.options import Options
from enumsr.search import loop
from tests.reference import with_slow

A, B = np.random.default_rng(0).normal([[5], [20]], [[1], [3]], (2, 200))
X, Y = np.c_[A, B], 2 * A - B
TABLES = {
    "pandas": pd.DataFrame,
    "pyarrow": pa.table,
    "record batch": pa.record_batch,
    "polars": lambda columns: pytest.importorskip("polars").DataFrame(columns),
}
both = pytest.mark.parametrize("kind", [SymbolicRegressor, SymbolicDensity])


def quick(kind):
    return kind(budget=300, n_jobs=1, top=1)


def values(model, table):
    return (model.predict if isinstance(model, SymbolicRegressor) else model.score_samples)(table)


@cache
def values_from_arrays(kind):
    return values(quick(kind).fit(X, A), X)


@both
@pytest.mark.parametrize("library", TABLES)
def test_any_dataframe_matches_by_name_and_is_not_stored(kind, library, tmp_path):
    table = TABLES[library]({"a": A, "b": B})
    model = quick(kind).fit(table, table["a"])
    assert list(model.result_.variables) == ["a", "b"]
    stored = pickle.dumps(model)
    assert A[:4].tobytes() not in stored
    model.save(tmp_path / "model.json")
    shuffled = TABLES[library]({"note": ["text"] * len(A), "b": B, "a": A})
    for copy in (model, pickle.loads(stored), load(tmp_path / "model.json")):
        np.testing.assert_allclose(values(copy, shuffled), values_from_arrays(kind))
    with pytest.raises(ValueError, match="- b"):
        values(model, TABLES[library]({"a": A, "c": B}))


@both
def test_each_parameter_is_documented_and_has_the_default_of_the_command_line(kind):
    defaults = vars(Options() if kind is SymbolicRegressor else DensityOptions())
    assert kind().get_params() | {"checkpoint_per_search": False} == defaults
    assert [name for name in kind().get_params() if f"\n{name} : " not in kind.__doc__] == []
    assert kind("trees", 5, 1.0, 2).get_params()["n_jobs"] == 2


@both
def test_a_failed_fit_leaves_the_estimator_as_it_was(kind):
    table, model = pd.DataFrame({"a": A, "b": B}), quick(kind)
    with pytest.raises(InputError):
        model.fit(table, Y, sample_weight=[1, 2])
    with pytest.raises(NotFittedError):
        values(model, table)
    before = values(model.fit(table, Y), table)
    for other in (table[["b", "a"]], X[:, :1]):
        with pytest.raises(InputError):
            model.fit(other, Y, sample_weight=[1, 2])
        np.testing.assert_array_equal(values(model, table), before)


@both
def test_a_pipeline_transforms_the_test_rows(kind):
    scaled = StandardScaler().fit_transform(X)
    is_regressor = kind is SymbolicRegressor
    direct = quick(kind).fit(scaled, Y, test=(scaled[:50], Y[:50]) if is_regressor else scaled[:50])
    rows = {"X_val": X[:50]} | ({"y_val": Y[:50]} if is_regressor else {})
    with sklearn.config_context(enable_metadata_routing=True):
        model = quick(kind).set_fit_request(**dict.fromkeys(rows, True))
        make_pipeline(StandardScaler(), model, transform_input=["X_val"]).fit(X, Y, **rows)
    assert model.result_.test_rows == 50
    assert json.dumps(model.result_.as_json()) == json.dumps(direct.result_.as_json())


@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        (SymbolicRegressor, {"test": (X, Y)}),
        (SymbolicRegressor, {"X_val": X, "y_val": Y}),
        (SymbolicDensity, {"test": X}),
        (SymbolicDensity, {"X_val": X}),
    ],
)
def test_test_rows_that_bypass_a_transformer_are_refused(kind, rows):
    def routed(prefix):
        return {f"{prefix}__{name}": value for name, value in rows.items()}

    step = kind.__name__.lower()
    for last, prefix in [
        (quick(kind), step),
        (make_pipeline(quick(kind)), f"pipeline__{step}"),
        (GridSearchCV(quick(kind), {"top": [1]}, error_score="raise"), "gridsearchcv"),
    ]:
        with pytest.raises(InputError, match="transform_input"):
            make_pipeline(StandardScaler(), last).fit(X, Y, **routed(prefix))
    untransformed = make_pipeline("passthrough", quick(kind)).fit(X, Y, **routed(step))
    assert untransformed[-1].result_.test_rows == len(X)


def test_a_test_target_that_bypasses_a_transformer_is_refused():
    model = TransformedTargetRegressor(quick(SymbolicRegressor), transformer=StandardScaler())
    with pytest.raises(InputError, match="holdout"):
        model.fit(X, Y, test=(X, Y))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"X_val": X}, "together"),
        ({"y_val": Y}, "together"),
        ({"test": (X, Y), "X_val": X, "y_val": Y}, "not both"),
    ],
)
def test_test_rows_are_given_whole_and_once(rows, message):
    with pytest.raises(InputError, match=message):
        quick(SymbolicRegressor).fit(X, Y, **rows)


@pytest.mark.parametrize("kind", with_slow([SymbolicRegressor, SymbolicDensity], [SymbolicDensity]))
def test_each_fold_has_a_checkpoint(kind, tmp_path):
    def scores(model):
        return cross_val_score(model, X[:, :1], Y, cv=2, error_score="raise")

    saving = quick(kind).set_params(checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(scores(saving), scores(quick(kind)))
    assert len(list(tmp_path.glob("run.*"))) == 2


def test_a_grid_search_continues_from_its_checkpoints(tmp_path, monkeypatch):
    model = quick(SymbolicRegressor).set_params(
        grammar="trees", exhaustive=True, checkpoint=tmp_path / "run"
    )
    grid = GridSearchCV(model, {"max_size": [3, 4]}, cv=2, error_score="raise")
    first = grid.fit(X, Y).cv_results_["mean_test_score"]
    assert len(list(tmp_path.iterdir())) == 2 * 2 + 1
    monkeypatch.delattr(loop.Search, "step")
    np.testing.assert_array_equal(grid.fit(X, Y).cv_results_["mean_test_score"], first)


def test_draws_without_a_seed_follow_numpys_global_state():
    model = quick(SymbolicDensity).fit(pa.chunked_array([A]))
    np.random.seed(3)
    first, second = model.sample(5), model.sample(5)
    np.testing.assert_array_equal(first, model.sample(5, np.random.RandomState(3)))
    assert not np.array_equal(first, second)
