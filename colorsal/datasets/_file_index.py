"""A recursive index of the files in a dataset directory."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import groupby
from pathlib import Path

from colorsal._image import reading
from colorsal._outputs import manifest
from colorsal._util import files
from colorsal.datasets._items import Dataset, Item
from colorsal.datasets._names import normalize_name

JPEG_FIRST = (".jpg", ".jpeg", ".png")
LOSSLESS_FIRST = (".png", ".tif", ".tiff", ".bmp")


class FileIndex:
    def __init__(self, root: Path, skip: Path | None = None) -> None:
        self.root = root
        self._collect_entries(files.list_files(root, skip))
        # Exclude output directories inside the dataset.
        if output_paths := {
            path / name for path in self.directories for name in manifest.read_manifest(path)
        }:
            self._collect_entries([path for path in self.files if path not in output_paths])

    def _collect_entries(self, paths: list[Path]) -> None:
        self.files = paths
        self._files_by_directory: dict[Path, list[Path]] = defaultdict(list)
        for _, group in groupby(paths, lambda path: path.parts[:-1]):
            siblings = list(group)
            for directory in siblings[0].parents[: len(siblings[0].parts) - len(self.root.parts)]:
                self._files_by_directory[directory] += siblings
        self.directories = sorted(
            self._files_by_directory.keys() - {self.root}, key=lambda path: (len(path.parts), path)
        )

    def list_files(self, directory: Path) -> list[Path]:
        """List `directory` recursively. It may be outside of the root."""
        return self._files_by_directory.get(directory) or files.list_files(directory)

    def find_files(self, pattern: str) -> list[Path]:
        return [path for path in self.files if re.fullmatch(pattern, path.name, re.IGNORECASE)]

    def find_directories(self, pattern: str) -> list[Path]:
        """Return the matching directories, sorted by depth."""
        return [
            path for path in self.directories if re.fullmatch(pattern, path.name, re.IGNORECASE)
        ]

    def require_directory(self, name: str) -> Path:
        for path in self.find_directories(re.escape(name)):
            return path
        raise ValueError(f"{self.root}: found no directory {name}")

    def require_file(self, name: str) -> Path:
        for path in self.find_files(re.escape(name)):
            return path
        raise ValueError(f"{self.root}: found no file {name}")

    def index_images(self, directory: Path) -> dict[str, Path]:
        return index_by_name(directory, self._files_by_directory.get(directory, ()), JPEG_FIRST)


def index_by_name(
    directory: Path, paths: Iterable[Path], suffix_priority: tuple[str, ...]
) -> dict[str, Path]:
    """Index images by relative path without suffix. `suffix_priority` resolves collisions."""

    def get_priority(path: Path) -> int:
        return (*suffix_priority, path.suffix.lower()).index(path.suffix.lower())

    paths_by_name: dict[str, Path] = {}
    depth = len(directory.parts)
    for path in paths:
        if reading.has_image_suffix(path.name):
            name = "/".join([*path.parts[depth:-1], path.stem])
            paths_by_name[name] = min(paths_by_name.get(name, path), path, key=get_priority)
    return paths_by_name


def build_paired_dataset[GroundTruth, AnyItem: Item](
    layout: str,
    images: Mapping[str, Path],
    ground_truth: Mapping[str, GroundTruth],
    create_item: Callable[[str, Path, GroundTruth], AnyItem],
    published_size: int = 0,
) -> Dataset[AnyItem]:
    """Pair images with ground truth by name, and record the unmatched names."""
    names_by_key = {normalize_name(name): name for name in ground_truth if name not in images}
    matches = {
        name: name if name in ground_truth else names_by_key.get(normalize_name(name))
        for name in images
    }
    items = [
        create_item(name, images[name], ground_truth[match])
        for name, match in matches.items()
        if match
    ]
    without_truth = [name for name, match in matches.items() if not match]
    without_photo = sorted(ground_truth.keys() - matches.values())
    return Dataset(layout, items, without_photo, without_truth, published_size)
