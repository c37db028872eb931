import io
import json
import os
import pickle
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from enumsr import InputError, SymbolicDensity, SymbolicRegressor, load
from enumsr.cli.main import main
from enumsr.io.models import read_model

STORED = Path(__file__).parents[1] / "data"


def run(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


def table(result):
    return pd.read_csv(io.StringIO(result.stdout), dtype=object).map(float)


@pytest.fixture(scope="module")
def frame():
    generator = np.random.default_rng(0)
    t = generator.gamma(3, size=1500)
    return pd.DataFrame({"t (s)": t, "=v": 2 * t + generator.normal(size=1500)})


@pytest.fixture(scope="module")
def path(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("samples") / "sample.csv"
    frame.assign(site="A", year=2000 + frame.index % 3).to_csv(path)
    return path


def test_a_density_from_file_to_draws(path, frame, tmp_path):
    quick = ("--budget", 1000, "--top", 1, "--jobs", 1)
    result = run("density", path, *quick, "--output", tmp_path / "m.json")
    for text in ("p(t, v) = ", "Support: t >= 0", "held-out rows", "Direct dependences: t - v"):
        assert text in result.stdout
    assert "Left out 1 discrete (at most 12 distinct values) column(s): 'year'" in result.stderr
    model = load(tmp_path / "m.json")
    logs = table(run("predict", tmp_path / "m.json", path))["log_density"]
    np.testing.assert_allclose(logs, model.score_samples(frame[["=v", "t (s)"]]), rtol=1e-12)
    assert logs.sum() == pytest.approx(model.ranking_[0].log_likelihood)
    draws = table(run("sample", tmp_path / "m.json", "-n", 7, "--seed", 4))
    assert list(draws) == ["t (s)", "'=v"]
    np.testing.assert_array_equal(draws, model.sample(7, random_state=4))


@pytest.mark.slow
def test_density_json_is_byte_identical_across_jobs_and_hash_seeds(path):
    def output(jobs, seed):
        options = ["--json", "--budget", "2000", "--top", "1"]
        command = [sys.executable, "-m", "enumsr", "density", path, *options]
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        return subprocess.check_output([*command, "--jobs", jobs], env=environment)

    first = output("1", "0")
    assert first == output("2", "1")
    assert {"size", "n_coefficients", "log_likelihood"} < set(json.loads(first)["front"][0])


@pytest.mark.slow
def test_a_timed_density_replays_with_its_budget(path):
    command = ("density", path, "--columns", "t (s)", "--bounds", "t (s)=0:", "--json", "--jobs", 1)
    timed = json.loads(run(*command, "--time-limit", 0.2).stdout)
    replayed = json.loads(run(*command, "--budget", timed["work"]).stdout)
    assert replayed == {**timed, "stop_reason": "budget"}


def test_a_saved_fit_predicts_by_name(path, frame, tmp_path):
    run("fit", path, "--target", "=v", "--budget", 500, "--output", tmp_path / "m.json")
    result = run("predict", tmp_path / "m.json", "-", input="other,t (s)\n9,1.5\n9,\n9,3\n")
    model = load(tmp_path / "m.json")
    expected = model.predict(pd.DataFrame({"t (s)": [1.5, 3], "year": 0}))
    np.testing.assert_array_equal(table(result)["'=v"], [expected[0], np.nan, expected[1]])
    assert run("sample", tmp_path / "m.json").exit_code == 2
    assert "no column 't (s)'" in run("predict", tmp_path / "m.json", "-", input="a\n1\n").stderr


def test_models_survive_saving_and_pickling(frame, tmp_path):
    X = frame.to_numpy()[:300]
    density = SymbolicDensity(budget=300, n_jobs=1, top=1, support="hull").fit(X)
    regressor = SymbolicRegressor(budget=300).fit(X[:, :1], X[:, 1])
    for model, values in (
        (density, lambda m: m.score_samples(X)),
        (regressor, lambda m: m.predict(X[:, :1])),
    ):
        model.save(tmp_path / "m.json")
        for copy in (load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
            np.testing.assert_array_equal(values(copy), values(model))
            assert (copy.result_, copy.latex()) == (model.result_, model.latex())


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("kind", ["fit", "density"])
def test_each_format_version_opens(kind, version):
    model = load(STORED / f"{kind}-{version}.json")
    expected = pd.read_csv(STORED / f"expected-{version}.csv")
    values = model.predict(expected) if kind == "fit" else model.score_samples(expected)
    ends = model.predict_interval(expected) if kind == "fit" else model.score_interval(expected)
    np.testing.assert_allclose([values, ends[:, 1]], expected[[kind, f"{kind}_high"]].T, rtol=1e-9)
    assert len(model.front_) > 1


def test_a_system_of_format_2_opens():
    model = load(STORED / "system-2.json")
    solution = model.simulate([50, 5], [0, 2])
    np.testing.assert_allclose(solution[-1], [150.480572, 15.853089], rtol=1e-5)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "[1, 2]", "no enumsr model"),
        (lambda text: text.replace('"version":1', '"version":3'), "version 3.*Upgrade"),
        (lambda text: text.replace('"mul"', '"system"'), "'system' with"),
        (lambda text: text.replace('["variable",0]', '["variable",7]'), "damaged"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(tmp_path, damage, message):
    (tmp_path / "m.json").write_text(damage((STORED / "fit-1.json").read_text()))
    with pytest.raises(InputError, match=message):
        load(tmp_path / "m.json")


def test_an_output_that_cannot_be_written_is_refused_first(path, tmp_path):
    before = path.read_bytes()
    for output in (tmp_path / "nowhere/m.json", tmp_path, path):
        result = run("density", path, "--output", output)
        assert (result.exit_code, result.stdout) == (2, "")
    assert path.read_bytes() == before


@pytest.mark.slow
def test_another_row_serves_predict_export_and_report(path, frame, tmp_path):
    saved, page = tmp_path / "m.json", tmp_path / "r.html"
    run("fit", path, "--target", "=v", "--columns", "t (s)", "--budget", 500, "--output", saved)
    constant, X = load(saved).select(1), frame[["t (s)"]]
    printed = table(run("predict", saved, path, "--row", 1, "--interval"))
    assert list(printed) == [f"'=v{end}" for end in ("", "_low", "_high", "_new_low", "_new_high")]
    ends = [constant.predict_interval(X, noise=noise) for noise in (False, True)]
    np.testing.assert_array_equal(printed, np.column_stack([constant.predict(X), *ends]))
    assert f"return {constant.formula_};" in run("export", saved, "--to", "c", "--row", 1).stdout
    run("report", saved, path, "--row", 1, "--output", page)
    assert "This is row 1." in page.read_text()
    assert "there is no row 99" in run("export", saved, "--to", "c", "--row", 99).stderr


def test_the_reported_command_replays_a_timed_run(path, tmp_path):
    options = ("--target", "=v", "--guess", "a*t + b", "--guess", "-t", "--test", path, "--json")
    timed = run("fit", path, *options, "--time-limit", 0.1, "--output", tmp_path / "m.json")
    command = shlex.split(read_model(tmp_path / "m.json").origin.command)
    replayed = json.loads(run(*command[1:], "--json").stdout)
    assert replayed == {**json.loads(timed.stdout), "stop_reason": "budget"}
    assert [row["test_rmse"] for row in replayed["front"]] == [
        row["rmse"] for row in replayed["front"]
    ]


def test_a_model_predicts_the_same_in_a_new_process(path, frame, tmp_path):
    model = SymbolicRegressor(budget=300).fit(frame[["t (s)"]], frame["=v"])
    model.save(tmp_path / "m.json")
    output = subprocess.check_output(
        [sys.executable, "-m", "enumsr", "predict", tmp_path / "m.json", path]
    )
    assert list(map(float, output.split()[1:])) == model.predict(frame[["t (s)"]]).tolist()


def test_a_form_takes_constant_columns_and_ignores_the_gaps_of_others():
    rows = "x,T,unused,y\n1,300,,600\n2,300,5,1200\n3,300,6,1800\n4,300,7,2400\n"
    printed = json.loads(run("fit", "-", "--form", "k*x*T", "--json", input=rows).stdout)
    assert (printed["rows"], printed["coefficients"]["k"]["value"]) == (4, pytest.approx(2))


@pytest.mark.parametrize("text", ["x,other\n,\n2,1\n,\n\n4,1\n,\n", 'x\n""\n2\n""\n4\n'])
def test_an_empty_record_keeps_its_place_among_the_predictions(text, tmp_path):
    x = pd.DataFrame({"x": [1.0, 2, 3, 5]})
    SymbolicRegressor(form="a*x").fit(x, 3 * x["x"]).save(tmp_path / "m.json")
    printed = table(run("predict", tmp_path / "m.json", "-", input=text))
    np.testing.assert_allclose(printed.iloc[:, 0], [np.nan, 6, np.nan, 12])


def test_a_saved_model_matches_columns_that_have_numbers_for_names(tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (9, 2)), columns=[10, 20])
    SymbolicRegressor(form="k*x0/x1**2").fit(X, X[10] / X[20] ** 2).save(tmp_path / "m.json")
    model = load(tmp_path / "m.json")
    np.testing.assert_allclose(model.predict(X[[20, 10]]), X[10] / X[20] ** 2)
    with pytest.raises(InputError, match="the model's are"):
        model.predict(X.set_axis([20, 30], axis=1))
