import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TEXT = (ROOT / "docs/tutorial.md").read_text()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    return tmp_path


def test_each_command_prints_what_the_tutorial_shows(folder):
    blocks = "".join(re.findall(r"```console\n(.*?)```", TEXT, re.DOTALL))
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
    for step in blocks.split("$ ")[1:]:
        command, *shown = step.splitlines()
        command = command.replace("enumsr ", f"'{sys.executable}' -m enumsr ")
        output = subprocess.check_output(command, shell=True, cwd=folder, env=environment).decode()
        for line in shown:
            assert line.removesuffix("...").replace(" ", "") in output.replace(" ", "")
    assert "This is row 2." in (folder / "power.html").read_text()


def test_the_python_version(folder, monkeypatch):
    monkeypatch.chdir(folder)
    exec(re.search(r"```python\n(.*?)```", TEXT, re.DOTALL)[1], scope := {})
    assert scope["model"].latex() in TEXT
    assert (folder / "cooling.html").exists()
