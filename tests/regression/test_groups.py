import io
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.optimize import minimize_scalar

from enumsr import InputError, SymbolicRegressor, load
from enumsr.cli.main import main

HEIGHTS = {"a": 8.0, "b": 11.0, "c": 15.0, "d": 9.5, "e": 13.0}


def run(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


@pytest.fixture(scope="module")
def table():
    generator = np.random.default_rng(2)
    table = pd.DataFrame({"t": np.tile(np.linspace(0, 6, 8), 5), "run": np.repeat([*HEIGHTS], 8)})
    clean = table["run"].map(HEIGHTS) * np.exp(-0.4 * table["t"])
    return table.assign(y=clean * (1 + generator.normal(0, 0.02, 40)))


@pytest.fixture(scope="module")
def model(table):
    model = SymbolicRegressor(by="run", require="dy/dt <= 0", budget=2500, n_jobs=1)
    return model.fit(table[["t", "run"]], table["y"])


def lines(seed, groups, rows):
    """Return lines of one slope, and their intercepts."""
    generator = np.random.default_rng(seed)
    X = np.c_[np.tile(np.arange(rows), groups), np.repeat(np.arange(groups), rows)]
    intercepts = generator.normal(0, 1, groups)
    return X, intercepts[X[:, 1]] + 2 * X[:, 0] + generator.normal(0, 1, len(X)), intercepts


def test_the_law_and_what_differs_are_found(model):
    assert model.law_["name"] == "Exponential decay"
    for label, height in HEIGHTS.items():
        (own,) = model.by_["values"][label].values()
        assert abs(own["value"] - height) < 3 * own["stderr"] < 0.05 * height
    assert model.result_.chosen.checks == {"dy/dt <= 0": "proved"}


def test_the_formula_the_export_and_a_saved_model_agree_with_predict(model, table, tmp_path):
    (name,) = model.by_["spreads"]
    own = table["run"].map(lambda label: model.by_["values"][label][name]["value"])
    exec(model.export("python"), scope := {})
    model.save(tmp_path / "model.json")
    found = [
        eval(model.formula_, {"exp": np.exp, "t": table["t"], name: own}),
        scope["predict"](table["t"], own),
        load(tmp_path / "model.json").predict(table[["run", "t"]]),
    ]
    np.testing.assert_allclose(found, [model.predict(table[["t", "run"]])] * 3, 1e-12)


def test_a_new_group_gets_typical_values_a_wider_interval_and_a_notice(model):
    rows = pd.DataFrame({"t": [0, 0], "run": ["b", "new"]})
    with pytest.warns(UserWarning, match="new group"):
        (_, typical), (known, new) = model.predict(rows), model.predict_interval(rows)
    assert typical == pytest.approx(11, rel=0.05) and np.ptp(known) < 1
    assert 0 < new[0] < min(HEIGHTS.values()) and new[1] > max(HEIGHTS.values())


def test_a_linear_model_matches_restricted_maximum_likelihood():
    X, y, _ = lines(0, 12, 4)
    model = SymbolicRegressor(form="a + b*x0", by=1, shared="b", loss="squared").fit(X, y)
    design, member = np.c_[np.ones(48), X[:, 0]], np.eye(12)[X[:, 1]]

    def solved(ratio):
        precision = np.linalg.inv(np.eye(48) + ratio * member @ member.T)
        information = design.T @ precision @ design
        typical = np.linalg.solve(information, design.T @ precision @ y)
        pulls = precision @ (y - design @ typical)
        volume = np.linalg.slogdet(information)[1] - np.linalg.slogdet(precision)[1]
        return 46 * np.log(y @ pulls) + volume, typical[0] + ratio * member.T @ pulls

    ratio = minimize_scalar(lambda ratio: solved(ratio)[0], bounds=(0.01, 100)).x
    found = [model.by_["values"][str(group)]["a"]["value"] for group in range(12)]
    np.testing.assert_allclose(found, solved(ratio)[1], atol=0.02)


def test_small_groups_borrow_from_the_others_and_their_errors_are_true():
    X, y, intercepts = lines(1, 300, 3)
    by = SymbolicRegressor(form="a + b*x0", by=1).fit(X, y).by_
    assert [*by["spreads"]] == ["a"] and by["spreads"]["a"] == pytest.approx(1, abs=0.15)
    values, errors = np.transpose([[*by["values"][str(k)]["a"].values()] for k in range(300)])
    alone = (y - 2 * X[:, 0]).reshape(300, 3).mean(axis=1)
    assert np.std(values - intercepts) < 0.95 * np.std(alone - intercepts)
    assert np.std((values - intercepts) / errors) == pytest.approx(1, abs=0.12)


def test_the_command_names_a_telling_label_and_then_takes_it(table, tmp_path):
    table.to_csv(path := tmp_path / "runs.csv", index=False)
    assert "add --by run" in run("fit", path, "--form", "a*exp(-k*t)").stdout
    files = "--output", tmp_path / "model.json", "--report", tmp_path / "report.html"
    result = json.loads(
        run("fit", path, "--form", "a*exp(-k*t)", "--by", "run", "--json", *files).stdout
    )
    assert result["by"]["column"] == "run" and result["formula"].startswith("a*exp(-0.")
    assert "Coefficients by group" in (tmp_path / "report.html").read_text()
    predicted = run("predict", tmp_path / "model.json", "-", input="t,run\n0,c\n0,z\n")
    own, _ = pd.read_csv(io.StringIO(predicted.stdout))["y"]
    assert own == pytest.approx(result["by"]["values"]["c"]["a"]["value"])
    assert "1 row(s) are of a new group" in predicted.stderr


def test_no_formula_bends_through_id_numbers(table):
    X = np.c_[table["t"], table["run"].map({"a": 1, "b": 4, "c": 2, "d": 5, "e": 3})]
    result = SymbolicRegressor(budget=4000, n_jobs=1).fit(X, table["y"]).result_
    along_ids = result.predict(np.array([np.zeros(5), np.arange(1.0, 6)]))
    assert np.count_nonzero(np.diff(np.sign(np.diff(along_ids)))) <= 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"by": "nope"}, "nope"),
        ({"by": "y"}, "two rows each"),
        ({"by": "run", "shared": "q"}, "no coefficient"),
        ({"by": "run", "loss": "robust"}, "robust"),
    ],
)
def test_bad_groupings_are_refused(table, settings, message):
    X = table[["t", "y" if settings["by"] == "y" else "run"]]
    with pytest.raises(InputError, match=message):
        SymbolicRegressor(form="a*exp(-k*t)", **settings).fit(X, table["y"].to_numpy())


def test_errors_in_x_are_corrected_within_each_group():
    generator = np.random.default_rng(0)
    groups = np.repeat(np.arange(6), 150)
    x = 10 * groups + generator.normal(0, 1, 900)
    y = 2 * x + generator.normal(0, 9, 6)[groups] + generator.normal(0, 0.3, 900)
    X = np.c_[x + generator.normal(0, 0.6, 900), groups]
    model = SymbolicRegressor(form="a*x0 + b", by=1, shared="a").fit(
        X, y, sigma=0.3, sigma_x={0: 0.6}
    )
    assert model.coefficients_["a"]["value"] == pytest.approx(2, abs=0.12)
    assert model.result_.chosen.chi2.p_value > 0.001


def test_a_misfit_to_error_bars_shows_in_chi_squared():
    X, y, _ = lines(0, 12, 8)
    model = SymbolicRegressor(form="a + b*x0", by=1)
    assert 0.01 < model.fit(X, y, sigma=1.0).result_.chosen.chi2.p_value < 0.99
    assert model.fit(X, y, sigma=0.3).result_.chosen.chi2.p_value < 1e-9


def test_a_requirement_that_rules_out_the_best_fit_has_a_cost(table):
    model = SymbolicRegressor(form="a*exp(-k*t)", by="run", require="y <= 14")
    assert model.fit(table[["t", "run"]], table["y"]).result_.requirement_costs["y <= 14"] > 20


def test_groups_that_differ_by_decades_keep_their_sign():
    X = np.c_[np.tile(np.arange(1.0, 7), 4), np.repeat(np.arange(4), 6)]
    y = X[:, 0] * 10 ** (X[:, 1] - 2) * np.random.default_rng(0).normal(1, 0.01, 24)
    model = SymbolicRegressor(form="a*x0", by=1).fit(X, y)
    with pytest.warns(UserWarning, match="new group"):
        ((low, high),) = model.predict_interval([[1, np.nan]])
    assert 0 <= low < 0.01 and high > 10 and not model.result_.estimates.undetermined


def test_the_place_of_a_jump_is_refused(table):
    with pytest.raises(InputError, match="place of the jump"):
        SymbolicRegressor(form="a + b*step(t - c)", by="run").fit(table[["t", "run"]], table["y"])


@pytest.mark.parametrize("shared", ["p", "q"])
def test_a_shared_rate_is_the_one_that_the_groups_share(shared):
    generator = np.random.default_rng(0)
    t, group = np.tile(np.geomspace(0.2, 20, 10), 6), np.repeat(np.arange(6), 10)
    fast = generator.lognormal(0.5, 0.5, 6)[group]
    y = 9 * (np.exp(-0.1 * t) - np.exp(-fast * t)) + generator.normal(0, 0.05, 60)
    form = "a*(exp(-p*x0) - exp(-q*x0))"
    model = SymbolicRegressor(form=form, by=1, shared=shared, loss="squared")
    assert model.fit(np.c_[t, group], y).coefficients_[shared]["value"] == pytest.approx(0.1, 0.02)
