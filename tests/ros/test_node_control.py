"""Parameters, diagnostics, lifecycle, start and exit, on real rclpy."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from ros_rig import PATIENCE, PROFILE, boxes_in, cloud_of, stop, until

from point_perception.documents import read_yaml
from point_perception.io import messages
from point_perception.io.pointcloud2 import records
from point_perception.ros.options import NodeOptions


def test_every_option_is_a_described_parameter(node):
    expected = {name: field.description for name, field in NodeOptions.model_fields.items()}
    assert expected.items() <= node.peer.descriptions(node.name).items()


def test_settings_change_while_running(node, change, pipeline, street):
    link, scores = node.connect("markers", "labeled_cloud"), pipeline(street.points).scores
    change("score_threshold", float(scores[1] + scores[2]) / 2)
    assert len(boxes_in(link.ask(cloud_of(street.points, 1))["markers"])) == 2
    change("score_threshold", "auto")
    assert len(boxes_in(link.ask(cloud_of(street.points, 2))["markers"])) == len(scores)

    change("body_box", [0, -100, -100, 100, 100, 100])
    labels = records(link.ask(cloud_of(street.points, 3))["labeled_cloud"])["label"]
    assert not labels[street.points[:, 0] > 0].any()
    assert labels[street.points[:, 0] < -2].all()


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("score_threshold", 1.5, "less than or equal to 1"),
        ("min_range", "far", "min_range = 'far'"),
        ("min_range", None, "needs a value"),
        ("body_box", [1.0, 2.0], "body_box"),
        ("input_reliability", "sometimes", "'best_effort'"),
        ("detector", "none", "only while unconfigured"),
        ("autostart", False, "read-only"),
    ],
)
def test_a_wrong_change_is_refused_with_its_reason(node, name, value, reason):
    assert reason in node.set(name, value)


def test_diagnostics_give_rate_latency_mounting_and_backend_then_no_input(node, street):
    link = node.connect()
    link.ask(cloud_of(street.points))
    values = node.status().values
    assert (values["backend"], values["mounting"], values["input_topic"]) == ("cpu", "estimated", node.input)
    assert float(values["sensor_height_m"]) == pytest.approx(1.73, abs=0.2)
    assert {"input_rate_hz", "output_rate_hz", "wait_ms", "decode_ms", "pipeline_ms", "publish_ms"} <= values.keys()
    assert 0 < float(values["latency_ms"]) < 1000 * PATIENCE  # From receipt: the stamp is from 1970.
    node.peer.destroy(link.publisher)
    node.status(lambda status: f"no input: nothing publishes {node.input}" in status.message)


def test_a_managed_node_goes_through_its_lifecycle(start_node, street):
    node = start_node("managed", autostart=False, detector="missing.pth")
    peer, topics = node.peer, lambda: node.peer.topics("point_perception", node.namespace)
    assert peer.state(node.name) == "unconfigured"
    assert not peer.transition(node.name, "configure")
    assert "missing.pth" in node.status(lambda status: status.level == status.ERROR).message

    assert node.set("detector", "3dssd-lite") is None
    assert peer.transition(node.name, "configure")
    assert peer.transition(node.name, "activate")
    link = node.connect()
    assert len(boxes_in(link.ask(cloud_of(street.points, 5))["markers"]))

    assert peer.transition(node.name, "deactivate")
    assert not len(boxes_in(link.inboxes["markers"].stamped(5)))
    until(lambda: not peer.listeners(link.publisher), "the subscription to go")
    assert peer.transition(node.name, "cleanup")
    until(lambda: f"{node.name}/markers" not in topics(), "the outputs to go")

    assert node.set("segmenter", "none") is None
    assert peer.transition(node.name, "configure")
    assert peer.transition(node.name, "activate")
    link.settle()
    assert len(boxes_in(link.ask(cloud_of(street.points, 6))["markers"]))
    assert f"{node.name}/filtered_cloud" not in topics()
    assert peer.transition(node.name, "shutdown")
    assert peer.state(node.name) == "finalized"
    assert stop(node.process, signal.SIGTERM) == 0


def test_a_manager_that_configures_an_active_node_does_not_end_it(node, street):
    node.peer.request_transition(node.name, 1)
    assert node.peer.state(node.name) == "active"
    assert len(boxes_in(node.connect().ask(cloud_of(street.points))["markers"]))


def test_a_second_node_without_optional_packages_or_profile_and_ctrl_c_while_busy(start_node, node, street):
    parameters = PROFILE.with_name("perception.yaml")
    second = start_node("rear", "--params-file", parameters, optional=False, profile=False, wheel_base=2.7)
    log = second.logs("ready for clouds").process.log()
    assert "~/detections is left out" in log
    assert "/tf_static is not read" in log
    assert "ignoring the parameter 'wheel_base'" in log

    front, rear = node.connect("labeled_cloud"), second.connect("labeled_cloud")
    assert f"{second.name}/detections" not in node.peer.topics("point_perception", second.namespace)
    front.send(cloud_of(street.points[:100], 1))
    rear.send(cloud_of(street.points[:200], 1))
    assert [link.inboxes["labeled_cloud"].stamped(1).width for link in (front, rear)] == [100, 200]

    node.peer.stream(rear.publisher, messages.serialize(cloud_of(street.points[::8])), range(2, 8), 0.01)
    second.process.send_signal(signal.SIGINT)
    assert stop(second.process) == 0
    assert second.process.log() == log


@pytest.mark.parametrize(
    ("parameters", "line"),
    [
        ({"score_treshold": 0.5}, "unknown parameter 'score_treshold'; did you mean 'score_threshold'?"),
        ({"sensor_pitch": 200}, "sensor_pitch = 200"),
        ({"segmenter": "nowhere.yaml"}, "nowhere.yaml"),
        ({"build_engines_only": True, "detector": "nowhere.yaml"}, "nowhere.yaml"),
    ],
)
def test_a_wrong_start_gives_one_line_and_status_1(start_node, parameters, line):
    process = start_node("wrong", **parameters).process
    assert process.wait(PATIENCE) == 1
    assert line in process.log().splitlines()[-1]
    assert "Traceback" not in process.log()


def test_without_ros_the_node_says_so():
    script = "import sys; sys.modules['rclpy'] = None; import point_perception.ros.__main__"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.returncode == 1
    assert ended.stderr.startswith("error: the node needs ROS 2")


def test_rviz_is_started_in_the_frame_of_the_results_on_topics_that_exist(ros, node, tmp_path):
    (tmp_path / "rviz2").write_text('#!/bin/sh\necho "rviz2 $@"\n')
    (tmp_path / "rviz2").chmod(0o755)
    script = "from point_perception.ros.viewer import main; main()"
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    link = node.connect()
    viewer = ros.start("-c", script, "--ros-args", "-r", f"__ns:={node.namespace}", environment=path)
    until(lambda: link.ask(cloud_of(np.zeros((0, 4)), 1, "os_lidar")) and viewer.poll() is not None, "RViz")
    assert "rviz2 --fixed-frame os_lidar --ros-args" in viewer.log()

    displays = read_yaml(PROFILE.with_name("perception.rviz"))["Visualization Manager"]["Displays"]
    shown = {f"{node.namespace}/{display['Topic']['Value']}" for display in displays}
    assert shown <= set(node.peer.topics("point_perception", node.namespace))
