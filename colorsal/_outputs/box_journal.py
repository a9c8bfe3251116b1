"""boxes.jsonl and confidence.jsonl: one JSON line per image, shared by concurrent runs.

Each run appends to a journal file, and merges the entire journal into the file when it ends.
"""

import json
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from colorsal._outputs import overwrite_policy, stamps
from colorsal._util import files, formats

Record = dict[str, Any]

BOXES_FILE_NAME, CONFIDENCE_FILE_NAME = "boxes.jsonl", "confidence.jsonl"
_FORMAT_VERSION = 1
_LINE_PREFIX = b'{"format_version": 1, '
_FLUSH_INTERVAL_SECONDS = 0.2
_REPLACED_KEY = "replaces"  # only in the journal: the modified record that --overwrite replaces


def create_record(image_path: str, fields: Mapping[str, Any], stamp: str) -> Record:
    record = {"format_version": _FORMAT_VERSION, "photo": image_path, **fields}
    return stamps.add_record_stamp(record, stamp)


class RecordJournal:
    def __init__(self, directory: Path, file_name: str, overwrite: bool) -> None:
        self._overwrite = overwrite
        self._path = directory / file_name
        self._journal_path = directory / f".{file_name}.journal"
        self._real_directory = os.path.realpath(directory)
        self._pending_records: list[Record] = []
        self._last_flush_time = time.monotonic()
        with files.lock_file(self._path):
            self._database = self._load_database()

    def close(self) -> None:
        self._database.close()
        self._flush_journal()

    def get_record(self, image_path: str) -> Record | None:
        """Return the record that `image_path` had when the journal was opened."""
        query = "SELECT line FROM lines WHERE image_path = ?"
        row = self._database.execute(query, (os.fsencode(image_path),)).fetchone()
        return dict(json.loads(row[0])) if row else None

    def add_record(self, record: Record | None) -> None:
        """Buffer `record`, if any, and flush the buffer at intervals."""
        if record:
            stored = self.get_record(record["photo"]) if self._overwrite else None
            if stored and stamps.read_record_stamp(stored).integrity == "modified":
                record = record | {_REPLACED_KEY: stored}
            self._pending_records.append(record)
        if time.monotonic() > self._last_flush_time + _FLUSH_INTERVAL_SECONDS:
            self._flush_journal()

    def merge_records(self) -> None:
        self._flush_journal()
        if not files.is_present(self._journal_path) and not files.is_present(self._path):
            return
        with (
            files.open_atomic_writer(
                self._path, fsync=True
            ) as file,  # before the journal is removed
            closing(self._load_database()) as merged,
        ):
            rows = merged.execute("SELECT line FROM lines ORDER BY image_path")
            file.writelines(line for (line,) in rows)
            merged_version = self._get_journal_version()
        with files.lock_file(self._path):
            if self._get_journal_version() == merged_version:  # otherwise another run merges it
                files.remove_file(self._journal_path)

    def _get_journal_version(self) -> tuple[int, int] | None:
        status = files.stat_if_present(self._journal_path)
        return status and (status.st_size, status.st_mtime_ns)

    def _flush_journal(self) -> None:
        records, self._pending_records = self._pending_records, []
        if records:
            with files.lock_file(self._path):
                files.append_json_lines(self._journal_path, records)
        self._last_flush_time = time.monotonic()

    def _load_database(self) -> sqlite3.Connection:
        database = sqlite3.connect("")
        try:
            database.execute(
                "CREATE TABLE lines (image_path PRIMARY KEY, content_hash, path_hash, line)"
            )
            for column in ("content_hash", "path_hash"):
                database.execute(f"CREATE INDEX by_{column} ON lines ({column})")
            if overwrite_policy.validate_output_type(self._path):
                for record, line in self._read_records(self._path):
                    _insert_line(database, record, line)
            if files.is_present(self._journal_path):
                for record, _ in self._read_records(self._journal_path):
                    self._apply_journal_record(database, record)
        except BaseException:
            database.close()
            raise
        return database

    def _read_records(self, path: Path) -> Iterator[tuple[Record, bytes]]:
        with path.open("rb") as file:
            for raw_line in file:
                if not (line := raw_line.strip(b"\0 \r\n")):
                    continue
                if record := _parse_record(path, line):
                    yield record, line
                    continue
                is_truncated = line.startswith(_LINE_PREFIX) and not raw_line.endswith(b"\n")
                if path == self._path and not is_truncated and b"\0\0\0\0" not in raw_line:
                    overwrite_policy.validate_overwrite(
                        f"a line of {path}", "foreign", "this run", self._overwrite
                    )

    def _apply_journal_record(self, database: sqlite3.Connection, record: Record) -> None:
        """Replace the image's records. Keep their other aspects if the image is unchanged."""
        replaced_record, image_path = record.pop(_REPLACED_KEY, None), record["photo"]
        stamp_text = stamps.read_record_stamp(record).text
        stamp = stamps.parse_stamp(stamp_text)
        by_aspect = {key: record[key] for key in ("boxes", "tracks") if key in record}
        query = "SELECT line, content_hash, path_hash FROM lines WHERE "
        rows = database.execute(f"{query}image_path = ?", [os.fsencode(image_path)]).fetchall()
        if stamp:
            arguments = os.fsencode(image_path), stamp.content_hash, stamp.absolute_path_hash
            condition = "image_path != ? AND (content_hash = ? OR path_hash = ?) LIMIT 8"
            rows += database.execute(query + condition, arguments).fetchall()
        for line, content_hash, path_hash in rows:
            stored = json.loads(line)
            is_same_key = stored["photo"] == image_path
            if stamps.read_record_stamp(stored).integrity == "modified":
                if is_same_key and stored != replaced_record:  # modified after the run read it
                    return
            elif stamp and (
                is_same_key or self._is_superseded(stored["photo"], path_hash, image_path, stamp)
            ):
                if content_hash == stamp.content_hash:
                    by_aspect = {
                        key: stored.get(key, {}) | value for key, value in by_aspect.items()
                    }
                key = os.fsencode(stored["photo"])
                database.execute("DELETE FROM lines WHERE image_path = ?", [key])
        if stamp:
            record = stamps.add_record_stamp(record | by_aspect, stamp_text)
        _insert_line(database, record, json.dumps(record).encode())

    def _is_superseded(
        self, stored_path: str, stored_path_hash: str, image_path: str, stamp: stamps.Stamp
    ) -> bool:
        """Return whether `stored_path` is another spelling or a former location of `image_path`."""
        path = Path(stored_path)
        if stored_path_hash == stamp.absolute_path_hash:  # 32-bit hashes can collide
            return path.name == Path(image_path).name
        absolute_path = str(path.parent.resolve() / path.name)
        path_hash, _ = stamps.compute_path_hashes(absolute_path, self._real_directory)
        is_resolvable = (
            path_hash == stored_path_hash
        )  # False if it is relative to another directory
        return is_resolvable and not files.stat_if_present(path, follow_symlinks=False)


def _parse_record(path: Path, line: bytes) -> Record | None:
    with suppress(json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        record: Record = json.loads(line)
        formats.validate_format_version(path, record["format_version"], _FORMAT_VERSION)
        field_types: dict[str, type] = {"photo": str, "stamp": str}
        field_types |= {"boxes": dict} if BOXES_FILE_NAME in path.name else {"confidence": float}
        if all(isinstance(record[key], expected) for key, expected in field_types.items()):
            return record
    return None


def _insert_line(database: sqlite3.Connection, record: Record, line: bytes) -> None:
    stamp = stamps.parse_stamp(record["stamp"][: stamps.STAMP_LENGTH])
    hashes = (stamp.content_hash, stamp.absolute_path_hash) if stamp else (None, None)
    values = os.fsencode(record["photo"]), *hashes, line + b"\n"
    database.execute("INSERT OR REPLACE INTO lines VALUES (?, ?, ?, ?)", values)
