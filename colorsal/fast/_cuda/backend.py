"""The steps of `colorsal.fast._pipeline.Backend` as kernel launches."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import cupy
import numpy as np
from numpy.typing import DTypeLike

from colorsal._core import BINS, MAX_COLORS
from colorsal._util import parallel
from colorsal._util.types import Array, DeviceArray, get_cuda_device_index
from colorsal.fast._constants import TooManyRegionsError, validate_region_count
from colorsal.fast._cuda import segmenter
from colorsal.fast._cuda.device import count_blocks, select_device
from colorsal.fast._cuda.group import (
    Group,
    convert_result,
    create_group,
    is_tensor,
    split_images,
    split_stack,
)
from colorsal.fast._cuda.pixels import Pixels
from colorsal.fast._cuda.source import PALETTE_BYTES, REGION_BYTES

_BYTES_PER_PIXEL = 100  # the peak device memory of a group, during the merge
_STACK_STREAMS = 8  # additional threads would only wait for the GIL

# For a group. Each region has a dense color histogram, and is compared with all of its image's.
MAX_REGIONS = 2**18

type Pipeline = Callable[[Pixels], list[Any]]


class Palette(NamedTuple):
    pixels: Pixels
    bins: DeviceArray
    palettes: DeviceArray
    color_counts: DeviceArray


class Regions(NamedTuple):
    labels: DeviceArray
    region_count: int
    offsets: DeviceArray
    geometry: DeviceArray
    counts: DeviceArray
    inner_counts: DeviceArray
    stride: int


class CudaBackend:
    segment_pixels = staticmethod(segmenter.segment_images)

    def __init__(self) -> None:
        self._used_devices: set[int] = set()

    def split_groups(self, images: Iterable[Any], dtype: DTypeLike) -> Iterator[Group]:
        return split_images(images, dtype)

    def run_group(self, pipeline: Pipeline, group: Group) -> list[Any]:
        self._used_devices.add(group.device_index)
        is_worker_thread = threading.get_ident() != group.caller_thread
        # An allocation can fail despite the reservation, if another process takes the memory.
        try:
            with (
                select_device(group.device_index, is_worker_thread) as device,
                device.acquire_stream(group.pixel_count * _BYTES_PER_PIXEL) as stream,
            ):
                return pipeline(Pixels(stream, group))
        except (MemoryError, TooManyRegionsError):
            if group.image_count == 1:
                raise
        halves = group.split_in_half()
        return [result for half in halves for result in self.run_group(pipeline, half)]

    def run_stack(self, pipeline: Pipeline, stack: Any, dtype: DTypeLike) -> Any:
        shape = tuple(stack.shape[:3])
        images = create_group([stack], [shape], get_cuda_device_index(stack), dtype)
        results = np.empty(images.pixel_count, dtype) if images.is_on_host else images.results
        groups = list(split_stack(replace(images, results=results, tensor_flags=None)))
        worker_count = min(len(groups), _STACK_STREAMS) or 1
        for _ in parallel.map_ordered(partial(self.run_group, pipeline), groups, worker_count):
            pass
        with cupy.cuda.Device(images.device_index):
            return convert_result(results.reshape(shape), is_tensor(stack))

    def release_memory(self) -> None:
        for index in list(self._used_devices):
            with select_device(index) as device:
                device.release_memory()

    def build_palette(self, pixels: Pixels, scales: Array) -> Palette:
        bins = cupy.empty(pixels.size, np.uint16)
        totals = cupy.zeros((pixels.image_count, BINS, 4), np.uint64)
        palettes = cupy.empty((pixels.image_count, PALETTE_BYTES), np.uint8)
        color_counts = cupy.empty(pixels.image_count, np.int32)
        pixels.launch_per_run("compute_histogram", bins, totals)
        lab = pixels.stream.device.lab_table, pixels.stream.upload_array(scales)
        pixels.launch_per_image("build_palette", pixels.table, totals, *lab, palettes, color_counts)
        return Palette(pixels, bins, palettes, color_counts)

    def compute_histogram_contrast(self, palette: Palette) -> DeviceArray:
        pixels, _, *colors = palette
        scores = _allocate_color_scores(pixels)
        pixels.launch_per_image("compute_histogram_contrast", pixels.table, *colors, scores)
        return scores

    def smooth_scores(
        self, palette: Palette, scores: DeviceArray, fraction: float, by_area: bool
    ) -> DeviceArray:
        pixels, _, *colors = palette
        smoothed = _allocate_color_scores(pixels)
        options = fraction, int(by_area)
        pixels.launch_per_image("smooth_color_scores", *colors, scores, *options, smoothed)
        return smoothed

    def render_color_scores(self, palette: Palette, scores: DeviceArray) -> list[Any]:
        pixels, bins, palettes, _ = palette
        bin_scores = cupy.empty((pixels.image_count, BINS), np.float32)
        maps, extrema = pixels.allocate_maps(), cupy.zeros((pixels.image_count, 2), np.uint32)
        pixels.launch_per_image("score_bins", palettes, scores, bin_scores)
        pixels.launch_per_strip("find_map_extrema", bins, bin_scores, extrema)
        pixels.launch_per_strip("render_color_scores", bins, bin_scores, extrema, maps)
        return pixels.export_results(maps)

    def export_labels(self, pixels: Pixels, labels: segmenter.Labels) -> list[Any]:
        return pixels.export_results(labels.values)

    def describe_regions(self, labels: segmenter.Labels, palette: Palette) -> Regions:
        pixels, bins, palettes, color_counts = palette
        values, offsets = labels
        host_offsets, host_color_counts = pixels.stream.download_arrays(offsets, color_counts)
        region_count, stride = int(host_offsets[-1]), int(host_color_counts.max())
        validate_region_count(region_count, MAX_REGIONS, "cuda")
        geometry = cupy.zeros((region_count, REGION_BYTES), np.uint8)
        for kernel in ("locate_regions", "measure_region_spread"):
            pixels.launch_per_run(kernel, offsets, values, geometry)
        counts, inner_counts = cupy.zeros((2, region_count, stride), np.int32)
        histograms = stride, counts, inner_counts
        pixels.launch_per_run("count_colors", offsets, values, bins, palettes, *histograms)
        return Regions(values, region_count, offsets, geometry, counts, inner_counts, stride)

    def compute_region_contrast(
        self, regions: Regions, palette: Palette, sigma_dist: float
    ) -> DeviceArray:
        pixels, _, *colors = palette
        scores = cupy.empty(regions.region_count, np.float64)
        arguments = pixels.table, *_get_region_arguments(pixels, regions), *colors, sigma_dist
        grid = regions.region_count, 1
        pixels.stream.launch_kernel("compute_region_contrast", grid, *arguments, scores)
        return _normalize_region_scores(pixels, regions, scores)

    def average_by_color(
        self, regions: Regions, palette: Palette, scores: DeviceArray
    ) -> DeviceArray:
        pixels, _, *colors = palette
        means = _allocate_color_scores(pixels)
        histograms = regions.offsets, regions.inner_counts, regions.stride
        pixels.launch_per_image("average_by_color", *histograms, *colors, scores, means)
        return means

    def average_by_region(
        self, regions: Regions, palette: Palette, scores: DeviceArray
    ) -> DeviceArray:
        pixels, means = palette.pixels, cupy.empty(regions.region_count, np.float64)
        arguments = *_get_region_arguments(pixels, regions), palette.color_counts, scores
        grid = count_blocks(regions.region_count), 1
        pixels.stream.launch_kernel("average_by_region", grid, *arguments, means)
        return _normalize_region_scores(pixels, regions, means)

    def render_region_scores(
        self, regions: Regions, palette: Palette, scores: DeviceArray
    ) -> list[Any]:
        pixels, *colors = palette
        maps = pixels.allocate_maps()
        arguments = regions.offsets, regions.labels, *colors, scores
        pixels.launch_per_strip("render_region_scores", *arguments, maps)
        return pixels.export_results(maps)


def _allocate_color_scores(pixels: Pixels) -> DeviceArray:
    return cupy.zeros((pixels.image_count, MAX_COLORS), np.float64)


def _get_region_arguments(pixels: Pixels, regions: Regions) -> tuple[Any, ...]:
    return regions.offsets, pixels.image_count, regions.geometry, regions.counts, regions.stride


def _normalize_region_scores(pixels: Pixels, regions: Regions, scores: DeviceArray) -> DeviceArray:
    arguments = pixels.table, regions.offsets, regions.geometry
    pixels.launch_per_image("normalize_region_scores", *arguments, scores)
    return scores
