"""An SQLite cache of per-image measurements, keyed by a hash of their inputs."""

import sqlite3
import threading
import time
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np

from colorsal._util.types import Array

FILE_NAME = ".colorsal-scores.sqlite"
FORMAT_VERSION = 1  # part of the cache key: increment it when a measurement changes
_FLUSH_INTERVAL_SECONDS = 1


class ScoreCache:
    """Thread-safe. A corrupt database file is replaced with an empty one."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._path, self._lock = directory / FILE_NAME, threading.Lock()
        self._pending: list[tuple[str, bytes]] = []
        self._last_flush_time = time.monotonic()
        if not self._connect():
            self._connection.close()
            self._path.unlink()
            self._connect()
        self._was_empty = not self._connection.execute("SELECT 1 FROM scores LIMIT 1").fetchone()

    def get(self, key: str) -> Array | None:
        if self._was_empty:
            return None
        with self._lock:
            row = self._connection.execute(
                "SELECT data FROM scores WHERE key = ?", (key,)
            ).fetchone()
        with suppress(zlib.error, TypeError):  # a checksum mismatch, or a missing row
            return np.frombuffer(zlib.decompress(row[0]), "<f8")
        return None

    def put(self, key: str, measurement: Array) -> None:
        data = zlib.compress(measurement.astype("<f8").tobytes(), 1)
        with self._lock:
            self._pending.append((key, data))
            if time.monotonic() > self._last_flush_time + _FLUSH_INTERVAL_SECONDS:
                self._flush()

    def close(self) -> None:
        with self._lock:
            try:
                self._flush()
            finally:
                self._connection.close()

    def _connect(self) -> bool:
        """Open the database, and return whether it passes the integrity check."""
        self._connection = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
        try:
            self._connection.execute("PRAGMA synchronous = OFF")
            self._connection.execute(
                "CREATE TABLE IF NOT EXISTS scores (key TEXT PRIMARY KEY, data)"
            )
            return bool(self._connection.execute("PRAGMA quick_check").fetchone() == ("ok",))
        except sqlite3.OperationalError:  # e.g. a full disk, which is not corruption
            self._connection.close()
            raise
        except sqlite3.DatabaseError:
            return False

    def _flush(self) -> None:
        with self._connection:
            self._connection.executemany(
                "INSERT OR REPLACE INTO scores VALUES (?, ?)", self._pending
            )
        self._pending.clear()
        self._last_flush_time = time.monotonic()
