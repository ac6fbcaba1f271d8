"""Between KITTI's LiDAR and its left colour camera."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import PerceptionError
from point_perception.evaluation.kitti_objects import KittiObjects
from point_perception.geometry import Floats, box_corners, wrap_angle
from point_perception.io.text import read_lines

IMAGE_SIZE = (1242, 375)
_CAMERA_FROM_UPRIGHT = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]], np.float64)
_TRACKING_KEYS = {"R_rect": "R0_rect", "Tr_velo_cam": "Tr_velo_to_cam"}
_NEAREST = 0.1  # metres; corners behind this are projected from here


@dataclass(frozen=True)
class Calibration:
    projection: NDArray[np.float64]
    """3 x 4, from the rectified camera frame to pixels."""
    camera_from_lidar: NDArray[np.float64]
    """4 x 4."""
    image_size: tuple[int, int] = IMAGE_SIZE

    def in_view(self, xyz: Floats) -> NDArray[np.bool_]:
        """(N,) whether each LiDAR point falls in the image, the only place where objects are labelled."""
        matrix = self.projection @ self.camera_from_lidar
        u, v, depth = (xyz[:, :3] @ matrix[:, :3].T + matrix[:, 3]).T
        width, height = self.image_size
        return np.asarray((depth > 0) & (u >= 0) & (u < width * depth) & (v >= 0) & (v < height * depth))

    def to_upright(self, xyz: Floats) -> NDArray[np.float64]:
        """(N, 3) LiDAR points in the frame of `KittiObjects.upright`."""
        matrix = _CAMERA_FROM_UPRIGHT.T @ self.camera_from_lidar
        return np.asarray(xyz[:, :3] @ matrix[:3, :3].T + matrix[:3, 3])

    def to_lidar(self, objects: KittiObjects) -> NDArray[np.float32]:
        """(M, 7) boxes in the LiDAR's frame."""
        matrix = np.linalg.inv(self.camera_from_lidar) @ _CAMERA_FROM_UPRIGHT
        return _moved(objects.upright.boxes, matrix).astype(np.float32)

    def to_objects(self, boxes: Floats, names: Sequence[str], scores: Floats) -> KittiObjects:
        """LiDAR boxes as results. Those that the camera cannot see are dropped, since nothing is labelled there."""
        upright = _moved(boxes, _CAMERA_FROM_UPRIGHT.T @ self.camera_from_lidar)
        corners = box_corners(upright) @ _CAMERA_FROM_UPRIGHT[:3, :3].T
        corners[..., 2] = np.maximum(corners[..., 2], _NEAREST)
        projected = corners @ self.projection[:, :3].T + self.projection[:, 3]
        pixels = np.clip(projected[..., :2] / projected[..., 2:], 0, np.array(self.image_size) - 1)
        low, high = pixels.min(axis=1), pixels.max(axis=1)
        forward, left, up, length, width, height, yaw = upright.T
        rotation = wrap_angle(-yaw - np.pi / 2)
        alpha = wrap_angle(rotation + np.arctan2(left, forward))
        unknown = np.full((len(boxes), 2), -1.0)
        values = np.column_stack(
            [unknown, alpha, low, high, height, width, length, -left, height / 2 - up, forward, rotation, scores]
        ).astype(np.float64)
        return KittiObjects(list(names), values).take((forward > 0) & (high > low).all(axis=1))


def _moved(boxes: Floats, matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """Between two frames that both have z nearly up, so that boxes stay upright."""
    moved = boxes.astype(np.float64)
    moved[:, :3] = moved[:, :3] @ matrix[:3, :3].T + matrix[:3, 3]
    moved[:, 6] = wrap_angle(moved[:, 6] + np.arctan2(matrix[1, 0] - matrix[0, 1], matrix[0, 0] + matrix[1, 1]))
    return moved


def read_calibration(path: Path, image_size: tuple[int, int] = IMAGE_SIZE) -> Calibration:
    """A calibration file of the object or the tracking benchmark."""
    entries: dict[str, list[str]] = {}
    for number, line in read_lines(path):
        key, *fields = line.replace(":", " ", 1).split() or [""]
        key = _TRACKING_KEYS.get(key, key)
        if entries.setdefault(key, fields) != fields:
            raise PerceptionError(f"{path}, line {number}: {key} is given twice, with different values")

    def matrix(key: str, columns: int) -> NDArray[np.float64]:
        full = np.eye(4)
        try:
            full[:3, :columns] = np.array(entries[key], np.float64).reshape(3, columns)
        except (KeyError, ValueError) as error:
            raise PerceptionError(f"{path} needs a line '{key}:' with {3 * columns} numbers") from error
        if not np.isfinite(full).all():
            raise PerceptionError(f"{path}: {key} holds a number that is not finite")
        return full

    camera_from_lidar = matrix("R0_rect", 3) @ matrix("Tr_velo_to_cam", 4)
    rotation = camera_from_lidar[:3, :3]
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01):
        raise PerceptionError(f"{path}: R0_rect and Tr_velo_to_cam do not make a rotation")
    return Calibration(matrix("P2", 4)[:3], camera_from_lidar, image_size)
