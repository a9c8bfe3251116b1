"""Convert Pillow's modes to RGB or RGBA, parse colors, and composite transparent images."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from colorsal._image import color_spaces, icc, validation
from colorsal._image.decoding import StoredImage

_SIGNED_SAMPLE_FORMAT = 2


def convert_to_rgb(stored: StoredImage) -> tuple[Image.Image, icc.SrgbConversion | None]:
    """Return an RGB or RGBA image, and the conversion to sRGB that is still to be applied."""
    profile = color_spaces.resolve_profile(stored)
    image = _convert_to_8_bits(stored)
    is_built_profile = profile is not None and profile is not stored.image.info.get("icc_profile")
    if is_built_profile and image.mode != "CMYK":  # built profiles are RGB, even for gray images
        mode = "RGBA" if image.has_transparency_data else "RGB"
    elif image.has_transparency_data:
        mode = "LA" if image.mode in ("1", "L", "LA", "La") else "RGBA"
    else:
        mode = image.mode if image.mode in ("CMYK", "L") else "RGB"
    image = image if image.mode == mode else image.convert(mode)
    if mode in ("LA", "RGBA"):
        image = remove_opaque_alpha(image)
        mode = image.mode
    conversion = icc.build_srgb_conversion(profile, mode.replace("LA", "L")) if profile else None
    if mode.startswith("RGB"):
        return image, conversion
    if not conversion:
        return image.convert("RGBA" if mode == "LA" else "RGB"), None
    converted = conversion.transform.apply(image.convert("L") if mode == "LA" else image)
    if mode == "LA":
        converted.putalpha(image.getchannel("A"))
    return converted, None


def remove_opaque_alpha(image: Image.Image) -> Image.Image:
    """Convert RGBA to RGB, or LA to L, if alpha is 255 everywhere."""
    is_opaque = image.getchannel("A").getextrema()[0] == 255
    return image.convert(image.mode[:-1]) if is_opaque else image


def parse_color(color: str | Sequence[int]) -> tuple[int, ...]:
    """Return (red, green, blue) for a color name, a hex string or three integers in 0..255."""
    from PIL import ImageColor

    with suppress(ValueError, TypeError):
        values: Any = color
        if isinstance(color, str):
            values = map(int, color.split(",")) if color[:1].isdigit() else ImageColor.getrgb(color)
        if len(rgb := tuple(bytes(list(values)))) == 3:
            return rgb
    raise ValueError(
        "a color must be a name, a hex string or three integers in 0..255"
        f" (white, #20c0ff or 32,192,255), got {color!r}"
    )


def composite_on_background(color: str | tuple[int, ...], image: Image.Image) -> Image.Image:
    """Composite an RGBA image on a solid color. An image without alpha is returned unchanged."""
    if image.mode != "RGBA":
        return image
    composite = Image.new("RGB", image.size, color)
    composite.paste(image, mask=image)
    return composite


def clear_transparent_pixels(image: Image.Image) -> None:
    """Set the color of an RGBA image to black where alpha is 0, in place."""
    image.paste((0, 0, 0, 0), mask=image.getchannel("A").point([255] + [0] * 255))


def _convert_to_8_bits(stored: StoredImage) -> Image.Image:
    """Scale a gray image with more than 8 bits per sample, which `Image.convert` would clip."""
    image, bit_depths = stored.image, stored.tags.get(Tag.BitsPerSample)
    # Signed samples have no standard black level, but Pillow saves mode "I" as signed 32 bits.
    if _SIGNED_SAMPLE_FORMAT in stored.tags.get(Tag.SampleFormat, ()) and bit_depths != (32,):
        raise OSError("unsupported TIFF variant: signed samples")
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.asarray(image)
    if image.mode == "I":
        if (minimum := values.min()) < 0 or values.max() > 65535:
            raise ValueError(
                f"the values of a 32-bit image must be in 0..65535, got {minimum}..{values.max()}"
            )
        values = values.astype(np.uint16)
    normalized = validation.normalize_dtype(values)
    if bit_depths == (12,):
        normalized = normalized * (65535 / 4095)
    gray = Image.fromarray(validation.convert_to_uint8(normalized))
    if "transparency" in image.info:
        gray.putalpha(Image.fromarray(values != image.info["transparency"]))
    return gray
