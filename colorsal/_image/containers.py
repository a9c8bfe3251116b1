"""Read the header fields of PNG, AVIF and JPEG XL files that their decoders do not expose."""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple

_PNG_SIGNATURE_SIZE = 8
_FULL_BOX_HEADER_SIZE = 4  # a version byte and three bytes of flags
_JXL_ASPECT_RATIOS = (1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1)


class Cicp(NamedTuple):
    """A color space as ITU-T H.273 code points, from a `cICP` chunk or an `nclx` box."""

    primaries: int
    transfer: int
    is_full_range: bool = True  # of the decoded RGB values


def read_cicp(file: BinaryIO, file_format: str | None) -> Cicp | None:
    """Return the code points of a PNG or AVIF file, and restore the file position."""
    position = file.tell()
    try:
        with suppress(struct.error):
            if file_format == "PNG":
                return _read_png_cicp(file)
            if file_format == "AVIF":
                return _read_avif_cicp(_read_file(file))
        return None
    finally:
        file.seek(position)


def read_avif_size(file: BinaryIO) -> tuple[int, int]:
    """Return the (width, height) of the primary image, or (0, 0) if it is not declared."""
    with suppress(struct.error):
        for box_type, payload in _iter_primary_item_properties(_read_file(file)):
            if box_type == b"ispe":
                return struct.unpack_from(">II", payload, _FULL_BOX_HEADER_SIZE)
    return 0, 0


def read_avif_loop_count(file: BinaryIO) -> int:
    """Return the number of times that an AVIF sequence plays, or 0 for an infinite loop."""
    track = find_box(_read_file(file), b"moov", b"trak")
    header, edit_list = find_box(track, b"tkhd"), find_box(track, b"edts", b"elst")
    with suppress(struct.error, IndexError, ZeroDivisionError):
        if not edit_list[3] & 1:  # the repeat flag
            return 1
        (segment_duration,) = struct.unpack_from(">8xQ" if edit_list[0] else ">8xI", edit_list)
        (duration,) = struct.unpack_from(">28xq" if header[0] else ">20xi", header)
        return max(-int(-duration // segment_duration), 0)  # an indefinite duration is -1
    return 0


def read_jxl_size(file: BinaryIO) -> tuple[int, int]:
    """Return the stored (width, height) from the `SizeHeader` of a JPEG XL codestream."""
    codestream = _read_file(file)
    if bytes(codestream[:2]) != b"\xff\x0a":
        codestream = find_box(codestream, b"jxlc") or find_box(codestream, b"jxlp")[4:]
    bits = int.from_bytes(codestream[2:12], "little")

    def read_bits(bit_count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << bit_count)
        return value

    def read_side_length() -> int:
        return (read_bits(5) + 1) * 8 if is_small else read_bits((9, 13, 18, 30)[read_bits(2)]) + 1

    is_small = read_bits(1)
    height = read_side_length()
    if not (ratio_index := read_bits(3)):
        return read_side_length(), height
    numerator, denominator = _JXL_ASPECT_RATIOS[ratio_index - 1]
    return height * numerator // denominator, height


def _read_file(file: BinaryIO) -> memoryview:
    file.seek(0)
    return memoryview(file.read())


def _read_png_cicp(file: BinaryIO) -> Cicp | None:
    file.seek(_PNG_SIGNATURE_SIZE)
    while True:
        length, chunk_type = struct.unpack(">I4s", file.read(8))
        if chunk_type == b"IDAT":
            return None
        if chunk_type == b"cICP" and length == 4:
            return Cicp(*struct.unpack("BBx?", file.read(4)))
        file.seek(length + 4, os.SEEK_CUR)


def _read_avif_cicp(data: memoryview) -> Cicp | None:
    """Use the primary item only: a gain map and its HDR rendition have their own `colr` boxes."""
    boxes = list(_iter_primary_item_properties(data))
    if not boxes:  # a sequence without a still image: skip the fixed fields of its sample entry
        sample_entries = find_box(data, b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd")[8:]
        boxes = list(iter_boxes(find_box(sample_entries, b"av01")[78:]))
    for box_type, payload in boxes:
        if box_type == b"colr" and bytes(payload[:4]) == b"nclx":
            return Cicp(*struct.unpack_from(">4xHH", payload))
    return None


def iter_boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Yield the (type, payload) of each ISO base media box, up to the first invalid one."""
    while len(data) >= 8:
        (size, box_type), header_size = struct.unpack_from(">I4s", data), 8
        if size == 1:
            size, header_size = int.from_bytes(data[8:16]), 16
        if (size := size or len(data)) < header_size:
            return
        yield box_type, data[header_size:size]
        data = data[size:]


def find_box(data: memoryview, *path: bytes) -> memoryview:
    """Return the payload of the first box at `path`, which is empty if there is none."""
    for expected_type in path:
        matches = (payload for box_type, payload in iter_boxes(data) if box_type == expected_type)
        data = next(matches, data[:0])
    return data


def _iter_primary_item_properties(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    meta = find_box(data, b"meta")[_FULL_BOX_HEADER_SIZE:]
    primary_id = int.from_bytes(find_box(meta, b"pitm")[_FULL_BOX_HEADER_SIZE:])
    properties = list(iter_boxes(find_box(meta, b"iprp", b"ipco")))
    if not (associations := find_box(meta, b"iprp", b"ipma")):
        return
    version, flags, item_count = struct.unpack_from(">B2xBI", associations)
    item_layout = struct.Struct(">IB" if version else ">HB")
    index_code, index_mask = ("H", 0x7FFF) if flags & 1 else ("B", 0x7F)
    offset = 8
    for _ in range(item_count):
        item_id, index_count = item_layout.unpack_from(associations, offset)
        index_format = f">{index_count}{index_code}"
        indices = struct.unpack_from(index_format, associations, offset + item_layout.size)
        offset += item_layout.size + struct.calcsize(index_format)
        if item_id == primary_id:
            for index in indices:
                if 0 < index & index_mask <= len(properties):
                    yield properties[(index & index_mask) - 1]
            return
