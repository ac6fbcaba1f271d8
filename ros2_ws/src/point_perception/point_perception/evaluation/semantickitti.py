"""A folder in SemanticKITTI's layout, and the benchmark's 19 classes."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import PerceptionError
from point_perception.io.raw import read_kitti_scan

RAW_IDS = {
    "unlabelled": (0, 1, 52, 99),
    "car": (10, 252),
    "bicycle": (11,),
    "motorcycle": (15,),
    "truck": (18, 258),
    "other-vehicle": (13, 16, 20, 256, 257, 259),
    "person": (30, 254),
    "bicyclist": (31, 253),
    "motorcyclist": (32, 255),
    "road": (40, 60),
    "parking": (44,),
    "sidewalk": (48,),
    "other-ground": (49,),
    "building": (50,),
    "fence": (51,),
    "vegetation": (70,),
    "trunk": (71,),
    "terrain": (72,),
    "pole": (80,),
    "traffic-sign": (81,),
}
"""The classes in the benchmark's order, each with the ids that it has in label files."""
LABEL_NAMES = tuple(RAW_IDS)
SPLITS = {"train": (0, 1, 2, 3, 4, 5, 6, 7, 9, 10), "val": (8,)}

_UNKNOWN = 255
_CLASS_OF = np.full(1 << 16, _UNKNOWN, np.uint16)
for _index, _ids in enumerate(RAW_IDS.values()):
    _CLASS_OF[list(_ids)] = _index


def is_semantickitti(root: Path) -> bool:
    return any(any((root / part).glob("sequences/*/velodyne")) for part in ("", "dataset"))


class SemanticKittiFolder:
    """The scans of one split, as frames named like '08/000000'. `root` holds `sequences/` or `dataset/sequences/`.

    `split` is "train", "val" (the default), "all" (every labelled sequence) or sequence names such as "00,05".
    """

    def __init__(self, root: Path, split: str | None = None) -> None:
        if not is_semantickitti(root):
            raise PerceptionError(f"{root} is not a SemanticKITTI folder: it has no sequences/NN/velodyne")
        self.folder = root / "sequences" if (root / "sequences").is_dir() else root / "dataset" / "sequences"
        self.split = "val" if split in (None, "valid") else str(split)
        present = sorted(labels.parent.name for labels in self.folder.glob("*/labels"))
        if self.split in SPLITS:
            wanted = [name for name in present if name.isdigit() and int(name) in SPLITS[self.split]]
        else:
            wanted = present if self.split == "all" else sorted({name.zfill(2) for name in self.split.split(",")})
        scans = [scan for name in wanted for scan in sorted((self.folder / name).glob("velodyne/[!.]*.bin"))]
        self.frames = [f"{scan.parents[1].name}/{scan.stem}" for scan in scans]
        if not self.frames or not set(wanted) <= set(present):
            raise PerceptionError(
                f"{root} has no labelled scans for split {self.split!r}: give train, val, all, "
                f"or some of its sequences ({','.join(present) or 'it has none with labels'})"
            )

    def scan_path(self, frame: str) -> Path:
        sequence, name = frame.split("/")
        return self.folder / sequence / "velodyne" / f"{name}.bin"

    def scan(self, frame: str) -> NDArray[np.float32]:
        """(N, 4) x, y, z, remission."""
        return read_kitti_scan(self.scan_path(frame))

    def labels(self, frame: str) -> NDArray[np.uint16]:
        """(N,) index into LABEL_NAMES."""
        scan = self.scan_path(frame)
        path = scan.parents[1] / "labels" / f"{scan.stem}.label"
        if not path.is_file() or path.stat().st_size * 4 != scan.stat().st_size:
            raise PerceptionError(f"{path} is missing or does not hold one label for each point of {scan}")
        return classes_of(np.fromfile(path, "<u4"), str(path))


def classes_of(raw: NDArray[np.uint32], what: str) -> NDArray[np.uint16]:
    """Labels as the data set stores them, with the instance in the high half, as indices into LABEL_NAMES."""
    labels = _CLASS_OF[raw & 0xFFFF]
    if (unknown := labels == _UNKNOWN).any():
        raise PerceptionError(f"{what} holds the id {raw[unknown][0] & 0xFFFF}, which SemanticKITTI does not have")
    return labels
