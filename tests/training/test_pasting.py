"""Objects and decoys that are pasted into a scene."""

import numpy as np
import pytest

from point_perception.geometry import CORNER_SIGNS, box_corners
from point_perception.models.catalogue import find_manifest
from point_perception.models.recipe import Augmentation, Recipe
from point_perception.training.decoys import collect_decoys
from point_perception.training.objects import ObjectBank
from point_perception.training.pasting import Paster
from point_perception.training.scenes import IGNORED, Scene

CAR = np.float32([[12, 5, -0.9, 4, 1.8, 1.5, 0.7]])
ROAD, POST, WALL, PERSON, MARKED = 0.1, 0.2, 0.3, 0.4, 0.5  # Intensities, by which points are told apart.


def block(low, high, count, intensity):
    return np.random.default_rng(0).uniform((*low, intensity), (*high, intensity), (count, 4)).astype(np.float32)


def scene_of(*parts, boxes=()):
    points = np.vstack([block((-20, -20, 0), (20, 20, 0), 12_000, ROAD), *parts])
    boxes = np.float32(boxes).reshape(-1, 7)
    return Scene(points, np.full(len(points), IGNORED, np.int16), boxes, np.ones(len(boxes), np.int64))


class Yard:
    """A post, a long wall, a low ledge and a person with a box."""

    frames = ("yard",)
    scene = scene_of(
        block((8, 8, 0), (8.2, 8.2, 1.4), 100, POST),
        block((-10, -6, 0), (10, -5.9, 2), 3000, WALL),
        block((3, 12, 0.5), (5, 12.2, 0.6), 100, WALL),
        block((-9.2, 3.8, 0), (-8.8, 4.2, 1.7), 100, PERSON),
        boxes=[-9, 4, 0.85, 0.6, 0.6, 1.7, 0],
    )

    def draw(self, random):
        return self.scene


@pytest.fixture(scope="module")
def bank():
    corners = np.column_stack([box_corners(CAR)[0], np.full(len(CORNER_SIGNS), MARKED)]).astype(np.float32)
    return ObjectBank.of([corners], CAR, ["Car"]) + collect_decoys([Yard()])


def pasted(bank, seed, **spec):
    recipe = Recipe(augmentation=Augmentation(paste_anywhere=True, **spec))
    manifest = find_manifest("3dssd-lite").model_copy(update={"recipe": recipe})
    return Paster(bank, manifest)(scene_of(), 1.0, np.random.default_rng(seed))


def test_only_what_stands_alone_and_has_no_box_becomes_a_decoy(bank):
    assert set(bank.points[:, 3]) - {np.float32(ROAD)} == set(np.float32([POST, MARKED]))


@pytest.mark.parametrize("seed", range(4))
def test_a_decoy_stands_on_the_ground_and_gets_no_box(bank, seed):
    scene = pasted(bank, seed, paste={"Car": 1}, decoys=1)
    post = scene.points[scene.points[:, 3] == np.float32(POST)]
    assert (post[:, 2].min(), post[:, 2].max()) == pytest.approx((0, 1.4), abs=0.12)
    assert np.hypot(*post[:, :2].mean(0)) == pytest.approx(np.hypot(8.1, 8.1), abs=0.1)
    assert scene.classes.tolist() == [0]


@pytest.mark.parametrize("seed", range(4))
def test_a_pasted_object_still_fills_its_box(bank, seed):
    scene = pasted(bank, seed, paste={"Car": 1})
    np.testing.assert_allclose(scene.points[scene.points[:, 3] == MARKED, :3], box_corners(scene.boxes)[0], atol=1e-4)


def test_a_scan_with_nothing_near_gives_no_decoys():
    empty = Yard()
    empty.scene = Yard.scene.only(np.zeros(len(Yard.scene.points), bool))
    assert not len(collect_decoys([empty]).names)
