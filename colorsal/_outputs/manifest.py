"""The manifest of an output directory: which run wrote each file, and the file's digest.

A run appends each record to a journal before it renames the file into the directory, and merges
the journal into the manifest when it ends. The records therefore survive a kill at any point.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from colorsal._util import files, formats
from colorsal._util.hashing import hash_values
from colorsal._util.version import VERSION

FILE_NAME = ".colorsal-results.json"
ORIGIN_SAMPLE_COUNT = 8  # the number of files whose content identifies a directory
_JOURNAL_NAME = ".colorsal-results.journal"
_FORMAT_VERSION = 1
_SUMMARY_FORMAT_VERSION = 1


class Origin(NamedTuple):
    """An input of a run, identified by its content or by its location. Stored by position."""

    label: str  # the command-line argument, for error messages
    location: str
    content_hash: str = ""
    directory: str = ""  # the directory argument, if `label` has more than that

    @classmethod
    def from_file(cls, path: Path) -> "Origin":
        return cls(str(path), str(path.resolve()), files.hash_file(path))

    @classmethod
    def from_directory(cls, directory: Path, paths: Sequence[Path]) -> "Origin":
        """Hash the names of all `paths`, and the content of a sample of them."""
        digests = [
            files.hash_file(path) for path in paths[:: len(paths) // ORIGIN_SAMPLE_COUNT + 1]
        ]
        content_hash = hash_values(*(path.name for path in paths), *digests)
        return cls(str(directory), str(directory.resolve()), content_hash)

    @classmethod
    def from_content(cls, label: str, content: bytes) -> "Origin":
        """Return an origin that matches only the same `content`, such as a run's settings."""
        content_hash = hashlib.sha256(content).hexdigest()
        return cls(label, content_hash, content_hash)

    def is_same_input(self, stored: "Origin") -> bool:
        if stored.content_hash and stored.content_hash == self.content_hash:
            return True
        if stored.location:
            return stored.location == self.location
        # Release 0.1.0 stored only the directory argument, or its last component.
        stored_path, path = Path(stored.label), Path(self.directory or self.label).resolve()
        return stored_path.resolve() == path or (
            stored_path.name == path.name and not stored_path.is_dir()
        )


class Run(NamedTuple):
    command: str
    origins: tuple[Origin, ...] = ()

    def is_rerun_of(self, stored: "Run") -> bool:
        """Return whether the command is the same and the inputs include all of `stored`'s."""
        return self.command == stored.command and all(
            any(origin.is_same_input(stored_origin) for origin in self.origins)
            for stored_origin in stored.origins
        )

    def __str__(self) -> str:
        return " ".join([self.command, *(origin.label for origin in self.origins)])


class FileRecord(NamedTuple):
    run: Run
    digest: (
        str | None
    )  # SHA-256 of the file as written; None if an earlier release did not store it


def read_manifest(directory: Path) -> dict[str, FileRecord]:
    """Return the records by relative path. A missing or corrupt manifest has no records."""
    records = _read_merged_records(directory / FILE_NAME)
    for name, candidates in _read_journal(directory / _JOURNAL_NAME).items():
        if files.is_regular_file(directory / name):
            # The digest shows which rename was the last to complete.
            digest = files.hash_file(directory / name)
            stored = [records[name]] if name in records else []
            matches = [record for record in stored + candidates if record.digest == digest]
            records[name] = (matches or candidates)[-1]
    return records


def append_record(directory: Path, name: str, record: FileRecord) -> None:
    entry = {**record.run._asdict(), "files": {name: record.digest}}
    files.append_json_lines(directory / _JOURNAL_NAME, [entry])


def write_manifest(directory: Path, records: Mapping[str, FileRecord]) -> None:
    """Replace the manifest and its journal with `records`."""
    digests_by_run: dict[Run, dict[str, str | None]] = defaultdict(dict)
    for name, (run, digest) in records.items():
        digests_by_run[run][name] = digest
    if runs := [{**run._asdict(), "files": digests} for run, digests in digests_by_run.items()]:
        files.write_json(directory / FILE_NAME, {"format_version": _FORMAT_VERSION, "runs": runs})
    else:
        files.remove_file(directory / FILE_NAME)
    files.remove_file(directory / _JOURNAL_NAME)


def write_summary(directory: Path, content: Mapping[str, object]) -> None:
    versions = {"format_version": _SUMMARY_FORMAT_VERSION, "colorsal": VERSION}
    files.write_json(directory / "summary.json", {**versions, **content})


def _read_merged_records(path: Path) -> dict[str, FileRecord]:
    try:
        content = json.loads(path.read_bytes())
        formats.validate_format_version(path, content["format_version"], _FORMAT_VERSION)
        return dict(item for entry in content["runs"] for item in _parse_entry(entry))
    except formats.NewerFormatError:
        raise
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return {}


def _read_journal(path: Path) -> dict[str, list[FileRecord]]:
    records = defaultdict(list)
    for line in path.read_bytes().splitlines() if files.is_present(path) else ():
        with suppress(ValueError, LookupError, TypeError):  # an empty or truncated line
            for name, record in _parse_entry(json.loads(line)):
                records[name].append(record)
    return records


def _parse_entry(entry: Mapping[str, Any]) -> list[tuple[str, FileRecord]]:
    run = Run(entry["command"], tuple(Origin(*fields) for fields in entry["origins"]))
    return [(name, FileRecord(run, digest)) for name, digest in dict(entry["files"]).items()]
