import io
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

from enumsr import SymbolicDensity
from enumsr.cli.main import main

LIVES = stats.weibull_min(1.5, scale=10).rvs(200, random_state=0).round(3)
CLASSES = "age_from,age_to,n\n,10,120\n10,20,410\n20,30,380\n30,50,350\n50,100,150\n100,Inf,18\n"


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def density(*arguments):
    return json.loads(run("density", *arguments, "--json", "--budget", 200, "--jobs", 1).stdout)


@pytest.fixture
def lives(tmp_path):
    is_censored = LIVES > 14
    marks = {
        "status": np.where(is_censored, 1, 2),
        "lost": np.where(is_censored, "TRUE", "FALSE"),
        "fate": np.where(is_censored, "alive", "dead"),
    }
    pd.DataFrame({"time": LIVES.clip(None, 14), **marks}).to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


@pytest.mark.parametrize("marks", ["status", "lost", "fate=alive", "time=14"])
def test_censored_values_however_they_are_marked(lives, marks):
    printed = density(lives, "--censored", marks, "--family", "weibull,gamma")
    model = SymbolicDensity(family=["Weibull", "gamma"])
    model.fit(LIVES.clip(None, 14), censored=LIVES > 14)
    assert printed["families"] == model.families_


@pytest.mark.slow
def test_quantiles_and_the_cdf_agree_from_a_saved_model(lives, tmp_path):
    model, points = tmp_path / "model.json", tmp_path / "points.csv"
    options = "--quantiles", "0.5,99%", "--box", "time=5:", "--output", model
    printed = density(lives, "--censored", "status", *options)
    assert all(q["low"] < q["value"] < q["high"] for q in printed["quantiles"])
    pd.DataFrame({"time": [*[q["value"] for q in printed["quantiles"]], 5]}).to_csv(points)
    table = pd.read_csv(io.StringIO(run("predict", model, points, "--cdf").stdout))
    assert table["sf"].tolist() == pytest.approx([0.5, 0.01, printed["box_probability"]])
    assert run("report", model, lives, "--output", tmp_path / "r.html").exit_code == 0
    assert "Named families" in (tmp_path / "r.html").read_text()


@pytest.mark.slow
def test_classes_may_be_open_at_both_ends(tmp_path):
    (path := tmp_path / "t.csv").write_text(CLASSES)
    options = "--bins", "age_from,age_to", "--weights", "n", "--report", tmp_path / "r.html"
    printed = density(path, *options)
    assert (printed["variables"], printed["family"]) == ({"age": "age"}, "log-normal")
    assert (printed["effective_rows"], printed["recording"]["classes"]) == (1428, 6)


def test_counts_are_said_to_be_counts_and_exported_as_such(tmp_path):
    path, model = tmp_path / "t.csv", tmp_path / "model.json"
    pd.DataFrame({"n": stats.poisson(2).rvs(300, random_state=0)}).to_csv(path, index=False)
    options = "--budget", 200, "--output", model, "--report", tmp_path / "r.html"
    text = run("density", path, *options).stdout
    assert "taken as counts" in text
    assert "The best family is 'Poisson'" in text
    exec(run("export", model, "--to", "python").stdout, exported := {})
    assert exported["density"](np.arange(-2, 40, 0.5)).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--quantiles", "99"], "levels between 0 and 1"),
        (["--censored", "fate"], "neither true nor false"),
        (["--censored", "status=x"], "'x' is none"),
        (["--bins", "time"], "takes two columns"),
        (["--box", "age=1:2"], "'age' is none of"),
        (["--discrete", "yes"], "counts are whole"),
        ([], "may be censored"),
    ],
)
def test_a_faulty_option_names_the_cause(lives, options, message):
    result = run("density", lives, *options)
    assert (result.exit_code, message in result.stderr) == (2, True)
