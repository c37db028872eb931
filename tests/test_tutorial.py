import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {name: (ROOT / f"docs/{name}.md").read_text() for name in ("tutorial", "odes")}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    return tmp_path


def printed_as_shown(page, folder):
    """Run a page's commands, and assert that each prints the lines below it."""
    blocks = "".join(re.findall(r"```console\n(.*?)```", page, re.DOTALL))
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
    for step in blocks.split("$ ")[1:]:
        command, *shown = step.splitlines()
        command = command.replace("enumsr ", f"'{sys.executable}' -m enumsr ")
        output = subprocess.check_output(command, shell=True, cwd=folder, env=environment).decode()
        for line in shown:
            assert line.removesuffix("...").replace(" ", "") in output.replace(" ", "")


@pytest.mark.parametrize(
    ("page", "report", "words"),
    [
        pytest.param("tutorial", "power.html", "This is row 2.", marks=pytest.mark.slow),
        ("odes", "predators.html", "phase portrait"),
    ],
)
def test_each_command_prints_what_the_page_shows(folder, page, report, words):
    printed_as_shown(PAGES[page], folder)
    assert words in (folder / report).read_text()


def test_the_readme_shows_what_the_demo_prints(folder):
    printed_as_shown((ROOT / "README.md").read_text(), folder)


def run_python_of(page):
    exec(re.search(r"```python\n(.*?)```", PAGES[page], re.DOTALL)[1], scope := {})
    return scope["model"]


def test_the_python_versions(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert run_python_of("tutorial").latex() in PAGES["tutorial"]
    assert (folder / "cooling.html").exists()
    assert run_python_of("odes").coefficients_["a"]["value"] == pytest.approx(0.9, abs=0.02)
