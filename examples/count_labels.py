"""Read the node's labelled cloud with sensor_msgs_py, and say what is in it.

python3 examples/count_labels.py
"""

from contextlib import suppress

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from sensor_msgs.msg import PointCloud2
from sensor_msgs_py.point_cloud2 import read_points


def describe(cloud: PointCloud2) -> None:
    points = read_points(cloud, field_names=["x", "y", "label", "instance"])
    labels, counts = np.unique(points["label"], return_counts=True)
    line = f"{len(points)} points; by label: {dict(zip(labels.tolist(), counts.tolist(), strict=True))}"
    boxed = points[points["instance"] > 0]
    if len(boxed):
        line += f"; the nearest object is {np.hypot(boxed['x'], boxed['y']).min():.1f} m away"
    print(line, flush=True)


def main() -> None:
    rclpy.init()
    node = rclpy.create_node("count_labels")
    node.create_subscription(PointCloud2, "point_perception/labeled_cloud", describe, 1)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    main()
