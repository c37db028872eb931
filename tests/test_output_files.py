import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from enumsr import InputError
from enumsr.output_files import check_replaceable, check_writable, write_atomically

PLANETS = Path(__file__).parents[1] / "examples/planets.csv"


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_linked_file_is_replaced_and_keeps_its_mode(tmp_path, mode):
    file, link = tmp_path / "file", tmp_path / "link"
    file.write_bytes(b"before")
    file.chmod(mode)
    link.symlink_to(file)
    write_atomically(link, b"after")
    assert (file.read_bytes(), stat.S_IMODE(file.stat().st_mode)) == (b"after", mode)
    assert link.is_symlink()
    assert sorted(tmp_path.iterdir()) == [file, link]


def test_a_pipe_is_written_into(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, b"model")
        assert reader.read() == b"model"
    assert pipe.is_fifo()
    with pytest.raises(InputError, match="not a plain file"):
        check_replaceable(pipe)


def test_standard_output_is_appended_to(tmp_path):
    (log := tmp_path / "log").write_text("earlier\n")
    command = [sys.executable, "-m", "enumsr", "fit", PLANETS, "--form", "a*distance**1.5"]
    with log.open("a") as output:
        subprocess.run([*command, "--output", "/dev/stdout"], stdout=output, check=True)
    earlier, model, equation, *_ = log.read_text(encoding="utf-8").splitlines()
    assert earlier == "earlier"
    assert model.startswith('{"format":"enumsr model"')
    assert equation.startswith("period (years) = ")


@pytest.mark.parametrize("destination", ["link", "nowhere/file"])
def test_a_link_that_leads_nowhere_is_refused_first(tmp_path, destination):
    (tmp_path / "link").symlink_to(destination)
    with pytest.raises(InputError, match="cannot write"):
        check_writable(tmp_path / "link", ())
