"""The steps of HC and RC in order, and the interface that a backend implements to run them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from numpy.typing import DTypeLike

from colorsal._util.types import Array
from colorsal.fast._settings import SegmentationSettings


class Backend[Group, Pixels, Palette, Labels, Regions, Scores](Protocol):
    """Each step processes a whole group of images, stored in the backend's own types."""

    def split_groups(self, images: Iterable[Any], dtype: DTypeLike) -> Iterator[Group]:
        """Split `images`, in order, into groups whose results have `dtype`."""

    def run_group(self, pipeline: Callable[[Pixels], list[Any]], group: Group) -> list[Any]:
        """Validate the images of `group`, copy them to the backend's memory, and run `pipeline`."""

    def run_stack(
        self, pipeline: Callable[[Pixels], list[Any]], stack: Any, dtype: DTypeLike
    ) -> Any:
        """Return the results of an (N, H, W, C) array as one (N, H, W) array of the same type."""

    def release_memory(self) -> None:
        """Free the cached scratch memory at the end of a call."""

    def build_palette(self, pixels: Pixels, scales: Array) -> Palette:
        """Return the frequent colors, their pairwise distances, and each pixel's color."""

    def compute_histogram_contrast(self, palette: Palette) -> Scores:
        """Return each color's mean distance to all pixels."""

    def smooth_scores(
        self, palette: Palette, scores: Scores, fraction: float, by_area: bool
    ) -> Scores:
        """Average each color's score over the nearest `fraction` of colors. Normalize to 0..1."""

    def render_color_scores(self, palette: Palette, scores: Scores) -> list[Any]:
        """Return maps of each pixel's color score, blurred and normalized to 0..1."""

    def segment_pixels(self, pixels: Pixels, settings: SegmentationSettings) -> Labels: ...

    def export_labels(self, pixels: Pixels, labels: Labels) -> list[Any]:
        """Return the label image of each input."""

    def describe_regions(self, labels: Labels, palette: Palette) -> Regions:
        """Return each region's color histogram, its position, and its border mask flag."""

    def compute_region_contrast(
        self, regions: Regions, palette: Palette, sigma_dist: float
    ) -> Scores:
        """Return each region's contrast times its center prior, normalized to 0..1.

        Masked regions are then set to 0.
        """

    def average_by_color(self, regions: Regions, palette: Palette, scores: Scores) -> Scores:
        """Average region scores by color, with border pixels as 0, and normalize to 0..1."""

    def average_by_region(self, regions: Regions, palette: Palette, scores: Scores) -> Scores:
        """Average color scores by region, normalize to 0..1, and set masked regions to 0."""

    def render_region_scores(self, regions: Regions, palette: Palette, scores: Scores) -> list[Any]:
        """Return blurred maps of each pixel's region score, with border pixels as 0.

        For an image of one or two colors, return the mask of the second color.
        """


type AnyBackend = Backend[Any, Any, Any, Any, Any, Any]


def compute_labels(backend: AnyBackend, pixels: Any, settings: SegmentationSettings) -> list[Any]:
    return backend.export_labels(pixels, backend.segment_pixels(pixels, settings))


def compute_hc_maps(backend: AnyBackend, pixels: Any, scales: Array) -> list[Any]:
    palette = backend.build_palette(pixels, scales)
    scores = backend.compute_histogram_contrast(palette)
    smoothed = backend.smooth_scores(palette, scores, 0.25, by_area=False)
    return backend.render_color_scores(palette, smoothed)


def compute_rc_maps(
    backend: AnyBackend, pixels: Any, settings: SegmentationSettings, sigma_dist: float
) -> list[Any]:
    labels = backend.segment_pixels(pixels, settings)
    return compute_maps_from_labels(backend, pixels, labels, settings.scales, sigma_dist)


def compute_maps_from_labels(
    backend: AnyBackend, pixels: Any, labels: Any, scales: Array, sigma_dist: float
) -> list[Any]:
    palette = backend.build_palette(pixels, scales)
    regions = backend.describe_regions(labels, palette)
    _, scores = compute_region_scores(backend, regions, palette, sigma_dist)
    return backend.render_region_scores(regions, palette, scores)


def compute_region_scores(
    backend: AnyBackend, regions: Any, palette: Any, sigma_dist: float
) -> tuple[Any, Any]:
    """Return the scores before and after smoothing in color space."""
    scores = backend.compute_region_contrast(regions, palette, sigma_dist)
    color_scores = backend.average_by_color(regions, palette, scores)
    color_scores = backend.smooth_scores(palette, color_scores, 0.1, by_area=True)
    return scores, backend.average_by_region(regions, palette, color_scores)
