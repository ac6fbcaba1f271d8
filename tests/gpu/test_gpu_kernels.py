"""The .cu files, run on the CPU under emulation, against the references."""

import re

import numpy as np
import pytest
import torch
from emulator import build_emulated, launch
from hypothesis import given, settings
from hypothesis import strategies as st

from point_perception import ops
from point_perception.errors import PerceptionError
from point_perception.ops import reference
from point_perception.ops.cuda import launchers
from point_perception.ops.cuda.library import SIGNATURES, CudaError, open_library
from point_perception.resources import KERNELS

KINDS = ["uniform", "lattice", "duplicates", "padded", "clusters", "line", "one place"]
quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
kinds, seeds = st.sampled_from(KINDS), st.integers(0, 1000)


def cloud(kind, n, seed=0, batch=2):
    random = np.random.default_rng(seed)
    xyz = random.uniform(-8, 8, (batch, n, 3))
    if kind == "lattice":
        xyz = xyz.round() / 2
    elif kind == "duplicates":
        xyz = xyz[:, random.integers(0, n // 5 + 1, n)]
    elif kind == "padded":
        xyz[:, n // 2 :] = 0, 0, -50
    elif kind == "clusters":
        xyz = xyz / 30 + random.choice([-900.0, 0, 70], (batch, n, 1))
    elif kind == "line":
        xyz[..., :2] = 3
    elif kind == "one place":
        xyz[:] = 1, 2, 3
    return np.ascontiguousarray(xyz, np.float32)


def expect(function, *arguments):
    """A reference's result for NumPy arguments."""
    tensors = [torch.from_numpy(a) if isinstance(a, np.ndarray) else a for a in arguments]
    result = function(*(t.long() if getattr(t, "dtype", None) == torch.int32 else t for t in tensors))
    return result.numpy() if isinstance(result, torch.Tensor) else [each.numpy() for each in result]


@pytest.fixture(scope="module", params=["sm_90, forwards", "sm_75, backwards"])
def kernels(request, library, tmp_path_factory):
    """Turing has no warp reduction, so it runs other code. Its threads are also scheduled in reverse."""
    if request.param.startswith("sm_90"):
        return library
    turing = open_library(build_emulated(tmp_path_factory.mktemp("turing") / "library.so", 750))
    turing.emulation_run_backwards(1)
    return turing


def test_sampling_by_eye(kernels):
    xyz = np.float32([[[0, 0, 0], [1, 0, 0], [-4, 0, 0], [4, 0, 0], [1, 0, 0]]])
    assert launch(kernels, launchers.FarthestPointSample(6), xyz)[0].tolist() == [[0, 2, 3, 1, 0, 0]]


@quick
@given(kind=kinds, n=st.integers(1, 700), count=st.integers(1, 200), seed=seeds)
def test_sampling(kernels, kind, n, count, seed):
    xyz = cloud(kind, n, seed)
    (found,) = launch(kernels, launchers.FarthestPointSample(count), xyz)
    np.testing.assert_array_equal(found, expect(reference.farthest_point_sample, xyz, count))


@pytest.mark.parametrize("kind", KINDS)
def test_sampling_with_more_candidates_than_room(kernels, kind):
    xyz = cloud(kind, 5003, batch=1)
    (found,) = launch(kernels, launchers.FarthestPointSample(1201), xyz)
    np.testing.assert_array_equal(found, expect(reference.farthest_point_sample, xyz, 1201))


def test_sampling_a_whole_scan_equals_the_cpu(library, street):
    xyz = street.points[None, :, :3]
    (found,) = launch(library, launchers.FarthestPointSample(16384), xyz)
    np.testing.assert_array_equal(found, expect(ops.farthest_point_sample, xyz, 16384))


@quick
@given(kind=kinds, n=st.integers(1, 300), width=st.integers(0, 37), count=st.integers(1, 90), seed=seeds)
def test_feature_sampling(kernels, kind, n, width, count, seed):
    xyz = cloud(kind, n, seed).clip(-60, 60).round()  # Whole numbers sum exactly in any order, and tie often.
    features = np.random.default_rng(seed).integers(0, 3, (3, width))
    values = np.concatenate([xyz, xyz @ features % 7], 2).astype(np.float32)
    (found,) = launch(kernels, launchers.FeatureFarthestPointSample(count), values)
    np.testing.assert_array_equal(found, expect(reference.feature_farthest_point_sample, values, count))


def test_feature_sampling_of_more_points_than_one_sweep_covers(library):
    values = np.random.default_rng(0).normal(size=(1, 4163, 5)).astype(np.float32)
    (found,) = launch(library, launchers.FeatureFarthestPointSample(300), values)
    np.testing.assert_array_equal(found, expect(reference.feature_farthest_point_sample, values, 300))


radii = st.sampled_from([0.0, 0.1, 0.5, 1.0, 1.5, 4.0, 100.0])
shells = st.lists(st.tuples(radii, radii, st.sampled_from([1, 5, 16, 32, 33, 70, 512])), min_size=1, max_size=4)


@quick
@given(kind=kinds, n=st.integers(1, 1500), m=st.integers(1, 23), shells=shells, seed=seeds)
def test_shell_query(kernels, kind, n, m, shells, seed):
    shells = [(min(a, b), max(a, b), k) for a, b, k in shells]
    xyz = cloud(kind, n, seed)
    centres = np.concatenate([xyz[:, :m], cloud("lattice", m, seed + 1), cloud("uniform", 2) * 1e4], 1)
    found = launch(kernels, launchers.ShellQuery(*zip(*shells)), xyz, centres)
    for ours, theirs in zip(found, expect(reference.shell_query, xyz, centres, shells), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_shell_query_by_eye(kernels):
    xyz = np.float32([[[9, 9, 9], [1, 0, 0], [0, 0, 0], [0.5, 0, 0], [2, 0, 0]]])
    centres = np.float32([[[0, 0, 0], [50, 0, 0]]])
    ball, shell = launch(kernels, launchers.ShellQuery((0.0, 1.0), (1.0, 2.0), (3, 3)), xyz, centres)
    assert ball.tolist() == [[[2, 3, 2], [0, 0, 0]]]
    assert shell.tolist() == [[[1, 2, 1], [0, 0, 0]]]


@pytest.mark.parametrize("kind", KINDS)
def test_shell_query_in_crowded_balls(kernels, kind):
    xyz, shells = cloud(kind, 3001, batch=1), [(0.0, 0.5, 7), (0.5, 2.0, 32), (2.0, 6.0, 64)]
    found = launch(kernels, launchers.ShellQuery(*zip(*shells)), xyz, xyz[:, ::97])
    for ours, theirs in zip(found, expect(reference.shell_query, xyz, xyz[:, ::97], shells), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@quick
@given(kind=kinds, n=st.integers(1, 150), m=st.sampled_from([3, 4, 5, 77, 1024, 1025, 2100]), seed=seeds)
def test_three_nearest(kernels, kind, n, m, seed):
    fine, coarse = cloud(kind, n, seed), cloud(kind, m, seed + 1)
    found = launch(kernels, launchers.ThreeNearest(), fine, coarse)
    for ours, theirs in zip(found, expect(reference.three_nearest, fine, coarse), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def misaligned(array):
    """The same values, one element past a 16-byte boundary, as a slice of a tensor may be."""
    return np.concatenate([array.ravel()[:1], array.ravel()])[1:].reshape(array.shape)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("channels", "place"), [(1, np.copy), (13, np.copy), (12, np.copy), (40, np.copy), (8, misaligned)]
)
class TestFeatures:
    n, m, k = 50, 19, 7

    def arrays(self, *shapes):
        random = np.random.default_rng(0)
        return [random.normal(size=shape).astype(np.float32) for shape in shapes]

    def close(self, ours, theirs):
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, rtol=1e-3 if ours.dtype == np.float16 else 1e-5, atol=1e-5)

    @pytest.mark.parametrize(("turned", "reach"), [(False, np.inf), (True, 2.5)])
    def test_group(self, library, dtype, channels, place, turned, reach):
        terms, weight, angles = self.arrays((2, self.n, channels), (3, channels), (2, self.m, 1))
        xyz, centres = cloud("uniform", self.n) + 3000, cloud("uniform", self.m, 1) + 3000  # beyond FP16's digits
        indices = np.random.default_rng(0).integers(0, self.n, (2, self.m, self.k), np.int32)
        inputs = [xyz, centres, place(terms.astype(dtype)), weight, indices]
        headings = np.concatenate([np.cos(angles), np.sin(angles)], 2) if turned else None
        (found,) = launch(library, launchers.Group(reach), *inputs, *([headings] if turned else []))
        self.close(found, expect(reference.group, *inputs, headings, reach))

    def test_max_pool(self, library, dtype, channels, place):
        grouped, bias = self.arrays((2, self.m, self.k, channels), channels)
        inputs = place((grouped - 2).astype(dtype)), bias + 1
        self.close(launch(library, launchers.MaxPool(), *inputs)[0], expect(reference.max_pool, *inputs))

    def test_interpolate(self, library, dtype, channels, place):
        features, weights = self.arrays((2, self.m, channels), (2, 301, 3))
        indices = np.random.default_rng(0).integers(0, self.m, (2, 301, 3), np.int32)
        inputs = place(features.astype(dtype)), indices, weights
        self.close(launch(library, launchers.Interpolate(), *inputs)[0], expect(reference.interpolate, *inputs))


@pytest.mark.parametrize("junk", [np.nan, np.inf, 1e30])
def test_indices_stay_in_range_on_junk(kernels, junk):
    """An FP16 overflow can turn voted centres into junk. That must not become a wild read on the GPU."""
    xyz = cloud("uniform", 301)
    xyz[0, ::7], xyz[1, 5] = junk, -junk
    found = launch(kernels, launchers.FarthestPointSample(40), xyz)
    found += launch(kernels, launchers.FeatureFarthestPointSample(40), xyz)
    found += launch(kernels, launchers.ShellQuery((0.0,), (3.0,), (8,)), xyz, xyz[:, :30])
    found += launch(kernels, launchers.ThreeNearest(), xyz, xyz)[:1]
    assert all(indices.min() >= 0 and indices.max() < 301 for indices in found)


def test_wild_indices_read_inside_the_arrays(library):
    xyz, wild = np.ones((1, 3, 3), np.float32), np.int32([[[-(2**31), 3, 2**31 - 1]] * 3])
    assert (launch(library, launchers.Group(1.0), xyz, xyz, xyz, xyz[0], wild)[0] == 1).all()
    assert (launch(library, launchers.Interpolate(), xyz, wild, xyz)[0] == 3).all()


def test_no_centres_give_empty_results(library):
    xyz = cloud("uniform", 9)
    assert launch(library, launchers.ShellQuery((0.0,), (1.0,), (4,)), xyz, xyz[:, :0])[0].shape == (2, 0, 4)
    assert launch(library, launchers.ThreeNearest(), xyz[:, :0], xyz)[0].shape == (2, 0, 3)


def test_limits_and_a_launchers_status_raise(library):
    with pytest.raises(CudaError, match="pp_three_nearest: CUDA error 1, invalid argument"):
        launch(library, launchers.ThreeNearest(), cloud("uniform", 5), cloud("uniform", 2))
    with pytest.raises(PerceptionError, match="at most 512 neighbours"):
        launchers.ShellQuery((0.0,), (1.0,), (513,)).check([(1, 9, 3), (1, 9, 3)])
    with pytest.raises(PerceptionError, match="at most 16,384 points"):
        launchers.FeatureFarthestPointSample(4).check([(1, 16385, 3)])


def test_ctypes_signatures_are_those_of_the_header():
    declared = re.findall(r"(pp_\w+)\(([^)]*)\);", (KERNELS / "point_perception.h").read_text())
    letters = {
        name: "".join("p" if "*" in p else p.strip()[0] for p in text.split(",") if p) for name, text in declared
    }
    assert letters == SIGNATURES
