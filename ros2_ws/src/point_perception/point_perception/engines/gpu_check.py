"""Everything that only a real GPU can show: that kernels, networks and graph replay are right, and how fast."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from point_perception.backends import graphed
from point_perception.backends.cuda import CudaBackend, cuda_torch_version
from point_perception.backends.tensorrt.cache import precisions_for
from point_perception.backends.tensorrt.toolchain import find_toolchain
from point_perception.engines.acceptance import Reference, roles_of
from point_perception.engines.export import export_onnx
from point_perception.engines.kernel_check import check_kernels, measure_queued
from point_perception.engines.peers import as_published
from point_perception.engines.rows import Row, checked, measure
from point_perception.engines.scans import Scan, simulated_scans
from point_perception.errors import PerceptionError
from point_perception.evaluation.terminal import Bars
from point_perception.models.catalogue import ModelSource, find_model
from point_perception.models.checkpoints import weights_bytes
from point_perception.models.loading import load_model
from point_perception.models.manifest import Manifest
from point_perception.pipeline.pipeline import Pipeline
from point_perception.pipeline.settings import Settings

PUBLISHED = {"detector": "3dssd", "segmenter": "pointnet2"}


def check_gpu(settings: Settings, scan_count: int) -> Iterator[Row]:
    """Rows as they are found. Stores no engine, and fails if no GPU backend can run."""
    wanted = [name for name in _BACKENDS if settings.backend in (name, "auto")]
    usable = []
    for name in wanted:
        try:
            _BACKENDS[name][0]()
            usable.append(name)
        except PerceptionError as error:
            yield Row("not run", "kernels, and the cuda backend" if name == "cuda" else "TensorRT", str(error))
    if not usable:
        yield Row("FAILED", "no GPU backend can run", "install a CUDA build of torch, or TensorRT and pycuda")
        return

    scans = simulated_scans(scan_count)
    if "cuda" in usable:
        yield from check_kernels(scans[0])
    with Bars() as bars:
        references = [Reference(settings, role, scans, bars) for role in roles_of(settings)]
        for name in usable:
            for precision in precisions_for(settings.precision):
                yield from _guarded(
                    f"{name} {precision}", _check_networks(name, precision, references, settings, scans)
                )
    if "cuda" in usable:
        yield from _guarded("published size", _check_published(scans[0]))


def _guarded(subject: str, rows: Iterator[Row]) -> Iterator[Row]:
    try:
        yield from rows
    except PerceptionError as error:
        yield Row("FAILED", subject, str(error))


def _engines(models: Mapping[str, ModelSource], precision: str) -> Any:
    from point_perception.backends.tensorrt.runner import EngineRunner
    from point_perception.engines.builder import build_plan

    plans = {role: build_plan(export_onnx(model, precision).SerializeToString()) for role, model in models.items()}
    return EngineRunner(plans, precision)


_BACKENDS: dict[str, tuple[Callable[[], object], Callable[[Mapping[str, ModelSource], str], Any]]] = {
    "cuda": (cuda_torch_version, CudaBackend),
    "tensorrt": (find_toolchain, _engines),
}
"""What finds out whether each can run, and what makes it."""


def _check_networks(
    name: str, precision: str, references: Sequence[Reference], settings: Settings, scans: Sequence[Scan]
) -> Iterator[Row]:
    """A graph is captured on the first scan, so all the others test its replay on a different cloud."""
    backend = _BACKENDS[name][1]({reference.role: reference.source for reference in references}, precision)
    for reference in references:
        yield checked(f"{reference.source.manifest.name}, {name} {precision}", *reference.judge(backend))
    yield checked(
        f"CUDA graphs, {name} {precision}", backend.replays_graphs, "captured on one scan, replayed on the rest"
    )
    pipeline = Pipeline(settings, runner=backend)
    networks = measure(partial(backend.infer, pipeline.network_inputs(scans[0].points)))
    whole = measure(partial(pipeline, *scans[0]))
    yield Row("time", f"{name} {precision}", f"upload to download {networks}; whole frame {whole}")


def _check_published(scan: Scan) -> Iterator[Row]:
    """Both architectures at published size, with seeded random weights: enough for equality and for timing."""
    with tempfile.TemporaryDirectory() as scratch:
        paths = {
            role: write_untrained(find_model(name).manifest, Path(scratch, f"{role}.safetensors"))
            for role, name in PUBLISHED.items()
        }
        cpu = Pipeline(Settings.model_validate(paths), backend="cpu")
        models = {role: getattr(cpu, role) for role in paths}
        backends = {precision: CudaBackend(models, precision) for precision in ("fp32", "fp16")}
        peer = as_published(load_model(models["detector"]).to(graphed.DEVICE))
    inputs = cpu.network_inputs(scan.points)
    expected, found = cpu.backend.infer(inputs), backends["fp32"].infer(inputs)

    # Near-tied F-FPS picks can swap and reorder the candidates, so boxes are compared as a set.
    gaps = torch.cdist(torch.tensor(expected["detector"].boxes), torch.tensor(found["detector"].boxes), p=np.inf)
    share = (gaps.amin(2) < 0.005).float().mean().item()
    yield checked("published 3DSSD, cuda fp32", share >= 0.97, f"{share:.1%} of the candidates agree, 97% must")
    gap = float(abs(expected["segmenter"].logits - found["segmenter"].logits).max())
    yield checked("published PointNet++, cuda fp32", gap < 0.005, f"logits differ by {gap:.1e}, at most 5e-03 may")

    batch = torch.from_numpy(inputs["detector"]).to(graphed.DEVICE)
    with torch.no_grad():
        theirs = measure_queued(partial(peer, batch))
    yield Row("time", f"published 3DSSD, {len(batch)} views, plain layers", f"{theirs}, on our sampling and search")
    for precision, backend in backends.items():
        ours = measure(partial(backend.infer, {"detector": inputs["detector"]}))
        ratio = f"{theirs.median / ours.median:.1f} times as fast (goal 5)"
        yield Row("time", f"published 3DSSD, {len(batch)} views, cuda {precision}", f"{ours}; {ratio}")
        both = measure(partial(backend.infer, inputs))
        yield Row("time", f"both at published size, cuda {precision}", f"{both} (goal 3 ms on an H100)")


def write_untrained(manifest: Manifest, path: Path) -> Path:
    """Writes a .safetensors model with seeded random weights."""
    torch.manual_seed(0)
    network = load_model(ModelSource(manifest, None))
    for module in network.modules():
        if isinstance(module, torch.nn.Linear):  # torch's default would fade every signal out on the way.
            torch.nn.init.kaiming_normal_(module.weight, nonlinearity="relu")
    path.write_bytes(weights_bytes(network.state_dict(), manifest))
    return path
