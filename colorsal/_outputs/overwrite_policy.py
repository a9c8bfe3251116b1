"""The overwrite policy of every command.

A job replaces a file only if it can show that it wrote exactly those bytes. Any other regular file
requires `overwrite`, and an input or a link is never replaced. `validate_overwrite` decides.
`ImageClaim` supplies the evidence from embedded stamps, for batch runs, and `claim_outputs` from
the manifest, for the other commands.
"""

import os
import stat
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from colorsal._outputs import manifest, migrations, stamps
from colorsal._outputs.manifest import FileRecord, Origin, Run
from colorsal._outputs.stamps import Stamp, StoredStamp
from colorsal._util import files

Conflict = Literal["foreign", "modified", "other_job"]

_ZERO_SECTOR = bytes(512)
_LOCK_FILE_NAME = ".colorsal-results.lock"
# Extended attributes are not uploaded with a file, so this one can hold the input path in clear.
_SOURCE_ATTRIBUTE = "user.colorsal.photo"


def validate_overwrite(
    path: object, conflict: Conflict, job: str, overwrite: bool, stored_job: str = ""
) -> None:
    """Raise `ValueError` unless `overwrite` is set. `stored_job` is the job that wrote `path`."""
    if overwrite:
        return
    reason = {
        "foreign": "was not written by colorsal",
        "modified": "was modified after colorsal wrote it",
        "other_job": f"is an output of {stored_job}",
    }[conflict]
    raise ValueError(
        f"{path} {reason}, and {job} would replace it:"
        " choose another output directory, or pass --overwrite"
    )


def validate_output_type(path: Path) -> bool:
    """Return whether `path` exists. Raise if it is a link, a directory or a special file."""
    status = files.stat_if_present(path, follow_symlinks=False)
    if status and not stat.S_ISREG(status.st_mode):
        raise ValueError(
            f"{path} was not written by colorsal and is not a regular file:"
            " choose another output directory"
        )
    return status is not None


def create_input_error(path: str | Path) -> ValueError:
    return ValueError(f"{path} is an input: choose another output directory")


@dataclass(frozen=True)
class ImageClaim:
    """Applies the policy to the outputs of one input image of a batch run."""

    image_path: str
    stamp: Stamp
    overwrite: bool
    is_own_v1_output: Callable[[str, Path], bool]  # takes a version 1 stamp and its file

    def validate_file(
        self, path: Path, encode_output: Callable[[], bytes], *, allow_modified: bool
    ) -> StoredStamp:
        """Return the stamp of `path`, and raise if this job must not replace the file.

        With `allow_modified`, accept an up-to-date file that the user has modified, which the
        caller must keep. `encode_output` returns the bytes that this job would write.
        """
        if not validate_output_type(path):
            return stamps.EMPTY_FILE
        stored, is_truncated = stamps.read_stamp(path), False
        if stored is None or stored.integrity == "modified":
            data = path.read_bytes()
            is_truncated = stamps.is_truncated(data)
            if (is_truncated or _ZERO_SECTOR in data) and _is_partial_copy(data, encode_output()):
                return stamps.EMPTY_FILE
        if stored is None:
            self._validate_overwrite(path, "foreign")
        elif stored is not stamps.EMPTY_FILE and not self._is_own_file(stored, path):
            self._validate_overwrite(path, "other_job", _describe_stored_job(stored, path))
        elif stored.integrity == "modified" and not (
            allow_modified and self.is_current(stored) and not is_truncated
        ):
            self._validate_overwrite(path, "modified")
        else:
            return stored
        return stamps.EMPTY_FILE

    def validate_record(self, record: Mapping[str, Any], file_name: str) -> StoredStamp:
        """Return the stamp of a line of `file_name`, and raise as `validate_file` does."""
        stored = stamps.read_record_stamp(record)
        line = f"the line of {self.image_path} in {file_name}"
        if not self.is_own_record(record):
            self._validate_overwrite(line, "other_job", "another image with that relative path")
        elif stored.integrity == "modified" and not self.is_current(stored):
            self._validate_overwrite(line, "modified")
        else:
            return stored
        return stamps.EMPTY_FILE

    def is_current(self, stored: StoredStamp) -> bool:
        stamp = stamps.parse_stamp(stored.text)
        return bool(stamp and stamp.has_same_output(self.stamp)) and stored.integrity != "corrupt"

    def is_own_record(self, record: Mapping[str, Any]) -> bool:
        stored = stamps.parse_stamp(record["stamp"][: stamps.STAMP_LENGTH])
        return stored is None or stored.has_same_input(self.stamp)

    def read_own_stamp(self, path: Path) -> StoredStamp | None:
        """Return None unless `path` is an output of this command and input image."""
        with suppress(OSError, ValueError):
            stored = stamps.read_stamp(path) if validate_output_type(path) else None
            return stored if stored and self._is_own_file(stored, path) else None
        return None

    def _is_own_file(self, stored: StoredStamp, path: Path) -> bool:
        if stamp := stamps.parse_stamp(stored.text):
            return stamp.command == self.stamp.command and stamp.has_same_input(self.stamp)
        is_v1_stamp = len(stored.text) == migrations.V1_STAMP_LENGTH
        return is_v1_stamp and self.is_own_v1_output(stored.text, path)

    def _validate_overwrite(self, path: object, conflict: Conflict, stored_job: str = "") -> None:
        job = f"`{self.stamp.command} {self.image_path}`"
        validate_overwrite(path, conflict, job, self.overwrite, stored_job)


def set_source_attribute(output_path: Path, image_path: str) -> None:
    with suppress(OSError, AttributeError):  # extended attributes are not supported everywhere
        os.setxattr(output_path, _SOURCE_ATTRIBUTE, os.fsencode(image_path))


def _is_partial_copy(data: bytes, expected: bytes) -> bool:
    """Return whether `data` is a prefix of `expected` in which any bytes may be zeroed."""
    return len(data) <= len(expected) and all(
        byte in (0, expected_byte) for byte, expected_byte in zip(data, expected, strict=False)
    )


def _describe_stored_job(stored: StoredStamp, path: Path) -> str:
    if not (stamp := stamps.parse_stamp(stored.text)):
        return "another image, command or release"
    with suppress(OSError, AttributeError):
        return f"`{stamp.command} {os.fsdecode(os.getxattr(path, _SOURCE_ATTRIBUTE))}`"
    return f"another `{stamp.command}` job"


@contextmanager
def claim_outputs(
    directory: Path,
    command: str,
    names: Iterable[str],
    *,
    origins: Sequence[Origin] = (),
    inputs: Iterable[Path] = (),
    overwrite: bool = False,
) -> Iterator[None]:
    """Lock `directory`, raise unless `command` may write all `names`, and record what it writes.

    Only files that this process writes with `files.open_atomic_writer` are recorded.
    """
    run, names = Run(command, tuple(origins)), list(dict.fromkeys(names))
    prepare_directory(directory, inputs, names)
    names_by_path = {_resolve_parent(directory / name): name for name in names}
    journal_lock = threading.Lock()

    def record_replacement(path: Path, temporary_path: Path) -> None:
        if name := names_by_path.get(_resolve_parent(path)):
            # Validate again, since the user or a batch run may have written the file meanwhile.
            _validate_recorded_file(directory, name, records.get(name), run, overwrite)
            records[name] = FileRecord(run, files.hash_file(temporary_path))
            with journal_lock:
                manifest.append_record(directory, name, records[name])

    with _lock_directory(directory):
        records = manifest.read_manifest(directory)
        for name in names:
            if record := _validate_recorded_file(
                directory, name, records.get(name), run, overwrite
            ):
                records[name] = record
            else:
                records.pop(name, None)
        manifest.write_manifest(directory, records)
        try:
            with files.register_replace_hook(record_replacement):
                yield
        finally:
            manifest.write_manifest(directory, manifest.read_manifest(directory))


def prepare_directory(directory: Path, inputs: Iterable[Path], names: Iterable[str]) -> None:
    """Create `directory`. Raise if one of `inputs` is an output file or its parent directory."""
    output_paths = [directory / name for name in names]
    parents = {directory, *(path.parent for path in output_paths)}
    paths_by_inode = {
        inode: path for path in (*output_paths, *parents) if (inode := _get_inode(path))
    }
    for input_path in inputs if paths_by_inode else ():
        if (inode := _get_inode(input_path)) and inode in paths_by_inode:
            raise create_input_error(paths_by_inode[inode])
    for parent in parents:
        if parent.is_file():
            raise ValueError(f"{parent} is a file: choose another output directory")
    directory.mkdir(parents=True, exist_ok=True)


def _validate_recorded_file(
    directory: Path, name: str, record: FileRecord | None, run: Run, overwrite: bool
) -> FileRecord | None:
    """Return the file's record, if it has one, and raise if `run` must not replace the file."""
    path, job = directory / name, f"`{run}`"
    if not validate_output_type(path) or files.is_zero_filled(path):
        return None
    if not (record := record or migrations.infer_record(directory, name)):
        validate_overwrite(path, "foreign", job, overwrite)
        return None
    digest = files.hash_file(path)
    if record.digest not in (None, digest):
        validate_overwrite(path, "modified", job, overwrite)
    elif not run.is_rerun_of(record.run):
        stored_job = f"`{record.run}`" + " with different inputs" * (str(record.run) == str(run))
        validate_overwrite(path, "other_job", job, overwrite, stored_job)
    return FileRecord(record.run, record.digest or digest)


def _resolve_parent(path: Path) -> Path:
    return path.parent.resolve() / path.name


def _get_inode(path: Path) -> tuple[int, int] | None:
    """Return the device and inode numbers, or None for a missing file."""
    with suppress(FileNotFoundError, NotADirectoryError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(directory / _LOCK_FILE_NAME, timeout=0))
        except Timeout:
            raise OSError(f"{directory}: another run is writing to this directory") from None
        yield
