"""Validate image and map arrays, and convert their dtypes."""

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from colorsal._util.types import Array, get_cuda_device_index

MAX_PIXELS = 2**28


class PixelLimitError(ValueError):
    """An image has more than `MAX_PIXELS` pixels."""


def validate_pixel_count(width: int, height: int) -> None:
    if height * width > MAX_PIXELS:
        raise PixelLimitError(f"{width}×{height} pixels exceeds the limit of {MAX_PIXELS:,}")


def validate_shape(shape: Sequence[int], allow_alpha: bool = False) -> tuple[int, int]:
    """Check the shape of an image array, and return (H, W)."""
    shape = tuple(shape)
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,), (3 + allow_alpha,)) or 0 in shape:
        expected = "(H, W, 3), (H, W, 4) or (H, W)" if allow_alpha else "(H, W, 3) or (H, W)"
        hint = (
            ": transpose it to channels-last" if len(shape) == 3 and shape[0] in (1, 3, 4) else ""
        )
        raise ValueError(f"the image must have shape {expected}, got {shape}{hint}")
    height, width = shape[:2]
    validate_pixel_count(width, height)
    return height, width


def convert_to_array(value: Any, name: str = "image") -> Array:
    """Convert an object that implements NumPy's array protocol, such as a CPU tensor."""
    if not any(hasattr(value, protocol) for protocol in ("__array__", "__array_interface__")):
        other_types = "a path, bytes, a binary file, a PIL image or " if name == "image" else ""
        raise TypeError(
            f"the {name} must be {other_types}a NumPy array, got {type(value).__name__}"
        )
    try:
        return np.asarray(value.detach() if hasattr(value, "detach") else value)
    except (TypeError, RuntimeError) as error:
        raise TypeError(
            f"cannot convert the {name} from {type(value).__name__} to an array: {error}"
        ) from None


def validate_array_type(image: object) -> None:
    if not isinstance(image, np.ndarray):
        hint = (
            "" if get_cuda_device_index(image) is None else ", which only the cuda backend accepts"
        )
        raise TypeError(f"the image must be a NumPy array, got {type(image).__name__}{hint}")


def validate_rgb(image: Array) -> Array:
    """Validate an RGB or gray array. Return contiguous (H, W, 3) uint8, or float32 in 0..1."""
    validate_array_type(image)
    rgb: Array = validate_rgb_with(
        np, np.asarray(image) if image.flags.aligned else np.array(image)
    )
    return rgb


def validate_rgb_with(array_module: ModuleType, image: Any) -> Any:
    """Like `validate_rgb`, where `array_module` is NumPy or CuPy."""
    shape = validate_shape(image.shape)
    image = normalize_dtype(image)
    if image.shape[2:] != (3,):
        image = array_module.stack([image.reshape(shape)] * 3, axis=-1)
    return array_module.ascontiguousarray(image)


def normalize_dtype(values: Any, name: str = "image") -> Any:
    """Return uint8 unchanged, and uint16 or validated floats as float32 in 0..1."""
    if values.dtype.kind == "f":
        minimum, maximum = float(values.min()), float(values.max())
        if math.isnan(minimum):
            raise ValueError(f"the {name} contains NaN")
        if minimum < 0 or maximum > 1:
            raise ValueError(f"a float {name} must be in 0..1, got {minimum:g}..{maximum:g}")
        return values.astype(np.float32, copy=False)
    if values.dtype.type is np.uint16:
        return values.astype(np.float32) / np.float32(65535)
    if values.dtype != np.uint8:
        raise TypeError(f"the {name} must have dtype uint8, uint16 or float, got {values.dtype}")
    return values


def validate_map(saliency: Array, shape: tuple[int, ...]) -> Array:
    """Validate a map or mask for an image of `shape`, and return it as float32 in 0..1."""
    saliency = convert_to_array(saliency, "saliency map")
    if saliency.shape != shape[:2]:
        raise ValueError(
            f"the saliency map must match the image's {shape[:2]}, got shape {saliency.shape}"
        )
    values = saliency.astype(np.float32) if saliency.dtype == bool else saliency
    return np.ascontiguousarray(convert_to_float32(normalize_dtype(values, "saliency map")))


def convert_to_float32(values: Array) -> Array:
    """Scale uint8 to float32 in 0..1 with the original RC's rounding. Return floats unchanged."""
    return values * np.float32(1 / 255) if values.dtype == np.uint8 else values


def make_read_only(array: Array) -> Array:
    """Return a read-only view, so that Numba does not also compile a kernel for writable input."""
    view = array.view()
    view.flags.writeable = False
    return view


def convert_to_uint8(values: Array) -> Array:
    """Round floats in 0..1 to uint8 in 0..255. Return uint8 unchanged."""
    if values.dtype == np.uint8:
        return values
    scaled = values * np.float32(255)
    return np.rint(scaled, out=scaled).astype(np.uint8)
