"""`demo` from the command line, and the shipped models on the simulator's scans."""

import json
import shlex

import numpy as np
import pytest
from PIL import Image

from point_perception.cli.app import main
from point_perception.evaluation.overlap import box_iou
from point_perception.io.detections import read_detections

QUICK = ("--frames", "1", "--beams", "16", "--backend", "cpu")


def status(*arguments):
    with pytest.raises(SystemExit) as ended:
        main([str(argument) for argument in arguments])
    return ended.value.code


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_shipped_models_understand_a_simulated_street(pipeline, street):
    result = pipeline(street.points)
    cars = street.boxes[(np.array(street.classes) == "Car") & (np.hypot(*street.boxes[:, :2].T) < 20)]
    found = result.boxes[np.array(result.classes) == "Car"]
    assert np.mean(box_iou(cars, found)[1].max(1) > 0.5) >= 0.75
    groups = np.array(result.label_groups)
    assert np.mean(groups[result.labels][groups[street.labels] == "ground"] == "ground") > 0.9


def test_the_demo_writes_a_bag_a_picture_and_truth_that_evaluate_reads(tmp_path, capsys, pipeline, street):
    out = tmp_path / "my demo"
    assert status("demo", "--out", out, "--frames", 2, "--backend", "cpu") == 0
    first, _ = read_detections(out / "detections.jsonl")
    np.testing.assert_allclose(first.found.boxes, pipeline(street.points).boxes, atol=1e-4)
    assert list((out / "labelled/simulated_drive").glob("*.mcap"))
    assert len(np.unique(np.asarray(Image.open(out / "demo.png")).reshape(-1, 3)[::7], axis=0)) > 100

    suggested = shlex.split(capsys.readouterr().out.split("point-perception ")[-1])
    assert status(*suggested, "--backend", "cpu") == 0
    metrics = json.loads((out / "score/metrics.json").read_text())
    assert metrics["frames"] == 2
    assert metrics["segmentation"]["accuracy"] > 50
    assert "Car" in metrics["detection"]


def test_earlier_results_stay_unless_a_run_that_can_work_replaces_them(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    assert status("demo", "--out", tmp_path, *QUICK) == 0
    before = files(tmp_path)
    assert status("demo", "--out", tmp_path, *QUICK, "--seed", 1) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert status("demo", "--out", tmp_path, *QUICK, "--overwrite", "--detector", "nonesuch") == 1
    assert files(tmp_path) == before

    assert status("demo", "--out", tmp_path, *QUICK, "--seed", 1, "--overwrite") == 0
    after = files(tmp_path)
    assert after.keys() == before.keys()
    assert after[tmp_path / "demo.png"] != before[tmp_path / "demo.png"]
    assert after[tmp_path / "notes.txt"] == b"mine"


def test_a_picture_that_is_already_there_is_not_replaced(tmp_path):
    (tmp_path / "demo.png").write_text("mine")
    assert status("demo", "--out", tmp_path, *QUICK) == 1
    assert files(tmp_path) == {tmp_path / "demo.png": b"mine"}


def test_without_out_each_run_gets_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert status("demo", *QUICK, "--detector", "none") == 0
    assert status("demo", *QUICK, "--segmenter", "none") == 0
    assert sorted(picture.parent.name for picture in tmp_path.glob("out/*/demo.png")) == ["demo", "demo-2"]
