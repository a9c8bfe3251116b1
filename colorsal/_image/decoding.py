"""Decode an image file to a Pillow image, or raise an error that states the cause."""

import io
import os
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from colorsal._image import containers, metadata, metadata_recovery, validation
from colorsal._image.orientation import compute_oriented_shape, resolve_orientation
from colorsal._util import files, optional_dependencies
from colorsal._util.types import Array

SUFFIXES = frozenset(
    f".{suffix}"
    for suffixes in ("jpg jpeg jpe jfif mpo", "png webp avif heic heif hif jxl", "tif tiff bmp gif")
    for suffix in suffixes.split()
)
_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "BMP": rb"BM",
    "GIF": rb"GIF8[79]a",
    "TIFF": rb"(II|MM)([*+]\0|\0[*+])",
    "WEBP": rb"RIFF....WEBP",
    "AVIF": rb"....ftyp.*avi[fs]",
    "HEIC": rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)",
    "JXL": rb"\xff\x0a|\0\0\0\x0cJXL \r\n\x87\n",
}
_SIGNATURE_PATTERN = re.compile(
    b"|".join(b"(?P<%b>%b)" % (name.encode(), pattern) for name, pattern in _SIGNATURES.items()),
    re.DOTALL,
)
_SIGNATURE_SIZE = 32
_ANIMATION_FORMATS = "GIF", "PNG", "WEBP", "AVIF"
_DECODER_ERRORS = OSError, ValueError, SyntaxError, Warning

Shape = tuple[int, int]
# Maps the stored shape of a JPEG to the minimum shape to decode, or to None for the full size.
DraftSelector = Callable[[Shape], Shape | None]


class Animation(NamedTuple):
    file_format: str  # "GIF", "PNG", "WEBP" or "AVIF"
    frame_count: int  # at least 2
    loop_count: int  # the total number of plays, or 0 for an infinite loop


class StoredImage(NamedTuple):
    """Loaded pixels in the mode and orientation of the file, before any color conversion."""

    image: Image.Image
    shape: Shape  # at full resolution, even if `image` is a draft
    file_format: str | None
    orientation: int
    tags: metadata.Tags
    cicp: containers.Cicp | None
    animation: Animation | None = None


@contextmanager
def prefix_errors_with_filename(filename: str) -> Iterator[None]:
    """Raise any decoding error as `ValueError` or `OSError` that starts with `filename`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{filename}: {error}") from error
    except optional_dependencies.MissingExtraError as error:
        raise optional_dependencies.MissingExtraError(f"{filename}: {error}") from None
    except (OSError, SyntaxError, EOFError, RuntimeError) as error:
        raise OSError(f"{filename}: {' '.join(str(error).split())}") from error
    except (LookupError, TypeError, ArithmeticError, struct.error) as error:
        raise OSError(f"{filename}: the file is corrupt ({error})") from error


def decode_image(file: BinaryIO, select_draft: DraftSelector | None = None) -> StoredImage:
    """Decode the first frame. The result holds no reference to `file` or to the decoder."""
    file_format = _identify_format(file)
    if file_format == "HEIC":
        return _describe_image(_open_heic(file).to_pillow(), file_format)
    if file_format == "JXL":
        return _decode_jxl(file, select_draft)
    header = _open_with_pillow(file, file_format)
    if file_format == "JPEG":
        return _decode_jpeg(header, file, select_draft)
    _validate_tiff_layout(header)
    tiff_tags, cicp = metadata.read_tiff_tags(header), containers.read_cicp(file, file_format)
    try:
        header.load()
    except _DECODER_ERRORS:
        if not (header := metadata_recovery.open_without_metadata(file, file_format)):
            raise
        header.load()
    stored = _describe_image(header, file_format, tiff_tags, cicp)
    return stored._replace(image=_detach_pixels(header), animation=_read_animation(header, file))


def iter_frames(file: BinaryIO) -> Iterator[tuple[StoredImage, float]]:
    """Yield each composited frame and its duration in ms. A still image has duration 0."""
    from colorsal._image import isolated_pillow

    stored = decode_image(file)
    if not (animation := stored.animation):
        yield stored, 0
        return
    image = _open_with_pillow(file, animation.file_format)
    canvas_box = 0, 0, *image.size
    if first_index := int(getattr(image, "default_image", False)):
        # The default image of an APNG is not displayed, but Pillow blends the first frame over it.
        image.load()
        image.paste(0, canvas_box)
    for index in range(first_index, first_index + animation.frame_count):
        with isolated_pillow.translate_limit_errors():
            image.seek(index)
            validation.validate_pixel_count(*image.size)  # Pillow enlarges a GIF to fit each frame
            image.load()
        frame = _detach_pixels(image.crop(canvas_box))  # a copy: the decoder reuses its buffer
        yield stored._replace(image=frame), float(image.info.get("duration", 0))


def load_borrowed_image(image: Any) -> StoredImage:
    """Load the current frame of the caller's Pillow image, and wrap it without copying it."""
    tiff_tags, cicp = metadata.read_tiff_tags(image), None
    if image.format in ("PNG", "AVIF"):
        with suppress(OSError, ValueError):  # the file is closed or was deleted
            if getattr(image, "fp", None):
                cicp = containers.read_cicp(image.fp, image.format)
            elif getattr(image, "filename", "") and files.is_regular_file(
                path := Path(os.fsdecode(image.filename))
            ):
                with path.open("rb") as file:
                    cicp = containers.read_cicp(file, image.format)
    image.load()
    return _describe_image(image, image.format, tiff_tags, cicp)


def validate_header(file: BinaryIO) -> None:
    """Validate the format and the pixel count, without decoding any pixels."""
    file_format = _identify_format(file)
    if file_format == "HEIC":
        _open_heic(file)
    elif file_format == "JXL":
        _validate_jxl_header(file)
    else:
        _open_with_pillow(file, file_format)


def read_displayed_shape(file: BinaryIO) -> Shape:
    file_format = _identify_format(file)
    if file_format == "HEIC":
        width, height = _open_heic(file).size
        return height, width
    if file_format == "JXL":
        stored = decode_image(file)
    else:
        stored = _describe_image(_open_with_pillow(file, file_format), file_format)
    return compute_oriented_shape(stored.shape, stored.orientation)


def export_pixels(image: Image.Image) -> Array:
    """Return read-only uint8 in Pillow's memory layout: (H, W, 1) for gray, else (H, W, 4)."""
    data = image.tobytes("raw", "RGBX" if image.mode == "RGB" else image.mode)
    return np.frombuffer(data, np.uint8).reshape(image.height, image.width, -1)


def import_pixels(pixels: Array, mode: str) -> Image.Image:
    """The inverse of `export_pixels`."""
    raw_mode = "RGBX" if mode == "RGB" else mode
    return Image.frombytes(mode, pixels.shape[1::-1], pixels.data, "raw", raw_mode)


def _identify_format(file: BinaryIO) -> str:
    file.seek(0)
    if not (prefix := file.read(_SIGNATURE_SIZE)):
        raise OSError("the file is empty")
    if (match := _SIGNATURE_PATTERN.match(prefix)) and match.lastgroup:
        return match.lastgroup
    raise OSError(f"not an image in a supported format ({', '.join(_SIGNATURES)})")


def _describe_image(
    image: Image.Image,
    file_format: str | None,
    tiff_tags: metadata.Tags | None = None,
    cicp: containers.Cicp | None = None,
) -> StoredImage:
    tags = tiff_tags or metadata.read_exif_tags(image.info)
    if isinstance(nclx := image.info.get("nclx_profile"), dict):  # set by pillow-heif
        cicp = containers.Cicp(nclx["color_primaries"], nclx["transfer_characteristics"])
    orientation = resolve_orientation(image, file_format, tags)
    return StoredImage(image, (image.height, image.width), file_format, orientation, tags, cicp)


def _read_animation(image: Any, file: BinaryIO) -> Animation | None:
    """Return None for a still image. Further frames of MPO, TIFF and HEIC are not animations."""
    if image.format not in _ANIMATION_FORMATS:
        return None
    loop_count = image.info.get("loop")
    try:
        frame_count = image.n_frames - getattr(image, "default_image", False)
    except (OSError, ValueError, IndexError, struct.error):  # a later GIF frame is corrupt
        frame_count = image.tell() + 1
    if frame_count < 2:
        return None
    if image.format == "AVIF":
        loop_count = containers.read_avif_loop_count(file)
    elif image.format == "GIF" and loop_count != 0:  # GIF counts the plays after the first
        loop_count = (loop_count or 0) + 1
    return Animation(image.format, frame_count, loop_count)


def _open_with_pillow(file: BinaryIO, file_format: str) -> Any:
    """Parse the header. If the metadata cannot be parsed, retry without it."""
    from colorsal._image import isolated_pillow

    if file_format == "AVIF":  # libavif would report an oversized image as corrupt
        validation.validate_pixel_count(*containers.read_avif_size(file))
    try:
        return isolated_pillow.open_image(file_format.title().replace("Webp", "WebP"), file)
    except validation.PixelLimitError:
        raise
    except (SyntaxError, ValueError, Warning) as error:
        if image := metadata_recovery.open_without_metadata(file, file_format):
            return image
        if isinstance(error, SyntaxError):
            raise OSError(f"unsupported {file_format} variant, or a corrupt file") from error
        raise


def _decode_jpeg(header: Any, file: BinaryIO, select_draft: DraftSelector | None) -> StoredImage:
    """If decoding fails, retry with an end marker after the last scan."""
    shape = header.height, header.width
    draft_shape = select_draft(shape) if select_draft else None

    def load_pixels(source: Any) -> Image.Image:
        if draft_shape:
            source.draft(None, draft_shape[::-1])
        image = Image.new(source.mode, source.size, None)
        source.im = image.im  # unlike `_detach_pixels`, this needs no second allocation
        source.load()
        return image

    try:
        image = load_pixels(header)
    except _DECODER_ERRORS:
        file.seek(0)
        candidates = [
            load_pixels(_open_with_pillow(io.BytesIO(data), "JPEG"))
            for data in metadata_recovery.append_end_markers(file.read())
        ]
        # Equal pixels prove that none was decoded from the padding.
        if not candidates or candidates[0].tobytes() != candidates[1].tobytes():
            raise
        image = candidates[0]
    image.info, tags = header.info, metadata.read_exif_tags(header.info)
    has_metadata = "exif" in header.info or "xmp" in header.info
    orientation = resolve_orientation(header, "JPEG", tags) if has_metadata else 1
    return StoredImage(image, shape, "JPEG", orientation, tags, None)


def _detach_pixels(source: Any) -> Image.Image:
    """Move the pixel buffer of a loaded image to a plain `Image`, without copying it."""
    image = Image.new(source.mode, source.size, None)
    image.im, image.info = source.im, dict(source.info)
    if source.mode in ("P", "PA") and source.palette:
        image.putpalette(source.getpalette(None), source.palette.mode)
    return image


def _validate_tiff_layout(image: Image.Image) -> None:
    """Reject layouts that some Pillow releases decode with scrambled or inverted samples."""
    tags = getattr(image, "tag_v2", {})
    if (bit_depth := max(tags.get(Tag.BitsPerSample, (8,)))) <= 8:
        return
    if len(image.getbands()) > 1 and tags.get(Tag.PlanarConfiguration) == 2:
        raise OSError(f"unsupported TIFF variant: separate planes with {bit_depth} bits per sample")
    if tags.get(Tag.PhotometricInterpretation) == 0:
        raise OSError(f"unsupported TIFF variant: WhiteIsZero with {bit_depth} bits per sample")


def _open_heic(file: BinaryIO) -> Any:
    """Return the primary image, which is decoded lazily. No Pillow plugin is registered."""
    optional_dependencies.require_extra("heic")
    import pillow_heif

    file.seek(0)
    container = pillow_heif.open_heif(file, remove_stride=False)
    image = container[container.primary_index]
    validation.validate_pixel_count(*image.size)
    return image


def _validate_jxl_header(file: BinaryIO) -> None:
    optional_dependencies.require_extra("jxl")
    validation.validate_pixel_count(*containers.read_jxl_size(file))


def _decode_jxl(file: BinaryIO, select_draft: DraftSelector | None) -> StoredImage:
    _validate_jxl_header(file)
    import pillow_jxl

    file.seek(0)
    try:
        is_jpeg, header, data, profile, boxes = pillow_jxl.Decoder()(file.read())
    except Exception as error:  # the library has its own exception types
        raise OSError("unsupported JXL variant, or a corrupt file") from error
    if is_jpeg:  # a losslessly recompressed JPEG file, with its own metadata
        return decode_image(io.BytesIO(data), select_draft)
    # For gray with alpha, `header.mode` does not reveal the bit depth.
    channel_count = Image.getmodebands(header.mode.partition(";")[0])
    sample_size = len(data) // (header.height * header.width * channel_count)
    values = np.frombuffer(data, {1: "u1", 2: "u2", 4: "f4"}[sample_size])
    values = values.clip(0, 1) if sample_size == 4 else values  # lossy coding overshoots
    if channel_count == 1:
        image = Image.fromarray(values.reshape(header.height, header.width))
    else:
        values = validation.convert_to_uint8(validation.normalize_dtype(values))
        image = Image.frombytes(header.mode, (header.width, header.height), values.data)
    payloads = {box.box_type: box.data for box in boxes}
    # An offset precedes the TIFF header of the EXIF data, except with some encoders.
    exif = re.search(rb"(II\*\0|MM\0\*).*", payloads.get(b"Exif", b""), re.DOTALL)
    image.info["exif"] = exif and exif[0]
    image.info |= {"xmp": payloads.get(b"xml "), "icc_profile": profile}
    return _describe_image(image, "JXL")
