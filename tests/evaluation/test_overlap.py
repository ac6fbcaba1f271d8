import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely import affinity, geometry

from point_perception.evaluation.overlap import box_iou, overlaps

ANGLES = st.one_of(st.floats(-4, 4), st.sampled_from([0, np.pi / 2, np.pi, -np.pi, np.pi / 4]))
BOXES = st.tuples(*[st.floats(-4, 4)] * 3, *[st.floats(0.1, 8)] * 3, ANGLES).map(np.array)
seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)


def by_shapely(a, b):
    shapes = [
        affinity.translate(affinity.rotate(geometry.box(-dx / 2, -dy / 2, dx / 2, dy / 2), yaw, (0, 0), True), x, y)
        for x, y, _, dx, dy, _, yaw in (a, b)
    ]
    area = shapes[0].intersection(shapes[1], grid_size=1e-11).area  # The grid makes shapely itself robust.
    volume = area * max(0, min(a[2] + a[5] / 2, b[2] + b[5] / 2) - max(a[2] - a[5] / 2, b[2] - b[5] / 2))
    return volume / (a[3:6].prod() + b[3:6].prod() - volume), area / (shapes[0].area + shapes[1].area - area)


def iou(a, b):
    return box_iou(a[None], b[None])[:, 0, 0]


@seeded
@given(BOXES, BOXES)
def test_any_two_boxes(a, b):
    assert iou(a, b) == pytest.approx(by_shapely(a, b), abs=1e-8)


@seeded
@given(BOXES, st.integers(1, 16), st.integers(0, 2**32))
def test_nearly_identical_boxes(a, digits, seed):
    b = a + np.random.default_rng(seed).uniform(-0.5, 0.5, 7) * 10.0**-digits
    assert iou(a, b) == pytest.approx(by_shapely(a, b), abs=1e-8)


@seeded
@given(BOXES, st.integers(0, 3))
def test_the_same_box_described_from_another_side(a, quarters):
    b = a[[0, 1, 2, 4, 3, 5, 6]] if quarters % 2 else a.copy()
    b[6] += quarters * np.pi / 2
    assert iou(a, b) == pytest.approx([1, 1], abs=1e-12)


@seeded
@given(BOXES, st.floats(-1, 1))
def test_touching_boxes(a, slide):
    b, cos, sin = a.copy(), np.cos(a[6]), np.sin(a[6])
    b[:2] += a[3] * np.array([cos, sin]) + slide * a[4] * np.array([-sin, cos])
    assert iou(a, b) == pytest.approx([0, 0], abs=1e-12)


def test_a_far_box_in_float32_equals_itself():
    box = np.array([-49.4, 17.5, 0, 6.4, 2.8, 1.5, 3.135], np.float32)
    assert iou(box, box) == pytest.approx([1, 1], abs=1e-6)


def test_boxes_of_no_size_and_no_boxes():
    assert iou(np.zeros(7), np.zeros(7)).tolist() == [0, 0]
    assert box_iou(np.zeros((0, 7)), np.ones((3, 7))).shape == (2, 0, 3)


def test_frames_are_kept_apart():
    rows, columns, _ = overlaps(np.ones((4, 7)), np.ones((4, 7)), [(1, 2), (1, 0), (0, 1), (2, 1)])
    assert list(zip(rows, columns)) == [(0, 0), (0, 1), (2, 3), (3, 3)]
