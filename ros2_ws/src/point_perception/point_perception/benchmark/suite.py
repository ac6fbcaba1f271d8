"""Every benchmark that this machine can run, as one table."""

import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from point_perception.backends.cuda import gpu_present
from point_perception.benchmark.files import file_lines
from point_perception.benchmark.frames import frame_lines, start_line
from point_perception.benchmark.network import network_lines
from point_perception.benchmark.operators import sampling_lines, search_lines
from point_perception.benchmark.timing import Line
from point_perception.engines.gpu_check import check_gpu
from point_perception.engines.rows import report
from point_perception.errors import PerceptionError
from point_perception.ops.cpu.arrays import F32
from point_perception.ops.threads import thread_count
from point_perception.pipeline.pipeline import Pipeline
from point_perception.pipeline.settings import Settings

PARTS = ("network", "sampling", "search", "frame", "files", "node", "gpu", "start", "cold")
_SIZES = (120_000, 5_000, 2_000_000)


def run_suite(
    points: F32, settings: Settings, parts: list[str], checkpoint: Path | None, peer: str | None, seconds: float
) -> Iterator[str]:
    """The lines of the report, as they are measured."""
    if unknown := set(parts) - set(PARTS):
        raise PerceptionError(f"there is no benchmark {min(unknown)!r}: choose among {', '.join(PARTS)}")
    points = points[np.isfinite(points).all(1) & points[:, :3].any(1)]
    if not len(points):
        raise PerceptionError("the scan has no valid point to time")
    pipeline = Pipeline(settings)
    yield f"{_processor()}, {thread_count()} threads; frames on {pipeline.backend.name} in {pipeline.backend.precision}"
    yield f"{'Milliseconds':42}{'median':>8}{'99%':>9}{'peer':>9}{'ratio':>8}{'goal':>9}"
    if "network" in parts:
        yield from map(_text, network_lines(points, checkpoint, peer, seconds))
    if "sampling" in parts and find_spec("fpsample"):
        yield from map(_text, sampling_lines(points, seconds))
    elif "sampling" in parts:
        yield "Exact FPS was not timed: its peer is missing (pip install fpsample)"
    if "search" in parts:
        yield from map(_text, search_lines(points, seconds))
    if "frame" in parts:
        yield from map(_text, frame_lines(pipeline, points, _SIZES, seconds))
    if "files" in parts:
        yield from map(_text, file_lines(pipeline, points, _SIZES, seconds))
    if "node" in parts and find_spec("rclpy"):
        from point_perception.benchmark.node import node_lines

        yield from map(_text, node_lines(settings, points, _SIZES if seconds else _SIZES[:1], seconds))
    elif "node" in parts:
        yield "The node was not timed: there is no rclpy (source a ROS 2 installation)"
    if "gpu" in parts and settings.backend != "cpu" and gpu_present():
        yield from report(check_gpu(settings, scan_count=2))
    elif "gpu" in parts:
        yield "No GPU was timed: " + ("the backend is cpu" if settings.backend == "cpu" else "none was found")
    for part in ("start", "cold"):
        if part in parts:
            yield _text(start_line(pipeline, points, cold=part == "cold"))


@contextmanager
def busy_cores(count: int) -> Iterator[None]:
    """Other programs that each keep a core busy, as on a robot. They end with this one, however it ends."""
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(10**6))"
    with ExitStack() as stack:
        for _ in range(count):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", spin])).kill)
        yield


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{name[1] if name else platform.machine()} ({torch.backends.cpu.get_cpu_capability()})"


def _text(line: Line) -> str:
    text = f"{line.work:42}{line.ours.median:8.1f}{line.ours.worst:9.1f}".replace(" nan", "    ")
    if line.theirs and line.ratio:
        verdict = "met" if line.ratio >= line.goal else "MISSED"
        return f"{text}{line.theirs.median:9.1f}{line.ratio:7.1f}x{line.goal:8g}x  {verdict:7}{line.peer}"
    return f"{text}{line.goal:23g} ms  {'met' if line.ours.median <= line.goal else 'MISSED'}" if line.goal else text
