"""The metrics, on cases small enough to work out by hand."""

import numpy as np
import pytest

from point_perception.evaluation.kitti_ap import kitti_ap
from point_perception.evaluation.kitti_objects import KittiObjects
from point_perception.evaluation.range_ap import RangeTally
from point_perception.evaluation.segmentation import confusion_matrix, segmentation_metrics
from point_perception.io.detections import Boxes


def thing(name="Car", x=0.0, y=1.5, score=1.0, pixels=50, occlusion=0, truncation=0):
    return name, [truncation, occlusion, 0, 0, 100, 60, 100 + pixels, 1.5, 1.6, 4, x, y, 20, 0, score]


def frame(*things):
    return KittiObjects([name for name, _ in things], np.array([row for _, row in things], float).reshape(-1, 15))


def car_ap(extra_truth=(), extra_found=(), view="3d"):
    """100 frames, each with a car that is found, and with these besides."""
    truth = [frame(thing(), *extra_truth)] * 100
    found = [frame(thing(score=0.5 + index / 1000), *extra_found) for index in range(100)]
    return list(kitti_ap(truth, found)["Car"][view]["R40"].values())


@pytest.mark.parametrize(
    ("truth", "found", "expected"),
    [
        ([], [], [100, 100, 100]),
        ([], [thing(x=10)], [50, 50, 50]),
        ([], [thing(x=10, score=0.1)], [100, 100, 100]),
        ([], [thing(x=0.1)], [100, 100, 100]),
        ([thing(x=10)], [], [50, 50, 50]),
        ([thing("Van", x=10)], [thing(x=10)], [100, 100, 100]),
        ([thing("Truck", x=10)], [thing(x=10)], [50, 50, 50]),
        ([], [thing(x=10, pixels=30)], [100, 50, 50]),
        ([], [thing(x=10, pixels=20)], [100, 100, 100]),
        ([thing(x=10, occlusion=2)], [], [100, 100, 50]),
        ([thing(x=10, truncation=0.2)], [], [100, 50, 50]),
        ([thing(x=10, occlusion=3)], [thing(x=10)], [100, 100, 100]),
    ],
    ids=[
        "perfect",
        "confident false box",
        "doubtful false box",
        "double below the lowest hit",
        "missed",
        "van",
        "truck",
        "small false box",
        "tiny false box",
        "occluded",
        "truncated",
        "found though hidden",
    ],
)
def test_kitti_rules(truth, found, expected):
    assert car_ap(truth, found) == pytest.approx(expected)


def test_a_box_too_high_is_right_only_from_above():
    extra = [thing(x=10)], [thing(x=10, y=0.5)]
    assert car_ap(*extra, "bev") == [100] * 3
    assert car_ap(*extra, "3d") == [25] * 3


def test_no_objects_and_no_results():
    metrics = kitti_ap([frame(thing()), frame()], [frame(), frame()])
    assert metrics["Car"]["3d"]["R40"]["hard"] == 0
    assert metrics["Cyclist"]["3d"]["R40"]["hard"] is None


def boxes(*rows):
    """Each row is class, x, score."""
    values = np.array([[x, 0, 0, 4, 2, 1.5, 0] for _, x, _ in rows], float).reshape(-1, 7)
    return Boxes(values, [row[0] for row in rows], np.array([row[2] for row in rows]))


def by_range(truth, found):
    tally = RangeTally.empty(1)
    tally.add(["Car"], truth, found)
    return tally.metrics(["Car"])["Car"]["3d"]["R40"]


def test_truth_as_its_own_prediction_scores_100_by_range():
    truth = boxes(("Car", 5, 1), ("car", 30, 1), ("Cyclist", 50, 1))
    assert by_range(truth, truth) == {"all": 100, "0-20m": 100, "20-40m": 100, "40m+": None}


def test_range_ap_by_hand():
    """By score: right, a van, a double, right; of four cars. The last is matched across the 20 m line."""
    truth = boxes(("Car", 5, 1), ("Car", 20.1, 1), ("Car", 30, 1), ("Car", -45, 1), ("Van", 12, 1))
    found = boxes(("Car", 5, 0.9), ("Car", 12, 0.8), ("Car", 5.1, 0.7), ("Car", 19.9, 0.6))
    assert by_range(truth, found) == pytest.approx({"all": 25 + 25 * 2 / 3, "0-20m": 100, "20-40m": 50, "40m+": 0})


def test_segmentation_by_hand():
    truth, predicted = np.array([0, 0, 1, 1, 1, 1, 2, 2]), np.array([1, 2, 1, 1, 2, 0, 2, 2])
    names, groups = ["unlabelled", "road", "sidewalk", "car"], ["unlabelled", "ground", "ground", "vehicle"]
    metrics = segmentation_metrics(confusion_matrix(truth, predicted, 4), names, groups)
    assert metrics["iou"] == pytest.approx({"road": 50, "sidewalk": 200 / 3, "car": None})
    assert metrics["miou"] == pytest.approx((50 + 200 / 3) / 3)
    assert metrics["miou_present"] == pytest.approx((50 + 200 / 3) / 2)
    assert (metrics["accuracy"], metrics["coarse"]["accuracy"]) == pytest.approx((400 / 6, 500 / 6))
