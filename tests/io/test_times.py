import json
import os

import pytest
from click.testing import CliRunner

from enumsr import InputError
from enumsr.cli.main import main


def table(times):
    return "t;y\n" + "".join(f"{time};{row**2}\n" for row, time in enumerate(times.split("|")))


def run(*words):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize(
    ("times", "scale", "values"),
    [
        ("2024-01-02|2024-01-01|2024-03-01", "days since 2024-01-01", [1, 0, 60]),
        ("01.02.2024|02.02.2024|01.03.2024", "days since 2024-02-01", [0, 1, 29]),
        ("01/02/2024|13/02/2024|01/03/2024", "days since 2024-02-01", [0, 12, 29]),
        ("2/1/2024|2/13/2024|3/1/2024", "days since 2024-02-01", [0, 12, 29]),
        ("1 Feb 2024|13-Feb-2024|1 Mar 2024", "days since 2024-02-01", [0, 12, 29]),
        ("2024年2月1日|2024年2月13日|2024年3月1日", "days since 2024-02-01", [0, 12, 29]),
        ("1. 2. 2024|13. 2. 2024|1. 3. 2024", "days since 2024-02-01", [0, 12, 29]),
        ("11:30 AM|12:00 PM|3:30 PM", "hours since 11:30:00", [0, 0.5, 4]),
        ("00:00:01|00:00:02.5|00:00:09", "seconds since 00:00:01", [0, 1.5, 8]),
        (
            "2024-03-31T01:50+01:00|2024-03-31T03:00+02:00|2024-03-31T01:20Z",
            "minutes since 2024-03-31 00:50:00+00:00",
            [0, 10, 30],
        ),
    ],
)
def test_times_become_elapsed_time(read, times, scale, values):
    names, columns, notices = read(table(times), columns="t")
    assert (names[0], columns[0]) == (f"t ({scale})", values)
    assert scale in notices


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ("01/02/2024|02/02/2024|03/02/2024", "row 2, column 't': '01/02/2024' reads in more"),
        ("24-01-15|24-01-16|24-01-17", "more than one order"),
        ("2024-01-01|2024-02-30|2024-03-01", "row 3, column 't': '2024-02-30' is not a date"),
        ("13/01/68|13/01/69|13/01/70", "may be in another century"),
        ("23:50|23:55|00:05", "row 4, column 't': '00:05' may be on the next day"),
        ("2024-01-01 10:00|2024-01-01 11:00|12:00", "lacks a date"),
    ],
)
def test_doubtful_times_are_refused(read, times, message):
    with pytest.raises(InputError, match=message):
        read(table(times), columns="t")


def test_later_files_keep_the_unit_and_the_origin(tmp_path):
    first, later, model = tmp_path / os.fsdecode(b"caf\xe9.csv"), tmp_path / "b", tmp_path / "m"
    first.write_text("day (UTC),y\n2020-01-01,1\n2020-01-03,5\n2020-01-04,7\n2020-01-09,17\n")
    later.write_text("day (UTC),y\n2020-01-11 00:00,21\n2020-01-11 12:00,22\n")
    options = ["--form", "a*day + b", "--test", later, "--output", model, "--json", "--jobs", 1]
    assert json.loads(run("fit", first, *options))["front"][0]["test_rmse"] < 1e-9
    assert list(map(float, run("predict", model, later).split()[1:])) == pytest.approx([21, 22])
    run("report", model, later, "--output", tmp_path / "r.html")
    assert "day (UTC, days since 2020-01-01)" in (tmp_path / "r.html").read_text()
