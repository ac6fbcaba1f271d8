"""The whole pipeline: a frame, its host stages, and the start of a new process."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from point_perception.benchmark.operators import resized
from point_perception.benchmark.timing import Line, side_by_side
from point_perception.engines.rows import Timing
from point_perception.io.messages import cloud_message, make_header
from point_perception.io.pointcloud2 import decode
from point_perception.ops.cpu.arrays import F32
from point_perception.pipeline.pipeline import Pipeline

_FIRST_RESULT = """
import sys, numpy, point_perception as pp
pp.Pipeline(pp.Settings.model_validate_json(sys.argv[1]))(numpy.load(sys.argv[2]))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0] if sys.platform == "linux" else "nan", flush=True)
"""


def as_message(points: F32, intensity_field: str | None = None) -> Any:
    """(N, 4) points as a PointCloud2."""
    layout = [(name, "<f4") for name in ("x", "y", "z", intensity_field or "intensity")]
    return cloud_message(points.view(layout)[:, 0], make_header(0, "lidar"))


def frame_lines(pipeline: Pipeline, points: F32, sizes: tuple[int, ...], seconds: float) -> Iterator[Line]:
    """From PointCloud2 bytes to boxes and labels. The goals are for the first size."""
    for size in sizes:
        whole, host = _frames(pipeline, resized(points, size), 3 * seconds)
        usual = size == sizes[0]
        yield Line(f"Whole frame, {size:,} points", Timing.of(whole), 100 if usual else 0)
        yield Line("  of which host stages", Timing.of(host), 5 if usual else 0)


def _frames(pipeline: Pipeline, points: F32, seconds: float) -> tuple[list[float], list[float]]:
    message, whole, host = as_message(points, pipeline.settings.intensity_field), [], []

    def frame() -> None:
        start = time.perf_counter()
        result = pipeline(decode(message, pipeline.settings.intensity_field))
        whole.append(1e3 * (time.perf_counter() - start))
        host.append(whole[-1] - result.timings["networks"])

    side_by_side({"frame": frame}, seconds)
    return whole[1:], host[1:]


def start_line(pipeline: Pipeline, points: F32, cold: bool) -> Line:
    """A new process up to its first result: with the caches that this one has warmed, or with no compiled kernel."""
    with tempfile.TemporaryDirectory() as scratch:
        np.save(cloud := Path(scratch, "cloud.npy"), resized(points, 120_000))
        command = [sys.executable, "-c", _FIRST_RESULT, pipeline.settings.model_dump_json(), str(cloud)]
        environment = os.environ | ({"NUMBA_CACHE_DIR": scratch} if cold else {})
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as child:
            assert child.stdout is not None
            megabytes = float(child.stdout.readline()) / 1024
            took = 1e3 * (time.perf_counter() - start)
    work = "First start ever" if cold else "Start to first result"
    return Line(f"{work} (peak {megabytes:.0f} MB)", Timing.of([took]), 0 if cold else 5000)
