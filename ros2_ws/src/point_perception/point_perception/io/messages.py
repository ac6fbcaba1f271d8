"""ROS messages, and the clouds among them, for the node and for bags alike.

They are rosbags messages, which the node publishes serialised: these types are the same from Humble to Lyrical, and
rclpy's classes would copy each cloud several times.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from point_perception.errors import PerceptionError
from point_perception.io.pointcloud2 import Records, labelled_records, little_endian, point_fields, records

if TYPE_CHECKING:
    from point_perception.pipeline.result import Result

CLOUD = "sensor_msgs/msg/PointCloud2"
MARKERS = "visualization_msgs/msg/MarkerArray"
DETECTIONS = "vision_msgs/msg/Detection3DArray"
TRANSFORMS = "tf2_msgs/msg/TFMessage"

VISION_MSGS = {
    "ObjectHypothesis": "string class_id\nfloat64 score",
    "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis\ngeometry_msgs/PoseWithCovariance pose",
    "BoundingBox3D": "geometry_msgs/Pose center\ngeometry_msgs/Vector3 size",
    "Detection3D": "std_msgs/Header header\nObjectHypothesisWithPose[] results\nBoundingBox3D bbox\nstring id",
    "Detection3DArray": "std_msgs/Header header\nDetection3D[] detections",
}
"""The fields of vision_msgs 4 (Humble and later), which rosbags does not know."""


@dataclass(frozen=True)
class Serialized:
    """A message that is CDR bytes already. It names its type as rosbags' messages do."""

    __msgtype__: str
    data: bytes


@cache
def typestore() -> Typestore:
    """Jazzy's message types, and vision_msgs."""
    store = get_typestore(Stores.ROS2_JAZZY)
    types: dict[str, Any] = {}
    for name, definition in VISION_MSGS.items():
        types |= get_types_from_msg(definition, f"vision_msgs/msg/{name}")
    store.register(types)
    return store


def bag_message(type_name: str, /, **fields: Any) -> Any:
    """A message of `typestore()`. Fields left out take ROS's defaults, which messages share: do not alter them."""
    return typestore().types[type_name](**_defaults(type_name) | fields)


@cache
def _defaults(type_name: str) -> dict[str, Any]:
    defaults = {name: _default(*field) for name, field in typestore().fielddefs[type_name][1]}
    return defaults | {"w": 1.0} if type_name == "geometry_msgs/msg/Quaternion" else defaults


def _default(kind: Nodetype, detail: Any) -> Any:
    if kind == Nodetype.NAME:
        return bag_message(detail)
    if kind == Nodetype.BASE:
        return "" if detail[0] == "string" else np.dtype(detail[0]).type().item()
    (item_kind, item), length = detail
    return np.zeros(length if kind == Nodetype.ARRAY else 0, item[0]) if item_kind == Nodetype.BASE else []


def serialize(message: Any) -> bytes:
    """The little-endian CDR bytes of a bag message."""
    if isinstance(message, Serialized):
        return message.data
    if message.__msgtype__ != CLOUD:
        return bytes(typestore().serialize_cdr(message, message.__msgtype__, little_endian=True))
    # A cloud ends in its data's length, its data and is_dense. Joining those here copies megabytes once, not twice.
    empty = typestore().serialize_cdr(replace(message, data=message.data[:0]), CLOUD, little_endian=True)
    return b"".join((empty[:-5], len(message.data).to_bytes(4, "little"), message.data, empty[-1:]))


def deserialize(data: bytes | memoryview, type_name: str) -> Any:
    """The bag message in CDR bytes. Its arrays share their memory."""
    try:
        return typestore().deserialize_cdr(memoryview(data), type_name)
    except Exception as error:  # Older releases of rosbags let every kind through.
        raise PerceptionError(f"a {type_name} message is damaged: {error}") from error


def make_header(stamp_ns: int, frame_id: str) -> Any:
    """A Header with exactly this stamp."""
    sec, nanosec = divmod(stamp_ns, 10**9)
    stamp = bag_message("builtin_interfaces/msg/Time", sec=sec, nanosec=nanosec)
    return bag_message("std_msgs/msg/Header", stamp=stamp, frame_id=frame_id)


def stamp_of(header: Any) -> int:
    """A Header's stamp in nanoseconds."""
    return int(header.stamp.sec) * 10**9 + int(header.stamp.nanosec)


def cloud_message(cloud: Records, header: Any, height: int = 1, is_dense: bool = False) -> Any:
    """A little-endian PointCloud2 of these points, in `height` rows."""
    cloud = little_endian(cloud)
    width = len(cloud) // max(height, 1)
    return bag_message(
        CLOUD,
        header=header,
        height=height,
        width=width,
        fields=[bag_message("sensor_msgs/msg/PointField", **field) for field in point_fields(cloud.dtype)],
        point_step=cloud.itemsize,
        row_step=width * cloud.itemsize,
        data=cloud.view(np.uint8),
        is_dense=is_dense,
    )


def labelled_cloud(message: Any, result: Result) -> Any:
    """A PointCloud2 with the stamp, frame, shape, order and fields of `message`, plus label, instance and rgb."""
    header = make_header(stamp_of(message.header), message.header.frame_id)
    return cloud_message(labelled_records(records(message), result), header, message.height, bool(message.is_dense))
