"""Match the image names in eye tracker files to image files."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from colorsal._util.tables import unescape_cell


def normalize_name(name: str) -> str:
    """Return a key that ignores case, Unicode normal form and the path separator."""
    return unicodedata.normalize("NFKC", name.replace("\\", "/")).casefold()


def list_path_suffixes(path: str) -> list[str]:
    """Return every trailing sequence of path components, longest first."""
    parts = PurePosixPath(normalize_name(path)).parts
    return ["/".join(parts[start:]) for start in range(len(parts))]


class ImageMatcher:
    """Resolves a recorded path by its longest common suffix, with or without the extension."""

    def __init__(self, paths_by_name: Mapping[str, Path]) -> None:
        self._names_by_suffix: dict[str, set[str]] = defaultdict(set)
        for name, path in paths_by_name.items():
            for variant in (path, path.with_suffix("")):
                for suffix in list_path_suffixes(variant.as_posix()):
                    self._names_by_suffix[suffix].add(name)

    def __contains__(self, recorded_path: object) -> bool:
        return bool(self.find_matches(str(recorded_path))[0])

    def find_matches(self, recorded_path: str) -> tuple[list[str], int]:
        """Return the names of the best matches and their number of matching path components."""
        # The literal name has priority, since a filename may start with an apostrophe.
        suffixes = list_path_suffixes(recorded_path)
        suffixes += list_path_suffixes(unescape_cell(recorded_path))
        for suffix in sorted(suffixes, key=lambda suffix: -suffix.count("/")):
            if names := self._names_by_suffix.get(suffix):
                return sorted(names), suffix.count("/") + 1
        return [], 0
