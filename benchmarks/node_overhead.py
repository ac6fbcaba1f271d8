"""What the node adds to the pipeline's time, with the labelled cloud, markers and detections all subscribed.

Needs ROS 2. Further arguments go to the node, as in `python benchmarks/node_overhead.py -p backend:=cpu`.
"""

import argparse
import time

import numpy as np
from ros_bench import running_node, simulated_clouds

from point_perception.ros.health import WINDOW


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--points", type=int, default=120_000)
    parser.add_argument("--windows", type=int, default=4, help=f"How many of the node's {WINDOW:.0f} s windows.")
    arguments, ros_arguments = parser.parse_known_args()
    clouds = simulated_clouds(10, arguments.points)
    windows = []
    with running_node(clouds[0], ros_arguments) as bench:
        for _ in range(arguments.windows):
            end = time.monotonic() + WINDOW + 1
            while time.monotonic() < end:  # One cloud at a time, so that none waits for another.
                answered = len(bench.delays_ms)
                bench.send(clouds[answered % len(clouds)])
                while len(bench.delays_ms) == answered:
                    bench.spin_until(time.monotonic() + 0.02)
            windows.append(bench.diagnostics)

    stages = ("wait", "decode", "publish", "decode_publish_cpu", "pipeline")
    wait, decode, publish, cpu, pipeline = (np.median([float(w[f"{name}_ms"]) for w in windows]) for name in stages)
    print(f"{len(bench.delays_ms)} clouds of {arguments.points:,} points; subscribed: {', '.join(bench.outputs)}")
    print(f"node, received to published  {wait + decode + publish:7.2f} ms (target 5 at 120,000 points)")
    print(f"  hand-over {wait:.2f}, decode {decode:.2f}, build and publish {publish:.2f}; CPU time {cpu:.2f}")
    print(f"pipeline                     {pipeline:7.2f} ms on {bench.diagnostics['backend']}")
    print(f"sensor to subscriber         {np.median(bench.delays_ms):7.2f} ms, with DDS both ways (all are medians)")


if __name__ == "__main__":
    main()
