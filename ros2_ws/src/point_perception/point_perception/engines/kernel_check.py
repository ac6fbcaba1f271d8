"""Each kernel on the GPU against the CPU, and its time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from point_perception import ops
from point_perception.backends import graphed
from point_perception.engines.peers import sampling_peers
from point_perception.engines.rows import Row, Timing, checked, measure
from point_perception.engines.scans import Scan
from point_perception.ops import reference
from point_perception.ops.cuda import operators as kernels

POINTS = 16_384
_SHELLS = [(0.0, 0.2, 32), (0.2, 0.4, 32), (0.4, 0.8, 64)]


def check_kernels(scan: Scan) -> Iterator[Row]:
    """Indices must be identical, on a scan and on a cloud of an odd size that is full of ties and duplicates."""
    random = torch.Generator().manual_seed(0)
    xyz = torch.from_numpy(scan.points[:, :3])[torch.randperm(len(scan.points), generator=random)[:POINTS]][None]
    ties = torch.randint(-6, 7, (2, POINTS // 5 + 1, 3), generator=random) / 5
    for (name, on_scan), (_, on_ties) in zip(_cases(xyz, random), _cases(ties, random), strict=True):
        operator = name.split(",")[0]
        on_cpu = getattr(reference if operator in ("group", "max_pool") else ops, operator)
        on_gpu = getattr(kernels, operator)
        agree = all(_same(on_gpu(*_uploaded(case)), on_cpu(*case)) for case in (on_scan, on_ties))
        yield checked(name, agree, str(measure_queued(partial(on_gpu, *_uploaded(on_scan)))))

    xyz, count = xyz.to(graphed.DEVICE), POINTS // 4
    ours = measure_queued(partial(kernels.farthest_point_sample, xyz, count))
    for name, peer in sampling_peers().items():
        subject = f"D-FPS {POINTS:,} to {count:,}, {name}"
        try:
            theirs = measure_queued(partial(peer, xyz, count))
        except Exception as error:  # A missing or broken peer is no fault of ours.
            yield Row("not run", subject, str(error).partition("\n")[0])
        else:
            ratio = theirs.median / ours.median
            yield Row("time", subject, f"{theirs}; ours is {ratio:.1f} times as fast (goal 2, and 0.5 ms)")


def measure_queued(queue: Callable[[], object]) -> Timing:
    """The time of what a call queues on the GPU, the call itself included."""

    def run() -> None:
        queue()
        torch.cuda.synchronize()

    return measure(run)


def _cases(xyz: Tensor, random: torch.Generator) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Arguments of the sizes in 3DSSD's first stages."""
    batch, count = len(xyz), xyz.shape[1] // 4
    normal = partial(torch.randn, generator=random)
    centres = reference.take(xyz, ops.farthest_point_sample(xyz, count))
    # Whole numbers sum exactly in any order, so F-FPS has no near ties that may fall either way.
    values = torch.cat([centres, normal(batch, count, 64)], 2).round()
    members = ops.shell_query(xyz, centres, _SHELLS)[2]
    nearest, squared = ops.three_nearest(xyz, centres)
    headings = torch.nn.functional.normalize(normal(batch, count, 2), dim=2)
    yield "farthest_point_sample", (xyz, count)
    yield "feature_farthest_point_sample", (values, count // 8)
    yield "shell_query", (xyz, centres + torch.tensor([0.0, 0.0, 0.2]), _SHELLS)
    yield "three_nearest", (xyz, centres)
    for label, dtype in (("fp32", torch.float32), ("fp16", torch.float16)):
        terms = normal(*xyz.shape[:2], 32).to(dtype)
        yield f"group, {label}", (xyz, centres, terms, normal(3, 32), members, headings, 0.7)
        yield f"max_pool, {label}", (reference.take(terms, members), normal(32))
        yield f"interpolate, {label}", (terms[:, :count], nearest, (-squared).softmax(2))


def _uploaded(arguments: tuple[Any, ...]) -> list[Any]:
    return [each.to(graphed.DEVICE) if isinstance(each, Tensor) else each for each in arguments]


def _same(found: Any, expected: Any) -> bool:
    if not isinstance(found, Tensor):
        return all(_same(a, b) for a, b in zip(found, expected, strict=True))
    if not found.is_floating_point():
        return torch.equal(found.cpu(), expected)
    return torch.allclose(found.cpu().float(), expected.float(), 2e-3 if found.dtype == torch.float16 else 1e-5, 1e-5)
