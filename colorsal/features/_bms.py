"""Boolean map based saliency (Zhang and Sclaroff 2013), with its fixation prediction parameters.

A Boolean map is a flat uint64 bitset with `_ROW_WORDS` words per row, in which pixel x is bit
x % 64 of word x // 64. Zero padding follows each row, and `_PADDING_ROWS` precede and follow the
image, so that no neighbor access needs a bounds check.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from colorsal._image import lab, resampling, validation
from colorsal._util.jit import compile_kernel
from colorsal._util.types import Array, Map
from colorsal.features._master_map import normalize_maps

# The paper's parameters. Lengths are in pixels of the resized image.
_WIDTH = 600
_THRESHOLD_STEP = 8
_OPENING_RADIUS = 2
_ATTENTION_DILATION_RADIUS = 3
_MEAN_DILATION_WIDTH = 23
_BLUR_SIGMA = 20

_MAX_HEIGHT = 2400  # bounds time and memory: a taller image is resized to less than `_WIDTH`
_STRIP_HEIGHT = 24  # keeps the float32 intermediates in the L2 cache
_BLUR_STRIDE = 6  # the blur is evaluated at this spacing, and then interpolated
_FIXED_POINT_SCALE = 2**23  # the sum of 192 weights of at most 1 fits in int32
_ROW_WORDS = (_WIDTH + _ATTENTION_DILATION_RADIUS) // 64 + 1
_PADDING_ROWS = _ATTENTION_DILATION_RADIUS
_PADDING_WORDS = _PADDING_ROWS * _ROW_WORDS
_ZERO, _ONE = np.uint64(0), np.uint64(1)


def compute_bms_map(image: Array) -> Map:
    """Return the saliency map, as float32 (H, W) in 0..1."""
    rgb = validation.convert_to_uint8(validation.validate_rgb(image))
    levels = np.concatenate([quantize_lab(strip) for strip in iter_resized_strips(rgb)], axis=1)
    attention = sum_attention_maps(levels)
    for _ in range(2):  # each pass processes one axis and transposes
        attention = _dilate_rows(attention, _MEAN_DILATION_WIDTH).T
    vertical, horizontal = (_build_blur_filter(length) for length in attention.shape)
    blurred = resampling.apply_separable_filters(
        attention.astype(np.float32), [vertical], [horizontal]
    )
    return normalize_maps(resampling.resize_cubic(blurred, rgb.shape[:2]))


def iter_resized_strips(rgb: Array) -> Iterator[Array]:
    """Area-resample uint8 `rgb` to `_WIDTH`. Yield its rows as float32 in 0..1, in 8-bit steps."""
    height, width = rgb.shape[:2]
    scale = min(_WIDTH / width, _MAX_HEIGHT / height)
    new_height, new_width = max(round(height * scale), 1), max(round(width * scale), 1)
    vertical = resampling.build_area_filter(height, new_height)
    horizontal = _build_rgb_filter(width, new_width)
    for top in range(0, new_height, _STRIP_HEIGHT):
        strip_filter = resampling.Filter(*(array[top : top + _STRIP_HEIGHT] for array in vertical))
        columns = resampling.filter_rows(rgb.reshape(1, height, -1), strip_filter, transposed=True)
        strip = resampling.filter_rows(columns, horizontal, transposed=True)
        np.rint(strip, out=strip)  # float error must not split a constant region at a threshold
        strip *= np.float32(1 / 255)
        yield strip.reshape(-1, new_width, 3)


def quantize_lab(rgb: Array) -> Array:
    """Return uint8 (3, H, W): how many of the thresholds 0, 8, ... 248 each Lab value exceeds."""
    levels = np.empty((3, *rgb.shape[:2]), np.uint8)
    _count_exceeded_thresholds(lab.convert_to_lab(rgb).reshape(-1), levels.reshape(3, -1))
    return levels


def sum_attention_maps(levels: Array) -> Array:
    """Return the sum of the L2-normalized attention maps of `levels`, in int32 fixed point."""
    height, width = levels.shape[1:]
    pixels = np.zeros((2, height + 2 * _PADDING_ROWS, 64 * _ROW_WORDS), bool)
    pixels[:, _PADDING_ROWS:-_PADDING_ROWS, :width] = True
    pixels[1, _PADDING_ROWS + 1 : -_PADDING_ROWS - 1, 1 : width - 1] = False
    domain, border = np.packbits(pixels.reshape(2, -1), 1, bitorder="little").view("<u8")
    differences = np.zeros(pixels.shape[1:], np.int32)
    stack = np.empty(4 * 32 * len(domain), np.uint32)  # at most 4 pushes for each run of set bits
    for channel in levels:
        # Thresholds outside the channel's range give constant maps, which surround nothing.
        maps = _threshold_channel(channel, int(channel.min()), int(channel.max()), len(domain))
        for complements in (maps[::-1] ^ domain, maps):
            _accumulate_attention(complements, domain, border, stack, differences.reshape(-1))
    _integrate_rows(differences)
    return differences[_PADDING_ROWS:-_PADDING_ROWS, :width]


def _dilate_rows(values: Array, width: int) -> Array:
    """Return the maximum over a centered window of `width` rows, in O(log(width)) passes."""
    result, window = np.pad(values, [(width // 2, width // 2), (0, 0)]), 1
    while step := min(window, width - window):
        result, window = np.maximum(result[step:], result[:-step]), window + step
    return result


@lru_cache(maxsize=64)
def _build_rgb_filter(length: int, new_length: int) -> resampling.Filter:
    """Return an area filter along an axis of interleaved R, G and B samples."""
    taps, weights, _ = resampling.build_area_filter(length, new_length)
    taps = (3 * taps[:, None] + np.arange(3)[:, None]).reshape(3 * new_length, -1)
    return resampling.build_normalized_filter(taps, weights.repeat(3, axis=0))


@lru_cache(maxsize=64)
def _build_blur_filter(length: int) -> resampling.Filter:
    """Return a Gaussian filter with reflected borders and one output per `_BLUR_STRIDE` inputs."""
    count = -(-length // _BLUR_STRIDE)
    centers = (np.arange(count)[:, None] + 0.5) * length / count - 0.5
    taps = np.rint(centers).astype(int) + np.arange(-3 * _BLUR_SIGMA, 3 * _BLUR_SIGMA + 1)
    weights = np.exp(-0.5 * ((taps - centers) / _BLUR_SIGMA) ** 2)
    reflected = np.minimum(taps % (2 * length), (-1 - taps) % (2 * length))
    return resampling.build_normalized_filter(reflected, weights)


@compile_kernel
def _count_exceeded_thresholds(colors: Array, levels: Array) -> None:
    """Scale interleaved Lab to the integers 0..255, and divide by the step, rounding up."""
    offset = _THRESHOLD_STEP - 0.5
    for i in range(levels.shape[1]):
        lightness = colors[3 * i] * np.float32(2.55) + np.float32(offset)
        levels[0, i] = np.int32(lightness) // _THRESHOLD_STEP
        levels[1, i] = np.int32(colors[3 * i + 1] + np.float32(128 + offset)) // _THRESHOLD_STEP
        levels[2, i] = np.int32(colors[3 * i + 2] + np.float32(128 + offset)) // _THRESHOLD_STEP


@compile_kernel
def _threshold_channel(levels: Array, min_level: int, max_level: int, word_count: int) -> Array:
    """Return the bitsets `levels >= level` for `level` from `max_level` down to `min_level + 1`."""
    maps = np.zeros((max_level - min_level + 1, word_count), np.uint64)
    for y in range(len(levels)):
        row, row_start = levels[y], (y + _PADDING_ROWS) * _ROW_WORDS
        for bit in range(64):  # the outer loop, so that consecutive stores are independent
            word_index, mask = np.uint64(row_start), _ONE << np.uint64(bit)
            for x in range(np.uint64(bit), np.uint64(len(row)), np.uint64(64)):
                maps[np.uint64(max_level - row[x]), word_index] |= mask
                word_index += _ONE
    for index in range(1, len(maps) - 1):
        current, previous = maps[index], maps[index - 1]
        for i in range(word_count):
            current[i] |= previous[i]
    return maps[:-1]


@compile_kernel
def _accumulate_attention(
    complements: Array, domain: Array, border: Array, stack: Array, differences: Array
) -> None:
    """Add the vertical differences of each normalized attention map to `differences`.

    `complements` holds the complements of the Boolean maps, each a subset of the next, and is
    overwritten. Opening preserves the order, so each flood fill continues from the previous one.
    """
    map_count, word_count = complements.shape
    surrounded = np.empty((map_count, word_count), np.uint64)
    buffers = np.zeros((4, word_count), np.uint64)
    reached, opened, attention, buffer = buffers[0], buffers[1], buffers[2], buffers[3]
    for index in range(map_count - 1, -1, -1):
        complement, surrounded_ones = complements[index], surrounded[index]
        _dilate_bitset(complement, _OPENING_RADIUS, ~_ZERO, domain, buffer, opened)  # erosion
        _dilate_bitset(opened, _OPENING_RADIUS, _ZERO, domain, buffer, opened)
        _flood_fill(opened, border, reached, stack)
        for i in range(word_count):
            complement[i], surrounded_ones[i] = opened[i] ^ domain[i], opened[i] ^ reached[i]
    reached.fill(0)
    for index in range(map_count):
        complement, surrounded_ones = complements[index], surrounded[index]
        _flood_fill(complement, border, reached, stack)
        for i in range(word_count):
            attention[i] = complement[i] ^ reached[i] | surrounded_ones[i]
        _dilate_bitset(attention, _ATTENTION_DILATION_RADIUS, _ZERO, domain, buffer, attention)
        _add_vertical_differences(attention, differences)


@compile_kernel
def _dilate_bitset(
    bitset: Array, radius: int, xor_mask: np.uint64, domain: Array, buffer: Array, output: Array
) -> None:
    """Dilate by a square of `radius` 2 or 3, then apply `xor_mask`. `output` may be `bitset`."""
    shift, following, centers = np.uint64(radius), bitset[2:], bitset[1:]
    dilated_words = buffer[1:]
    for i in range(len(following)):
        left, word, right = bitset[i], centers[i], following[i]
        dilated_words[i] = (
            (word | word << 1 | word << 2 | word << shift | word >> 1 | word >> 2 | word >> shift)
            | (left >> 63 | left >> 62 | left >> (64 - radius))
            | (right << 63 | right << 62 | right << (64 - radius))
        )
    top, bottom = buffer[(3 - radius) * _ROW_WORDS :], buffer[(3 + radius) * _ROW_WORDS :]
    for i in range(len(output) - 2 * _PADDING_WORDS):
        word = top[i] | bottom[i]
        for row in range(1, 6):
            word |= buffer[i + row * _ROW_WORDS]
        output[i + _PADDING_WORDS] = (word ^ xor_mask) & domain[i + _PADDING_WORDS]


@compile_kernel
def _flood_fill(mask: Array, border: Array, reached: Array, stack: Array) -> None:
    """Extend `reached` to all pixels of `mask` that are 4-connected to `border` within `mask`."""
    stride = np.uint64(_ROW_WORDS)
    for scan_index in range(np.uint64(_PADDING_WORDS), np.uint64(len(mask) - _PADDING_WORDS)):
        if mask[scan_index] == reached[scan_index]:
            continue
        stack[0], size = scan_index, _ONE
        while size:
            size -= _ONE
            i = np.uint64(stack[size])
            left, right, above, below = i - _ONE, i + _ONE, i - stride, i + stride
            seeds = border[i] | reached[above] | reached[below] | reached[i] << 1 | reached[i] >> 1
            unreached = mask[i] ^ reached[i]
            seeds = (seeds | reached[left] >> 63 | reached[right] << 63) & unreached
            if not seeds:
                continue
            filled = _fill_runs(seeds, unreached)
            reached[i] |= filled
            # Push only the neighbors that the scan has passed. It will visit the others.
            for j, contact in (
                (left, filled << 63),
                (right, filled >> 63),
                (above, filled),
                (below, filled),
            ):
                stack[size] = j
                size += np.uint64((j <= scan_index) & (contact & (mask[j] ^ reached[j]) != 0))


@compile_kernel
def _fill_runs(seeds: np.uint64, mask: np.uint64) -> np.uint64:
    """Return the runs of set bits in `mask` that contain a bit of `seeds`."""
    filled = ((mask + seeds) ^ mask) & mask | seeds  # the carry fills toward the high bits
    for exponent in range(6):  # a Kogge-Stone prefix fills toward the low bits
        filled |= mask & filled >> (1 << exponent)
        mask &= mask >> (1 << exponent)
    return filled


@compile_kernel
def _add_vertical_differences(attention: Array, differences: Array) -> None:
    pixel_count = 0
    for word in attention:
        pixel_count += _count_bits(word)
    if not pixel_count:
        return
    weight, current = round(_FIXED_POINT_SCALE / np.sqrt(pixel_count)), attention[_ROW_WORDS:]
    for i in range(len(current)):
        edges = current[i] ^ attention[i]
        while edges:
            bit = _count_bits(~edges & (edges - _ONE))
            sign = 2 * np.int64(current[i] >> bit & _ONE) - 1
            differences[np.uint64(64 * (i + _ROW_WORDS) + bit)] += sign * weight
            edges &= edges - _ONE


@compile_kernel
def _count_bits(word: np.uint64) -> int:
    """Return the population count. LLVM compiles this idiom to one instruction."""
    word -= word >> 1 & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + (word >> 2 & np.uint64(0x3333333333333333))
    word = (word + (word >> 4)) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return int(np.int64(word * np.uint64(0x0101010101010101) >> 56))


@compile_kernel
def _integrate_rows(differences: Array) -> None:
    """An in-place `np.cumsum` along axis 0, which vectorizes."""
    for y in range(1, len(differences)):
        current, previous = differences[y], differences[y - 1]
        for x in range(len(current)):
            current[x] += previous[x]
