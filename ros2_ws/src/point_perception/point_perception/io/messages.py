"""The messages that carry a result, written once for the node and for bags.

They are rosbags messages, which the node publishes serialised: these types are the same from Humble to Lyrical, and
rclpy's classes would copy each cloud several times.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray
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

_CUBE, _TEXT_VIEW_FACING, _DELETEALL = 1, 9, 3


class FoundBoxes(Protocol):
    """The boxes of a Result, or true ones in the same form."""

    @property
    def boxes(self) -> NDArray[Any]: ...
    @property
    def orientations(self) -> NDArray[Any]: ...
    @property
    def scores(self) -> NDArray[Any]: ...
    @property
    def classes(self) -> Sequence[str]: ...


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


def marker_array(result: Result | None, header: Any) -> Any:
    """A MarkerArray that clears the last one, then draws each box with its class and score. None only clears.

    A marker's id is its box's instance number in the labelled cloud.
    """

    def marker(**fields: Any) -> Any:
        return bag_message("visualization_msgs/msg/Marker", header=header, **fields)

    markers = [marker(action=_DELETEALL)]
    if result is not None:
        white = bag_message("std_msgs/msg/ColorRGBA", r=1.0, g=1.0, b=1.0, a=1.0)
        letters = bag_message("geometry_msgs/msg/Vector3", z=0.6)
        for number, (name, score, pose, size) in enumerate(_boxes(result), start=1):
            red, green, blue = (float(value) / 255 for value in result.class_colours[name])
            colour = bag_message("std_msgs/msg/ColorRGBA", r=red, g=green, b=blue, a=0.4)
            markers.append(marker(ns="boxes", id=number, type=_CUBE, pose=pose, scale=size, color=colour))
            text = f"{name}\n{score:.2f}"
            markers.append(
                marker(ns="labels", id=number, type=_TEXT_VIEW_FACING, pose=pose, scale=letters, color=white, text=text)
            )
    return bag_message(MARKERS, markers=markers)


def detection_array(result: FoundBoxes, header: Any) -> Any:
    """A Detection3DArray, best first. `id` stays empty: it would promise the same object from cloud to cloud."""
    detections = []
    for name, score, pose, size in _boxes(result):
        hypothesis = bag_message(
            "vision_msgs/msg/ObjectHypothesisWithPose",
            hypothesis=bag_message("vision_msgs/msg/ObjectHypothesis", class_id=name, score=score),
            pose=bag_message("geometry_msgs/msg/PoseWithCovariance", pose=pose),
        )
        box = bag_message("vision_msgs/msg/BoundingBox3D", center=pose, size=size)
        detections.append(bag_message("vision_msgs/msg/Detection3D", header=header, results=[hypothesis], bbox=box))
    return bag_message(DETECTIONS, header=header, detections=detections)


def _boxes(result: FoundBoxes) -> list[tuple[str, float, Any, Any]]:
    """Class, score, Pose and size of each box."""
    boxes = []
    rows = zip(result.classes, result.scores.tolist(), result.boxes.tolist(), result.orientations.tolist(), strict=True)
    for name, score, (x, y, z, length, width, height, _), (qx, qy, qz, qw) in rows:
        pose = bag_message(
            "geometry_msgs/msg/Pose",
            position=bag_message("geometry_msgs/msg/Point", x=x, y=y, z=z),
            orientation=bag_message("geometry_msgs/msg/Quaternion", x=qx, y=qy, z=qz, w=qw),
        )
        boxes.append((name, score, pose, bag_message("geometry_msgs/msg/Vector3", x=length, y=width, z=height)))
    return boxes
