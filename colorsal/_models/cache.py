"""A cache for functions that load models."""

import os
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple


class FileVersion(NamedTuple):
    """A cache key that changes when the file is rewritten."""

    path: Path
    modification_time_ns: int

    @classmethod
    def from_path(cls, path: str | os.PathLike[str]) -> "FileVersion":
        path = Path(path)
        return cls(path.absolute(), path.stat().st_mtime_ns)


class ModelCache[Model]:
    """An LRU cache that loads each model once, even if many threads request it at the same time."""

    def __init__(self, load_model: Callable[..., Model], max_size: int = 6) -> None:
        self._load_model = lru_cache(max_size)(load_model)
        self.clear = self._load_model.cache_clear
        self._reset_lock()
        if hasattr(os, "register_at_fork"):  # the thread that holds the lock is not forked
            os.register_at_fork(after_in_child=self._reset_lock)

    def __call__(self, *arguments: object) -> Model:
        with self._lock:
            return self._load_model(*arguments)

    def _reset_lock(self) -> None:
        self._lock = threading.Lock()
