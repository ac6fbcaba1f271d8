"""The `cuda` backend, the torch operators and the GPU check, on an emulated GPU with a stand-in for torch.cuda."""

import sys

import numpy as np
import pytest
import torch

from point_perception import PerceptionError, Pipeline, ops
from point_perception.engines import gpu_check, kernel_check, rows
from point_perception.engines.peers import as_published
from point_perception.engines.scans import simulated_scans
from point_perception.models.loading import load_model
from point_perception.ops import reference
from point_perception.ops.cuda import launchers, operators
from point_perception.pipeline.settings import Settings


@pytest.mark.parametrize("captures", [True, False])
def test_results_equal_the_cpus_with_and_without_a_graph(cuda_torch, tiny, monkeypatch, caplog, captures):
    monkeypatch.setattr(cuda_torch, "refuse_capture", not captures)
    gpu, cpu = Pipeline(**tiny, backend="cuda").backend, Pipeline(**tiny, backend="cpu")
    for scan in simulated_scans(3):
        inputs = cpu.network_inputs(scan.points)
        found, expected = gpu.infer(inputs), cpu.backend.infer(inputs)
        np.testing.assert_allclose(found["detector"].boxes, expected["detector"].boxes, rtol=1e-3, atol=1e-3)
        np.testing.assert_allclose(found["segmenter"].logits, expected["segmenter"].logits, rtol=1e-3, atol=1e-3)
    assert (gpu.precision, gpu.replays_graphs) == ("fp32", captures)
    assert caplog.text.count("CUDA graph capture failed") == (0 if captures else 2)


@pytest.mark.slow
def test_the_shipped_models_can_be_captured_in_fp16(cuda_torch, pipeline, street):
    gpu = Pipeline(backend="cuda", precision="fp16")
    assert (gpu(street.points).labels == pipeline(street.points).labels).mean() > 0.99
    assert gpu.backend.replays_graphs


def test_training_on_a_gpu_samples_and_searches_with_the_kernels(cuda_torch, tiny, street, monkeypatch):
    points = torch.from_numpy(Pipeline(**tiny, backend="cpu").network_inputs(street.points)["detector"])
    network, run, used = load_model(tiny["detector"]).train(), operators._run, set()
    monkeypatch.setattr(
        operators, "_run", lambda launcher, *tensors: used.add(type(launcher)) or run(launcher, *tensors)
    )

    def gradient():
        return torch.autograd.grad(network(points).logits.square().sum(), next(network.parameters()))[0]

    expected = gradient()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.testing.assert_close(gradient(), expected)
    assert used == {launchers.FarthestPointSample, launchers.FeatureFarthestPointSample, launchers.ShellQuery}


def test_operators_take_strided_tensors_other_types_and_many_shells(cuda_torch):
    torch.manual_seed(0)
    xyz, shells = torch.rand(2, 90, 5).double()[..., :3], [(0, radius / 10, radius) for radius in range(1, 7)]
    features, indices, weights = torch.rand(2, 90, 8).bfloat16(), torch.randint(90, (2, 7, 3)), torch.rand(2, 7, 3)
    with torch.cuda.stream(torch.cuda.Stream()):
        found = ops.shell_query(xyz, xyz[:, ::9], shells), ops.interpolate(features, indices, weights)
    expected = reference.shell_query(xyz.float(), xyz[:, ::9].float(), shells)
    torch.testing.assert_close(found, (expected, reference.interpolate(features, indices, weights)))


def test_a_torch_without_cuda_is_one_line(gpu, tiny, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(PerceptionError, match=r"^torch \S+ cannot use the GPU: install a CUDA build.*$"):
        Pipeline(**tiny, backend="cuda")


def test_a_torch_with_no_code_for_the_gpu_is_passed_over(cuda_torch, tiny, monkeypatch):
    def fail(_device):
        raise RuntimeError("CUDA error: no kernel image is available\nand much advice")

    monkeypatch.setattr(torch.cuda, "synchronize", fail)
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    backend = Pipeline(**tiny).backend
    assert backend.name == "cpu"
    assert "not cuda: torch fails on this GPU (CUDA error: no kernel image is available): " in backend.reason


def test_the_plain_peer_is_the_same_network(tiny, street):
    points = torch.from_numpy(Pipeline(**tiny, backend="cpu").network_inputs(street.points)["detector"])
    with torch.no_grad():
        plain, tuned = as_published(load_model(tiny["detector"]))(points), load_model(tiny["detector"])(points)
    torch.testing.assert_close(plain.boxes, tuned.boxes, rtol=1e-3, atol=1e-3)


@pytest.fixture
def check(cuda_torch, tiny, monkeypatch):
    """The GPU check at small sizes: the status of each subject."""
    monkeypatch.setattr(kernel_check, "POINTS", 300)
    monkeypatch.setattr(gpu_check, "PUBLISHED", tiny)
    monkeypatch.setattr(rows, "_SECONDS", 0)
    return lambda **more: {row.subject: row.status for row in gpu_check.check_gpu(Settings(**tiny, **more), 2)}


@pytest.mark.slow
def test_the_gpu_check_covers_kernels_both_backends_and_published_sizes(tensorrt, check):
    found = check(precision="fp32")
    assert "FAILED" not in found.values()
    passed = {subject for subject, status in found.items() if status == "ok"}
    assert passed >= {"shell_query", "group, fp16", "published 3DSSD, cuda fp32", "published PointNet++, cuda fp32"}
    subjects = ("tiny-detector", "tiny-segmenter", "CUDA graphs")
    assert passed >= {f"{subject}, {name} fp32" for subject in subjects for name in ("cuda", "tensorrt")}
    assert found["D-FPS 300 to 75, plain PyTorch"] == "time"


def test_the_gpu_check_notices_a_wrong_kernel_and_a_stale_graph(check, monkeypatch):
    three_nearest = operators.three_nearest
    monkeypatch.setattr(operators, "three_nearest", lambda a, b: three_nearest(a, b.roll(1, 1)))
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: None)
    failed = {subject for subject, status in check(backend="cuda", precision="fp32").items() if status == "FAILED"}
    assert failed >= {"three_nearest", "tiny-detector, cuda fp32"}
    assert "shell_query" not in failed


def test_a_report_gives_every_line_and_then_fails_if_a_check_did():
    lines = rows.report([rows.checked("FPS", False, "differs"), rows.checked("Ball query", True, "equal")])
    assert [next(lines).split()[0], next(lines).split()[0]] == ["FAILED", "ok"]
    with pytest.raises(PerceptionError, match=r"failed: FPS$"):
        next(lines)
