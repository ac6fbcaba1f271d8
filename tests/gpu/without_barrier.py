"""Prints each given barrier (FILE:LINE) whose removal changes no result. A crash or a hang counts as a change."""

import os
import resource
import sys
from pathlib import Path

import numpy as np
from emulator import launch

from point_perception.ops.cuda import launchers
from point_perception.ops.cuda.library import open_library

library = open_library(Path(sys.argv[1]))
random = np.random.default_rng(0)
xyz = random.uniform(-8, 8, (2, 1500, 3)).astype(np.float32)
values = random.normal(size=(1, 150, 20)).astype(np.float32)
indices = random.integers(0, 150, (1, 9, 16), np.int32)
CASES = {
    "farthest_point_sample.cu sampler.cuh grid.cuh": (launchers.FarthestPointSample(300), xyz),
    "feature_farthest_point_sample.cu": (launchers.FeatureFarthestPointSample(30), values),
    "shell_query.cu": (launchers.ShellQuery((0.0, 2.0), (2.0, 7.0), (8, 40)), xyz, xyz[:, :40]),
    "three_nearest.cu": (launchers.ThreeNearest(), xyz[:, :70], xyz),
    "group.cu": (launchers.Group(9.0), xyz[:1, :150], xyz[:1, :9], values, values[0, :3], indices),
}


def survives(file, line):
    case = next(case for files, case in CASES.items() if file in files.split())
    expected = launch(library, *case)
    if os.fork():
        return os.wait()[1] == 0
    try:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_CPU, (2, 2))
        library.emulation_drop_barrier(f"/{file}".encode(), int(line))
        for backwards in (0, 1):
            library.emulation_run_backwards(backwards)
            np.testing.assert_equal(launch(library, *case), expected)
        os._exit(0)
    finally:
        os._exit(1)


print(*(place for place in sys.argv[2:] if survives(*place.split(":"))))
