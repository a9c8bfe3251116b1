"""The array types that modules exchange."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Map = NDArray[np.float32]
"""Shape (H, W), values in 0..1."""
DeviceArray = Any
"""A CuPy array."""

_DLPACK_CUDA = (2, 13)  # device memory, managed memory


def get_cuda_device_index(array: Any) -> int | None:
    """Return the index of the GPU that holds a CuPy array or a tensor, or else None."""
    if not hasattr(array, "__dlpack_device__"):
        return None
    device_type, index = array.__dlpack_device__()
    return index if device_type in _DLPACK_CUDA else None
