"""Car AP on a KITTI split when the scans are changed as another sensor or mounting would change them.

python benchmarks/other_sensors.py KITTI_FOLDER [DETECTOR]
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

import point_perception as pp
from point_perception.evaluation.kitti import KittiFolder
from point_perception.evaluation.kitti_ap import kitti_ap

Points = NDArray[np.float32]


class Change(NamedTuple):
    """Degrees and metres, and what happens to the points before they are moved."""

    roll: float = 0
    pitch: float = 0
    yaw: float = 0
    lift: float = 0
    edit: Callable[[Points], Points] = np.asarray


def every_nth_beam(n: int) -> Callable[[Points], Points]:
    """KITTI stores a scan beam by beam, and each beam begins where the bearing passes +x from the right."""

    def edit(points: Points) -> Points:
        bearing = np.arctan2(points[:, 1], points[:, 0]) % (2 * np.pi)
        return points[np.cumsum(np.diff(bearing, prepend=bearing[0]) < -np.pi) % n == 0]

    return edit


CHANGES = {
    "as recorded": Change(),
    "raised by 1 m": Change(lift=1),
    "lowered by 1 m": Change(lift=-1),
    "rolled by 5°": Change(roll=5),
    "pitched by 5°": Change(pitch=5),
    "turned by 37°": Change(yaw=37),
    "turned by 90°": Change(yaw=90),
    "turned by 200°": Change(yaw=200),
    "intensity times 255": Change(edit=lambda points: points * np.float32([1, 1, 1, 255])),
    "no intensity": Change(edit=lambda points: points * np.float32([1, 1, 1, 0])),
    "32 beams": Change(edit=every_nth_beam(2)),
    "16 beams": Change(edit=every_nth_beam(4)),
}


def car_ap(pipeline: pp.Pipeline, folder: KittiFolder, change: Change) -> float:
    """Moderate 3D AP, R40."""
    matrix, found = np.eye(4), []
    matrix[:3, :3], matrix[2, 3] = Rotation.from_euler("xyz", change[:3], degrees=True).as_matrix(), change.lift
    for frame in folder.frames:
        points = change.edit(folder.scan(frame)).copy()
        points[:, :3] = points[:, :3] @ matrix[:3, :3].T + matrix[:3, 3]
        result = pipeline(points).transformed(np.linalg.inv(matrix))
        found.append(folder.calibration(frame).to_objects(result.boxes, result.classes, result.scores))
    return kitti_ap([folder.objects(frame) for frame in folder.frames], found)["Car"]["3d"]["R40"]["moderate"]


def main(root: str, detector: str = "3dssd-lite") -> None:
    pipeline, folder = pp.Pipeline(detector=detector, segmenter=None, score_threshold=0.02), KittiFolder(Path(root))
    for name, change in CHANGES.items():
        print(f"{name:22}{car_ap(pipeline, folder, change):5.1f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
