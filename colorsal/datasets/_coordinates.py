"""Map recorded coordinates to image pixels, and validate the result."""

import re
from collections.abc import Collection, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from colorsal._util.types import Array
from colorsal.datasets._fixations import Shape

SCALING_MODES = ("centered", "fitted", "stretched")

Size = tuple[int, int]  # width and height

_MIN_DISPLAY_SIZE = np.array([640, 480])
_LARGE_IMAGE_SIDE = 1280  # a larger image may have been downsampled for display
_SCREEN_HINT = (
    "specify the screen resolution, as in --screen 1920x1080,"
    " and --shown centered, fitted or stretched"
)


class Unit(Enum):
    PIXELS = auto()  # screen pixels if a screen is specified, otherwise image pixels
    SCREEN_PIXELS = auto()
    MEDIA_PIXELS = auto()  # relative to the top left corner of the displayed image
    CENTERED_PIXELS = auto()  # relative to the center of the unscaled image
    SCREEN_FRACTION = auto()
    IMAGE_FRACTION = auto()


class CoordinateError(ValueError):
    """The coordinates are inconsistent with the assumed coordinate system."""


def parse_screen_size(size: str | Size) -> Size:
    text = size if isinstance(size, str) else "x".join(map(str, size))
    if not (match := re.fullmatch(r"\s*([1-9]\d*)\s*[xX×]\s*([1-9]\d*)\s*", text)):
        raise ValueError(f"screen must be a resolution such as 1920x1080, got {size!r}")
    return int(match[1]), int(match[2])


class CoordinateSystem(NamedTuple):
    unit: Unit
    screen: Size | None = None
    shown: str | None = None

    def map_to_image(self, points: Array, shape: Shape) -> Array:
        size = np.array(shape[::-1])
        if self.unit is Unit.CENTERED_PIXELS:
            return np.asarray(points + size / 2)
        if not self.screen:
            is_fraction = self.unit in (Unit.SCREEN_FRACTION, Unit.IMAGE_FRACTION)
            return points * size if is_fraction else points
        ratios = np.array(self.screen) / size
        if self.shown is None and ratios.min() < 1:
            raise CoordinateError(
                "a {}×{} image is larger than the {}×{} screen:".format(*size, *self.screen)
                + " specify --shown fitted, or --shown centered if it was cropped"
            )
        scale = {"fitted": ratios.min(), "stretched": ratios}.get(self.shown or "", 1)
        if self.unit is Unit.MEDIA_PIXELS:
            return np.asarray(points / scale)
        pixels = points * self.screen if self.unit is Unit.SCREEN_FRACTION else points
        return np.asarray((pixels - (self.screen - size * scale) / 2) / scale)

    def __str__(self) -> str:
        if self.screen:
            return "each image {} on a screen of {}×{}".format(
                self.shown or SCALING_MODES[0], *self.screen
            )
        if self.unit is Unit.SCREEN_FRACTION:
            return "each image assumed to fill the screen (otherwise specify --screen)"
        return ""


def validate_coordinates(
    samples: Sequence[tuple[Array, Shape]], systems: Collection[CoordinateSystem]
) -> None:
    """Raise if the mapped points of the sampled images are implausible. Outliers are allowed."""
    units_without_screen = {system.unit for system in systems if not system.screen}
    aspects = [width / height for _, (height, width) in samples]
    if Unit.SCREEN_FRACTION in units_without_screen and max(aspects) > 1.25 * min(aspects):
        raise CoordinateError(
            "the coordinates are fractions of the screen, but the images differ in aspect ratio:"
            f" {_SCREEN_HINT}"
        )
    points = np.concatenate([points for points, _ in samples])
    sizes = np.repeat([shape[::-1] for _, shape in samples], [len(p) for p, _ in samples], axis=0)
    is_finite = np.isfinite(points).all(axis=1)
    points, sizes = points[is_finite], sizes[is_finite]
    if not (count := len(points)):
        return
    fractions = (points + 0.5) / sizes
    outside_count = int(((fractions < 0) | (fractions >= 1)).any(axis=1).sum())
    if Unit.SCREEN_PIXELS in units_without_screen:
        # Screen and image pixels cannot be told apart, except for an image so small that its
        # fixations would be out of bounds if it were centered on even the smallest display.
        is_on_centered_image = (np.abs(points - _MIN_DISPLAY_SIZE / 2) < sizes / 2).all(axis=1)
        is_small = (sizes < _MIN_DISPLAY_SIZE).all()
        if not is_small or is_on_centered_image.mean() > 0.5 or outside_count > count / 20:
            raise CoordinateError(
                f"the coordinates are screen pixels, but the file has no resolution: {_SCREEN_HINT}"
            )
    has_screen = any(system.screen for system in systems)
    hint = "check --screen and --shown" if has_screen else _SCREEN_HINT
    x, y = median = np.median(fractions, axis=0)
    is_off_center = np.abs(median - 0.5).max() > 0.25
    if outside_count >= 3 and outside_count > count / (10 if is_off_center else 3):
        raise CoordinateError(
            f"the coordinates do not match the images: {outside_count} of {count} are outside,"
            f" and the median is at {x:.0%} of the width and {y:.0%} of the height: {hint}"
        )
    max_fraction = 0.5 if sizes.max(axis=1).min() > _LARGE_IMAGE_SIDE else 0.25
    if (
        not has_screen
        and len(samples) > 2
        and count >= 15
        and np.quantile(fractions, 0.99, axis=0).max() < max_fraction
    ):
        raise CoordinateError(
            "the coordinates do not match the images: all are in the top left corner, which"
            f" indicates that the images were downscaled for display: {hint}"
        )
