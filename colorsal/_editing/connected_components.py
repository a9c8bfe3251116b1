"""The 4-connected components of a mask and of its complement, labeled run by run.

This is several times faster than labeling pixels, and needs neither SciPy nor a compiled kernel.
"""

from typing import NamedTuple

import numpy as np

from colorsal._util.types import Array


class Components(NamedTuple):
    """Each array has an entry for each horizontal run of equal values, in raster order."""

    shape: tuple[int, ...]
    starts: Array  # flat pixel indices
    lengths: Array
    values: Array
    labels: Array  # the index of the first run of the same component

    def sum_runs(self, run_values: Array) -> Array:
        """Return for each run the sum of `run_values` over its component."""
        return np.bincount(self.labels, run_values, len(self.labels))[self.labels]

    def sum_pixels(self, pixel_values: Array) -> Array:
        """Return for each run the sum of an (H, W) array over its component."""
        return self.sum_runs(np.add.reduceat(pixel_values.ravel(), self.starts, dtype=float))

    def compute_areas(self) -> Array:
        return self.sum_runs(self.lengths)

    def find_holes(self) -> Array:
        """Return for each run whether it is background that does not reach the image border."""
        height, width = self.shape
        y, x = np.divmod(self.starts, width)
        is_at_border = (y == 0) | (y == height - 1) | (x == 0) | (x + self.lengths == width)
        return np.asarray(~self.values & (self.sum_runs(is_at_border) == 0))

    def expand_runs(self, run_values: Array) -> Array:
        return run_values.repeat(self.lengths).reshape(self.shape)


def label_components(mask: Array) -> Components:
    width, is_start = mask.shape[1], np.ones(mask.shape, bool)
    np.not_equal(mask[:, 1:], mask[:, :-1], out=is_start[:, 1:])
    starts = np.flatnonzero(is_start)
    values, labels = mask.ravel()[starts], np.arange(len(starts))
    # Wherever two runs of adjacent rows overlap, one of them starts.
    upper, lower = labels[starts < mask.size - width], labels[starts >= width]
    first = np.concatenate([upper, lower])
    neighbor_pixels = np.concatenate([starts[upper] + width, starts[lower] - width])
    second = starts.searchsorted(neighbor_pixels, "right") - 1
    is_edge = values[first] == values[second]
    # Link each root to its lowest adjacent root, and flatten the trees, until no edge is left.
    while is_edge.any():
        first, second = first[is_edge], second[is_edge]
        np.minimum.at(labels, np.maximum(first, second), np.minimum(first, second))
        while not np.array_equal(grandparents := labels[labels], labels):
            labels = grandparents
        first, second = labels[first], labels[second]
        is_edge = first != second
    return Components(mask.shape, starts, np.diff(starts, append=mask.size), values, labels)


def remove_small_components(mask: Array, min_fraction: float) -> Array:
    """Remove the components with less than `min_fraction` of the area of the largest."""
    components = label_components(mask)
    areas = components.compute_areas() * components.values
    return components.expand_runs(components.values & (areas >= min_fraction * areas.max()))


def fill_small_holes(mask: Array, min_fraction: float) -> Array:
    """Fill the holes with less than `min_fraction` of the mask's area."""
    components = label_components(mask)
    is_small = components.compute_areas() < min_fraction * np.count_nonzero(mask)
    return components.expand_runs(components.values | (components.find_holes() & is_small))
