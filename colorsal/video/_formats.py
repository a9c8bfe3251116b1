"""The file formats of videos and animations. This module does not need PyAV."""

import os
from pathlib import Path

from colorsal._image import reading

VIDEO_MUXERS = {"mp4": "mp4", "m4v": "mp4", "mov": "mov", "mkv": "matroska", "webm": "webm"}
ANIMATION_FORMATS = "gif", "webp", "png", "avif"

# By input suffix. MP4 cannot hold the usual audio or subtitle codecs of the inputs that get MKV.
_DEFAULT_VIDEO_FORMATS = {
    **{suffix: suffix for suffix in VIDEO_MUXERS},
    **dict.fromkeys(("avi", "3gp", "flv", "mpg", "mpeg"), "mp4"),
    **dict.fromkeys(("ogv", "mts", "m2ts", "ts"), "mkv"),
}


def get_suffix(name: str) -> str:
    """Return the suffix in lowercase, without the dot."""
    return name.rpartition(".")[2].lower() if "." in name else ""


def get_default_video_format(name: str) -> str | None:
    """Return the output format for a video file, or None if `name` has no video suffix."""
    return _DEFAULT_VIDEO_FORMATS.get(get_suffix(name))


def get_default_animation_format(name: str) -> str | None:
    suffix = get_suffix(name)
    return suffix if suffix in ANIMATION_FORMATS else {"apng": "png", "avifs": "avif"}.get(suffix)


def has_video_suffix(name: str) -> bool:
    return get_default_video_format(name) is not None


def is_animation(path: Path) -> bool:
    """Return whether an image file has several frames. Most stills cost only a header read."""
    with path.open("rb") as file:
        head = file.read(64)
        if head.startswith(b"\x89PNG"):
            file.seek(8)
            while (header := file.read(8))[4:] not in (b"acTL", b"IDAT", b""):
                file.seek(int.from_bytes(header[:4], "big") + 4, os.SEEK_CUR)
            is_candidate = header[4:] == b"acTL"
        else:
            is_animated_webp = head[8:16] == b"WEBPVP8X" and int.from_bytes(head[20:21]) & 2
            is_avif_sequence = head[4:8] == b"ftyp" and b"avis" in head
            is_candidate = bool(head.startswith(b"GIF8") or is_animated_webp or is_avif_sequence)
    return is_candidate and reading.read_image(path).frame_count > 1
