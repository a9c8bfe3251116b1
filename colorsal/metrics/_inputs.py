"""Validation of the maps, masks and fixations that the metrics accept."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from colorsal._image.masks import binarize_mask
from colorsal._image.validation import make_read_only
from colorsal._util.jit import compile_kernel, compile_reduction_kernel
from colorsal._util.types import Array

EPSILON = 2.0**-52


class ValidatedMap:
    """A finite 2D map. `flat` is float32, or float64 if float32 would lose precision."""

    def __init__(self, values: ArrayLike, name: str, shape: tuple[int, ...] | None = None) -> None:
        array = _validate_2d_array(values, name, shape)
        self.name = name
        self.shape: tuple[int, ...] = array.shape
        self.minimum, self.maximum = float(array.min()), float(array.max())
        if not math.isfinite(self.maximum - self.minimum):
            raise ValueError(f"{name} contains NaN or infinity")
        self._full_scale = 65535.0 if array.dtype == np.uint16 else 255.0
        if array.dtype.kind in "bf":
            self._full_scale = 1.0
        self.flat = make_read_only(
            array.astype(np.result_type(array, np.float32), copy=False).ravel()
        )

    def __array__(self, dtype: None = None, copy: bool | None = None) -> Array:
        return self.flat.reshape(self.shape)

    @cached_property
    def sorted_values(self) -> Array:
        return np.sort(self.flat)

    @property
    def is_constant(self) -> bool:
        return self.minimum == self.maximum

    def sample(self, fixations: ArrayLike, name: str = "fixations", unique: bool = True) -> Array:
        """Return the values at the fixated pixels. With `unique`, each pixel counts once."""
        indices = compute_fixation_indices(fixations, self.shape, name)
        return self.flat.take(np.unique(indices) if unique else indices)

    def normalize_range(self) -> Array:
        """Return the map as float64, min-max normalized. A constant map keeps its gray level."""
        if self.is_constant:
            return np.full(self.shape, np.clip(self.minimum / self._full_scale, 0, 1))
        normalized = np.empty(self.shape)
        _normalize_range(
            self.flat, self._full_scale, self.minimum, self.maximum, normalized.reshape(-1)
        )
        return normalized

    def compute_mean_and_std(self) -> tuple[float, float]:
        """Return the mean and the sample standard deviation (ddof=1)."""
        shift, count = float(self.flat[0]), len(self.flat)
        total, sum_of_squares = _compute_shifted_sums(self.flat, shift)
        variance = max(sum_of_squares - total**2 / count, 0) / max(count - 1, 1)
        return shift + total / count, math.sqrt(variance)

    def compute_normalization(self, offset: float = 0) -> tuple[float, float]:
        """Return the (offset, factor) for which `(flat - offset) * factor` sums to 1.

        A constant map gets the offset and factor of the uniform distribution.
        """
        if self.is_constant:
            magnitude = max(abs(self.minimum), 1)
            return self.minimum - magnitude, 1 / (magnitude * len(self.flat))
        if self.minimum < offset:
            raise ValueError(f"{self.name} must be non-negative, got a minimum of {self.minimum:g}")
        return offset, 1 / _compute_shifted_sums(self.flat, offset)[0]


def validate_map(
    values: ArrayLike, name: str, shape: tuple[int, ...] | None = None
) -> ValidatedMap:
    """Pass a `ValidatedMap` through, so that several metrics share one validation and sort."""
    if isinstance(values, ValidatedMap) and shape in (None, values.shape):
        return values
    return ValidatedMap(values, name, shape)


def validate_mask(mask: ArrayLike, shape: tuple[int, ...] | None = None) -> Array:
    return np.ascontiguousarray(binarize_mask(_validate_2d_array(mask, "mask", shape)))


def compute_fixation_indices(
    fixations: ArrayLike, shape: tuple[int, ...], name: str = "fixations"
) -> Array:
    """Return the flat index of each fixation. Raise if there is none, or one is out of bounds."""
    array = np.asarray(fixations)
    height, width = shape
    if array.shape == tuple(shape) and (width != 2 or array.dtype == bool):
        indices = np.flatnonzero(array)
        if (array.reshape(-1)[indices] != array.max()).any():
            raise ValueError(f"{name} must be points or a binary map, got a graded map")
    elif array.size and (array.ndim != 2 or array.shape[1] != 2):
        raise ValueError(
            f"{name} must be (n, 2) points or a binary map of shape {shape}, got {array.shape}"
        )
    else:
        points = array.reshape(-1, 2)
        x, y = np.floor(points + 0.5).T
        in_bounds = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        if not in_bounds.all():
            position = "x={:g}, y={:g}".format(*points[~in_bounds][0])
            raise ValueError(f"{name}: {position} is outside the {width}×{height} image")
        indices = y.astype(np.intp) * width + x.astype(np.intp)
    if not len(indices):
        raise ValueError(f"{name} must contain at least one point")
    return indices


def _validate_2d_array(values: ArrayLike, name: str, shape: tuple[int, ...] | None) -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in "buif":
        raise TypeError(f"{name} must be a numeric array, got dtype {array.dtype}")
    if array.ndim != 2 or not array.size:
        raise ValueError(f"{name} must have shape (H, W), got {array.shape}")
    if shape and array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but prediction has shape {shape}")
    return array


@compile_kernel
def _normalize_range(
    values: Array, full_scale: float, minimum: float, maximum: float, output: Array
) -> None:
    # Dividing by full_scale first changes only the last bit, but thresholding depends on it.
    minimum, maximum = minimum / full_scale, maximum / full_scale
    for i in range(len(values)):
        output[i] = (values[i] / full_scale - minimum) / (maximum - minimum)


@compile_reduction_kernel
def _compute_shifted_sums(values: Array, shift: float) -> tuple[float, float]:
    total = sum_of_squares = 0.0
    for i in range(len(values)):
        total += values[i] - shift
        sum_of_squares += (values[i] - shift) ** 2
    return total, sum_of_squares
