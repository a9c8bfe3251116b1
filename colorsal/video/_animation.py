"""Reads and writes animated GIF, WebP, PNG and AVIF files."""

import io
import struct
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, PngImagePlugin

from colorsal._editing import thumbnails
from colorsal._editing.boxes import Size
from colorsal._editing.cropping import Crop
from colorsal._image import containers, reading, validation, writing
from colorsal.video._clip import Frame, Geometry, ProgressCallback
from colorsal.video._frame_sequence import create_frame
from colorsal.video._tracking import Track

_MAX_PIXELS = validation.MAX_PIXELS  # of all output frames, which Pillow holds in memory
# Browsers show a frame with at most the first duration for the second one.
_MAX_INVALID_DURATION_MS, _FALLBACK_DURATION_MS = 10, 100
_MAX_GIF_DURATION_MS, _MAX_LOOP_COUNT = 655_350, 65_535
_WEBP_MERGE_TOLERANCE = 31  # in 8-bit levels, at the lowest quality
_GIF_TRANSPARENT_INDEX = 255
_GIF_RESTORE_BACKGROUND = 2  # a disposal method


class AnimationFile:
    """A still image counts as one frame. Each pass opens the file again."""

    def __init__(self, path: Path) -> None:
        self.path, first_image = path, reading.read_image(path)
        self.geometry = Geometry(first_image.shape[::-1])
        self.frame_count, self.metadata = first_image.frame_count, first_image.metadata
        self.loop_count = first_image.animation.loop_count if first_image.animation else 1

    def iter_frames(
        self, max_side: int | None, progress_callback: ProgressCallback
    ) -> Iterator[Frame]:
        time_ms = 0.0
        for index, (image, duration_ms) in enumerate(reading.iter_frames(self.path)):
            progress_callback(index / self.frame_count)
            yield create_frame(image, time_ms / 1000, max_side)
            is_valid = duration_ms > _MAX_INVALID_DURATION_MS
            time_ms += duration_ms if is_valid else _FALLBACK_DURATION_MS


def validate_output(
    animation: AnimationFile, size: Size, file_format: str, quality: int | None
) -> None:
    """Raise the errors of `write_animation` that are known before the analysis."""
    if quality and file_format not in writing.DEFAULT_QUALITIES:
        raise ValueError(f"quality {quality} requires format webp or avif, got {file_format}")
    if animation.frame_count * size[0] * size[1] > _MAX_PIXELS:
        raise ValueError(
            f"{animation.path}: an output animation must have at most {_MAX_PIXELS:,} pixels,"
            f" got {animation.frame_count:,} frames of {size[0]}×{size[1]}: reduce the size"
        )


def write_animation(
    animation: AnimationFile,
    track: Track,
    size: Size,
    file: BinaryIO,
    file_format: str,
    quality: int | None,
    stamp: str,
    progress_callback: ProgressCallback,
) -> None:
    """Crop each frame to its box in `track`, and resize it to `size`."""
    images, durations = [], []
    for row, (image, duration_ms) in zip(track, reading.iter_frames(animation.path), strict=True):
        box = tuple(row.tolist())
        images.append(thumbnails.render_crop(image, Crop(box, box), size, None))
        durations.append(duration_ms)
        progress_callback(len(images) / len(track))
    has_alpha = any(image.mode == "RGBA" for image in images)
    convert_frame = _convert_to_palette if file_format == "gif" else _convert_to_common_mode
    for index, cropped in enumerate(images):
        images[index] = convert_frame(cropped, has_alpha)
        images[index].info = {}
        if index:
            images[index] = _make_distinct(images[index], images[index - 1], file_format)
    options = _create_options(animation, file_format, quality, stamp, durations, has_alpha)
    buffer = io.BytesIO()
    images[0].save(buffer, file_format, save_all=True, append_images=images[1:], **options)
    data = buffer.getbuffer()
    if file_format == "avif" and animation.loop_count and len(images) > 1:
        _set_avif_loop_count(data, animation.loop_count)
    file.write(data)


def _create_options(
    animation: AnimationFile,
    file_format: str,
    quality: int | None,
    stamp: str,
    durations: list[float],
    has_alpha: bool,
) -> dict[str, Any]:
    """Return the arguments of Pillow's encoder."""
    software = f"colorsal {stamp} " if stamp else "colorsal"
    loop_count = min(animation.loop_count, _MAX_LOOP_COUNT)
    if file_format == "gif":
        options: dict[str, Any] = {
            "duration": [
                min(time, _MAX_GIF_DURATION_MS) for time in _round_durations(durations, 10)
            ],
            "comment": f"Software\0{software}",
            "loop": {0: 0, 1: None}.get(loop_count, loop_count - 1),  # the plays after the first
        }
        transparency = {"transparency": _GIF_TRANSPARENT_INDEX, "disposal": _GIF_RESTORE_BACKGROUND}
        return options | transparency if has_alpha else options
    options = {"loop": loop_count, "exif": animation.metadata.get("exif", b"")}
    if file_format == "png":
        (text_chunks := PngImagePlugin.PngInfo()).add_text("Software", software)
        return options | {"duration": durations, "pnginfo": text_chunks}
    return options | {
        "duration": _round_durations(durations, 1),
        "quality": quality or writing.DEFAULT_QUALITIES[file_format],
        "xmp": writing.XMP_TEMPLATE.format(software).encode(),
        "max_threads": 1,
    }


def _round_durations(durations: list[float], step: int) -> list[int]:
    """Round each frame's end time to a multiple of `step`, so that errors do not accumulate."""
    end_times = [round(time / step) * step for time in accumulate(durations, initial=0)]
    return [end - start for start, end in pairwise(end_times)]


def _convert_to_common_mode(image: Image.Image, has_alpha: bool) -> Image.Image:
    return image.convert("RGBA" if has_alpha else "RGB")


def _convert_to_palette(image: Image.Image, has_alpha: bool) -> Image.Image:
    """GIF has no translucency, so a pixel becomes either transparent or opaque."""
    indexed = image.convert("RGB").quantize(256 - has_alpha)
    if has_alpha:
        palette = indexed.getpalette() or []
        indexed.putpalette(palette + [0] * (3 * 256 - len(palette)))
    if image.mode == "RGBA":
        is_transparent = image.getchannel("A").point([255] * 128 + [0] * 128)
        indexed.paste(_GIF_TRANSPARENT_INDEX, mask=is_transparent)
    return indexed


def _make_distinct(image: Image.Image, previous: Image.Image, file_format: str) -> Image.Image:
    """Change the lowest bit of one value if the encoder would merge `image` into `previous`."""
    if file_format == "avif":
        return image
    pixels, previous_pixels = (np.array(frame.convert("RGBA")) for frame in (image, previous))
    difference = np.abs(pixels.astype(np.int16) - previous_pixels) * (pixels[..., 3:] > 0)
    tolerance = _WEBP_MERGE_TOLERANCE if file_format == "webp" else 0
    if difference.max() > tolerance or (pixels[..., 3] != previous_pixels[..., 3]).any():
        return image
    if file_format == "gif":
        palette = image.getpalette() or []
        palette[3 * int(np.asarray(image)[0, 0])] = int(previous_pixels[0, 0, 0]) ^ 1
        image.putpalette(palette)
        return image
    channel = 3 if file_format == "webp" else 0  # libwebp compares only alpha exactly
    pixels[0, 0, channel] = previous_pixels[0, 0, channel] ^ 1
    return Image.fromarray(pixels if file_format == "webp" else pixels[..., : len(image.mode)])


def _set_avif_loop_count(data: memoryview, loop_count: int) -> None:
    """Pillow always writes an infinite loop. A finite one is a finite track duration."""
    movie = containers.find_box(data, b"moov")
    for box_type, track in containers.iter_boxes(movie):
        if box_type == b"trak":  # one for the colors, and one for the alpha channel
            edit_list = containers.find_box(track, b"edts", b"elst")
            edit_list[3] = loop_count > 1  # the repeat flag
            duration = struct.unpack_from(">Q", edit_list, 8)[0] * loop_count
            struct.pack_into(">Q", containers.find_box(track, b"tkhd"), 28, duration)
            struct.pack_into(">Q", containers.find_box(movie, b"mvhd"), 24, duration)
