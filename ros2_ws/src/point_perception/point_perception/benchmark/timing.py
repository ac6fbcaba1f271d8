"""Timing side by side, and the line of the table that comes of it."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from point_perception.engines.rows import Timing, durations

_ROUNDS = 5
_SETTLE = 0.05  # Seconds in which the last contender's spinning threads go to sleep.


class Line(NamedTuple):
    """One piece of work. Its goal is a ratio to the peer or, with none, a number of milliseconds."""

    work: str
    ours: Timing
    goal: float
    peer: str = ""
    theirs: Timing | None = None

    @property
    def ratio(self) -> float | None:
        return self.theirs.median / self.ours.median if self.theirs else None


def side_by_side(runs: Mapping[str, Callable[[], object]], seconds: float) -> dict[str, Timing]:
    """Warm times. Contenders take turns, about `seconds` each in all, so that the machine's moods hit all alike."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for run in runs.values():
        run()
    for _ in range(_ROUNDS):
        for name, run in runs.items():
            time.sleep(_SETTLE)
            times[name] += durations(run, seconds / _ROUNDS)
    return {name: Timing.of(values) for name, values in times.items()}


def against_fastest(
    work: str, goal: float, ours: Callable[[], object], peers: Mapping[str, Callable[[], object]], seconds: float
) -> Line:
    """Our time beside that of the fastest of `peers`."""
    timings = side_by_side({"": ours, **peers}, seconds)
    fastest = min(peers, key=lambda name: timings[name].median)
    return Line(work, timings[""], goal, fastest, timings[fastest])
