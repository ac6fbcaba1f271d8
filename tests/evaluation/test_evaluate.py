"""The `evaluate` command with a model: on bags, and on the two data sets."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from point_perception.evaluation.kitti import KittiFolder
from point_perception.evaluation.semantickitti import SemanticKittiFolder
from point_perception.io import messages
from point_perception.io.bags.writer import BagWriter, LabelledScan, write_truth_bag
from point_perception.io.box_messages import detection_array
from point_perception.io.detections import Boxes
from point_perception.io.messages import bag_message

SCRIPT = Path(__file__).parents[2] / "scripts" / "dataset_to_bag.py"
CPU = ("--backend", "cpu")
BOXES_ONLY = ("--segmenter", "none", *CPU)


@pytest.fixture(scope="module")
def perfect(scans, pipeline):
    """Scans whose truth is what the pipeline says."""
    results = [pipeline(scan.points) for scan in scans]
    return [LabelledScan(s.stamp_ns, s.points, r.labels, r.boxes, r.classes) for s, r in zip(scans, results)]


def write_truth(path, scans, **more):
    with path.open("w") as file:
        for scan in scans:
            rows = zip(scan.classes, scan.boxes.tolist())
            boxes = [{"class": name, "center": box[:3], "size": box[3:6], "yaw": box[6]} for name, box in rows]
            print(json.dumps({"stamp": scan.stamp_ns, "boxes": boxes} | more), file=file)
    return path


def test_own_results_as_truth_topics_score_100(perfect, tmp_path, command, metrics_of):
    write_truth_bag(tmp_path / "bag", perfect)
    outcome = command("evaluate", tmp_path / "bag", "--truth", "/truth", "--truth", "/points", "--out", tmp_path, *CPU)
    metrics = metrics_of(tmp_path)
    assert outcome.status == 0 and "100.00" in outcome.out
    assert metrics["detection"]["Car"]["3d"]["R40"]["all"] == 100
    assert metrics["segmentation"]["accuracy"] == metrics["segmentation"]["coarse"]["accuracy"] == 100
    assert metrics["scored"] == {"boxes": 4, "labels": 4}
    assert metrics["settings"]["score_threshold"] == 0.02 < metrics["models"]["confident"]
    assert all(0 < stage["p50"] <= stage["p99"] <= stage["max"] for stage in metrics["latency"].values())
    assert {"networks", "total"} < metrics["latency"].keys()


def test_truth_file_is_matched_by_stamp_not_by_order(drive, perfect, tmp_path, command, metrics_of):
    """One frame has no truth, one stamp is a microsecond off, and one frame has a car that is not there."""
    last = perfect[3]
    extra = last._replace(boxes=np.vstack([last.boxes, [0, 70, 0, 4, 2, 2, 0]]), classes=[*last.classes, "Car"])
    truth = write_truth(
        tmp_path / "t.jsonl", [extra, perfect[0], perfect[1]._replace(stamp_ns=perfect[1].stamp_ns + 1000)]
    )
    outcome = command("evaluate", drive, "--truth", truth, "--out", tmp_path, *BOXES_ONLY)
    metrics = metrics_of(tmp_path)
    assert outcome.status == 0 and "Only 3 of 4 clouds" in outcome.out
    car = metrics["detection"]["Car"]["3d"]["R40"]
    assert car["0-20m"] == 100 > car["all"]
    assert metrics["worst_frames"][0] == {
        "kind": "boxes",
        "source": "drive",
        "stamp": last.stamp_ns,
        "caption": "1 missed, 0 false",
    }


def test_truth_in_the_robots_frame_is_moved_into_the_clouds(perfect, tmp_path, command, metrics_of):
    scan, half = perfect[0], 0.5**0.5
    base_from_lidar = np.array([[0, -1, 0, 2], [1, 0, 0, 0], [0, 0, 1, 1.73], [0, 0, 0, 1]])
    transform = bag_message(
        "geometry_msgs/msg/Transform",
        translation=bag_message("geometry_msgs/msg/Vector3", x=2.0, z=1.73),
        rotation=bag_message("geometry_msgs/msg/Quaternion", z=half, w=half),
    )
    base = messages.make_header(5, "chassis")
    stamped = bag_message(
        "geometry_msgs/msg/TransformStamped", header=base, child_frame_id="lidar", transform=transform
    )
    truth = Boxes(scan.boxes, scan.classes, np.ones(len(scan.boxes))).transformed(base_from_lidar)
    records = scan.points.view([(name, "<f4") for name in ("x", "y", "z", "intensity")]).ravel()
    with BagWriter(tmp_path / "bag") as bag:
        bag.write("/tf_static", 1, bag_message(messages.TRANSFORMS, transforms=[stamped]))
        bag.write("/points", 2, messages.cloud_message(records, messages.make_header(5, "lidar")))
        bag.write("/objects", 10**12, detection_array(truth, base))
    assert command("evaluate", tmp_path / "bag", "--truth", "/objects", "--out", tmp_path, *BOXES_ONLY).status == 0
    assert metrics_of(tmp_path)["detection"]["Car"]["3d"]["R40"]["all"] == 100


def test_bags_with_the_same_stamps_each_get_their_own_truth(perfect, tmp_path, command, metrics_of):
    turned = perfect[0].points * np.float32([-1, -1, 1, 1])
    write_truth_bag(tmp_path / "bags/a", perfect[:1])
    write_truth_bag(tmp_path / "bags/b", [perfect[0]._replace(points=turned)])
    assert command("run", tmp_path / "bags", "--out", tmp_path / "run", *BOXES_ONLY).status == 0
    truth = tmp_path / "run/detections.jsonl"
    assert command("evaluate", tmp_path / "bags", "--truth", truth, "--out", tmp_path, *BOXES_ONLY).status == 0
    assert metrics_of(tmp_path)["detection"]["Car"]["3d"]["R40"]["all"] == 100


def test_cloud_files_get_their_truth_by_name(perfect, tmp_path, command, metrics_of):
    lines = ""
    for name, scan in (("b", perfect[3]), ("a", perfect[0])):
        np.save(tmp_path / f"{name}.npy", scan.points)
        lines += write_truth(tmp_path / "t.jsonl", [scan._replace(stamp_ns=0)], source=name).read_text()
    arguments = ("evaluate", tmp_path, "--truth", tmp_path / "t.jsonl", "--out", tmp_path / "out", *BOXES_ONLY)
    (tmp_path / "t.jsonl").write_text(lines.replace("source", "file"))
    assert "needs a `source`" in command(*arguments).err
    (tmp_path / "t.jsonl").write_text(lines)
    assert command(*arguments).status == 0
    assert metrics_of(tmp_path / "out")["detection"]["Car"]["3d"]["R40"]["all"] == 100


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--truth", "/truht"], "/truht"),
        (["--truth", "missing.jsonl"], "cannot read"),
        (["--truth", "late.jsonl"], "no truth has"),
        (["--truth", "map.jsonl"], "/tf_static does not join"),
        (["--truth", "map.jsonl", "--truth", "/truth"], "at most one"),
        (["--truth", "/points"], "the label 40"),
        (["--truth", "/points", "--segmenter", "none"], "segmenter is turned off"),
        (["--truth", "/truth", "--detector", "none"], "detector is turned off"),
        (["--split", "val"], "--split is for KITTI"),
    ],
)
def test_truth_that_does_not_fit_is_refused(scans, tmp_path, monkeypatch, command, arguments, cause):
    monkeypatch.chdir(tmp_path)
    scan = scans[0]._replace(points=scans[0].points[:500], labels=np.full(500, 40))
    write_truth_bag(tmp_path / "bag", [scan])
    write_truth(tmp_path / "late.jsonl", [scan._replace(stamp_ns=scan.stamp_ns + 50_000_000)])
    write_truth(tmp_path / "map.jsonl", [scan], frame_id="map")
    outcome = command("evaluate", "bag", "--out", "out", *arguments)
    assert outcome.status == 1 and outcome.err.count("\n") == 1 and cause in outcome.err


@pytest.mark.slow
def test_a_hundred_large_clouds_are_all_scored_alike_twice(scans, tmp_path, command, metrics_of):
    large = [scan._replace(points=np.resize(scan.points, (3_000_000 // 16, 4)), labels=None) for scan in scans]
    write_truth_bag(tmp_path / "bag", (large[n % 4]._replace(stamp_ns=(n + 1) * 10**8) for n in range(100)))
    for name in "ab":
        assert (
            command("evaluate", tmp_path / "bag", "--truth", "/truth", "--out", tmp_path / name, *BOXES_ONLY).status
            == 0
        )
    first, second = (metrics_of(tmp_path / name) | {"latency": None} for name in "ab")
    assert first == second and first["scored"]["boxes"] == 100
    (tmp_path / "bag/bag.mcap").unlink()


@pytest.mark.slow
def test_kitti_as_a_folder_as_result_files_and_as_a_bag(kitti, tmp_path, command, metrics_of):
    frames = KittiFolder(kitti).frames[:8]
    (split := tmp_path / "few.txt").write_text("\n".join(frames))
    assert command("evaluate", kitti, "--split", split, "--out", tmp_path / "model", *BOXES_ONLY).status == 0
    results = tmp_path / "model/kitti_results"
    assert sorted(file.stem for file in results.iterdir()) == sorted(frames)
    assert command("evaluate", kitti, "--split", split, "--results", results, "--out", tmp_path / "files").status == 0
    direct = metrics_of(tmp_path / "model")
    assert direct["detection"]["Car"]["3d"]["R40"]["moderate"] > 0
    assert direct["detection"] == metrics_of(tmp_path / "files")["detection"]

    make = [sys.executable, SCRIPT, kitti, "--split", split, "--out", tmp_path / "bag"]
    assert "--truth /truth" in subprocess.run(make, check=True, capture_output=True, text=True).stdout
    assert "exists already" in subprocess.run(make, capture_output=True, text=True).stderr
    assert command("evaluate", tmp_path / "bag", "--truth", "/truth", "--out", tmp_path, *BOXES_ONLY).status == 0
    assert metrics_of(tmp_path)["true_classes"] == direct["true_classes"]
    assert metrics_of(tmp_path)["detection"]["Car"]["bev"]["R40"]["all"] > 30


@pytest.mark.slow
def test_semantickitti_as_a_folder_and_as_a_bag(semantickitti, pipeline, tmp_path, command, metrics_of):
    assert command("evaluate", semantickitti, "--split", "07", "--out", tmp_path / "folder", *CPU).status == 0
    data = SemanticKittiFolder(semantickitti, "07")
    truth = np.concatenate([data.labels(frame) for frame in data.frames])
    predicted = np.concatenate([pipeline(data.scan(frame)).labels for frame in data.frames])
    expected = metrics_of(tmp_path / "folder")["segmentation"]
    assert expected["accuracy"] == pytest.approx(100 * np.mean((predicted == truth)[truth > 0]))
    assert len(expected["iou"]) == 19

    subprocess.run([sys.executable, SCRIPT, semantickitti, "--split", "07", "--out", tmp_path / "bag"], check=True)
    assert command("evaluate", tmp_path / "bag", "--truth", "/points", "--out", tmp_path, *CPU).status == 0
    assert metrics_of(tmp_path)["segmentation"] == expected
