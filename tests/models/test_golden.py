"""mmdetection3d's checkpoints load and give its results, by the tuned path and by the one that trains."""

import numpy as np
import pytest
import torch

import point_perception as pp
from point_perception.models.losses import Truth, detection_losses
from point_perception.models.recipe import Losses

TOLERANCE = 0.005
both_paths = pytest.mark.parametrize("gradients", [False, True])


def golden(shared, name):
    record = {key: torch.from_numpy(value) for key, value in np.load(shared / f"golden/{name}.npz").items()}
    return pp.load_model(shared / f"golden/{name}.pth"), record


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=TOLERANCE, rtol=0)


@pytest.mark.parametrize(("name", "count", "parameters"), [("3dssd", 4096, 2_513_858), ("pointnet2", 1024, 964_461)])
def test_size_and_sampling(shared, name, count, parameters):
    network, record = golden(shared, name)
    assert sum(p.numel() for p in network.parameters()) == parameters
    picks = pp.ops.farthest_point_sample(record["points"][None, :, :3], count)[0]
    assert picks.tolist() == record["sa1_indices"].tolist()


@both_paths
def test_3dssd(shared, gradients):
    network, record = golden(shared, "3dssd")
    with torch.set_grad_enabled(gradients):
        levels, _ = network.backbone(record["points"][None])
        out = network(record["points"][None])
    for level, sampled_by_distance in ((1, 0), (2, 512), (3, 256)):
        theirs = record["points"][record[f"sa{level}_indices"].long(), :3]
        assert torch.equal(levels[level].xyz[0, sampled_by_distance:], theirs[sampled_by_distance:])

    # Near-tied F-FPS picks may swap, so candidates are compared as a set.
    gap, match = (record["vote_points"][:, None] - out.proposals.candidates[0]).norm(dim=2).min(1)
    same = gap < TOLERANCE
    assert same.float().mean() >= 0.97
    assert_close(out.logits[0, match[same], 0], record["logits"][same])
    assert_close(out.boxes[0, match[same]], record["boxes"][same])

    kept = pp.ops.nms(out.boxes[0], out.logits[0, :, 0], 0.1)
    assert_close(out.boxes[0, kept], record["kept_boxes"][record["kept_scores"].argsort(descending=True)])
    losses = detection_losses(out, Truth(record["truth_boxes"][None], torch.zeros(1, 8).long()), Losses())
    assert_close(losses, {key.removesuffix("_loss"): value for key, value in record.items() if key.endswith("_loss")})


@both_paths
def test_pointnet2(shared, gradients):
    network, record = golden(shared, "pointnet2")
    with torch.set_grad_enabled(gradients):
        levels, _ = network.backbone(record["points"][None])
        assert_close(network(record["points"][None]).logits[0], record["logits"])
    for level in (1, 2, 3, 4):
        assert torch.equal(levels[level].xyz[0], record["points"][record[f"sa{level}_indices"].long(), :3])
        assert_close(levels[level].features[0], record[f"sa{level}_features"])
