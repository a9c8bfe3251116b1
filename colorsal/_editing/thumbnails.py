"""Resizes a crop to the requested output size."""

from dataclasses import dataclass

from PIL import Image

from colorsal._editing import boxes
from colorsal._editing.boxes import Box, Size
from colorsal._editing.cropping import Crop
from colorsal._image import resizing
from colorsal._image.decoded_image import DecodedImage


@dataclass(frozen=True)
class OutputSize:
    """An exact size or a longer side length. With neither, a crop keeps its size."""

    exact: Size | None = None
    longer_side: int | None = None
    enlarge: bool = False

    def compute_min_crop_size(self, aspect: float) -> Size:
        """Return the smallest crop that needs no upsampling, unless that is allowed."""
        return (None if self.enlarge else self._compute_requested_size(aspect)) or (1, 1)

    def resolve_size(self, box: Box, aspect: float) -> Size:
        width, height = boxes.get_size(box)
        size = self._compute_requested_size(aspect)
        if size is None:
            return width, height
        if self.enlarge:
            return boxes.parse_size(size)  # which applies the pixel limit
        if not self.exact:
            return size if max(size) <= max(width, height) else (width, height)
        if size[0] > width or size[1] > height:
            raise ValueError(
                f"the image is too small for size {size[0]}×{size[1]}: its largest crop of that"
                f" aspect is {width}×{height}. Pass enlarge=True or --enlarge to upsample it"
            )
        return size

    def _compute_requested_size(self, aspect: float) -> Size | None:
        if self.exact or not self.longer_side:
            return self.exact
        # From the aspect, since a box is rounded to integer coordinates.
        shorter_side = max(round(self.longer_side * min(aspect, 1 / aspect)), 1)
        return (self.longer_side, shorter_side) if aspect >= 1 else (shorter_side, self.longer_side)


def render_crop(
    image: DecodedImage, crop: Crop, size: Size, pad: tuple[int, ...] | None
) -> Image.Image:
    """`image` may have been decoded at a reduced size. With `pad`, the result is opaque."""
    if not pad:
        return resizing.resize_box(image.get_image(), image.shape, crop.box, size)
    boxes.parse_size(size)  # padding can exceed the pixel limit
    crop_size = boxes.get_size(crop.box)
    left, top, right, bottom = (
        round((edge - crop.box[index % 2]) * size[index % 2] / crop_size[index % 2])
        for index, edge in enumerate(crop.visible)
    )
    visible_size = max(right - left, 1), max(bottom - top, 1)
    visible = resizing.resize_box(image.get_image(), image.shape, crop.visible, visible_size)
    padded = Image.new("RGB", size, pad)
    padded.paste(visible, (left, top), visible if visible.mode == "RGBA" else None)
    return padded
