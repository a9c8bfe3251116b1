"""The Numba backend: the two contrast formulas as plain loops, to read and to modify.

Every other step is the CPU backend's. An edit takes effect in the next Python process.
"""

import math

import numpy as np

from colorsal._util.jit import compile_reduction_kernel
from colorsal._util.types import Array
from colorsal.fast._constants import validate_region_count
from colorsal.fast._cpu import CpuBackend, Palette, Regions

# The time of `sum_region_distances` is quadratic in the region count.
MAX_REGIONS = 2**16


@compile_reduction_kernel
def sum_color_distances(pixel_counts: Array, distances: Array) -> Array:
    """Histogram contrast: S(c) = sum over all colors d of n(d) D(c, d)."""
    color_count = len(pixel_counts)
    sums = np.zeros(color_count)
    for color in range(color_count):
        for other in range(color_count):
            sums[color] += pixel_counts[other] * distances[color, other]
    return sums


@compile_reduction_kernel
def sum_region_distances(
    starts: Array,
    colors: Array,
    pixel_counts: Array,
    distances: Array,
    centers: Array,
    sigma_dist: float,
) -> Array:
    """Region contrast: S(r) = sum over all other regions q of w(r, q) D(r, q).

    D(r, q) is the double sum of n(r, c) n(q, d) D(c, d) over the colors c of r and d of q.
    For each `entry` from `starts[r]` up to `starts[r + 1]`, region r has `pixel_counts[entry]`
    pixels of color `colors[entry]`. `centers` holds x and y as fractions of the image size.
    """
    region_count, color_count = len(centers), len(distances)
    sums = np.zeros(region_count)
    for region in range(region_count):
        # The sum over c does not depend on q, so it is computed once for each color d.
        distance_to_color = np.zeros(color_count)
        for entry in range(starts[region], starts[region + 1]):
            count, color_distances = float(pixel_counts[entry]), distances[colors[entry]]
            for color in range(color_count):
                distance_to_color[color] += count * color_distances[color]

        for other in range(region_count):
            if other == region:
                continue
            region_distance = 0.0
            for entry in range(starts[other], starts[other + 1]):
                region_distance += pixel_counts[entry] * distance_to_color[colors[entry]]
            dx = centers[region, 0] - centers[other, 0]
            dy = centers[region, 1] - centers[other, 1]
            spatial_weight = math.exp(-(dx * dx + dy * dy) / sigma_dist)
            sums[region] += spatial_weight * region_distance
    return sums


class NumbaBackend(CpuBackend):
    def compute_histogram_contrast(self, palette: Palette) -> Array:
        return sum_color_distances(palette.areas, palette.distances) / palette.bins.size

    def compute_contrast_sums(self, regions: Regions, palette: Palette, sigma_dist: float) -> Array:
        validate_region_count(len(regions.areas), MAX_REGIONS, "numba")
        starts, colors, pixel_counts, _ = regions.counts
        return sum_region_distances(
            starts, colors, pixel_counts, palette.distances, regions.centers, sigma_dist
        )
