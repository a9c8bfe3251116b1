"""Segmentation from pixels to labels, entirely on the device."""

from enum import IntEnum
from typing import NamedTuple

import cupy
import numpy as np

from colorsal._util.types import DeviceArray
from colorsal.fast._cuda import source
from colorsal.fast._cuda.device import count_blocks
from colorsal.fast._cuda.pixels import Pixels
from colorsal.fast._settings import SegmentationSettings

# From this image size on, a group has too few images to occupy a GPU with one block each.
GRID_MERGE_PIXELS = 2**19
# One block runs a round over this many edges faster than the host can launch it.
MAX_BLOCK_EDGES = 4096
_GRID_WINDOWS = 64  # the approximate number of windows in each pass over a large image
_ROUNDS_PER_POLL = 4
_PENDING_EDGE_BYTES = 16


class _Step(IntEnum):
    """`Step` in merge.cu."""

    GATHER, RESET, LINK_CLUSTERS, SIZE_CLUSTERS, CLAIM, DECIDE = range(6)


class Labels(NamedTuple):
    values: DeviceArray
    region_offsets: DeviceArray  # the region count before each image, followed by the total


class _Edges(NamedTuple):
    weights: DeviceArray  # by edge ID
    ids: DeviceArray  # grouped in buckets by weight
    bucket_starts: DeviceArray
    max_bucket_size: int


def segment_images(pixels: Pixels, settings: SegmentationSettings) -> Labels:
    return _number_regions(pixels, _merge_edges(pixels, _build_edges(pixels, settings), settings))


def _compute_blurred_lab(pixels: Pixels, settings: SegmentationSettings) -> DeviceArray:
    stream = pixels.stream
    colors, blurred_rows = (cupy.empty(3 * pixels.size, np.float32) for _ in range(2))
    taps, radius = stream.upload_array(settings.taps), len(settings.taps) - 1
    scales = stream.upload_array(settings.scales)
    pixels.launch_per_pixel("convert_to_lab", stream.device.lab_table, scales, colors)
    pixels.launch_per_pixel("blur_rows", colors, taps, radius, blurred_rows)
    pixels.launch_per_pixel("blur_columns", blurred_rows, taps, radius, colors)
    return colors


def _build_edges(pixels: Pixels, settings: SegmentationSettings) -> _Edges:
    colors = _compute_blurred_lab(pixels, settings)
    weights, ids = cupy.empty(4 * pixels.size, np.uint32), cupy.empty(4 * pixels.size, np.int32)
    counters = cupy.zeros((pixels.image_count, source.BUCKETS), np.int32)
    bucket_starts = cupy.empty((pixels.image_count, source.BUCKETS + 1), np.int32)
    max_bucket_size = cupy.zeros(1, np.int32)
    pixels.launch_per_run("compute_edge_weights", colors, weights, counters)
    pixels.launch_per_image("scan_buckets", counters, bucket_starts, max_bucket_size)
    pixels.launch_per_run("scatter_edges", weights, counters, ids)
    (host_max_size,) = pixels.stream.download_arrays(max_bucket_size)
    return _Edges(weights, ids, bucket_starts, int(host_max_size[0]))


def _merge_edges(pixels: Pixels, edges: _Edges, settings: SegmentationSettings) -> DeviceArray:
    """Return each pixel's parent in the merged forest."""
    uses_grid = pixels.max_image_size >= GRID_MERGE_PIXELS
    max_window = 4 * pixels.max_image_size // _GRID_WINDOWS + 1 if uses_grid else source.MAX_WINDOW
    list_capacity = max(max_window, edges.max_bucket_size)
    lists = cupy.empty((pixels.image_count, 2, list_capacity, _PENDING_EDGE_BYTES), np.uint8)
    rejected_edges = [cupy.empty(like.shape, np.int32) for like in (edges.ids, edges.bucket_starts)]
    # `Forest` in merge_rules.cu: parents, components, clusters, cluster sizes and claims.
    forest = [cupy.empty(length * pixels.size, np.int32) for length in (1, 2, 1, 1)]
    forest.append(cupy.empty(2 * pixels.size, np.uint64))
    graphs = cupy.empty((pixels.image_count, source.GRAPH_BYTES // 4), np.int32)
    arrays = *edges[:3], *rejected_edges, lists, list_capacity, *forest
    pixels.launch_per_pixel("initialize_merge", *arrays, settings.k, settings.min_size, graphs)
    if uses_grid:
        _merge_on_grid(pixels, graphs, max_window)
    else:
        pixels.launch_per_image("merge_image", graphs, threads=source.MERGE_THREADS)
    return forest[0]


def _merge_on_grid(pixels: Pixels, graphs: DeviceArray, max_window: int) -> None:
    """The end of a launch is the barrier, so no block waits for a block that cannot start."""

    def launch_step(step: _Step, edge_count: int, parity: int = 0) -> None:
        grid = count_blocks(edge_count), pixels.image_count
        pixels.stream.launch_kernel("run_grid_step", grid, graphs, int(step), parity)

    def read_progress() -> tuple[int, bool]:
        """Return the largest pending count, and whether both passes have ended for all images."""
        (fields,) = pixels.stream.download_arrays(graphs, spin=True)
        return int(fields[:, 0].max()), bool(fields[:, 2].min() == 2)

    is_finished = False
    while not is_finished:
        pixels.launch_per_image("finish_window", graphs, max_window, threads=source.MERGE_THREADS)
        for step in (_Step.GATHER, _Step.RESET, _Step.LINK_CLUSTERS, _Step.SIZE_CLUSTERS):
            launch_step(step, max_window)
        pending_count, is_finished = read_progress()
        while pending_count > MAX_BLOCK_EDGES:
            for round_index in range(_ROUNDS_PER_POLL):
                launch_step(_Step.CLAIM, pending_count, round_index % 2)
                launch_step(_Step.DECIDE, pending_count, round_index % 2)
            pending_count, _ = read_progress()


def _number_regions(pixels: Pixels, parents: DeviceArray) -> Labels:
    labels, flags = (cupy.empty(pixels.size, np.int32) for _ in range(2))
    first_pixels = cupy.zeros(pixels.size, np.uint32)
    region_offsets = cupy.zeros(pixels.image_count + 1, np.int64)
    pixels.launch_per_pixel("find_first_pixels", parents, first_pixels, labels)
    pixels.launch_per_pixel("flag_first_pixels", first_pixels, labels, flags)
    flag_sums = cupy.cumsum(flags, dtype=np.int32)
    pixels.launch_per_pixel("number_regions", first_pixels, flag_sums, labels, region_offsets)
    return Labels(labels, region_offsets)
