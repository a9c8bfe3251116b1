"""Parser for the fixation events and Data Viewer messages in EyeLink ASC files."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from colorsal._image import reading
from colorsal._util.tables import create_line_error, normalize_column_name
from colorsal.datasets._coordinates import CoordinateSystem, Size, Unit
from colorsal.datasets._trackers.events import (
    IMAGE_COLUMN_PATTERN,
    FixationEvent,
    ParseOptions,
    parse_eye,
)

SIGNATURE = re.compile(r"^(\*\* (CONVERTED|DATE)|(MSG|START)\s+\d|[SE]FIX [LR]\s)", re.MULTILINE)

_NUMBER = r"[-+]?\d+(?:\.\d*)?"
# An integer after the timestamp is the delay between the event and its message.
_MESSAGE = re.compile(rf"MSG\s+({_NUMBER})\s+(?:([-+]?\d+)\s+)?(.*)")
_IMAGE_MESSAGE = re.compile(
    rf"!V\s+IMGLOAD\s+(FILL|CENTER|TOP_LEFT)\s+(.+?)((?:\s+{_NUMBER}\s+{_NUMBER}){{0,2}})",
    re.IGNORECASE,
)
_SIMULTANEOUS_MS = 50  # the maximum interval between the messages for one screen update
_TRIAL_END_MS = 250  # a message this close to the end of the recording is not an onset


class _Display(NamedTuple):
    """An IMGLOAD message, or a CLEAR message if `image` is empty."""

    time: float
    line_number: int
    image: str = ""
    anchor: str = ""
    geometry: tuple[float, ...] = ()  # optional x and y, then optional width and height


@dataclass
class _Trial:
    fixations: list[FixationEvent] = field(default_factory=list)
    displays: list[_Display] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    end_time: float = math.inf

    def has_image(self, variable: str | None) -> bool:
        return variable in self.variables or any(display.image for display in self.displays)


def parse_events(path: Path, lines: Iterable[str], options: ParseOptions) -> list[FixationEvent]:
    trials = _parse_trials(path, lines, options)
    if not any(trial.fixations for trial in trials):
        raise ValueError(f"{path}: found no EFIX events: run edf2asc without -s or -ne")
    images = [display.image for trial in trials for display in trial.displays if display.image]
    variable = None
    if "image" in options.columns or not any(image in options.images for image in images):
        variable = _select_image_variable(path, trials, options)
    if not (variable or images):
        names = ", ".join(dict.fromkeys(name for trial in trials for name in trial.variables))
        raise ValueError(
            f"{path}: found no '!V IMGLOAD' message and no '!V TRIAL_VAR' with an image name"
            + (f": specify --columns image=NAME with one of {names}" if names else "")
        )
    if (
        not trials[0].fixations
        and trials[0].has_image(variable)
        and not trials[-1].has_image(variable)
    ):
        raise ValueError(
            f"{path}: the first image is named before the first TRIALID, and the last trial names"
            " none: expected each image message after the TRIALID of its trial"
        )
    events: list[FixationEvent] = []
    for index, trial in enumerate(trials):
        events += (event for event in trial.fixations if event.sort_key > trial.end_time)
        trial.fixations = [event for event in trial.fixations if event.sort_key <= trial.end_time]
        if variable:
            image = trial.variables.get(variable, "")
            trial_events = [event._replace(image=image) for event in trial.fixations]
        else:
            trial_events = list(_assign_displays(trial, options)) if trial.fixations else []
        observer, version = (
            trial.variables.get(options.columns.get(column, default), "")
            for column, default in (("observer", ""), ("version", "version"))
        )
        events += (
            event._replace(trial=f"{index} {event.trial}", observer=observer, version=version)
            for event in trial_events
        )
    return events


def _parse_trials(path: Path, lines: Iterable[str], options: ParseOptions) -> list[_Trial]:
    """Split at TRIALID messages or, in a file without them, at each START."""
    trials, prescaler = [_Trial()], 1.0
    has_trial_ids = has_leading_images = False
    bounds: dict[str, tuple[float, ...]] = {}
    for line_number, line in enumerate(lines, 1):
        if line[0].isdigit():  # a sample
            continue
        keyword, *fields = line.split() or [""]
        try:
            if keyword == "EFIX":
                eye, start, _, duration, *position = fields
                x, y, _ = (math.nan if cell == "." else float(cell) for cell in position[:3])
                x, y, screen = _map_to_screen(x / prescaler, y / prescaler, bounds, options)
                system = options.create_system(Unit.SCREEN_PIXELS, screen)
                trials[-1].fixations.append(
                    FixationEvent(
                        path,
                        line_number,
                        x,
                        y,
                        float(duration),
                        float(start),
                        parse_eye(eye),
                        system,
                    )
                )
            elif keyword == "START" and not has_trial_ids:
                if not trials[-1].fixations:
                    has_leading_images |= any(display.image for display in trials[-1].displays)
                else:
                    trials.append(_split_trial(trials[-1], has_leading_images))
            elif keyword == "PRESCALER":
                prescaler = float(fields[0]) or 1
            elif keyword == "EVENTS" and fields[0] != "GAZE":
                raise ValueError(f"expected GAZE coordinates, got {fields[0]}")
            elif keyword == "MSG" and (match := _MESSAGE.fullmatch(line.strip())):
                name, *values = match[3].replace("=", " ").replace(",", " ").split() or [""]
                time = float(match[1]) - float(match[2] or 0)
                if name == "TRIAL_RESULT":
                    trials[-1].end_time = time
                elif name == "TRIALID":
                    trials.append(_Trial())
                    has_trial_ids = True
                elif name in ("DISPLAY_COORDS", "GAZE_COORDS"):
                    left, top, right, bottom = map(float, values)
                    bounds[name] = left, top, right, bottom
                elif name == "!V":
                    _parse_viewer_message(match[3], time, line_number, trials[-1])
        except (ValueError, IndexError) as error:
            raise create_line_error(path, line_number, f"invalid {keyword} line: {error}") from None
    return trials


def _split_trial(previous: _Trial, has_leading_images: bool) -> _Trial:
    """Start a trial. If images precede START, move the messages after the last fixation to it."""
    last_line = previous.fixations[-1].line_number if has_leading_images else math.inf
    displays = previous.displays
    previous.displays = [display for display in displays if display.line_number < last_line]
    return _Trial(displays=displays[len(previous.displays) :])


def _parse_viewer_message(text: str, time: float, line_number: int, trial: _Trial) -> None:
    if match := _IMAGE_MESSAGE.fullmatch(text):
        geometry = tuple(map(float, match[3].split()))
        image = match[2].strip('"')
        trial.displays.append(_Display(time, line_number, image, match[1].upper(), geometry))
    elif re.match(r"!V\s+CLEAR\b", text):
        trial.displays.append(_Display(time, line_number))
    elif match := re.fullmatch(r"!V\s+TRIAL_VAR\s+(\S+)\s+(.*)", text):
        trial.variables[normalize_column_name(match[1])] = match[2].strip('"')


def _map_to_screen(
    x: float, y: float, bounds: dict[str, tuple[float, ...]], options: ParseOptions
) -> tuple[float, float, Size | None]:
    """Return the position relative to the top left corner, and the screen resolution."""
    # The bounds are inclusive, but many scripts write the resolution without subtracting 1.
    sizes = [
        (2 * math.ceil(abs(right - left) / 2), 2 * math.ceil(abs(bottom - top) / 2))
        for left, top, right, bottom in bounds.values()
    ]
    if not sizes:
        return x, y, None
    if sizes[0] != sizes[-1] and not options.screen:
        raise ValueError(
            "DISPLAY_COORDS and GAZE_COORDS differ ({}×{} and {}×{}): specify --screen".format(
                *sizes[0], *sizes[1]
            )
        )
    left, top, _, bottom = bounds.get("GAZE_COORDS") or bounds["DISPLAY_COORDS"]
    return x - left, y - top if bottom > top else top - y, sizes[0]


def _select_image_variable(path: Path, trials: list[_Trial], options: ParseOptions) -> str | None:
    variables = {item for trial in trials for item in trial.variables.items()}
    if requested_name := options.columns.get("image"):
        names = sorted({name for name, _ in variables})
        if requested_name not in names:
            raise ValueError(
                f"{path}: found no TRIAL_VAR {requested_name} (found: {', '.join(names) or 'none'})"
            )
        return requested_name
    candidates = {
        (name, value)
        for name, value in variables
        if re.fullmatch(IMAGE_COLUMN_PATTERN, name) or reading.has_image_suffix(value)
    }
    matching_names = {name for name, value in candidates if value in options.images}
    names = sorted(matching_names or {name for name, _ in candidates})
    if len(names) > 1:
        raise ValueError(
            f"{path}: ambiguous image variable ({', '.join(names)}): specify --columns image=NAME"
        )
    return names[0] if names else None


def _assign_displays(trial: _Trial, options: ParseOptions) -> Iterator[FixationEvent]:
    """Assign each fixation to the image that was displayed at its temporal midpoint."""
    timeline: list[_Display] = []
    for display in sorted(trial.displays, key=lambda display: display.time):
        previous = timeline[-1] if timeline else None
        if not previous or display.time - previous.time > _SIMULTANEOUS_MS:
            timeline.append(display)
        elif previous.image not in options.images or display.image == previous.image:
            timeline[-1] = display if display.image else previous
        elif display.image in options.images:
            raise create_line_error(
                trial.fixations[0].path,
                display.line_number,
                f"{previous.image} and {display.image} are displayed simultaneously:"
                " expected one image at a time",
            )
    end_time = max(event.sort_key + event.duration for event in trial.fixations)
    images = [display for display in timeline if display.image]
    if len(images) == 1 and images[0].time > end_time - _TRIAL_END_MS:
        # The protocol allows the message anywhere in the trial, so it may follow the viewing.
        timeline = [images[0]._replace(time=-math.inf)]
    for event in trial.fixations:
        midpoint = event.sort_key + event.duration / 2
        index = bisect_right(timeline, midpoint, key=lambda display: display.time) - 1
        if index < 0 or not timeline[index].image:
            yield event
        else:
            yield _map_to_display(event, timeline[index], options)._replace(trial=str(index))


def _map_to_display(
    event: FixationEvent, display: _Display, options: ParseOptions
) -> FixationEvent:
    event = event._replace(image=display.image)
    if options.shown or (display.anchor == "CENTER" and not display.geometry):
        return event
    if display.anchor == "FILL":
        return event._replace(system=event.system._replace(shown="stretched"))
    anchor_x, anchor_y, *size = display.geometry or (0, 0)
    x, y, is_centered = event.x - anchor_x, event.y - anchor_y, display.anchor == "CENTER"
    unit = Unit.CENTERED_PIXELS if is_centered else Unit.MEDIA_PIXELS
    if size and all(size):
        x, y, unit = (
            x / size[0] + is_centered / 2,
            y / size[1] + is_centered / 2,
            Unit.IMAGE_FRACTION,
        )
    return event._replace(x=x, y=y, system=CoordinateSystem(unit))
