"""A line of the GPU check's report, and how its times are taken."""

import time
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

_MOST_RUNS, _MOST_SECONDS = 200, 1.0


class Row(NamedTuple):
    status: Literal["ok", "FAILED", "not run", "time"]
    subject: str
    detail: str


def checked(subject: str, passed: bool, detail: str) -> Row:
    return Row("ok" if passed else "FAILED", subject, detail)


class Timing(NamedTuple):
    """Milliseconds."""

    median: float
    worst: float
    """The 99th percentile."""

    @classmethod
    def of(cls, milliseconds: list[float]) -> "Timing":
        return cls(*np.percentile(milliseconds, [50, 99]).tolist())

    def __str__(self) -> str:
        return f"{self.median:.3f} ms (99%: {self.worst:.3f})"


def measure(run: Callable[[], object]) -> Timing:
    """Wall time of a call that waits for the GPU, after one call to warm up."""
    run()
    seconds: list[float] = []
    while len(seconds) < _MOST_RUNS and sum(seconds) < _MOST_SECONDS:
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return Timing.of([1e3 * each for each in seconds])
