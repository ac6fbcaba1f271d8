"""`bench` measures what it says. No time is judged here."""

import sys

import pytest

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
    assert not bench("--peer", f"{sys.executable} -c print(123456.7)")
    report = capsys.readouterr().out
    for row in ("3DSSD, FP32", "123456.7", "120,000 to 16,384", "Ball query", "Three nearest", "host stages", "peak"):
        assert row in report


def test_an_unknown_part_is_named(capsys):
    assert bench("--only", "fps") == 1
    assert "there is no benchmark 'fps'" in capsys.readouterr().err
