"""Directory listing, atomic writes, file locks and file hashes."""

import errno
import functools
import hashlib
import heapq
import io
import json
import os
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from filelock import FileLock, lock_descriptor

ErrorHandler = Callable[[OSError], None]
ReplaceHook = Callable[[Path, Path], None]  # takes the target and the complete temporary file

_replace_hooks: list[ReplaceHook] = []

_OPEN_FLAGS = os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0)
_LOCK_POLL_INTERVAL_SECONDS = 0.002
# Windows cannot replace an open file. Virus scanners and other runs close it within these delays.
_RETRY_DELAYS_SECONDS = (0.002, 0.01, 0.02, 0.05, 0.1, 0.3, 0.5)
_ACCESS_DENIED, _SHARING_VIOLATION = 5, 32


def list_files(directory: Path, skip: Path | None = None) -> list[Path]:
    """Return the sorted paths of `scan_directory`, without hidden files."""
    return sorted(Path(item.entry.path) for item in scan_directory(directory, skip))


def raise_error(error: OSError) -> None:
    raise error


class ScanEntry(NamedTuple):
    entry: os.DirEntry[str]
    real_directory: str
    is_hidden: bool  # also set if a parent directory is hidden


def scan_directory(
    directory: Path,
    skip: Path | None = None,
    on_error: ErrorHandler = raise_error,
    include_hidden: bool = False,
) -> Iterator[ScanEntry]:
    """Yield the files under `directory` recursively and unsorted, except those under `skip`.

    A directory that symbolic links point to is listed once, preferably by a path without links.
    """
    visited_paths = {os.path.realpath(skip)} if skip else set()
    queue = [(False, False, str(directory))]  # a heap: regular, then linked, then hidden
    while queue:
        is_under_hidden, is_under_link, path = heapq.heappop(queue)
        real_path = os.path.realpath(path)
        if real_path in visited_paths:
            continue
        visited_paths.add(real_path)
        try:
            listing = os.scandir(path)
        except OSError as error:
            if not is_under_hidden:
                on_error(error)
            continue
        with listing:
            for entry in listing:
                is_hidden = is_under_hidden or _is_hidden(entry)
                if is_hidden and not include_hidden:
                    continue
                try:
                    is_directory = entry.is_dir()
                except OSError as error:
                    # A broken link is reported when it is opened.
                    if not is_hidden and error.errno not in (errno.ELOOP, errno.ENOTDIR):
                        on_error(error)
                        continue
                    is_directory = False
                if not is_directory:
                    yield ScanEntry(entry, real_path, is_hidden)
                elif not (is_hidden and entry.is_symlink()):
                    heapq.heappush(
                        queue, (is_hidden, is_under_link or entry.is_symlink(), entry.path)
                    )


def _is_hidden(entry: os.DirEntry[str]) -> bool:
    if entry.name.startswith(".") or entry.name == "__MACOSX":
        return True
    return sys.platform == "win32" and bool(
        entry.stat(follow_symlinks=False).st_file_attributes & stat.FILE_ATTRIBUTE_HIDDEN
    )


class _CheckedFile(io.BufferedRandom):
    """Hides its descriptor, since Pillow's encoders write to one and ignore short writes."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


@contextmanager
def open_atomic_writer(path: Path, *, fsync: bool = False) -> Iterator[BinaryIO]:
    """Open a temporary file that is renamed to `path` when the block exits without an error."""
    temporary_path = _get_temporary_path(path)
    with _lock_temporary_file(temporary_path) as open_descriptor, _add_filename_to_errors(path):
        try:
            with _CheckedFile(io.FileIO(open_descriptor(), "r+")) as file:
                yield file
                if fsync:
                    file.flush()
                    os.fsync(file.raw.fileno())
            for hook in tuple(_replace_hooks):
                hook(path, temporary_path)
            _retry_on_sharing_violation(lambda: temporary_path.replace(path))
        except BaseException:
            remove_file(temporary_path)
            raise


@contextmanager
def register_replace_hook(hook: ReplaceHook) -> Iterator[None]:
    """Call `hook` before each rename by `open_atomic_writer`, in any thread of this process.

    The hook runs under the target's lock, and cancels the rename by raising an exception.
    """
    _replace_hooks.append(hook)
    try:
        yield
    finally:
        _replace_hooks.remove(hook)


def append_json_lines(path: Path, values: Iterable[object]) -> None:
    """The caller serializes writers. A leading newline ends a line that a killed one truncated."""
    with _add_filename_to_errors(path), path.open("ab") as file:
        file.write("\n".join(["", *map(json.dumps, values), ""]).encode())


@contextmanager
def _add_filename_to_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Block other callers of `lock_file` and `open_atomic_writer` on `path`."""
    with _lock_temporary_file(_get_temporary_path(path)):
        try:
            yield
        finally:
            remove_file(_get_temporary_path(path))


def remove_file(path: Path) -> None:
    _retry_on_sharing_violation(lambda: path.unlink(missing_ok=True))


def _retry_on_sharing_violation(operation: Callable[[], object]) -> None:
    delays = iter(_RETRY_DELAYS_SECONDS)
    while True:
        try:
            operation()
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in (_ACCESS_DENIED, _SHARING_VIOLATION):
                raise
            if not (delay := next(delays, None)):
                error.strerror = "the file is open in another program, or read-only"
                raise
        time.sleep(delay)


def _get_temporary_path(path: Path) -> Path:
    # The name is deterministic, so the next writer reuses the file that a killed process left.
    return path.with_name(f".{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}.partial")


@contextmanager
def _lock_temporary_file(path: Path) -> Iterator[Callable[[], int]]:
    """Lock `path` exclusively and truncate it. Yield a function that returns a descriptor of it."""
    if not path.parent.is_dir():
        path.parent.mkdir(parents=True, exist_ok=True)
    if sys.platform == "win32":  # an open file cannot be renamed, so lock a separate file
        with FileLock(path.with_suffix(".lock")).acquire(poll_interval=_LOCK_POLL_INTERVAL_SECONDS):
            yield lambda: os.open(path, _OPEN_FLAGS | os.O_TRUNC, 0o666)
        return
    while True:
        descriptor = os.open(path, _OPEN_FLAGS, 0o666)
        try:
            with suppress(OSError):  # some network file systems have no locks
                lock_descriptor(descriptor, poll_interval=_LOCK_POLL_INTERVAL_SECONDS)
            status = os.fstat(descriptor)
            if _is_same_inode(path, status):  # False if the previous writer renamed the file
                if status.st_size:
                    os.ftruncate(descriptor, 0)
                yield functools.partial(os.dup, descriptor)
                return
        finally:
            os.close(descriptor)


def _is_same_inode(path: Path, status: os.stat_result) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(path.stat(), status)
    return False


def stat_if_present(path: str | Path, follow_symlinks: bool = True) -> os.stat_result | None:
    """Return None only for a missing file. Unlike `Path.exists`, raise every other `OSError`."""
    try:
        return Path(path).stat(follow_symlinks=follow_symlinks)
    except FileNotFoundError:
        return None


def is_present(path: str | Path) -> bool:
    return stat_if_present(path) is not None


def is_regular_file(path: str | Path) -> bool:
    status = stat_if_present(path)
    return status is not None and stat.S_ISREG(status.st_mode)


def is_same_file(first_path: str | Path, second_path: str | Path) -> bool:
    """Return whether both paths exist and refer to the same inode."""
    with suppress(OSError):
        return Path(first_path).samefile(second_path)
    return False


def validate_not_reserved(path: str | Path) -> None:
    """Reject names such as NUL and con.png, which Windows maps to devices in any directory."""
    if sys.platform == "win32" and os.path.isreserved(Path(path).absolute()):
        raise ValueError(f"{path} is a reserved name on Windows: choose another output path")


def is_zero_filled(path: Path) -> bool:
    """Return whether `path` is empty or has only zero bytes, as after a power failure."""
    with path.open("rb", buffering=0) as file:
        return not any(data.strip(b"\0") for data in iter(lambda: file.read(2**16), b""))


def hash_file(path: Path) -> str:
    with path.open("rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_json(path: Path, content: object) -> None:
    text = json.dumps(content, indent=2, allow_nan=False, default=lambda array: array.tolist())
    with open_atomic_writer(path) as file:
        file.write(f"{text}\n".encode())
