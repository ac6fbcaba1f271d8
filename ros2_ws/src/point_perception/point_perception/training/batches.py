"""Training batches. Each is a function of its step alone, so that a resumed run continues exactly."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

from point_perception.geometry import points_in_boxes
from point_perception.models.losses import Truth
from point_perception.models.manifest import Manifest
from point_perception.pipeline.relief import elevations
from point_perception.pipeline.sample import sample
from point_perception.training.augment import augment, wedge
from point_perception.training.landscape import Landscaper
from point_perception.training.pasting import Paster
from point_perception.training.scenes import IGNORED, Scene, Source

_CAMERA_HALF_VIEW = np.radians(41)
_NARROW_SHARE = 0.3
_FEWEST_POINTS = 3


class Batch(NamedTuple):
    """(B, N, C) points with (B, N) class indices and the scan's points that each stands for, and the true boxes."""

    points: Tensor
    labels: Tensor
    counts: Tensor
    truth: Truth

    def to(self, device: torch.device) -> "Batch":
        truth = Truth(*(tensor.to(device) for tensor in self.truth))
        return Batch(self.points.to(device), self.labels.to(device), self.counts.to(device), truth)


class Batches(Dataset[Batch]):
    """Item i is the batch of step i for one process. Scenes come from `scenes`, but for the shares of `others`."""

    def __init__(
        self,
        manifest: Manifest,
        scenes: Source,
        others: Sequence[tuple[Source, float]],
        paster: Paster | None,
        seed: tuple[int, int],
    ) -> None:
        self.recipe, self.scenes, self.others, self.paster = manifest.recipe, scenes, others, paster
        self.seed, self.half_view = seed, np.radians(manifest.input.field_of_view / 2) * manifest.recipe.share
        self.landscaper = Landscaper(manifest, scenes) if manifest.task == "segmentation" else None
        one_view = {"points": round(manifest.input.points * self.recipe.share), "views": 1, "field_of_view": 360}
        self.input = manifest.input.model_copy(update=one_view)

    def __getitem__(self, step: int) -> Batch:
        random = np.random.default_rng([*self.seed, step])
        scenes = [self._scene(random) for _ in range(self.recipe.batch)]
        most = max(1, *(len(scene.boxes) for scene in scenes))
        points, labels, counts = [], [], []
        boxes, classes = np.ones((len(scenes), most, 7), np.float32), np.full((len(scenes), most), IGNORED)
        for index, scene in enumerate(scenes):
            rows = sample(scene.points, elevations(scene.points), self.input)
            # A voxel is taught the label of one of its points. The last entry serves both padding and strays.
            of_voxel = np.empty(len(rows.table) + 1, np.int64)
            of_voxel[rows.voxel_of_point], of_voxel[-1] = scene.labels, IGNORED
            points.append(rows.batch[0])
            labels.append(of_voxel[rows.voxels[0]])
            counts.append(np.bincount(rows.voxel_of_point + 1, minlength=1)[rows.voxels[0] + 1])
            boxes[index, : len(scene.boxes)], classes[index, : len(scene.boxes)] = scene.boxes, scene.classes
        boxes[..., 2] -= self.input.sensor_height
        truth = Truth(torch.from_numpy(boxes), torch.from_numpy(classes))
        return Batch(_stacked(points), _stacked(labels), _stacked(counts), truth)

    def _scene(self, random: np.random.Generator) -> Scene:
        source = next((other for other, share in self.others if random.random() < share), self.scenes)
        scene, half_view = source.draw(random), self.half_view
        if self.recipe.share < 1 and random.random() < _NARROW_SHARE:
            half_view *= random.uniform(0.25, 0.8)  # A narrow sensor's cloud gets more centres per metre.
        if source.camera_view:
            slack = _CAMERA_HALF_VIEW - half_view
            scene = wedge(scene, random.uniform(-slack, slack), half_view) if slack > 0 else scene
            half_view = min(half_view, _CAMERA_HALF_VIEW)
        elif half_view < np.pi:
            scene = wedge(scene, random.uniform(-np.pi, np.pi), half_view)
        if self.landscaper:
            scene = self.landscaper(scene, half_view, random)
        if self.paster:
            scene = self.paster(scene, half_view, random)
        scene = augment(scene, self.recipe.augmentation, random)
        counts = np.bincount(points_in_boxes(scene.points, scene.boxes) + 1, minlength=len(scene.boxes) + 1)[1:]
        seen = counts >= _FEWEST_POINTS
        return replace(scene, boxes=scene.boxes[seen], classes=scene.classes[seen])


def _stacked(arrays: list[NDArray[Any]]) -> Tensor:
    return torch.from_numpy(np.stack(arrays))
