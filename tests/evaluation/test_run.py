"""The `run` command."""

import shutil
import tarfile
import tracemalloc

import numpy as np
import pypcd4
import pytest
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader
from rosbags.interfaces import QosDurability

import point_perception as pp
from point_perception.evaluation import replay
from point_perception.io import messages, pointcloud2
from point_perception.io.bags.writer import BagWriter, write_truth_bag
from point_perception.io.labels import read_labels
from point_perception.io.messages import bag_message
from point_perception.ops import threads

CPU = ("--backend", "cpu")


def boxes_of(line):
    return np.array([[*box["center"], *box["size"], box["yaw"]] for box in line["boxes"]]).reshape(-1, 7)


def read_bag(path):
    """By another reader, from the definitions in the bag alone, as Foxglove does."""
    found = {}
    with AnyReader([path]) as reader:
        for connection, _, data in reader.messages():
            found.setdefault(connection.topic, []).append(reader.deserialize(data, connection.msgtype))
        return found, {connection.topic: connection for connection in reader.connections}


def test_bag_gives_the_pipelines_results_twice_over(drive, scans, pipeline, tmp_path, command, lines_of):
    for name in ("first", "second"):
        assert command("run", drive, "--out", tmp_path / name, *CPU).status == 0
    assert (tmp_path / "first/detections.jsonl").read_bytes() == (tmp_path / "second/detections.jsonl").read_bytes()

    lines, (topics, _) = lines_of(tmp_path / "first"), read_bag(tmp_path / "first/labelled/drive")
    outputs = [topics[f"/point_perception/{name}"] for name in ("labeled_cloud", "detections", "markers")]
    stored = read_labels(tmp_path / "first/labels.zst", [line["points"] for line in lines])
    for scan, line, labels, cloud, detections, markers in zip(scans, lines, stored, *outputs, strict=True):
        result = pipeline(scan.points)
        assert (line["stamp"], line["frame_id"], line["points"]) == (scan.stamp_ns, "lidar", len(scan.points))
        assert result.classes and [box["class"] for box in line["boxes"]] == result.classes
        np.testing.assert_allclose(boxes_of(line), result.boxes, atol=1e-5)
        np.testing.assert_array_equal(labels, result.labels)
        np.testing.assert_array_equal(pointcloud2.records(cloud)["label"], result.labels)
        assert messages.stamp_of(cloud.header) == messages.stamp_of(detections.header) == scan.stamp_ns
        assert len(detections.detections) == len(result.boxes) < len(markers.markers)
    with (tmp_path / "first/labelled/drive/drive.mcap").open("rb") as file:
        assert len(list(make_reader(file, validate_crcs=True).iter_messages())) == 3 * len(scans)


def test_static_transform_rights_an_upside_down_sensor_and_is_carried_along(
    scans, pipeline, tmp_path, command, lines_of
):
    points, matrix = scans[0].points * np.float32([1, -1, -1, 1]), np.diag([1.0, -1, -1, 1])
    matrix[2, 3] = 1.73
    transform = bag_message(
        "geometry_msgs/msg/Transform",
        translation=bag_message("geometry_msgs/msg/Vector3", z=1.73),
        rotation=bag_message("geometry_msgs/msg/Quaternion", x=1.0, w=0.0),
    )
    base = messages.make_header(0, "base_footprint")
    stamped = bag_message(
        "geometry_msgs/msg/TransformStamped", header=base, child_frame_id="lidar", transform=transform
    )
    records = points.view([(name, "<f4") for name in ("x", "y", "z", "intensity")]).ravel()
    with BagWriter(tmp_path / "bag") as bag:
        bag.write("/points", 1, messages.cloud_message(records, messages.make_header(1, "lidar")))
        bag.write("/tf_static", 2, bag_message(messages.TRANSFORMS, transforms=[stamped]))
    assert command("run", tmp_path / "bag", "--out", tmp_path, *CPU).status == 0
    (line,), expected = lines_of(tmp_path), pipeline(points, matrix)
    assert expected.classes and abs(expected.mounting.roll) > 170
    np.testing.assert_allclose(boxes_of(line), expected.boxes, atol=1e-4)
    topics, connections = read_bag(tmp_path / "labelled/bag")
    assert topics["/tf_static"][0].transforms[0].transform.translation.z == 1.73
    assert connections["/tf_static"].ext.offered_qos_profiles[0].durability == QosDurability.TRANSIENT_LOCAL


def test_folder_of_files_with_a_bad_one(scans, pipeline, tmp_path, command, lines_of):
    scans[0].points.tofile(tmp_path / "a.bin")
    (tmp_path / "b[bold].bin").write_bytes(scans[1].points.tobytes()[:-5])
    np.save(tmp_path / "c.npy", scans[2].points[:0])
    for out in ("first", "second"):  # The second must not take the first's clouds for input.
        outcome = command("run", tmp_path, "--out", tmp_path / out, *CPU)
        assert outcome.status == 1
        assert outcome.err.count("\n") == 1 and "b[bold].bin is truncated" in outcome.err
        assert [(line["source"], line["points"]) for line in lines_of(tmp_path / out)] == [
            ("a", len(scans[0].points)),
            ("c", 0),
        ]
    labelled = pypcd4.PointCloud.from_path(tmp_path / "first/labelled/a.pcd").pc_data
    np.testing.assert_array_equal(labelled["label"], pipeline(scans[0].points).labels)
    np.testing.assert_array_equal(pp.read_cloud(tmp_path / "first/labelled/a.pcd"), scans[0].points)


def test_bag_cut_short_keeps_its_results_and_says_so(drive, tmp_path, command, lines_of):
    whole = (drive / "drive.mcap").read_bytes()
    (tmp_path / "cut.mcap").write_bytes(whole[: len(whole) * 5 // 8])
    outcome = command("run", tmp_path / "cut.mcap", "--out", tmp_path, *CPU)
    assert outcome.status == 1 and "cut.mcap is truncated" in outcome.err
    assert len(lines_of(tmp_path)) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere.mcap"], "nowhere.mcap does not exist"),
        (["notes.txt"], "neither a bag nor a cloud file"),
        (["empty"], "holds no bag"),
        (["junk.mcap"], "is not a bag"),
        (["junk.pcd"], "not a PCD"),
        (["drive", "--topic", "/pionts"], "/pionts"),
        (["drive", "--intensity-field", "shine"], "no field 'shine'"),
        (["drive", "--detector", "3dssd-light"], "no model '3dssd-light'"),
        (["drive", "--score-threshold", "30"], "score_threshold"),
    ],
)
def test_bad_input_gets_one_line_and_costs_no_earlier_result(drive, tmp_path, monkeypatch, command, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "drive").symlink_to(drive)
    (tmp_path / "empty").mkdir()
    for name in ("notes.txt", "junk.mcap", "junk.pcd", "detections.jsonl"):
        (tmp_path / name).write_text("earlier")
    outcome = command("run", *arguments, "--out", ".", "--overwrite")
    assert outcome.status == 1 and outcome.err.count("\n") == 1 and cause in outcome.err
    assert (tmp_path / "detections.jsonl").read_text() == "earlier"


def test_nothing_is_overwritten_unasked(scans, tmp_path, command, lines_of):
    out = tmp_path / "out"
    for name in "ab":
        scans[0].points[:2000].tofile(tmp_path / f"{name}.bin")
    assert command("run", tmp_path / "a.bin", "--out", out).status == 0
    (out / "notes.txt").write_text("mine")
    for name in "ab":
        assert "--overwrite" in command("run", tmp_path / f"{name}.bin", "--out", out).err
    for given in (out / "labelled", out / "labelled/a.pcd"):
        assert "would replace the input" in command("run", given, "--out", out, "--overwrite").err
    assert [line["source"] for line in lines_of(out)] == ["a"]

    assert command("run", tmp_path / "b.bin", "--out", out, "--overwrite").status == 0
    names = sorted(path.name for path in out.rglob("*") if path.is_file())
    assert names == ["b.pcd", "detections.jsonl", "labels.zst", "metrics.json", "notes.txt"]


@pytest.mark.slow
def test_memory_does_not_grow_with_the_bag(scans, pipeline, tmp_path, monkeypatch):
    """A cloud is about a megabyte, so keeping even one in ten would show."""
    monkeypatch.setattr(replay, "make_pipeline", lambda _: pipeline)
    # Side by side, the networks' own peaks meet by chance, which a longer bag has more of.
    monkeypatch.setattr(threads, "thread_count", lambda: 1)
    monkeypatch.setattr(threads, "_pool", lambda _: threads._Pool())
    pipeline.warm_up()
    peaks = []
    for count in (1, 6, 60):
        write_truth_bag(bag := tmp_path / f"bag{count}", [scans[0]] * count)
        tracemalloc.start()
        try:
            assert replay.run([bag], tmp_path / f"out{count}", pp.Settings())["frames"] == count
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
        shutil.rmtree(tmp_path / f"out{count}")
    assert peaks[2] < peaks[1] + 4 * scans[0].points.nbytes


@pytest.mark.slow
def test_every_sensors_recording_runs_or_is_refused_with_its_cause(shared, tmp_path, command, lines_of):
    folder = shared / "data" / "sensors"
    rows = [line.split("\t") for line in (folder / "LAYOUTS.tsv").read_text().splitlines()[1:]]
    outcome = command("run", folder, "--out", tmp_path / "out")
    tree, packets = outcome.err.splitlines()
    assert "tree_georeferenced" in tree and "map coordinates" in tree
    assert "velodyne_vlp32_packets" in packets and "raw sensor packets" in packets and "driver" in packets
    lines, ran = lines_of(tmp_path / "out"), 0
    for file, _, _, frame_id, count, _, _, _, points, *_ in rows:
        if not file.startswith(("tree", "velodyne_vlp32_packets", "realsense")):
            own = [line for line in lines if line["source"] == file.partition(".")[0]]
            assert (len(own), own[0]["points"]) == (int(count), int(points)), file
            assert own[0]["frame_id"] == frame_id or file.endswith((".pcd", ".bin", ".cdr"))
            ran += 1
    assert ran == 17

    archive = folder / "realsense_d435_rosbag2_mcap.tar.xz"
    assert "unpack it first" in command("run", archive, "--out", tmp_path / "depth").err
    with tarfile.open(archive) as opened:
        start = opened.extractfile(next(each for each in opened if each.name.endswith(".mcap"))).read(4_000_000)
    (tmp_path / "start.mcap").write_bytes(start)
    assert "truncated" in command("run", tmp_path / "start.mcap", "--out", tmp_path / "depth").err
    assert lines_of(tmp_path / "depth")[0]["points"] == 41098
