"""Alpha matting at full resolution, from a foreground probability map.

Near each part of the border, certain foreground and background pixels define a linear discriminant
that estimates alpha from color. Its weight grows with the separation of the two color
distributions. Where they overlap, the probability map decides.
"""

from functools import lru_cache

import numpy as np
from PIL import Image, ImageFilter

from colorsal import _core
from colorsal._editing import keying
from colorsal._image import colors, resizing, validation
from colorsal._image.decoded_image import DecodedImage
from colorsal._image.resampling import Filter, build_normalized_filter, filter_rows
from colorsal._util.types import Array, Map

SIDE = 512  # the maximum side length at which the color models are fitted

_CELL_SIZE = 8  # in pixels at that size. The pixels of a cell coverage a color model
_BORDER_SIGMA = 0.008  # of the longer side: the expected error of the predicted border
_BAND_SIGMAS = 3
_MIN_SHARED_BORDER = 0.1  # the fraction that shows a mask to be derived from the automatic one
_SHARPENING_SLOPE = 4  # applied to probabilities around 0.5
_MIN_VARIANCE = 0.3  # of a color channel
_PRODUCT_INDICES = [[3, 4, 5], [4, 6, 7], [5, 7, 8]]  # of the second moments
_UNCERTAINTY_TABLE = [min(round(blur * (255 - blur) / 63.75), 255) for blur in range(256)]


def compute_matte(image: DecodedImage, foreground: Array) -> Image.Image:
    """Return RGBA from a probability map or a boolean mask. May modify `image` in place."""
    rgb = validation.convert_to_uint8(image.get_rgb(SIDE))
    screen_channel = None if foreground.dtype == bool else keying.find_screen_channel(rgb)
    if foreground.dtype == bool:  # a mask is only softened, by one pixel
        prior = foreground * np.uint8(255)
        uncertainty = _compute_edge_uncertainty(prior, ImageFilter.BoxBlur(1))
        models = _fit_color_models(rgb, resizing.downsample_image(prior, SIDE))
    else:
        prior = _sharpen_probabilities(resizing.resize_map(foreground, rgb.shape))
        uncertainty = _compute_edge_uncertainty(
            prior, ImageFilter.GaussianBlur(max(_BORDER_SIGMA * max(prior.shape), 1))
        )
        initial_matte = np.array(Image.fromarray(rgb).convert("RGBA"))
        _core.apply_matting(
            initial_matte,
            0,
            len(initial_matte),
            prior,
            uncertainty,
            _fit_color_models(rgb, prior, uncertainty == 0),
        )
        models = _fit_color_models(
            rgb, initial_matte[..., 3].copy()
        )  # refit with pixels closer to the border
    output = _take_rgba_image(image)
    for rows, strip in resizing.iter_strips(output):
        values = np.array(strip)
        _core.apply_matting(values, rows.start, output.height, prior, uncertainty, models)
        output.paste(Image.fromarray(values), (0, rows.start))
    if screen_channel:
        keying.suppress_spill(output, screen_channel)
    return output


def find_unedited_area(mask: Array, automatic_mask: Array) -> Image.Image | None:
    """Return where both masks agree within the matte's band, or None if their borders never do."""
    radius = round(_BAND_SIGMAS * max(_BORDER_SIGMA * max(mask.shape), 1))
    is_unedited = ~keying.dilate_mask(mask != automatic_mask, radius)
    is_border = mask[:, 1:] != mask[:, :-1]
    shared_count = np.count_nonzero(is_border & is_unedited[:, 1:])
    is_derived = shared_count > _MIN_SHARED_BORDER * np.count_nonzero(is_border)
    return Image.fromarray(is_unedited) if is_derived else None


def convert_to_rgba(image: DecodedImage) -> Image.Image:
    """Return an image that is cut out already, with fully transparent pixels cleared."""
    output = _take_rgba_image(image)
    for rows, strip in resizing.iter_strips(output):
        colors.clear_transparent_pixels(strip)
        output.paste(strip, (0, rows.start))
    return output


def _take_rgba_image(image: DecodedImage) -> Image.Image:
    output = image.take_image()
    if output.mode != "RGBA":
        output.putalpha(255)
    return output


def _sharpen_probabilities(probabilities: Map) -> Array:
    return validation.convert_to_uint8(
        ((probabilities - np.float32(0.5)) * _SHARPENING_SLOPE + np.float32(0.5)).clip(0, 1)
    )


def _compute_edge_uncertainty(prior: Array, blur: ImageFilter.Filter) -> Array:
    """Return 255 on the border, falling to 0 on both sides."""
    return np.asarray(Image.fromarray(prior).filter(blur).point(_UNCERTAINTY_TABLE))


def _fit_color_models(rgb: Array, alpha: Array, is_certain: Array | None = None) -> Array:
    """Return for each cell the values of a `ColorModel` in csrc/image/matting.h."""
    (inside, inside_covariance), (outside, outside_covariance) = (
        _compute_local_statistics(rgb, _classify_purity(coverage, is_certain))
        for coverage in (alpha, ~alpha)
    )
    difference, covariance = (
        inside - outside,
        (inside_covariance + outside_covariance) / 2 + _MIN_VARIANCE * np.eye(3),
    )
    direction = np.linalg.solve(covariance, difference[..., None])[..., 0]
    variance = 1 / ((direction * difference).sum(2, keepdims=True) + 1e-3)
    slope = direction * variance
    offset = 0.5 - (slope * (inside + outside) / 2).sum(2, keepdims=True)
    return np.dstack([slope, offset, variance, inside, outside]).astype(np.float32)


def _classify_purity(coverage: Array, is_certain: Array | None) -> Array:
    """Return 0 outside the class, 1 for pixels that may be mixed, and 2 for pure pixels."""
    if is_certain is None:
        is_saturated = np.pad(coverage > 240, 1, "edge")
        is_saturated = is_saturated[:-2] & is_saturated[1:-1] & is_saturated[2:]
        is_certain = is_saturated[:, :-2] & is_saturated[:, 1:-1] & is_saturated[:, 2:]
    is_member = coverage > 127
    return np.asarray((is_member & is_certain).view(np.uint8) + is_member)


def _compute_local_statistics(rgb: Array, purities: Array) -> tuple[Array, Array]:
    """Return each cell's mean and covariance. Sparse cell_count borrow from their neighbors."""
    moments = _core.compute_color_moments(rgb, purities, _CELL_SIZE)
    for _ in range(2):  # not with BLAS, whose threads stall when other processes fill the cores
        rows = filter_rows(moments.reshape(1, len(moments), -1), _build_cell_filter(len(moments)))
        moments = rows.reshape(moments.shape).swapaxes(0, 1)
    means = moments[..., 1:] / (moments[..., :1] + 1e-30)
    color, products = means[..., :3], means[..., _PRODUCT_INDICES]
    return color, products - color[..., None] * color[..., None, :]


@lru_cache(maxsize=SIDE // _CELL_SIZE)
def _build_cell_filter(cell_count: int) -> Filter:
    targets, sources = np.indices((cell_count, cell_count))
    distances = np.abs(targets - sources)
    return build_normalized_filter(
        sources, np.exp(-0.5 * distances**2) + 0.02 / (1 + distances) ** 4
    )
