"""Copies many host arrays to or from one buffer, with a single release of the GIL.

NumPy would reacquire the GIL after each array, and the workers would contend for it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from colorsal._util.jit import compile_kernel
from colorsal._util.types import Array


def pack_arrays(arrays: Sequence[Array], buffer: Array, offsets: Array) -> None:
    """Copy contiguous arrays to these byte offsets in a buffer."""
    addresses, buffer_addresses, sizes = _compute_spans(arrays, buffer, offsets)
    _copy_spans(buffer_addresses, addresses, sizes)


def unpack_arrays(arrays: Sequence[Array], buffer: Array, offsets: Array) -> None:
    """Fill contiguous arrays from these byte offsets in a buffer."""
    _copy_spans(*_compute_spans(arrays, buffer, offsets))


def _compute_spans(
    arrays: Sequence[Array], buffer: Array, offsets: Array
) -> tuple[Array, Array, Array]:
    sizes = np.array([array.nbytes for array in arrays], np.int64)
    is_contiguous = all(array.flags.c_contiguous for array in (buffer, *arrays))
    if not is_contiguous or offsets.min() < 0 or (offsets + sizes).max() > buffer.nbytes:
        raise ValueError("the arrays must be contiguous, and lie within the buffer")
    addresses = np.array([array.ctypes.data for array in arrays], np.int64)
    return addresses, buffer.ctypes.data + offsets, sizes


def _define_memcpy(typing_context: Any, target: Any, source: Any, size: Any) -> tuple[Any, Any]:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = (builder.inttoptr(address, cgutils.voidptr_t) for address in values[:2])
        cgutils.raw_memcpy(builder, *pointers, values[2], 1)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, types.int64), generate_code


_memcpy = intrinsic(_define_memcpy)


@compile_kernel
def _copy_spans(targets: Array, sources: Array, sizes: Array) -> None:
    for i in range(len(sizes)):
        _memcpy(targets[i], sources[i], sizes[i])
