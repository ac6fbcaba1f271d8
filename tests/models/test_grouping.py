"""The gradient through a group's maximum."""

import pytest
import torch

from point_perception.models.architecture import Group
from point_perception.models.catalogue import find_manifest
from point_perception.models.grouping import GroupedMLP, Level


@pytest.mark.parametrize("name", ["3dssd", "3dssd-lite"])
@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_point_that_is_in_a_group_twice_teaches_as_much_as_once(name, mixed, sign):
    """3DSSD's two samplers can pick the same point."""
    torch.manual_seed(0)
    mlp = GroupedMLP(Group(radius=1, neighbours=2, widths=(16, 16)), 4, find_manifest(name).network).eval()
    twins = Level(torch.rand(1, 1, 3).repeat(1, 2, 1), torch.rand(1, 1, 4).repeat(1, 2, 1))

    def gradient(members):
        with torch.autocast("cpu", enabled=mixed):
            pooled = mlp(twins, torch.zeros(1, 1, 3), None, torch.tensor([[members]]))
        return torch.autograd.grad(sign * pooled.sum(), mlp[0].linear.weight)[0]

    once = gradient([0, 0])
    assert once.any()
    torch.testing.assert_close(gradient([0, 1]), once, rtol=0.02, atol=1e-3)
