"""Parser for the event exports of SMI BeGaze and the IDF Event Detector."""

import csv
import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from colorsal._image import reading
from colorsal._util.tables import create_line_error, normalize_column_name
from colorsal.datasets._coordinates import Unit
from colorsal.datasets._trackers.events import FixationEvent, ParseOptions, parse_eye

SIGNATURE = re.compile(r"^\W*Table Header for Fixations", re.MULTILINE | re.IGNORECASE)

_METADATA = re.compile(r"\W*(Subject|Stimulus|Calibration Area):\W*?([^\s,;\"].*?)[\s,;\"]*")
_MESSAGE_PREFIX = re.compile(r"#\s*Message:\s*")


def parse_events(path: Path, lines: Iterable[str], options: ParseOptions) -> list[FixationEvent]:
    metadata: dict[str, str] = {}
    header: list[str] = []
    delimiter, screen = "\t", None
    events: list[FixationEvent] = []
    onsets: dict[str, list[tuple[float, str]]] = defaultdict(list)
    for line_number, line in enumerate(lines, 1):
        if match := _METADATA.fullmatch(line):
            metadata[match[1]] = match[2]
            if size := re.fullmatch(r"(\d+)\D+(\d+)", metadata.get("Calibration Area", "")):
                screen = int(size[1]), int(size[2])
        elif not header and (match := re.match(r'\W*Event Type"?([\t,;]).*Location X', line)):
            delimiter = match[1]
            header = list(map(normalize_column_name, line.split(delimiter)))
        elif match := re.match(r'\W*(?:Fixation\s*(\w?)|(User\s*Event))"?\s*[\t,;]', line, re.I):
            try:
                cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]
                if match[2]:
                    _, trial, _, time, *description = cells
                    image = _MESSAGE_PREFIX.sub("", delimiter.join(description).strip(delimiter))
                    if _is_stimulus_name(image, options):
                        onsets[trial].append((float(time) / 1000, image))
                    continue
                row = dict(zip(header, cells, strict=False))
                x, y, start, end = (
                    math.nan if row[column] == "-" else float(row[column].replace(",", "."))
                    for column in ("locationx", "locationy", "start", "end")
                )
                trial = row["trial"]
            except KeyError as error:
                raise create_line_error(path, line_number, f"missing column {error}") from None
            except (ValueError, csv.Error) as error:
                raise create_line_error(path, line_number, f"invalid event: {error}") from None
            if x == y == 0:  # the placeholder for a lost signal
                x = y = math.nan
            system = options.create_system(Unit.SCREEN_PIXELS, screen)
            duration, eye = (end - start) / 1000, parse_eye(match[1])
            event = FixationEvent(path, line_number, x, y, duration, start / 1000, eye, system)
            events.append(event._replace(trial=trial, observer=metadata.get("Subject", "")))
    if not onsets and "Stimulus" in metadata and len({event.trial for event in events}) == 1:
        onsets[events[0].trial].append((-math.inf, metadata["Stimulus"]))
    if events and not onsets:
        raise ValueError(
            f"{path}: found no UserEvent message with an image name:"
            " export the user events, or the event statistics with the Stimulus column"
        )
    for timeline in onsets.values():
        timeline.sort()
    return [_assign_stimulus(event, onsets[event.trial]) for event in events]


def _is_stimulus_name(message: str, options: ParseOptions) -> bool:
    """Any stimulus ends the previous one. A number is a trigger code, and not an image stem."""
    return (
        reading.has_image_suffix(message)
        or message.casefold().endswith((".avi", ".mp4", ".wmv", ".rtf", ".pdf"))
        or (message in options.images and not message.isdigit())
    )


def _assign_stimulus(event: FixationEvent, onsets: list[tuple[float, str]]) -> FixationEvent:
    midpoint = event.sort_key + event.duration / 2
    index = bisect_right(onsets, midpoint, key=lambda onset: onset[0]) - 1
    if index < 0:
        return event
    return event._replace(image=onsets[index][1], trial=f"{event.trial} {index}")
