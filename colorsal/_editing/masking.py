"""From a saliency map to a foreground probability map, and from that to a mask."""

import numpy as np

from colorsal._editing import boxes
from colorsal._editing.boxes import Box
from colorsal._image import resizing
from colorsal._image.decoded_image import DecodedImage
from colorsal._util.types import Array, Map

_MIN_TRANSPARENT_AREA, _MIN_TRANSPARENT_BORDER = 0.1, 0.5  # fractions. Either makes a cut-out
_MAX_BORDER_FRACTION = 0.1  # of a side length, for both margins together
_MIN_OPAQUE_FRACTION = 0.97  # of padded content, which may have rounded corners
_SATURATION_MARGIN = 0.02
_MIN_SATURATED_FRACTION = 0.3  # of a probability map's nonzero pixels
_MAX_FLAT_FRACTION = 0.3  # of a probability map's intermediate pixels


def is_binary(values: Array) -> bool:
    """Return whether `values` holds only 0 and white. uint8 values of 0 and 1 count too."""
    white = values.max()
    has_two_levels = np.count_nonzero(values) == np.count_nonzero(values == (white or 1))
    return bool(white in (0, 1, 255, 65535) and has_two_levels)


def is_probability_map(saliency: Map) -> bool:
    """Return whether a map of unknown origin delineates the object, as a network's output does.

    Fixation maps rarely saturate, and region-based maps have flat intermediate areas.
    """
    sample = saliency[:: -(-len(saliency) // 512)]
    is_nonzero, is_saturated = sample > _SATURATION_MARGIN, sample > 1 - _SATURATION_MARGIN
    is_intermediate = (is_nonzero & ~is_saturated)[:, 1:]
    is_flat = is_intermediate & (sample[:, 1:] == sample[:, :-1])
    return bool(
        is_saturated.sum() >= _MIN_SATURATED_FRACTION * is_nonzero.sum()
        and is_flat.sum() <= _MAX_FLAT_FRACTION * is_intermediate.sum()
    )


def refine_foreground(image: DecodedImage, saliency: Map) -> Map:
    """Return the foreground, as 0 or 1, of the object that a coarse map of any size indicates."""
    from colorsal._editing import refining  # imported lazily, since it needs Numba

    rgb = image.get_rgb(refining.SIDE)
    resized = resizing.resize_map(saliency, rgb.shape)
    return refining.estimate_object_mask(rgb, resized).astype(np.float32)


def is_cut_out(image: DecodedImage) -> bool:
    """False for an image that only has rounded corners, padding or uniform translucency."""
    if (alpha := image.alpha) is None or find_content_box(image):
        return False
    border = np.concatenate([*alpha[[0, -1]], *alpha.T[[0, -1]]])
    transparent_fraction = 1 - np.count_nonzero(alpha) / alpha.size
    return bool(
        transparent_fraction >= _MIN_TRANSPARENT_AREA
        or np.mean(border == 0) >= _MIN_TRANSPARENT_BORDER
    )


def find_content_box(image: DecodedImage) -> Box | None:
    """Return the opaque rectangle of an image with a thin transparent border, or with padding.

    A rectangle with wide margins along both axes is a cut-out, such as that of a book.
    """
    if image.alpha is None or not (box := boxes.find_bounding_box(image.alpha, image.shape)):
        return None
    content = image.alpha[box[1] : box[3], box[0] : box[2]]
    margins = np.subtract(image.shape, content.shape)
    is_thin = margins <= np.maximum(_MAX_BORDER_FRACTION * np.array(image.shape), 4)
    is_opaque = np.count_nonzero(content == 255) >= _MIN_OPAQUE_FRACTION * content.size
    return box if margins.any() and is_thin.any() and is_opaque else None


def find_opaque_pixels(image: DecodedImage) -> Array:
    assert image.alpha is not None
    return np.asarray(image.alpha > image.alpha.max() // 2)


def render_mask(image: DecodedImage, foreground: Array) -> Array:
    """Return the full-size mask of a probability map of any size, or of a boolean mask."""
    if foreground.dtype != bool:
        upsampled = resizing.resize_map(foreground, image.shape, as_bytes=True)
        foreground = np.right_shift(upsampled, 7, out=upsampled).view(bool)
    return foreground if image.alpha is None else foreground & (image.alpha > 0)
