"""Workers that crash, are missing, or have a different environment than the client."""

from pathlib import Path

import pytest

from colorsal._batch import dask_executor, executors, jobs
from tests.cluster import start_local_cluster
from tests.support import read_directory, write_images

distributed = pytest.importorskip("distributed")

CRASH_HOOK = """
import os
from colorsal._batch import jobs

def hash_input(job, task, original=jobs.Job._hash_input):
    return os._exit(9) if "crash" in task.image_path else original(job, task)

jobs.Job._hash_input = hash_input
"""


def assert_crash_is_isolated(cli, *options):
    write_images(*(f"in/{index}.png" for index in range(20)), "in/1_crash.png")
    code, _, errors = cli("crop", "in", "-o", "out", *options)
    assert (code, errors.count("\n"), len(read_directory("out"))) == (1, 2, 20)
    assert "in/1_crash.png: the worker process terminated" in errors


def install_crash_hook():
    exec(CRASH_HOOK, {})


def test_process_crash_fails_only_its_task(cli, monkeypatch):
    monkeypatch.setattr(executors, "MIN_PROCESS_POOL_TASK_COUNT", 2)
    monkeypatch.setattr(executors, "_initialize_worker", install_crash_hook)
    assert_crash_is_isolated(cli, "--workers", "2")


def test_dask_worker_crash_fails_only_its_task(cli, tmp_path, monkeypatch):
    (tmp_path / "crash_hook.py").write_text(CRASH_HOOK)
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    with start_local_cluster(1, "--nanny", "--preload", tmp_path / "crash_hook.py") as (address, _):
        assert_crash_is_isolated(cli, "--scheduler", address)


def test_cluster_is_validated_before_use(cli, monkeypatch):
    def run_expecting_error():
        code, _, errors = cli("crop", "in", "-o", "out", "--scheduler", address)
        assert (code, errors.count("\n"), read_directory("out")) == (1, 1, {})
        return errors

    write_images("in/a.png")
    monkeypatch.setattr(dask_executor, "CONNECT_TIMEOUT_SECONDS", 1)
    with start_local_cluster(1) as (address, (worker, scheduler)):
        with monkeypatch.context() as patch:
            patch.setattr(dask_executor, "compute_build_id", lambda: "9.9")
            assert "the worker tcp://127.0.0.1:" in (errors := run_expecting_error())
            assert "expected 9.9" in errors
        with monkeypatch.context() as patch:
            patch.setattr(Path, "touch", lambda path: None)  # the token file is not created
            assert "cannot access the output directory" in run_expecting_error()
        with monkeypatch.context() as patch:
            original = jobs.files.hash_file
            patch.setattr(
                jobs.files, "hash_file", lambda path: original(path) + "x" * (path.stem == "a")
            )
            assert "missing or different input file" in run_expecting_error()
        with monkeypatch.context() as patch:
            submit = dask_executor._DaskPool.submit_chunk

            def kill_scheduler_and_submit(pool, chunk):
                scheduler.kill(), scheduler.wait(), worker.kill()
                return submit(pool, chunk)

            patch.setattr(dask_executor._DaskPool, "submit_chunk", kill_scheduler_and_submit)
            assert "the connection to the scheduler failed" in run_expecting_error()
        assert "the connection to the scheduler failed" in run_expecting_error()
    with start_local_cluster(0) as (address, _):
        assert "has no worker" in run_expecting_error()
