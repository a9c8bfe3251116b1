"""Input sizes and normalization of the backbones. This module does not import torch."""

import math

import numpy as np
from PIL import Image

from colorsal._image import validation
from colorsal._util.types import Array

# Of the red, green and blue values in 0..1.
IMAGENET_MEAN = 0.485, 0.456, 0.406
IMAGENET_STD = 0.229, 0.224, 0.225

DINO_PATCH_SIZE = 14
DEFAULT_PATCH_COUNT = 24 * 32  # 448×336 pixels for a 4:3 image


def compute_dino_input_size(
    height: int, width: int, patch_count: int = DEFAULT_PATCH_COUNT
) -> tuple[int, int]:
    """Return the height and width that have about `patch_count` patches and the same aspect."""
    row_count = min(max(round(math.sqrt(patch_count * height / width)), 12), 64)
    return DINO_PATCH_SIZE * row_count, DINO_PATCH_SIZE * round(patch_count / row_count)


def resize_input(rgb: Array, size: tuple[int, int]) -> Array:
    """Return `rgb` as uint8 (1, H, W, 3), where `size` is (H, W)."""
    image = Image.fromarray(validation.convert_to_uint8(rgb))
    return np.array(image.resize(size[::-1], Image.Resampling.BICUBIC))[None]
