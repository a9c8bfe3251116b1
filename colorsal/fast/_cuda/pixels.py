"""A group on the device: uploads its images, launches kernels on it, and returns its results."""

from functools import lru_cache
from itertools import groupby
from typing import Any

import cupy
import numpy as np

from colorsal._image import validation
from colorsal._util.types import Array, DeviceArray
from colorsal.fast._constants import compute_border_widths, compute_drop_budget
from colorsal.fast._cuda import source, staging
from colorsal.fast._cuda.device import Stream, count_blocks
from colorsal.fast._cuda.group import Group, convert_result

_ALIGNMENT = 16


def _is_packed_rgb(image: Any) -> bool:
    return bool(image.dtype.char == "B" and image.flags.c_contiguous and image.shape[2:] == (3,))


@lru_cache(maxsize=1024)
def _compute_shape_fields(shape: tuple[int, ...]) -> tuple[int, ...]:
    height, width = shape[-2:]
    return width, height, *compute_border_widths(height, width), compute_drop_budget(height * width)


def _compute_offsets(sizes: Array) -> Array:
    return np.asarray(np.cumsum(sizes) - sizes)


class Pixels:
    """A per-pixel array holds the group's images consecutively, and has `size` elements."""

    def __init__(self, stream: Stream, group: Group) -> None:
        self.stream = stream
        self.group = group
        self.image_count, depth = group.image_count, group.images_per_array
        self._shape_runs = [(shape, len(list(run))) for shape, run in groupby(group.shapes)]
        shapes, run_lengths = zip(*self._shape_runs, strict=True)
        table = stream.allocate_pinned((self.image_count, 8), np.int64)  # `Image` in common.cu
        table[:, 3:] = np.repeat(
            list(map(_compute_shape_fields, shapes)), np.multiply(run_lengths, depth), axis=0
        )
        widths, heights = table[:, 3], table[:, 4]
        sizes = widths * heights
        self.size, self.max_image_size = int(sizes.sum()), int(sizes.max())
        self._max_strip_count = int((widths * -(-heights // source.RENDER_ROWS)).max())
        self._offsets = _compute_offsets(sizes)

        addresses, itemsizes = (np.repeat(column, depth) for column in self._upload_arrays())
        table[:, 0] = addresses + np.arange(self.image_count) % depth * 3 * sizes * itemsizes
        table[:, 1] = itemsizes == 4
        table[:, 2] = self._offsets
        self.table = stream.upload_pinned(table)

    def _upload_arrays(self) -> tuple[Any, list[int]]:
        """Return the device address and the item size of each array as packed RGB."""
        arrays = self.group.arrays
        if self.group.is_stack:
            arrays = [arrays[0].reshape(-1, *arrays[0].shape[2:])]  # as one tall image
        library = np if self.group.is_on_host else cupy
        images = [
            array if _is_packed_rgb(array) else validation.validate_rgb_with(library, array)
            for array in arrays
        ]
        itemsizes = [image.itemsize for image in images]
        if not self.group.is_on_host:
            self._device_memory: Any = images
            return [image.data.ptr for image in images], itemsizes
        padded_sizes = -(-np.array([image.nbytes for image in images]) // _ALIGNMENT) * _ALIGNMENT
        buffer = self.stream.allocate_pinned(int(padded_sizes.sum()), np.uint8)
        offsets = _compute_offsets(padded_sizes)
        staging.pack_arrays(images, buffer, offsets)
        self._device_memory = self.stream.upload_pinned(buffer)
        return self._device_memory.data.ptr + offsets, itemsizes

    def launch_per_pixel(self, kernel: str, *arguments: Any) -> None:
        self._launch_threads(kernel, self.max_image_size, arguments)

    def launch_per_run(self, kernel: str, *arguments: Any) -> None:
        """Launch a thread for every RUN_LENGTH pixels."""
        self._launch_threads(kernel, -(-self.max_image_size // source.RUN_LENGTH), arguments)

    def launch_per_strip(self, kernel: str, *arguments: Any) -> None:
        """Launch a thread for every RENDER_ROWS pixels of a column."""
        self._launch_threads(kernel, self._max_strip_count, arguments)

    def launch_per_image(self, kernel: str, *arguments: Any, threads: int = source.THREADS) -> None:
        """Launch a block for each image."""
        self.stream.launch_kernel(kernel, (1, self.image_count), *arguments, threads=threads)

    def _launch_threads(self, kernel: str, thread_count: int, arguments: tuple[Any, ...]) -> None:
        grid = count_blocks(thread_count), self.image_count
        self.stream.launch_kernel(kernel, grid, self.table, *arguments)

    def allocate_maps(self) -> DeviceArray:
        return cupy.empty(self.size, np.float32) if self.group.is_on_host else self.group.results

    def export_results(self, values: DeviceArray) -> list[Any]:
        """Split a per-pixel array into a result for each input array, in the input's type."""
        group = self.group
        if group.is_on_host:
            if group.results is None:
                results = [np.empty(shape, values.dtype) for shape in group.shapes]
            else:
                results = self._split_results()
            (buffer,) = self.stream.download_arrays(values)
            offsets = self._offsets[:: group.images_per_array] * values.itemsize
            staging.unpack_arrays(results, buffer, offsets)
            return results
        if values is not group.results:
            cupy.copyto(group.results, values)
        self.stream.synchronize()
        views, flags = self._split_results(), group.tensor_flags
        return list(map(convert_result, views, flags)) if flags else views

    def _split_results(self) -> list[Any]:
        views: list[Any] = []
        start = 0
        for shape, run_length in self._shape_runs:
            stop = start + run_length * self.group.images_per_array * shape[-2] * shape[-1]
            views.extend(self.group.results[start:stop].reshape(run_length, *shape))
            start = stop
        return views
