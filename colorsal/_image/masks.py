"""Load saliency maps and ground-truth masks, and binarize masks in any common encoding."""

import os

import numpy as np
from PIL import Image

from colorsal._image import reading
from colorsal._util.types import Array

_FOREGROUND_THRESHOLD = 128.5 / 255  # by convention, 8-bit values above 128 are foreground
_MIN_WHITE_FRACTION = 0.65  # a mask whose maximum exceeds this uses the conventional threshold
_MAX_LABEL = 20  # the last PASCAL VOC class, and just below the lowest PASCAL-S grade
_VOID_LABEL, _VOID_COLOR = 255, (224, 224, 192)  # PASCAL VOC's unlabeled boundary
_NOISE_FRACTION = 1 / 16  # the maximum compression error of black and white, relative to the peak


def load_gray(path: str | os.PathLike[str]) -> Array:
    """Load a map as (H, W), at the bit depth of the file."""
    with reading.open_oriented_image(path) as image:
        return _convert_to_gray(image)


def load_mask(path: str | os.PathLike[str]) -> Array:
    """Load a gray or color mask as bool (H, W)."""
    with reading.open_oriented_image(path) as image:
        if image.mode in ("P", "PA", "RGB", "RGBA"):
            *channels, alpha = (np.asarray(band) for band in image.convert("RGBA").split())
            channel_max, channel_min = np.maximum.reduce(channels), np.minimum.reduce(channels)
            if ((channel_max - channel_min) * (alpha > 0)).max() > channel_max.max() / 4:
                foreground = _binarize_color_mask(image, channel_max, channel_min, alpha)
                return foreground & ~_find_void_pixels(image, channels)
        return binarize_mask(_convert_to_gray(image))


def binarize_mask(values: Array) -> Array:
    """Threshold a gray mask at half of white, or select all labels if the mask is darker."""
    if values.dtype == bool:
        return values
    minimum, maximum = values.min(), values.max()
    if not 0 <= minimum <= maximum <= 65535:
        raise ValueError(f"a mask must be bool, 0/1 or 0/255, got values in {minimum}..{maximum}")
    white_level = 1 if maximum <= 1 else 255 if maximum <= 255 else 65535
    threshold = white_level * _FOREGROUND_THRESHOLD
    foreground = np.asarray(values > (threshold if values.dtype.kind == "f" else int(threshold)))
    if maximum == _VOID_LABEL and np.count_nonzero(foreground) != np.count_nonzero(values):
        is_label = (values > 0) & (values != _VOID_LABEL)
        has_only_labels = (values * is_label).max() <= _MAX_LABEL
        if has_only_labels and (_find_uniform_pixels(values) & is_label).any():
            return np.asarray(is_label)
    if minimum == maximum or maximum > white_level * _MIN_WHITE_FRACTION:
        return foreground
    levels = np.unique(values) / white_level
    # Many levels near the threshold are compression noise, not grades.
    if _has_pascal_s_grades(levels) or (foreground.any() and len(levels) <= _MAX_LABEL):
        return foreground
    if minimum > maximum * _NOISE_FRACTION:
        raise ValueError(
            f"cannot identify the background of the mask: expected 0, got {minimum}..{maximum}"
        )
    return _threshold_adaptively(values)


def _convert_to_gray(image: Image.Image) -> Array:
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    if not image.has_transparency_data:
        return np.asarray(image if image.mode == "L" else image.convert("L"))
    gray, alpha = np.moveaxis(np.asarray(image.convert("RGBA").convert("LA")), -1, 0)
    is_alpha_only = alpha.min() < 255 and not gray[alpha > 0].any()
    return np.asarray(alpha if is_alpha_only else np.minimum(gray, alpha))


def _binarize_color_mask(
    image: Image.Image, channel_max: Array, channel_min: Array, alpha: Array
) -> Array:
    """Select the pixels that differ from a transparent, black or white background."""
    if not alpha.min():
        return _threshold_adaptively(alpha)
    for distance in (channel_max, 255 - channel_min):  # from black, then from white
        if distance.min() <= distance.max() * _NOISE_FRACTION:
            return _threshold_adaptively(distance)
    # A mask that was rendered with a colormap has a dark background.
    foreground = np.asarray(image.convert("L")) > 255 * _FOREGROUND_THRESHOLD
    border = np.concatenate([foreground[0], foreground[-1], foreground[:, 0], foreground[:, -1]])
    if not foreground.any() or border.mean() > 0.5:
        raise ValueError(
            "cannot identify the background of the RGB mask:"
            " expected black, white or transparent pixels"
        )
    return foreground


def _find_void_pixels(image: Image.Image, channels: list[Array]) -> Array:
    is_void = np.logical_and.reduce(
        [channel == value for channel, value in zip(channels, _VOID_COLOR, strict=True)]
    )
    # In a palette image with more colors than labels, index 255 is an ordinary color.
    if image.mode == "P" and len(image.getcolors(_MAX_LABEL + 2) or ()) > 2:
        is_void |= np.asarray(image) == _VOID_LABEL
    return np.asarray(is_void)


def _has_pascal_s_grades(levels: Array) -> bool:
    """PASCAL-S grades each object by the fraction of 12 observers who selected it."""
    grades = levels[levels > 0] * 12
    are_integers = np.abs(grades - grades.round()).max() < 0.05 and grades.min() > 0.5
    # Multiples of a quarter, such as 64 and 128, are labels.
    return bool(len(grades) > 1 and are_integers and (grades.round() % 3).any())


def _threshold_adaptively(values: Array) -> Array:
    """Select all labels, or for soft edges, threshold at half the lowest uniform region's value."""
    peak, uniform_levels = values.max(), np.unique(values[_find_uniform_pixels(values)])
    edge_level_count = len(np.unique(values)) - len(uniform_levels)
    if 1 <= peak <= _MAX_LABEL or edge_level_count < np.count_nonzero(uniform_levels):
        return np.asarray(values > values.min())
    lowest_level = uniform_levels[uniform_levels >= peak / 4].min(initial=peak)
    return np.asarray(values > lowest_level * _FOREGROUND_THRESHOLD)


def _find_uniform_pixels(values: Array) -> Array:
    """Return a mask of the pixels that equal their four neighbors."""
    padded = np.pad(values, 1, "edge")
    neighbors = padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]
    return np.asarray(np.logical_and.reduce([values == neighbor for neighbor in neighbors]))
