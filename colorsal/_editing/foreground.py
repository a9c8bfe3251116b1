"""From a network's foreground probabilities to those of a mask.

The thresholds were chosen on the validation split of DUTS-TR.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from colorsal._editing import boxes, confidence, keying, masking
from colorsal._editing.boxes import Box
from colorsal._editing.connected_components import label_components
from colorsal._image import colors, resizing, validation
from colorsal._image.decoded_image import DecodedImage
from colorsal._util.types import Array, Map

Predictor = Callable[[Array], Map]

_SUBJECT_MARGIN = 0.25  # around a small subject's box, as a fraction of its mean side length
_MAX_SECOND_PASS_AREA = 0.5  # of the image, for that box with its margin
_SECOND_PASS_WEIGHT = 0.6
# A component is a speck if both its area, as a fraction of the largest component's, and its mean
# probability are below one of these pairs.
_SPECK_LIMITS = (0.15, 0.85), (0.01, 0.95)
_MIN_VISIBLE_PROBABILITY = 0.35  # the matte is transparent below it


class Foreground(NamedTuple):
    """The subject of an image. Without `values`, it is the image's opaque pixels."""

    method: str = ""  # whose calibration applies
    saliency: Map | None = None  # the map that `values` come from. None if they are exact
    values: Array | None = None  # probabilities at any size, or a full-size boolean mask

    def render_mask(self, image: DecodedImage) -> Array:
        if self.values is None:
            return masking.find_opaque_pixels(image)
        mask = masking.render_mask(image, self.values)
        return mask.copy() if mask is self.values else mask

    def estimate_iou(self) -> float:
        if self.saliency is None or self.values is None:
            return float(self.values is None or self.values.any())
        return confidence.estimate_iou(self.saliency, self.values, self.method)


def estimate_foreground(
    image: DecodedImage, max_side: int | None, predict: Predictor, probabilities: Map | None = None
) -> tuple[Map, Map]:
    """Return probability maps before and after cleanup. `probabilities` is the first prediction."""
    if content_box := masking.find_content_box(image):
        return _estimate_within_padding(image, content_box, max_side, predict)
    rgb = image.get_rgb(max_side)
    probabilities = predict(rgb) if probabilities is None else probabilities
    rgb = validation.convert_to_uint8(rgb)
    key = keying.find_key(rgb)
    if key and key.is_graphic:
        alpha = keying.key_graphic(image, key, probabilities)
        return (alpha > 0.5).astype(np.float32), alpha  # its intermediate values are no uncertainty
    if region := _find_small_subject(probabilities):
        rgb = validation.convert_to_uint8(image.get_rgb(max_side and 2 * max_side))
        probabilities = _run_second_pass(rgb, probabilities, region, predict)
    cleaned = remove_specks(probabilities)
    if key and key.is_isolated:
        cleaned = keying.restore_thin_parts(rgb, key, cleaned)
    return probabilities, cleaned


def remove_specks(probabilities: Map) -> Map:
    """Zero the small and uncertain components, and any detached haze."""
    components = label_components(probabilities > 0.5)
    areas = components.compute_areas()
    means = components.sum_pixels(probabilities) / areas
    fractions = areas / max((areas * components.values).max(), 1)
    is_speck = np.logical_or.reduce(
        [(fractions < fraction) & (means < mean) for fraction, mean in _SPECK_LIMITS]
    )
    mask = components.expand_runs(components.values & ~is_speck)
    visible = label_components(probabilities > _MIN_VISIBLE_PROBABILITY)
    is_removed = visible.expand_runs(visible.values & (visible.sum_pixels(mask) == 0))
    is_removed |= components.expand_runs(components.values & is_speck)
    return np.where(is_removed, np.float32(0), probabilities)


def _find_small_subject(probabilities: Map) -> Box | None:
    height, width = probabilities.shape
    if not (box := boxes.find_bounding_box(probabilities > 0.5, (height, width))):
        return None
    margin = math.ceil(_SUBJECT_MARGIN * math.sqrt(math.prod(boxes.get_size(box))))
    expanded = box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin
    region = boxes.intersect_boxes(expanded, (0, 0, width, height)) or box
    is_small = math.prod(boxes.get_size(region)) < _MAX_SECOND_PASS_AREA * height * width
    return region if is_small else None


def _run_second_pass(rgb: Array, probabilities: Map, region: Box, predict: Predictor) -> Map:
    """Blend in a prediction on `region` alone. The result has the resolution of `rgb`."""
    slices = boxes.compute_slices(region, probabilities.shape, rgb.shape)
    blended: Map = resizing.resize_map(probabilities, rgb.shape).copy()
    closer = predict(np.ascontiguousarray(rgb[slices]))
    blended[slices] += np.float32(_SECOND_PASS_WEIGHT) * (closer - blended[slices])
    return blended


def _estimate_within_padding(
    image: DecodedImage, content_box: Box, max_side: int | None, predict: Predictor
) -> tuple[Map, Map]:
    """Analyze only the opaque content, which would otherwise stand out from its padding."""
    pixels = colors.composite_on_background("white", image.get_image().crop(content_box))
    content = DecodedImage(pixels, pixels.size[::-1])
    content_maps = estimate_foreground(content, max_side, predict)
    scale = max(content_maps[0].shape) / max(content.shape)
    shape = [max(round(length * scale), 1) for length in image.shape]
    padded_maps = np.zeros((2, *shape), np.float32)
    for padded, content_map in zip(padded_maps, content_maps, strict=True):
        target = padded[boxes.compute_slices(content_box, image.shape, shape)]
        target[:] = resizing.resize_map(content_map, target.shape)
    return padded_maps[0], padded_maps[1]
