"""Convert sRGB to Lab by table interpolation, as OpenCV does for the original RC program.

The exact formula differs from the table by up to 0.45, which changes the segmentation.
"""

from functools import cache

import numpy as np

from colorsal import _core
from colorsal._image import validation
from colorsal._util.types import Array

_NODE_COUNT = 33
RGB_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_D65_WHITE_POINT = np.array([0.950456, 1.0, 1.088754])


def convert_srgb_to_linear(srgb: Array) -> Array:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def _compute_lab_nodes() -> Array:
    """Return fixed-point L, a and b, indexed by red, green and blue."""
    linear = convert_srgb_to_linear(np.linspace(0, 1, _NODE_COUNT))
    red, green, blue = np.ix_(*[linear.astype(np.float32)] * 3)
    matrix = (RGB_TO_XYZ / _D65_WHITE_POINT[:, None]).astype(np.float32)
    xyz = np.stack([blue * row[2] + green * row[1] + red * row[0] for row in matrix])
    # Truncating the cube root to float32 matches OpenCV's nodes better than rounding it.
    root = (np.cbrt(xyz, dtype=np.float64).view(np.int64) >> 29 << 29).view(np.float64)
    x, y, z = np.where(xyz > 216 / 24389, root.astype(np.float32), xyz * (841 / 108) + 16 / 116)
    lab = [(116 * y - 16) * 16384 / 100, (500 * (x - y) + 128) * 64, (200 * (y - z) + 128) * 64]
    return np.array(np.rint(np.stack(lab, axis=-1)), np.int16)


@cache
def get_lab_table() -> Array:
    """Return the nodes in the layout that fast/_include/pixel_math.h describes."""
    nodes = _compute_lab_nodes().transpose(0, 2, 1, 3)
    table = np.zeros((_NODE_COUNT + 1, _NODE_COUNT + 1, _NODE_COUNT + 1, 4, 2), np.int16)
    table[:-1, :-1, :-1, :3, 0] = nodes
    table[:-1, :-2, :-1, :3, 1] = nodes[:, 1:]
    table.flags.writeable = False
    return table


def convert_to_lab(rgb: Array) -> Array:
    """Convert uint8 or float32 sRGB colors (..., 3) to float32 L, a and b."""
    colors = validation.convert_to_float32(rgb.reshape(-1, 3))
    return _core.convert_to_lab(colors, get_lab_table(), np.ones(3, np.float32)).reshape(rgb.shape)
