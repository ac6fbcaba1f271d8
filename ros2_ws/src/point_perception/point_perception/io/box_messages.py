"""Boxes as a MarkerArray and as a Detection3DArray, packed straight into CDR.

Building and serialising their nested message objects took longer than publishing a whole cloud. The tests read these
bytes back with rosbags and with rclpy.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from numpy.typing import NDArray

from point_perception.io.messages import DETECTIONS, MARKERS, Serialized

if TYPE_CHECKING:
    from point_perception.pipeline.result import Result

_LITTLE_ENDIAN = b"\x00\x01\x00\x00"
_CUBE, _TEXT_VIEW_FACING = 1, 9
_ADD, _DELETEALL = 0, 3
_NO_COVARIANCE = (0,) * 36
_LIFETIME_TO_UV_COORDINATES = struct.pack("<8x4x4x4xI4x8xI4xI4x4x4x", 1, 1, 1)
"""A marker's unused middle. All is zero but the lengths of its three empty strings, which count a terminator."""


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


class _Cdr(bytearray):
    def put(self, alignment: int, layout: str, *values: Any) -> None:
        self += bytes(-len(self) % alignment) + struct.pack("<" + layout, *values)

    def text(self, text: str) -> None:
        encoded = text.encode()
        self.put(4, f"I{len(encoded)}sx", len(encoded) + 1, encoded)

    def header(self, header: Any) -> None:
        self.put(4, "iI", header.stamp.sec, header.stamp.nanosec)
        self.text(header.frame_id)


def marker_array(result: Result | None, header: Any) -> Serialized:
    """A MarkerArray that clears the last one, then draws each box with its class and score. None only clears.

    A marker's id is its box's instance number in the labelled cloud.
    """
    cdr = _Cdr()

    def marker(ns: str, id_type_action: Sequence[int], pose_scale_colour: Sequence[float], text: str = "") -> None:
        cdr.header(header)
        cdr.text(ns)
        cdr.put(4, "3i", *id_type_action)
        cdr.put(8, "10d4f", *pose_scale_colour)
        cdr.extend(_LIFETIME_TO_UV_COORDINATES)
        cdr.text(text)
        cdr.put(4, "I4xI4x4x?", 1, 1, False)  # No mesh: two empty strings, no data, no materials.

    cdr.put(4, "I", 1 + 2 * len(result.boxes) if result else 1)
    marker("", (0, 0, _DELETEALL), (0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0))
    if result:
        for number, (name, score, pose, size) in enumerate(_boxes(result), start=1):
            colour = (value / 255 for value in result.class_colours[name])
            marker("boxes", (number, _CUBE, _ADD), (*pose, *size, *colour, 0.4))
            marker("labels", (number, _TEXT_VIEW_FACING, _ADD), (*pose, 0, 0, 0.6, 1, 1, 1, 1), f"{name}\n{score:.2f}")
    return Serialized(MARKERS, _LITTLE_ENDIAN + cdr)


def detection_array(result: FoundBoxes, header: Any) -> Serialized:
    """A Detection3DArray, best first. `id` stays empty: it would promise the same object from cloud to cloud."""
    cdr = _Cdr()
    cdr.header(header)
    cdr.put(4, "I", len(result.boxes))
    for name, score, pose, size in _boxes(result):
        cdr.header(header)
        cdr.put(4, "I", 1)  # One hypothesis, which repeats the box's pose.
        cdr.text(name)
        cdr.put(8, "54d", score, *pose, *_NO_COVARIANCE, *pose, *size)
        cdr.text("")
    return Serialized(DETECTIONS, _LITTLE_ENDIAN + cdr)


def _boxes(result: FoundBoxes) -> Iterator[tuple[str, float, list[float], list[float]]]:
    """Class, score, position with quaternion, and size of each box."""
    rows = zip(result.classes, result.scores.tolist(), result.boxes.tolist(), result.orientations.tolist(), strict=True)
    return ((name, score, box[:3] + quaternion, box[3:6]) for name, score, box, quaternion in rows)
