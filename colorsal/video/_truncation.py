"""Detects a truncated video file from its headers. FFmpeg reads most of them without an error."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_HEAD_SIZE = 1024
_MAX_BOX_COUNT = 1_000_000
_EBML_SIGNATURE, _SEGMENT_ID = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_TS_SYNC_OFFSETS = {188: 0, 192: 4}  # by packet size
_TS_SYNC_BYTES = b"G" * 4


def validate_file_size(path: Path, file: BinaryIO) -> None:
    size = file.seek(0, os.SEEK_END)
    declared_size = max(_iter_declared_ends(file, size), default=0)
    if size < declared_size:
        raise OSError(
            f"{path}: the video is truncated:"
            f" expected at least {declared_size:,} bytes, got {size:,}"
        )


def locate_segment_size(head: bytes) -> tuple[int, int]:
    """Return the offset and length of the variable-size integer in a Matroska file's header."""
    start = head.index(_SEGMENT_ID) + len(_SEGMENT_ID)
    return start, 9 - head[start].bit_length()


def _iter_declared_ends(file: BinaryIO, size: int) -> Iterator[int]:
    """Yield the offsets at which the file's top-level structures end."""
    head = _read_bytes(file, 0, _HEAD_SIZE)
    if head.startswith(b"RIFF"):
        yield from _iter_riff_ends(file)
    elif head[4:8] in (b"ftyp", b"moov", b"mdat", b"wide"):
        yield from _iter_box_ends(file)
    elif head.startswith(_EBML_SIGNATURE) and _SEGMENT_ID in head[:-1]:
        start, length = locate_segment_size(head)
        unknown_size = 2 ** (7 * length) - 1  # as in a live recording
        segment_size = int.from_bytes(head[start : start + length], "big") & unknown_size
        if segment_size != unknown_size:
            yield start + length + segment_size
    else:
        for packet_size, sync_offset in _TS_SYNC_OFFSETS.items():
            if head[sync_offset::packet_size].startswith(_TS_SYNC_BYTES):
                yield size + -size % packet_size


def _iter_riff_ends(file: BinaryIO) -> Iterator[int]:
    """A large AVI file has several chunks. One that was written to a pipe has no size."""
    offset = 0
    while (header := _read_bytes(file, offset, 8)).startswith(b"RIFF"):
        if (size := int.from_bytes(header[4:], "little")) in (0, 2**32 - 1):
            return
        yield (offset := offset + 8 + size)


def _iter_box_ends(file: BinaryIO) -> Iterator[int]:
    """Only the boxes with media count, since some cameras append data that is not a box."""
    offset = 0
    for _ in range(_MAX_BOX_COUNT):
        header = _read_bytes(file, offset, 16)
        size = int.from_bytes(header[8:] if header[:4] == b"\0\0\0\1" else header[:4], "big")
        if len(header) < 8 or not 8 <= size < 2**48:  # 0 stands for the rest of the file
            return
        offset += size
        if header[4:8] in (b"moov", b"moof", b"mdat"):
            yield offset


def _read_bytes(file: BinaryIO, offset: int, count: int) -> bytes:
    if offset >= file.seek(0, os.SEEK_END):
        return b""
    file.seek(offset)
    return file.read(count)
