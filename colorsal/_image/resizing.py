"""Downsample images to the analysis resolution, and resize maps to the image resolution."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from PIL import Image

from colorsal import _core
from colorsal._image import colors, decoding, validation
from colorsal._image.icc import SrgbConversion
from colorsal._image.orientation import (
    apply_orientation,
    compute_oriented_shape,
    get_axis_reversals,
)
from colorsal._util.types import Array, Map

_MAX_BLOCK_SIZE = 64
_STRIP_PIXEL_COUNT = 2**17  # a strip fits in the CPU cache
_MAX_FLOAT32_INTEGER = 2**24


def compute_scaled_shape(shape: tuple[int, ...], max_side: int | None) -> tuple[int, int]:
    """Return (H, W), scaled down so that the longer side is at most `max_side`."""
    height, width = shape[:2]
    scale = 1 if max_side is None else min(max_side / max(height, width), 1)
    return max(1, round(height * scale)), max(1, round(width * scale))


def iter_strips(
    image: Image.Image, row_multiple: int = 1, box: tuple[int, int, int, int] | None = None
) -> Iterator[tuple[slice, Image.Image]]:
    """Yield (rows, strip) for horizontal strips of `box`, which avoids a full-size temporary.

    A strip is a copy, unless it covers the entire image.
    """
    left, first_row, right, end_row = box or (0, 0, *image.size)
    row_count = row_multiple * max(_STRIP_PIXEL_COUNT // (row_multiple * (right - left)), 1)
    for top in range(first_row, end_row, row_count):
        bottom = min(top + row_count, end_row)
        size, strip_box = (right - left, bottom - top), (left, top, right, bottom)
        if size == image.size:
            strip = image
        elif max(strip_box) <= _MAX_FLOAT32_INTEGER:
            # Equivalent to `crop`, but exempt from the host application's pixel limit.
            strip = image.resize(size, Image.Resampling.NEAREST, strip_box)
        else:
            strip = image.crop(strip_box)
        yield slice(top, bottom), strip


def downsample_image(image: Array | Image.Image, max_side: int | None) -> Array:
    """Downsample to `max_side` by area averaging, after compositing any alpha on white.

    Downsampling works in uint8, so that the result does not depend on the input's dtype.
    """
    if isinstance(image, Image.Image):
        if compute_block_size(image.size, max_side) > 1:
            return downsample_in_strips(image, max_side, 1, None)
        opaque = colors.composite_on_background("white", image)
        return _resize_block_means(opaque, image.size[::-1], max_side)
    shape = image.shape[0], image.shape[1]
    if (scaled_shape := compute_scaled_shape(shape, max_side)) == shape:
        return image
    values = np.ascontiguousarray(validation.convert_to_uint8(image))
    if (block_size := compute_block_size(shape, max_side)) > 1:
        # `Image.reduce` would copy the array, and its rounding differs between Pillow releases.
        means = _core.compute_block_means(np.atleast_3d(values), block_size)
        values = means.reshape(*means.shape[:2], *values.shape[2:])
        if tuple(block_size * length for length in scaled_shape) == shape:
            return values
    return _resize_block_means(Image.fromarray(values), shape, max_side)


def compute_block_size(shape: tuple[int, int], max_side: int | None) -> int:
    """Return the integer factor of the first, faster downsampling stage.

    A non-integer ratio leaves a factor of about 2 to the second stage.
    """
    ratio = max(shape) / max(compute_scaled_shape(shape, max_side))
    return min(round(ratio if ratio.is_integer() else ratio / 2), _MAX_BLOCK_SIZE)


def downsample_in_strips(
    image: Image.Image, max_side: int | None, orientation: int, conversion: SrgbConversion | None
) -> Array:
    """Return `downsample_image` of the oriented sRGB image, without allocating that image."""
    shape = image.height, image.width
    block_size = compute_block_size(shape, max_side)

    def compute_block_means(strip: Image.Image) -> Array:
        if conversion and strip.mode == "RGB":
            return _core.compute_block_means(conversion.convert_to_array(strip), block_size)
        strip = conversion.convert_image(strip) if conversion else strip
        opaque = colors.composite_on_background("white", strip)
        return _core.compute_block_means(decoding.export_pixels(opaque), block_size)

    # Blocks are aligned to the displayed origin, so a reversed axis starts with the partial block.
    row_ranges, column_ranges = (
        list(pairwise(sorted({0, length % block_size * is_reversed, length})))
        for length, is_reversed in zip(shape, get_axis_reversals(orientation), strict=True)
    )
    columns = [
        [
            compute_block_means(strip)
            for top, bottom in row_ranges
            for _, strip in iter_strips(image, block_size, (left, top, right, bottom))
        ]
        for left, right in column_ranges
    ]
    means = np.hstack([np.vstack(column) for column in columns])
    oriented = apply_orientation(decoding.import_pixels(means, image.mode[:3]), orientation)
    return _resize_block_means(oriented, compute_oriented_shape(shape, orientation), max_side)


def _resize_block_means(means: Image.Image, shape: tuple[int, int], max_side: int | None) -> Array:
    """Apply the second downsampling stage to the block means of an image of `shape`."""
    size = compute_scaled_shape(shape, max_side)[::-1]
    if size == shape[::-1]:
        return np.asarray(means)
    block_size = compute_block_size(shape, max_side)
    box = 0, 0, shape[1] / block_size, shape[0] / block_size
    return np.asarray(means.resize(size, Image.Resampling.BOX, box))


def resize_bilinear(image: Array, height: int, width: int) -> Array:
    """Resize a network input to uint8, like Pillow's bilinear filter but four times as fast."""
    resized = np.empty((height, width, *image.shape[2:]), np.uint8)
    _core.resize_image(validation.convert_to_uint8(image), resized)
    return resized


def resize_box(
    image: Image.Image, shape: tuple[int, int], box: tuple[int, ...], size: tuple[int, int]
) -> Image.Image:
    """Resize `box` of `image` to `size`. `box` is in the coordinates of an image of `shape`."""
    left, top, right, bottom = box
    (width, height), (full_height, full_width) = image.size, shape
    scaled_left, scaled_right = (x * width / full_width for x in (left, right))
    scaled_top, scaled_bottom = (y * height / full_height for y in (top, bottom))
    scaled_box = scaled_left, scaled_top, scaled_right, scaled_bottom
    resized = image.resize(size, Image.Resampling.BICUBIC, scaled_box, reducing_gap=2)
    resized.info = {}
    if resized.mode == "RGBA":
        colors.clear_transparent_pixels(resized)
    return resized


def resize_map(saliency: Map, shape: tuple[int, ...], as_bytes: bool = False) -> Array:
    """Resize bilinearly, which preserves the range 0..1.

    `as_bytes` returns uint8, without allocating a float array of `shape`.
    """
    height, width = shape[:2]
    if height < len(saliency) or width < saliency.shape[1]:
        downsampled = Image.fromarray(saliency).resize((width, height), Image.Resampling.BILINEAR)
        saliency = np.array(downsampled)
    if saliency.shape == (height, width):
        return validation.convert_to_uint8(saliency) if as_bytes else saliency
    upsampled: Any = np.empty((height, width), np.uint8 if as_bytes else np.float32)
    _core.upsample_map(saliency, upsampled)
    return np.asarray(upsampled)
