"""Read an image from a path, bytes, a binary file, a Pillow image or an array."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol

from PIL import Image
from PIL.ExifTags import Base as Tag

from colorsal._image import colors, decoding, metadata, resizing, validation
from colorsal._image.decoded_image import DecodedImage
from colorsal._image.orientation import apply_orientation, compute_oriented_shape
from colorsal._util import files
from colorsal._util.types import Array


class ArrayLike(Protocol):
    def __array__(self) -> Array: ...


EncodedSource = str | os.PathLike[str] | bytes | bytearray | memoryview | BinaryIO
ImageSource = EncodedSource | Image.Image | ArrayLike


class Frame(NamedTuple):
    image: DecodedImage
    duration_ms: float


def read_image(
    source: ImageSource | DecodedImage, min_side_length: int | None = None
) -> DecodedImage:
    """Decode and validate `source`. A `DecodedImage` is returned unchanged.

    A JPEG file whose longer side exceeds four times `min_side_length` is decoded at a reduced
    resolution, between one and two times `min_side_length`.
    """
    if isinstance(source, DecodedImage):
        return source
    if isinstance(source, Image.Image):
        with decoding.prefix_errors_with_filename(getattr(source, "filename", "") or "<image>"):
            validation.validate_shape((source.height, source.width))
            return _convert_stored_image(decoding.load_borrowed_image(source), is_borrowed=True)
    if not is_encoded(source):
        return _wrap_array(validation.convert_to_array(source))

    def select_draft(shape: tuple[int, int]) -> tuple[int, int] | None:
        if min_side_length and max(shape) > 4 * min_side_length:
            return resizing.compute_scaled_shape(shape, min_side_length)
        return None

    with _open_source(source) as file:
        stored = decoding.decode_image(file, select_draft)
        is_draft = stored.file_format == "JPEG" and select_draft(stored.shape)
        if is_draft and min_side_length and max(stored.image.size) >= 2 * min_side_length:
            factor = max(stored.image.size) // min_side_length
            stored = stored._replace(image=stored.image.reduce(factor))
        return _convert_stored_image(stored)


def iter_frames(source: ImageSource) -> Iterator[Frame]:
    """Yield each displayed frame of an animated GIF, WebP, PNG or AVIF file, at the canvas size.

    Each frame owns its pixels, and its `animation` has the format and the loop count. Any other
    source, including a Pillow image, yields one frame of duration 0.
    """
    if not is_encoded(source):
        yield Frame(read_image(source), 0)
        return
    with _open_source(source) as file:
        for stored, duration_ms in decoding.iter_frames(file):
            yield Frame(_convert_stored_image(stored), duration_ms)


def load_rgb(source: ImageSource) -> Array:
    """Return `DecodedImage.get_rgb` at full resolution."""
    return read_image(source).get_rgb()


def is_encoded(source: object) -> bool:
    encoded_types = str, os.PathLike, bytes, bytearray, memoryview
    return isinstance(source, encoded_types) or hasattr(source, "read")


def buffer_source(source: ImageSource) -> ImageSource:
    """Read a non-seekable stream into memory, so that it can be decoded more than once."""
    file: Any = source
    if not hasattr(file, "read") or (hasattr(file, "seekable") and file.seekable()):
        return source
    return io.BytesIO(file.read())


def has_image_suffix(name: str) -> bool:
    return name[name.rfind(".") :].lower() in decoding.SUFFIXES


def iter_image_paths(directory: Path) -> Iterator[Path]:
    return (path for path in files.list_files(directory) if has_image_suffix(path.name))


@contextmanager
def open_oriented_image(path: str | os.PathLike[str]) -> Iterator[Image.Image]:
    """Decode a map or mask without color conversion. Errors in the block name `path`."""
    with _open_source(path) as file:
        stored = decoding.decode_image(file)
        yield apply_orientation(stored.image, stored.orientation)


def validate_header(path: Path) -> None:
    """Raise if the header is invalid or the image exceeds the pixel limit."""
    with _open_source(path) as file:
        decoding.validate_header(file)


def read_displayed_shape(source: Any) -> tuple[int, int]:
    """Return the displayed (H, W), from the header alone where the format allows."""
    if isinstance(source, DecodedImage) or not is_encoded(source):
        return read_image(source).shape
    with _open_source(source) as file:
        return decoding.read_displayed_shape(file)


@contextmanager
def _open_source(source: Any) -> Iterator[BinaryIO]:
    """Yield a seekable binary file, and prefix errors with the name of `source`."""
    if isinstance(source, str | os.PathLike):
        with Path(source).open("rb") as file, decoding.prefix_errors_with_filename(str(source)):
            yield file if file.seekable() else io.BytesIO(file.read())
        return
    if isinstance(source, io.TextIOBase):
        raise TypeError("the image file must be opened in binary mode ('rb')")
    stream: Any = buffer_source(source) if hasattr(source, "read") else io.BytesIO(source)
    with decoding.prefix_errors_with_filename(str(getattr(source, "name", "<bytes>"))):
        yield stream


def _wrap_array(values: Array) -> DecodedImage:
    shape = validation.validate_shape(values.shape, allow_alpha=True)
    if values.shape[2:] != (4,):
        return DecodedImage(validation.validate_rgb(values), shape)
    rgba = validation.convert_to_uint8(validation.normalize_dtype(values))
    return DecodedImage(colors.remove_opaque_alpha(Image.fromarray(rgba)), shape)


def _convert_stored_image(stored: decoding.StoredImage, is_borrowed: bool = False) -> DecodedImage:
    image, conversion = colors.convert_to_rgb(stored)
    shape = compute_oriented_shape(stored.shape, stored.orientation)
    info = dict(stored.image.info)
    # A decoder may have applied the orientation already. pillow-heif then moves the tag to `info`.
    declared_orientation = info.get("original_orientation") or stored.tags.get(Tag.Orientation)
    is_transposed = stored.orientation > 4 or declared_orientation in (5, 6, 7, 8)
    if stored.file_format in ("JPEG", "MPO") and info.get("jfif_unit") not in (1, 2):
        info.pop("dpi", None)  # Pillow derived it from EXIF, with 72 as a default
    extract_metadata = partial(metadata.extract_output_metadata, info, stored.tags, is_transposed)
    is_borrowed = is_borrowed and image is stored.image
    if not is_borrowed:
        image.info = {}
    return DecodedImage(
        image,
        shape,
        is_borrowed,
        stored.orientation,
        conversion,
        stored.animation,
        extract_metadata,
    )
