"""Baselines: FT, LC and SR from the original RC program, and a center prior."""

import numpy as np

from colorsal import _core
from colorsal._image import lab, validation
from colorsal._image.resampling import build_area_filter, build_opencv_cubic_filter, filter_rows
from colorsal._util import parameters
from colorsal._util.types import Array, Map

_LUMA_WEIGHTS = 0.299, 0.587, 0.114


def compute_center_map(image: Array, *, spread: float = 0.25) -> Map:
    """Return a centered Gaussian whose sigmas are `spread` times the width and the height."""
    parameters.validate_number("spread", spread, 0.01, 100)
    vertical, horizontal = (
        np.exp(-0.5 * (((np.arange(length) + 0.5) / length - 0.5) / spread) ** 2).astype(np.float32)
        for length in validation.validate_shape(image.shape)
    )
    return np.outer(vertical, horizontal)


def compute_ft_map(image: Array) -> Map:
    """Frequency-tuned saliency (Achanta et al. 2009): squared distance from the mean Lab color."""
    colors = lab.convert_to_lab(
        _apply_binomial_blur(validation.convert_to_float32(validation.validate_rgb(image)))
    )
    squared_distances = np.zeros(colors.shape[:2], np.float32)
    for channel in np.moveaxis(colors, -1, 0):
        offsets = channel - np.float32(channel.mean(dtype=float))
        squared_distances += offsets * offsets
    return _core.normalize_range(squared_distances)


def compute_lc_map(image: Array) -> Map:
    """Luminance contrast (Zhai and Shah 2006): total distance to all other gray levels."""
    levels = validation.convert_to_uint8(
        validation.convert_to_float32(validation.validate_rgb(image))
        @ np.array(_LUMA_WEIGHTS, np.float32)
    )
    differences = np.abs(np.subtract.outer(np.arange(256), np.arange(256)))
    contrasts = differences @ np.bincount(levels.ravel(), minlength=256)
    return _core.normalize_range(contrasts.astype(np.float32).take(levels))


def compute_sr_map(image: Array) -> Map:
    """The spectral residual (Hou and Zhang 2007), at 64×64."""
    rgb, side_length = validation.validate_rgb(image), _core.SPECTRUM
    height, width = rgb.shape[:2]
    columns = filter_rows(
        rgb.reshape(1, height, -1), build_area_filter(height, side_length), transposed=True
    )
    thumbnail = filter_rows(columns, build_area_filter(width, side_length, _LUMA_WEIGHTS))
    if not _core.compute_spectral_residual(thumbnail, 255 if rgb.dtype == np.uint8 else 1):
        return np.zeros((height, width), np.float32)
    rows = filter_rows(
        _core.normalize_range(thumbnail),
        build_opencv_cubic_filter(side_length, width),
        transposed=True,
    )
    (saliency,) = filter_rows(rows, build_opencv_cubic_filter(side_length, height))
    return np.asarray(saliency.clip(0, 1, out=saliency))


def _apply_binomial_blur(rgb: Array) -> Array:
    """Apply a 3×3 binomial filter with reflected borders."""
    padded = np.pad(rgb, [(1, 1), (1, 1), (0, 0)], "reflect")
    padded = (padded[:, :-2] + padded[:, 2:]) * 0.25 + padded[:, 1:-1] * 0.5
    return np.asarray((padded[:-2] + padded[2:]) * 0.25 + padded[1:-1] * 0.5)
