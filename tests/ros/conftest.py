"""These tests run the node on real rclpy: that of this Python, or of $POINT_PERCEPTION_ROS_PYTHON (see .ci/ros.sh).

$POINT_PERCEPTION_ROS_OVERLAY may name a colcon install folder that adds tf2_msgs and vision_msgs.
"""

import os
import sys
from importlib.util import find_spec

import pytest
from ros_rig import Node, Peer, Ros, stop


@pytest.fixture(scope="session")
def ros(tmp_path_factory):
    python = os.environ.get("POINT_PERCEPTION_ROS_PYTHON") or (find_spec("rclpy") and sys.executable)
    if not python:
        pytest.skip("needs ROS 2: source it, or source .ci/ros.sh")
    installation = Ros(python, os.environ.get("POINT_PERCEPTION_ROS_OVERLAY"), tmp_path_factory.mktemp("ros"))
    if installation.start("-c", "import tf2_msgs, vision_msgs").wait():
        pytest.skip("needs tf2_msgs and vision_msgs")
    yield installation
    installation.close()


@pytest.fixture(scope="session")
def peer_process(ros):
    return Peer(ros)


@pytest.fixture
def peer(peer_process):
    yield peer_process
    peer_process.reset()


@pytest.fixture(scope="session")
def node_process(ros, peer_process, pipeline):
    """`pipeline` comes first, so that two processes do not compile the same kernels."""
    pipeline.warm_up()
    return Node(ros, peer_process, "shared").logs("ready for clouds")


@pytest.fixture
def node(node_process, peer):
    """A node on its defaults, as launch starts it, shared between tests."""
    return node_process


@pytest.fixture
def change(node):
    """Sets a parameter of the shared node that is 'auto' by default, until the test ends."""
    changed = set()

    def set_parameter(name, value):
        changed.add(name)
        assert node.set(name, value) is None

    yield set_parameter
    for name in changed:
        assert node.set(name, "auto") is None


@pytest.fixture
def start_node(ros, peer):
    """Starts nodes that end with the test."""
    started = []

    def start(*arguments, **options):
        started.append(Node(ros, peer, *arguments, **options))
        return started[-1]

    yield start
    for one in started:
        stop(one.process)
