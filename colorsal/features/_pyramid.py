"""The image pyramid and orientation energy that Itti's model and GBVS share."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from colorsal._image import validation
from colorsal._image.resampling import Filter, apply_separable_filters, build_normalized_filter
from colorsal._util.jit import compile_kernel, import_scipy_module
from colorsal._util.types import Array

fft = import_scipy_module("fft")

_TOOLBOX_MIN_SIDE = 128
_TOOLBOX_MIN_LEVEL_SIDE = 11
_GABOR_RADIUS = 13

# In gray levels. Smaller contrasts are rounding error, which normalization would amplify.
NOISE_FLOOR = 2e-3


class Pyramid(NamedTuple):
    size: tuple[int, ...]  # of level 0
    levels: list[Array]  # levels 2 and up; planes R, G, B and max(R, G, B), in 0..255
    has_color: bool


def build_pyramid(image: Array, max_level: int) -> Pyramid:
    rgb = validation.validate_rgb(image)
    # The toolbox rejects small images, whose pyramid has too few levels for any contrast. Here a
    # tiny image is upsampled, and a narrow image is downsampled to a side length of 1.
    if (factor := -(-_TOOLBOX_MIN_SIDE // max(rgb.shape[:2]))) > 1:
        rgb = rgb.repeat(factor, axis=0).repeat(factor, axis=1)
    min_side = _TOOLBOX_MIN_LEVEL_SIDE if min(image.shape[:2]) >= _TOOLBOX_MIN_SIDE else 1
    planes = np.empty((4, *rgb.shape[:2]), rgb.dtype)
    has_color = _split_planes(validation.make_read_only(rgb.reshape(-1)), planes.reshape(4, -1))
    scale = np.float32(1 if rgb.dtype == np.uint8 else 255)
    levels = [_downsample_planes(planes, 2, min_side) * scale]
    for _ in range(2, max_level):
        levels.append(_downsample_planes(levels[-1], 1, min_side))
    return Pyramid(rgb.shape[:2], levels, has_color)


def compute_orientation_energy(intensity: Array) -> Array:
    """Return the Gabor energy at 0°, 45°, 90° and 135°, attenuated at the border."""
    height, width = intensity.shape
    padded = np.pad(intensity - intensity.mean(), _GABOR_RADIUS, "edge")
    size = fft.next_fast_len(padded.shape[0], True), fft.next_fast_len(padded.shape[1], True)
    responses = fft.ifft2(_compute_gabor_spectra(size) * fft.fft2(padded, size), overwrite_x=True)
    cropped = responses[:, 2 * _GABOR_RADIUS :, 2 * _GABOR_RADIUS :][:, :height, :width]
    return attenuate_borders(np.abs(cropped.real) + np.abs(cropped.imag), _GABOR_RADIUS)


def attenuate_borders(maps: Array, ramp_width: int) -> Array:
    """Apply a linear ramp at the edges, over min(`ramp_width`, shorter side // 2) cells."""
    ramp_width = min(ramp_width, min(maps.shape[-2:]) // 2)
    vertical, horizontal = (
        np.minimum(np.minimum(distances, distances[::-1]) / np.float32(ramp_width + 1), 1)
        for distances in (np.arange(1, length + 1, dtype=np.float32) for length in maps.shape[-2:])
    )
    return np.asarray(maps * np.outer(vertical, horizontal))


def compute_map_shape(size: tuple[int, ...], max_side: int) -> tuple[int, int]:
    height, width = size[:2]
    scale = max_side / max(height, width)
    return max(int(height * scale + 0.5), 1), max(int(width * scale + 0.5), 1)


def _downsample_planes(planes: Array, level_count: int, min_side: int) -> Array:
    height, width = planes.shape[1:]
    vertical: list[Filter] = []
    horizontal: list[Filter] = []
    while len(vertical) < level_count and min(height, width) >= min_side:
        vertical.append(_build_downsampling_filter(height))
        horizontal.append(_build_downsampling_filter(width))
        height, width = len(vertical[-1].taps), len(horizontal[-1].taps)
    return apply_separable_filters(planes, vertical, horizontal)


@lru_cache(maxsize=64)
def _build_downsampling_filter(length: int) -> Filter:
    taps = 2 * np.arange(max(length // 2, 1))[:, None] + np.arange(-2, 4)
    weights = np.array([1, 5, 10, 10, 5, 1]) * ((taps >= 0) & (taps < length))
    return build_normalized_filter(taps.clip(0, length - 1), weights)


@lru_cache(maxsize=16)
def _compute_gabor_spectra(size: tuple[int, int]) -> Array:
    """Return the FFT of each Gabor pair: even kernel as real part, odd kernel as imaginary."""
    y, x = np.mgrid[-_GABOR_RADIUS : _GABOR_RADIUS + 1, -_GABOR_RADIUS : _GABOR_RADIUS + 1]
    angle = np.radians([0, 45, 90, 135])[:, None, None]
    u, v = y * np.cos(angle) - x * np.sin(angle), y * np.sin(angle) + x * np.cos(angle)
    kernels = np.array([np.cos(2 * u), np.sin(2 * u)]) * np.exp(-(u**2) / 8 - v**2 / 32)
    kernels -= kernels.mean(axis=(2, 3), keepdims=True)
    even, odd = kernels / np.linalg.norm(kernels, axis=(2, 3), keepdims=True)
    return np.asarray(fft.fft2((even + 1j * odd).astype(np.complex64), size))


@compile_kernel
def _split_planes(rgb: Array, planes: Array) -> bool:
    reds, greens, blues, maxima = planes[0], planes[1], planes[2], planes[3]
    has_color = False
    for i in range(len(reds)):
        reds[i], greens[i], blues[i] = rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2]
    for i in range(len(reds)):
        maxima[i] = max(reds[i], greens[i], blues[i])
        has_color |= (reds[i] != greens[i]) | (reds[i] != blues[i])
    return has_color
