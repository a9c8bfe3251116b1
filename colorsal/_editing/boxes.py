"""Boxes, aspect ratios and sizes: parsing and geometry."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from colorsal._image import validation
from colorsal._util import parameters
from colorsal._util.types import Array

Box = tuple[int, int, int, int]  # left, top, right and bottom. The last two are exclusive
Size = tuple[int, int]  # width and height
Aspect = float | str | Sequence[float]
BoxLike = Sequence[float] | str
Boxes = BoxLike | Sequence[BoxLike] | Array | None


def parse_aspect(aspect: Aspect) -> tuple[str, float]:
    """Return a label such as "16:9", and the width divided by the height."""
    if isinstance(aspect, Sequence | np.ndarray) and not isinstance(aspect, str):
        if len(aspect) != 2:
            raise ValueError(f"an aspect pair must be a width and a height, got {aspect!r}")
        return parse_aspect(f"{aspect[0]}:{aspect[1]}")
    if not isinstance(aspect, str):
        return str(aspect), parameters.validate_number("aspect", aspect, 1e-9, 1e9)
    label = ":".join(re.sub("[:x×/]", " ", aspect.lower()).split())
    width, _, height = label.partition(":")
    try:
        return label, parse_aspect(parse_aspect(float(width))[1] / float(height or 1))[1]
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"aspect must be a ratio such as 16:9 or 1.5, got {aspect!r}") from None


def parse_size(size: Sequence[int] | str) -> Size:
    """Accept a pair, or a string such as "1200x630"."""
    if isinstance(size, str) and (match := re.fullmatch(r"\s*(\d+)\s*[xX×]\s*(\d+)\s*", size)):
        size = [int(side_length) for side_length in match.groups()]
    if isinstance(size, str) or not hasattr(size, "__len__") or len(size) != 2:
        raise ValueError(f"size must be a width and a height such as 1200x630, got {size!r}")
    width, height = (parameters.validate_integer("each side of the size", side, 1) for side in size)
    validation.validate_pixel_count(width, height)
    return width, height


def parse_boxes(name: str, boxes: Boxes) -> tuple[Box, ...]:
    """Accept None, one box or a sequence of boxes. `name` is the parameter's, for errors."""
    if boxes is None:
        return ()
    values: Any = boxes
    is_sequence = hasattr(values, "__len__") and not isinstance(values, str)
    if is_sequence and not (len(values) and _is_coordinate(values[0])):
        return tuple(_parse_box(name, box) for box in values)
    return (_parse_box(name, values),)


def _is_coordinate(value: Any) -> bool:
    with suppress(ValueError, TypeError):
        float(value)
        return True
    return False


def _parse_box(name: str, box: Any) -> Box:
    """Round outward, since detectors return fractional coordinates."""
    with suppress(ValueError, TypeError, OverflowError):
        coordinates = re.split(r"[,\s]+", box.strip()) if isinstance(box, str) else box
        left, top, right, bottom = map(float, coordinates)
        if left < right and top < bottom:
            return math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)
    raise ValueError(f"{name} must be a box of left, top, right and bottom in pixels, got {box!r}")


def get_size(box: Box) -> Size:
    return box[2] - box[0], box[3] - box[1]


def intersect_boxes(first: Box, second: Box) -> Box | None:
    left, top = max(first[0], second[0]), max(first[1], second[1])
    right, bottom = min(first[2], second[2]), min(first[3], second[3])
    return (left, top, right, bottom) if left < right and top < bottom else None


def contains_box(outer: Box, inner: Box) -> bool:
    return intersect_boxes(outer, inner) == inner


def enclose_boxes(boxes: Sequence[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def find_bounding_box(mask: Array, shape: tuple[int, int]) -> Box | None:
    """Return the bounding box of `mask`, scaled to an image of `shape`. None if it is empty."""
    columns, rows = np.flatnonzero(mask.any(0)), np.flatnonzero(mask.any(1))
    if not rows.size:
        return None
    box = int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1
    row_span, column_span = compute_slices(box, mask.shape, shape)
    return column_span.start, row_span.start, column_span.stop, row_span.stop


def compute_slices(box: Box, shape: Sequence[int], new_shape: Sequence[int]) -> tuple[slice, slice]:
    """Return the rows and columns that cover `box` after resizing from `shape` to `new_shape`."""
    rows, columns = (
        slice(start * new_length // length, -(-stop * new_length // length))
        for start, stop, length, new_length in zip(
            box[1::-1], box[:1:-1], shape, new_shape, strict=False
        )
    )
    return rows, columns
