"""The S-measure (Fan et al. 2017), for a mask that is neither empty nor full."""

import math
from itertools import product

import numpy as np

from colorsal._util.jit import compile_reduction_kernel
from colorsal._util.types import Array
from colorsal.metrics._inputs import EPSILON


def compute_s_measure(normalized: Array, mask: Array) -> float:
    height, width = mask.shape
    area, x_sum, y_sum = _compute_centroid_sums(mask)
    row, column = round(y_sum / area) + 1, round(x_sum / area) + 1
    region_score = 0.0
    background, foreground = [0.0] * 3, [0.0] * 3  # count, sum and sum of squares
    for (top, bottom), (left, right) in product(
        ((0, row), (row, height)), ((0, column), (column, width))
    ):
        if top < bottom and left < right:
            # Shifting by one of its values makes a constant block's variance exactly 0.
            shift = float(normalized[top, left])
            sums = _compute_block_sums(normalized, mask, top, bottom, left, right, shift)
            region_score += (sums[0] + sums[3]) * _compute_block_similarity(sums, shift)
            _add_unshifted_sums(background, *sums[:3], shift)
            _add_unshifted_sums(foreground, *sums[3:], shift)
    object_score = _compute_object_score(background, 1) + _compute_object_score(foreground, 0)
    return max(0.0, (object_score + region_score) / mask.size / 2)


def _add_unshifted_sums(
    sums: list[float], count: float, total: float, sum_of_squares: float, shift: float
) -> None:
    sums[0] += count
    sums[1] += total + count * shift
    sums[2] += sum_of_squares + 2 * shift * total + count * shift**2


def _compute_variance(count: float, total: float, sum_of_squares: float) -> float:
    return max(sum_of_squares - total**2 / count, 0) / max(count - 1, 1)


def _compute_object_score(sums: list[float], worst_value: float) -> float:
    count, total, _ = sums
    mean, std = abs(worst_value - total / count), math.sqrt(_compute_variance(*sums))
    return count * 2 * mean / (mean**2 + 1 + std + EPSILON)


def _compute_block_similarity(sums: tuple[float, ...], shift: float) -> float:
    area, foreground_total = sums[3:5]
    count, total, sum_of_squares = sums[0] + area, sums[1] + foreground_total, sums[2] + sums[5]
    mean, mask_mean = total / count + shift, area / count
    covariance = (foreground_total - total * mask_mean) / max(count - 1, 1)
    numerator = 4 * mean * mask_mean * covariance
    denominator = (mean**2 + mask_mean**2) * (
        _compute_variance(count, total, sum_of_squares) + _compute_variance(count, area, area)
    )
    return float(numerator / (denominator + EPSILON) if numerator else denominator == 0)


@compile_reduction_kernel
def _compute_centroid_sums(mask: Array) -> tuple[int, int, int]:
    area = x_sum = y_sum = 0
    for y in range(mask.shape[0]):
        for x in range(mask.shape[1]):
            area += mask[y, x]
            x_sum += x * mask[y, x]
            y_sum += y * mask[y, x]
    return area, x_sum, y_sum


@compile_reduction_kernel
def _compute_block_sums(
    normalized: Array, mask: Array, top: int, bottom: int, left: int, right: int, shift: float
) -> tuple[float, float, float, float, float, float]:
    area = background_sum = background_squares = foreground_sum = foreground_squares = 0.0
    for y in range(top, bottom):
        values, mask_row = normalized[y, left:right], mask[y, left:right]
        for x in range(len(values)):
            value, weight = values[x] - shift, np.float64(mask_row[x])
            area += weight
            foreground_sum += value * weight
            foreground_squares += value * value * weight
            background_sum += value * (1 - weight)
            background_squares += value * value * (1 - weight)
    return (
        (bottom - top) * (right - left) - area,
        background_sum,
        background_squares,
        area,
        foreground_sum,
        foreground_squares,
    )
