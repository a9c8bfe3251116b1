"""Color, texture and border statistics of regions, from one pass over the even rows.

All statistics are invariant to horizontal flips.
"""

from typing import NamedTuple

import numpy as np

from colorsal._util.jit import compile_gil_kernel, compile_kernel
from colorsal._util.types import Array

# Each uint64 packs three 21-bit prefix sums, which is enough for rows of 4,096 pixels.
_FIELD_BITS = np.uint64(21)
_FIELD_MASK = np.uint64(2**21 - 1)
_WORD_COUNT = 4
_MARGIN = 3
TEXTURE_COUNT = 3 * _WORD_COUNT - 4


class RegionStatistics(NamedTuple):
    sums: Array  # red, green, blue, the textures, the vertical gradient and the pixel count
    extents: Array  # the minimum and maximum of x, then of y
    contacts: Array  # the pixel count on the left, right, top and bottom image edges
    borders: Array  # by region pair: vertical length, length with the first below, gradient sum


def compute_region_statistics(rgb: Array, labels: Array, region_count: int) -> RegionStatistics:
    # Allocate outside the kernels, since each array type there increases the compilation time.
    height, width = labels.shape
    sums = np.zeros((region_count, 3 * _WORD_COUNT + 1), np.uint32)
    extents = np.full((region_count, 4), (width, 0, height, 0), np.int32)
    contacts = np.zeros((region_count, 4), np.float32)
    borders = np.zeros((region_count, region_count, 3), np.int32)
    scratch = (
        np.empty((4, 4, width + 2 * _MARGIN), np.int16),
        np.empty((_WORD_COUNT, width), np.uint64),
        np.zeros((width + 1, _WORD_COUNT), np.uint64),
        np.zeros(width + 1, np.uint32),
    )
    _accumulate_rows(rgb.reshape(height, -1), labels, sums, extents, borders, scratch)
    _count_edge_contacts(labels, contacts)
    return RegionStatistics(sums, extents, contacts, borders)


@compile_kernel
def _split_planes(rgb: Array, planes: Array) -> None:
    """Write one row's red, green, blue and gray planes, padded with the edge pixels."""
    width = len(rgb) // 3
    red, green, blue = planes[0, _MARGIN:], planes[1, _MARGIN:], planes[2, _MARGIN:]
    for x in range(width):
        red[x], green[x], blue[x] = rgb[3 * x], rgb[3 * x + 1], rgb[3 * x + 2]
    gray = planes[3, _MARGIN:]
    for x in range(width):
        gray[x] = (red[x] + 2 * green[x] + blue[x]) >> 2
    for plane in range(4):
        for x in range(_MARGIN):
            planes[plane, x] = planes[plane, _MARGIN]
            planes[plane, _MARGIN + width + x] = planes[plane, _MARGIN + width - 1]


@compile_kernel
def _compute_distance(first: int, second: int) -> np.int16:
    return np.int16(abs(np.int16(first - second)))


@compile_kernel
def _compute_gradient(row: Array, x: int, other_row: Array, other_x: int) -> np.int16:
    red = _compute_distance(row[0, x], other_row[0, other_x])
    green = _compute_distance(row[1, x], other_row[1, other_x])
    return max(red, green, _compute_distance(row[2, x], other_row[2, other_x]))


@compile_kernel
def _pack_fields(first: np.int16, second: np.int16, third: np.int16) -> np.uint64:
    return (
        np.uint64(first)
        | np.uint64(second) << _FIELD_BITS
        | np.uint64(third) << (_FIELD_BITS + _FIELD_BITS)
    )


@compile_kernel
def _compute_row_features(
    row: Array, above: Array, below: Array, previous: Array, words: Array
) -> None:
    """Write the packed features of `row`. Pixel x is at index x + 3, to avoid negative indices."""
    width = words.shape[1]
    gray, up, down = row[3], above[3], below[3]
    for x in range(width):
        words[0, x] = _pack_fields(row[0, x + 3], row[1, x + 3], row[2, x + 3])
    for x in range(width):
        neighbor_sum = gray[x + 2] + gray[x + 4] + up[x + 3] + down[x + 3]
        horizontal = _compute_distance(gray[x + 2], gray[x + 4])
        vertical = _compute_distance(up[x + 3], down[x + 3])
        words[1, x] = _pack_fields(
            horizontal, vertical, np.int16(_compute_distance(neighbor_sum, 4 * gray[x + 3]) >> 1)
        )
    for x in range(width):
        diagonal = _compute_distance(up[x + 2], down[x + 4]) + _compute_distance(
            up[x + 4], down[x + 2]
        )
        coarse = _compute_distance(gray[x] + gray[x + 1], gray[x + 5] + gray[x + 6])
        words[2, x] = _pack_fields(diagonal, coarse, np.int16(diagonal > 48))
    for x in range(width):
        hue = _compute_distance(row[0, x + 1] - row[2, x + 1], row[0, x + 5] - row[2, x + 5])
        is_flat = np.int16(
            _compute_distance(gray[x + 2], gray[x + 4]) + _compute_distance(up[x + 3], down[x + 3])
            < 3
        )
        words[3, x] = _pack_fields(hue, is_flat, _compute_gradient(row, x + 3, previous, x + 3))


@compile_kernel
def _compute_prefix_sums(words: Array, prefix_sums: Array) -> None:
    first = second = third = fourth = np.uint64(0)
    for x in range(words.shape[1]):
        first, second = first + words[0, x], second + words[1, x]
        third, fourth = third + words[2, x], fourth + words[3, x]
        prefix_sums[x + 1, 0], prefix_sums[x + 1, 1] = first, second
        prefix_sums[x + 1, 2], prefix_sums[x + 1, 3] = third, fourth


@compile_kernel
def _accumulate_rows(
    rgb: Array,
    labels: Array,
    sums: Array,
    extents: Array,
    borders: Array,
    scratch: tuple[Array, ...],
) -> None:
    height, width = labels.shape
    ring_buffer, words, prefix_sums, run_starts = scratch
    for y in range(0, height, 2):
        last_y, previous_y = min(y + 1, height - 1), max(y - 2, 0)
        for new_y in range(y, last_y + 1):
            _split_planes(rgb[new_y], ring_buffer[new_y % 4])
        row, row_labels, previous_labels = ring_buffer[y % 4], labels[y], labels[previous_y]
        _compute_row_features(
            row,
            ring_buffer[max(y - 1, 0) % 4],
            ring_buffer[last_y % 4],
            ring_buffer[previous_y % 4],
            words,
        )
        _compute_prefix_sums(words, prefix_sums)

        run_count = np.uint64(1)  # runs in which both rows of labels are constant
        for x in range(width - 1):
            run_starts[run_count] = x + 1
            run_count += np.uint64(
                (row_labels[x] != row_labels[x + 1])
                | (previous_labels[x] != previous_labels[x + 1])
            )
        run_starts[run_count] = width
        for run in range(run_count):
            start, end = run_starts[run], run_starts[run + 1]
            region = row_labels[start]
            upper_region = previous_labels[start]
            right_region = row_labels[np.uint32(min(end, width - 1))]
            for word in range(_WORD_COUNT):
                total = prefix_sums[end, word] - prefix_sums[start, word]
                sums[region, 3 * word] += total & _FIELD_MASK
                sums[region, 3 * word + 1] += total >> _FIELD_BITS & _FIELD_MASK
                sums[region, 3 * word + 2] += total >> (_FIELD_BITS + _FIELD_BITS)
            sums[region, 3 * _WORD_COUNT] += end - start
            extents[region, 0] = min(extents[region, 0], start)
            extents[region, 1] = max(extents[region, 1], end)
            extents[region, 2], extents[region, 3] = min(extents[region, 2], y), last_y + 1
            borders[region, upper_region, 1] += end - start
            borders[region, upper_region, 2] += total >> (_FIELD_BITS + _FIELD_BITS)
            borders[region, right_region, 0] += 2
            borders[region, right_region, 2] += 2 * _compute_gradient(row, end + 1, row, end + 4)


@compile_gil_kernel
def _count_edge_contacts(labels: Array, contacts: Array) -> None:
    """Count at an inset of 2% from the image edges, which skips thin frames."""
    height, width = labels.shape
    inset = min(height, width) // 50
    for y in range(height):
        contacts[labels[y, inset], 0] += 1
        contacts[labels[y, width - 1 - inset], 1] += 1
    for x in range(width):
        contacts[labels[inset, x], 2] += 1
        contacts[labels[height - 1 - inset, x], 3] += 1
