"""Scoring a checkpoint on held-out frames, through the same pipeline that users run."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from point_perception.evaluation.kitti import KittiFolder
from point_perception.evaluation.kitti_ap import kitti_ap
from point_perception.evaluation.segmentation import confusion_matrix, segmentation_metrics
from point_perception.evaluation.semantickitti import LABEL_NAMES, SemanticKittiFolder
from point_perception.models.manifest import Manifest
from point_perception.pipeline.pipeline import Pipeline
from point_perception.training.scenes import Folder, class_indices

_MOST_FRAMES = 400


def validate(weights: Path, manifest: Manifest, folder: Folder, frames: Sequence[str]) -> dict[str, float]:
    """Figures in percent. 'score', by which checkpoints are chosen, is absent if the frames cannot give one."""
    frames = frames[:: 1 + len(frames) // _MOST_FRAMES]
    if isinstance(folder, KittiFolder):
        return _detection(
            Pipeline(detector=weights, segmenter=None, backend="cpu", score_threshold=0.02), folder, frames
        )
    return _segmentation(Pipeline(detector=None, segmenter=weights, backend="cpu"), manifest, folder, frames)


def _detection(pipeline: Pipeline, folder: KittiFolder, frames: Sequence[str]) -> dict[str, float]:
    """Moderate 3D AP per class; the score weighs each by its number of objects."""
    truth, found = [folder.objects(frame) for frame in frames], []
    for frame in frames:
        result = pipeline(folder.scan(frame))
        found.append(folder.calibration(frame).to_objects(result.boxes, result.classes, result.scores))
    figures = {name: ap["3d"]["R40"]["moderate"] for name, ap in kitti_ap(truth, found).items()}
    figures = {name: ap for name, ap in figures.items() if ap is not None}
    counts = [sum(objects.names.count(name) for objects in truth) for name in figures]
    return figures | {"score": float(np.average(list(figures.values()), weights=counts))} if figures else {}


def _segmentation(
    pipeline: Pipeline, manifest: Manifest, folder: SemanticKittiFolder, frames: Sequence[str]
) -> dict[str, float]:
    """Accuracy and mIoU; the score is their mean."""
    names, ids = ("unlabelled", *manifest.class_names), class_indices(manifest, LABEL_NAMES) + 1
    confusion = np.zeros((len(names), len(names)), np.int64)
    for frame in frames:
        confusion += confusion_matrix(ids[folder.labels(frame)], pipeline(folder.scan(frame)).labels, len(names))
    metrics = segmentation_metrics(confusion, names)
    accuracy, miou = metrics["accuracy"], metrics["miou"]
    return {} if accuracy is None else {"accuracy": accuracy, "miou": miou, "score": (accuracy + miou) / 2}
