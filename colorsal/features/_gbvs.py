"""The channels of GBVS."""

from functools import lru_cache

import numpy as np

from colorsal._image.resampling import resize_cubic
from colorsal._util.jit import compile_reduction_kernel
from colorsal._util.types import Array
from colorsal.features import _pyramid

_MAP_MAX_SIDE = 32

# The toolbox's display gamma: linear red, green and blue output at these input values.
_GAMMA_INPUTS = (0, 32, 64, 96, 128, 160, 192, 224, 255)
_GAMMA_OUTPUTS = (
    (0.025, 0.029, 0.055, 0.135, 0.288, 0.487, 0.649, 0.788, 0.991),
    (0.008, 0.012, 0.042, 0.131, 0.293, 0.495, 0.661, 0.797, 0.992),
    (0.042, 0.047, 0.081, 0.174, 0.339, 0.524, 0.673, 0.811, 0.993),
)
_GAMMA_TABLE = 255 * np.array(
    [np.interp(range(256), _GAMMA_INPUTS, outputs) for outputs in _GAMMA_OUTPUTS], np.float32
)
# DKL (Derrington, Krauskopf and Lennie) axes: luminance, red-green and blue-yellow.
_LINEAR_RGB_TO_DKL = np.array(
    [[0.4134, 1.3425, 0.2604], [0.6334, -0.3702, -0.2656], [-0.1708, -0.5278, 0.6956]], np.float32
)


def compute_channels(image: Array) -> Array:
    """Return the unnormalized color, intensity and orientation channels."""
    size, levels, has_color = _pyramid.build_pyramid(image, 4)
    shape = _pyramid.compute_map_shape(size, _MAP_MAX_SIDE)
    maps = np.array([_compute_feature_maps(planes, shape) for planes in levels])
    maps = maps.reshape(-1, shape[0] * shape[1])
    # Edge weights are symmetric, so the stationary distribution is the normalized node degree.
    activations = _sum_edge_weights(maps, _compute_distance_weights(shape))
    activations[np.ptp(maps, axis=1) < _pyramid.NOISE_FLOOR] = 1
    activations /= activations.sum(axis=1, keepdims=True)
    sums = (activations * np.sqrt(activations)).reshape(len(levels), -1, *shape).sum(axis=0)
    return np.array([sums[:3].sum(axis=0) * has_color, sums[3], sums[4:].sum(axis=0)])


def _compute_feature_maps(planes: Array, shape: tuple[int, int]) -> Array:
    inputs = np.ceil(planes[:3] - _pyramid.NOISE_FLOOR).astype(np.uint8)
    linear_rgb = [table.take(plane) for table, plane in zip(_GAMMA_TABLE, inputs, strict=True)]
    energy = _pyramid.compute_orientation_energy(planes[3])
    maps = resize_cubic(np.concatenate([linear_rgb, planes[3:], energy]), shape)
    maps[:3] = np.einsum("ij,jyx->iyx", _LINEAR_RGB_TO_DKL, maps[:3])
    return maps


@lru_cache(maxsize=16)
def _compute_distance_weights(shape: tuple[int, int]) -> Array:
    sigma = 0.15 * sum(shape) / 2
    vertical, horizontal = (
        np.exp(-0.5 * (np.subtract.outer(cells, cells) / sigma) ** 2).astype(np.float32)
        for cells in map(np.arange, shape)
    )
    return np.kron(vertical, horizontal)


@compile_reduction_kernel
def _sum_edge_weights(maps: Array, distance_weights: Array) -> Array:
    sums = np.empty_like(maps)
    for cell in range(maps.shape[1]):
        for index in range(len(maps)):
            value, total = maps[index, cell], np.float32(0)
            for other_cell in range(maps.shape[1]):
                total += abs(maps[index, other_cell] - value) * distance_weights[cell, other_cell]
            sums[index, cell] = total
    return sums
