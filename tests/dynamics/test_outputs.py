import ctypes
import io
import json
import logging
import pickle
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.integrate import solve_ivp

from enumsr import SymbolicODE, load
from enumsr.cli.main import main

TIMES = np.linspace(0, 8, 80)


def run(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)


@pytest.fixture(scope="module")
def table():
    def rates(time, state):
        return [state[1], np.cos(time) - 3 * state[0] - 0.4 * state[1]]

    x, v = solve_ivp(rates, (0, 8), [1, 0.5], t_eval=TIMES, rtol=1e-10).y
    noise = np.random.default_rng(0).normal(0, 0.02, (2, 80))
    return pd.DataFrame(
        {"t (s)": TIMES, "state": x + noise[0], "<v>": v + noise[1], "u": np.cos(TIMES)}
    )


@pytest.fixture(scope="module")
def model(table):
    model = SymbolicODE(form=["v", "a*u - b*state - c*v"], inputs="u")
    return model.fit(table[["state", "<v>", "u"]], table["t (s)"])


def test_simulate_the_export_and_the_command_agree(model, table, tmp_path):
    start = table.loc[0, ["state", "<v>"]]
    expected = model.simulate(start, TIMES, table)
    exec(model.export("python"), scope := {})
    exported = solve_ivp(
        scope["rates"], (0, 8), start, t_eval=TIMES, args=[np.cos], rtol=1e-9, atol=1e-9
    )
    np.testing.assert_allclose(exported.y.T, expected, atol=1e-5)
    model.save(path := tmp_path / "model.json")
    printed = run("predict", path, "-", input=table[::-1].to_csv(index=False)).stdout
    np.testing.assert_allclose(
        pd.read_csv(io.StringIO(printed))[::-1], np.c_[TIMES, expected], atol=1e-8
    )
    for stored in (load(path), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(stored.predict(table), model.predict(table))


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_c_function_gives_the_rates(model, tmp_path):
    command = ["cc", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-xc", "-", "-lm"]
    subprocess.run(
        [*command, "-o", tmp_path / "f.so"], input=model.export("c").encode(), check=True
    )
    pair = ctypes.c_double * 2
    rates = ctypes.CDLL(str(tmp_path / "f.so")).rates
    rates(ctypes.c_double(0), pair(0.3, -2), pair(0.7, 0), out := pair())
    np.testing.assert_allclose([[*out]], model.predict([[0.3, -2, 0.7]]))


def test_the_report_keeps_names_as_text(model, table, tmp_path):
    model.save(tmp_path / "model.json")
    table.to_csv(tmp_path / "rows.csv", index=False)
    run("report", tmp_path / "model.json", tmp_path / "rows.csv", "--output", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "&lt;v&gt;" in page and "<v>" not in page


def test_an_equation_of_second_order_is_written_as_one(table):
    model = SymbolicODE(form="x'' = cos(t) - b*x - c*dx/dt").fit(
        pd.DataFrame({"x": table["state"]}), TIMES
    )
    assert (
        model.latex().startswith(r"\frac{d^2\,x}{d\,t^2} &= ") and r"\frac{d\,x}" in model.latex()
    )
    assert model.result_.chosen.starts[0] == pytest.approx([1, 0.5], abs=0.03)


def test_a_run_repeats_on_any_workers_and_resumes(table, tmp_path, caplog):
    def output(**settings):
        model = SymbolicODE(**{"budget": 14_000, "n_jobs": 1} | settings)
        return json.dumps(model.fit(table[["state", "<v>"]], TIMES).result_.as_json())

    whole = output()
    output(budget=9000, checkpoint=tmp_path / "progress")
    logging.getLogger("enumsr").addHandler(caplog.handler)
    with caplog.at_level(logging.INFO, "enumsr"):
        assert output(n_jobs=2, checkpoint=tmp_path / "progress") == whole
    assert "Continuing from" in caplog.text
