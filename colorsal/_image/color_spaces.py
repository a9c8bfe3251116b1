"""Express the color space that a file declares as an ICC profile, for LittleCMS to convert."""

import struct
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from PIL.ExifTags import Base as Tag

from colorsal._image import icc, lab
from colorsal._image.containers import Cicp
from colorsal._image.decoding import StoredImage
from colorsal._util.types import Array

# The x and y of white, red, green and blue, in the order of PNG's `cHRM` chunk.
Chromaticities = tuple[float, ...]

_D65, _ILLUMINANT_C = (0.3127, 0.329), (0.31, 0.316)
_SRGB = *_D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06
_ADOBE_RGB = *_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06
_SMPTE_170 = *_D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07
_P3_PRIMARIES = 0.68, 0.32, 0.265, 0.69, 0.15, 0.06
_CHROMATICITIES_BY_CODE = {  # ITU-T H.273
    4: (*_ILLUMINANT_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*_D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    6: _SMPTE_170,
    7: _SMPTE_170,
    8: (*_ILLUMINANT_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, *_P3_PRIMARIES),
    12: (*_D65, *_P3_PRIMARIES),
    22: (*_D65, 0.63, 0.34, 0.295, 0.605, 0.155, 0.077),
}
# A transfer function is a decoding exponent, "sRGB", "PQ" or "HLG". The BT.709 family is missing
# here because it describes cameras: its images are displayed with the sRGB curve.
_TRANSFERS_BY_CODE: dict[int, float | str] = {4: 2.2, 5: 2.8, 8: 1.0, 16: "PQ", 17: 2.6, 18: "HLG"}
_HDR_TRANSFER_CODES = 16, 18
_UNSPECIFIED_CODE = 2

_ADOBE_RGB_GAMMA = 563 / 256
_EXIF_ADOBE_RGB, _EXIF_UNCALIBRATED = 2, 0xFFFF  # values of the ColorSpace tag
_PQ_WHITE_NITS, _HLG_WHITE_SIGNAL = 203, 0.75  # the diffuse white of ITU-R BT.2408
_TONE_MAPPING_KNEE = 0.6  # linear values above this fraction of diffuse white are compressed

_D50_XYZ = np.array([0.9642, 1, 0.8249])
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)


def resolve_profile(stored: StoredImage) -> bytes | None:
    """Return the embedded ICC profile, or an RGB profile built from another declaration.

    None means sRGB. The precedence is that of the PNG and HEIF specifications, then EXIF.
    """
    info, cicp = stored.image.info, stored.cicp
    if cicp and cicp[:2] == (_UNSPECIFIED_CODE, _UNSPECIFIED_CODE):
        cicp = None
    embedded = info.get("icc_profile")
    overrides_icc = cicp and (stored.file_format == "PNG" or cicp.transfer in _HDR_TRANSFER_CODES)
    if embedded and isinstance(embedded, bytes) and not overrides_icc:
        cicp = _find_hdr_cicp(embedded)
        if not cicp:
            return embedded
    if cicp:
        chromaticities = _CHROMATICITIES_BY_CODE.get(cicp.primaries, _SRGB)
        transfer = _TRANSFERS_BY_CODE.get(cicp.transfer, "sRGB")
        return build_profile(chromaticities, transfer, cicp.is_full_range)
    if "srgb" in info:
        return None
    gamma, chromaticity = info.get("gamma"), info.get("chromaticity")
    # A PNG text chunk can have the same key, with a string value.
    gamma = gamma if isinstance(gamma, float) else None
    chromaticity = chromaticity if isinstance(chromaticity, tuple) else None
    if gamma or chromaticity:
        # The PNG specification prescribes a gamma of 1/2.2 as the approximation of sRGB.
        is_srgb_curve = not gamma or abs(2.2 * gamma - 1) < 0.02
        return build_profile(chromaticity or _SRGB, "sRGB" if is_srgb_curve else 1 / (gamma or 1))
    return _build_exif_profile(stored.tags)


@lru_cache(maxsize=16)
def build_profile(
    chromaticities: Chromaticities, transfer: float | str, is_full_range: bool = True
) -> bytes | None:
    """Return a matrix/TRC profile, or None for sRGB and for degenerate chromaticities."""
    if (chromaticities, transfer, is_full_range) == (_SRGB, "sRGB", True):
        return None
    levels = np.arange(256)
    signal = levels / 255 if is_full_range else ((levels - 16) / 219).clip(0, 1)
    curve = np.rint(_convert_signal_to_linear(signal, transfer) * 65535).astype(">u2")
    tags = dict.fromkeys(icc.CURVE_TAGS, struct.pack(">4s4xI", b"curv", 256) + curve.tobytes())
    try:
        with np.errstate(all="raise"):
            colorants = _compute_colorants(chromaticities)
        for name, xyz in zip((b"rXYZ", b"gXYZ", b"bXYZ"), colorants.T, strict=True):
            tags[name] = b"XYZ \0\0\0\0" + _pack_xyz(xyz)
    except (ArithmeticError, ValueError, struct.error):
        return None
    tags[b"wtpt"] = b"XYZ \0\0\0\0" + _pack_xyz(_D50_XYZ)
    tag_table, offset = struct.pack(">I", len(tags)), 132 + 12 * len(tags)
    for name, payload in tags.items():
        tag_table += struct.pack(">4sII", name, offset, len(payload))
        offset += len(payload)
    header = struct.pack(">I4xI12s12x4s28x", offset, 0x02100000, b"mntrRGB XYZ ", b"acsp")
    return (header + _pack_xyz(_D50_XYZ)).ljust(128, b"\0") + tag_table + b"".join(tags.values())


def _build_exif_profile(tags: dict[int, Any]) -> bytes | None:
    """Cameras declare Adobe RGB in EXIF, and embed no ICC profile."""
    color_space = tags.get(Tag.ColorSpace)
    if color_space not in (_EXIF_ADOBE_RGB, _EXIF_UNCALIBRATED):
        return None
    if color_space == _EXIF_ADOBE_RGB or tags.get(Tag.InteropIndex) == b"R03":
        return build_profile(_ADOBE_RGB, _ADOBE_RGB_GAMMA)
    with suppress(KeyError, TypeError, ValueError):
        chromaticities = tuple(map(float, tags[Tag.WhitePoint] + tags[Tag.PrimaryChromaticities]))
        if (gamma := float(tags[Tag.Gamma])) > 0:
            return build_profile(chromaticities, gamma)
    return None


@lru_cache(maxsize=16)
def _find_hdr_cicp(profile: bytes) -> Cicp | None:
    """Return the `cicp` tag of a PQ or HLG profile. LittleCMS ignores that tag."""
    with suppress(KeyError, struct.error):
        offset = icc.parse_tag_offsets(profile)[b"cicp"]
        cicp = Cicp(*struct.unpack_from("8xBBx?", profile, offset))
        if cicp.transfer in _HDR_TRANSFER_CODES:
            return cicp
    return None


def _convert_signal_to_linear(signal: Array, transfer: float | str) -> Array:
    """Return linear values in 0..1. HDR values are tone-mapped, each channel separately."""
    if not isinstance(transfer, str):
        return np.asarray(signal**transfer)
    if transfer == "sRGB":
        return lab.convert_srgb_to_linear(signal)
    if transfer == "PQ":
        linear = _convert_pq_to_nits(signal) / _PQ_WHITE_NITS
    else:  # with a system gamma of 1, which ITU-R BT.2100 gives a display of about 330 nits
        linear = _invert_hlg_oetf(signal) / _invert_hlg_oetf(np.array(_HLG_WHITE_SIGNAL))
    headroom = 1 - _TONE_MAPPING_KNEE
    excess = np.maximum(linear - _TONE_MAPPING_KNEE, 0)
    return np.asarray(linear - excess + headroom * excess / (headroom + excess))


def _convert_pq_to_nits(signal: Array) -> Array:
    """The EOTF of SMPTE ST 2084."""
    power = signal ** (32 / 2523)
    ratio = np.maximum(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)
    return np.asarray(10_000 * ratio ** (8192 / 1305))


def _invert_hlg_oetf(signal: Array) -> Array:
    highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, highlights)


def _compute_colorants(chromaticities: Chromaticities) -> Array:
    """Return the matrix from linear RGB to XYZ, adapted to the D50 white point of ICC."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    xyz = np.array([x, y, 1 - x - y])
    white, primaries = xyz[:, 0] / y[0], xyz[:, 1:]
    cone_gains = (_BRADFORD @ _D50_XYZ) / (_BRADFORD @ white)
    adaptation = np.linalg.solve(_BRADFORD, cone_gains[:, None] * _BRADFORD)
    return np.asarray(adaptation @ (primaries * np.linalg.solve(primaries, white)))


def _pack_xyz(xyz: Array) -> bytes:
    return struct.pack(">3i", *(round(value * 65536) for value in xyz))
