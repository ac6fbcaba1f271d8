"""The one pool of threads for CPU work.

Its threads sleep when idle. The spinning pools of OpenMP and numba collapse when another process wants a core,
which on a robot is always, so kernels are serial and are spread from here.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Lock
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 8  # Beyond this the Python between kernels is the limit.


@cache
def thread_count() -> int:
    """$POINT_PERCEPTION_THREADS, or the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(os.environ.get("POINT_PERCEPTION_THREADS") or min(cores, _MOST_THREADS)))


class _Pool(ThreadPoolExecutor):
    """`idle` counts the cores that no thread of ours is using."""

    def __init__(self) -> None:
        super().__init__(2 * thread_count(), "point_perception")
        self.idle, self._lock = thread_count() - 1, Lock()

    def borrow(self, wanted: int) -> int:
        """Take up to so many idle cores, and say how many."""
        with self._lock:
            taken = max(0, min(wanted, self.idle))
            self.idle -= taken
        return taken

    def give(self, cores: int) -> None:
        with self._lock:
            self.idle += cores


@cache
def _pool(process_id: int) -> _Pool:
    """One pool per process: a forked child inherits no threads."""
    return _Pool()


def parallel_map(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`function` of each item, in order. Calls may nest: the caller works too, and lends its core while it waits."""
    results: dict[int, R] = {}
    waiting, pool = iter(range(len(items))), _pool(os.getpid())

    def work() -> None:
        for index in waiting:
            results[index] = function(items[index])

    def help_out() -> None:
        try:
            work()
        finally:
            pool.give(1)

    helpers = [pool.submit(help_out) for _ in range(pool.borrow(len(items) - 1))]
    try:
        work()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        pool.give(len(helpers) - len(started) + bool(started))
        for helper in started:
            helper.exception()
        pool.give(-bool(started))
    for helper in started:
        helper.result()
    return [results[index] for index in range(len(items))]


def parallel_ranges(function: Callable[[int, int], object], count: int, least: int) -> None:
    """Call `function(start, stop)` over runs that cover `range(count)`, each of at least `least` items."""
    runs = max(1, min(count // least, 2 * thread_count()))
    parallel_map(lambda run: function(count * run // runs, count * (run + 1) // runs), range(runs))
