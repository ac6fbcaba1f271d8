"""Feed the node at 10 Hz for a long time, with malformed clouds mixed in: no crash, flat memory, bounded delay.

Needs ROS 2. Further arguments go to the node, as in `python benchmarks/node_soak.py --minutes 5 -p backend:=cpu`.
"""

import argparse
import sys
import time
from dataclasses import replace
from typing import Any

import numpy as np

from point_perception.benchmark.frames import as_message
from point_perception.benchmark.operators import resized
from point_perception.io import messages
from point_perception.ros.rig import Rig, running_node
from point_perception.simulation import simulate_drive

RATE = 10
ODD_EVERY = 17
MOST_GROWTH_MB = 30
MOST_DELAY_GROWTH = 2


def send_odd(rig: Rig, cloud: Any, number: int, rng: np.random.Generator) -> None:
    """Clouds that must be refused, and odd ones that must be processed, in turn."""
    points = int(rng.integers(1, cloud.width))
    changes = [
        {"data": cloud.data[: 16 * points + 3]},
        {"fields": cloud.fields[1:]},
        {"width": 2**31},
        {"point_step": 7},
        {"fields": [replace(field, datatype=42) for field in cloud.fields]},
        {"width": 0, "row_step": 0, "data": cloud.data[:0]},
        {"data": np.full(cloud.data.size // 4, np.nan, np.float32).view(np.uint8)},
        {"data": np.zeros_like(cloud.data)},
        {"data": rng.integers(0, 256, cloud.data.size, np.uint8)},
        {"width": points, "row_step": 16 * points, "data": cloud.data[: 16 * points]},
        None,
    ]
    if change := changes[number % len(changes)]:
        rig.send(replace(cloud, **change))
    else:
        rig.send_bytes(messages.serialize(cloud)[: 16 * points])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--minutes", type=int, default=20, choices=range(2, 10_000), metavar="2..")
    parser.add_argument("--points", type=int, default=120_000)
    arguments, ros_arguments = parser.parse_known_args()
    clouds = [as_message(resized(scan.points, arguments.points)) for scan in simulate_drive(30)]
    rng = np.random.default_rng(0)
    memory, delays = [], []
    with running_node(clouds[0], ros_arguments) as rig:
        began = time.monotonic()
        for minute in range(arguments.minutes):
            resident, cpu_before = [], rig.cpu_ms()
            for number in range(minute * 60 * RATE, (minute + 1) * 60 * RATE):
                if number % ODD_EVERY:
                    rig.send(clouds[number % len(clouds)])
                else:
                    send_odd(rig, clouds[0], number // ODD_EVERY, rng)
                rig.spin_until(began + (number + 1) / RATE)
                resident.append(rig.resident_mb())
            if not rig.delays_ms:
                sys.exit("the node has stopped answering")
            memory.append(np.median(resident))
            delays.append(np.percentile(rig.delays_ms, [50, 99, 100]))
            cost = f"{memory[-1]:.0f} MB, {(rig.cpu_ms() - cpu_before) / len(rig.delays_ms):.0f} ms CPU a result"
            rig.delays_ms.clear()
            counts = ", ".join(f"{rig.diagnostics[n]} {n}" for n in ("processed", "dropped", "lost", "refused"))
            spread = "/".join(f"{delay:.0f}" for delay in delays[-1])
            print(f"minute {minute + 1}: {cost}; delay median/99%/most {spread} ms; {counts}", flush=True)

    # The first minute fills the transport's buffers, and is left out where there are others.
    first, last = min(1, arguments.minutes - 2), arguments.minutes - 1
    growth = memory[last] - memory[first]
    checks = {
        f"exit status {rig.process.returncode} on Ctrl-C": rig.process.returncode == 0,
        f"memory {growth:+.0f} MB from minute {first + 1} to the last": growth < MOST_GROWTH_MB,
        f"median delay {delays[first][0]:.0f} ms then, {delays[last][0]:.0f} ms in the last": (
            delays[last][0] < MOST_DELAY_GROWTH * delays[first][0]
        ),
    }
    for check, holds in checks.items():
        print("ok  " if holds else "FAIL", check)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
