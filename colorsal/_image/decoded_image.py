"""The type that every image input is decoded to."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from PIL import Image

from colorsal._image import resizing, validation
from colorsal._image.decoding import Animation
from colorsal._image.icc import SrgbConversion
from colorsal._image.orientation import apply_orientation
from colorsal._util.types import Array


class DecodedImage:
    """A validated image, whose accessors return pixels in sRGB and in display orientation.

    `pixels` is an 8-bit Pillow image, which is RGBA only if it has transparency and otherwise RGB,
    or a C-contiguous (H, W, 3) array of uint8 or of float32 in 0..1. If `is_borrowed` is set, it
    belongs to the caller and is never modified.
    `shape` is the displayed (H, W) at full resolution, even if a JPEG was decoded at a lower one.

    `orientation` and `conversion` are applied to the full image only when it is requested, which a
    saliency map never does.
    """

    def __init__(
        self,
        pixels: Image.Image | Array,
        shape: tuple[int, int],
        is_borrowed: bool = True,
        orientation: int = 1,
        conversion: SrgbConversion | None = None,
        animation: Animation | None = None,
        extract_metadata: Callable[[], dict[str, object]] = dict,
    ) -> None:
        self._pixels, self.shape, self._is_borrowed = pixels, shape, is_borrowed
        self._pending_orientation, self._pending_conversion = orientation, conversion
        self._rgb_cache: dict[int | None, Array] = {}  # by `max_side`
        self.animation, self._extract_metadata = animation, extract_metadata

    @property
    def frame_count(self) -> int:
        """The number of frames in the source file's animation, or 1 for a still image."""
        return self.animation.frame_count if self.animation else 1

    @cached_property
    def metadata(self) -> dict[str, object]:
        """The `info` entries that outputs keep: "dpi", and "exif" with Artist and Copyright."""
        return self._extract_metadata()

    def get_rgb(self, max_side: int | None = None) -> Array:
        """Return (H, W, 3) pixels, composited on white and downsampled to `max_side`.

        The array must not be modified. It is uint8, or float32 for a float or uint16 array that
        is not downsampled.
        """
        if max_side not in self._rgb_cache:
            pixels = self._pixels
            if (
                isinstance(pixels, Image.Image)
                and resizing.compute_block_size(pixels.size, max_side) > 1
            ):
                rgb = resizing.downsample_in_strips(
                    pixels, max_side, self._pending_orientation, self._pending_conversion
                )
            else:
                rgb = resizing.downsample_image(self._apply_pending_transforms(), max_side)
            self._rgb_cache[max_side] = rgb
        return self._rgb_cache[max_side]

    def get_image(self) -> Image.Image:
        """Return the RGB or RGBA image, which must not be modified."""
        pixels = self._apply_pending_transforms()
        if isinstance(pixels, np.ndarray):
            return Image.fromarray(validation.convert_to_uint8(pixels))
        return pixels

    def take_image(self) -> Image.Image:
        """Transfer ownership of the pixels, as a plain `Image` with an empty `info`.

        Only borrowed pixels are copied, so this object's pixels must not be read afterwards.
        """
        image = self.get_image()
        if self._is_borrowed and image is self._pixels:
            image = image.copy()
        image.info = {}
        return image

    @cached_property
    def alpha(self) -> Array | None:
        """The alpha channel as uint8 (H, W), or None if the image is opaque."""
        if isinstance(self._pixels, np.ndarray) or self._pixels.mode != "RGBA":
            return None
        image = self.get_image()
        alpha = np.empty((image.height, image.width), np.uint8)
        for rows, strip in resizing.iter_strips(image):
            alpha[rows] = np.asarray(strip.getchannel("A"))
        return alpha if alpha.min() < 255 else None

    def _apply_pending_transforms(self) -> Image.Image | Array:
        if isinstance(self._pixels, np.ndarray):
            return self._pixels
        image = apply_orientation(self._pixels, self._pending_orientation)
        if image is not self._pixels:
            self._pixels, self._pending_orientation, self._is_borrowed = image, 1, False
        if self._pending_conversion:
            image = image.copy() if self._is_borrowed else image
            for rows, strip in resizing.iter_strips(image):
                image.paste(self._pending_conversion.convert_image(strip), (0, rows.start))
            self._pixels, self._pending_conversion, self._is_borrowed = image, None, False
        return self._pixels
