"""Fixtures that stand in for a GPU. What runs on them is emulated, and says nothing about speed.

$POINT_PERCEPTION_TENSORRT names a folder with NVIDIA's bindings in lean/ and rtx/, as .ci/gpu.sh makes it.
"""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from emulator import build_emulated

from point_perception.ops.cuda import device
from point_perception.ops.cuda import library as loader

MACHINE = Path(__file__).parent / "machine"
_set_aside = {}


@pytest.fixture(scope="session")
def emulated_path(tmp_path_factory):
    """kernels/ built for the CPU, as for compute capability 9.0, with a stand-in driver beside it."""
    if not shutil.which("g++"):
        pytest.skip("the kernels' emulation needs g++")
    folder = tmp_path_factory.mktemp("emulated")
    subprocess.run(
        ["g++", "-x", "c", "-shared", "-fPIC", MACHINE / "driver.c", "-o", folder / "libcuda.so.1"], check=True
    )
    return build_emulated(folder / "library.so")


@pytest.fixture(scope="session")
def library(emulated_path):
    return loader.open_library(emulated_path)


@pytest.fixture(scope="session")
def bindings():
    folder = os.environ.get("POINT_PERCEPTION_TENSORRT")
    if not folder:
        pytest.skip("needs TensorRT's lean and RTX bindings: see .ci/gpu.sh")
    return Path(folder).resolve(strict=True)


@pytest.fixture
def gpu(emulated_path, tmp_path, monkeypatch):
    """A machine with a driver, a GPU, nvcc and an empty cache, for this process and its children."""
    monkeypatch.setenv("EMULATED_GPU", "90")
    monkeypatch.setenv("EMULATED_LIBRARY", str(emulated_path))
    monkeypatch.setenv("CUDA_HOME", str(MACHINE))
    monkeypatch.setenv("POINT_PERCEPTION_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(emulated_path.parent), prepend=os.pathsep)
    by_path = {"CDLL": lambda name: ctypes.CDLL(emulated_path.parent / name)}
    monkeypatch.setattr(device, "ctypes", SimpleNamespace(**vars(ctypes) | by_path))
    loader._load_once.cache_clear()
    yield tmp_path / "cache"
    loader._load_once.cache_clear()


@pytest.fixture
def cuda_torch(gpu, monkeypatch):
    """That machine with a torch that can use the GPU."""
    import torch_machine

    torch_machine.install(monkeypatch)
    return torch_machine.state


@pytest.fixture
def tensorrt(gpu, bindings, monkeypatch):
    """That machine with TensorRT and pycuda. Other tests never see the stand-ins among the imported modules."""
    for folder in (bindings / "lean", MACHINE):
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    names = ("tensorrt", "pycuda", "pycuda.driver")
    real = {name: sys.modules.pop(name) for name in names if name in sys.modules}
    sys.modules.update(_set_aside)
    yield __import__("tensorrt")
    _set_aside.update({name: sys.modules.pop(name) for name in names if name in sys.modules})
    sys.modules.update(real)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Settings for both published architectures, shrunk until the emulation runs them at once, with random weights."""
    from point_perception.engines.gpu_check import write_untrained
    from point_perception.models.catalogue import find_model

    folder, paths = tmp_path_factory.mktemp("tiny"), {}
    for role, name in {"detector": "3dssd", "segmenter": "pointnet2"}.items():
        manifest = find_model(name).manifest
        values = manifest.model_dump()
        values["name"] = f"tiny-{role}"
        values["input"] |= {"points": 512, "views": 2 if role == "detector" else 1}
        for stage in values["network"]["stages"]:
            for sampler in stage["samplers"]:
                sampler |= {key: sampler[key] // 32 for key in ("count", "start", "stop") if sampler[key]}
                sampler["count"] = max(sampler["count"], 3)
        groups = [g for stage in values["network"]["stages"] for g in stage["groups"]]
        for group in (*groups, *values["network"].get("candidates", ())):
            group |= {"neighbours": 4, "widths": [8, 16]}
        paths[role] = str(write_untrained(type(manifest).model_validate(values), folder / f"{role}.safetensors"))
    return paths
