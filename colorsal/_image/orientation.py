"""Read and apply the EXIF orientation, which maps a stored image to the displayed one."""

from contextlib import suppress

from PIL import Image
from PIL.ExifTags import Base as Tag

from colorsal._image.metadata import Tags

_TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def resolve_orientation(image: Image.Image, file_format: str | None, tags: Tags) -> int:
    """Return the orientation, 1..8, that is still to be applied to the loaded pixels."""
    if file_format in ("TIFF", "HEIC", "HEIF", "JXL"):  # their decoders apply it
        return 1
    orientation = tags.get(Tag.Orientation)
    # Pillow also reads XMP. In AVIF only `irot` and `imir` count, which Pillow copies to EXIF.
    if orientation is None and file_format != "AVIF":
        with suppress(Exception):  # Pillow raises many exception types for corrupt EXIF data
            orientation = image.getexif().get(Tag.Orientation)
    return int(orientation) if orientation and orientation in range(1, 9) else 1


def apply_orientation(image: Image.Image, orientation: int) -> Image.Image:
    """Return a transposed copy, or `image` itself for orientation 1."""
    return image if orientation == 1 else image.transpose(_TRANSPOSITIONS[orientation])


def compute_oriented_shape(shape: tuple[int, int], orientation: int) -> tuple[int, int]:
    return shape[::-1] if orientation > 4 else shape


def get_axis_reversals(orientation: int) -> tuple[bool, bool]:
    """Return whether the stored rows and the stored columns are displayed in reverse order."""
    return orientation in (3, 4, 6, 7), orientation in (2, 3, 7, 8)
