"""Places a cut-out on a background color or image."""

from typing import Any

import numpy as np
from PIL import Image

from colorsal._image import colors, reading, resizing

Backdrop = tuple[int, ...] | Image.Image


def is_color(background: Any) -> bool:
    """A string is a color unless it ends in the suffix of an image format."""
    if isinstance(background, str):
        return not reading.has_image_suffix(background)
    if isinstance(background, Image.Image) or reading.is_encoded(background):
        return False
    return np.ndim(background) < 2


def load_background(background: Any) -> Backdrop:
    if is_color(background):
        return colors.parse_color(background)
    return colors.composite_on_background("white", reading.read_image(background).get_image())


def composite_cutout(cutout: Image.Image, backdrop: Backdrop) -> Image.Image:
    """Return an RGB image. A background image is scaled to cover it, and centered."""
    if isinstance(backdrop, tuple):
        return colors.composite_on_background(backdrop, cutout)
    scale = min(backdrop.width / cutout.width, backdrop.height / cutout.height)
    width, height = (max(round(length * scale), 1) for length in cutout.size)
    left, top = (backdrop.width - width) // 2, (backdrop.height - height) // 2
    box = left, top, left + width, top + height
    output = resizing.resize_box(backdrop, backdrop.size[::-1], box, cutout.size)
    output.paste(cutout, mask=cutout)
    return output
