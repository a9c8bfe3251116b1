"""Loader for a directory of images with fixation tables or eye tracker files."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from colorsal._image import reading
from colorsal._util.types import Array
from colorsal.datasets import _coordinates, _fixations, _trackers
from colorsal.datasets._file_index import JPEG_FIRST, FileIndex, build_paired_dataset, index_by_name
from colorsal.datasets._fixations import FixationFilter, Fixations, Shape
from colorsal.datasets._items import Dataset, FixationItem
from colorsal.datasets._names import ImageMatcher, list_path_suffixes, normalize_name
from colorsal.datasets._trackers.events import FixationEvent, ParseOptions

_VERSIONS = {"color": "color", "colour": "color", "gray": "gray", "grey": "gray"}
_MAX_VALIDATED_IMAGES = 200


def load_dataset(
    file_index: FileIndex,
    image_directory: Path | None,
    locations: Sequence[Path],
    options: ParseOptions,
    fixation_filter: FixationFilter,
    max_outside: float,
) -> Dataset[FixationItem]:
    """Return the color rows as a dataset, with the gray rows as its `gray_viewing`."""
    locations = locations or _find_single_file(file_index)
    images = _index_images(file_index.list_files(image_directory or file_index.root))
    matcher = ImageMatcher(images)
    recording = _trackers.read_recording(locations, options._replace(images=matcher))
    events = recording.events
    systems = list(dict.fromkeys(event.system for event in events))
    for event in events if options.shown else ():
        if not event.system.screen:
            raise ValueError(f"{event.path}: --shown requires --screen, such as 1920x1080")
    system_indices = np.array([systems.index(event.system) for event in events])
    all_fixations = _convert_events(recording)
    fixation_filter.validate_observer_names([all_fixations])

    def read_fixations(rows: Array, shape: Shape) -> Fixations:
        fixations = _fixations.select_rows(all_fixations, rows)
        for index in np.unique(system_indices[rows]):
            mask = system_indices[rows] == index
            fixations.points[mask] = systems[index].map_to_image(fixations.points[mask], shape)
        return fixations

    def create_item(name: str, path: Path, rows: list[int]) -> FixationItem:
        return FixationItem(name, path, partial(read_fixations, np.array(rows)))

    datasets = {}
    for version, rows in _group_rows_by_version(events).items():
        dataset = build_paired_dataset(
            "csv", images, _group_rows_by_image(events, matcher, rows), create_item
        )
        try:
            _validate_fixations(dataset.items, systems, fixation_filter, max_outside)
        except _coordinates.CoordinateError as error:
            raise ValueError(f"{locations[0]}: {error}") from None
        description = "; ".join(dict.fromkeys(filter(None, map(str, systems))))
        datasets[version] = replace(dataset, frame=description, notes=recording.notes)
    return replace(datasets["color"], gray_viewing=datasets["gray"] or None)


def _find_single_file(file_index: FileIndex) -> list[Path]:
    if len(candidates := _trackers.find_candidates(file_index)) != 1:
        names = ", ".join(path.name for path in candidates[:4]) or "none"
        raise ValueError(
            f"{file_index.root}: expected one fixation file (found: {names}):"
            " specify a file or directory with --fixations"
        )
    return candidates


def _index_images(paths: list[Path]) -> dict[str, Path]:
    """Index by path relative to the common parent, with extensions if stems collide."""
    paths = [path for path in paths if reading.has_image_suffix(path.name)]
    for parent in paths[0].parents if paths else ():
        if all(path.is_relative_to(parent) for path in paths):
            images = index_by_name(parent, paths, JPEG_FIRST)
            if len(images) == len(paths):
                return images
            return {path.relative_to(parent).as_posix(): path for path in paths}
    return {}


def _convert_events(recording: _trackers.Recording) -> Fixations:
    """Return the fixations on all images, in their recorded coordinates."""
    points = np.array([(event.x, event.y) for event in recording.events])
    durations = np.array([event.duration for event in recording.events])
    names = [event.observer for event in recording.events]
    _, first_rows, observers = np.unique(
        list(map(normalize_name, names)), return_index=True, return_inverse=True
    )
    has_observers = any(names)
    return Fixations(
        points,
        observers if has_observers else None,
        durations=durations if np.isfinite(durations).any() else None,
        trials=np.array(recording.trials) if has_observers else None,
        observer_names=[names[row] for row in first_rows] if has_observers else (),
    )


def _group_rows_by_version(events: Sequence[FixationEvent]) -> dict[str, list[int]]:
    """All rows are in color, unless the table has the version column of a color study."""
    versions = [_VERSIONS.get(event.version.casefold()) for event in events]
    rows: dict[str, list[int]] = {"color": [], "gray": []}
    is_color_study = any(versions)
    for row, (event, version) in enumerate(zip(events, versions, strict=True)):
        if is_color_study and not version:
            raise event.create_error(f"version must be color or gray, got {event.version!r}")
        rows[version or "color"].append(row)
    return rows


def _group_rows_by_image(
    events: Sequence[FixationEvent], matcher: ImageMatcher, rows: list[int]
) -> dict[str, list[int]]:
    """Group by image name, or by the recorded path if no image matches."""
    rows_by_path = defaultdict(list)
    for row in rows:
        rows_by_path[events[row].image].append(row)
    matches = {path: matcher.find_matches(path) for path in rows_by_path}
    directory_matches = {names[0] for names, depth in matches.values() if depth > 1}
    rows_by_name: dict[str, list[int]] = defaultdict(list)
    for path, (names, depth) in matches.items():
        if len(names) > 1:
            cause = f"ambiguous image name: {path} matches {names[0]} and {names[1]}"
            raise events[rows_by_path[path][0]].create_error(cause)
        # If day/a.jpg matches with its directory, night/a.jpg is a different, missing image.
        is_match = names and not (
            names[0] in directory_matches and depth == 1 < len(list_path_suffixes(path))
        )
        rows_by_name[names[0] if is_match else path] += rows_by_path[path]
    return {name: sorted(image_rows) for name, image_rows in rows_by_name.items()}


def _validate_fixations(
    items: Sequence[FixationItem],
    systems: Sequence[_coordinates.CoordinateSystem],
    fixation_filter: FixationFilter,
    max_outside: float,
) -> None:
    """Validate the coordinate mapping, then each observer, on a sample of the images."""
    shapes = ((item, item.shape()) for item in items[:: len(items) // _MAX_VALIDATED_IMAGES + 1])
    samples = [
        (fixation_filter.filter_observers(item.read(shape)), shape) for item, shape in shapes
    ]
    if not samples:
        return
    records = _fixations.summarize_observers(samples)
    outliers = [record.observer for record in _fixations.find_invalid_observers(records)]
    # A minority of invalid observers indicates calibration failures, not a wrong mapping.
    is_minority = 2 * len(outliers) <= len(records)
    inlier_filter = FixationFilter(exclude_observers=outliers if is_minority else None)
    _coordinates.validate_coordinates(
        [(inlier_filter.filter_observers(fixations).points, shape) for fixations, shape in samples],
        systems,
    )
    _fixations.validate_observers(records, max_outside)
