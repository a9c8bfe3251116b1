"""The stamp in an output file's metadata: hashes of the command, settings and input image.

Paths are stored only as hashes, since outputs get published. A CRC-32 of the rest of the file
follows the stamp, to detect corruption and later modification.
"""

import hashlib
import json
import os
import re
import zlib
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

from colorsal._util import files

CHECKSUM_PLACEHOLDER = "0" * 8
CONTENT_HASH_LENGTH = 16

_FORMAT_VERSION = "02"
_COMMANDS = "map", "cut", "crop", "dropin"  # stored by index
_SETTINGS_HASH_LENGTH, _PATH_HASH_LENGTH = 12, 8
_HASH_LENGTHS = _SETTINGS_HASH_LENGTH, CONTENT_HASH_LENGTH, _PATH_HASH_LENGTH, _PATH_HASH_LENGTH
_HASH_OFFSETS = tuple(accumulate(_HASH_LENGTHS, initial=4))
STAMP_LENGTH = _HASH_OFFSETS[-1]
_CHECKSUMMED_LENGTH = STAMP_LENGTH + len(CHECKSUM_PLACEHOLDER)

_STAMP_PATTERN = re.compile(rb"(?:Software\0|CreatorTool>)colorsal(?: ([0-9a-f]+) )?")
_HEAD_SIZE, _TAIL_SIZE = 2048, 512  # the byte ranges in which encoders store metadata
_MAX_EXIF_SIZE = 2**16  # JPEG and AVIF files store EXIF data before the stamp
_MAX_OFFSET_WITHOUT_CHECKSUM = 128  # at a larger offset, another program has copied the stamp
_END_MARKERS = {b"\x89P": b"IEND\xaeB`\x82", b"\xff\xd8": b"\xff\xd9"}  # by PNG or JPEG signature
_READ_SIZE = 2**20


class Stamp(NamedTuple):
    command: str
    settings_hash: str  # includes the colorsal version
    content_hash: str  # of the input file; empty if it is unreadable
    absolute_path_hash: str
    relative_path_hash: str  # relative to the output directory, so unchanged if both move

    def __str__(self) -> str:
        return f"{_FORMAT_VERSION}{_COMMANDS.index(self.command):02}{''.join(self[1:])}"

    def has_same_input(self, other: "Stamp") -> bool:
        """Return whether both refer to one input file, which may have been modified or moved."""
        return (
            self.content_hash == other.content_hash
            or self.absolute_path_hash == other.absolute_path_hash
            or self.relative_path_hash == other.relative_path_hash
        )

    def has_same_output(self, other: "Stamp") -> bool:
        return self[:3] == other[:3]


class StoredStamp(NamedTuple):
    text: str  # without the checksum
    # "corrupt" only if the file provably has no data of the user's; otherwise "modified"
    integrity: Literal["valid", "corrupt", "modified"]


EMPTY_FILE = StoredStamp("", "corrupt")
"""Stands for a file that is missing, or that a power failure left empty or zero-filled."""


def parse_stamp(text: str) -> Stamp | None:
    """Return None for a stamp of another format version."""
    if (
        len(text) != STAMP_LENGTH
        or text[:2] != _FORMAT_VERSION
        or text[2:4] >= f"{len(_COMMANDS):02}"
    ):
        return None
    hashes = (text[start:end] for start, end in pairwise(_HASH_OFFSETS))
    return Stamp(_COMMANDS[int(text[2:4])], *hashes)


def format_method_settings(
    method: str, options: dict[str, Any], file_digests: tuple[str, ...]
) -> str:
    """Return the text that stamps of every format version hash. It must not change."""
    return f"Settings(method={method!r}, options={options!r}, contents={file_digests!r})"


def hash_settings(version: str, operation_settings: str, method_settings: str) -> str:
    text = f"({version!r}, {operation_settings}, {method_settings})"
    return hash_text(text, _SETTINGS_HASH_LENGTH)


def compute_path_hashes(absolute_path: str, real_output_directory: str) -> tuple[str, str]:
    """Return `Stamp.absolute_path_hash` and `Stamp.relative_path_hash`."""
    directory, name = os.path.split(absolute_path)
    relative_path = f"{_get_relative_path(directory, real_output_directory)}/{name}"
    return hash_text(absolute_path, _PATH_HASH_LENGTH), hash_text(relative_path, _PATH_HASH_LENGTH)


def hash_text(text: str, length: int) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:length]


def read_stamp(path: Path) -> StoredStamp | None:
    """Return None for a file that colorsal did not write."""
    with path.open("rb", buffering=0) as file:
        head, tail, location = _locate_stamp(file)
        if not head.strip(b"\0") and files.is_zero_filled(path):
            return EMPTY_FILE
        if location is None:
            return None
        offset, text = location
        if len(text) == _CHECKSUMMED_LENGTH:
            text, checksum = text[:STAMP_LENGTH], text[STAMP_LENGTH:]
            if checksum != _compute_checksum(file, offset):
                return StoredStamp(text, "modified")
        # After a short write, release 0.2.0 computed a matching checksum of the truncated file.
        return StoredStamp(text, "valid" if _has_end_marker(head, tail) else "corrupt")


def read_record_stamp(record: Mapping[str, Any]) -> StoredStamp:
    """Return the stamp of a line of boxes.jsonl. Releases up to 0.2.0 stored no checksum."""
    text = record["stamp"]
    if len(text) != _CHECKSUMMED_LENGTH:
        return StoredStamp(text, "valid")
    text = text[:STAMP_LENGTH]
    is_valid = add_record_stamp(record, text)["stamp"] == record["stamp"]
    return StoredStamp(text, "valid" if is_valid else "modified")


def add_record_stamp(record: Mapping[str, Any], stamp: str) -> dict[str, Any]:
    """Return a copy of `record` with `stamp` and a checksum of the other fields."""
    fields = {key: value for key, value in record.items() if key != "stamp"}
    checksum = zlib.crc32(json.dumps(fields, sort_keys=True).encode())
    return fields | {"stamp": f"{stamp}{checksum:08x}"}


def is_truncated(data: bytes) -> bool:
    """Return whether a PNG, JPEG, WebP or AVIF file ends earlier than its format requires."""
    if data.startswith(b"RIFF"):
        return len(data) < 8 + int.from_bytes(data[4:8], "little")
    if data.startswith(b"ftyp", 4):
        offset = data.find(b"mdat") - 4  # the last box, which starts with its size
        return offset < 0 or len(data) < offset + int.from_bytes(data[offset : offset + 4], "big")
    return not _has_end_marker(data, data)


def has_stamp(path: str) -> bool:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return _locate_stamp(file)[2] is not None
    except OSError:  # reported by the task that reads the image
        return False


def write_stamp(file: BinaryIO, stamp: str) -> None:
    """Replace the stamp and checksum of an encoded image in place."""
    head, _, location = _locate_stamp(file)
    assert location is not None
    offset = location[0]
    data = f"{stamp}{_compute_checksum(file, offset)} ".encode()
    if head.startswith(b"\x89PNG"):  # also update the CRC of the tEXt chunk
        chunk = head[head.rindex(b"tEXt", 0, offset) : offset] + data
        data += zlib.crc32(chunk).to_bytes(4, "big")
    file.seek(offset)
    file.write(data)


def _has_end_marker(head: bytes, tail: bytes) -> bool:
    return tail.endswith(_END_MARKERS.get(head[:2], b""))


@lru_cache(maxsize=64)
def _get_relative_path(directory: str, start_directory: str) -> str:
    try:
        return os.path.relpath(directory, start_directory).replace(os.sep, "/")
    except ValueError:  # the directories are on different Windows drives
        return directory


def _locate_stamp(file: BinaryIO) -> tuple[bytes, bytes, tuple[int, str] | None]:
    """Return the file's head and tail, and the stamp's offset and text if it has one."""
    file.seek(0)
    head = file.read(_HEAD_SIZE)
    tail_offset = file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_SIZE, 0))
    tail = file.read(_TAIL_SIZE)
    segments = [(0, head), (tail_offset, tail)]
    if b"Exif" in head:
        file.seek(0)
        extended_head = file.read(_HEAD_SIZE + _MAX_EXIF_SIZE)
        if b"colorsal " in extended_head:  # much faster than the pattern
            segments[0] = 0, extended_head
    for offset, data in segments:
        if match := _STAMP_PATTERN.search(data):
            text = (match[1] or b"").decode()
            is_near_start = offset + match.start() < _MAX_OFFSET_WITHOUT_CHECKSUM
            if len(text) == _CHECKSUMMED_LENGTH or is_near_start:
                return head, tail, (offset + match.start(1), text)
    return head, tail, None


def _compute_checksum(file: BinaryIO, stamp_offset: int) -> str:
    """Exclude the stamp and the next 5 bytes, which in a PNG are a space and the chunk's CRC."""
    file.seek(0)
    checksum = 0
    while file.tell() < stamp_offset:
        checksum = zlib.crc32(file.read(min(_READ_SIZE, stamp_offset - file.tell())), checksum)
    file.seek(stamp_offset + _CHECKSUMMED_LENGTH + 5)
    while data := file.read(_READ_SIZE):
        checksum = zlib.crc32(data, checksum)
    return f"{checksum:08x}"
