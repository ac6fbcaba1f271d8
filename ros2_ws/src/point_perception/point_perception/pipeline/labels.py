"""From a segmenter's rows, and the boxes, to a label and an instance for every point."""

import math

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
    of_voxel = _best_classes(logits, sample.voxels, len(sample.table))
    seen, ids, unseen = _seen_and_unseen(of_voxel, sample.table, sample.voxel_of_point, points)
    if not len(seen):
        return np.zeros(len(points), np.uint16)
    return _of_points(of_voxel, sample.voxel_of_point, ids[nearest(unseen, seen, 1)[0][:, 0]])


def occupied(found: Boxes, points: F32) -> tuple[Boxes, I32]:
    """The boxes that hold enough points to be objects, and (V,) the first of them that holds each point, or -1."""
    owners = points_in_boxes(points, found.boxes, _BOX_MARGIN)
    real = _keep_occupied(found.boxes, owners)
    return Boxes(found.boxes[real], found.scores[real], found.classes[real]), owners


def claim_points(points: F32, owners: I32, found: Boxes, reported: int, legend: Legend, labels: Ids) -> Ids:
    """Give the points of each confident box its label, but for the road under it. Returns (V,) instances."""
    claimed = np.where(found.scores >= CONFIDENT, legend.label_of_class[found.classes], 0)
    return _claim(points, owners, found.boxes, claimed, reported, labels)


@kernel
def _keep_occupied(boxes: F32, owners: I32) -> I64:
    """The rows of the boxes to keep. `owners` is renumbered to match."""
    counts, numbers = np.zeros(len(boxes), np.int64), np.full(len(boxes), -1, np.int32)
    for box in owners:
        if box >= 0:
            counts[box] += 1
    real, count = np.empty(len(boxes), np.int64), 0
    for box in range(len(boxes)):
        if counts[box] >= max(_FEWEST_POINTS, _POINTS_AT_1_M / max(math.hypot(boxes[box, 0], boxes[box, 1]), 6)):
            real[count], numbers[box], count = box, count, count + 1
    for i in range(len(owners) if count < len(boxes) else 0):
        owners[i] = numbers[owners[i]] if owners[i] >= 0 else -1
    return real[:count]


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
def _seen_and_unseen(of_voxel: Ids, table: F32, voxel_of_point: I32, points: F32) -> tuple[F32, Ids, F32]:
    """The centroids that have an id, their ids, and what has none: the other centroids, then points in no voxel."""
    seen, ids = np.empty((len(table), 3), np.float32), np.empty(len(table), np.uint16)
    unseen, known, unknown = np.empty((len(table) + len(points), 3), np.float32), 0, 0
    for v in range(len(table)):
        for axis in range(3):  # Written to both and counted in one, since a branch here is unpredictable.
            seen[known, axis] = unseen[unknown, axis] = table[v, axis]
        ids[known] = of_voxel[v]
        known, unknown = known + (of_voxel[v] > 0), unknown + (of_voxel[v] == 0)
    for i in range(len(points)):
        if voxel_of_point[i] < 0:
            unseen[unknown, 0], unseen[unknown, 1], unseen[unknown, 2] = points[i, 0], points[i, 1], points[i, 2]
            unknown += 1
    return seen[:known], ids[:known], unseen[:unknown]


@kernel
def _of_points(of_voxel: Ids, voxel_of_point: I32, borrowed: Ids) -> Ids:
    """`borrowed` is in the order of `_seen_and_unseen`."""
    labels, used = np.empty(len(voxel_of_point), np.uint16), 0
    for v in range(len(of_voxel)):
        if not of_voxel[v]:
            of_voxel[v], used = borrowed[used], used + 1
    for i, voxel in enumerate(voxel_of_point):
        if voxel < 0:
            labels[i], used = borrowed[used], used + 1
        else:
            labels[i] = of_voxel[np.uint32(voxel)]
    return labels


@kernel
def _claim(points: F32, owners: I32, boxes: F32, claimed: I64, reported: int, labels: Ids) -> Ids:
    instances = np.zeros(len(owners), np.uint16)
    for i, box in enumerate(owners):
        if box >= 0:
            instances[i] = box + 1 if box < reported else 0
            if claimed[box] and points[i, 2] > boxes[box, 2] - boxes[box, 5] / 2 + _ABOVE_THE_ROAD:
                labels[i] = claimed[box]
    return instances
