"""The truth in KITTI and SemanticKITTI folders."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from point_perception.errors import PerceptionError
from point_perception.evaluation.gallery import Scene, box_scene, draw_boxes
from point_perception.evaluation.kitti import KittiFolder
from point_perception.evaluation.kitti_ap import meets, too_small
from point_perception.evaluation.kitti_objects import KittiObjects, joined
from point_perception.evaluation.matching import mistakes
from point_perception.evaluation.semantickitti import LABEL_NAMES, SemanticKittiFolder
from point_perception.evaluation.truth import Known, Truth
from point_perception.io.clouds import Cloud
from point_perception.io.detections import Boxes
from point_perception.pipeline.result import Result


class KittiTruth(Truth):
    """Only picks the frames to draw: the benchmark's AP needs all frames at once."""

    may_have_boxes = True

    def __init__(self, data: KittiFolder) -> None:
        self.identity, self._data = "KITTI", data

    def lookup(self, cloud: Cloud, confident: Boxes, result: Result) -> Known:
        if not self._data.labelled:
            return Known()
        found = self._data.calibration(cloud.source).to_objects(confident.boxes, confident.classes, confident.scores)
        frames = {cloud.source: (self._data.objects(cloud.source), found)}
        return Known(scene=kitti_scenes(self._data, frames, list(result.class_colours))[0])


def kitti_scenes(
    data: KittiFolder, frames: Mapping[str, tuple[KittiObjects, KittiObjects]], classes: Sequence[str]
) -> list[Scene]:
    """For each frame's labels and confident results, the mistakes at the difficulty 'hard'."""
    sizes = [(len(truth.names), len(found.names)) for truth, found in frames.values()]
    labels, results = (joined(side) for side in zip(*frames.values(), strict=True))
    missed, false = mistakes(labels.upright, results.upright, sizes)
    missed &= labels.upright.among(classes) & meets(labels, "hard")
    false &= ~too_small(results, "hard")
    counts = [
        np.bincount(np.repeat(np.arange(len(sizes)), side)[wrong], minlength=len(sizes)).tolist()
        for side, wrong in zip(zip(*sizes, strict=True), (missed, false), strict=True)
    ]
    draws = [partial(_draw_kitti, data, frame, *objects) for frame, objects in frames.items()]
    return list(map(box_scene, *counts, draws))


def _draw_kitti(data: KittiFolder, frame: str, truth: KittiObjects, found: KittiObjects) -> bytes:
    """On the camera's part of the scan, if the folder has scans."""
    points = np.zeros((0, 3))
    if data.scan_path(frame).is_file():
        scan, calibration = data.scan(frame), data.calibration(frame)
        points = calibration.to_upright(scan[calibration.in_view(scan)])
    return draw_boxes(points, found.upright, truth.upright)


class SemanticKittiTruth(Truth):
    """Classes are matched by name, and those that the segmenter lacks are not scored."""

    def __init__(self, data: SemanticKittiFolder) -> None:
        self.identity, self._data = "SemanticKITTI", data

    def lookup(self, cloud: Cloud, confident: Boxes, result: Result) -> Known:
        ids = np.array([result.label_names.index(name) if name in result.label_names else 0 for name in LABEL_NAMES])
        if not ids.any():
            raise PerceptionError("the segmenter has none of SemanticKITTI's classes, so it cannot be scored on it")
        return Known(labels=ids[self._data.labels(cloud.source)])
