"""What the pipeline says about one cloud."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from point_perception.geometry import move_boxes
from point_perception.pipeline.mounting import Mounting


@dataclass(frozen=True)
class Result:
    """M boxes, best first, and a label for each of the N input points, in input order."""

    boxes: NDArray[np.float32]
    """(M, 7) centre x, y, z, length, width, height, yaw, in the cloud's frame."""
    orientations: NDArray[np.float64]
    """(M, 4) quaternions x, y, z, w. Boxes stand on the ground, so under a tilted sensor yaw is not all."""
    scores: NDArray[np.float32]
    classes: list[str]
    labels: NDArray[np.uint16]
    """(N,) index into `label_names`; 0 for invalid points, the robot's body, or without a segmenter."""
    instances: NDArray[np.uint16]
    """(N,) 1 + the index of the box that holds the point, or 0."""
    label_names: tuple[str, ...]
    label_colours: NDArray[np.uint8]
    """(len(label_names), 3) red, green, blue."""
    label_groups: tuple[str, ...]
    """The coarse class of each label: ground, vehicle, person, vegetation, structure, other or unlabelled."""
    class_colours: Mapping[str, tuple[int, int, int]]
    timings: dict[str, float]
    """Milliseconds per stage."""
    mounting: Mounting

    def transformed(self, matrix: NDArray[np.float64]) -> "Result":
        """The same result with its boxes moved into another frame by a rigid 4 x 4 transform."""
        boxes, orientations = move_boxes(self.boxes, matrix, self.orientations)
        return replace(self, boxes=boxes, orientations=orientations)
