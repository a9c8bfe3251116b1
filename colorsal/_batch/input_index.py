"""List a command's input images and assign each a unique output name.

The index is a temporary SQLite database, so memory use is independent of the image count.
"""

# ruff: noqa: PTH118  (string paths are several times faster than `Path`)
import os
import re
import sqlite3
import stat
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from colorsal._image import reading
from colorsal._outputs import stamps
from colorsal._util import files
from colorsal.video._formats import has_video_suffix

PathFilter = Callable[[str], bool]

_CREATE_TABLE = """
CREATE TABLE images (
    relative_path, real_path, path, absolute_path,
    folded_real_path, folded_name, folded_stem, is_output, is_video,
    PRIMARY KEY (is_video, relative_path, real_path)
) WITHOUT ROWID
"""
_INSERT_ROW = "INSERT OR IGNORE INTO images VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
# Two range queries, since `!=` would scan every row that has the same relative path.
_SELECT_SORTED = """
SELECT path, relative_path, absolute_path, EXISTS (
    SELECT 1 FROM images
    WHERE folded_stem = image.folded_stem AND is_video = image.is_video
    AND relative_path < image.relative_path
) OR EXISTS (
    SELECT 1 FROM images
    WHERE folded_stem = image.folded_stem AND is_video = image.is_video
    AND relative_path > image.relative_path
)
FROM images AS image ORDER BY is_video, relative_path, real_path
"""
# Stop looking for stamps in a directory after this many consecutive images without one.
_MAX_NON_OUTPUT_COUNT = 32


class IndexEntry(NamedTuple):
    image_path: str  # the image path as given on the command line
    name: str  # the output path relative to the output directory, without a suffix
    previous_name: str | None  # `name` before a name collision changed it
    absolute_path: str  # the directory's real path joined with the file name


class InputIndex:
    """The input index, with videos last. Output names are unique even if letter case is ignored.

    Images and videos are named independently, since their outputs have different suffixes.
    """

    def __init__(
        self,
        input_paths: Sequence[Path],
        output_directory: Path | None,
        on_error: files.ErrorHandler = files.raise_error,
        path_filter: PathFilter | None = None,
    ) -> None:
        """`path_filter` selects files by their relative path. By default it selects images."""
        self.skipped_counts: Counter[str] = Counter()  # file counts by category
        self._output_directory, self._on_error = output_directory, on_error
        self._path_filter = path_filter or reading.has_image_suffix
        self._database = sqlite3.connect("")
        self._resolve_directory = lru_cache(maxsize=64)(os.path.realpath)
        try:
            self._database.execute(_CREATE_TABLE)
            # Without this index, each input directory would cost a scan of the table.
            self._database.execute("CREATE INDEX outputs ON images (is_output) WHERE is_output = 1")
            for input_path in input_paths:
                self._add_input(input_path)
            for column in ("folded_real_path", "folded_name", "folded_stem"):
                self._database.execute(f"CREATE INDEX by_{column} ON images ({column})")
        except BaseException:
            self.close()
            raise
        query = "SELECT count(*), count(*) FILTER (WHERE NOT is_video) FROM images"
        counts: tuple[int, int] = self._database.execute(query).fetchone()
        self._row_count, self.image_count = counts

    def close(self) -> None:
        self._database.close()

    def __len__(self) -> int:
        return self._row_count

    def __iter__(self) -> Iterator[IndexEntry]:
        assign_names = lru_cache(maxsize=1)(self._assign_names)  # equal relative paths are adjacent
        for *encoded_paths, has_stem_collision in self._database.execute(_SELECT_SORTED):
            path, relative_path, absolute_path = map(os.fsdecode, encoded_paths)
            names = assign_names(relative_path, has_stem_collision)
            yield IndexEntry(path, *names, absolute_path)

    def validate_unique_names(self) -> None:
        query = (
            "SELECT min(path), max(path) FROM images"
            " GROUP BY is_video, relative_path HAVING count(*) > 1"
        )
        if collision := self._database.execute(query).fetchone():
            first_path, second_path = map(os.fsdecode, collision)
            raise ValueError(
                f"{first_path} and {second_path} have the same output path:"
                " pass a common parent directory, or use separate output directories"
            )

    def is_input(self, path: str) -> bool:
        directory, name = os.path.split(path)
        real_path = os.path.join(self._resolve_directory(directory), name)
        query = "SELECT real_path FROM images WHERE folded_real_path = ?"
        rows = self._database.execute(query, [_fold_case(real_path)]).fetchall()
        return any(
            candidate == real_path or files.is_same_file(candidate, real_path)
            for candidate in (os.fsdecode(row[0]) for row in rows)
        )

    def _assign_names(self, relative_path: str, has_stem_collision: bool) -> tuple[str, str | None]:
        """Return `IndexEntry.name` and `IndexEntry.previous_name`."""
        stem, is_video = _strip_suffix(relative_path), has_video_suffix(relative_path)
        # The stem of a.png.jpg is reserved if a.png exists, whose output may be a.png.png.
        query = "SELECT 1 FROM images WHERE folded_name = ? AND is_video = ? LIMIT 1"
        folded_stem = _fold_case(re.sub(r"~\d+$", "", stem))
        is_stem_reserved = bool(self._database.execute(query, [folded_stem, is_video]).fetchone())
        if not has_stem_collision and not is_stem_reserved:
            return stem, None
        query = (
            "SELECT count(*) FROM images"
            " WHERE folded_name = ? AND is_video = ? AND relative_path < ?"
        )
        arguments = _fold_case(relative_path), is_video, os.fsencode(relative_path)
        (preceding_count,) = self._database.execute(query, arguments).fetchone()
        name = f"{relative_path}~{preceding_count + 1}" if preceding_count else relative_path
        return name, None if is_stem_reserved else stem

    def _add_input(self, path: Path) -> None:
        try:
            is_directory = stat.S_ISDIR(path.stat().st_mode)
        except OSError as error:
            if not path.is_symlink():  # a broken link gets a task, which reports its stale output
                self._on_error(error)
                return
            is_directory = False
        if not is_directory:
            absolute_path = os.path.join(self._resolve_directory(str(path.parent)), path.name)
            row = _create_row(path.name, os.path.realpath(path), str(path), absolute_path)
            self._database.execute(_INSERT_ROW, row)
            return
        if (output_directory := self._output_directory) and (
            path.resolve() == output_directory.resolve()
            or files.is_same_file(path, output_directory)
        ):
            raise ValueError(
                f"{output_directory} is an input directory: choose another output directory"
            )
        non_output_counts: Counter[str] = Counter()
        self._database.executemany(_INSERT_ROW, self._iter_rows(path, non_output_counts))
        # Skip colorsal's outputs in subdirectories, unless the directory has no other images.
        if non_output_counts:
            cursor = self._database.execute("DELETE FROM images WHERE is_output = 1")
            self.skipped_counts += Counter({"results of colorsal": cursor.rowcount})
        else:
            self._database.execute("UPDATE images SET is_output = 0 WHERE is_output = 1")

    def _iter_rows(
        self, directory: Path, non_output_counts: Counter[str]
    ) -> Iterator[tuple[bytes | bool, ...]]:
        """Update `non_output_counts` with each directory's consecutive unstamped images."""
        prefix = os.path.join(directory, "")
        for entry, real_directory, is_hidden in files.scan_directory(
            directory, self._output_directory, self._on_error, include_hidden=True
        ):
            relative_path = entry.path.removeprefix(prefix).replace(os.sep, "/")
            if is_hidden or not self._path_filter(relative_path):
                self.skipped_counts["hidden" if is_hidden else _classify_suffix(entry.name)] += 1
                continue
            is_output = (
                non_output_counts[real_directory] < _MAX_NON_OUTPUT_COUNT
                and os.path.isfile(entry)  # noqa: PTH113
                and stamps.has_stamp(entry.path)
            )
            if not is_output:
                non_output_counts[real_directory] += 1
            elif non_output_counts[real_directory]:
                non_output_counts[real_directory] = 1
            path = entry.path.removeprefix(f".{os.sep}")
            absolute_path = os.path.join(real_directory, entry.name)
            real_path = os.path.realpath(path) if entry.is_symlink() else absolute_path
            yield _create_row(
                relative_path, real_path, path, absolute_path, is_output and "/" in relative_path
            )


def _classify_suffix(name: str) -> str:
    suffix = name[len(_strip_suffix(name)) :].lower()
    return suffix if 1 < len(suffix) <= 5 and not suffix[1:].isdigit() else "other"


def _create_row(
    relative_path: str, real_path: str, path: str, absolute_path: str, is_output: bool = False
) -> tuple[bytes | bool, ...]:
    encoded_paths = map(os.fsencode, (relative_path, real_path, path, absolute_path))
    folded_paths = map(_fold_case, (real_path, relative_path, _strip_suffix(relative_path)))
    return *encoded_paths, *folded_paths, is_output, has_video_suffix(relative_path)


def _strip_suffix(name: str) -> str:
    return re.sub(r"(?<=[^/])\.[^./]*$", "", name)


def _fold_case(name: str) -> bytes:
    return os.fsencode(unicodedata.normalize("NFC", name).casefold())
