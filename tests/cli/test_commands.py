import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import click
import numpy as np
import pytest
from click.testing import CliRunner

from enumsr.cli.main import main
from enumsr.fitting.losses import LOSSES
from enumsr.search.loop import Search
from tests.reference import text_size

PLANETS = str(Path(__file__).parents[2] / "examples/planets.csv")


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    generator = np.random.default_rng(0)
    a, b = generator.uniform(1, 3, (2, 600))
    y = 2.7 * a * np.exp(-0.8 * b) + generator.normal(0, 0.02, 600)
    path = tmp_path_factory.mktemp("tables") / "noisy.csv"
    np.savetxt(path, np.column_stack([a, b, y]), delimiter=",", header="a,b,y", comments="")
    return str(path)


def run(*arguments, **options):
    return CliRunner().invoke(main, list(arguments), catch_exceptions=False, **options)


def fit_json(*arguments):
    return json.loads(run("fit", *arguments, "--json", "--jobs", "1").stdout)


def test_finds_keplers_third_law():
    result = run("fit", PLANETS, "--budget", "5000", "--jobs", "1")
    assert result.exit_code == 0
    assert "Left out 1 text column(s): 'planet'" in result.stderr
    marked = next(line for line in result.stdout.splitlines() if line.startswith("*"))
    assert marked.endswith(" distance**1.5")


def test_json_has_the_documented_keys(noisy):
    result = fit_json(noisy, "--budget", "3000", "--top", "4")
    assert (result["rows"], result["variables"]) == (600, {"a": "a", "b": "b"})
    assert (result["stop_reason"], len(result["ranking"])) == ("budget", 4)
    assert result["formula"] == result["ranking"][0]["formula"]
    for estimate, truth in zip(result["coefficients"].values(), (2.7, -0.8), strict=True):
        assert abs(estimate["value"] - truth) < 4 * estimate["stderr"] < 0.1
    keys = ["formula", "size", "n_coefficients", "description_length", "row", "rmse", "test_rmse"]
    for row in result["front"]:
        assert list(row) == keys
        assert row["size"] == text_size(row["formula"])


def test_json_is_byte_identical_across_jobs_and_hash_seeds(noisy):
    def output(jobs, seed):
        command = [sys.executable, "-m", "enumsr", "fit", noisy, "--json", "--budget", "16000"]
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        return subprocess.check_output([*command, "--jobs", jobs], env=environment)

    assert output("1", "0") == output("3", "1")


def test_a_timed_run_replays_with_its_budget(noisy):
    timed = fit_json(noisy, "--time-limit", "0.3")
    assert timed["stop_reason"] == "time"
    assert fit_json(noisy, "--budget", str(timed["work"])) == {**timed, "stop_reason": "budget"}


def test_ctrl_c_prints_the_best_so_far_and_replays(noisy, monkeypatch):
    step = Search.step

    def interrupted_step(search):
        if search.work > 500:
            signal.raise_signal(signal.SIGINT)
        step(search)

    with monkeypatch.context() as patch:
        patch.setattr(Search, "step", interrupted_step)
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        result = run("fit", noisy, "--json")
        signal.signal(signal.SIGINT, previous)
    cut = json.loads(result.stdout)
    assert (result.exit_code, cut["stop_reason"]) == (130, "interrupted")
    assert fit_json(noisy, "--budget", str(cut["work"])) == {**cut, "stop_reason": "budget"}


def test_reads_standard_input_and_keeps_markup_as_text():
    table = "[bold]x[/],:smile: y\n" + "".join(f"{k},{3 * k * k}\n" for k in range(1, 9))
    output = run("fit", "-", input=table).stdout
    assert ":smile: y = 3*" in output
    assert "the column '[bold]x[/]'" in output
    assert "The fit is exact" in output


def test_redirected_output_is_utf8_under_any_locale(tmp_path):
    rows = "".join(f"a,{k},{3 * k}\n" for k in range(1, 9))
    (tmp_path / "t.csv").write_text("名,ΔT,温度\n" + rows, encoding="utf-8")
    command = [sys.executable, "-m", "enumsr", "fit", tmp_path / "t.csv", "--budget", "50"]
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}  # as Windows has for a pipe
    done = subprocess.run(command, env=environment, capture_output=True, check=True)
    assert "温度 = 3*ΔT" in done.stdout.decode()
    assert "'名'" in done.stderr.decode()


def test_a_form_is_not_expanded_as_a_glob_on_windows(noisy, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kappa").touch()
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["enumsr", "fit", noisy, "--form", "k*a", "--json"])
    main(standalone_mode=False)
    assert json.loads(capsys.readouterr().out)["formula"].endswith("*a")


def test_exhaustive(noisy):
    result = fit_json(noisy, "--exhaustive", "--max-size", "8")
    assert (result["stop_reason"], result["exhaustive_size"]) == ("exhausted", 8)
    assert max(row["size"] for row in result["front"]) == 8
    assert "*a*exp(-0." in result["formula"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit", "nowhere.csv"], "cannot read 'nowhere.csv'"),
        (["fit", PLANETS, "--target", "mass"], "no column 'mass'"),
        (["fit", PLANETS, "--exhaustive"], "needs a maximum size"),
        (["enumerate", "--grammar", PLANETS], "planets.csv"),
    ],
)
def test_bad_input_exits_with_2(arguments, message):
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_blamed_on_the_output():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "enumsr", "enumerate", "--max-size", "3"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr == "Error: cannot write the output: No space left on device\n"


def test_another_failure_of_the_system_is_not_blamed_on_the_output(monkeypatch):
    def too_many_files(_):
        raise OSError(24, "Too many open files")

    monkeypatch.setattr(Search, "step", too_many_files)
    result = run("fit", PLANETS)
    assert result.exit_code == 2
    assert result.stderr.endswith("Error: [Errno 24] Too many open files\n")


def test_the_choices_are_listed_from_their_registries(monkeypatch):
    monkeypatch.setitem(LOSSES, "laplace", LOSSES["robust"])
    assert {"poisson", "laplace"} < set(run("fit", "--loss", "list").stdout.split())
    assert "level-set" in run("density", "--support", "list").stdout.split()


def test_enumerate_lists_and_counts():
    options = ["enumerate", "--grammar", "classic", "--variables", "2", "--max-size", "7"]
    bodies = ["x0", "x1", "x0**2", "x0*x1", "x1**2"]
    assert sorted(run(*options).stdout.splitlines()) == sorted(f"c0*{b} + c1" for b in bodies)
    assert run(*options, "--count").stdout == "5\n"


def modules_imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "enumsr", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_a_fit_does_not_wait_for_libraries_that_it_does_not_use():
    imported = modules_imported_by("fit", PLANETS, "--budget", "50")
    assert "numba" in imported
    assert not imported & {"sklearn", "pandas", "sympy", "matplotlib", "scipy.stats"}


def test_the_help_waits_for_no_library_but_click():
    assert modules_imported_by("fit", "--help") & {"click", "numpy", "numba", "rich"} == {"click"}
