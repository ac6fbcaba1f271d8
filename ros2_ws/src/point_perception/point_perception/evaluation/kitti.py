"""A folder in the layout of the KITTI object benchmark."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import PerceptionError
from point_perception.evaluation.kitti_calibration import IMAGE_SIZE, Calibration, read_calibration
from point_perception.evaluation.kitti_objects import KittiObjects, read_objects
from point_perception.io.raw import read_kitti_scan
from point_perception.io.text import read_lines


def is_kitti(root: Path) -> bool:
    folders = [root / part for part in ("training", "testing", "")]
    return any((f / "label_2").is_dir() or ((f / "calib").is_dir() and any(f.glob("velodyne/*.bin"))) for f in folders)


class KittiFolder:
    """The frames of one split. `root` holds `training/` and `ImageSets/`, or `label_2/` and the rest directly.

    `split` is a name in ImageSets, a file of frame ids, or "all". None means "val" if there is one, else "all".
    """

    def __init__(self, root: Path, split: str | None = None) -> None:
        if not is_kitti(root):
            raise PerceptionError(f"{root} is not a KITTI folder: it has no training/label_2")
        sets = (root.resolve().parent if root.resolve().name in ("training", "testing") else root) / "ImageSets"
        self.split = split or ("val" if (sets / "val.txt").is_file() else "all")
        part = root / ("testing" if self.split == "test" else "training")
        self.folder = part if part.is_dir() else root
        self.labelled = (self.folder / "label_2").is_dir()
        self.frames = self._listed(sets)
        if not self.frames:
            raise PerceptionError(f"split {self.split!r} of {root} has no frames")

    def _listed(self, sets: Path) -> list[str]:
        for file in (sets / f"{self.split}.txt", Path(self.split)):
            if file.is_file():
                frames = [line for _, line in read_lines(file)]
                if len(set(frames)) < len(frames):
                    raise PerceptionError(f"{file} lists a frame twice")
                if odd := [frame for frame in frames if Path(frame).name != frame]:
                    raise PerceptionError(f"{file}: {odd[0]!r} is not a frame id")
                return frames
        if self.split == "all" or (self.split == "test" and not self.labelled):
            pattern = "label_2/[!.]*.txt" if self.labelled else "velodyne/[!.]*.bin"
            return sorted(file.stem for file in self.folder.glob(pattern))
        known = ", ".join([*sorted(file.stem for file in sets.glob("*.txt")), "all"])
        raise PerceptionError(f"there is no {sets / self.split}.txt: give a file of frame ids, or one of: {known}")

    def scan_path(self, frame: str) -> Path:
        return self.folder / "velodyne" / f"{frame}.bin"

    def scan(self, frame: str) -> NDArray[np.float32]:
        """(N, 4) x, y, z, reflectance."""
        return read_kitti_scan(self.scan_path(frame))

    def calibration(self, frame: str) -> Calibration:
        """With the size of the frame's image if that is present, else KITTI's usual size."""
        size, image = IMAGE_SIZE, self.folder / "image_2" / f"{frame}.png"
        if image.is_file():
            from PIL import Image

            with Image.open(image) as opened:
                size = opened.size
        return read_calibration(self.folder / "calib" / f"{frame}.txt", size)

    def objects(self, frame: str) -> KittiObjects:
        """The labels as written, in the camera's frame."""
        return read_objects(self.folder / "label_2" / f"{frame}.txt")

    def boxes(self, frame: str) -> tuple[NDArray[np.float32], list[str]]:
        """The labels as (M, 7) boxes in the LiDAR's frame, and their names."""
        objects = self.objects(frame)
        return self.calibration(frame).to_lidar(objects), objects.names
