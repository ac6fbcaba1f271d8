"""More places for a segmenter than its labelled scans hold: simulated streets, and scans that a model labels."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from point_perception.evaluation.kitti import KittiFolder
from point_perception.evaluation.semantickitti import LABEL_NAMES
from point_perception.geometry import points_in_boxes, yaw_matrices
from point_perception.models.manifest import Manifest
from point_perception.pipeline.normalise import normalise
from point_perception.pipeline.pipeline import Pipeline
from point_perception.pipeline.settings import Settings
from point_perception.simulation import Lidar, simulate_drive
from point_perception.training.scenes import IGNORED, POINT_LABELS, Scene, Scenes, class_indices, unboxed

_STREETS = range(1000, 1064)  # Seeds that the demo and the tests do not use.
_TURNS, _AGREEING = 5, 3


class SimulatedScenes:
    """Streets seen from several heights."""

    camera_view = False

    def __init__(self, manifest: Manifest) -> None:
        self._indices = class_indices(manifest, LABEL_NAMES)

    def draw(self, random: np.random.Generator) -> Scene:
        """A random street."""
        return _street(self, _STREETS[random.integers(len(_STREETS))])


@lru_cache(maxsize=len(_STREETS))
def _street(scenes: SimulatedScenes, seed: int) -> Scene:
    scan = next(simulate_drive(1, seed, Lidar(vertical_fov=(-24, 2.5 + 4 * (seed % 4)), height=0.7 + 0.3 * (seed % 7))))
    points, rows, _ = normalise(scan.points, Settings())
    return unboxed(points, scenes._indices[scan.labels[rows]])


class ModelLabelledScenes(Scenes):
    """KITTI scans, labelled by their boxes and wherever a teacher agrees with itself over several turns."""

    folder: KittiFolder

    def __init__(self, folder: KittiFolder, frames: Sequence[str], manifest: Manifest, teacher: str) -> None:
        super().__init__(folder, frames, manifest)
        self._teacher = Pipeline(detector=None, segmenter=teacher, backend="cpu")

    def read(self, frame: str) -> Scene:
        scan = self.folder.scan(frame)
        points, rows, _ = normalise(scan, Settings())
        results = [
            self._teacher(np.column_stack([scan[rows, :3] @ turn, scan[rows, 3]]))
            for turn in yaw_matrices(np.arange(_TURNS) * 2 * np.pi / _TURNS)
        ]
        votes = np.stack([result.labels for result in results])
        middle = np.sort(votes, 0)[_TURNS // 2]  # A label with a majority is also the median.
        labels = class_indices(self.manifest, results[0].label_names)[middle]
        labels[(votes == middle).sum(0) < _AGREEING] = IGNORED

        boxes, names = self.folder.boxes(frame)
        boxes[:, 2] += 0.1  # Clear of the road.
        owners = points_in_boxes(scan[rows], boxes)
        of_box = class_indices(self.manifest, [POINT_LABELS.get(name, "") for name in names])
        labels[owners >= 0] = of_box[owners[owners >= 0]]
        return unboxed(points, labels)
