"""Run tasks on threads or worker processes, and isolate a task that crashes its worker.

A new worker process imports this module before it can ignore SIGINT, so imports must stay light.
"""

import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import ExitStack, closing, suppress
from itertools import batched, chain
from typing import Any, Protocol

from colorsal._util import parallel

# Minimum task count for a process pool: threads contend for the GIL, but processes take 0.5 s
# to start.
MIN_PROCESS_POOL_TASK_COUNT = 2000
_CHUNK_SIZE = 8


class ChunkJob[Task, Result](Protocol):
    def run_tasks(self, tasks: Sequence[Task]) -> list[Result]: ...

    def create_crash_result(self, task: Task) -> Result:
        """Return the result of a task that terminated its worker."""


class WorkerPool[Task, Result](Protocol):
    def get_worker_count(self) -> int: ...

    def submit_chunk(self, chunk: Sequence[Task]) -> Any:
        """Return a future."""

    def wait_for_results(self, future: Any) -> list[Result] | None:
        """Return None if the worker crashed."""


def run_locally[Task, Result](
    job: ChunkJob[Task, Result],
    tasks: Iterable[Task],
    task_count: int,
    worker_count: int | None,
    allow_processes: bool,
) -> Iterator[Result]:
    """Yield the results in task order. A single task gets `worker_count` threads of its own."""
    if task_count == 1:
        yield from parallel.call_with_thread_limit(worker_count, job.run_tasks, list(tasks))
        return
    worker_count = parallel.resolve_worker_count(worker_count)
    pool = None
    if worker_count > 1 and task_count >= MIN_PROCESS_POOL_TASK_COUNT and allow_processes:
        # A process pool needs POSIX semaphores, which some hosts lack, such as AWS Lambda.
        with suppress(OSError, NotImplementedError):
            pool = _ProcessPool(job, worker_count)
    if pool:
        with closing(pool):
            yield from run_with_crash_isolation(job, batched(tasks, _CHUNK_SIZE), pool)
    else:
        chunks = batched(tasks, 1)
        yield from chain.from_iterable(parallel.map_ordered(job.run_tasks, chunks, worker_count))


def run_with_crash_isolation[Task, Result](
    job: ChunkJob[Task, Result], chunks: Iterable[Sequence[Task]], pool: WorkerPool[Task, Result]
) -> Iterator[Result]:
    """Yield the results in task order, with a bounded number of pending futures."""

    def retry_task(task: Task) -> Result:
        results = pool.wait_for_results(pool.submit_chunk([task]))
        return results[0] if results else job.create_crash_result(task)

    pending: deque[tuple[Sequence[Task], Any]] = deque()
    remaining_chunks = iter(chunks)
    while True:
        while len(pending) < parallel.TASKS_PER_WORKER * pool.get_worker_count():
            if not (chunk := next(remaining_chunks, None)):
                break
            pending.append((chunk, pool.submit_chunk(chunk)))
        if not pending:
            return
        if (results := pool.wait_for_results(pending[0][1])) is not None:
            pending.popleft()
            yield from results
            continue
        # A worker crash fails all pending futures. Wait for them, then retry each task separately.
        completed = [(chunk, pool.wait_for_results(future)) for chunk, future in pending]
        pending.clear()
        for chunk, results in completed:
            yield from results or map(retry_task, chunk)


class _ProcessPool[Task, Result]:
    """A `ProcessPoolExecutor` that is recreated after a worker crash."""

    def __init__(self, job: ChunkJob[Task, Result], worker_count: int) -> None:
        self._job, self._worker_count = job, worker_count
        self._executor = self._create_executor()

    def get_worker_count(self) -> int:
        return self._worker_count

    def submit_chunk(self, chunk: Sequence[Task]) -> Future[list[Result]]:
        try:
            return self._submit_to_executor(chunk)
        except BrokenExecutor:
            self.close()
        self._executor = self._create_executor()
        if self.wait_for_results(self._submit_to_executor([])) is None:
            raise OSError(
                f"the {self._worker_count} worker processes terminated during start-up,"
                " possibly out of memory: reduce --workers"
            )
        return self._submit_to_executor(chunk)

    def wait_for_results(self, future: Future[list[Result]]) -> list[Result] | None:
        try:
            return future.result()
        except BrokenExecutor:
            return None

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)

    def _create_executor(self) -> Executor:
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor

        context = multiprocessing.get_context("spawn")
        return ProcessPoolExecutor(self._worker_count, context, _initialize_worker)

    def _submit_to_executor(self, chunk: Sequence[Task]) -> Future[list[Result]]:
        with ExitStack() as stack:
            if sys.platform != "win32":  # workers spawned by `submit` inherit the blocked SIGINT
                signal_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
                stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, signal_mask)
            return self._executor.submit(
                parallel.call_with_thread_limit, 1, self._job.run_tasks, chunk
            )


def _initialize_worker() -> None:
    """Ignore SIGINT, which the parent process handles, and exit when the parent terminates."""
    import multiprocessing

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if parent := multiprocessing.parent_process():

        def wait_for_parent_exit() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=wait_for_parent_exit, daemon=True).start()
