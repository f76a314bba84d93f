"""A thread pool. Unlike numba's and OpenMP's, it survives Luigi's forks and keeps Ctrl-C responsive."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import current_thread

from recsys.utils.environment import get_thread_count
from recsys.utils.progress import track_progress

_THREAD_NAME = "recsys"


def parallel_map[T, R](function: Callable[[T], R], jobs: Iterable[T], label: str | None = None) -> list[R]:
    """Return `function(job)` for each job, in order, with a progress bar if there is a `label`.

    `function` should release the GIL. A nested call runs serially on its own thread.
    """
    jobs = list(jobs)
    thread_count = get_thread_count()
    run_serially = thread_count == 1 or len(jobs) < 2 or current_thread().name.startswith(_THREAD_NAME)
    results = map(function, jobs) if run_serially else _get_pool(os.getpid(), thread_count).map(function, jobs)
    return list(track_progress(results, label, len(jobs)) if label and len(jobs) > 1 else results)


def make_chunks(length: int, chunk_size: int) -> list[slice]:
    """Return consecutive slices of at most `chunk_size` that cover `range(length)`."""
    chunk_size = max(1, chunk_size)
    return [slice(start, min(start + chunk_size, length)) for start in range(0, length, chunk_size)]


@cache
def _get_pool(process_id: int, thread_count: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(thread_count, _THREAD_NAME)
