"""The rules by which a GPU's results pass for the CPU's."""

from types import SimpleNamespace

import numpy as np
import pytest

from point_perception.engines.acceptance import compare_boxes, compare_labels
from point_perception.engines.scans import recorded_scans
from point_perception.errors import PerceptionError
from point_perception.io.bags.writer import POINTS_TOPIC, LabelledScan, write_truth_bag


def cars(count=100, score=0.8, shifted=0, shift=0.0, name="Car"):
    boxes = np.tile(np.float32([0, 0, 0, 4, 2, 1.5, 0]), (count, 1))
    boxes[:, 1] = 10 * np.arange(count)
    boxes[:shifted, 0] += shift
    return [SimpleNamespace(boxes=boxes, scores=np.full(count, score, np.float32), classes=[name] * count)]


@pytest.mark.parametrize(
    ("found", "accepted"),
    [
        (cars(), True),
        (cars(shifted=100, shift=0.6), True),  # IoU 0.74
        (cars(shifted=5, shift=0.8), True),  # IoU 0.67
        (cars(shifted=6, shift=0.8), False),
        (cars(shifted=6, shift=np.nan), False),
        (cars(80), False),
        (cars(120), False),
        (cars(0), False),
        (cars(score=0.6), False),
        (cars(name="Cyclist"), False),
    ],
)
def test_boxes(found, accepted):
    assert compare_boxes(cars(), found, 0.3).accepted is accepted


def test_a_box_that_slips_under_the_threshold_still_has_its_twin():
    assert compare_boxes(cars(score=0.31), cars(score=0.29), 0.3).accepted


def test_a_model_with_no_confident_box_is_judged_on_its_best():
    assert compare_boxes(cars(score=0.01), cars(score=0.01), 0.3).accepted
    assert not compare_boxes(cars(score=0.01), cars(score=0.01, shifted=50, shift=3), 0.3).accepted


def labels(*runs):
    return [SimpleNamespace(labels=np.repeat(np.uint16([0, 1, 2]), runs))]


def test_labels_and_unlabelled_points_do_not_pad_the_share():
    assert compare_labels(labels(9000, 1000, 0), labels(9000, 990, 10)) == (
        True,
        "99.00% of 1,000 labels agree, 99% must",
    )
    assert not compare_labels(labels(9000, 1000, 0), labels(9000, 989, 11)).accepted


def test_scans_with_nothing_to_compare_are_refused():
    with pytest.raises(PerceptionError, match="no box to compare"):
        compare_boxes(cars(0), cars(0), 0.3)
    with pytest.raises(PerceptionError, match="no label to compare"):
        compare_labels(labels(5, 0, 0), labels(5, 0, 0))


def test_scans_are_spread_over_the_users_bag(tmp_path):
    clouds = [np.full((5, 4), number + 1, np.float32) for number in range(9)]
    known = [
        LabelledScan(points=cloud, labels=np.zeros(5, np.uint16), boxes=np.zeros((0, 7)), classes=[], stamp_ns=n + 1)
        for n, cloud in enumerate(clouds)
    ]
    write_truth_bag(tmp_path / "drive", known)
    for count, expected in ((3, clouds[::3]), (20, clouds)):
        found = recorded_scans([tmp_path / "drive"], count, POINTS_TOPIC, None)
        np.testing.assert_array_equal([scan.points for scan in found], expected)
