"""The channels of the toolbox's Itti mode."""

import numpy as np

from colorsal._image.resampling import resize_cubic
from colorsal._util.jit import compile_kernel
from colorsal._util.types import Array
from colorsal.features import _pyramid
from colorsal.features._master_map import normalize_maps

# The feature planes of each channel, and each plane's noise floor.
_CHANNEL_SLICES = (slice(0, 2), slice(2, 3), slice(3, 7))
_NOISE_FLOORS = np.array([_pyramid.NOISE_FLOOR / 255] * 2 + [_pyramid.NOISE_FLOOR] * 5)


def compute_channels(image: Array) -> Array:
    """Return the unnormalized color, intensity and orientation channels."""
    pyramid = _pyramid.build_pyramid(image, 5)
    levels = [_compute_feature_maps(planes) for planes in pyramid.levels]
    shape = _pyramid.compute_map_shape(pyramid.size, (max(pyramid.size) + 4) // 8)
    sums = np.zeros((3, *shape), np.float32)
    for center, surround in zip(levels[:2], levels[2:], strict=True):
        contrasts = resize_cubic((center - resize_cubic(surround, center.shape[1:])) ** 2, shape)
        contrasts[contrasts.max(axis=(1, 2)) < _NOISE_FLOORS**2] = 0
        normalized = _normalize_by_local_maxima(contrasts)
        sums += [normalized[planes].sum(axis=0) for planes in _CHANNEL_SLICES]
    return _normalize_by_local_maxima(sums)


def _compute_feature_maps(planes: Array) -> Array:
    red, green, blue, intensity = planes
    opponents = np.abs([blue - np.minimum(red, green), red - green])
    np.divide(opponents, intensity, out=opponents, where=intensity > 0)
    return np.concatenate([opponents, [intensity], _pyramid.compute_orientation_energy(intensity)])


def _normalize_by_local_maxima(maps: Array) -> Array:
    """Apply Itti's operator N, which weights maps with one strong peak above those with many."""
    scaled = 10 * normalize_maps(maps)
    for plane in scaled:
        count, total = _sum_local_maxima(plane)
        plane *= 1 if count == 0 else 100 if count == 1 else (10 - total / count) ** 2
    return scaled


@compile_kernel
def _sum_local_maxima(plane: Array) -> tuple[int, float]:
    count, total = 0, 0.0
    for y in range(1, plane.shape[0] - 1):
        for x in range(1, plane.shape[1] - 1):
            neighbor_max = max(plane[y - 1, x], plane[y + 1, x], plane[y, x - 1], plane[y, x + 1])
            if plane[y, x] >= max(neighbor_max, np.float32(1)):
                count += 1
                total += plane[y, x]
    return count, total
