"""The CPU backend: the kernels of csrc/segmenter and csrc/contrast, one image at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from colorsal import _core
from colorsal._image import validation
from colorsal._image.lab import get_lab_table
from colorsal._util import parallel
from colorsal._util.types import Array, Map
from colorsal.fast._constants import compute_border_widths, compute_drop_budget
from colorsal.fast._settings import SegmentationSettings

# Additional threads would each retain scratch memory, and mostly wait for the serial steps.
_MAX_THREADS = 8


class Palette(NamedTuple):
    bins: Array  # (H, W): each pixel's cell of the RGB cube
    color_of_bin: Array
    areas: Array  # the pixel count of each color
    distances: Array  # float32, between colors


class Labels(NamedTuple):
    image: Array
    region_count: int


class RegionHistograms(NamedTuple):
    """A sparse (CSR) matrix with a row for each region and an entry for each of its colors."""

    starts: Array  # the offset of each region's entries, followed by the entry count
    colors: Array
    pixels: Array
    inner_pixels: Array  # without the border pixels

    def expand_to_entries(self, region_values: Array) -> Array:
        return region_values.repeat(self.starts[1:] - self.starts[:-1])


class Regions(NamedTuple):
    labels: Array
    border_widths: tuple[int, int]  # at the left and right, and at the top and bottom
    counts: RegionHistograms
    areas: Array
    centers: Array  # x and y as fractions of the width and height
    center_priors: Array
    unmasked: Array


class CpuBackend:
    """See `colorsal.fast._pipeline.Backend`."""

    def split_groups(self, images: Iterable[Array], dtype: DTypeLike) -> Iterator[Array]:
        return iter(images)

    def run_group(self, pipeline: Callable[[Array], list[Any]], group: Array) -> list[Any]:
        return pipeline(validation.validate_rgb(group))

    def run_stack(
        self, pipeline: Callable[[Array], list[Any]], stack: Array, dtype: DTypeLike
    ) -> Array:
        results = np.empty(stack.shape[:3], dtype)

        def fill_result(index: int) -> None:
            (results[index],) = self.run_group(pipeline, stack[index])

        if len(stack) == 1:  # a single image may use all cores itself
            fill_result(0)
        else:
            list(parallel.map_ordered(fill_result, range(len(stack)), None))
        return results

    def release_memory(self) -> None:
        """Keep the bounded per-thread arenas, which spare the next call its page faults."""

    def build_palette(self, pixels: Array, scales: Array) -> Palette:
        budget = compute_drop_budget(pixels.size // 3)
        bins, color_of_bin, areas, rgb = _core.compute_palette(
            pixels, budget, _count_threads(pixels)
        )
        distances = _core.compute_color_distances(
            _core.convert_to_lab(rgb, get_lab_table(), scales)
        )
        return Palette(bins, color_of_bin, areas, distances)

    def compute_histogram_contrast(self, palette: Palette) -> Array:
        return np.asarray(np.einsum("i,ij", palette.areas, palette.distances) / palette.bins.size)

    def smooth_scores(
        self, palette: Palette, scores: Array, fraction: float, by_area: bool
    ) -> Array:
        color_count = len(scores)
        if color_count == 1:
            return scores
        neighbor_count = max(2, round(float(np.float32(color_count) * np.float32(fraction))))
        weights = palette.areas if by_area else np.ones(color_count)
        means = _core.compute_neighborhood_means(palette.distances, neighbor_count, scores, weights)
        return _core.normalize_range(means)

    def render_color_scores(self, palette: Palette, scores: Array) -> list[Map]:
        return [_core.normalize_range(render_score_map(palette.bins, scores[palette.color_of_bin]))]

    def segment_pixels(
        self, pixels: Array, settings: SegmentationSettings, in_lab: bool = True
    ) -> Labels:
        color_options = get_lab_table() if in_lab else None, settings.scales, settings.taps
        merge_options = settings.k, settings.min_size, _count_threads(pixels)
        return Labels(*_core.segment_image(pixels, *color_options, *merge_options))

    def export_labels(self, pixels: Array, labels: Labels) -> list[Array]:
        return [labels.image]

    def describe_regions(self, labels: Labels, palette: Palette) -> Regions:
        border_widths = compute_border_widths(*labels.image.shape)
        thread_count = _count_threads(labels.image)
        histograms, *geometry = _core.describe_regions(
            *labels, palette.bins, palette.color_of_bin, *border_widths, thread_count
        )
        return Regions(labels.image, border_widths, RegionHistograms(*histograms), *geometry)

    def compute_contrast_sums(self, regions: Regions, palette: Palette, sigma_dist: float) -> Array:
        """Return each region's spatially weighted color distance to all other regions."""
        thread_count = _count_threads(regions.labels)
        return _core.compute_contrast_sums(
            *regions.counts[:3], palette.distances, regions.centers, sigma_dist, thread_count
        )

    def compute_region_contrast(
        self, regions: Regions, palette: Palette, sigma_dist: float
    ) -> Array:
        sums = self.compute_contrast_sums(regions, palette, sigma_dist)
        scores: Array = _core.normalize_range(sums * regions.center_priors / regions.areas)
        return np.asarray(scores * regions.unmasked)

    def average_by_color(self, regions: Regions, palette: Palette, scores: Array) -> Array:
        histograms = regions.counts
        weighted_scores = histograms.inner_pixels * histograms.expand_to_entries(scores)
        return _core.normalize_range(
            np.bincount(histograms.colors, weighted_scores) / palette.areas
        )

    def average_by_region(self, regions: Regions, palette: Palette, scores: Array) -> Array:
        histograms = regions.counts
        weighted_scores = histograms.pixels * scores.take(histograms.colors)
        sums = np.add.reduceat(weighted_scores, histograms.starts[:-1])
        return np.asarray(_core.normalize_range(sums / regions.areas) * regions.unmasked)

    def render_region_scores(self, regions: Regions, palette: Palette, scores: Array) -> list[Map]:
        if len(palette.areas) <= 2:
            return [palette.color_of_bin.astype(np.float32)[palette.bins]]
        return [render_score_map(regions.labels, scores, regions.border_widths)]


def render_score_map(indices: Array, scores: Array, border_widths: tuple[int, int] = (0, 0)) -> Map:
    """Return `scores[indices]` with a zero border, after a 3×3 binomial blur (mirrored edges)."""
    return _core.render_map(
        indices, scores.astype(np.float32), *border_widths, _count_threads(indices)
    )


def _count_threads(image: Array) -> int:
    is_large = image.shape[0] * image.shape[1] > _core.LARGE_IMAGE
    return min(parallel.get_threads_per_item(), _MAX_THREADS) if is_large else 1
