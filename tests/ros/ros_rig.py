"""Starting the node and a peer as real ROS processes, and talking to the node through that peer."""

import os
import signal
import subprocess
import time
from multiprocessing import Pipe
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from point_perception.io import messages
from point_perception.io.messages import bag_message

PATIENCE = 120
"""Seconds after which waiting is given up. No test measures time."""
PROFILE = Path(__file__).parents[2] / "ros2_ws" / "src" / "point_perception" / "config" / "fastdds.xml"
PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
OUTPUTS = {
    "labeled_cloud": messages.CLOUD,
    "filtered_cloud": messages.CLOUD,
    "markers": messages.MARKERS,
    "detections": messages.DETECTIONS,
}
# Hides the optional packages even where they are part of the system's ROS.
WITHOUT_OPTIONAL = (
    "import sys; sys.modules.update(tf2_msgs=None, vision_msgs=None); import point_perception.ros.__main__"
)


def until(condition, what):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def cloud_of(points, stamp=1, frame="lidar", layout=None, **options):
    """A PointCloud2 of (N, 4) points. The bytes that `layout` leaves free hold junk."""
    layout = np.dtype(layout or [(name, "f4") for name in ("x", "y", "z", "intensity")])
    cloud = np.full(len(points) * layout.itemsize, 0xFF, np.uint8).view(layout)
    for name, column in zip(("x", "y", "z", "intensity"), points.T):
        cloud[name] = column
    return messages.cloud_message(cloud, messages.make_header(stamp, frame), **options)


def transform_message(parent, child, matrix):
    quaternion = Rotation.from_matrix(matrix[:3, :3]).as_quat()
    transform = bag_message(
        "geometry_msgs/msg/Transform",
        translation=bag_message("geometry_msgs/msg/Vector3", **dict(zip("xyz", matrix[:3, 3]))),
        rotation=bag_message("geometry_msgs/msg/Quaternion", **dict(zip("xyzw", quaternion))),
    )
    header = messages.make_header(0, parent)
    link = bag_message("geometry_msgs/msg/TransformStamped", header=header, child_frame_id=child, transform=transform)
    return bag_message(messages.TRANSFORMS, transforms=[link])


def boxes_in(markers):
    """(M, 6) centre and size of the boxes in a MarkerArray."""
    cubes = [(marker.pose.position, marker.scale) for marker in markers.markers if marker.ns == "boxes"]
    return np.array([[p.x, p.y, p.z, s.x, s.y, s.z] for p, s in cubes]).reshape(-1, 6)


class Ros:
    """A ROS installation, confined to this machine and to one domain."""

    def __init__(self, python, overlay, folder):
        self.python, self.overlay, self.folder = python, overlay, folder
        self.processes = []

    def start(self, *arguments, overlay=True, profile=True, environment=(), **options):
        theirs = {name: value for name, value in os.environ.items() if name not in PROFILE_VARIABLES}
        ours = {
            "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
            "ROS_STATIC_PEERS": "",
            "ROS_DISCOVERY_SERVER": "",
            "ROS_DOMAIN_ID": str(1 + os.getpid() % 100),
            "ROS_LOG_DIR": str(self.folder),
            "ROS_PYTHON_CHECK_FIELDS": "1",
        }
        if os.environ.get("ROS_DISTRO") == "humble":  # It has no discovery range, and a profile would undo this.
            ours["ROS_LOCALHOST_ONLY"] = "1"
        elif profile:
            ours |= dict.fromkeys(PROFILE_VARIABLES, str(PROFILE))
        command = [self.python, *map(str, arguments)]
        if overlay and self.overlay:
            command = ["bash", "-c", 'source "$0/local_setup.bash" && exec "$@"', self.overlay, *command]
        log = self.folder / f"process{len(self.processes)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                command, env=theirs | ours | dict(environment), stdout=output, stderr=subprocess.STDOUT, **options
            )
        process.log = log.read_text
        self.processes.append(process)
        return process

    def close(self):
        for process in self.processes:
            stop(process)


def stop(process, how=signal.SIGINT):
    """The exit status after Ctrl-C."""
    process.send_signal(how)
    try:
        return process.wait(PATIENCE)
    finally:
        process.kill()


class Peer:
    """The methods of ros_peer.Peer, run in its process. It has no DDS profile, like most drivers."""

    def __init__(self, ros, profile=False):
        self._connection, theirs = Pipe()
        script = Path(__file__).with_name("ros_peer.py")
        self.process = ros.start(script, theirs.fileno(), pass_fds=[theirs.fileno()], profile=profile)
        theirs.close()

    def __getattr__(self, method):
        def call(*arguments, **options):
            self._connection.send((method, arguments, options))
            try:
                return self._connection.recv()
            except EOFError:
                raise AssertionError(self.process.log()) from None

        return call


class Inbox:
    """What has arrived on one topic."""

    def __init__(self, peer, topic, kind, reliable=True):
        self.peer, self.kind, self.received = peer, kind, []
        self.number = peer.subscription(topic, kind, reliable)

    def poll(self):
        self.received += [messages.deserialize(data, self.kind) for data in self.peer.take(self.number)]
        return self.received

    def stamps(self):
        return [messages.stamp_of(self.header(message)) for message in self.poll()]

    def stamped(self, stamp):
        """Wait for the message with this stamp, and take it out."""
        until(lambda: stamp in self.stamps(), f"a {self.kind} stamped {stamp}")
        return self.received.pop(self.stamps().index(stamp))

    @staticmethod
    def header(message):
        return message.markers[0].header if hasattr(message, "markers") else message.header


class Node:
    """One node process in its own namespace."""

    def __init__(self, ros, peer, namespace, *arguments, optional=True, profile=True, **parameters):
        self.peer, self.namespace, self.name = peer, f"/{namespace}", f"/{namespace}/point_perception"
        self.input = f"/{namespace}/points"
        command = ["-m", "point_perception.ros"] if optional else ["-c", WITHOUT_OPTIONAL]
        command += ["--ros-args", "-r", f"__ns:={self.namespace}", "-r", "~/input:=points", *arguments]
        for name, value in ({"backend": "cpu"} | parameters).items():
            command += ["-p", f"{name}:={value}"]
        self.process = ros.start(*command, overlay=optional, profile=profile)

    def logs(self, words):
        """Wait for a line of the node's log."""

        def seen():
            ended = self.process.poll() is not None
            assert words in self.process.log() or not ended, self.process.log()
            return words in self.process.log()

        until(seen, repr(words))
        return self

    def set(self, name, value):
        return self.peer.set_parameter(self.name, name, value)

    def status(self, wanted=lambda status: True):
        """The next DiagnosticStatus that is `wanted`, with its values as a dict."""
        inbox = Inbox(self.peer, "/diagnostics", "diagnostic_msgs/msg/DiagnosticArray")

        def found():
            statuses = [status for array in inbox.poll() for status in array.status]
            inbox.received.clear()
            for status in statuses:
                status.values = {pair.key: pair.value for pair in status.values}
            return next((s for s in statuses if s.name.startswith(f"{self.name}:") and wanted(s)), None)

        status = until(found, "diagnostics")
        self.peer.destroy(inbox.number)
        return status

    def connect(self, *outputs, reliable=True, listen_reliably=True):
        return Link(self, outputs or ("markers",), reliable, listen_reliably)


class Link:
    """A publisher to the node and subscriptions to its outputs, once clouds are known to come back."""

    def __init__(self, node, outputs, reliable, listen_reliably):
        self.peer = peer = node.peer
        self.inboxes = {name: Inbox(peer, f"{node.name}/{name}", OUTPUTS[name], listen_reliably) for name in outputs}
        self.publisher = peer.publisher(node.input, messages.CLOUD, reliable)
        self.settle()

    def settle(self, frame="lidar"):
        """Send empty clouds until every output answers: discovery takes its time."""

        def answered():
            self.send(cloud_of(np.zeros((0, 4)), 0, frame))
            time.sleep(0.1)
            return all(0 in inbox.stamps() for inbox in self.inboxes.values())

        for inbox in self.inboxes.values():
            inbox.poll().clear()
        until(answered, "the node's first answer")
        self.ask(cloud_of(np.zeros((0, 4)), 999, frame))
        for inbox in self.inboxes.values():
            inbox.poll().clear()

    def send(self, cloud):
        self.peer.publish(self.publisher, messages.serialize(cloud))

    def ask(self, cloud):
        """Each output for this cloud, by topic."""
        self.send(cloud)
        return {name: inbox.stamped(messages.stamp_of(cloud.header)) for name, inbox in self.inboxes.items()}
