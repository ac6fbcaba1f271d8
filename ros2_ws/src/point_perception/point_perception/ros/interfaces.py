"""rclpy's message classes, by their ROS names."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any


def installed(type_name: str) -> bool:
    """Whether the package of a type such as 'vision_msgs/msg/Detection3D' is there."""
    return find_spec(type_name.partition("/")[0]) is not None


def message_class(type_name: str) -> Any:
    """The class of a type such as 'sensor_msgs/msg/PointCloud2'."""
    package, _, name = type_name.split("/")
    return getattr(import_module(f"{package}.msg"), name)
