"""The node in a process of its own, with its labelled cloud, markers and detections subscribed. Needs rclpy."""

import time
from collections.abc import Iterator

from point_perception.benchmark.frames import as_message
from point_perception.benchmark.operators import resized
from point_perception.benchmark.timing import Line
from point_perception.engines.rows import Timing
from point_perception.ops.cpu.arrays import F32
from point_perception.pipeline.settings import Settings
from point_perception.ros.health import WINDOW
from point_perception.ros.rig import Rig, running_node

_PERIOD = 0.1
_PATIENCE = 20.0  # Seconds without a result after which the cloud counts as lost.


def node_lines(settings: Settings, points: F32, sizes: tuple[int, ...], seconds: float) -> Iterator[Line]:
    """The goals are for the first size, which is also sent at 10 Hz."""
    stated = settings.model_dump(include={"detector", "segmenter", "backend", "precision"})
    arguments = [word for name, value in stated.items() for word in ("-p", f"{name}:='{value or 'none'}'")]
    with running_node(as_message(resized(points, sizes[0])), arguments) as rig:
        for size in sizes:
            cloud, usual = as_message(resized(points, size)), size == sizes[0]
            _in_turn(rig, cloud)
            if not rig.delays_ms:
                yield Line(f"Node, {size:,} points: lost in DDS", Timing.of([float("nan")]), 0)
                continue
            own = sum(float(rig.diagnostics[f"{stage}_ms"]) for stage in ("wait", "decode", "publish"))
            yield Line(f"Through the node, {size:,} points", Timing.of(rig.delays_ms), 0)
            yield Line("  of which the node's own", Timing(own, float("nan")), 5 if usual else 0)
            if usual:
                yield _at_sensor_rate(rig, cloud, max(1, round(20 * seconds / _PERIOD)))


def _in_turn(rig: Rig, cloud: object) -> None:
    """One cloud at a time, so that none waits for another, until the node's diagnostics cover these alone."""
    rig.delays_ms.clear()
    end = time.monotonic() + WINDOW + 1
    while time.monotonic() < end:
        answered, sent = len(rig.delays_ms), time.monotonic()
        rig.send(cloud)
        while len(rig.delays_ms) == answered and time.monotonic() < sent + _PATIENCE:
            rig.spin_until(time.monotonic() + 0.02)


def _at_sensor_rate(rig: Rig, cloud: object, count: int) -> Line:
    rig.delays_ms.clear()
    began = time.monotonic()
    for number in range(1, count + 1):
        rig.send(cloud)
        rig.spin_until(began + number * _PERIOD)
    rig.spin_until(time.monotonic() + 1)
    work = f"  at 10 Hz: {count - len(rig.delays_ms)} of {count} dropped, {rig.resident_mb():.0f} MB"
    return Line(work, Timing.of(rig.delays_ms or [float("nan")]), 0)
