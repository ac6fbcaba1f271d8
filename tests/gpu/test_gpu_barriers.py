"""The emulation is strict enough to matter: take away any one barrier and a result goes wrong."""

import re
import subprocess
import sys
from pathlib import Path

from point_perception.resources import KERNELS


def test_removing_any_barrier_is_noticed(emulated_path):
    barriers = [
        f"{path.name}:{number}"
        for path in sorted(KERNELS.glob("*.cu*"))
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if re.search(r"__sync(threads|warp)\(\)", line)
    ]
    controls = [f"{name}:1" for name in sorted({barrier.split(":")[0] for barrier in barriers})]  # comment lines
    script = Path(__file__).with_name("without_barrier.py")
    done = subprocess.run([sys.executable, script, emulated_path, *barriers, *controls], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert barriers
    assert done.stdout.split() == controls
