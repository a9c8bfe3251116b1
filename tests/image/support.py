"""Encoders for the tests of `colorsal._image`."""

import io
import struct
import zlib

import numpy as np
import pillow_heif
import pillow_jxl
from PIL import Image


def encode_image(values, file_format, **options):
    buffer = io.BytesIO()
    image = Image.fromarray(values) if isinstance(values, np.ndarray) else values
    if file_format == "HEIF":
        container = pillow_heif.from_pillow(image)
        for extra_image in options.pop("append_images", ()):
            container.add_from_pillow(extra_image)
        container.save(buffer, **options)
    elif file_format == "JXL":
        encoder = pillow_jxl.Encoder(
            image.mode,
            lossless=True,
            quality=100,
            decoding_speed=0,
            effort=1,
            use_container=bool(options),
            use_original_profile=True,
            num_threads=0,
        )
        return encoder(image.tobytes(), *image.size, jpeg_encode=False, **options)
    else:
        image.save(buffer, file_format, **options)
    return buffer.getvalue()


def insert_png_chunks(png, *chunks):
    """Insert chunks, each a type followed by its payload, after the header chunk."""
    packed = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
    return png[:33] + b"".join(packed) + png[33:]
