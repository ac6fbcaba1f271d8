"""What /diagnostics says. All times are the machine's monotonic clock: stamps may be sensor uptime or sim time."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from statistics import median
from threading import Lock
from typing import NamedTuple

from point_perception.pipeline.mounting import Mounting

WINDOW = 5.0
"""Seconds that rates and latencies cover, and for which a fault is still reported."""
_COUNTS = ("received", "processed", "dropped", "lost", "refused")
_REMEDY = (
    "make the driver publish reliable, or give its process larger buffers. Fast DDS: set "
    "FASTRTPS_DEFAULT_PROFILES_FILE and FASTDDS_DEFAULT_PROFILES_FILE to this package's config/fastdds.xml. "
    "Cyclone DDS: raise net.core.rmem_max, and SocketReceiveBufferSize in CYCLONEDDS_URI, for the driver and this node"
)


class Level(IntEnum):
    """As in diagnostic_msgs."""

    OK = 0
    WARN = 1
    ERROR = 2


class Report(NamedTuple):
    """One DiagnosticStatus."""

    level: Level
    message: str
    values: dict[str, str]


@dataclass(frozen=True)
class InputState:
    """How the node is subscribed, and who publishes."""

    topic: str
    reliable: bool = True
    publishers: int = 0
    best_effort_publishers: int = 0


class Health:
    """The record of one activation. The executor and the worker both write to it."""

    def __init__(self, backend: Mapping[str, str], gpu_unused: bool, now: Callable[[], float] = time.monotonic) -> None:
        self._backend, self._gpu_unused, self._now = backend, gpu_unused, now
        self._lock = Lock()
        self._started = now()
        self._totals: Counter[str] = Counter()
        self._latest: dict[str, float] = {}
        self._recent: deque[tuple[float, str, Mapping[str, float]]] = deque()
        self._mounting: Mounting | None = None
        self._refusal = ""

    def count(self, event: str, number: int = 1, timings: Mapping[str, float] | None = None) -> None:
        """Record clouds that were received, dropped (for a newer one) or lost (by the transport)."""
        with self._lock:
            self._totals[event] += number
            self._latest[event] = self._now()
            self._recent.append((self._latest[event], event, timings or {}))

    def processed(self, timings: Mapping[str, float], mounting: Mounting) -> None:
        """Record a published result, with its milliseconds per stage."""
        self._mounting = mounting
        self.count("processed", timings=timings)

    def refused(self, cause: str) -> None:
        """Record a cloud that gave no result."""
        self._refusal = cause
        self.count("refused")

    def report(self, source: InputState, timeout: float) -> Report:
        """The state now, worst fault first. Call it regularly: it also forgets what has left the window."""
        with self._lock:
            now = self._now()
            while self._recent and self._recent[0][0] < now - WINDOW:
                self._recent.popleft()
            faults = sorted(self._faults(source, timeout, now), key=lambda fault: -fault[0])
            message = "; ".join(text for _, text in faults) or "running"
            return Report(faults[0][0] if faults else Level.OK, message, self._values(source, now))

    def _faults(self, source: InputState, timeout: float, now: float) -> Iterator[tuple[Level, str]]:
        recent = {event for _, event, _ in self._recent}
        if source.reliable and source.best_effort_publishers:
            yield Level.ERROR, f"a publisher of {source.topic} is best effort: set input_reliability to auto"
        elif now - self._latest.get("received", self._started) > timeout:
            if not source.publishers:
                yield Level.WARN, f"no input: nothing publishes {source.topic}; launch with input:=<the cloud topic>"
            elif source.reliable:
                yield Level.WARN, f"no input: {source.topic} has a publisher, but no PointCloud2 arrives"
            else:
                yield Level.WARN, f"no input: {source.topic} has a publisher; if that is sending, {_REMEDY}"
        elif "lost" in recent:
            yield Level.WARN, f"clouds go missing on the way: {_REMEDY}"
        if "refused" in recent:
            yield Level.ERROR, f"cloud refused: {self._refusal}"
        if "dropped" in recent:
            yield Level.WARN, "clouds come faster than they are processed, so older ones are dropped"
        if self._mounting and self._mounting.source == "assumed":
            yield Level.WARN, "no ground found, so the mounting is assumed: set sensor_height, _roll and _pitch"
        if self._gpu_unused:
            yield Level.WARN, f"a GPU goes unused ({self._backend['backend_reason']}): run `point-perception doctor`"

    def _values(self, source: InputState, now: float) -> dict[str, str]:
        values = {"input_topic": source.topic, "input_reliability": "reliable" if source.reliable else "best_effort"}
        values |= {event: str(self._totals[event]) for event in _COUNTS}
        span = min(WINDOW, now - self._started) or WINDOW
        for key, counted in (("input_rate_hz", "received"), ("output_rate_hz", "processed")):
            values[key] = f"{sum(event == counted for _, event, _ in self._recent) / span:.1f}"
        stages: dict[str, list[float]] = {}
        for _, _, timings in self._recent:
            for stage, milliseconds in timings.items():
                stages.setdefault(stage, []).append(milliseconds)
        values |= {f"{stage}_ms": f"{median(times):.2f}" for stage, times in stages.items()}
        if stages:
            values["latency_max_ms"] = f"{max(stages['latency']):.2f}"
        if mounting := self._mounting:
            values["mounting"] = mounting.source
            values["sensor_height_m"] = f"{mounting.height:.2f}"
            values["sensor_roll_deg"], values["sensor_pitch_deg"] = f"{mounting.roll:.1f}", f"{mounting.pitch:.1f}"
        return values | dict(self._backend)
