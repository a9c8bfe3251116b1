"""Encode images as PNG, JPEG, WebP or AVIF, with a stamp.

Of a PIL image's metadata, only the creator, the copyright and the resolution are written.
"""

import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image

from colorsal._image import colors, resizing, validation
from colorsal._util import files, parameters
from colorsal._util.types import Array

FORMATS = "jpg", "png", "webp", "avif"
Pixels = Array | Image.Image

DEFAULT_QUALITIES = {"jpg": 90, "webp": 85, "avif": 75}
_MAX_SIDE_LENGTHS = {"jpg": 65_500, "webp": 16_383, "avif": 32_768}
XMP_TEMPLATE = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/">'
    "<xmp:CreatorTool>{}</xmp:CreatorTool></rdf:Description></rdf:RDF></x:xmpmeta>"
)
_PNG_COLOR_TYPES = {1: 0, 3: 2, 4: 6}  # by channel count
_FILTER_UP = 2
_EXIF_PREFIX = b"Exif\0\0"
_MAX_EXIF_SIZE = 65_533  # the capacity of a JPEG segment
_MAX_DPI = 65_535
_METERS_PER_INCH = 0.0254
_STRIP_ROW_COUNT = 512


def resolve_format(name: str) -> str:
    """Return the entry of `FORMATS` for a file suffix or format name, ignoring case."""
    return parameters.validate_choice(
        "format", name.lower().lstrip(".").replace("jpeg", "jpg"), FORMATS
    )


def save_image(path: Path, values: Pixels, stamp: str = "") -> None:
    with files.open_atomic_writer(path) as file:
        encode_image(file, values, resolve_format(path.suffix), stamp)


def encode_image(
    file: BinaryIO, values: Pixels, file_format: str, stamp: str = "", quality: int | None = None
) -> None:
    """Encode a map or an RGB(A) image. A uint16 map keeps its 16 bits, and requires PNG."""
    software = f"colorsal {stamp} " if stamp else "colorsal"
    software_tag = f"Software\0{software}".encode()
    if isinstance(values, np.ndarray) and values.dtype != np.uint16:
        values = validation.convert_to_uint8(values)
    info = {} if isinstance(values, np.ndarray) else values.info
    dpi = _get_dpi(info)
    exif = _create_exif(info, dpi, needs_dpi=file_format in ("webp", "avif"))
    if file_format == "png":
        file.write(b"\x89PNG\r\n\x1a\n")
        for chunk in _iter_png_chunks(values, software_tag, exif, dpi):
            file.write(struct.pack(">I", len(chunk) - 4) + chunk)
            file.write(struct.pack(">I", zlib.crc32(chunk)))
        return
    image = Image.fromarray(values) if isinstance(values, np.ndarray) else values
    if max(image.size) > _MAX_SIDE_LENGTHS[file_format]:
        raise ValueError(
            f"the side length must be at most {_MAX_SIDE_LENGTHS[file_format]:,} px"
            f" for format {file_format},"
            f" got {max(image.size):,}: use png"
        )
    options: dict[str, Any] = {"quality": quality or DEFAULT_QUALITIES[file_format]}
    options |= {"exif": exif, "icc_profile": b""}  # Pillow would copy the profile from `info`
    if file_format == "jpg":
        colors.composite_on_background("white", image).save(
            file, "JPEG", comment=software_tag, dpi=dpi or (0, 0), **options
        )
        return
    if image.mode == "L" and not quality:  # preserve the exact values of maps and masks
        options |= {"lossless": True} if file_format == "webp" else {"quality": 100}
    image.save(
        file,
        file_format.upper(),
        xmp=XMP_TEMPLATE.format(software).encode(),
        max_threads=1,
        **options,
    )


def _get_dpi(info: dict[Any, Any]) -> tuple[float, float] | None:
    """Return None for a missing or invalid resolution, such as the 0/0 of some scanners."""
    with suppress(TypeError, ValueError, ZeroDivisionError):
        x_dpi, y_dpi = map(float, info.get("dpi", ()))
        if 1 <= x_dpi <= _MAX_DPI and 1 <= y_dpi <= _MAX_DPI:
            return x_dpi, y_dpi
    return None


def _create_exif(info: dict[Any, Any], dpi: tuple[float, float] | None, needs_dpi: bool) -> bytes:
    """Return EXIF data with Artist, Copyright and `dpi`, or b"" if there is nothing to store.

    `needs_dpi` is set for a format that has no resolution field of its own.
    """
    tags: dict[int, object] = {}
    if info.get("exif"):
        with suppress(SyntaxError, ValueError, OSError, struct.error):  # corrupt EXIF data
            source = Image.Exif()
            source.load(info["exif"])
            for tag in (ExifTags.Base.Artist, ExifTags.Base.Copyright):
                # Pillow decodes these as Latin-1, and would replace non-ASCII characters with "?".
                value = source.get(tag)
                if value and isinstance(value, str | bytes):
                    tags[tag] = value.encode("latin-1") if isinstance(value, str) else value
    if dpi and (tags or needs_dpi):
        tags[ExifTags.Base.XResolution], tags[ExifTags.Base.YResolution] = dpi
        tags[ExifTags.Base.ResolutionUnit] = 2  # inches
    if not tags:
        return b""
    exif = Image.Exif()
    exif.update(tags)
    if len(data := exif.tobytes()) > _MAX_EXIF_SIZE:
        raise ValueError(
            f"EXIF Artist and Copyright must fit in {_MAX_EXIF_SIZE:,} bytes, got {len(data):,}"
        )
    return data


def _iter_png_chunks(
    values: Pixels, software_tag: bytes, exif: bytes, dpi: tuple[float, float] | None
) -> Iterator[bytes]:
    """Use the Up filter for all rows. Pillow's adaptive filtering is 2.6 times slower on a map."""
    if isinstance(values, np.ndarray):
        height, width, channel_count = np.atleast_3d(values).shape
        sample_size = values.itemsize
        if sample_size == 2:
            values = values.astype(">u2", order="C").view(np.uint8)
        strips = (
            values[top : top + _STRIP_ROW_COUNT] for top in range(0, height, _STRIP_ROW_COUNT)
        )
    else:
        (width, height), channel_count = values.size, len(values.getbands())
        sample_size = 1
        strips = (np.asarray(strip) for _, strip in resizing.iter_strips(values))
    yield struct.pack(
        ">4sIIBB3x", b"IHDR", width, height, 8 * sample_size, _PNG_COLOR_TYPES[channel_count]
    )
    yield b"tEXt" + software_tag
    if exif:
        yield b"eXIf" + exif.removeprefix(_EXIF_PREFIX)
    if dpi:
        yield struct.pack(">4sIIB", b"pHYs", *(round(value / _METERS_PER_INCH) for value in dpi), 1)
    compressor = zlib.compressobj(1, strategy=zlib.Z_RLE)
    previous_row, remaining_row_count = (
        np.zeros(width * channel_count * sample_size, np.uint8),
        height,
    )
    for strip in strips:
        rows = strip.reshape(len(strip), -1)
        filtered = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
        filtered[:, 0], filtered[0, 1:] = _FILTER_UP, rows[0] - previous_row
        np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
        previous_row, remaining_row_count = rows[-1], remaining_row_count - len(rows)
        yield (
            b"IDAT"
            + compressor.compress(filtered.data)
            + (b"" if remaining_row_count else compressor.flush())
        )
    yield b"IEND"
