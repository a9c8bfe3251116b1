"""Repair PNG and JPEG files whose pixel data is valid, but which Pillow rejects."""

import io
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import Any, BinaryIO

_PNG_SIGNATURE_SIZE = 8
_PNG_PIXEL_CHUNKS = b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"
# These are kept if their checksum is valid. The values are their minimum lengths.
_PNG_OPTIONAL_CHUNKS = {b"gAMA": 4, b"cHRM": 32, b"sRGB": 1, b"pHYs": 9}
_PNG_OPTIONAL_CHUNKS |= {b"acTL": 8, b"fcTL": 26, b"fdAT": 4}
_PNG_ATTRIBUTION = rb"(tEXt(Author|Copyright)|iTXt(Author|Copyright|XML:com\.adobe\.xmp)\0)\0"
_MAX_PROFILE_SIZE = 2**25
_XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
_ADOBE_MARKER, _SCAN_MARKER, _END_MARKER = 0xEE, 0xDA, 0xD9
_SEQUENTIAL_FRAME_MARKERS, _PROGRESSIVE_FRAME_MARKERS = (0xC0, 0xC1, 0xC9), (0xC2, 0xCA)
_JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # not stuffing, a restart or a fill byte
_COEFFICIENT_COUNT = 64


def open_without_metadata(file: BinaryIO, file_format: str) -> Any:
    """Open a PNG or JPEG file with its metadata removed, or return None if that fails.

    EXIF, XMP and ICC data are copied to `info` without being parsed.
    """
    from colorsal._image import isolated_pillow

    if file_format not in ("PNG", "JPEG"):
        return None
    file.seek(0)
    info: dict[str, bytes] = {}
    strip_metadata = _strip_png_metadata if file_format == "PNG" else _strip_jpeg_metadata
    stripped = io.BytesIO(b"".join(strip_metadata(file.read(), info)))
    try:
        image = isolated_pillow.open_image(file_format.title(), stripped)
    except SyntaxError:
        return None
    image.info.update(info)
    return image


def _strip_png_metadata(data: bytes, info: dict[str, bytes]) -> Iterator[bytes]:
    """Yield the chunks that decoding requires, and store the metadata to keep in `info`."""
    offset = _PNG_SIGNATURE_SIZE
    yield data[:offset]
    while offset + 8 <= len(data):
        length, chunk_type = struct.unpack_from(">I4s", data, offset)
        payload = data[offset + 8 : offset + 8 + length]
        chunk = data[offset : offset + 12 + length]
        if chunk_type in _PNG_PIXEL_CHUNKS:
            yield chunk
        elif length >= _PNG_OPTIONAL_CHUNKS.get(chunk_type, length + 1) or re.match(
            _PNG_ATTRIBUTION, chunk[4:]
        ):
            if zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
                yield chunk
        elif chunk_type == b"eXIf":
            info["exif"] = payload
        elif chunk_type == b"iCCP":
            with suppress(zlib.error):
                compressed = payload.partition(b"\0")[2][1:]
                info["icc_profile"] = zlib.decompressobj().decompress(compressed, _MAX_PROFILE_SIZE)
        offset += 12 + length


def _strip_jpeg_metadata(data: bytes, info: dict[str, bytes]) -> Iterator[bytes]:
    """Yield the segments that decoding requires, and store the metadata to keep in `info`."""
    offset = 2
    yield data[:offset]
    while offset + 4 <= len(data) and data[offset] == 0xFF and data[offset + 1] != _SCAN_MARKER:
        marker, length = struct.unpack_from(">xBH", data, offset)
        payload = data[offset + 4 : offset + 2 + length]
        if payload.startswith(b"Exif\0"):
            info.setdefault("exif", payload)
        elif payload.startswith(b"ICC_PROFILE\0"):
            info["icc_profile"] = info.get("icc_profile", b"") + payload[14:]
        elif payload.startswith(_XMP_PREFIX):
            info["xmp"] = payload.removeprefix(_XMP_PREFIX)
        # The JFIF and Adobe segments declare the resolution and the color transform.
        elif not 0xE0 <= marker <= 0xFE or (
            length >= 14 and (marker == _ADOBE_MARKER or payload.startswith(b"JFIF\0"))
        ):
            yield data[offset : offset + 2 + length]
        offset += 2 + length
    yield data[offset:]


def append_end_markers(jpeg: bytes) -> list[bytes]:
    """Return two copies of a JPEG with an end marker, after paddings that decode differently.

    Data after the last scan, such as a video, is removed. The list is empty if a scan is missing.
    """
    if (end_offset := _find_end_of_last_scan(jpeg)) is None:
        return []
    restart_intervals = b"".join(bytes([0xFF, 0xD0 + index]) + b"\xa5" * 16 for index in range(8))
    paddings = bytes(16), b"\xfe\xa5" * 8 + restart_intervals
    return [jpeg[:end_offset].rstrip(b"\xff") + padding + b"\xff\xd9" for padding in paddings]


def _find_end_of_last_scan(jpeg: bytes) -> int | None:
    """Return the offset of the first marker after the scan that completes all coefficients."""
    pending: set[tuple[int, int]] = set()  # (component ID, coefficient index)
    offset, is_progressive = 2, False
    while (match := _JPEG_MARKER.search(jpeg, offset)) and match[0][1] != _END_MARKER:
        marker, start = match[0][1], match.end()
        offset = start + int.from_bytes(jpeg[start : start + 2])
        payload = jpeg[start + 2 : offset]
        if marker in _SEQUENTIAL_FRAME_MARKERS + _PROGRESSIVE_FRAME_MARKERS:
            is_progressive = marker in _PROGRESSIVE_FRAME_MARKERS
            pending = set(product(payload[6::3], range(_COEFFICIENT_COUNT)))
        elif marker == _SCAN_MARKER and len(payload) >= 6 and offset <= len(jpeg):
            first, last, precision = payload[-3:] if is_progressive else (0, _COEFFICIENT_COUNT, 0)
            if not precision & 0x0F:  # the scan holds the least significant bit
                pending -= set(product(payload[1:-3:2], range(first, last + 1)))
            if not pending:
                next_marker = _JPEG_MARKER.search(jpeg, offset)
                return next_marker.start() if next_marker else len(jpeg)
    return None
