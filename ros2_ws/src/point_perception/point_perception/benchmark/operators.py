"""Sampling beside fpsample, and neighbour search beside SciPy's cKDTree. Index building counts on both sides."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from scipy.spatial import cKDTree

from point_perception import ops
from point_perception.benchmark.timing import Line, against_fastest
from point_perception.ops.cpu.arrays import F32

_RADIUS, _NEIGHBOURS = 0.8, 32


def resized(points: F32, count: int) -> F32:
    """`count` of the points in their own order; if they are too few, with copies a centimetre off."""
    random = np.random.default_rng(0)
    copies = np.tile(points, (-(-count // len(points)), 1))
    copies[len(points) :, :3] += random.normal(0, 0.01, (len(copies) - len(points), 3))
    return copies[np.sort(random.choice(len(copies), count, replace=False))]


def sampling_lines(points: F32, seconds: float) -> Iterator[Line]:
    """Needs fpsample."""
    import fpsample

    for size, count in ((16_384, 4_096), (120_000, 16_384)):
        xyz = resized(points[:, :3], size)
        peers = {
            f"fpsample, bucket k-d line, h={height}": partial(
                fpsample.bucket_fps_kdline_sampling, xyz, count, height, 0
            )
            for height in (5, 7, 9)
        }
        peers["fpsample, bucket k-d tree"] = partial(fpsample.bucket_fps_kdtree_sampling, xyz, count, 0)
        ours = partial(ops.farthest_point_sample, torch.from_numpy(xyz)[None], count)
        yield against_fastest(f"Exact FPS, {size:,} to {count:,}", 2, ours, peers, seconds)


def search_lines(points: F32, seconds: float) -> Iterator[Line]:
    """4,096 sampled centres among 16,384 points."""
    fine = torch.from_numpy(resized(points[:, :3], 16_384))[None]
    coarse = fine[:, ops.farthest_point_sample(fine, 4_096)[0]]
    many, few = fine[0].numpy(), coarse[0].numpy()
    tree = partial(cKDTree, balanced_tree=False, compact_nodes=False)  # Its quickest build.
    balls = {
        "cKDTree.query_ball_point": lambda: tree(many).query_ball_point(few, _RADIUS, workers=-1),
        "cKDTree.query": lambda: tree(many).query(few, _NEIGHBOURS, distance_upper_bound=_RADIUS, workers=-1),
    }
    ours = partial(ops.ball_query, fine, coarse, _RADIUS, _NEIGHBOURS)
    yield against_fastest(f"Ball query, {_RADIUS} m, k = {_NEIGHBOURS}", 3, ours, balls, seconds)
    three = {"cKDTree.query": lambda: tree(few).query(many, 3, workers=-1)}
    yield against_fastest("Three nearest neighbours", 3, partial(ops.three_nearest, fine, coarse), three, seconds)
