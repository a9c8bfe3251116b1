"""Parser for fixation tables: generic, EyeLink Data Viewer, Tobii, Gazepoint and BeGaze."""

import math
import re
from collections.abc import Mapping
from itertools import compress, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from colorsal._util import parameters
from colorsal._util.tables import Columns, Table, normalize_column_name
from colorsal._util.types import Array
from colorsal.datasets._coordinates import CoordinateSystem, Size, Unit
from colorsal.datasets._fixations import convert_to_milliseconds
from colorsal.datasets._trackers.events import (
    IMAGE_COLUMN_PATTERN,
    FixationEvent,
    ParseOptions,
    parse_eye,
)

_CUSTOM_COLUMNS = (
    "image",
    "x",
    "y",
    "observer",
    "version",
    "duration",
    "trial",
    "eye",
    "event",
    "index",
)
_HINT = ": specify the column names, as in --columns image=picture,x=gaze_x,y=gaze_y"
_OBSERVER_PATTERN = "(observer|subject|participant|viewer)(name|id)?"
_FIXATION_LABELS = ("fixation", "fix", "visualintake")
_BINOCULAR_LABELS = ("b", "both", "binocular")
_AUXILIARY_COLUMNS = {
    "duration": "((current)?fix(ation)?|(gaze|eyemovement)?event)?dur(ation)?(ms|s|sec|us)?|fpogd",
    "start": "((current)?fix(ation)?|event)?(start|onset)(trial)?(time)?(ms|s)?",
    "index": "(current)?fix(ation)?(index|idx|id|number|num|nr|no)",
    "trial": "trial(index|idx|id|number|num|nr|no)?",
    "eye": "eye(lr|used)?",
    "event": "(gaze)?event(type)?|eyemovementtype|category|type",
    "resolution": "(recording|screen|display)(resolution|size|coords)",
    "screen_width": "(recordingresolution|screen|display)width(px)?",
    "screen_height": "(recordingresolution|screen|display)height(px)?",
}


class _Format(NamedTuple):
    columns: Columns
    unit: Unit
    has_samples: bool = False  # a fixation is repeated in the row of each of its samples


def _create_format(
    image: str,
    position: str,
    unit: Unit,
    optional: Mapping[str, str] = {},
    required: Mapping[str, str] = {},
    has_samples: bool = False,
) -> _Format:
    """`position` is a pattern with a placeholder for the axis."""
    required = {"image": image, "x": position.format("x"), "y": position.format("y"), **required}
    optional = {"observer": _OBSERVER_PATTERN, "version": "version", **optional}
    return _Format(Columns(required, optional, auxiliary=_AUXILIARY_COLUMNS), unit, has_samples)


def _create_tobii_formats(
    images: tuple[str, ...], position: str, unit: Unit, **required: str
) -> list[_Format]:
    optional = {
        "observer": "participantname",
        "recording": "recordingname",
        "event": "eyemovementtype|gazeeventtype",
        "index": "eyemovementtypeindex|fixationindex",
    }
    return [_create_format(image, position, unit, optional, required, True) for image in images]


_PRO_LAB_IMAGES = ("presentedmedianame", "presentedstimulusname")
_PRO_LAB_PIXELS = "fixationpoint{}(dacspx)?"
_STUDIO_IMAGES = ("medianame", "stimuliname")
_STUDIO_PIXELS = "fixationpoint{0}mcspx|mappedfixationpoint{0}"
# These formats are ignored if the screen geometry is specified.
_IMAGE_FORMATS = [
    *_create_tobii_formats(_PRO_LAB_IMAGES, "fixationpoint{}mcsnorm", Unit.IMAGE_FRACTION),
    *_create_tobii_formats(
        _STUDIO_IMAGES,
        _STUDIO_PIXELS,
        Unit.IMAGE_FRACTION,
        width="mediawidth",
        height="mediaheight",
    ),
    *_create_tobii_formats(
        _PRO_LAB_IMAGES,
        _PRO_LAB_PIXELS,
        Unit.IMAGE_FRACTION,
        left="presentedmediapositionx",
        top="presentedmediapositiony",
        width="presentedmediawidth",
        height="presentedmediaheight",
    ),
]
_SCREEN_FORMATS = [
    *_create_tobii_formats(_STUDIO_IMAGES, _STUDIO_PIXELS, Unit.MEDIA_PIXELS),
    *_create_tobii_formats(_PRO_LAB_IMAGES, _PRO_LAB_PIXELS, Unit.SCREEN_PIXELS),
    *_create_tobii_formats(_STUDIO_IMAGES, "fixationpoint{}adcspx", Unit.SCREEN_PIXELS),
    _create_format(
        "medianame",
        "fpog{}",
        Unit.SCREEN_FRACTION,
        {"user": "user", "valid": "fpogv", "index": "fpogid"},
        has_samples=True,
    ),
    _create_format(
        IMAGE_COLUMN_PATTERN,
        "currentfix{}",
        Unit.SCREEN_PIXELS,
        {"observer": "recordingsessionlabel"},
    ),
    # BeGaze. Its "Category Group" or "Eye L/R" column distinguishes it from a generic table.
    _create_format(
        "stimulus",
        "(fixation)?position{}(px)?",
        Unit.SCREEN_PIXELS,
        {"index": "index|number"},
        {"signature": "categorygroup|eyelr|eventstarttrialtimems"},
    ),
    _create_format(
        IMAGE_COLUMN_PATTERN, "(fix|fixation|gaze)?(pos|position)?{}(px|pos)?", Unit.PIXELS
    ),
]


def parse_column_names(columns: str | Mapping[str, str] | None) -> dict[str, str]:
    if isinstance(columns, str):
        pairs = (pair.partition("=") for pair in re.split(r",(?=\s*\w+\s*=)", columns))
        columns = {column.strip().casefold(): name for column, _, name in pairs}
    for column, name in (columns or {}).items():
        if not normalize_column_name(name):
            raise ValueError(f"columns must have the form image=picture,x=gaze_x, got {column!r}")
        parameters.validate_choice("column", column, _CUSTOM_COLUMNS)
    return {column: normalize_column_name(name) for column, name in (columns or {}).items()}


def parse_events(path: Path, options: ParseOptions, is_only_file: bool) -> list[FixationEvent]:
    formats = _list_formats(options)
    table = Table(path, *(candidate.columns for candidate in formats), hint=_HINT)
    table_format = next(candidate for candidate in formats if candidate.columns is table.layout)
    if is_fixation := _find_fixation_events(table, table_format.has_samples):
        table.select_rows(list(compress(range(len(is_fixation)), is_fixation)))
    points, unit = _parse_points(table, table_format.unit, options)
    rows = _deduplicate_rows(table, points, table_format.has_samples)
    table.select_rows(rows)
    images = table.get_column("image")
    if "" in images:
        raise table.create_row_error(images.index(""), "the image name is empty")
    sort_column = "" if table_format.has_samples else "index" if "index" in table else "start"
    columns = (
        table.lines,
        *points[rows].T.tolist(),
        _parse_durations(table, options).tolist(),
        _parse_auxiliary_column(table, sort_column).tolist(),
        _parse_eyes(table),
        _create_systems(table, unit, options),
        images,
        _get_observers(table, is_only_file),
        _label_trials(table) if table_format.has_samples else _get_column(table, "trial"),
        _get_column(table, "version"),
    )
    return [FixationEvent(path, *values) for values in zip(*columns, strict=True)]


def _list_formats(options: ParseOptions) -> list[_Format]:
    """Apply the custom column names. A tracker's format applies only to its own x and y names."""
    candidates = (
        _SCREEN_FORMATS if options.screen or options.shown else _IMAGE_FORMATS + _SCREEN_FORMATS
    )
    formats = []
    for candidate in candidates:
        required, optional, _, auxiliary = candidate.columns
        names = dict(options.columns)
        for axis in names.keys() & {"x", "y"}:
            if re.fullmatch(required[axis], names[axis] + "mcspx"):  # the unit was omitted
                names[axis] += "mcspx"
        if candidate is candidates[-1] or all(
            re.fullmatch(required[axis], names[axis]) for axis in names.keys() & {"x", "y"}
        ):
            if options.requires_durations and "duration" not in names:
                optional = {**optional, "duration": auxiliary["duration"]}
            optional = {column: name for column, name in optional.items() if column not in names}
            columns = Columns({**required, **names}, optional, ["signature"], auxiliary)
            formats.append(candidate._replace(columns=columns))
    return formats


def _parse_points(table: Table, unit: Unit, options: ParseOptions) -> tuple[Array, Unit]:
    if "width" in table:
        origin_columns = ("left", "top") if "left" in table else ()
        values = np.column_stack(table.parse_numbers("x", "y", "width", "height", *origin_columns))
        with np.errstate(divide="ignore", invalid="ignore"):
            return (values[:, :2] - (values[:, 4:] if origin_columns else 0)) / values[:, 2:4], unit
    points = np.column_stack(table.parse_numbers("x", "y"))
    magnitudes = np.abs(points[np.isfinite(points)])
    is_normalized = magnitudes.size and np.median(magnitudes) <= 1 and (magnitudes % 1).any()
    if unit in (Unit.PIXELS, Unit.SCREEN_PIXELS) and is_normalized:
        if "mcs" in "".join(table.get_matching_columns("x")).casefold():
            raise ValueError(
                f"{table.path}: the coordinates are relative to the image:"
                " omit --screen and --shown"
            )
        if not options.screen:
            raise ValueError(
                f"{table.path}: x and y appear to be fractions of the image or the screen:"
                " convert them to pixels, or specify --screen and --shown"
            )
        return points, Unit.SCREEN_FRACTION
    return points, unit


def _create_systems(table: Table, unit: Unit, options: ParseOptions) -> list[CoordinateSystem]:
    """Return the coordinate system of each row, with the resolution that the table specifies."""
    columns = (_get_column(table, name) for name in ("resolution", "screen_width", "screen_height"))
    resolutions = list(zip(*columns, strict=True))
    uses_screen = unit in (Unit.SCREEN_PIXELS, Unit.SCREEN_FRACTION) or options.shown
    systems = {
        cells: options.create_system(unit, _parse_resolution(cells) if uses_screen else None)
        for cells in set(resolutions)
    }
    return [systems[cells] for cells in resolutions]


def _parse_resolution(cells: tuple[str, ...]) -> Size | None:
    for text in (cells[0], " ".join(cells[1:])):
        match [int(number) for number in re.findall(r"(\d+)(?:\.0+)?", text)]:
            case [width, height] if width and height:
                return width, height
            case [0, 0, right, bottom] if right and bottom:  # inclusive or exclusive bounds
                return right + right % 2, bottom + bottom % 2
    return None


def _parse_auxiliary_column(table: Table, column: str, is_strict: bool = False) -> Array:
    """Return NaN for a column that is absent or, unless `is_strict`, not numeric."""
    try:
        if column in table:
            return np.array(table.parse_numbers(column)[0])
    except ValueError:
        if is_strict:
            raise
    return np.full(len(table.lines), math.nan)


def _parse_durations(table: Table, options: ParseOptions) -> Array:
    if options.requires_durations and "duration" not in table:
        raise ValueError(f"{table.path}: found no duration column: specify --columns duration=NAME")
    is_strict = options.requires_durations or "duration" in options.columns
    durations = _parse_auxiliary_column(table, "duration", is_strict)
    if not any(
        normalize_column_name(name).endswith("ms")
        for name in table.get_matching_columns("duration")
    ):
        return convert_to_milliseconds(durations)
    return durations


def _parse_eyes(table: Table) -> list[str]:
    labels = _get_column(table, "eye")
    eyes = {label: parse_eye(label) for label in set(labels)}
    if not all(eye or label.casefold() in _BINOCULAR_LABELS for label, eye in eyes.items()):
        return [""] * len(labels)  # the column has another meaning, such as a face region
    return [eyes[label] for label in labels]


def _label_trials(table: Table) -> list[str]:
    """In chronological rows, each change of the image or the recording starts a trial."""
    keys = zip(table.get_column("image"), _get_column(table, "recording"), strict=True)
    return [str(index) for index, (_, group) in enumerate(groupby(keys)) for _ in group]


def _deduplicate_rows(table: Table, points: Array, has_samples: bool) -> list[int]:
    """Return one row per fixation: the last with a position, as in Gazepoint's summary."""
    images, validity, eyes, indices = (
        _get_column(table, column) for column in ("image", "valid", "eye", "index")
    )
    has_position = np.isfinite(points.sum(axis=1)).tolist()
    rows = list(range(len(images)))
    if has_samples:
        rows = [
            row
            for row in rows
            if images[row]
            and (has_position[row] or "event" in table)
            and validity[row].casefold() not in ("0", "0.0", "false")
        ]
    if not has_samples and "index" not in table:
        return rows
    key_columns = ["image", "observer", "user", "recording", "trial", "version", "eye", "index"]
    if not (has_samples and "index" in table):
        key_columns += "xy"
    keys = list(zip(*(_get_column(table, column) for column in key_columns), strict=True))
    groups = groupby(
        sorted(rows, key=eyes.__getitem__),
        lambda row: keys[row] if has_samples or indices[row] else row,
    )
    return sorted(max(group, key=lambda row: (has_position[row], row)) for _, group in groups)


def _find_fixation_events(table: Table, has_samples: bool) -> list[bool] | None:
    """Return whether each row is a fixation, or None if no column has event types."""
    is_strict = has_samples or "event" in table.layout.required
    for cells in table.get_matching_columns("event").values():
        labels = {cell: normalize_column_name(cell) for cell in set(cells)}
        # An auxiliary column such as "category" may have another meaning.
        if is_strict or {*_FIXATION_LABELS, "saccade", "blink"} & {*labels.values()}:
            return [labels[cell] in _FIXATION_LABELS for cell in cells]
    return None


def _get_observers(table: Table, is_only_file: bool) -> list[str]:
    if "user" in table and "observer" not in table:
        # Gazepoint writes one file per observer. Its USER column is free text and often empty.
        users = table.get_column("user")
        if is_only_file:
            return users if all(users) else [table.path.stem] * len(users)
    observers = _get_column(table, "observer")
    if "" in observers and any(observers):
        raise table.create_row_error(
            observers.index(""), "the observer is empty, but other rows specify one"
        )
    return observers


def _get_column(table: Table, column: str) -> list[str]:
    return table.get_column(column) if column in table else [""] * len(table.lines)
