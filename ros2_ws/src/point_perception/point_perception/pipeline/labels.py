"""From a segmenter's rows, and the boxes, to a label and an instance for every point."""

import numpy as np
from numpy.typing import NDArray

from point_perception.geometry import points_in_boxes
from point_perception.models.manifest import ClassInfo, Manifest
from point_perception.ops.cpu.arrays import F32, I32, I64
from point_perception.ops.cpu.nearest import nearest
from point_perception.ops.jit import kernel
from point_perception.pipeline.boxes import Boxes
from point_perception.pipeline.sample import Sample

Ids = NDArray[np.uint16]

CONFIDENT = 0.7
"""From this score on a box labels its points, whatever the threshold for reporting boxes."""

_BOX_MARGIN = 0.1
_FEWEST_POINTS, _POINTS_AT_1_M = 3, 150  # Even 16 beams put more on a person, and a stray echo fewer.
_ABOVE_THE_ROAD = 0.15
_NOTHING = ClassInfo(name="unlabelled", colour=(90, 90, 90))


class Legend:
    """The names, colours and coarse classes of label ids. Id 0 is 'unlabelled'."""

    def __init__(self, segmenter: Manifest | None, detector: Manifest | None) -> None:
        labels, boxes = (_NOTHING, *(segmenter.classes if segmenter else ())), detector.classes if detector else ()
        self.names = tuple(info.name for info in labels)
        self.colours = np.array([info.colour for info in labels], np.uint8)
        self.groups = (_NOTHING.name, *(info.group for info in labels[1:]))
        self.class_names = tuple(info.name for info in boxes)
        self.class_colours = {info.name: info.colour for info in boxes}
        self.label_of_class = np.array([self.names.index(c.label) if c.label in self.names else 0 for c in boxes], int)


def spread_labels(logits: F32, sample: Sample, points: F32) -> Ids:
    """(V,) ids. A point takes its voxel's; where the network did not see that, the nearest one's that it saw."""
    of_voxel = _best_classes(logits, sample.voxels, len(sample.centroids))
    seen, unseen = np.flatnonzero(of_voxel > 0), np.flatnonzero(of_voxel == 0)
    if not len(seen):
        return np.zeros(len(points), np.uint16)
    beyond = np.flatnonzero(sample.voxel_of_point < 0)
    queries = np.concatenate([sample.centroids[unseen], points[beyond, :3]])
    borrowed = of_voxel[seen[nearest(queries, sample.centroids[seen], 1)[0][:, 0]]]
    of_voxel[unseen] = borrowed[: len(unseen)]
    labels: Ids = of_voxel.take(sample.voxel_of_point)
    labels[beyond] = borrowed[len(unseen) :]
    return labels


def occupied(found: Boxes, points: F32) -> tuple[Boxes, I32]:
    """The boxes that hold enough points to be objects, and (V,) the first of them that holds each point, or -1."""
    owners = points_in_boxes(points, found.boxes, _BOX_MARGIN)
    held = np.flatnonzero(owners >= 0)
    needed = np.maximum(_FEWEST_POINTS, _POINTS_AT_1_M / np.hypot(*found.boxes[:, :2].T).clip(min=6))
    real = np.bincount(owners[held], minlength=len(found.boxes)) >= needed
    owners[held] = np.where(real, real.cumsum() - 1, -1)[owners[held]]
    return Boxes(found.boxes[real], found.scores[real], found.classes[real]), owners


def claim_points(points: F32, owners: I32, found: Boxes, legend: Legend, labels: Ids) -> None:
    """Give the points of each confident box its label, but for the road under it."""
    claimed = np.where(found.scores >= CONFIDENT, legend.label_of_class[found.classes], 0)
    floors = (found.boxes[:, 2] - found.boxes[:, 5] / 2 + _ABOVE_THE_ROAD).astype(np.float32)
    _relabel(points, owners, floors, claimed, labels)


@kernel
def _best_classes(logits: F32, voxels: I64, count: int) -> Ids:
    ids = np.zeros(count, np.uint16)
    for view in range(len(voxels)):
        for row in range(voxels.shape[1]):
            best, top = 0, logits[view, row, 0]
            for column in range(1, logits.shape[2]):
                best = column if logits[view, row, column] > top else best
                top = max(top, logits[view, row, column])
            if voxels[view, row] >= 0:
                ids[voxels[view, row]] = best + 1
    return ids


@kernel
def _relabel(points: F32, owners: I32, floors: F32, claimed: I64, labels: Ids) -> None:
    for i, box in enumerate(owners):
        if box >= 0 and claimed[box] and points[i, 2] > floors[box]:
            labels[i] = claimed[box]
