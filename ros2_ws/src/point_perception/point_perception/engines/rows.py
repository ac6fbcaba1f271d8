"""A line of the GPU check's report, and how its times are taken."""

import time
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from point_perception.errors import PerceptionError

_SECONDS = 0.5


class Row(NamedTuple):
    status: Literal["ok", "FAILED", "not run", "time"]
    subject: str
    detail: str

    def __str__(self) -> str:
        return f"{self.status:9}{self.subject:44}{self.detail}"


def checked(subject: str, passed: bool, detail: str) -> Row:
    return Row("ok" if passed else "FAILED", subject, detail)


def report(rows: Iterable[Row]) -> Iterator[str]:
    """The lines as they come and, after the last, an error if any check failed."""
    failed = []
    for row in rows:
        yield str(row)
        failed += [row.subject] if row.status == "FAILED" else []
    if failed:
        raise PerceptionError(f"the GPU check failed: {'; '.join(failed)}")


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


def durations(run: Callable[[], object], seconds: float) -> list[float]:
    """Milliseconds of each call, for as many as begin within `seconds`, and one at least."""
    stamps = [time.perf_counter()]
    while stamps[-1] - stamps[0] <= seconds:
        run()
        stamps.append(time.perf_counter())
    return [1e3 * (after - before) for before, after in pairwise(stamps)]


def measure(run: Callable[[], object]) -> Timing:
    """Wall time of a call that waits for the GPU, after one call to warm up."""
    run()
    return Timing.of(durations(run, _SECONDS))
