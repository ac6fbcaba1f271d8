"""The simulator's geometry is right, and its truth describes its points."""

from itertools import combinations

import numpy as np
import pytest
from shapely import Polygon

from point_perception.errors import PerceptionError
from point_perception.evaluation.semantickitti import LABEL_NAMES
from point_perception.geometry import box_corners, points_in_boxes
from point_perception.simulation import Lidar, materials, raycast, simulate_drive
from point_perception.simulation.drive import MIN_RETURNS, _scan
from point_perception.simulation.scene import Scene
from point_perception.simulation.solids import Shape, Solid, block, placement, rod

ID = {name: index for index, name in enumerate(LABEL_NAMES)}
EXACT = Lidar(range_noise=0)
OPAQUE = materials.WALL._replace(reach=1e6)


def first(lidar, seed=0):
    return next(simulate_drive(1, seed, lidar))


def cast(*solids, lidar=EXACT):
    return raycast.cast_rays(Scene.of(solids, []), lidar, np.random.default_rng(0))


def angles(points):
    """Bearing and elevation, in degrees."""
    x, y, z = points[:, :3].T
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))


def test_a_wall_is_hit_on_its_near_face_and_hides_what_is_behind():
    points, labels, _ = cast(block(OPAQUE, (10.5, 0, 0), (1, 20, 40)), block(materials.POLE, (20, 0, 0), (1, 1, 1)))
    assert len(points) == 64 * 2000 // 4
    np.testing.assert_allclose(points[:, 0], 10, atol=1e-5)
    assert set(labels) == {ID["building"]}


def test_a_rod_runs_between_its_ends():
    start, end = np.array([6, -2, -2.0]), np.array([9, 2, 0.0])
    points = cast(rod(OPAQUE, tuple(start), tuple(end), 0.4)).points[:, :3]
    axis = (end - start) / np.linalg.norm(end - start)
    along = (points - start) @ axis
    assert np.linalg.norm(np.cross(points - start, axis), axis=1).max() == pytest.approx(0.2, abs=0.005)
    assert (along.min(), along.max()) == pytest.approx((0, np.linalg.norm(end - start)), abs=0.05)


def test_glass_and_foliage_let_part_of_the_rays_through():
    def share(material):
        return len(cast(block(material, (10, 0, 0), (0.6, 2, 2))).points) / solid

    solid = len(cast(block(OPAQUE, (10, 0, 0), (0.6, 2, 2))).points)
    assert share(materials.GLASS) == pytest.approx(materials.GLASS.opacity, abs=0.03)
    assert share(materials.LEAVES) == pytest.approx(1 - np.exp(-0.6 / materials.LEAVES.depth), abs=0.05)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("horizontal_fov", [360, 100])
def test_culling_loses_no_ray(seed, horizontal_fov, monkeypatch):
    """Solids above, below and behind the sensor give the same points as when every ray is tried on every solid."""
    rng = np.random.default_rng(seed)
    solids = [
        Solid(rng.choice(Shape), OPAQUE, placement(rng.normal(0, 9, 3), rng.uniform(0, 7), rng.uniform(0.3, 7, 3)))
        for _ in range(40)
    ]
    solids = [solid for solid in solids if np.abs(np.linalg.inv(solid.pose)[:3, 3]).max() > 0.5]
    lidar = Lidar(40, (-89, 89), horizontal_fov, azimuth_step=2, max_range=18, range_noise=0)
    culled = cast(*solids, lidar=lidar).points
    everything = np.array([[index, 0, lidar.beams, 0, lidar.columns] for index in range(len(solids))])
    monkeypatch.setattr(raycast, "_windows", lambda *_: everything)
    assert len(culled) > 50
    np.testing.assert_array_equal(culled, cast(*solids, lidar=lidar).points)


def test_a_street_has_every_kind_of_thing(street):
    expected = "car person bicyclist road sidewalk building fence vegetation trunk terrain pole traffic-sign"
    assert {LABEL_NAMES[label] for label in np.unique(street.labels)} == set(expected.split())
    assert set(street.classes) == {"Car", "Pedestrian", "Cyclist"}
    assert street.points.dtype == np.float32
    assert street.points.shape == (len(street.labels), 4)
    assert 100_000 < len(street.points) <= 128_000
    assert 0 == street.points[:, 3].min() < street.points[:, 3].max() < 1


@pytest.mark.parametrize("seed", range(4))
def test_boxes_hold_their_actors_and_do_not_collide(seed):
    *_, scan = simulate_drive(1 + 4 * seed, seed, EXACT)
    owners = points_in_boxes(scan.points, scan.boxes, margin=0.03)
    for index, name in enumerate(scan.classes):
        label = ID[{"Car": "car", "Pedestrian": "person", "Cyclist": "bicyclist"}[name]]
        assert np.sum(scan.labels[owners == index] == label) >= MIN_RETURNS
    actors = np.isin(scan.labels, [ID["car"], ID["person"], ID["bicyclist"]])
    assert np.mean(owners[actors] >= 0) > 0.99
    outlines = [Polygon(corners[:4, :2]) for corners in box_corners(scan.boxes)]
    assert not any(a.intersects(b) for a, b in combinations(outlines, 2))


@pytest.mark.parametrize(("height", "roll", "pitch"), [(0.5, 0, 0), (2.6, 4, -5), (1.2, 180, 0)])
def test_the_mounting_moves_points_and_boxes_alike(height, roll, pitch, street):
    lidar = Lidar(vertical_fov=(-20, 20), height=height, roll=roll, pitch=pitch, range_noise=0)
    scan, pose = first(lidar), lidar.base_from_sensor
    road = scan.points[scan.labels == ID["road"], :3] @ pose[:3, :3].T + pose[:3, 3]
    assert np.abs(road[:, 2]).max() < 0.003
    centres = scan.boxes[:, :3] @ pose[:3, :3].T + pose[:3, 3]
    cars = street.boxes[np.array(street.classes) == "Car", :3] + [0, 0, Lidar().height]
    near = cars[np.hypot(*cars[:, :2].T) < 10]
    assert len(near) > 3
    assert np.linalg.norm(near[:, None] - centres, axis=2).min(1).max() < 1e-4


def test_a_solid_state_view_is_narrow():
    bearings, elevations = angles(first(Lidar(16, (-12, 3), horizontal_fov=70)).points)
    assert (bearings.min(), bearings.max()) == pytest.approx((-35, 35), abs=0.2)
    assert set(elevations.round(2)) == set(range(-12, 4))


def test_range_noise_and_limit():
    wall = block(OPAQUE, (10.5, 0, 0), (1, 100, 100))
    exact, noisy = (
        np.linalg.norm(cast(wall, lidar=Lidar(range_noise=n, max_range=20)).points[:, :3], axis=1) for n in (0, 0.05)
    )
    assert 19.9 < exact.max() <= 20
    assert np.std(noisy - exact) == pytest.approx(0.05, rel=0.05)


def test_the_seed_fixes_the_drive(street):
    scans = list(simulate_drive(3))
    np.testing.assert_array_equal(scans[0].points, street.points)
    assert np.diff([scan.stamp_ns for scan in scans]).tolist() == [100_000_000] * 2
    assert not np.array_equal(first(Lidar(), seed=1).boxes[:5], street.boxes[:5])
    parked = street.boxes[np.hypot(*(street.boxes[:, :2] - [6, -4.5]).T).argmin()]
    assert np.abs(scans[2].boxes - (parked - [1.4, 0, 0, 0, 0, 0, 0])).max(1).min() < 1e-4


def test_the_street_never_ends():
    last = _scan(36_000, 0, Lidar())  # after an hour
    assert "Car" in last.classes
    assert np.mean(last.labels == ID["road"]) > 0.2


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"beams": 0}, "beams"),
        ({"beams": 10**6}, "limit"),
        ({"vertical_fov": (5, -5)}, "vertical_fov"),
        ({"horizontal_fov": 400}, "horizontal_fov"),
        ({"azimuth_step": 0}, "azimuth_step"),
        ({"height": float("nan")}, "height"),
    ],
)
def test_an_impossible_sensor_is_refused(values, cause):
    with pytest.raises(PerceptionError, match=cause):
        Lidar(**values)
