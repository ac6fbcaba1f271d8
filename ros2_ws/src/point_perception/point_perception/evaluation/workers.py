"""Where jobs run: in this process, in local processes, or on a Dask cluster. Each yields jobs as they end."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from point_perception.errors import PerceptionError
from point_perception.evaluation.jobs import Job, run_job
from point_perception.ops.threads import thread_count

Ended = Iterator[tuple[Path, str | None]]
"""Each job's part, with the cause if it failed."""

_CONNECT_SECONDS = 10


def on_processes(jobs: Mapping[Path, Job], workers: int) -> Ended:
    """The cores are shared out among the workers, which end with this process however it ends."""
    workers, others = min(workers, len(jobs)), set(multiprocessing.active_children())
    threads = max(1, thread_count() // workers)
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker, (threads,))
    try:
        futures = {pool.submit(run_job, job, part): part for part, job in jobs.items()}
        for future in as_completed(futures):
            part, error = futures[future], future.exception()
            yield part, _crashed(jobs[part], error) if error else future.result()
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(threads: int) -> None:
    os.environ["POINT_PERCEPTION_THREADS"] = str(threads)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def on_cluster(jobs: Mapping[Path, Job], address: str) -> Ended:
    """The workers need this package, and the inputs and the output folder under the same paths."""
    try:
        import distributed
    except ImportError as error:
        raise PerceptionError("--cluster needs Dask: pip install distributed") from error
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PerceptionError(f"no Dask scheduler answers at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        except TimeoutError as error:
            raise PerceptionError(f"the Dask cluster at {address} has no workers: start some") from error
        futures = {client.submit(_run_shared, job, part, pure=False): part for part, job in jobs.items()}
        for future in distributed.as_completed(futures, loop=client.loop):
            part = futures[future]
            try:
                cause = future.result()
            except Exception as error:
                cause = _crashed(jobs[part], error)
            yield part, cause


def _run_shared(job: Job, part: Path) -> str | None:
    if not job.unfinished.is_dir():
        return f"{job.name}: a worker cannot see {job.unfinished.parent}: put inputs and --out on a shared file system"
    return run_job(job, part)


def _crashed(job: Job, error: BaseException) -> str:
    return f"{job.name}: its worker failed: {type(error).__name__}: {' '.join(str(error).split())}"
