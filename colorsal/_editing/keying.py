"""Color keying, for images whose background is one plain color.

A network misses text, thin strokes and the white parts of a drawing, which color separates exactly.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from colorsal._editing.connected_components import Components, label_components
from colorsal._image import resizing, validation
from colorsal._image.decoded_image import DecodedImage
from colorsal._util.types import Array, Map

MAX_SIDE = 2048  # at which a graphic is keyed

# Color distances are the largest difference of a channel, in levels of 255.
_NOISE_DISTANCE = 10
_INK_DISTANCE = 32
_STRONG_DISTANCE = 90
_MIN_PLAIN_BORDER_FRACTION = 0.7
_MIN_ISOLATED_FRACTION, _MIN_BRIGHT_LEVEL = 0.97, 200
_MIN_THIN_FRACTION = 0.7  # of a part's pixels, which must be near the background
_MIN_TEXT_FRACTION = 0.05  # of the subject's area, from which detached thin parts stay
_MIN_PLAIN_AREA_FRACTION = 0.2
_PALETTE_SIZE, _MIN_PALETTE_FRACTION = 8, 0.85  # of a graphic's solid areas
_MIN_CONSTANT_FRACTION = 0.8  # of its background, within two levels
_MAX_STROKE_INTERIOR = 0.15  # the fraction of a line drawing's ink that is solid area
_MAX_OUTLINE_LEVEL = 150  # the brightest channel of a dark outline, after downsampling
_MIN_OUTLINED_FRACTION = 0.6  # of a figure's edge
_MIN_FILL_FRACTION = 0.2  # of an outlined figure, which must differ from its outline
_MIN_SCREEN_DOMINANCE = 70  # of green or blue over the other channels
_SPILL_RADIUS = 0.006  # of the longer side


class Key(NamedTuple):
    color: Array  # int16 RGB
    is_graphic: bool  # it consists of flat colors or thin strokes
    is_isolated: bool  # it is bright, and nothing touches the border, as in a product photo


def find_key(rgb: Array) -> Key | None:
    """Return None unless the uint8 image has a plain background."""
    color, distances = _measure_border(rgb)
    if (plain_fraction := np.mean(distances <= _NOISE_DISTANCE)) < _MIN_PLAIN_BORDER_FRACTION:
        return None
    is_isolated = bool(plain_fraction > _MIN_ISOLATED_FRACTION and color.min() > _MIN_BRIGHT_LEVEL)
    distances = _compute_distances(rgb, color)
    is_ink = distances > _INK_DISTANCE
    if np.mean(distances <= _NOISE_DISTANCE) < _MIN_PLAIN_AREA_FRACTION or not is_ink.any():
        return None
    is_edge = dilate_mask(is_ink, 3)
    is_shaded = (distances > _NOISE_DISTANCE) & ~is_edge  # as shadows and pale products are
    solid_colors = rgb[_erode_mask(is_ink, 2) | is_shaded]
    if len(solid_colors) < _MAX_STROKE_INTERIOR * is_ink.sum():
        return Key(color, True, is_isolated)
    counts = np.bincount(np.ravel_multi_index(tuple(solid_colors.T >> 2), (64, 64, 64)))
    is_flat = np.sort(counts)[-_PALETTE_SIZE:].sum() >= _MIN_PALETTE_FRACTION * len(solid_colors)
    # A low-contrast photo has few colors too, but its background is not constant.
    is_constant = np.mean(distances[distances <= _NOISE_DISTANCE] <= 2) >= _MIN_CONSTANT_FRACTION
    return Key(color, bool(is_flat and is_constant), is_isolated)


def key_graphic(image: DecodedImage, key: Key, probabilities: Map) -> Map:
    """Return the alpha of a graphic. The network's `probabilities` only decide about holes."""
    rgb = validation.convert_to_uint8(image.get_rgb(MAX_SIDE))
    distances = _compute_distances(rgb, key.color)
    # An antialiased pixel is a mix of the background and the strongest color near it.
    local_max = np.maximum(_apply_max_filter(distances, 2), _INK_DISTANCE).astype(np.float32)
    alpha: Map = distances * (distances > _NOISE_DISTANCE) / local_max
    alpha[_erode_mask(distances > _INK_DISTANCE // 2, 2)] = 1
    holes = _find_filled_holes(rgb, alpha > 0.5, resizing.resize_map(probabilities, rgb.shape))
    alpha[dilate_mask(holes, 2) & _erode_mask(holes | (alpha > 0.25), 1)] = 1
    return alpha


def restore_thin_parts(rgb: Array, key: Key, probabilities: Map) -> Map:
    """Add the cables, stems and text that the network missed. `rgb` has the map's size.

    They contrast strongly with adjacent plain background, whereas a shadow fades into it.
    """
    distances = _compute_distances(rgb, key.color)
    missing = label_components((distances > _STRONG_DISTANCE) & (probabilities <= 0.5))
    is_near_background = dilate_mask(distances <= _NOISE_DISTANCE, max(rgb.shape) // 200 + 1)
    is_thin = missing.values & (_compute_means(missing, is_near_background) > _MIN_THIN_FRACTION)
    is_attached = missing.sum_pixels(dilate_mask(probabilities > 0.5, 1)) > 0
    detached_area = missing.lengths[is_thin & ~is_attached].sum()
    if detached_area < _MIN_TEXT_FRACTION * probabilities.sum():  # dust or fine print
        is_thin &= is_attached
    return np.where(missing.expand_runs(is_thin), np.float32(1), probabilities)


def find_screen_channel(rgb: Array) -> int | None:
    """Return 1 or 2 if most of the border is a green or a blue screen."""
    color, distances = _measure_border(rgb)
    channel = int(color.argmax())
    is_saturated = color[channel] - np.delete(color, channel).max() >= _MIN_SCREEN_DOMINANCE
    return channel if channel and is_saturated and np.median(distances) <= _INK_DISTANCE else None


def suppress_spill(cutout: Image.Image, channel: int) -> None:
    """Near the edge, lower `channel` to the dominance that it has inside. Modifies `cutout`."""
    small = cutout.reduce(-(-max(cutout.size) // 512))
    values, radius = np.asarray(small), max(round(_SPILL_RADIUS * max(small.size)), 2)
    is_interior = _erode_mask(values[..., 3] > 250, radius)
    blur = ImageFilter.GaussianBlur(2 * radius)
    weights, sums = (
        np.asarray(Image.fromarray(plane.astype(np.uint8)).filter(blur), np.float32)
        for plane in (is_interior * 255, is_interior * _compute_dominance(values, channel))
    )
    limits = np.where(is_interior, 255, 255 * sums / np.maximum(weights, 8)).clip(0, 255)
    limit_image = Image.fromarray(limits.astype(np.uint8)).resize(
        cutout.size, Image.Resampling.NEAREST
    )
    for rows, strip in resizing.iter_strips(cutout):
        pixels = np.array(strip)
        strip_limits = np.asarray(limit_image.crop((0, rows.start, cutout.width, rows.stop)))
        excess = (_compute_dominance(pixels, channel) - strip_limits).clip(0)
        pixels[..., channel] -= excess.astype(np.uint8)
        cutout.paste(Image.fromarray(pixels), (0, rows.start))


def _find_filled_holes(rgb: Array, is_ink: Array, probabilities: Map) -> Array:
    """Return the enclosed background-colored areas that belong to the subject.

    Those are the white parts of an outlined figure, and areas of a solid shape that the network
    includes. The counters of letters and the loops of a signature are not.
    """
    ink = label_components(is_ink)
    is_hole = ink.expand_runs(ink.find_holes())
    if not is_hole.any():
        return is_hole
    is_shape = is_ink | is_hole
    shapes = label_components(is_shape)

    def compute_fraction(part: Array, whole: Array) -> Array:
        return shapes.expand_runs(shapes.sum_pixels(part) / np.maximum(shapes.sum_pixels(whole), 1))

    is_dark = np.maximum.reduce([*np.moveaxis(rgb, -1, 0)]) < _MAX_OUTLINE_LEVEL
    is_edge = is_shape & ~_erode_mask(is_shape, 1)
    is_solid = _erode_mask(is_ink, 2)
    is_outlined = (
        compute_fraction(is_edge & dilate_mask(is_dark, 1), is_edge) >= _MIN_OUTLINED_FRACTION
    )
    has_fill = compute_fraction(is_solid & ~is_dark, is_ink) >= _MIN_FILL_FRACTION
    is_predicted = ink.expand_runs(_compute_means(ink, probabilities) > 0.5)
    is_thick = compute_fraction(_erode_mask(is_ink, max(is_ink.shape) // 80 + 2), is_ink) > 0.5
    return np.asarray(is_hole & ((is_outlined & has_fill) | (is_predicted & is_thick)))


def _compute_means(components: Components, values: Array) -> Array:
    return np.asarray(components.sum_pixels(values) / components.compute_areas())


def _measure_border(rgb: Array) -> tuple[Array, Array]:
    """Return the median color of the outermost pixels, and their distances from it."""
    border = np.concatenate([rgb[0], rgb[-1], rgb[:, 0], rgb[:, -1]])
    color = np.sort(border, axis=0)[len(border) // 2].astype(np.int16)
    return color, _compute_distances(border, color)


def _compute_distances(rgb: Array, color: Array) -> Array:
    return np.asarray(np.maximum.reduce([np.abs(rgb[..., c] - color[c]) for c in range(3)]))


def _compute_dominance(pixels: Array, channel: int) -> Array:
    others = np.maximum(pixels[..., 0], pixels[..., 3 - channel])
    return np.asarray(np.subtract(pixels[..., channel], others, dtype=np.int16).clip(0))


def _apply_max_filter(values: Array, radius: int) -> Array:
    values = values.copy()
    for view in (values, values.T):
        covered = 0
        while covered < radius:  # each step doubles the window
            shift = min(covered + 1, radius - covered)
            original = view.copy(order="K")
            np.maximum(view[shift:], original[:-shift], out=view[shift:])
            np.maximum(view[:-shift], original[shift:], out=view[:-shift])
            covered += shift
    return values


def dilate_mask(mask: Array, radius: int) -> Array:
    return _apply_max_filter(mask, radius)


def _erode_mask(mask: Array, radius: int) -> Array:
    return ~_apply_max_filter(~mask, radius)
