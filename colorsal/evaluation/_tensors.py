"""Support for torch modules and tensors. Uses torch only if the caller has imported it."""

import sys
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from colorsal._image import validation
from colorsal._util.types import Array


def convert_to_array(values: Any) -> Array:
    torch = sys.modules.get("torch")
    if torch and isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        values = values.float() if values.dtype in (torch.float16, torch.bfloat16) else values
    return np.asarray(values)


def split_into_maps(values: Array, name: str) -> Array:
    """Reshape a map or a batch, with an optional channel axis of length 1, to (N, H, W)."""
    if values.dtype.kind not in "buif":
        raise TypeError(f"{name} must be a numeric array or tensor, got dtype {values.dtype}")
    if values.ndim in (3, 4) and values.shape[-1] == 1:
        values = values[..., 0]
    elif values.ndim == 4 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim not in (2, 3) or not values.size:
        raise ValueError(f"{name} must have shape (H, W) or (N, 1, H, W), got {values.shape}")
    return values.reshape(-1, *values.shape[-2:])


def call_model(function: Callable[[Any], Any], image: Array) -> Array:
    torch = sys.modules.get("torch")
    if not torch:
        return _extract_single_map(function(image))
    with torch.no_grad():
        if not isinstance(function, torch.nn.Module):
            return _extract_single_map(function(image))
        pixels = torch.from_numpy(validation.convert_to_float32(image))
        batch = pixels.permute(2, 0, 1)[None].contiguous()
        weights = (
            tensor
            for tensor in chain(function.parameters(), function.buffers())
            if tensor.is_floating_point()
        )
        training_modes = {module: module.training for module in function.modules()}
        try:
            return _extract_single_map(function.eval()(batch.to(next(weights, batch))))
        finally:
            for module, was_training in training_modes.items():
                module.training = was_training


def _extract_single_map(result: Any) -> Array:
    is_sequence_of_maps = (
        isinstance(result, tuple | list) and result and getattr(result[0], "ndim", 0) > 1
    )
    if is_sequence_of_maps or isinstance(result, dict):
        raise TypeError(
            f"a method must return one map, got a {type(result).__name__} of {len(result)}:"
            " wrap it in a function that selects one"
        )
    return convert_to_array(result)
