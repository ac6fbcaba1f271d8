"""The tuned CPU operators equal their references, on ties, duplicates, empty balls and odd sizes."""

import math
from itertools import pairwise

import pytest
import torch

from point_perception import ops
from point_perception.ops import reference
from point_perception.ops.cpu.linear_max import LinearMax
from point_perception.ops.layer import Layer

SHAPES = {
    "spread": lambda n: torch.randn(2, n, 3) * torch.tensor([20.0, 20.0, 1.0]),
    "lattice": lambda n: torch.randint(-4, 5, (2, n, 3)) * 0.5,
    "one place": lambda n: torch.full((2, n, 3), 7.25),
    "far out": lambda n: torch.randn(2, n, 3) * 3 + 5e4,
    "outliers": lambda n: torch.randn(2, n, 3) * torch.where(torch.rand(2, n, 1) < 0.05, 1e4, 0.5),
    "wall": lambda n: torch.rand(2, n, 3) * torch.tensor([0.0, 0.1, 30.0]),
}


@pytest.fixture(params=[(shape, size) for shape in SHAPES for size in (3, 17, 513, 1500)], ids=str)
def xyz(request):
    shape, size = request.param
    torch.manual_seed(size)
    return SHAPES[shape](size)


def test_sampling_by_eye():
    line = torch.tensor([[[0.0, 0, 0], [1, 0, 0], [10, 0, 0], [-10, 0, 0], [5, 0, 0]]])
    assert ops.farthest_point_sample(line, 6).tolist() == [[0, 2, 3, 4, 1, 0]]


def test_ball_query_by_eye():
    line = torch.tensor([[[9.0, 0, 0], [1, 0, 0], [0, 0, 0], [0.5, 0, 0], [2, 0, 0]]])
    centres = torch.tensor([[[0.0, 0, 0], [50, 0, 0]]])
    assert ops.ball_query(line, centres, 2, 4).tolist() == [[[1, 2, 3, 1], [0, 0, 0, 0]]]
    assert ops.ball_query(line, centres, 2, 3, min_radius=1).tolist() == [[[1, 2, 1], [0, 0, 0]]]


def test_farthest_point_sample(xyz):
    assert torch.equal(ops.farthest_point_sample(xyz, 300), reference.farthest_point_sample(xyz, 300))


def test_sampling_a_sample_gives_its_prefix(xyz):
    sample = reference.take(xyz, ops.farthest_point_sample(xyz, 200))
    assert torch.equal(reference.take(sample, ops.farthest_point_sample(sample, 50)), sample[:, :50])


@pytest.mark.parametrize(("size", "columns"), [(1, 3), (33, 4), (700, 67)])
def test_feature_farthest_point_sample(size, columns):
    torch.manual_seed(size)
    values = torch.randint(-3, 4, (2, size, columns)).float()  # Whole numbers: any order of summing is exact.
    assert torch.equal(ops.feature_farthest_point_sample(values, 40), reference.farthest_point_sample(values, 40))


def test_shell_query(xyz):
    centres = torch.cat([xyz[:, ::3], xyz[:, ::5] + torch.randn_like(xyz[:, ::5]), xyz[:, :1] + 1e3], 1)
    shells = [(0, 0.5, 5), (0.5, 1.0, 32), (1.0, 4.0, 70)]
    for ours, plain in zip(
        ops.shell_query(xyz, centres, shells), reference.shell_query(xyz, centres, shells), strict=True
    ):
        assert torch.equal(ours, plain)


def test_three_nearest_and_interpolate(xyz):
    fine = torch.cat([xyz, xyz + torch.randn_like(xyz), xyz[:, :100] * 40], 1)
    (indices, squared), (plain_indices, plain_squared) = (
        ops.three_nearest(fine, xyz),
        reference.three_nearest(fine, xyz),
    )
    assert torch.equal(indices, plain_indices)
    assert torch.equal(squared, plain_squared)
    features, weights = torch.randn(2, xyz.shape[1], 21), torch.rand_like(fine)
    torch.testing.assert_close(
        ops.interpolate(features, indices, weights), reference.interpolate(features, indices, weights)
    )


@pytest.mark.parametrize("real", [0, 1, 300])
def test_three_nearest_of_a_padded_cloud(real):
    torch.manual_seed(real)
    fine, coarse = torch.randn(1, 700, 3), torch.randn(1, 200, 3)
    fine[:, real:] = coarse[:, 0] = torch.tensor([0, 0, -50.0])
    torch.testing.assert_close(ops.three_nearest(fine, coarse), reference.three_nearest(fine, coarse), atol=0, rtol=0)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("widths", [(16, 32), (7, 33, 50), (7, 33, 300)])
def test_pool_groups(turned, widths):
    torch.manual_seed(0)
    xyz, centres, angle = torch.randn(2, 900, 3) * 2, torch.randn(2, 401, 3) * 3, torch.randn(2, 401)
    headings, reach = (torch.stack([angle.cos(), angle.sin()], 2), 1.0) if turned else (None, math.inf)
    arguments = (xyz, centres, torch.randn(2, 900, widths[0]), torch.randn(3, widths[0]))
    arguments += (ops.ball_query(xyz, centres, 1.5, 24), headings, reach)
    layers = [Layer(torch.randn(b, a) / a, torch.randn(b)) for a, b in pairwise(widths)]
    rows = reference.group(*arguments)
    for layer in layers:
        rows = (rows @ layer.weight.T + layer.bias).relu()
    torch.testing.assert_close(ops.pool_groups(*arguments, layers), rows.amax(2), atol=1e-4, rtol=1e-4)
    halved = [Layer(layer.weight.bfloat16(), layer.bias) for layer in layers]
    torch.testing.assert_close(ops.pool_groups(*arguments, halved), rows.amax(2), atol=0.1, rtol=0.02)


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize(
    ("count", "inputs", "outputs"), [(1, 3, 16), (3, 1, 32), (4, 53, 128), (50, 9, 19), (7, 9, 144)]
)
def test_a_layer_of_any_shape(count, inputs, outputs, relu):
    torch.manual_seed(0)
    rows, weight, bias = torch.randn(2, count, inputs + 3)[..., 3:], torch.randn(outputs, inputs), torch.randn(outputs)
    expected = rows @ weight.T + bias
    torch.testing.assert_close(Layer(weight, bias)(rows, relu=relu), expected.relu() if relu else expected)


def test_linear_max_has_the_dense_gradient():
    torch.manual_seed(0)
    rows, weight = torch.randn(30, 19, requires_grad=True), torch.randn(21, 19, requires_grad=True)
    ours = LinearMax.apply(rows, weight, torch.tensor([0, 1, 12, 30]))
    plain = torch.stack([part.amax(0) for part in (rows @ weight.T).split([1, 11, 18])])
    upstream = torch.randn_like(plain)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(out, (rows, weight), upstream) for out in (ours, plain)))


@pytest.mark.parametrize("count", [0, 1, 60])
@pytest.mark.parametrize("turned", [False, True])
def test_nms(count, turned):
    torch.manual_seed(count)
    boxes = torch.cat([torch.randn(count, 3) * 4, torch.rand(count, 3) * 4 + 0.3, torch.randn(count, 1) * 3], 1)
    scores = torch.randint(20, (count,)) / 20
    assert torch.equal(ops.nms(boxes, scores, 0.1, turned), reference.nms(boxes, scores, 0.1, turned))


def test_points_that_are_not_finite_give_indices_in_range():
    xyz = torch.randn(1, 500, 3)
    xyz[0, ::3], xyz[0, 1::7] = math.nan, math.inf
    for indices in (ops.farthest_point_sample(xyz, 50), ops.ball_query(xyz, xyz, 1, 4), ops.three_nearest(xyz, xyz)[0]):
        assert 0 <= indices.min() <= indices.max() < 500


def test_wrong_shapes_are_refused():
    with pytest.raises(ValueError, match=r"xyz must be \(B, N, 3\)"):
        ops.farthest_point_sample(torch.zeros(10, 3), 2)
    with pytest.raises(ValueError, match="min_radius <= radius"):
        ops.ball_query(torch.zeros(1, 4, 3), torch.zeros(1, 2, 3), 1, 4, min_radius=2)
