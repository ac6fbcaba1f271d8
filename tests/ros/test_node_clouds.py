"""What comes back for a cloud, on real rclpy."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from ros_rig import OUTPUTS, Inbox, boxes_in, cloud_of, transform_message, until

from point_perception.io import messages
from point_perception.io.bags.writer import BagWriter
from point_perception.io.pointcloud2 import decode, records
from point_perception.simulation import Lidar, simulate_drive


def assert_same(outputs, result):
    assert len(result.boxes)
    np.testing.assert_array_equal(boxes_in(outputs["markers"]), result.boxes[:, :6])
    labelled = records(outputs["labeled_cloud"])
    np.testing.assert_array_equal(labelled["label"], result.labels)
    np.testing.assert_array_equal(labelled["instance"], result.instances)


def test_every_output_holds_the_pipelines_result_with_the_exact_stamp_and_frame(node, pipeline, street):
    cloud = cloud_of(street.points, 42_123_456_789, "Röof/lidar #2")
    outputs = node.connect(*OUTPUTS).ask(cloud)
    result = pipeline(street.points)
    assert_same(outputs, result)
    np.testing.assert_array_equal(decode(outputs["labeled_cloud"]), street.points)

    found = outputs["detections"].detections
    hypotheses = [(one.results[0].hypothesis.class_id, one.results[0].hypothesis.score) for one in found]
    assert hypotheses == list(zip(result.classes, result.scores.tolist()))
    assert [one.bbox.size.x for one in found] == result.boxes[:, 3].tolist()
    assert [one.bbox.center.orientation.w for one in found] == result.orientations[:, 3].tolist()

    stamped = [outputs["labeled_cloud"], outputs["filtered_cloud"], outputs["detections"], *found]
    assert all(one.header == cloud.header for one in stamped + outputs["markers"].markers)


def test_a_padded_organised_or_big_endian_cloud_gives_the_packed_ones_result(node, pipeline, street):
    points = street.points[: len(street.points) // 64 * 64]
    link, result = node.connect("markers", "labeled_cloud"), pipeline(points)
    padded = {
        "names": ["x", "y", "z", "intensity", "ring"],
        "formats": ["f4", "f4", "f4", "f4", "u2"],
        "offsets": [0, 4, 8, 16, 20],
        "itemsize": 48,
    }
    cloud = cloud_of(points, 1, layout=padded, height=64)
    outputs = link.ask(cloud)
    assert_same(outputs, result)
    labelled = outputs["labeled_cloud"]
    assert (labelled.height, labelled.width, labelled.fields[:5]) == (64, cloud.width, cloud.fields)

    swapped = replace(cloud_of(points, 2), is_bigendian=True, data=points.astype(">f4").view(np.uint8).ravel())
    assert_same(link.ask(swapped), result)


@pytest.mark.parametrize("is_dense", [True, False])
def test_invalid_points_are_unlabelled_and_change_nothing(node, pipeline, street, is_dense):
    places = np.random.default_rng(0).integers(0, len(street.points), len(street.points) // 10)
    points = np.insert(street.points, places, np.nan, axis=0)
    invalid = np.isnan(points[:, 0])
    points[np.flatnonzero(invalid)[:5]] = np.inf
    outputs = node.connect("markers", "labeled_cloud").ask(cloud_of(points, is_dense=is_dense))
    clean, labels = pipeline(street.points), records(outputs["labeled_cloud"])["label"]
    assert not labels[invalid].any()
    np.testing.assert_array_equal(labels[~invalid], clean.labels)
    np.testing.assert_array_equal(boxes_in(outputs["markers"]), clean.boxes[:, :6])


def test_an_empty_cloud_clears_the_boxes_and_leaves_no_trace(node, pipeline, street):
    link, result = node.connect(*OUTPUTS), pipeline(street.points)
    assert_same(link.ask(cloud_of(street.points, 1)), result)
    empty = link.ask(messages.bag_message(messages.CLOUD, header=messages.make_header(2, "lidar")))
    assert [marker.action == marker.DELETEALL for marker in empty["markers"].markers] == [True]
    assert (empty["labeled_cloud"].width, empty["filtered_cloud"].width, empty["detections"].detections) == (0, 0, [])
    assert_same(link.ask(cloud_of(street.points, 3)), result)


def test_5000_points_come_back_as_5000(node, street):
    points = np.random.default_rng(0).permutation(street.points)[:5000]
    np.testing.assert_array_equal(decode(node.connect("labeled_cloud").ask(cloud_of(points))["labeled_cloud"]), points)


def test_a_bad_cloud_is_reported_and_the_next_is_processed(node, pipeline, street):
    link, good = node.connect("markers", "labeled_cloud"), cloud_of(street.points[:100])
    bad = {
        "needs the fields x, y and z": messages.serialize(replace(good, fields=good.fields[1:])),
        "cut short": messages.serialize(replace(good, data=good.data[:-7])),
        "the limit is 5,000,000": messages.serialize(replace(good, width=5_000_001)),
        "message is damaged": messages.serialize(good)[:400],
    }
    for cause, data in bad.items():
        node.peer.publish(link.publisher, data, raw=True)
        node.logs(cause)
    status = node.status(lambda status: "message is damaged" in status.message)
    assert status.level == status.ERROR
    assert int(status.values["refused"]) >= len(bad)
    assert_same(link.ask(cloud_of(street.points, 2)), pipeline(street.points))
    assert "Traceback" not in node.process.log()


def test_the_filtered_cloud_leaves_out_the_ground_or_what_is_asked(node, pipeline, street):
    link, result = node.connect("filtered_cloud"), pipeline(street.points)
    groups, names = np.array(result.label_groups)[result.labels], np.array(result.label_names)[result.labels]
    assert 0.1 < (groups == "ground").mean() < 0.9
    obstacles = link.ask(cloud_of(street.points, 1))["filtered_cloud"]
    np.testing.assert_array_equal(decode(obstacles), street.points[~np.isin(groups, ["ground", "unlabelled"])])

    assert "no class 'raod'" in node.set("filter_out", ["raod"])
    assert node.set("filter_out", ["road", "vehicle"]) is None
    rest = link.ask(cloud_of(street.points, 2))["filtered_cloud"]
    assert node.set("filter_out", ["ground", "unlabelled"]) is None
    np.testing.assert_array_equal(decode(rest), street.points[(names != "road") & (groups != "vehicle")])


def test_a_static_transform_rights_an_upside_down_sensor_and_moves_the_outputs(node, change, pipeline):
    lidar = Lidar(roll=180, vertical_fov=(-2.5, 24.0))
    points, base_from_sensor = next(simulate_drive(1, lidar=lidar)).points, lidar.base_from_sensor
    link = node.connect("markers", "labeled_cloud")

    change("output_frame", "rover/base_link")
    link.send(cloud_of(points[:10], 1, "hanging"))
    node.logs("/tf_static does not join 'hanging' to 'rover/base_link'")

    static = node.peer.publisher("/tf_static", messages.TRANSFORMS, latched=True)
    node.peer.publish(static, messages.serialize(transform_message("rover/base_link", "hanging", base_from_sensor)))
    link.settle("hanging")
    outputs = link.ask(cloud_of(points, 2, "hanging"))
    assert {Inbox.header(message).frame_id for message in outputs.values()} == {"rover/base_link"}
    boxes = boxes_in(outputs["markers"])
    assert len(boxes)
    assert abs(np.median(boxes[:, 2] - boxes[:, 5] / 2)) < 0.5  # They stand on the ground.
    expected = pipeline(points, base_from_sensor).transformed(base_from_sensor)
    np.testing.assert_allclose(boxes, expected.boxes[:, :6], atol=1e-3)
    moved = points[:, :3] @ base_from_sensor[:3, :3].T + base_from_sensor[:3, 3]
    np.testing.assert_allclose(decode(outputs["labeled_cloud"])[:, :3], moved, atol=1e-4)

    # Whole-number coordinates cannot be moved, which shows whether the labelled cloud is built at all.
    whole = cloud_of(points[:100], 3, "hanging", layout=[(name, "i4") for name in ("x", "y", "z", "intensity")])
    link.send(whole)
    node.logs("integer coordinates")
    node.peer.destroy(link.inboxes.pop("labeled_cloud").number)
    until(lambda: link.send(whole) or 3 in link.inboxes["markers"].stamps(), "markers without the labelled cloud")


@pytest.mark.slow
def test_the_real_drive_gives_the_same_boxes_live_and_from_a_bag(node, kitti, tmp_path):
    scans = [np.fromfile(path, np.float32).reshape(-1, 4) for path in sorted(kitti.glob("sequence/velodyne/*.bin"))]
    clouds = [cloud_of(scan, 10**18 + index * 10**8, "velodyne") for index, scan in enumerate(scans)]
    static = transform_message("base_link", "velodyne", Lidar().base_from_sensor)
    with BagWriter(tmp_path / "drive") as bag:
        bag.write("/tf_static", 10**18, static)
        for cloud in clouds:
            bag.write("/points", messages.stamp_of(cloud.header), cloud)
    run = ["run", tmp_path / "drive", "--out", tmp_path / "out", "--backend", "cpu"]
    subprocess.run([sys.executable, "-m", "point_perception", *run], check=True)
    lines = [json.loads(line) for line in (tmp_path / "out" / "detections.jsonl").read_text().splitlines()]
    assert len(lines) == len(clouds) == 30
    assert sum(box["class"] == "Car" for line in lines for box in line["boxes"]) >= len(lines)

    link = node.connect("markers", "labeled_cloud")
    node.peer.publish(node.peer.publisher("/tf_static", messages.TRANSFORMS, latched=True), messages.serialize(static))
    assert node.set("base_frame", "base_link") is None  # So that no cloud is answered until the transform is there.
    link.settle("velodyne")
    assert node.set("base_frame", "auto") is None
    for cloud, scan, line in zip(clouds, scans, lines):
        outputs = link.ask(cloud)
        np.testing.assert_array_equal(decode(outputs["labeled_cloud"]), scan)
        assert (records(outputs["labeled_cloud"])["label"] > 0).mean() > 0.95
        replayed = np.reshape([box["center"] + box["size"] for box in line["boxes"]], (-1, 6))
        np.testing.assert_allclose(boxes_in(outputs["markers"]), replayed, atol=1e-3)  # The file's figures are rounded.
        texts = [marker.text.split()[0] for marker in outputs["markers"].markers if marker.text]
        assert texts == [box["class"] for box in line["boxes"]]
