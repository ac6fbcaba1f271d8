"""The host stages and the settings, each against a value known beforehand."""

import numpy as np
import pytest

import point_perception as pp
from point_perception.backends.base import Outputs
from point_perception.geometry import box_corners, points_in_boxes
from point_perception.models.catalogue import find_manifest
from point_perception.pipeline.boxes import select_boxes
from point_perception.pipeline.normalise import normalise
from point_perception.pipeline.relief import elevations
from point_perception.pipeline.sample import PADDING, sample
from point_perception.pipeline.settings import read_settings


def test_a_wall_is_no_ground():
    wall = np.random.default_rng(0).uniform((5, -10, -1, 0), (5.02, 10, 3, 1), (20_000, 4)).astype(np.float32)
    mounting = normalise(wall, pp.Settings()).mounting
    assert (mounting.source, mounting.roll, mounting.pitch) == ("assumed", 0, 0)
    assert mounting.height == pytest.approx(1, abs=0.05)


def test_stated_mounting_and_scale_are_used_as_they_are(street):
    cloud = normalise(street.points, pp.Settings(sensor_height=3, sensor_roll=0, sensor_pitch=0, intensity_scale=2))
    assert cloud.mounting.source == "stated"
    np.testing.assert_allclose(cloud.points, (street.points[cloud.rows] + [0, 0, 3, 0]) / [1, 1, 1, 2], atol=1e-5)


def test_the_robots_body_is_left_out(street, pipeline):
    body = np.array([[0.3, 0.2, -0.4, 1], [-2, 0.5, -0.8, 1]], np.float32)
    points = np.concatenate([body, street.points])
    assert (pipeline(points).labels[:2] > 0).tolist() == [False, True]
    assert not pp.Pipeline(runner=pipeline.backend, body_box=(-2.5, -1, -1, 1, 1, 0))(points).labels[:2].any()


@pytest.mark.parametrize("name", ["3dssd-lite", "pointnet2-lite", "3dssd"])
def test_rows_are_the_means_of_their_voxels(street, name):
    spec, points = find_manifest(name).input, normalise(street.points, pp.Settings()).points
    rows = sample(points, elevations(points), spec)
    assert rows.batch.shape == find_manifest(name).input_shape
    assert (rows.batch[rows.voxels < 0][:, :3] == PADDING).all()
    for row in np.random.default_rng(0).choice(np.flatnonzero(rows.voxels[0] >= 0), 50):
        own = points[rows.voxel_of_point == rows.voxels[0, row]]
        assert np.ptp(own[:, :3], axis=0).max() <= max(spec.voxel, spec.ground_voxel)
        np.testing.assert_allclose(rows.batch[0, row, :4], own.mean(0) - [0, 0, spec.sensor_height, 0], atol=1e-3)


def test_a_front_view_model_is_turned_to_cover_the_circle():
    """A stand-in for the network puts a box on the mean of whatever each view holds."""
    manifest = find_manifest("3dssd")
    for bearing in np.radians(np.arange(-180, 180, 10)):
        centre = np.array([20 * np.cos(bearing), 20 * np.sin(bearing), 1, 0.3])
        points = (centre + np.random.default_rng(0).normal(0, 0.1, (200, 4))).astype(np.float32)
        rows = sample(points, points[:, 2].copy(), manifest.input)
        seen = [view[used] if used.any() else view for view, used in zip(rows.batch, rows.voxels >= 0, strict=True)]
        boxes = np.array([[[*view[:, :3].mean(0), 4, 2, 1.5, 0]] for view in seen], np.float32)
        found = select_boxes(Outputs(np.ones((len(boxes), 1, 1), np.float32), boxes), manifest, 0.5)
        np.testing.assert_allclose(found.boxes[:, :3], [centre[:3]], atol=0.05)


def test_points_in_boxes_agrees_with_the_corners():
    random = np.random.default_rng(0)
    boxes = random.uniform((-200, -200, -1, 1, 1, 1, -4), (200, 200, 1, 30, 9, 3, 4), (40, 7))
    points = (boxes[:, None, :3] + random.normal(0, (5, 5, 1), (40, 100, 3))).reshape(-1, 3)
    corners = box_corners(boxes)
    edges = corners[:, [1, 3, 4]] - corners[:, :1]
    along = np.einsum("nbc,bec->nbe", points[:, None] - corners[:, 0], edges) / (edges**2).sum(2)
    inside = ((along > 0) & (along < 1)).all(2)
    np.testing.assert_array_equal(points_in_boxes(points, boxes), np.where(inside.any(1), inside.argmax(1), -1))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"score_treshold": 0.5}, "did you mean 'score_threshold'"),
        ({"score_threshold": 50}, "score_threshold = 50"),
        ({"backend": "gpu"}, "backend = 'gpu'"),
        ({"body_box": (1, 0, 0, 0, 1, 1)}, "lowest x, y, z first"),
        ({"detector": "3dssd-light"}, "there is no model '3dssd-light'"),
        ({"detector": "pointnet2-lite"}, "cannot be the detector"),
        ({"detector": "3dssd"}, "without weights"),
        ({"detector": "none", "segmenter": None}, "nothing to run"),
        ({"backend": "cpu", "precision": "fp16"}, "no fp16"),
    ],
)
def test_wrong_settings_name_the_cause(settings, message):
    with pytest.raises(pp.PerceptionError, match=message):
        pp.Pipeline(**settings)


def test_settings_files(tmp_path):
    path = tmp_path / "settings.yaml"
    path.write_text("detector: None\r\nmin_range: 2e0\r\n", encoding="utf-16")
    assert read_settings(path) == pp.Settings(detector=None, min_range=2)
    path.write_text("min_range: 1\nmin_range: 2\n")
    with pytest.raises(pp.PerceptionError, match="duplicate key"):
        read_settings(path)


def test_only_live_settings_change_while_running(pipeline):
    running = pp.Pipeline(runner=pipeline.backend)
    running.update(score_threshold=0.9)
    with pytest.raises(pp.PerceptionError, match="cannot change while running"):
        running.update(score_threshold=0.1, detector=None)
    assert running.settings.score_threshold == 0.9


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (np.zeros((10, 5)), r"must be \(N, 4\)"),
        (np.broadcast_to(np.float32(0), (5_000_001, 4)), "the limit is 5,000,000"),
        (np.full((10, 4), 4e5), "not in map coordinates"),
    ],
)
def test_wrong_clouds_name_the_cause(pipeline, points, message):
    with pytest.raises(pp.PerceptionError, match=message):
        pipeline(points)


def test_either_network_runs_alone(street, pipeline):
    both = pipeline(street.points)
    boxes_only, labels_only = (
        pp.Pipeline(backend="cpu", **{role: None})(street.points) for role in ("segmenter", "detector")
    )
    np.testing.assert_array_equal(boxes_only.boxes, both.boxes)
    assert not boxes_only.labels.any()
    assert len(labels_only.boxes) == 0
    assert (labels_only.labels == both.labels).mean() > 0.95


def test_reflections_under_the_road_are_not_the_ground():
    random = np.random.default_rng(0)
    road = random.uniform((-30, -30, -0.02, 0), (30, 30, 0.02, 1), (40_000, 4))
    road[:, 2] -= 0.1 * (road[:, 1] - 15).clip(0)  # A slope on one side, which is ground all the same.
    mirrored = random.uniform((8, -5, -6, 0), (24, -2, -1, 1), (300, 4))
    above = elevations(np.concatenate([road, mirrored]).astype(np.float32))
    assert np.abs(above[: len(road)][road[:, 1] < 12]).max() < 0.05
    assert 0 <= np.median(above[: len(road)][road[:, 1] > 20]) < 0.4
    assert above[len(road) :].max() < -0.9
