"""Starts RViz in the frame of the node's results, which no layout file can know beforehand."""

import os
import shutil
import sys
from contextlib import suppress

import rclpy
from rclpy.executors import ExternalShutdownException
from visualization_msgs.msg import MarkerArray


def main() -> None:
    """Wait for the first result, then become `rviz2` with the arguments of this command line."""
    rviz = shutil.which("rviz2")
    if rviz is None:
        sys.exit("error: rviz2 was not found: install ros-$ROS_DISTRO-rviz2, or launch with rviz:=false")
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        os.execv(rviz, [rviz, "--fixed-frame", _first_frame(), *sys.argv[1:]])


def _first_frame() -> str:
    rclpy.init()
    node = rclpy.create_node("point_perception_rviz")
    received: list[MarkerArray] = []
    node.create_subscription(MarkerArray, "point_perception/markers", received.append, 1)
    node.get_logger().info("RViz opens with the first result")
    while not received:
        rclpy.spin_once(node)
    node.destroy_node()
    rclpy.shutdown()
    return str(received[0].markers[0].header.frame_id)
