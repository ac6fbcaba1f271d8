"""`bench` measures what it says. No time is judged here."""

import subprocess
import sys

import pytest

from point_perception.benchmark.suite import PARTS, busy_cores
from point_perception.benchmark.timing import against_fastest
from point_perception.cli.app import main


def bench(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["bench", "--backend", "cpu", "--seconds", "0", *arguments])
    return stop.value.code


def test_every_contender_runs_equally_often():
    calls = []
    line = against_fastest("work", 2, lambda: calls.append("ours"), {"peer": lambda: calls.append("peer")}, 0)
    assert calls == ["ours", "peer"] * 6
    assert line.ratio == line.theirs.median / line.ours.median


@pytest.mark.slow
def test_every_row_is_reported(capsys):
    pytest.importorskip("fpsample")
    parts = [word for part in PARTS if part not in ("node", "cold") for word in ("--only", part)]
    assert not bench("--peer", f"{sys.executable} -c print(123456.7)", *parts)
    report = capsys.readouterr().out
    for row in ("3DSSD, FP32", "123456.7", "120,000 to 16,384", "Ball query", "Three nearest", "host stages", "peak"):
        assert row in report
    assert "Encode the outputs" in report
    assert "No GPU was timed" in report


def test_the_busy_programs_end_with_the_benchmark(monkeypatch):
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda command: started.append(popen(command)) or started[-1])
    with busy_cores(2):
        assert [process.poll() for process in started] == [None, None]
    assert None not in [process.poll() for process in started]


def test_an_unknown_part_is_named(capsys):
    assert bench("--only", "fps") == 1
    assert "there is no benchmark 'fps'" in capsys.readouterr().err
