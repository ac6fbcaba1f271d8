"""What must hold on any sensor, under default settings, on a simulated street and on a real one."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import point_perception as pp
from point_perception.geometry import points_in_boxes
from point_perception.simulation import Lidar, simulate_drive

CONFIDENT, LIKELY = 0.9, 0.75


@pytest.fixture(params=["simulated", "real"], scope="module")
def points(request):
    if request.param == "simulated":
        return request.getfixturevalue("street").points
    return pp.read_cloud(request.getfixturevalue("kitti") / "sequence/velodyne/000015.bin")


@pytest.fixture(scope="module")
def plain(points, pipeline):
    return pipeline(points)


def rigid(roll=0, pitch=0, yaw=0, lift=0):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[2, 3] = Rotation.from_euler("xyz", [roll, pitch, yaw], degrees=True).as_matrix(), lift
    return matrix


def moved(points, matrix):
    return np.column_stack([points[:, :3] @ matrix[:3, :3].T + matrix[:3, 3], points[:, 3]])


def assert_same_boxes(result, plain):
    """Every confident box of either has exactly one in the other, within 0.3 m and along the same line.

    Of the merely likely ones, which are far or doubtful, nearly all have.
    """
    for one, other in ((plain, result), (result, plain)):
        likely = one.boxes[one.scores > LIKELY]
        assert (np.linalg.norm(likely[:, None, :3] - other.boxes[:, :3], axis=2).min(1) < 0.3).mean() >= 0.85
        confident = one.boxes[one.scores > CONFIDENT]
        assert len(confident) >= 2
        for box in confident:
            gaps = np.linalg.norm(other.boxes[:, :3] - box[:3], axis=1)
            assert gaps.min() < 0.3
            assert (gaps < 0.6).sum() == 1
            assert box[3] < 2.5 or abs(np.sin(other.boxes[gaps.argmin(), 6] - box[6])) < 0.15


def assert_identical(result, plain):
    for name in ("boxes", "scores", "labels", "instances"):
        np.testing.assert_array_equal(getattr(result, name), getattr(plain, name))


def test_finds_the_near_cars_and_the_ground(street, pipeline):
    result = pipeline(street.points)
    returns = np.bincount(points_in_boxes(street.points, street.boxes) + 1, minlength=len(street.boxes) + 1)[1:]
    cars = street.boxes[(np.array(street.classes) == "Car") & (returns > 300)]
    found = result.boxes[np.array(result.classes) == "Car"]
    assert len(cars) >= 5
    assert np.linalg.norm(cars[:, None, :2] - found[:, :2], axis=2).min(1).max() < 0.6
    groups = np.array(result.label_groups)
    assert (groups[result.labels] == "ground")[groups[street.labels] == "ground"].mean() > 0.9
    assert np.all(np.diff(result.scores) <= 0)


@pytest.mark.parametrize(
    "mounting",
    [{"lift": 1.5}, {"lift": -1.5}, {"roll": 5}, {"pitch": -5}, {"yaw": 90}, {"yaw": 180}, {"yaw": 270}, {"yaw": 33}],
    ids=str,
)
def test_another_mounting_gives_the_same_cars(points, plain, pipeline, mounting):
    matrix = rigid(**mounting)
    result = pipeline(moved(points, matrix))
    assert_same_boxes(result.transformed(np.linalg.inv(matrix)), plain)
    assert (result.labels == plain.labels).mean() > 0.9


def test_upside_down_by_setting_or_by_transform(points, plain, pipeline):
    matrix = rigid(roll=180)
    stated = pp.Pipeline(runner=pipeline.backend, sensor_roll=180)
    for result in (stated(moved(points, matrix)), pipeline(moved(points, matrix), rigid(roll=180, lift=1.2))):
        assert_same_boxes(result.transformed(matrix), plain)
        assert result.mounting.height == pytest.approx(plain.mounting.height, abs=0.02)


def test_a_near_car_has_one_box_at_every_bearing(street, pipeline):
    cars = street.boxes[np.array(street.classes) == "Car"]
    car = cars[np.hypot(cars[:, 0], cars[:, 1]).argmin()]
    assert np.hypot(*car[:2]) < 6
    for yaw in range(0, 360, 15):
        boxes = pipeline(moved(street.points, rigid(yaw=yaw))).transformed(rigid(yaw=-yaw)).boxes
        gaps = np.linalg.norm(boxes[:, :2] - car[:2], axis=1)
        assert ((gaps < 0.5).sum(), (gaps < 1.8).sum()) == (1, 1), yaw


@pytest.mark.parametrize("scale", [255, 65535])
def test_intensity_scale_does_not_matter(points, plain, pipeline, scale):
    result = pipeline(points * np.float32([1, 1, 1, scale]))
    np.testing.assert_allclose(result.boxes, plain.boxes, atol=2e-3)
    assert (result.labels == plain.labels).mean() > 0.9999


def test_no_intensity_is_the_same_as_a_constant_one(points, pipeline):
    result = pipeline(points[:, :3])
    assert result.classes.count("Car") >= 3
    assert_identical(result, pipeline(np.column_stack([points[:, :3], np.full(len(points), 128)])))


def test_invalid_points_are_unlabelled_and_change_nothing(points, plain, pipeline):
    random = np.random.default_rng(0)
    junk = np.array([[np.nan] * 4, [np.inf, 0, 0, 1], [1, 2, -np.inf, 1], [0, 0, 0, 0], [3e38, 3e38, 0, 1]], np.float32)
    places = np.sort(random.integers(len(points), size=len(points) // 10))
    result = pipeline(np.insert(points, places, junk[random.integers(5, size=len(places))], 0))
    inserted = places + np.arange(len(places))
    assert not result.labels[inserted].any()
    assert not result.instances[inserted].any()
    np.testing.assert_array_equal(np.delete(result.labels, inserted), plain.labels)
    np.testing.assert_array_equal(result.boxes, plain.boxes)


def test_labels_follow_the_input_order(points, plain, pipeline):
    assert plain.labels.shape == plain.instances.shape == (len(points),)
    assert plain.labels[np.linalg.norm(points[:, :3], axis=1) > 1].all()
    order = np.random.default_rng(0).permutation(len(points))
    assert (pipeline(points[order]).labels == plain.labels[order]).mean() > 0.99


def test_points_in_a_confident_box_have_its_label(points, plain):
    index = plain.classes.index("Car")
    body = (plain.instances == index + 1) & (points[:, 2] > plain.boxes[index, 2] - 0.3)
    assert body.sum() > 20
    assert {plain.label_names[label] for label in plain.labels[body]} == {"car"}


@pytest.mark.parametrize("threshold", [0.02, 0.95])
def test_labels_do_not_depend_on_the_score_threshold(points, plain, pipeline, threshold):
    result = pp.Pipeline(runner=pipeline.backend, score_threshold=threshold)(points)
    assert len(result.boxes) != len(plain.boxes)
    assert (result.scores >= threshold).all()
    assert result.instances.max() <= len(result.boxes)
    np.testing.assert_array_equal(result.labels, plain.labels)


@pytest.mark.parametrize("count", [0, 1, 2, 5000])
def test_few_points(points, plain, pipeline, count):
    result = pipeline(points[np.random.default_rng(0).choice(len(points), count, replace=False)])
    assert len(result.labels) == count
    assert result.labels.all()
    assert len(result.boxes) == 0 if count < 3 else (np.abs(result.boxes[:, 2]) < 10).all()
    assert_identical(pipeline(points), plain)


def test_ten_stacked_scans_cover_the_whole_scene(points, plain, pipeline):
    stack = np.tile(points, (10, 1))
    stack[:, :3] += np.random.default_rng(0).normal(0, 0.01, (len(stack), 3))
    order = stack[:, 0].argsort()  # The first rows are then one end of the street.
    result = pipeline(stack[order])
    assert_same_boxes(result, plain)
    assert (result.labels == np.tile(plain.labels, 10)[order]).mean() > 0.85


@pytest.mark.parametrize(
    "lidar",
    [
        Lidar(beams=16, vertical_fov=(-15, 15), height=0.8),
        Lidar(beams=32, vertical_fov=(-30, 10), height=2.2, pitch=8),
        Lidar(beams=128, vertical_fov=(-22, 22), roll=-4),
        Lidar(beams=96, vertical_fov=(-12, 12), horizontal_fov=70, azimuth_step=0.1, height=1.2),
    ],
    ids=["16", "32", "128", "solid state"],
)
def test_other_sensors(pipeline, lidar):
    scan = next(simulate_drive(1, lidar=lidar))
    result = pipeline(scan.points)
    mounting = result.mounting
    assert mounting.source == "estimated"
    assert mounting.height == pytest.approx(lidar.height, abs=0.2)
    assert (mounting.roll, mounting.pitch) == pytest.approx((lidar.roll, lidar.pitch), abs=1.2)
    cars = scan.boxes[(np.array(scan.classes) == "Car") & (np.hypot(*scan.boxes[:, :2].T) < 20)]
    assert (np.linalg.norm(cars[:, None, :2] - result.boxes[:, :2], axis=2).min(1) < 1).mean() >= 0.6


def test_flat_ground_has_no_boxes(pipeline):
    ground = np.random.default_rng(0).uniform((-40, -40, -1.72, 0), (40, 40, -1.7, 1), (60_000, 4))
    result = pipeline(ground)
    assert (result.boxes.shape, result.scores.shape, result.classes) == ((0, 7), (0,), [])
    assert (np.array(result.label_groups)[result.labels] == "ground").mean() > 0.95


@pytest.mark.slow
def test_a_fresh_process_gives_the_same(street, pipeline, tmp_path):
    first = pipeline(street.points)
    for step in range(2, 6):
        pipeline(street.points[::step])
        assert_identical(pipeline(street.points), first)
    np.save(tmp_path / "scan.npy", street.points)
    script = (
        "import numpy as np, point_perception as pp; r = pp.Pipeline(backend='cpu')(np.load('scan.npy'));"
        "np.savez('result.npz', boxes=r.boxes, scores=r.scores, labels=r.labels)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for name, value in np.load(tmp_path / "result.npz").items():
        np.testing.assert_array_equal(value, getattr(first, name))
