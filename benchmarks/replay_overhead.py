"""What replay adds to the pipeline's own time, and whether its memory grows with the bag.

Runs the real commands on a simulated bag, and on one ten times as long. Start-up is the same in both, so the
difference between them is the cost of the extra clouds.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from point_perception.io.bags.writer import LabelledScan, write_truth_bag
from point_perception.simulation import simulate_drive

COMMANDS = {
    "run": ["run"],
    "evaluate": ["evaluate"],
    "evaluate with truth": ["evaluate", "--truth", "/truth", "--truth", "/points"],
}


def measure(command: list[str], bag: Path, out: Path) -> tuple[float, float, float]:
    """Seconds in the pipeline, seconds outside it, and peak memory in MB."""
    start = time.perf_counter()
    arguments = [sys.executable, "-m", "point_perception", *command, str(bag), "--out", str(out)]
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{' '.join(command)} failed")
    metrics = json.loads((out / "metrics.json").read_text())
    inside = metrics["frames"] * metrics["latency"]["total"]["mean"] / 1000
    shutil.rmtree(out)
    return inside, seconds - inside, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clouds", type=int, default=50, help="in the short bag")
    clouds = parser.parse_args().clouds
    scans = list(simulate_drive(10))
    with tempfile.TemporaryDirectory() as scratch:
        bags = {count: Path(scratch, f"bag{count}") for count in (1, clouds, 10 * clouds)}
        for count, bag in bags.items():
            cycled = ((number, scans[number % len(scans)]) for number in range(1, count + 1))
            write_truth_bag(bag, (LabelledScan(n * 10**8, s.points, s.labels, s.boxes, s.classes) for n, s in cycled))
        print(f"{len(scans[0].points):,} points a cloud; {clouds} and {10 * clouds} clouds")
        for name, command in COMMANDS.items():
            _, short, long = (measure(command, bag, Path(scratch, "out")) for bag in bags.values())
            inside, outside = (1000 * (long[index] - short[index]) / (9 * clouds) for index in (0, 1))
            print(
                f"{name}: pipeline {inside:.1f} ms a cloud, replay {outside:.1f} ms ({outside / inside:.1%}); "
                f"peak memory {short[2]:.0f} and {long[2]:.0f} MB"
            )


if __name__ == "__main__":
    main()
