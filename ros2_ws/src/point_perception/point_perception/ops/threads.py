"""The one pool of threads for CPU work.

Its threads sleep when idle. The spinning pools of OpenMP and numba collapse when another process wants a core,
which on a robot is always, so kernels are serial and are spread from here.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 8  # Beyond this the Python between kernels is the limit.


@cache
def thread_count() -> int:
    """$POINT_PERCEPTION_THREADS, or the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(os.environ.get("POINT_PERCEPTION_THREADS") or min(cores, _MOST_THREADS)))


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool per process: a forked child inherits no threads."""
    return ThreadPoolExecutor(thread_count() - 1, f"point_perception_{process_id}")


def parallel_map(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`function` of each item, in order. The caller works too and waits for no busy thread, so calls may nest."""
    results: dict[int, R] = {}
    waiting = iter(range(len(items)))

    def work() -> None:
        for index in waiting:
            results[index] = function(items[index])

    helpers = [_pool(os.getpid()).submit(work) for _ in range(min(thread_count(), len(items)) - 1)]
    try:
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[index] for index in range(len(items))]


def parallel_ranges(function: Callable[[int, int], object], count: int, least: int) -> None:
    """Call `function(start, stop)` over runs that cover `range(count)`, each of at least `least` items."""
    runs = max(1, min(count // least, 2 * thread_count()))
    parallel_map(lambda run: function(count * run // runs, count * (run + 1) // runs), range(runs))
