"""For benchmarks: the node in a process of its own, and a sensor and subscribers in this one."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray

from point_perception.errors import PerceptionError
from point_perception.io import messages
from point_perception.resources import DDS_PROFILE
from point_perception.ros.interfaces import installed, message_class

NAME = f"/bench_{os.getpid()}/point_perception"
OUTPUTS = {"labeled_cloud": messages.CLOUD, "markers": messages.MARKERS, "detections": messages.DETECTIONS}


class Rig:
    """Clouds are stamped with this machine's monotonic clock, so that a result shows its own delay."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process
        self.delays_ms: list[float] = []
        """From publishing a cloud to holding its labelled cloud."""
        self.diagnostics: dict[str, str] = {}
        self._node = rclpy.create_node("bench")
        self._publisher = self._node.create_publisher(message_class(messages.CLOUD), f"{NAME}/input", 5)
        self._node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        self.outputs = [name for name, kind in OUTPUTS.items() if installed(kind)]
        for name in self.outputs:
            callback = self._on_cloud if name == "labeled_cloud" else lambda _: None
            self._node.create_subscription(message_class(OUTPUTS[name]), f"{NAME}/{name}", callback, 5, raw=True)

    def send(self, cloud: Any) -> None:
        cloud.header = messages.make_header(time.monotonic_ns(), "lidar")
        self.send_bytes(messages.serialize(cloud))

    def send_bytes(self, data: bytes) -> None:
        self._publisher.publish(data)

    def spin_until(self, deadline: float) -> None:
        while (left := deadline - time.monotonic()) > 0:
            rclpy.spin_once(self._node, timeout_sec=left)
        if self.process.poll() is not None:
            raise PerceptionError(f"the node ended with status {self.process.returncode}")

    def resident_mb(self) -> float:
        """The node's memory."""
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    def cpu_ms(self) -> float:
        """The node's CPU time so far. Unlike its delay, this does not grow when other programs take the cores."""
        user, system = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return 1000 * (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def _on_cloud(self, data: bytes) -> None:
        stamp = messages.stamp_of(messages.deserialize(data, messages.CLOUD).header)
        self.delays_ms.append((time.monotonic_ns() - stamp) / 1e6)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            if status.name.startswith(NAME):
                self.diagnostics = {pair.key: pair.value for pair in status.values}


@contextmanager
def running_node(first_cloud: Any, ros_arguments: list[str]) -> Iterator[Rig]:
    """The node as launch would start it, once it answers. Discovery stays on this machine."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    else:
        os.environ.update({f"{name}_DEFAULT_PROFILES_FILE": str(DDS_PROFILE) for name in ("FASTRTPS", "FASTDDS")})
    rclpy.init(args=[])
    command = [sys.executable, "-m", "point_perception.ros", "--ros-args", "-r", f"__ns:={NAME.rpartition('/')[0]}"]
    with subprocess.Popen(command + ros_arguments) as process:
        try:
            rig = Rig(process)
            while len(rig.delays_ms) < 3:
                rig.send(first_cloud)
                rig.spin_until(time.monotonic() + 1)
            rig.delays_ms.clear()
            yield rig
        finally:
            process.send_signal(signal.SIGINT)
            rclpy.try_shutdown()
