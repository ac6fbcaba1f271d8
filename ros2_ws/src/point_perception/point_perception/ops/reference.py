"""Slow, obvious versions of the operators, in plain torch. The tuned ones are held equal to these."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


def take(values: Tensor, indices: Tensor) -> Tensor:
    """Rows of (B, N, C) values at (B, ...) indices -> (B, ..., C)."""
    batch, count, channels = values.shape
    first = torch.arange(batch, device=indices.device).view(-1, *[1] * (indices.dim() - 1)) * count
    return values.reshape(-1, channels).index_select(0, (indices + first).flatten()).view(*indices.shape, channels)


def turn(vectors: Tensor, headings: Tensor) -> Tensor:
    """(..., 3) vectors as seen from frames that are turned about z by (..., 2) cosines and sines."""
    x, y, z, cos, sin = vectors[..., :1], vectors[..., 1:2], vectors[..., 2:], headings[..., :1], headings[..., 1:]
    return torch.cat([cos * x + sin * y, cos * y - sin * x, z], -1)


def _squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """(B, A, D) and (B, N, D) -> (B, A, N), summed column by column."""
    total = torch.zeros(len(a), a.shape[1], b.shape[1], device=a.device)
    for column in range(a.shape[2]):
        total += (a[:, :, None, column] - b[:, None, :, column]).square()
    return total


def farthest_point_sample(xyz: Tensor, count: int) -> Tensor:
    """Rows may have any number of columns."""
    picks = torch.zeros(len(xyz), count, dtype=torch.int64, device=xyz.device)
    nearest = torch.full(xyz.shape[:2], math.inf, device=xyz.device)
    for step in range(1, count):
        nearest = nearest.minimum(_squared_distances(take(xyz, picks[:, step - 1 : step]), xyz)[:, 0])
        picks[:, step] = nearest.argmax(1)
    return picks


feature_farthest_point_sample = farthest_point_sample


def shell_query(xyz: Tensor, centres: Tensor, shells: Sequence[tuple[float, float, int]]) -> list[Tensor]:
    squared, count, found = _squared_distances(centres, xyz), xyz.shape[1], []
    for inner, outer, k in shells:
        low, high = torch.tensor([inner, outer], dtype=torch.float32).square().tolist()
        hit = (squared == 0) | ((squared >= low) & (squared < high))
        order = torch.arange(count, device=xyz.device).where(hit, count)
        first = torch.nn.functional.pad(order, (0, k), value=count).topk(k, largest=False).values
        found.append(first.where(first < count, first[..., :1] % count))
    return found


def offsets(xyz: Tensor, centres: Tensor, indices: Tensor, headings: Tensor | None, reach: float) -> Tensor:
    """(B, M, k, 3) from each centre to its neighbours, in the centre's frame."""
    vectors = take(xyz, indices) - centres[:, :, None]
    return (vectors if headings is None else turn(vectors, headings[:, :, None])).clamp(-reach, reach)


def group(
    xyz: Tensor, centres: Tensor, terms: Tensor, weight: Tensor, indices: Tensor, headings: Tensor | None, reach: float
) -> Tensor:
    rows = take(terms, indices).float() + offsets(xyz, centres, indices, headings, reach) @ weight
    return rows.relu().to(terms.dtype)


def max_pool(grouped: Tensor, bias: Tensor) -> Tensor:
    return (grouped.amax(2).float() + bias).relu().to(grouped.dtype)


def three_nearest(fine: Tensor, coarse: Tensor) -> tuple[Tensor, Tensor]:
    squared, indices = _squared_distances(fine, coarse).sort(dim=2, stable=True)
    return indices[..., :3], squared[..., :3]


def interpolate(features: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    return (take(features, indices).float() * weights[..., None]).sum(2).to(features.dtype)


def nms(boxes: Tensor, scores: Tensor, overlap: float, turned: bool = False) -> Tensor:
    def hull(box: Tensor, axes: Tensor) -> tuple[Tensor, Tensor]:
        corners = torch.tensor([[1, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0]]) * box[3:6] / 2
        corners = turn(corners, torch.stack([box[6].cos(), -box[6].sin()])) + box[:3]
        corners = turn(corners, torch.stack([axes.cos(), axes.sin()]))[:, :2]
        return corners.amin(0), corners.amax(0)

    def covers(better: Tensor, box: Tensor) -> bool:
        (low, high), (other_low, other_high) = hull(better, better[6] * turned), hull(box, better[6] * turned)
        shared = (high.minimum(other_high) - low.maximum(other_low)).clamp(min=0).prod()
        return bool(shared > overlap * ((high - low).prod() + (other_high - other_low).prod() - shared))

    kept: list[int] = []
    for i in scores.argsort(descending=True, stable=True).tolist():
        if not any(covers(boxes[j], boxes[i]) for j in kept):
            kept.append(i)
    return torch.tensor(kept, dtype=torch.int64)
