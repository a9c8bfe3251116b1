"""Splits images into groups that share kernel launches, and allocates their results."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby
from typing import Any

import cupy
import numpy as np
from numpy.typing import DTypeLike

from colorsal._image import validation
from colorsal._util.types import DeviceArray, get_cuda_device_index

# About one 400×300 image for each multiprocessor of a large GPU. Other streams add more groups.
MAX_PIXELS = 2**24
MAX_IMAGES = 256

# HC takes a few microseconds for an image, so results that depend only on a shape are cached.
_validate_shape = lru_cache(maxsize=1024)(validation.validate_shape)


@dataclass(frozen=True)
class Group:
    """Separate images, or one stack. All are on the host, or all are on one device."""

    device_index: int
    is_on_host: bool
    arrays: list[Any]
    shapes: list[tuple[int, ...]]  # of each array's result: (H, W), or (N, H, W)
    results: Any = None  # flat, in the same memory space as `arrays`. None: new host arrays
    tensor_flags: list[bool] | None = None  # for separate device arrays: which were torch tensors
    caller_thread: int = field(default_factory=threading.get_ident)

    @property
    def is_stack(self) -> bool:
        return len(self.shapes[0]) == 3

    @property
    def images_per_array(self) -> int:
        return self.shapes[0][0] if self.is_stack else 1

    @property
    def image_count(self) -> int:
        return len(self.arrays) * self.images_per_array

    @property
    def pixel_count(self) -> int:
        return self.images_per_array * sum([shape[-2] * shape[-1] for shape in self.shapes])

    def split_in_half(self) -> list["Group"]:
        middle = self.image_count // 2
        first_half = self.slice_images(0, middle, 0)
        return [first_half, self.slice_images(middle, self.image_count, first_half.pixel_count)]

    def slice_images(self, start: int, stop: int, pixel_offset: int) -> "Group":
        if self.is_stack:
            stack = self.arrays[0][start:stop]
            subgroup = replace(self, arrays=[stack], shapes=[stack.shape[:3]])
        else:
            span = slice(start, stop)
            flags = self.tensor_flags and self.tensor_flags[span]
            subgroup = replace(
                self, arrays=self.arrays[span], shapes=self.shapes[span], tensor_flags=flags
            )
        if self.results is None:
            return subgroup
        results = self.results[pixel_offset : pixel_offset + subgroup.pixel_count]
        return replace(subgroup, results=results)


def _compute_capacity(height: int, width: int) -> int:
    """Return the image limit of a group. A launch is sized for the group's largest image."""
    return min(max(MAX_PIXELS // (height * width), 1), MAX_IMAGES)


def split_images(images: Iterable[Any], dtype: DTypeLike) -> Iterator[Group]:
    for device_index, run in groupby(images, get_cuda_device_index):
        members: list[Any] = []
        shapes: list[tuple[int, ...]] = []
        capacity = MAX_IMAGES
        for image in run:
            if device_index is None:
                validation.validate_array_type(image)
            shape = _validate_shape(image.shape)
            image_capacity = _compute_capacity(*shape)
            if len(members) >= min(capacity, image_capacity):
                yield create_group(members, shapes, device_index, dtype)
                members, shapes, capacity = [], [], MAX_IMAGES
            members.append(image)
            shapes.append(shape)
            capacity = min(capacity, image_capacity)
        yield create_group(members, shapes, device_index, dtype)


def split_stack(stack: Group) -> Iterator[Group]:
    height, width = stack.shapes[0][1:]
    capacity = _compute_capacity(height, width)
    for start in range(0, stack.image_count, capacity):
        yield stack.slice_images(start, start + capacity, start * height * width)


def create_group(
    arrays: list[Any], shapes: list[tuple[int, ...]], device_index: int | None, dtype: DTypeLike
) -> Group:
    """Call on the caller's thread, whose current stream produced `arrays` and reads the results."""
    if device_index is None:
        return Group(cupy.cuda.Device().id, True, arrays, shapes)
    tensor_flags = list(map(is_tensor, arrays))
    with cupy.cuda.Device(device_index):
        group = Group(device_index, False, list(map(_convert_to_cupy, arrays)), shapes)
        if tensor_flags[0]:  # from torch's allocator, which can reuse the memory afterwards
            import torch

            torch_dtype = getattr(torch, np.dtype(dtype).name)
            results = _convert_to_cupy(arrays[0].new_empty(group.pixel_count, dtype=torch_dtype))
        else:
            results = cupy.empty(group.pixel_count, dtype)
        cupy.cuda.get_current_stream().synchronize()
    return replace(group, results=results, tensor_flags=tensor_flags)


def is_tensor(image: Any) -> bool:
    return hasattr(image, "detach")


def _convert_to_cupy(image: Any) -> DeviceArray:
    if isinstance(image, cupy.ndarray):
        return image
    return cupy.from_dlpack(image.detach() if is_tensor(image) else image)


def convert_result(result: DeviceArray, as_tensor: bool) -> Any:
    if not as_tensor:
        return result
    import torch

    return torch.from_dlpack(result)
