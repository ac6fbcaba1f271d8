import numpy as np
import pytest

from point_perception.geometry import move_boxes
from point_perception.pipeline.mounting import Mounting
from point_perception.pipeline.result import Result


@pytest.fixture(scope="session")
def make_result():
    """Results with seeded boxes and labels, as input for the encoders."""

    def make(points: int, boxes: int = 2) -> Result:
        rng = np.random.default_rng(points + boxes)
        upright, orientations = move_boxes(rng.uniform(0.5, 3, (boxes, 7)), np.eye(4))
        return Result(
            boxes=upright,
            orientations=orientations,
            scores=np.linspace(0.9, 0.4, boxes, dtype=np.float32),
            classes=[("Car", "Pedestrian")[index % 2] for index in range(boxes)],
            labels=rng.integers(0, 3, points).astype(np.uint16),
            instances=rng.integers(0, boxes + 1, points).astype(np.uint16),
            label_names=("unlabelled", "car", "road"),
            label_colours=np.array([[0, 0, 0], [255, 128, 1], [3, 2, 255]], np.uint8),
            label_groups=("unlabelled", "vehicle", "ground"),
            class_colours={"Car": (255, 0, 51), "Pedestrian": (0, 255, 0)},
            timings={},
            mounting=Mounting(1.7, 0, 0, "estimated"),
        )

    return make
