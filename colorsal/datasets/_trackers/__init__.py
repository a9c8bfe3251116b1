"""Find eye tracker files, detect their format and read their fixations."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from colorsal._util import files
from colorsal._util.tables import MissingHeaderError, is_workbook, open_text
from colorsal.datasets._file_index import FileIndex
from colorsal.datasets._trackers import eyelink, smi, tables
from colorsal.datasets._trackers.events import FixationEvent, ParseOptions, group_trials

_FILE_PATTERN = r"(?!~\$).*\.([ct]sv|asc|txt|xls[xm]?|ods)"  # ~$ marks an Excel lock file
_FIXATION_NAME = re.compile(r"fixation|(?<!pre)(?<!suf)fix(?!ed)", re.IGNORECASE)
_RAW_DATA_NAME = re.compile(r"all.?(gaze|data)|samples?|raw|saccades?|blinks?", re.IGNORECASE)
_BINARY_FORMATS = {
    ".edf": "convert it to ASC with edf2asc",
    ".idf": "export its events from BeGaze",
}
_SIGNATURE_LINE_COUNT = 100
_MIN_DUPLICATE_LENGTH = 3


class Recording(NamedTuple):
    events: list[FixationEvent]
    trials: list[int]  # the trial index of each event
    notes: list[str]


def find_candidates(file_index: FileIndex) -> list[Path]:
    """Return the files of a dataset directory whose names indicate fixations."""
    paths = file_index.find_files(_FILE_PATTERN)
    # Generic extensions such as .txt are considered only in combination with the name.
    tables = [path for path in paths if path.suffix.lower() in (".csv", ".tsv", ".asc")]
    candidates = tables or [path for path in paths if re.search("fix|event", path.name, re.I)]
    name_matches = [path for path in candidates if _FIXATION_NAME.search(path.name)]
    series = {_get_series_key(path) for path in name_matches}
    return [
        path
        for path in candidates
        if not name_matches or path in name_matches or _get_series_key(path) in series - {None}
    ]


def read_recording(locations: Sequence[Path], options: ParseOptions) -> Recording:
    """Read files and directories. Each file without observer IDs is a separate observer."""
    paths, skipped_paths = _expand_directories(locations)
    explicit_paths = {location.resolve() for location in locations}
    events_by_path: dict[Path, list[FixationEvent]] = {}
    header_errors: dict[Path, MissingHeaderError] = {}
    for path in paths:
        try:
            events_by_path[path] = _parse_file(path, options, len(paths) == 1)
        except MissingHeaderError as error:
            if path.resolve() in explicit_paths or error.is_partial_match:
                raise
            header_errors[path] = error
    series = {_get_series_key(path) for path in events_by_path} - {None}
    for path, header_error in header_errors.items():
        if not events_by_path or (
            _get_series_key(path) in series
            and not _RAW_DATA_NAME.search(path.stem)
            and any(path.suffix == parsed_path.suffix for parsed_path in events_by_path)
        ):
            raise header_error
    _validate_file_names([path for path in events_by_path if path.resolve() not in explicit_paths])
    events = _assign_observers(events_by_path)
    unassigned_count = sum(not event.image for event in events)
    events = [event for event in events if event.image]
    if not any(math.isfinite(event.x + event.y) for event in events):
        raise ValueError(f"{locations[0]}: found no fixation with an image name and coordinates")
    if options.eye:
        events = [event for event in events if event.eye == options.eye]
        if not events:
            raise ValueError(f"{locations[0]}: found no fixation of the {options.eye} eye")
    _validate_no_duplicates(events)
    rows, binocular_count = group_trials(events)
    notes = []
    if binocular_count:
        notes.append(f"{binocular_count} binocular trials reduced to the eye with more data")
    if unassigned_count:
        notes.append(f"{unassigned_count} fixation events occurred while no image was displayed")
    if skipped_paths := [*skipped_paths, *header_errors]:
        names = ", ".join(path.name for path in skipped_paths[:4])
        notes.append(f"skipped {len(skipped_paths)} other files, including {names}")
    return Recording([event for event, _ in rows], [trial for _, trial in rows], notes)


def _get_series_key(path: Path) -> tuple[Path, str] | None:
    """Return the same key for numbered files, such as p01.csv and p02_fixed.csv."""
    match = re.match(r"(\D*)\d", path.stem)
    return (path.parent, match[1].casefold()) if match else None


def _expand_directories(locations: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Return the files to read, and the raw data files that a fixation file supersedes."""
    paths: dict[Path, Path] = {}
    skipped_paths = []
    for location in locations:
        if not location.is_dir():
            paths[location.resolve()] = location
            continue
        if not (entries := FileIndex(location).find_files(_FILE_PATTERN)):
            raise ValueError(f"{location}: found no fixation table, ASC file or SMI event file")
        raw_paths = {
            path
            for path in entries
            if _RAW_DATA_NAME.search(path.stem) and not _FIXATION_NAME.search(path.stem)
        }
        fixation_keys = {_get_recording_key(path) for path in entries if path not in raw_paths}
        for path in entries:
            if path in raw_paths and _get_recording_key(path) in fixation_keys:
                skipped_paths.append(path)
            else:
                paths[path.resolve()] = path
    return list(paths.values()), skipped_paths


def _validate_file_names(paths: Sequence[Path]) -> None:
    """Reject a mix such as fixations.csv and clicks.csv, whose columns cannot be told apart."""
    name_matches = [path for path in paths if _FIXATION_NAME.search(path.stem)]
    series = {_get_series_key(path) for path in name_matches} - {None}
    for path in paths if name_matches else ():
        if not _FIXATION_NAME.search(path.stem) and _get_series_key(path) not in series:
            raise ValueError(
                f"{path}: ambiguous file beside {name_matches[0].name}, since its name does not"
                " indicate fixations: specify each file with --fixations"
            )


def _get_recording_key(path: Path) -> tuple[Path, str]:
    """Return the same key for s1_fixations.csv and s1_all_gaze.csv."""
    pattern = rf"{_RAW_DATA_NAME.pattern}|fix(ations?)?|report|data|gaze|[\W_]"
    return path.parent, re.sub(pattern, "", path.stem.casefold())


def _parse_file(path: Path, options: ParseOptions, is_only_file: bool) -> list[FixationEvent]:
    if hint := _BINARY_FORMATS.get(path.suffix.lower()):
        raise ValueError(f"{path}: unsupported binary format: {hint}")
    if files.is_regular_file(path) and not is_workbook(path):  # a pipe can be read only once
        # Tracker logs mix encodings in their messages, so undecodable bytes are not an error.
        with open_text(path, errors="surrogateescape") as file:
            leading_lines = list(islice(file, _SIGNATURE_LINE_COUNT))
            for parser in (smi, eyelink):
                if parser.SIGNATURE.search("".join(leading_lines)):
                    events = parser.parse_events(path, chain(leading_lines, file), options)
                    name = path.stem if is_only_file else ""
                    return [event._replace(observer=event.observer or name) for event in events]
    return tables.parse_events(path, options, is_only_file)


def _assign_observers(events_by_path: dict[Path, list[FixationEvent]]) -> list[FixationEvent]:
    """If there are several files, name each unnamed observer after its file."""
    stem_counts = Counter(path.stem.casefold() for path in events_by_path)
    all_events: list[FixationEvent] = []
    for path, events in events_by_path.items():
        name = path.stem if stem_counts[path.stem.casefold()] == 1 else path.as_posix()
        all_events += (
            event if event.observer or len(events_by_path) == 1 else event._replace(observer=name)
            for event in events
        )
    return all_events


def _validate_no_duplicates(events: Sequence[FixationEvent]) -> None:
    """Raise if two files contain one observer's scanpath, such as p01.csv and p01_fixed.csv."""
    scanpaths = defaultdict(list)
    for event in events:
        scanpaths[event.path, event.observer, event.image].append(repr((event.x, event.y)))
    sources: dict[object, list[tuple[Path, str]]] = defaultdict(list)
    for (path, observer, image), points in scanpaths.items():
        if len(set(points)) < _MIN_DUPLICATE_LENGTH:
            continue
        duplicates = sources[image, *points]
        for other_path, other_observer in duplicates:
            first_stem, second_stem = sorted([path.stem, other_path.stem])
            is_copy = path.parent == other_path.parent and re.fullmatch(
                re.escape(first_stem) + r"([\W_].*)?", second_stem
            )
            if path != other_path and (observer == other_observer or is_copy):
                raise ValueError(
                    f"{other_path} and {path} contain the same fixations on {image}:"
                    " remove one of the files"
                )
        duplicates.append((path, observer))
