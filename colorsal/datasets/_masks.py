"""Loader for the common directory layouts of images with object masks."""

import re
from pathlib import Path

from colorsal._image import reading
from colorsal._util import files
from colorsal.datasets._file_index import (
    JPEG_FIRST,
    LOSSLESS_FIRST,
    FileIndex,
    build_paired_dataset,
    index_by_name,
)
from colorsal.datasets._items import Dataset, ObjectItem

_MASK_DIRECTORY_PATTERN = r".*(mask|truth|label|annotation).*|(.*[\W_])?gts?([\W_].*)?"
_IMAGE_DIRECTORY_PATTERN = r".*(image|img|photo|stimul|jpe?g).*"
_PUBLISHED_SIZES = {"ecssd": 1000, "pascals": 850, "dutstr": 10553}


def has_masks(file_index: FileIndex) -> bool:
    return bool(
        file_index.find_directories(_MASK_DIRECTORY_PATTERN) or _index_sibling_files(file_index)[1]
    )


def load_dataset(
    file_index: FileIndex, image_directory: Path | None = None, mask_directory: Path | None = None
) -> Dataset[ObjectItem]:
    if mask_directory or file_index.find_directories(_MASK_DIRECTORY_PATTERN):
        mask_directory = mask_directory or _select_single_directory(
            file_index, file_index.find_directories(_MASK_DIRECTORY_PATTERN), "masks"
        )
        image_directory = image_directory or _find_image_directory(file_index, mask_directory)
    if not mask_directory or (image_directory and image_directory.samefile(mask_directory)):
        images, mask_paths = _index_sibling_files(
            FileIndex(image_directory) if image_directory else file_index
        )
    else:
        assert image_directory
        is_nested = mask_directory.resolve().is_relative_to(image_directory.resolve())
        paths = (
            files.list_files(image_directory, skip=mask_directory)
            if is_nested
            else file_index.list_files(image_directory)
        )
        images = index_by_name(image_directory, paths, JPEG_FIRST)
        mask_paths = index_by_name(
            mask_directory, file_index.list_files(mask_directory), LOSSLESS_FIRST
        )
    masks = {
        name if name in images else _strip_mask_suffix(name): path
        for name, path in mask_paths.items()
    }
    published_size = _PUBLISHED_SIZES.get(
        re.sub(r"[\W_]", "", file_index.root.resolve().name).lower(), 0
    )
    return build_paired_dataset("masks", images, masks, ObjectItem, published_size)


def _strip_mask_suffix(name: str) -> str:
    return re.sub(r"[-_.](mask|gt)$", "", name, flags=re.IGNORECASE)


def _index_sibling_files(file_index: FileIndex) -> tuple[dict[str, Path], dict[str, Path]]:
    """Index JPEG images and the PNG masks that have the same directory and stem."""
    images = index_by_name(file_index.root, file_index.find_files(r".*\.jpe?g"), JPEG_FIRST)
    masks = index_by_name(file_index.root, file_index.find_files(r".*\.png"), LOSSLESS_FIRST)
    return images, masks if any(_strip_mask_suffix(name) in images for name in masks) else {}


def _find_image_directory(file_index: FileIndex, mask_directory: Path) -> Path:
    candidates = [
        directory
        for directory in file_index.directories
        if not (
            directory.is_relative_to(mask_directory) or mask_directory.is_relative_to(directory)
        )
        and any(reading.has_image_suffix(path.name) for path in file_index.list_files(directory))
    ]
    name_matches = [
        path
        for path in candidates
        if re.fullmatch(_IMAGE_DIRECTORY_PATTERN, path.name, re.IGNORECASE)
    ]
    return _select_single_directory(
        file_index, name_matches or candidates or [file_index.root], "images"
    )


def _select_single_directory(file_index: FileIndex, directories: list[Path], option: str) -> Path:
    directory_set = set(directories)
    outermost = [
        directory for directory in directories if directory_set.isdisjoint(directory.parents)
    ]
    if len(outermost) > 1:
        names = ", ".join(
            str(directory.relative_to(file_index.root)) for directory in outermost[:4]
        )
        raise ValueError(
            f"{file_index.root}: ambiguous {option} directory ({names}): specify --{option}"
        )
    return outermost[0]
