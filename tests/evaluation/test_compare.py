"""The `compare` command, on runs written here in the stored formats of the first release."""

import json
import re

import numpy as np
import pytest

from point_perception.io.labels import pack_labels


def car(x, score=0.9, name="Car"):
    return {"class": name, "score": score, "center": [x, 0, 0], "size": [4, 2, 1.5], "yaw": 0}


def stored(folder, third=None, wrong_labels=0, ap=None, milliseconds=50, frames=4, **more):
    """Frames with two cars each. The third may have other boxes and labels."""
    folder.mkdir()
    lines, labels = [], []
    for index in range(frames):
        boxes = third if index == 2 and third is not None else [car(5), car(15)]
        line = {"source": folder.name, "stamp": (index + 1) * 10**9, "frame_id": "lidar", "points": 100}
        lines.append(json.dumps(line | {"boxes": boxes}) + "\n")
        labels.append(pack_labels(np.arange(100) >= wrong_labels * (index == 2)))
    metrics = {"format": 1, "models": {"confident": 0.3}, "latency": {"total": {"p50": milliseconds}}}
    if ap is not None:
        metrics["detection"] = {"Car": {"3d": {"R40": {"all": ap}}}}
    (folder / "detections.jsonl").write_text("".join(lines))
    (folder / "labels.zst").write_bytes(b"".join(labels))
    (folder / "metrics.json").write_text(json.dumps(metrics | more))
    return folder


@pytest.mark.parametrize(
    ("before", "after", "options", "failure"),
    [
        ({}, {}, [], None),
        ({}, {"third": [car(5.05), car(15), car(25, 0.31)], "wrong_labels": 3}, [], None),
        ({}, {"third": [car(5)]}, [], "93.33% of boxes agree"),
        ({}, {"third": [car(5)]}, ["--min-box-agreement", 90], None),
        ({}, {"third": [car(5), car(15, 0.1)]}, [], "of boxes agree"),
        ({}, {"third": [car(5), car(15, name="Van")]}, [], "87.50% of boxes agree"),
        ({}, {"wrong_labels": 8}, [], "98.00% of labels agree"),
        ({}, {"frames": 3}, [], "different clouds"),
        ({}, {"problems": ["b is truncated"]}, [], "incomplete"),
        ({}, {"milliseconds": 70}, [], None),
        ({}, {"milliseconds": 70}, ["--max-slowdown", 20], "70.0 ms"),
        ({"ap": 80}, {"ap": 85, "third": [], "wrong_labels": 1}, [], None),
        ({"ap": 80}, {"ap": 85, "third": []}, ["--min-box-agreement", 95], "of boxes agree"),
        ({"ap": 80}, {"ap": 79.6}, [], None),
        ({"ap": 80}, {"ap": 79}, [], "fell from 80.00 to 79.00"),
        ({"ap": 80}, {"ap": 79}, ["--max-drop", 2], None),
        ({"ap": 80}, {}, [], "no score"),
    ],
)
def test_verdict(tmp_path, command, before, after, options, failure):
    outcome = command("compare", stored(tmp_path / "a", **before), stored(tmp_path / "b", **after), *options)
    assert outcome.status == (1 if failure else 0)
    assert (failure or "PASS") in outcome.out


def test_the_changed_frame_is_named_as_text(tmp_path, command):
    after = stored(tmp_path / "b", third=[car(30)], wrong_labels=7)
    out = command("compare", stored(tmp_path / "[red]a:smile:\x1b"), after).out
    assert "1 of 4 frames changed" in out
    assert re.search(re.escape(r"[red]a:smile:\x1b at 3.000000000") + r" +2 +1 +7", out)


def test_runs_that_cannot_be_read(tmp_path, command):
    good = stored(tmp_path / "a")
    assert "does not exist" in command("compare", good, tmp_path / "nowhere").err
    assert "later release" in command("compare", good, stored(tmp_path / "b", format=2)).err
    (stored(tmp_path / "c") / "labels.zst").write_bytes(pack_labels(np.ones(100)))
    assert "labels.zst is truncated" in command("compare", good, tmp_path / "c").err


def test_real_runs(drive, tmp_path, command):
    for name, options in (("a", []), ("b", []), ("blinded", ["--min-range", 15])):
        assert command("run", drive, "--out", tmp_path / name, *options).status == 0
    assert command("compare", tmp_path / "a", tmp_path / "b").status == 0
    outcome = command("compare", tmp_path / "a", tmp_path / "blinded")
    assert outcome.status == 1 and "of boxes agree" in outcome.out and "4 of 4 frames changed" in outcome.out
