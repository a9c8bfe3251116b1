"""Convert colors from an ICC profile to sRGB.

LittleCMS takes four times as long as JPEG decoding. For matrix/TRC profiles, which phones and
cameras use, its fixed-point arithmetic is therefore reproduced with lookup tables. The tables are
used only if they match LittleCMS exactly on a test image.
"""

import io
import struct
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image

from colorsal import _core
from colorsal._image import decoding
from colorsal._util.types import Array

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

CURVE_TAGS = b"rTRC", b"gTRC", b"bTRC"

_PROBE_LEVELS = np.r_[0:32:4, 32:256:16, 255].astype(np.uint8)
_SRGB_TOLERANCE = 2  # the maximum difference between common sRGB profiles, in 8-bit levels
_FIXED_POINT_SCALE = 1 << _core.LIGHT_BITS
_PARAMETER_COUNTS = 1, 3, 4, 5, 7  # by function type of an ICC parametric curve


class SrgbConversion(NamedTuple):
    transform: "ImageCmsTransform"
    lookup_tables: Array | None  # `ProfileTables::contributions` in csrc/image

    def convert_to_array(self, strip: Image.Image) -> Array:
        """Convert an RGB or RGBA image, and return it in the layout of `export_pixels`."""
        if self.lookup_tables is None:
            return decoding.export_pixels(self.transform.apply(strip))
        pixels = decoding.export_pixels(strip)
        return _core.convert_colors(pixels, self.lookup_tables, _get_srgb_encoding_table())

    def convert_image(self, strip: Image.Image) -> Image.Image:
        return decoding.import_pixels(self.convert_to_array(strip), strip.mode)


@lru_cache(maxsize=16)  # building takes milliseconds, and images of one camera share a profile
def build_srgb_conversion(profile: bytes, mode: str) -> SrgbConversion | None:
    """Return None if `profile` is equivalent to sRGB, is corrupt, or does not match `mode`."""
    from PIL import ImageCms

    output_mode, srgb = mode if mode == "RGBA" else "RGB", ImageCms.createProfile("sRGB")
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        transform = ImageCms.buildTransform(source, srgb, mode, output_mode)
    except (OSError, ImageCms.PyCMSError):  # image viewers also ignore such a profile
        return None
    # The description is unreliable: some phones name Display P3 "sRGB EOTF with DCI-P3 Gamut".
    lattice = np.stack(np.meshgrid(*[_PROBE_LEVELS] * 3), -1).reshape(1, -1, 3)
    probe = Image.fromarray(lattice).convert(mode)
    difference = np.array(transform.apply(probe), np.int16) - np.asarray(probe.convert(output_mode))
    if np.abs(difference).max() <= _SRGB_TOLERANCE:
        return None
    reference = SrgbConversion(transform, None)
    if mode != output_mode:
        return reference
    try:
        with np.errstate(all="raise", under="ignore"):
            tables = _build_lookup_tables(profile, source.profile, srgb)
    except (LookupError, TypeError, ValueError, ArithmeticError, struct.error):
        return reference  # not a matrix/TRC profile
    accelerated = SrgbConversion(transform, tables)
    # Each level occurs in 512 pseudorandom colors, which exposes an off-by-one table entry.
    hashes = np.arange(2**17, dtype=np.uint32) * np.uint32(0x9E3779B1)
    probe = Image.fromarray(hashes.view(np.uint8).reshape(256, -1, 4)[..., :0:-1]).convert(mode)
    actual, expected = accelerated.convert_to_array(probe), reference.convert_to_array(probe)
    return accelerated if np.array_equal(actual[..., :3], expected[..., :3]) else reference


def parse_tag_offsets(profile: bytes) -> dict[bytes, int]:
    (tag_count,) = struct.unpack_from(">I", profile, 128)
    return dict(struct.iter_unpack(">4sI4x", profile[132 : 132 + 12 * tag_count]))


def _get_colorant_matrix(profile: Any) -> Array:
    """Return the matrix from linear RGB to XYZ of a `CmsProfile`."""
    return np.array(
        [profile.red_colorant[0], profile.green_colorant[0], profile.blue_colorant[0]]
    ).T


def _build_lookup_tables(profile: bytes, source: Any, srgb: Any) -> Array:
    """Return each channel's fixed-point contribution to linear sRGB, as int32 (3, 256, 4)."""
    offsets = parse_tag_offsets(profile)
    curves = [_evaluate_curve(profile[offsets[tag] :]) for tag in CURVE_TAGS]
    matrix = np.linalg.solve(_get_colorant_matrix(srgb), _get_colorant_matrix(source))
    linear, coefficients = (
        np.floor(values * _FIXED_POINT_SCALE + 0.5)
        for values in (np.array(curves, np.float32), matrix.T)
    )
    tables = np.zeros((3, 256, 4))
    tables[..., :3] = linear[:, :, None] * coefficients[:, None]
    tables[0, :, :3] += _FIXED_POINT_SCALE // 2  # the rounding offset of the sum
    return tables.astype(np.int32)


def _evaluate_curve(tag: bytes) -> Array:
    """Return the linear value of each 8-bit level under a `curv` or `para` tag."""
    levels = (np.arange(256) / 255).astype(np.float32).astype(float)
    if tag[:4] == b"curv":
        table = np.frombuffer(tag, ">u2", int.from_bytes(tag[8:12]), 12)
        if len(table) <= 1:
            return np.asarray(levels ** (table[0] / 256 if len(table) else 1))
        interpolated = np.interp(np.arange(256) / 255, np.linspace(0, 1, len(table)), table)
        return np.asarray(np.floor(interpolated + 0.5) / 65535)
    function_type = int.from_bytes(tag[8:10])
    parameters = np.frombuffer(tag, ">i4", _PARAMETER_COUNTS[function_type], 12) / 65536
    gamma, a, b, c, d, e, f = np.append(parameters, (1, 1, 0, 0, 0, 0, 0)[len(parameters) :])
    power = np.maximum(a * levels + b, 0) ** gamma
    if function_type < 3:
        return np.asarray(power + c)
    return np.asarray(np.where(levels >= d, power + e, c * levels + f))


@cache
def _get_srgb_encoding_table() -> Array:
    """Return the sRGB level of each linear value, rounded to 16 and then 8 bits like LittleCMS."""
    linear = np.arange(_FIXED_POINT_SCALE + 1) / _FIXED_POINT_SCALE
    encoded = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    levels_16_bit = np.floor(encoded.astype(np.float32).astype(float) * 65535 + 0.5)
    return np.asarray(np.floor(levels_16_bit / 257 + 0.5), np.uint8)
