"""Run tasks on a Dask cluster, after validating each worker's build and file system."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import batched, islice
from pathlib import Path
from typing import Any

from colorsal._batch import executors
from colorsal._batch.executors import ChunkJob
from colorsal._batch.input_index import InputIndex
from colorsal._util import files, optional_dependencies, parallel
from colorsal._util.hashing import hash_values
from colorsal._util.version import VERSION

CONNECT_TIMEOUT_SECONDS = 10  # for the scheduler, and for the first worker
_RESTART_TIMEOUT_SECONDS = 60
_MAX_CHUNK_SIZE = 64
_SAMPLE_IMAGE_COUNT = 8


def run_on_cluster[Task, Result](
    job: ChunkJob[Task, Result],
    tasks: Iterable[Task],
    input_index: InputIndex,
    output_directory: Path | None,
    address: str,
) -> Iterator[Result]:
    optional_dependencies.require_extra("cluster")
    from distributed import Client

    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # it logs the errors raised here
    with (
        _capture_environment(input_index, output_directory) as environment,
        _translate_connection_errors(address),
        Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False) as client,
    ):
        pool = _DaskPool(client, address, job, environment)
        chunk_size = min(max(len(input_index) // (8 * pool.get_worker_count()), 1), _MAX_CHUNK_SIZE)
        yield from executors.run_with_crash_isolation(job, batched(tasks, chunk_size), pool)


@cache
def compute_build_id() -> str:
    """Return the version and a hash of the code and weights, since checkouts share a version."""
    package_directory = Path(__file__).parents[1]
    suffixes = ".py", ".onnx", ".npz", ".safetensors"
    paths = (path for path in files.list_files(package_directory) if path.suffix in suffixes)
    return f"{VERSION} ({hash_values(*sorted(map(files.hash_file, paths)))[:12]})"


@dataclass(frozen=True)
class _Environment:
    """The client's build and files, which every worker must share."""

    build_id: str
    image_digests: tuple[tuple[Path, str], ...]
    token_path: Path | None  # a temporary file in the output directory


@contextmanager
def _capture_environment(
    input_index: InputIndex, output_directory: Path | None
) -> Iterator[_Environment]:
    image_digests = []
    for entry in islice(input_index, 0, None, max(len(input_index) // _SAMPLE_IMAGE_COUNT, 1)):
        with suppress(OSError):  # an unreadable image is reported by its own task
            if (path := Path(entry.image_path).absolute()).is_file():
                image_digests.append((path, files.hash_file(path)))
    token_name = f".colorsal-{os.urandom(8).hex()}.token"
    token_path = output_directory and output_directory.absolute() / token_name
    if token_path:
        token_path.touch()
    try:
        yield _Environment(compute_build_id(), tuple(image_digests), token_path)
    finally:
        if token_path:
            token_path.unlink(missing_ok=True)


@lru_cache(maxsize=4)
def _describe_mismatch(expected: _Environment) -> str:
    """Run on a worker. Return how its environment differs from `expected`, or ""."""
    if expected.build_id != compute_build_id():
        return f"has colorsal {compute_build_id()}, expected {expected.build_id}"
    if expected.token_path and not expected.token_path.exists():
        return f"cannot access the output directory {expected.token_path.parent}"
    for path, digest in expected.image_digests:
        if not path.is_file() or files.hash_file(path) != digest:
            return f"has a missing or different input file {path}"
    return ""


def _validate_and_run_tasks[Task, Result](
    expected: _Environment, job: ChunkJob[Task, Result], chunk: Sequence[Task]
) -> list[Result]:
    """Validate the environment for every chunk, since workers can join during the run."""
    from distributed import get_worker

    if mismatch := _describe_mismatch(expected):
        raise ValueError(f"the worker {get_worker().address} {mismatch}")
    return parallel.call_with_thread_limit(1, job.run_tasks, chunk)


def _create_environment_probe(expected: _Environment) -> Callable[[], str]:
    """Return a closure, which Dask pickles by value, so it runs on a worker without colorsal."""
    import pickle

    build_id, payload = expected.build_id, pickle.dumps(partial(_describe_mismatch, expected))

    def probe_environment() -> str:
        try:
            return str(pickle.loads(payload)())
        except (ImportError, AttributeError):
            return f"has a missing or incompatible colorsal, expected {build_id}"

    return probe_environment


class _DaskPool[Task, Result]:
    def __init__(
        self, client: Any, address: str, job: ChunkJob[Task, Result], environment: _Environment
    ) -> None:
        self._client, self._address = client, address
        self._run_chunk = partial(_validate_and_run_tasks, environment, job)
        self._thread_count, self._last_poll_time = 0, 0.0
        self._wait_for_worker(CONNECT_TIMEOUT_SECONDS)
        for worker, mismatch in sorted(client.run(_create_environment_probe(environment)).items()):
            if mismatch:
                raise ValueError(f"the worker {worker} {mismatch}")

    def get_worker_count(self) -> int:
        if time.monotonic() > self._last_poll_time + 1:  # the cluster can resize during the run
            self._wait_for_worker(_RESTART_TIMEOUT_SECONDS)
        return self._thread_count

    def submit_chunk(self, chunk: Sequence[Task]) -> Any:
        # `partial` hides the chunk from Dask, which would traverse it for nested task graphs.
        key = f"colorsal-{os.urandom(16).hex()}"
        return self._client.submit(partial(self._run_chunk, chunk), key=key)

    def wait_for_results(self, future: Any) -> list[Result] | None:
        from distributed import KilledWorker

        while True:
            try:
                return list(future.result(timeout=1))
            except TimeoutError:
                self.get_worker_count()
            except KilledWorker:
                return None
            except ImportError as error:
                raise ValueError(
                    f"a worker of {self._address} cannot run the job: {error}"
                ) from None

    def _wait_for_worker(self, timeout_seconds: float) -> None:
        deadline = time.monotonic() + timeout_seconds
        while not (thread_count := sum(self._client.nthreads().values())):
            if time.monotonic() > deadline:
                raise ValueError(
                    f"the scheduler {self._address} has no worker after {timeout_seconds} s:"
                    " start one with `dask worker`"
                )
            time.sleep(0.1)
        self._thread_count, self._last_poll_time = thread_count, time.monotonic()


@contextmanager
def _translate_connection_errors(address: str) -> Iterator[None]:
    """Raise one `OSError` for the various exceptions with which Dask reports a disconnect."""
    try:
        yield
    except Exception as error:
        if (
            type(error).__module__.startswith(("distributed", "asyncio", "tornado"))
            or isinstance(error, CancelledError | ConnectionError)
            or "trying to connect" in str(error)
        ):
            raise OSError(f"{address}: the connection to the scheduler failed") from None
        raise
