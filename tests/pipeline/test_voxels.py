"""Voxels against a plain grouping in NumPy."""

import numpy as np
import pytest

from point_perception.models.manifest import Input
from point_perception.pipeline.sample import sample
from point_perception.pipeline.voxels import COLUMNS, GROUND, voxelise

SPEC = Input(points=500, features=("intensity",), max_range=9, voxel=0.5, ground_voxel=2)


@pytest.mark.parametrize("count", [0, 1, 7, 5000])
def test_each_voxel_is_the_mean_of_its_points(count):
    random = np.random.default_rng(count)
    lattice = random.integers((-160, -160, 0, 0), (160, 160, 32, 16), (count, 4))
    points = np.repeat(lattice / 16 + 1 / 32, random.integers(1, 4, count), 0).astype(np.float32)
    table, hashes, of_point = voxelise(points, points[:, 2].copy(), SPEC)

    inside, ground = np.hypot(*points[:, :2].T) < 9, points[:, 2:3] < GROUND
    cells = np.floor(points[:, :3] / np.where(ground, 2, 0.5) + (0, 0, 0.5))
    expected = np.unique(np.hstack([cells, ground])[inside], axis=0, return_inverse=True)[1].ravel()
    np.testing.assert_array_equal(of_point >= 0, inside)
    assert len(set(zip(expected, of_point[inside]))) == len(set(expected)) == len(table) == len(set(hashes))
    for voxel, row in enumerate(table):
        own = points[of_point == voxel]
        np.testing.assert_allclose(row[:4], own.mean(0), atol=1e-5)
        assert (row[COLUMNS["roughness"]] / 3) ** 4 == pytest.approx(own[:, 2].var(), abs=1e-5)


def test_thinning_spares_the_end_that_the_manifest_names():
    points = np.random.default_rng(0).uniform((-60, -1, 1, 0), (60, 1, 3, 1), (9000, 4)).astype(np.float32)
    kept = {}
    for thin in ("near", "far"):
        rows = sample(points, points[:, 2].copy(), SPEC.model_copy(update={"thin": thin, "max_range": 99}))
        assert (rows.voxels >= 0).sum() > 490
        kept[thin] = np.abs(rows.batch[rows.voxels >= 0][:, 0]).mean()
    assert kept["far"] < 27 < 33 < kept["near"]
