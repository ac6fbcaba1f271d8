"""What works on this machine, and how to mend what does not."""

import platform
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

from point_perception import __version__
from point_perception.backends.cuda import cuda_torch_version
from point_perception.backends.tensorrt.cache import engine_key, find_entry, precisions_for
from point_perception.backends.tensorrt.toolchain import find_toolchain, pycuda_version, tensorrt_version
from point_perception.engines.acceptance import roles_of
from point_perception.engines.scans import simulated_scans
from point_perception.errors import PerceptionError
from point_perception.models.catalogue import find_model
from point_perception.ops.cuda.build import find_nvcc, library_path
from point_perception.ops.cuda.device import find_gpu
from point_perception.ops.cuda.library import load_library
from point_perception.ops.threads import thread_count
from point_perception.pipeline.pipeline import Pipeline
from point_perception.pipeline.settings import Settings

_NEEDS = {
    "auto": (),
    "cpu": (),
    "cuda": ("GPU", "kernels", "CUDA torch"),
    "tensorrt": ("GPU", "kernels", "TensorRT", "pycuda"),
}


class Finding(NamedTuple):
    """`vital` is whether the settings cannot run without it."""

    subject: str
    works: bool
    detail: str
    vital: bool


def examine(settings: Settings) -> Iterator[Finding]:
    """Findings as they are made. Builds the kernel library if it can, but no engine."""
    working: set[str] = set()

    def find(subject: str, probe: Callable[[], str]) -> Finding:
        vital = subject in ("CPU", *_NEEDS[settings.backend])
        try:
            detail = probe()
        except (PerceptionError, OSError) as error:
            return Finding(subject, False, str(error), vital)
        working.add(subject)
        return Finding(subject, True, detail, vital)

    yield find("package", lambda: f"{__version__} on Python {platform.python_version()}, {platform.machine()}")
    yield find("CPU", partial(_cpu, settings))
    yield find("ROS 2", partial(_module, "rclpy", "the node needs it: source the distribution's setup.bash"))
    if "ROS 2" in working:
        yield find(
            "vision_msgs", partial(_module, "vision_msgs", "~/detections needs it: install ros-$ROS_DISTRO-vision-msgs")
        )
    yield find("GPU", _gpu)
    yield find("nvcc", _nvcc)
    yield find("TensorRT", tensorrt_version)
    if "GPU" not in working:
        return
    yield find("pycuda", pycuda_version)
    yield find("CUDA torch", cuda_torch_version)
    yield find("kernels", _kernels)
    if working.issuperset(("CPU", *_NEEDS["tensorrt"])):
        for role in roles_of(settings):
            yield find(f"{role} engine", partial(_engine, getattr(settings, role), settings.precision))


def _cpu(settings: Settings) -> str:
    pipeline = Pipeline(settings, backend="cpu", precision="fp32")
    result = pipeline(*simulated_scans(1)[0])
    names = " and ".join(model.manifest.name for model in (pipeline.detector, pipeline.segmenter) if model)
    return f"{names} ran on a simulated scan: {len(result.boxes)} boxes, {thread_count()} threads"


def _module(name: str, remedy: str) -> str:
    if find_spec(name) is None:
        raise PerceptionError(f"{name} is not importable, and {remedy}")
    return f"{name} found"


def _gpu() -> str:
    name, capability = find_gpu()
    return f"{name}, compute capability {capability / 10}"


def _nvcc() -> str:
    lines = subprocess.run([find_nvcc(), "--version"], capture_output=True, text=True).stdout.splitlines()
    return ", ".join([find_nvcc(), *(line.partition(", ")[2] for line in lines if "release" in line)])


def _kernels() -> str:
    load_library()
    return str(library_path(find_gpu().capability))


def _engine(model: str, precision: str) -> str:
    source, toolchain = find_model(model), find_toolchain()
    entries = [
        entry for each in precisions_for(precision) if (entry := find_entry(engine_key(source, each, toolchain)))
    ]
    summary = "; ".join(entry.summary for entry in entries)
    if not any(entry.record.accepted for entry in entries):
        cause = summary or f"{source.manifest.name} has no current engine"
        raise PerceptionError(f"{cause}: run `point-perception build-engines`")
    return summary
