"""The fixation record that all parsers produce, and its grouping into trials."""

import math
import re
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from colorsal._util.tables import create_line_error
from colorsal.datasets._coordinates import CoordinateSystem, Size, Unit

IMAGE_COLUMN_PATTERN = (
    "(image|img|photo|picture|pic|stimulus|stim|file|media)(name|id|file|filename|path)?"
)
EYES = ("left", "right")


class ParseOptions(NamedTuple):
    columns: Mapping[str, str] = {}  # normalized custom column names
    screen: Size | None = None
    shown: str | None = None
    eye: str | None = None
    requires_durations: bool = False
    images: Container[str] = ()  # the recorded paths that match an image file

    def create_system(self, unit: Unit, recorded_screen: Size | None = None) -> CoordinateSystem:
        """The `screen` option has priority over the resolution in the file."""
        return CoordinateSystem(unit, self.screen or recorded_screen, self.shown)


class FixationEvent(NamedTuple):
    path: Path
    line_number: int
    x: float  # NaN if missing, like the other floats
    y: float
    duration: float  # in milliseconds
    sort_key: float  # the start time or the fixation index
    eye: str
    system: CoordinateSystem
    image: str = ""  # empty if no image was displayed
    observer: str = ""
    trial: str = ""
    version: str = ""

    def create_error(self, cause: str) -> ValueError:
        return create_line_error(self.path, self.line_number, cause)


def parse_eye(label: str) -> str:
    """Return "left", "right", or an empty string for any other label, such as "Binocular"."""
    match = re.fullmatch(r"(l|left)|(r|right)", re.sub(r"[\W_]|eye", "", label.casefold()))
    return "" if not match else EYES[0] if match[1] else EYES[1]


def group_trials(events: Sequence[FixationEvent]) -> tuple[list[tuple[FixationEvent, int]], int]:
    """Return the events with their trial index, and the number of binocular trials.

    Each trial is reduced to one eye and sorted chronologically. The sorted events take the list
    positions of the trial's rows, so that a file that is already sorted keeps its order.
    """
    rows_by_trial: dict[object, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, event in enumerate(events):
        key = event.path, event.observer.casefold(), event.trial, event.image, event.version
        rows_by_trial[key][event.eye].append(row)

    def sum_valid_durations(rows: list[int]) -> float:
        valid_events = (events[row] for row in rows if math.isfinite(events[row].x + events[row].y))
        return sum(event.duration if event.duration > 0 else 1 for event in valid_events)

    results: dict[int, tuple[FixationEvent, int]] = {}
    trial_index = binocular_count = 0
    for rows_by_eye in rows_by_trial.values():
        binocular_count += len(rows_by_eye) > 1
        candidates = [rows_by_eye[eye] for eye in sorted(rows_by_eye)]
        rows = max(candidates, key=sum_valid_durations) if candidates[1:] else candidates[0]
        trial = [events[row] for row in rows]
        sort_keys = {event.sort_key for event in trial if math.isfinite(event.sort_key)}
        if len(sort_keys) == len(trial):
            trial.sort(key=lambda event: event.sort_key)
        for row, (previous, event) in zip(rows, pairwise([trial[0], *trial]), strict=True):
            # Duplicate keys that restart indicate a repeated presentation of the image.
            trial_index += event.sort_key < previous.sort_key
            results[row] = event, trial_index
        trial_index += 1
    return [results[row] for row in sorted(results)], binocular_count
