"""Chooses a crop box under the user's constraints."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from colorsal._editing import boxes, framing
from colorsal._editing.boxes import Box, Size
from colorsal._editing.crop_cues import CropCues

MAX_AVOID_BOXES = 16  # the number of free regions grows quadratically with it
_SUBJECT_MARGIN = 0.1  # on each side of a zoomed or padded subject, as a fraction of its size
_RETENTION_TOLERANCE = 0.01  # among regions that retain about as much, the larger crop wins


@dataclass(frozen=True)
class CropConstraints:
    keep: tuple[Box, ...] = ()
    avoid: tuple[Box, ...] = ()
    zoom: bool = False
    pad: tuple[int, ...] | None = None  # a color. With it, a crop may extend beyond the image

    @classmethod
    def from_arguments(
        cls,
        keep: boxes.Boxes = None,
        avoid: boxes.Boxes = None,
        zoom: bool = False,
        pad: tuple[int, ...] | None = None,
    ) -> "CropConstraints":
        avoid_boxes = boxes.parse_boxes("avoid", avoid)
        if len(avoid_boxes) > MAX_AVOID_BOXES:
            raise ValueError(f"avoid takes at most {MAX_AVOID_BOXES} boxes, got {len(avoid_boxes)}")
        if zoom not in (False, True):
            raise TypeError(f"zoom must be True or False, got {zoom!r}")
        return cls(boxes.parse_boxes("keep", keep), avoid_boxes, bool(zoom), pad)


class Crop(NamedTuple):
    box: Box
    visible: Box  # the part of `box` that shows the image. The rest is padding


def choose_crop(
    cues: CropCues,
    aspect: float,
    constraints: CropConstraints,
    subject_box: Box | None = None,
    min_size: Size = (1, 1),
) -> Crop:
    """Zooming and padding need `subject_box`. Zooming stops at `min_size`."""
    image_box = 0, 0, cues.shape[1], cues.shape[0]
    required = enclose_keep_boxes(constraints.keep, image_box)
    regions = _find_free_regions(image_box, constraints.avoid)
    if not regions:
        raise ValueError(f"avoid={list(constraints.avoid)} covers the whole image")
    if required and not (regions := [r for r in regions if boxes.contains_box(r, required)]):
        raise ValueError(f"no crop contains keep={required} without a part of an avoid box")
    candidates = [
        crop
        for region in regions
        if (
            crop := _crop_region(cues, region, aspect, constraints, required, subject_box, min_size)
        )
    ]
    if not candidates:
        width, height = max(_fit_size(boxes.get_size(region), aspect) for region in regions)
        raise ValueError(f"keep={required} does not fit in the largest crop, {width}×{height}")
    if len(candidates) == 1:
        return candidates[0]
    candidates = [c for c in candidates if boxes.get_size(c.box) >= min_size] or candidates
    fractions = [cues.compute_retained_fraction(crop.visible) for crop in candidates]
    min_fraction = max(fractions) - _RETENTION_TOLERANCE
    best = (
        crop for crop, value in zip(candidates, fractions, strict=True) if value >= min_fraction
    )
    return max(best, key=lambda crop: math.prod(boxes.get_size(crop.visible)))


def compute_largest_size(size: Size, aspect: float) -> tuple[Size, int]:
    """Return the largest size of `aspect` within `size`, and the axis along which it can slide."""
    return _fit_size(size, aspect), 0 if size[0] > aspect * size[1] else 1


def compute_offset_limits(
    region: Box, required: Box | None, axis: int, length: int
) -> tuple[int, int]:
    """Return the offsets from `region` between which a box of `length` contains `required`."""
    first, last = 0, boxes.get_size(region)[axis] - length
    if required:
        first = max(first, required[2 + axis] - length - region[axis])
        last = min(last, required[axis] - region[axis])
    return first, last


def _crop_region(
    cues: CropCues,
    region: Box,
    aspect: float,
    constraints: CropConstraints,
    required: Box | None,
    subject_box: Box | None,
    min_size: Size,
) -> Crop | None:
    """Return the best crop that shows only `region`, or None if `required` does not fit."""
    size, axis = compute_largest_size(boxes.get_size(region), aspect)
    subject_box = subject_box and boxes.intersect_boxes(subject_box, region)
    if targets := [box for box in (subject_box, required) if box]:
        target = boxes.enclose_boxes(targets)
        target_fits = boxes.get_size(target)[axis] <= size[axis]
        tight_size = _enclose_size(boxes.get_size(target), aspect, min_size)
        if constraints.pad and not target_fits:
            return _center_crop(target, tight_size, region)
        if constraints.zoom and subject_box and target_fits:
            return _center_crop(target, min(tight_size, size), region)
    first, last = compute_offset_limits(region, required, axis, size[axis])
    if first > last:
        return None
    corner = list(region[:2])
    corner[axis] += framing.choose_offset(
        cues.select_region(region), axis, size[axis], (first, last)
    )
    box = corner[0], corner[1], corner[0] + size[0], corner[1] + size[1]
    return Crop(box, box)


def _center_crop(target: Box, size: Size, region: Box) -> Crop:
    """Center a box on `target`. Along an axis on which it fits, move it into `region`."""
    corner = []
    for axis, length in enumerate(size):
        start = (target[axis] + target[2 + axis] - length) // 2
        first, last = region[axis], region[2 + axis] - length
        corner.append(min(max(start, first), last) if first <= last else start)
    box = corner[0], corner[1], corner[0] + size[0], corner[1] + size[1]
    return Crop(box, boxes.intersect_boxes(box, region) or box)


def _fit_size(size: Size, aspect: float) -> Size:
    width, height = size
    if width > aspect * height:
        return max(round(aspect * height), 1), height
    return width, max(round(width / aspect), 1)


def _enclose_size(size: Size, aspect: float, min_size: Size) -> Size:
    """Return the smallest size of `aspect` that holds `size` with a margin, and `min_size`."""
    width, height = (
        max(math.ceil(length * (1 + 2 * _SUBJECT_MARGIN)), min_length)
        for length, min_length in zip(size, min_size, strict=True)
    )
    return max(width, round(height * aspect)), max(height, round(width / aspect))


def enclose_keep_boxes(keep: tuple[Box, ...], image_box: Box) -> Box | None:
    visible_parts = []
    for box in keep:
        if not (part := boxes.intersect_boxes(box, image_box)):
            raise ValueError(f"keep={box} lies outside the image of {image_box[2]}×{image_box[3]}")
        visible_parts.append(part)
    return boxes.enclose_boxes(visible_parts) if keep else None


def _find_free_regions(image_box: Box, avoid: tuple[Box, ...]) -> list[Box]:
    """Return the maximal rectangles within `image_box` that intersect no box of `avoid`."""
    regions = [image_box]
    for box in avoid:
        parts = sorted({part for region in regions for part in _subtract_box(region, box)})
        regions = [
            part
            for part in parts
            if not any(other != part and boxes.contains_box(other, part) for other in parts)
        ]
    return regions


def _subtract_box(region: Box, box: Box) -> list[Box]:
    """Return the overlapping parts of `region` to the left, top, right and bottom of `box`."""
    if not boxes.intersect_boxes(region, box):
        return [region]
    left, top, right, bottom = region
    parts = [
        (left, top, box[0], bottom),
        (left, top, right, box[1]),
        (box[2], top, right, bottom),
        (left, box[3], right, bottom),
    ]
    return [part for part in parts if min(boxes.get_size(part)) > 0]
