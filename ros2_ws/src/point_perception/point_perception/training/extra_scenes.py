"""More places than the labelled scans hold: simulated ones, and scans that a model labels."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from point_perception.evaluation.kitti import KittiFolder
from point_perception.evaluation.semantickitti import LABEL_NAMES
from point_perception.geometry import move_boxes, points_in_boxes, yaw_matrices
from point_perception.models.manifest import Manifest
from point_perception.pipeline.normalise import normalise
from point_perception.pipeline.pipeline import Pipeline
from point_perception.pipeline.settings import Settings
from point_perception.simulation import Lidar, Scan, simulate_drive
from point_perception.simulation.raycast import cast_rays
from point_perception.training.clutter import clutter
from point_perception.training.scenes import IGNORED, POINT_LABELS, Scene, Scenes, class_indices, unboxed

_SEEDS = range(1000, 1192)  # The demo and the tests use others.
_TURNS, _AGREEING = 5, 3


class SimulatedScenes:
    """Streets, rooms and yards, seen by sensors of several kinds from several heights."""

    camera_view = False

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest

    def draw(self, random: np.random.Generator) -> Scene:
        """A random place."""
        return _simulate(self, _SEEDS[random.integers(len(_SEEDS))])


@lru_cache(maxsize=len(_SEEDS))
def _simulate(scenes: SimulatedScenes, seed: int) -> Scene:
    random = np.random.default_rng(seed)
    view, height = (-24, random.uniform(2, 20)), random.uniform(0.5, 2.3)
    lidar = Lidar(int(random.choice([24, 40, 64, 64])), view, azimuth_step=0.24, height=height)
    if seed % 3 == 0:
        scan = next(simulate_drive(1, seed, lidar))
    else:
        place = clutter(random, indoors=seed % 3 == 1).moved(np.linalg.inv(lidar.base_from_sensor))
        returns, ids, _ = cast_rays(place, lidar, random)
        scan = Scan(returns, ids, place.boxes, [], 0)
    points, rows, _ = normalise(scan.points, Settings(sensor_height=height, sensor_roll=0, sensor_pitch=0))
    labels = class_indices(scenes.manifest, LABEL_NAMES)[scan.labels[rows]]
    classes = class_indices(scenes.manifest, scan.classes).astype(np.int64)
    return Scene(points, labels, move_boxes(scan.boxes, lidar.base_from_sensor)[0], classes)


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
