"""What is laid anew in a scan is still a scan that the sensor could have made, with the right labels."""

import numpy as np
import pytest

from point_perception.models.catalogue import find_manifest
from point_perception.models.recipe import Augmentation, Recipe
from point_perception.training.landscape import Landscaper
from point_perception.training.rays import ray_angles
from point_perception.training.scenes import unboxed

MANIFEST = find_manifest("pointnet2")
ROAD, SIDEWALK, TERRAIN, POLE = map(MANIFEST.class_names.index, ("road", "sidewalk", "terrain", "pole"))


def flat_road(height=0):
    xy = np.random.default_rng(0).uniform(-20, 20, (20_000, 2))
    points = np.column_stack([xy, np.full((len(xy), 2), (height, 0.25))]).astype(np.float32)
    return unboxed(points, np.full(len(xy), ROAD, np.int16))


class PoleOnAHill:
    def draw(self, random):
        hill, pole = flat_road(2), np.float32([(0, 10, 2 + z, 0.3) for z in np.linspace(0, 3, 70)])
        return unboxed(np.vstack([hill.points, pole]), np.append(hill.labels, [POLE] * 70).astype(np.int16))


def landscaped(seed, **spec):
    manifest = MANIFEST.model_copy(update={"recipe": Recipe(augmentation=Augmentation(**spec))})
    return Landscaper(manifest, PoleOnAHill())(flat_road(), 0.5, np.random.default_rng(seed))


def test_a_new_roadside_moves_points_along_their_rays_and_leaves_the_road():
    before, seen = flat_road(), set()
    for seed in range(12):
        scene = landscaped(seed, roadsides=1)
        np.testing.assert_array_equal(scene.points[scene.labels == ROAD], before.points[scene.labels == ROAD])
        np.testing.assert_allclose(ray_angles(scene.points)[:2], ray_angles(before.points)[:2], atol=1e-4)
        assert (scene.labels[np.hypot(*before.points[:, :2].T) < 2] == ROAD).all()
        assert (scene.labels != SIDEWALK).all() or np.median(scene.points[scene.labels == SIDEWALK, 2]) > 0.01
        seen |= set(scene.labels)
    assert seen == {ROAD, SIDEWALK, TERRAIN}


@pytest.mark.parametrize("seed", range(6))
def test_a_transplant_stands_on_the_ground_and_ends_where_the_view_does(seed):
    scene = landscaped(seed, transplants=1)
    x, y, z, _ = scene.points[scene.labels == POLE].T
    distance = np.hypot(x, y).mean()
    assert 3 <= distance < 10.001
    assert (z.min(), z.max()) == pytest.approx((0, 1.73 + distance * np.tan(np.radians(3))), abs=0.05)
    assert abs(np.arctan2(y, x)).max() <= 0.5
    assert not scene.points[scene.labels == ROAD, 2].any()
