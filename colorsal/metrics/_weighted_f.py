"""The weighted F-measure (Margolin et al. 2014), for a mask that is not empty."""

import math

import numpy as np

from colorsal._util.jit import compile_kernel, compile_reduction_kernel
from colorsal._util.types import Array
from colorsal.metrics._inputs import EPSILON

_RADIUS = 3
_TAPS = np.exp(-(np.arange(-_RADIUS, _RADIUS + 1) ** 2) / (2 * 5.0**2))
_TAPS /= _TAPS.sum()
# Indexed by the squared distance to the foreground. The last entry is 2 within 1e-10.
_DISTANCE_WEIGHTS = 2 - 0.5 ** (np.sqrt(np.arange(2**15)) / 5)
_SENTINEL_ROW = 2**29
_MAX_SMOOTHED_SQUARED_DISTANCE = 2 * _RADIUS**2  # the corner of the smoothing kernel


def compute_weighted_f(normalized: Array, mask: Array, area: int) -> float:
    # Allocating these arrays outside the kernels shortens their compilation.
    height, width = mask.shape
    nearest_rows = np.empty((height + 1, width), np.int32)
    scratch = np.zeros((3 + len(_TAPS), width + 2 * _RADIUS))
    bounding_box = _find_bounding_box(mask, np.zeros(width, np.uint8))
    false_negatives, false_positives = _sum_weighted_errors(
        normalized, mask, bounding_box, nearest_rows, scratch, _TAPS, _DISTANCE_WEIGHTS
    )
    true_positives = area - false_negatives
    recall, precision = (
        true_positives / area,
        true_positives / (true_positives + false_positives + EPSILON),
    )
    return 2 * recall * precision / (recall + precision + EPSILON)


@compile_kernel
def _find_bounding_box(mask: Array, columns: Array) -> tuple[int, int, int, int]:
    """Return the foreground's top, bottom, left and right. Bottom and right are exclusive."""
    top, bottom, left, right = len(mask), 0, len(columns), 0
    for y in range(len(mask)):
        mask_row, has_foreground = mask[y], np.uint8(0)
        for x in range(len(mask_row)):
            columns[x] |= np.uint8(mask_row[x])
            has_foreground = np.uint8(has_foreground | np.uint8(mask_row[x]))
        if has_foreground:
            top, bottom = min(top, y), y + 1
    for x in range(len(columns)):
        if columns[x]:
            left, right = min(left, x), x + 1
    return top, bottom, left, right


@compile_kernel
def _find_nearest_rows(mask: Array, left: int, right: int, nearest_rows: Array) -> None:
    """Find each pixel's nearest foreground row in its column. Ties resolve to the upper row."""
    last_rows = nearest_rows[len(mask), left:right]  # scratch row
    last_rows[:] = -_SENTINEL_ROW
    for y in range(len(mask)):
        mask_row, row, current_row = mask[y, left:right], nearest_rows[y, left:right], np.int32(y)
        for x in range(len(last_rows)):
            above = last_rows[x]
            row[x] = last_rows[x] = current_row if mask_row[x] else above
    last_rows[:] = 3 * _SENTINEL_ROW
    for y in range(len(mask) - 1, -1, -1):
        row, current_row = nearest_rows[y, left:right], np.int32(y)
        for x in range(len(last_rows)):
            above, below = row[x], last_rows[x]
            last_rows[x] = below = current_row if above == current_row else below
            row[x] = (
                below if np.int32(below - current_row) < np.int32(current_row - above) else above
            )


@compile_kernel
def _compute_lower_envelope(
    rows: Array, y: int, start: int, end: int, columns: Array, intercepts: Array
) -> int:
    """Store the columns that are nearest to some pixel of row `y`, and return their count.

    From x, the squared distance to a column's foreground pixel is x² - 2 x column + intercept.
    """
    # Unsigned indices avoid Numba's check for negative indices.
    count, one, two = np.uint64(0), np.uint64(1), np.uint64(2)
    for x in range(start, end):
        row = rows[np.uint64(x)]
        if row < 0:
            continue
        intercept = float(x * x + (row - y) * (row - y))
        while count > one and (intercepts[count - one] - intercepts[count - two]) * (
            x - columns[count - one]
        ) > (intercept - intercepts[count - one]) * (columns[count - one] - columns[count - two]):
            count -= one
        columns[count], intercepts[count] = x, intercept
        count += one
    return np.int64(count)  # type: ignore[return-value]


@compile_reduction_kernel
def _sum_false_positives(
    normalized: Array,
    rows: Array,
    y: int,
    start: int,
    end: int,
    columns: Array,
    intercepts: Array,
    distance_weights: Array,
    errors: Array,
) -> float:
    """Sum the errors of a background run, and copy nearby foreground errors into `errors`."""
    false_positives, values, max_table_index = 0.0, normalized[y], len(distance_weights) - 1
    for index in range(len(columns)):
        column, intercept, stop = int(columns[index]), int(intercepts[index]), end
        if index + 1 < len(columns):  # ties resolve to the left, as in SciPy
            intersection = (intercepts[index + 1] - intercepts[index]) / (
                2 * (columns[index + 1] - columns[index])
            )
            stop = min(math.floor(intersection) + 1, end)
        for x in range(start, stop):
            squared_distance = x * (x - 2 * column) + intercept
            false_positives += (
                values[np.uint64(x)]
                * distance_weights[np.uint64(min(squared_distance, max_table_index))]
            )
            if squared_distance <= _MAX_SMOOTHED_SQUARED_DISTANCE:
                errors[x] = 1 - normalized[rows[column], column]
        start = max(start, stop)
    return false_positives


@compile_reduction_kernel
def _smooth_row(padded: Array, taps: Array, smoothed: Array) -> None:
    for x in range(len(smoothed)):
        total = 0.0
        for i in range(2 * _RADIUS + 1):
            total += taps[i] * padded[x + i]
        smoothed[x] = total


@compile_reduction_kernel
def _sum_false_negatives(
    normalized: Array, mask: Array, window: Array, y: int, taps: Array
) -> float:
    total = 0.0
    above = window[(y - 3) % 7], window[(y - 2) % 7], window[(y - 1) % 7]
    middle, below = window[y % 7], (window[(y + 1) % 7], window[(y + 2) % 7], window[(y + 3) % 7])
    for x in range(len(normalized)):
        smoothed = taps[3] * middle[x] + taps[2] * (above[2][x] + below[0][x])
        smoothed += taps[1] * (above[1][x] + below[1][x]) + taps[0] * (above[0][x] + below[2][x])
        error = 1 - normalized[x]
        total += (error if error < smoothed else smoothed) * mask[x]
    return total


@compile_reduction_kernel
def _sum_weighted_errors(
    normalized: Array,
    mask: Array,
    bounding_box: tuple[int, int, int, int],
    nearest_rows: Array,
    scratch: Array,
    taps: Array,
    distance_weights: Array,
) -> tuple[float, float]:
    """Return the weighted error sums of the foreground and of the background."""
    height, width = mask.shape
    top, bottom, left, right = bounding_box
    _find_nearest_rows(mask, left, right, nearest_rows)
    columns, intercepts, padded = scratch[0], scratch[1], scratch[2]
    errors = padded[_RADIUS:]  # the error of each pixel's nearest foreground pixel
    window = scratch[3:]  # ring buffer of horizontally smoothed error rows
    false_negatives = false_positives = 0.0
    for y in range(height + _RADIUS):
        x = int(np.int64(0))  # a literal would compile `_sum_false_positives` twice
        while y < height and x < width:
            start, mask_row, values, rows = x, mask[y], normalized[y], nearest_rows[y]
            x = max(x, left) if top <= y < bottom else width
            while x < right and not mask_row[np.uint64(x)]:
                x += 1
            x = width if x >= right else x
            # The foreground pixels at the ends of a run bound the candidate columns.
            count = _compute_lower_envelope(
                rows, y, max(start - 1, left), min(x + 1, right), columns, intercepts
            )
            false_positives += _sum_false_positives(
                normalized, rows, y, start, x, columns[:count], intercepts, distance_weights, errors
            )
            while x < right and mask_row[np.uint64(x)]:
                errors[np.uint64(x)] = 1 - values[np.uint64(x)]
                x += 1
        if y >= height:
            window[y % len(window)] = 0
        elif top - _RADIUS <= y < bottom + _RADIUS:
            _smooth_row(padded[left:], taps, window[y % len(window), : right - left])
        completed_row = y - _RADIUS
        if top <= completed_row < bottom:
            false_negatives += _sum_false_negatives(
                normalized[completed_row, left:right],
                mask[completed_row, left:right],
                window,
                completed_row,
                taps,
            )
    return false_negatives, false_positives
