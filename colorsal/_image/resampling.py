"""Separable filters, and resamplers that match MATLAB and OpenCV to reproduce published scores."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from colorsal import _core
from colorsal._util.types import Array

_MIN_TAP_COUNT, _TAP_GROUP_SIZE = 4, 6  # the native kernel requires taps padded to these
# One entry per image size in a dataset. Building a filter takes as long as the `sr` method.
_FILTER_CACHE_SIZE = 512


class Filter(NamedTuple):
    """The input indices (`taps`) and the weights of each output sample along one axis."""

    taps: Array
    weights: Array
    float32_weights: Array


def build_normalized_filter(taps: Array, weights: Array) -> Filter:
    tap_count = taps.shape[1]
    group_size = _MIN_TAP_COUNT if tap_count <= _MIN_TAP_COUNT else _TAP_GROUP_SIZE
    padding = (0, 0), (0, -tap_count % group_size)
    weights = np.pad(np.broadcast_to(weights, taps.shape), padding)
    taps = np.pad(taps, padding, "edge").astype(np.uint32)
    weights = weights / weights.sum(axis=1, keepdims=True)
    return Filter(taps, weights, weights.astype(np.float32))


def apply_separable_filters(
    values: Array, vertical: list[Filter], horizontal: list[Filter]
) -> Array:
    """Apply equally many filters along the last two axes, in float32 unless given float64."""
    dtype = np.result_type(values, np.float32)
    if not vertical:
        return np.array(values, dtype)
    planes = values.reshape(-1, *values.shape[-2:]).astype(dtype, copy=False)
    for filters in (vertical, horizontal):  # each pass transposes, so both use the SIMD row kernel
        for row_filter in filters[:-1]:
            planes = filter_rows(planes, row_filter)
        planes = filter_rows(planes, filters[-1], transposed=True)
    return planes.reshape(*values.shape[:-2], *planes.shape[1:])


def filter_rows(planes: Array, row_filter: Filter, transposed: bool = False) -> Array:
    """Filter (N, H, W) planes along H. The result is float32 unless `planes` is float64."""
    weights = row_filter.weights if planes.dtype == np.float64 else row_filter.float32_weights
    return _core.filter_rows(np.ascontiguousarray(planes), row_filter.taps, weights, transposed)


def resize_cubic(values: Array, shape: tuple[int, ...], scale: float | None = None) -> Array:
    """Resize the last two axes like MATLAB's `imresize`: antialiased, mirrored and unclipped."""
    if values.shape[-2:] == shape and scale is None:
        return values
    vertical, horizontal = (
        _build_matlab_cubic_filter(*lengths, scale)
        for lengths in zip(values.shape[-2:], shape, strict=True)
    )
    return apply_separable_filters(values, [vertical], [horizontal])


@lru_cache(maxsize=64)
def _build_matlab_cubic_filter(
    input_length: int, output_length: int, scale: float | None
) -> Filter:
    scale = scale or output_length / input_length
    kernel_scale = max(1 / scale, 1)
    centers = (np.arange(output_length)[:, None] + 0.5) / scale - 0.5
    taps = (
        np.floor(centers - 2 * kernel_scale).astype(int)
        + 1
        + np.arange(int(np.ceil(4 * kernel_scale)))
    )
    mirrored = np.minimum(taps % (2 * input_length), (-1 - taps) % (2 * input_length))
    return build_normalized_filter(
        mirrored, _evaluate_keys_kernel(np.abs(taps - centers) / kernel_scale, -0.5)
    )


@lru_cache(maxsize=_FILTER_CACHE_SIZE)
def build_opencv_cubic_filter(input_length: int, output_length: int) -> Filter:
    """Return OpenCV's INTER_CUBIC filter, which replicates edges and does not antialias."""
    centers = (np.arange(output_length)[:, None] + 0.5) * (input_length / output_length) - 0.5
    taps = np.floor(centers).astype(int) + np.arange(-1, 3)
    return build_normalized_filter(
        taps.clip(0, input_length - 1), _evaluate_keys_kernel(np.abs(taps - centers), -0.75)
    )


@lru_cache(maxsize=_FILTER_CACHE_SIZE)
def build_area_filter(
    input_length: int, output_length: int, channel_weights: tuple[float, ...] = (1,)
) -> Filter:
    """Return an area filter that also averages interleaved channels by `channel_weights`."""
    step = input_length / output_length
    starts = np.arange(output_length)[:, None] * step
    taps = starts.astype(int) + np.arange(int(step) + 2)
    overlaps = np.minimum(taps + 1, starts + step) - np.maximum(taps, starts)
    samples = taps.clip(0, input_length - 1)[..., None] * len(channel_weights) + np.arange(
        len(channel_weights)
    )
    weights = overlaps.clip(0)[..., None] * channel_weights
    return build_normalized_filter(
        samples.reshape(output_length, -1), weights.reshape(output_length, -1)
    )


def _evaluate_keys_kernel(distance: Array, slope: float) -> Array:
    inner_lobe = ((slope + 2) * distance - (slope + 3)) * distance**2 + 1
    outer_lobe = slope * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, inner_lobe, np.where(distance < 2, outer_lobe, 0))
