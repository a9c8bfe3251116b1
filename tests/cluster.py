"""A real Dask cluster, bound to 127.0.0.1."""

import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from tests.support import wait_until

# By default, Dask listens on every interface.
LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def start_local_cluster(workers, *worker_options):
    """Yield the scheduler address, and the single-threaded workers' and scheduler's processes."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def start_process(name, *arguments):
            with (directory / name).open("wb") as log:
                command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK_OPTIONS]
                process = stack.enter_context(subprocess.Popen(command, cwd=directory, stderr=log))
            stack.callback(_kill_process_tree, process)
            return process

        scheduler_file = directory / "scheduler.json"
        scheduler = start_process(
            "scheduler.log", "scheduler", "--port", "0", "--scheduler-file", scheduler_file
        )
        wait_until(lambda: scheduler_file.exists() and scheduler_file.read_text().endswith("}"))
        address = json.loads(scheduler_file.read_text())["address"]
        options = (
            "--nthreads",
            "1",
            "--local-directory",
            directory,
            *(worker_options or ["--no-nanny"]),
        )
        processes = [
            start_process(f"{i}.worker", "worker", address, *options) for i in range(workers)
        ]
        wait_until(
            lambda: all("Registered" in log.read_text() for log in directory.glob("*.worker"))
        )
        yield address, [*processes, scheduler]


def _kill_process_tree(process):
    """Also kill the worker processes that a nanny started."""
    with suppress(psutil.Error):
        for child in psutil.Process(process.pid).children(recursive=True):
            child.kill()
    process.kill()
