"""Render charts to a temporary directory, and publish them only if the run succeeds."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from colorsal._util import files

type ChartWriter = Callable[[Any, Path], None]


@contextmanager
def open_chart_renderer(
    output_directory: Path, *, in_background: bool
) -> Iterator[Callable[[ChartWriter, Any, str], None]]:
    """Yield `render(write_chart, data, filename)`.

    With `in_background`, a worker process imports matplotlib and renders concurrently.
    """
    futures: list[Future[None]] = []
    with TemporaryDirectory() as directory:
        executor = _start_executor() if in_background else None

        def render(write_chart: ChartWriter, data: Any, filename: str) -> None:
            if executor:
                futures.append(executor.submit(write_chart, data, Path(directory, filename)))
            else:
                write_chart(data, Path(directory, filename))

        with executor or nullcontext():
            try:
                yield render
            except BaseException:
                if executor and sys.version_info >= (3, 14):
                    executor.kill_workers()
                raise
        for future in futures:
            if error := future.exception():
                raise OSError(f"chart rendering failed: {type(error).__name__}: {error}")
        for path in files.list_files(Path(directory)):
            with files.open_atomic_writer(output_directory / path.name) as file:
                file.write(path.read_bytes())


def _start_executor() -> ProcessPoolExecutor | None:
    """Return None if the platform has no POSIX semaphores."""
    # Without PYTHONSAFEPATH, modules in the working directory shadow the standard library.
    previous = os.environ.get("PYTHONSAFEPATH")
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _initialize_worker)
        executor.submit(gc.freeze)  # the first task starts the worker
    except (NotImplementedError, OSError):
        return None
    finally:
        if previous is None:
            del os.environ["PYTHONSAFEPATH"]
        else:
            os.environ["PYTHONSAFEPATH"] = previous
    return executor


def _initialize_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles it
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.disable()  # the process is short-lived
    for module in ("figure", "backends.backend_agg", "backends.backend_pdf"):
        import_module(f"matplotlib.{module}")


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
