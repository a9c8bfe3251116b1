"""Runs the network on tiles of a long image, in which one square input would lose the subject."""

import math
from collections.abc import Callable

import numpy as np

from colorsal._image import resizing
from colorsal._util.types import Array, Map

# From an RGB array to the foreground probability, the gaze map and the faces. The maps are squares.
# A face is a row of left, top, right and bottom, as fractions of the image, and its score.
Predict = Callable[[Array], tuple[Map, Map, Array]]

_MAX_SINGLE_PASS_ASPECT = 4
_MAX_ASPECT = 40  # a longer image gets longer tiles instead of more, which bounds the time
_TILE_ASPECT = 3.5
_TILE_OVERLAP = 1 / 3
_MIN_OVERVIEW_WEIGHT = 0.2


def is_panorama(shape: tuple[int, ...]) -> bool:
    return max(shape[:2]) > _MAX_SINGLE_PASS_ASPECT * min(shape[:2])


def scale_side_length(side_length: int, shape: tuple[int, int]) -> int:
    """Return the long side of an image of `shape` at which each tile has `side_length`."""
    if not is_panorama(shape):
        return side_length
    return round(side_length * min(max(shape) / min(shape), _MAX_ASPECT) / _TILE_ASPECT)


def predict_panorama(rgb: Array, predict: Predict) -> tuple[Map, Map, Array]:
    """Return what `predict` does, with long maps. A face in two tiles is listed twice."""
    if len(rgb) <= rgb.shape[1]:
        return _predict_wide_image(rgb, predict)

    def predict_transposed(tile: Array) -> tuple[Map, Map, Array]:
        return _transpose_prediction(*predict(tile.swapaxes(0, 1)))  # the network sees it upright

    return _transpose_prediction(*_predict_wide_image(rgb.swapaxes(0, 1), predict_transposed))


def _transpose_prediction(foreground: Map, gaze: Map, faces: Array) -> tuple[Map, Map, Array]:
    return foreground.T.copy(), gaze.T.copy(), faces[:, [1, 0, 3, 2, 4]]


def _predict_wide_image(rgb: Array, predict: Predict) -> tuple[Map, Map, Array]:
    width = rgb.shape[1]
    aspect = min(width / len(rgb), _MAX_ASPECT)
    tile_fraction = _TILE_ASPECT / aspect
    tile_count = 1 + math.ceil((1 / tile_fraction - 1) / (1 - _TILE_OVERLAP))
    tile_maps, faces = [], []
    for start, tile in _split_image(rgb, tile_fraction, tile_count):
        foreground, gaze, tile_faces = predict(tile)
        # Every tile has a maximum, so tiles are compared by the certainty of their foreground
        # and the concentration of their gaze.
        confidence = np.count_nonzero(foreground > 0.9) / (np.count_nonzero(foreground > 0.1) + 1)
        tile_maps.append(np.stack([foreground, gaze / gaze.sum()]) * (confidence + 0.01) / 1.01)
        scales = np.array([tile.shape[1] / width, 1] * 2 + [1])
        faces.append(tile_faces * scales + np.array([start / width, 0] * 2 + [0]))
    foreground, gaze = _blend_tiles(tile_maps, tile_fraction)
    overview = _predict_overview(rgb, aspect, predict)
    overview_foreground, overview_gaze = (resizing.resize_map(m, gaze.shape) for m in overview)
    foreground *= _MIN_OVERVIEW_WEIGHT + (1 - _MIN_OVERVIEW_WEIGHT) * overview_foreground
    gaze *= np.sqrt(overview_gaze)
    return foreground, gaze / gaze.max(), np.concatenate(faces)


def _predict_overview(rgb: Array, aspect: float, predict: Predict) -> Array:
    """Stack the image's parts as rows of one input, in which all its objects compete."""
    row_count = round(math.sqrt(aspect / 1.5))
    row_fraction = 1 / row_count + 0.5 / aspect
    rows = [row for _, row in _split_image(rgb, row_fraction, row_count)]
    maps = predict(np.vstack(rows))[:2]
    shape = row_count * len(maps[0]), len(maps[0])
    stacked = np.stack([resizing.resize_map(values, shape) for values in maps])
    return _blend_tiles(np.split(stacked, row_count, axis=1), row_fraction)


def _split_image(rgb: Array, tile_fraction: float, count: int) -> list[tuple[int, Array]]:
    """Return evenly spaced tiles of `tile_fraction` of the width, each with its first column."""
    tile_width = max(round(tile_fraction * rgb.shape[1]), 1)
    starts = np.linspace(0, rgb.shape[1] - tile_width, count).round().astype(int).tolist()
    return [(start, rgb[:, start : start + tile_width]) for start in starts]


def _blend_tiles(tiles: list[Array], tile_fraction: float) -> Array:
    """Join the (channel, y, x) maps of the tiles from `_split_image`, fading out their ends."""
    *leading_shape, tile_width = tiles[0].shape
    width = round(tile_width / tile_fraction)
    sums, weights = np.zeros((*leading_shape, width), np.float32), np.zeros(width, np.float32)
    window = np.hanning(tile_width) + 0.01
    starts = np.linspace(0, width - tile_width, len(tiles)).round().astype(int)
    for start, tile in zip(starts, tiles, strict=True):
        sums[..., start : start + tile_width] += tile * window
        weights[start : start + tile_width] += window
    return sums / weights
