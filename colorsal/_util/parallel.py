"""Runs work on several cores. The kernels release the GIL, so threads suffice."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import partial

from colorsal._util import parameters

# Enough tasks in flight that one slow item does not leave the other workers idle.
TASKS_PER_WORKER = 3

item_threads: ContextVar[int | None] = ContextVar("item_threads", default=None)
"""The thread limit for one item, set by a worker pool or by the `workers` argument."""


def resolve_worker_count(workers: int | None) -> int:
    """Return `workers`, or the number of cores available to this process within its quota."""
    if workers is not None:
        return parameters.validate_integer("workers", workers, 1)
    from joblib import cpu_count  # imported lazily: a single small image needs no count

    return int(cpu_count())


def get_threads_per_item() -> int:
    """OMP_NUM_THREADS is the limit that clusters and other pools set for their workers."""
    count, limit = resolve_worker_count(item_threads.get()), os.environ.get("OMP_NUM_THREADS", "")
    return min(count, int(limit) or count) if limit.isdecimal() else count


def call_with_thread_limit[Item, Result](
    count: int | None, function: Callable[[Item], Result], item: Item
) -> Result:
    token = item_threads.set(count)
    try:
        return function(item)
    finally:
        item_threads.reset(token)


def map_ordered[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None
) -> Iterator[Result]:
    """Like `map`, on threads. It reads only a few items ahead, so memory use is bounded."""
    count, single_threaded = (
        resolve_worker_count(workers),
        partial(call_with_thread_limit, 1, function),
    )
    return (
        map(single_threaded, items)
        if count == 1
        else _map_on_threads(single_threaded, items, count)
    )


def _map_on_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Iterator[Result]:
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= TASKS_PER_WORKER * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
