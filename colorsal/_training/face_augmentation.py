"""Random training views for the face head: mosaics with varied scale, skin tone and exposure."""

from collections.abc import Callable, Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from colorsal._util.types import Array

# The rows and columns of a mosaic, and the probability of each layout.
_LAYOUTS = {(1, 1): 0.3, (1, 2): 0.15, (2, 1): 0.07, (1, 3): 0.12, (3, 1): 0.06, (2, 2): 0.3}
_MAX_ASPECT = 4.0  # of the image that a square view stands for
_PLAIN_TILE_PROBABILITY = 0.04
_NEGATIVE_TILE_PROBABILITY = 0.35
_SKIN_CHROMA_SIGMA = 0.045
_SKIN_GAIN_RANGE = 0.28, 1.3  # most faces in public datasets are light, so most gains darken


class FaceExample(NamedTuple):
    image: Image.Image  # RGB
    boxes: Array  # (N, 4): left, top, right and bottom in pixels


def render_plain_view(example: FaceExample, side_length: int) -> FaceExample:
    return _resize_region(example, np.array([0, 0, *example.image.size]), (side_length,) * 2)


def render_random_view(
    positives: Sequence[Callable[[], FaceExample]],
    negatives: Sequence[Callable[[], FaceExample]],
    side_length: int,
    rng: np.random.Generator,
) -> FaceExample:
    """Return a square mosaic. `positives` load examples with faces, and `negatives` without."""
    row_count, column_count = list(_LAYOUTS)[rng.choice(len(_LAYOUTS), p=list(_LAYOUTS.values()))]
    aspect = (column_count / row_count) ** rng.uniform(0.3, 1) * np.exp(rng.normal(0.1, 0.35))
    aspect = np.clip(aspect, 1 / _MAX_ASPECT, _MAX_ASPECT)
    view, boxes = Image.new("RGB", (side_length, side_length)), [np.zeros((0, 4))]
    rows, columns = (_split_length(side_length, n, rng) for n in (row_count, column_count))
    for (top, bottom), (left, right) in product(rows, columns):
        size, draw = (right - left, bottom - top), rng.random()
        if draw < _PLAIN_TILE_PROBABILITY:
            color = np.clip(rng.uniform(0, 280) + rng.normal(0, 12, 3), 0, 255).astype(int)
            view.paste(tuple(color.tolist()), (left, top, right, bottom))
            continue
        pool = negatives if negatives and draw > 1 - _NEGATIVE_TILE_PROBABILITY else positives
        example = pool[int(rng.integers(len(pool)))]()
        tile = _resize_region(
            example, _sample_region(example, aspect * size[0] / size[1], rng), size
        )
        tile = _recolor_example(_mirror_example(tile) if rng.random() < 0.5 else tile, rng)
        view.paste(tile.image, (left, top))
        boxes.append(tile.boxes + np.array([left, top, left, top]))
    return FaceExample(view, np.concatenate(boxes))


def _split_length(length: int, count: int, rng: np.random.Generator) -> list[tuple[int, int]]:
    edges = np.r_[0, rng.uniform(0.7, 1.3, count).cumsum()]
    return list(pairwise((edges * length / edges[-1]).round().astype(int).tolist()))


def _sample_region(example: FaceExample, aspect: float, rng: np.random.Generator) -> Array:
    """Return a random box of `aspect`, which contains one of the faces if that fits."""
    image_size = np.array(example.image.size)
    size = np.minimum(image_size, image_size[::-1] * (aspect, 1 / aspect))
    if not len(example.boxes):
        size *= rng.uniform(0.5, 1)
        corner = rng.random(2) * (image_size - size)
        return np.asarray(np.r_[corner, corner + size])
    start, end = example.boxes[rng.integers(len(example.boxes))].reshape(2, 2)
    min_scale = np.clip(1.3 * ((end - start) / size).max(), 0.25, 1)
    size *= min_scale ** (rng.random() ** 2)
    corner = np.clip(end - size + rng.random(2) * (size - end + start), 0, image_size - size)
    return np.asarray(np.r_[corner, corner + size])


def _resize_region(example: FaceExample, region: Array, size: tuple[int, int]) -> FaceExample:
    """Faces whose centers lie outside `region` are dropped."""
    left, top, right, bottom = np.clip(region, 0, example.image.size * 2).tolist()
    image = example.image.resize(size, Image.Resampling.BILINEAR, (left, top, right, bottom))
    corners = (example.boxes.reshape(-1, 2, 2) - (left, top)) * size / (right - left, bottom - top)
    centers = corners.mean(1)
    return FaceExample(image, corners[((centers > 0) & (centers < size)).all(1)].reshape(-1, 4))


def _mirror_example(example: FaceExample) -> FaceExample:
    boxes = example.boxes.copy()
    boxes[:, ::2] = example.image.width - example.boxes[:, 2::-2]
    return FaceExample(ImageOps.mirror(example.image), boxes)


def _recolor_example(example: FaceExample, rng: np.random.Generator) -> FaceExample:
    pixels = np.asarray(example.image, np.float32) / 255
    if len(example.boxes) and rng.random() < 0.45:
        pixels = _scale_skin_tone(pixels, example.boxes, rng)
    if rng.random() < 0.7:
        gray = pixels @ np.full((3, 3), 1 / 3, np.float32)
        saturation = float(np.exp(rng.normal(0, 0.25)) * (rng.random() > 0.08))
        gains = np.exp(rng.normal(-0.05, 0.22) + rng.normal(0, 0.04, 3) * (saturation > 0))
        pixels = ((gray + saturation * (pixels - gray)) * gains.astype(np.float32)).clip(0, 1)
        pixels **= float(np.exp(rng.normal(0, 0.2)))
    return example._replace(image=Image.fromarray((255 * pixels.clip(0, 1) + 0.5).astype(np.uint8)))


def _scale_skin_tone(pixels: Array, boxes: Array, rng: np.random.Generator) -> Array:
    """Darken or lighten the pixels near each face that have the chromaticity of its center."""
    planes = np.ascontiguousarray(pixels.transpose(2, 0, 1))
    chroma = planes / (planes.sum(0) + 0.03)
    ys, xs = (grid.astype(np.float32) for grid in np.ogrid[: len(pixels), : pixels.shape[1]])
    weights = np.zeros(pixels.shape[:2], np.float32)
    for left, top, right, bottom in boxes.tolist():
        radii = np.hypot(
            (2 * xs + 1 - left - right) / (right - left),
            (2 * ys + 1 - top - bottom) / (bottom - top),
        )
        skin_chroma = np.median(chroma[:, radii <= max(0.6, radii.min())], 1)[:, None, None]
        distances = np.square(chroma - skin_chroma).sum(0) / _SKIN_CHROMA_SIGMA**2
        weights = np.maximum(weights, np.exp(-distances / 2) * np.clip(2.5 - 0.6 * radii, 0, 1))
    log_gains = rng.uniform(*np.log(_SKIN_GAIN_RANGE)) * np.array([1, *rng.normal(1.08, 0.06, 2)])
    gains = np.exp(weights * log_gains.astype(np.float32)[:, None, None])
    return np.asarray(planes * gains).transpose(1, 2, 0)
